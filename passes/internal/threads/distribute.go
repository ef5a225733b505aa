// Package threads turns scheduled tile IR into what one thread does.
package threads

import (
	"fmt"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/tiles"
)

type distributor struct {
	*tiles.Unit
	*simt.Builder
	*Arguments
	copyCounts
	params    block
	record    *simt.Value // the address of the current group's arguments
	thread    *simt.Value
	values    map[*ir.Op]*tile
	results   map[*ir.Op][]*tile // of each operation with a combiner
	vars      map[*ir.Var]*tile
	chunks    map[*ir.Var][]chunk // how each variable is carried around loops
	patterns  map[patternKey][]sharedAccess
	batches   []batch         // that may still be running, the oldest first
	exact     map[*ir.Op]bool // scalars that the host can work out, and that cannot wrap
	uses      map[*ir.Op][]*ir.Op
	mailboxes map[*ir.Op]*mailbox // by PeerSend
	turns     map[*ir.Op]turn
	producing bool
	inHotLoop bool
	// isFirstProducer holds in the wave that starts TMA copies.
	isFirstProducer *simt.Value
	err             error
}

// Distribute returns the code of one thread, and the parameters that it takes.
func Distribute(u *tiles.Unit, arguments *Arguments) (*simt.Func, error) {
	f := &simt.Func{Threads: u.Step.Threads, Cluster: u.Step.WorkgroupsInCluster(), Resident: u.Step.Resident, SharedBytes: u.SharedBytes,
		Body: &simt.Block{}}
	if len(edit.Find(u.Code.Body, ir.Dot)) > 0 && !u.Target.KeepsOrder && !u.Step.IsSpecialized() {
		f.Resident = 1 // the estimate of registers is too rough to cap them by
	}
	d := &distributor{
		Unit: u, Builder: simt.NewBuilder(f.Body), Arguments: arguments,
		values: map[*ir.Op]*tile{}, results: map[*ir.Op][]*tile{}, vars: map[*ir.Var]*tile{},
		chunks: map[*ir.Var][]chunk{}, patterns: map[patternKey][]sharedAccess{},
	}
	d.uses, d.exact = map[*ir.Op][]*ir.Op{}, map[*ir.Op]bool{}
	u.Code.Body.Walk(func(op *ir.Op) {
		for _, arg := range op.Args {
			d.uses[arg] = append(d.uses[arg], op)
		}
	})
	if ops := u.Code.Body.Ops; len(ops) > 0 && ops[0].Code == ir.Producer {
		f.Threads = d.specialized(ops[0].Body, ops[1].Body, ops[2:])
	} else {
		u.SharedBytes = d.openMailboxes()
		f.SharedBytes = u.SharedBytes
		if d.Target.DependentLaunch {
			d.Do(simt.LaunchDependents, 0)
			d.Do(simt.WaitForPrerequisites, 0)
		}
		d.rereadThread()
		d.block(u.Code.Body)
	}
	arguments.Params = append(arguments.Params, d.params.Block)
	f.ParamBytes = d.params.Bytes
	return f, d.err
}

// rereadThread cuts what follows off from the addresses and masks of what went before,
// which would otherwise hold registers all through a hot loop.
func (d *distributor) rereadThread() {
	if d.producing {
		thread := d.Thread(d.Step.Threads + d.Step.ProducerThreads)
		if d.Step.Threads%d.Step.ProducerThreads != 0 {
			thread = d.With(ir.Add, thread, d.Step.ProducerThreads-d.Step.Threads%d.Step.ProducerThreads)
		}
		d.thread = d.With(ir.Rem, thread, d.Step.ProducerThreads)
	} else {
		d.thread = d.Thread(d.Step.Threads)
	}
}

// coordinate returns the thread's part of a coordinate.
func (d *distributor) coordinate(digits ir.Digits) *simt.Value { return d.partOf(d.thread, digits) }

