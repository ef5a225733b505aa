package dsl

import (
	"tilec/dsl/internal/syntax"
	"tilec/ir"
)

// body translates the kernel's statements.
func (t *translator) body(k *Kernel) {
	failures := t.failures
	t.nested(func() { t.stmts(k.decl.Body) })
	if t.halted {
		return
	}
	if t.grids == 0 && !t.skipped && t.failures == failures {
		t.failf(k.decl.Name.Tokens, "%s has no grid", k.Name).Helpf("put its work inside grid m in M { ... }")
	}
	prune(t.kernel.Body, map[*ir.Op]bool{})
	t.checkPlainLoops()
	t.checkGridReductions()
	t.checkLoadsBetweenGrids()
}

func (t *translator) stmts(b *syntax.Block) {
	for _, s := range b.Stmts {
		if t.frame != nil && t.frame.returned {
			return
		}
		t.stmt(s)
	}
}

func (t *translator) stmt(s *syntax.Stmt) {
	defer t.leave()
	if !t.enter(s.Tokens) {
		return
	}
	switch {
	case s.Let != nil:
		t.let(s.Let)
	case s.If != nil:
		t.pick(s.If)
	case s.Require != nil:
		t.require(s.Require.Tree())
	case s.Return != nil:
		t.returnValue(s.Return.Tree())
	case s.Grid != nil:
		t.gridStmt(s)
	case t.kernelCall(s) != nil:
		t.callKernel(t.kernelCall(s))
	case s.Var != nil && !t.inGrid && !t.atLaunch && t.frame == nil:
		t.temporary(s)
	case s.Assign != nil && s.Assign.Op == "":
		t.callStmt(s.Assign.Target.Tree())
	case !t.inGrid || t.atLaunch:
		t.outsideGrid(s)
	case s.For != nil:
		t.forStmt(s.For)
	case s.Axis != nil:
		t.axisStmt(s.Axis)
	case s.Var != nil:
		t.varStmt(s)
	case s.Atomic != nil:
		t.atomic(s)
	default:
		t.assign(s)
	}
}

func (t *translator) outsideGrid(s *syntax.Stmt) {
	t.failf(s.Tokens, "this statement must be inside a grid").Notef("only let, var, if, require and calls of kernels may stand outside")
	t.resolveStmt(s)
}

func (t *translator) let(s *syntax.Let) {
	x := t.bindable(t.eval(s.Value.Tree()))
	if len(s.Names) > 1 {
		t.letSeveral(s, x)
		return
	}
	if s.Type != nil {
		x.value = t.typed(x, t.typeExpr(s.Type.Tree()), syntax.Text(s.Type.Tokens))
	}
	t.declare(s.Names[0], x.value)
}

// pick translates the first branch whose condition holds. The others may be meaningless
// for these parameters, so only their names are checked.
func (t *translator) pick(s *syntax.If) {
	decided := false
	for _, branch := range s.Branches {
		if decided {
			t.resolveExpr(branch.Cond.Tree())
			t.resolveBlock(branch.Body)
			continue
		}
		holds, known := t.condition(branch.Cond.Tree())
		t.branch(branch.Body, holds)
		decided = holds || !known
		if !known {
			t.skip()
		}
	}
	if s.Else != nil {
		t.branch(s.Else, !decided)
	}
}

func (t *translator) branch(b *syntax.Block, taken bool) {
	if taken {
		t.nested(func() { t.stmts(b) })
	} else {
		t.resolveBlock(b)
	}
}

// skip notes that it is unknown what code ran, and so what a function returns.
func (t *translator) skip() {
	t.skipped = true
	if t.frame != nil {
		t.frame.result, t.frame.returned = nil, true
	}
}

func (t *translator) condition(n *syntax.Node) (holds, known bool) {
	x := t.expr(n)
	if t.all(bools, x) && !x.isConstant() {
		t.failf(n.Tokens, "if picks code at compile time, but %s is known only at run time", x.text()).
			Helpf("choose between values with where(condition, a, b)")
	}
	holds, known = x.value.(bool)
	return holds, known
}

func (t *translator) callStmt(n *syntax.Node) {
	x := t.eval(n)
	if x.value == nil || x.value == (nothing{}) {
		return
	}
	mistake := t.failf(n.Tokens, "the value of %s is not used", x.text())
	if first := n.Tokens[0].Value; first == "+" || first == "-" {
		mistake.Helpf("to continue the line above, end that line with the operator")
	}
}
