package emit

import (
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// unpackTogether widens narrow elements a word at a time, with the same bits as one at a
// time would give. It returns nil if the conversion is not of that kind.
func (e *Emitter) unpackTogether(sources []*simt.Value, to elem.Type) Value {
	switch {
	case to.Bits() == 16 && e.backend.Pairs(to) != nil:
		if build := e.roundedPair(sources, to); build != nil {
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
	// A product of two bf16 can leave f32's range, and be rounded twice; one with an integer cannot.
	if t == elem.BF16 && !isWidenedInteger(left[0]) && !isWidenedInteger(right[0]) {
		return nil
	}
	x, y := e.exactPair(left, t), e.exactPair(right, t)
	if x == nil || y == nil {
		return nil
	}
	return func() Value { return e.backend.Pairs(t)(ir.Mul, x(), y()) }
}

func isWidenedInteger(v *simt.Value) bool { return v.Code == ir.Convert && v.Args[0].Type.Elem.IsInt() }

// exactPair matches values that t holds exactly: its own, small integers, and differences of those.
func (e *Emitter) exactPair(pair []*simt.Value, t elem.Type) pairBuilder {
	switch from, sources := pair[0].Type.Elem, operands(pair, ir.Convert, 0); {
	case from == t:
		return e.oncePair(pair, t, func() Value { return e.pack(pair) })
	case sources != nil && (from == elem.F32 || from == elem.I32 && sources[0].Type.Elem.IsInt()):
		return e.exactPair(sources, t)
	case from == elem.I32 || from.IsInt() && from.Bits() <= 8:
		return e.differencePair(pair, t)
	case t == elem.F16 && (from == elem.F8E4M3 || from == elem.F8E5M2):
		return e.oncePair(pair, t, func() Value { return e.halvesOf(pair) })
	}
	return nil
}

// halvesOf widens two OCP 8-bit floats to f16.
func (e *Emitter) halvesOf(pair []*simt.Value) Value {
	const both = 0x10001
	low, i := e.Locate(pair[0])
	high, j := e.Locate(pair[1])
	if pair[0].Type.Elem == elem.F8E5M2 {
		return e.NewAnd(e.permute(low, high, [4]int{i, i, 4 + j, 4 + j}), I32(0xFF00*both))
	}
	if native := e.backend.WidenPair(pair); native != nil {
		return native
	}
	upper := e.permute(low, high, [4]int{i, i, 4 + j, 4 + j})
	magnitude := e.NewAnd(e.NewLShr(upper, I32(1)), I32(0x3F80*both))
	nan := e.NewAnd(e.Plus(magnitude, 0x80*both), I32(0x4000*both)) // only all ones carries into the top of the exponent
	unbiased := e.NewOr(e.NewOr(magnitude, nan), e.NewAnd(upper, I32(0x8000*both)))
	return e.backend.Pairs(elem.F16)(ir.Mul, unbiased, pairOf(elem.F16, [2]float64{256, 256}))
}

type pairKey struct {
	low, high *simt.Value
	t         elem.Type
	added     [2]float64
}

func (e *Emitter) oncePair(pair []*simt.Value, t elem.Type, build pairBuilder) pairBuilder {
	return func() Value {
		return e.Once(pairKey{low: pair[0], high: pair[1], t: t}, max(pair[0].Depth, pair[1].Depth), build)
	}
}

// differencePair matches packed integers, less a zero point.
func (e *Emitter) differencePair(pair []*simt.Value, t elem.Type) pairBuilder {
	var packed, points [2]*simt.Value
	for i, v := range pair {
		if lo, hi := v.Range(); max(-lo, hi) > 2<<t.Format().Mantissa {
			return nil
		}
		if packed[i], points[i] = v.Difference(); packed[i] == nil {
			return nil
		}
		if packed[i].Code == ir.Convert && packed[i].Type.Elem == elem.I32 {
			packed[i] = packed[i].Args[0]
		}
	}
	from := packed[0].Type.Elem
	if !from.IsInt() || from != packed[1].Type.Elem || from.Bits() > t.Format().Mantissa || (points[0] == nil) != (points[1] == nil) {
		return nil
	}
	return func() Value {
		subtract := func(x, y Value) Value { return e.backend.Pairs(t)(ir.Sub, x, y) }
		if points[0] != nil && from == elem.U4 && isByte(points[0]) && isByte(points[1]) {
			if t == elem.F16 { // it holds the bias plus any byte
				biased, biases := e.biasedPair(packed, t, 0)
				return e.backend.Pairs(t)(ir.Add, biased, e.pointPair(points, [2]float64{-biases[0], -biases[1]}, t))
			}
			// bf16 does not, but it holds the difference, so the integers count down from 15.
			downward, biases := e.biasedPair(packed, t, 15)
			return subtract(e.pointPair(points, biases, t), downward)
		}
		var flip int64
		if from.IsSigned() { // flipping the sign bit adds half the range
			flip = 1 << (from.Bits() - 1)
		}
		biased, biases := e.biasedPair(packed, t, flip)
		values := subtract(biased, pairOf(t, biases))
		if points[0] == nil {
			return values
		}
		return e.backend.Pairs(t)(ir.Add, values, e.pointPair(points, [2]float64{}, t))
	}
}

func isByte(v *simt.Value) bool {
	lo, hi := v.Range()
	return lo >= 0 && hi <= 255
}

func pairOf(t elem.Type, values [2]float64) Value {
	return I32(int64(t.Encode(values[0]) | t.Encode(values[1])<<16))
}

// pointPair returns constants less zero points, which every element of a group shares.
func (e *Emitter) pointPair(points [2]*simt.Value, added [2]float64, t elem.Type) Value {
	return e.Once(pairKey{points[0], points[1], t, added}, max(points[0].Depth, points[1].Depth), func() Value {
		var halves [2]Value
		for i, point := range points {
			halves[i] = e.NewFSub(F32(added[i]), e.float(point, elem.F32))
		}
		return e.backend.Narrow(t, halves[0], halves[1])
	})
}

// biasedPair drops two integers, with some bits flipped, into the mantissas of floats. It
// also returns what the integer 0 becomes.
func (e *Emitter) biasedPair(packed [2]*simt.Value, t elem.Type, flip int64) (pair Value, biases [2]float64) {
	bits, mantissa := packed[0].Type.Elem.Bits(), t.Format().Mantissa
	var shifts [2]int
	if whole, first, ok := simt.Slice(packed[:]); ok && whole.Type.Bits() == 8 && first == 0 {
		pair = e.NewMul(e.Get(whole), I32(1|1<<12))
	} else {
		var words [2]Value
		var bytes [2]int
		for i, v := range packed {
			word, index := e.Locate(v)
			if shifts[i] = index * bits % 8; shifts[i]+bits > mantissa {
				word, shifts[i] = e.shifted(word, shifts[i]), 0
			}
			words[i], bytes[i] = word, index*bits/8
		}
		pair = e.permute(words[0], words[1], [4]int{bytes[0], bytes[0], 4 + bytes[1], 4 + bytes[1]})
	}
	var mask, flips int64
	for i, shift := range shifts {
		biases[i] = float64(1<<(mantissa-shift) + flip)
		mask |= (1<<bits - 1) << (shift + 16*i)
		flips |= int64(t.Encode(biases[i])) << (16 * i)
	}
	return e.backend.Blend(pair, mask, flips), biases
}

type shiftKey struct {
	word Value
	bits int
}

func (e *Emitter) shifted(word Value, bits int) Value {
	return e.Once(shiftKey{word, bits}, len(e.scopes), func() Value { return e.NewLShr(word, I32(bits)) })
}

// nibblesToBytes widens four neighbouring 4-bit integers.
func (e *Emitter) nibblesToBytes(sources []*simt.Value) Value {
	if _, first, ok := simt.Slice(sources); !ok || first%4 != 0 {
		return nil
	}
	word, index := e.Locate(sources[0])
	b := index / 2
	var bytes Value = e.NewAnd(e.permute(word, e.shifted(word, 4), [4]int{b, 4 + b, b + 1, 5 + b}), I32(0x0F0F0F0F))
	if sources[0].Type.Elem.IsSigned() { // 8 × 0x1E is 0xF0
		bytes = e.NewOr(bytes, e.NewMul(e.NewAnd(bytes, I32(0x08080808)), I32(0x1E)))
	}
	return bytes
}
