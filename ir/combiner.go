package ir

import (
	"math"
	"slices"

	"tilec/ir/elem"
)

// Operations with a Combiner. Each has one result for each member of the combiner's tuple, all
// with the same axes and layout. The operation itself is the first, and a Result names any other.
const (
	// Reduce joins the tuples Args over the present indices of Axis, in their order, and then the identity.
	// Its axes follow the rule of ReduceSum, which like ReduceMax and ReduceMin is short for a Reduce.
	Reduce Code = "reduce"
	// Join is the combiner itself, element by element. Args are the left tuple and then the right.
	// In a For without a fixed step, Vars may be Set to the Join of their Gets with a Reduce.
	Join Code = "join"
	// Accumulate joins the second tuple of Args into the first, over every axis that the first lacks.
	// Along Axis the first has a partial result for each thread, so no element changes threads.
	// Which one takes an element is left open, and the combiner must be commutative.
	Accumulate Code = "accumulate"

	// Scan gives each index of Axis the first tuple of Args, joined with the second at all present indices up
	// to that one. The first lacks the axis. Once waves share the axis, a third tuple holds each wave's total.
	Scan Code = "scan"
	// Top orders the pairs of a value and an index, Args[0] and Args[1], over the present indices of Axis: by falling
	// value, and then by rising index. It gives the pair whose place is Args[2], and past the last, the identity.
	// Its combiner picks the first of two pairs. Args[2] counts the indices of a Whole from 0.
	Top Code = "top"

	Result Code = "result" // result number Bits of Args[0], counting from 0
)

// A Combiner's body begins with Parameters and ends with a Yield of the joined tuple.
const (
	Parameter Code = "parameter"
	Yield     Code = "yield"
)

// Combiner is an associative function from two tuples of scalars to one. It is never changed, so kernels may share it.
type Combiner struct {
	Name string
	// Identities is the tuple that stands for no index at all, as Const operations of f32, i32 or i64.
	Identities []*Op
	// Body has the left tuple's Parameters, the right's, constants and elementwise operations, and a Yield.
	Body *Block
	// Commutative promises the same bits when left and right change places. Without it, the left
	// tuple always stands for lower indices than the right.
	Commutative bool

	short Code // the code that a Reduce with it is written as, if it is built in
}

type builtinKey struct {
	code Code
	typ  elem.Type
}

// builtins has each built-in combiner under the code of its reduction, and that of its one operation.
var builtins = func() map[builtinKey]*Combiner {
	all := map[builtinKey]*Combiner{}
	for _, b := range []struct {
		reduction, operation Code
		identity             float64
	}{{ReduceSum, Add, 0}, {ReduceMax, Max, math.Inf(-1)}, {ReduceMin, Min, math.Inf(1)}} {
		for _, t := range numbers {
			left, right := &Op{Code: Parameter, Type: t}, &Op{Code: Parameter, Type: t}
			joined := &Op{Code: b.operation, Type: t, Args: []*Op{left, right}}
			c := &Combiner{
				Name: string(b.operation), Identities: []*Op{{Code: Const, Type: t, Bits: t.Encode(b.identity)}}, Commutative: true,
				Body: &Block{Ops: []*Op{left, right, joined, {Code: Yield, Args: []*Op{joined}}}}, short: b.reduction,
			}
			all[builtinKey{b.reduction, t}], all[builtinKey{b.operation, t}] = c, c
		}
	}
	return all
}()

// Builtin returns the combiner of ReduceSum, ReduceMax or ReduceMin, or of Add, Max or Min. For other codes it is nil.
func Builtin(code Code, t elem.Type) *Combiner { return builtins[builtinKey{code, t}] }

// CombinedBy returns the operation's combiner, whether it names one or its code implies one, or else nil.
func (op *Op) CombinedBy() *Combiner {
	if op.Combiner != nil {
		return op.Combiner
	}
	return Builtin(op.Code, op.Type)
}

// Source returns the operation that a value is a result of, and which of its results it is.
func (op *Op) Source() (*Op, int) {
	if op.Code == Result {
		return op.Args[0], int(op.Bits)
	}
	return op, 0
}

// Size is the number of members in a tuple.
func (c *Combiner) Size() int { return len(c.Identities) }

// Operation returns the code of a built-in combiner's one operation, and "" for any other combiner.
func (c *Combiner) Operation() Code {
	if c.short == "" {
		return ""
	}
	return c.Body.Ops[2].Code
}

// IgnoresNaN reports whether it is the built-in maximum or minimum of floats. Its identity then replaces a NaN.
func (c *Combiner) IgnoresNaN() bool {
	return c != nil && c.Identities[0].Type == elem.F32 && (c.short == ReduceMax || c.short == ReduceMin)
}

// Reduction returns a new operation that reduces a tuple over an axis, and leaves the given axes.
func (c *Combiner) Reduction(axis *Axis, axes Axes, tuple []*Op) *Op {
	op := &Op{Code: c.short, Type: tuple[0].Type, Axis: axis, Axes: axes, Args: slices.Clone(tuple)}
	if c.short == "" {
		op.Code, op.Combiner = Reduce, c
	}
	return op
}

// Reductions lists the reductions by c that a tuple comes from, one within the other, the outermost first.
func (c *Combiner) Reductions(tuple []*Op) (chain []*Op) {
	for tuple[0].Code.IsReduction() && tuple[0].CombinedBy() == c {
		for i, member := range tuple {
			if source, index := member.Source(); source != tuple[0] || index != i {
				return chain
			}
		}
		chain = append(chain, tuple[0])
		tuple = tuple[0].Args
	}
	return chain
}

// Evaluate joins two tuples of any kind of value. It calls apply for each constant and elementwise operation of the body.
func Evaluate[T any](c *Combiner, left, right []T, apply func(op *Op, args []T) T) []T {
	values := make(map[*Op]T, len(c.Body.Ops))
	for i, parameter := range slices.Concat(left, right) {
		values[c.Body.Ops[i]] = parameter
	}
	operands := func(op *Op) []T {
		args := make([]T, len(op.Args))
		for i, arg := range op.Args {
			args[i] = values[arg]
		}
		return args
	}
	last := len(c.Body.Ops) - 1
	for _, op := range c.Body.Ops[2*c.Size() : last] {
		values[op] = apply(op, operands(op))
	}
	return operands(c.Body.Ops[last])
}
