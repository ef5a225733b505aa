package dsl

import (
	"maps"
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// A run-time if is a loop of one step whose range varies: the rows where its condition is false have no index.
// A loop with a break has a var that says which rows are still going, and its statements stand in an if on that.

// pick translates the first branch whose compile-time condition holds. The others may be meaningless
// for these parameters, so only their names are checked.
func (t *translator) pick(branches []*syntax.Branch, otherwise *syntax.Block) {
	if len(branches) == 0 {
		t.branch(otherwise, true)
		return
	}
	first, rest := branches[0], branches[1:]
	x := t.expr(first.Cond.Tree())
	isKnown := t.all(bools, x)
	if condition, isTile := x.value.(*ir.Op); isKnown && isTile {
		if isKnown = t.mayMask(x); isKnown {
			t.masked(x.at, condition, func() { t.branch(first.Body, true) })
			if len(rest) > 0 || otherwise != nil {
				t.masked(x.at, t.apply(x.at, ir.Not, elem.Bool, condition), func() { t.pick(rest, otherwise) })
			}
			return
		}
	}
	t.branch(first.Body, x.value == true)
	if x.value == false {
		t.pick(rest, otherwise)
		return
	}
	if !isKnown {
		t.skip()
	}
	for _, branch := range rest {
		t.resolveExpr(branch.Cond.Tree())
		t.resolveBlock(branch.Body)
	}
	t.branch(otherwise, false)
}

func (t *translator) branch(b *syntax.Block, taken bool) {
	switch {
	case b == nil:
	case taken:
		t.nested(func() { t.stmts(b) })
	default:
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

func (t *translator) mayMask(condition operand) bool {
	if !t.inGrid || t.atLaunch {
		t.failf(condition.at, "outside the grids, if picks code at compile time, but %s is known only at run time", condition.text()).
			Helpf("move the if into the grid, or choose between values with where(condition, a, b)")
	}
	return t.inGrid && !t.atLaunch
}

// masked translates statements that take place only where a condition holds.
func (t *translator) masked(at syntax.Tokens, condition *ir.Op, body func()) {
	block, loops := t.block, t.loops
	t.openMask(at, condition)
	body()
	t.block, t.loops = block, loops
}

func (t *translator) openMask(at syntax.Tokens, condition *ir.Op) {
	ends := []*ir.Op{t.constant(at, int64(0), elem.I32), t.apply(at, ir.Convert, elem.I32, condition)}
	t.open(at, ir.For, t.newAxis(at, "if", branchAxis, ends), ends)
	t.loops[len(t.loops)-1].Fixed = 1
}

func (t *translator) isMasked() bool {
	return slices.ContainsFunc(t.loops, func(a *axis) bool { return a.kind == branchAxis })
}

// exits is what is known of a loop's breaks.
type exits struct {
	count int
	going *variable // nil until the loop is translated again
	rows  ir.Axes   // along which the breaks' conditions vary
	outer map[*ir.Axis]*axis
}

// innermostLoop returns the for or the grid axis around a statement, or nil.
func (t *translator) innermostLoop() *axis {
	for _, a := range slices.Backward(t.loops) {
		if a.kind != branchAxis {
			return a
		}
	}
	return nil
}

func (a *axis) breakCount() int {
	if a == nil {
		return 0
	}
	return a.exits.count
}

func (t *translator) breakStmt(s *syntax.Stmt) {
	loop := t.innermostLoop()
	at := slices.Index(t.loops, loop)
	switch {
	case loop == nil || loop.kind == gridAxis || t.frame != nil && at < t.frame.loops:
		t.failf(s.Tokens, "break leaves a for with a step, and there is none around it")
		return
	case loop.kind == plainFor:
		t.failf(s.Tokens, "break would leave after a tile of %s, so the result would depend on the tile size", loop.Name).
			Helpf("fix the tile: for %s in ... step 64", loop.Name)
		return
	}
	for _, branch := range t.loops[at:] {
		for _, a := range branch.bounds {
			switch {
			case loop.exits.outer[a] != nil:
				loop.exits.rows = loop.exits.rows.Union(ir.Axes{a})
			case a.Fixed != 1:
				t.failf(s.Tokens, "a row leaves the loop as a whole, but this break's condition varies along %s", a.Name).
					Helpf("reduce it, as in if max[%s](...) > limit { break }", a.Name)
				return
			}
		}
	}
	loop.exits.count++
	if going := loop.exits.going; going != nil {
		t.emit(s.Tokens, &ir.Op{Code: ir.Set, Var: going.Var, Args: []*ir.Op{t.constant(s.Tokens, false, elem.Bool)}})
	}
}

// openWhileGoing masks the rest of a block for the rows that have left a loop.
func (t *translator) openWhileGoing(at syntax.Tokens, loop *axis) {
	if going := loop.exits.going; going != nil {
		t.openMask(at, t.read(operand{going, at}).value.(*ir.Op))
	}
}

// withBreaks translates a loop. Its breaks say what axes its var needs, so if it has any, it is translated again.
func (t *translator) withBreaks(at syntax.Tokens, translate func(exits) *axis) {
	ops, requires, e := len(t.block.Ops), len(t.kernel.Requires), exits{outer: maps.Clone(t.axes)}
	for {
		failures := t.failures
		found := translate(e).exits
		if found.count == 0 || t.failures > failures || e.going != nil && len(found.rows) == len(e.rows) {
			return
		}
		t.block.Ops, t.kernel.Requires, t.axes = t.block.Ops[:ops], t.kernel.Requires[:requires], maps.Clone(e.outer)
		e.rows = found.rows
		e.going = &variable{Var: &ir.Var{Name: "going", Type: elem.Bool, Axes: e.rows}, loops: len(t.loops)}
		always := &ir.Op{Code: ir.Const, Span: t.span(at), Type: elem.Bool, Bits: 1}
		t.block.Ops = append(t.block.Ops, always)
		t.emit(at, &ir.Op{Code: ir.Declare, Var: e.going.Var, Args: []*ir.Op{always}})
	}
}
