package ir

import "tilec/internal/diag"

// Schedule says how a kernel runs. A zero field leaves the choice to the compiler.
type Schedule struct {
	Name           string
	Block          map[string]int // by the kernel's axis names
	Warps          map[string]int
	MMA            map[string]int // by "m", "n" and "k": the instruction's own
	Split          map[string]int
	Cluster        map[string]int // workgroups along each axis that share their loads
	Combine        Combining      // the shares of a split
	Resident       int            // workgroups that share a compute unit
	Scheduler      Scheduler
	Prefetch       int
	Buffers        int
	Pad            []string // nil is every axis; empty is none
	Tail           string   // "odd", "even", "full", or "1" to "7"; "" is auto
	HotLoop        Choice
	TransposeC     Choice
	Persistent     Choice
	Deal           Dealing // the tiles, to persistent workgroups
	Preshuffle     []string
	Vector         int  // widest access in bytes
	FastSums       bool // accumulate = fast
	TF32           bool // precision = tf32
	BatchInvariant bool

	// Spans holds where each key's value was written, and under "" the schedule's name.
	// A key that was set from outside has no entry.
	Spans map[string]diag.Span
}

// Scheduler is a way to overlap memory and matrix instructions.
type Scheduler string

// The schedulers.
const (
	Intrawave   Scheduler = "intrawave"
	Interwave   Scheduler = "interwave"
	Specialized Scheduler = "specialized"
)

// Combining is where the shares of a split loop meet.
type Combining string

// The ways to combine shares. Each joins them in the order of the loop.
const (
	ByLaunch  Combining = "launch"  // in a second launch
	InCluster Combining = "cluster" // in the shared memory of a cluster's first workgroup
	ByLast    Combining = "last"    // in the workgroup that finishes last, as in Stream-K
)

// Dealing is how a persistent workgroup finds its next tile.
type Dealing string

// The ways to deal tiles.
const (
	Static  Dealing = "static"  // in turn
	Dynamic Dealing = "dynamic" // each to the workgroup that asks first
)

// Choice is a boolean key that may be left out.
type Choice uint8

// The values of a Choice.
const (
	Auto Choice = iota
	Yes
	No
)
