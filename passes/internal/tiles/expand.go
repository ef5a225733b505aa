package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// Step i of a pipelined loop runs each entry for iteration i + lead. The steps before the first make
// the prologue, and leave out the iterations that do not exist. Near the end, an entry for an
// iteration past the last repeats the last, whose result is never used: so the hot loop suits
// every count and needs no mask. Entries that must be exact end the loop one step early instead.
//
// A value that is made in one step and used in a later one waits in a variable. With several on
// their way, iteration i uses set i % sets, and the loop is unrolled to make that a constant.

// longestUnroll bounds the copies of a loop's body that constant slots may cost.
const longestUnroll = 8

type expander struct {
	*loopSchedule
	*edit.Builder
	from, to      *ir.Op
	constantSlots bool
	waiting       map[entry][]*ir.Var
}

// position is a step: its number, that number modulo the unrolling, and how many iterations follow its own at most.
type position struct {
	number     *ir.Op
	turn, left int
}

// many stands for more iterations than any lead.
const many = 1 << 10

func (s *loopSchedule) expand(b *edit.Builder) {
	x := &expander{loopSchedule: s, Builder: b, from: s.loop.Args[0], to: s.loop.Args[1], waiting: map[entry][]*ir.Var{}}
	prefetch, hotLoop := s.Step.Schedule.Prefetch, s.Step.Schedule.HotLoop
	unroll := edit.LCM(s.sets, s.slots)
	// NVIDIA's assembler would compute the addresses of all the steps' copies at once, and spill.
	copiesOnly := !s.Target.KeepsOrder && s.slots > 1 && !slices.ContainsFunc(s.step, func(e entry) bool { return e.lead > 0 && !e.asCopy })
	if unroll > longestUnroll || s.exact || copiesOnly {
		unroll = s.sets
	}
	promised := s.hasPromisedTail()
	if promised {
		unroll = s.Step.TailPeriod
	}
	x.constantSlots = unroll%s.slots == 0
	entered := x.Less(x.from, x.to)
	if promised || hotLoop == ir.Yes {
		entered = x.True()
	}
	fills := x.takeFills()
	x.If(entered, func() {
		x.prologue()
		x.Ops = append(x.Ops, fills...)
		switch {
		case hotLoop == ir.No:
			x.guardedTail(x.from, 0, prefetch)
		case promised:
			end := x.With(ir.Sub, x.to, s.Step.Tail)
			x.hotLoop(end, unroll, hotLoop == ir.Yes && s.Step.Tail <= prefetch)
			for i := range s.Step.Tail {
				x.emitStep(position{x.With(ir.Add, end, i), i, s.Step.Tail - 1 - i})
			}
		case s.exact:
			last := x.With(ir.Sub, x.to, 1)
			x.hotLoop(last, 1, false)
			x.emitStep(position{number: last})
		default:
			end := x.Math(ir.Sub, x.to, x.With(ir.Rem, x.Math(ir.Sub, x.to, x.from), unroll))
			x.hotLoop(end, unroll, unroll == 1 || hotLoop == ir.Yes && unroll <= prefetch+1)
			x.guardedTail(end, 0, unroll-1)
		}
		for slot := range s.slots {
			x.waitForCopies(x.Int(slot), 0)
		}
	})
}

// takeFills removes the stores that first fill the loop's windows of scales. After the prologue, their
// loads are under way together with its own.
func (x *expander) takeFills() (fills []*ir.Op) {
	x.Ops = slices.DeleteFunc(x.Ops, func(op *ir.Op) bool {
		if op.Code == ir.Scatter {
			fills = append(fills, op)
		}
		return op.Code == ir.Scatter
	})
	return fills
}

func (x *expander) hotLoop(end *ir.Op, unroll int, entered bool) {
	flags := ir.Hot
	if entered {
		flags |= ir.Entered
	}
	x.Loop(x.from, end, x.Int(unroll), flags, func(first *ir.Op) {
		for i := range unroll {
			x.emitStep(position{x.With(ir.Add, first, i), i, many})
		}
	})
}

// guardedTail emits up to most steps, each only if its iteration exists.
func (x *expander) guardedTail(first *ir.Op, turn, most int) {
	if turn < most {
		number := x.With(ir.Add, first, turn)
		x.If(x.Less(number, x.to), func() {
			x.emitStep(position{number, turn, most - 1 - turn})
			x.guardedTail(first, turn+1, most)
		})
	}
}

func (x *expander) prologue() {
	longest := slices.MaxFunc(x.step, func(a, b entry) int { return a.lead - b.lead }).lead
	for turn := -longest; turn < 0; turn++ {
		x.emitStep(position{x.from, turn, many})
	}
}

