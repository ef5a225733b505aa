package syntax

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/alecthomas/participle/v2/lexer"

	"tilec/internal/diag"
)

const indentation = "    "

// Format lays out a source whose syntax is right. It sets indentation, spaces and blank
// lines and gives each statement a line, but within a statement keeps the author's breaks.
func (s *Source) Format() (string, []*diag.Diagnostic) {
	if _, mistakes := s.Parse(); len(mistakes) > 0 {
		return "", mistakes
	}
	raw, _ := s.scan()
	var p printer
	for _, tokens := range breakLines(raw) {
		p.print(tokens)
	}
	return render(p.lines), nil
}

// breakLines sorts the tokens into lines. An empty one is a blank line.
func breakLines(raw Tokens) []Tokens {
	var lines []Tokens
	var previous lexer.Token // the last one placed
	newlines, ended := 0, false
	for _, token := range raw {
		switch {
		case token.EOF():
			return lines
		case token.Type == newlineToken:
			newlines++
			continue
		case is(token, ";"):
			ended = true
			continue
		}
		isComment := token.Type == commentToken
		joins := previous.Type != commentToken && (is(token, "{", "else", "->") || is(token, "}") && is(previous, "{"))
		breaks := newlines > 0 || !isComment && (ended || is(token, "}"))
		last := len(lines) - 1
		switch {
		case last < 0 || breaks && !joins:
			if last >= 0 && newlines > 1 && !is(previous, "{", "(", "[") && !is(token, "}", ")", "]") {
				lines = append(lines, nil)
			}
			lines, ended = append(lines, Tokens{token}), false
		case is(previous, ",") && is(token, ")", "]", ">"):
			lines[last][len(lines[last])-1] = token
		default:
			lines[last] = append(lines[last], token)
		}
		previous, newlines, ended = token, 0, is(token, "{") || ended && isComment
	}
	return lines
}

// line is laid out but not yet aligned. If it has a label, which is a schedule's key or
// an argument's name, the rest lines up with that of its neighbours.
type line struct {
	indent               int
	label, code, comment string
}

// bracket is an open bracket, with the indentation that closes it.
type bracket struct {
	symbol string
	indent int
}

// role is how a token takes spaces.
type role uint8

const (
	spaced  role = iota // a keyword, a binary operator or a separator
	operand             // the end of one
	prefix              // it clings to what follows
)

type printer struct {
	lines []line
	open  []bracket
	decl  string      // the keyword of the declaration being printed
	last  lexer.Token // comments aside
	role  role        // of last
	// atCallee says that last is a name that begins a statement, which no comparison can follow.
	atCallee, atStatement bool
	apart                 bool // a declaration with a body has just ended
}

func (p *printer) print(tokens Tokens) {
	if len(tokens) == 0 || p.apart {
		p.lines, p.apart = append(p.lines, line{}), false
		if len(tokens) == 0 {
			return
		}
	}
	l := line{indent: p.indent(tokens[0])}
	p.atStatement = p.innermost().symbol == "{" && l.indent == p.innermost().indent+1
	if last := len(tokens) - 1; last > 0 && tokens[last].Type == commentToken {
		l.comment, tokens = commentText(tokens[last]), tokens[:last]
	}
	if p.role == operand {
		p.role = spaced
	}
	var code strings.Builder
	label := p.labelLength(tokens)
	for i, token := range tokens {
		if i > 0 && i == label {
			l.label = code.String()
			code.Reset()
		} else if i > 0 && (token.Type == commentToken || tokens[i-1].Type == commentToken && !is(token, ",", ")", "]") || p.needsSpace(token)) {
			code.WriteByte(' ')
		}
		code.WriteString(commentText(token))
		if token.Type != commentToken {
			p.advance(token, l.indent)
		}
	}
	l.code = code.String()
	p.lines = append(p.lines, l)
}

func commentText(token lexer.Token) string { return strings.TrimRight(token.Value, " \t\r") }

func (p *printer) innermost() bracket {
	if len(p.open) == 0 {
		return bracket{"{", -1}
	}
	return p.open[len(p.open)-1]
}

