package choose

import (
	"math"

	"tilec/internal/cost"
	"tilec/internal/diag"
	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

const (
	// mostResident is as many workgroups of a product as gain from sharing a compute unit.
	mostResident = 4
	// scalarRegisters is for what a target with buffer accesses keeps in scalar registers.
	scalarRegisters = 16
	// ringRegisters is for the place in a ring and in the grid, which ptxas keeps beside wgmma's sums.
	ringRegisters = 6
	// marginDivisor sets the margin on the operands' registers: a fifth of those beyond the variables'.
	marginDivisor = 5

	widenedPenalty = 2 // operands are widened only if the schedule leaves no other way
	inPartsPenalty = 2 // nothing hides the loads of parts
	// narrowChainPenalty is for chained products without wgmma, which fall up to 9% short of the bandwidth that it reaches.
	narrowChainPenalty = 1.08
	// halfLinePenalty is for wgmma's tiles that are less than a cache line deep. An H100 took 9% to 17% more than the estimate.
	halfLinePenalty = 1.15
	// A candidate that would spill loses to all that would not. If all would, the least is best.
	spillPenalty, spillExponent = 4, 8
)

// usage is what a candidate takes, and the depths that follow from that.
type usage struct {
	prefetch, buffers        int
	outputSlots, outputBytes int  // of each warpgroup, and of all: for pieces on their way to TMA
	topSlots                 int  // of a ring outside all loops
	shareBytes               int  // kept for the shares of a cluster
	inParts                  bool // operands are staged in parts
	sharedBytes              int
	registers, resident      int
}

// measure chooses a candidate's depths and counts its registers, or refuses it.
func (s *search) measure(c *candidate) *rejection {
	if refused := s.chooseDepths(c); refused != nil {
		return refused
	}
	held, blocks := 0, 0
	for _, work := range s.loops {
		variables, operands := s.heldRegisters(c, work), s.operandRegisters(c, work)
		if !c.specialized && !s.ordersLongChain(work) { // how many of these live at once is the less sure the more there are
			operands += max(0, operands-variables) / marginDivisor
		}
		block := s.blockRegisters(c, work)
		held, blocks, c.registers = max(held, variables), max(blocks, block), max(c.registers, variables+operands+block+spareRegisters)
	}
	// Such values are as much work as the product, so the kernel is better off with small tiles and no matrix instructions.
	if blocks > s.target.Registers && leavesProductsOpen(s.wanted) {
		return &rejection{tooManyRegisters, func() *diag.Diagnostic {
			return diag.Errorf(s.at(), "values with three axes would take %d registers of each thread", blocks)
		}}
	}
	if c.specialized && c.fits[0].MMA.ReadsShared && s.planner.sizes.hasWeights {
		c.registers += ringRegisters
	}
	if !s.target.BufferAccess {
		c.registers += scalarRegisters
	}
	if most := min(s.target.UnitRegisters/c.threads, 2*s.target.Registers); held > most {
		return &rejection{tooManyRegisters, func() *diag.Diagnostic {
			return diag.Errorf(s.at("block", "warps"), "this schedule keeps %d registers of sums in each thread; %s has %d", held,
				s.target.Name, most).
				Helpf("use a smaller block or more warps")
		}}
	}
	if size, op := s.largestShape(c); size > mostPerThread*c.threads {
		return &rejection{tooManyRegisters, func() *diag.Diagnostic {
			at := op.Span
			if s.wanted.Block != nil || s.wanted.Warps != nil {
				at = s.at("block", "warps")
			}
			return tooLarge(at, size, c.threads, mostPerThread*c.threads)
		}}
	}
	for i := range c.fits {
		if scales := s.scaleValues(c, i); scales > mostPerThread && s.wanted.Block != nil { // LLVM would take minutes
			return &rejection{tooManyRegisters, func() *diag.Diagnostic {
				return diag.Errorf(s.at("block", "warps"), "each thread would hold %d scales of a tile; the limit is %d", scales,
					mostPerThread).
					Helpf("use a smaller block, more warps or larger groups")
			}}
		}
	}
	c.resident = c.coresident
	if !c.specialized {
		byRegisters := s.target.UnitRegisters / (c.threads * edit.CeilDiv(c.registers, registerGranule) * registerGranule)
		c.resident = max(1, min(byRegisters, s.target.SharedBytes/max(c.sharedBytes, 1), mostResident))
	}
	return nil
}

// penaltyOf is a factor for the faults of a candidate that the cost model does not describe.
func (s *search) penaltyOf(c *candidate) float64 {
	penalty := 1.0
	if c.fits[0].MMA.A.Type.Bits() > s.products[0].instructions[0][0].A.Type.Bits() {
		penalty *= widenedPenalty
	}
	if c.inParts {
		penalty *= inPartsPenalty
	}
	if s.target.TMA && s.isChain() && !c.fits[0].MMA.ReadsShared {
		penalty *= narrowChainPenalty
	}
	if m := c.fits[0].MMA; m.ReadsShared && s.planner.sizes.hasWeights && !s.isChain() &&
		c.tiles[2]*m.A.Type.Bits() < 8*ir.LineBytes && c.tiles[2] < s.lengths[s.lead[2]] {
		penalty *= halfLinePenalty
	}
	if limit := s.registerLimit(c); c.registers > limit {
		penalty *= min(spillPenalty*math.Pow(float64(c.registers)/float64(limit), spillExponent), 1<<40)
	}
	return penalty
}

func (s *search) quirksOf(c *candidate) cost.Quirks {
	const wgmmaRows = 64
	lead := &c.fits[0]
	isSync := c.specialized && !lead.MMA.ReadsShared && lead.MMA.K > 1
	hasNarrowWeights := len(lead.sides[1].loads) > 0 && lead.sides[1].loads[0].Type.Bits() < 8
	return cost.Quirks{
		ThreeUnpack:    lead.MMA.ReadsShared && lead.routes[0] == unpacked && c.threads > 2*plan.WarpgroupThreads && c.warps[2] == 1,
		UnpacksColumns: hasNarrowWeights && (isSync && lead.routes[1] == unpacked || lead.routes[1] == produced),
		TallSync:       isSync && lead.sides[0].work+lead.sides[1].work == 0 && min(c.tiles[0], c.tiles[1]) >= wgmmaRows && !s.isChain(),
		TwoSlots:       c.specialized && c.buffers == 2 && c.coresident == 1 && s.planner.sizes.hasWeights && !s.isChain(),
		FewWaves:       c.specialized && c.coresident > 1 && c.threads < s.target.Rates.SIMDs*s.target.WaveSize,
	}
}
