package jit

import (
	"context"
	"math"
	"slices"
	"strings"

	"tilec/dsl"
	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/internal/host/bind"
	"tilec/internal/strided"
	"tilec/ir"
	"tilec/lower/toolchain"
	"tilec/passes"
	"tilec/runtime"
)

// large is the most that a size can be.
const large = math.MaxInt32

// Build is the variants of an object, in the order in which a launch tries them.
type Build struct {
	instance *Instance
	layouts  map[string]passes.Layout
	choices  []*Choice
	when     [][]abi.Guard   // for each choice, beyond its own guards
	costs    []*formula.Expr // for each choice; nil unless it is one of a menu
}

// Build chooses an object's variants. Sizes and integer scalars that are given guide the
// choice; with all of ShapeNames, there is just one variant.
func (in *Instance) Build(sizes map[string]int64) (*Build, error) {
	layouts, err := in.AskedLayouts()
	if err != nil {
		return nil, err
	}
	b := &Build{instance: in, layouts: layouts}
	if err := in.checkSizes(sizes); err != nil {
		return nil, err
	}
	lacks := func(name string) bool {
		_, given := sizes[name]
		return !given
	}
	if len(sizes) > 0 && !slices.ContainsFunc(in.ShapeNames(), lacks) {
		return b, b.addExact(sizes)
	}
	if err := b.addDeclared(sizes); err != nil {
		return nil, err
	}
	if in.source.Options.Schedule == "" {
		if err := b.addOwn(sizes); err != nil {
			return nil, err
		}
	}
	return b, b.addFallbacks()
}

func (b *Build) add(choice *Choice, when ...abi.Guard) {
	if choice.declared != nil && !choice.declared.When.Is(1) {
		when = append(when, whenGuard(choice.declared))
	}
	b.choices, b.when = append(b.choices, choice), append(b.when, when)
	b.costs = append(b.costs, nil)
}

func (b *Build) addExact(sizes map[string]int64) error {
	given := bind.Given{Numbers: map[string]bind.Number{}}
	for name, size := range sizes {
		given.Numbers[name] = bind.Number{Int: size}
	}
	binding, err := bind.Solve(b.instance.Signature, given, BindLayouts(b.layouts))
	if err != nil {
		return err
	}
	values := binding.Values()
	values[abi.Units] = int64(b.instance.target.Rates.Units)
	choice, err := b.instance.Choose(Launch{Groups: []map[string]int64{values}, Layouts: b.layouts, afresh: true})
	if err == nil {
		b.add(choice)
	}
	return err
}

// BindLayouts lists layouts as package bind takes them.
func BindLayouts(layouts map[string]passes.Layout) (lists bind.Layouts) {
	for name, layout := range layouts {
		switch layout {
		case passes.ColumnMajor:
			lists.ColumnMajor = append(lists.ColumnMajor, name)
		case passes.Packed:
			lists.Packed = append(lists.Packed, name)
		}
	}
	return lists
}

// addFallbacks ends the list with what takes any size and alignment. Where the user
// insists on a schedule that is the same schedule, as far as it allows.
func (b *Build) addFallbacks() error {
	in := b.instance
	var declared *dsl.Schedule
	var base ir.Schedule
	if in.source.Options.Schedule != "" {
		declared = in.schedules[0]
		base = declared.Default()
	}
	schedule, err := in.source.override(base)
	if err != nil {
		return err
	}
	choice, err := in.plan(schedule, Launch{Layouts: b.layouts}, true)
	if err != nil {
		if in.source.insists() {
			return nil
		}
		return err
	}
	choice.declared, choice.Schedule = declared, base.Name
	if last := len(b.choices) - 1; last < 0 || b.choices[last].Key != choice.Key || len(b.when[last]) > 0 && declared == nil {
		b.add(choice)
	}
	return nil
}

// Object compiles the variants, and describes them for an object in the named file.
func (b *Build) Object(ctx context.Context, file string) ([]byte, *runtime.Manifest, error) {
	code, err := Compile(ctx, b.choices...)
	if err != nil {
		return nil, nil, err
	}
	if err := b.warnOfSpills(code); err != nil {
		return nil, nil, err
	}
	in := b.instance
	version, _ := Version()
	m := &runtime.Manifest{
		Version: runtime.ManifestVersion, Compiler: "tilec " + version, Target: in.target.Name,
		Object:    runtime.Object{File: file, SHA256: runtime.Digest(code.Object)},
		Signature: *in.Signature, Grouped: in.source.Options.Grouped, Packed: map[string]int{}, Sources: in.source.Files,
	}
	for _, name := range BindLayouts(b.layouts).Packed {
		m.Packed[name] = strided.PackedVersion
	}
	for i, variant := range code.Variants {
		variant.Schedule, variant.Guards = b.choices[i].Schedule, slices.Concat(b.when[i], variant.Guards)
		variant.Cost = b.costs[i]
		m.Variants = append(m.Variants, runtime.Variant{Variant: variant, Rounding: b.choices[i].Rounding})
	}
	return code.Object, m, nil
}

// TileIR returns the variants as the passes leave them.
func (b *Build) TileIR() ([]byte, error) {
	_, programs, err := runPasses(b.choices)
	var texts []string
	for _, program := range programs {
		texts = append(texts, program.TileIR())
	}
	return []byte(strings.Join(texts, "\n")), err
}

// LLVMIR returns the module that LLVM is given.
func (b *Build) LLVMIR() ([]byte, error) {
	_, module, err := toLLVM(b.choices)
	return []byte(module), err
}

// Assembly returns what LLVM makes of that.
func (b *Build) Assembly(ctx context.Context) ([]byte, error) {
	_, module, err := toLLVM(b.choices)
	if err != nil {
		return nil, err
	}
	llvm, err := toolchain.Find(ctx, b.instance.target)
	if err != nil {
		return nil, err
	}
	return llvm.Assembly(ctx, module)
}
