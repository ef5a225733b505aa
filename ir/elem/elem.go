// Package elem describes element types and converts between their bits and
// their values. It mainly serves tilec's own packages.
package elem

import "fmt"

// Type is an element type. Each holds the same values on every target.
type Type uint8

// The element types. None is the type of an operation without a result.
const (
	None Type = iota
	F32
	F16
	BF16
	F8E4M3
	F8E5M2
	F8E4M3FNUZ
	F8E5M2FNUZ
	F4E2M1
	F8E8M0
	I64
	I32
	I8
	U8
	I4
	U4
	Bool
	I16
	U16
	U32
)

var table = [...]struct {
	name string
	bits int
}{
	None: {"none", 0}, F32: {"f32", 32}, F16: {"f16", 16}, BF16: {"bf16", 16},
	F8E4M3: {"f8e4m3", 8}, F8E5M2: {"f8e5m2", 8}, F8E4M3FNUZ: {"f8e4m3fnuz", 8}, F8E5M2FNUZ: {"f8e5m2fnuz", 8},
	F4E2M1: {"f4e2m1", 4}, F8E8M0: {"f8e8m0", 8},
	I64: {"i64", 64}, I32: {"i32", 32}, I8: {"i8", 8}, U8: {"u8", 8}, I4: {"i4", 4}, U4: {"u4", 4}, Bool: {"bool", 8},
	I16: {"i16", 16}, U16: {"u16", 16}, U32: {"u32", 32},
}

// All lists every type but None.
func All() []Type {
	var all []Type
	for t := F32; int(t) < len(table); t++ {
		all = append(all, t)
	}
	return all
}

// Parse finds a type by its name in the language.
func Parse(name string) (Type, bool) {
	for t := F32; int(t) < len(table); t++ {
		if table[t].name == name {
			return t, true
		}
	}
	return None, false
}

func (t Type) String() string { return table[t].name }

// Bits is the width of one element in memory.
func (t Type) Bits() int { return table[t].bits }

// IsFloat reports whether t is a floating-point type.
func (t Type) IsFloat() bool { return t >= F32 && t <= F8E8M0 }

// IsInt reports whether t is an integer type; Bool is not.
func (t Type) IsInt() bool { return t >= I64 && t != Bool }

// IsSigned reports whether t is a two's complement integer.
func (t Type) IsSigned() bool { return t == I64 || t == I32 || t == I16 || t == I8 || t == I4 }

// Arithmetic is the type that values of t widen to before they are computed with.
func (t Type) Arithmetic() Type {
	switch {
	case t.IsFloat():
		return F32
	case t == U32:
		return I64
	case t.IsInt() && t != I64:
		return I32
	}
	return t
}

// MarshalText gives the type's name.
func (t Type) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// UnmarshalText reads a type's name.
func (t *Type) UnmarshalText(text []byte) error {
	parsed, ok := Parse(string(text))
	if !ok {
		return fmt.Errorf("unknown element type %q", text)
	}
	*t = parsed
	return nil
}
