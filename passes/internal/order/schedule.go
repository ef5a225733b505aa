package order

import (
	"cmp"
	"slices"

	"tilec/ir/simt"
)

// schedule gives each node of a graph the slot in which it issues.
type schedule struct {
	*graph
	policy policy
	list   []*node // by priority, each after its preds
	times  []int   // by the nodes' indices
	length int     // of the run
	vector *unit

	issues     []int // the times, put off where a node would pass one that it must follow
	order      []*node
	delayed    []*node // loads that the order has at the start of the next iteration
	excess     int     // registers beyond the budget
	slotsTaken int     // by estimate
}

func (g *graph) scheduleBy(list []*node, p policy) *schedule {
	s := &schedule{graph: g, policy: p, list: list, times: make([]int, g.count), vector: &unit{}}
	s.forward()
	s.backward()
	s.spreadLoads()
	s.sort()
	s.wrapLoads()
	s.excess = max(0, s.peak()-g.registers)
	s.slotsTaken = g.estimate(s.order)
	return s
}

// byDemand lists the nodes as the matrix instructions need them. What only finishes a
// result comes as soon as it can, since it frees registers.
func (g *graph) byDemand() []*node {
	list, listed := make([]*node, 0, len(g.nodes)), make(map[*node]bool, len(g.nodes))
	var need func(*node)
	need = func(n *node) {
		if listed[n] {
			return
		}
		listed[n] = true
		for _, pred := range n.awaits {
			need(pred)
		}
		list = append(list, n)
	}
	isAwaited := func(n *node) bool { return !listed[n] && (n.follows || n.kind == matrix) }
	finished := 0
	for _, root := range slices.Concat(g.matrices, g.nodes) {
		need(root)
		for ; finished < len(list); finished++ {
			for _, user := range list[finished].users {
				if user.finishes() && !slices.ContainsFunc(user.operands, isAwaited) {
					need(user)
				}
			}
		}
	}
	return list
}

// hidden is the part of a time that the schedule tries to fill with other work.
func (s *schedule) hidden(slots int) int { return s.scaled(slots, cover) }

func (s *schedule) scaled(slots, knob int) int { return (slots*s.policy[knob] + 50) / 100 }

// held is how long a node keeps others from LDS.
func (s *schedule) held(n *node) int {
	if n.kind == write {
		return s.hidden(s.scaled(n.occupancy, writeGap))
	}
	return min(s.hidden(n.occupancy), n.occupancy)
}

// latency is the least time from the issue of a node to that of a later one.
func (s *schedule) latency(from, to *node) int {
	switch isUsed := slices.Contains(to.operands, from); {
	case from.kind == matrix && to.kind == matrix && !s.multiplies(to, from):
		return 0
	case from.kind == matrix:
		return 1 + s.hidden(s.slots(max(resultLatency, resultDistance*from.op.MMA.Cycles)))
	case from.kind == vector && to.kind == matrix:
		return from.instructions + s.slots(operandLatency)
	case from.kind == vector:
		return from.instructions
	case from.kind == shuffle:
		return s.hidden(s.slots(shuffleLatency))
	case from.kind == read && isUsed:
		return s.hidden(s.slots(readLatency))
	case (from.kind == read || from.kind == write) && to.kind == barrier:
		return s.hidden(s.slots(drainLatency))
	}
	return 0
}

// multiplies reports whether a matrix instruction takes a result as a factor, not as its sum.
func (s *schedule) multiplies(n, result *node) bool {
	return slices.Contains(s.sources[n.op.Args[0]], result) || slices.Contains(s.sources[n.op.Args[1]], result)
}

// sort orders the nodes by time, each after those that it must follow.
func (s *schedule) sort() {
	s.issues = slices.Clone(s.times)
	for _, n := range s.list {
		for _, pred := range n.awaits {
			s.issues[n.index] = max(s.issues[n.index], s.issues[pred.index])
		}
	}
	s.order = slices.Clone(s.list)
	slices.SortStableFunc(s.order, s.byIssue)
}

func (s *schedule) byIssue(a, b *node) int { return cmp.Compare(s.issues[a.index], s.issues[b.index]) }

// pinned lists the operations in order, with fences that hold it where they can.
func (s *schedule) pinned() (ops []*simt.Value) {
	for _, n := range s.order {
		if n.kind == matrix && s.KeepsOrder {
			ops = append(ops, marker(simt.OrderFence, 0), n.op, marker(simt.OrderFence, 0))
		} else {
			ops = append(ops, n.op)
		}
	}
	return ops
}
