// Package strided describes how a tensor lies in memory, and moves elements between
// layouts on the host. It serves tilec's own packages and is not a public API.
package strided

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"tilec/ir/elem"
)

// maxElements keeps offsets, counted in bits, well inside 64 bits.
const maxElements = 1 << 52

// View is a tensor without its address. Its slices are never changed.
type View struct {
	Type    elem.Type
	Shape   []int
	Strides []int // in elements; nil if Packed
	Packed  bool  // preshuffled
}

// New checks a shape and strides, and copies them. Nil strides are row-major.
func New(t elem.Type, shape, strides []int) (View, error) {
	if !slices.Contains(elem.All(), t) {
		return View{}, errors.New("the tensor has no element type")
	}
	count := uint64(1)
	for _, extent := range shape {
		if extent < 0 {
			return View{}, fmt.Errorf("shape %s has a negative extent", Format(shape))
		}
		if count = product(count, max(extent, 1)); count > maxElements {
			return View{}, fmt.Errorf("shape %s is too large", Format(shape))
		}
	}
	if strides == nil {
		return RowMajor(t, slices.Clone(shape)), nil
	}
	v := View{Type: t, Shape: slices.Clone(shape), Strides: slices.Clone(strides)}
	return v, v.checkStrides()
}

// product saturates just above maxElements.
func product(x uint64, y int) uint64 {
	if high, low := bits.Mul64(x, uint64(y)); high == 0 && low <= maxElements {
		return low
	}
	return maxElements + 1
}

func (v View) checkStrides() error {
	if len(v.Strides) != len(v.Shape) {
		return fmt.Errorf("shape %s has %d strides", Format(v.Shape), len(v.Strides))
	}
	var reach uint64
	for dim, stride := range v.Strides {
		if stride < 0 {
			return fmt.Errorf("strides %s are not supported: one is negative", Format(v.Strides))
		}
		if reach += product(uint64(stride), max(v.Shape[dim]-1, 1)); reach > maxElements {
			return fmt.Errorf("strides %s are too large", Format(v.Strides))
		}
	}
	if v.Type.Bits() != 4 || v.Count() <= 1 {
		return nil
	}
	inner := v.Contiguous()
	for dim, stride := range v.Strides {
		if dim != inner && v.Shape[dim] > 1 && stride%2 != 0 {
			return fmt.Errorf("strides %s split a byte: 4-bit elements pack along one contiguous dimension, and the other strides must be even", Format(v.Strides))
		}
	}
	return nil
}

// RowMajor returns the dense view whose last dimension is contiguous.
func RowMajor(t elem.Type, shape []int) View { return dense(t, shape, false) }

// ColumnMajor returns the dense view whose last dimension but one is contiguous.
func ColumnMajor(t elem.Type, shape []int) View { return dense(t, shape, len(shape) > 1) }

func dense(t elem.Type, shape []int, swapped bool) View {
	strides := make([]int, len(shape))
	stride, last := 1, len(shape)-1
	for i := last; i >= 0; i-- {
		dim := i
		if swapped && i >= last-1 {
			dim = 2*last - 1 - i
		}
		strides[dim] = stride
		stride *= max(shape[dim], 1)
		if t.Bits() == 4 {
			stride += stride % 2
		}
	}
	return View{Type: t, Shape: shape, Strides: strides}
}

// Contiguous returns the dimension whose stride is 1, preferring a long and then a late
// one, or -1.
func (v View) Contiguous() int {
	found := -1
	for dim, stride := range v.Strides {
		if stride == 1 && (found < 0 || v.Shape[dim] > 1 || v.Shape[found] <= 1) {
			found = dim
		}
	}
	return found
}

// Count is the number of elements.
func (v View) Count() int {
	count := 1
	for _, extent := range v.Shape {
		count *= extent
	}
	return count
}

// Reach is the distance from the first element to just past the last, in elements.
func (v View) Reach() int {
	if v.Count() == 0 {
		return 0
	}
	if v.Packed {
		return v.packedCount()
	}
	reach := 1
	for dim, stride := range v.Strides {
		reach += stride * (v.Shape[dim] - 1)
	}
	return reach
}

// Bytes is Reach in bytes.
func (v View) Bytes() int { return (v.Reach()*v.Type.Bits() + 7) / 8 }

// Dense returns the row-major view of the same type and shape.
func (v View) Dense() View { return RowMajor(v.Type, v.Shape) }

// IsDense reports whether v's elements lie as those of v.Dense() do.
func (v View) IsDense() bool {
	if v.Packed {
		return false
	}
	for dim, stride := range v.Dense().Strides {
		if v.Shape[dim] > 1 && v.Strides[dim] != stride {
			return false
		}
	}
	return true
}

func (v View) String() string { return v.Type.String() + Format(v.Shape) }

// Format writes extents or strides as the language does.
func Format(numbers []int) string {
	words := make([]string, len(numbers))
	for i, n := range numbers {
		words[i] = strconv.Itoa(n)
	}
	return "[" + strings.Join(words, ", ") + "]"
}
