package dsl

import (
	"cmp"
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// element is a tensor with its subscripts.
type element struct {
	at         syntax.Tokens
	arg        *ir.Arg
	subscripts []*ir.Op
}

// element translates x[i, j], or gives nil.
func (t *translator) element(n *syntax.Node, head operand) *element {
	indices := t.exprs(n.Args)
	arg, ok := head.value.(*ir.Arg)
	switch _, isBuiltin := head.value.(builtin); {
	case head.value == nil:
		return nil
	case isBuiltin && slices.Contains(alongAxis, n.X.Text):
		t.failf(n.Tokens, "%s needs a value to reduce", n.X.Text).Helpf("write %s(...)", syntax.Text(n.Tokens))
		return nil
	case !ok || arg.IsScalar():
		mistake := t.failf(n.Tokens, "only a tensor takes subscripts, and %s is %s", head.text(), describe(head.value))
		if _, isVar := head.value.(*variable); isVar || head.typ() != elem.None {
			mistake.Helpf("a tile carries its axes with it: write %s alone", head.text())
		}
		return nil
	case len(indices) != len(arg.Shape):
		t.failf(n.Tokens, "%s takes %s, not %d", arg.Name, plural(len(arg.Shape), "subscript"), len(indices)).
			Notef("it is declared at %s", arg.Span)
		return nil
	case !t.all(integers, indices...):
		return nil
	}
	e := &element{at: n.Tokens, arg: arg}
	for _, index := range indices {
		typ := common(index)
		if index.isConstant() && !fits(index.value, typ) {
			typ = elem.I64
		}
		e.subscripts = append(e.subscripts, t.widen(index, typ))
	}
	return e
}

func (t *translator) load(n *syntax.Node) value {
	head := t.head(n.X)
	if x, isAbsent := head.value.(absent); isAbsent && x.rank > 0 {
		return t.loadAbsent(n, x)
	}
	e := t.element(n, head)
	if e == nil {
		return nil
	}
	return t.loadElement(e)
}

func (t *translator) loadElement(e *element) value {
	if !t.mayRead(e.arg) {
		t.failf(e.at, "%s is an output, so it cannot be read", e.arg.Name).
			Helpf("list it with the inputs as inout %s, or add to it with atomic", e.arg.Name)
		return nil
	}
	return t.emit(e.at, &ir.Op{Code: ir.Load, Type: e.arg.Type, Axes: axesOf(e.subscripts), Args: e.subscripts, Arg: e.arg})
}

func (t *translator) accessTo(arg *ir.Arg) ir.Access { return cmp.Or(t.access[arg], arg.Access) }

// mayRead lets an output be read once an earlier grid has written it.
func (t *translator) mayRead(arg *ir.Arg) bool {
	return t.accessTo(arg) != ir.Out || t.finished[arg]
}

// destination translates the left side of a store, or gives nil.
func (t *translator) destination(n *syntax.Node) *element {
	head := t.head(n.X)
	if _, isAbsent := head.value.(absent); isAbsent {
		t.failf(n.Tokens, "%s is an input, so it cannot be written", head.text()).Helpf("declare it as inout %s, without the ?", head.text())
		return nil
	}
	e := t.element(n, head)
	if e != nil && t.accessTo(e.arg) == ir.In {
		t.failf(n.Tokens, "%s is an input, so it cannot be written", e.arg.Name).Helpf("declare it as inout %s", e.arg.Name)
		return nil
	}
	if e != nil {
		t.written[e.arg] = true
	}
	return e
}

func (t *translator) store(s *syntax.Stmt, target *syntax.Node) {
	e := t.destination(target)
	x := t.expr(s.Assign.Value.Tree())
	if e == nil {
		return
	}
	if s.Assign.Op != "=" {
		x = t.combine(s, operand{t.loadElement(e), e.at}, x)
		if x.value != nil && x.typ() != e.arg.Type {
			t.failf(s.Tokens, "%s gives %s, but %s holds %s", s.Assign.Op, x.typ(), e.arg.Name, e.arg.Type).
				Helpf("write it with = and a cast: %s = %s(...)", syntax.Text(e.at), t.spelledTypes[e.arg])
			return
		}
	}
	if op := t.coerce(x, e.arg.Type, t.spelledTypes[e.arg]); op != nil && t.storesOnce(e, op) {
		args := append(slices.Clone(e.subscripts), op)
		t.emit(s.Tokens, &ir.Op{Code: ir.Store, Axes: axesOf(args), Args: args, Arg: e.arg})
	}
}

// storesOnce checks that no two indices of an axis are bound to meet in one element.
func (t *translator) storesOnce(e *element, op *ir.Op) bool {
	axes := axesOf(e.subscripts)
	if p := t.partialOf(op); p != nil { // which is reported where it is reduced
		axes = axes.Union(p.over)
	}
	for _, extra := range op.Axes.Without(axes...) {
		if a := t.axes[extra]; a.kind != gridAxis {
			t.failf(e.at, "the value varies along %s, but these subscripts do not", a.Name).
				Helpf("reduce it, as with sum[%s](...), or use %s in a subscript", a.Name, a.Name)
			return false
		}
	}
	return t.reachesAll(e, axes)
}

// reachesAll checks that a write is not repeated for each tile of an axis whose tile
// size is the compiler's to choose.
func (t *translator) reachesAll(e *element, axes ir.Axes) bool {
	for _, a := range t.loops {
		if axes.Has(a.Axis) || a.isSingle() || a.kind == steppedFor || a.kind == branchAxis || t.skipped {
			continue
		}
		mistake := t.failf(e.at, "this store leaves out %s, so each tile of %s would write the same elements", a.Name, a.Name)
		if a.kind == plainFor {
			mistake.Helpf("move it out of the loop over %s", a.Name)
		} else {
			mistake.Notef("only an axis that bounds a grid axis may be left out").
				Helpf("use %s in a subscript, or declare it with for or axis inside the grid", a.Name)
		}
		return false
	}
	return true
}
