package order

import "slices"

// An estimate plays instructions, not nodes. Expanding an order into them adds what LLVM will: each wait
// for memory takes a slot of its own, and a node's arithmetic is so many instructions that others can pass.
//
//	nodes  r₀ r₁ M(r₁) M(r₀) w
//	steps  r₀ r₁ wait M M w       one wait serves both, since results return in order

// Scalar instructions that LLVM adds.
const (
	copySetup = 2 // give an async copy its place in LDS
	loopTest  = 3
)

// step is one instruction. Its kind is input if it takes a wave's slot and nothing else.
type step struct {
	kind  kind
	node  *node
	after [2]int32 // the steps whose results it waits for, or none
}

const none = -1

// counterOf returns which of a wave's two counters tells that a result has arrived, or none.
func counterOf(n *node) int {
	switch n.kind {
	case read, shuffle:
		return 0
	case load:
		return 1
	}
	return none
}

// expand lists the instructions of an order.
func (g *graph) expand(order []*node) []step {
	// A result is known by its node's place in two rounds of the order, and only the second is listed.
	type origin struct{ counter, place int }
	origins, awaited := make([]origin, g.count), [2]int{}
	steps, ends := make([]step, 0, 2*len(order)), make([]int32, len(order))
	// Where there are async copies, copySetup stands for the scalar arithmetic, most of which is theirs.
	copies := slices.ContainsFunc(order, func(n *node) bool { return n.kind == asyncCopy })
	for i := range 2 * len(order) {
		n, place := order[i%len(order)], i+1
		arrivals, sum := [2]int32{none, none}, 0
		for _, operand := range n.operands {
			switch from := origins[operand.index]; {
			case from.place == 0:
			case from.counter != none && from.place > awaited[from.counter]:
				awaited[from.counter], arrivals[from.counter] = from.place, int32((from.place-1)%len(order))
			case operand.kind == matrix && n.kind != matrix: // a sum goes on without a pause
				sum = max(sum, from.place)
			}
		}
		if n.kind == barrier {
			awaited[0] = place
		}
		origins[n.index] = origin{counterOf(n), place}
		for _, next := range n.becomes {
			origins[next.index] = origins[n.index]
		}
		if i < len(order) {
			continue
		}
		if arrivals != [2]int32{none, none} {
			steps = append(steps, step{input, n, arrivals})
		}
		if !copies {
			steps = append(steps, slices.Repeat([]step{{input, n, [2]int32{none, none}}}, n.scalars)...)
		}
		first := len(steps)
		steps = n.appendSteps(steps)
		if sum > 0 && first < len(steps) {
			steps[first].after[0] = int32((sum - 1) % len(order))
		}
		ends[i-len(order)] = int32(len(steps) - 1)
	}
	for i := range steps {
		for side, at := range steps[i].after {
			if at != none {
				steps[i].after[side] = ends[at]
			}
		}
	}
	for range loopTest {
		steps = append(steps, step{input, nil, [2]int32{none, none}})
	}
	return steps
}

func (n *node) appendSteps(steps []step) []step {
	add := func(k kind, count int) {
		for range count {
			steps = append(steps, step{k, n, [2]int32{none, none}})
		}
	}
	add(vector, n.instructions)
	if n.kind == asyncCopy {
		add(input, copySetup)
	}
	if n.kind != vector {
		add(n.kind, 1)
	}
	return steps
}
