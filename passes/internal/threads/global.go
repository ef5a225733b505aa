package threads

import (
	"cmp"
	"math"
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
)

// A global access is cut into the widest vectors whose elements are neighbours in memory, aligned, and under
// one mask. Each vector's address is then split, so that little of it is computed again in a loop. For
// a[m, k] in a loop over k, with m₀ and k₀ the tile's origins and (i, j) a thread's place in it:
//
//	base      a + m₀ × stride     64 bits, the same for all threads
//	uniform   k₀ × size           the same for all threads, and all that changes in the loop
//	own       i × stride + j × size
//	constant  what tells the thread's vectors in one row apart

// access is a read or write of a tensor, element by element.
type access struct {
	*distributor
	op         *ir.Op
	frame      frame
	subscripts [][]*simt.Value // by dimension, then element
	masks      []*simt.Value
	skew       *simt.Value // bytes added to the next address, if not nil
}

func (d *distributor) newAccess(op *ir.Op) *access {
	a := &access{distributor: d, op: op, frame: frameOf(op.Layout)}
	for _, subscript := range edit.Subscripts(op) {
		a.subscripts = append(a.subscripts, d.tile(subscript).spread(a.frame))
	}
	a.masks = d.tile(op.Args[len(op.Args)-1]).spread(a.frame)
	return a
}

// adjacent reports whether elements lie side by side in memory, from a multiple of their number.
func (a *access) adjacent(run []int) bool {
	for dim, subscripts := range a.subscripts {
		first, inner := subscripts[run[0]], dim == a.op.Arg.Storage.Inner
		if inner && first.Align() < int64(len(run)) {
			return false
		}
		base, constant := a.SplitConstant(first)
		for i, element := range run {
			expected := constant
			if inner {
				expected += int64(i)
			}
			if otherBase, other := a.SplitConstant(subscripts[element]); otherBase != base || other != expected {
				return false
			}
		}
	}
	return true
}

func (a *access) maskedAlike(run []int) bool {
	return !slices.ContainsFunc(run, func(element int) bool { return a.masks[element] != a.masks[run[0]] })
}

// vectors groups the elements into the widest accesses that are sure to be aligned and masked as one.
func (a *access) vectors() [][]int {
	axis := a.op.Contiguity.Dense()
	run := a.op.Layout.Along(axis).Contiguous()
	for width := min(run&-run, a.op.Arg.Storage.Align); width > 1; width /= 2 {
		runs := a.frame.runs(axis, width)
		if !slices.ContainsFunc(runs, func(run []int) bool { return !a.adjacent(run) || !a.maskedAlike(run) }) {
			return runs
		}
	}
	return a.frame.runs(nil, 1)
}

// address is the operands of a global access.
type address struct {
	base, uniform, own, mask *simt.Value
	constant                 int64
}

// summand is one subscript with its stride in bytes.
type summand struct {
	index, stride *simt.Value
	tiled         bool
}

func (a *access) summands(element int) (list []summand) {
	arg, s := a.op.Arg, a.op.Arg.Storage
	bytes := func(elements *formula.Expr) *simt.Value {
		if arg.Type.Bits() < 8 {
			return a.host(formula.Binary(formula.Div, elements, formula.Int(2)), elem.I64)
		}
		return a.host(formula.Binary(formula.Mul, elements, formula.Int(arg.Type.Bits()/8)), elem.I64)
	}
	for dim, subscripts := range a.subscripts {
		index := subscripts[element]
		switch {
		case s.Packed && dim == s.Inner-1:
			list = append(list,
				summand{a.With(ir.Div, index, 16), a.Scale(bytes(s.Strides[dim]), 16), false},
				summand{a.With(ir.Rem, index, 16), a.Const(elem.I64, 16), false})
			continue
		case s.Packed && dim == s.Inner:
			list = append(list, summand{a.With(ir.Div, index, s.Align), a.Const(elem.I64, 16*16), false})
			index = a.With(ir.Rem, index, s.Align)
		}
		if dim == s.Inner && arg.Type.Bits() < 8 {
			list = append(list, summand{a.With(ir.Div, index, 2), a.Const(elem.I64, 1), false})
		} else {
			list = append(list, summand{index, bytes(s.Strides[dim]), s.Tiled[dim]})
		}
	}
	return list
}

