package tiles

import (
	"cmp"
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// A load that the plan gave a buffer becomes a copy into that buffer, and a read of it. Both use
// slot 0 until Specialize assigns the slots. The copy takes one of two forms:
//
//	TMA           moves boxes, each from the subscripts' values at its first row
//	async copies  are started by threads, and move only the indices that the buffer keeps

// copied emits the copy for a load, and returns the shared load or gather that reads it back.
func (t *tiler) copied(load *ir.Op, subscripts []*ir.Op) *ir.Op {
	buffer := load.Buffer
	switch {
	case buffer.View:
	case t.Step.Windows[buffer.Name] != nil:
		t.windowLoad(load, subscripts)
	case buffer.Fill == ir.ByTMA:
		t.tmaLoads(load, subscripts)
	default:
		t.asyncCopy(load, subscripts)
	}
	if !buffer.Hardware {
		return t.gather(buffer)
	}
	// A view is cleared along with its host, before any product's result holds registers.
	for _, dot := range t.dots {
		for _, operand := range dot.Args[:2] {
			if t.clearedWith(operand, dot.Axis) == load {
				t.clearAbsent(operand, dot)
			}
		}
	}
	return t.sharedLoad(buffer)
}

// clearedWith returns the load after whose copy an operand's absent indices of k are cleared.
func (t *tiler) clearedWith(operand *ir.Op, k *ir.Axis) *ir.Op {
	if operand.Code == ir.Load && operand.Buffer != nil && operand.Buffer.View {
		for _, host := range edit.Find(t.Step.Kernel.Body, ir.Load) {
			if host.Buffer == operand.Buffer.Host && host.Axes.Has(k) {
				return host
			}
		}
	}
	return operand
}

func (t *tiler) sharedLoad(buffer *ir.Buffer) *ir.Op {
	return t.Add(&ir.Op{Code: ir.SharedLoad, Type: buffer.Type, Axes: buffer.Axes, Buffer: buffer, Args: []*ir.Op{t.Int(0)}})
}

func (t *tiler) tmaLoads(load *ir.Op, subscripts []*ir.Op) {
	buffer := load.Buffer
	inner, outer := buffer.Axes[0], buffer.Axes[1]
	transient := t.isTransient(load)
	for row := 0; row < outer.Tile; row += cmp.Or(buffer.BoxRows, outer.Tile) {
		corner := t.corner(subscripts, map[*ir.Axis]*ir.Op{inner: t.Int(0), outer: t.Int(row)})
		op := t.Add(&ir.Op{Code: ir.TMALoad, Arg: load.Arg, Buffer: buffer, Bits: uint64(row), Args: append([]*ir.Op{t.Int(0)}, corner...)})
		if t.mayShorten(load) {
			op.Flags = ir.Shortened
		}
		if transient != nil {
			op.Flags, op.Args = op.Flags|ir.Transient, append(op.Args, transient)
		}
	}
}

// windowLoad copies one element of a window, for each row. TMA takes the first row's window and the place within it.
func (t *tiler) windowLoad(load *ir.Op, subscripts []*ir.Op) {
	buffer, sharers := load.Buffer, t.Step.Sharers(load.Buffer)
	rows, last := buffer.Axes[1], len(subscripts)-1
	first := t.With(ir.Mul, t.With(ir.Rem, t.Op(ir.Workgroup, elem.I32), sharers), rows.Tile/sharers)
	places := map[*ir.Axis]*ir.Op{buffer.Axes[0]: t.Int(0), rows: first}
	args := append([]*ir.Op{t.Int(0)}, t.corner(subscripts, places)...)
	for i, pixels := range t.Step.Windows[buffer.Name] {
		dim, start := last-1-i, t.Int(pixels.Lower)
		if position := termAlong(load.Args[dim], rows); position != nil {
			start = t.Math(ir.Add, t.With(ir.Mul, t.Substitute(t.values[position], places), pixels.Step), start)
		}
		args = append(args, t.Math(ir.Sub, args[1+dim], start))
		args[1+dim] = start
	}
	t.Add(&ir.Op{Code: ir.TMALoad, Arg: load.Arg, Buffer: buffer, Args: args})
}

// termAlong returns the value with an axis that a linear subscript is made of, or nil.
func termAlong(subscript *ir.Op, axis *ir.Axis) *ir.Op {
	if !subscript.Axes.Has(axis) {
		return nil
	}
	if subscript.Code != ir.Add && subscript.Code != ir.Sub && subscript.Code != ir.Mul {
		return subscript
	}
	return cmp.Or(termAlong(subscript.Args[0], axis), termAlong(subscript.Args[1], axis))
}

// mayShorten reports whether a copy's rows are a grid axis that ends with its tensor, and that no product sums over.
// What the absent ones hold then reaches nothing, and an H100 takes three times as long to zero a row as to fetch one.
func (t *tiler) mayShorten(load *ir.Op) bool {
	buffer, rows := load.Buffer, load.Buffer.Axes[1]
	dim := slices.Index(buffer.Dims, rows)
	axis, divisor, spans := t.Spans(load.Args[dim], load.Arg.Shape[dim])
	isViewed := slices.ContainsFunc(edit.Find(t.Step.Kernel.Body, ir.Load), func(other *ir.Op) bool {
		return other.Buffer != nil && other.Buffer.View && other.Buffer.Host == buffer
	})
	return spans && axis == rows && divisor == 1 && t.Decl(rows).Code == ir.Grid && buffer.BoxRows == 0 && !t.windows[rows].full &&
		!isViewed && !t.isViewed(buffer) && !slices.ContainsFunc(t.dots, func(dot *ir.Op) bool { return dot.Axis == rows })
}

// corner returns the coordinates at which a box begins, given its place in the tile.
func (t *tiler) corner(subscripts []*ir.Op, places map[*ir.Axis]*ir.Op) (corner []*ir.Op) {
	const longestBox = 256
	for _, subscript := range subscripts {
		subscript = t.Substitute(subscript, places)
		if subscript.Type == elem.I64 {
			subscript = t.Clamp(subscript, -longestBox, math.MaxInt32&^(longestBox-1))
		}
		corner = append(corner, subscript)
	}
	return corner
}

func (t *tiler) asyncCopy(load *ir.Op, subscripts []*ir.Op) {
	buffer, contiguity := load.Buffer, t.Contiguity(load)
	args := slices.Concat(t.narrowed(subscripts), []*ir.Op{t.Int(0), t.inBounds(load, subscripts, nil)})
	if !buffer.Hardware {
		kept := map[*ir.Axis]*ir.Op{}
		for _, axis := range load.Axes {
			kept[axis] = t.Int(0)
		}
		for i, c := range buffer.Compacts {
			index := t.iota(buffer.Axes[i])
			kept[c.Axis] = t.With(ir.Mul, t.With(ir.Div, index, c.Low), c.Period)
			if c.Low > 1 {
				kept[c.Axis] = t.Math(ir.Add, kept[c.Axis], t.With(ir.Rem, index, c.Low))
			}
		}
		for i, arg := range args {
			args[i] = t.Substitute(arg, kept)
		}
		contiguity = ir.Contiguity{}
	}
	t.Add(&ir.Op{Code: ir.AsyncCopy, Arg: load.Arg, Buffer: buffer, Axes: buffer.Axes, Args: args, Contiguity: contiguity})
}

// gather reads a compact buffer back as the tile that it stands for.
func (t *tiler) gather(buffer *ir.Buffer) *ir.Op {
	args := []*ir.Op{t.Int(0)}
	for _, c := range buffer.Compacts {
		index := t.With(ir.Mul, t.With(ir.Div, t.iota(c.Axis), c.Period), c.Low)
		if c.Low > 1 {
			index = t.Math(ir.Add, index, t.With(ir.Rem, t.iota(c.Axis), c.Low))
		}
		args = append(args, index)
	}
	gathered := t.Op(ir.Gather, buffer.Type, args...)
	gathered.Buffer = buffer
	return gathered
}

// clearAbsent zeroes, in the slot itself, what a product would read in place at indices of k that no
// row has. Only a tile that an end of the range cuts has such indices, so the others skip this.
func (t *tiler) clearAbsent(load, dot *ir.Op) {
	side, k := slices.Index(dot.Args[:2], load), dot.Axis
	if !dot.Product.InPlace[side] || dot.Product.Staged[side] != nil || t.isZeroWhereAbsent(load, k) {
		return
	}
	present := t.presentAlong(k, nil)
	if edit.Is(present, 1) {
		return
	}
	at := func(index int) *ir.Op { return t.Substitute(present, map[*ir.Axis]*ir.Op{k: t.Int(index)}) }
	t.If(t.Op(ir.Not, elem.Bool, t.And(at(0), at(k.Tile-1))), func() {
		t.Op(ir.Barrier, elem.None)
		cleared := t.Select(present, t.sharedLoad(load.Buffer), t.Number(load.Type, 0))
		t.Add(&ir.Op{Code: ir.SharedStore, Axes: load.Buffer.Axes, Buffer: load.Buffer, Args: []*ir.Op{t.Int(0), cleared}})
		t.Op(ir.Barrier, elem.None)
	})
}

func (t *tiler) isZeroWhereAbsent(value *ir.Op, k *ir.Axis) bool {
	padded := k.Tile != edit.Stride(k) && t.Decl(k).Code == ir.For
	return !padded && t.ZeroWhereAbsent(value, k, edit.Stride)
}
