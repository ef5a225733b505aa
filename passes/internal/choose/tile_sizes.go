package choose

import (
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// heldAxes are those of the largest tile that an operation touches: its mask may have more than its operands.
func (s *stepper) heldAxes(op *ir.Op) ir.Axes {
	switch {
	case op.Code.IsReduction():
		return op.Axes.Union(ir.Axes{op.Axis})
	case op.Code == ir.Store || op.Code == ir.Atomic:
		return s.WrittenAxes(op)
	case op.Code == ir.Declare:
		return op.Var.Axes
	}
	return op.Axes
}

// heldPeriod is how many indices of an axis share one element of a value: a product needs one scale for each run.
func (s *stepper) heldPeriod(op *ir.Op, axis *ir.Axis) int {
	if len(op.Axes) > 2 && s.claimed.Has(axis) && op.Axes.Has(axis) && op.Type != elem.None {
		return s.Period(op, axis)
	}
	return 1
}

// largestTile returns the size of the largest value that has an axis, or of any if it is nil.
func (s *stepper) largestTile(with *ir.Axis) (size int, largest *ir.Op) {
	s.step.Kernel.Body.Walk(func(op *ir.Op) {
		axes := s.heldAxes(op)
		if with != nil && !axes.Has(with) {
			return
		}
		elements := 1
		for _, axis := range axes {
			elements = min(elements*(axis.Tile/edit.GCD(s.heldPeriod(op, axis), axis.Tile)), 1<<40)
		}
		if elements > size {
			size, largest = elements, op
		}
	})
	return size, largest
}

func (s *stepper) checkTileSizes() error {
	if s.step.Threads > mostThreads {
		return diag.Errorf(s.at("warps"), "these warps have %d threads; a workgroup has at most 1024", s.step.Threads)
	}
	most := mostPerThread * s.step.Threads
	if len(s.claimed) == 0 { // it is all in registers, and an assembler takes minutes to spill it
		most = min(most, s.target.UnitRegisters)
	}
	if size, op := s.largestTile(nil); size > most {
		refusal := tooLarge(op.Span, size, s.step.Threads, most)
		if !slices.ContainsFunc(s.heldAxes(op), func(axis *ir.Axis) bool { return axis.Fixed == 0 && axis.Tile > 1 }) {
			refusal = refusal.Notef("the program fixes its size, by its steps and whole axes")
		}
		return refusal
	}
	return nil
}

func tooLarge(at diag.Span, elements, threads, most int) *diag.Diagnostic {
	return diag.Errorf(at, "this tile has %d elements; %d threads hold at most %d", elements, threads, most).
		Helpf("use a smaller block or step, more warps, or a for loop in place of a whole axis")
}

// tileShape is the axes of some value, each with the period over which the value is constant.
type tileShape struct {
	axes    ir.Axes
	periods []int
	value   *ir.Op
}

// surveyShapes lists the different shapes of the kernel's values and masks.
func (s *search) surveyShapes() {
	s.step.Kernel.Body.Walk(func(op *ir.Op) {
		axes := op.Axes
		if op.Code != ir.Declare { // whose variable counts where it is read
			axes = s.heldAxes(op)
		}
		next := tileShape{value: op}
		for _, axis := range s.Axes {
			if !axes.Has(axis) || !edit.IsTiled(axis) {
				continue
			}
			next.axes, next.periods = append(next.axes, axis), append(next.periods, s.heldPeriod(op, axis))
		}
		isSame := func(other tileShape) bool {
			return slices.Equal(other.axes, next.axes) && slices.Equal(other.periods, next.periods)
		}
		if len(next.axes) > 0 && !slices.ContainsFunc(s.shapes, isSame) {
			s.shapes = append(s.shapes, next)
		}
	})
}

// largestShape returns the size of a candidate's largest value, and that value.
func (s *search) largestShape(c *candidate) (size int, largest *ir.Op) {
	for _, each := range s.shapes {
		if c.fits[0].Microscaled && each.value == s.products[0].op.Args[3] { // the instruction applies it
			continue
		}
		elements := 1
		for i, axis := range each.axes {
			tile := s.tile(c, axis)
			elements = min(elements*(tile/edit.GCD(each.periods[i], tile)), 1<<40)
		}
		if elements > size {
			size, largest = elements, each.value
		}
	}
	return size, largest
}
