package threads

import (
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// A workspace comes with any contents, and a launch to clear it would cost as much as a split saves. So an
// open tally holds its count plus a mark, and any other value means that it is closed. Whoever opens it
// first stores the mark, and whoever counts last stores 0, so that no mark outlives its launch.

// tallyMark was drawn at random. Other data pass for an open tally of up to n with a chance of n in 2⁶⁴.
const tallyMark = 0x7FA3C95E_B1D74E00

func (d *distributor) compareSwap(address, expected, next *simt.Value) *simt.Value {
	return d.Emit(simt.CompareSwap, simt.Of(elem.I64), 0, address, expected, next)
}

func (d *distributor) openTally(op *ir.Op) {
	address := d.Add(d.scalar(op.Args[0]), d.Convert(d.Mul(d.thread, d.scalar(op.Args[1])), elem.I64))
	d.When(d.Apply(ir.Lt, elem.Bool, d.thread, d.scalar(op.Args[2])), func() { d.open(address, int64(op.Bits)) }, nil)
}

// open needs no second try: a value changes only when another workgroup has opened the tally.
func (d *distributor) open(address *simt.Value, most int64) {
	mark, zero := d.Const(elem.I64, tallyMark), d.Const(elem.I64, 0)
	found := d.compareSwap(address, zero, mark)
	compare := func(code ir.Code, x, y *simt.Value) *simt.Value { return d.Apply(code, elem.Bool, x, y) }
	isClosed := compare(ir.Or, compare(ir.Lt, found, mark), compare(ir.Lt, d.Const(elem.I64, tallyMark+most), found))
	d.When(d.And(compare(ir.Ne, found, zero), isClosed), func() { d.compareSwap(address, found, mark) }, nil)
}

// count adds to a tally, and returns its value and its count before that.
func (d *distributor) count(address, amount *simt.Value, flags ir.Flags) (found, count *simt.Value) {
	found = d.Emit(simt.FetchAdd, simt.Of(elem.I64), 0, address, amount)
	found.Flags = flags
	return found, d.Convert(d.Apply(ir.Sub, elem.I64, found, d.Const(elem.I64, tallyMark)), elem.I32)
}

func (d *distributor) claim(op *ir.Op) {
	address, word := d.scalar(op.Args[1]), d.slotOffset(op)
	d.When(d.With(ir.Eq, d.thread, 0), func() {
		d.When(d.scalar(op.Args[2]), func() { d.open(address, simt.MaxSize) }, nil)
		_, count := d.count(address, d.Const(elem.I64, 1), 0)
		d.Do(simt.SharedStore, 0, word, count)
	}, nil)
}

func (d *distributor) closeTally(op *ir.Op) {
	last := d.Add(d.Const(elem.I64, tallyMark), d.Convert(d.scalar(op.Args[1]), elem.I64))
	d.When(d.With(ir.Eq, d.thread, 0), func() { d.compareSwap(d.scalar(op.Args[0]), last, d.Const(elem.I64, 0)) }, nil)
}

func (d *distributor) tally(op *ir.Op) *tile {
	address, amount, word := d.scalar(op.Args[1]), d.Convert(d.scalar(op.Args[2]), elem.I64), d.slotOffset(op)
	meet := func() {
		d.barrier()
		d.Last().Flags |= simt.OrdersDevice
	}
	meet()
	d.When(d.With(ir.Eq, d.thread, 0), func() {
		found, count := d.count(address, amount, simt.OrdersDevice)
		d.Do(simt.SharedStore, 0, word, count)
		isLast := d.Apply(ir.Eq, elem.Bool, count, d.scalar(op.Args[3]))
		d.When(isLast, func() { d.compareSwap(address, d.Add(found, amount), d.Const(elem.I64, 0)) }, nil)
	}, nil)
	meet()
	return scalarTile(d.Emit(simt.SharedLoad, simt.Of(elem.I32), 0, word))
}
