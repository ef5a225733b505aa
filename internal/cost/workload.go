// Package cost estimates the time of a kernel with matrix products. The chooser describes a candidate as a
// Workload, and bench/fit sets the Constants from measured times.
//
// For one iteration of each loop, the model adds up what a workgroup asks of four parts of its compute unit: the
// matrix cores, the vector units, LDS and the path from the cache (iteration.go). It then counts the iterations of
// the busiest unit, and weighs their time against what the whole card can draw from the memory and the cache, and
// against its power (launch.go).
//
// For example, a 128 × 128 × 64 tile of f16 loads 32 KiB an iteration. A 128 × 256 tile does twice the work for
// 48 KiB, and so wins unless there are then too few tiles for all the compute units.
package cost

// Workload is what a variant asks of a card, whatever the sizes. It names axes by their places in Tiles.
type Workload struct {
	Tiles         []int // how far each axis moves from one tile to the next
	Grid          []int
	Rows, Columns int // of the lead product
	Loops         []Loop
	Main          int // the loop of the lead product

	Card
	Waves, Resident int // a workgroup's that multiply, and the workgroups that share a unit
	Specialized     bool
	WavesShareLoop  bool
	Straddles       bool // TMA copies rows that do not begin on a sector, and so asks for two lines in place of each
	Operands        OperandKind
	Store           Store
	Sharing
	Quirks
	// Penalty is a factor for what the model does not describe, such as spills.
	Penalty float64
}

// Quirks are forms that an H100 runs slower than the sum of their parts.
type Quirks struct {
	ThreeUnpack    bool // three warpgroups unpack wgmma's operand
	UnpacksColumns bool // weights are unpacked for an instruction's second operand
	TallSync       bool // mma.sync multiplies plain operands in a tile that wgmma could
	TwoSlots       bool // a ring of weights has only two, and no other workgroup shares the unit
	FewWaves       bool // workgroups are too small for a unit's SIMDs, and may be given the same ones
}

// Card holds the target's nominal rates.
type Card struct {
	SIMDs                   int
	MemoryBytes, CacheBytes float64 // per cycle: for the whole card, and into one unit
	Overlap                 float64
}

// OperandKind sorts products by the power that they draw.
type OperandKind uint8

// The kinds.
const (
	WideFloats OperandKind = iota
	ByteFloats
	Integers
)

// Store is what writing one tile of the result takes.
type Store struct {
	Elements, Bytes float64
	Instructions    float64 // of all waves; 0 if TMA stores it
	// Through TMA: the stores to LDS of all waves, the rows of all boxes, and the bytes that have no slot at first.
	ToLDS, Rows, Waiting float64
}

// Sharing says how workgroups work together.
type Sharing struct {
	// Multicast neighbours along ClusterAxis share the copies that lack that axis.
	Multicast, ClusterAxis int
	Ways                   int // into which the main loop is split, at most
	Meeting                Meeting
	Handover               int // under ByLast: the iterations that are worth a piece of their own
	ShareBytes             float64
}

// Meeting is where the shares of a split loop are combined.
type Meeting uint8

// The places, as the schedule key combine has them.
const (
	ByLaunch Meeting = iota
	InCluster
	ByLast
)

// Loop is one iteration of a loop, without the loops inside it.
type Loop struct {
	Nest []int // its axis, and those of the loops around it

	Matrix, Vector, Shared float64 // cycles of a unit
	Scaling                float64 // the part of Vector that adds partial sums up
	FirstOperands          float64 // the part of Shared in which wgmma reads those
	Producer               float64 // cycles for which one of its waves is busy
	Boxes                  int     // that TMA copies
	// Bytes come from the cache: for the operands that have the lead product's rows, and for the others.
	Bytes [2]float64

	HasProducts bool
	// Batches is how often a warpgroup waits for wgmma, or 0 without that instruction.
	Batches     int
	NarrowWgmma bool // under 16 columns, with an operand in registers
	InFlight    int  // tiles on their way
	Barriers    int
	Feed        Feed
}

// Feed is what keeps a loop's operands from simply arriving.
type Feed uint8

// The feeds.
const (
	Copied   Feed = iota
	Produced      // a producer computes an operand, and competes with the consumers
	OwnLoads      // a consumer's own loads wait behind the ring's copies
	Staged        // through registers, which the assembler does not overlap with the products
)

// Sizes is what a launch brings.
type Sizes struct {
	Lengths [][]Amount // of each axis, in each of a sample of the groups
	Groups  int
	Bytes   Amount // of all tensors
	Units   Amount
}

// Mean returns the lengths of an average group, which the caller must not change.
func (s *Sizes) Mean() []Amount {
	if len(s.Lengths) == 1 {
		return s.Lengths[0]
	}
	mean := make([]Amount, len(s.Lengths[0]))
	for axis := range mean {
		for _, lengths := range s.Lengths {
			mean[axis] = mean[axis].plus(lengths[axis])
		}
		mean[axis] = mean[axis].ceilOver(Number(len(s.Lengths)))
	}
	return mean
}
