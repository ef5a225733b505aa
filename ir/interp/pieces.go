package interp

// The plan keeps tiles small by shortening loops' steps, but it cannot shorten an `axis` or a
// fixed step. A value over several of those may not fit in memory, so it is deferred: whatever
// uses it runs in pieces, and each piece computes just its own part of the value.
//
// In max[a](max[b](x[a] * x[b])), with 65,536 indices on each axis, the product is deferred. The
// inner max runs once for each a, on one row of the product, and the results are joined. No
// reduction is ever cut along the axis that it reduces, so pieces change no bit and no bound.

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
)

const (
	largestAtOnce = 1 << 22 // elements in a tile that is computed in one piece
	largestHeld   = 1 << 27 // and in one that cannot be deferred, such as a var
)

// cuts gives, for some axes, the part of the whole window that a piece covers.
type cuts map[*ir.Axis]window

// elements is volume, as a float that cannot wrap.
func (w windows) elements(axes ir.Axes) float64 {
	product := 1.0
	for _, axis := range axes {
		product *= float64(w[axis].count)
	}
	return product
}

// defers reports whether op's value is left for its users to compute. A load from a tensor
// that the kernel writes cannot wait, since a store may come in between. Indices are held
// so that every deferred value follows from held ones alone.
func (m *machine) defers(op *ir.Op) bool {
	mustRunNow := op.Code == ir.Index || isUncut(op) || op.Code == ir.Load && op.Arg.Access != ir.In
	return !mustRunNow && m.elements(op.Axes) > largestAtOnce
}

// isUncut reports whether an operation is always computed at once, since its results depend on their neighbours.
func isUncut(op *ir.Op) bool { return op.Code == ir.Scan || op.Code == ir.Top }

func checkHeld(op *ir.Op, elements float64) error {
	if elements <= largestHeld {
		return nil
	}
	return diag.Errorf(op.Span, "this needs a tile of %.0f elements at once; the interpreter holds at most %d", elements, largestHeld).
		Helpf("use a smaller step, or a for loop in place of a whole axis")
}

// operands lists the values that running op reads.
func (p *plan) operands(op *ir.Op) (operands []*ir.Op) {
	terms := p.terms[cmp.Or(p.accumulated[op], op)]
	if terms == nil {
		return op.Args
	}
	for _, t := range terms {
		operands = append(operands, t.factors...)
	}
	return operands
}

