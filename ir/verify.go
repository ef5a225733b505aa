package ir

import (
	"fmt"
	"slices"
	"strings"

	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir/elem"
)

// form is a stage in a kernel's life. It has a Grid until it is tiled.
type form uint8

const (
	source  form = 1 << iota // as the language gives it
	planned                  // with Storage, tile sizes and Dots
	tiled
	untiled = source | planned
	anyForm = untiled | tiled
)

var formNames = map[form]string{source: "is not yet planned", planned: "still has its grid", tiled: "has no grid"}

// verifier walks a kernel once. A mistake is a panic with a Diagnostic, which Verify recovers.
type verifier struct {
	*Kernel
	form    form
	laidOut bool
	args    map[*Arg]bool

	at      diag.Span
	subject string
	seen    map[*Op]bool
	visible map[any]bool // the values, vars and axes in scope
	scope   []any        // the same, in the order of their declarations
	around  []*Op
	decls   map[*Axis]*Op
	depths  map[*Var]int // how many operations were around its declaration
}

// Verify reports the first place at which a kernel, in any form, breaks a rule of the IR.
func Verify(k *Kernel) (err error) {
	defer recoverMistake(&err)
	v := &verifier{
		Kernel: k, form: tiled, args: map[*Arg]bool{}, at: k.Span, subject: "kernel " + k.Name,
		seen: map[*Op]bool{}, visible: map[any]bool{}, decls: map[*Axis]*Op{}, depths: map[*Var]int{},
	}
	v.holds(k.Body != nil, "it has no body")
	if at := slices.IndexFunc(k.Body.Ops, func(op *Op) bool { return op.Code == Grid }); at >= 0 {
		v.form = source
		if k.Body.Ops[at].Axis != nil && k.Body.Ops[at].Axis.Tile != 0 {
			v.form = planned
		}
	}
	k.Body.Walk(func(op *Op) { v.laidOut = v.laidOut || len(op.Layout) > 0 })
	v.signature()
	v.block(k.Body, nil)
	return nil
}

func (v *verifier) fail(format string, args ...any) {
	panic(diag.Errorf(v.at, "%s: %s", v.subject, fmt.Sprintf(format, args...)))
}

func (v *verifier) holds(condition bool, format string, args ...any) {
	if !condition {
		v.fail(format, args...)
	}
}

// String lists the axes' names.
func (s Axes) String() string {
	return "[" + join(s, func(axis *Axis) string {
		if axis == nil {
			return absent
		}
		return axis.Name
	}) + "]"
}

func (s Axes) sameAs(other Axes) bool { return s.Covers(other) && other.Covers(s) }

func axesOf(ops []*Op) (axes Axes) {
	for _, op := range ops {
		axes = axes.Union(op.Axes)
	}
	return axes
}

func (v *verifier) signature() {
	integers := map[string]bool{}
	name := func(name string, isInteger bool) {
		_, taken := integers[name]
		v.holds(!taken, "the name %s is used twice", name)
		integers[name] = isInteger
	}
	for _, size := range v.Sizes {
		name(size, true)
	}
	for _, arg := range slices.Concat(v.Args, v.Temporaries) {
		name(arg.Name, arg.IsScalar() && !arg.Type.IsFloat())
	}
	known := func(e *formula.Expr) {
		for _, name := range e.Names() {
			v.holds(integers[name], "%s is neither a size nor an integer scalar", name)
		}
	}
	for _, require := range v.Requires {
		v.at, v.subject = require.Span, "require"
		known(require.Holds)
	}
	for _, arg := range slices.Concat(v.Args, v.Temporaries) {
		v.at, v.subject, v.args[arg] = arg.Span, "argument "+arg.Name, true
		v.holds(arg.Type != elem.None, "it has no type")
		v.holds(arg.Access == In || !arg.IsScalar(), "a scalar cannot be written")
		for _, extent := range arg.Shape {
			known(extent)
		}
		if s, rank := arg.Storage, len(arg.Shape); s != nil {
			v.holds(len(s.Strides) == rank && (s.Tiled == nil || len(s.Tiled) == rank) && s.Inner >= -1 && s.Inner < rank,
				"its storage does not have its %d dimensions", rank)
			v.holds(s.Align >= 1 && (s.Inner >= 0 || s.Align == 1), "it cannot be aligned to %d elements", s.Align)
		}
	}
}

func (v *verifier) reveal(thing any) {
	if !v.visible[thing] {
		v.visible[thing], v.scope = true, append(v.scope, thing)
	}
}

