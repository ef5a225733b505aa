package explain

import (
	"fmt"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
)

// timeline is what one role of a workgroup does, in the order of the program.
type timeline struct {
	Role   string
	Phases []phase
}

type phase struct {
	Name   string
	Hot    bool
	Events []event
}

// event is an operation on a whole tile.
type event struct {
	Track string
	What  string
	Tile  string // which of the loop's tiles it concerns, if that is known
	Line  int

	op *ir.Op
}

// tracks lists a timeline's rows, in the order in which data passes through them.
var tracks = []string{"load", "to LDS", "barrier", "from LDS", "multiply", "store"}

func eventOf(op *ir.Op) (event, bool) {
	e := event{op: op, Line: op.Span.Line}
	switch op.Code {
	case ir.Read, ir.TMALoad, ir.AsyncCopy:
		e.Track, e.What = "load", op.Arg.Name
	case ir.SharedStore, ir.PartStore, ir.Scatter:
		e.Track, e.What = "to LDS", op.Buffer.Name
	case ir.Barrier:
		e.Track = "barrier"
	case ir.ProducerAcquire, ir.ProducerCommit, ir.ConsumerWait, ir.ConsumerRelease:
		e.Track, e.What = "barrier", op.Code.String()
	case ir.SharedLoad, ir.PartLoad, ir.Gather:
		e.Track, e.What = "from LDS", op.Buffer.Name
	case ir.Dot:
		e.Track, e.What = "multiply", "Σ"
	case ir.Combine:
		e.Track, e.What = "multiply", "combine"
	case ir.Write, ir.WriteAdd, ir.TMAStore:
		e.Track, e.What = "store", op.Arg.Name
	}
	return e, e.Track != ""
}

func timelines(k *ir.Kernel) (all []timeline) {
	for _, op := range k.Body.Ops {
		if op.Code == ir.Producer || op.Code == ir.Consumer {
			all = append(all, timeline{op.Code.String(), phasesOf(op.Body)})
		}
	}
	if all == nil {
		return []timeline{{"", phasesOf(k.Body)}}
	}
	return all
}

// feeds reports whether op is a producer's loop over tiles. The first of them feeds the hot loop.
func feeds(op *ir.Op) bool {
	return op.Code == ir.Loop && slices.ContainsFunc(op.Body.Ops, func(inner *ir.Op) bool { return inner.Code == ir.TMALoad })
}

// Uses reports whether anything happens on a track.
func (t timeline) Uses(track string) bool {
	return slices.ContainsFunc(t.Phases, func(p phase) bool {
		return slices.ContainsFunc(p.Events, func(e event) bool { return e.Track == track })
	})
}

func eventsOf(block *ir.Block) (events []event) {
	block.Walk(func(op *ir.Op) {
		if e, ok := eventOf(op); ok {
			events = append(events, e)
		}
	})
	return events
}

func phasesOf(body *ir.Block) (phases []phase) {
	current := phase{Name: "prologue"}
	var visit func(block *ir.Block)
	visit = func(block *ir.Block) {
		for _, op := range block.Ops {
			switch e, isEvent := eventOf(op); {
			case isEvent:
				current.Events = append(current.Events, e)
			case op.Flags&ir.Hot != 0 || feeds(op) && len(phases) == 0:
				loop := phase{Name: "hot loop", Hot: true, Events: eventsOf(op.Body)}
				if step, ok := op.Args[2].Int(); ok && len(phases) == 0 {
					numberTiles(current.Events, loop.Events, int(step))
				}
				phases, current = append(phases, current, loop), phase{Name: "between loops"}
			case op.Body != nil:
				visit(op.Body)
			}
		}
	}
	visit(body)
	if len(phases) == 0 {
		return []phase{{Name: "no hot loop", Events: current.Events}}
	}
	// The tail repeats what the loop does, for the tiles that are left.
	loop, end := phases[len(phases)-1], 0
	for i, e := range current.Events {
		if e.op.Code != ir.Barrier && slices.ContainsFunc(loop.Events, func(other event) bool { return other.source() == e.source() }) {
			end = i + 1
		}
	}
	phases = append(phases, phase{Name: "tail", Events: current.Events[:end]}, phase{Name: "epilogue", Events: current.Events[end:]})
	return slices.DeleteFunc(phases, func(p phase) bool { return len(p.Events) == 0 })
}

// source is the same for all copies of one operation.
type source struct {
	track, what string
	at          diag.Span
}

func (e event) source() source { return source{e.Track, e.What, e.op.Span} }

// numberTiles counts copies: an operation that comes once for each tile meets the tiles in order.
func numberTiles(prologue, loop []event, tilesPerIteration int) {
	perIteration, seen := map[source]int{}, map[source]int{}
	for _, e := range loop {
		refilled := func(other event) bool { return other.op.Code == ir.SharedStore && other.op.Buffer == e.op.Buffer }
		if e.op.Code != ir.Barrier && (e.op.Code != ir.SharedLoad || e.op.Buffer.Ring != nil || slices.ContainsFunc(loop, refilled)) {
			perIteration[e.source()]++
		}
	}
	number := func(events []event, label func(int) string) {
		for i, e := range events {
			if perIteration[e.source()] == tilesPerIteration {
				events[i].Tile = label(seen[e.source()])
				seen[e.source()]++
			}
		}
	}
	number(prologue, func(n int) string { return fmt.Sprint(n) })
	number(loop, func(n int) string {
		if n == 0 {
			return "i"
		}
		return fmt.Sprint("i+", n)
	})
}
