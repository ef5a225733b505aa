package explain

import (
	"cmp"
	"maps"

	"tilec/internal/abi"
	"tilec/internal/host/bind"
	"tilec/internal/host/jit"
	"tilec/ir/target"
	"tilec/passes"
)

// Launch is the arguments of one launch, and what the chooser is told of its device.
type Launch struct {
	Given bind.Given
	Model string // "" unless it is a GPU
	Units int    // by default a typical card's
}

// chosen is the variant that a report is about.
type chosen struct {
	instance *jit.Instance
	choice   *jit.Choice
	sizes    map[string]int64
	given    bind.Given
}

func (r *Report) chooseForSizes(source *jit.Source, t *target.Target, request Request) (c chosen, err error) {
	if c.instance, err = source.Instance(t, bind.Given{}); err != nil {
		return c, err
	}
	if c.sizes, err = r.completeSizes(c.instance, request.Sizes); err != nil {
		return c, err
	}
	build, err := c.instance.Build(c.sizes)
	if err != nil {
		return c, err
	}
	c.choice = build.First()
	c.given.Numbers = map[string]bind.Number{}
	for name, size := range c.sizes {
		c.given.Numbers[name] = bind.Number{Int: size}
	}
	return c, nil
}

func (r *Report) chooseForLaunch(source *jit.Source, t *target.Target, request Request) (c chosen, err error) {
	c.given = request.Launch.Given
	if c.instance, err = source.Instance(t, c.given); err != nil {
		return c, err
	}
	binding, err := bind.Solve(c.instance.Signature, c.given, bind.Layouts{})
	if err != nil {
		return c, err
	}
	sizes := map[string]int{}
	for _, name := range c.instance.ShapeNames() {
		sizes[name] = int(binding.Sizes[name])
	}
	c.sizes = maps.Clone(binding.Sizes)
	r.describeSizes(c.instance, sizes, c.sizes)

	values := map[string]int64{abi.Units: int64(cmp.Or(request.Launch.Units, t.Rates.Units))}
	binding.PutValues(values, c.instance.Names)
	launch := jit.Launch{Groups: []map[string]int64{values}, Device: request.Launch.Model, Layouts: map[string]passes.Layout{}}
	for _, name := range binding.Packed() {
		launch.Layouts[name] = passes.Packed
	}
	c.choice, err = c.instance.Choose(launch)
	return c, err
}
