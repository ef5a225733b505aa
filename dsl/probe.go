package dsl

import (
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// print translates print(x, ...), or with a condition print[c](x, ...). It prints for each
// index of the loops around it, so that the tile size cannot change the lines.
func (t *translator) print(n *syntax.Node, conditions []*syntax.Node) value {
	holds := operand{true, n.Tokens}
	for _, condition := range t.exprs(conditions) {
		holds.value = t.binary(n.X.Tokens, "&&", holds, condition)
	}
	var around ir.Axes
	for _, loop := range t.loops {
		if around = around.Union(loop.bounds); loop.kind != branchAxis {
			around = around.Union(ir.Axes{loop.Axis})
		}
	}
	return t.probe(n, ir.Print, holds, t.exprs(n.Args), around)
}

// assert translates assert(c, x, ...), which shows the values where c is false.
func (t *translator) assert(n *syntax.Node) value {
	if len(n.Args) == 0 {
		t.failf(n.Tokens, "assert needs a condition")
		return nil
	}
	args := t.exprs(n.Args)
	return t.probe(n, ir.Assert, args[0], args[1:], nil)
}

func (t *translator) probe(n *syntax.Node, code ir.Code, condition operand, shown []operand, axes ir.Axes) value {
	if !t.inGrid || t.atLaunch {
		mistake := t.failf(n.Tokens, "%s must be inside a grid", code)
		if code == ir.Assert {
			mistake.Helpf("require checks sizes and parameters before a launch")
		}
		return nil
	}
	if !t.all(bools, condition) || !t.all(anyValue, shown...) {
		return nil
	}
	args, labels := []*ir.Op{t.widen(condition, elem.Bool)}, make([]string, len(shown))
	for i, x := range shown {
		args = append(args, t.widen(x, x.typ()))
		labels[i] = strings.ReplaceAll(x.text(), "%", "%%") + " = %s"
	}
	if slices.Contains(args, nil) {
		return nil
	}
	if t.probed = true; !t.dropProbes {
		t.emit(n.Tokens, &ir.Op{Code: code, Axes: axes.Union(axesOf(args)), Args: args, Name: strings.Join(labels, ", ")})
	}
	return nothing{}
}
