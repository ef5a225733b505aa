package choose

import (
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/subscript"
)

// mergeAxes joins grid axes that only ever index neighbouring, packed dimensions, so
// that short rows do not leave lanes idle. The joint axis keeps the inner one's name; a schedule
// that gives the outer one a tile keeps the two apart.
func (s *stepper) mergeAxes() {
	if s.wanted.Pad != nil || s.planner.request.DeviceTable {
		return
	}
	for merged := true; merged; {
		merged = slices.ContainsFunc(s.accesses(), func(access *ir.Op) bool {
			for dim := 1; dim < len(access.Arg.Shape); dim++ {
				joined := s.merge(access.Args[dim-1], access.Args[dim])
				if joined {
					return true
				}
			}
			return false
		})
		s.Analysis = subscript.Analyze(s.step.Kernel)
	}
	for _, arg := range s.step.Kernel.Args {
		s.mergeComponents(arg)
	}
}

// neighbours finds, for each tensor that the two indices reach, the dimension of the outer.
func (s *stepper) neighbours(outer, inner *ir.Op) (map[*ir.Arg]int, bool) {
	dims, ok := map[*ir.Arg]int{}, true
	pair := ir.Axes{outer.Axis, inner.Axis}
	s.step.Kernel.Body.Walk(func(op *ir.Op) {
		uses := 0
		for _, arg := range op.Args {
			if arg.Code == ir.Index && pair.Has(arg.Axis) {
				uses++
			}
		}
		dim := slices.Index(op.Args, outer)
		switch {
		case op.Code.IsReduction() && pair.Has(op.Axis):
			ok = false
		case uses == 0:
			ok = ok && (op.Var == nil || op.Var.Axes.Has(outer.Axis) == op.Var.Axes.Has(inner.Axis))
		case uses == 2 && op.Arg != nil && dim >= 0 && dim+1 < len(op.Arg.Shape) && op.Args[dim+1] == inner:
			dims[op.Arg] = dim
		default:
			ok = false
		}
	})
	for _, access := range s.accesses() {
		if dim, reached := dims[access.Arg]; reached {
			_, _, spansOuter := s.Spans(access.Args[dim], access.Arg.Shape[dim])
			_, _, spansInner := s.Spans(access.Args[dim+1], access.Arg.Shape[dim+1])
			ok = ok && access.Args[dim] == outer && spansOuter && spansInner && !access.Arg.Storage.Packed && access.Arg.Storage.Inner != dim
		}
	}
	return dims, ok
}

func (s *stepper) merge(outer, inner *ir.Op) bool {
	for _, index := range []*ir.Op{outer, inner} {
		if index.Code != ir.Index || s.Decl(index.Axis).Code != ir.Grid || index.Axis.Fixed != 0 || outer == inner {
			return false
		}
	}
	dims, ok := s.neighbours(outer, inner)
	if !ok || s.wanted.Block[outer.Axis.Name] != 0 {
		return false
	}
	extent := formula.Binary(formula.Mul, edit.Formula(s.Decl(outer.Axis).Args[1]), edit.Formula(s.Decl(inner.Axis).Args[1]))
	packed := binary(formula.Le, extent, simt.MaxSize)
	for _, arg := range s.step.Kernel.Args {
		if dim, reached := dims[arg]; reached {
			strides := arg.Storage.Strides
			follows := formula.Binary(formula.Eq, strides[dim], formula.Binary(formula.Mul, strides[dim+1], arg.Shape[dim+1]))
			packed = both(packed, whereUsed(arg, dim, follows))
		}
	}
	if !s.planner.holds(packed) {
		return false
	}
	s.planner.guard(packed, s.step.Kernel.Span, "the dimensions along %s and %s are packed", outer.Axis.Name, inner.Axis.Name)
	s.dropOuter(outer, inner.Axis, dims, extent)
	for _, arg := range s.step.Kernel.Args {
		if dim, reached := dims[arg]; reached {
			s.mergeDimensions(arg, dim, extent)
		}
	}
	return true
}

// dropOuter removes the outer axis from the kernel and gives the inner one the joint extent.
func (s *stepper) dropOuter(outer *ir.Op, inner *ir.Axis, dims map[*ir.Arg]int, extent *formula.Expr) {
	edit.Rewrite(s.step.Kernel.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		op.Axes = op.Axes.Without(outer.Axis)
		if op.Var != nil {
			op.Var.Axes = op.Var.Axes.Without(outer.Axis)
		}
		if dim, reached := dims[op.Arg]; reached {
			op.Args = slices.Delete(op.Args, dim, dim+1)
		}
		switch {
		case op.Code == ir.Grid && op.Axis == outer.Axis:
			b.Ops = append(b.Ops, op.Body.Ops...)
			return op
		case op.Code == ir.Grid && op.Axis == inner:
			op.Args[1] = b.Add(&ir.Op{Code: ir.Launch, Type: op.Args[1].Type, Formula: extent})
		}
		return b.Add(op)
	})
	edit.DCE(s.step.Kernel.Body)
}

func (s *stepper) mergeDimensions(arg *ir.Arg, dim int, extent *formula.Expr) {
	storage := *arg.Storage
	storage.Strides = slices.Delete(slices.Clone(storage.Strides), dim, dim+1)
	if storage.Inner > dim {
		storage.Inner--
	}
	arg.Shape, arg.Storage = slices.Replace(slices.Clone(arg.Shape), dim, dim+2, extent), &storage
	s.planner.findAlignment(s.step.Kernel, arg)
}

// mostComponents is the longest dimension that counts as the components of one element.
const mostComponents = 4

// mergeComponents turns x[n, 0] and x[n, 1] of a packed x[N, 2] into x[2*n] and x[2*n + 1] of an x[2*N],
// whose rows are long enough for wide accesses.
func (s *stepper) mergeComponents(arg *ir.Arg) {
	last, accesses := len(arg.Shape)-1, accessesOf(s.step.Kernel, arg)
	if last < 1 || len(accesses) == 0 || arg.Storage.Inner != last || arg.Storage.Packed || arg.Type.Bits() < 8 {
		return
	}
	count := int(arg.Shape[last].Value)
	if arg.Shape[last].Op != formula.Number || count < 2 || count > mostComponents {
		return
	}
	for _, access := range accesses {
		component, isConstant := access.Args[last].Int()
		axis, divisor, spans := s.Spans(access.Args[last-1], arg.Shape[last-1])
		if !isConstant || component < 0 || component >= int64(count) || !spans || divisor != 1 || !edit.IsTiled(axis) {
			return
		}
	}
	extent := binary(formula.Mul, arg.Shape[last-1], count)
	packed := both(binary(formula.Le, extent, simt.MaxSize), whereUsed(arg, last-1, binary(formula.Eq, arg.Storage.Strides[last-1], count)))
	if !s.planner.holds(packed) {
		return
	}
	s.planner.guard(packed, arg.Span, "the last two dimensions of %s are packed", arg.Name)
	edit.Rewrite(s.step.Kernel.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		if op.Arg == arg {
			component, _ := op.Args[last].Int()
			op.Args = slices.Replace(op.Args, last-1, last+1, b.With(ir.Add, b.With(ir.Mul, op.Args[last-1], count), int(component)))
		}
		return b.Add(op)
	})
	edit.CSE(s.step.Kernel.Body)
	edit.DCE(s.step.Kernel.Body)
	s.Analysis = subscript.Analyze(s.step.Kernel)
	s.mergeDimensions(arg, last-1, extent)
}
