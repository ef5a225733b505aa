// Package plan holds what the chooser decided, as a plain value. The passes read it, and
// know nothing of how it was found.
package plan

import (
	"cmp"

	"tilec/internal/abi"
	"tilec/internal/cost"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/internal/menu"
	"tilec/ir"
	"tilec/ir/target"
)

const (
	// CopyLoopRegisters is what a thread can count on beyond its target's Registers in a loop that only copies
	// asynchronously, reads and multiplies. NVIDIA's assembler has little to rearrange there.
	CopyLoopRegisters = 32
	// AsyncCopySlots is the fewest slots for which a workgroup's own threads copy tiles asynchronously, where a target can.
	AsyncCopySlots = 3
	// WarpgroupThreads is the size of a warpgroup, which multiplies together and trades registers together.
	WarpgroupThreads = 128
	// PartialSums is how many registers a warpgroup's unscaled sums take at a time.
	PartialSums = 64
)

// Plan is one variant of a kernel, ready to compile.
type Plan struct {
	Target *target.Target
	Steps  []*Step
	// GridSteps has the first step of each grid, if the kernel has several. Main is the step whose schedule names the variant.
	GridSteps []int
	Main      int
	Guards    []abi.Guard
	Warnings  []*diag.Diagnostic
	// Remarks say which fast paths were declined, where, and what would keep them.
	Remarks              []*diag.Diagnostic
	Workspace            *formula.Expr
	Grouped, DeviceTable bool
	Menu                 menu.Menu
}

// ThreadsAlongRow is the most threads that share a row which is held and reduced, in a tile of so many rows and with vectors of a width.
// Other rows take the rest, which saves shuffles. Enough remain for their accesses to cover a cache line.
func ThreadsAlongRow(threads, rows, width int) int {
	const leastLanes, leastElements = 8, 32
	return max(leastLanes, leastElements/(width&-width), threads/min(threads&-threads, rows&-rows))
}

// LargerWorkspace returns the size that serves two launches in a row. Either size may be nil, for none.
func LargerWorkspace(x, y *formula.Expr) *formula.Expr {
	if x == nil || y == nil || x.Equal(y) {
		return cmp.Or(x, y)
	}
	return formula.Binary(formula.Max, x, y)
}

// Step is one launch. What was decided for each axis, product and copy is recorded in its
// kernel: as Axis.Tile, as the Product of a Dot, and as the Buffer of an access.
type Step struct {
	Kernel   *ir.Kernel
	Schedule ir.Schedule   // with nothing left open
	Threads  int           // not counting a producer's
	Resident int           // workgroups that fit a compute unit together
	Cycles   float64       // the cost model's estimate
	Workload cost.Workload // that it is for, if there are products
	Reasons  []string

	// ProducerThreads start the copies, under the specialized scheduler.
	ProducerThreads int
	// ProducerRegisters and ConsumerRegisters are what each role's threads trade theirs for; 0 if they do not.
	ProducerRegisters, ConsumerRegisters int

	// TakesTurns says that in a loop with chained products, one warpgroup multiplies while the others do their vector work.
	TakesTurns bool

	// SumsInPlace says that registers cannot hold a step loop's sums twice, so rows without an index add zeros to theirs.
	SumsInPlace bool

	// ExchangeBytes, unless it is 0, is the most shared memory that a value may take to change its layout. A larger one goes in parts.
	ExchangeBytes int

	// Windows names the buffers that TMA fills with a convolution's windows, and how those move along each dimension, the innermost first.
	Windows map[string][]abi.Pixels

	// Unpadded axes are promised to end on a whole tile.
	Unpadded ir.Axes
	// Part is the grid axis that numbers the shares of the loop over Split, if a second launch combines them.
	Split, Part *ir.Axis
	Ways        int
	// ClusterSize neighbours along Cluster share their copies.
	Cluster     *ir.Axis
	ClusterSize int
	// Tail is the number of tiles that follow the hot loop of TailAxis, which is promised
	// to take the others in runs of TailPeriod.
	TailAxis         *ir.Axis
	Tail, TailPeriod int
}

// IsSpecialized reports whether a producer feeds the step.
func (s *Step) IsSpecialized() bool { return s.Schedule.Scheduler == ir.Specialized }

// IsPersistent reports whether workgroups walk over many tiles.
func (s *Step) IsPersistent() bool { return s.Schedule.Persistent == ir.Yes }

// WorkgroupsInCluster is how many are launched together, to share either their copies or their loop.
func (s *Step) WorkgroupsInCluster() int {
	if s.Schedule.Combine == ir.InCluster {
		return s.Ways
	}
	return s.ClusterSize
}

// Sharers is how many workgroups each copy a part of a buffer's tile for all of them.
func (s *Step) Sharers(buffer *ir.Buffer) int {
	if s.Cluster != nil && buffer.BoxRows == 0 && !buffer.Axes.Has(s.Cluster) {
		return s.ClusterSize
	}
	return 1
}

// PieceBytes is the most that a warpgroup hands to TMA at a time.
const PieceBytes = 8 << 10

// BatchOfPieces is how many of its pieces that is. Unless all have a slot, two batches must fit, so that one is filled while the other leaves.
func BatchOfPieces(pieces, slots, bytes int) int {
	if slots >= pieces {
		slots = 2 * pieces
	}
	return max(1, min(PieceBytes/bytes, slots/2))
}

// PatchWidth is how many neighbours a thread loads together when it transposes some elements in its registers, given
// the widest load. A squarer patch needs fewer, wider writes.
func PatchWidth(widest, elements int) int {
	for widest > 4 && widest*4 > elements {
		widest /= 2
	}
	return widest
}
