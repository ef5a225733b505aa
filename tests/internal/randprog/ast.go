// Package randprog draws random tile programs from the grammar, runs them against the
// interpreter, and shrinks those that fail.
//
// Generation starts from the stores. Each asks for a value over some axes, and a production
// that needs a statement first (an axis, a let, a loop that fills a var) appends it to the
// open block. So all code is live, and the checker's rules hold by construction. A request
// for a float over (m, n) might give
//
//	var v0: f32[m, n] = 0
//	for k in -8 .. K {
//		v0 += sum[k](x0[m, k] * x1[n, k / 4])
//	}
//
// and the value v0. Productions have weights, which each program scales at random, so that
// some programs lack a feature and others are full of it ("swarm testing").
package randprog

import (
	"slices"
	"strconv"

	"tilec/ir/elem"
)

// Program is a kernel, with the data and the schedule keys of one launch.
type Program struct {
	seed    uint64
	grid    []*axis
	body    []*stmt
	keys    map[string]string
	grouped bool
	edited  int // how often the shrinker has changed it
}

// typ is an element type as source spells it.
type typ string

const (
	f32     typ = "f32"
	i32     typ = "i32"
	i64     typ = "i64"
	boolean typ = "bool"
	e8m0    typ = "f8e8m0"
)

// elem takes the aliases for the OCP types, whose range covers that of the FNUZ ones.
func (t typ) elem() elem.Type {
	return map[typ]elem.Type{
		f32: elem.F32, "f16": elem.F16, "bf16": elem.BF16, "f8": elem.F8E4M3, "bf8": elem.F8E5M2, "f8e4m3": elem.F8E4M3,
		"f8e5m2": elem.F8E5M2, "f8e4m3fnuz": elem.F8E4M3FNUZ, "f8e5m2fnuz": elem.F8E5M2FNUZ, "f4e2m1": elem.F4E2M1, e8m0: elem.F8E8M0,
		i64: elem.I64, i32: elem.I32, "i8": elem.I8, "u8": elem.U8, "i4": elem.I4, "u4": elem.U4, boolean: elem.Bool,
		"i16": elem.I16, "u16": elem.U16, "u32": elem.U32,
	}[t]
}

func (t typ) isFloat() bool { return t.elem().IsFloat() }

// arithmetic is the type in which values are computed with each other.
func arithmetic(operands ...*expr) typ {
	result := i32
	for _, x := range operands {
		switch {
		case x.typ.isFloat():
			return f32
		case x.typ == "u32":
			result = i64
		case x.typ == i64 || x.typ == boolean:
			result = x.typ
		}
	}
	return result
}

type role int

const (
	roleSize role = iota
	roleScalar
	roleInput
	roleInOut
	roleOutput
)

// argument is a size, a scalar or a tensor.
type argument struct {
	name   string
	role   role
	typ    typ
	number string  // of a size or a scalar
	shape  []*expr // of a tensor
	tensor Tensor
	// staged says that a call of another kernel copies this input to a temporary, which the grid reads instead.
	staged bool
	form   string // one of package abi's, or "" for the declared one
}

func (a *argument) nameInGrid() string {
	if a.staged {
		return a.name + "_copy"
	}
	return a.name
}

type axisKind int

const (
	gridAxis axisKind = iota
	plainFor
	steppedFor
	wholeAxis
)

type axis struct {
	name       string
	kind       axisKind
	start, end *expr // start is nil for 0
	tile       int   // the step, the max or the constant extent; 0 if the schedule chooses
	hasMax     bool
	isOpen     bool  // it has any length, and its max is not printed
	extent     *expr // of the tensors that it indexes
	length     int   // about how many indices it has, in all rows together
	distant    bool  // its bounds are near the ends of i32
	partition  *axis // the grid axis whose indices share out this one's, if any
}

// isPlain reports whether the axis covers its extent and nothing else.
func (a *axis) isPlain() bool { return a.start == nil && a.end == a.extent }

// bounds lists the axes along which the range varies.
func (a *axis) bounds() axes { return a.start.axes().with(a.end.axes()...) }

// axes is an ordered set.
type axes []*axis

func (s axes) has(a *axis) bool { return slices.Contains(s, a) }

func (s axes) with(more ...*axis) axes {
	result := slices.Clone(s)
	for _, a := range more {
		if !result.has(a) {
			result = append(result, a)
		}
	}
	return result
}

func (s axes) where(keep func(*axis) bool) axes {
	return slices.DeleteFunc(slices.Clone(s), func(a *axis) bool { return !keep(a) })
}

