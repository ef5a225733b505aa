package machine

import (
	"math"

	"tilec/runtime/emu/internal/simd"
)

// floats makes an operation on floats of one kind. Rounding twice, through f64, is
// harmless for sums, products, quotients and roots of the narrower kinds.
func floats(k kind, count int, f func(a, b, c float64) float64) vop {
	if k == f32 {
		value := func(x uint32) float64 { return float64(math.Float32frombits(x)) }
		return words(k, kinds(k, count), func(a, b, c uint32) uint32 {
			return math.Float32bits(float32(f(value(a), value(b), value(c))))
		})
	}
	op := wide(k, kinds(k, count), func(a, b, c uint64) (uint64, bool) {
		return k.round(f(k.value(a), k.value(b), k.value(c))), false
	})
	op.keepsHigh = count == 3
	return op
}

// fused returns a*b + c in a form that rounds rightly to a kind.
func fused(k kind, a, b, c float64) float64 {
	if k == f64 {
		return math.FMA(a, b, c)
	}
	return simd.OddSum(a*b, c)
}

func minimumNumber(a, b float64) float64 {
	switch {
	case math.IsNaN(a):
		return b
	case math.IsNaN(b):
		return a
	}
	return min(a, b)
}

func maximumNumber(a, b float64) float64 { return -minimumNumber(-a, -b) }

func median(a, b, c float64) float64 {
	if math.IsNaN(a) || math.IsNaN(b) || math.IsNaN(c) {
		return minimumNumber(minimumNumber(a, b), c)
	}
	if a > b {
		a, b = b, a
	}
	if a < c && c < b {
		return c
	}
	return max(min(a, b), min(max(a, b), c))
}

var floatKinds = map[string]kind{"f16": f16, "f32": f32, "f64": f64}

func init() {
	for suffix, k := range floatKinds {
		add := func(name string, op vop) { vectorOps["v_"+name+"_"+suffix] = op }
		addFloatArithmetic(k, add)
		addFloatOrders(k, add)
		addFloatFunctions(k, add)
		addDivision(k, add)
	}
	vectorOps["v_rcp_iflag_f32"] = vectorOps["v_rcp_f32"]
	vectorOps["v_mul_legacy_f32"] = floats(f32, 2, func(a, b, _ float64) float64 {
		if a == 0 || b == 0 {
			return 0
		}
		return a * b
	})
}

func addFloatArithmetic(k kind, add func(string, vop)) {
	sum := floats(k, 2, func(a, b, _ float64) float64 { return a + b })
	product := floats(k, 2, func(a, b, _ float64) float64 { return a * b })
	fma := floats(k, 3, func(a, b, c float64) float64 { return fused(k, a, b, c) })
	if k == f32 {
		sum.run = func(x *frame) { simd.Add(x.dst, x.src[0], x.src[1]) }
		product.run = func(x *frame) { simd.Mul(x.dst, x.src[0], x.src[1]) }
		fma.run = func(x *frame) { simd.FMA(x.dst, x.src[0], x.src[1], x.src[2]) }
	}
	mad := floats(k, 3, func(a, b, c float64) float64 { return k.value(k.round(a*b)) + c })
	add("add", sum)
	add("mul", product)
	add("sub", floats(k, 2, func(a, b, _ float64) float64 { return a - b }))
	add("subrev", floats(k, 2, func(a, b, _ float64) float64 { return b - a }))
	for stem, op := range map[string]vop{"fma": fma, "mad": mad} {
		add(stem, op)
		add(stem+"mk", op)
		add(stem+"ak", op)
		if op.keepsHigh = false; k == f16 {
			add(stem+"_legacy", op)
		}
	}
	add("fmac", fma.accumulating())
	add("mac", mad.accumulating())
}

func addFloatOrders(k kind, add func(string, vop)) {
	type choice func(a, b float64) float64
	family := func(least, most string, lower, higher choice) {
		chain := func(first, second choice) vop {
			return floats(k, 3, func(a, b, c float64) float64 { return second(first(a, b), c) })
		}
		add(least, floats(k, 2, func(a, b, _ float64) float64 { return lower(a, b) }))
		add(most, floats(k, 2, func(a, b, _ float64) float64 { return higher(a, b) }))
		add(least+"3", chain(lower, lower))
		add(most+"3", chain(higher, higher))
		add(least+most, chain(lower, higher))
		add(most+least, chain(higher, lower))
	}
	family("min", "max", minimumNumber, maximumNumber)
	family("minimum", "maximum", func(a, b float64) float64 { return min(a, b) }, func(a, b float64) float64 { return max(a, b) })
	add("med3", floats(k, 3, median))
}

