package choose

import (
	"cmp"
	"slices"

	"tilec/ir"
)

// In a chain, as in attention, vector instructions make one product's operand of another's result. On AMD they
// take longer than the products, and each matrix instruction keeps them from issuing for a while.

func (s *search) isChain() bool {
	return slices.ContainsFunc(s.products, func(p *product) bool { return p.sides[0].source != nil || p.sides[1].source != nil })
}

// ordersLongChain recognises a loop such as those of attention's gradients, on a target where tilec orders it. Its products read their
// operands in turn, so only two hold fragments at once. A second buffer's addresses would not fit the registers.
func (s *search) ordersLongChain(work *loopWork) bool {
	return s.target.KeepsOrder && len(work.products) > 2 && s.isChain()
}

// instructionsFor lists a product's instructions, the better first. A chain takes the largest if all its products can:
// half as many leave the vector units more time, and fewer lanes share a row. So does a large tile whose instructions
// apply its scales, for half as many reads of them. Elsewhere the smaller draw less power.
func (s *search) instructionsFor(c *candidate, p *product) []*ir.MMA {
	const leastScaledSums = 128 * 256
	list := p.instructions[0]
	if c.swapped {
		list = p.instructions[1]
	}
	readsManyScales := p.scalesItself(list[0]) && c.tiles[0]*c.tiles[1] >= leastScaledSums
	if !s.target.KeepsOrder || !s.isChain() && !readsManyScales {
		return list
	}
	largest := slices.MaxFunc(list, func(a, b *ir.MMA) int { return cmp.Compare(a.M, b.M) })
	for _, other := range s.products {
		for _, axis := range []*ir.Axis{other.op.Product.Rows, other.op.Product.Cols} {
			if warps, _ := s.warpsAlong(c, axis); s.tile(c, axis)%(warps*largest.M) != 0 {
				return list
			}
		}
	}
	return append([]*ir.MMA{largest}, list...)
}

// runTakenFrom returns how many neighbours along an axis a thread gives a later product that sums an earlier
// one's result over it, or 0 if there is none. A result that is held in such runs stays in its registers.
func (s *search) runTakenFrom(c *candidate, axis *ir.Axis) int {
	for _, p := range s.products {
		if p.op.Axis == axis && s.target.KeepsOrder && (p.sides[0].source != nil || p.sides[1].source != nil) {
			return contiguous(s.instructionsFor(c, p)[0].B.Cols)
		}
	}
	return 0
}

// chainIsAlone reports whether a chain's workgroup takes too many registers to share a compute unit.
func (s *search) chainIsAlone(c *candidate) bool {
	const heldShare = 3 // operands and addresses take at least half as much again as what a loop holds
	return s.isChain() && slices.ContainsFunc(s.loops, func(work *loopWork) bool {
		return heldShare*s.heldRegisters(c, work)*c.threads > s.target.UnitRegisters
	})
}
