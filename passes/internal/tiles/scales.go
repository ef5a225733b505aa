package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// A product's scales lie a few bytes to a row. Loaded where they are used, they cost a cache line for each
// row and iteration, in every wave that has the row. So where shared memory has room, they wait in a window
// there, which the workgroup refills in parts: each iteration loads only some rows, but for several iterations
// to come. With a depth of 4 and as many parts:
//
//	before the loop   all rows        for iterations 0 to 3
//	iteration 0       first quarter   for iterations 1 to 4
//	iteration 1       second quarter  for iterations 2 to 5
//	iteration 2       third quarter   for iterations 3 to 6
//
// Every iteration does the same, so the loop needs neither a branch nor unrolling. The window has room for
// twice its depth, so a refill never touches what its own iteration reads.

const (
	// windowWords is how much of a row is loaded at a time.
	windowWords = 8
	// windowPadding, in bytes after each column of words, puts the columns that a wave refills together in different banks.
	windowPadding = 16
)

// scaleWindow holds one read's scales. A column has one word of each row, in the order in which lanes take the rows.
type scaleWindow struct {
	buffer     *ir.Buffer
	loop, read *ir.Op
	free, k    *ir.Axis
	spread     ir.Spread // of the product along free

	run, runs    int // the indices of k that share a scale, and how many such runs an iteration has
	perWord      int // runs in a word
	depth, parts int
	// A thread takes nearRuns runs that lie lowRuns apart. In a word, they lie side by side.
	lowRuns, nearRuns int
}

// windowScales gives a window to each read of scales that gains by one, while they fit.
func (u *Unit) windowScales() {
	if !u.Target.KeepsOrder {
		return
	}
	spare := u.Target.SharedBytes / max(1, u.Step.Resident)
	for _, l := range lifetimes(u.Code.Body) {
		spare -= l.end()
	}
	edit.Rewrite(u.Code.Body, func(b *edit.Builder, loop *ir.Op) *ir.Op {
		if loop.Flags&ir.Hot == 0 || !onlySums(loop) {
			return b.Add(loop)
		}
		for _, dot := range edit.Find(loop.Body, ir.Dot) {
			for _, read := range scaleReads(dot) {
				if w := u.newScaleWindow(loop, dot, read); w != nil && w.buffer.SlotBytes() <= spare {
					spare -= w.buffer.SlotBytes()
					w.fill(b)
					w.useIn(dot)
				}
			}
		}
		return b.Add(loop)
	})
	edit.DCE(u.Code.Body)
}

// onlySums reports whether a loop does nothing with its products but add them to variables. Any
// other may need shared memory to exchange values, of which nothing is known yet.
func onlySums(loop *ir.Op) bool {
	return !slices.ContainsFunc(loop.Body.Ops, func(op *ir.Op) bool {
		usesProduct := slices.ContainsFunc(op.Args, func(arg *ir.Op) bool { return arg.Code == ir.Dot })
		return op.Body != nil || op.Code.IsReduction() || usesProduct && op.Code != ir.Set && op.Code != ir.Dot
	})
}

func scaleReads(dot *ir.Op) (reads []*ir.Op) {
	for _, scale := range dot.Args[3:] {
		for _, op := range edit.Inputs(scale) {
			if op.Code == ir.Read && !slices.Contains(reads, op) {
				reads = append(reads, op)
			}
		}
	}
	return reads
}

