package syntax

import (
	"slices"
	"strings"

	"tilec/internal/symbols"
)

// Outline lists the names that a declaration introduces, at any depth. Sizes are not among them: only the checker can tell one.
func (s *Source) Outline(decl *Decl) []*symbols.Symbol {
	o := &outline{source: s}
	switch {
	case decl.Func != nil:
		o.function(decl.Func)
	case decl.Kernel != nil:
		o.kernel(decl.Kernel)
	}
	return o.symbols
}

type outline struct {
	source  *Source
	symbols []*symbols.Symbol
}

func (o *outline) add(kind symbols.Kind, name Name, declaration string) *symbols.Symbol {
	symbol := &symbols.Symbol{Kind: kind, Name: name.Text, At: o.source.Span(name.Tokens), Declaration: declaration}
	o.symbols = append(o.symbols, symbol)
	return symbol
}

// commentAbove returns the text of the // lines that stand just above a line.
func (s *Source) commentAbove(line int) string {
	var lines []string
	for _, text := range slices.Backward(s.lines[:line-1]) {
		comment, isComment := strings.CutPrefix(strings.TrimSpace(text), "//")
		if !isComment {
			break
		}
		lines = append(lines, strings.TrimSpace(comment))
	}
	slices.Reverse(lines)
	return strings.Join(lines, "\n")
}

func withType(text string, t *Type) string {
	if t == nil {
		return text
	}
	return text + ": " + Text(t.Tokens)
}

func (o *outline) function(fn *Func) {
	var params, results []string
	for _, param := range fn.Params {
		params = append(params, o.add(symbols.FunctionParam, param.Name, withType(param.Name.Text, param.Type)).Declaration)
	}
	for _, result := range fn.Results {
		results = append(results, Text(result.Tokens))
	}
	head := "fn " + fn.Name.Text + "(" + strings.Join(params, ", ") + ")"
	if len(results) == 1 {
		head += " -> " + results[0]
	} else if len(results) > 1 {
		head += " -> (" + strings.Join(results, ", ") + ")"
	}
	symbol := o.add(symbols.Function, fn.Name, head)
	symbol.Comment = o.source.commentAbove(symbol.At.Line)
	if fn.Body != nil {
		o.block(fn.Body)
	}
}

// kernel leaves the kernel's own Declaration to the checker, which has its signature.
func (o *outline) kernel(k *Kernel) {
	symbol := o.add(symbols.Kernel, k.Name, "")
	symbol.Comment = o.source.commentAbove(symbol.At.Line)
	for _, param := range k.Params {
		text := param.Name.Text
		if param.Default != nil {
			text += " = " + Text(param.Default.Tokens)
		}
		o.add(symbols.Param, param.Name, text)
	}
	for i, arg := range slices.Concat(k.Inputs, k.Outputs) {
		kind := symbols.Input
		if arg.InOut {
			kind = symbols.InOut
		} else if i >= len(k.Inputs) {
			kind = symbols.Output
		}
		o.add(kind, arg.Name, Text(arg.Tokens))
	}
	o.block(k.Body)
}

func (o *outline) block(b *Block) {
	for _, s := range b.Stmts {
		switch {
		case s.Grid != nil:
			for _, r := range s.Grid.Ranges {
				o.add(symbols.Axis, r.Name, "grid "+Text(r.Tokens))
			}
		case s.For != nil:
			text := "for " + Text(s.For.Range.Tokens)
			if s.For.Step != nil {
				text += " step " + Text(s.For.Step.Tokens)
			}
			o.add(symbols.Axis, s.For.Range.Name, text)
		case s.Axis != nil:
			o.add(symbols.Axis, s.Axis.Range.Name, Text(s.Tokens))
		case s.Let != nil:
			for _, name := range s.Let.Names {
				o.add(symbols.Let, name, withType("let "+name.Text, s.Let.Type))
			}
		case s.Var != nil:
			head := s.Tokens
			if s.Var.Value != nil {
				head = head[:len(head)-len(s.Var.Value.Tokens)-len("=")]
			}
			o.add(symbols.Var, s.Var.Name, Text(head))
		}
		for _, inner := range s.Blocks() {
			o.block(inner)
		}
	}
}
