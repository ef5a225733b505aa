package order

import "slices"

// A policy treats all accesses of a kind alike. Where an iteration is short, the few around its barriers
// decide its time, so each is then tried a little earlier and later.

const (
	mostPolished = 200 // nodes
	polishRounds = 2
	goodShare    = 96 // percent of the time that the matrix cores are busy, which leaves too little to gain
)

// polish moves single accesses and barriers past a few matrix instructions, where that is faster and takes no more registers.
func (s *schedule) polish() {
	alone, _ := s.pace()
	if len(s.order) > mostPolished {
		return
	}
	for range polishRounds {
		for _, n := range slices.Clone(s.order) {
			if 100*alone*s.waves*measuredIterations >= goodShare*s.slotsTaken {
				return
			}
			if n.kind == matrix || n.kind == vector {
				continue
			}
			for _, distance := range []int{-1, 1, -3, 3} {
				s.tryMove(n, distance)
			}
		}
	}
}

func (s *schedule) tryMove(n *node, distance int) {
	before, from := s.order, slices.Index(s.order, n)
	to := s.reach(from, distance)
	if to == from {
		return
	}
	s.order = slices.Insert(slices.Delete(slices.Clone(before), from, from+1), to, n)
	if taken := s.estimate(s.order); taken < s.slotsTaken && s.peak() <= s.registers+s.excess {
		s.slotsTaken = taken
	} else {
		s.order = before
	}
}

// reach returns where the node at some place lands if it passes some matrix instructions, or its own place if it cannot.
func (s *schedule) reach(from, distance int) int {
	n, way := s.order[from], max(-1, min(distance, 1))
	for to := from + way; to >= 0 && to < len(s.order); to += way {
		other := s.order[to]
		if way < 0 && s.mustFollow(n, other) || way > 0 && s.mustFollow(other, n) {
			break
		}
		if other.kind == matrix {
			distance -= way
		}
		if distance == 0 {
			return to
		}
	}
	return from
}

func (s *schedule) mustFollow(n, earlier *node) bool {
	if slices.Contains(s.delayed, earlier) {
		return slices.Contains(earlier.becomes[0].users, n)
	}
	return slices.Contains(n.awaits, earlier)
}
