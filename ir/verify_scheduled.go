package ir

import (
	"slices"

	"tilec/ir/elem"
)

func (v *verifier) scalars(operands []*Op, t elem.Type) {
	for i, operand := range operands {
		v.alike(operands[i:i+1], t)
		v.holds(len(operand.Axes) == 0, "an operand has the axes %v, where a scalar is needed", operand.Axes)
	}
}

func (v *verifier) control(op *Op) {
	v.scalars(op.Args, elem.I32)
	v.yields(op, elem.None, nil)
}

func (v *verifier) counter(op *Op) {
	v.scalars(op.Args, elem.I32)
	v.yields(op, elem.I32, nil)
}

func (v *verifier) dot(op *Op) {
	p, k := op.Product, op.Axis
	v.axes(Axes{p.Rows, p.Cols, k})
	v.holds(op.Axes.Covers(Axes{p.Rows, p.Cols}) &&
		!op.Axes.Has(k), "it has the axes %v, and multiplies %s by %s over %s", op.Axes, p.Rows.Name, p.Cols.Name, k.Name)
	v.holds(!op.Args[0].Axes.Has(p.Cols) && !op.Args[1].Axes.Has(p.Rows), "an operand varies along the other's axis")
	v.holds(op.Axes.Covers(op.Args[2].Axes) && op.Axes.Covers(axesOf(op.Args).Without(k)), "an operand has an axis that the result lacks")
	sums := op.Args[2:]
	if p.Microscaled {
		sums = sums[:1]
		v.alike(op.Args[3:], elem.F8E8M0)
	}
	v.holds(v.alike(sums, elem.F32, elem.I32) == op.Type, "it is marked %s, but adds to %s", op.Type, op.Args[2].Type)
	v.holds(p.MMA != nil, "its product has no instruction")
	if v.form == tiled {
		v.alike(op.Args[:1], p.MMA.A.Type)
		v.alike(op.Args[1:2], p.MMA.B.Type)
	}
	for axis, s := range map[*Axis]Spread{p.Rows: p.M, p.Cols: p.N, k: p.K} {
		covered := s.Extent * s.Near * s.Units * s.Far
		v.holds(covered == axis.Tile, "its instructions cover %d of %s, whose tile is %d", covered, axis.Name, axis.Tile)
	}
	v.holds(p.M.Extent == p.MMA.M && p.N.Extent == p.MMA.N && p.K.Extent == p.MMA.K, "it is spread for another instruction than %s", p.MMA.Name)
	v.holds(p.Run > 0 && k.Tile%p.Run == 0, "runs of %d do not divide the tile of %s", p.Run, k.Name)
}

func (v *verifier) slice(op *Op) {
	whole := op.Args[0].Axes.Without(op.Axes...)
	v.holds(len(whole) == 1 && (int(op.Bits)+1)*op.Axis.Tile <= whole[0].Tile, "it is no part of its operand")
	v.yields(op, op.Args[0].Type, op.Args[0].Axes.Without(whole...).Union(Axes{op.Axis}))
}

// slot checks an operation whose first operand selects one of so many.
func (v *verifier) slot(op *Op, slots int) {
	v.scalars(op.Args[:1], elem.I32)
	slot, _ := op.Args[0].Int()
	v.holds(slot >= 0 && slot < int64(slots), "slot %d is not one of %d", slot, slots)
}

func (v *verifier) buffer(op *Op) {
	b := op.Buffer
	v.axes(b.Axes)
	v.slot(op, b.Slots)
	v.holds(b.Type != elem.None && b.Offset >= 0 && b.Offset%b.Alignment() == 0, "%s cannot lie at offset %d", b.Name, b.Offset)
	v.holds(b.Ring == nil || b.Ring.Slots == b.Slots, "%s and its ring differ in their slots", b.Name)
}