// emitStep emits the entries of one step whose iterations may exist. In the prologue, whose turns
// are negative, the position's number stays that of the first iteration.
func (x *expander) emitStep(at position) {
	runs := func(lead int) bool { return at.turn+lead >= 0 && lead <= at.left }
	distance := func(lead int) int { return lead + min(at.turn, 0) }
	values := map[int]edit.Copies{} // for each lead
	valuesAt := func(lead int) edit.Copies {
		if values[lead] == nil {
			values[lead] = edit.Copies{x.loop: x.iterationAfter(at.number, distance(lead), lead)}
		}
		return values[lead]
	}
	// What earlier steps left is read first, since this one may reuse its variables.
	for _, e := range x.step {
		if e.op.Type != elem.None && e.lead > e.forLead && runs(e.forLead) {
			valuesAt(e.forLead)[e.op] = x.Get(x.waiting[e][(at.turn+e.forLead)%x.sets])
		}
	}
	copiesDone := false
	for _, e := range x.step {
		switch {
		case e.asCopy && !copiesDone:
			x.copyAhead(at, runs(e.lead), func() (edit.Copies, *ir.Op) { return valuesAt(e.lead), x.slot(at, distance(e.lead), e.lead) })
			copiesDone = true
		case e.asCopy || !runs(e.lead):
		case e.op.Code == ir.Read && e.lead > e.forLead:
			fresh := edit.Copies{x.loop: valuesAt(e.lead)[x.loop]} // another entry may hold the same read for another lead
			x.leave(e, fresh.Slice(x.Builder, e.op, x.isInside), at.turn+e.lead)
		case valuesAt(e.lead)[e.op] != nil: // an earlier entry needed it
			if e.op.Type != elem.None && e.lead > e.forLead {
				x.leave(e, valuesAt(e.lead)[e.op], at.turn+e.lead)
			}
		default:
			var slot *ir.Op
			if e.op.Buffer != nil && slices.Contains(x.rotating, e.op.Buffer.Contents()) {
				slot = x.slot(at, distance(e.lead), e.lead)
			}
			copied := valuesAt(e.lead).Slice(x.Builder, e.op, x.isInside)
			if slot != nil {
				copied.Args[0] = slot
			}
			if e.op.Type != elem.None && e.lead > e.forLead {
				x.leave(e, copied, at.turn+e.lead)
			}
		}
	}
}

func (x *expander) isInside(op *ir.Op) bool { return x.inside[op] }

// iterationAfter returns the number of the iteration some distance on, or of the last.
func (x *expander) iterationAfter(number *ir.Op, distance, lead int) *ir.Op {
	if lead == 0 {
		return number
	}
	if distance > 0 {
		number = x.Math(ir.Min, x.With(ir.Add, number, distance), x.With(ir.Sub, x.to, 1))
	}
	return x.Assume(number, int(elem.I32.Max()))
}

func (x *expander) slot(at position, distance, lead int) *ir.Op {
	if x.constantSlots {
		return x.Int((at.turn + lead) % x.slots)
	}
	return x.With(ir.Rem, x.Math(ir.Sub, x.With(ir.Add, at.number, distance), x.from), x.slots)
}

// leave keeps an entry's value for a later step.
func (x *expander) leave(e entry, value *ir.Op, turn int) {
	if set := turn % x.sets; set < len(x.waiting[e]) {
		x.Set(x.waiting[e][set], value)
		return
	}
	name := "early"
	if e.op.Code == ir.Read {
		name = e.op.Arg.Name
	}
	v := x.Declare(name, value)
	x.waiting[e] = append(x.waiting[e], v)
	if e.op.Code == ir.Read {
		for _, operand := range e.op.Args {
			x.Prefetched[v] = append(x.Prefetched[v], slices.Contains(edit.Inputs(operand), x.loop))
		}
	}
}

// copyAhead waits for this iteration's copies, and then for all waves: the tile is whole, and the
// slot of the one before is free. It then starts the copies into that slot, as one group.
func (x *expander) copyAhead(at position, starts bool, target func() (edit.Copies, *ir.Op)) {
	if at.turn >= 0 {
		inFlight := 0
		if starts {
			inFlight = x.slots - 2
		}
		x.waitForCopies(x.slot(at, 0, 0), inFlight)
		x.Op(ir.Barrier, elem.None)
	}
	if !starts {
		return
	}
	values, slot := target()
	for _, e := range x.step {
		if !e.asCopy {
			continue
		}
		read := e.op.Args[1]
		var args []*ir.Op
		for _, arg := range read.Args {
			args = append(args, values.Slice(x.Builder, arg, x.isInside))
		}
		x.Add(&ir.Op{
			Code: ir.AsyncCopy, Span: read.Span, Arg: read.Arg, Buffer: e.op.Buffer, Axes: e.op.Axes, Layout: e.op.Layout,
			Contiguity: read.Contiguity, Args: slices.Insert(args, len(args)-1, slot),
		})
	}
	x.Op(ir.CommitGroup, elem.None)
}

// waitForCopies waits for all but the last few groups.
func (x *expander) waitForCopies(slot *ir.Op, inFlight int) {
	for _, e := range x.step {
		if e.asCopy {
			wait := x.Op(ir.WaitGroup, elem.None, slot)
			wait.Buffer, wait.Bits = e.op.Buffer, uint64(inFlight)
		}
	}
}
