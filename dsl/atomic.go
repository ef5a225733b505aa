package dsl

import (
	"cmp"
	"slices"

	"github.com/alecthomas/participle/v2/lexer"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

var atomicTypes = []elem.Type{elem.F32, elem.I32, elem.F16, elem.BF16}

// atomic translates one. If it fetches, it returns what the elements held.
func (t *translator) atomic(at syntax.Tokens, s *syntax.Assign, fetches bool) value {
	target := s.Target.Tree()
	name, amount := readAtomic(s)
	if target.Kind != syntax.Index || amount == nil {
		t.failf(at, "atomic only adds to a tensor's elements, or takes a max or a min with them").
			Helpf("write atomic y[i] += value, or atomic y[i] = max(y[i], value)")
		return nil
	}
	e, x := t.destination(target), t.expr(amount)
	if e == nil {
		return nil
	}
	if !slices.Contains(atomicTypes, e.arg.Type) {
		t.failf(e.at, "atomic takes f32, f16, bf16 or i32, but %s holds %s", e.arg.Name, e.arg.Type)
		return nil
	}
	if s.Op == "-=" {
		x.value = t.negated(x)
	}
	op := t.coerce(x, e.arg.Type, t.spelledTypes[e.arg])
	if op == nil {
		return nil
	}
	args := append(slices.Clone(e.subscripts), op)
	atomic := &ir.Op{Code: ir.Atomic, Name: name, Axes: axesOf(args), Args: args, Arg: e.arg}
	how := cmp.Or(reductions[name], ir.ReduceSum)
	if fetches { // a tile's share of a sum would show in what it finds
		atomic.Type, atomic.Axes, how = e.arg.Type, t.repeatedAxes(atomic.Axes), ""
	}
	if !t.addsOnce(e, atomic, how) {
		return nil
	}
	return t.emit(at, atomic)
}

// readAtomic returns "max", "min", or "" for a sum, and what is joined. That is nil for any other form.
func readAtomic(s *syntax.Assign) (name string, amount *syntax.Node) {
	if s.Op == "+=" || s.Op == "-=" {
		return "", s.Value.Tree()
	}
	if s.Op != "=" {
		return "", nil
	}
	call := s.Value.Tree()
	if call.Kind != syntax.Call || call.X.Kind != syntax.Ident || call.X.Text != "max" && call.X.Text != "min" || len(call.Args) != 2 {
		return "", nil
	}
	for i, arg := range call.Args {
		if slices.EqualFunc(arg.Tokens, s.Target.Tokens, func(a, b lexer.Token) bool { return a.Value == b.Value }) {
			return call.X.Text, call.Args[1-i]
		}
	}
	return "", nil
}

// negated keeps a 16-bit float's type, which loses nothing.
func (t *translator) negated(x operand) value {
	negative := operand{t.unary(x.at, "-", x), x.at}
	if x.typ().IsFloat() && x.typ().Bits() == 16 {
		return t.cast(x.at, x.typ(), negative)
	}
	return negative.value
}

// repeatedAxes adds those that decide for which indices a statement takes place.
func (t *translator) repeatedAxes(axes ir.Axes) ir.Axes {
	for _, loop := range t.loops {
		if loop.kind != gridAxis {
			axes = axes.Union(loop.bounds)
		}
	}
	for _, a := range axes {
		axes = axes.Union(t.boundingAxes(a))
	}
	return axes
}
