package emit

import (
	"math"

	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
)

// A power is exp2(y·log2 x). The product can reach 128, and its absolute error is the result's
// relative one, so the logarithm is carried as the sum of two floats.

// extended is a number with about twice the precision of f32. Its low part is far less than its high one.
type extended struct{ high, low Value }

// times multiplies by the sum of two floats, the second far less than the first. It may be nil.
func (e *Emitter) times(x extended, high, low Value) extended {
	product := e.NewFMul(x.high, high)
	rest := e.Generic("fma", x.low, high, e.Generic("fma", x.high, high, e.NewFNeg(product)))
	if low != nil {
		rest = e.Generic("fma", x.high, low, rest)
	}
	return extended{product, rest}
}

// plus adds two floats exactly. The first is 0, or the larger.
func (e *Emitter) plus(x, y Value) extended {
	sum := e.NewFAdd(x, y)
	return extended{sum, e.NewFAdd(e.NewFSub(x, sum), y)}
}

// extendedLog2 takes a positive, finite number as m·2ᵏ with m near 1, and ln m as 2·atanh((m − 1) / (m + 1)).
func (e *Emitter) extendedLog2(x Value) extended {
	const rootOfHalf = 0x3F3504F3
	scaled, subnormal := e.normalized(x)
	bits := e.Cast(scaled, types.I32)
	k := e.NewAShr(e.Plus(bits, -rootOfHalf), I32(23))
	m := e.Cast(e.NewSub(bits, e.NewShl(k, I32(23))), types.Float)
	exponent := e.NewFSub(e.NewSIToFP(k, types.Float), e.NewSelect(subnormal, F32(24), F32(0)))

	less, inverse := e.NewFSub(m, F32(1)), e.backend.Approximate(ir.Div, e.NewFAdd(m, F32(1)))
	s := e.NewFMul(less, inverse)
	sLow := e.NewFMul(e.Generic("fma", e.NewFNeg(s), less, e.Generic("fma", s, F32(-2), less)), inverse)
	square := e.NewFMul(s, s)
	tail := e.NewFMul(e.NewFMul(s, square), e.polynomial(square, 1.0/3, 1.0/5, 1.0/7, 1.0/9, 1.0/11))
	atanh := e.plus(s, e.NewFAdd(tail, e.Generic("fma", sLow, square, sLow)))

	const factor = 2 * math.Log2E
	fraction := e.times(atanh, F32(factor), F32(factor-float64(float32(factor))))
	sum := e.plus(exponent, fraction.high)
	return extended{sum.high, e.NewFAdd(sum.low, fraction.low)}
}

func (e *Emitter) pow(x, y Value) Value {
	is := func(value Value, constant float64) Value { return e.NewFCmp(enum.FPredOEQ, value, F32(constant)) }
	isWhole := func(value Value) Value { return e.NewFCmp(enum.FPredOEQ, e.Generic("rint", value), value) }
	below := func(value Value, limit float64) Value { return e.NewFCmp(enum.FPredOLT, value, F32(limit)) }
	base, infinity := e.Generic("fabs", x), math.Inf(1)

	// For 0, ∞ and NaN, and where the result is out of range, the rough logarithm is enough.
	rough := e.NewFMul(y, e.Real(ir.Log2, []Value{base}))
	product := e.times(e.extendedLog2(base), y, nil)
	isRegular := e.NewAnd(e.NewFCmp(enum.FPredOGT, base, F32(0)), below(base, infinity))
	power := e.backend.Approximate(ir.Exp2, e.NewSelect(isRegular, product.high, rough))
	corrected := e.Generic("fma", power, e.NewFMul(product.low, F32(math.Ln2)), power)
	power = e.NewSelect(e.NewAnd(isRegular, below(e.Generic("fabs", product.high), 128)), corrected, power)
	power = e.NewSelect(e.NewOr(is(base, 1), is(y, 0)), F32(1), power)

	isOdd := e.NewAnd(isWhole(y), e.NewXor(isWhole(e.NewFMul(y, F32(0.5))), Bool(true)))
	power = e.flipSign(power, e.NewSelect(isOdd, e.Cast(x, types.I32), I32(0)))
	isUndefined := e.NewAnd(e.NewAnd(isRegular, below(x, 0)), e.NewXor(isWhole(y), Bool(true)))
	return e.NewSelect(isUndefined, F32(math.NaN()), power)
}
