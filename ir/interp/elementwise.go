package interp

import (
	"math"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

func (m *machine) elementwise(op *ir.Op) *tile {
	if !op.Code.IsElementwise() {
		return nil
	}
	return m.apply(op, m.operandsOver(op, m.plan.ordered(op.Axes)))
}

func (m *machine) operandsOver(op *ir.Op, axes ir.Axes) []*tile {
	return each(op.Args, func(arg *ir.Op) *tile { return m.broadcast(m.values[arg], axes) })
}

// apply computes an elementwise operation on tiles of one shape.
func (m *machine) apply(op *ir.Op, args []*tile) *tile {
	out, x := &tile{typ: op.Type, axes: args[0].axes}, args[0]
	switch {
	case op.Code == ir.Select:
		return choose(x, args[1], args[2])
	case op.Code == ir.Widen || op.Code == ir.Convert:
		out.bits = convert(x, op.Type)
	case op.Code == ir.Bitcast:
		out.bits = each(x.bits, func(bits uint64) uint64 { return bits & maskOf(op.Type) })
	case len(args) == 1:
		f := unaryFunction(op.Code, x.typ)
		if f == nil {
			return nil
		}
		out.bits = each(x.bits, f)
	default:
		f := binaryFunction(op.Code, x.typ)
		if f == nil {
			return nil
		}
		out.bits = zip(x.bits, args[1].bits, f)
	}
	if m.accuracy != nil {
		out.bound = m.propagate(op, args, out)
	}
	return out
}

// choose computes where(condition, x, y) for tiles of one shape.
func choose(condition, x, y *tile) *tile {
	out := &tile{typ: x.typ, axes: x.axes, bits: make([]uint64, len(x.bits))}
	if condition.bound != nil || x.bound != nil || y.bound != nil {
		out.bound = make([]float64, len(x.bits))
	}
	for i, holds := range condition.bits {
		taken, other := x, y
		if holds == 0 {
			taken, other = y, x
		}
		out.bits[i] = taken.bits[i]
		if out.bound != nil {
			out.bound[i] = taken.boundAt(i)
		}
		if condition.boundAt(i) > 0 {
			apart := distance(x.typ.Decode(x.bits[i]), x.typ.Decode(y.bits[i]))
			out.bound[i] = max(out.bound[i], apart+other.boundAt(i))
		}
	}
	return out
}

// realUnary and realBinary are in float64. For IEEE's operations on f32 values, rounding
// their result to f32 gives what rounding the exact result would.
var realUnary = map[ir.Code]func(float64) float64{
	ir.Round: math.RoundToEven, ir.Floor: math.Floor, ir.Ceil: math.Ceil, ir.Sqrt: math.Sqrt,
	ir.Rsqrt: func(x float64) float64 { return 1 / math.Sqrt(x) },
	ir.Exp:   math.Exp, ir.Exp2: math.Exp2, ir.Log: math.Log, ir.Log2: math.Log2, ir.Tanh: math.Tanh, ir.Erf: math.Erf,
	ir.Sin: math.Sin, ir.Cos: math.Cos,
}

var realBinary = map[ir.Code]func(x, y float64) float64{
	ir.Add: func(x, y float64) float64 { return x + y },
	ir.Sub: func(x, y float64) float64 { return x - y },
	ir.Mul: func(x, y float64) float64 { return x * y },
	ir.Div: func(x, y float64) float64 { return x / y },
	ir.Pow: math.Pow,
	ir.Min: func(x, y float64) float64 { return min(unlessNaN(x, y), unlessNaN(y, x)) },
	ir.Max: func(x, y float64) float64 { return max(unlessNaN(x, y), unlessNaN(y, x)) },
}

func unlessNaN(x, otherwise float64) float64 {
	if math.IsNaN(x) {
		return otherwise
	}
	return x
}

var integerBinary = map[ir.Code]func(x, y int64) int64{
	ir.Add:     func(x, y int64) int64 { return x + y },
	ir.Sub:     func(x, y int64) int64 { return x - y },
	ir.Mul:     func(x, y int64) int64 { return x * y },
	ir.Div:     func(x, y int64) int64 { return formula.Apply(formula.Div, x, y) },
	ir.Rem:     func(x, y int64) int64 { return formula.Apply(formula.Rem, x, y) },
	ir.CeilDiv: func(x, y int64) int64 { return formula.Apply(formula.CeilDiv, x, y) },
	ir.Min:     func(x, y int64) int64 { return min(x, y) },
	ir.Max:     func(x, y int64) int64 { return max(x, y) },
	ir.Shl:     func(x, y int64) int64 { return x << uint64(y) },
	ir.Shr:     func(x, y int64) int64 { return x >> uint64(y) },
	ir.And:     func(x, y int64) int64 { return x & y },
	ir.Or:      func(x, y int64) int64 { return x | y },
	ir.Xor:     func(x, y int64) int64 { return x ^ y },
}

func comparison[T int64 | float32](code ir.Code) func(x, y T) bool {
	switch code {
	case ir.Eq:
		return func(x, y T) bool { return x == y }
	case ir.Ne:
		return func(x, y T) bool { return x != y }
	case ir.Lt:
		return func(x, y T) bool { return x < y }
	case ir.Le:
		return func(x, y T) bool { return x <= y }
	}
	return nil
}

func truth(holds bool) uint64 {
	if holds {
		return 1
	}
	return 0
}

// unaryFunction and binaryFunction work on the bits of operands of type t. They
// return nil if the operation does not take that type.
func unaryFunction(code ir.Code, t elem.Type) func(uint64) uint64 {
	const sign = 1 << 31
	mask, f := maskOf(t), realUnary[code]
	switch {
	case t == elem.F32 && code == ir.Neg:
		return func(x uint64) uint64 { return x ^ sign }
	case t == elem.F32 && code == ir.Abs:
		return func(x uint64) uint64 { return x &^ sign }
	case t == elem.F32 && f != nil:
		return func(x uint64) uint64 { return bitsOf(float32(f(float64(floatOf(x))))) }
	case t == elem.Bool && code == ir.Not:
		return func(x uint64) uint64 { return truth(x == 0) }
	case t.IsInt() && code == ir.Not:
		return func(x uint64) uint64 { return ^x & mask }
	case t.IsInt() && code == ir.Neg:
		return func(x uint64) uint64 { return -x & mask }
	case t.IsInt() && code == ir.Abs:
		return func(x uint64) uint64 { return uint64(max(t.Int(x), -t.Int(x))) & mask }
	}
	return nil
}

func binaryFunction(code ir.Code, t elem.Type) func(x, y uint64) uint64 {
	if t == elem.F32 {
		if f := realBinary[code]; f != nil {
			return func(x, y uint64) uint64 { return bitsOf(float32(f(float64(floatOf(x)), float64(floatOf(y))))) }
		}
		if f := comparison[float32](code); f != nil {
			return func(x, y uint64) uint64 { return truth(f(floatOf(x), floatOf(y))) }
		}
	}
	if t.IsFloat() {
		return nil
	}
	if f, mask := integerBinary[code], maskOf(t); f != nil {
		return func(x, y uint64) uint64 { return uint64(f(t.Int(x), t.Int(y))) & mask }
	}
	if f := comparison[int64](code); f != nil {
		return func(x, y uint64) uint64 { return truth(f(t.Int(x), t.Int(y))) }
	}
	return nil
}
