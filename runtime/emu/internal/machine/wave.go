package machine

import (
	"fmt"
	"math/bits"

	"tilec/runtime/emu/internal/listing"
	"tilec/runtime/emu/internal/simd"
)

type vec = simd.Vec

type state int

const (
	running state = iota
	yielding
	atBarrier
	ended
)

// wave is the state of one wavefront.
type wave struct {
	v [firstScalar]vec
	s [scalarCount]uint32
	*group

	id        int
	all       uint64 // a bit for every lane of a full wave
	launched  uint64 // the lanes that have a thread
	pc        int
	at        *instruction
	state     state
	signalled bool    // it has arrived at a split barrier
	mode      uint32  // the MODE register
	scratch   []byte  // each lane's in turn
	watch     *watch  // nil unless checking
	tracer    *tracer // nil unless tracing
}

// fault is what an instruction panics with when it cannot go on.
type fault struct{ error }

func fail(format string, args ...any) { panic(fault{fmt.Errorf(format, args...)}) }

func (w *wave) pair(r int) uint64 { return uint64(w.s[r]) | uint64(w.s[r+1])<<32 }

func (w *wave) setPair(r int, x uint64) { w.s[r], w.s[r+1] = uint32(x), uint32(x>>32) }

func (w *wave) exec() uint64 { return w.pair(listing.Exec) & w.all }

func (w *wave) scc() bool { return w.s[listing.SCC] != 0 }

// flushes says whether f32 denormals count as zero.
func (w *wave) flushes() bool { return w.mode>>4&3 == 0 }

// lanesOf yields the lanes of a mask, lowest first.
func lanesOf(mask uint64) func(func(int) bool) {
	return func(yield func(int) bool) {
		for ; mask != 0 && yield(bits.TrailingZeros64(mask)&63); mask &= mask - 1 {
		}
	}
}

// merge copies some lanes.
func (w *wave) merge(to, from *vec, lanes uint64) {
	if lanes == w.all {
		*to = *from
		return
	}
	for i := range lanesOf(lanes) {
		to[i] = from[i]
	}
}

// run executes up to limit instructions, and returns how many it did.
func (w *wave) run(limit int) int {
	code, n := w.kernel.code, 0
	for ; n < limit && w.state == running; n++ {
		in := code[w.pc]
		w.at = in
		w.pc++
		switch {
		case w.watch != nil:
			w.watch.step(in)
		case w.tracer != nil:
			w.tracer.step(in)
		default:
			in.run(w)
		}
	}
	return n
}
