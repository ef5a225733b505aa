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
	block, loops := t.block, t.loops
	defer func() { t.block, t.loops = block, loops }()
	for i, s := range b.Stmts {
		if t.frame != nil && t.frame.returned {
			return
		}
		loop := t.innermostLoop()
		before := loop.breakCount()
		if t.stmt(s); loop.breakCount() > before && i+1 < len(b.Stmts) {
			t.openWhileGoing(s.Tokens, loop)
		}
	}
}

func (t *translator) stmt(s *syntax.Stmt) {
	defer t.leave()
	if !t.enter(s.Tokens) {
		return
	}
	switch {
	case s.Let != nil && s.Let.Atomic == nil:
		t.let(s.Let, t.eval(s.Let.Value.Tree()))
	case s.IsBreak():
		t.breakStmt(s)
	case s.If != nil:
		t.pick(s.If.Branches, s.If.Else)
	case s.Require != nil && t.isMasked():
		t.failf(s.Tokens, "require is checked before the launch, so it cannot depend on a run-time if").Helpf("move it out, or use assert")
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
	case s.Let != nil:
		t.let(s.Let, operand{t.atomic(s.Tokens, s.Let.Atomic, true), s.Let.Atomic.Target.Tokens})
	case s.For != nil:
		t.forStmt(s.For)
	case s.Axis != nil:
		t.axisStmt(s.Axis)
	case s.Var != nil:
		t.varStmt(s)
	case s.Atomic != nil:
		t.atomic(s.Tokens, s.Atomic, false)
	default:
		t.assign(s)
	}
}

func (t *translator) outsideGrid(s *syntax.Stmt) {
	t.failf(s.Tokens, "this statement must be inside a grid").Notef("only let, var, if, require and calls of kernels may stand outside")
	t.resolveStmt(s)
}

func (t *translator) let(s *syntax.Let, x operand) {
	x = t.bindable(x)
	if len(s.Names) > 1 {
		t.letSeveral(s, x)
		return
	}
	if s.Type != nil {
		x.value = t.typed(x, t.typeExpr(s.Type.Tree()), syntax.Text(s.Type.Tokens))
	}
	t.declare(s.Names[0], x.value)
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
