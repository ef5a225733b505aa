package rows

import (
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// sum[n](exp(x − max[n](x))) would take two passes. One is enough if each partial sum comes with the
// maximum that it was taken from, and is rescaled when it meets a larger one (Milakov and Gimelshein).

// fuseSoftmax makes one reduction of each such pair over an axis.
func fuseSoftmax(k *ir.Kernel, axis *ir.Axis) {
	sums := map[*ir.Op]*ir.Op{} // by their maxima
	for _, sum := range edit.Find(k.Body, ir.ReduceSum) {
		if top := subtractedMaximum(sum); top != nil && sum.Axis == axis {
			sums[top] = sum
		}
	}
	fused := map[*ir.Op]*ir.Op{}
	edit.Rewrite(k.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		sum := sums[op]
		if sum == nil {
			if fused[op] != nil {
				return fused[op]
			}
			return b.Add(op)
		}
		pair := b.Results(rescalingSum(sum.Args[0].Code).Reduction(axis, op.Axes, []*ir.Op{op.Args[0], b.Number(elem.F32, 1)}))
		top, total := b.Op(ir.Max, elem.F32, pair[0], b.Number(elem.F32, math.Inf(-1))), pair[1]
		// An infinite maximum makes a term NaN, unless there are none.
		isEmpty := b.Op(ir.Eq, elem.Bool, total, b.Number(elem.F32, 0))
		fused[sum] = b.Select(isEmpty, total, b.Op(ir.Add, elem.F32, total, b.Op(ir.Sub, elem.F32, top, top)))
		return top
	})
	edit.DCE(k.Body)
}

// subtractedMaximum returns the maximum in a sum of that form, or nil.
func subtractedMaximum(sum *ir.Op) *ir.Op {
	term := sum.Args[0]
	if term.Code != ir.Exp && term.Code != ir.Exp2 || term.Args[0].Code != ir.Sub {
		return nil
	}
	x, top := term.Args[0].Args[0], term.Args[0].Args[1]
	if top.Code != ir.ReduceMax || top.Axis != sum.Axis || top.Args[0] != x || !top.Axes.Covers(sum.Axes) {
		return nil
	}
	return top
}

// rescalingSum joins pairs of a maximum and a sum of exponentials that are relative to it.
func rescalingSum(exponential ir.Code) *ir.Combiner {
	b := &edit.Builder{}
	var parameters []*ir.Op
	for range 4 {
		parameters = append(parameters, b.Op(ir.Parameter, elem.F32))
	}
	leftTop, left, rightTop, right := parameters[0], parameters[1], parameters[2], parameters[3]
	apart := b.Op(ir.Neg, elem.F32, b.Op(ir.Abs, elem.F32, b.Op(ir.Sub, elem.F32, leftTop, rightTop)))
	factor := b.Select(b.Op(ir.Eq, elem.Bool, leftTop, rightTop), b.Number(elem.F32, 1), b.Op(exponential, elem.F32, apart))
	rises := b.Less(leftTop, rightTop)
	total := b.Op(ir.Add, elem.F32, b.Select(rises, right, left), b.Op(ir.Mul, elem.F32, b.Select(rises, left, right), factor))
	b.Add(&ir.Op{Code: ir.Yield, Args: []*ir.Op{b.Op(ir.Max, elem.F32, leftTop, rightTop), total}})
	identities := slices.Concat(ir.Builtin(ir.Max, elem.F32).Identities, ir.Builtin(ir.Add, elem.F32).Identities)
	return &ir.Combiner{Name: "softmax", Identities: identities, Body: &ir.Block{Ops: b.Ops}, Commutative: true}
}
