package jit

import (
	"fmt"
	"maps"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"tilec/dsl"
	"tilec/internal/abi"
	"tilec/internal/formula"
)

// An object must choose without the chooser. By custom a kernel's first size is the one that varies
// from launch to launch. Where one menu serves all its values, the object holds that menu with its
// costs. Otherwise it holds the choice for each power of two, guarded as that choice's scope is.

const (
	// typicalLarge is a large first size, and unknownSize what the chooser takes any other to be.
	typicalLarge, unknownSize = 16384, 4096
	// mostElements ends the samples beyond typicalLarge: a larger tensor may need 64-bit offsets.
	mostElements = 1 << 28
)

// samples lists launches that differ in the first size, the smallest first. If that is given there is one.
func (b *Build) samples(sizes map[string]int64) (launches []Launch) {
	add := func(values map[string]int64) {
		maps.Copy(values, sizes)
		launches = append(launches, Launch{Groups: []map[string]int64{values}, Layouts: b.layouts, hinted: true})
	}
	first := b.firstSize()
	if _, given := sizes[first]; given || first == "" {
		add(map[string]int64{})
		return launches
	}
	for size := int64(1); size <= typicalLarge || size <= mostElements && b.fits(sizes, size); size *= 2 {
		add(map[string]int64{first: size})
	}
	return launches
}

func (b *Build) firstSize() string {
	if len(b.instance.Kernel.Sizes) == 0 {
		return ""
	}
	return b.instance.Kernel.Sizes[0]
}

// fits reports whether no tensor has more than mostElements at some first size.
func (b *Build) fits(sizes map[string]int64, first int64) bool {
	values := map[string]int64{}
	for _, name := range b.instance.ShapeNames() {
		values[name] = unknownSize
	}
	maps.Copy(values, sizes)
	values[b.firstSize()] = first
	for _, arg := range b.instance.Kernel.Args {
		elements := 1.0
		for _, extent := range arg.Shape {
			value, _ := extent.Eval(values)
			elements *= float64(value)
		}
		if elements > mostElements {
			return false
		}
	}
	return true
}

// typical returns the largest sample up to typicalLarge that meets a condition, or else a launch of which nothing is known.
func (b *Build) typical(samples []Launch, condition *formula.Expr) Launch {
	for _, launch := range slices.Backward(samples) {
		if (len(samples) == 1 || launch.Groups[0][b.firstSize()] <= typicalLarge) && holdsForAll(condition, launch.Groups) {
			return launch
		}
	}
	return Launch{Layouts: b.layouts, hinted: true}
}

func (b *Build) addDeclared(sizes map[string]int64) error {
	in := b.instance
	for _, declared := range in.schedules {
		if err := in.matches(declared, Launch{}); err != nil {
			if in.source.Options.Schedule != "" {
				return err
			}
			continue
		}
		launch := b.typical(b.samples(sizes), declared.When)
		choice, err := in.follow(declared, launch)
		if err != nil {
			return err
		}
		if choice == nil {
			continue
		}
		b.addTuned(declared, sizes)
		if err := b.addMenu(choice, launch); err != nil {
			return err
		}
	}
	return nil
}

// covered reports whether a declared schedule surely takes every aligned launch like a sample.
func (b *Build) covered(sample Launch) bool {
	return slices.ContainsFunc(b.choices, func(choice *Choice) bool {
		if choice.declared == nil || choice.Tuned || promise(choice.declared.Default()) != "" {
			return false
		}
		holds, known := choice.declared.When.Eval(sample.Groups[0])
		return known && holds != 0
	})
}

func (b *Build) addOwn(sizes map[string]int64) error {
	b.addTuned(nil, sizes)
	all := b.samples(sizes)
	samples := slices.DeleteFunc(slices.Clone(all), b.covered)
	if len(samples) == 0 {
		return nil
	}
	typical := b.typical(samples, formula.Int(1))
	choice, err := b.instance.follow(nil, typical)
	if err != nil {
		return err
	}
	if len(all) == 1 || b.hasMenu(choice) && len(b.upperBounds(choice)) == 0 {
		return b.addMenu(choice, typical)
	}
	choices, err := b.planAll(nil, samples)
	if err != nil {
		return err
	}
	for i, choice := range choices {
		size := samples[i].Groups[0][b.firstSize()]
		switch {
		case i+1 < len(choices) && choices[i+1].Key == choice.Key:
		case i+1 == len(choices):
			b.add(choice)
		default:
			within := b.reach(choice, size)
			b.add(choice, abi.Guard{Holds: within, Reason: fmt.Sprintf("this variant is for %s", within)})
		}
	}
	return nil
}

