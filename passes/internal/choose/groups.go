package choose

import (
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/contract"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/subscript"
)

// A matrix instruction has one row axis, one column axis and one k, but a product may have a group
// of axes for each: the grid axes that only one operand has, and a nest of plain loops that it sums
// over, with the whole axes in the same sum. Joining each group into one axis makes a convolution one implicit GEMM:
//
//	grid b in B, p in P, q in Q, k in K          grid m in B·P·Q, k in K
//	  for r in R, s in S, c in C           →       for j in R·S·C
//	    x[b, p + r, q + s, c] * w[k, r, s, c]        x[m / Q / P, m / Q % P + j / C / S, m % Q + j / C % S, j % C] * w[k, j]
//
// The joint axis keeps the innermost one's name. Dimensions that a group spans and that lie packed
// are joined too, so that w above is a plain matrix again.

// group is the declarations of some axes. In the joint index, the last one changes fastest.
type group []*ir.Op

// innermost returns the axis that becomes the joint one: the loop or grid axis that the others hold, or else the last.
func (g group) innermost() *ir.Op {
	inner := g[len(g)-1]
	for _, decl := range g {
		if decl.Body != nil && (inner.Body == nil || slices.Contains(edit.Find(inner.Body, decl.Code), decl)) {
			inner = decl
		}
	}
	return inner
}

func (g group) axes() (axes ir.Axes) {
	for _, decl := range g {
		axes = append(axes, decl.Axis)
	}
	return axes
}

// findGroups lists the groups of a kernel that may be joined.
func (p *planner) findGroups(k *ir.Kernel) (groups []group) {
	w := p.request.Schedule
	outline := edit.NewOutline(k)
	pinsAxes := w.Pad != nil || w.Tail != "" || w.HotLoop != ir.Auto
	if len(outline.Axes) < 4 || pinsAxes || p.request.DeviceTable || p.request.Fallback {
		return nil
	}
	nests := p.findNests(k, outline)
	trial := edit.Kernel(k)
	twins := edit.NewOutline(trial).Axes
	for i, axis := range outline.Axes { // once joined, a whole axis no longer stands in a product's way
		if slices.ContainsFunc(nests, func(g group) bool { return g.axes().Has(axis) }) {
			twins[i].Fixed = 0
		}
	}
	contract.Find(trial)
	original := func(axes ir.Axes) (list ir.Axes) {
		for i, twin := range twins {
			if axes.Has(twin) {
				list = append(list, outline.Axes[i])
			}
		}
		return list
	}
	var operands [][2]ir.Axes
	var summed ir.Axes
	for _, dot := range edit.Find(trial.Body, ir.Dot) {
		operands = append(operands, [2]ir.Axes{original(dot.Args[0].Axes), original(dot.Args[1].Axes)})
		summed = summed.Union(original(ir.Axes{dot.Axis}))
	}
	if len(operands) == 0 {
		return nil
	}
	var reduced ir.Axes
	for _, reduction := range edit.Find(k.Body, ir.ReduceSum, ir.ReduceMax, ir.ReduceMin) {
		reduced = append(reduced, reduction.Axis)
	}
	var paired ir.Axes // along which two elements share a byte; joined, they would be stored by atomics
	for _, store := range edit.Find(k.Body, ir.Store) {
		if writesHalfBytes(store) {
			paired = paired.Union(edit.Subscripts(store)[store.Arg.Storage.Inner].Axes)
		}
	}
	for side := range 2 {
		groups = append(groups, slices.DeleteFunc(slices.Clone(outline.Grid), func(decl *ir.Op) bool {
			inBoth := slices.ContainsFunc(operands, func(pair [2]ir.Axes) bool { return pair[0].Has(decl.Axis) && pair[1].Has(decl.Axis) })
			return inBoth || paired.Has(decl.Axis) || reduced.Has(decl.Axis) || !operands[0][side].Has(decl.Axis) || !p.isJoinable(outline, decl)
		}))
	}
	for _, nest := range nests {
		if slices.ContainsFunc(nest.axes(), summed.Has) {
			groups = append(groups, nest.inMemoryOrder(k))
		}
	}
	return slices.DeleteFunc(groups, func(g group) bool {
		isNamed := func(decl *ir.Op) bool { return decl != g.innermost() && namesAxis(w, decl.Axis) }
		return len(g) < 2 || slices.ContainsFunc(g, isNamed) || !p.holds(g.fits(outline))
	})
}

func namesAxis(w ir.Schedule, axis *ir.Axis) bool {
	return w.Block[axis.Name] != 0 || w.Warps[axis.Name] != 0 || w.Cluster[axis.Name] != 0 || w.Split[axis.Name] != 0
}

