package randprog

import (
	"slices"
	"strings"
)

// effect emits a statement that writes memory, perhaps from inside new loops.
func (g *generator) effect() {
	choose(g,
		option[bool]{"store", 12, func() bool { return g.store(g.storedAxes()) }},
		option[bool]{"atomic", 2, func() bool { return g.atomic(g.storedAxes()) }},
		option[bool]{"update in place", 2, func() bool { return g.updateInPlace(g.storedAxes()) }},
		option[bool]{"if", when(!g.lean || g.oneIn(4), 2), func() bool {
			g.branch(g.some(g.scope.around), g.effect)
			return true
		}},
		option[bool]{"storing loop", when(g.room(nil) > 4 && g.scope.around.volume()*assumedTile <= mostVolume, 2), func() bool {
			g.loop(pick(g, plainFor, plainFor, steppedFor), g.scope.around, nil, mostVolume/g.scope.around.volume(), func(*axis) { g.effect() })
			return true
		}},
	)
}

// storedAxes has the axes that a store must have, and perhaps whole ones besides.
func (g *generator) storedAxes() axes {
	s := g.scope.around
	if last := s[len(s)-1]; last.kind == steppedFor && len(last.bounds()) == 0 && g.oneIn(4) {
		s = s.without(last) // each step overwrites the one before
	}
	wholeAxes := pick(g, 0, 0, 1, 2)
	if g.lean {
		wholeAxes = max(0, 2-len(s.where(func(a *axis) bool { return a.length > 4 }))) // rows and columns
		wholeAxes -= when(!g.favoursProducts && wholeAxes == 2 && !g.oneIn(4), 1)
	}
	for range wholeAxes {
		if largest := mostVolume / s.volume(); len(s) < 3 && largest > 1 {
			s = s.with(g.wholeAxisFor(s, largest))
		}
	}
	return s
}

func (g *generator) anyValue(s axes) *expr {
	if g.lean && g.fuel > 0 && !g.oneIn(3) {
		return g.aggregate(pick(g, f32, f32, f32, f32, f32, i32), s, g.between(1, 2))
	}
	return g.expr(pick(g, f32, f32, f32, f32, f32, f32, i32, i32, i32, boolean), g.narrowed(s, nil), g.between(1, 3))
}

// storedType is mostly wide enough to show every bit of x.
func (g *generator) storedType(x *expr) typ {
	switch {
	case !g.oneIn(3):
		return x.typ
	case x.typ.isFloat() != g.oneIn(5):
		return typ(g.word(floatTypes))
	}
	return typ(g.word(integerTypes + " bool"))
}

func (g *generator) store(s axes) bool {
	for _, a := range s {
		if a.partition != nil && g.oneIn(2) && !s.boundedBy(a.partition, a) {
			return g.storeAt(s, s.without(a.partition))
		}
	}
	return g.storeAt(s, s)
}

// boundedBy reports whether the range of an axis of s, other than one, varies along b.
func (s axes) boundedBy(b, except *axis) bool {
	return slices.ContainsFunc(s, func(a *axis) bool { return a != except && a.bounds().has(b) })
}

func (g *generator) storeAt(s, subscripted axes) bool {
	x := g.anyValue(s)
	if r := x.reach(); x.typ.isFloat() && !r.looseZero && !r.inexact && g.oneIn(2) {
		x = binary(integer(1), "/", x) // the comparison takes −0 for 0, but not −∞ for ∞
	}
	target := g.destination(roleOutput, g.storedType(x), subscripted)
	g.emit(&stmt{kind: store, target: target, operator: "=", x: as(target.typ, x)})
	if g.oneIn(30) {
		g.emit(&stmt{kind: store, target: target, operator: "=", x: as(target.typ, g.anyValue(s))})
	}
	return true
}

func (g *generator) atomic(s axes) bool {
	t, operator := pick(g, f32, f32, f32, i32, i32, "f16", "bf16"), g.word("+= += -= max min")
	x := as(t, g.expr(classOf(t), g.narrowed(s, nil), 2))
	if !addsSafely(x) || t == "f16" {
		x = tamed(x)
	}
	// The atomic may finish a sum over axes of the grid and of plain loops.
	over := g.some(s).where(func(a *axis) bool {
		return (a.kind == gridAxis || a.kind == plainFor) && !g.scope.masked.has(a) && !s.with(g.scope.around...).closed().boundedBy(a, nil)
	})
	if len(over) > 0 && g.oneIn(2) {
		how := map[bool]string{true: "sum", false: operator}[strings.HasSuffix(operator, "=")]
		x, s = as(t, safeReduce(how, over, x)), s.without(over...)
	}
	var dimensions []dimension
	for _, a := range g.mostlyInOrder(s) {
		if !x.axes().has(a) || !g.oneIn(3) {
			dimensions = append(dimensions, g.anyDimension(a, s))
		}
	}
	target := g.access(roleOutput, t, Tensor{Fill: FillIntegers, Low: -3, High: 4}, dimensions)
	g.emit(&stmt{kind: atomic, target: target, operator: operator, x: x})
	return true
}

