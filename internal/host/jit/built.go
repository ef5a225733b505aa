package jit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/internal/host/bind"
	"tilec/internal/host/cache"
	"tilec/internal/strided"
	"tilec/ir/target"
	"tilec/passes"
	"tilec/runtime"
)

// Built is an object that was compiled ahead of time.
type Built struct {
	Manifest *runtime.Manifest
	Names    bind.Names // of its signature
	Options  Options    // as it was built

	variants      []*Choice // those that a launch may take
	program       formula.Program
	guards, costs []int // for each of the variants, the slots of program that say whether it takes a launch, and at what cost
}

// OpenBuilt checks an object against its manifest, and both against what the user asks for.
func OpenBuilt(m *runtime.Manifest, object []byte, asked Options) (*Built, error) {
	if runtime.Digest(object) != m.Object.SHA256 {
		return nil, fmt.Errorf("%s is not the object that the manifest describes; build the kernel again", m.Object.File)
	}
	b := &Built{Manifest: m, Options: Options{Kernel: m.Kernel, Set: m.Params, Layouts: map[string]passes.Layout{}, Grouped: m.Grouped}}
	b.Names = bind.NamesOf(&m.Signature)
	maps.Copy(b.Options.Layouts, asked.Layouts)
	for name, version := range m.Packed {
		if version != strided.PackedVersion {
			return nil, fmt.Errorf("%s is packed in version %d, and this tilec packs in version %d; build the kernel again", name, version, strided.PackedVersion)
		}
		b.Options.Layouts[name] = passes.Packed
	}
	for _, variant := range m.Variants {
		if asked.Schedule == "" || asked.Schedule == variant.Schedule {
			b.variants = append(b.variants, &Choice{
				Key:  cache.NewKey(m.Object.SHA256, variant.Steps[0].Symbol, describeGuards(variant.Guards)),
				Name: variant.Name, Schedule: variant.Schedule, Rounding: variant.Rounding,
				built: &Code{Variants: []abi.Variant{variant.Variant}, Object: object}, warn: asked.Warn,
			})
		}
	}
	for _, choice := range b.variants {
		variant, takes := choice.built.Variants[0], formula.Int(1)
		for _, guard := range variant.Guards {
			takes = formula.Binary(formula.And, takes, guard.Holds)
		}
		b.guards = append(b.guards, b.program.Add(takes))
		b.costs = append(b.costs, b.program.Add(cmp.Or(variant.Cost, formula.Int(0))))
	}
	return b, b.agrees(asked)
}

func describeGuards(guards []abi.Guard) (text string) {
	for _, guard := range guards {
		text += guard.Holds.String() + "\n"
	}
	return text
}

func (b *Built) agrees(asked Options) error {
	m := b.Manifest
	t, err := target.Lookup(m.Target)
	switch {
	case err != nil:
		return err
	case asked.Kernel != "" && asked.Kernel != m.Kernel:
		return fmt.Errorf("the object holds %s, not %s", m.Kernel, asked.Kernel)
	case asked.Grouped && !m.Grouped:
		return errors.New("the object was not built as grouped")
	case len(b.variants) == 0:
		return fmt.Errorf("the object holds no variant of schedule %q", asked.Schedule)
	}
	aliases := map[string]string{"f8": t.F8.String(), "bf8": t.BF8.String()}
	for _, name := range slices.Sorted(maps.Keys(asked.Set)) {
		if value := asked.Set[name]; m.Params[name] != cmp.Or(aliases[value], value) {
			return fmt.Errorf("the object is already built, and not with %s = %s", name, value)
		}
	}
	return nil
}

// Source parses the source that the manifest carries.
func (b *Built) Source() (*Source, error) {
	files := b.Manifest.Sources
	if len(files) == 0 {
		return nil, fmt.Errorf("the manifest of %s carries no source to interpret", b.Manifest.Kernel)
	}
	return Parse(files[0].Name, []byte(files[0].Text), func(name string) ([]byte, error) {
		at := slices.IndexFunc(files, func(file runtime.Source) bool { return file.Name == name })
		if at < 0 {
			return nil, fmt.Errorf("the manifest does not carry %s", name)
		}
		return []byte(files[at].Text), nil
	}, b.Options)
}

// Choose takes the first variant whose guards hold, or the cheapest of the menu that it begins.
func (b *Built) Choose(launch Launch) (*Choice, error) {
	m := b.Manifest
	if launch.DeviceTable {
		return nil, errors.New("a built object takes only tables that the host fills")
	}
	for name, layout := range launch.Layouts {
		if _, ok := m.Packed[name]; layout == passes.Packed && !ok {
			return nil, fmt.Errorf("%s is packed, and the object was not built for that", name)
		}
	}
	if len(launch.Groups) == 1 {
		if choice := b.pick(launch.Groups[0]); choice != nil {
			return choice, nil
		}
	}
	var refusal error
	for _, choice := range b.variants {
		if refusal = CheckGuards(choice.built.Variants[0].Guards, launch.Groups); refusal == nil {
			return choice, nil
		}
	}
	if len(b.variants) == 1 {
		return nil, fmt.Errorf("the object's only variant does not take this launch: %w", refusal)
	}
	return nil, fmt.Errorf("none of the object's %d variants takes this launch; the last says: %w", len(b.variants), refusal)
}

func (b *Built) pick(values map[string]int64) *Choice {
	var room [1024]int64
	slots := b.program.Eval(room[:], values)
	first := slices.IndexFunc(b.guards, func(slot int) bool { return slots[slot] != 0 })
	if first < 0 {
		return nil
	}
	best := first
	for i := first; i < len(b.variants) && b.variants[i].built.Variants[0].Cost != nil && b.variants[i].Schedule == b.variants[first].Schedule; i++ {
		if slots[b.guards[i]] != 0 && slots[b.costs[i]] < slots[b.costs[best]] {
			best = i
		}
	}
	return b.variants[best]
}

// Code returns an object that holds the choice as its first variant, compiling it if need be.
func (c *Choice) Code(ctx context.Context) (*Code, error) {
	if c.built != nil {
		return c.built, nil
	}
	return Compile(ctx, c)
}
