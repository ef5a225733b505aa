package randprog

import (
	"slices"
	"strings"

	"tilec/internal/abi"
)

// classOf names the floats by f32, the integers by i32, and bool by itself.
func classOf(t typ) typ {
	switch {
	case t.isFloat():
		return f32
	case t == boolean:
		return boolean
	}
	return i32
}

func (g *generator) typeIn(class typ) typ {
	if classOf(g.favourite) == class && !g.oneIn(4) {
		return g.favourite
	}
	return typ(g.word(map[typ]string{f32: floatTypes, i32: integerTypes, boolean: "bool"}[class]))
}

// expr draws a value of a class that has no axes but those of s. It is never a compile-time value.
func (g *generator) expr(class typ, s axes, depth int) *expr {
	var e *expr
	switch {
	case depth <= 0:
		e = g.leaf(class, s)
	case class == boolean:
		e = g.condition(s, depth)
	case g.fuel > 0 && !g.oneIn(3):
		e = g.aggregate(class, s, depth)
	default:
		e = g.elementwise(class, s, depth)
	}
	if len(e.args) > 0 && g.oneIn(40) {
		e.outlined = true
	}
	if len(e.args) > 0 && g.oneIn(6) {
		return g.let(e)
	}
	return e
}

func (g *generator) aggregate(class typ, s axes, depth int) *expr {
	return choose(g,
		option[*expr]{"reduction", 5, func() *expr { return g.reduction(class, s, depth) }},
		option[*expr]{"accumulation", when(g.room(s) > 1, 5), func() *expr { return g.accumulated(class, s, depth) }},
		option[*expr]{"ordered", when(!g.favoursProducts || g.oneIn(4), 4), func() *expr { return g.ordered(class, s, depth) }},
		option[*expr]{"recurrence", when(g.room(s) > 1, 2), func() *expr { return g.recurrence(class, s, depth) }},
	)
}

func (g *generator) leaf(class typ, s axes) *expr {
	known := slices.DeleteFunc(slices.Clone(g.scope.values), func(v *value) bool {
		return classOf(v.typ) != class || !s.covers(nameOf(v).axes())
	})
	return choose(g,
		option[*expr]{"load", 8, func() *expr { return g.load(g.typeIn(class), s) }},
		option[*expr]{"broadcast load", 4, func() *expr { return g.load(g.typeIn(class), g.some(s)) }},
		option[*expr]{"name", when(len(known) > 0, 10), func() *expr { return nameOf(pick(g, known...)) }},
		option[*expr]{"scalar", when(class != boolean, 1), func() *expr { return g.scalar(class) }},
		option[*expr]{"index", when(class == i32 && len(s) > 0, 6), func() *expr { return indexOf(pick(g, s...)) }},
		option[*expr]{"size", when(class == i32 && len(g.sizes) > 0, 1), func() *expr { return scalarOf(pick(g, g.sizes...)) }},
		option[*expr]{"mask", when(class == boolean && len(s) > 0, 8), func() *expr {
			return comparison(indexOf(pick(g, s...)), g.word(comparisons), pick(g, indexOf(pick(g, s...)), integer(g.between(0, 20))))
		}},
	)
}

const (
	comparisons     = "< <= > >= == !="
	extremeIntegers = "2147483647 -2147483648 -2147483647 65536 16777217 1073741824 -1"
)

func (g *generator) scalar(class typ) *expr {
	a := &argument{name: g.name("s"), role: roleScalar, typ: class, number: g.word("0 1 2 3 -1 -2 4")}
	switch {
	case g.unusual == "" || g.oneIn(3):
		if g.oneIn(4) {
			a.typ = map[typ]typ{f32: pick[typ](g, "f16", "bf16"), i32: pick(g, i64, "i8")}[class]
		}
		a.form = pick(g, "", "", abi.OnDevice)
	case class == i32:
		a.number = g.word(extremeIntegers)
	case g.unusual == FillTiny:
		a.number = g.word("1e-39 -3e-41")
	default:
		a.number = g.word("NaN Inf -Inf 0 -0 1e-39 3e38 0.1")
	}
	return scalarOf(a)
}

// constant favours the values that simplifications look for.
func (g *generator) constant(class typ) *expr {
	switch {
	case class == f32 && g.unusual != "" && g.oneIn(4):
		return float(g.word("inf -inf 1e-39 1e-20 1e30 65520.0"))
	case class == f32:
		return float(g.word("0 0 0.0 -0.0 1 1.0 -1.0 2.0 0.5 0.25 3.0 -1.5 0.1"))
	case g.oneIn(6):
		return &expr{form: literal, typ: i32, text: g.word(extremeIntegers)}
	}
	return integer(pick(g, 0, 0, 1, 1, -1, 2, 3, 4, 7, 8, 15, 16, 31, 32, 33, 255, -3, -8))
}

// operands draws two, of which one may be a constant or an integer among floats.
func (g *generator) operands(class typ, s axes, depth int) (x, y *expr) {
	x = g.expr(class, s, depth-1)
	switch {
	case g.oneIn(3):
		y = g.constant(class)
	case g.oneIn(8):
		y = g.expr(i32, s, depth-1)
	default:
		y = g.expr(class, s, g.random.IntN(depth))
	}
	if g.oneIn(2) {
		return y, x
	}
	return x, y
}

func (g *generator) where(condition, x, y *expr) *expr {
	e := call("where", condition, x, y)
	e.typ = arithmetic(x, y)
	return e
}

