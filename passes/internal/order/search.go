package order

import "tilec/ir/simt"

// A policy holds the percentages by which a schedule scales the machine's times.
type policy [knobs]int

const (
	cover      = iota // of each latency that is hidden; less takes fewer registers
	leading           // of their time that vector instructions get before a write or a product; less bunches them
	finishing         // of the even spacing between the instructions that finish a product's results
	loadGap           // of the time between loads that memory can keep up with
	loadMargin        // of a load's latency that it must be ahead of its use
	writeGap          // of the time between writes that LDS can keep up with
	writeTime         // of the way from its barrier to its listed place by which a write of what was loaded is done
	refillTime        // likewise, for a single word
	knobs
)

// settings lists the values of each knob, the usual one first.
var settings = [knobs][]int{
	cover:      {100, 125, 85, 70, 55, 40, 20, 0},
	leading:    {100, 130, 170, 60, 35, 15},
	finishing:  {100, 60, 0},
	loadGap:    {100, 70, 30},
	loadMargin: {120, 170},
	writeTime:  {100, 75, 50, 30},
	refillTime: {50, 100, 25},
	writeGap:   {100, 120, 140},
}

// mostSearched is the size of graph, in nodes, beyond which the first policy that fits is taken.
const mostSearched = 1500

// schedule returns the fastest order of a run that it finds within the registers, or else the
// leanest. It turns one knob after another, and keeps each change for the better. Unless
// search is set, it stops at the first order that fits.
func (o *orderer) schedule(ops []*simt.Value, at place, search bool) *schedule {
	g := o.newGraph(ops, at)
	list := g.byDemand()
	var usual policy
	for knob, values := range settings {
		usual[knob] = values[0]
	}
	best := g.scheduleBy(list, usual)
	search = search && len(list) <= mostSearched
	for knob, values := range settings {
		for _, value := range values[1:] {
			if !search && best.excess == 0 {
				return best
			}
			p := best.policy
			p[knob] = value
			if s := g.scheduleBy(list, p); s.beats(best) {
				best = s
			}
		}
	}
	return best
}

// noise is the inverse of the least gain that is worth leaving the usual policy for.
const noise = 200

// beats reports whether a schedule needs fewer registers beyond the budget, or is clearly faster.
func (s *schedule) beats(other *schedule) bool {
	if s.excess != other.excess {
		return s.excess < other.excess
	}
	return s.slotsTaken < other.slotsTaken-other.slotsTaken/noise
}
