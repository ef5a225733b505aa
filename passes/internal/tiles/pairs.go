package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// Under a causal mask, a tile's loop grows with its place along the grid. Dealt out in turn, the long tiles can all go to the
// same workgroups: with 16 tiles a head and 132 workgroups, some get a fifth more than the mean. So a persistent workgroup
// takes the last tile with the first, the last but one with the second, and so on. Such pairs are all equally long.

// pairing is a grid axis whose tiles may be taken in pairs.
type pairing struct {
	decl  *ir.Op
	tiles *ir.Op
	holds *ir.Op // at run time: the tiles are unequal, and more than the workgroups
}

// findPairing returns nil if no loop's length follows an axis of a nest. The nest has so many tiles along each axis.
func (t *tiler) findPairing(nest []*ir.Op, counts map[*ir.Op]*ir.Op) *pairing {
	if t.cursor == nil || t.leadProduct() == nil || t.Step.Ways > 1 {
		return nil
	}
	for _, loop := range edit.Find(t.Work(), ir.For) {
		for _, decl := range nest {
			if edit.IsTiled(decl.Axis) && t.followsOnly(loop, decl, nest) {
				return &pairing{decl, counts[decl], t.And(t.isUneven(loop, decl), t.outnumberWorkgroups(nest, counts))}
			}
		}
	}
	return nil
}

// followsOnly reports whether a loop's bounds are arithmetic on one axis of a nest, and on what is known outside the nest.
func (t *tiler) followsOnly(loop, decl *ir.Op, nest []*ir.Op) bool {
	outer := t.Grid[:len(t.Grid)-len(nest)]
	isInner := func(axis *ir.Axis) bool { return axis != decl.Axis && !slices.Contains(outer, t.Decl(axis)) }
	return t.Bounds(loop.Axis).Has(decl.Axis) && !slices.ContainsFunc(slices.Concat(edit.Inputs(loop.Args[0]), edit.Inputs(loop.Args[1])),
		func(op *ir.Op) bool {
			return !edit.IsPure(op) || slices.ContainsFunc(op.Axes, isInner) || op.Axes.Has(decl.Axis) && op.Code != ir.Index && !op.Code.IsElementwise()
		})
}

// isUneven compares a loop's lengths a quarter of the way from each end of a grid axis. Under a short window they are equal.
func (t *tiler) isUneven(loop, decl *ir.Op) *ir.Op {
	start, end := t.scalar(decl.Args[0]), t.scalar(decl.Args[1])
	quarter := t.With(ir.Div, t.Math(ir.Sub, end, start), 4)
	lengthAt := func(index *ir.Op) *ir.Op {
		values := map[*ir.Op]*ir.Op{}
		for _, op := range slices.Concat(edit.Inputs(loop.Args[0]), edit.Inputs(loop.Args[1])) {
			switch {
			case !op.Axes.Has(decl.Axis):
				values[op] = t.scalar(op)
			case op.Code == ir.Index:
				values[op] = index
			default:
				copied := edit.Copies(values).Op(op)
				copied.Axes = nil
				values[op] = t.Add(copied)
			}
		}
		return t.Op(ir.Sub, elem.I32, values[loop.Args[1]], values[loop.Args[0]])
	}
	early, late := lengthAt(t.Math(ir.Add, start, quarter)), lengthAt(t.Math(ir.Sub, end, quarter))
	return t.Less(t.Math(ir.Min, early, late), t.With(ir.Div, t.Math(ir.Max, early, late), 2))
}

// outnumberWorkgroups takes every index of the axes around a nest to have as many tiles as this one.
func (t *tiler) outnumberWorkgroups(nest []*ir.Op, counts map[*ir.Op]*ir.Op) *ir.Op {
	tiles := t.Number(elem.F32, float64(t.Step.ClusterSize))
	for _, decl := range t.Grid {
		count := counts[decl]
		if !slices.Contains(nest, decl) {
			count = t.tileCount(decl)
		}
		tiles = t.Op(ir.Mul, elem.F32, tiles, t.Convert(count, elem.F32))
	}
	return t.Less(t.Convert(t.Op(ir.Workgroups, elem.I32), elem.F32), tiles)
}

// count is how many pairs, or else tiles, lie along the axis.
func (p *pairing) count(t *tiler) *ir.Op {
	return t.Select(p.holds, t.With(ir.CeilDiv, p.tiles, 2), p.tiles)
}

// each emits the work for the tiles of one pair. The middle tile of an odd number is alone.
func (p *pairing) each(t *tiler, pair *ir.Op, work func(tile *ir.Op)) {
	other := t.Math(ir.Sub, t.With(ir.Sub, p.tiles, 1), pair)
	members := t.Select(t.And(p.holds, t.Less(pair, other)), t.Int(2), t.Int(1))
	t.Loop(t.Int(0), members, t.Int(1), 0, func(member *ir.Op) {
		work(t.Select(t.Less(t.With(ir.Add, member, 1), members), other, pair))
	})
}