// updateInPlace changes an inout tensor. What it held before or after may be used later.
func (g *generator) updateInPlace(s axes) bool {
	x := g.expr(pick(g, f32, f32, i32), g.narrowed(s, nil), 2)
	t := g.storedType(x)
	if t == boolean {
		t = i32
	}
	target := g.destination(roleInOut, t, s)
	before := g.let(g.neighbour(target))
	if operator := g.word("+ + - *"); target.typ == arithmetic(x) && g.oneIn(2) {
		g.emit(&stmt{kind: store, target: target, operator: operator + "=", x: x})
	} else {
		g.emit(&stmt{kind: store, target: target, operator: "=", x: as(target.typ, binary(before, operator, x))})
	}
	if g.oneIn(2) {
		seen := pick(g, before, g.neighbour(target))
		copied := g.destination(roleOutput, seen.typ, s)
		g.emit(&stmt{kind: store, target: copied, operator: "=", x: as(copied.typ, seen)})
	}
	return true
}

// neighbour reads the element that is written, or another that the same grid point writes.
func (g *generator) neighbour(target *expr) *expr {
	e := element(target.argument, slices.Clone(target.args)...)
	for i, subscript := range e.args {
		if subscript.form == index && subscript.over[0].kind == wholeAxis && subscript.over[0].isPlain() && g.oneIn(4) {
			e.args[i] = mirrored(subscript.over[0], indexOf(subscript.over[0]))
		}
	}
	return e
}

func (g *generator) let(x *expr) *expr {
	v := &value{name: g.name("t"), typ: x.typ, let: x}
	g.emit(&stmt{kind: declare, value: v, x: x})
	g.reveal(v)
	return nameOf(v)
}

// reveal lets later expressions use v.
func (g *generator) reveal(v *value) { g.scope.values = append(slices.Clone(g.scope.values), v) }

func (g *generator) declareVar(t typ, s axes, initial *expr) *value {
	v := &value{name: g.name("v"), typ: t, varAxes: g.mostlyInOrder(s), varReach: initial.reach().in(t)}
	g.emit(&stmt{kind: declare, value: v, x: initial})
	return v
}

// loop emits a for whose range may vary along bounding, and whose body has values over s.
func (g *generator) loop(kind axisKind, bounding, s axes, largestTile int, body func(*axis)) {
	a := g.newAxis(kind, bounding, g.room(s), largestTile)
	outer := g.scope
	g.scope.block, g.scope.around = nil, outer.around.with(a)
	body(a)
	inner := g.scope.block
	g.scope = outer
	g.emit(&stmt{kind: loop, axis: a, body: inner})
}

// branch emits an if whose condition varies along s.
func (g *generator) branch(s axes, body func()) {
	condition, outer := g.expr(boolean, g.narrowed(s, nil), g.between(0, 1)), g.scope
	g.scope.block, g.scope.masked = nil, outer.masked.with(condition.axes().closed()...)
	body()
	inner := g.scope.block
	g.scope = outer
	g.emit(&stmt{kind: branch, x: condition, body: inner, negated: g.oneIn(3)})
}

// accumulator is a var that loops change in one of the ways that a plain for allows.
type accumulator struct {
	*value
	how string
}

// accumulated is the result of loops, nested or one after the other, that reduce into vars.
func (g *generator) accumulated(t typ, s axes, depth int) *expr {
	g.fuel--
	accumulators := []accumulator{g.newAccumulator(t, s)}
	if g.seldom(5) {
		accumulators = append(accumulators, g.newAccumulator(t, pick(g, s, g.some(s))))
	}
	for range 1 + when(g.seldom(6), 1) {
		g.accumulate(accumulators, nil, depth)
	}
	result := nameOf(accumulators[0].value)
	for i, acc := range accumulators {
		g.reveal(acc.value)
		if i > 0 {
			result = binary(result, g.word("+ - *"), nameOf(acc.value))
		}
	}
	return result
}

func (g *generator) newAccumulator(t typ, s axes) accumulator {
	if t == i32 && g.oneIn(6) {
		t = i64
	}
	how, initial := g.word("sum sum sum sum sum max min"), integer(0)
	if g.favoursProducts && !g.oneIn(8) {
		how = "sum"
	}
	switch {
	case g.oneIn(4):
		initial = as(t, g.expr(classOf(t), g.some(s), 1))
	case how != "sum" && t == f32:
		initial = float(map[string]string{"max": "-inf", "min": "inf"}[how])
	case g.oneIn(4):
		initial = integer(g.between(-2, 2))
	}
	return accumulator{g.declareVar(t, s, initial), how}
}

