// Package order decides in which order a thread issues the instructions of its loops.
//
// Where the order reaches the machine, every run of operations in a loop that has matrix
// instructions is list scheduled:
//
//  1. graph.go makes a node of each instruction, and edges.go joins those whose order matters.
//  2. sweeps.go gives each node a time, by the latencies and rates of machine.go. The matrix
//     instructions keep their order and set the pace. What uses their results goes as early
//     as it can, and what feeds them as late as it can. loads.go then spreads out the loads.
//  3. search.go repeats step 2 with those latencies and rates scaled in several ways. Of the
//     orders that fit the registers (pressure.go), it keeps the fastest (estimate.go). In a
//     short loop, polish.go then moves single accesses.
//  4. In an innermost loop, rotate.go moves over the back edge the reads that were timed before
//     an iteration's start, and the loads that were timed after its end.
//
// Fences around each matrix instruction then keep LLVM from undoing the order. A loop over one
// buffer in LDS, with reads r, matrix instructions M, barriers |, writes w and loads G, goes
//
//	from  loop { | r r r r M M M M M M M M | w w G G }
//	to    | r loop { M r G M r M r M M | w M w M G | r M }
package order

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/ir/target"
)

// Func arranges a function's loops as the scheduler says.
func Func(f *simt.Func, t *target.Target, scheduler ir.Scheduler) {
	if scheduler == ir.Interwave {
		f.Body.Walk(func(op *simt.Value) {
			if op.Code == simt.Loop && op.Flags&ir.Hot != 0 {
				burst(op.Body, t.KeepsOrder)
			}
		})
	}
	if !t.KeepsOrder {
		sinkAllReads(f.Body)
		staggerLateLoads(f.Body)
		peekAtSlots(f.Body)
	}
	if scheduler != ir.Interwave && (t.KeepsOrder || slices.ContainsFunc(f.Body.Ops, holdsCopyLoop)) {
		o := &orderer{machine: newMachine(f, t), values: simt.NewBuilder(&simt.Block{}), live: newLiveness()}
		o.block(f.Body, place{})
	}
}

// isCopyLoop reports whether a loop only copies tiles asynchronously, reads them and multiplies. It is ordered on any
// target: an assembler moves no read over a barrier, so all waves would start each iteration by waiting for theirs.
func isCopyLoop(op *simt.Value) bool {
	allowed := []ir.Code{simt.WaitGroup, simt.Barrier, simt.AsyncCopy, simt.CommitGroup, simt.MatrixLoad, simt.SharedLoad, simt.Matrix}
	has := func(code ir.Code) bool {
		return slices.ContainsFunc(op.Body.Ops, func(v *simt.Value) bool { return v.Code == code })
	}
	return op.Code == simt.Loop && has(simt.CommitGroup) && has(simt.Matrix) &&
		!slices.ContainsFunc(op.Body.Ops, func(v *simt.Value) bool { return v.Placed && !slices.Contains(allowed, v.Code) })
}

func holdsCopyLoop(op *simt.Value) bool { return contains(op, isCopyLoop) }

// orderer goes through a function backward, so that it knows what is needed later.
type orderer struct {
	*machine
	values *simt.Builder // makes values, which the orderer places itself
	live   *liveness
	// writeAhead says that LDS may be written before the next barrier.
	writeAhead bool
}

// place says where a run of operations lies.
type place struct {
	depth   int           // of its block
	inLoop  bool          // it, or a block around it, is a loop's body
	whole   bool          // it is all of a loop's body
	carried []*simt.Value // those whose next values are due at its end
}

// block orders each run between the operations that cannot be one node.
func (o *orderer) block(block *simt.Block, at place) {
	var parts [][]*simt.Value
	for rest := block.Ops; len(rest) > 0; at.carried = nil {
		start := len(rest)
		for start > 0 && !endsRun(rest[start-1]) {
			start--
		}
		run := rest[start:]
		if o.KeepsOrder && slices.ContainsFunc(run, isMatrix) {
			run = o.schedule(run, at, at.inLoop).pinned()
		}
		o.passOver(run, at.carried)
		parts, rest = append(parts, run), rest[:start]
		if start > 0 {
			op := rest[start-1]
			parts, rest = append(parts, o.region(op, at)), rest[:start-1]
			if o.KeepsOrder {
				rest = matchFirstLoads(rest, op)
			}
		}
	}
	slices.Reverse(parts)
	block.Ops = slices.Concat(parts...)
}

