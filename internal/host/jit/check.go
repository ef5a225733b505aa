package jit

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"tilec/dsl"
	"tilec/internal/host/bind"
	"tilec/ir/target"
)

// Checker looks for the mistakes in a file's kernels and schedules. It runs the passes, but no LLVM.
type Checker struct {
	Read    func(name string) ([]byte, error) // for imports; nil is the disk
	Options Options
	Targets []*target.Target
	Sizes   map[string]int64

	filename string
	file     *dsl.File
	choices  []*Choice
	sized    map[string]bool // the names in Sizes that some kernel has
}

// Check reports each mistake once. It returns the variants that are worth a review: for each kernel
// and target the one that Sizes picks, or without any, one for each schedule and the compiler's own.
func (c *Checker) Check(filename string, text []byte) ([]*Choice, error) {
	file, err := ParseFile(filename, text, c.Read)
	if err != nil {
		return nil, err
	}
	c.filename, c.file, c.choices, c.sized = filename, file, nil, map[string]bool{}
	kernels := file.Kernels
	if c.Options.Kernel != "" || c.Options.Schedule != "" {
		kernel, err := file.Kernel(c.Options.Kernel)
		if err != nil {
			return nil, err
		}
		kernels = []*dsl.Kernel{kernel}
	}
	var mistakes []error
	for _, kernel := range kernels {
		for _, err := range c.checkKernel(kernel, optionsFor(kernel, kernels, c.Options)) {
			if !slices.ContainsFunc(mistakes, func(seen error) bool { return seen.Error() == err.Error() }) {
				mistakes = append(mistakes, err)
			}
		}
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Sizes)) {
		if !c.sized[name] && len(c.choices) > 0 {
			return nil, c.choices[0].instance.checkSizes(map[string]int64{name: 0})
		}
	}
	if len(kernels) == len(file.Kernels) {
		err = file.Check(c.Options.Set, c.Targets[0]) // for the functions that no kernel calls
	}
	return c.choices, err
}

// optionsFor drops what is said of parameters and arguments that only other kernels have.
func optionsFor(kernel *dsl.Kernel, all []*dsl.Kernel, options Options) Options {
	has := func(k *dsl.Kernel, name string) bool {
		return slices.ContainsFunc(k.Params, func(p dsl.Param) bool { return p.Name == name }) ||
			slices.ContainsFunc(k.Args, func(a dsl.Arg) bool { return a.Name == name })
	}
	options.Set, options.Layouts = maps.Clone(options.Set), maps.Clone(options.Layouts)
	for _, name := range slices.Concat(slices.Collect(maps.Keys(options.Set)), slices.Collect(maps.Keys(options.Layouts))) {
		if !has(kernel, name) && slices.ContainsFunc(all, func(k *dsl.Kernel) bool { return has(k, name) }) {
			delete(options.Set, name)
			delete(options.Layouts, name)
		}
	}
	return options
}

func (c *Checker) checkKernel(kernel *dsl.Kernel, options Options) (mistakes []error) {
	source, err := newSource(c.filename, c.file, kernel, options)
	if err != nil {
		return []error{err}
	}
	checked := false
	for _, t := range c.Targets {
		in, err := source.Instance(t, bind.Given{})
		if err != nil {
			return append(mistakes, err)
		}
		if options.Schedule != "" && !in.schedules[0].AppliesTo(t.Name) {
			continue
		}
		checked = true
		choices, errs := in.checkSchedules()
		if len(errs) == 0 && len(c.Sizes) > 0 {
			choices, errs = c.variantForSizes(in)
		}
		c.choices, mistakes = append(c.choices, choices...), append(mistakes, errs...)
	}
	if !checked {
		return []error{fmt.Errorf("schedule %s is for none of the targets that were checked", options.Schedule)}
	}
	return mistakes
}

// variantForSizes passes over the sizes that only the file's other kernels may have.
func (c *Checker) variantForSizes(in *Instance) ([]*Choice, []error) {
	own := map[string]int64{}
	for _, name := range in.sizeNames() {
		if size, given := c.Sizes[name]; given {
			own[name], c.sized[name] = size, true
		}
	}
	sizes, err := in.AssumeSizes(own)
	if err != nil {
		return nil, []error{err}
	}
	build, err := in.Build(sizes)
	if err == nil {
		_, err = build.choices[0].Variant()
	}
	if err != nil {
		return nil, []error{err}
	}
	return build.choices[:1], nil
}

func (in *Instance) checkSchedules() (choices []*Choice, mistakes []error) {
	asked, err := in.AskedLayouts()
	if err != nil {
		return nil, []error{err}
	}
	for _, declared := range append(slices.Clip(in.schedules), nil) {
		if declared != nil && declared.When.Is(0) || declared == nil && (len(mistakes) > 0 || in.source.Options.Schedule != "") {
			continue
		}
		layouts := asked
		if declared != nil {
			layouts = withPacked(layouts, declared.Default())
		}
		choice, err := in.follow(declared, Launch{Layouts: layouts})
		if choice != nil { // the last passes can refuse too
			_, err = choice.Variant()
			choices = append(choices, choice)
		}
		if err != nil {
			mistakes = append(mistakes, err)
		}
	}
	if len(mistakes) == 0 { // a built object ends with a variant that assumes nothing
		if err := (&Build{instance: in, layouts: asked}).addFallbacks(); err != nil {
			return nil, []error{err}
		}
	}
	return choices, mistakes
}
