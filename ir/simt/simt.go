// Package simt is the last form of a kernel before LLVM: what one thread does.
//
// Operations with effects are listed in blocks. Pure ones float: they are shared
// wherever they are equal, and are emitted where they are first needed, or before a hot
// loop if they do not change in it. A pass that wants one at a certain place lists it.
// The package mainly serves tilec's own packages.
package simt

import (
	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
)

// Pure operations, besides ir's Const (Imm), Workgroup, Workgroups, Assume and its elementwise ones.
const (
	Param   ir.Code = "param"      // the parameter at byte Imm
	ParamAt ir.Code = "param.addr" // the address of byte Imm of the parameters
	Field   ir.Code = "field"      // the constant at byte Imm from the address Args[0]
	FMA     ir.Code = "fma"
	Pack    ir.Code = "pack"    // a vector of its operands' elements
	Extract ir.Code = "extract" // Type.Lanes elements from Imm on
	Uniform ir.Code = "uniform" // Args[0], which all lanes agree on
	Copy    ir.Code = "copy"    // Args[0], in another register
	// ShortMap is a TMALoad's map Args[0], whose box has Imm bytes, where Args[2] of those lie past the tensor's end. If
	// any do, the copy takes the map Args[1], whose box leaves them out, and counts them as having arrived.
	ShortMap ir.Code = "map.short"
	SharedAt ir.Code = "shared" // the shared-memory address of offset Args[0]
)

// Operations with a place. Global accesses take a 64-bit base, a uniform and a
// per-thread byte offset, and a mask, in that order; Imm is added to the offsets.
const (
	Thread      ir.Code = "thread" // the thread's index; each is opaque, so nothing derived from it lives on needlessly
	GlobalLoad  ir.Code = "global.load"
	GlobalStore ir.Code = "global.store" // Args[4] is the value
	GlobalAdd   ir.Code = "global.add"
	// GlobalUpdate is any other atomic, or one whose result is needed: it joins Args[4] into memory, and gives what
	// that held, or 0 where it is masked. Its offset is an i64, and its Imm is the place of its operation in Updates.
	GlobalUpdate ir.Code = "global.update"
	// GlobalSetBits gives the bits Args[5] of an aligned word those of Args[4], by atomics that keep the others. Its offset is an i64.
	GlobalSetBits ir.Code = "global.bits"
	// SharedLoad reads from offset Args[0]. If Imm is 1, what each 16 lanes read are the rows of a matrix, and each gets a column.
	SharedLoad  ir.Code = "shared.load"
	SharedStore ir.Code = "shared.store" // Args[1] to offset Args[0]
	// MatrixStore writes Args[1]'s words as 8×8 matrices whose rows start at the lanes'
	// Args[0]; transposed if Imm is 1.
	MatrixStore  ir.Code = "matrix.store"
	MatrixLoad   ir.Code = "matrix.load" // the reverse
	Shuffle      ir.Code = "shuffle"     // Args[0] of the lane whose index differs by XOR Imm
	Matrix       ir.Code = "matrix"      // MMA of A, B and, if it is not zero, D; Imm holds Matrix flags
	MatrixBegin  ir.Code = "matrix.begin"
	MatrixEnd    ir.Code = "matrix.end"    // closes a batch of instructions that read shared memory
	MatrixWait   ir.Code = "matrix.wait"   // until at most Imm batches are unfinished
	MatrixReady  ir.Code = "matrix.ready"  // Args[0], tied to this point: before a batch, or after its wait
	Barrier      ir.Code = "barrier"       // among Imm threads, or all if it is 0
	GroupBarrier ir.Code = "barrier.group" // among the Imm threads of warpgroup Args[0]
	WaveBarrier  ir.Code = "barrier.wave"  // among the lanes of the wave
	Elect        ir.Code = "elect"         // true in one lane of the wave, always the same
	OrderFence   ir.Code = "order"         // no instruction may be moved across
	Priority     ir.Code = "priority"

	// Loop runs Body with Counter going from Args[0] to Args[1] in steps of Args[2]. If its Imm is 1, it also ends
	// after a pass that leaves its last Carried 0.
	// If runs Body where Args[0] holds, and Else elsewhere.
	Loop    ir.Code = "loop"
	If      ir.Code = "if"
	Counter ir.Code = "counter"
	// Carried is Args[0] on entering its Loop or If and Args[1] after a pass through the
	// body; Result is the last value of the Carried in Args[0].
	Carried ir.Code = "carried"
	Result  ir.Code = "result"
)

