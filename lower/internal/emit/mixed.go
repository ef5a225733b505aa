package emit

import (
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// Without arithmetic on pairs of bf16, weights are still unpacked two at a time, as exact f16. One instruction
// then widens either half and multiplies it by its scale in f32, and the two products are rounded together.

// mixer is a Backend that has such an instruction.
type mixer interface {
	// TimesHalf multiplies an f32 by the f16 in one half of a word.
	TimesHalf(x, word Value, half int) Value
}

// mixedPair matches two weights times their scales, rounded to bf16.
func (e *Emitter) mixedPair(pair []*simt.Value) pairBuilder {
	m, mixes := e.backend.(mixer)
	weights, scales := operands(pair, ir.Mul, 0), operands(pair, ir.Mul, 1)
	if !mixes || weights == nil || pair[0].Type.Elem != elem.F32 {
		return nil
	}
	if !isWeight(weights[0]) {
		weights, scales = scales, weights
	}
	together := e.exactPair(weights, elem.F16)
	if !isWeight(weights[0]) || together == nil {
		return nil
	}
	return func() Value {
		var products [2]Value
		for i, weight := range weights {
			products[i] = e.Once(pair[i], pair[i].Depth, func() Value {
				word, half := e.withOpposite(weight)
				if word == nil {
					word, half = e.oncePair(weights, elem.F16, together)(), i
				}
				return m.TimesHalf(e.Get(scales[i]), word, half)
			})
		}
		return e.roundProducts(products, isWidenedBF16(scales[0]) && isWidenedBF16(scales[1]))
	}
}

// scaledWeight emits one such product with a bf16 ahead of its pair, as an order may ask. It returns nil for any other value.
func (e *Emitter) scaledWeight(v *simt.Value) Value {
	m, mixes := e.backend.(mixer)
	if !mixes || v.Code != ir.Mul {
		return nil
	}
	for side, scale := range v.Args {
		if !isWidenedBF16(scale) {
			continue
		}
		if word, half := e.withOpposite(v.Args[1-side]); word != nil {
			return m.TimesHalf(e.Get(scale), word, half)
		}
	}
	return nil
}

type oppositeKey struct {
	vector, point *simt.Value
	index         int64
	constant      float64
}

// withOpposite unpacks a 4-bit element along with the one 16 bits from it, which needs no permutation.
// It returns nil for any other weight.
func (e *Emitter) withOpposite(weight *simt.Value) (word Value, half int) {
	const opposite = 4 // elements
	if !isWeight(weight) || !weight.Args[0].Type.Elem.IsInt() {
		return nil, 0
	}
	d, ok := differenceOf([]*simt.Value{weight.Args[0], weight.Args[0]})
	element := d.fields[0].holder
	if !ok || !d.fields[0].isElement() || d.fields[0].bits != 4 || element.Code != simt.Extract || element.Args[0].Type.Bits() < 32 {
		return nil, 0
	}
	low, high := *element, *element
	low.Imm, high.Imm = element.Imm&^opposite, element.Imm|opposite
	d.fields[0].holder, d.fields[1].holder = &low, &high
	build := e.unpackDifference(d, elem.F16)
	if build == nil {
		return nil, 0
	}
	key := oppositeKey{element.Args[0], d.points[0], low.Imm, d.constants[0]}
	return e.Once(key, weight.Depth, build), int(element.Imm / opposite % 2)
}

func isWidenedBF16(v *simt.Value) bool {
	return v.Code == ir.Convert && v.Args[0].Type.Elem == elem.BF16
}

// roundProducts rounds two f32 to bf16. A NaN that comes from a bf16, or from 0 × ∞, has nothing in its
// lower half. Rounding cannot carry out of that, so it stays a NaN without a test.
func (e *Emitter) roundProducts(products [2]Value, shortNaNs bool) Value {
	if word := e.backend.Narrow(elem.BF16, products[0], products[1]); word != nil {
		return word
	}
	if !shortNaNs {
		return e.merge(e.narrow(products[0], elem.BF16), e.narrow(products[1], elem.BF16), 16)
	}
	for i, x := range products {
		products[i] = e.addHalfToEven(e.Cast(x, types.I32), 16)
	}
	return e.permute(products[0], products[1], [4]int{2, 3, 6, 7})
}