// dropUnitAxes removes the outer grid axes that have only the index 0, such as that of a convolution's one group.
// The subscripts that they shift are then plain, as TMA needs them.
func (p *planner) dropUnitAxes(k *ir.Kernel, groups []group) {
	outline := edit.NewOutline(k)
	for _, decl := range outline.Grid[:len(outline.Grid)-1] {
		axis, isNeeded := decl.Axis, slices.ContainsFunc(groups, func(g group) bool { return slices.Contains(g, decl) })
		k.Body.Walk(func(op *ir.Op) { isNeeded = isNeeded || op.Axis == axis && op != decl && op.Code != ir.Index })
		if isNeeded || !edit.Is(decl.Args[1], 1) || !p.isJoinable(outline, decl) || namesAxis(p.request.Schedule, axis) {
			continue
		}
		edit.Rewrite(k.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
			hadAxis := op.Axes.Has(axis)
			if op.Axes = op.Axes.Without(axis); op.Code == ir.Declare {
				op.Var.Axes = op.Var.Axes.Without(axis)
			}
			switch {
			case op == decl:
				b.Ops = append(b.Ops, op.Body.Ops...)
				return op
			case op.Axis == axis:
				return b.Int(0)
			case hadAxis && op.Type == elem.I32 && op.Code == ir.Mul && (edit.Is(op.Args[0], 0) || edit.Is(op.Args[1], 0)) && len(op.Axes) == 0:
				return b.Int(0)
			case hadAxis && op.Type == elem.I32 && op.Code == ir.Add:
				return b.Math(op.Code, op.Args[0], op.Args[1])
			}
			return b.Add(op)
		})
	}
}

// isJoinable reports whether an axis runs from 0 to a size that the host knows, and bounds no other.
func (p *planner) isJoinable(outline *edit.Outline, decl *ir.Op) bool {
	end := edit.Formula(decl.Args[1])
	return (decl.Axis.Fixed == 0 || decl.Code == ir.Whole) && edit.Is(decl.Args[0], 0) && end != nil &&
		!slices.ContainsFunc(outline.Axes, func(other *ir.Axis) bool { return outline.Bounds(other).Has(decl.Axis) })
}

// extent is the number of indices of the joint axis.
func (g group) extent() *formula.Expr {
	extent := edit.Formula(g[0].Args[1])
	for _, decl := range g[1:] {
		extent = formula.Binary(formula.Mul, extent, edit.Formula(decl.Args[1]))
	}
	return extent
}

// fits says that no axis is empty, and that the joint one is no longer than a size may be.
func (g group) fits(outline *edit.Outline) *formula.Expr {
	condition := formula.Int(1)
	for i, decl := range g {
		condition = both(condition, both(binary(formula.Ge, edit.Formula(decl.Args[1]), 1), binary(formula.Le, g[:i+1].extent(), simt.MaxSize)))
		if decl.Code == ir.Whole {
			condition = both(condition, binary(formula.Le, edit.Formula(decl.Args[1]), decl.Axis.Fixed))
		}
		// The host computes in 64 bits, which must be what the kernel's 32 give.
		if wrapped := outline.WrappedFormula(decl.Args[1]); !wrapped.Equal(edit.Formula(decl.Args[1])) {
			condition = both(condition, formula.Binary(formula.Eq, wrapped, edit.Formula(decl.Args[1])))
		}
	}
	return condition
}

func (p *planner) joinGroups(k *ir.Kernel, groups []group) {
	for _, g := range groups {
		joint := g.innermost().Axis
		p.guard(g.fits(edit.NewOutline(k)), joint.Span, "the axes %v are not empty, and have at most %d indices together", g.axes(),
			simt.MaxSize)
		p.join(k, g, p.packedDimensions(k, g))
	}
}

// packedDimensions finds the tensors in which every access has a group's axes, and nothing else, in neighbouring
// dimensions that lie packed. It returns the first of those dimensions.
func (p *planner) packedDimensions(k *ir.Kernel, g group) map[*ir.Arg]int {
	analysis, found := subscript.Analyze(k), map[*ir.Arg]int{}
	for _, arg := range k.Args {
		accesses := accessesOf(k, arg)
		if arg.IsScalar() || len(accesses) == 0 || arg.Storage.Packed {
			continue
		}
		first := slices.IndexFunc(edit.Subscripts(accesses[0]), func(index *ir.Op) bool {
			return index.Code == ir.Index && index.Axis == g[0].Axis
		})
		if first < 0 || first+len(g) > len(arg.Shape) || arg.Storage.Inner >= first && arg.Storage.Inner < first+len(g)-1 {
			continue
		}
		spanned, packed, strides := true, formula.Int(1), arg.Storage.Strides
		for i, decl := range g {
			for _, access := range accesses {
				axis, divisor, spans := analysis.Spans(access.Args[first+i], arg.Shape[first+i])
				spanned = spanned && spans && divisor == 1 && axis == decl.Axis
			}
			if dim := first + i; i > 0 {
				packed = both(packed, formula.Binary(formula.Eq, strides[dim-1], formula.Binary(formula.Mul, strides[dim], arg.Shape[dim])))
			}
		}
		if spanned && p.holds(packed) {
			p.guard(packed, arg.Span, "the dimensions of %s along %v are packed", arg.Name, g.axes())
			found[arg] = first
		}
	}
	return found
}

