package choose

import (
	"slices"

	"tilec/ir"
	"tilec/ir/target"
)

// On AMD, products with scales are short of registers and of time for vector instructions at the largest tiles.

// scaleWindows is how many of a product's loads are expected to pass through a window in shared memory (tiles/scales.go).
func (s *search) scaleWindows(c *candidate, i int) (count int) {
	const bytesPerRow, wordsInLargestPart = 66, 4
	f, spare := &c.fits[i], s.target.SharedBytes-s.stagedBytes(c)
	for _, load := range s.products[i].scaleLoads {
		for _, free := range []*ir.Axis{f.Rows, f.Cols} {
			rows := s.tile(c, free)
			if !s.target.KeepsOrder || len(load.Axes) != 2 || !load.Axes.Has(f.k) || s.Period(load, free) != 1 ||
				rows*wordsInLargestPart%c.threads != 0 {
				continue
			}
			if spare -= rows * bytesPerRow; spare >= 0 {
				count++
			}
		}
	}
	return count
}

// needsSecondBuffer reports whether one pays even where it leaves no room for a second workgroup: for async copies, or if
// the registers leave none either, to store a computed operand at any time and to let the waves of a chain drift apart.
func (s *search) needsSecondBuffer(c *candidate) bool {
	isComputed := func(st stage) bool { return st.operand.work > 0 && st.operand.streams }
	isAlone := 2*c.tiles[0]*c.tiles[1] >= s.target.UnitRegisters
	return s.copiedIntoTwoSlots(c) != nil ||
		s.target.KeepsOrder && (isAlone && slices.ContainsFunc(c.stages, isComputed) || s.chainIsAlone(c))
}

// copiedIntoTwoSlots returns the operand of a product with scales or a computed operand that bypasses the
// registers though it has only two slots, or nil. Its copies have less than an iteration to arrive, so that must be long, and they must
// all fit in flight at once: the other operand still goes through registers.
func (s *search) copiedIntoTwoSlots(c *candidate) *operand {
	const leastCycles, mostBytes = 2000, 32 << 10
	f, rates := &c.fits[0], s.target.Rates
	if s.target.Fetches != target.ByWave || len(c.fits) > 1 || !f.Promote && f.sides[0].work+f.sides[1].work == 0 || c.inParts {
		return nil
	}
	cycles := f.M.Repeats() * f.N.Repeats() * f.K.Repeats() * f.MMA.Cycles * c.threads / f.MMA.Threads / rates.SIMDs
	for side, spread := range []ir.Spread{f.M, f.N} {
		o, t := f.sides[side], f.operand(side).Type
		fits := cycles >= leastCycles && s.tile(c, o.free)*s.tile(c, o.k)*t.Bits()/8 <= mostBytes
		if fits && spread.Near == 1 && f.routes[side] == staged && o.streams && s.isPlain(c, o, t) { // see copiesBadly
			return o
		}
	}
	return nil
}
