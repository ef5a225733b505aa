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
		case !t.isFreeOfLoops(n.X.Tokens, a):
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
	return t.emit(at, &ir.Op{Code: code, Type: x.Type, Axes: t.reducedAxes(over, x.Axes), Args: []*ir.Op{x}, Axis: over})
}

// reducedAxes returns those of a reduction of a value with some axes.
func (t *translator) reducedAxes(over *ir.Axis, from ir.Axes) ir.Axes {
	axes := from.Without(over).Union(t.axes[over].bounds)
	// Where a kept axis's range varies along the reduced one, all else that it varies along decides what is summed too.
	for _, kept := range from.Without(over) {
		if bounding := t.boundingAxes(kept); bounding.Has(over) {
			axes = axes.Union(slices.DeleteFunc(bounding, func(a *ir.Axis) bool { return a == over || a.Fixed == 1 }))
		}
	}
	return axes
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

// isFreeOfLoops checks that an axis of any length is not reduced in a loop whose range varies along it.
// Each pass over such an axis must be able to hold the loop whole.
func (t *translator) isFreeOfLoops(at syntax.Tokens, a *axis) bool {
	for _, loop := range t.loops {
		if a.isOpen() && loop.bounds.Has(a.Axis) {
			what, kind := "the range of "+loop.Name, "loop"
			if loop.kind == branchAxis {
				what, kind = "the condition", "if"
			}
			t.failf(at, "%s has no max, and %s varies along it, so nothing in that %s can reduce over it", a.Name, what, kind).
				Helpf("compute this before the %s, or give %s a max", kind, a.Name)
			return false
		}
	}
	return true
}

// orderedAxis reads the axis of a function that must see all of a tile's indices together, or gives nil.
func (t *translator) orderedAxis(n *syntax.Node, name string) *axis {
	switch a := t.axisNamed(n); {
	case a == nil:
	case a.kind == gridAxis || a.kind == plainFor:
		t.failf(n.Tokens, "%s would see only one tile of %s, so the result would depend on the tile size", name, a.Name).
			Helpf("declare it inside the grid as axis %s in ..., which may have any length", a.Name)
	case t.isFreeOfLoops(n.Tokens, a):
		return a
	}
	return nil
}

// oneOrderedAxis is orderedAxis for the call f[n](...).
func (t *translator) oneOrderedAxis(call *syntax.Node, name string) *axis {
	if len(call.X.Args) != 1 {
		t.failf(call.X.Tokens, "%s runs along one axis, not %d", name, len(call.X.Args))
		return nil
	}
	return t.orderedAxis(call.X.Args[0], name)
}

// soleNumber reads the one argument of f[n](x) as a tile of its arithmetic type, or gives nil.
func (t *translator) soleNumber(call *syntax.Node) *ir.Op {
	if args := t.exprs(call.Args); t.takes(call, 1) && t.all(numbers, args[0]) {
		return t.widen(args[0], common(args[0]))
	}
	return nil
}

// hasRows checks that no axis of a value has a range that varies along the one that is put in order.
func (t *translator) hasRows(at syntax.Tokens, along *axis, axes ir.Axes) bool {
	for _, other := range axes {
		if t.boundingAxes(other).Has(along.Axis) {
			t.failf(at, "the range of %s varies along %s, so this value has no rows along %s", other.Name, along.Name, along.Name).
				Helpf("reduce over %s first, or give it the same range everywhere and mask with where", other.Name)
			return false
		}
	}
	return true
}
