package dsl

import (
	"fmt"
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/internal/symbols"
	"tilec/ir"
	"tilec/ir/elem"
)

// This file has what the translator tells an indexer.

// isIndexing is false within a called kernel, which is indexed by itself, in its own names.
func (t *translator) isIndexing() bool { return t.index != nil && len(t.callers) == 0 }

func (t *translator) indexDeclaration(name syntax.Name, v value) {
	if !t.isIndexing() || v == nil {
		return
	}
	if symbol := t.index.declared[t.span(name.Tokens)]; symbol != nil {
		t.index.values[symbol], symbol.Assumed = append(t.index.values[symbol], v), t.index.assumed
	}
}

// nameSpan leaves out the parentheses that an identifier's node may have.
func (t *translator) nameSpan(n *syntax.Node) diag.Span {
	i := 0
	for n.Tokens[i].Value == "(" {
		i++
	}
	return t.span(n.Tokens[i : i+1])
}

// indexName follows lookup.
func (t *translator) indexName(n *syntax.Node) {
	if !t.isIndexing() {
		return
	}
	x, at := t.index, t.nameSpan(n)
	for s := t.scope; s != nil; s = s.parent {
		b, ok := s.names[n.Text]
		if !ok {
			continue
		}
		if _, isSize := b.value.(size); isSize && x.declared[b.at] == nil {
			x.declared[b.at] = &symbols.Symbol{Kind: symbols.Size, Name: n.Text, At: at, Declaration: n.Text + ": i32"}
		}
		x.use(at, x.declared[b.at])
		return
	}
	if fn := t.scope.module.funcs[n.Text]; fn != nil {
		x.use(at, x.declared[fn.module.source.Span(fn.decl.Name.Tokens)])
		return
	}
	x.use(at, symbols.LookupBuiltin(n.Text))
}

// indexExpr gives the result of a call or a load to the name that it begins with.
func (t *translator) indexExpr(n *syntax.Node, v value) {
	if !t.isIndexing() {
		return
	}
	if n.Kind == syntax.Ident {
		t.indexName(n)
	}
	if n.Kind != syntax.Call && n.Kind != syntax.Index {
		return
	}
	head := n.X
	if n.Kind == syntax.Call && head.Kind == syntax.Index && (slices.Contains(alongAxis, head.X.Text) || head.X.Text == "print") {
		head = head.X // no name of the program's hides these
		t.index.use(t.nameSpan(head), symbols.LookupBuiltin(head.Text))
	}
	if head.Kind == syntax.Ident {
		at := t.nameSpan(head)
		t.index.results[at] = append(t.index.results[at], v)
	}
}

func (t *translator) indexKernelCall(call *kernelCall, callee *Kernel) {
	if !t.isIndexing() || callee == nil {
		return
	}
	t.index.use(t.span(call.at[:1]), t.index.declared[callee.Span])
	for _, set := range call.params {
		if param := callee.param(set.Name.Text); param != nil {
			t.index.use(t.span(set.Name.Tokens), t.index.declared[param.Span])
		}
	}
}

// summarize describes the first few values that differ.
func summarize(values []value) (summaries []symbols.Value) {
	const most = 6
	for _, v := range values {
		if summary := summaryOf(v); summary.Text != "" && !slices.Contains(summaries, summary) && len(summaries) < most {
			summaries = append(summaries, summary)
		}
	}
	return summaries
}

// summaryOf gives no text for what is unknown or absent.
func summaryOf(v value) symbols.Value {
	tile := func(typ elem.Type, axes ir.Axes) symbols.Value {
		return symbols.Value{Text: typ.String() + strings.TrimPrefix(axisList(axes), "[]")}
	}
	switch v := v.(type) {
	case int64, float64, bool, elem.Type, builtin:
		return symbols.Value{Text: fmt.Sprint(v), IsConstant: true}
	case *function:
		return symbols.Value{Text: v.decl.Name.Text, IsConstant: true}
	case *ir.Op:
		if v != nil {
			return tile(v.Type, v.Axes)
		}
	case *variable:
		return tile(v.Type, v.Axes)
	case *axis:
		return tile(elem.I32, ir.Axes{v.Axis})
	case size:
		return tile(elem.I32, nil)
	case *ir.Arg:
		if v.IsScalar() {
			return tile(v.Type, nil)
		}
		if !slices.Contains(v.Shape, nil) {
			return symbols.Value{Text: describeTensor(v)}
		}
	case *tuple:
		var members []string
		for _, member := range v.members {
			members = append(members, summaryOf(member.value).Text)
		}
		return symbols.Value{Text: "(" + strings.Join(members, ", ") + ")"}
	}
	return symbols.Value{}
}
