package tilec

import (
	"fmt"

	"tilec/ir/elem"
)

// Type is an element type. Each holds the same values on every device.
type Type uint8

// The element types.
const (
	F32        = Type(elem.F32)
	F16        = Type(elem.F16)
	BF16       = Type(elem.BF16)
	F8E4M3     = Type(elem.F8E4M3)
	F8E5M2     = Type(elem.F8E5M2)
	F8E4M3FNUZ = Type(elem.F8E4M3FNUZ)
	F8E5M2FNUZ = Type(elem.F8E5M2FNUZ)
	F4E2M1     = Type(elem.F4E2M1)
	F8E8M0     = Type(elem.F8E8M0)
	I64        = Type(elem.I64)
	I32        = Type(elem.I32)
	I8         = Type(elem.I8)
	U8         = Type(elem.U8)
	I4         = Type(elem.I4)
	U4         = Type(elem.U4)
	Bool       = Type(elem.Bool)
	I16        = Type(elem.I16)
	U16        = Type(elem.U16)
	U32        = Type(elem.U32)
)

// ParseType finds a type by its name in the language. The aliases f8 and bf8 depend on
// the device: see [DeviceInfo].
func ParseType(name string) (Type, error) {
	t, ok := elem.Parse(name)
	if !ok {
		return 0, fmt.Errorf("%q is not an element type; the types are %v", name, elem.All())
	}
	return Type(t), nil
}

func (t Type) elem() elem.Type { return elem.Type(t) }

// String returns the type's name in the language.
func (t Type) String() string { return t.elem().String() }

// Bits is the width of one element in memory.
func (t Type) Bits() int { return t.elem().Bits() }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t.elem().IsFloat() }

// Encode converts x to t as the language's T(x) does, and returns its bits.
func (t Type) Encode(x float64) uint64 { return t.elem().Encode(x) }

// Decode returns the value of an element's bits.
func (t Type) Decode(bits uint64) float64 { return t.elem().Decode(bits) }

// Layout is a tensor's order in memory.
type Layout string

// The layouts.
const (
	RowMajor    Layout = "row"    // the last dimension is contiguous
	ColumnMajor Layout = "col"    // the last but one is
	Packed      Layout = "packed" // in instruction order: see [Tensor.Preshuffle]
)
