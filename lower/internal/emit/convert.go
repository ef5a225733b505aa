package emit

import (
	"math"

	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// convert returns to(x), as the language defines it.
func (e *Emitter) convert(x *simt.Value, to elem.Type) Value {
	switch from := x.Type.Elem; {
	case to == elem.Bool && from.IsFloat():
		return e.NewFCmp(enum.FPredUNE, e.float(x, to), F32(0))
	case to == elem.Bool:
		return e.NewICmp(enum.IPredNE, e.Get(x), Zero(TypeOf(x.Type)))
	case to.IsFloat():
		return e.narrow(e.float(x, to), to)
	case from.IsFloat():
		if bytes := e.floatsToBytes([]*simt.Value{x, x}, to); bytes != nil {
			return e.wrap(bytes, to)
		}
		return e.wrap(e.truncate(e.float(x, elem.F32), to), to)
	}
	return e.wrap(e.integer(x), to)
}

// integer returns an integer or a bool as i32, or as i64 if its arithmetic is.
func (e *Emitter) integer(x *simt.Value) Value {
	t := x.Type.Elem
	switch {
	case t == elem.Bool:
		return e.NewZExt(e.Get(x), types.I32)
	case t == elem.U32:
		return e.NewZExt(e.Get(x), types.I64)
	case t.Bits() >= 32 || !t.IsSigned():
		return e.Get(x)
	}
	word, index := e.Locate(x)
	return e.NewAShr(e.NewShl(word, I32(32-(index+1)*t.Bits())), I32(32-t.Bits()))
}

func (e *Emitter) wrap(x Value, to elem.Type) Value {
	switch {
	case to != elem.I64:
		return e.Field(e.Resize(x, types.I32), 0, to.Bits())
	case x.Type().Equal(types.I64):
		return x
	}
	return e.NewSExt(x, types.I64)
}

func (e *Emitter) truncate(x Value, to elem.Type) Value {
	if to == elem.U32 {
		return e.Call("fptoui.sat.i32.f32", types.I32, x)
	}
	if to.Bits() >= 32 {
		return e.Call("fptosi.sat."+to.String()+".f32", WordType(to), x)
	}
	// maxnum would turn a NaN into the lowest value.
	x = e.NewSelect(e.IsNaN(x), F32(0), x)
	return e.NewFPToSI(e.Generic("minnum", e.Generic("maxnum", x, F32(to.Min())), F32(to.Max())), types.I32)
}

// float returns x as an f32 that rounds to the given type as x itself would.
func (e *Emitter) float(x *simt.Value, to elem.Type) Value {
	from := x.Type.Elem
	if from.IsFloat() {
		return e.widen(x)
	}
	value := e.integer(x)
	if lo, hi := x.Range(); from.Bits() >= 32 && (lo < -1<<24 || hi > 1<<24) && (to == elem.BF16 || to == elem.F8E8M0) {
		value = e.roundToOdd(value, from.Arithmetic().Bits())
	}
	if from == elem.U32 {
		return e.NewUIToFP(e.Resize(value, types.I32), types.Float)
	}
	return e.NewSIToFP(value, types.Float)
}

// roundToOdd keeps an integer's top 23 bits, and sets the last if any bit below it is set.
func (e *Emitter) roundToOdd(x Value, bits int) Value {
	t := x.Type()
	zeros := e.Generic("ctlz", e.Generic("abs", x, Bool(false)), Bool(false))
	unit := e.NewShl(Int(t, 1), e.Generic("smax", e.NewSub(Int(t, int64(bits-23)), zeros), Int(t, 0)))
	kept := e.NewAnd(x, e.NewSub(Int(t, 0), unit))
	return e.NewSelect(e.NewICmp(enum.IPredEQ, kept, x), x, e.NewOr(kept, unit))
}

func (e *Emitter) widen(x *simt.Value) Value {
	t := x.Type.Elem
	if t == elem.F32 {
		return e.Get(x)
	}
	word, index := e.Locate(x)
	if native := e.backend.Widen(t, word, index); native != nil {
		return native
	}
	code := e.Field(word, index*t.Bits(), t.Bits())
	switch t {
	case elem.F8E5M2: // the upper half of an f16
		return e.widenHalf(elem.F16, e.NewShl(code, I32(8)))
	case elem.F16, elem.BF16:
		return e.widenHalf(t, code)
	case elem.F8E8M0:
		power := e.Cast(e.Generic("umax", e.NewShl(code, I32(23)), I32(1<<22)), types.Float)
		return e.Generic("fma", power, F32(0), power) // the last code reads as infinity, and stands for NaN
	}
	// Read as an f32, the fields are right but for the bias, subnormals included.
	f, sign := t.Format(), 1<<(t.Bits()-1)
	magnitude := e.NewAnd(code, I32(sign-1))
	bits := e.NewOr(e.NewShl(magnitude, I32(23-f.Mantissa)), e.NewShl(e.NewAnd(code, I32(sign)), I32(32-t.Bits())))
	value := e.NewFMul(e.Cast(bits, types.Float), F32(math.Ldexp(1, 127-f.Bias)))
	switch f.Specials {
	case elem.TopIsNaN:
		return e.NewSelect(e.NewICmp(enum.IPredEQ, magnitude, I32(f.NaNCode)), F32(math.NaN()), value)
	case elem.NegZeroIsNaN:
		return e.NewSelect(e.NewICmp(enum.IPredEQ, code, I32(f.NaNCode)), F32(math.NaN()), value)
	}
	return value
}

// widenHalf takes a 16-bit float from the low half of a word.
func (e *Emitter) widenHalf(t elem.Type, word Value) Value {
	if t == elem.BF16 {
		return e.Cast(e.NewShl(word, I32(16)), types.Float)
	}
	return e.NewFPExt(e.Cast(e.NewTrunc(word, types.I16), types.Half), types.Float)
}

func (e *Emitter) narrow(x Value, to elem.Type) Value {
	if to == elem.F32 {
		return x
	}
	if to == elem.F16 {
		return e.NewZExt(e.Cast(e.backend.Half(x), types.I16), types.I32)
	}
	if native := e.backend.Narrow(to, x, F32(0)); native != nil {
		return native
	}
	var code Value
	switch to {
	case elem.BF16:
		code = e.shiftToEven(e.Cast(x, types.I32), 16)
	case elem.F8E8M0:
		above := e.NewLShr(e.Plus(e.Cast(e.Generic("minnum", x, F32(0x1p127)), types.I32), 1<<23-1), I32(23))
		code = e.NewSelect(e.NewFCmp(enum.FPredOGT, x, F32(0x1p-127)), above, I32(0))
	default:
		code = e.saturate(x, to)
	}
	return e.NewSelect(e.IsNaN(x), I32(to.Format().NaNCode), code)
}

// shiftToEven shifts right, rounding to nearest even.
func (e *Emitter) shiftToEven(x Value, bits int) Value {
	return e.NewLShr(e.addHalfToEven(x, bits), I32(bits))
}

// addHalfToEven adds what makes dropping some low bits round to nearest even.
func (e *Emitter) addHalfToEven(x Value, bits int) Value {
	return e.Plus(e.NewAdd(x, e.Field(x, bits, 1)), 1<<(bits-1)-1)
}

// saturate encodes a number as a float of 8 or 4 bits.
func (e *Emitter) saturate(x Value, to elem.Type) Value {
	f := to.Format()
	magnitude := e.Generic("minnum", e.Generic("fabs", x), F32(to.Max()))
	normal := e.shiftToEven(e.Plus(e.Cast(magnitude, types.I32), int64(f.Bias-127)<<23), 23-f.Mantissa)
	// Adding a number whose ulp is the least subnormal rounds, and leaves the code in the low bits.
	subnormal := e.NewAnd(e.Cast(e.NewFAdd(magnitude, F32(math.Ldexp(1, 24-f.Bias-f.Mantissa))), types.I32), I32(0xFF))
	code := e.NewSelect(e.NewFCmp(enum.FPredOLT, magnitude, F32(math.Ldexp(1, 1-f.Bias))), subnormal, normal)
	signed := e.merge(code, e.Field(e.Cast(x, types.I32), 31, 1), to.Bits()-1)
	if f.Specials == elem.NegZeroIsNaN {
		return e.NewSelect(e.NewICmp(enum.IPredEQ, code, I32(0)), code, signed)
	}
	return signed
}

// convertTogether converts the elements of one word at once, or returns nil.
func (e *Emitter) convertTogether(sources []*simt.Value, to elem.Type) Value {
	if len(sources)%2 != 0 {
		return nil
	}
	if word := e.unpackTogether(sources, to); word != nil {
		return word
	}
	if !to.IsFloat() {
		return e.floatsToBytes(sources, to)
	}
	var word Value
	for i := 0; i < len(sources); i += 2 {
		pair := e.backend.Narrow(to, e.float(sources[i], to), e.float(sources[i+1], to))
		if pair == nil {
			return nil
		}
		word = e.merge(word, pair, i*to.Bits())
	}
	return word
}

// byteConverter is a back end that converts floats to 8-bit integers two at a time.
type byteConverter interface {
	// FloatsToBytes returns the pair in a word's low half, and above it the low half of rest.
	FloatsToBytes(to elem.Type, toNearest bool, low, high, rest Value) Value
}

// floatsToBytes converts two or four floats, with a round that all of them have, or returns nil.
func (e *Emitter) floatsToBytes(sources []*simt.Value, to elem.Type) Value {
	converter, ok := e.backend.(byteConverter)
	if !ok || to != elem.I8 && to != elem.U8 || !sources[0].Type.Elem.IsFloat() {
		return nil
	}
	unrounded := operands(sources, ir.Round, 0)
	if unrounded != nil {
		sources = unrounded
	}
	word := I32(0)
	for i := len(sources) - 2; i >= 0; i -= 2 {
		word = converter.FloatsToBytes(to, unrounded != nil, e.widen(sources[i]), e.widen(sources[i+1]), word)
	}
	return word
}