// upperBounds lists the conditions by which a choice's scope keeps the first size from growing.
func (b *Build) upperBounds(choice *Choice) (bounds []*formula.Expr) {
	in := b.instance
	for _, condition := range formula.All(choice.menu.Scope...).Conjuncts() {
		names := condition.Names()
		isBound := condition.Op == formula.Le || condition.Op == formula.Eq && condition.X.Op == formula.Named
		ofSizes := !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(in.sizeNames(), name) })
		isGuard := slices.ContainsFunc(choice.config.Guards(), func(guard abi.Guard) bool {
			return slices.ContainsFunc(guard.Holds.Conjuncts(), condition.Equal)
		})
		if isBound && ofSizes && !isGuard && slices.Contains(names, b.firstSize()) {
			bounds = append(bounds, condition)
		}
	}
	return bounds
}

// reach says how far beyond a sample's first size its choice holds.
func (b *Build) reach(choice *Choice, size int64) *formula.Expr {
	bounds := b.upperBounds(choice)
	if len(bounds) == 0 || slices.ContainsFunc(bounds, func(bound *formula.Expr) bool { return bound.Op == formula.Eq }) {
		return formula.Binary(formula.Le, formula.Name(b.firstSize()), formula.Int(size))
	}
	return formula.All(bounds...)
}

// hasMenu reports whether there are variants to pick from. The costs speak of one set of sizes, not of groups.
func (b *Build) hasMenu(choice *Choice) bool {
	return len(choice.menu.Costs) > 1 && !b.instance.source.Options.Grouped
}

// addMenu adds a choice that was planned for a launch, with the others of its menu.
func (b *Build) addMenu(choice *Choice, launch Launch) error {
	if !b.hasMenu(choice) {
		b.add(choice)
		return nil
	}
	var launches []Launch
	for i := range choice.menu.Costs {
		if launch.entry = i + 1; i != choice.menu.Pick {
			launches = append(launches, launch)
		}
	}
	others, err := b.planAll(choice.declared, launches)
	if err != nil {
		return err
	}
	for i, entry := range slices.Insert(others, choice.menu.Pick, choice) {
		if entry != nil {
			b.add(entry)
			b.costs[len(b.costs)-1] = choice.menu.Costs[i]
		}
	}
	return nil
}

// planAll follows a schedule for several launches at once.
func (b *Build) planAll(declared *dsl.Schedule, launches []Launch) ([]*Choice, error) {
	choices := make([]*Choice, len(launches))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, launch := range launches {
		group.Go(func() (err error) {
			choices[i], err = b.instance.planDeclared(declared, launch)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for _, choice := range choices {
		if choice != nil {
			b.instance.source.warn(choice.config.Warnings())
		}
	}
	return choices, nil
}

// addTuned adds the winners that stand for a declared schedule, or with nil for the compiler's own.
func (b *Build) addTuned(declared *dsl.Schedule, sizes map[string]int64) {
	in := b.instance
	if in.source.Options.Grouped {
		return
	}
	winners := in.admitted(declared, Launch{Layouts: b.layouts})
	for i, w := range winners {
		isOutdated := slices.ContainsFunc(winners[:i], func(later *winner) bool {
			return maps.Equal(later.Sizes, w.Sizes) && maps.Equal(later.TunedAt, w.TunedAt)
		})
		isRuledOut := slices.ContainsFunc(w.when.Conjuncts(), func(condition *formula.Expr) bool { return condition.With(sizes).Is(0) })
		if isOutdated || isRuledOut {
			continue
		}
		if choice := b.planWinner(declared, w, sizes); choice != nil {
			b.add(choice, abi.Guard{Holds: formula.All(w.when, choice.harmless), Reason: fmt.Sprintf("this variant was tuned for %s", w.when)})
		}
	}
}

func (b *Build) planWinner(declared *dsl.Schedule, w *winner, sizes map[string]int64) *Choice {
	hints := map[string]int64{}
	for _, values := range []map[string]int64{w.Sizes, w.TunedAt, sizes} {
		maps.Copy(hints, values)
	}
	launch, usual := Launch{Groups: []map[string]int64{hints}, Layouts: b.layouts, hinted: true}, &Choice{declared: declared}
	if w.TunedAt == nil { // it is then weighed against the untuned choice
		if usual, _ = b.instance.planDeclared(declared, launch); usual == nil {
			return nil
		}
	}
	return b.instance.planWinner(w, usual, launch)
}
