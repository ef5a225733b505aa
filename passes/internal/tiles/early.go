package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// Where a loop's later products wait for vector work on its first ones, the first ones and that work run an iteration
// early. The work then lies under the later products of the iteration before, and only their operands wait in registers.

// findEarly returns the operations that run early: all that need not wait for a later product. It returns none
// unless that includes the products which the plan runs ahead.
func (s *loopSchedule) findEarly() map[*ir.Op]bool {
	ops := s.loop.Body.Ops
	isAhead := func(op *ir.Op) bool { return op.Code == ir.Dot && op.Product.Ahead }
	if !slices.ContainsFunc(ops, isAhead) {
		return nil
	}
	// All uses of a variable or a ring stay in one iteration, and so keep their order.
	late, vars, rings := map[*ir.Op]bool{}, map[*ir.Var]bool{}, map[*ir.Ring]bool{}
	var hold func(op *ir.Op)
	hold = func(op *ir.Op) {
		late[op] = true
		if op.Var != nil {
			vars[op.Var] = true
		}
		if ring := ringOf(op); ring != nil {
			rings[ring] = true
		}
		for _, arg := range op.Args {
			if s.inside[arg] && !late[arg] && (arg.Code == ir.SharedLoad && op.Code == ir.Dot || ringOf(op) != nil && !s.free[arg]) {
				hold(arg)
			}
		}
		if op.Body != nil {
			op.Body.Walk(hold)
		}
	}
	for before := -1; before != len(late); {
		before = len(late)
		for _, op := range ops {
			follows := vars[op.Var] || rings[ringOf(op)] || slices.ContainsFunc(op.Args, func(arg *ir.Op) bool { return late[arg] })
			if follows || !isAhead(op) && !canRunEarly(op) {
				hold(op)
			}
		}
	}
	early := map[*ir.Op]bool{}
	for _, op := range ops {
		if late[op] && isAhead(op) {
			return nil
		}
		if !late[op] && !s.free[op] {
			early[op] = true
		}
	}
	return early
}

func ringOf(op *ir.Op) *ir.Ring {
	if op.Buffer != nil {
		return op.Buffer.Ring
	}
	return op.Ring
}

// canRunEarly reports whether an operation touches nothing but registers, inputs and rings.
func canRunEarly(op *ir.Op) bool {
	switch op.Code {
	case ir.Get, ir.Set, ir.ConsumerWait, ir.ConsumerRelease:
		return true
	case ir.SharedLoad, ir.Gather:
		return op.Buffer.Ring != nil
	}
	return edit.IsPure(op) || op.Code == ir.Accumulate || op.Code.IsReduction()
}

// withEarly merges the early operations into a step's others. All products are started before anything waits for one.
// The later products' operands are made last, since the running ones still read their registers.
func (s *loopSchedule) withEarly(early map[*ir.Op]bool, work []entry) []entry {
	if len(early) == 0 {
		return work
	}
	var ahead, operands []entry
	for _, op := range s.loop.Body.Ops {
		if !early[op] {
			continue
		}
		e, feedsProduct := entry{op: op, lead: 1, forLead: 1}, false
		for _, user := range work {
			if usesValue(user.op, op) {
				e.forLead, feedsProduct = 0, feedsProduct || user.op.Code == ir.Dot
			}
		}
		if feedsProduct && op.Code.IsElementwise() {
			operands = append(operands, e)
		} else {
			ahead = append(ahead, e)
		}
	}
	first, later := afterLastProduct(ahead), afterLastProduct(work)
	return slices.Concat(ahead[:first], work[:later], ahead[first:], work[later:], operands)
}

func usesValue(user, value *ir.Op) (uses bool) {
	(&ir.Block{Ops: []*ir.Op{user}}).Walk(func(op *ir.Op) { uses = uses || slices.Contains(op.Args, value) })
	return uses
}

func afterLastProduct(entries []entry) (end int) {
	for i, e := range entries {
		if e.op.Code == ir.Dot {
			end = i + 1
		}
	}
	return end
}