// accumulate emits one more loop inside those that are open, and the updates in the innermost.
func (g *generator) accumulate(accumulators []accumulator, open axes, depth int) {
	s, shared := accumulators[0].varAxes, accumulators[len(accumulators)-1].varAxes
	g.loop(pick(g, plainFor, plainFor, plainFor, steppedFor), shared, s, 64, func(a *axis) {
		over := open.with(a)
		if len(over) < 3 && g.room(s) > 2 && g.seldom(6) {
			g.accumulate(accumulators, over, depth)
			if !g.oneIn(4) {
				return
			}
		}
		for _, acc := range accumulators {
			for range 1 + when(g.seldom(6), 1) {
				g.update(acc, over, depth)
			}
		}
		if g.scope.around.volume() <= mostVolume && g.oneIn(16) {
			g.store(g.scope.around.closed())
		}
	})
}

func (g *generator) update(acc accumulator, over axes, depth int) {
	if g.seldom(12) {
		over = over.with(g.wholeAxisFor(acc.varAxes, 16))
	}
	part := g.reduced(acc.how, acc.typ, acc.varAxes, over, depth)
	acc.varReach = acc.varReach.join(part.reach())
	acc.varReach.nan = acc.varReach.nan || acc.varReach.inf
	old := nameOf(acc.value)
	s := &stmt{kind: assign, value: acc.value, operator: "="}
	switch {
	case acc.how != "sum":
		s.x = pick(g, call(acc.how, old, part), call(acc.how, old, part), call(acc.how, part, old))
	case g.oneIn(8):
		s.x = binary(part, "+", old)
	default:
		s.operator, s.x = g.word("+= += += += -="), part
	}
	g.emit(s)
}

// recurrence is the result of a loop with a step, whose vars change in any way, as an online softmax's do.
func (g *generator) recurrence(t typ, s axes, depth int) *expr {
	g.fuel--
	var vars []*value
	for i := range pick(g, 1, 1, 2) {
		if i > 0 {
			s, t = g.some(s), pick(g, t, t, f32, i32, boolean, "f16", "i8")
		}
		v := g.declareVar(t, s, as(t, g.expr(classOf(t), g.some(s), 0)))
		v.varReach = anything.join(reach{looseZero: true, inexact: true}).in(t)
		vars = append(vars, v)
		g.reveal(v)
	}
	g.loop(steppedFor, s, vars[0].varAxes, 64, func(a *axis) {
		before := nameOf(vars[len(vars)-1])
		if g.oneIn(2) {
			before = g.let(before)
		}
		for _, v := range slices.Backward(vars) {
			if rows := vars[len(vars)-1].varAxes; g.seldom(6) && rows.covers(a.bounds()) {
				g.emit(&stmt{kind: exit, axis: a, x: comparison(g.reduced("max", i32, rows, axes{a}, 1), ">", integer(g.between(2, 20)))})
			}
			class := classOf(v.typ)
			part := g.reduced(g.word("sum sum sum max min"), map[bool]typ{true: f32, false: i32}[class == f32], v.varAxes, axes{a}, depth)
			old := nameOf(v)
			if class == boolean {
				g.emit(&stmt{kind: assign, value: v, operator: g.word("= |= &= ^="), x: comparison(part, g.word("< >="), integer(1))})
				continue
			}
			if before.typ == boolean {
				old = g.where(before, old, g.constant(class))
			} else if g.oneIn(2) {
				old = binary(old, g.word("* * + -"), pick(g, g.constant(class), tamed(before), g.expr(class, v.varAxes, 0)))
			}
			next := pick(g, binary(old, "+", part), binary(old, "+", part), binary(part, "-", old), call("max", old, part), part)
			g.emit(&stmt{kind: assign, value: v, operator: "=", x: as(v.typ, next)})
		}
	})
	return nameOf(vars[0])
}

// reassigned is a var that changes outside any loop of its own.
func (g *generator) reassigned(t typ, s axes, depth int) *expr {
	initial, x := as(t, g.expr(t, g.some(s), depth-1)), as(t, g.expr(t, s, depth-1))
	v, operator := g.declareVar(t, s, initial), g.word("+ - *")
	if t == i32 {
		operator = g.word("+ - * / % & | ^ &^ << >>")
	}
	change := func() { g.emit(&stmt{kind: assign, value: v, operator: operator + "=", x: x}) }
	if g.oneIn(2) {
		g.branch(g.some(s), change)
	} else {
		change()
	}
	v.varReach = binary(initial, operator, x).reach().join(v.varReach).join(reach{inexact: g.scope.block[len(g.scope.block)-1].x.reach().inexact})
	g.reveal(v)
	return nameOf(v)
}
