package checkpoint

import (
	"encoding/binary"
	"fmt"
	"slices"

	"tilec"
	"tilec/internal/strided"
	"tilec/ir/elem"
)

// Array is a row-major tensor in host memory, in the form that [tilec.Device.FromBytes] takes.
type Array struct {
	Type  tilec.Type
	Shape []int
	Data  []byte
}

func newArray(t tilec.Type, shape ...int) *Array {
	a := &Array{Type: t, Shape: shape}
	a.Data = make([]byte, (a.count()*t.Bits()+7)/8)
	return a
}

// filled returns an array of the values that a function gives for each element's number.
func filled(t tilec.Type, value func(i int) float64, shape ...int) *Array {
	a := newArray(t, shape...)
	for i := range a.count() {
		a.setBits(i, t.Encode(value(i)))
	}
	return a
}

// String gives the type and shape, as in f16[2, 3].
func (a *Array) String() string { return describe(a.Type, a.Shape) }

func describe(t any, shape []int) string { return fmt.Sprint(t) + strided.Format(shape) }

// To copies the array to a device.
func (a *Array) To(device *tilec.Device) (*tilec.Tensor, error) {
	return device.FromBytes(a.Type, a.Data, a.Shape...)
}

// As returns the values rounded to a type of 8 bits or more. If they have it already, that is the array itself.
func (a *Array) As(t tilec.Type) *Array {
	if a.Type == t {
		return a
	}
	return filled(t, a.at, a.Shape...)
}

func (a *Array) count() int { return strided.View{Shape: a.Shape}.Count() }

func (a *Array) bits(i int) uint64 { return strided.Get(elem.Type(a.Type), a.Data, i) }

func (a *Array) setBits(i int, bits uint64) { strided.Set(elem.Type(a.Type), a.Data, i, bits) }

func (a *Array) at(i int) float64 { return a.Type.Decode(a.bits(i)) }

// word returns an element of 32 bits.
func (a *Array) word(i int) uint32 { return binary.LittleEndian.Uint32(a.Data[4*i:]) }

// viewed returns the same bytes as another type and shape.
func (a *Array) viewed(t tilec.Type, shape ...int) *Array { return &Array{t, shape, a.Data} }

// gathered returns a matrix whose elements are copies of those that a function numbers.
func (a *Array) gathered(rows, columns int, from func(row, column int) int) *Array {
	out := newArray(a.Type, rows, columns)
	for row := range rows {
		for column := range columns {
			out.setBits(row*columns+column, a.bits(from(row, column)))
		}
	}
	return out
}

func (a *Array) transposed() *Array {
	return a.gathered(a.Shape[1], a.Shape[0], func(row, column int) int { return column*a.Shape[1] + row })
}

// stacked puts arrays end to end along their first dimension.
func stacked(arrays []*Array) *Array {
	if len(arrays) == 1 {
		return arrays[0]
	}
	out, parts := &Array{Type: arrays[0].Type, Shape: slices.Clone(arrays[0].Shape)}, make([][]byte, len(arrays))
	out.Shape[0] = 0
	for i, a := range arrays {
		out.Shape[0], parts[i] = out.Shape[0]+a.Shape[0], a.Data
	}
	out.Data = slices.Concat(parts...)
	return out
}

func ceilDiv(x, y int) int { return (x + y - 1) / y }

func gcd(x, y int) int {
	for y != 0 {
		x, y = y, x%y
	}
	return x
}
