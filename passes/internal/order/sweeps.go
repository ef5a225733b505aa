package order

import (
	"math"
	"slices"

	"tilec/ir/simt"
)

// Two sweeps over the list give the nodes their times, each taking the nearest free slots of its unit.
// With one slot to a matrix instruction M, a latency of 2, reads r and scalings s:
//
//	slot      -2  -1  0   1   2   3   4
//	forward           M₀  M₁  M₂
//	                          s₀  s₁  s₂
//	backward  r₀  r₁  r₂

// never is the time of a node that nothing has constrained.
const never = math.MinInt32

// isEarly reports whether a node keeps the time that the forward sweep gives it.
func isEarly(n *node) bool {
	return n.kind == matrix || n.aside || n.follows && n.kind != read && n.kind != load && n.kind != asyncCopy
}

func usesShared(n *node) bool { return n.kind == read || n.kind == write || n.kind == shuffle }

// pace returns the time of the matrix instructions alone, and the time over which they must
// be spread for the work that the backward sweep will put between them.
func (s *schedule) pace() (alone, spread int) {
	vectors, shared := 0, 0
	for _, n := range s.list {
		switch {
		case n.kind == matrix:
			alone += n.occupancy
			vectors += n.port
		case n.kind == barrier:
			shared += s.hidden(s.slots(drainLatency))
		case usesShared(n):
			shared += s.held(n)
		}
		switch {
		case !n.feeds && isEarly(n):
			vectors += n.instructions
		case !n.follows:
			vectors += s.scaled(n.instructions, leading)
		}
	}
	return alone, max(alone, vectors, shared)
}

// forward times the matrix instructions and all that comes after one, each as early as it can be.
func (s *schedule) forward() {
	alone, spread := s.pace()
	asideTime, finishTime := s.asideTimes(spread), s.finishTimes(spread, alone/len(s.matrices))
	shared, pipeFree, done := &unit{}, 0, 0
	for _, n := range s.list {
		time := never
		if n.kind == matrix {
			time = pipeFree
		} else if n.aside {
			time = asideTime(n)
		}
		for _, pred := range n.preds {
			if s.times[pred.index] != never {
				time = max(time, s.times[pred.index]+s.latency(pred, n))
			}
		}
		switch {
		case time == never:
		case n.kind == matrix:
			time = s.vector.reserve(time, n.port, later)
			pipeFree = time + (done+n.occupancy)*spread/alone - done*spread/alone
			done += n.occupancy
		case usesShared(n):
			time = shared.reserve(time, s.held(n), later)
		case n.finishes():
			time = s.vector.reserve(finishTime(n, time), n.instructions, later)
		case isEarly(n):
			time = s.vector.reserve(time, n.instructions, later)
		}
		s.times[n.index] = time
		if isEarly(n) {
			s.length = max(s.length, pipeFree, time+1)
		}
	}
}

// finishTimes spaces out the instructions that finish results, such as the scaling of sums, so
// that each fits in the shadow of a matrix instruction.
func (s *schedule) finishTimes(length, widestGap int) func(n *node, ready int) int {
	total, last := 1, math.Inf(-1)
	for _, n := range s.list {
		if n.finishes() {
			total += n.instructions
		}
	}
	gap := min(float64(s.scaled(length, finishing))/float64(total), float64(widestGap))
	return func(n *node, ready int) int {
		last = max(last+gap*float64(n.instructions), float64(ready))
		return int(last)
	}
}

// asideTimes returns when arithmetic that nothing waits for should start: with the matrix
// instruction that shares its operand, or else evenly through the run.
func (s *schedule) asideTimes(length int) func(*node) int {
	total, done := 1, 0
	for _, n := range s.list {
		if n.aside {
			total += n.instructions + n.occupancy
		}
	}
	return func(n *node) int {
		time := done * length / total
		done += n.instructions
		for _, operand := range n.operands {
			if i := slices.IndexFunc(operand.users, func(user *node) bool { return user.kind == matrix }); i >= 0 {
				return s.times[operand.users[i].index]
			}
			if operand.kind == read {
				time = max(time, s.times[s.matrices[min(operand.position, len(s.matrices)-1)].index])
			}
		}
		return time
	}
}

// backward times what the early nodes and the next iteration wait for, each as late as it can be.
// A load gets the time by which its result is needed.
func (s *schedule) backward() {
	shared := &unit{}
	for _, n := range s.list {
		if isEarly(n) && usesShared(n) {
			shared.reserve(s.times[n.index], s.held(n), later)
		}
	}
	for _, n := range slices.Backward(s.list) {
		if isEarly(n) {
			continue
		}
		time := s.length - 1
		if n.kind == write {
			time = min(time-s.hidden(s.slots(drainLatency)), s.writeDeadline(n))
		}
		for _, succ := range n.succs {
			time = min(time, s.times[succ.index]-s.latency(n, succ))
		}
		if n.kind == read {
			time = min(time, s.nextUse(n)-s.hidden(s.slots(readLatency)))
		}
		switch {
		case usesShared(n):
			held := s.held(n)
			time = shared.reserve(time+max(held-1, 0), held, earlier)
		case n.kind == vector:
			held := s.scaled(n.instructions, leading)
			time = s.vector.reserve(time+max(held-1, 0), held, earlier)
		}
		s.times[n.index] = time
	}
	if s.policy[cover] >= 50 {
		s.pairReads()
	}
}

// writeDeadline brings a write forward, and with it the next load into its registers. That keeps such loads
// from the async copies that follow a barrier, and a scale's long address from the operands' writes.
func (s *schedule) writeDeadline(n *node) int {
	if n.op.Code != simt.SharedStore || n.follows {
		return math.MaxInt32
	}
	start, knob := 0, writeTime
	if n.op.Args[1].Type.Bits() <= 32 {
		knob = refillTime
	}
	for _, pred := range n.preds {
		if pred.kind == barrier {
			start = pred.position
		}
	}
	if due := start + s.scaled(n.position-start, knob); due < n.position {
		return s.times[s.matrices[due].index]
	}
	return math.MaxInt32
}

// nextUse returns when the next iteration first needs a node's result.
func (s *schedule) nextUse(n *node) int {
	first := math.MaxInt32
	for _, next := range n.becomes {
		for _, user := range next.users {
			first = min(first, s.length+max(s.times[user.index], 0))
		}
	}
	return first
}
