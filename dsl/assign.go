package dsl

import (
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

func (t *translator) varStmt(s *syntax.Stmt) {
	decl := s.Var
	if decl.Value == nil {
		t.failf(s.Tokens, "%s needs a first value", decl.Name.Text).Helpf("add = 0; only a temporary outside the grids may go without")
		t.declare(decl.Name, nil)
		return
	}
	x := t.expr(decl.Value.Tree())
	v := &variable{Var: &ir.Var{Name: decl.Name.Text, Type: x.typ()}, loops: len(t.loops)}
	spelled, known := v.Type.String(), true
	if decl.Type != nil {
		v.Type, spelled = t.typeExpr(decl.Type.Tree()), syntax.Text(decl.Type.Tokens)
		v.Axes, known = t.axesNamed(decl.Axes)
	} else if op, ok := x.value.(*ir.Op); ok {
		v.Axes = slices.Clone(op.Axes)
	} else {
		known = t.all(anyValue, x)
	}
	if !known || v.Type == elem.None {
		t.declare(decl.Name, nil)
		return
	}
	if op := t.coerce(x, v.Type, spelled); op != nil && t.covers(x, v, op) {
		t.emit(s.Tokens, &ir.Op{Code: ir.Declare, Var: v.Var, Args: []*ir.Op{op}})
	}
	t.declare(decl.Name, v)
}

func (t *translator) axesNamed(names []*syntax.Expr) (axes ir.Axes, ok bool) {
	for _, name := range names {
		switch a := t.axisNamed(name.Tree()); {
		case a == nil:
		case axes.Has(a.Axis):
			t.failf(name.Tokens, "%s is listed twice", a.Name)
		default:
			axes = append(axes, a.Axis)
		}
	}
	return axes, len(axes) == len(names)
}

// covers checks that a var has every axis of its new value.
func (t *translator) covers(x operand, v *variable, op *ir.Op) bool {
	extra := op.Axes.Without(v.Axes...)
	if len(extra) == 0 {
		return true
	}
	a := t.axes[extra[0]]
	mistake := t.failf(x.at, "this value varies along %s, but %s has only the axes %s", a.Name, v.Name, axisList(v.Axes))
	if a.kind == gridAxis || op.Code.IsReduction() && t.axes[op.Axis].bounds.Has(a.Axis) {
		mistake.Helpf("declare it as %s: %s%s", v.Name, v.Type, axisList(v.Axes.Union(extra)))
	} else {
		mistake.Helpf("reduce it, as with sum[%s](...)", a.Name)
	}
	return false
}

func (t *translator) assign(s *syntax.Stmt) {
	target := s.Assign.Target.Tree()
	if target.Kind == syntax.Index {
		t.store(s, target)
		return
	}
	old := t.eval(target)
	x := t.expr(s.Assign.Value.Tree())
	v, ok := old.value.(*variable)
	if !ok {
		t.notAssignable(old)
		return
	}

	if s.Assign.Op != "=" {
		x = t.combine(s, t.read(old), x)
	}
	if x.typ() != v.Type && !x.isConstant() && s.Assign.Op != "=" && x.value != nil {
		t.failf(s.Tokens, "%s gives %s, but %s is %s", s.Assign.Op, x.typ(), v.Name, v.Type).
			Helpf("declare %s as %s", v.Name, x.typ())
		return
	}
	op := t.coerce(x, v.Type, v.Type.String())
	if op == nil || !t.covers(x, v, op) || !t.keepsRows(s, v) {
		return
	}
	if slices.ContainsFunc(t.loops[v.loops:], func(a *axis) bool { return a.kind == plainFor }) {
		op = t.accumulation(s.Tokens, v.Var, op)
	}
	t.emit(s.Tokens, &ir.Op{Code: ir.Set, Var: v.Var, Args: []*ir.Op{op}})
}

// combine gives old + x for the statement old += x, and likewise for other operators.
func (t *translator) combine(s *syntax.Stmt, old, x operand) operand {
	return operand{t.binary(s.Tokens, strings.TrimSuffix(s.Assign.Op, "="), old, x), x.at}
}

func (t *translator) notAssignable(x operand) {
	switch v := x.value.(type) {
	case nil:
	case *ir.Op, int64, float64, bool:
		t.failf(x.at, "%s is not a var, so it cannot be assigned", x.text()).Helpf("declare it with var")
	case *ir.Arg:
		if !v.IsScalar() {
			t.failf(x.at, "a store into %s needs subscripts", v.Name)
			return
		}
		t.expected(x, "a var")
	default:
		t.expected(x, "a var")
	}
}

// keepsRows checks that a var has the axes along which the bounds of the loops around
// its assignment vary. Without them, other rows of the tile would decide its steps.
func (t *translator) keepsRows(s *syntax.Stmt, v *variable) bool {
	for _, loop := range t.loops[v.loops:] {
		for _, bounding := range loop.bounds.Without(v.Axes...) {
			a := t.axes[bounding]
			if a.Fixed == 1 {
				continue
			}
			if loop.kind == branchAxis {
				t.failf(s.Assign.Target.Tokens, "whether this takes place varies along %s, but %s has only the axes %s", a.Name, v.Name, axisList(v.Axes)).
					Notef("see the condition or the break at %s", loop.Span).Helpf("give %s the axis %s, or use where inside a reduction", v.Name, a.Name)
				return false
			}
			t.failf(s.Assign.Target.Tokens, "the range of %s varies along %s, but %s has only the axes %s", loop.Name, a.Name, v.Name, axisList(v.Axes)).
				Helpf("give %s the axis %s", v.Name, a.Name)
			return false
		}
	}
	return true
}