// region orders what is in a loop or conditional, and returns the operations that stand for it.
func (o *orderer) region(op *simt.Value, outer place) []*simt.Value {
	at := place{depth: outer.depth + 1, inLoop: outer.inLoop || op.Code == simt.Loop, carried: op.Carried}
	ops := []*simt.Value{op}
	isOneRun := op.Code == simt.Loop && slices.ContainsFunc(op.Body.Ops, isMatrix) && !slices.ContainsFunc(op.Body.Ops, endsRun)
	if isOneRun && (o.KeepsOrder || isCopyLoop(op)) {
		ops = o.innermost(op, at.depth)
	} else {
		o.live.forget(op.Results)
		writeAhead := o.writeAhead
		if op.Code == simt.Loop {
			writeAhead = writeAhead || contains(op, writesShared)
			o.live.useThroughout(op, at.depth)
		}
		for _, inner := range blocksOf(op) {
			o.writeAhead = writeAhead
			o.block(inner, at)
			at.carried = nil
		}
		o.writeAhead = writeAhead
	}
	o.passOver(ops, nil)
	return ops
}

// innermost orders a loop that is one run, and returns it with what rotating puts around it.
func (o *orderer) innermost(loop *simt.Value, depth int) []*simt.Value {
	at := place{depth: depth, inLoop: true, whole: true, carried: loop.Carried}
	needed := o.live.forget(loop.Results)
	pairWrites(loop.Body.Ops)
	before := o.advanceReads(loop, o.schedule(loop.Body.Ops, at, false))
	at.carried = loop.Carried
	s := o.schedule(loop.Body.Ops, at, true)
	s.polish()
	s.allowForLoads()
	after := o.delayLoads(loop, s, needed)
	if before != nil && o.writeAhead { // the last iteration reads for one that never comes
		after = append(after, marker(simt.Barrier, 0))
	}
	loop.Body.Ops = s.pinned()
	return slices.Concat(before, []*simt.Value{loop}, after)
}

// passOver steps backward over operations whose order is fixed.
func (o *orderer) passOver(ops, carried []*simt.Value) {
	for _, v := range carried {
		o.live.use(v.Args[1])
	}
	for _, op := range slices.Backward(ops) {
		o.live.passOver(op)
		o.writeAhead = op.Code != simt.Barrier && (o.writeAhead || contains(op, writesShared))
	}
}

func marker(code ir.Code, imm int64) *simt.Value {
	return &simt.Value{Code: code, Imm: imm, Placed: true}
}

func isMatrix(op *simt.Value) bool { return op.Code == simt.Matrix }

func readsShared(op *simt.Value) bool {
	return op.Code == simt.SharedLoad || op.Code == simt.MatrixLoad
}

func writesShared(op *simt.Value) bool {
	return op.Code == simt.SharedStore || op.Code == simt.AsyncCopy
}

// endsRun reports whether an operation is a loop, or a conditional with an order of its own.
func endsRun(op *simt.Value) bool {
	return op.Body != nil && contains(op, func(v *simt.Value) bool { return v.Code == simt.Loop || isMatrix(v) })
}

func blocksOf(op *simt.Value) []*simt.Block {
	switch {
	case op.Body == nil:
		return nil
	case op.Else == nil:
		return []*simt.Block{op.Body}
	}
	return []*simt.Block{op.Body, op.Else}
}

// walk visits an operation and all those inside it.
func walk(op *simt.Value, visit func(*simt.Value)) {
	visit(op)
	for _, inner := range blocksOf(op) {
		inner.Walk(visit)
	}
}

func contains(op *simt.Value, test func(*simt.Value) bool) (found bool) {
	walk(op, func(v *simt.Value) { found = found || test(v) })
	return found
}

// eachOperand visits what a listed operation, or any inside it, needs.
func eachOperand(op *simt.Value, visit func(*simt.Value)) {
	walk(op, func(v *simt.Value) {
		for _, arg := range v.Args {
			visit(arg)
		}
		for _, carried := range v.Carried {
			visit(carried.Args[0])
			visit(carried.Args[1])
		}
	})
}