// address splits an element's address three ways. A tile's origin goes into the 64-bit
// base; what moves with the loop is the same for all threads; the thread's own offset
// then never changes in the loop, and neither does a mask folded into it.
func (a *access) address(element int, mask *simt.Value) address {
	s, offsetType := a.op.Arg.Storage, elem.I32
	if s.Wide {
		offsetType = elem.I64
	}
	at := address{base: a.host(s.Address, elem.I64), uniform: a.Int(0), own: a.Const(offsetType, 0), mask: mask}
	add := func(to *simt.Value, index, stride *simt.Value) *simt.Value {
		return a.Add(to, a.Mul(a.Convert(index, to.Type.Elem), a.Convert(stride, to.Type.Elem)))
	}
	separable := true
	for dim, part := range a.summands(element) {
		shared, own := a.Partition(part.index, func(v *simt.Value) bool { return !v.Divergent })
		var whole *simt.Value
		switch {
		case part.tiled && len(a.op.Args[dim].Axes) == 0:
			at.base, own = add(at.base, part.index, part.stride), a.Int(0)
		case part.tiled, s.Wide && shared.NonNegative() && own.NonNegative():
			at.base = add(at.base, shared, part.stride)
		case shared.NonNegative() && own.NonNegative():
			at.uniform = add(at.uniform, shared, part.stride)
		case !s.Wide: // the sum may wrap on its way, but the thread's product still leaves the loop
			at.own, whole = add(at.own, shared, part.stride), part.index
		default:
			own = part.index
		}
		at.own = add(at.own, own, part.stride)
		varying, constant := a.SplitConstant(cmp.Or(whole, own))
		stride, isKnown := part.stride.Int()
		wraps := isKnown && int64(int32(constant*stride)) != constant*stride // so that a large negative one would pass for a small positive
		separable = separable && varying.NonNegative() && !wraps
	}
	if a.skew != nil {
		at.own = a.Add(at.own, a.skew)
	}
	if own, constant := a.SplitConstant(at.own); separable && constant > 0 && constant < 1<<20 {
		at.own, at.constant = own, constant
	}
	if a.Target.BufferAccess && !s.Wide {
		at.own, at.mask = a.Select(mask, at.own, a.Int(math.MinInt32)), a.Bool(true)
	}
	return at
}

func (a *access) load(at address, t simt.Type) *simt.Value {
	load := a.Emit(simt.GlobalLoad, t, at.constant, at.base, at.uniform, at.own, at.mask)
	if a.op.Arg.Access == ir.In {
		load.Flags = simt.ReadOnly
	}
	load.Rows = a.rows()
	return load
}

// rows estimates how many rows of the tensor one wave's access touches.
func (a *access) rows() int {
	rows := 1
	for dim, subscripts := range a.subscripts {
		if dim == a.op.Arg.Storage.Inner || a.op.Arg.Storage.Packed {
			continue
		}
		lanes := 1
		for _, axis := range a.op.Args[dim].Axes {
			for _, digit := range a.op.Layout.Along(axis) {
				if digit.Thread && digit.Place < a.Target.WaveSize {
					lanes *= min(digit.Size, a.Target.WaveSize/digit.Place)
				}
			}
		}
		_, own := a.Partition(subscripts[0], func(v *simt.Value) bool { return !v.Divergent })
		least, most := own.Range()
		rows *= int(min(int64(lanes), most-least+1))
	}
	return min(rows, a.Target.WaveSize)
}

// nibble selects the half of a byte that an index names.
func (d *distributor) nibble(pair, index *simt.Value) *simt.Value {
	return d.Select(d.With(ir.Eq, d.With(ir.Rem, index, 2), 0), d.Extract(pair, 0), d.Extract(pair, 1))
}

func (d *distributor) read(op *ir.Op) *tile {
	a, t := d.newAccess(op), emptyTile(op.Layout)
	loaded := map[address]*simt.Value{}
	vectors := a.vectors()
	for _, vector := range vectors {
		at := a.address(vector[0], a.masks[vector[0]])
		if loaded[at] == nil {
			loaded[at] = a.load(at, simt.Type{Elem: op.Type, Lanes: max(len(vector), 8/op.Type.Bits())})
		}
		if len(vector) < loaded[at].Type.Lanes {
			t.values[vector[0]] = d.nibble(loaded[at], a.subscripts[op.Arg.Storage.Inner][vector[0]])
		} else {
			t.unpack(d.Builder, vector, loaded[at])
		}
	}
	t.vectors = vectors
	return t
}

func (d *distributor) write(op *ir.Op) {
	a := d.newAccess(op)
	values, owner := d.tile(op.Args[len(op.Args)-2]).spread(a.frame), d.isOwner(op.Layout)
	vectors := a.vectors()
	if len(vectors[0])*op.Arg.Type.Bits() < 8 {
		a.writeHalfBytes(values, owner)
		return
	}
	for _, vector := range vectors {
		at := a.address(vector[0], d.And(a.masks[vector[0]], owner))
		d.Do(simt.GlobalStore, at.constant, at.base, at.uniform, at.own, at.mask, d.Pack(elementsAt(values, vector)))
	}
}
