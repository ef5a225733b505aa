package ir

import (
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir/elem"
)

// Code names an operation. Its String is how the text form spells it.
type Code string

// Leaves and memory.
const (
	Const  Code = "const"  // Bits, as an element of Type
	Size   Code = "size"   // the run-time size Name, as i32
	Scalar Code = "scalar" // the scalar argument Arg
	Index  Code = "index"  // the indices of Axis, as i32
	Load   Code = "load"   // Arg[Args...], each i32 or i64; the value 0 outside its dimensions
	Get    Code = "get"    // the value that Var has now
)

// Elementwise operations, which broadcast by axis. Unless noted, operands and result
// have one type: f32, i32 or i64.
const (
	Widen   Code = "widen"   // a conversion that arithmetic implies: to the arithmetic type, to i64, or an integer to f32
	Convert Code = "convert" // T(x) as written, between any types; one factor of a product
	Bitcast Code = "bitcast" // between types of one width
	Neg     Code = "neg"
	Abs     Code = "abs"
	Not     Code = "not" // bool, or an integer's complement

	Round Code = "round" // this group is f32 only
	Floor Code = "floor"
	Ceil  Code = "ceil"
	Sqrt  Code = "sqrt"
	Rsqrt Code = "rsqrt"
	Exp   Code = "exp"
	Exp2  Code = "exp2"
	Log   Code = "log"
	Log2  Code = "log2"
	Tanh  Code = "tanh"
	Erf   Code = "erf"
	Sin   Code = "sin"
	Cos   Code = "cos"
	Pow   Code = "pow" // of two operands, with the special cases of C

	Add Code = "add"
	Sub Code = "sub"
	Mul Code = "mul"
	Div Code = "div" // integers floor, and give 0 for a zero divisor
	Min Code = "min" // Min and Max ignore a NaN
	Max Code = "max"

	Rem     Code = "rem"  // this group is integer only; Rem has the divisor's sign
	CeilDiv Code = "cdiv" // 0 for a zero divisor
	Shl     Code = "shl"  // the count is unsigned; from the width up, all bits are shifted out
	Shr     Code = "shr"  // arithmetic

	And Code = "and" // this group is integer or bool
	Or  Code = "or"
	Xor Code = "xor"

	Eq Code = "eq" // comparisons give bool; Eq and Ne also take it
	Ne Code = "ne"
	Lt Code = "lt"
	Le Code = "le"

	Select Code = "select" // Args[1] where Args[0], else Args[2], of any one type
)

// Reductions of f32, i32 or i64 over the present indices of Axis. Args[0] need not have
// that axis. The result has the other axes of Args[0] and those of the axis's bounds.
// Over a grid axis, they take one tile.
// With no index present, it is 0, the lowest or the highest value (infinite for f32).
const (
	ReduceSum Code = "reduce.sum"
	ReduceMax Code = "reduce.max"
	ReduceMin Code = "reduce.min"
)

// Statements, which have no result.
const (
	// Declare starts Var's life with the value Args[0], and Set changes it. The value
	// has Var's type and is broadcast to its axes. In a For without a fixed step, a Var
	// from outside changes only as Set(Add(Get, ReduceSum)), or its Max, Min or Join form.
	Declare Code = "var"
	Set     Code = "set"
	// Store writes its last operand, which has Arg's type, to Arg[the others], and
	// Atomic adds it, or takes the "max" or "min" that its Name says. Elements outside the dimensions are dropped.
	// An Atomic with a type gives what each element held, or 0, for all the indices that it takes place for.
	Store  Code = "store"
	Atomic Code = "atomic"
	// Grid and For run Body for each tile of Axis over Args[0] .. Args[1], both i32.
	// A Grid's body is scalar operations and the next Grid, or else the kernel's work.
	// A For's fixed steps begin at Args[0] if that has no axes, else at multiples of
	// the step. Where its bounds vary, a row with no index in a step keeps its Vars. So a For over
	// 0 .. i32(c) with a step of 1 is a run-time if. A For with a Var ends once that is false in all rows.
	Grid Code = "grid"
	For  Code = "for"
	// Whole declares Axis over Args[0] .. Args[1], as one tile, for the rest of its
	// block. Indices from Args[0] + Axis.Fixed on are absent. If Fixed is 0 it has no
	// limit, and bounds no other Whole; the chooser gives it one, or turns it into loops.
	Whole Code = "axis"
)

// Op is an operation and the tile that it yields. An Index has its own axis alone,
// even where that axis's bounds vary: presence is applied by reductions and statements.
type Op struct {
	Code Code
	Span diag.Span
	Type elem.Type
	Axes Axes // of the result; for Store and Atomic, those of all operands
	Args []*Op

	Bits uint64
	Name string
	Arg  *Arg
	Var  *Var
	Axis *Axis
	Body *Block
	// Combiner is that of a Reduce, a Join, an Accumulate, a Scan or a Top.
	Combiner *Combiner

	// The rest is set by the passes.
	Formula *formula.Expr
	Layout  Layout
	Product *Product
	Buffer  *Buffer
	Ring    *Ring
	Flags   Flags
	// Contiguity is that of a tiled access to a tensor.
	Contiguity Contiguity
}

// IsReduction reports whether c reduces over an axis.
func (c Code) IsReduction() bool {
	return c == Reduce || c == ReduceSum || c == ReduceMax || c == ReduceMin
}

// IsElementwise reports whether c computes each element from its operands' alone.
func (c Code) IsElementwise() bool {
	switch c {
	case Widen, Convert, Bitcast, Neg, Abs, Not, Round, Floor, Ceil, Sqrt, Rsqrt, Exp, Exp2, Log, Log2, Tanh, Erf, Sin, Cos, Pow,
		Add, Sub, Mul, Div, Min, Max, Rem, CeilDiv, Shl, Shr, And, Or, Xor, Eq, Ne, Lt, Le, Select:
		return true
	}
	return false
}

// Condition returns the bool of a For that stands for a run-time if, or else nil.
func (op *Op) Condition() *Op {
	if op.Code != For || op.Axis.Fixed != 1 {
		return nil
	}
	start, isConstant := op.Args[0].Int()
	if end := op.Args[1]; isConstant && start == 0 && end.Code == Convert && end.Args[0].Type == elem.Bool {
		return end.Args[0]
	}
	return nil
}

// Int returns the value of an integer or bool constant.
func (op *Op) Int() (int64, bool) {
	if op.Code != Const || op.Type.IsFloat() {
		return 0, false
	}
	return op.Type.Int(op.Bits), true
}
