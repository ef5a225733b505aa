// Package contract finds the matrix products of a kernel. It turns each sum over a product into
// Dots, with the factors that are constant over a run of the summed axis taken out as scales:
//
//	acc + sum[k](a[m, k] * b[n, k] * s[n, k / 128])   becomes   dot(a, b, acc, s) with runs of 128
package contract

import (
	"math"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/subscript"
)

const (
	// LongestWhole is the longest whole axis whose operands are staged for a matrix product.
	LongestWhole = 2048
	// mostParts bounds the terms of a sum and the factors of a term, since shared
	// subexpressions can make either exponential.
	mostParts = 64
)

// term is one signed product of a sum.
type term struct {
	value  *ir.Op
	negate bool
	// apart lists the factors that may not be multiplied by other scales before they are by the sum.
	apart []*ir.Op
}

// Products is what Find has found.
type Products struct {
	Axes     ir.Axes // along which the products' rows, columns and sums lie
	Warnings []*diag.Diagnostic
}

type finder struct {
	*subscript.Analysis
	found Products
}

// Find rewrites a kernel's sums over products as Dots.
func Find(k *ir.Kernel) Products {
	s := &finder{Analysis: subscript.Analyze(k)}
	edit.Rewrite(k.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		switch {
		case op.Code == ir.ReduceSum && op.Type != elem.I64:
			return s.contract(b, op)
		case op.Code == ir.Add || op.Code == ir.Sub:
			return s.accumulate(b, op)
		}
		return b.Add(op)
	})
	edit.CSE(k.Body)
	edit.DCE(k.Body)
	return s.found
}

// accumulate folds x ± (a chain of Dots from zero) into the chain.
func (s *finder) accumulate(b *edit.Builder, op *ir.Op) *ir.Op {
	for side, term := range slices.Backward(op.Args) {
		start, dot := op.Args[1-side], term
		if s.sumsOneIndex(term) && !start.Axes.Has(term.Axis) {
			dot = term.Args[0]
		}
		if dot.Code != ir.Dot || !startsAtZero(dot) || !dot.Axes.Covers(start.Axes) || op.Code == ir.Sub && side == 0 {
			continue
		}
		chain := rechain(b, dot, start, op.Code == ir.Sub)
		if dot == term {
			return chain
		}
		sum := edit.Copies{}.Op(term)
		sum.Args[0] = chain
		return b.Add(sum)
	}
	return b.Add(op)
}

// sumsOneIndex reports whether a sum is over a loop whose step is 1, and whose index every row has.
func (s *finder) sumsOneIndex(op *ir.Op) bool {
	return op.Code == ir.ReduceSum && op.Axis.Fixed == 1 && s.Decl(op.Axis).Code == ir.For && len(s.Bounds(op.Axis)) == 0
}

func startsAtZero(op *ir.Op) bool {
	for op.Code == ir.Dot {
		op = op.Args[2]
	}
	return op.Code == ir.Const && op.Bits == 0
}

func rechain(b *edit.Builder, dot, start *ir.Op, negate bool) *ir.Op {
	if dot.Code != ir.Dot {
		return start
	}
	copied, product := edit.Copies{}.Op(dot), *dot.Product
	product.Negate = product.Negate != negate
	copied.Product, copied.Args[2] = &product, rechain(b, dot.Args[2], start, negate)
	return b.Add(copied)
}

func terms(op *ir.Op, negate bool, list []term) []term {
	switch {
	case len(list) > mostParts:
	case op.Code == ir.Add || op.Code == ir.Sub:
		return terms(op.Args[1], negate != (op.Code == ir.Sub), terms(op.Args[0], negate, list))
	case op.Code == ir.Neg:
		return terms(op.Args[0], !negate, list)
	case op.Code == ir.Widen && (op.Args[0].Code == ir.Add || op.Args[0].Code == ir.Sub) && productBits(op, 0) < 32:
		return terms(op.Args[0], negate, list)
	}
	return append(list, term{value: op, negate: negate})
}

