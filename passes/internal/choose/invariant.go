package choose

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// Under batch_invariant, a row's bits may not depend on how many rows there are.
//
// Where all sums are products into one tile, it is enough that each is added up in one order: every variant
// takes the same instruction and the same runs of k, and none splits a loop unasked. The tiles can still follow the batch.
// The order of any other reduction follows from a whole layout, so such a kernel has one variant for all sizes of its grid.

// keepBatchInvariant decides which of the two a step needs.
func (s *stepper) keepBatchInvariant(dots []*ir.Op) {
	reduces := false
	s.step.Kernel.Body.Walk(func(op *ir.Op) { reduces = reduces || op.Code.IsReduction() })
	s.oneOrder = !reduces && !s.planner.hasGroups && (len(dots) == 0 || multipliesByWeights(dots))
	if s.oneOrder {
		return
	}
	standIns := map[string]int64{}
	for _, decl := range s.Grid {
		for _, name := range s.lengthFormula(decl.Axis).Names() {
			standIns[name] = assumedSize
		}
	}
	s.planner.freeSizes(standIns)
	batch := s.lengthFormula(s.Grid[0].Axis)
	for _, arg := range s.step.Kernel.Args { // or its vectors would come and go with the batch
		if at := arg.Storage; at != nil && at.Inner >= 0 && !at.Packed && arg.Type.Bits() >= 8 && arg.Shape[at.Inner].Equal(batch) {
			at.Align = 1
		}
	}
}

// depthsOfOneOrder keeps those tiles of k that cut every sum into the same runs.
func (s *search) depthsOfOneOrder(depths []int) []int {
	p := s.products[0]
	m := p.instructions[0][0]
	fillsLine := func(depth int) bool { return depth*m.A.Type.Bits() >= 8*ir.LineBytes }
	if first := slices.IndexFunc(depths, fillsLine); first >= 0 {
		depths = depths[first:]
	} else {
		depths = depths[len(depths)-1:]
	}
	run := p.op.Product.Run
	if run == 0 && len(p.op.Args) == 3 && m.D.Type == p.op.Type && !p.op.Product.Negate { // the tile cuts no run
		run = 1
	}
	if len(s.products) > 1 || run == 0 || edit.GCD(depths[0], run) != run {
		return depths[:1]
	}
	least := depths[0]
	return slices.DeleteFunc(depths, func(depth int) bool { return depth%least != 0 })
}
