package dsl

import (
	"fmt"
	"maps"
	"math"
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// temporary translates a var outside the grids, which is a tensor in the workspace.
func (t *translator) temporary(s *syntax.Stmt) {
	decl := s.Var
	if len(decl.Axes) == 0 {
		t.failf(s.Tokens, "a var outside the grids is a tensor, so it needs a type and a shape").
			Helpf("write var %s: f32[1], and use it as %[1]s[0]; or move it into a grid", decl.Name.Text)
		t.resolveStmt(s)
		return
	}
	arg := &ir.Arg{Name: t.unusedName(decl.Name.Text), Span: t.span(decl.Name.Tokens), Type: t.typeExpr(decl.Type.Tree()), Access: ir.InOut}
	for _, dim := range decl.Axes {
		extent := t.checkedExtent(dim.Tree())
		if arg.Shape = append(arg.Shape, extent); extent != nil && !t.isSize(extent) {
			fits := formula.All(formula.Binary(formula.Ge, extent, formula.Int(0)), formula.Binary(formula.Le, extent, formula.Int(math.MaxInt32)))
			t.kernel.Requires = append(t.kernel.Requires, ir.Require{Holds: fits, Span: t.span(dim.Tokens)})
		}
	}
	if arg.Type == elem.None || slices.Contains(arg.Shape, nil) {
		t.declare(decl.Name, nil)
		return
	}
	t.kernel.Temporaries, t.spelledTypes[arg] = append(t.kernel.Temporaries, arg), syntax.Text(decl.Type.Tokens)
	if decl.Value != nil {
		t.fill(s.Tokens, arg, t.coerce(t.expr(decl.Value.Tree()), arg.Type, t.spelledTypes[arg]))
	}
	t.declare(decl.Name, arg)
}

// isSize reports whether an extent is sure to lie in the range of one.
func (t *translator) isSize(extent *formula.Expr) bool {
	return extent.Op == formula.Number || extent.Op == formula.Named && slices.Contains(t.kernel.Sizes, extent.Name)
}

// unusedName tells a temporary from the arguments, and from those of other blocks and calls.
func (t *translator) unusedName(wanted string) string {
	name := wanted
	isTaken := func(arg *ir.Arg) bool { return arg.Name == name }
	for i := 2; slices.ContainsFunc(slices.Concat(t.kernel.Args, t.kernel.Temporaries), isTaken) || slices.Contains(t.kernel.Sizes, name); i++ {
		name = fmt.Sprint(wanted, ".", i)
	}
	return name
}

// fill emits the grid that gives a temporary its first value.
func (t *translator) fill(at syntax.Tokens, arg *ir.Arg, first *ir.Op) {
	if first == nil {
		return
	}
	outer := t.block
	var args []*ir.Op
	var axes []*axis
	for dim, extent := range arg.Shape {
		ends := []*ir.Op{t.constant(at, int64(0), elem.I32), t.widen(t.fromFormula(at, extent), elem.I32)}
		a := &axis{Axis: &ir.Axis{Name: fmt.Sprint(arg.Name, ".", dim), Span: arg.Span}, kind: gridAxis}
		t.axes[a.Axis], axes = a, append(axes, a)
		t.open(at, ir.Grid, a, ends)
	}
	for _, a := range axes {
		args = append(args, t.read(operand{a, at}).value.(*ir.Op))
	}
	t.emit(at, &ir.Op{Code: ir.Store, Axes: axesOf(args), Args: append(args, first), Arg: arg})
	t.written[arg] = true
	t.block, t.loops, t.finished = outer, nil, maps.Clone(t.written)
}

// checkLoadsBetweenGrids refuses a value that is loaded outside the grids, and used after a grid has overwritten
// its tensor. Nothing but memory passes from one grid to the next, so each loads such a value again.
func (t *translator) checkLoadsBetweenGrids() {
	loads, stale := map[*ir.Op][]*ir.Op{}, map[*ir.Op]bool{}
	for _, op := range t.kernel.Body.Ops {
		if op.Code != ir.Grid {
			for _, arg := range op.Args {
				for _, load := range loads[arg] {
					if !slices.Contains(loads[op], load) {
						loads[op] = append(loads[op], load)
					}
				}
			}
			if op.Code == ir.Load {
				loads[op] = append(loads[op], op)
			}
			continue
		}
		written := map[*ir.Arg]bool{}
		(&ir.Block{Ops: []*ir.Op{op}}).Walk(func(inner *ir.Op) {
			written[inner.Arg] = written[inner.Arg] || inner.Code == ir.Store || inner.Code == ir.Atomic
			for _, arg := range inner.Args {
				for _, load := range loads[arg] {
					if stale[load] {
						t.errorf(load.Span, "a grid overwrites %s before another uses this value", load.Arg.Name).
							Helpf("keep it in a temporary, or load it after that grid")
					}
				}
			}
		})
		for earlier := range loads {
			stale[earlier] = stale[earlier] || earlier.Code == ir.Load && written[earlier.Arg]
		}
	}
}
