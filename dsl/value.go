package dsl

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// value is what a name or an expression stands for:
//
//	int64, float64, bool   a compile-time value, which takes its type from where it is used
//	elem.Type              a type
//	*ir.Op                 a tile
//	*ir.Arg, size          an argument or a run-time size
//	absent, deviceScalar   an argument in another form
//	*axis, *variable       what grid, for and axis, and what var declare
//	*tuple                 several values
//	*function, builtin     a function
//	nothing                the result of a function without one
//	nil                    something unknown, about which nothing more is to be said
type value any

type (
	size    string
	builtin string
	nothing struct{}
)

var literals = map[string]value{"true": true, "false": false, "inf": math.Inf(1)}

type axisKind uint8

const (
	gridAxis axisKind = iota
	plainFor
	steppedFor
	wholeAxis
	branchAxis // of a run-time if
)

// axis is a declared axis.
type axis struct {
	*ir.Axis
	kind   axisKind
	bounds ir.Axes // along which its range varies
	exits  exits   // of a for
	start  *ir.Op
	length int64 // of an open axis, if that is constant
}

// isOpen reports whether a is an axis of any length.
func (a *axis) isOpen() bool { return a.kind == wholeAxis && a.Fixed == 0 }

// isSingle reports whether a bounds a grid axis, and so has tiles of one.
func (a *axis) isSingle() bool { return a.kind == gridAxis && a.Fixed == 1 }

// variable is a declared var.
type variable struct {
	*ir.Var
	loops int // how many loops were open at its declaration
}

// operand is a value with the source that gave it.
type operand struct {
	value value
	at    syntax.Tokens
}

// typ is the type of a tile, the default type of a compile-time value, or else None.
func (x operand) typ() elem.Type {
	switch v := x.value.(type) {
	case *ir.Op:
		return v.Type
	case int64:
		return elem.I32
	case float64:
		return elem.F32
	case bool:
		return elem.Bool
	}
	return elem.None
}

func (x operand) isConstant() bool {
	_, isTile := x.value.(*ir.Op)
	return !isTile && x.typ() != elem.None
}

// text is the operand's source, where that is short enough to quote.
func (x operand) text() string {
	const longest = 24 // tokens
	if len(x.at) > longest {
		return "..."
	}
	return syntax.Text(x.at)
}

func anyUnknown(operands ...operand) bool {
	return slices.ContainsFunc(operands, func(x operand) bool { return x.value == nil })
}

// describe says what a value is, to complete "x is ...".
func describe(v value) string {
	switch v := v.(type) {
	case int64:
		return "the integer " + strconv.FormatInt(v, 10)
	case float64:
		return fmt.Sprintf("the float %g", v)
	case bool:
		return "a bool"
	case elem.Type:
		return "the type " + v.String()
	case *ir.Op:
		if len(v.Axes) == 0 {
			return "a run-time " + v.Type.String()
		}
		return "a tile " + v.Type.String() + axisList(v.Axes)
	case *ir.Arg:
		if v.IsScalar() {
			return "a scalar argument"
		}
		return "a tensor"
	case deviceScalar:
		return "a scalar argument"
	case absent:
		return "an optional input"
	case size:
		return "a size"
	case *axis:
		return "an axis"
	case *variable:
		return "a var"
	case *tuple:
		return plural(len(v.members), "value")
	case nothing:
		return "a call without a result"
	}
	return "a function"
}

func axisList(axes ir.Axes) string {
	names := make([]string, len(axes))
	for i, a := range axes {
		names[i] = a.Name
	}
	return "[" + strings.Join(names, ", ") + "]"
}

// expected reports that x is not what its place needs, unless x is unknown.
func (t *translator) expected(x operand, what string) {
	if x.value == nil {
		return
	}
	mistake := t.failf(x.at, "expected %s, but %s is %s", what, x.text(), describe(x.value))
	if missing, _ := x.value.(absent); missing.rank > 0 || tensorOf(x) != nil {
		mistake.Helpf("give it subscripts: %s[...]", x.text())
	}
	if _, ok := x.value.(*tuple); ok {
		mistake.Helpf("name them first: let a, b = %s", x.text())
	}
}