func (s *finder) contract(b *edit.Builder, sum *ir.Op) *ir.Op {
	if decl := s.Decl(sum.Axis); sum.Axis.Fixed == 1 || sum.Axis.Tile == 1 || decl.Code == ir.Whole && sum.Axis.Fixed > LongestWhole {
		return b.Add(sum)
	}
	if s.Decl(sum.Axis).Code == ir.Grid {
		if s.couldReuse(s.factors(&term{}, &edit.Builder{}, sum.Args[0], sum.Axis, nil), sum) {
			s.found.Warnings = append(s.found.Warnings, diag.Warningf(sum.Span, "this product sums over a grid axis, so it runs on the vector units").
				Helpf("sum over %s in a for loop, which the compiler splits among workgroups where that pays", sum.Axis.Name))
		}
		return b.Add(sum)
	}
	chain := b.Number(sum.Type, 0)
	var rest []term
	for _, t := range terms(sum.Args[0], false, nil) {
		if dot := s.dot(b, sum, t, chain); dot != nil {
			chain = dot
		} else {
			rest = append(rest, t)
		}
	}
	if chain.Code != ir.Dot {
		return b.Add(sum)
	}
	for _, t := range rest {
		value := b.Convert(t.value, sum.Type)
		for _, kept := range sum.Axes { // the term may lack an axis whose range decides what is summed
			if s.Bounds(kept).Has(sum.Axis) {
				value = b.Select(s.inRange(b, kept), value, b.Number(sum.Type, 0))
			}
		}
		axes := value.Axes.Without(sum.Axis).Union(s.Bounds(sum.Axis))
		part := b.Add(&ir.Op{Code: ir.ReduceSum, Type: sum.Type, Axis: sum.Axis, Axes: axes, Args: []*ir.Op{value}})
		code := ir.Add
		if t.negate {
			code = ir.Sub
		}
		chain = b.Op(code, sum.Type, chain, part)
	}
	return chain
}

// factors flattens a product, looking through the widenings that cannot change it.
func (s *finder) factors(t *term, b *edit.Builder, op *ir.Op, k *ir.Axis, list []*ir.Op) []*ir.Op {
	switch {
	case len(list) > mostParts:
	case op.Code == ir.Mul:
		return s.factors(t, b, op.Args[1], k, s.factors(t, b, op.Args[0], k, list))
	case op.Code == ir.Neg:
		t.negate = !t.negate
		return s.factors(t, b, op.Args[0], k, list)
	case op.Code == ir.Div && op.Type == elem.F32 && s.Period(op.Args[1], k) != 1:
		return append(s.factors(t, b, op.Args[0], k, list), t.reciprocal(b, op.Args[1])...)
	case op.Code == ir.Widen && widensExactly(op):
		return s.factors(t, b, op.Args[0], k, list)
	}
	return append(list, op)
}

// widensExactly reports whether a Widen's operand is too narrow to have wrapped or been rounded.
func widensExactly(widen *ir.Op) bool {
	x := widen.Args[0]
	return x.Type.Bits() < 32 || x.Code == ir.Mul && productBits(x, 0) < 32 || x.Code == ir.Widen && productBits(widen, 0) < 32
}

// reciprocal returns factors whose product is 1 / divisor. Where that may lie outside f32's
// normal range although the quotients do not, a power of two is kept apart from it.
func (t *term) reciprocal(b *edit.Builder, divisor *ir.Op) []*ir.Op {
	const smallest, rescue = 0x1p-126, 0x1p24
	number := func(value float64) *ir.Op { return b.Number(elem.F32, value) }
	source := divisor
	if source.Code == ir.Widen || source.Code == ir.Convert {
		source = source.Args[0]
	}
	magnitude := math.Abs(source.Type.Decode(source.Bits))
	wideExponent := source.Type == elem.F32 || source.Type == elem.BF16 || source.Type == elem.F8E8M0
	if !wideExponent || source.Code == ir.Const && magnitude >= smallest && magnitude <= 1/smallest {
		return []*ir.Op{b.Op(ir.Div, elem.F32, number(1), divisor)}
	}
	size := b.Op(ir.Abs, elem.F32, divisor)
	power := b.Select(b.Less(size, number(smallest)), number(rescue), b.Select(b.Less(number(1/smallest), size), number(1/rescue), number(1)))
	factors := []*ir.Op{power, b.Op(ir.Div, elem.F32, number(1), b.Op(ir.Mul, elem.F32, divisor, power))}
	t.apart = append(t.apart, factors...)
	return factors
}

