package tilec

import (
	"context"
	"sync"

	"tilec/internal/cache"
	"tilec/internal/launch"
	"tilec/runtime"
)

// codeCache holds what is loaded on a device.
type codeCache struct {
	mu          sync.Mutex
	modules     map[string]runtime.Module // by digest
	executables map[cache.Key]*launch.Executable
	recipes     sync.Map // by cache.Key, of variants that were only planned
}

func (c *codeCache) find(key cache.Key) *launch.Executable {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.executables[key]
}

// recipe says how the chosen variant is launched, without making its code.
func (r *resolved) recipe() (*launch.Recipe, error) {
	c := &r.device.code
	if executable := c.find(r.choice.Key); executable != nil {
		return executable.Recipe, nil
	}
	if recipe, ok := c.recipes.Load(r.choice.Key); ok {
		return recipe.(*launch.Recipe), nil
	}
	variant, err := r.choice.Variant()
	if err != nil {
		return nil, err
	}
	recipe, err := launch.NewRecipe(r.signature, variant)
	if err == nil {
		c.recipes.Store(r.choice.Key, recipe)
	}
	return recipe, err
}

// load returns the chosen variant on its device, compiling it if no cache has it.
func (r *resolved) load(ctx context.Context) (*launch.Executable, error) {
	d, c := r.device, &r.device.code
	if executable := c.find(r.choice.Key); executable != nil {
		return executable, nil
	}
	code, err := r.choice.Code(ctx)
	if err != nil {
		return nil, err
	}
	recipe, err := launch.NewRecipe(r.signature, code.Variants[0])
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.modules == nil {
		c.modules, c.executables = map[string]runtime.Module{}, map[cache.Key]*launch.Executable{}
	}
	digest := runtime.Digest(code.Object)
	if c.modules[digest] == nil {
		module, err := d.raw.Load(code.Object)
		if err != nil {
			return nil, err
		}
		d.own(digest, module.Close)
		c.modules[digest] = module
	}
	executable, err := launch.Load(d.raw, c.modules[digest], recipe)
	if err == nil {
		c.executables[r.choice.Key] = executable
	}
	return executable, err
}
