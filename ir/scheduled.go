package ir

// Operations that the passes introduce. Tiling leaves no Size, Scalar, Index, Load,
// Store, Atomic, Grid, For or Whole, drops the axes whose tile is one, and makes
// presence explicit: from then on a reduction takes its whole tile.
const (
	// Dot is Args[2] + Σ over Axis of Args[0]·Args[1], each run times the scales Args[3…] in turn.
	// If its Product is Microscaled, those are the operands' own, for the instruction to apply.
	Dot Code = "dot"

	// Combine adds up the copies of a tile that the waves along a Product's K each hold.
	Combine Code = "combine"

	// Slice is part number Bits of its operand, along the axis for which the shorter Axis stands.
	Slice Code = "slice"

	// Regroup is its operand, with the four neighbouring lanes along Axis holding longer runs of it.
	Regroup Code = "regroup"

	// PeerSend hands a scalar to every workgroup of the cluster, and PeerReceive gives
	// the one that its operand has in workgroup number Bits. Neither stands in a loop.
	PeerSend    Code = "peer.send"
	PeerReceive Code = "peer.receive"

	Launch     Code = "launch" // Formula, which the host evaluates; a multiple of Bits if that is set
	Workgroup  Code = "workgroup"
	Workgroups Code = "workgroups"
	// Group makes Launch operations and tensors refer to record Args[0] for the rest of its block.
	Group  Code = "group"
	Iota   Code = "iota"   // 0, 1, … along Axis
	Assume Code = "assume" // Args[0], kept whole in sums; known to lie in 0 .. Bits if that is set

	Read     Code = "read"      // Arg[Args…], or 0 where the last operand, which says "in bounds", is false
	Write    Code = "write"     // Arg[Args…] = the last operand but one, where the last is true; Bits numbers the source's stores
	WriteAdd Code = "write.add" // as Write, for an Atomic

	Loop Code = "loop" // runs Body with its own value going from Args[0] to Args[1] in steps of Args[2], or until its i32 Var is 0
	If   Code = "if"   // runs Body if the scalar Args[0] holds

	SharedStore Code = "put"  // writes Args[1] to slot Args[0] of Buffer
	SharedLoad  Code = "take" // reads slot Args[0] of Buffer
	Barrier     Code = "barrier"
	// PartStore is a SharedStore of the elements in part number Bits of a Buffer with PartBytes.
	// PartLoad reads those, and takes the others from Args[1].
	PartStore Code = "part.store"
	PartLoad  Code = "part.load"

	// Producer runs Body on waves of its own; Consumer on all the others.
	Producer        Code = "producer"
	Consumer        Code = "consumer"
	ProducerAcquire Code = "reserve" // waits until slot Args[0] of Ring is free in phase Args[1]; TMA will bring it Bits bytes
	TMALoad         Code = "copy.in" // starts copying the tile of Arg at Args[1…] to slot Args[0] of Buffer, from row Bits on; further operands are offsets within a window
	ConsumerWait    Code = "await"   // waits until slot Args[0] of Ring is full in phase Args[1]
	ConsumerRelease Code = "release" // frees slot Args[0] of Ring
	// ProducerTail waits until every slot of Ring is free. Args[0] and Args[1] are the slot and the phase that would come next.
	ProducerTail Code = "producer.tail"
	// TensorMapAcquire makes the current group's tensor maps visible to the TMA copies that follow.
	TensorMapAcquire Code = "copy.acquire"
	// TMAStore starts copying its last operand to the tile of Arg at the others, in pieces
	// that pass through Buffer. Its axes are in the order of the buffer's.
	TMAStore Code = "copy.out"
	// AsyncCopy starts a Read into the slot of Buffer that is its last operand but one.
	AsyncCopy Code = "fetch"
	// WaitGroup waits for all but the last Bits groups of copies, which fills slot Args[0] of Buffer.
	// CommitGroup ends a group. A producer has neither, but ProducerCommit.
	WaitGroup      Code = "land"
	CommitGroup    Code = "commit"
	ProducerCommit Code = "publish"    // counts the copies and stores so far towards filling slot Args[0] of Ring
	Gather         Code = "pick"       // the elements at Args[1…] of slot Args[0] of Buffer
	Scatter        Code = "scatter"    // writes Args[2] to the elements at Args[1] of slot Args[0] of Buffer, which has one axis
	TMAStoreWait   Code = "copy.drain" // waits until every TMAStore has read its buffer
)

// Operations by which the workgroups of one launch share work. A tally is a count in global memory,
// at the address that is an operation's first i64 operand.
const (
	// ShareStore leaves Args[2], as the threads hold it, as member Bits of share Args[0]. The shares lie from
	// the address Args[1] on; or with a Buffer, in its slots in the cluster's first workgroup.
	ShareStore Code = "share.put"
	ShareLoad  Code = "share.take" // reads such a member back
	// ClusterMeet waits until the cluster's shares are in their Buffer.
	ClusterMeet Code = "share.meet"
	// OpenTally starts Args[2] tallies at 0, Args[1] bytes apart, unless another workgroup has. They will count to Bits at most.
	OpenTally Code = "tally.open"
	// Tally adds Args[2] to a tally, and gives all threads the count before that, through slot Args[0] of Buffer. It
	// closes the tally if that count is Args[3]. What a workgroup stored before it is seen after any later one.
	Tally Code = "tally"
	// Claim adds 1 to a tally, which it first opens if Args[2] holds, and stores the count before that in slot Args[0] of Buffer.
	// Claimed reads it from there. CloseTally closes a tally that has counted to Args[1].
	Claim      Code = "claim"
	Claimed    Code = "claimed"
	CloseTally Code = "tally.close"

	// Prelude runs Body on one thread before the previous launch has ended, so it may only prefetch.
	Prelude     Code = "prelude"
	TMAPrefetch Code = "copy.hint" // asks the cache for what a TMALoad with these operands would copy
)

// Flags qualify an operation.
type Flags uint8

// The flags.
const (
	Hot     Flags = 1 << iota // a Loop that is worth pipelining and ordering
	Entered                   // a Loop that runs at least once
	InPlace                   // a SharedLoad that no thread does, since a matrix instruction reads the buffer
	Refill                    // a Scatter to other elements than any that its buffer's accesses have touched since the last barrier
	// Shortened marks a TMALoad that leaves the rows past its tensor's end as they were, in place of zeroing them.
	Shortened
	// Transient marks a TMALoad with one more operand. Unless that is 0, the cache is asked to evict the tile first.
	Transient
)
