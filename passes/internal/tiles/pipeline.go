package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// Pipeline overlaps the iterations of every hot loop, in either role. It first decides, then expands.
//
// Deciding gives each operation a lead: how many iterations early it runs, so that its latency has
// passed when its result is needed. Leads come from the plan, which weighed them against registers
// and shared memory. A step of the new loop is then a list of operations, each of another iteration:
//
//	a GEMM with prefetch = 2        attention's consumers
//	lead 0  dot(#a, #b)             lead 1  s = dot(q, #k)
//	lead 1  shared.store #a, #b     lead 0  o = dot(p, #v)
//	lead 2  read a, b               lead 1  p = softmax(s)
//
// Expanding (expand.go) makes the prologue, the loop and its tail from that list alone.
func Pipeline(u *Unit) error {
	u.Prefetched = map[*ir.Var][]bool{}
	edit.Rewrite(u.Code.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		if op.Flags&ir.Hot == 0 {
			return b.Add(op)
		}
		s := u.scheduleLoop(op)
		if !slices.ContainsFunc(s.step, func(e entry) bool { return e.lead > 0 }) && u.Step.TailAxis == nil {
			return b.Add(op)
		}
		s.expand(b)
		return op
	})
	edit.DCE(u.Code.Body)
	return nil
}

// entry is one operation of a step.
type entry struct {
	op   *ir.Op
	lead int
	// forLead is the lead of the operations that take its value.
	forLead int
	// asCopy marks a SharedStore that becomes an asynchronous copy, together with its Read.
	asCopy bool
}

// loopSchedule is what was decided for one loop.
type loopSchedule struct {
	*Unit
	loop *ir.Op
	step []entry

	inside map[*ir.Op]bool
	stores map[*ir.Buffer]int // in one iteration
	// free marks what follows from the loop's counter alone, and so can be done for any iteration at any time.
	free map[*ir.Op]bool
	// sets is how many values of one operation are in registers at a time, and slots how many tiles in a buffer.
	sets, slots int
	rotating    []*ir.Buffer // those with a slot for each tile in flight
	// exact says that an entry with a lead must not run for an iteration past the last. Others just repeat the last.
	exact bool
}

func (u *Unit) scheduleLoop(loop *ir.Op) *loopSchedule {
	s := &loopSchedule{Unit: u, loop: loop, inside: map[*ir.Op]bool{}, free: map[*ir.Op]bool{}, stores: map[*ir.Buffer]int{}, slots: 1}
	s.findFree()
	early := s.findEarly()
	prefetch := u.Step.Schedule.Prefetch
	s.exact = len(early) > 0
	if s.exact { // the last iteration stands apart, which it cannot in an unrolled loop
		prefetch = min(prefetch, 2)
	}
	s.sets = max(1, prefetch-1)
	if s.hasPromisedTail() && u.Step.TailPeriod%s.sets != 0 {
		s.sets = u.Step.TailPeriod
	}

	var stores, copies, work []entry
	for _, op := range loop.Body.Ops {
		switch {
		case op.Code == ir.SharedStore && s.free[op]:
			s.slots, s.rotating = max(s.slots, op.Buffer.Slots), append(s.rotating, op.Buffer)
			if u.isAsyncCopy(op) && s.inside[op.Args[1]] {
				copies = append(copies, entry{op: op, lead: op.Buffer.Slots - 1, asCopy: true})
			} else {
				stores = append(stores, entry{op: op, lead: 1})
			}
		case !early[op]:
			work = append(work, entry{op: op})
		}
	}
	direct, staged := s.readsOf(work, s.sets, 0), s.readsOf(stores, prefetch, 1)
	work = s.withEarly(early, work)
	if prefetch == 1 { // one set of registers, which must be filled before the products to be of use after them
		s.step = slices.Concat(direct, staged, copies, work, stores)
	} else {
		s.step = slices.Concat(direct, copies, work, stores, staged)
	}
	return s
}

// hasPromisedTail reports whether the schedule says how many iterations follow the unrolled ones.
func (s *loopSchedule) hasPromisedTail() bool {
	return s.Step.Tail > 0 && s.Step.TailPeriod >= s.Step.Schedule.Prefetch-1 && s.Step.Schedule.HotLoop != ir.No
}

func (s *loopSchedule) findFree() {
	for _, op := range edit.Find(s.loop.Body, ir.SharedStore) {
		s.stores[op.Buffer]++
	}
	for _, op := range s.loop.Body.Ops {
		s.inside[op] = true
		// A buffer that is used for an exchange, or for several parts, has no slot to spare.
		movable := edit.IsPure(op) || op.Code == ir.SharedStore && !op.Buffer.Exchange && s.stores[op.Buffer] == 1
		s.free[op] = movable && !slices.ContainsFunc(op.Args, func(arg *ir.Op) bool { return s.inside[arg] && !s.free[arg] })
	}
}

// readsOf gives a lead to the free reads that some entries need.
func (s *loopSchedule) readsOf(users []entry, lead, forLead int) (reads []entry) {
	seen := map[*ir.Op]bool{}
	var collect func(op *ir.Op)
	collect = func(op *ir.Op) {
		if seen[op] || !s.inside[op] {
			return
		}
		seen[op] = true
		if op.Code == ir.Read && s.free[op] {
			reads = append(reads, entry{op: op, lead: lead, forLead: forLead})
			return
		}
		for _, arg := range op.Args {
			collect(arg)
		}
	}
	for _, user := range users {
		// Registers could not hold all the parts of an operand that shared memory cannot.
		isPart := user.op.Code == ir.SharedStore && s.stores[user.op.Buffer] > 1
		if !isPart && (!s.free[user.op] || user.lead > 0) {
			collect(user.op)
		}
	}
	return reads
}
