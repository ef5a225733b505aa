package syntax

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"sync"

	"github.com/alecthomas/participle/v2"
	"github.com/alecthomas/participle/v2/lexer"

	"tilec/internal/diag"
)

// The grammar needs no backtracking, so an error lies at the first token that cannot fit.
func newParser[G any]() *participle.Parser[G] {
	return participle.MustBuild[G](participle.Lexer(definition), participle.UseLookahead(0))
}

var (
	declParser  = sync.OnceValue(newParser[Decl])
	valueParser = sync.OnceValue(newParser[Value])
)

// Parse returns the file's declarations, and the first mistake in each that has one.
func (s *Source) Parse() ([]*Decl, []*diag.Diagnostic) {
	raw, mistake := s.scan()
	if mistake != nil {
		return nil, []*diag.Diagnostic{mistake}
	}
	var decls []*Decl
	var mistakes []*diag.Diagnostic
	for tokens := significant(raw); !tokens[0].EOF() && len(mistakes) < MaxMistakes; {
		end := 1
		for !tokens[end].EOF() && !startsDecl(tokens, end) {
			end++
		}
		if decl, mistake := parse(s, declParser(), tokens[:end+1], "kernel, schedule, fn or import"); mistake != nil {
			mistakes = append(mistakes, mistake)
		} else {
			decls = append(decls, decl)
		}
		tokens = tokens[end:]
	}
	return decls, mistakes
}

// MaxMistakes is how many mistakes one run reports.
const MaxMistakes = 20

func startsDecl(tokens Tokens, i int) bool {
	return is(tokens[i], "kernel", "schedule", "fn", "import") &&
		(is(tokens[i-1], ";") || tokens[i].Pos.Column == 1) && !is(tokens[i+1], ":", "=", ",")
}

// ParseValue reads the whole source as the value of a schedule's key.
func (s *Source) ParseValue() (*Value, *diag.Diagnostic) {
	raw, mistake := s.scan()
	if mistake != nil {
		return nil, mistake
	}
	tokens := significant(raw)
	if last := len(tokens) - 2; last >= 0 && is(tokens[last], ";") {
		tokens = slices.Delete(tokens, last, last+1)
	}
	return parse(s, valueParser(), tokens, "a value")
}

// replay feeds the parser all tokens but the last, which stands for the end.
type replay Tokens

func (r *replay) Next() (lexer.Token, error) {
	token := (*r)[0]
	if len(*r) == 1 {
		return lexer.EOFToken(token.Pos), nil
	}
	*r = (*r)[1:]
	return token, nil
}

// parse reads the tokens as one G, which what describes.
func parse[G any](s *Source, parser *participle.Parser[G], tokens Tokens, what string) (*G, *diag.Diagnostic) {
	if mistake := s.checkNesting(tokens); mistake != nil {
		return nil, mistake
	}
	stream := replay(tokens)
	peeker, err := lexer.Upgrade(&stream)
	if err != nil {
		return nil, diag.Errorf(s.Span(tokens[:1]), "%v", err)
	}
	tree, err := parser.ParseFromLexer(peeker)
	if err == nil {
		return tree, nil
	}
	var unexpected *participle.UnexpectedTokenError
	if !errors.As(err, &unexpected) {
		return nil, diag.Errorf(s.Span(tokens[:1]), "%v", err)
	}
	return nil, s.explain(tokens, unexpected, what)
}

// wanted finds the first symbol of the grammar that participle says was to follow.
var wanted = regexp.MustCompile(`\(expected \(*("[^"]+"|<\w+>|\w+)`)

var phrases = map[string]string{
	`";"`: "the end of the line", "<ident>": "a name", "Name": "a name", "Type": "a type", "Block": `"{"`,
	"Expr": "a value", "Exprs": "a value", "Operand": "a value", "Value": "a value", "Assign": "a store", "List": `"("`,
	"Branch": "a condition", "Import": "a file's name in quotes", "Arg": "an argument",
}

func phrase(symbol string) string {
	switch {
	case phrases[symbol] != "":
		return phrases[symbol]
	case symbol == `"atomic"`: // which only begins one kind of a let's value
		return "a value"
	case symbol[0] == '"':
		return symbol
	}
	return "a name" // with which all other productions begin
}

func (s *Source) explain(tokens Tokens, err *participle.UnexpectedTokenError, want string) *diag.Diagnostic {
	at := max(0, slices.Index(tokens, err.Unexpected))
	if err.Unexpected.EOF() {
		at = len(tokens) - 1
	}
	found, span := tokens[at], s.Span(tokens[at:at+1])
	if match := wanted.FindStringSubmatch(err.Message()); match != nil {
		want = phrase(match[1])
	} else if at > 0 {
		want = "nothing more"
	}
	opener := unclosed(tokens[:at])
	switch {
	case found.Type == strayToken && is(found, `"`):
		return diag.Errorf(span, "this quotation mark is never closed")
	case found.Type == strayToken:
		return diag.Errorf(span, "the character %q has no meaning here", found.Value)
	case at == len(tokens)-1 && opener != nil:
		return diag.Errorf(s.Span(opener), "this %q is never closed", opener[0].Value)
	}
	mistake := diag.Errorf(span, "expected %s, found %s", want, describe(tokens[at:]))
	switch {
	case found.Type == keywordToken && want == "a name":
		return mistake.Notef("%s is a reserved word", found.Value)
	case found.Type == newlineToken && opener != nil && !is(opener[0], "{"):
		return mistake.Helpf("close the %q of line %d, or end this line with a comma or an operator", opener[0].Value, opener[0].Pos.Line)
	case found.Type == identToken && at > 0 && tokens[at-1].Type == identToken && at > 1 && is(tokens[at-2], ";", "{"):
		mistake.Span = s.Span(tokens[at-1 : at])
		mistake.Message = tokens[at-1].Value + " does not begin a statement"
		mistake.Help = Suggest(tokens[at-1].Value, Keywords)
	case at == 0 || is(tokens[at-1], ";") && opener == nil:
		mistake.Help = Suggest(found.Value, Keywords)
	}
	return mistake
}

// describe names the first of the tokens.
func describe(tokens Tokens) string {
	switch token := tokens[0]; {
	case token.Type == newlineToken:
		return "the end of the line"
	case len(tokens) > 1 && token.Pos == tokens[1].Pos: // a ";" that significant put there
		return describe(tokens[1:])
	case token.EOF():
		return "the end of the text"
	default:
		return strconv.Quote(token.Value)
	}
}

// unclosed returns the innermost bracket that is still open after the tokens, or nil.
func unclosed(tokens Tokens) Tokens {
	depth := 0
	for i, token := range slices.Backward(tokens) {
		switch {
		case is(token, ")", "]", "}"):
			depth++
		case is(token, "(", "[", "{"):
			if depth--; depth < 0 {
				return tokens[i : i+1]
			}
		}
	}
	return nil
}
