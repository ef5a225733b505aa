package choose

import (
	"slices"

	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes/internal/plan"
)

// An instruction wants each lane to hold neighbours along k. An operand that is contiguous along its free axis, as
// a row-major B or attention's V is, must be transposed on its way. Threads can do that in their registers before they
// store it. Where shared memory can be read transposed, the tile is stored as it lies instead, and can bypass the registers.

// transposedSides says which operands' buffers are contiguous along their free axes.
func (s *search) transposedSides(c *candidate, f *fit) [2]bool {
	sides := [2]bool{s.staysTransposed(c, f, 0), s.staysTransposed(c, f, 1)}
	if s.target.TransposesReads && sides[0] && sides[1] { // twice as many reads of half the width would fill LDS's queue
		return [2]bool{}
	}
	return sides
}

func (s *search) staysTransposed(c *candidate, f *fit, side int) bool {
	const leastRowBytes = 32
	o, load, bits := f.sides[side], f.sides[side].value, f.operand(side).Type.Bits()
	if s.target.TMA || f.MMA.K == 1 || s.routeOf(c, o, f.MMA, side) != staged || load.Code != ir.Load || load.Type != f.operand(side).Type {
		return false
	}
	if s.Contiguous(load) != o.free || s.widthOf(c, load)*bits < 8*widestAccess || s.tile(c, o.free)*bits%(8*leastRowBytes) != 0 {
		return false
	}
	if s.target.TransposesReads {
		return (bits == 16 || bits == 8) && contiguous(f.operand(side).Cols)*bits >= target.TransposedBits
	}
	// ldmatrix reads four matrices at once, in the instruction's own order of k.
	other := f.sides[1-side]
	return s.target.MovesMatrices && bits == 16 && s.tile(c, o.k) >= 2*f.MMA.K*c.warps[2] &&
		(other.inRegisters || s.routeOf(c, other, f.MMA, 1-side).isStored())
}

// runTransposed returns how many neighbours along the free axis a thread transposes in its registers, or 0 if
// it transposes none. It is also 0 if another product has that axis, since both should deal it out alike.
func (s *search) runTransposed(c *candidate, f *fit, side int) int {
	o, load := f.sides[side], f.sides[side].value
	if !s.target.KeepsOrder || f.MMA.K == 1 || f.transposed[side] || load.Code != ir.Load || s.Contiguous(load) != o.free ||
		s.routeOf(c, o, f.MMA, side) != staged {
		return 0
	}
	sharesAxis := func(p *product) bool {
		return !slices.Contains(p.sides[:], o) && (p.sides[0].free == o.free || p.sides[1].free == o.free)
	}
	if slices.ContainsFunc(s.products, sharesAxis) {
		return 0
	}
	return plan.PatchWidth(s.widthOf(c, load), s.tile(c, o.free)*s.tile(c, o.k)/c.threads)
}

// copiesTransposed reports whether async copies can fill such a buffer. A copy has one mask, so the free axis must end
// with a whole one. Where a lane loads for another's place, to make up for the swizzle, it must end with a whole tile.
func (s *search) copiesTransposed(c *candidate, o *operand) bool {
	if !slices.ContainsFunc(c.stages, func(st stage) bool { return st.operand == o && st.transposed }) {
		return false
	}
	load, decl := o.value, s.Decl(o.free)
	extent := load.Arg.Shape[load.Arg.Storage.Inner]
	if axis, _, spans := s.Spans(load.Args[load.Arg.Storage.Inner], extent); !spans || axis != o.free || extent.X != nil {
		return false
	}
	end, isConstant := decl.Args[1].Int()
	return s.target.Fetches == target.ByLane || decl.Code == ir.Whole && isConstant && int(end) == s.tile(c, o.free)
}
