package choose

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/plan"
)

// aheadRegisters is the room that the assembler needs when two products' results and an operand are all live.
const aheadRegisters = 32

// runAhead lets the first products of a loop, and the vector work on them, run an iteration early, under the
// products that follow. Their ring must hold no other operand. The later products' operands then all wait in registers.
// Warpgroups that have rows of their own also take turns.
func (s *search) runAhead(c *candidate) {
	if !c.specialized || c.prefetch < 2 || s.wanted.Tail != "" || s.wanted.HotLoop != ir.Auto {
		return
	}
	s.step.TakesTurns = s.isChain() && c.fits[0].MMA.ReadsShared && c.threads > plan.WarpgroupThreads && c.warps[1] == 1 && c.buffers > 1
	for _, work := range s.loops {
		var first []int
		for _, i := range work.products {
			if work.turns[s.products[i].op] == 0 {
				first = append(first, i)
			}
		}
		if work.height == 0 && len(first) < len(work.products) && c.registers+aheadRegisters <= s.registerLimit(c) && s.canRunAhead(c, work, first) {
			for _, i := range first {
				c.fits[i].Ahead = true
			}
		}
	}
}

func (s *search) canRunAhead(c *candidate, work *loopWork, first []int) bool {
	var operands []*ir.Op
	for _, i := range first {
		f, sum := &c.fits[i], s.products[i].op.Args[2]
		continuesFirst := slices.ContainsFunc(first, func(other int) bool { return s.products[other].op == sum })
		if f.Promote || sum.Code != ir.Const && !continuesFirst || s.products[i].op.Axis == work.loop.Axis {
			return false
		}
		for side, o := range f.sides {
			inLoop := s.LoopOf(o.value) == work.loop
			if f.isInRegisters(side) || inLoop && (f.routes[side] != copied || s.mayNeedClearing(c, o)) {
				return false
			}
			operands = append(operands, o.value)
		}
	}
	for i, st := range c.stages {
		inFirstRing := st.isInRing() && st.ring == ringKey{} && s.LoopOf(s.site(&c.stages[i])) == work.loop
		if inFirstRing && st.operand != nil && (!slices.Contains(operands, st.value) || s.uses[st.value] > 1) {
			return false
		}
	}
	return true
}

// mayNeedClearing reports whether a copy can bring something other than 0 where k is absent.
func (s *search) mayNeedClearing(c *candidate, o *operand) bool {
	decl := s.Decl(o.k)
	start, constantStart := decl.Args[0].Int()
	end, constantEnd := decl.Args[1].Int()
	fillsTile := decl.Code == ir.Whole && constantStart && constantEnd && end-start >= int64(s.tile(c, o.k))
	return !fillsTile && (decl.Code != ir.Whole || !s.ZeroWhereAbsent(o.value, o.k, func(axis *ir.Axis) int { return s.tile(c, axis) }))
}
