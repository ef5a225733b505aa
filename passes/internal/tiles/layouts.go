package tiles

import (
	"cmp"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// A layout says which thread and register hold each element of a tile. The pass has two stages.
//
// First it chooses anchors: each product's result has the layout of its instruction, and every other set of
// axes that is stored, reduced or kept in a variable gets a blocked layout that suits its accesses.
//
// Then it works back from each operation with an effect, and asks for its operands in its layout. In
//
//	c[m, n] = sum[k](a[m, k] * b[k, n]) + bias[n]
//
// the store takes the product's anchor, so the addition is done there and bias is loaded along its n.
// The product asks for a and b as its instruction reads them. No value has to change threads.

// layouter gives every value the layout that its user wants. What is cheap to compute
// again is copied for each layout; products, reductions and variables have one layout of
// their own, and reach any other through shared memory.
type layouter struct {
	*Unit
	// anchors are the layouts that own values take, the preferred first.
	anchors  []anchor
	accesses []*ir.Op
	versions map[*ir.Op][]*ir.Op      // each original's copies, one for each layout
	placed   map[*ir.Op]*edit.Builder // what stands in each original's place

	heldRows    ir.Axes
	scanned     ir.Axes
	totals      map[*ir.Op]*ir.Op // for a Scan, the reduction of the same elements, if there is one
	accumulates []*ir.Op
	partials    map[*ir.Axis]partialLayouts // by an Accumulate's axis
	producing   bool                        // the statements that are being laid out are the producer's
}

type anchor struct {
	layout ir.Layout
	// fastest is the axis that neighbouring threads follow, if memory rather than an instruction chose it.
	fastest *ir.Axis
	byWgmma bool
}

// Layouts decides which thread holds each element of each tile.
func Layouts(u *Unit) error {
	l := &layouter{Unit: u, versions: map[*ir.Op][]*ir.Op{}, placed: map[*ir.Op]*edit.Builder{}, totals: map[*ir.Op]*ir.Op{}}
	l.accesses = append(edit.Find(u.Code.Body, ir.Write, ir.WriteAdd), edit.Find(u.Code.Body, ir.Read)...)
	l.accumulates, l.partials = edit.Find(u.Code.Body, ir.Accumulate), map[*ir.Axis]partialLayouts{}
	for _, dot := range edit.Find(u.Code.Body, ir.Dot) {
		l.anchors = append(l.anchors, anchor{layout: resultLayout(dot.Product), byWgmma: dot.Product.MMA.ReadsShared})
	}
	l.anchorSharedOperands()
	l.findScans(u.Code.Body)
	l.heldRows = heldRows(u.Code.Body)
	var sets []ir.Axes
	u.Code.Body.Walk(func(op *ir.Op) {
		switch {
		case op.Code.IsReduction():
			sets = append(sets, op.Axes.Union(ir.Axes{op.Axis}))
		case op.Code == ir.Declare:
			sets = append(sets, op.Var.Axes)
		case op.Code == ir.Write || op.Code == ir.WriteAdd || op.Code == ir.Scan:
			sets = append(sets, op.Axes)
		}
	})
	slices.SortStableFunc(sets, func(a, b ir.Axes) int {
		return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(l.longestRow(b), l.longestRow(a)))
	})
	for _, axes := range sets {
		l.anchorFor(axes)
	}
	for _, op := range u.Code.Body.Ops {
		l.producing = op.Code == ir.Producer
		(&ir.Block{Ops: []*ir.Op{op}}).Walk(l.statement)
	}
	l.rebuild(u.Code.Body)
	return nil
}

// anchorSharedOperands lets other uses of a staged operand take it as its product does, so that one read serves both.
func (l *layouter) anchorSharedOperands() {
	used := map[*ir.Op]bool{}
	l.Code.Body.Walk(func(op *ir.Op) {
		for _, arg := range op.Args {
			used[arg] = used[arg] || op.Code != ir.Dot
		}
	})
	for _, dot := range edit.Find(l.Code.Body, ir.Dot) {
		for side, arg := range dot.Args[:2] {
			if arg.Code == ir.SharedLoad && used[arg] && (side == 0 || !dot.Product.MMA.ReadsShared) {
				l.anchors = append(l.anchors, anchor{layout: operandLayouts(dot)[side]})
			}
		}
	}
}

