package formula

import (
	"fmt"
	"regexp"
	"strconv"
)

// maxDepth limits the nesting of a formula that is read, so that no walk over it can
// exhaust the stack.
const maxDepth = 1000

const namePattern = `[\p{L}_][\p{L}\p{M}\p{N}_.]*`

var (
	tokenPattern = regexp.MustCompile(namePattern + `|[0-9]+|[=!<>]=|&&|\|\||\S`)
	isName       = regexp.MustCompile(`^` + namePattern + `$`).MatchString
)

// Parse reads the text that String prints. It folds nothing, so the result is Equal
// to the expression that was printed.
func Parse(text string) (*Expr, error) {
	p := parser{tokens: tokenPattern.FindAllString(text, -1)}
	e, _, err := p.binary(1, 0)
	if err == nil && len(p.tokens) > 0 {
		err = unexpected(p.next(), "an operator")
	}
	if err != nil {
		return nil, fmt.Errorf("formula %.80q: %w", text, err)
	}
	return e, nil
}

// UnmarshalText reads the form that MarshalText gives.
func (e *Expr) UnmarshalText(text []byte) error {
	parsed, err := Parse(string(text))
	if err != nil {
		return err
	}
	*e = *parsed
	return nil
}

var errTooDeep = fmt.Errorf("nested more than %d deep", maxDepth)

// A parser's methods take the depth at which they read, and return the height of what they read.
type parser struct{ tokens []string }

func (p *parser) peek() string {
	if len(p.tokens) == 0 {
		return ""
	}
	return p.tokens[0]
}

func (p *parser) next() string {
	token := p.peek()
	if token != "" {
		p.tokens = p.tokens[1:]
	}
	return token
}

func unexpected(token, want string) error {
	if token == "" {
		return fmt.Errorf("ends where %s should be", want)
	}
	return fmt.Errorf("has %.20q where %s should be", token, want)
}

// binary reads operands joined by operators of at least the given precedence.
func (p *parser) binary(level, depth int) (*Expr, int, error) {
	if depth > maxDepth {
		return nil, 0, errTooDeep
	}
	x, height, err := p.operand(depth)
	for err == nil && precedence[Op(p.peek())] >= level {
		op := Op(p.next())
		y, heightY, errY := p.binary(precedence[op]+1, depth+1)
		x, height, err = &Expr{Op: op, X: x, Y: y}, max(height, heightY)+1, errY
		if height > maxDepth {
			err = errTooDeep
		}
	}
	return x, height, err
}

// enclosed reads a whole expression and the token that ends it.
func (p *parser) enclosed(end string, depth int) (*Expr, int, error) {
	e, height, err := p.binary(1, depth+1)
	if err != nil {
		return nil, 0, err
	}
	if token := p.next(); token != end {
		return nil, 0, unexpected(token, strconv.Quote(end))
	}
	return e, height, nil
}

func (p *parser) operand(depth int) (*Expr, int, error) {
	token := p.next()
	switch op := Op(token); {
	case token == "(":
		return p.enclosed(")", depth)
	case (op == CeilDiv || op == Min || op == Max) && p.peek() == "(":
		p.next()
		x, heightX, err := p.enclosed(",", depth)
		if err != nil {
			return nil, 0, err
		}
		y, heightY, err := p.enclosed(")", depth)
		return &Expr{Op: op, X: x, Y: y}, max(heightX, heightY) + 1, err
	case isName(token):
		return Name(token), 0, nil
	case op == Sub:
		token += p.next()
	}
	value, err := strconv.ParseInt(token, 10, 64)
	if err != nil {
		return nil, 0, unexpected(token, "a name or a 64-bit integer")
	}
	return Int(value), 0, nil
}
