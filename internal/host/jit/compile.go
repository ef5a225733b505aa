package jit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	goruntime "runtime"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"tilec/dsl"
	"tilec/internal/abi"
	"tilec/internal/bundle"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/internal/host/cache"
	"tilec/internal/menu"
	"tilec/internal/planned"
	"tilec/ir/simt"
	"tilec/lower"
	"tilec/lower/toolchain"
	"tilec/passes"
	"tilec/runtime"
)

// entryFormat names the layout of a cache entry.
const entryFormat = "code 1"

// Choice is a variant that is planned, and perhaps not compiled.
type Choice struct {
	// Key is the same for two choices exactly if their code is.
	Key      cache.Key
	Name     string
	Schedule string // the declared one, if any
	Tuned    bool
	Rounding runtime.Rounding

	instance *Instance
	config   *passes.Config
	menu     menu.Menu   // of the search that found it; the config may be shared with another search's
	promises []abi.Guard // those of its guards that the menu's scope does not vouch for
	warned   atomic.Bool // the config's warnings have been passed on
	declared *dsl.Schedule
	harmless *formula.Expr          // the launches that a winner may serve, beyond what its file says
	keys     map[string]string      // of a schedule that tuning found
	built    *Code                  // in place of those, for a variant of a built object
	warn     func(*diag.Diagnostic) // and in place of its source's, unless nil
}

func (in *Instance) newChoice(config *passes.Config) *Choice {
	parts := []string{entryFormat, compilerIdentity(), in.target.Name, in.Kernel.Name, describeParams(in.Kernel), config.Key()}
	for _, file := range in.source.Files {
		parts = append(parts, file.Name, file.Text)
	}
	schedule, details := config.Schedule(), planned.Of(config)
	promises := slices.DeleteFunc(slices.Clone(config.Guards()), func(guard abi.Guard) bool {
		return slices.ContainsFunc(details.Menu.Scope, guard.Holds.Equal)
	})
	return &Choice{
		promises: promises,
		Key:      cache.NewKey(parts...), Name: config.Name(), instance: in, config: config, menu: details.Menu,
		Rounding: runtime.Rounding{ShortSums: config.ShortSums(), FastSums: schedule.FastSums, TF32: schedule.TF32, Flushes: in.target.FlushesOperands},
	}
}

// Code is an object and how to launch each variant in it.
type Code struct {
	Variants []abi.Variant `json:"variants"`
	Object   []byte        `json:"object"`
}

// Variant says how the choice is launched. It runs the passes, but no LLVM.
func (c *Choice) Variant() (abi.Variant, error) {
	if c.built != nil {
		return c.built.Variants[0], nil
	}
	program, err := passes.Compile(c.config, nil)
	if err != nil {
		return abi.Variant{}, err
	}
	return program.Variant, nil
}

var compilations singleflight.Group

// Compile returns one object that holds the choices, which are of one instance. Callers
// that ask for the same at the same time share one compilation.
func Compile(ctx context.Context, choices ...*Choice) (*Code, error) {
	if choices[0].instance.source.Options.Dump != nil {
		return compile(ctx, choices)
	}
	parts := []string{toolchain.Identity()}
	for _, choice := range choices {
		parts = append(parts, string(choice.Key[:]))
	}
	key := cache.NewKey(parts...)
	for {
		mine := false
		code, err, _ := compilations.Do(string(key[:]), func() (any, error) {
			mine = true
			return compileOnce(ctx, key, choices)
		})
		// Another caller's cancellation is not ours.
		if mine || !errors.Is(err, context.Canceled) && !errors.Is(err, context.DeadlineExceeded) {
			return code.(*Code), err
		}
	}
}

func compileOnce(ctx context.Context, key cache.Key, choices []*Choice) (*Code, error) {
	disk, code := cache.Default(), new(Code)
	if entry, ok := disk.Get(key); ok && json.Unmarshal(entry, code) == nil {
		return code, nil
	}
	code, err := compile(ctx, choices)
	if err != nil {
		return nil, err
	}
	entry, err := json.Marshal(code)
	if err != nil {
		return nil, err
	}
	disk.Put(key, entry)
	return code, nil
}

func compile(ctx context.Context, choices []*Choice) (*Code, error) {
	programs, module, err := toLLVM(choices)
	if err != nil {
		return nil, err
	}
	llvm, err := toolchain.Find(ctx, choices[0].instance.target)
	if err != nil {
		return nil, err
	}
	code := new(Code)
	for _, program := range programs {
		code.Variants = append(code.Variants, program.Variant)
	}
	code.Object, err = llvm.Object(ctx, module)
	return code, err
}

// runPasses returns a program for each choice, and those among them that differ.
func runPasses(choices []*Choice) (each, distinct []*passes.Program, err error) {
	var firsts []*Choice
	place := map[cache.Key]int{}
	for _, choice := range choices {
		if _, seen := place[choice.Key]; !seen {
			place[choice.Key], firsts = len(firsts), append(firsts, choice)
		}
	}
	dump, workers := choices[0].instance.source.Options.Dump, goruntime.GOMAXPROCS(0)
	if dump != nil {
		workers = 1 // dumps come in order
	}
	distinct = make([]*passes.Program, len(firsts))
	var group errgroup.Group
	group.SetLimit(workers)
	for i, choice := range firsts {
		group.Go(func() (err error) {
			distinct[i], err = passes.Compile(choice.config, dump)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	for _, choice := range choices {
		each = append(each, distinct[place[choice.Key]])
	}
	return each, distinct, nil
}

func toLLVM(choices []*Choice) ([]*passes.Program, string, error) {
	each, distinct, err := runPasses(choices)
	if err != nil {
		return nil, "", err
	}
	var funcs []*simt.Func
	for _, program := range distinct {
		funcs = append(funcs, program.Funcs...)
	}
	module, err := lower.Module(choices[0].instance.target, funcs)
	return each, module, err
}

// Version is tilec's module version, and whether that tells its code from any other.
func Version() (version string, exact bool) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "(unknown)", false
	}
	for _, module := range append(info.Deps, &info.Main) {
		if module.Path != "tilec" {
			continue
		}
		for _, setting := range info.Settings {
			if setting.Key == "vcs.modified" && module == &info.Main {
				return module.Version, setting.Value == "false"
			}
		}
		return module.Version, module.Sum != ""
	}
	return "(unknown)", false
}

// compilerIdentity changes whenever the compiler may have.
var compilerIdentity = sync.OnceValue(func() string {
	if version, exact := Version(); exact {
		return version
	}
	path, _ := bundle.Binary() // without it, Stat fails too
	file, err := os.Stat(path)
	if err != nil {
		return fmt.Sprint("process ", os.Getpid(), time.Now().UnixNano())
	}
	return fmt.Sprint(path, file.Size(), file.ModTime().UnixNano())
})