func resultLayout(p *ir.Product) ir.Layout {
	return ir.Layout{{Axis: p.Rows, Digits: p.M.Digits(p.MMA.D.Rows)}, {Axis: p.Cols, Digits: p.N.Digits(p.MMA.D.Cols)}}
}

// anchorFor returns the first anchor that has the axes, or makes one that suits their accesses.
func (l *layouter) anchorFor(axes ir.Axes) anchor {
	for _, a := range l.anchors {
		if a.layout.Axes().Covers(axes) {
			return a
		}
	}
	if len(axes) == 0 {
		return anchor{}
	}
	if partials := l.layOutPartials(axes); partials != nil {
		return anchor{layout: partials}
	}
	var order ir.Axes
	width, least, widest := 1, 1, 0
	for _, access := range l.accesses {
		if !access.Axes.Covers(axes) || !axes.Has(access.Contiguity.Walked()) {
			continue
		}
		if order == nil {
			order = memoryOrder(access, axes)
		}
		if bits := access.Arg.Type.Bits(); access.Contiguity.Walked() == order[0] {
			if bits > widest && access.Arg.Storage.Align > 1 {
				width, widest = widthOf(access), bits
			}
			least = max(least, 8/bits)
		}
	}
	if order == nil {
		order = slices.Clone(axes)
		slices.Reverse(order)
	}
	layout := l.blockedByRows(order, width, least)
	for _, axis := range l.scanned {
		layout = l.inOrder(layout, axis)
	}
	l.anchors = append(l.anchors, anchor{layout: layout, fastest: order[0]})
	return l.anchors[len(l.anchors)-1]
}

// home is the layout of a value with some axes, where nothing asks for another.
func (l *layouter) home(axes ir.Axes) ir.Layout { return l.anchorFor(axes).layout.Projection(axes) }

// statement has the operands of an operation with an effect laid out for it.
func (l *layouter) statement(op *ir.Op) {
	if op.Type != elem.None && op.Code == ir.WriteAdd { // it takes place even if nothing uses its result
		l.in(op, l.home(op.Axes))
	}
	if op.Type != elem.None && op.Code != ir.Loop {
		return
	}
	var wanted ir.Layout
	switch op.Code {
	case ir.Declare, ir.Set:
		op.Var.Layout = l.home(op.Var.Axes)
		wanted = op.Var.Layout
	case ir.SharedStore:
		switch {
		case l.producing:
			wanted = stagingLayout(op, l.Step.ProducerThreads).Projection(op.Axes)
		case l.isAsyncCopy(op):
			wanted = inStorageOrder(op.Buffer, l.Step.Threads)
		case isInRegisters(op.Args[1], op.Axes):
			wanted = l.home(op.Axes)
		default:
			wanted = l.rowsAsRead(op.Buffer, stagingLayout(op, l.Step.Threads)).Projection(op.Axes)
		}
		op.Layout = wanted
	case ir.Scatter:
		wanted = blocked(op.Axes, 32/op.Buffer.Type.Bits(), 1, nil, l.Step.Threads)
		op.Layout = wanted
	case ir.ShareStore:
		wanted = l.home(op.Axes)
		op.Layout = wanted
		l.addMember(op)
	case ir.AsyncCopy:
		wanted = blocked(op.Axes, op.Buffer.CopyWidth, op.Buffer.CopyWidth, nil, l.Step.ProducerThreads)
		op.Layout = wanted
	case ir.Write, ir.WriteAdd, ir.TMAStore:
		wanted = l.home(op.Axes)
		if inner := op.Contiguity.Dense(); op.Arg.Type.Bits() < 8 && op.Axes.Has(inner) && wanted.Along(inner).Contiguous()%2 != 0 {
			// a thread writes whole bytes
			wanted = blocked(memoryOrder(op, op.Axes), max(2, widthOf(op)), 2, nil, l.Step.Threads).Projection(op.Axes)
		}
		op.Layout = wanted
		if wide := l.regrouped(op); wide != nil {
			l.writeRegrouped(op, wide)
			return
		}
	}
	for i, arg := range op.Args {
		op.Args[i] = l.in(arg, wanted)
	}
	l.versions[op] = []*ir.Op{op}
	l.at(op).Add(op)
}

