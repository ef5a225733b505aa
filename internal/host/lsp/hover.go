package lsp

import (
	"slices"
	"strings"

	"tilec/internal/symbols"
)

// roles says what a declaration's text does not.
var roles = map[symbols.Kind]string{
	symbols.Param:         "A compile-time parameter.",
	symbols.Input:         "An input.",
	symbols.Output:        "An output.",
	symbols.InOut:         "A tensor that is read and written.",
	symbols.Size:          "A size, which a launch solves from the shapes.",
	symbols.Axis:          "An axis.",
	symbols.FunctionParam: "A function's parameter.",
}

// keywords has the kinds whose type and axes are shown in place of their declaration, and how that begins.
var keywords = map[symbols.Kind]string{symbols.Let: "let ", symbols.Var: "var ", symbols.FunctionParam: ""}

// describe writes the Markdown for a name.
func describe(use symbols.Use) string {
	symbol := use.Symbol
	code, sentences := []string{symbol.Declaration}, []string{roles[symbol.Kind]}
	keyword, isInferred := keywords[symbol.Kind]
	switch {
	case isInferred && symbol.Values != nil:
		code = nil
		for _, v := range symbol.Values {
			code = append(code, keyword+symbol.Name+map[bool]string{true: " = ", false: ": "}[v.IsConstant]+v.Text)
		}
	case isInferred:
		sentences = append(sentences, "Its axes are not known here: no kernel of this file reaches it with its default parameters, or there is a mistake on the way.")
	case symbol.Kind == symbols.Axis:
		sentences = append(sentences, "As a value it is `i32["+symbol.Name+"]`.")
	case symbol.Kind == symbols.File:
		sentences = append(sentences, "`"+symbol.Name+"`")
	case symbol.Values != nil && !strings.HasSuffix(symbol.Declaration, " "+symbol.Values[0].Text):
		sentences = append(sentences, "By default it is "+alternatives(symbol.Values)+".")
	}
	if use.Results != nil {
		sentences = append(sentences, "Here it gives "+alternatives(use.Results)+".")
	}
	if symbol.Assumed != nil && symbol.Kind != symbols.Axis {
		sentences = append(sentences, "This assumes `"+strings.Join(symbol.Assumed, ", ")+"`.")
	}
	paragraphs := []string{"```tile\n" + strings.Join(code, "\n") + "\n```", symbol.Comment, strings.TrimSpace(strings.Join(sentences, " "))}
	return strings.Join(slices.DeleteFunc(paragraphs, func(text string) bool { return text == "" }), "\n\n")
}

func alternatives(values []symbols.Value) string {
	var texts []string
	for _, v := range values {
		texts = append(texts, "`"+v.Text+"`")
	}
	return strings.Join(texts, " or ")
}
