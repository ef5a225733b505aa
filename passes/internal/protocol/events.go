package protocol

import (
	"tilec/ir"
	"tilec/ir/simt"
)

// event is an instruction as some threads execute it. A wgmma is one for each operand in shared memory.
type event struct {
	op      *simt.Value
	threads *threadSet

	mbarrierAt number
	mbarrier   interval // mbarrierAt in all the threads
	operand    number   // a wait's parity, an arrival's workgroup, or the name of a warpgroup's barrier

	start  number   // of each thread's access to shared memory
	length int64    // of it, in bytes
	bytes  interval // from the first that any thread touches to the last
}

// touches bounds the bytes that some of the event's warps access.
func (e *event) touches(warps warpSet) interval {
	starts := e.start.over(warps)
	return interval{starts.lo, starts.hi + e.length - 1}
}

// absorbs adds the bytes of the next event to this one's, if both are reads of one kind with no gap between them.
func (e *event) absorbs(next *event) bool {
	alike := e.op.Code == next.op.Code && e.threads == next.threads && isOneOf(e.op, simt.SharedLoad, simt.MatrixLoad, simt.Matrix)
	if !alike || !e.bytes.meets(interval{next.bytes.lo - 1, next.bytes.hi + 1}) {
		return false
	}
	e.bytes = e.bytes.hull(next.bytes)
	return true
}

func (e *event) isAccess() bool { return e.length > 0 }

// writes reports whether the event writes shared memory through the generic proxy, as cp.async does too.
func (e *event) writes() bool {
	return isOneOf(e.op, simt.SharedStore, simt.MatrixStore, simt.AsyncCopy)
}

// readsAsync reports whether the event reads shared memory through the async proxy.
func (e *event) readsAsync() bool { return isOneOf(e.op, simt.Matrix, simt.TMAStore) }

func matters(op *simt.Value) bool {
	switch op.Code {
	case simt.SharedLoad, simt.SharedStore, simt.MatrixLoad, simt.MatrixStore,
		simt.MatrixBegin, simt.MatrixEnd, simt.MatrixWait, simt.MatrixReady,
		simt.Barrier, simt.GroupBarrier, simt.WaveBarrier, simt.ClusterBarrier, simt.ProxyFence, simt.MbarrierFence,
		simt.TMAStore, simt.TMAStoreCommit, simt.TMAStoreWait, simt.AsyncCopy, simt.CommitGroup, simt.WaitGroup,
		simt.MapAcquire, simt.WaitForPrerequisites, simt.ClusterStore, simt.ClusterMeet, simt.TurnWait, simt.TurnGive:
		return true
	}
	return isWgmma(op) || mbarrierOf(op) != nil
}

// sharedOperands lists the operands that addEvents evaluates.
func sharedOperands(op *simt.Value) []*simt.Value {
	switch {
	case isOneOf(op, simt.SharedLoad, simt.SharedStore, simt.MatrixLoad, simt.MatrixStore, simt.GroupBarrier, simt.ClusterStore):
		return op.Args[:1]
	case op.Code == simt.AsyncCopy:
		return op.Args[4:]
	case op.Code == simt.TMAStore:
		return op.Args[1:2]
	case op.Code == simt.TMALoad:
		return op.Args[1:3]
	case isWgmma(op):
		return op.Args[:2]
	case mbarrierOf(op) != nil:
		return op.Args
	}
	return nil
}

func (u *unfolder) addEvents(path cursor, op *simt.Value, threads *threadSet) {
	value := func(v *simt.Value) number { return u.numbers.evaluate(v, path.vars).number }
	e := event{op: op, threads: threads, mbarrier: nothing, bytes: nothing}
	add := func() {
		if e.isAccess() {
			e.bytes = e.touches(threads.warps)
		}
		// A role's graph repeats each access for every slot, and its rules look only at the bytes.
		if events := path.node.events; len(events) == 0 || len(path.vars.values) == 0 || !events[len(events)-1].absorbs(&e) {
			path.node.events = append(events, e)
		}
	}
	if mbarrier := mbarrierOf(op); mbarrier != nil {
		e.mbarrierAt = value(mbarrier)
		e.mbarrier = e.mbarrierAt.over(threads.warps)
	}
	const matrixRowBytes = 16
	switch op.Code {
	case simt.SharedLoad:
		e.start, e.length = value(op.Args[0]), bytesOf(op.Type)
	case simt.SharedStore, simt.ClusterStore:
		e.start, e.length = value(op.Args[0]), bytesOf(op.Args[1].Type)
	case simt.MatrixLoad, simt.MatrixStore:
		e.start, e.length = value(op.Args[0]), matrixRowBytes
	case simt.AsyncCopy:
		e.start, e.length = value(op.Args[4]), bytesOf(op.Type)
	case simt.TMALoad, simt.TMAStore:
		e.start, e.length = value(op.Args[1]), u.boxBytes(op)
	case simt.GroupBarrier:
		e.operand = value(op.Args[0])
	case simt.MbarrierWait:
		e.operand = value(op.Args[1])
	case simt.MbarrierArrive:
		if len(op.Args) > 2 {
			e.operand = value(op.Args[2])
		}
		if condition := value(op.Args[1]); condition.isExact() {
			e.threads, _ = u.divide(threads, condition)
		} else {
			e.operand = condition // which, being inexact, fails the proof
		}
		if e.threads.count == 0 {
			return
		}
	case simt.Matrix:
		if op.Args[0].IsDescriptor() {
			e.start, e.length = u.described(op, 0, value)
			add()
		}
		e.start, e.length = u.described(op, 1, value)
	}
	add()
}

func bytesOf(t simt.Type) int64 { return int64(t.Bits()+7) / 8 }

// flight says how far an asynchronous operation has got in its thread's queue of commit groups.
type flight uint8

const (
	finished flight = iota
	issued
	committed // and each later commit adds one
	oldest    = committed + 16
)

// queues gives the commit and the wait of each kind of asynchronous operation that has them.
var queues = map[ir.Code]queue{
	simt.Matrix:    {simt.MatrixEnd, simt.MatrixWait},
	simt.TMAStore:  {simt.TMAStoreCommit, simt.TMAStoreWait},
	simt.AsyncCopy: {simt.CommitGroup, simt.WaitGroup},
}

type queue struct{ commit, wait ir.Code }

// advance returns the state, after an event, of an operation that some threads issued.
func (q queue) advance(f flight, e *event, issuers *threadSet, in warpSet) flight {
	switch {
	case f == finished || e.op.Code != q.commit && e.op.Code != q.wait || !e.threads.covers(issuers, in):
		return f
	case e.op.Code == q.commit:
		return min(f+1, oldest)
	case int64(f)-int64(committed) >= e.op.Imm:
		return finished
	}
	return f
}

// meetings lists the sets of warps that wait for each other at a barrier and order their
// accesses by it. The cluster's barrier is relaxed, and orders none.
func (e *event) meetings() (sets []warpSet) {
	switch e.op.Code {
	case simt.Barrier:
		if e.op.Imm == 0 || int64(e.threads.count) <= e.op.Imm {
			return []warpSet{e.threads.whole}
		}
	case simt.GroupBarrier:
		for left := e.threads.whole; left != 0 && e.operand.isExact(); {
			var set warpSet
			var count, name int64
			for warp := range left.each() {
				if mine := e.operand.in(warp * warpSize); set == 0 || mine == name {
					set, count, name = set|1<<warp, count+warpSize, mine
				}
			}
			if count <= e.op.Imm {
				sets = append(sets, set)
			}
			left &^= set
		}
	}
	return sets
}
