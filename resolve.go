package tilec

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"tilec/internal/abi"
	"tilec/internal/host/bind"
	"tilec/internal/host/cache"
	"tilec/internal/host/jit"
	"tilec/internal/host/launch"
	"tilec/ir/target"
	"tilec/passes"
	"tilec/runtime"
)

func (k *Kernel) instance(t *target.Target, given bind.Given) (*jit.Instance, error) {
	source, err := k.source()
	if err != nil {
		return nil, err
	}
	return source.Instance(t, given)
}

func (k *Kernel) layouts() bind.Layouts { return jit.BindLayouts(k.options.Layouts) }

// resolved is a launch whose arguments fit the kernel.
type resolved struct {
	device    *Device
	signature *runtime.Signature
	names     bind.Names
	instance  *jit.Instance // nil for a built object on a device that runs it
	groups    []*bind.Binding
	known     jit.Launch
	choice    *jit.Choice // nil on the interpreter
	onTrial   bool        // the choice is one of tuning's candidates, whose time will speak for it
}

// resolve fixes the parameters by the first group, and binds all of them.
func (k *Kernel) resolve(d *Device, groups []Args) (*resolved, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	givens := make([]bind.Given, len(groups)+1)
	for i, args := range groups {
		var err error
		if givens[i], err = args.on(d); err != nil {
			return nil, inGroup(i, len(groups), err)
		}
	}
	r, err := k.specialise(d, givens[0])
	if err != nil {
		return nil, err
	}
	for i := range groups {
		binding, err := bind.Solve(r.signature, givens[i], k.layouts())
		if err != nil {
			return nil, inGroup(i, len(groups), err)
		}
		r.groups = append(r.groups, binding)
	}
	return r, nil
}

func (k *Kernel) specialise(d *Device, given bind.Given) (*resolved, error) {
	if k.built != nil && d.host == nil {
		if built := k.built.Manifest.Target; built != d.info.Target && built != d.target.Parent {
			return nil, fmt.Errorf("%s was built for %s, and %s runs %s", k.name, built, d.info.Name, d.info.Target)
		}
		return &resolved{device: d, signature: &k.built.Manifest.Signature, names: k.built.Names}, nil
	}
	instance, err := k.instance(d.target, given)
	if err != nil {
		return nil, cmp.Or(k.misfit(given), err)
	}
	return &resolved{device: d, signature: instance.Signature, names: instance.Names, instance: instance}, nil
}

// misfit returns the mistake in what was given that would leave a parameter without its value, if any.
func (k *Kernel) misfit(given bind.Given) error {
	source, err := k.source()
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(given.Tensors)) {
		if !slices.Contains(k.arguments, name) {
			return fmt.Errorf("%s has no argument %q; its arguments are %s", k.name, name, strings.Join(k.arguments, ", "))
		}
	}
	for _, arg := range source.Kernel.Args {
		if _, isTensor := given.Tensors[arg.Name]; isTensor && arg.Rank == 0 {
			continue
		}
		if err := bind.CheckRank(arg.Name, arg.Span, arg.Shape(), given); err != nil {
			return err
		}
	}
	return nil
}

func inGroup(i, groups int, err error) error {
	if groups > 1 {
		return fmt.Errorf("group %d: %w", i, err)
	}
	return err
}

// choose checks a launch in full and picks its variant. Unless needOutputs is set, outputs
// that are not given are taken to be dense and aligned.
func (k *Kernel) choose(d *Device, groups []Args, needOutputs bool) (*resolved, error) {
	if !k.options.Grouped && len(groups) != 1 {
		return nil, fmt.Errorf("%s is not grouped, so it takes one set of arguments, not %d", k.name, len(groups))
	}
	r, err := k.resolve(d, groups)
	if err != nil {
		return nil, err
	}
	for i, binding := range r.groups {
		if err := binding.Need(needOutputs); err != nil {
			return nil, inGroup(i, len(groups), err)
		}
		if !slices.Equal(binding.Packed(), r.groups[0].Packed()) {
			return nil, fmt.Errorf("group %d has %v packed, and group 0 has %v; they must agree", i, binding.Packed(), r.groups[0].Packed())
		}
	}
	if err := bind.CheckOverlap(r.groups); err != nil {
		return nil, err
	}
	known := r.launch()
	if len(groups) == 0 {
		known.Layouts = k.options.Layouts
	}
	return r, k.chooseVariant(r, known)
}

// launch is what the bound groups tell the chooser.
func (r *resolved) launch() jit.Launch {
	known := jit.Launch{Groups: r.values()}
	if len(r.groups) > 0 && r.groups[0].Packed() != nil {
		known.Layouts = map[string]passes.Layout{}
		for _, name := range r.groups[0].Packed() {
			known.Layouts[name] = passes.Packed
		}
	}
	return known
}

func (k *Kernel) chooseVariant(r *resolved, known jit.Launch) (err error) {
	if !r.device.info.Emulated {
		known.Device = r.device.info.Model
	}
	switch r.known = known; {
	case r.device.host != nil:
	case k.candidate != nil:
		r.onTrial = true
		r.choice, err = r.instance.Follow(k.candidate, known)
	case k.built != nil:
		r.choice, err = k.built.Choose(known)
	default:
		r.choice, err = r.instance.Choose(known)
	}
	return err
}

// spareValues holds empty maps that have room, since growing one is much of a new size's cost.
var spareValues = sync.Pool{New: func() any { return map[string]int64{} }}

// forget gives up what the chooser was told, of which nothing may be in use.
func (r *resolved) forget() {
	for _, values := range r.known.Groups {
		clear(values)
		spareValues.Put(values)
	}
	r.known.Groups = nil
}

func (r *resolved) values() []map[string]int64 {
	values := make([]map[string]int64, len(r.groups))
	for i, binding := range r.groups {
		values[i] = spareValues.Get().(map[string]int64)
		binding.PutValues(values[i], r.names)
		values[i][abi.Units] = int64(r.device.info.Units)
	}
	return values
}

// codeCache holds what is loaded on a device.
type codeCache struct {
	mu          sync.Mutex
	modules     sync.Map // by digest: func() (runtime.Module, error)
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
	if executable := r.device.code.find(r.choice.Key); executable != nil {
		return executable, nil
	}
	code, err := r.choice.Code(ctx)
	if err != nil {
		return nil, err
	}
	executable, err := r.install(code)
	if err == nil && !r.onTrial {
		r.choice.WarnOfSpills(code, executable.Functions())
	}
	return executable, err
}

// install hands code to the device, unless it has the object already.
func (r *resolved) install(code *jit.Code) (*launch.Executable, error) {
	d, c := r.device, &r.device.code
	recipe, err := launch.NewRecipe(r.signature, code.Variants[0])
	if err != nil {
		return nil, err
	}
	digest := runtime.Digest(code.Object)
	// NVIDIA's driver takes most of a second to compile PTX, so objects load side by side.
	load, _ := c.modules.LoadOrStore(digest, sync.OnceValues(func() (runtime.Module, error) {
		module, err := d.raw.Load(code.Object)
		if err != nil {
			c.modules.Delete(digest)
			return nil, err
		}
		d.own(digest, module.Close)
		return module, nil
	}))
	module, err := load.(func() (runtime.Module, error))()
	if err != nil {
		return nil, err
	}
	executable, err := launch.Load(d.raw, module, recipe)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.executables == nil {
		c.executables = map[cache.Key]*launch.Executable{}
	}
	c.executables[r.choice.Key] = executable
	return executable, nil
}
