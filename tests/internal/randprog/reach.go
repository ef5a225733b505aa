package randprog

import (
	"cmp"
	"math"
	"reflect"
	"slices"
	"strconv"
)

// The language leaves a few results open: the order of a sum and of its factors, the sign of
// a zero that a sum or a minimum gives, and the bits of a NaN. A program that depends on one
// of them can differ from the interpreter on a correct device. This file estimates which
// values an expression can take, so that the generator and the shrinker avoid such programs.
// For example, sum[k](x[k] * s) may be computed as sum[k](x[k]) * s. So x may hold an
// infinity, but s may not: terms of both signs would give NaN one way, and ±∞ the other.

// reach describes the values of an expression.
type reach struct {
	largest   float64 // finite magnitude
	nan, inf  bool
	tiny      bool // it may be close to underflow
	looseZero bool // the sign of a zero is open
	inexact   bool
}

var anything = reach{largest: math.MaxFloat32, nan: true, inf: true, tiny: true}

const (
	safeMagnitude = 0x1p100 // no sum of terms below this overflows
	tinyMagnitude = 0x1p-60
	mostTerms     = 0x1p10
)

func (r reach) join(other reach) reach {
	return reach{
		largest: max(r.largest, other.largest), nan: r.nan || other.nan, inf: r.inf || other.inf, tiny: r.tiny || other.tiny,
		looseZero: r.looseZero || other.looseZero, inexact: r.inexact || other.inexact,
	}
}

// in gives the reach after a conversion to t.
func (r reach) in(t typ) reach {
	limit := max(t.elem().Max(), -t.elem().Min())
	switch {
	case !t.isFloat():
		if r.inf || r.largest > t.elem().Max() || t.elem().Min() == 0 {
			r.largest = limit
		}
		return reach{largest: math.Ceil(r.largest), inexact: r.inexact}
	case t == e8m0:
		return r.join(anything)
	case t.elem().Bits() > 8:
		r.inf = r.inf || r.largest > limit
	case r.inf:
		r.largest = limit
	}
	r.largest = min(r.largest, limit)
	return r
}

func reachOfNumber(text string) reach {
	x, err := strconv.ParseFloat(text, 64)
	switch {
	case err != nil: // true or false
		return reach{largest: 1}
	case math.IsNaN(x) || math.IsInf(x, 0):
		return reach{nan: math.IsNaN(x), inf: math.IsInf(x, 0)}
	}
	return reach{largest: math.Abs(x), tiny: x != 0 && math.Abs(x) < tinyMagnitude}
}

func (e *expr) reach() reach {
	switch e.form {
	case literal:
		return reachOfNumber(e.text)
	case scalar:
		return reachOfNumber(e.argument.number)
	case index:
		r := e.over[0].end.reach()
		if start := e.over[0].start; start != nil {
			r = r.join(start.reach())
		}
		return r
	case load:
		if e.argument.role == roleInOut {
			return anything.join(reach{looseZero: true, inexact: true}).in(e.typ)
		}
		return e.argument.tensor.reach(e.typ)
	case named:
		if e.value.let != nil {
			return e.value.let.reach()
		}
		return e.value.varReach
	case bitcast:
		return e.args[0].reach().join(anything).in(e.typ)
	}
	var operands []reach
	for _, arg := range e.args {
		operands = append(operands, arg.reach())
	}
	if e.form == cast {
		return operands[0].in(e.typ)
	}
	return e.apply(operands).in(e.typ)
}

