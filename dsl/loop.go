package dsl

import (
	"maps"
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// bounds translates a range to its start and end. After a mistake both are 0, so that
// what uses the axis can still be checked.
func (t *translator) bounds(r *syntax.Range) (ends []*ir.Op, ok bool) {
	zero := t.constant(r.Tokens, int64(0), elem.I32)
	ends = []*ir.Op{zero, t.bound(r.First)}
	if r.Second != nil {
		ends = []*ir.Op{ends[1], t.bound(r.Second)}
	}
	if ends[0] == nil || ends[1] == nil {
		return []*ir.Op{zero, zero}, false
	}
	return ends, true
}

func (t *translator) bound(e *syntax.Expr) *ir.Op {
	if x := t.expr(e.Tree()); t.all(integers, x) {
		return t.widen(x, elem.I32)
	}
	return nil
}

func (t *translator) newAxis(at syntax.Tokens, name string, kind axisKind, ends []*ir.Op) *axis {
	a := &axis{Axis: &ir.Axis{Name: name, Span: t.span(at)}, kind: kind, bounds: axesOf(ends), start: ends[0]}
	if t.axes[a.Axis] = a; len(t.axes) > maxAxes {
		t.failf(at, "the kernel has more than %d axes and run-time ifs", maxAxes)
		t.halted = true
	}
	return a
}

func (t *translator) declareAxis(name syntax.Name, kind axisKind, ends []*ir.Op) *axis {
	a := t.newAxis(name.Tokens, name.Text, kind, ends)
	visible, _ := t.lookup(name.Text)
	if outer, ok := visible.(*axis); ok {
		t.failf(name.Tokens, "%s is already an axis here", name.Text).Notef("the first is at %s", outer.Span)
		t.scope.names[name.Text] = binding{}
		t.skipped = true
		return a
	}
	t.declare(name, a)
	return a
}

// open starts a loop's body. The caller restores the block and the list of loops.
func (t *translator) open(at syntax.Tokens, code ir.Code, a *axis, ends []*ir.Op) {
	body := newBlock()
	t.emit(at, &ir.Op{Code: code, Axis: a.Axis, Args: ends, Body: body.Block})
	t.block, t.loops = body, append(slices.Clip(t.loops), a)
}

func (t *translator) gridStmt(s *syntax.Stmt) {
	switch {
	case t.frame != nil:
		t.failf(s.Tokens[:1], "a grid belongs in a kernel, not in a fn")
		return
	case t.inGrid:
		t.failf(s.Tokens[:1], "a grid cannot lie inside another").Helpf("list all parallel axes in one grid, or put this one after it")
		t.resolveStmt(s)
		return
	}
	outer := t.block
	t.grids++
	t.nested(func() {
		for _, r := range s.Grid.Ranges {
			ends, ok := t.bounds(r)
			t.skipped = t.skipped || !ok
			a := t.declareAxis(r.Name, gridAxis, ends)
			for _, bounding := range a.bounds {
				bounding.Fixed = 1
			}
			t.open(r.Tokens, ir.Grid, a, ends)
		}
		t.inGrid = true
		t.stmts(s.Grid.Body)
	})
	t.block, t.loops, t.inGrid, t.finished = outer, nil, false, maps.Clone(t.written)
}

func (t *translator) forStmt(s *syntax.For) {
	ends, _ := t.bounds(s.Range)
	kind, step := plainFor, 0
	if s.Step != nil {
		kind = steppedFor
		step, _ = t.integerIn(s.Step.Tree(), "the step", 1, maxTile)
	}
	t.withBreaks(s.Range.Tokens, func(e exits) (a *axis) {
		outer, loops := t.block, t.loops
		t.nested(func() {
			a = t.declareAxis(s.Range.Name, kind, ends)
			a.Fixed, a.exits = step, e
			t.open(s.Range.Tokens, ir.For, a, ends)
			if e.going != nil {
				outer.Ops[len(outer.Ops)-1].Var = e.going.Var
			}
			t.openWhileGoing(s.Range.Tokens, a)
			t.stmts(s.Body)
		})
		t.block, t.loops = outer, loops
		return a
	})
}

func (t *translator) axisStmt(s *syntax.Axis) {
	ends, ok := t.bounds(s.Range)
	limit := maxTile
	if s.Max != nil {
		var valid bool
		limit, valid = t.integerIn(s.Max.Tree(), "max", 1, maxTile)
		ok = ok && valid
	}
	a := t.declareAxis(s.Range.Name, wholeAxis, ends)
	t.emit(s.Range.Tokens, &ir.Op{Code: ir.Whole, Axis: a.Axis, Args: ends})
	if !ok || !t.hasLimitedBounds(s.Range, a) {
		a.Fixed = limit
		return
	}
	var extent *formula.Expr
	if start, end := toFormula(ends[0]), toFormula(ends[1]); start != nil && end != nil {
		extent = formula.Binary(formula.Sub, end, start)
	}
	switch constant := extent != nil && extent.Op == formula.Number; {
	case constant && extent.Value > longestHeld && s.Max == nil:
		a.length = extent.Value
	case constant && extent.Value > int64(limit):
		a.Fixed = limit
		t.failf(s.Range.Tokens, "%s has %d indices; its tile may have at most %d", a.Name, extent.Value, limit)
	case constant:
		a.Fixed = max(1, int(extent.Value))
	case s.Max != nil:
		a.Fixed = limit
		if extent != nil {
			within := formula.Binary(formula.Le, extent, formula.Int(limit))
			t.kernel.Requires = append(t.kernel.Requires, ir.Require{Holds: within, Span: t.span(s.Range.Tokens)})
		}
	}
}

// hasLimitedBounds checks that the range of an axis varies along no axis of any length, since one tile must hold both.
func (t *translator) hasLimitedBounds(r *syntax.Range, a *axis) bool {
	for _, bounding := range a.bounds {
		switch outer := t.axes[bounding]; {
		case !outer.isOpen():
		case outer.length > 0 && outer.length <= maxTile:
			outer.Fixed = int(outer.length)
		default:
			t.failf(r.Tokens, "the range of %s varies along %s, which has no max", a.Name, outer.Name).
				Helpf("give %s a max, or declare %s with for", outer.Name, a.Name)
			return false
		}
	}
	return true
}