// newScaleWindow returns nil unless a read has a scale of its own for each index of one free axis, and
// enough of those to give every thread some.
func (u *Unit) newScaleWindow(loop, dot, read *ir.Op) *scaleWindow {
	p, bits := dot.Product, read.Type.Bits()
	w := &scaleWindow{loop: loop, read: read, free: p.Rows, k: dot.Axis, spread: p.M, run: p.Run}
	if !read.Axes.Has(p.Rows) {
		w.free, w.spread = p.Cols, p.N
	}
	if p.Microscaled {
		w.run = p.MMA.ScaleRun
	}
	hasPlainRows := len(read.Axes) == 2 && read.Axes.Covers(ir.Axes{w.free, w.k}) && w.followsFromCounter()
	if !hasPlainRows || !read.Type.IsFloat() || bits < 8 || read.Arg.Storage.Packed || p.MMA.K == 1 {
		return nil
	}
	w.runs = w.k.Tile / w.run
	w.perWord = edit.GCD(w.runs, 32/bits)
	if p.Microscaled && p.K.Low > w.run && p.K.Low/w.run*p.K.Near <= w.perWord {
		w.lowRuns, w.nearRuns = p.K.Low/w.run, p.K.Near
	}
	columns := w.runs / w.perWord
	w.depth = max(2, windowWords/ceilPower(columns))
	// Each part must have a whole number of words for each thread.
	w.parts = w.depth
	for w.parts > 1 && (w.free.Tile%(2*w.parts) != 0 || w.free.Tile/w.parts*w.depth*columns%u.Step.Threads != 0) {
		w.parts /= 2
	}
	if w.parts == 1 {
		return nil
	}
	cells := &ir.Axis{Name: "cell", Tile: 2 * w.depth * columns * w.columnPitch()}
	w.buffer = &ir.Buffer{Name: read.Arg.Name, Type: read.Type, Axes: ir.Axes{cells}, Slots: 1}
	return w
}

// followsFromCounter reports whether the read changes with the iteration and can be made for any, and no rows share an element.
func (w *scaleWindow) followsFromCounter() bool {
	inputs := edit.Inputs(w.read)
	return slices.Contains(inputs, w.loop) && !slices.ContainsFunc(inputs, func(op *ir.Op) bool {
		changes := op != w.loop && slices.Contains(w.loop.Body.Ops, op) || len(op.Axes) > 0
		shares := op.Axes.Has(w.free) && (op.Code == ir.Shr || op.Code == ir.Div && !edit.Is(op.Args[1], 1))
		return changes && !edit.IsPure(op) || shares || op.Code == ir.Join || op.Code == ir.Read && op != w.read && len(op.Axes) > 0
	})
}

func (w *scaleWindow) columnPitch() int {
	return w.free.Tile*w.perWord + windowPadding*8/w.read.Type.Bits()
}

// cell returns where a row's scale lies, for a run of an iteration.
func (w *scaleWindow) cell(b *edit.Builder, iteration, run, row *ir.Op) *ir.Op {
	first := b.With(ir.Mul, b.With(ir.Rem, iteration, 2*w.depth), w.runs/w.perWord)
	place := swapDigits(b, row, w.spread.Low, w.spread.Near, w.spread.Extent/w.spread.Low)
	if w.nearRuns > 1 {
		run = swapDigits(b, run, 1, w.lowRuns, w.nearRuns)
	}
	column := b.Math(ir.Add, first, b.With(ir.Div, run, w.perWord))
	within := b.Math(ir.Add, b.With(ir.Mul, place, w.perWord), b.With(ir.Rem, run, w.perWord))
	return b.Math(ir.Add, b.With(ir.Mul, column, w.columnPitch()), within)
}

// swapDigits writes an index in the mixed radix (low, first, second, rest), and swaps the middle two. With the
// sizes of a spread it gives a row's place, where an instruction's rows lie side by side.
func swapDigits(b *edit.Builder, index *ir.Op, low, first, second int) *ir.Op {
	if first == 1 || second == 1 {
		return index
	}
	digit := func(weight, size, newWeight int) *ir.Op {
		return b.With(ir.Mul, b.With(ir.Rem, b.With(ir.Div, index, weight), size), newWeight)
	}
	block := low * first * second
	outer := b.Math(ir.Add, b.With(ir.Rem, index, low), b.With(ir.Mul, b.With(ir.Div, index, block), block))
	return b.Math(ir.Add, outer, b.Math(ir.Add, digit(low, first, low*second), digit(low*first, second, low)))
}

func indicesOf(b *edit.Builder, name string, count int) *ir.Op {
	if count == 1 {
		return b.Int(0)
	}
	return iotaOf(b, &ir.Axis{Name: name, Tile: count})
}

