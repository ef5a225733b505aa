package syntax

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"tilec/internal/diag"
)

var (
	// Keywords lists the reserved words.
	Keywords = strings.Fields("atomic axis else fn for grid if import in inout kernel let require return schedule var")

	definition = lexer.MustSimple([]lexer.SimpleRule{
		{Name: "space", Pattern: `[ \t]+`},
		{Name: "Ident", Pattern: `[\pL_][\pL\pM\pN_]*`},
		{Name: "Newline", Pattern: `\n`},
		{Name: "Comment", Pattern: `//[^\n]*|/\*(?s:.*?)\*/`},
		{Name: "Unclosed", Pattern: `/\*(?s:.*)`},
		{Name: "Number", Pattern: `0[xX][[:xdigit:]_]*(?:(?:\.[[:xdigit:]_]*)?[pP][+-]?)?\w*|(?:\d[\d_]*(?:\.\d[\d_]*)?|\.\d[\d_]*)(?:[eE][+-]\d)?\w*`},
		{Name: "Punct", Pattern: `->|\.\.|&&|\|\||(?:<<|>>|&\^|[-+*/%&|^<>=!])=?|[()\[\]{},.:;?]`},
		{Name: "String", Pattern: `"[^"\n]*"`},
		{Name: "Stray", Pattern: `.`},
		{Name: "Keyword", Pattern: `.`}, // never matched: scan gives this type to reserved words
	})

	identToken    = definition.Symbols()["Ident"]
	newlineToken  = definition.Symbols()["Newline"]
	commentToken  = definition.Symbols()["Comment"]
	unclosedToken = definition.Symbols()["Unclosed"]
	numberToken   = definition.Symbols()["Number"]
	punctToken    = definition.Symbols()["Punct"]
	stringToken   = definition.Symbols()["String"]
	strayToken    = definition.Symbols()["Stray"]
	keywordToken  = definition.Symbols()["Keyword"]
)

// scan returns every token, comments and line ends included, and last the end of the file.
func (s *Source) scan() (Tokens, *diag.Diagnostic) {
	stream, err := definition.LexString(s.Name, s.text)
	var tokens Tokens
	for err == nil {
		var token lexer.Token
		if token, err = stream.Next(); err != nil {
			break
		}
		switch last := len(tokens) - 1; {
		case token.EOF():
			return append(tokens, token), nil
		case len(tokens) == maxTokens:
			return nil, diag.Errorf(diag.Span{}, "%s has more than %d names, numbers, symbols and line ends", s.Name, maxTokens)
		case token.Type == unclosedToken:
			token.Value = "/*"
			return nil, diag.Errorf(s.Span(Tokens{token}), "this comment is never closed")
		case token.Type == strayToken && (token.Value == "\x00" || !utf8.ValidString(token.Value)):
			at := s.Span(Tokens{token})
			at.Text = "" // a terminal could not show it
			return nil, diag.Errorf(at, "this file is not UTF-8 text: it has the byte 0x%02X here", token.Value[0]).
				Helpf("save it as UTF-8, or as UTF-16 with a byte order mark")
		case token.Type == identToken && slices.Contains(Keywords, token.Value):
			token.Type = keywordToken
		case token.Value == "." && last >= 0 && tokens[last].Type == numberToken && touch(tokens[last], token):
			// The pattern leaves the point of "1." alone, or it would take one from "1..N".
			tokens[last].Value += "."
			continue
		}
		tokens = append(tokens, token)
	}
	return nil, diag.Errorf(diag.Span{}, "%v", err)
}

func touch(left, right lexer.Token) bool { return left.Pos.Offset+len(left.Value) == right.Pos.Offset }

func is(token lexer.Token, values ...string) bool { return slices.Contains(values, token.Value) }

func endsOperand(token lexer.Token) bool {
	return token.Type == identToken || token.Type == numberToken || token.Type == stringToken || is(token, ")", "]")
}

// significant drops comments and trailing commas, and ends each statement with exactly
// one ";": where Go would, unless what follows can only continue it, and before "}".
func significant(raw Tokens) Tokens {
	var out Tokens
	var lineEnd *lexer.Token
	for _, token := range raw {
		if token.Type == newlineToken || token.Type == commentToken {
			if lineEnd == nil && strings.Contains(token.Value, "\n") {
				lineEnd = &token
			}
			continue
		}
		if last := len(out) - 1; last >= 0 {
			open := endsOperand(out[last]) || is(out[last], "}", "return")
			switch {
			case open && lineEnd != nil && !is(token, ")", "]", "{", "->", "else"):
				out = append(out, lexer.Token{Type: newlineToken, Value: ";", Pos: lineEnd.Pos})
			case open && (token.EOF() || is(token, "}")):
				out = append(out, lexer.Token{Type: punctToken, Value: ";", Pos: token.Pos})
			case is(out[last], ",") && is(token, ")", "]", ">") && last > 0 && endsOperand(out[last-1]):
				out = out[:last]
			}
		}
		lineEnd = nil
		if !is(token, ";") || len(out) > 0 && !is(out[len(out)-1], ";", "{") {
			out = append(out, token)
		}
	}
	return out
}

// checkNesting bounds the parser's recursion: brackets and runs of unary operators.
func (s *Source) checkNesting(tokens Tokens) *diag.Diagnostic {
	outer := []int{}
	depth, run := 0, 0
	for i, token := range tokens {
		switch {
		case is(token, "-", "+", "!", "^"):
			run++
		case is(token, "(", "[", "{"):
			outer = append(outer, depth)
			depth, run = depth+run+1, 0
		case is(token, ")", "]", "}") && len(outer) > 0:
			depth, run, outer = outer[len(outer)-1], 0, outer[:len(outer)-1]
		default:
			run = 0
		}
		if depth+run > maxNesting {
			return diag.Errorf(s.Span(tokens[i:i+1]), "this is nested more than %d deep", maxNesting)
		}
	}
	return nil
}
