package dsl

import (
	"math"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// common is the type in which numbers are computed with each other.
func common(operands ...operand) elem.Type {
	typ := elem.I32
	for _, x := range operands {
		if x.typ().IsFloat() {
			return elem.F32
		}
		if x.typ().Arithmetic() == elem.I64 {
			typ = elem.I64
		}
	}
	return typ
}

// widensTo reports whether arithmetic takes a value of one type to the other by itself.
func widensTo(from, to elem.Type) bool {
	return to == from.Arithmetic() || from.IsInt() && (to == elem.I64 || to == elem.F32)
}

// holds reports whether x is one of the type's values.
func holds(typ elem.Type, x float64) bool {
	kept := typ.Decode(typ.Encode(x))
	return kept == x && math.Signbit(kept) == math.Signbit(x) || math.IsNaN(kept) && math.IsNaN(x)
}

// holdsAll reports whether every value of a narrow type is one of another's.
func holdsAll(to, from elem.Type) bool {
	if from.Bits() > 8 || from == elem.Bool || to == elem.Bool {
		return false
	}
	for bits := range uint64(1) << from.Bits() {
		if !holds(to, from.Decode(bits)) {
			return false
		}
	}
	return true
}

// coerce gives a tile or constant the type that its place needs. Only what arithmetic
// would do anyway, or what loses nothing, happens without a written cast. The caller
// says how the type is spelled there. The result is nil after a mistake.
func (t *translator) coerce(x operand, to elem.Type, spelled string) *ir.Op {
	from := x.typ()
	op, isTile := x.value.(*ir.Op)
	switch {
	case from == elem.None:
		t.expected(x, "a value")
		return nil
	case isTile && from == to:
		return op
	case isTile && widensTo(from, to):
		if op.Code == ir.Const {
			return t.constant(x.at, constantValue(op), to)
		}
		return t.apply(x.at, ir.Widen, to, op)
	case isTile && holdsAll(to, from):
		return t.apply(x.at, ir.Convert, to, op)
	case !isTile && (from == elem.Bool) == (to == elem.Bool) && (from != elem.F32 || to.IsFloat()):
		if fits(x.value, to) {
			return t.constant(x.at, x.value, to)
		}
		t.failf(x.at, "%v does not fit in %s", x.value, to).
			Notef("%s holds %s to %s", to, describeLimit(to, "min"), describeLimit(to, "max")).
			Helpf("use a wider type, or write %s(%s) to convert it all the same", spelled, x.text())
		return nil
	}
	t.failf(x.at, "%s is %s, where %s is needed", x.text(), from, to).
		Helpf("write %s(%s) to convert it", spelled, x.text())
	return nil
}

func (t *translator) widen(x operand, to elem.Type) *ir.Op { return t.coerce(x, to, to.String()) }

// fits reports whether a constant lies in the type's range. A float may be rounded.
func fits(constant value, typ elem.Type) bool {
	x := toFloat(constant)
	if math.IsInf(x, 0) || math.IsNaN(x) {
		return holds(typ, x)
	}
	if typ == elem.F32 {
		return !math.IsInf(float64(float32(x)), 0)
	}
	return x >= typ.Min() && x <= typ.Max()
}

func constantValue(op *ir.Op) value {
	if i, ok := op.Int(); ok {
		return i
	}
	return op.Type.Decode(op.Bits)
}

// constant emits T(v).
func (t *translator) constant(at syntax.Tokens, v value, typ elem.Type) *ir.Op {
	var bits uint64
	switch i, isInt := v.(int64); {
	case isInt && typ.IsInt():
		bits = uint64(i) & (math.MaxUint64 >> (64 - typ.Bits()))
	case isInt && typ == elem.F32:
		bits = uint64(math.Float32bits(float32(i)))
	default:
		bits = typ.Encode(toFloat(v))
	}
	return t.emit(at, &ir.Op{Code: ir.Const, Type: typ, Bits: bits})
}

// cast is T(x) as written.
func (t *translator) cast(at syntax.Tokens, to elem.Type, x operand) value {
	op, isTile := x.value.(*ir.Op)
	switch {
	case x.isConstant():
		return t.constant(at, x.value, to)
	case !isTile:
		t.expected(x, "a value")
		return nil
	case op.Type == to && !isProduct(op):
		return op
	}
	return t.apply(at, ir.Convert, to, op)
}

// isProduct reports whether a sum would look for factors inside op, were it not in a cast.
func isProduct(op *ir.Op) bool {
	for op.Code == ir.Neg || op.Code == ir.Widen {
		op = op.Args[0]
	}
	return op.Code == ir.Mul
}

func (t *translator) bitcast(at syntax.Tokens, typ, x operand) value {
	to, ok := typ.value.(elem.Type)
	if !ok {
		t.expected(typ, "a type")
		return nil
	}
	op := t.widen(x, x.typ())
	switch {
	case op == nil:
		return nil
	case to == elem.Bool || op.Type == elem.Bool:
		t.failf(at, "bitcast does not take or give a bool").Helpf("convert it: %s(%s)", typ.text(), x.text())
		return nil
	case to.Bits() != op.Type.Bits():
		t.failf(at, "bitcast keeps the width, but %s has %d bits and %s has %d", op.Type, op.Type.Bits(), to, to.Bits())
		return nil
	case to == op.Type:
		return op
	}
	return t.apply(at, ir.Bitcast, to, op)
}
