package choose

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// route is how an operand reaches its instruction.
type route uint8

const (
	direct   route = iota // it is computed in the registers that the instruction reads
	staged                // the threads that multiply compute it, and store it in shared memory
	produced              // a producer does that for them
	copied                // a producer copies it to shared memory, where the instruction reads it
	unpacked              // a producer copies what it is computed from, and it is then direct
)

func (r route) isStored() bool { return r == staged || r == produced }

// operand is what the search needs to know of one side of a product.
type operand struct {
	value   *ir.Op
	free, k *ir.Axis
	loads   []*ir.Op // those that bring its elements, each alone or packed in words
	source  *ir.Op   // the product that it is computed from, if any
	// streams is set if it changes from one iteration of its loop to the next, and inRegisters if
	// it is computed from values that already lie in registers.
	streams, inRegisters bool
	packed               bool
	pure                 bool // it follows from inputs alone
	work                 int  // operations on each element
}

// product is what the search needs to know of a Dot.
type product struct {
	op           *ir.Op
	loop         *ir.Op // around it, or nil
	sides        [2]*operand
	instructions [2][]*ir.MMA // as it is, and with the operands swapped
	exponents    []*ir.Op     // the e8m0 loads that scale each operand, or nil for one, if that is all the scale is
	scaleLoads   []*ir.Op
}

func (s *stepper) analyzeProduct(dot *ir.Op, known map[*ir.Op]*operand) (*product, error) {
	p := &product{op: dot, loop: s.LoopOf(dot), exponents: s.exponentsOf(dot)}
	for side, free := range []*ir.Axis{dot.Product.Rows, dot.Product.Cols} {
		value := dot.Args[side]
		if o := known[value]; o == nil || o.k != dot.Axis || o.free != free {
			known[value] = s.analyzeOperand(value, free, dot)
		}
		p.sides[side] = known[value]
		var err error
		p.instructions[side], err = s.instructions(p, side == 1)
		if err != nil {
			return nil, err
		}
	}
	for _, scale := range dot.Args[3:] {
		for _, op := range edit.Inputs(scale) {
			if op.Code == ir.Load && !slices.Contains(p.scaleLoads, op) {
				p.scaleLoads = append(p.scaleLoads, op)
			}
		}
	}
	return p, nil
}

func (s *stepper) exponentsOf(dot *ir.Op) []*ir.Op {
	if len(dot.Args) != 4 {
		return nil
	}
	factors, exponents := dot.Args[3:], make([]*ir.Op, 2)
	if factors[0].Code == ir.Mul {
		factors = factors[0].Args
	}
	for _, factor := range factors {
		side := slices.IndexFunc([]*ir.Axis{dot.Product.Rows, dot.Product.Cols}, factor.Axes.Has)
		if factor.Code != ir.Convert || side < 0 || exponents[side] != nil || factor.Axes.Covers(ir.Axes{dot.Product.Rows, dot.Product.Cols}) {
			return nil
		}
		// Outside its tensor a scale is 0, which the instruction cannot be given; but there an operand is 0 too.
		load := factor.Args[0]
		exponents[side] = load
		if load.Code != ir.Load || load.Type != elem.F8E8M0 || !s.hasPlainSubscripts(load) {
			return nil
		}
	}
	return exponents
}

// scalesItself reports whether an instruction can apply a product's scale.
func (p *product) scalesItself(m *ir.MMA) bool {
	return m.ScaleRun > 0 && p.exponents != nil && p.op.Product.Run%m.ScaleRun == 0
}

func (s *stepper) analyzeOperand(value *ir.Op, free *ir.Axis, dot *ir.Op) *operand {
	o := &operand{value: value, free: free, k: dot.Axis, pure: isPure(value)}
	loop := s.LoopOf(dot)
	o.streams = loop != nil && (s.VariesWith(value, loop) || s.RangeVariesWith(o.k, loop))
	for _, op := range edit.Inputs(value) {
		whole := op.Axes.Has(free) && op.Axes.Has(o.k)
		switch {
		case op.Code == ir.Dot:
			o.source, o.inRegisters = op, true
		case op.Code == ir.Get && whole:
			o.inRegisters = true
		case op.Code == ir.Load && whole && s.holdsElements(op, o):
			o.loads, o.packed = append(o.loads, op), o.packed || op.Arg.Storage.Packed
		case whole:
			o.work++
		}
	}
	return o
}

// sharing is how many of an operand's elements come from one that a load reads.
func (s *stepper) sharing(load *ir.Op, o *operand) int {
	return s.Period(load, o.k) * s.Period(load, o.free)
}

// holdsElements tells a load of an operand's elements, which words may hold several of, from one of its scales.
func (s *stepper) holdsElements(load *ir.Op, o *operand) bool {
	const leastBits = 2 // of an element in a word
	sharing := s.sharing(load, o)
	return sharing == 1 || sharing > 1 && load.Type.IsInt() && sharing*leastBits <= load.Type.Bits()
}

// hasPlainSubscripts reports whether each subscript is an axis of its own that begins at 0, divided or not.
func (s *stepper) hasPlainSubscripts(load *ir.Op) bool {
	var seen ir.Axes
	for dim, subscript := range edit.Subscripts(load) {
		axis, _, spans := s.Spans(subscript, load.Arg.Shape[dim])
		if !spans || seen.Has(axis) {
			return false
		}
		seen = append(seen, axis)
	}
	return true
}

// routeOf chooses the route of an instruction's first (side 0) or second operand.
func (s *search) routeOf(c *candidate, o *operand, m *ir.MMA, side int) route {
	mustShare, copyable := m.ReadsShared && side == 1, c.specialized && s.isCopyable(c, o)
	switch {
	case copyable && s.canReadCopy(c, o, m, side):
		return copied
	case mustShare && (o.inRegisters || o.packed), m.ReadsShared && !o.streams && !o.inRegisters && !o.packed:
		return staged
	case o.inRegisters || o.packed || !o.streams:
		return direct
	case copyable && !mustShare:
		return unpacked
	case c.specialized && o.pure && s.producerCanHold(c, o):
		return produced
	}
	return staged
}

func (s *search) isCopyable(c *candidate, o *operand) bool {
	return !o.inRegisters && len(o.loads) > 0 && !slices.ContainsFunc(o.loads, func(load *ir.Op) bool {
		return s.copyOf(c, load, true).fill == ""
	})
}

// canReadCopy reports whether an instruction can take an operand just as a copy leaves it.
func (s *search) canReadCopy(c *candidate, o *operand, m *ir.MMA, side int) bool {
	p := s.copyOf(c, o.loads[0], true)
	if !m.ReadsShared || o.value != o.loads[0] || o.value.Type != []ir.Operand{m.A, m.B}[side].Type || !p.isWhole() {
		return false
	}
	// A slot can be cleared of what no row has, but not of what only some lack.
	return !s.Bounds(o.k).Has(o.free) && (p.axes[0] == o.k || s.canTranspose(c, o, o.value.Type, side))
}

// canTranspose reports whether wgmma can read an operand that is contiguous along its free axis.
func (s *search) canTranspose(c *candidate, o *operand, t elem.Type, side int) bool {
	tile, panel := s.tile(c, o.free), ir.LineBytes/2
	if o.free.Fixed != 0 && tile%panel != 0 { // narrower panels take more copies, but the program has left no choice
		panel /= 2
	}
	if warps, _ := s.warpsAlong(c, o.free); side == 1 {
		tile /= warps
	}
	return t.Bits() == 16 && tile%panel == 0
}