func isInRegisters(value *ir.Op, axes ir.Axes) bool {
	return slices.ContainsFunc(edit.Inputs(value), func(op *ir.Op) bool {
		return (op.Code == ir.Dot || op.Code == ir.Get) && op.Axes.Covers(axes)
	})
}

func (l *layouter) at(op *ir.Op) *edit.Builder {
	if l.placed[op] == nil {
		l.placed[op] = &edit.Builder{Span: op.Span}
	}
	return l.placed[op]
}

func (l *layouter) rebuild(block *ir.Block) {
	originals := block.Ops
	block.Ops = nil
	for _, op := range originals {
		if op.Body != nil {
			l.rebuild(op.Body)
		}
		block.Ops = append(block.Ops, l.at(op).Ops...)
	}
}

// in returns a value in the projection of a layout.
func (l *layouter) in(op *ir.Op, layout ir.Layout) *ir.Op {
	wanted := layout.Projection(op.Axes)
	for _, version := range l.versions[op] {
		if version.Layout.Equal(wanted) && version.Flags&ir.InPlace == 0 {
			return version
		}
	}
	var version *ir.Op
	if own := l.own(op, wanted); !own.Equal(wanted) {
		version = l.move(l.at(op), l.in(op, own), wanted, 0)
	} else {
		version = l.compute(op, wanted)
	}
	l.versions[op] = append(l.versions[op], version)
	return version
}

// own returns the layout in which a value is computed when it is wanted in another.
func (l *layouter) own(op *ir.Op, wanted ir.Layout) ir.Layout {
	switch {
	case l.producing: // it has no barriers, and all its tiles are pure
	case op.Code == ir.Get:
		return l.home(op.Var.Axes).Projection(op.Axes)
	case op.Code == ir.ShareLoad:
		return l.home(op.Axes)
	case op.Code == ir.Result:
		return l.own(op.Args[0], wanted)
	case op.Code == ir.Dot || op.Code == ir.Combine:
		return resultLayout(op.Product).Projection(op.Axes)
	case op.Code == ir.WriteAdd:
		return l.home(op.Axes)
	case op.Code == ir.Scan:
		return l.inOrder(l.home(op.Axes), op.Axis)
	case op.Code.IsReduction():
		return l.anchorFor(op.Axes.Union(ir.Axes{op.Axis})).layout.Projection(op.Axes)
	case op.Code == ir.Read && l.mayTranspose(op):
		// A load that is contiguous along another axis than its user's threads is made coalesced, and then transposed.
		user, inner := l.anchorFor(op.Axes), op.Contiguity.Walked()
		if inner != nil && op.Axes.Has(user.fastest) && user.fastest != inner && user.layout.Projection(op.Axes).Equal(wanted) {
			var across *ir.Axis
			if op.Type.Bits() < 32 && widthOf(op) > 1 {
				across = user.fastest
			}
			return blocked(memoryOrder(op, op.Axes), widthOf(op), 1, across, l.Step.Threads).Projection(op.Axes)
		}
	case op.Code.IsElementwise() && len(op.Axes) > 1 && isInRegisters(op, op.Axes):
		// Moving the result is no dearer than moving what it is computed from.
		for _, input := range slices.Backward(edit.Inputs(op)) {
			if (input.Code == ir.Dot || input.Code == ir.Get) && input.Axes.Covers(op.Axes) && op.Axes.Covers(input.Axes) {
				return l.own(input, nil).Projection(op.Axes)
			}
		}
	}
	return wanted
}

