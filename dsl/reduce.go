package dsl

import (
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
)

// reduction translates sum[j, k](x) as sum[j](sum[k](x)).
func (t *translator) reduction(n *syntax.Node, code ir.Code) value {
	var over []*axis
	for _, name := range n.X.Args {
		a := t.axisNamed(name)
		switch {
		case a == nil:
		case a.kind == gridAxis:
			t.failf(n.X.Tokens, "cannot reduce over %s, a grid axis: the result would depend on the tile size", a.Name).
				Helpf("take %s out of the grid and declare it with for or axis, or add across the grid with atomic", a.Name)
			a = nil
		case slices.Contains(over, a):
			t.failf(name.Tokens, "%s is listed twice", name.Text)
			a = nil
		}
		over = append(over, a)
	}
	args := t.exprs(n.Args)
	if !t.takes(n, 1) || !t.all(numbers, args[0]) || slices.Contains(over, nil) {
		return nil
	}
	op := t.widen(args[0], common(args[0]))
	if op == nil {
		return nil
	}
	for _, a := range slices.Backward(over) {
		op = t.reduce(n.Tokens, code, a.Axis, op)
	}
	return op
}

func (t *translator) reduce(at syntax.Tokens, code ir.Code, over *ir.Axis, x *ir.Op) *ir.Op {
	axes := x.Axes.Without(over).Union(t.axes[over].bounds)
	// Where a kept axis's range varies along the reduced one, all else that it varies along decides what is summed too.
	for _, kept := range x.Axes.Without(over) {
		if bounding := t.boundingAxes(kept); bounding.Has(over) {
			axes = axes.Union(slices.DeleteFunc(bounding, func(a *ir.Axis) bool { return a == over || a.Fixed == 1 }))
		}
	}
	return t.emit(at, &ir.Op{Code: code, Type: x.Type, Axes: axes, Args: []*ir.Op{x}, Axis: over})
}

// boundingAxes lists the axes along which an axis's range varies, and those along which theirs do.
func (t *translator) boundingAxes(a *ir.Axis) ir.Axes {
	axes := slices.Clone(t.axes[a].bounds)
	for i := 0; i < len(axes); i++ {
		axes = axes.Union(t.axes[axes[i]].bounds)
	}
	return axes
}

func (t *translator) axisNamed(n *syntax.Node) *axis {
	x := t.head(n)
	a, ok := x.value.(*axis)
	if !ok {
		t.expected(x, "an axis")
	}
	return a
}