// supply makes sure that this machine has the values of op's operands.
func (m *machine) supply(op *ir.Op) (err error) {
	for _, operand := range m.plan.operands(op) {
		switch {
		case m.values[operand] != nil:
		case m.whole.values[operand] != nil:
			m.values[operand] = m.narrow(m.whole.values[operand])
		case operand.Code.IsReduction():
			m.values[operand], err = m.piece(operand, m.cuts).compute(operand)
		default:
			m.values[operand], err = m.compute(operand)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// compute returns op's value over this machine's windows.
func (m *machine) compute(op *ir.Op) (*tile, error) {
	if isUncut(op) {
		if err := checkHeld(op, max(m.elements(op.Axes), m.elements(axesOf(op.Args[:op.Combiner.Size()])))); err != nil {
			return nil, err
		}
		return m.computeAtOnce(op)
	}
	if axis, _ := m.chooseCut(op); axis == nil {
		return m.computeAtOnce(op)
	}
	if err := checkHeld(op, m.elements(op.Axes)); err != nil {
		return nil, err
	}
	out := &tile{typ: op.Type, axes: m.plan.ordered(op.Axes), bits: make([]uint64, m.volume(op.Axes))}
	var part *tile
	var lastInputs []*tile
	err := m.inPieces(op, func(piece *machine) (err error) {
		// A long axis often runs far past its tensors, and there every piece is like the last.
		inputs := piece.inputs(op, map[*ir.Op]bool{})
		if part == nil || !slices.EqualFunc(inputs, lastInputs, sameTile) {
			part, err = piece.computeAtOnce(op)
		}
		if err != nil {
			return err
		}
		lastInputs = inputs
		out.paste(part, piece.placesIn(m.windows, out.axes))
		return nil
	})
	return out, err
}

func (m *machine) computeAtOnce(op *ir.Op) (*tile, error) {
	if err := m.supply(op); err != nil {
		return nil, err
	}
	if value := m.evaluate(op); value != nil {
		return value, nil
	}
	return nil, fmt.Errorf("%s: the interpreter cannot run %q on %s", op.Span, op.Code, op.Type)
}

// inputs lists this piece's parts of the held values and masks that op's value follows from.
func (m *machine) inputs(op *ir.Op, seen map[*ir.Op]bool) (tiles []*tile) {
	if op.Code.IsReduction() {
		m, seen = m.piece(op, m.cuts), map[*ir.Op]bool{}
		for _, axis := range op.Axes.Union(ir.Axes{op.Axis}) {
			tiles = append(tiles, m.windows[axis].present)
		}
	}
	for _, operand := range m.plan.operands(op) {
		if held := m.whole.values[operand]; held != nil {
			tiles = append(tiles, m.narrow(held))
		} else if !seen[operand] {
			seen[operand] = true
			tiles = append(tiles, m.inputs(operand, seen)...)
		}
	}
	return tiles
}

func sameTile(x, y *tile) bool {
	return x == y || slices.Equal(x.bits, y.bits) && slices.Equal(x.bound, y.bound) && slices.EqualFunc(x.others, y.others, sameTile)
}

// paste copies each element of part to its place in t, which is still being built.
func (t *tile) paste(part *tile, places []int64) {
	for i, other := range part.others {
		if i == len(t.others) {
			t.others = append(t.others, &tile{typ: other.typ, axes: t.axes, bits: make([]uint64, len(t.bits))})
		}
		t.others[i].paste(other, places)
	}
	if part.bound != nil && t.bound == nil {
		t.bound = make([]float64, len(t.bits))
	}
	for i, place := range places {
		t.bits[place] = part.bits[i]
		if part.bound != nil {
			t.bound[place] = part.bound[i]
		}
	}
}

// inPieces calls run with machines that together cover op's axes, in order.
// If op is small enough, that is m alone.
func (m *machine) inPieces(op *ir.Op, run func(piece *machine) error) error {
	axis, length := m.chooseCut(op)
	if axis == nil {
		return run(m)
	}
	narrower, w := cuts{}, m.windows[axis]
	maps.Copy(narrower, m.cuts)
	for done := 0; done < w.count; done += length {
		if err := m.ctx.Err(); err != nil {
			return err
		}
		narrower[axis] = window{bounding: w.bounding, start: w.start + int64(done), count: min(length, w.count-done)}
		if err := m.piece(op, narrower).inPieces(op, run); err != nil {
			return err
		}
	}
	return nil
}

// chooseCut returns the axis of op to cut and the length of a piece, or nil if none is needed.
func (m *machine) chooseCut(op *ir.Op) (*ir.Axis, int) {
	largest := op.Axes
	consider := func(axes ir.Axes) {
		if m.elements(axes) > m.elements(largest) {
			largest = axes
		}
	}
	for _, operand := range m.plan.operands(op) {
		consider(operand.Axes)
	}
	for _, t := range m.plan.terms[op] {
		consider(axesOf(t.left).Union(ir.Axes{op.Axis}))
		consider(axesOf(t.right).Union(ir.Axes{op.Axis}))
	}
	if op.Code.IsReduction() && m.plan.terms[op] == nil {
		consider(op.Axes.Union(ir.Axes{op.Axis}))
	}
	elements := m.elements(largest)
	if elements <= largestAtOnce {
		return nil, 0
	}
	for _, axis := range m.plan.ordered(largest) {
		if count := m.windows[axis].count; count > 1 && op.Axes.Has(axis) {
			return axis, max(1, int(float64(count)*largestVolume/elements))
		}
	}
	return nil, 0
}

// piece returns a machine for op with no values yet. It takes only the cuts of op's own
// axes, so a reduction sees the whole of the axis that it reduces.
func (m *machine) piece(op *ir.Op, wanted cuts) *machine {
	whole := m.whole
	p := &machine{job: m.job, ctx: m.ctx, whole: whole, bounding: whole.bounding, cuts: cuts{}, windows: maps.Clone(whole.windows), values: map[*ir.Op]*tile{}}
	for _, axis := range op.Axes {
		if w, ok := wanted[axis]; ok {
			p.cuts[axis], p.windows[axis] = w, w
		}
	}
	axes := op.Axes
	if op.Code.IsReduction() {
		axes = axes.Union(ir.Axes{op.Axis})
	}
	for _, axis := range axes {
		w := p.windows[axis]
		w.present = p.narrow(whole.windows[axis].present)
		p.windows[axis] = w
	}
	p.live, p.doubtful = p.narrow(whole.live), p.narrow(whole.doubtful)
	return p
}

// narrow returns this piece's part of one of the whole machine's tiles. It keeps nil.
func (m *machine) narrow(t *tile) *tile {
	if t == nil || !slices.ContainsFunc(t.axes, func(axis *ir.Axis) bool { return m.cuts[axis].count > 0 }) {
		return t
	}
	places := m.placesIn(m.whole.windows, t.axes)
	out := &tile{typ: t.typ, axes: t.axes, bits: each(places, func(place int64) uint64 { return t.bits[place] })}
	if t.bound != nil {
		out.bound = each(places, func(place int64) float64 { return t.bound[place] })
	}
	out.others = each(t.others, m.narrow)
	return out
}

// placesIn returns where each element of a dense tile lies in the same tile over wider windows.
func (w windows) placesIn(wider windows, axes ir.Axes) []int64 {
	places := make([]int64, w.volume(axes))
	for dim, axis := range axes {
		first, stride := w[axis].start-wider[axis].start, int64(wider.volume(axes[dim+1:]))
		offsets := make([]int64, w[axis].count)
		for i := range offsets {
			offsets[i] = (first + int64(i)) * stride
		}
		addInto(w, places, axes, offsets, ir.Axes{axis})
	}
	return places
}
