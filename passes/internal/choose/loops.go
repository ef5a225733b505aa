package choose

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// loopWork is what one loop does itself, leaving out the loops within it.
type loopWork struct {
	loop     *ir.Op // nil for the grid's own block
	height   int    // of the loops within it; −1 for the grid's own block
	products []int
	// others lists the axes of each operation that is no part of a product.
	others []ir.Axes
	// live lists the variables that hold registers while it runs.
	live []*ir.Var
	// turns numbers the rings of the block: a product's turn comes after those of the products that it is
	// computed from, and a load's is that of the first product at or after it.
	turns map[*ir.Op]int
}

func (s *search) workIn(loop *ir.Op) *loopWork {
	return s.loops[slices.IndexFunc(s.loops, func(work *loopWork) bool { return work.loop == loop })]
}

func heightOf(loop *ir.Op) (height int) {
	for _, op := range loop.Body.Ops {
		if op.Code == ir.For {
			height = max(height, 1+heightOf(op))
		}
	}
	return height
}

func (s *search) surveyLoops() {
	inProducts := map[*ir.Op]bool{}
	for _, p := range s.products {
		inProducts[p.op] = true
		for i, arg := range p.op.Args {
			for _, op := range edit.Inputs(arg) {
				inProducts[op] = inProducts[op] || i != 2
			}
		}
	}
	for _, loop := range append([]*ir.Op{nil}, edit.Find(s.step.Kernel.Body, ir.For)...) {
		work, block := &loopWork{loop: loop, height: -1, live: s.liveIn(loop)}, s.Work()
		if loop != nil {
			work.height, block = heightOf(loop), loop.Body
		}
		for i, p := range s.products {
			if p.loop == loop {
				work.products = append(work.products, i)
			}
		}
		for _, op := range block.Ops {
			axes := op.Axes
			if op.Code.IsReduction() {
				axes = op.Args[0].Axes.Union(ir.Axes{op.Axis})
			}
			tiled := slices.DeleteFunc(slices.Clone(axes), func(axis *ir.Axis) bool { return !edit.IsTiled(axis) })
			inEpilogue := loop == nil && ir.Axes(s.lead[:2]).Covers(tiled) // which storeOf counts
			if !inProducts[op] && len(tiled) > 0 && op.Code != ir.Get && op.Code != ir.Index && !inEpilogue {
				work.others = append(work.others, tiled)
			}
		}
		work.turns = s.turnsIn(block)
		s.loops = append(s.loops, work)
	}
}

func (s *search) turnsIn(block *ir.Block) map[*ir.Op]int {
	turns, turn := map[*ir.Op]int{}, 0
	var current []*ir.Op // the products of this turn
	var waiting []*ir.Op // loads that no product has followed yet
	assign := func(belongs func(load *ir.Op) bool) {
		for _, load := range waiting {
			if belongs(load) {
				turns[load] = turn
			}
		}
		waiting = slices.DeleteFunc(waiting, belongs)
	}
	assignWaiting := func() { assign(func(*ir.Op) bool { return true }) }
	for _, op := range block.Ops {
		switch op.Code {
		case ir.Load:
			waiting = append(waiting, op)
		case ir.For:
			assignWaiting()
			turn, current = turn+1, nil
		case ir.Dot:
			for _, operand := range op.Args[:2] {
				sources := edit.Inputs(operand)
				if !slices.ContainsFunc(current, func(earlier *ir.Op) bool { return slices.Contains(sources, earlier) }) {
					continue
				}
				// What is applied to the first products' results, such as a bias on scores, must come with their operands for them to run ahead.
				if turn == 0 && len(current) == len(edit.Find(block, ir.Dot))-1 {
					assign(func(load *ir.Op) bool { return s.uses[load] == 1 && slices.Contains(sources, load) })
				}
				turn, current = turn+1, nil
			}
			turns[op], current = turn, append(current, op)
			assignWaiting()
		}
	}
	assignWaiting()
	return turns
}

// liveIn lists the variables that have been given a value of their own by the end of a loop, and are still to be read.
func (s *search) liveIn(loop *ir.Op) (live []*ir.Var) {
	first, last := 0, len(s.positions)
	if loop != nil {
		first, last = s.positions[loop], s.positions[loop]
		loop.Body.Walk(func(*ir.Op) { last++ })
	}
	written, read := map[*ir.Var]bool{}, map[*ir.Var]bool{}
	for _, op := range edit.Find(s.step.Kernel.Body, ir.Declare, ir.Set, ir.Get) {
		changes := op.Code == ir.Set || op.Code == ir.Declare && op.Args[0].Code != ir.Const
		written[op.Var] = written[op.Var] || changes && s.positions[op] <= last
		read[op.Var] = read[op.Var] || op.Code == ir.Get && s.positions[op] >= first
	}
	for _, declare := range edit.Find(s.step.Kernel.Body, ir.Declare) {
		if written[declare.Var] && read[declare.Var] && (loop != nil || s.LoopOf(declare) == nil) {
			live = append(live, declare.Var)
		}
	}
	return live
}

// perThread estimates how many elements of a value each thread holds.
func (s *search) perThread(c *candidate, axes ir.Axes) int {
	axes = slices.DeleteFunc(slices.Clone(axes), func(axis *ir.Axis) bool { return s.tile(c, axis) == 1 })
	for i := range c.fits {
		if f := &c.fits[i]; (ir.Axes{f.Rows, f.Cols}).Covers(axes) {
			rows, cols := f.perThread()
			if !axes.Has(f.Rows) {
				rows = 1
			}
			if !axes.Has(f.Cols) {
				cols = 1
			}
			return rows * cols
		}
	}
	elements := 1
	for _, axis := range axes {
		elements = min(elements*s.tile(c, axis), 1<<40)
	}
	return edit.CeilDiv(elements, c.threads)
}

// blockRegisters estimates what a loop holds of values with three tiled axes or more, which no product spreads over the threads.
func (s *search) blockRegisters(c *candidate, work *loopWork) (most int) {
	const atOnce = 3 // two operands and a mask or an address
	for _, axes := range work.others {
		tiled := 0
		for _, axis := range axes {
			if s.tile(c, axis) > 1 {
				tiled++
			}
		}
		if tiled > 2 {
			most = max(most, atOnce*s.perThread(c, axes))
		}
	}
	return most
}