func (g *generator) elementwise(class typ, s axes, depth int) *expr {
	operand := func() *expr { return g.expr(class, s, depth-1) }
	operator := func(operators string) func() *expr {
		return func() *expr {
			x, y := g.operands(class, s, depth)
			return binary(x, g.word(operators), y)
		}
	}
	function := func(functions string) func() *expr {
		return func() *expr {
			x, y := g.operands(class, s, depth)
			return call(g.word(functions), x, y)
		}
	}
	isFloat := class == f32
	return choose(g,
		option[*expr]{"arithmetic", 10, operator("+ - - *")},
		option[*expr]{"identity", 4, func() *expr { return g.identity(class, operand()) }},
		option[*expr]{"integer division", when(!isFloat, 4), operator("/ %")},
		option[*expr]{"bitwise", when(!isFloat, 4), operator("& | ^ &^ << >>")},
		option[*expr]{"cdiv", when(!isFloat, 1), function("cdiv")},
		option[*expr]{"extremum", 2, function("min max")},
		option[*expr]{"division", when(isFloat, 2), func() *expr {
			x, y := g.operands(class, s, depth)
			return binary(x, "/", withFixedZero(y))
		}},
		option[*expr]{"sign", 2, func() *expr {
			x := operand()
			return pick(g, unary("-", x), call("abs", x), unary(map[bool]string{true: "+", false: "^"}[isFloat], x))
		}},
		option[*expr]{"clamp", 1, func() *expr {
			x, y := g.operands(class, s, depth)
			return call(g.word("clamp clamp min max"), x, y, g.constant(class))
		}},
		option[*expr]{"where", 3, func() *expr {
			x, y := g.operands(class, s, depth)
			return g.where(g.expr(boolean, s, depth-1), x, y)
		}},
		option[*expr]{"where in a stored type", 3, func() *expr {
			t := g.typeIn(class)
			return g.where(g.expr(boolean, s, depth-1), g.load(t, s), g.load(t, s))
		}},
		option[*expr]{"rounding", when(isFloat, 2), func() *expr { return floatCall(g.word("round floor ceil"), operand()) }},
		option[*expr]{"function", when(isFloat, 3), func() *expr {
			name, x := g.word("sqrt rsqrt exp exp2 log log2 tanh erf sin cos"), operand()
			if strings.Contains("sqrt rsqrt log log2", name) && !g.oneIn(4) {
				x = binary(call("abs", x), "+", float("0.5"))
			}
			return floatCall(name, withFixedZero(x))
		}},
		option[*expr]{"power", when(isFloat, 1), func() *expr {
			x, y := g.operands(class, s, depth)
			return call("pow", withFixedZero(as(f32, x)), y)
		}},
		option[*expr]{"conversion", 4, func() *expr {
			return convert(g.typeIn(class), g.expr(pick(g, f32, f32, f32, i32, i32, boolean), s, depth-1))
		}},
		option[*expr]{"wide integer", when(!isFloat, 1), func() *expr {
			wide := &expr{form: literal, typ: i64, text: g.word("3000000019 4294967296 9223372036854775807 -4611686018427387904")}
			return binary(convert(i64, operand()), g.word("* * + / % &"), wide)
		}},
		option[*expr]{"bitcast", 1, func() *expr { return g.bitcast(g.typeIn(class), s, depth) }},
		option[*expr]{"reassignment", 1, func() *expr { return g.reassigned(class, s, depth) }},
	)
}

// identity tempts a simplifier with a rule that holds for real numbers, but perhaps not for NaN, ∞ or −0.
func (g *generator) identity(class typ, x *expr) *expr {
	zero, one := integer(0), integer(1)
	if class == f32 {
		zero, one = float(g.word("0.0 0.0 -0.0")), float("1.0")
	}
	other := pick(g, zero, zero, zero, one, x.clone())
	if g.oneIn(2) {
		x, other = other, x
	}
	return binary(x, g.word("+ - - *"), other)
}

func (g *generator) bitcast(to typ, s axes, depth int) *expr {
	sameWidth := slices.DeleteFunc(strings.Fields(floatTypes+" "+integerTypes), func(name string) bool {
		return typ(name).elem().Bits() != to.elem().Bits()
	})
	from := typ(pick(g, sameWidth...))
	x := convert(from, g.expr(classOf(from), s, depth-1))
	if !x.hasFixedBits() {
		x = g.load(from, s)
	}
	return &expr{form: bitcast, typ: to, args: []*expr{x}}
}

func (g *generator) condition(s axes, depth int) *expr {
	operand := func() *expr { return g.expr(boolean, s, depth-1) }
	return choose(g,
		option[*expr]{"comparison", 8, func() *expr {
			x, y := g.operands(pick(g, f32, i32), s, depth)
			return comparison(x, g.word(comparisons), y)
		}},
		option[*expr]{"logic", 3, func() *expr { return binary(operand(), g.word("&& || & | ^ == !="), operand()) }},
		option[*expr]{"not", 1, func() *expr { return unary("!", operand()) }},
		option[*expr]{"truth", 1, func() *expr { return convert(boolean, g.expr(pick(g, f32, i32), s, depth-1)) }},
		option[*expr]{"choice of truths", 1, func() *expr { return g.where(operand(), operand(), operand()) }},
	)
}

// exactInteger is fit for a subscript or a bound, where the interpreter carries no error bound.
func (g *generator) exactInteger(s axes) *expr {
	if x := g.expr(i32, s, 1); !x.reach().inexact {
		return x
	}
	return g.load(i32, s)
}
