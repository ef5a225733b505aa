// Package target describes each GPU as a table of facts. Shared passes ask about
// features, never names. It serves tilec's own packages and is not a public API.
package target

import (
	"fmt"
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
	Name     string // also LLVM's name for the processor
	Vendor   Vendor
	Features string    // for llc's -mattr
	MinLLVM  int       // the oldest major version that compiles for it
	F8, BF8  elem.Type // what the aliases f8 and bf8 mean
	// ConvertsF8 says that instructions convert to and from F8 and BF8.
	ConvertsF8 bool

	WaveSize      int
	SharedBytes   int // that one workgroup can have
	Registers     int // that one thread can use for anything
	UnitRegisters int // 32-bit registers in a compute unit
	Banks         Banks
	MMAs          []*ir.MMA // the better first

	// BufferAccess says that an offset out of range masks a load or store.
	BufferAccess bool
	// BufferFormat is the last word of a buffer descriptor.
	BufferFormat uint32
	// CopyEngine says that tiles move by tensor maps, with clusters and specialised waves.
	CopyEngine bool
	// MovesMatrices says that shared memory can be read as transposed 8×8 matrices.
	MovesMatrices bool
	// SharedAtLaunch says that shared memory is asked for by the launch, not by the code.
	SharedAtLaunch bool
	// KeepsOrder says that the order we give instructions reaches the machine.
	KeepsOrder bool
	// Dies is how many dies, each with a cache of its own, take workgroups in turn.
	Dies int

	Rates Rates
}

// Rates describes a typical card to the cost model.
type Rates struct {
	Units        int     // compute units
	SIMDs        int     // in each, with a matrix core apiece
	GHz          float64 // under load
	MemoryBytes  float64 // per cycle, for the whole card
	CacheBytes   float64 // per cycle into one unit
	IssueCycles  float64 // for one wave's vector instruction
	LaunchMicros float64 // that even an empty launch takes
}

// Banks describes how shared memory serves a wave.
type Banks struct {
	Count int // of four bytes
	// WideReads lists the lanes that a 16-byte read serves together, where they are not consecutive.
	WideReads [][]int
}

var cdnaBanks = Banks{Count: 32, WideReads: phases(64, [][]int{{0, 20}, {4, 16}, {8, 28}, {12, 24}})}

// phases expands groups of four lanes, given by their first, for each half of a wave.
func phases(waveSize int, quads [][]int) [][]int {
	var all [][]int
	for half := 0; half < waveSize; half += 32 {
		for _, firsts := range quads {
			var lanes []int
			for _, first := range firsts {
				lanes = append(lanes, half+first, half+first+1, half+first+2, half+first+3)
			}
			all = append(all, lanes)
		}
	}
	return all
}

// noDots keeps LLVM from forming v_dot4 out of integer sums, which version 22 gets wrong.
const noDots = "-dot1-insts,-dot8-insts"

var all = []*Target{
	{
		Name: "gfx942", Vendor: AMD, Features: noDots, MinLLVM: 19, F8: elem.F8E4M3FNUZ, BF8: elem.F8E5M2FNUZ, ConvertsF8: true,
		WaveSize: 64, SharedBytes: 64 << 10, Registers: 256, UnitRegisters: 128 << 10, Banks: cdnaBanks, MMAs: cdna3(),
		BufferAccess: true, BufferFormat: 0x00020000, KeepsOrder: true, Dies: 8,
		Rates: Rates{Units: 304, SIMDs: 4, GHz: 1.5, MemoryBytes: 2600, CacheBytes: 32, IssueCycles: 4, LaunchMicros: 3},
	},
	{
		Name: "sm_90a", Vendor: NVIDIA, Features: "+ptx84", MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2, ConvertsF8: true,
		WaveSize: 32, SharedBytes: 227 << 10, Registers: 255, UnitRegisters: 64 << 10, Banks: Banks{Count: 32}, MMAs: hopper(),
		CopyEngine: true, MovesMatrices: true, SharedAtLaunch: true, Dies: 1,
		Rates: Rates{Units: 132, SIMDs: 4, GHz: 1.7, MemoryBytes: 1700, CacheBytes: 44, IssueCycles: 1, LaunchMicros: 1},
	},
}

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