// scalesOf multiplies neighbouring scales together, but for those that are kept apart.
func (t *term) scalesOf(b *edit.Builder, factors []*ir.Op, sum elem.Type) (scales []*ir.Op) {
	for len(factors) > 0 {
		count := slices.IndexFunc(factors, func(factor *ir.Op) bool { return slices.Contains(t.apart, factor) })
		if count < 0 {
			count = len(factors)
		}
		count = max(count, 1)
		scales, factors = append(scales, b.Convert(multiply(b, factors[:count], sum), sum)), factors[count:]
	}
	return scales
}

// productBits bounds the width of an integer sum of products.
func productBits(op *ir.Op, depth int) int {
	switch {
	case depth > 4:
	case op.Code == ir.Mul:
		return productBits(op.Args[0], depth+1) + productBits(op.Args[1], depth+1)
	case op.Code == ir.Add || op.Code == ir.Sub:
		if op.Type.IsInt() {
			return 1 + max(productBits(op.Args[0], depth+1), productBits(op.Args[1], depth+1))
		}
	case op.Code == ir.Widen:
		return productBits(op.Args[0], depth+1)
	}
	return op.Type.Bits()
}

// dot returns acc plus one term of a sum as a Dot, or nil if the term is no matrix product.
func (s *finder) dot(b *edit.Builder, sum *ir.Op, t term, acc *ir.Op) *ir.Op {
	k := sum.Axis
	var varying, scales []*ir.Op
	run := 0
	for _, factor := range s.factors(&t, b, t.value, k, nil) {
		if p := s.Period(factor, k); p == 1 {
			varying = append(varying, factor)
		} else {
			scales, run = append(scales, factor), edit.GCD(run, p)
		}
	}
	rows, cols, sides := s.divide(varying, sum)
	if rows == nil {
		if s.couldReuse(varying, sum) {
			s.found.Warnings = append(s.found.Warnings,
				diag.Warningf(sum.Span, "this sum is not a product of two matrices, so it runs on the vector units").
					Helpf("give each factor that varies along %s only one of the result's axes", k.Name))
		}
		return nil
	}
	s.found.Axes = s.found.Axes.Union(ir.Axes{rows, cols, k})
	for _, batch := range sum.Axes.Without(rows, cols) {
		batch.Tile = 1
	}
	args := []*ir.Op{multiply(b, sides[0], sum.Type), multiply(b, sides[1], sum.Type), acc}
	for _, kept := range sum.Axes {
		if s.Bounds(kept).Has(k) {
			side := 0
			if kept == cols || s.Bounds(kept).Has(cols) {
				side = 1
			}
			args[side] = b.Select(s.inRange(b, kept), args[side], b.Number(args[side].Type, 0))
		}
	}
	args = append(args, t.scalesOf(b, scales, sum.Type)...)
	return b.Add(&ir.Op{
		Code: ir.Dot, Type: sum.Type, Axis: k, Axes: sum.Axes, Args: args,
		Product: &ir.Product{Rows: rows, Cols: cols, Run: s.alignedRun(run, k), Negate: t.negate},
	})
}