func (v *verifier) sharedStore(op *Op) {
	v.buffer(op)
	v.alike(op.Args[1:], op.Buffer.Type)
	v.holds(op.Buffer.Axes.Covers(op.Args[1].Axes), "%s has the axes %v, and its value %v", op.Buffer.Name, op.Buffer.Axes, op.Args[1].Axes)
	v.yields(op, elem.None, op.Buffer.Axes)
}

func (v *verifier) sharedLoad(op *Op) {
	v.buffer(op)
	v.yields(op, op.Buffer.Type, op.Buffer.Axes)
}

func (v *verifier) partStore(op *Op) {
	v.part(op)
	v.sharedStore(op)
}

func (v *verifier) partLoad(op *Op) {
	v.part(op)
	v.alike(op.Args[1:], op.Buffer.Type)
	v.sharedLoad(op)
}

func (v *verifier) part(op *Op) {
	b := op.Buffer
	v.holds(b.PartBytes > 0 && op.Bits < uint64((b.Bytes()+b.PartBytes-1)/b.PartBytes), "%s has no part %d", b.Name, op.Bits)
}

// copied checks that TMA can move a tensor's tile to or from a buffer.
func (v *verifier) copied(op *Op) {
	b := op.Buffer
	v.holds(b.Type == op.Arg.Type && len(b.Dims) == len(op.Arg.Shape) &&
		b.Dims.Covers(b.Axes), "the buffer %s does not hold a tile of %s", b.Name, op.Arg.Name)
}

func (v *verifier) tmaLoad(op *Op) {
	v.control(op)
	v.buffer(op)
	v.copied(op)
	v.holds(op.Arg.Access != Out && op.Buffer.Ring != nil, "it copies an input to a buffer with a ring")
	v.holds(!v.isIn(Consumer), "only a producer copies in")
}

func (v *verifier) tmaStore(op *Op) {
	last := len(op.Args) - 1
	v.scalars(op.Args[:last], elem.I32)
	v.copied(op)
	v.alike(op.Args[last:], op.Arg.Type)
	v.holds(op.Arg.Access != In, "%s is an input, so it cannot be written", op.Arg.Name)
	v.holds(len(op.Axes) == len(op.Buffer.Axes) &&
		op.Axes.Covers(op.Args[last].Axes), "it copies a tile of %v, and its value has the axes %v", op.Axes, op.Args[last].Axes)
}

func (v *verifier) asyncCopy(op *Op) {
	v.access(op)
	v.holds(op.Buffer.Type == op.Arg.Type, "the buffer %s does not hold elements of %s", op.Buffer.Name, op.Arg.Name)
	v.holds(op.Arg.Access == In && !v.isIn(Consumer), "it fetches an input, and not in a consumer")
	v.yields(op, elem.None, op.Buffer.Axes)
}

func (v *verifier) gather(op *Op) {
	v.slot(op, op.Buffer.Slots)
	v.alike(op.Args, elem.I32)
	v.yields(op, op.Buffer.Type, axesOf(op.Args))
}

func (v *verifier) scatter(op *Op) {
	v.buffer(op)
	v.holds(len(op.Buffer.Axes) == 1, "%s has %d axes, not one", op.Buffer.Name, len(op.Buffer.Axes))
	v.alike(op.Args[:2], elem.I32)
	v.alike(op.Args[2:], op.Buffer.Type)
	v.yields(op, elem.None, axesOf(op.Args))
}

func (v *verifier) share(op *Op) {
	v.scalars(op.Args[:1], elem.I32)
	v.scalars(op.Args[1:2], elem.I64)
	v.holds(!v.isIn(Producer), "a producer holds no share")
	if op.Code == ShareStore {
		v.yields(op, elem.None, op.Args[2].Axes)
	}
}

func (v *verifier) openTally(op *Op) {
	v.scalars(op.Args[:1], elem.I64)
	v.scalars(op.Args[1:], elem.I32)
}