// mayTranspose reports whether a global load has a tile of distinct elements, and an anchor to compare its order with.
func (l *layouter) mayTranspose(read *ir.Op) bool {
	isQuotient := func(subscript *ir.Op) bool { return subscript.Code == ir.Div }
	covers := func(a anchor) bool { return a.layout.Axes().Covers(read.Axes) }
	return len(read.Axes) > 1 && !slices.ContainsFunc(edit.Subscripts(read), isQuotient) && slices.ContainsFunc(l.anchors, covers)
}

// compute emits a copy of an operation in a layout, with its operands laid out for it.
func (l *layouter) compute(op *ir.Op, layout ir.Layout) *ir.Op {
	version := edit.Copies{}.Op(op)
	version.Layout = layout
	operands := slices.Repeat([]ir.Layout{layout}, len(op.Args))
	switch {
	case op.Code == ir.Dot:
		operands = operandLayouts(op)
	case op.Code == ir.Accumulate:
		operands = l.accumulateOperands(op)
	case op.Code.IsReduction():
		return l.reduction(op, version)
	case op.Code == ir.Scan:
		return l.scan(op, version)
	case op.Code == ir.Slice:
		whole := op.Args[0].Axes.Without(op.Axes...)[0]
		parts := ir.Digit{Size: whole.Tile / op.Axis.Tile, Weight: op.Axis.Tile}
		along := ir.AxisLayout{Axis: whole, Digits: append(slices.Clone(layout.Along(op.Axis)), parts)}
		operands[0] = append(layout.Projection(op.Axes.Without(op.Axis)), along)
	case op.Code == ir.Combine:
		version.Code, version.Product, version.Args[0] = ir.Convert, nil, l.in(op.Args[0], layout)
		k := op.Product.K
		return l.acrossWaves(l.at(op), ir.Builtin(ir.Add, op.Type), l.at(op).Add(version), ir.Digits{ir.Lanes(k.Place, k.Units, 1)})
	}
	for i, arg := range op.Args {
		if op.Code == ir.Dot && i < 2 && op.Product.InPlace[i] {
			version.Args[i] = l.inPlace(arg)
		} else {
			version.Args[i] = l.in(arg, operands[i])
		}
	}
	if l.at(op).Add(version); op.Code == ir.WriteAdd && threadsIn(layout) < l.Step.Threads {
		return l.fromOwners(l.at(op), version)
	}
	return version
}

// fromOwners hands a value that only the first of each element's threads has to the others.
func (l *layouter) fromOwners(b *edit.Builder, value *ir.Op) *ir.Op {
	if len(value.Axes) > 0 {
		return l.move(b, value, value.Layout, 0)
	}
	// A buffer needs an axis, so a scalar travels as a pair.
	pair := ir.Layout{{Axis: &ir.Axis{Name: "pair", Tile: 2}, Digits: ir.Digits{{Size: 2, Weight: 1}}}}
	wide := b.Add(&ir.Op{Code: ir.Convert, Type: value.Type.Arithmetic(), Axes: pair.Axes(), Layout: pair, Args: []*ir.Op{value}})
	return b.Convert(b.Add(ir.Builtin(ir.Max, wide.Type).Reduction(pair[0].Axis, nil, []*ir.Op{l.move(b, wide, pair, 0)})), value.Type)
}

// inPlace returns the version of a shared load that wgmma reads straight from shared memory.
func (l *layouter) inPlace(load *ir.Op) *ir.Op {
	if i := slices.IndexFunc(l.versions[load], func(version *ir.Op) bool { return version.Flags&ir.InPlace != 0 }); i >= 0 {
		return l.versions[load][i]
	}
	version := edit.Copies{}.Op(load)
	version.Args[0], version.Flags = l.in(load.Args[0], nil), ir.InPlace
	l.versions[load] = append(l.versions[load], version)
	return l.at(load).Add(version)
}

