package emit

import (
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// Quantized weights become 16-bit floats two at a time. An expression such as
// f16((w >> 4 & 15 - 8) * s) is matched for both elements of a word at once, from the outside in:
// the product here, the integer in biased.go and field.go, small floats in minifloat.go, and a
// scale of another type in scale.go. Each factor becomes a pair that is exact, so the one
// packed multiplication rounds as the conversion would.

// both repeats a 16-bit constant in the two halves of a word.
const both = 0x10001

// unpackTogether widens narrow elements a word at a time, with the same bits as one at a
// time would give. It returns nil if the conversion is not of that kind.
func (e *Emitter) unpackTogether(sources []*simt.Value, to elem.Type) Value {
	switch {
	case to.Bits() == 16 && to.IsFloat() && e.backend.Pairs(to) != nil:
		if build := e.roundedPair(sources, to); build != nil {
			return build()
		}
	case to == elem.BF16:
		if build := e.mixedPair(sources); build != nil {
			return build()
		}
	case to.Bits() == 8 && to.IsInt() && len(sources) == 4 && sources[0].Type.Elem.Bits() == 4 && sources[0].Type.Elem.IsInt():
		return e.nibblesToBytes(sources)
	}
	return nil
}

// A pairBuilder emits two 16-bit floats in one word. Nothing is emitted until the whole expression has matched.
type pairBuilder func() Value

// roundedPair matches a product of exact factors. Such a product is exact in f32, so
// rounding it is what the 16-bit multiplication does.
func (e *Emitter) roundedPair(pair []*simt.Value, t elem.Type) pairBuilder {
	left, right := operands(pair, ir.Mul, 0), operands(pair, ir.Mul, 1)
	if left == nil || pair[0].Type.Elem != elem.F32 {
		return e.exactPair(pair, t)
	}
	x, y := e.exactPair(left, t), e.exactPair(right, t)
	switch {
	case t == elem.BF16 && !isWeight(left[0]) && !isWeight(right[0]):
		return nil // a product of two bf16 can leave f32's range, and be rounded twice
	case x != nil && y != nil:
		return func() Value { return e.backend.Pairs(t)(ir.Mul, x(), y()) }
	case x != nil && isWeight(left[0]):
		return e.scaledPair(left, right, t)
	case y != nil && isWeight(right[0]):
		return e.scaledPair(right, left, t)
	}
	return nil
}

// isWeight reports whether an f32 was widened from an integer or a 4-bit float.
func isWeight(v *simt.Value) bool {
	return v.Code == ir.Convert && (v.Args[0].Type.Elem.IsInt() || v.Args[0].Type.Elem == elem.F4E2M1)
}

// exactPair matches values that t holds exactly: its own, small floats, small integers, and differences of those.
func (e *Emitter) exactPair(pair []*simt.Value, t elem.Type) pairBuilder {
	switch from, sources := pair[0].Type.Elem, operands(pair, ir.Convert, 0); {
	case from == t:
		return e.oncePair(pair, t, func() Value { return e.pack(pair) })
	case sources != nil && from == elem.F32:
		return e.exactPair(sources, t)
	case from == elem.I32 || from.IsInt() && from.Bits() <= 8:
		return e.differencePair(pair, t)
	case t == elem.F16 && (from == elem.F8E4M3 || from == elem.F8E5M2):
		return e.oncePair(pair, t, func() Value { return e.halvesOf(pair) })
	case from == elem.F4E2M1:
		return func() Value { return e.backend.Pairs(t)(ir.Mul, e.unscaledFP4(pair, t), twice(t, fp4Scale(t))) }
	}
	return nil
}

type pairKey struct {
	low, high *simt.Value
	t         elem.Type
}

func (e *Emitter) oncePair(pair []*simt.Value, t elem.Type, build pairBuilder) pairBuilder {
	return func() Value { return e.Once(pairKey{pair[0], pair[1], t}, depthOf(pair...), build) }
}

// depthOf returns the depth of what is computed from some values, of which any may be nil.
func depthOf(values ...*simt.Value) (depth int) {
	for _, v := range values {
		if v != nil {
			depth = max(depth, v.Depth)
		}
	}
	return depth
}

func pairOf(t elem.Type, values [2]float64) Value {
	return I32(int64(t.Encode(values[0]) | t.Encode(values[1])<<16))
}

func twice(t elem.Type, value float64) Value { return pairOf(t, [2]float64{value, value}) }

type shiftKey struct{ word, bits Value }

func (e *Emitter) shifted(word, bits Value) Value {
	return e.onceHere(shiftKey{word, bits}, func() Value { return e.NewLShr(word, bits) })
}

// nibblesToBytes widens four neighbouring 4-bit integers.
func (e *Emitter) nibblesToBytes(sources []*simt.Value) Value {
	if _, first, ok := simt.Slice(sources); !ok || first%4 != 0 {
		return nil
	}
	word, index := e.Locate(sources[0])
	b := index / 2
	var bytes Value = e.NewAnd(e.permute(word, e.shifted(word, I32(4)), [4]int{b, 4 + b, b + 1, 5 + b}), I32(0x0F0F0F0F))
	if sources[0].Type.Elem.IsSigned() { // 8 × 0x1E is 0xF0
		bytes = e.NewOr(bytes, e.NewMul(e.NewAnd(bytes, I32(0x08080808)), I32(0x1E)))
	}
	return bytes
}