func (v *verifier) block(b *Block, owner *Op) {
	outer := len(v.scope)
	if owner != nil {
		v.around = append(v.around, owner)
		v.reveal(owner)
		if owner.Axis != nil {
			v.reveal(owner.Axis)
		}
	}
	grid := slices.IndexFunc(b.Ops, func(op *Op) bool { return op.Code == Grid })
	for i, op := range b.Ops {
		v.op(op)
		if grid >= 0 {
			v.holds(owner == nil || owner.Code == Grid, "a grid lies only in the kernel or in another grid")
			mayFollow := owner == nil && v.form == source && b.Ops[len(b.Ops)-1].Code == Grid
			v.holds(i == grid || (i < grid || mayFollow) && op.Type != elem.None || mayFollow && op.Code == Grid,
				"beside a grid there are only values, and those come first")
		}
		switch {
		case op.Body != nil:
			v.block(op.Body, op)
		case op.Code == Whole:
			v.reveal(op.Axis)
		case op.Code == Declare:
			v.reveal(op.Var)
		case op.Type != elem.None:
			v.reveal(op)
		}
	}
	for _, thing := range v.scope[outer:] {
		delete(v.visible, thing)
	}
	v.scope = v.scope[:outer]
	if owner != nil {
		v.around = v.around[:len(v.around)-1]
	}
}

func (v *verifier) op(op *Op) {
	v.at, v.subject = op.Span, op.Code.String()
	r, known := rules[op.Code]
	v.holds(known, "there is no such operation")
	v.holds(r.forms&v.form != 0, "it has no place in a kernel that %s", formNames[v.form])
	v.holds(!v.seen[op], "it stands in two places")
	v.seen[op] = true
	v.parts(op, r)
	for i, arg := range op.Args {
		if !v.visible[arg] || arg.Type == elem.None {
			v.fail("operand %d is not a value in scope", i)
		}
	}
	v.holds(op.Arg == nil || v.args[op.Arg], "its argument is not one of the kernel's")
	if op.Var != nil && op.Code != Declare && !v.visible[op.Var] {
		v.fail("%s is not in scope", op.Var.Name)
	}
	v.axes(op.Axes)
	r.check(v, op)
	v.layouts(op)
}

// parts checks that an operation has just the fields that its code uses.
func (v *verifier) parts(op *Op, r rule) {
	for bit, has := range [...]bool{
		op.Type != elem.None, op.Body != nil, op.Bits != 0, op.Name != "", op.Arg != nil, op.Var != nil,
		op.Axis != nil, op.Formula != nil, op.Product != nil, op.Buffer != nil, op.Ring != nil, op.Flags != 0, op.Combiner != nil,
	} {
		switch part := part(1 << bit); {
		case has && (r.needs|r.may)&part == 0:
			v.fail("it takes no %s", strings.Fields(partNames)[bit])
		case !has && r.needs&part != 0:
			v.fail("it lacks its %s", strings.Fields(partNames)[bit])
		}
	}
	operands := r.operands
	if op.Arg != nil {
		v.holds(op.Arg.IsScalar() == (op.Code == Scalar), "%s has %d dimensions", op.Arg.Name, len(op.Arg.Shape))
		operands += len(op.Arg.Shape)
	}
	if op.Combiner != nil {
		v.combiner(op.Combiner)
		operands *= op.Combiner.Size()
	}
	if op.Code == Top {
		operands++
	}
	if op.Code == Scan && v.laidOut && len(op.Args) > operands {
		operands += op.Combiner.Size()
	}
	if op.Code == Gather {
		operands += len(op.Buffer.Axes)
	}
	if op.Code == TMALoad && op.Flags&Transient != 0 {
		operands++
	} else if op.Code == TMALoad && len(op.Args) > operands {
		operands += len(op.Arg.Shape) - 2 // the offsets within a window
	}
	if scaled := op.Code == Dot && len(op.Args) > operands; len(op.Args) != operands && !scaled {
		v.fail("it takes %d operands, not %d", operands, len(op.Args))
	}
}

// axes checks that a tile may have these axes here.
func (v *verifier) axes(axes Axes) {
	for i, axis := range axes {
		switch {
		case axis == nil || axes[:i].Has(axis):
			v.fail("%v is not a set of axes", axes)
		case v.form != tiled && !v.visible[axis]:
			v.fail("the axis %s is not in scope", axis.Name)
		case v.form == tiled && axis.Tile < 2:
			v.fail("the axis %s has a tile of %d, and is not dropped", axis.Name, axis.Tile)
		}
	}
}
