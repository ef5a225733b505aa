package dsl

import (
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// eval gives what an expression stands for, which may be an axis, a var or a tensor.
func (t *translator) eval(n *syntax.Node) operand {
	defer t.leave()
	x := operand{at: n.Tokens}
	if !t.enter(n.Tokens) {
		return x
	}
	switch n.Kind {
	case syntax.Ident:
		x.value = t.name(n)
	case syntax.Number:
		x.value = t.number(n)
	case syntax.Unary:
		x.value = t.unary(n.Tokens, n.Text, t.expr(n.X))
	case syntax.Binary:
		x.value = t.binaryExpr(n)
	case syntax.Property:
		x.value = t.propertyExpr(n)
	case syntax.Call:
		x.value = t.call(n)
	case syntax.Tuple:
		x.value = t.tupleExpr(n)
	case syntax.Index:
		x.value = t.load(n)
	}
	t.indexExpr(n, x.value)
	return x
}

// expr is eval for an expression that is used as a value.
func (t *translator) expr(n *syntax.Node) operand { return t.read(t.eval(n)) }

func (t *translator) exprs(nodes []*syntax.Node) []operand {
	operands := make([]operand, len(nodes))
	for i, n := range nodes {
		operands[i] = t.expr(n)
	}
	return operands
}

// read turns an axis into its indices, and a var, a size or a scalar into its value.
func (t *translator) read(x operand) operand {
	switch v := x.value.(type) {
	case *axis:
		x.value = t.emit(x.at, &ir.Op{Code: ir.Index, Type: elem.I32, Axes: ir.Axes{v.Axis}, Axis: v.Axis})
	case *variable:
		x.value = t.emit(x.at, &ir.Op{Code: ir.Get, Type: v.Type, Axes: slices.Clone(v.Axes), Var: v.Var})
	case size:
		x.value = t.emit(x.at, &ir.Op{Code: ir.Size, Type: elem.I32, Name: string(v)})
	case deviceScalar:
		x.value = t.loadScalar(x.at, v)
	case absent:
		if v.rank == 0 {
			x.value = t.zeroOf(x.at, v.typ)
		}
	case *ir.Arg:
		if v.IsScalar() {
			x.value = t.emit(x.at, &ir.Op{Code: ir.Scalar, Type: v.Type, Arg: v})
		}
	}
	if t.atLaunch && x.typ().IsInt() && !x.isConstant() {
		x.value = t.widen(x, elem.I64)
	}
	return x
}

func (t *translator) name(n *syntax.Node) value {
	v, ok := t.lookup(n.Text)
	if _, isOwn := t.lookupOwn(n.Text); t.inShape && t.frame == nil && !isOwn && slices.Contains(yielding, n.Text) {
		ok = false
	}
	switch {
	case ok:
		return v
	case t.inShape && t.frame == nil:
		t.kernel.Sizes = append(t.kernel.Sizes, n.Text)
		t.scope.names[n.Text] = binding{size(n.Text), t.span(n.Tokens)}
		return size(n.Text)
	}
	t.undefined(n)
	return nil
}

// head evaluates what stands before a call, subscripts or a property. It is never a new size.
func (t *translator) head(n *syntax.Node) operand {
	inShape := t.inShape
	t.inShape = false
	defer func() { t.inShape = inShape }()
	return t.eval(n)
}

func (t *translator) propertyExpr(n *syntax.Node) value {
	typ := t.typeExpr(n.X)
	if typ == elem.None {
		return nil
	}
	v := property(typ, n.Text)
	if v == nil {
		t.failf(n.Tokens, "a type has no property %s", n.Text).Help = suggest(n.Text, "the properties are", propertyNames)
	}
	return v
}

// typeExpr gives None after a mistake.
func (t *translator) typeExpr(n *syntax.Node) elem.Type {
	x := t.head(n)
	typ, ok := x.value.(elem.Type)
	if !ok {
		t.expected(x, "a type")
	}
	return typ
}

// integerIn evaluates a compile-time integer that must lie in a range.
func (t *translator) integerIn(n *syntax.Node, what string, low, high int) (int, bool) {
	x := t.expr(n)
	i, ok := x.value.(int64)
	switch {
	case !ok:
		t.expected(x, "a compile-time integer")
	case i < int64(low) || i > int64(high):
		t.failf(n.Tokens, "%s is %d; it must be from %d to %d", what, i, low, high)
		return 0, false
	}
	return int(i), ok
}
