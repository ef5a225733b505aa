package order

import (
	"slices"

	"tilec/ir/simt"
)

// after adds an edge, unless pred is nil or comes from before the run.
func (n *node) after(pred *node) {
	if pred != nil && pred.kind != input {
		n.preds, pred.succs = append(n.preds, pred), append(pred.succs, n)
	}
}

// keepMemoryOrder adds the edges between accesses to memory:
//
//   - Nothing crosses a barrier, except loads of what the kernel never writes.
//   - Between two barriers, accesses to LDS are free, since the barriers pass parts any that
//     conflict. Only a thread's accesses to one address keep their order.
//   - Async copies and their waits keep their order, since a wait counts async copies. No access to
//     LDS goes ahead of a wait.
//   - No store to global memory passes another, or a load that could see it.
func (g *graph) keepMemoryOrder() {
	var lastBarrier, lastWait, lastCounted, lastStore *node
	var sinceBarrier, sinceStore []*node
	byBase := map[*simt.Value][]sharedRange{}
	for _, n := range g.nodes {
		if n.kind == matrix || n.kind == vector || n.kind == shuffle || isReadOnly(n.op) {
			continue
		}
		n.after(lastBarrier)
		switch n.kind {
		case barrier:
			for _, earlier := range sinceBarrier {
				n.after(earlier)
			}
			lastBarrier, sinceBarrier = n, nil
			clear(byBase)
			continue
		case read, write:
			n.after(lastWait)
			keepAddressOrder(n, byBase)
		case wait:
			n.after(lastCounted)
			lastCounted, lastWait = n, n
		case asyncCopy:
			n.after(lastCounted)
			n.after(lastStore)
			lastCounted, sinceStore = n, append(sinceStore, n)
		case load:
			n.after(lastStore)
			sinceStore = append(sinceStore, n)
		default:
			for _, earlier := range append(sinceStore, lastStore) {
				n.after(earlier)
			}
			lastStore, sinceStore = n, nil
		}
		sinceBarrier = append(sinceBarrier, n)
	}
}

func isReadOnly(op *simt.Value) bool {
	return op.Code == simt.GlobalLoad && op.Flags&simt.ReadOnly != 0
}

// sharedRange is the bytes that a node touches, counted from a base that may differ by thread.
type sharedRange struct {
	by       *node
	from, to int64
}

func bytesOf(op *simt.Value) (base *simt.Value, r sharedRange) {
	t := op.Type
	if op.Code == simt.SharedStore {
		t = op.Args[1].Type
	}
	base, r.from = op.Args[0].Offset()
	r.to = r.from + int64(t.Bits()+7)/8
	return base, r
}

func (r sharedRange) overlaps(other sharedRange) bool { return r.from < other.to && other.from < r.to }

func keepAddressOrder(n *node, byBase map[*simt.Value][]sharedRange) {
	walk(n.op, func(op *simt.Value) {
		if !readsShared(op) && op.Code != simt.SharedStore {
			return
		}
		base, own := bytesOf(op)
		for _, other := range byBase[base] {
			if other.by != n && (n.kind == write || other.by.kind == write) && own.overlaps(other) {
				n.after(other.by)
			}
		}
		own.by = n
		byBase[base] = append(byBase[base], own)
	})
}

// keepRegisters puts a prefetch after the users of the value that it replaces. Before them it
// would need registers of its own, and a copy that waits for it at the end of the iteration.
func (g *graph) keepRegisters() {
	for _, n := range g.nodes {
		old := g.of[n.op.Replaces]
		if old == nil {
			continue
		}
		n.evicts = old.users
		// An unrolled loop needs no copy, so a scale can be on its way for one more register.
		if n.kind == load && n.registers == 1 && !slices.Contains(n.becomes, old) {
			n.evicts = old.users[:min(1, len(old.users))]
		}
		// Nor does it for what is unpacked all through an iteration, which would otherwise have no time to arrive.
		isUnpacked := !slices.ContainsFunc(old.users, func(user *node) bool { return user.kind != vector || user.follows })
		if n.kind == load && isUnpacked && !slices.Contains(n.becomes, old) {
			n.evicts = nil
			for _, next := range n.becomes {
				n.evicts = append(n.evicts, next.users...)
			}
		}
	}
	// No edge may close a cycle, so leave out the users that come after the node anyway.
	evictedBy, reachedFrom := make([][]*node, g.count), make([]*node, g.count)
	var reach func(root *node, from ...*node)
	reach = func(root *node, from ...*node) {
		for _, n := range from {
			if reachedFrom[n.index] != root {
				reachedFrom[n.index] = root
				reach(root, n.succs...)
				reach(root, evictedBy[n.index]...)
			}
		}
	}
	for _, n := range g.nodes {
		if len(n.evicts) == 0 {
			continue
		}
		reach(n, n)
		n.evicts = slices.DeleteFunc(slices.Clone(n.evicts), func(user *node) bool { return reachedFrom[user.index] == n })
		for _, user := range n.evicts {
			evictedBy[user.index] = append(evictedBy[user.index], n)
		}
	}
	for _, n := range g.nodes {
		n.awaits = slices.Concat(n.preds, n.evicts)
	}
}
