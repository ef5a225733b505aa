package choose

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

const (
	// streamBytes is what a thread usually moves at a time: four of the widest accesses.
	streamBytes = 64
	// mostPerThread bounds the elements of a tile that one thread holds, and so the code's size.
	mostPerThread = 256
)

// fixedTile returns the tile that the program, the schedule or an earlier choice gave an axis, or 0.
func (s *stepper) fixedTile(axis *ir.Axis) int {
	switch {
	case axis.Tile != 0:
		return axis.Tile
	case axis.Fixed != 0 && s.claimed.Has(axis):
		return edit.CeilDiv(axis.Fixed, 32) * 32
	case axis.Fixed != 0:
		return ceilPower(2, axis.Fixed)
	}
	return s.wanted.Block[axis.Name]
}

// growTiles gives a tile to every axis that a kernel's products leave without one.
func (s *stepper) growTiles() {
	var open, contiguous ir.Axes
	for _, axis := range slices.Backward(s.Axes) {
		axis.Tile = s.fixedTile(axis)
		if axis.Tile == 0 {
			open = append(open, axis)
		}
	}
	widest := 16
	var paired ir.Axes // along which a thread writes whole bytes of 4-bit elements
	for _, access := range s.accesses() {
		widest = max(widest, access.Arg.Type.Bits())
		if axis := s.Contiguous(access); open.Has(axis) {
			contiguous = contiguous.Union(ir.Axes{axis})
			if writesHalfBytes(access) {
				paired = append(paired, axis)
			}
		}
	}
	for _, axis := range open { // not earlier, since an axis with a tile of 1 is never contiguous
		axis.Tile = 1
	}
	budget := s.step.Threads * streamBytes * 8 / widest
	if s.planner.request.Fallback {
		budget /= 4
	}
	budget >>= 2 * len(s.earlierOverflows())
	// A small problem is better spread over the card than given to a few workgroups.
	for budget > 4*s.step.Threads && ceilPower(16, s.gridPoints()) < 4*budget*s.target.Rates.Units {
		budget /= 4
	}
	grow := func(axis *ir.Axis) bool {
		if axis.Tile >= ceilPower(4, s.length(axis)) {
			return false
		}
		axis.Tile *= 2
		if size, _ := s.largestTile(axis); size > budget {
			axis.Tile /= 2
			return false
		}
		return true
	}
	for len(contiguous) > 0 { // in turn, so that each of them gets a share
		contiguous = slices.DeleteFunc(contiguous, func(axis *ir.Axis) bool { return !grow(axis) })
	}
	for _, axis := range open {
		for grew := true; grew; {
			grew = grow(axis)
		}
	}
	for _, axis := range paired {
		axis.Tile = max(axis.Tile, 2)
	}
}

// gridPoints estimates the elements that the whole launch covers.
func (s *stepper) gridPoints() int {
	points := max(len(s.planner.launches), 1)
	for _, axis := range s.Axes {
		if s.Decl(axis).Code != ir.For {
			points = min(points*s.length(axis), 1<<31)
		}
	}
	return points
}
