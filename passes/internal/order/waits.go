package order

import (
	"cmp"
	"slices"

	"tilec/ir/simt"
)

// Results of memory instructions return in order, and a wait says how many may still be under
// way. So if two are issued in the reverse of the order of their use, one wait serves both.

// pairReads issues each two reads between the same barriers together, and in reverse.
func (s *schedule) pairReads() {
	reads := slices.DeleteFunc(slices.Clone(s.list), func(n *node) bool { return n.kind != read })
	slices.SortStableFunc(reads, func(a, b *node) int { return cmp.Compare(s.times[a.index], s.times[b.index]) })
	for len(reads) > 1 {
		if slices.Equal(reads[0].preds, reads[1].preds) {
			s.times[reads[1].index] = s.times[reads[0].index]
			s.times[reads[0].index]++
			reads = reads[1:]
		}
		reads = reads[1:]
	}
}

// pairWrites swaps each two neighbouring writes to LDS. The loads that they wait for keep
// their order, which is also that of the first loads, before the loop.
func pairWrites(ops []*simt.Value) {
	for i := 1; i < len(ops); i++ {
		if ops[i-1].Code != simt.SharedStore || ops[i].Code != simt.SharedStore {
			continue
		}
		_, first := bytesOf(ops[i-1])
		if _, second := bytesOf(ops[i]); !first.overlaps(second) {
			ops[i-1], ops[i] = ops[i], ops[i-1]
			i++
		}
	}
}

// allowForLoads lets each wait leave in flight the loads that follow the last async copy that it is for,
// as one counter covers both.
func (s *schedule) allowForLoads() {
	start := 0
	for i, n := range s.order {
		if n.kind == wait {
			n.op.Imm += int64(keptLoads(afterAwaitedCopies(s.order[start:i], n.op.Imm)))
			start = i
		}
	}
}

// afterAwaitedCopies returns the end of some nodes that has at most so many async copies. If it must cut,
// that is at a matrix instruction, whose fences keep LLVM from moving a load ahead of the copy before it.
func afterAwaitedCopies(nodes []*node, unawaited int64) []*node {
	cut := len(nodes)
	for i, n := range slices.Backward(nodes) {
		if n.kind == matrix {
			cut = i
		}
		walk(n.op, func(op *simt.Value) {
			if op.Code == simt.AsyncCopy {
				unawaited--
			}
		})
		if unawaited < 0 {
			return nodes[cut:]
		}
	}
	return nodes
}

// keptLoads counts the loads that LLVM keeps: it drops unused ones, and may join those that differ by a constant.
func keptLoads(nodes []*node) int {
	loads := map[[3]*simt.Value]bool{}
	for _, n := range nodes {
		isUsed := len(n.users) > 0 || slices.ContainsFunc(n.becomes, func(next *node) bool { return len(next.users) > 0 })
		if n.kind == load && isUsed && n.op.Args[3].Is(1) {
			own, _ := n.op.Args[2].Offset()
			loads[[3]*simt.Value{n.op.Args[0], n.op.Args[1], own}] = true
		}
	}
	return len(loads)
}

// matchFirstLoads puts the loads just before a loop in the order of those that replace them in
// it. A wait in the loop has one count for every iteration, so it would otherwise be too strict for most.
func matchFirstLoads(before []*simt.Value, loop *simt.Value) []*simt.Value {
	start := len(before)
	for start > 0 && isReadOnly(before[start-1]) {
		start--
	}
	loads, place := before[start:], map[*simt.Value]int{}
	for _, carried := range loop.Carried {
		if slices.Contains(loads, carried.Args[0]) {
			place[carried.Args[0]] = 1 + slices.Index(loop.Body.Ops, carried.Args[1])
		}
	}
	byPlace := func(a, b *simt.Value) int { return cmp.Compare(place[a], place[b]) }
	used := slices.DeleteFunc(slices.Clone(loads), func(op *simt.Value) bool { return place[op] == 0 })
	if slices.IsSortedFunc(used, byPlace) || dependOnEachOther(loads) {
		return before
	}
	ops := slices.Clone(before[:start])
	for _, op := range slices.SortedStableFunc(slices.Values(loads), byPlace) {
		ops = append(ops, op, marker(simt.OrderFence, 0))
	}
	return ops
}

func dependOnEachOther(ops []*simt.Value) (found bool) {
	seen := map[*simt.Value]bool{}
	for _, op := range ops {
		for _, arg := range op.Args {
			eachPlaced(arg, seen, func(v *simt.Value) { found = found || slices.Contains(ops, v) })
		}
	}
	return found
}