// Asynchronous copies, and what orders them. An mbarrier is given by its offset in shared memory.
const (
	MbarrierInit   ir.Code = "signal.init"   // Args[0] completes a phase after Imm arrivals
	MbarrierWait   ir.Code = "signal.wait"   // until Args[0] has completed phase Args[1], unless an Args[2] says that it has
	MbarrierTest   ir.Code = "signal.test"   // whether it has
	MbarrierExpect ir.Code = "signal.expect" // arrives at Args[0], which then also awaits Imm bytes
	MbarrierArrive ir.Code = "signal.arrive" // at Args[0] if Args[1] holds; in the cluster's workgroup Args[2], if given
	MbarrierFence  ir.Code = "signal.fence"  // makes new mbarriers visible to TMA and the cluster
	// TMALoad copies the box of map Args[0] at Args[3…] to offset Args[1] and completes on the mbarrier
	// Args[2], in the workgroups of the mask Imm, or its own if that is 0.
	TMALoad      ir.Code = "copy.in"
	TMAStore     ir.Code = "copy.out"   // from offset Args[1] to the box of map Args[0] at Args[2…]
	TMAStoreWait ir.Code = "copy.drain" // waits until all but the thread's last Imm commits have read their source
	// AsyncCopy starts copying Type from a global address to offset Args[4]; zeros where it is masked.
	AsyncCopy   ir.Code = "fetch"
	CommitGroup ir.Code = "fetch.commit"
	// WaitGroup waits for all but the thread's last Imm commit groups. Where a wave copies as one,
	// there are no groups, Imm counts copies, and an AsyncCopy's offset is the first lane's.
	WaitGroup            ir.Code = "fetch.wait"
	MbarrierArriveOnCopy ir.Code = "signal.fetched" // arrives at Args[0] once the thread's async copies have completed
	TMAStoreCommit       ir.Code = "copy.commit"
	MapAcquire           ir.Code = "map.acquire"
	MapPrefetch          ir.Code = "map.prefetch"
	ProxyFence           ir.Code = "proxy.fence" // orders this thread's shared accesses with those of TMA and wgmma
	ClusterBarrier       ir.Code = "cluster.barrier"
	ShrinkTo             ir.Code = "registers.shrink"
	GrowTo               ir.Code = "registers.grow"
	WaitForPrerequisites ir.Code = "launch.await" // until earlier launches' writes are visible
	LaunchDependents     ir.Code = "launch.admit" // the next launch may begin its preamble
)

// Operations by which the workgroups of a cluster hand each other a value.
const (
	ClusterArrive ir.Code = "cluster.arrive" // the first half of a ClusterBarrier
	ClusterWait   ir.Code = "cluster.wait"   // the second
	// PeerStore writes Args[1] to offset Args[0] in the cluster's workgroup Args[3], if Args[4] holds,
	// and completes on that workgroup's mbarrier Args[2].
	PeerStore ir.Code = "peer.store"
)

// Operations by which warpgroups take turns at the matrix cores. They order no access to memory.
const (
	TurnWait ir.Code = "turn.wait" // until the turn is given to warpgroup Args[0]; Imm counts its threads and the giver's
	TurnGive ir.Code = "turn.give" // to warpgroup Args[0], likewise
)

// Updates lists what a GlobalUpdate can do.
var Updates = []ir.Code{ir.Add, ir.Max, ir.Min}

// Operations between workgroups. The atomics take the address of an i64, and give what it held.
const (
	FetchAdd     ir.Code = "fetch.add"     // adds Args[1], releasing and acquiring for the whole device
	CompareSwap  ir.Code = "compare.swap"  // stores Args[2] if it held Args[1]
	ClusterStore ir.Code = "cluster.store" // Args[1] to offset Args[0] in the cluster's first workgroup
	ClusterMeet  ir.Code = "cluster.meet"  // a barrier among the cluster's threads that have not ended, which orders those stores
	TMAPrefetch  ir.Code = "copy.hint"     // asks the cache for the box of map Args[0] at Args[1…]
)

// Flags of a Matrix operation.
const (
	NegateA    = 1 << iota
	TransposeA // A lies in shared memory with m contiguous
	TransposeB
)

// Flags besides ir's.
const (
	ReadOnly     ir.Flags = 1 << 7 // a GlobalLoad of memory that the kernel never writes
	OrdersGlobal ir.Flags = 1 << 6 // a Barrier that may lie between two accesses to one tensor
	Im2col       ir.Flags = 1 << 4 // a TMALoad whose n coordinates are followed by n − 2 offsets within a window
	OrdersDevice ir.Flags = 1 << 5 // a FetchAdd that orders other accesses, or a Barrier beside one, which then stands for the workgroup
)

// Type is a scalar, or a vector of packed elements.
type Type struct {
	Elem  elem.Type
	Lanes int
}

// Of returns a scalar type.
func Of(t elem.Type) Type { return Type{t, 1} }

// Bits is the type's width.
func (t Type) Bits() int { return t.Elem.Bits() * t.Lanes }

// Value is an operation and its result.
type Value struct {
	Code  ir.Code
	Type  Type
	Args  []*Value
	Imm   int64
	Flags ir.Flags
	MMA   *ir.MMA
	Span  diag.Span

	Body, Else *Block
	Counter    *Value
	Carried    []*Value
	Results    []*Value
	// Replaces is the value whose registers a prefetching load takes over.
	Replaces *Value
	// Shares is how many waves each hold a part of a product's sum, or how many such parts a
	// SharedStore keeps apart. It is 0 elsewhere.
	Shares int
	// Rows is about how many rows of its tensor the lanes of a GlobalLoad or AsyncCopy read, or 0 if that is not known.
	Rows int

	ID        int
	Depth     int  // of the innermost block that the value depends on
	Divergent bool // threads may disagree on it
	Placed    bool // it is defined by a block rather than floating

	facts
}

// Block is a sequence of operations.
type Block struct{ Ops []*Value }

// Func is one entry point.
type Func struct {
	Symbol      string
	Threads     int
	Cluster     int
	Resident    int // workgroups that must fit a compute unit together
	ParamBytes  int
	SharedBytes int
	Body        *Block
}

// Walk visits every listed operation, each before those of its blocks.
func (b *Block) Walk(visit func(*Value)) {
	for _, op := range b.Ops {
		visit(op)
		for _, inner := range []*Block{op.Body, op.Else} {
			if inner != nil {
				inner.Walk(visit)
			}
		}
	}
}

// Int returns a constant's value.
func (v *Value) Int() (int64, bool) { return v.Imm, v.Code == ir.Const }

// Is reports whether v is the constant with these bits.
func (v *Value) Is(bits int64) bool { return v.Code == ir.Const && v.Imm == bits }
