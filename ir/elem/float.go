package elem

import "math"

// Specials says which codes of a float format are not finite numbers.
type Specials uint8

// The ways in which formats encode infinity and NaN.
const (
	IEEE         Specials = iota // the top exponent holds the infinities and NaNs
	TopIsNaN                     // only all ones, sign aside, is NaN; no infinity
	NegZeroIsNaN                 // the code of −0 is the only NaN; no infinity
	AllFinite
)

// Format is the encoding of a float type. All but F8E8M0 have a sign bit and subnormals.
type Format struct {
	Exponent, Mantissa, Bias int
	Specials                 Specials
	MaxCode                  uint32 // the largest finite value
	NaNCode                  uint32 // what a NaN converts to
}

var formats = [...]Format{
	F32:        {8, 23, 127, IEEE, 0x7F7FFFFF, 0x7FC00000},
	F16:        {5, 10, 15, IEEE, 0x7BFF, 0x7E00},
	BF16:       {8, 7, 127, IEEE, 0x7F7F, 0x7FC0},
	F8E4M3:     {4, 3, 7, TopIsNaN, 0x7E, 0x7F},
	F8E5M2:     {5, 2, 15, IEEE, 0x7B, 0x7F},
	F8E4M3FNUZ: {4, 3, 8, NegZeroIsNaN, 0x7F, 0x80},
	F8E5M2FNUZ: {5, 2, 16, NegZeroIsNaN, 0x7F, 0x80},
	F4E2M1:     {2, 1, 1, AllFinite, 0x7, 0},
	F8E8M0:     {8, 0, 127, TopIsNaN, 0xFE, 0xFF},
}

// Format returns the encoding of a float type.
func (t Type) Format() Format { return formats[t] }

// Max is the largest finite value.
func (t Type) Max() float64 {
	switch {
	case t.IsFloat():
		return t.Decode(uint64(formats[t].MaxCode))
	case t == Bool:
		return 1
	case t.IsSigned():
		return power(t.Bits()-1) - 1
	}
	return power(t.Bits()) - 1
}

// Min is the lowest finite value.
func (t Type) Min() float64 {
	switch {
	case t == F8E8M0:
		return t.Decode(0)
	case t.IsFloat():
		return -t.Max()
	case t.IsSigned():
		return -power(t.Bits() - 1)
	}
	return 0
}

// Int returns the value of an integer's or a bool's bits.
func (t Type) Int(bits uint64) int64 {
	unused := 64 - t.Bits()
	switch {
	case t.IsSigned():
		return int64(bits<<unused) >> unused
	case t == Bool && bits&0xFF != 0:
		return 1
	}
	return int64(bits << unused >> unused)
}

// Decode returns the value of an element's bits. It is exact but for large I64 values.
func (t Type) Decode(bits uint64) float64 {
	switch {
	case t == F32:
		return float64(math.Float32frombits(uint32(bits)))
	case !t.IsFloat():
		return float64(t.Int(bits))
	case t == F8E8M0 && bits == 0xFF:
		return math.NaN()
	case t == F8E8M0:
		return power(int(bits) - 127)
	}
	f := formats[t]
	signBit := uint64(1) << (t.Bits() - 1)
	code := bits & (signBit - 1)
	var value float64
	switch exponent, fraction := int(code>>f.Mantissa), code&(1<<f.Mantissa-1); {
	case f.Specials == IEEE && code == uint64(f.MaxCode)+1:
		value = math.Inf(1)
	case code > uint64(f.MaxCode), f.Specials == NegZeroIsNaN && bits == signBit:
		return math.NaN()
	case exponent == 0:
		value = float64(fraction) * power(1-f.Bias-f.Mantissa)
	default:
		value = float64(fraction|1<<f.Mantissa) * power(exponent-f.Bias-f.Mantissa)
	}
	if bits&signBit != 0 {
		return -value
	}
	return value
}

// Encode converts a float to t as the language's T(x) does, and returns its bits.
func (t Type) Encode(x float64) uint64 {
	switch {
	case t == F32:
		return uint64(math.Float32bits(float32(x)))
	case t == Bool && x != 0:
		return 1
	case math.IsNaN(x) && t.IsFloat():
		return uint64(formats[t].NaNCode)
	case math.IsNaN(x):
		return 0
	case t == I64 && x >= t.Max():
		return math.MaxInt64
	case !t.IsFloat():
		return uint64(int64(max(t.Min(), min(x, t.Max())))) & (math.MaxUint64 >> (64 - t.Bits()))
	case t == F8E8M0:
		return encodeExponent(x)
	}
	return t.encodeSigned(x)
}

// encodeExponent rounds up to a power of two; all below 2^−127, negatives too, give that.
func encodeExponent(x float64) uint64 {
	fraction, exponent := math.Frexp(max(0x1p-127, min(x, 0x1p127)))
	if fraction == 0.5 {
		exponent--
	}
	return uint64(exponent + 127)
}

func (t Type) encodeSigned(x float64) uint64 {
	f := formats[t]
	magnitude := min(math.Abs(x), 0x1p200)
	exponent := max(1-f.Bias, int(math.Float64bits(magnitude)>>52)-1023)
	// A carry out of the rounded mantissa moves into the exponent, as it should.
	code := uint64(math.RoundToEven(magnitude*power(f.Mantissa-exponent))) + uint64(exponent+f.Bias-1)<<f.Mantissa
	limit := uint64(f.MaxCode)
	if t.Bits() == 16 {
		limit++ // infinity
	}
	code = min(code, limit)
	if math.Signbit(x) && (code != 0 || f.Specials != NegZeroIsNaN) {
		code |= 1 << (t.Bits() - 1)
	}
	return code
}

// power returns 2ⁿ for a normal exponent, at a small part of the cost of math.Ldexp.
func power(n int) float64 { return math.Float64frombits(uint64(n+1023) << 52) }