func (d *distributor) partOf(thread *simt.Value, digits ir.Digits) *simt.Value {
	sum := d.Int(0)
	for _, digit := range digits {
		if digit.Thread {
			value := d.With(ir.Rem, d.With(ir.Div, thread, digit.Place), digit.Size)
			sum = d.Add(sum, d.Scale(value, int64(digit.Weight)))
		}
	}
	return sum
}

// isOwner says whether the thread is the first of those that hold the same elements in a layout.
func (d *distributor) isOwner(layout ir.Layout) *simt.Value {
	var places ir.Digits
	told := 1
	for _, part := range layout {
		for _, digit := range part.Digits {
			if digit.Thread {
				digit.Weight = digit.Place
				places, told = append(places, digit), told*digit.Size
			}
		}
	}
	if _, last := d.thread.Range(); told > int(last) {
		return d.Bool(true)
	}
	return d.Apply(ir.Eq, elem.Bool, d.thread, d.coordinate(places))
}

func (d *distributor) block(block *ir.Block) {
	loads := windowLoads{}
	for ops := block.Ops; len(ops) > 0; {
		d.Span = ops[0].Span
		d.awaitNeeded(ops)
		emitted := d.interleaved(ops, loads)
		if emitted == 0 {
			emitted = d.together(ops)
		}
		if emitted == 0 {
			d.values[ops[0]], emitted = d.op(ops[0]), 1
		}
		ops = ops[emitted:]
	}
	d.finishProducts()
}

// tile returns an operand's value.
func (d *distributor) tile(op *ir.Op) *tile {
	if t := d.values[op]; t.thread != nil && t.thread != d.thread {
		d.values[op] = d.op(op)
	}
	return d.values[op]
}

func (d *distributor) scalar(op *ir.Op) *simt.Value { return d.tile(op).values[0] }

func (d *distributor) op(op *ir.Op) *tile {
	t := d.value(op)
	// Every thread has the same scalar; saying so lets it live in scalar registers.
	if t != nil && len(op.Axes) == 0 && (op.Type == elem.I32 || op.Type == elem.I64) && op.Code != ir.Loop {
		return scalarTile(d.byHost(op, d.Uniform(t.values[0])))
	}
	return t
}

func (d *distributor) value(op *ir.Op) *tile {
	switch op.Code {
	case ir.Const:
		return scalarTile(d.Const(op.Type, int64(op.Bits)))
	case ir.Launch:
		return scalarTile(d.launchValue(op))
	case ir.Workgroup, ir.Workgroups:
		return scalarTile(d.Pure(op.Code, simt.Of(elem.I32), 0).Know(0, simt.MaxSize, 1))
	case ir.Assume:
		t := d.tile(op.Args[0])
		assumed := &tile{frame: t.frame, thread: t.thread}
		for _, value := range t.values {
			assumed.values = append(assumed.values, d.Assume(value, int64(op.Bits)))
		}
		return assumed
	case ir.Slice:
		return d.slice(op)
	case ir.Regroup:
		return d.regroup(op)
	case ir.Iota:
		return d.iota(op)
	case ir.Get:
		return d.get(op)
	case ir.Read:
		return d.read(op)
	case ir.SharedLoad:
		return d.sharedLoad(op)
	case ir.PartLoad:
		return d.partLoad(op)
	case ir.Gather:
		return d.gather(op)
	case ir.ShareLoad:
		return d.shareLoad(op)
	case ir.Tally:
		return d.tally(op)
	case ir.Claimed:
		return scalarTile(d.Emit(simt.SharedLoad, simt.Of(elem.I32), 0, d.slotOffset(op)))
	case ir.Dot:
		return d.dot(op)
	case ir.Accumulate:
		return d.accumulate(op)
	case ir.WriteAdd:
		return d.atomic(op)
	case ir.PeerSend:
		return d.peerSend(op)
	case ir.PeerReceive:
		return d.peerReceive(op)
	case ir.Scan:
		return d.scan(op)
	case ir.Result:
		return d.results[op.Args[0]][op.Bits]
	}
	if t := d.shortcut(op); t != nil {
		return t
	}
	if op.Code.IsReduction() {
		return d.reduce(op)
	}
	if op.Code.IsElementwise() {
		return d.elementwise(op)
	}
	d.statement(op)
	return nil
}

