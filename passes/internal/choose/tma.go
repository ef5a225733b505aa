package choose

import (
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

func (s *stepper) hasTensorMap(arg *ir.Arg) bool {
	const mostDimensions = 5
	return s.target.TMA && !s.planner.request.DeviceTable && !arg.Storage.Packed && len(arg.Shape) <= mostDimensions &&
		arg.Storage.Align*arg.Type.Bits() == 8*widestAccess && s.planner.holds(mappable(arg))
}

// mappable says that a tensor's strides fit a tensor map.
func mappable(arg *ir.Arg) *formula.Expr {
	condition := formula.Int(1)
	for dim, stride := range arg.Storage.Strides {
		condition = both(condition, whereUsed(arg, dim, both(binary(formula.Gt, stride, 0), binary(formula.Lt, stride, 1<<36))))
	}
	return condition
}

// tmaStores lists the stores that TMA can do: it clips at the tensor's edge alone, so each axis must end there.
func (s *search) tmaStores() []*ir.Op {
	return slices.DeleteFunc(slices.Clone(s.Work().Ops), func(store *ir.Op) bool {
		isOnlyAccess := store.Code == ir.Store && store.Arg.Access == ir.Out && len(accessesOf(s.step.Kernel, store.Arg)) == 1
		if !isOnlyAccess || store.Arg.Type.Bits() < 8 || !s.hasTensorMap(store.Arg) || !slices.Contains(s.lead[:2], s.Contiguous(store)) {
			return true
		}
		var seen ir.Axes
		for dim, index := range edit.Subscripts(store) {
			axis, divisor, spans := s.Spans(index, store.Arg.Shape[dim])
			if !spans || divisor != 1 || seen.Has(axis) || edit.IsTiled(axis) && !slices.Contains(s.lead[:2], axis) {
				return true
			}
			seen = append(seen, axis)
		}
		return !seen.Covers(s.lead[:2]) || !seen.Covers(s.WrittenAxes(store))
	})
}

func (s *search) requireTensorMap(arg *ir.Arg) {
	s.planner.guard(mappable(arg), arg.Span, "the strides of %s are positive and below 2^36", arg.Name)
}

// storeThroughTMA has each warpgroup hand its part of a store to TMA, piece by piece.
func (s *search) storeThroughTMA(c *candidate, store *ir.Op) {
	arg, inner := store.Arg, s.Contiguous(store)
	store.Buffer = &ir.Buffer{
		Name: arg.Name, Type: arg.Type, Slots: c.outputSlots * c.threads / plan.WarpgroupThreads, Hardware: true,
		Dims: make(ir.Axes, len(arg.Shape)),
	}
	for _, axis := range (ir.Axes{inner}).Union(s.lead[:2]) {
		piece := &ir.Axis{Name: axis.Name + ".piece", Tile: c.piece(store, axis)}
		dim := slices.IndexFunc(edit.Subscripts(store), func(index *ir.Op) bool { return index.Axis == axis })
		store.Buffer.Axes, store.Buffer.Dims[dim] = append(store.Buffer.Axes, piece), piece
	}
	s.requireTensorMap(arg)
}

// piece is how much of an axis a warpgroup hands to TMA at a time.
func (c *candidate) piece(store *ir.Op, axis *ir.Axis) int {
	f := &c.fits[0]
	if axis == f.Rows {
		return f.M.Extent
	}
	return edit.GCD(f.N.Extent, plan.PieceBytes*8/f.M.Extent/store.Arg.Type.Bits())
}

// outputPieces returns the most pieces that a warpgroup has of an output, and the bytes of one
// for each output; or 0 if TMA cannot take them.
func (s *search) outputPieces(c *candidate) (count, bytes int) {
	f := &c.fits[0]
	for _, store := range s.outputs {
		bits, width := store.Arg.Type.Bits(), c.piece(store, f.Cols)
		if !f.MMA.ReadsShared || c.warps[2] > 1 || c.piece(store, s.Contiguous(store))*bits < 8*leastRowBytes {
			return 0, 0
		}
		count, bytes = max(count, f.M.Repeats()*f.N.Repeats()*f.N.Extent/width), bytes+max(f.M.Extent*width*bits/8, swizzleBytes)
	}
	return count, bytes
}
