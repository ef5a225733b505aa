// Package timing predicts how one compute unit of gfx942 or gfx950 spends its time.
//
// The emulator first runs some workgroups, and notes each instruction that each wave executes with
// the banks and cache lines that it touches (trace.go). Then:
//
//  1. unit.go plays the waves together. A wave issues in order, each instruction as soon as its
//     registers, its counters and its part of the unit allow. memory.go has LDS and the cache.
//
//  2. steady.go finds the times at which every resident workgroup is well into its hot loop.
//
//  3. blame.go goes through the gaps that the matrix cores have in those times. Each is put down
//     to what the wave that ends it was doing meanwhile:
//
//     matrix core   MMMM MMMM .... .... .... MMMM
//     wave          M    M    v    wait ---- M       4 clocks to "vector", 8 to "waiting for LDS"
//
// The constants, with their sources, are in facts.go.
package timing

import "tilec/internal/prediction"

// Predict times a trace. It writes each step's time into it.
func Predict(trace *Trace) prediction.Launch {
	u := newUnit(trace)
	u.run()
	p := prediction.Launch{Workgroups: trace.Share, Resident: trace.Resident, Waves: len(trace.Groups[0])}
	busy := 0
	for _, s := range u.simds {
		for _, product := range s.products {
			busy += int(product.to - product.from)
		}
	}
	p.Busy = float64(busy) / float64(simds*u.end)
	if !trace.Cut {
		p.Clocks = launchTime + int64(u.end)*int64(trace.Share)/int64(len(trace.Groups))
	}
	if windows, sample := u.steady(); len(windows) > 0 {
		p.Loop = u.blame(windows)
		p.Loop.BytesInFlight, p.Loop.LineUse = u.traffic(windows)
		p.Loop.Timeline = u.timeline(sample)
	}
	return p
}

// clock counts the compute unit's clocks from the start of its first wave.
type clock int32

// interval is the time from one clock up to another.
type interval struct{ from, to clock }

func (i interval) within(other interval) interval {
	return interval{max(i.from, other.from), min(i.to, other.to)}
}

func (i interval) length() clock { return max(0, i.to-i.from) }
