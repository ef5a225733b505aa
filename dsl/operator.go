package dsl

import (
	"math"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// class is a set of types that an operator or function takes.
type class struct {
	name  string
	takes func(elem.Type) bool
}

var (
	numbers        = class{"a number", func(t elem.Type) bool { return t.IsInt() || t.IsFloat() }}
	integers       = class{"an integer", elem.Type.IsInt}
	bools          = class{"a bool", func(t elem.Type) bool { return t == elem.Bool }}
	integersOrBool = class{"an integer or a bool", func(t elem.Type) bool { return t.IsInt() || t == elem.Bool }}
	anyValue       = class{"a value", func(t elem.Type) bool { return t != elem.None }}
)

// operators has the binary operators, and the functions that behave as one.
var operators = map[string]struct {
	code    ir.Code
	takes   class
	swapped bool
}{
	"+": {code: ir.Add, takes: numbers}, "-": {code: ir.Sub, takes: numbers},
	"*": {code: ir.Mul, takes: numbers}, "/": {code: ir.Div, takes: numbers},
	"min": {code: ir.Min, takes: numbers}, "max": {code: ir.Max, takes: numbers},
	"%": {code: ir.Rem, takes: integers}, "cdiv": {code: ir.CeilDiv, takes: integers},
	"<<": {code: ir.Shl, takes: integers}, ">>": {code: ir.Shr, takes: integers},
	"&": {code: ir.And, takes: integersOrBool}, "|": {code: ir.Or, takes: integersOrBool}, "^": {code: ir.Xor, takes: integersOrBool},
	"&&": {code: ir.And, takes: bools}, "||": {code: ir.Or, takes: bools},
	"==": {code: ir.Eq, takes: anyValue}, "!=": {code: ir.Ne, takes: anyValue},
	"<": {code: ir.Lt, takes: numbers}, "<=": {code: ir.Le, takes: numbers},
	">": {code: ir.Lt, takes: numbers, swapped: true}, ">=": {code: ir.Le, takes: numbers, swapped: true},
}

func isComparison(code ir.Code) bool {
	return code == ir.Eq || code == ir.Ne || code == ir.Lt || code == ir.Le
}

// all reports whether every operand is of the class, and complains of the first that is not.
func (t *translator) all(c class, operands ...operand) bool {
	for _, x := range operands {
		if x.value != nil && !c.takes(x.typ()) {
			t.expected(x, c.name)
			return false
		}
	}
	return !anyUnknown(operands...)
}

// meet gives the type in which two values are combined, or None after a mistake.
func (t *translator) meet(x, y operand) elem.Type {
	if x.typ() != elem.Bool && y.typ() != elem.Bool {
		return common(x, y)
	}
	if t.all(bools, x, y) {
		return elem.Bool
	}
	return elem.None
}

func (t *translator) binaryExpr(n *syntax.Node) value {
	x := t.expr(n.X)
	if n.Text == "&&" && x.value == false || n.Text == "||" && x.value == true {
		t.resolveExpr(n.Y)
		return x.value
	}
	return t.binary(n.Tokens, n.Text, x, t.expr(n.Y))
}

func (t *translator) binary(at syntax.Tokens, symbol string, x, y operand) value {
	if symbol == "&^" {
		return t.binary(at, "&", x, operand{t.unary(y.at, "^", y), y.at})
	}
	if _, isType := x.value.(elem.Type); isType && (symbol == "==" || symbol == "!=") {
		if _, isType := y.value.(elem.Type); !isType {
			t.expected(y, "a type")
			return nil
		}
		return (x.value == y.value) == (symbol == "==")
	}
	operator := operators[symbol]
	if !t.all(operator.takes, x, y) {
		return nil
	}
	if operator.swapped {
		x, y = y, x
	}
	switch typ := t.meet(x, y); {
	case typ == elem.None:
		return nil
	case x.isConstant() && y.isConstant():
		return t.fold(at, operator.code, typ, x.value, y.value)
	case typ != elem.F32 && isIdentity(operator.code, y.value, true):
		return tile(t.widen(x, typ))
	case typ != elem.F32 && isIdentity(operator.code, x.value, false):
		return tile(t.widen(y, typ))
	case isComparison(operator.code):
		return tile(t.apply(at, operator.code, elem.Bool, t.widen(x, typ), t.widen(y, typ)))
	default:
		return tile(t.apply(at, operator.code, typ, t.widen(x, typ), t.widen(y, typ)))
	}
}

// isIdentity reports whether a constant operand leaves an integer or a bool as it is.
func isIdentity(code ir.Code, constant value, onRight bool) bool {
	switch code {
	case ir.Add:
		return constant == int64(0)
	case ir.Mul:
		return constant == int64(1)
	case ir.Sub, ir.Shl, ir.Shr:
		return onRight && constant == int64(0)
	case ir.Div, ir.CeilDiv:
		return onRight && constant == int64(1)
	case ir.And:
		return constant == true
	case ir.Or:
		return constant == false
	}
	return false
}

// unary applies a prefix operator, or abs.
func (t *translator) unary(at syntax.Tokens, symbol string, x operand) value {
	code, takes := ir.Neg, numbers
	switch symbol {
	case "abs":
		code = ir.Abs
	case "!":
		code, takes = ir.Not, bools
	case "^":
		code, takes = ir.Not, integers
	}
	if !t.all(takes, x) {
		return nil
	}
	typ := x.typ().Arithmetic()
	switch {
	case x.isConstant():
		return t.foldUnary(at, symbol, x.value)
	case symbol == "+":
		return t.widen(x, typ)
	}
	return t.apply(at, code, typ, t.widen(x, typ))
}

func (t *translator) foldUnary(at syntax.Tokens, symbol string, constant value) value {
	if symbol == "+" || symbol == "abs" && !math.Signbit(toFloat(constant)) {
		return constant
	}
	switch v := constant.(type) {
	case bool:
		return !v
	case float64:
		return -v
	}
	if symbol == "^" {
		return ^constant.(int64)
	}
	return t.fold(at, ir.Sub, elem.I32, int64(0), constant)
}
