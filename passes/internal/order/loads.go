package order

import (
	"cmp"
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/ir/target"
)

// weighLoads gives each load its bytes and its time. A load of short rows fetches whole lines, unless an earlier one has. How
// often that is so is not known, so they count only as far as memory could still keep up: beyond that, all orders would look alike.
func (g *graph) weighLoads() {
	const usable = 85 // percent of memory's rate
	room, waste := 0, 0
	wasted := map[*node]int{}
	for _, n := range g.nodes {
		if n.kind == matrix {
			room += n.op.MMA.Cycles * loadRate * usable / 100 / g.Rates.SIMDs
		}
		walk(n.op, func(op *simt.Value) {
			if op.Code == simt.GlobalLoad || op.Code == simt.AsyncCopy {
				bytes := max(4, op.Type.Bits()/8) * g.WaveSize
				n.bytes += bytes
				wasted[n] += max(0, op.Rows*ir.LineBytes-bytes)
			}
		})
		room, waste = room-n.bytes, waste+wasted[n]
	}
	for n, bytes := range wasted {
		n.bytes += bytes * max(0, min(room, waste)) / max(waste, 1)
		n.occupancy += g.slots(n.bytes * g.Rates.SIMDs / loadRate)
	}
}

// spreadLoads starts each load and async copy once its registers or its slot are free, but no faster
// than memory serves them: a burst would fill the queue and stall the wave. Only a load that
// would then arrive too late goes sooner. Times may lie past the end of an iteration.
func (s *schedule) spreadLoads() {
	var loads []*node
	ready, total, lastStaged := map[*node]int{}, 0, never
	latency := s.scaled(s.slots(loadLatency), loadMargin) / s.waves
	start := 0
	for _, n := range s.nodes {
		start = min(start, s.times[n.index]-1)
	}
	for _, n := range s.nodes {
		if n.kind != load && n.kind != asyncCopy {
			continue
		}
		time := start
		if n.kind == load && len(n.users) > 0 && s.policy[cover] < 100 {
			time = max(start, s.times[n.index]-s.hidden(2*latency))
		}
		for _, pred := range n.awaits {
			switch {
			case pred.kind == load && slices.Contains(n.operands, pred):
				time = max(time, min(ready[pred]+latency, (ready[pred]+s.times[n.index])/2))
			case pred.kind == load || pred.kind == asyncCopy:
				time = max(time, ready[pred])
			default:
				time = max(time, s.times[pred.index]+1)
			}
		}
		if len(n.evicts) > 0 && n.evicts[0].kind == write { // see pairWrites
			time = max(time, lastStaged)
			lastStaged = time
		}
		loads, ready[n], total = append(loads, n), time, total+n.occupancy
	}
	slices.SortStableFunc(loads, func(a, b *node) int { return cmp.Compare(ready[a], ready[b]) })
	free := never
	for _, n := range loads {
		latest := s.nextUse(n) - latency
		switch {
		case n.kind == asyncCopy:
			latest = min(s.times[n.index], s.awaited(n)-latency)
		case len(n.users) > 0:
			latest = s.times[n.index] - latency
		}
		s.times[n.index] = max(ready[n], min(free, latest))
		free = max(free, s.times[n.index]) + s.scaled(n.occupancy, loadGap)*min(total, s.length)/max(total, 1)
	}
}

// isCounted reports whether waits count a node: each copy, or each group where the target has groups.
func (m *machine) isCounted(n *node) bool {
	return n.kind == asyncCopy && (n.op.Code == simt.CommitGroup || m.Fetches != target.ByLane)
}

// awaited returns the time of the wait that an async copy must complete by, in this iteration or the next.
func (s *schedule) awaited(n *node) int {
	since, at := int64(0), slices.Index(s.nodes, n)
	if !s.isCounted(n) { // its own group is still to end
		since--
	}
	for i := at + 1; i < at+len(s.nodes); i++ {
		switch next := s.nodes[i%len(s.nodes)]; {
		case s.isCounted(next):
			since++
		case next.kind == wait && next.op.Imm <= since:
			return s.times[next.index] + i/len(s.nodes)*s.length
		}
	}
	return math.MaxInt32
}

// wrapLoads moves the prefetches that are timed after an iteration's end to the start of the order,
// still before their first users. delayLoads must then change the loop to match.
func (s *schedule) wrapLoads() {
	for _, n := range s.order {
		if s.times[n.index] < s.length || !canDelay(n) {
			continue
		}
		s.delayed = append(s.delayed, n)
		s.issues[n.index] = s.times[n.index] - s.length
		for _, user := range n.becomes[0].users {
			s.issues[n.index] = min(s.issues[n.index], s.issues[user.index]-1)
		}
	}
	slices.SortStableFunc(s.order, s.byIssue)
}