func (p *printer) closes(token lexer.Token) bool {
	return is(token, ")", "]", "}") || is(token, ">") && p.innermost().symbol == "<"
}

func (p *printer) opensParams(token lexer.Token) bool {
	return is(token, "<") && p.decl == "kernel" && (len(p.open) == 0 || p.atCallee)
}

func (p *printer) indent(first lexer.Token) int {
	inner := p.innermost()
	if p.closes(first) {
		return inner.indent
	}
	continues := p.last.Value != "" && !endsOperand(p.last) && !is(p.last, "}", "{")
	if inner.symbol == "{" && continues {
		return inner.indent + 2
	}
	return inner.indent + 1
}

// labelLength counts the tokens of a line's label, if it has one.
func (p *printer) labelLength(tokens Tokens) int {
	if len(p.open) != 1 {
		return 0
	}
	if p.decl == "schedule" && p.innermost().symbol == "{" && len(tokens) > 1 && is(tokens[1], "=") {
		return 1
	}
	colon := slices.IndexFunc(tokens, func(token lexer.Token) bool { return is(token, ":") })
	if p.innermost().symbol == "(" && (colon == 1 || colon == 2 && (is(tokens[0], "inout") || is(tokens[1], "?"))) && !p.closes(tokens[0]) {
		return colon + 1
	}
	return 0
}

func (p *printer) needsSpace(token lexer.Token) bool {
	switch {
	case is(token, "}"):
		return false
	case is(token, "."):
		return p.last.Type == numberToken // or it would join the number
	case p.role == prefix, is(token, ",", ":", "?"), p.closes(token), p.opensParams(token):
		return false
	}
	return p.role != operand || !is(token, "(", "[")
}

func (p *printer) advance(token lexer.Token, indent int) {
	before := p.role
	switch p.role = spaced; {
	case is(token, "{"):
		p.open = append(p.open, bracket{"{", p.innermost().indent + 1})
	case is(token, "(", "[") || p.opensParams(token):
		p.open, p.role = append(p.open, bracket{token.Value, indent}), prefix
	case p.closes(token):
		p.open, p.role = p.open[:len(p.open)-1], operand
		p.apart = len(p.open) == 0 && is(token, "}")
	case is(token, "."), is(token, "-", "+", "!", "^") && before != operand:
		p.role = prefix
	case is(token, "kernel", "schedule", "fn", "import"):
		p.decl = token.Value
	case endsOperand(token) && before != operand: // a name after an operand is a word such as step
		p.role = operand
	}
	p.last, p.atCallee, p.atStatement = token, p.atStatement && token.Type == identToken, false
}

func render(lines []line) string {
	align(lines, func(l *line) *string { return &l.label }, func(l *line) bool { return l.label != "" })
	for i := range lines {
		l := &lines[i]
		l.code = strings.TrimRight(l.label+l.code, " ")
	}
	align(lines, func(l *line) *string { return &l.code }, func(l *line) bool { return l.comment != "" })
	var out strings.Builder
	for _, l := range lines {
		if l.code != "" {
			out.WriteString(strings.Repeat(indentation, l.indent) + l.code + l.comment)
		}
		out.WriteByte('\n')
	}
	return out.String()
}

// align pads a cell to one width, and a space more, in each run of lines that take part.
func align(lines []line, cell func(*line) *string, takesPart func(*line) bool) {
	const widest = 100 // a longer cell does not push its neighbours
	for start := 0; start < len(lines); start++ {
		end, width := start, 0
		for ; end < len(lines) && takesPart(&lines[end]) && lines[end].indent == lines[start].indent; end++ {
			if w := utf8.RuneCountInString(*cell(&lines[end])); w <= widest {
				width = max(width, w)
			}
		}
		for i := start; i < end; i++ {
			text := cell(&lines[i])
			*text += strings.Repeat(" ", 1+max(0, width-utf8.RuneCountInString(*text)))
		}
		start = max(start, end-1)
	}
}