func (d *distributor) statement(op *ir.Op) {
	switch op.Code {
	case ir.Declare, ir.Set:
		d.assign(op)
	case ir.Group:
		d.selectGroup(d.scalar(op.Args[0]))
	case ir.Write:
		d.write(op)
	case ir.SharedStore:
		d.sharedStore(op)
	case ir.PartStore:
		d.partStore(op)
	case ir.Scatter:
		d.scatter(op)
	case ir.Barrier:
		d.barrier()
	case ir.Loop, ir.If:
		d.inTurn(op, func() { d.region(op) })
	case ir.CommitGroup:
		d.commitGroup()
	case ir.WaitGroup:
		d.waitGroup(op)
	case ir.AsyncCopy:
		d.asyncCopy(op)
	case ir.ProducerAcquire, ir.ProducerCommit, ir.ConsumerWait, ir.ConsumerRelease:
		d.synchronizeRing(op)
	case ir.ProducerTail:
		d.awaitAllSlots(op)
	case ir.TensorMapAcquire:
		d.acquireMaps()
	case ir.TMALoad:
		d.byFirstProducer(func() { d.byOneLane(func() { d.tmaLoad(op) }) })
	case ir.TMAPrefetch:
		d.tmaLoad(op)
	case ir.ShareStore:
		d.shareStore(op)
	case ir.ClusterMeet:
		d.Do(simt.ClusterMeet, 0)
	case ir.OpenTally:
		d.openTally(op)
	case ir.Claim:
		d.claim(op)
	case ir.CloseTally:
		d.closeTally(op)
	case ir.TMAStore:
		d.tmaStore(op)
	case ir.TMAStoreWait:
		d.inEachWarpgroup(func() { d.Do(simt.TMAStoreWait, 0) })
	default:
		panic(fmt.Sprintf("cannot distribute %s", op.Code))
	}
}

func (d *distributor) iota(op *ir.Op) *tile {
	t := emptyTile(op.Layout)
	t.thread = d.thread
	own := d.coordinate(op.Layout[0].Digits)
	for i, offset := range t.offsets[0] {
		t.values[i] = d.With(ir.Add, own, offset)
	}
	return t
}

// slice selects one part's elements, which its layout keeps in the same threads.
func (d *distributor) slice(op *ir.Op) *tile {
	from, t := d.tile(op.Args[0]), emptyTile(op.Layout)
	whole := op.Args[0].Axes.Without(op.Axes...)[0]
	for element := range t.values {
		source := from.step(whole, int(op.Bits)*op.Axis.Tile+t.offset(element, op.Axis))
		for _, axis := range op.Axes.Without(op.Axis) {
			source += from.step(axis, t.offset(element, axis))
		}
		t.values[element] = from.values[source]
	}
	return t
}

func (d *distributor) elementwise(op *ir.Op) *tile {
	t := emptyTile(op.Layout)
	if len(op.Axes) > 0 {
		t.thread = d.thread
	}
	operands := make([][]*simt.Value, len(op.Args))
	for i, arg := range op.Args {
		operand := d.tile(arg)
		operands[i] = operand.spread(t.frame)
		if len(arg.Axes) > 0 && operand.thread == nil {
			t.thread = nil
		}
	}
	args := make([]*simt.Value, len(operands))
	for element := range t.values {
		for i := range args {
			args[i] = operands[i][element]
		}
		t.values[element] = d.Apply(op.Code, op.Type, args...)
	}
	return t
}
