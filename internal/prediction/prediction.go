// Package prediction holds what the emulator's timing model says of a launch, and the way to
// ask for it. None of it is a measurement.
package prediction

import "context"

// Targets lists the architectures that the model has facts for.
var Targets = []string{"gfx942", "gfx950"}

// Launch describes the compute unit that gets the most workgroups. Times are in clocks, and
// shares are fractions of one.
type Launch struct {
	Workgroups int // that it gets
	Resident   int // how many of those it holds at a time
	Waves      int // in each

	// Clocks is the time of the whole launch, or 0 if its workgroups were too long to trace to their ends.
	Clocks int64
	// Busy is the share of the traced time in which the matrix cores work, prologues and epilogues included.
	Busy float64
	// Loop is nil unless a loop with matrix instructions ran long enough to settle.
	Loop *Loop
}

// Loop describes the time in which all resident workgroups are in the hot loop.
type Loop struct {
	Busy   float64
	Losses []Loss // the rest of the time, the largest first

	BytesInFlight float64 // of the cache lines on their way, on average
	// LineUse is the bytes that accesses ask for over those of the lines that they fetch. It is 0 if they fetch none.
	LineUse float64

	Timeline Timeline
}

// Loss is time in which a matrix core is idle, because the wave that next uses it is doing something else.
type Loss struct {
	Activity Activity
	Source   string // "file:line", if known
	Share    float64
}

// Timeline is what each wave does over a trip or two.
type Timeline struct {
	Clocks int
	Waves  []Wave // by SIMD
}

// Wave is one row of a timeline.
type Wave struct {
	SIMD, Workgroup int
	Spans           []Span
}

// Span is a time in which a wave does one thing.
type Span struct {
	Activity Activity
	From, To int
}

// Activity is what a wave is doing or waiting for.
type Activity uint8

// The activities.
const (
	Matrix Activity = iota
	MatrixWait
	Vector
	Scalar
	Nop
	Dependence
	LDSIssue
	LDSWait
	LoadIssue
	LoadQueue
	LoadWait
	Barrier
	NoWave
	Activities // their number
)

var names = [Activities]string{
	Matrix: "matrix instructions", MatrixWait: "waiting for the matrix core", Vector: "vector instructions",
	Scalar: "scalar instructions", Nop: "no-ops", Dependence: "waiting for a register",
	LDSIssue: "issuing to LDS", LDSWait: "waiting for LDS",
	LoadIssue: "issuing loads and stores", LoadQueue: "too many loads in flight", LoadWait: "waiting for loads",
	Barrier: "barriers", NoWave: "no wave to multiply",
}

func (a Activity) String() string { return names[a] }

type key struct{}

// Ask makes the emulator predict the launches under a context, and hand each to take. It then
// runs only some of their workgroups, so the outputs are of no use.
func Ask(ctx context.Context, take func(Launch)) context.Context {
	return context.WithValue(ctx, key{}, take)
}

// Asked returns the function that Ask was given, or nil.
func Asked(ctx context.Context) func(Launch) {
	take, _ := ctx.Value(key{}).(func(Launch))
	return take
}