func (s axes) without(others ...*axis) axes {
	return s.where(func(a *axis) bool { return !slices.Contains(others, a) })
}

func (s axes) covers(others axes) bool { return len(others.without(s...)) == 0 }

// closed adds the axes that bound those of s, at any remove.
func (s axes) closed() axes {
	result := slices.Clone(s)
	for i := 0; i < len(result); i++ {
		result = result.with(result[i].bounds()...)
	}
	return result
}

// value is a let or a var.
type value struct {
	name     string
	typ      typ
	let      *expr // nil for a var
	varAxes  axes
	varReach reach
}

type form int

const (
	literal form = iota
	scalar       // or a size
	index
	load
	named
	prefix
	infix
	builtin
	cast
	bitcast
	reduction
	ordered // a function that sees a row in order, such as a scan
)

type expr struct {
	form     form
	text     string // the literal, the operator or the function
	typ      typ    // the type, or one to which it widens by itself
	args     []*expr
	over     axes // the axis of an index, or those of a reduction
	along    axes // the axis along which an ordered function gives its results, if any
	argument *argument
	value    *value
	outlined bool // it is printed as a call of a fn
}

func (e *expr) axes() (result axes) {
	switch {
	case e == nil:
		return nil
	case e.form == index:
		return e.over
	case e.form == named && e.value.let == nil:
		return e.value.varAxes
	case e.form == named:
		return e.value.let.axes()
	}
	for _, arg := range e.args {
		result = result.with(arg.axes()...)
	}
	for _, a := range slices.Backward(e.over) {
		result = result.without(a).with(a.bounds()...)
	}
	for _, a := range e.along {
		result = result.with(a).with(a.bounds()...)
	}
	return result
}

// walk visits e and then its operands. It does not follow names.
func (e *expr) walk(visit func(*expr)) {
	if e == nil {
		return
	}
	visit(e)
	for _, arg := range e.args {
		arg.walk(visit)
	}
}

func (e *expr) clone() *expr {
	c := *e
	c.args = nil
	for _, arg := range e.args {
		c.args = append(c.args, arg.clone())
	}
	return &c
}

func integer(n int) *expr { return &expr{form: literal, text: strconv.Itoa(n), typ: i32} }

func float(text string) *expr { return &expr{form: literal, text: text, typ: f32} }

func indexOf(a *axis) *expr { return &expr{form: index, typ: i32, over: axes{a}} }

func nameOf(v *value) *expr { return &expr{form: named, typ: v.typ, value: v} }

func scalarOf(a *argument) *expr { return &expr{form: scalar, typ: a.typ, argument: a} }

func element(a *argument, subscripts ...*expr) *expr {
	return &expr{form: load, typ: a.typ, argument: a, args: subscripts}
}

func binary(x *expr, operator string, y *expr) *expr {
	return &expr{form: infix, text: operator, typ: arithmetic(x, y), args: []*expr{x, y}}
}

func comparison(x *expr, operator string, y *expr) *expr {
	return &expr{form: infix, text: operator, typ: boolean, args: []*expr{x, y}}
}

func unary(operator string, x *expr) *expr {
	return &expr{form: prefix, text: operator, typ: arithmetic(x), args: []*expr{x}}
}

func call(function string, args ...*expr) *expr {
	return &expr{form: builtin, text: function, typ: arithmetic(args...), args: args}
}

func floatCall(function string, x *expr) *expr {
	return &expr{form: builtin, text: function, typ: f32, args: []*expr{x}}
}

func reduce(how string, over axes, x *expr) *expr {
	return &expr{form: reduction, text: how, typ: arithmetic(x), over: over, args: []*expr{x}}
}

func convert(t typ, x *expr) *expr { return &expr{form: cast, typ: t, args: []*expr{x}} }

// as converts x unless it has the type.
func as(t typ, x *expr) *expr {
	if x.typ == t {
		return x
	}
	return convert(t, x)
}

type stmtKind int

const (
	declare stmtKind = iota // a let or a var
	assign
	store
	atomic
	declareAxis
	loop
	branch // a run-time if on x, with its body
	exit   // a break where x holds
)

type stmt struct {
	kind     stmtKind
	value    *value // what is declared or assigned
	target   *expr  // the element that is written
	operator string
	x        *expr
	axis     *axis
	body     []*stmt
	negated  bool // a branch is printed as an else
	guarded  bool // it is printed inside an if
	dropped  bool // by the shrinker
}

// walk visits the statements in order, a loop before its body.
func walk(block []*stmt, visit func(*stmt)) {
	for _, s := range block {
		if !s.dropped {
			visit(s)
			walk(s.body, visit)
		}
	}
}