func addFloatFunctions(k kind, add func(string, vop)) {
	unary := func(f func(float64) float64) vop {
		return floats(k, 1, func(a, _, _ float64) float64 { return f(a) })
	}
	for name, f := range map[string]func(float64) float64{
		"floor": math.Floor, "ceil": math.Ceil, "trunc": math.Trunc, "rndne": math.RoundToEven,
		"fract":      func(a float64) float64 { return min(a-math.Floor(a), k.value(k.round(1)-1)) },
		"frexp_mant": func(a float64) float64 { fraction, _ := math.Frexp(a); return fraction },
	} {
		add(name, unary(f))
	}
	// The hardware's are good to about one unit in the last place, and have no f32 denormals.
	for name, f := range map[string]func(float64) float64{
		"rcp": func(a float64) float64 { return 1 / a }, "rsq": func(a float64) float64 { return 1 / math.Sqrt(a) },
		"sqrt": math.Sqrt, "exp": math.Exp2, "log": func(a float64) float64 { return math.Log(a) / math.Ln2 },
		"sin": func(a float64) float64 { return math.Sin(2 * math.Pi * math.Mod(a, 1)) },
		"cos": func(a float64) float64 { return math.Cos(2 * math.Pi * math.Mod(a, 1)) },
	} {
		op := unary(f)
		if k == f32 {
			op = words(k, op.src, func(a, _, _ uint32) uint32 { return flush(uint32(k.round(f(k.value(uint64(flush(a))))))) })
		}
		add(name, op)
	}
	exponent := integer{min(k.bits(), 32), true}
	add("ldexp", wide(k, []kind{k, exponent.kind()}, func(a, b, _ uint64) (uint64, bool) {
		return k.round(math.Ldexp(k.value(a), int(min(max(exponent.value(uint32(b)), -5000), 5000)))), false
	}))
	add("frexp_exp_"+exponent.String(), wide(exponent.kind(), kinds(k, 1), func(a, _, _ uint64) (uint64, bool) {
		_, e := math.Frexp(k.value(a))
		return uint64(e), false
	}))
}

// addDivision adds the steps of the compiler's sequence for IEEE division.
func addDivision(k kind, add func(string, vop)) {
	add("div_fixup", floats(k, 3, fixQuotient))
	if k == f16 {
		return
	}
	d := division{kind: k, mantissa: 23, bias: 127, step: 64, wide: 96}
	if k == f64 {
		d = division{kind: k, mantissa: 52, bias: 1023, step: 128, wide: 768}
	}
	add("div_scale", wide(k, kinds(k, 3), d.scale).carrying())
	fmas := wide(k, kinds(k, 3), func(a, b, c uint64) (uint64, bool) {
		return k.round(fused(k, k.value(a), k.value(b), k.value(c))), false
	})
	scaled := wide(k, kinds(k, 3), func(a, b, c uint64) (uint64, bool) {
		step := -d.step
		if d.exponent(c) > d.bias {
			step = d.step
		}
		return k.round(math.Ldexp(fused(k, k.value(a), k.value(b), k.value(c)), step)), false
	})
	fmas.ifVCC = scaled.run
	add("div_fmas", fmas)
}

// division moves operands out of the ranges where the iteration would lose bits.
type division struct {
	kind
	mantissa, bias int
	step           int // the power of two to scale by
	wide           int // exponents this far apart may overflow
}

func (d division) exponent(bits uint64) int { return int(bits>>d.mantissa) & (2*d.bias + 1) }

// scale returns x, which is the denominator or the numerator, and whether the quotient must be scaled back.
func (d division) scale(x, denominator, numerator uint64) (uint64, bool) {
	den, num, least := d.value(denominator), d.value(numerator), math.Ldexp(1, 1-d.bias)
	by := func(step int, applies bool) uint64 {
		if !applies {
			return x
		}
		return d.round(math.Ldexp(d.value(x), step))
	}
	hugeDenominator, tinyQuotient := math.Abs(1/den) < least, math.Abs(num/den) < least
	switch {
	case den == 0 || num == 0:
		return d.round(math.NaN()), false
	case d.exponent(numerator)-d.exponent(denominator) >= d.wide:
		return by(d.step, x == denominator), true
	case math.Abs(den) < least:
		return by(d.step, true), false
	case hugeDenominator && tinyQuotient:
		return by(-d.step, x == denominator), true
	case hugeDenominator:
		return by(-d.step, true), false
	case tinyQuotient:
		return by(d.step, x == numerator), true
	}
	return by(d.step, d.exponent(numerator) <= d.mantissa+1), false
}

// fixQuotient gives a quotient its sign, and handles the cases that the iteration cannot.
func fixQuotient(quotient, denominator, numerator float64) float64 {
	special := func(x float64) bool { return x == 0 || math.IsInf(x, 0) || math.IsNaN(x) }
	exact := numerator / denominator
	switch {
	case special(numerator) || special(denominator):
		return exact
	case math.IsNaN(quotient):
		return math.Copysign(math.Inf(1), exact)
	}
	return math.Copysign(quotient, exact)
}
