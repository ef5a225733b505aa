package order

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// peekAtSlots takes the latency of a ring's mbarrier out of each loop whose warpgroup has no wgmma running when it waits
// for a slot. While its last batch still runs, it tests whether the next slot is full; if so, the wait is skipped.
// A test never blocks, so the slot in use is given back no later.
//
//	loop { wait s; M; M.wait; … }  →  loop full = false { wait s unless full; M; full ← test s+1; M.wait; … }
func peekAtSlots(body *simt.Block) {
	o := &orderer{values: simt.NewBuilder(&simt.Block{})}
	body.Walk(func(loop *simt.Value) {
		if loop.Code == simt.Loop && loop.Flags&ir.Hot != 0 && loop.Imm == 0 {
			o.peek(loop)
		}
	})
}

func (o *orderer) peek(loop *simt.Value) {
	var steps []*simt.Value
	loop.Body.Walk(func(op *simt.Value) {
		if slices.Contains([]ir.Code{simt.MbarrierWait, simt.Matrix, simt.MatrixWait}, op.Code) {
			steps = append(steps, op)
		}
	})
	if len(steps) == 0 {
		return
	}
	wait, drain := steps[0], steps[len(steps)-1]
	at := slices.Index(loop.Body.Ops, drain)
	if wait.Code != simt.MbarrierWait || !slices.Contains(loop.Body.Ops, wait) || drain.Code != simt.MatrixWait || drain.Imm != 0 || at < 0 {
		return
	}
	mbarrier, phase := o.inNextTrip(wait.Args[0], loop, true), o.inNextTrip(wait.Args[1], loop, true)
	if mbarrier == nil || phase == nil {
		return
	}
	test := o.values.Emit(simt.MbarrierTest, simt.Of(elem.Bool), 0, mbarrier, phase)
	test.Depth, test.Span = wait.Depth, wait.Span
	full := o.placed(simt.Carried, wait.Depth, true, o.values.Bool(false), test)
	o.carry(loop, full)
	loop.Body.Ops, wait.Args = slices.Insert(loop.Body.Ops, at, test), append(slices.Clip(wait.Args), full)
}

// inNextTrip computes a value for a loop's next trip from what is known when this one begins, or returns nil if it
// cannot. Without advance, it is for this trip.
func (o *orderer) inNextTrip(v, loop *simt.Value, advance bool) *simt.Value {
	isCarried := slices.Contains(loop.Carried, v)
	switch base, constant := v.Offset(); {
	case v.Depth <= loop.Depth, isCarried && !advance:
		return v
	case isCarried:
		return o.inNextTrip(v.Args[1], loop, false)
	case v.Placed:
		return nil
	case constant != 0: // an access can still add it itself
		if base = o.inNextTrip(base, loop, advance); base == nil {
			return nil
		}
		return o.values.With(ir.Add, base, int(constant))
	}
	args := make([]*simt.Value, len(v.Args))
	for i, arg := range v.Args {
		if args[i] = o.inNextTrip(arg, loop, advance); args[i] == nil {
			return nil
		}
	}
	return o.values.Pure(v.Code, v.Type, v.Imm, args...)
}
