package choose

import (
	"math/bits"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/rows"
)

// An axis of any length is held in registers if the launch's is short, and else walked in passes. Those
// are plain loops, so the search gives them their tile, and may split them among workgroups.

const (
	// mostHeld is the largest tile that is held for a row of memory. With more, one workgroup would
	// fill a compute unit, and nothing would load while it reduces.
	mostHeld = 16384
	// longestHeldColumn is the limit for an axis that memory does not follow, which must leave room for one that it does.
	longestHeldColumn = 64
	// longestHeldFactor is the limit for an axis of a matrix product, whose loop would lose its pipeline.
	longestHeldFactor = 256
)

// settleRows returns the kernels to run in turn, which have no top, and no axis without a limit.
func (p *planner) settleRows(k *ir.Kernel) ([]*ir.Kernel, error) {
	if len(rows.Open(k)) == 0 && len(edit.Find(k.Body, ir.Top)) == 0 {
		return []*ir.Kernel{k}, nil
	}
	p.readLaunches(k)
	rows.ExpandTops(k, p.prefersSorting, func(axis *ir.Axis) bool {
		if open := rows.Open(k); len(open) == 1 && open[0] == axis {
			p.holdIfShort(k, axis)
		}
		return axis.Fixed > 0
	})
	edit.CSE(k.Body)
	for _, axis := range slices.Backward(rows.Open(k)) {
		p.holdIfShort(k, axis)
	}
	if kernels, err := p.cutRow(k); kernels != nil || err != nil {
		return kernels, err
	}
	for open := rows.Open(k); len(open) > 0; open = rows.Open(k) {
		if err := rows.Walk(k, open[len(open)-1]); err != nil {
			return nil, err
		}
	}
	return []*ir.Kernel{k}, nil
}

// prefersSorting compares a sorting network's steps with those of picking one element after another.
func (p *planner) prefersSorting(elements, picks *formula.Expr) bool {
	levels := bits.Len(uint(p.typical(elements)))
	return !p.request.DeviceTable && p.typical(picks) > max(32, levels*levels)
}

func (p *planner) holdIfShort(k *ir.Kernel, axis *ir.Axis) {
	extent, wanted := edit.NewOutline(k).Extent(axis), p.request.Schedule
	if extent == nil || wanted.Block[axis.Name] != 0 || wanted.Split[axis.Name] != 0 || wanted.Cluster[axis.Name] > 1 {
		return
	}
	longest := p.longestHeld(k, axis)
	if !p.knows(binary(formula.Le, extent, longest)) {
		return
	}
	axis.Fixed = p.heldLength(axis, extent, 1)
}

// heldLength returns the tile of each of so many parts that together hold a known extent.
func (p *planner) heldLength(axis *ir.Axis, extent *formula.Expr, parts int) int {
	tile := 1
	for !p.knows(binary(formula.Le, extent, parts*tile)) {
		tile = nextHeld(tile)
	}
	p.guard(binary(formula.Le, extent, parts*tile), axis.Span, "%s has at most %d indices", axis.Name, parts*tile)
	return tile
}

// nextHeld steps through the tiles of a held axis. They waste little, and give 128 threads whole vectors.
func nextHeld(tile int) int {
	const step = 1024
	if tile < step {
		return 2 * tile
	}
	return tile + max(step, 1<<bits.Len(uint(tile))/8)
}

// longestHeld returns the most indices for which an axis is held, or 0.
func (p *planner) longestHeld(k *ir.Kernel, axis *ir.Axis) int {
	longest := mostHeld
	k.Body.Walk(func(op *ir.Op) {
		if !op.Axes.Has(axis) {
			return
		}
		room := mostHeld
		for _, other := range op.Axes {
			room /= max(1, other.Fixed)
		}
		longest = min(longest, room)
	})
	if !p.isRowOfMemory(k, axis) {
		longest = min(longest, longestHeldColumn)
	}
	if isInProduct(k, axis) {
		longest = min(longest, longestHeldFactor)
	}
	return longest
}

// isRowOfMemory reports whether one of the accesses with the most axes has an axis in its contiguous dimension.
func (p *planner) isRowOfMemory(k *ir.Kernel, axis *ir.Axis) bool {
	accesses := slices.DeleteFunc(accessesIn(k.Body), func(access *ir.Op) bool { return !access.Axes.Has(axis) })
	most := 0
	for _, access := range accesses {
		most = max(most, len(access.Axes))
	}
	return len(accesses) == 0 || slices.ContainsFunc(accesses, func(access *ir.Op) bool {
		for dim, subscript := range edit.Subscripts(access) {
			if len(access.Axes) == most && subscript.Axes.Has(axis) && p.isContiguous(k, access.Arg, dim) {
				return true
			}
		}
		return false
	})
}

func (p *planner) isContiguous(k *ir.Kernel, arg *ir.Arg, dim int) bool {
	if slices.Contains(k.Temporaries, arg) {
		return dim == len(arg.Shape)-1
	}
	return p.holds(binary(formula.Eq, formula.Name(abi.Stride(arg.Name, dim)), 1))
}

// isInProduct reports whether a sum has a term with the axis, in which two factors each have an axis of their own.
func isInProduct(k *ir.Kernel, axis *ir.Axis) bool {
	return slices.ContainsFunc(edit.Find(k.Body, ir.ReduceSum), func(sum *ir.Op) bool {
		return slices.ContainsFunc(edit.Inputs(sum), func(op *ir.Op) bool {
			if op.Code != ir.Mul || !op.Axes.Has(axis) {
				return false
			}
			x, y := op.Args[0].Axes, op.Args[1].Axes
			return x.Has(sum.Axis) && y.Has(sum.Axis) && !x.Covers(y) && !y.Covers(x)
		})
	})
}
