package tiles

import (
	"cmp"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// Shared memory is allocated first fit. Each buffer lives from its first access to its last, and through
// any loop that uses what was stored before it. One that is filled asynchronously lives throughout. The
// buffers are placed one by one, the most aligned first, each at the lowest offset that is free for its lifetime:
//
//	a          16 KiB, in the loop      at 0
//	b          16 KiB, in the loop      at 16 KiB
//	exchange    8 KiB, after the loop   at 0
//
// The rings' mbarriers follow the last buffer.

// lifetime is the part of the kernel, in operations, over which a buffer holds data.
type lifetime struct {
	buffer      *ir.Buffer
	first, last int
	span        diag.Span
}

func (l *lifetime) end() int { return l.buffer.Offset + l.buffer.Slots*l.buffer.SlotBytes() }

// buffersOf lists the buffers that an operation touches.
func buffersOf(op *ir.Op) (buffers []*ir.Buffer) {
	if op.Buffer != nil {
		return []*ir.Buffer{op.Buffer.Memory()}
	}
	for _, arg := range op.Args {
		if isInPlace(arg) {
			buffers = append(buffers, arg.Buffer.Memory())
		}
	}
	return buffers
}

func isInPlace(op *ir.Op) bool {
	return op.Flags&ir.InPlace != 0
}

func lifetimes(body *ir.Block) []*lifetime {
	var all []*lifetime
	of, position := map[*ir.Buffer]*lifetime{}, 0
	var visit func(block *ir.Block)
	visit = func(block *ir.Block) {
		for _, op := range block.Ops {
			position++
			for _, buffer := range buffersOf(op) {
				if of[buffer] == nil {
					of[buffer] = &lifetime{buffer: buffer, first: position, span: op.Span}
					all = append(all, of[buffer])
				}
				of[buffer].last = position
			}
			if start := position; op.Body != nil {
				visit(op.Body)
				for _, l := range all { // what a loop uses but did not make must last through it
					if op.Code == ir.Loop && l.first < start && l.last > start {
						l.last = position
					}
				}
			}
		}
	}
	visit(body)
	// A reduction's few bytes are not worth the barrier that reusing them takes.
	const fewBytes, fewBuffers = 256, 16
	keepsApart := len(all) <= fewBuffers && !slices.ContainsFunc(all, func(l *lifetime) bool { return l.buffer.Bytes() > fewBytes })
	shares := edit.Find(body, ir.ShareStore) // which other workgroups fill, at any time
	for _, l := range all {
		if keepsApart {
			l.last = position
		}
		if l.buffer.IsAsynchronous() || len(shares) > 0 && l.buffer == shares[0].Buffer {
			l.first, l.last = 0, position
		}
	}
	return all
}

// Allocate gives each buffer its place in shared memory; those that never hold data together share one.
func Allocate(u *Unit) error {
	all := lifetimes(u.Code.Body)
	slices.SortStableFunc(all, func(a, b *lifetime) int { return cmp.Compare(b.buffer.Alignment(), a.buffer.Alignment()) })
	var highest *lifetime
	for i, l := range all {
		for moved := true; moved; {
			moved = false
			for _, other := range all[:i] {
				liveTogether := l.first <= other.last && other.first <= l.last
				if liveTogether && l.buffer.Offset < other.end() && other.buffer.Offset < l.end() {
					l.buffer.Offset, moved = other.end(), true
				}
			}
		}
		if l.end() > u.SharedBytes {
			u.SharedBytes, highest = l.end(), l
		}
	}
	var rings []*ir.Ring
	u.Code.Body.Walk(func(op *ir.Op) {
		if op.Buffer != nil {
			op.Buffer.Offset = op.Buffer.Memory().Offset
		}
		if op.Ring != nil && !slices.Contains(rings, op.Ring) {
			rings = append(rings, op.Ring)
		}
	})
	for _, ring := range rings {
		const mbarrierBytes = 8
		ring.Offset = u.SharedBytes
		u.SharedBytes += 2 * mbarrierBytes * ring.Slots
	}
	if len(rings) > 0 { // a dependent launch starts early, and must not then fit more workgroups on a unit
		u.SharedBytes = max(u.SharedBytes, u.Target.SharedBytes/(u.Step.Resident+1)+ir.LineBytes)
	}
	if u.SharedBytes > u.Target.SharedBytes {
		return diag.Errorf(highest.span, "this kernel needs %d bytes of LDS; %s has %d", u.SharedBytes, u.Target.Name, u.Target.SharedBytes).
			Notef("this value takes %d of them to pass between threads", highest.end()-highest.buffer.Offset).
			Helpf("use a smaller block")
	}
	return nil
}
