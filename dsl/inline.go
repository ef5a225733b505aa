package dsl

import (
	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/ir/elem"
)

// frame is one call that is being inlined.
type frame struct {
	fn       *function
	call     diag.Span
	caller   *frame
	depth    int
	loops    int // how many were open at the call
	returned bool
	result   value
}

// inline translates a function's body in place. Axes, types and tensors are passed as they are.
func (t *translator) inline(n *syntax.Node, fn *function) value {
	args := make([]operand, len(n.Args))
	for i, arg := range n.Args {
		args[i] = t.bindable(t.eval(arg))
	}
	if !t.takes(n, len(fn.decl.Params)) {
		return nil
	}
	return t.expand(n.Tokens, fn, args)
}

// expand translates a function's body for arguments of the right number.
func (t *translator) expand(at syntax.Tokens, fn *function, args []operand) value {
	f := &frame{fn: fn, call: t.span(at), caller: t.frame, loops: len(t.loops), result: nothing{}}
	if t.frame != nil {
		f.depth = t.frame.depth + 1
	}
	if f.depth == maxCallDepth {
		t.failf(at, "calls are nested more than %d deep", maxCallDepth).
			Notef("functions are inlined, so a recursion must end at compile time")
		t.halted = true
		return nil
	}
	outer, inner := t.scope, newScope(fn.module, nil)
	for i, param := range fn.decl.Params {
		arg := args[i].value
		if param.Type != nil {
			t.scope = inner
			typ := t.typeExpr(param.Type.Tree())
			t.scope = outer
			arg = t.typed(args[i], typ, typ.String())
		}
		t.scope = inner
		t.declare(param.Name, arg)
		t.scope = outer
	}
	t.scope, t.frame = inner, f
	if fn.decl.Body != nil {
		t.stmts(fn.decl.Body)
	} else {
		t.returnValue(fn.decl.Value.Tree())
	}
	t.scope, t.frame = outer, f.caller
	return f.result
}

// bindable fixes a var's present value; all else can stand under another name as it is.
func (t *translator) bindable(x operand) operand {
	switch x.value.(type) {
	case *variable:
		return t.read(x)
	case nothing:
		t.expected(x, "a value")
		x.value = nil
	}
	return x
}

// typed gives x a declared type, which is None if it was wrong.
func (t *translator) typed(x operand, typ elem.Type, spelled string) value {
	if typ == elem.None {
		return nil
	}
	return tile(t.coerce(t.read(x), typ, spelled))
}

func (t *translator) returnValue(n *syntax.Node) {
	x, f := t.bindable(t.eval(n)), t.frame
	switch {
	case f == nil:
		t.failf(n.Tokens, "only a fn returns a value").Helpf("a kernel stores into its outputs")
		return
	case len(t.loops) > f.loops:
		t.failf(n.Tokens, "cannot return from inside a loop or a run-time if").
			Helpf("keep the result in a var and return it afterwards, or choose it with where")
		x.value = nil
	case f.fn.decl.Results != nil:
		x.value = t.typedResults(x, f.fn.decl.Results)
	}
	f.result, f.returned = x.value, true
}
