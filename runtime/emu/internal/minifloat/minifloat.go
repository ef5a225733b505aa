// Package minifloat converts the narrow floating-point formats as AMD's hardware does.
package minifloat

import (
	"math"
	"sync"
)

// specials says which encodings are not finite numbers.
type specials int

const (
	ieee       specials = iota // the top exponent holds infinities and NaNs
	topIsNaN                   // only the largest magnitude is NaN
	minusIsNaN                 // negative zero is the one NaN
	allFinite
)

// Format is a sign, an exponent and a mantissa.
type Format struct {
	exponent, mantissa, bias int
	specials                 specials
	largest                  uint32 // the encoding of the largest finite value
	// Values returns the value of every encoding.
	Values func() []float32
}

// The formats that instructions read and write.
var (
	F16      = newFormat(5, 10, 15, ieee)
	BF16     = newFormat(8, 7, 127, ieee)
	E4M3     = newFormat(4, 3, 7, topIsNaN)
	E5M2     = newFormat(5, 2, 15, ieee)
	E4M3FNUZ = newFormat(4, 3, 8, minusIsNaN)
	E5M2FNUZ = newFormat(5, 2, 16, minusIsNaN)
	E2M3     = newFormat(2, 3, 1, allFinite)
	E3M2     = newFormat(3, 2, 3, allFinite)
	E2M1     = newFormat(2, 1, 1, allFinite)
)

func newFormat(exponent, mantissa, bias int, s specials) *Format {
	f := &Format{exponent: exponent, mantissa: mantissa, bias: bias, specials: s}
	f.largest = f.sign() - 1
	switch s {
	case ieee:
		f.largest -= 1 << mantissa
	case topIsNaN:
		f.largest--
	}
	f.Values = sync.OnceValue(func() []float32 {
		values := make([]float32, 1<<f.Bits())
		for i := range values {
			values[i] = float32(f.Decode(uint32(i)))
		}
		return values
	})
	return f
}

// Bits is the width of an encoding.
func (f *Format) Bits() int { return 1 + f.exponent + f.mantissa }

func (f *Format) sign() uint32 { return 1 << ((f.exponent + f.mantissa) & 31) }

// Decode returns the value in the low bits.
func (f *Format) Decode(bits uint32) float64 {
	magnitude, negative := bits&(f.sign()-1), bits&f.sign() != 0
	var value float64
	switch {
	case f.specials == ieee && magnitude == f.largest+1:
		value = math.Inf(1)
	case magnitude > f.largest, f.specials == minusIsNaN && negative && magnitude == 0:
		value = math.NaN()
	case magnitude>>f.mantissa == 0:
		value = float64(magnitude) * math.Float64frombits(uint64(1024-f.bias-f.mantissa)<<52)
	default:
		value = math.Float64frombits(uint64(magnitude)<<(52-f.mantissa) + uint64(1023-f.bias)<<52)
	}
	if negative {
		return -value
	}
	return value
}

// Encode rounds to nearest even. What is too large becomes infinity, or else NaN, or
// else the largest value, whichever the format has.
func (f *Format) Encode(x float64) uint32 {
	bits := math.Float64bits(x)
	sign := uint32(bits>>63) * f.sign()
	exponent, drop := int(bits>>52&0x7ff)-1023+f.bias, 52-f.mantissa
	if exponent < 1 {
		drop, exponent = min(drop+1-exponent, 60), 1
	}
	significand := bits&(1<<52-1) | 1<<52
	significand += 1<<((drop-1)&63) - 1 + significand>>(drop&63)&1
	magnitude := uint32(significand>>(drop&63)) + uint32(exponent-1)<<(f.mantissa&31)
	switch {
	case magnitude > f.largest:
		return f.overflow(sign, math.IsNaN(x))
	case magnitude == 0 && f.specials == minusIsNaN:
		return 0
	}
	return sign | magnitude
}

func (f *Format) overflow(sign uint32, nan bool) uint32 {
	switch {
	case f.specials == minusIsNaN:
		return f.sign()
	case f.specials == allFinite:
		return sign | f.largest
	case f.specials == ieee && nan:
		return sign | (f.largest + 1) | 1<<(f.mantissa-1)
	}
	return sign | (f.largest + 1)
}

// Truncate rounds toward zero.
func (f *Format) Truncate(x float64) uint32 {
	bits := f.Encode(x)
	if math.Abs(f.Decode(bits)) > math.Abs(x) {
		bits--
	}
	return bits
}
