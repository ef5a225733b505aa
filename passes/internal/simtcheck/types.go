package simtcheck

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

var (
	i32, i64, f32, boolean = simt.Of(elem.I32), simt.Of(elem.I64), simt.Of(elem.F32), simt.Of(elem.Bool)
	// anyType stands for an operand that a rule of its own covers.
	anyType = simt.Type{}
)

// leading gives the types of the first operands of each operation that has fixed ones.
var leading = map[ir.Code][]simt.Type{
	simt.Field: {i64}, simt.SharedAt: {i32}, simt.FMA: {f32, f32, f32}, simt.MatrixDescriptor: {i32, i32, i32},
	simt.GlobalLoad: {i64, i32, anyType, boolean}, simt.AsyncCopy: {i64, i32, anyType, boolean, i32},
	simt.GlobalStore: {i64, i32, anyType, boolean, anyType}, simt.GlobalAdd: {i64, i32, anyType, boolean, anyType},
	simt.GlobalUpdate:  {i64, i32, i64, boolean, anyType},
	simt.GlobalSetBits: {i64, i32, i64, boolean, i32, i32},
	simt.SharedLoad:    {i32}, simt.MatrixLoad: {i32}, simt.SharedStore: {i32, anyType}, simt.MatrixStore: {i32, anyType},
	simt.Loop: {i32, i32, i32}, simt.If: {boolean}, simt.GroupBarrier: {i32},
	simt.TurnWait: {i32}, simt.TurnGive: {i32}, ir.Select: {boolean, anyType, anyType},
	simt.MbarrierInit: {i32}, simt.MbarrierWait: {i32, i32}, simt.MbarrierExpect: {i32}, simt.MbarrierArrive: {i32, boolean},
	simt.ShortMap: {i64, i64, i32}, simt.FetchAdd: {i64, i64}, simt.CompareSwap: {i64, i64, i64}, simt.ClusterStore: {i32, anyType}, simt.TMAPrefetch: {i64, i32},
	simt.MbarrierArriveOnCopy: {i32}, simt.MbarrierTest: {i32, i32}, simt.PeerStore: {i32, anyType, i32, i32, boolean},
	simt.TMALoad: {i64, i32, i32, i32}, simt.TMAStore: {i64, i32, i32}, simt.MapAcquire: {i64}, simt.MapPrefetch: {i64},
}

var (
	onlyFloats = []ir.Code{
		ir.Round, ir.Floor, ir.Ceil, ir.Sqrt, ir.Rsqrt, ir.Exp, ir.Exp2, ir.Log, ir.Log2, ir.Tanh, ir.Erf, ir.Sin, ir.Cos, ir.Pow,
	}
	onlyIntegers = []ir.Code{ir.Rem, ir.CeilDiv, ir.Shl, ir.Shr}
	logical      = []ir.Code{ir.And, ir.Or, ir.Xor, ir.Not}
	comparisons  = []ir.Code{ir.Eq, ir.Ne, ir.Lt, ir.Le}
)