// join replaces a group by its innermost axis, from whose index the others' are then computed.
func (p *planner) join(k *ir.Kernel, g group, packed map[*ir.Arg]int) {
	inner, axes, extent := g.innermost(), g.axes(), g.extent()
	joint := inner.Axis
	joined := func(set ir.Axes) ir.Axes {
		if slices.ContainsFunc(set, axes.Has) {
			return set.Without(axes...).Union(ir.Axes{joint})
		}
		return set
	}
	sizes := make([]*formula.Expr, len(g))
	for i, decl := range g {
		sizes[i] = edit.Formula(decl.Args[1])
	}
	multiple := 0
	if inner.Code == ir.For {
		multiple = p.knownMultiple(sizes[len(g)-1], joint)
	}
	size := func(b *edit.Builder, value *formula.Expr, multiple int) *ir.Op {
		if value.Op == formula.Number {
			return b.Int(int(value.Value))
		}
		return b.Add(&ir.Op{Code: ir.Launch, Type: elem.I32, Formula: value, Bits: uint64(multiple)})
	}
	if inner.Code == ir.Whole {
		for _, axis := range axes.Without(joint) {
			joint.Fixed *= axis.Fixed
		}
	} else {
		g.sinkInto(k, inner)
	}
	declared := false
	edit.Rewrite(k.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		op.Axes = joined(op.Axes)
		if op.Code == ir.Declare {
			op.Var.Axes = joined(op.Var.Axes)
		}
		if first, ok := packed[op.Arg]; ok {
			op.Args = slices.Replace(op.Args, first, first+len(g), b.Indices(joint))
		}
		switch at := slices.Index(axes, op.Axis); {
		case at < 0:
		case op.Code == ir.Whole && (declared || inner.Code != ir.Whole):
			return op
		case op.Code == ir.Whole: // the first of a group of whole axes, where all that has any of them can see it
			op.Axis, op.Args[1], declared = joint, size(b, extent, 0), true
		case op == inner:
			op.Args[1] = size(b, extent, 0)
		case op.Body != nil:
			b.Ops = append(b.Ops, op.Body.Ops...)
			return op
		case op.Code == ir.Index:
			index := b.Indices(joint)
			for i := len(g) - 1; i >= max(at, 1); i-- {
				code, unit := ir.Div, 0
				if i == at {
					code = ir.Rem
				}
				if i == len(g)-1 {
					unit = multiple
				}
				index = b.Math(code, index, size(b, sizes[i], unit))
			}
			return index
		case op.Args[0].Code == op.Code && op.Args[0].Axis == joint: // a later link of a chain
			return op.Args[0]
		default:
			op.Axis, op.Axes = joint, op.Axes.Without(joint)
		}
		return b.Add(op)
	})
	for arg, first := range packed {
		storage := *arg.Storage
		storage.Strides = slices.Delete(slices.Clone(storage.Strides), first, first+len(g)-1)
		if storage.Inner > first {
			storage.Inner -= len(g) - 1
		}
		arg.Shape, arg.Storage = slices.Replace(slices.Clone(arg.Shape), first, first+len(g), extent), &storage
	}
	edit.CSE(k.Body)
	edit.DCE(k.Body)
}

// sinkInto moves the values that follow from a group's other axes into its innermost one's body.
func (g group) sinkInto(k *ir.Kernel, inner *ir.Op) {
	var sunk []*ir.Op
	others := g.axes().Without(inner.Axis)
	var visit func(*ir.Block)
	visit = func(block *ir.Block) {
		block.Ops = slices.DeleteFunc(block.Ops, func(op *ir.Op) bool {
			if op.Body != nil && op != inner {
				visit(op.Body)
			}
			follows := op.Body == nil && slices.ContainsFunc(op.Axes, others.Has)
			if follows {
				sunk = append(sunk, op)
			}
			return follows
		})
	}
	visit(k.Body)
	inner.Body.Ops = append(sunk, inner.Body.Ops...)
}
