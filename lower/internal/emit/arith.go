package emit

import (
	"fmt"
	"math"

	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// scalar emits a floating operation with one element.
func (e *Emitter) scalar(v *simt.Value) Value {
	if own := e.backend.Pure(v); own != nil {
		return own
	}
	if product := e.scaledWeight(v); product != nil {
		return product
	}
	x := v.Args[0]
	switch v.Code {
	case ir.Assume:
		return e.Get(x)
	case simt.Extract:
		if v.Type.Elem == elem.Bool {
			return e.FromMemory(e.slice(x, int(v.Imm), 1), v.Type)
		}
		return e.slice(x, int(v.Imm), 1)
	case ir.Convert:
		if v.Type.Elem == elem.I64 && x.Type.Elem == elem.I32 && x.NonNegative() {
			return e.NewZExt(e.Get(x), types.I64)
		}
		return e.convert(x, v.Type.Elem)
	case ir.Bitcast:
		if v.Type.Bits() < 32 {
			return e.FromMemory(e.Resize(e.Get(x), types.I32), v.Type)
		}
		return e.Cast(e.Get(x), TypeOf(v.Type))
	}
	if y := v.Args[len(v.Args)-1]; v.Code == ir.Add && y.Code == ir.Mul && v.Type.Elem.IsInt() && y.Args[1].Is(-1) {
		return e.NewSub(e.Get(x), e.Get(y.Args[0]))
	}
	args := make([]Value, len(v.Args))
	for i, arg := range v.Args {
		args[i] = e.Get(arg)
	}
	switch {
	case v.Code == ir.Select:
		return e.NewSelect(args[0], args[1], args[2])
	case v.Code == ir.Rsqrt && isAtLeastOne(x): // and so not subnormal
		return e.backend.Approximate(v.Code, args[0])
	case x.Type.Elem == elem.F32:
		return e.Real(v.Code, args)
	case v.Code == ir.Div || v.Code == ir.Rem || v.Code == ir.CeilDiv:
		return e.Divide(v)
	case v.Code == ir.Shl || v.Code == ir.Shr:
		return e.shift(v, args[0], args[1])
	}
	return e.whole(v.Code, args)
}

var (
	integerPredicates = map[ir.Code]enum.IPred{ir.Eq: enum.IPredEQ, ir.Ne: enum.IPredNE, ir.Lt: enum.IPredSLT, ir.Le: enum.IPredSLE}
	floatPredicates   = map[ir.Code]enum.FPred{ir.Eq: enum.FPredOEQ, ir.Ne: enum.FPredUNE, ir.Lt: enum.FPredOLT, ir.Le: enum.FPredOLE}
	floatIntrinsics   = map[ir.Code]string{
		ir.Abs: "fabs", ir.Round: "rint", ir.Floor: "floor", ir.Ceil: "ceil", ir.Sqrt: "sqrt", ir.Min: "minnum", ir.Max: "maxnum", simt.FMA: "fma",
	}
)

// whole computes with integers and bools.
func (e *Emitter) whole(code ir.Code, args []Value) Value {
	x, y := args[0], args[len(args)-1]
	switch code {
	case ir.Add:
		return e.NewAdd(x, y)
	case ir.Mul:
		return e.NewMul(x, y)
	case ir.Neg:
		return e.NewSub(Zero(x.Type()), x)
	case ir.Abs:
		return e.Generic("abs", x, Bool(false))
	case ir.Min, ir.Max:
		return e.Generic("s"+string(code), x, y)
	case ir.Not:
		return e.NewXor(x, Int(x.Type(), -1))
	case ir.And:
		return e.NewAnd(x, y)
	case ir.Or:
		return e.NewOr(x, y)
	case ir.Xor:
		return e.NewXor(x, y)
	case ir.Eq, ir.Ne, ir.Lt, ir.Le:
		return e.NewICmp(integerPredicates[code], x, y)
	}
	panic(fmt.Sprintf("cannot lower %s of %s", code, x.Type()))
}

func (e *Emitter) shift(v *simt.Value, x, count Value) Value {
	last := int64(v.Type.Bits() - 1)
	lo, hi := v.Args[1].Range()
	within := lo >= 0 && hi <= last
	switch {
	case v.Code == ir.Shl && within:
		return e.NewShl(x, count)
	case v.Code == ir.Shl:
		isPast := e.NewICmp(enum.IPredUGT, count, Int(x.Type(), last))
		if v.Type.Elem == elem.I64 { // or LLVM 22 would leave the test to PTX's shl, which sees only 32 bits of the count
			count = e.NewAnd(count, Int(x.Type(), last))
		}
		return e.NewSelect(isPast, Zero(x.Type()), e.NewShl(x, count))
	case !within:
		count = e.Generic("umin", count, Int(x.Type(), last))
	}
	if v.Args[0].NonNegative() {
		return e.NewLShr(x, count)
	}
	return e.NewAShr(x, count)
}

// Divide emits Div, Rem or CeilDiv of integers.
func (e *Emitter) Divide(v *simt.Value) Value {
	x, y, t := e.Get(v.Args[0]), e.Get(v.Args[1]), TypeOf(v.Type)
	least, _ := v.Args[1].Range()
	divisor, zero := y, Zero(t)
	if least <= 0 {
		divisor = e.NewSelect(e.NewICmp(enum.IPredEQ, y, zero), Int(t, 1), y)
	}
	var quotient Value
	if v.Args[0].NonNegative() && least >= 0 {
		quotient = e.NewUDiv(x, divisor)
	} else { // by magnitudes, since the lowest value over −1 is undefined in LLVM
		quotient = e.NewUDiv(e.Generic("abs", x, Bool(false)), e.Generic("abs", divisor, Bool(false)))
		quotient = e.NewSelect(e.NewICmp(enum.IPredSLT, e.NewXor(x, divisor), zero), e.NewSub(zero, quotient), quotient)
	}
	if v.Code == ir.CeilDiv || !v.Args[0].NonNegative() || least < 0 {
		side, step := enum.IPredSLT, int64(-1)
		if v.Code == ir.CeilDiv {
			side, step = enum.IPredSGE, 1
		}
		inexact := e.NewICmp(enum.IPredNE, e.NewMul(quotient, divisor), x)
		quotient = e.NewSelect(e.NewAnd(inexact, e.NewICmp(side, e.NewXor(x, divisor), zero)), e.Plus(quotient, step), quotient)
	}
	switch {
	case v.Code == ir.Rem:
		return e.NewSub(x, e.NewMul(quotient, divisor))
	case least <= 0:
		return e.NewSelect(e.NewICmp(enum.IPredEQ, y, zero), zero, quotient)
	}
	return quotient
}

// Real computes with f32.
func (e *Emitter) Real(code ir.Code, args []Value) Value {
	x, y := args[0], args[len(args)-1]
	switch code {
	case ir.Add:
		return e.NewFAdd(x, y)
	case ir.Sub:
		return e.NewFSub(x, y)
	case ir.Mul:
		return e.NewFMul(x, y)
	case ir.Div:
		return e.NewFDiv(x, y)
	case ir.Neg:
		return e.NewFNeg(x)
	case ir.Eq, ir.Ne, ir.Lt, ir.Le:
		return e.NewFCmp(floatPredicates[code], x, y)
	case ir.Exp2:
		return e.backend.Approximate(code, x)
	case ir.Exp:
		return e.exp(x, 1)
	case ir.Rsqrt:
		scaled, subnormal := e.normalized(x)
		return e.NewFMul(e.backend.Approximate(code, scaled), e.NewSelect(subnormal, F32(0x1p12), F32(1)))
	case ir.Log2:
		scaled, subnormal := e.normalized(x)
		return e.NewFSub(e.backend.Approximate(code, scaled), e.NewSelect(subnormal, F32(24), F32(0)))
	case ir.Log:
		return e.NewFMul(e.Real(ir.Log2, args), F32(math.Ln2))
	case ir.Tanh:
		return e.tanh(x)
	case ir.Erf:
		return e.erf(x)
	case ir.Sin, ir.Cos:
		return e.sinusoid(code, x)
	case ir.Pow:
		return e.pow(x, y)
	}
	return e.Generic(floatIntrinsics[code], args...)
}
