package dsl

import (
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// maxFormula bounds the terms of a formula, which repeats whatever a let shares.
const maxFormula = 1000

var formulaOps = map[ir.Code]formula.Op{
	ir.Add: formula.Add, ir.Sub: formula.Sub, ir.Mul: formula.Mul, ir.Div: formula.Div, ir.Rem: formula.Rem,
	ir.CeilDiv: formula.CeilDiv, ir.Min: formula.Min, ir.Max: formula.Max,
	ir.Eq: formula.Eq, ir.Ne: formula.Ne, ir.Lt: formula.Lt, ir.Le: formula.Le,
}

// launchExpr translates an expression that the host evaluates, or gives nil.
func (t *translator) launchExpr(n *syntax.Node, c class) *formula.Expr {
	atLaunch := t.atLaunch
	t.atLaunch = true
	x := t.expr(n)
	t.atLaunch = atLaunch
	if !t.all(c, x) {
		return nil
	}
	switch v := x.value.(type) {
	case int64:
		return formula.Int(v)
	case bool:
		return formula.Int(int64(toFloat(v)))
	}
	e := toFormula(x.value.(*ir.Op))
	if e == nil {
		t.failf(n.Tokens, "this cannot be computed before the launch").
			Notef("it may use parameters, sizes and integer scalars, with + - * / %%, cdiv, min, max, comparisons and logic, in at most %d terms", maxFormula)
	}
	return e
}

// toFormula gives op as a formula, or nil if none can express it.
func toFormula(op *ir.Op) *formula.Expr {
	terms, failed := 0, false
	var convert func(op *ir.Op) *formula.Expr
	convert = func(op *ir.Op) *formula.Expr {
		if terms++; !failed && terms <= maxFormula && !op.Type.IsFloat() {
			if e := formulaTerm(op, convert); e != nil {
				return e
			}
		}
		failed = true
		return formula.Int(0)
	}
	if e := convert(op); !failed {
		return e
	}
	return nil
}

func formulaTerm(op *ir.Op, convert func(*ir.Op) *formula.Expr) *formula.Expr {
	isBool := op.Type == elem.Bool
	switch {
	case op.Code == ir.Const:
		return formula.Int(op.Type.Int(op.Bits))
	case op.Code == ir.Size:
		return formula.Name(op.Name)
	case op.Code == ir.Scalar && !isBool:
		return formula.Name(op.Arg.Name)
	case op.Code == ir.Widen, op.Code == ir.Convert && op.Type == elem.I64:
		return convert(op.Args[0])
	case op.Code == ir.Neg:
		return formula.Binary(formula.Sub, formula.Int(0), convert(op.Args[0]))
	case op.Code == ir.Not && isBool:
		return formula.Binary(formula.Eq, convert(op.Args[0]), formula.Int(0))
	case op.Code == ir.And && isBool:
		return formula.Binary(formula.And, convert(op.Args[0]), convert(op.Args[1]))
	case op.Code == ir.Or && isBool:
		return formula.Binary(formula.Or, convert(op.Args[0]), convert(op.Args[1]))
	case formulaOps[op.Code] == "":
		return nil
	}
	x, y := convert(op.Args[0]), convert(op.Args[1])
	switch { // Refusals quote the formula, and M > 64 reads better than 64 < M.
	case x.Op == formula.Number && op.Code == ir.Lt:
		return formula.Binary(formula.Gt, y, x)
	case x.Op == formula.Number && op.Code == ir.Le:
		return formula.Binary(formula.Ge, y, x)
	}
	return formula.Binary(formulaOps[op.Code], x, y)
}

// fromFormula computes an extent on the device, as an i32.
func (t *translator) fromFormula(at syntax.Tokens, e *formula.Expr) operand {
	switch {
	case e.Op == formula.Number:
		return operand{e.Value, at}
	case e.Op != formula.Named:
		return operand{t.binary(at, string(e.Op), t.fromFormula(at, e.X), t.fromFormula(at, e.Y)), at}
	case slices.Contains(t.kernel.Sizes, e.Name):
		return t.read(operand{size(e.Name), at})
	}
	return operand{t.cast(at, elem.I32, t.read(operand{t.kernel.Arg(e.Name), at})), at}
}

func (t *translator) require(n *syntax.Node) {
	switch holds := t.launchExpr(n, bools); {
	case holds == nil, holds.Is(1):
	case holds.Is(0):
		mistake := t.failf(n.Tokens, "the requirement %s does not hold", syntax.Text(n.Tokens))
		if values := t.paramValues(n); values != "" {
			mistake.Notef("%s", values)
		}
		t.halted = true
	default:
		t.kernel.Requires = append(t.kernel.Requires, ir.Require{Holds: holds, Span: t.span(n.Tokens)})
	}
}

// paramValues lists the values of the parameters that an expression names.
func (t *translator) paramValues(n *syntax.Node) string {
	named := map[string]bool{}
	n.Names(func(name *syntax.Node) { named[name.Text] = t.frame == nil && len(t.callers) == 0 })
	var values []string
	for _, param := range t.kernel.Params {
		if named[param.Name] {
			values = append(values, param.Name+" = "+param.Value)
		}
	}
	return strings.Join(values, ", ")
}
