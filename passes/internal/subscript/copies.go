package subscript

import (
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// Compaction says which indices of a tile a load needs to be read at, along one axis.
func (a *Analysis) Compaction(load *ir.Op, axis *ir.Axis, tile int) ir.Compaction {
	low, period := 1, tile
	for _, subscript := range edit.Subscripts(load) {
		inTile := a.InTile(subscript, axis, tile, 1)
		if repeat := a.Along(subscript, axis).Repeat; inTile.Period() == 1 && repeat > 0 {
			low = edit.LCM(low, repeat)
		} else {
			period = edit.GCD(period, inTile.Period())
		}
	}
	if low > 1 && (period%low != 0 || period == low || a.OriginMultiple(axis, tile)%low != 0) {
		low, period = 1, 1
	}
	return ir.Compaction{Axis: axis, Low: low, Period: period}
}

// VectorWidth returns how many of the indices that a compaction keeps lie side by side in memory, at
// an address that is a multiple of their size and wholly inside the tensor or outside.
func (a *Analysis) VectorWidth(access *ir.Op, kept ir.Compaction, tile int) int {
	storage, step := access.Arg.Storage, kept.Period
	width := storage.Align
	if kept.Low > 1 {
		step, width = 1, edit.GCD(width, kept.Low)
	}
	for dim, subscript := range edit.Subscripts(access) {
		p := a.InTile(subscript, kept.Axis, tile, step)
		switch {
		case dim == storage.Inner && p.Stride == 1:
			width = edit.GCD(width, edit.GCD(p.Run, p.Multiple))
		case dim == storage.Inner:
			return 1
		default:
			width = edit.GCD(width, p.Period())
		}
	}
	return width
}

// Box is how a tile of two axes falls into boxes of its tensor.
type Box struct {
	Dims ir.Axes // the axis along each dimension, or nil
	Rows int     // of the outer axis that one box has
}

// Box finds the boxes of an access, if each axis walks through one dimension and the inner one does so for a whole tile.
func (a *Analysis) Box(access *ir.Op, axes [2]*ir.Axis, tiles [2]int) (box Box, ok bool) {
	box = Box{Dims: make(ir.Axes, len(access.Arg.Shape)), Rows: tiles[1]}
	for side, axis := range axes {
		for dim, subscript := range edit.Subscripts(access) {
			p := a.InTile(subscript, axis, tiles[side], 1)
			if p.Stride == 1 && box.Dims[dim] == nil && !box.Dims.Has(axis) {
				box.Dims[dim] = axis
			} else if p.Stride != 0 {
				return box, false
			}
			if side == 0 && p.Run != tiles[0] {
				return box, false
			}
			if side == 1 {
				box.Rows = edit.GCD(box.Rows, p.Run)
			}
		}
	}
	inner := access.Arg.Storage.Inner
	return box, inner >= 0 && box.Dims[inner] == axes[0] && box.Dims.Has(axes[1])
}

// WalksInnerAlone reports whether a tile of an axis is one run of an access's contiguous dimension.
func (a *Analysis) WalksInnerAlone(access *ir.Op, axis *ir.Axis, tile int) bool {
	for dim, subscript := range edit.Subscripts(access) {
		stride := 0
		if dim == access.Arg.Storage.Inner {
			stride = 1
		}
		if p := a.InTile(subscript, axis, tile, 1); p.Stride != stride || p.Run != tile {
			return false
		}
	}
	return true
}