func checkTypes(v *simt.Value) error {
	wanted := leading[v.Code]
	if len(v.Args) < len(wanted) {
		return fault(v, "it takes %d operands, not %d", len(wanted), len(v.Args))
	}
	for i, t := range wanted {
		if t != anyType && v.Args[i].Type != t {
			return fault(v, "operand %d is %s, not %s", i, v.Args[i].Type, t)
		}
	}
	switch v.Code {
	case simt.GlobalLoad, simt.GlobalStore, simt.GlobalAdd, simt.AsyncCopy:
		return holds(v, v.Args[2].Type == i32 || v.Args[2].Type == i64, "its offset is no integer")
	case simt.Uniform, simt.Copy, simt.MatrixReady, simt.Shuffle, simt.Result, ir.Assume:
		return alike(v, v.Type, v.Args[:1])
	case simt.Carried, simt.FMA:
		return alike(v, v.Type, v.Args)
	case ir.Select:
		return alike(v, v.Type, v.Args[1:])
	case simt.Pack:
		if len(v.Args) != v.Type.Lanes {
			return fault(v, "it has %d operands for %d lanes", len(v.Args), v.Type.Lanes)
		}
		return alike(v, simt.Of(v.Type.Elem), v.Args)
	case simt.Extract:
		whole := v.Args[0].Type
		return holds(v, whole.Elem == v.Type.Elem && v.Imm >= 0 && int(v.Imm)+v.Type.Lanes <= whole.Lanes, "it reaches outside its vector")
	case simt.Matrix:
		return checkMatrix(v)
	case simt.MatrixDescriptor:
		return checkDescriptor(v)
	case ir.Convert:
		return holds(v, v.Type.Lanes == v.Args[0].Type.Lanes, "it changes the number of lanes")
	case ir.Bitcast:
		return holds(v, v.Type.Bits() == v.Args[0].Type.Bits(), "it changes the width")
	}
	if v.Code.IsElementwise() {
		return checkArithmetic(v)
	}
	return nil
}

func checkArithmetic(v *simt.Value) error {
	t := v.Args[0].Type
	if err := alike(v, t, v.Args); err != nil {
		return err
	}
	isInteger, result := t == i32 || t == i64, t
	allowed := isInteger || t == f32
	switch {
	case slices.Contains(onlyFloats, v.Code):
		allowed = t == f32
	case slices.Contains(onlyIntegers, v.Code):
		allowed = isInteger
	case slices.Contains(logical, v.Code):
		allowed = isInteger || t == boolean
	case slices.Contains(comparisons, v.Code):
		allowed, result = allowed || t == boolean, boolean
	case v.Code == ir.Neg: // a matrix operand is negated whole
		allowed = allowed || t.Elem.IsFloat()
	}
	if !allowed {
		return fault(v, "it cannot take %s", t)
	}
	return holds(v, v.Type == result, "its result has another type than its operands give")
}

func checkMatrix(v *simt.Value) error {
	typeOf := func(o ir.Operand) simt.Type { return simt.Type{Elem: o.Type, Lanes: lanes(o.Rows) * lanes(o.Cols)} }
	for side, operand := range []ir.Operand{v.MMA.A, v.MMA.B} {
		if t := v.Args[side].Type; t != typeOf(operand) && (!v.MMA.ReadsShared || !v.Args[side].IsDescriptor()) {
			return fault(v, "operand %d is %s, but %s takes %s", side, t, v.MMA.Name, typeOf(operand))
		}
	}
	if v.Type != typeOf(v.MMA.D) {
		return fault(v, "its result is %s, but %s gives %s", v.Type, v.MMA.Name, typeOf(v.MMA.D))
	}
	if sum := accumulator(v); sum != nil {
		return alike(v, v.Type, []*simt.Value{sum})
	}
	return nil
}

func checkDescriptor(v *simt.Value) error {
	if v.Args[1].Code != ir.Const || v.Args[2].Code != ir.Const {
		return fault(v, "its pitch and its panels' distance must be constants")
	}
	d := v.Descriptor()
	if !slices.Contains([]int{32, 64, 128}, d.Pitch) {
		return fault(v, "no swizzle has a pitch of %d bytes", d.Pitch)
	}
	return holds(v, d.PanelDistance%(8*d.Pitch) == 0, "its panels are no whole groups of eight rows apart")
}

func lanes(digits ir.Digits) int {
	count := 1
	for _, digit := range digits {
		if !digit.Thread {
			count *= digit.Size
		}
	}
	return count
}

func alike(v *simt.Value, t simt.Type, operands []*simt.Value) error {
	for _, operand := range operands {
		if operand.Type != t {
			return fault(v, "an operand is %s, not %s", operand.Type, t)
		}
	}
	return nil
}

func holds(v *simt.Value, condition bool, otherwise string) error {
	if condition {
		return nil
	}
	return fault(v, "%s", otherwise)
}
