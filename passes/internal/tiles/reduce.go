package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// combine emits a reduction, a Join, a Scan, or a further result of one.
func (t *tiler) combine(op *ir.Op, args []*ir.Op) *ir.Op {
	switch c := op.CombinedBy(); op.Code {
	case ir.Result:
		return t.tuples[op.Args[0]][op.Bits]
	case ir.Join:
		t.tuples[op] = t.Join(c, args[:c.Size()], args[c.Size():])
	case ir.Scan:
		t.tuples[op] = t.scan(c, op.Axis, args[:c.Size()], args[c.Size():])
	default:
		t.tuples[op] = t.reduce(c, op.Axis, op.Axes, args)
	}
	return t.tuples[op][0]
}

// maskedAxes are those whose presence decides what a reduction counts. The range of an axis that is kept may vary along it too.
func (t *tiler) maskedAxes(axis *ir.Axis, kept ir.Axes) ir.Axes {
	masked := ir.Axes{axis}
	for _, other := range kept {
		if t.Bounds(other).Has(axis) {
			masked = append(masked, other)
		}
	}
	return masked
}

func (t *tiler) allPresent(axes ir.Axes) *ir.Op {
	mask := t.present(axes[0])
	for _, axis := range axes[1:] {
		mask = t.And(mask, t.present(axis))
	}
	return mask
}

// reduce combines the present elements along an axis.
func (t *tiler) reduce(c *ir.Combiner, axis *ir.Axis, kept ir.Axes, tuple []*ir.Op) []*ir.Op {
	mask := t.allPresent(t.maskedAxes(axis, kept))
	identities := t.Identities(c)
	tuple = t.SelectEach(mask, tuple, identities)
	if axis.Tile > 1 {
		tuple = t.Results(c.Reduction(axis, edit.AxesOf(tuple...).Without(axis), tuple))
	}
	// Without the identity, the sum of −0s and the maximum of NaNs would depend on whether the tile is full.
	// A product has begun with its own first value.
	isProduct := c.Operation() == ir.Add && tuple[0].Code == ir.Dot
	if hasFloats(c) && !isProduct {
		tuple = t.Join(c, tuple, identities)
	}
	return tuple
}

// scan joins the present elements along an axis, one after another, into what came before them.
func (t *tiler) scan(c *ir.Combiner, axis *ir.Axis, before, tuple []*ir.Op) []*ir.Op {
	tuple = t.SelectEach(t.present(axis), tuple, t.Identities(c))
	if axis.Tile == 1 {
		return t.Join(c, before, tuple)
	}
	args := slices.Concat(before, tuple)
	return t.Results(&ir.Op{Code: ir.Scan, Type: args[0].Type, Axes: edit.AxesOf(args...).Union(ir.Axes{axis}), Axis: axis, Combiner: c, Args: args})
}

func hasFloats(c *ir.Combiner) bool {
	return slices.ContainsFunc(c.Identities, func(identity *ir.Op) bool { return identity.Type == elem.F32 })
}

// reduceAll reduces over every axis, the last declared first, since its range may vary along the others.
func (t *tiler) reduceAll(reduction ir.Code, value *ir.Op) *ir.Op {
	for _, axis := range slices.Backward(t.Axes) {
		if value.Axes.Has(axis) {
			value = t.reduce(ir.Builtin(reduction, value.Type), axis, nil, []*ir.Op{value})[0]
		}
	}
	return value
}