func iotaOf(b *edit.Builder, axis *ir.Axis) *ir.Op {
	return b.Add(&ir.Op{Code: ir.Iota, Type: elem.I32, Axis: axis, Axes: ir.Axes{axis}})
}

// copyIn loads some rows' scales for the window's depth of iterations, and stores them.
func (w *scaleWindow) copyIn(b *edit.Builder, first, firstRow *ir.Op, rows int) *ir.Op {
	run, later, own := indicesOf(b, "run", w.runs), indicesOf(b, "later", w.depth), indicesOf(b, "row", rows)
	if s := w.spread; rows%(s.Low*s.Near) == 0 { // neighbouring threads take neighbouring rows
		own = swapDigits(b, own, s.Low, edit.GCD(s.Extent/s.Low, rows/(s.Low*s.Near)), s.Near)
	}
	iteration, row := b.Math(ir.Add, first, later), b.Math(ir.Add, firstRow, own)
	address := row
	if rows == ceilPower(rows) && !edit.Is(firstRow, 0) { // a sum's scalar part would go into the tensor's base, in 64 bits
		address = b.Op(ir.Or, elem.I32, firstRow, own)
	}
	indices := map[*ir.Axis]*ir.Op{w.free: address, w.k: b.With(ir.Mul, run, w.run)}
	copies := edit.Copies{w.loop: iteration}
	for _, op := range edit.Inputs(w.read) {
		switch {
		case op == w.loop:
		case op.Code == ir.Iota:
			copies[op] = indices[op.Axis]
		case len(op.Axes) > 0 || slices.Contains(w.loop.Body.Ops, op):
			copied := b.Add(copies.Op(op))
			copied.Axes, copied.Contiguity = edit.AxesOf(copied.Args...), ir.Contiguity{}
		}
	}
	read := copies[w.read]
	mask := &read.Args[len(read.Args)-1]
	b.Ops = b.Ops[:len(b.Ops)-1] // the read comes after the rest of its mask
	*mask = b.And(*mask, b.Less(later, b.Math(ir.Sub, w.loop.Args[1], first)))
	if c := w.read.Contiguity; c.Axis == w.k && c.Stride == 1 && c.Period == w.run && w.runs > 1 {
		read.Contiguity = ir.Contiguity{Axis: run.Axis, Stride: 1, Period: 1}
	}
	b.Add(read)
	scatter := b.Op(ir.Scatter, elem.None, b.Int(0), w.cell(b, iteration, run, row), read)
	scatter.Buffer, scatter.Axes = w.buffer, edit.AxesOf(run, later, own)
	return scatter
}

// fill appends what must come before the loop.
func (w *scaleWindow) fill(b *edit.Builder) { w.copyIn(b, w.loop.Args[0], b.Int(0), w.free.Tile) }

// useIn has a product of the loop take its scales from the window, and adds the refill after it.
func (w *scaleWindow) useIn(dot *ir.Op) {
	body := w.loop.Body
	at := slices.Index(body.Ops, dot)
	b := &edit.Builder{Ops: slices.Clone(body.Ops[:at]), Span: w.read.Span}
	gather := b.Op(ir.Gather, w.read.Type, b.Int(0), w.cell(b, w.loop, b.With(ir.Div, iotaOf(b, w.k), w.run), iotaOf(b, w.free)))
	gather.Buffer = w.buffer
	copies := edit.Copies{w.read: gather}
	for i := 3; i < len(dot.Args); i++ {
		dot.Args[i] = copies.Slice(b, dot.Args[i], func(op *ir.Op) bool { return slices.Contains(edit.Inputs(op), w.read) })
	}
	b.Ops = append(b.Ops, body.Ops[at:]...)
	rows := w.free.Tile / w.parts
	w.copyIn(b, b.With(ir.Add, w.loop, 1), b.With(ir.Mul, b.With(ir.Rem, w.loop, w.parts), rows), rows).Flags = ir.Refill
	body.Ops = b.Ops
}
