package emit

import (
	"math"
	"slices"

	"github.com/llir/llvm/ir/enum"

	"tilec/ir"
	"tilec/ir/simt"
)

// exp returns e to the power factor·x.
func (e *Emitter) exp(x Value, factor float64) Value {
	return e.backend.Approximate(ir.Exp2, e.NewFMul(x, F32(factor*math.Log2E)))
}

// normalized multiplies a subnormal, which the instructions take for 0, by 2²⁴.
func (e *Emitter) normalized(x Value) (scaled, subnormal Value) {
	subnormal = e.NewFCmp(enum.FPredOLT, e.Generic("fabs", x), F32(0x1p-126))
	return e.NewFMul(x, e.NewSelect(subnormal, F32(0x1p24), F32(1))), subnormal
}

// isAtLeastOne recognises 1 + eˣ.
func isAtLeastOne(v *simt.Value) bool {
	isOne := func(x *simt.Value) bool { return x.Is(int64(math.Float32bits(1))) }
	isPower := func(x *simt.Value) bool { return x.Code == ir.Exp || x.Code == ir.Exp2 }
	return v.Code == ir.Add && slices.ContainsFunc(v.Args, isOne) && slices.ContainsFunc(v.Args, isPower)
}

// polynomial takes its coefficients from the constant term up.
func (e *Emitter) polynomial(x Value, coefficients ...float64) Value {
	last := len(coefficients) - 1
	sum := F32(coefficients[last])
	for _, c := range slices.Backward(coefficients[:last]) {
		sum = e.Generic("fma", sum, x, F32(c))
	}
	return sum
}

// odd is an odd function: x times a series in x² below a limit, and far(|x|) from there on.
func (e *Emitter) odd(x Value, limit float64, series []float64, far func(Value) Value) Value {
	magnitude := e.Generic("fabs", x)
	near := e.NewFMul(x, e.polynomial(e.NewFMul(x, x), series...))
	return e.NewSelect(e.NewFCmp(enum.FPredOLT, magnitude, F32(limit)), near, e.Generic("copysign", far(magnitude), x))
}

func (e *Emitter) tanh(x Value) Value {
	return e.odd(x, 0.25, []float64{1, -1.0 / 3, 2.0 / 15, -17.0 / 315, 62.0 / 2835}, func(a Value) Value {
		return e.Generic("fma", e.backend.Approximate(ir.Div, e.NewFAdd(e.exp(a, 2), F32(1))), F32(-2), F32(1))
	})
}

// erf uses formula 7.1.26 of Abramowitz and Stegun away from 0.
func (e *Emitter) erf(x Value) Value {
	const c = 2 / math.SqrtPi
	return e.odd(x, 0.5, []float64{c, -c / 3, c / 10, -c / 42, c / 216, -c / 1320}, func(a Value) Value {
		t := e.backend.Approximate(ir.Div, e.polynomial(a, 1, 0.3275911))
		weight := e.NewFMul(t, e.polynomial(t, -0.254829592, 0.284496736, -1.421413741, 1.453152027, -1.061405429))
		return e.Generic("fma", weight, e.exp(e.NewFMul(a, a), -1), F32(1))
	})
}
