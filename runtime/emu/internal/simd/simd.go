// Package simd has the emulator's inner loops, in AVX2 where the host has it and in
// portable Go elsewhere. Both give the same bits, but for the payloads of NaNs.
package simd

import (
	"encoding/binary"
	"math"
)

// Vec is a vector register: a word for each lane.
type Vec [64]uint32

// Plane is one element of every lane, as a number.
type Plane [64]float32

// Rows holds up to 16 bytes for each lane, as memory has them.
type Rows [64][16]byte

func number(bits uint32) float32 { return math.Float32frombits(bits) }

// OddSum returns x + y rounded to odd, so that rounding it again to a narrower format
// gives what rounding the exact sum would.
func OddSum(x, y float64) float64 {
	sum := x + y
	part := sum - x
	lost := (x - (sum - part)) + (y - part)
	bits := math.Float64bits(sum)
	if lost == 0 || bits&1 == 1 || math.IsNaN(lost) {
		return sum
	}
	if (lost > 0) == (sum > 0) {
		return math.Float64frombits(bits + 1)
	}
	return math.Float64frombits(bits - 1)
}

func fma32(a, b, c float32) float32 {
	exact := float64(a) * float64(b)
	if product := float32(exact); float64(product) == exact {
		return product + c
	}
	return float32(OddSum(exact, float64(c)))
}

func fmaGo(d, a, b, c *Vec) {
	for i := range d {
		d[i] = math.Float32bits(fma32(number(a[i]), number(b[i]), number(c[i])))
	}
}

func addGo(d, a, b *Vec) {
	for i := range d {
		d[i] = math.Float32bits(number(a[i]) + number(b[i]))
	}
}

func mulGo(d, a, b *Vec) {
	for i := range d {
		d[i] = math.Float32bits(number(a[i]) * number(b[i]))
	}
}

func addIntegerGo(d, whole, c *Vec) {
	for i := range d {
		d[i] = uint32(int32(number(whole[i]))) + c[i]
	}
}

func splatGo(d *Vec, x uint32) {
	for i := range d {
		d[i] = x
	}
}

func productGo(d, seed *Vec, a, b []float32, width, depth int) {
	var sums Plane
	for lane, bits := range seed {
		sums[lane] = number(bits)
	}
	for k := range depth {
		for i := range 64 / width {
			x, row := a[k*width+4*i], sums[i*width:][:width]
			for j, y := range b[k*width:][:len(row)] {
				// This is fma32's first case, which the compiler would not inline.
				if product := float32(x * y); float64(product) == float64(x)*float64(y) {
					row[j] += product
				} else {
					row[j] = fma32(x, y, row[j])
				}
			}
		}
	}
	for lane, sum := range &sums {
		d[lane] = math.Float32bits(sum)
	}
}

func toRegistersGo(d *[4]Vec, rows *Rows) {
	for lane := range rows {
		for r := range d {
			b := rows[lane][4*r:]
			d[r][lane] = uint32(b[0]) | uint32(b[1])<<8 | uint32(b[2])<<16 | uint32(b[3])<<24
		}
	}
}

func fromRegistersGo(rows *Rows, from *[4]Vec) {
	for r := range from {
		for lane, word := range &from[r] {
			binary.LittleEndian.PutUint32(rows[lane][4*r:], word)
		}
	}
}

// Field shifts a word up and then down, and then clears and flips bits.
type Field struct{ Up, Down, Keep, Flip uint32 }

func extractGo(d, from *Vec, f *Field) {
	for i, x := range from {
		d[i] = x<<f.Up>>f.Down&f.Keep ^ f.Flip
	}
}

func flushGo(d *Vec, least uint32) {
	for i, x := range d {
		if x&^(1<<31) < least {
			d[i] = x & (1 << 31)
		}
	}
}

func each(f func(a, b uint32) uint32) func(d, a, b *Vec) {
	return func(d, a, b *Vec) {
		for i := range d {
			d[i] = f(a[i], b[i])
		}
	}
}

// The loops, which init replaces where the host has faster ones.
var (
	// FMA sets d = a*b + c in f32, rounded once.
	FMA = fmaGo
	// Add sets d = a + b in f32.
	Add = addGo
	// Mul sets d = a * b in f32.
	Mul = mulGo
	// AddInteger adds the whole numbers in an f32 vector to the integers in c.
	AddInteger = addIntegerGo
	// Splat gives every lane the same word.
	Splat = splatGo
	// Product adds a[k*width + 4*i] * b[k*width + j] to lane i*width + j of seed for each
	// k below depth, in order and fused. The width is 16 or 32.
	Product = productGo
	// ToRegisters spreads each lane's 16 bytes over four registers.
	ToRegisters = toRegistersGo
	// FromRegisters undoes ToRegisters.
	FromRegisters = fromRegistersGo
	// Extract takes a field out of every word.
	Extract = extractGo
	// Flush turns the f32 below a magnitude, given by its bits, into zeros of their sign.
	Flush = flushGo
	// Halves decodes the two f16 of every lane. It is nil where a table is as fast.
	Halves func(d *[2]Plane, from *Vec)
	// Bytes decodes the four 8-bit floats of every lane, and is nil likewise.
	Bytes func(d *[4]Plane, from *Vec, format *ByteFormat)
	// SignedBytes decodes the four i8 of every lane, and is nil likewise.
	SignedBytes func(d *[4]Plane, from *Vec)
)

// Integer loops, which init may replace too. Shifts take their count first.
var (
	Sum        = each(func(a, b uint32) uint32 { return a + b })
	And        = each(func(a, b uint32) uint32 { return a & b })
	Or         = each(func(a, b uint32) uint32 { return a | b })
	Xor        = each(func(a, b uint32) uint32 { return a ^ b })
	ShiftLeft  = each(func(a, b uint32) uint32 { return b << (a & 31) })
	ShiftRight = each(func(a, b uint32) uint32 { return b >> (a & 31) })
)

// ByteFormat describes an 8-bit float without infinities, moved to the top of a word.
type ByteFormat struct {
	shift, rebias uint32
	leastNormal   float32
	nanMask, nan  uint32
}

// NewByteFormat describes a format whose NaNs are the bytes x with x&nanMask == nan.
func NewByteFormat(exponentBits, bias int, nanMask, nan byte) *ByteFormat {
	return &ByteFormat{
		shift: uint32(8 - exponentBits), rebias: uint32(127-bias) << 23,
		leastNormal: float32(math.Ldexp(1, 1-bias)), nanMask: uint32(nanMask) << 24, nan: uint32(nan) << 24,
	}
}
