// Package target describes each GPU as a table of facts. Shared passes ask about
// features, never names. It mainly serves tilec's own packages.
package target

import (
	"fmt"
	"slices"
	"strings"

	"tilec/ir"
	"tilec/ir/elem"
)

// Vendor picks the back end and the toolchain.
type Vendor string

// The vendors.
const (
	AMD    Vendor = "amd"
	NVIDIA Vendor = "nvidia"
)

// Target is one GPU architecture.
type Target struct {
	Name       string // also LLVM's name for the processor
	Vendor     Vendor
	Generation int       // of AMD's instruction set
	Features   string    // for llc's -mattr
	MinLLVM    int       // the oldest major version that compiles for it
	F8, BF8    elem.Type // what the aliases f8 and bf8 mean
	// Parent names an older target that has every instruction which this one uses, so that its objects and schedules serve too.
	Parent string
	// NamedSinceLLVM is the first major version that knows Name. Older ones compile for Parent.
	NamedSinceLLVM int
	// ConvertsF8 says that instructions convert to and from F8 and BF8.
	ConvertsF8   bool
	ConvertsBF16 bool
	// AtomicHalves lists the 16-bit floats to which an atomic can add one element at a time.
	AtomicHalves []elem.Type
	// FlushesOperands says that matrix instructions take subnormal 16-bit operands for 0.
	FlushesOperands bool

	WaveSize      int
	SharedBytes   int // that one workgroup can have
	Registers     int // that a thread's tiles can count on; less than all where wide fragments leave gaps
	UnitRegisters int // 32-bit registers in a compute unit
	Banks         Banks
	MMAs          []*ir.MMA // the better first

	// BufferAccess says that an offset out of range masks a load or store.
	BufferAccess bool
	// BufferFormat is the last word of a buffer descriptor.
	BufferFormat uint32
	// ReadsStoresLate says that a wide buffer store reads its data after the next instruction has
	// begun, even if it has a scalar offset.
	ReadsStoresLate bool
	Fetches         Fetching
	// TMA says that tiles can move by tensor maps, and that mbarriers can hand them from a producer to consumers.
	TMA bool
	// Clusters says that neighbouring workgroups can share a copy.
	Clusters bool
	// DependentLaunch says that a launch can begin before the one that it depends on has ended.
	DependentLaunch bool
	// Deprecated: Use TMA, Clusters or DependentLaunch.
	CopyEngine bool
	// MovesMatrices says that shared memory can be read as transposed 8×8 matrices.
	MovesMatrices bool
	// TransposesReads says that 16 lanes can read rows of shared memory, and each get TransposedBits of a column.
	TransposesReads bool
	// SharedAtLaunch says that shared memory is asked for by the launch, not by the code.
	SharedAtLaunch bool
	// LaneReach is the greatest distance at which vector instructions exchange lanes, without going through LDS.
	LaneReach int
	// KeepsOrder says that the order we give instructions reaches the machine.
	KeepsOrder bool
	// Dies is how many dies, each with a cache of its own, take workgroups in turn.
	Dies int

	Rates Rates
}

// TransposedBits is what a lane gets from a transposing read.
const TransposedBits = 64

// Rates describes a typical card to the cost model.
type Rates struct {
	Units        int     // compute units
	SIMDs        int     // in each, with a matrix core apiece
	GHz          float64 // under load
	MemoryBytes  float64 // per cycle, for the whole card
	CacheBytes   float64 // per cycle into one unit
	IssueCycles  float64 // for one wave's vector instruction
	Overlap      float64 // the part of all other work that hides behind the longest kind
	LaunchMicros float64 // that even an empty launch takes
}

// Banks describes how shared memory serves a wave.
type Banks struct {
	Count int // of four bytes
	// WideReads lists the lanes that a 16-byte read serves together, where they are not consecutive.
	WideReads [][]int
}

// Fetching says how a target copies from global to shared memory without registers.
type Fetching uint8

// The ways to fetch; the zero value is none.
const (
	ByLane Fetching = iota + 1 // each lane's 16 bytes go where it says
	ByWave                     // the lanes' 16 bytes go side by side
)

var all = slices.Concat(amd, nvidia)

// Names lists the supported targets.
func Names() []string {
	var names []string
	for _, t := range all {
		names = append(names, t.Name)
	}
	return names
}

// Lookup finds a target by name.
func Lookup(name string) (*Target, error) {
	for _, t := range all {
		if t.Name == name {
			return t, nil
		}
	}
	return nil, fmt.Errorf("target %q is not supported; the targets are %s", name, strings.Join(Names(), ", "))
}
