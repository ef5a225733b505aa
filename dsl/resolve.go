package dsl

import "tilec/dsl/internal/syntax"

// This file checks the names in code that is not translated: a branch that is not
// taken, or a function that nothing calls.

func (t *translator) resolveFunc(fn *syntax.Func) {
	for _, param := range fn.Params {
		t.resolveType(param.Type)
		t.declare(param.Name, nil)
	}
	for _, result := range fn.Results {
		t.resolveType(result)
	}
	t.resolveExprs(fn.Value)
	if fn.Body != nil {
		t.resolveBlock(fn.Body)
	}
}

func (t *translator) resolveBlock(b *syntax.Block) {
	t.nested(func() {
		for _, s := range b.Stmts {
			t.resolveStmt(s)
		}
	})
}

func (t *translator) resolveStmt(s *syntax.Stmt) {
	if call := t.kernelCall(s); call != nil {
		t.resolveKernelCall(call)
		return
	}
	if s.IsBreak() {
		return
	}
	t.resolveExprs(s.Require)
	assigns := []*syntax.Assign{s.Assign, s.Atomic}
	if s.Let != nil {
		assigns = append(assigns, s.Let.Atomic)
	}
	for _, assign := range assigns {
		if assign != nil {
			t.resolveExprs(assign.Target, assign.Value)
		}
	}
	switch {
	case s.Let != nil:
		t.resolveType(s.Let.Type)
		t.resolveExprs(s.Let.Value)
		for _, name := range s.Let.Names {
			if name.Text != blank || len(s.Let.Names) == 1 {
				t.declare(name, nil)
			}
		}
	case s.Return != nil:
		t.resolveExpr(s.Return.Tree())
	case s.Var != nil:
		t.resolveType(s.Var.Type)
		t.resolveExprs(s.Var.Axes...)
		t.resolveExprs(s.Var.Value)
		t.declare(s.Var.Name, nil)
	case s.Axis != nil:
		t.resolveExprs(s.Axis.Max)
		t.resolveRanges(s.Axis.Range)
	default:
		t.nested(func() { t.resolveCompound(s) })
	}
}

func (t *translator) resolveCompound(s *syntax.Stmt) {
	switch {
	case s.Grid != nil:
		t.resolveRanges(s.Grid.Ranges...)
	case s.For != nil:
		t.resolveExprs(s.For.Step)
		t.resolveRanges(s.For.Range)
	case s.If != nil:
		for _, branch := range s.If.Branches {
			t.resolveExprs(branch.Cond)
		}
	}
	for _, b := range s.Blocks() {
		t.resolveBlock(b)
	}
}

func (t *translator) resolveRanges(ranges ...*syntax.Range) {
	for _, r := range ranges {
		t.resolveExprs(r.First, r.Second)
		t.declare(r.Name, nil)
	}
}

func (t *translator) resolveType(typ *syntax.Type) {
	if typ != nil {
		t.resolveExpr(typ.Tree())
	}
}

func (t *translator) resolveExprs(exprs ...*syntax.Expr) {
	for _, e := range exprs {
		if e != nil {
			t.resolveExpr(e.Tree())
		}
	}
}

func (t *translator) resolveExpr(n *syntax.Node) {
	defer t.leave()
	if !t.enter(n.Tokens) {
		return
	}
	t.steps += len(n.Tokens) / 2
	n.Names(func(name *syntax.Node) {
		t.indexName(name)
		if _, ok := t.lookup(name.Text); !ok && !t.inShape && !t.full() {
			t.undefined(name)
		}
	})
}