// couldReuse reports whether a sum has what makes matrix instructions worth having: two factors that
// each serve many indices of an axis that only the other has. A batch of dot products, or of matrices
// times vectors, reads each element once and loses nothing on the vector units.
func (s *finder) couldReuse(factors []*ir.Op, sum *ir.Op) bool {
	const many = 16
	if sum.Axis.Fixed != 0 && sum.Axis.Fixed < many {
		return false
	}
	free := slices.DeleteFunc(s.freeAxes(sum, sum.Axis), func(axis *ir.Axis) bool { return axis.Fixed != 0 && axis.Fixed < many })
	hasOwn := func(x, y *ir.Op) bool { return slices.ContainsFunc(x.Axes.Without(y.Axes...), free.Has) }
	return slices.ContainsFunc(factors, func(x *ir.Op) bool {
		return slices.ContainsFunc(factors, func(y *ir.Op) bool { return hasOwn(x, y) && hasOwn(y, x) })
	})
}

// inRange says where an axis's index lies within its bounds.
func (s *finder) inRange(b *edit.Builder, axis *ir.Axis) *ir.Op {
	index, bounds := b.Indices(axis), s.Decl(axis).Args
	return b.And(b.Op(ir.Le, elem.Bool, bounds[0], index), b.Less(index, bounds[1]))
}

// masksSeparate reports whether each mask along the summed axis can go on one operand alone.
func (s *finder) masksSeparate(sum *ir.Op, rows, cols *ir.Axis) bool {
	return !slices.ContainsFunc(sum.Axes.Union(ir.Axes{sum.Axis}), func(axis *ir.Axis) bool {
		masked := s.Bounds(axis).Union(ir.Axes{axis})
		return masked.Covers(ir.Axes{rows, cols, sum.Axis})
	})
}

// alignedRun shortens a run so that the tiles of an axis that the program places begin on one.
func (s *finder) alignedRun(run int, k *ir.Axis) int {
	if run == 0 || k.Fixed == 0 {
		return run
	}
	start, constant := s.Decl(k).Args[0].Int()
	if !constant {
		return 1
	}
	if s.Decl(k).Code == ir.For {
		run = edit.GCD(run, k.Fixed)
	}
	return edit.GCD(run, int(max(start, -start)))
}

// freeAxes lists the axes of op, other than k, that can have tiles, the last declared first.
func (s *finder) freeAxes(op *ir.Op, k *ir.Axis) ir.Axes {
	var free ir.Axes
	for _, axis := range slices.Backward(s.Axes) {
		if axis != k && op.Axes.Has(axis) && axis.Fixed != 1 && axis.Tile != 1 {
			free = append(free, axis)
		}
	}
	return free
}

// divide shares the factors that vary along k between the two operands.
func (s *finder) divide(factors []*ir.Op, sum *ir.Op) (rows, cols *ir.Axis, sides [2][]*ir.Op) {
	free := s.freeAxes(sum, sum.Axis)
	for i, cols := range free {
		sides = [2][]*ir.Op{}
		for _, factor := range factors {
			if factor.Axes.Has(cols) {
				sides[1] = append(sides[1], factor)
			} else {
				sides[0] = append(sides[0], factor)
			}
		}
		own := edit.AxesOf(sides[0]...).Without(edit.AxesOf(sides[1]...)...)
		for _, rows := range free[i+1:] {
			tiled := func(batch *ir.Axis) bool { return batch.Fixed != 0 || s.found.Axes.Has(batch) }
			if len(sides[1]) > 0 && own.Has(rows) && s.masksSeparate(sum, rows, cols) &&
				!slices.ContainsFunc(free.Without(rows, cols), tiled) {
				return rows, cols, sides
			}
		}
	}
	return nil, nil, sides
}

// multiply returns a product in the given type, or a lone factor in its own.
func multiply(b *edit.Builder, factors []*ir.Op, t elem.Type) *ir.Op {
	product := factors[0]
	for _, factor := range factors[1:] {
		product = b.Op(ir.Mul, t, b.Convert(product, t), b.Convert(factor, t))
	}
	return product
}
