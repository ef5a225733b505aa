package order

import "math"

// Iterations that an estimate runs before it measures, and that it measures.
const (
	warmIterations     = 2
	measuredIterations = 3
)

// parked is the clock of a wave at a barrier.
const parked = math.MaxInt32

// wave is one of those that share a SIMD.
type wave struct {
	next       int   // of the steps
	clock      int   // when it can issue again, as far as is known
	done       []int // when each step's latest result arrives
	drained    int   // when its accesses to LDS have finished
	copiesDone []int // when each of its async copies, or groups of them, completes
}

// simd runs an order over and over in each of its waves, to see how long an iteration takes. The
// compute unit's other SIMDs are taken to do the same, which the nodes' occupancies allow for.
type simd struct {
	*graph
	waves                       []wave
	pipe, vector, shared, cache int   // when each unit comes free
	accesses                    []int // when each access to LDS is done
	starts                      []int // when the cache took each load
	requests                    []request
	completed, inFlight         int // how many of those are done, and the bytes of the rest
}

// request is one wave's load or async copy, or a part of one.
type request struct{ done, bytes int }

// estimate returns the slots that some iterations take in an order.
func (g *graph) estimate(order []*node) int {
	s, steps := &simd{graph: g, waves: make([]wave, g.waves)}, g.expand(order)
	for i := range s.waves {
		s.waves[i].done = make([]int, len(steps))
	}
	perIteration := len(g.matrices) * len(s.waves)
	for products, start := 0, 0; ; {
		w := &s.waves[0] // the oldest wins a tie
		for i := range s.waves {
			if s.waves[i].clock < w.clock {
				w = &s.waves[i]
			}
		}
		now, next := w.clock, &steps[w.next]
		if w.clock = s.ready(w, next); w.clock > now {
			continue
		}
		s.issue(w, next, now)
		if w.next++; w.next == len(steps) {
			w.next = 0
		}
		if next.kind != matrix {
			continue
		}
		switch products {
		case warmIterations * perIteration:
			start = now
		case (warmIterations + measuredIterations) * perIteration:
			return now - start
		}
		products++
	}
}

// ready returns when a wave can issue a step.
func (s *simd) ready(w *wave, next *step) int {
	time := w.clock
	for _, earlier := range next.after {
		if earlier != none {
			time = max(time, w.done[earlier])
		}
	}
	switch next.kind {
	case vector:
		return max(time, s.vector)
	case matrix:
		return max(time, s.pipe, s.vector)
	case read, write, shuffle:
		return max(time, allBut(s.accesses, sharedQueue-1))
	case load, asyncCopy:
		return max(time, allBut(s.starts, loadQueue-1))
	case wait:
		return max(time, allBut(w.copiesDone, int(next.node.op.Imm)))
	case barrier:
		return max(time, w.drained)
	}
	return time
}

// allBut returns when all but the last few of some events have happened.
func allBut(times []int, few int) int {
	if len(times) <= few {
		return 0
	}
	return times[len(times)-1-few]
}

func (s *simd) issue(w *wave, next *step, now int) {
	n, done := next.node, now
	w.clock = now + 1
	switch next.kind {
	case vector:
		s.vector = now + 1
	case matrix:
		s.pipe, s.vector = now+n.occupancy, now+n.port
		done = s.pipe + s.slots(operandLatency)
	case read, write, shuffle:
		s.shared = max(s.shared, now) + n.occupancy
		done = s.shared + s.slots(idleSharedLatency)
		s.accesses, w.drained = append(s.accesses, done), done
		if n.kind == write { // its data leaves a register at a time
			w.clock += n.occupancy / 2
		}
	case load, asyncCopy:
		done = s.request(n, now)
		if s.isCounted(n) {
			w.copiesDone = append(w.copiesDone, done)
		}
	case barrier:
		s.arrive(w, now)
	default:
	}
	w.done[w.next] = done
}

// arrive parks a wave until all of its workgroup have come.
func (s *simd) arrive(w *wave, now int) {
	w.clock = parked
	for first := 0; first < len(s.waves); first += s.together {
		group, all := s.waves[first:min(first+s.together, len(s.waves))], true
		for i := range group {
			all = all && group[i].clock == parked
		}
		for i := range group {
			if all {
				group[i].clock = now + 1 + s.slots(barrierLatency)
			}
		}
	}
}

// request starts a load once the cache has room for it, and returns when it is done.
func (s *simd) request(n *node, now int) int {
	const widestAccess = 16
	latency, start := s.slots(loadLatency), 0
	// A load of many lines need not wait until there is room for those of all SIMDs.
	parts := max(1, n.bytes/(widestAccess*s.WaveSize))
	bytes := n.bytes / parts * s.Rates.SIMDs
	for range parts {
		start = max(now, s.cache)
		s.inFlight += bytes
		for ; s.inFlight > bytesInFlight && s.completed < len(s.requests); s.completed++ {
			oldest := s.requests[s.completed]
			start = max(start, oldest.done)
			s.inFlight -= oldest.bytes
		}
		s.cache = start + s.slots(bytes/cacheRate)
		s.requests = append(s.requests, request{s.cache + latency, bytes})
	}
	s.starts = append(s.starts, start)
	return s.cache + latency
}
