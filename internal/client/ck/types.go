// Package ck states Composable Kernel's problems in terms of tilec's stdlib, and holds
// plain references for them. It uses only tilec's public API, and none of its number
// formats or arithmetic, so that the two cannot be wrong together. It serves
// `tilec profile` and the conformance tests, and is not a public API.
package ck

import (
	"math"
	"slices"
	"sync"

	"tilec"
)

// Type is an element type with its own decoder.
type Type struct {
	Name  string // as CK prints it
	Tilec tilec.Type

	bits     int
	mantissa int // of a float
	isFloat  bool
	decode   func(code uint32) float64
	encode   func(x float64) uint32
}

// The types that mean the same on every device.
var (
	F32 = &Type{
		Name: "fp32", Tilec: tilec.F32, bits: 32, mantissa: 23, isFloat: true,
		decode: func(code uint32) float64 { return float64(math.Float32frombits(code)) },
		encode: func(x float64) uint32 { return math.Float32bits(float32(x)) },
	}
	F16  = smallFloat("fp16", tilec.F16, 16, 10, 15, 0x7BFF)
	BF16 = smallFloat("bf16", tilec.BF16, 16, 7, 127, 0x7F7F)
	FP4  = smallFloat("pk_fp4_t", tilec.F4E2M1, 4, 1, 1, 0x7)
	E8M0 = &Type{
		Name: "e8m0", Tilec: tilec.F8E8M0, bits: 8, isFloat: true,
		decode: func(code uint32) float64 { return math.Ldexp(1, int(code)-127) },
		encode: func(x float64) uint32 { return uint32(math.Round(math.Log2(x)) + 127) },
	}
	I8 = integer("int8", tilec.I8, 8)
	I4 = integer("pk_int4_t", tilec.I4, 4)
)

var eightBitFloats = map[tilec.Type]*Type{
	tilec.F8E4M3:     smallFloat("fp8", tilec.F8E4M3, 8, 3, 7, 0x7E),
	tilec.F8E5M2:     smallFloat("bf8", tilec.F8E5M2, 8, 2, 15, 0x7B),
	tilec.F8E4M3FNUZ: smallFloat("fp8", tilec.F8E4M3FNUZ, 8, 3, 8, 0x7F),
	tilec.F8E5M2FNUZ: smallFloat("bf8", tilec.F8E5M2FNUZ, 8, 2, 16, 0x7F),
}

// Types returns the types by their short names. fp8 and bf8 are the device's own.
func Types(device tilec.DeviceInfo) map[string]*Type {
	return map[string]*Type{
		"f32": F32, "f16": F16, "bf16": BF16, "fp4": FP4, "e8m0": E8M0, "i8": I8, "i4": I4,
		"fp8": eightBitFloats[device.F8], "bf8": eightBitFloats[device.BF8],
	}
}

// integer's encoder truncates and then wraps.
func integer(name string, t tilec.Type, bits int) *Type {
	return &Type{
		Name: name, Tilec: t, bits: bits,
		decode: func(code uint32) float64 { return float64(int32(code<<(32-bits)) >> (32 - bits)) },
		encode: func(x float64) uint32 { return uint32(int64(x)) & (1<<bits - 1) },
	}
}

// smallFloat tabulates a format's magnitudes. The code after the largest decodes as
// infinity and the rest as NaN, which holds for the 16-bit outputs; encode gives neither, nor −0.
func smallFloat(name string, t tilec.Type, bits, mantissa, bias int, largest uint32) *Type {
	sign := uint32(1) << (bits - 1)
	magnitudes := sync.OnceValue(func() []float64 {
		values, step := make([]float64, largest+1), math.Ldexp(1, 1-bias-mantissa)
		for code := 1; code < len(values); code++ {
			values[code] = values[code-1] + step
			if code >= 2<<mantissa && code%(1<<mantissa) == 0 {
				step *= 2
			}
		}
		return values
	})
	decode := func(code uint32) float64 {
		value := math.NaN()
		if magnitude := code &^ sign; magnitude <= largest {
			value = magnitudes()[magnitude]
		} else if magnitude == largest+1 {
			value = math.Inf(1)
		}
		if code&sign != 0 {
			return -value
		}
		return value
	}
	encode := func(x float64) uint32 {
		values, magnitude := magnitudes(), math.Abs(x)
		code, _ := slices.BinarySearch(values, magnitude)
		if code == len(values) || code > 0 && magnitude-values[code-1] < values[code]-magnitude {
			code--
		}
		if x < 0 && code > 0 {
			return uint32(code) | sign
		}
		return uint32(code)
	}
	return &Type{Name: name, Tilec: t, bits: bits, mantissa: mantissa, isFloat: true, decode: decode, encode: encode}
}

// Bytes is an element's size as CK counts it, which for 4 bits is a whole byte.
func (t *Type) Bytes() int { return max(1, t.bits/8) }

// Epsilon is a float's largest ulp relative to its value.
func (t *Type) Epsilon() float64 { return math.Ldexp(1, -t.mantissa) }

// ulp is the gap between the floats around x. The code 1 is the smallest subnormal.
func (t *Type) ulp(x float64) float64 {
	return max(math.Ldexp(1, max(math.Ilogb(x), -126)-t.mantissa), t.decode(1))
}

// confine brings an exact result into the type's range, without rounding it.
func (t *Type) confine(x float64) float64 {
	switch {
	case !t.isFloat:
		return t.decode(t.encode(x))
	case t.bits <= 8:
		largest := t.decode(t.encode(math.MaxFloat64))
		return min(max(x, -largest), largest)
	}
	return x
}
