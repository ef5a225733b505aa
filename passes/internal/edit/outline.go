package edit

import (
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
)

// Outline is where a kernel declares its axes, before tiling.
type Outline struct {
	Axes  ir.Axes  // in the order of their declarations
	Grid  []*ir.Op // outermost first
	decls map[*ir.Axis]*ir.Op
	loops map[*ir.Op]*ir.Op

	intervals map[*ir.Op]Interval
}

// NewOutline reads a kernel's outline.
func NewOutline(k *ir.Kernel) *Outline {
	o := &Outline{decls: map[*ir.Axis]*ir.Op{}, loops: map[*ir.Op]*ir.Op{}, intervals: map[*ir.Op]Interval{}, Grid: Find(k.Body, ir.Grid)}
	for _, decl := range Find(k.Body, ir.Grid, ir.For, ir.Whole) {
		o.Axes, o.decls[decl.Axis] = append(o.Axes, decl.Axis), decl
		if decl.Code == ir.For {
			decl.Body.Walk(func(op *ir.Op) { o.loops[op] = decl })
		}
	}
	return o
}

// Decl returns the operation that declares an axis.
func (o *Outline) Decl(axis *ir.Axis) *ir.Op { return o.decls[axis] }

// LoopOf returns the innermost For around an operation, or nil.
func (o *Outline) LoopOf(op *ir.Op) *ir.Op { return o.loops[op] }

// Bounds returns the axes along which an axis's range varies.
func (o *Outline) Bounds(axis *ir.Axis) ir.Axes { return AxesOf(o.decls[axis].Args...) }

// WithBounds returns some axes with all those that decide which of their indices are present.
func (o *Outline) WithBounds(axes ir.Axes) ir.Axes {
	for i := 0; i < len(axes); i++ {
		axes = axes.Union(o.Bounds(axes[i]))
	}
	return axes
}

// WrittenAxes returns those for each of whose present indices a store or an atomic takes place.
func (o *Outline) WrittenAxes(write *ir.Op) ir.Axes {
	axes := write.Axes
	for loop := o.LoopOf(write); loop != nil; loop = o.LoopOf(loop) {
		axes = axes.Union(o.Bounds(loop.Axis))
	}
	return o.WithBounds(axes)
}

func (o *Outline) isInside(op, loop *ir.Op) bool {
	for op != nil && op != loop {
		op = o.LoopOf(op)
	}
	return op != nil
}

// VariesWith reports whether a value can change from one tile of a loop to the next.
func (o *Outline) VariesWith(value, loop *ir.Op) bool {
	return slices.ContainsFunc(Inputs(value), func(op *ir.Op) bool {
		if op.Code == ir.Index {
			return op.Axis == loop.Axis || o.RangeVariesWith(op.Axis, loop)
		}
		return !IsPure(op) && o.isInside(op, loop)
	})
}

// RangeVariesWith reports whether an axis's bounds can change from one tile of a loop to the next.
func (o *Outline) RangeVariesWith(axis *ir.Axis, loop *ir.Op) bool {
	return slices.ContainsFunc(o.decls[axis].Args, func(bound *ir.Op) bool { return o.VariesWith(bound, loop) })
}

// Work is the block that runs for each tile of the grid.
func (o *Outline) Work() *ir.Block { return o.Grid[len(o.Grid)-1].Body }

// Extent returns how many indices an axis has, or nil if the host cannot tell.
func (o *Outline) Extent(axis *ir.Axis) *formula.Expr {
	start, end := o.WrappedFormula(o.decls[axis].Args[0]), o.WrappedFormula(o.decls[axis].Args[1])
	switch {
	case start == nil || end == nil:
		return nil
	case start.Is(0) && end.Op == formula.Named && o.decls[axis].Args[1].Code == ir.Size:
		return end
	}
	return formula.Binary(formula.Max, formula.Binary(formula.Sub, end, start), formula.Int(0))
}

// IsStatic reports whether the host knows the grid.
func (o *Outline) IsStatic() bool {
	return !slices.ContainsFunc(o.Grid, func(decl *ir.Op) bool { return o.Extent(decl.Axis) == nil })
}

// TilesAreAlike reports whether the host knows the length of every loop, so that all tiles take equally long.
func (o *Outline) TilesAreAlike() bool {
	return !slices.ContainsFunc(o.Axes, func(axis *ir.Axis) bool { return o.Decl(axis).Code == ir.For && o.Extent(axis) == nil })
}

// Subscripts returns those of an access to a tensor.
func Subscripts(access *ir.Op) []*ir.Op { return access.Args[:len(access.Arg.Shape)] }