// apply gives the reach of an operator or a function, before it is limited to its type.
func (e *expr) apply(operands []reach) reach {
	var r reach
	for _, operand := range operands {
		r = r.join(operand)
	}
	x, y := operands[0], operands[len(operands)-1]
	switch e.text {
	case "+", "-", "&", "|", "^", "&^":
		r.largest, r.nan = x.largest+y.largest+min(1, r.largest), r.nan || x.inf && y.inf
	case "*":
		r.largest, r.nan = x.largest*y.largest, r.nan || r.inf
	case "<<":
		r.largest = math.MaxInt64
	case "/":
		if e.typ.isFloat() {
			r.largest, r.nan, r.inf = x.largest/e.args[1].least(), true, true
			r.tiny = r.tiny || y.largest > 1/tinyMagnitude
		}
	case "argmax", "argmin", "top_index":
		r = indexOf(e.over[0]).reach().join(reach{largest: 1, inexact: r.inexact})
	case "hash", "running_hash":
		r.largest = math.MaxInt64
	case "sum", "cumsum", "total":
		r.largest, r.nan = x.largest*mostTerms, r.nan || r.inf
		r.looseZero, r.inexact = true, r.inexact || e.typ.isFloat()
	case "min", "max", "cummax", "top_value", "latest", "running_latest":
		r.looseZero, r.inf = true, r.inf || e.form == reduction || e.form == ordered
	case "clamp":
		limits := operands[1].join(operands[2])
		if !limits.nan && !limits.inf {
			r.largest, r.nan, r.inf = limits.largest, false, false
		}
		r.looseZero = true
	case "round", "floor", "ceil":
		r.largest, r.tiny = r.largest+1, false
	case "sqrt":
		r.largest, r.nan = math.Sqrt(r.largest), true
	case "tanh", "erf":
		r.largest, r.inf, r.inexact = 1, false, true
	case "sin", "cos":
		r.largest, r.nan, r.inf, r.inexact = 1, r.nan || r.inf, false, true
	case "pow":
		r = r.join(anything).join(reach{inexact: true})
	case "log", "log2":
		r.largest, r.nan, r.inf, r.inexact = 150, true, true, true
	case "exp", "exp2":
		r.largest, r.tiny, r.inexact = math.Exp(min(r.largest, 100)), r.largest > 40, true
	case "rsqrt":
		r.largest, r.nan, r.inf, r.inexact = 1/math.Sqrt(e.args[0].least()), true, true, true
	}
	return r
}

// least estimates the smallest magnitude other than zero.
func (e *expr) least() float64 {
	r := e.reach()
	switch {
	case (e.form == literal || e.form == scalar) && r.largest > 0:
		return r.largest
	case r.tiny:
		return math.SmallestNonzeroFloat32
	}
	return 0x1p-24
}

// resolved looks through lets, signs and the casts that may do nothing.
func (e *expr) resolved() *expr {
	switch {
	case e.form == named && e.value.let != nil:
		return e.value.let.resolved()
	case e.form == prefix && e.text != "^", e.form == cast && e.typ == f32:
		return e.args[0].resolved()
	}
	return e
}

// split lists the operands of a tree of the given operators.
func (e *expr) split(operators ...string) []*expr {
	e = e.resolved()
	if e.form != infix || !slices.Contains(operators, e.text) {
		return []*expr{e}
	}
	return append(e.args[0].split(operators...), e.args[1].split(operators...)...)
}

// changesAtEach reports whether e has the axis other than through a quotient such as k / 32.
func (e *expr) changesAtEach(a *axis) bool {
	switch e = e.resolved(); {
	case e.form == infix && !e.typ.isFloat() && (e.text == "/" || e.text == ">>"):
		return false
	case len(e.args) == 0:
		return e.axes().has(a)
	}
	return e.axes().has(a) && slices.ContainsFunc(e.args, func(arg *expr) bool { return arg.changesAtEach(a) })
}

// isScale reports whether a sum over these axes may take the factor e out.
func (e *expr) isScale(over axes) bool {
	return slices.ContainsFunc(over, func(a *axis) bool { return !e.changesAtEach(a) })
}

// dividesByZeroScale finds a divisor that is as open as an infinite scale.
func (e *expr) dividesByZeroScale(over axes) bool {
	if e = e.resolved(); e.form != infix || !e.typ.isFloat() || e.text != "/" && e.text != "*" {
		return false
	}
	x, y := e.args[0], e.args[1]
	return e.text == "/" && y.isScale(over) && y.mayBeZero() || x.dividesByZeroScale(over) || y.dividesByZeroScale(over)
}

// mayBeZero knows numbers, and what nonZero gives.
func (e *expr) mayBeZero() bool {
	if e.form == literal || e.form == scalar {
		r := e.reach()
		return r.largest == 0 && !r.inf && !r.nan
	}
	return e.text != "where" || !reflect.DeepEqual(e.args[:2], []*expr{comparison(e.args[2], "==", integer(0)), integer(1)})
}

// nonZero puts 1 in the place of 0.
func nonZero(x *expr) *expr {
	if !x.mayBeZero() {
		return x
	}
	e := call("where", comparison(x.clone(), "==", integer(0)), integer(1), x)
	e.typ = arithmetic(x)
	return e
}