// operandLayouts returns those of a product's operands, its sum and its scales, of
// which a thread needs one for each run.
func operandLayouts(dot *ir.Op) []ir.Layout {
	p, k := dot.Product, dot.Axis
	runs := ir.Digits{{Size: k.Tile / p.Run, Weight: p.Run}}
	if p.K.Units > 1 {
		_, runs = p.K.Digits(p.MMA.A.Cols).Cut(p.Run)
	}
	layouts := []ir.Layout{
		{{Axis: p.Rows, Digits: p.M.Digits(p.MMA.A.Rows)}, {Axis: k, Digits: p.K.Digits(p.MMA.A.Cols)}},
		{{Axis: p.Cols, Digits: p.N.Digits(p.MMA.B.Rows)}, {Axis: k, Digits: p.K.Digits(p.MMA.B.Cols)}},
		resultLayout(p),
	}
	if dot.Product.Microscaled { // the lanes that hold one row each give the scale of one run
		along := ir.AxisLayout{Axis: k, Digits: p.K.Digits(ir.Digits{ir.Lanes(p.MMA.M, p.MMA.K/p.MMA.ScaleRun, p.MMA.ScaleRun)})}
		return append(layouts, ir.Layout{layouts[0][0], along}, ir.Layout{layouts[1][0], along})
	}
	for range dot.Args[3:] {
		layouts = append(layouts, append(resultLayout(p), ir.AxisLayout{Axis: k, Digits: runs}))
	}
	return layouts
}

// move changes a value's layout through a buffer, which is contiguous where its readers are.
func (l *layouter) move(b *edit.Builder, value *ir.Op, to ir.Layout, shares int) *ir.Op {
	convert := func(x *ir.Op, t elem.Type) *ir.Op {
		converted := b.Convert(x, t)
		converted.Layout = x.Layout
		return converted
	}
	carrier := value.Type
	if carrier == elem.Bool {
		carrier = elem.U8
	} else if carrier.Bits() < 8 {
		carrier = carrier.Arithmetic()
	}
	axes := slices.Clone(value.Axes)
	slices.SortStableFunc(axes, func(x, y *ir.Axis) int { return cmp.Compare(contiguityRank(to.Along(y)), contiguityRank(to.Along(x))) })
	buffer := &ir.Buffer{Name: "exchange", Type: carrier, Axes: axes, Slots: 1, Exchange: true, Shares: shares}
	if most := l.Step.ExchangeBytes; most != 0 && buffer.Bytes() > most {
		buffer.PartBytes = most
		return convert(moveInParts(b, convert(value, carrier), to, buffer), value.Type)
	}
	slot := b.Int(0)
	b.Add(&ir.Op{Code: ir.SharedStore, Axes: value.Axes, Layout: value.Layout, Buffer: buffer, Args: []*ir.Op{slot, convert(value, carrier)}})
	load := b.Add(&ir.Op{Code: ir.SharedLoad, Type: carrier, Axes: value.Axes, Layout: to, Buffer: buffer, Args: []*ir.Op{slot}})
	return convert(load, value.Type)
}

// moveInParts sends a value through a buffer that holds only part of it at a time.
func moveInParts(b *edit.Builder, value *ir.Op, to ir.Layout, buffer *ir.Buffer) *ir.Op {
	slot, moved := b.Int(0), b.Add(&ir.Op{Code: ir.Const, Type: buffer.Type})
	for part := range uint64(edit.CeilDiv(buffer.Bytes(), buffer.PartBytes)) {
		b.Add(&ir.Op{Code: ir.PartStore, Axes: value.Axes, Layout: value.Layout, Buffer: buffer, Bits: part, Args: []*ir.Op{slot, value}})
		moved = b.Add(&ir.Op{Code: ir.PartLoad, Type: buffer.Type, Axes: value.Axes, Layout: to, Buffer: buffer, Bits: part,
			Args: []*ir.Op{slot, moved}})
	}
	return moved
}

// contiguityRank ranks an axis by how much of it a thread, and then its neighbours, hold in a row.
func contiguityRank(digits ir.Digits) int {
	rank := 2 * digits.Contiguous()
	if slices.ContainsFunc(digits, func(d ir.Digit) bool { return d.Thread && d.Place == 1 }) {
		rank++
	}
	return rank
}
