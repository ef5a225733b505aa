// Package formula holds the integer expressions that the host evaluates at a
// launch: shapes, conditions, grid sizes and kernel parameters.
package formula

import (
	"fmt"
	"slices"
	"strconv"
)

// Op is an operator, spelled as in the text form.
type Op string

// The operators. Division floors and gives 0 for a zero divisor; truth is 1 or 0.
const (
	Number  Op = "number"
	Named   Op = "name"
	Add     Op = "+"
	Sub     Op = "-"
	Mul     Op = "*"
	Div     Op = "/"
	Rem     Op = "%"
	Eq      Op = "=="
	Ne      Op = "!="
	Lt      Op = "<"
	Le      Op = "<="
	Gt      Op = ">"
	Ge      Op = ">="
	And     Op = "&&"
	Or      Op = "||"
	CeilDiv Op = "cdiv"
	Min     Op = "min"
	Max     Op = "max"
)

// precedence is Go's; functions, names and numbers have none.
var precedence = map[Op]int{Or: 1, And: 2, Eq: 3, Ne: 3, Lt: 3, Le: 3, Gt: 3, Ge: 3, Add: 4, Sub: 4, Mul: 5, Div: 5, Rem: 5}

// Expr is an immutable expression over 64-bit integers.
type Expr struct {
	Op    Op
	Value int64
	Name  string
	X, Y  *Expr
}

// Int returns a constant.
func Int[T int | int64](value T) *Expr { return &Expr{Op: Number, Value: int64(value)} }

// Name returns a reference to a value that is known at launch.
func Name(name string) *Expr { return &Expr{Op: Named, Name: name} }

// Binary returns x op y, with constants and identities folded.
func Binary(op Op, x, y *Expr) *Expr {
	switch {
	case x.Op == Number && y.Op == Number:
		return Int(Apply(op, x.Value, y.Value))
	case y.Is(0) && (op == Add || op == Sub), y.Is(1) && (op == Mul || op == Div || op == CeilDiv):
		return x
	case x.Is(0) && op == Add, x.Is(1) && op == Mul:
		return y
	}
	return &Expr{Op: op, X: x, Y: y}
}

// Is reports whether e is the given constant.
func (e *Expr) Is(value int64) bool { return e.Op == Number && e.Value == value }

// Equal reports whether two expressions are written alike.
func (e *Expr) Equal(other *Expr) bool {
	if e == other || e == nil || other == nil {
		return e == other
	}
	return e.Op == other.Op && e.Value == other.Value && e.Name == other.Name && e.X.Equal(other.X) && e.Y.Equal(other.Y)
}

// Names lists the names that e uses, once each.
func (e *Expr) Names() []string {
	switch e.Op {
	case Number:
		return nil
	case Named:
		return []string{e.Name}
	}
	names := e.X.Names()
	for _, name := range e.Y.Names() {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// With returns e with the names that values has replaced by their values.
func (e *Expr) With(values map[string]int64) *Expr {
	switch e.Op {
	case Number:
		return e
	case Named:
		if value, ok := values[e.Name]; ok {
			return Int(value)
		}
		return e
	}
	return Binary(e.Op, e.X.With(values), e.Y.With(values))
}

// Not returns the condition that e is false.
func Not(e *Expr) *Expr { return Binary(Eq, e, Int(0)) }

// All returns the condition that each of some conditions is true.
func All(conditions ...*Expr) *Expr {
	all := Int(1)
	for _, condition := range conditions {
		if all.Is(1) {
			all = condition
		} else if !condition.Is(1) {
			all = Binary(And, all, condition)
		}
	}
	return all
}

// Conjuncts undoes All.
func (e *Expr) Conjuncts() []*Expr {
	if e.Op != And {
		return []*Expr{e}
	}
	return append(e.X.Conjuncts(), e.Y.Conjuncts()...)
}

// Eval returns e's value, and false if values lacks one of its names.
func (e *Expr) Eval(values map[string]int64) (int64, bool) {
	switch e.Op {
	case Number:
		return e.Value, true
	case Named:
		value, ok := values[e.Name]
		return value, ok
	}
	x, knownX := e.X.Eval(values)
	y, knownY := e.Y.Eval(values)
	return Apply(e.Op, x, y), knownX && knownY
}

// Apply computes x op y.
func Apply(op Op, x, y int64) int64 { return operators[op](x, y) }

var operators = map[Op]func(x, y int64) int64{
	Add:     func(x, y int64) int64 { return x + y },
	Sub:     func(x, y int64) int64 { return x - y },
	Mul:     func(x, y int64) int64 { return x * y },
	Div:     func(x, y int64) int64 { quotient, _ := divide(x, y); return quotient },
	Rem:     func(x, y int64) int64 { _, rest := divide(x, y); return rest },
	CeilDiv: func(x, y int64) int64 { quotient, rest := divide(x, y); return quotient + truth(rest != 0) },
	Min:     func(x, y int64) int64 { return min(x, y) },
	Max:     func(x, y int64) int64 { return max(x, y) },
	Eq:      func(x, y int64) int64 { return truth(x == y) },
	Ne:      func(x, y int64) int64 { return truth(x != y) },
	Lt:      func(x, y int64) int64 { return truth(x < y) },
	Le:      func(x, y int64) int64 { return truth(x <= y) },
	Gt:      func(x, y int64) int64 { return truth(x > y) },
	Ge:      func(x, y int64) int64 { return truth(x >= y) },
	And:     func(x, y int64) int64 { return truth(x != 0 && y != 0) },
	Or:      func(x, y int64) int64 { return truth(x != 0 || y != 0) },
}

func divide(x, y int64) (quotient, rest int64) {
	if y == 0 {
		return 0, 0
	}
	quotient, rest = x/y, x%y
	if rest != 0 && (rest < 0) != (y < 0) {
		return quotient - 1, rest + y
	}
	return quotient, rest
}

func truth(holds bool) int64 {
	if holds {
		return 1
	}
	return 0
}

func (e *Expr) String() string { return e.format(0) }

func (e *Expr) format(outer int) string {
	level := precedence[e.Op]
	switch {
	case e.Op == Number:
		return strconv.FormatInt(e.Value, 10)
	case e.Op == Named:
		return e.Name
	case level == 0:
		return fmt.Sprintf("%s(%s, %s)", e.Op, e.X, e.Y)
	case level < outer:
		return "(" + e.String() + ")"
	}
	return fmt.Sprintf("%s %s %s", e.X.format(level), e.Op, e.Y.format(level+1))
}

// MarshalText gives the form that Parse reads.
func (e *Expr) MarshalText() ([]byte, error) { return []byte(e.String()), nil }
