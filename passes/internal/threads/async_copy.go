package threads

import (
	"tilec/ir"
	"tilec/ir/simt"
	"tilec/ir/target"
)

// copyCounts counts a thread's async copies, for a target that waits by their number.
type copyCounts struct{ sinceCommit, inGroup int64 }

func (d *distributor) asyncCopy(op *ir.Op) {
	a, buffer := d.newAccess(op), op.Buffer
	slot := d.slotAt(buffer, d.scalar(op.Args[len(op.Args)-2]))
	d.When(d.isOwner(op.Layout), func() {
		vectors := d.vectorsOf(buffer, a.frame)
		if buffer.CopyWidth > 0 && len(buffer.Axes) > 0 { // a thread may hold more neighbours than one copy can move
			vectors = d.accessesOf(buffer, a.frame, op.Layout, a.frame.runs(buffer.Axes[0], buffer.CopyWidth))
		}
		for _, vector := range vectors {
			first := vector.elements[0]
			if buffer.Ring == nil && !a.maskedAlike(vector.elements) {
				panic("the edge of " + buffer.Name + " cuts an async copy")
			}
			to := d.sharedOffset(buffer, slot, op.Layout, vector)
			if d.Target.Fetches == target.ByWave {
				to = d.Add(slot, a.sideBySide(first))
			}
			at := a.address(first, a.masks[first])
			d.Emit(simt.AsyncCopy, simt.Type{Elem: buffer.Type, Lanes: len(vector.elements)}, at.constant, at.base, at.uniform, at.own,
				at.mask, to).Rows = a.rows()
			d.sinceCommit++
		}
	}, nil)
}

// sideBySide returns where a wave's vectors begin in their slot. Since a lane cannot choose
// where its vector goes, it swizzles where it reads instead.
func (a *access) sideBySide(element int) *simt.Value {
	buffer, size := a.op.Buffer, a.Target.WaveSize
	place := func(thread *simt.Value) *simt.Value {
		var coordinates []*simt.Value
		for _, axis := range buffer.Axes {
			coordinates = append(coordinates, a.With(ir.Add, a.partOf(thread, a.op.Layout.Along(axis)), a.frame.offset(element, axis)))
		}
		return a.elementOffset(buffer, coordinates)
	}
	own := place(a.thread)
	a.skew = a.Add(a.swizzled(buffer, own, a.With(ir.Rem, own, buffer.Pitch())), a.Scale(a.With(ir.Rem, own, buffer.Pitch()), -1))
	return place(a.With(ir.Mul, a.Uniform(a.With(ir.Div, a.thread, size)), size))
}

func (d *distributor) commitGroup() {
	d.copyCounts = copyCounts{inGroup: d.sinceCommit}
	if d.Target.Fetches != target.ByWave {
		d.Do(simt.CommitGroup, 0)
	}
}

// waitGroup waits for all but the latest commit groups. A target without groups counts their copies instead.
func (d *distributor) waitGroup(op *ir.Op) {
	later := int64(op.Bits)
	if d.Target.Fetches == target.ByWave {
		later *= d.inGroup
	}
	if last := d.Last(); last == nil || last.Code != simt.WaitGroup || last.Imm > later {
		d.Do(simt.WaitGroup, later)
	}
}