// unsafeFactor finds a factor that could make a float sum depend on how it is computed.
func (e *expr) unsafeFactor() *expr {
	if e.form != reduction || e.text != "sum" || !e.typ.isFloat() {
		return nil
	}
	// In a product, pairs outside a varying range enter as zeros: see "Varying bounds" in docs/language.md.
	masked := slices.ContainsFunc(e.over, func(a *axis) bool { return len(a.bounds()) > 0 })
	for _, term := range e.args[0].split("+", "-") {
		if factor := cmp.Or(unsafeAmong(term.dividends(), e.over), unsafeAmong(term.split("*"), e.over)); factor != nil {
			return factor
		}
		if operands := term.split("*", "/"); masked && len(operands) > 1 {
			for _, operand := range operands {
				if r := operand.reach(); r.nan || r.inf {
					return operand
				}
			}
		}
	}
	return nil
}

// unsafeAmong finds a factor that would matter if a sum over these axes took it out, or multiplied in another order.
func unsafeAmong(factors []*expr, over axes) *expr {
	magnitude := 1.0
	for _, factor := range factors {
		r := factor.reach()
		magnitude *= max(1, r.largest)
		if magnitude > safeMagnitude || len(factors) > 1 && r.inf && factor.isScale(over) || len(factors) > 2 && r.tiny {
			return factor
		}
		if factor.dividesByZeroScale(over) {
			return factor
		}
	}
	return nil
}

// dividends lists the factors of a product, less its divisors.
func (e *expr) dividends() (factors []*expr) {
	for _, factor := range e.split("*") {
		if factor.form == infix && factor.text == "/" && factor.typ.isFloat() {
			factors = append(factors, factor.args[0].dividends()...)
		} else {
			factors = append(factors, factor)
		}
	}
	return factors
}

// isOpen reports whether the language leaves the result of this one operation open.
func (e *expr) isOpen() bool {
	switch {
	case e.form == infix && e.text == "/", e.form == builtin && e.text == "rsqrt":
		divisor := e.args[len(e.args)-1]
		return divisor.reach().looseZero && !divisor.addsZero() && divisor.mayBeZero()
	case e.form == builtin && e.text == "pow":
		return e.args[0].reach().looseZero && !e.args[0].addsZero()
	case e.form == ordered:
		return !e.regroupsSafely()
	case e.form == bitcast:
		return !e.args[0].hasFixedBits()
	case e.form == load:
		return slices.ContainsFunc(e.args, func(subscript *expr) bool { return subscript.reach().inexact })
	}
	return e.unsafeFactor() != nil
}

// addsZero recognises x + 0.0, which is never −0.
func (e *expr) addsZero() bool { return e.form == infix && e.text == "+" && e.args[1].text == "0.0" }

func (e *expr) hasFixedBits() bool {
	r := e.reach()
	return !r.looseZero && (!r.nan || e.form == load)
}

// addsSafely reports whether atomics give the same sum of x in any order. Some flush subnormals.
func addsSafely(x *expr) bool { return x.reach().largest < safeMagnitude && !x.reach().tiny }

// isDetermined reports whether every correct device must agree with the interpreter.
func (p *Program) isDetermined() bool {
	determined := true
	live := p.liveParts()
	for _, root := range live.exprs {
		root.walk(func(e *expr) { determined = determined && !e.isOpen() })
	}
	walk(p.body, func(s *stmt) { determined = determined && (s.kind != atomic || addsSafely(s.x)) })
	return determined
}

// tamed brings x into a range where none of this matters.
func tamed(x *expr) *expr {
	result := call("clamp", x, integer(-6), integer(6))
	if x.reach().tiny {
		result = floatCall("round", result)
	}
	if x.typ == e8m0 {
		return result
	}
	return as(x.typ, result)
}

// withFixedZero makes x fit to be a divisor.
func withFixedZero(x *expr) *expr {
	if x.reach().looseZero {
		return binary(x, "+", float("0.0"))
	}
	return x
}

// safeReduce is reduce, with the factors of a sum tamed as far as they need it.
func safeReduce(how string, over axes, x *expr) *expr {
	e := reduce(how, over, x)
	for range 8 {
		if factor := e.unsafeFactor(); factor != nil {
			inner := *factor
			*factor = *tamed(&inner)
		}
	}
	return e
}