func (v *verifier) tally(op *Op) {
	v.buffer(op)
	v.scalars(op.Args[1:2], elem.I64)
	v.scalars(op.Args[2:], elem.I32)
	v.yields(op, elem.I32, nil)
}

func (v *verifier) claim(op *Op) {
	v.buffer(op)
	v.scalars(op.Args[1:2], elem.I64)
	v.scalars(op.Args[2:], elem.Bool)
	v.holds(!v.isIn(Consumer), "a consumer takes its producer's claim")
}

func (v *verifier) isIn(role Code) bool { return len(v.around) > 0 && v.around[0].Code == role }

func (v *verifier) role(op *Op) {
	v.control(op)
	v.holds(len(v.around) == 0, "it lies inside another operation")
}

func (v *verifier) barrier(op *Op) {
	v.control(op)
	v.holds(!v.isIn(Producer), "a producer has no barriers")
}

func ringOperation(role Code) func(*verifier, *Op) {
	return func(v *verifier, op *Op) {
		v.control(op)
		v.slot(op, op.Ring.Slots)
		v.holds(v.isIn(role) || op.Ring.ReadByProducer && v.isIn(Producer), "it belongs in a %s", role)
	}
}

// layouts checks that no element would have to change threads for an operation to use it.
func (v *verifier) layouts(op *Op) {
	if !v.laidOut {
		return
	}
	v.holds(v.form == tiled, "it has a grid and layouts")
	inPlace := func(op *Op) bool { return op.Flags&InPlace != 0 }
	if inPlace(op) {
		return
	}
	layout := op.Layout
	v.layout(layout, op.Axes)
	if op.Var != nil {
		v.layout(op.Var.Layout, op.Var.Axes)
		layout = op.Var.Layout
		v.agree(op, layout, "its result")
	}
	for i, arg := range op.Args {
		switch {
		case op.Code == Dot && i < 2:
			v.holds(!inPlace(arg) || op.Product.MMA.ReadsShared, "%s cannot read shared memory", op.Product.MMA.Name)
		case op.Code == Dot && i > 2 && op.Product.Microscaled: // each operand's scale lies as that operand does
			v.agree(arg, append(op.Args[i-3].Layout.Projection(arg.Axes.Without(op.Axis)), AxisLayout{op.Axis, arg.Layout.Along(op.Axis)}),
				"a scale")
		case len(arg.Axes) > 0 && inPlace(arg):
			v.fail("only a product reads a buffer in place")
		default:
			kept := *arg
			if op.Code == Accumulate || op.Code == Scan {
				kept.Axes = arg.Axes.Without(arg.Axes.Without(op.Axes...)...)
			} else if op.Code == Slice || op.Code == Regroup {
				kept.Axes = op.Axes.Without(op.Axis)
			} else if op.Axis != nil {
				kept.Axes = arg.Axes.Without(op.Axis)
			}
			v.agree(&kept, layout, "an operand")
		}
	}
}

func (v *verifier) agree(op *Op, with Layout, what string) {
	for _, axis := range op.Axes {
		has, wanted := op.Layout.Along(axis).Canonical(), with.Along(axis).Canonical()
		v.holds(slices.Equal(has, wanted), "%s lies along %s as (%v), where (%v) is needed", what, axis.Name, has, wanted)
	}
}

func (v *verifier) layout(layout Layout, axes Axes) {
	v.holds(slices.Equal(layout.Axes(), axes), "a tile with the axes %v has a layout for %v", axes, layout.Axes())
	for _, part := range layout {
		room := part.Axis.Tile - 1
		for _, d := range part.Digits {
			v.holds(d.Size > 0 && d.Weight > 0 && (d.Place > 0 || !d.Thread) && d.Size-1 <= room/d.Weight,
				"(%v) does not lie within the %d of %s", part.Digits, part.Axis.Tile, part.Axis.Name)
			room -= (d.Size - 1) * d.Weight
		}
	}
}
