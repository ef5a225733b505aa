package emit

import (
	"math"

	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
)

// Sines and cosines of any f32, with no branch. The hardware's own are right only for small angles.
//
// An angle m·2ᵉ makes m·2ᵉ/2π turns, of which only the fraction matters. Since m is whole, so is the product
// with the first e bits of 1/2π. The next 64 bits, times m, give 32 bits of the fraction (Payne and Hanek).

// turnBits is 1/2π in binary, after one word of zeros.
var turnBits = []uint32{0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410}

// turns returns the fraction of a turn that a magnitude of 2⁻⁹ or more makes, in units of 2⁻³².
func (e *Emitter) turns(magnitude Value) Value {
	bits := e.Cast(magnitude, types.I32)
	mantissa := e.NewOr(e.Field(bits, 0, 23), I32(1<<23))
	skipped := e.Plus(e.NewLShr(bits, I32(23)), 32-150)
	words := []Value{I32(turnBits[0]), I32(turnBits[1]), I32(turnBits[2])}
	for first := 1; first+len(words) <= len(turnBits); first++ {
		reached := e.NewICmp(enum.IPredSGE, skipped, I32(32*first))
		for i := range words {
			words[i] = e.NewSelect(reached, I32(turnBits[first+i]), words[i])
		}
	}
	high, low := e.Generic("fshl", words[0], words[1], skipped), e.Generic("fshl", words[1], words[2], skipped)
	carried := e.NewLShr(e.NewMul(e.Resize(mantissa, types.I64), e.Resize(low, types.I64)), Int(types.I64, 32))
	return e.NewAdd(e.NewMul(mantissa, high), e.Resize(carried, types.I32))
}

func (e *Emitter) sinusoid(code ir.Code, x Value) Value {
	magnitude := e.Generic("fabs", x)
	turns, isSmall := e.turns(magnitude), e.NewFCmp(enum.FPredOLT, magnitude, F32(math.Pi/4))
	var quarters Value = e.NewSelect(isSmall, I32(0), e.NewLShr(e.Plus(turns, 1<<29), I32(30)))
	var rest Value = e.NewFMul(e.NewSIToFP(e.NewShl(turns, I32(2)), types.Float), F32(2*math.Pi*0x1p-34))
	rest = e.NewSelect(isSmall, magnitude, rest)
	if code == ir.Cos {
		quarters = e.Plus(quarters, 1)
	}

	square := e.NewFMul(rest, rest)
	sine := e.NewFMul(rest, e.polynomial(square, 1, -1.0/6, 1.0/120, -1.0/5040, 1.0/362880))
	cosine := e.polynomial(square, 1, -1.0/2, 1.0/24, -1.0/720, 1.0/40320)
	var value Value = e.NewSelect(e.NewICmp(enum.IPredEQ, e.Field(quarters, 0, 1), I32(0)), sine, cosine)
	var sign Value = e.NewShl(quarters, I32(30))
	if code == ir.Sin {
		sign = e.NewXor(sign, e.Cast(x, types.I32))
	}
	value = e.flipSign(value, sign)
	return e.NewSelect(e.NewFCmp(enum.FPredOLT, magnitude, F32(math.Inf(1))), value, F32(math.NaN()))
}

// flipSign negates a float where a word's top bit is set.
func (e *Emitter) flipSign(x, word Value) Value {
	return e.Cast(e.NewXor(e.Cast(x, types.I32), e.NewAnd(word, I32(math.MinInt32))), types.Float)
}
