package syntax

// Kind says what a Node is.
type Kind uint8

// The kinds of Node, with the fields that each uses.
const (
	Ident    Kind = iota // Text
	Number               // Text
	Unary                // Text X
	Binary               // X Text Y
	Property             // X.Text
	Call                 // X(Args)
	Index                // X[Args]
	Tuple                // (Args)
)

// Node is an expression with precedence applied.
type Node struct {
	Tokens Tokens
	Kind   Kind
	Text   string
	X, Y   *Node
	Args   []*Node
}

var precedence = map[string]int{
	"||": 1,
	"&&": 2,
	"==": 3, "!=": 3, "<": 3, "<=": 3, ">": 3, ">=": 3,
	"+": 4, "-": 4, "|": 4, "^": 4,
	"*": 5, "/": 5, "%": 5, "<<": 5, ">>": 5, "&": 5, "&^": 5,
}

// Tree applies Go's precedence.
func (e *Expr) Tree() *Node {
	tree, _ := climb(e.First, e.Rest, 0)
	return tree
}

// Tree returns the one expression, or else the tuple.
func (e *Exprs) Tree() *Node {
	if len(e.List) == 1 {
		return e.List[0].Tree()
	}
	return &Node{Tokens: e.Tokens, Kind: Tuple, Args: trees(e.List)}
}

// Alternatives splits a schedule's value at each "|" outside parentheses.
func (e *Expr) Alternatives() []*Node {
	var trees []*Node
	first, start := e.First, 0
	for i := 0; i <= len(e.Rest); i++ {
		if i < len(e.Rest) && e.Rest[i].Op != "|" {
			continue
		}
		tree, _ := climb(first, e.Rest[start:i], 0)
		trees = append(trees, tree)
		if i < len(e.Rest) {
			first, start = e.Rest[i].Operand, i+1
		}
	}
	return trees
}

// climb takes the terms that bind tighter than level, and returns the others.
func climb(first *Operand, rest []*Term, level int) (*Node, []*Term) {
	tree := first.Tree()
	for len(rest) > 0 && precedence[rest[0].Op] > level {
		node := &Node{Kind: Binary, Text: rest[0].Op, X: tree}
		node.Y, rest = climb(rest[0].Operand, rest[1:], precedence[node.Text])
		node.Tokens = extend(tree.Tokens, 1+len(node.Y.Tokens))
		tree = node
	}
	return tree, rest
}

// extend takes in the tokens that follow. All nodes' Tokens are slices of one array.
func extend(tokens Tokens, count int) Tokens { return tokens[:len(tokens)+count] }

// Tree returns the operand as an expression.
func (o *Operand) Tree() *Node {
	var tree *Node
	switch {
	case o.Name != "":
		tree = &Node{Tokens: o.Tokens[:1], Kind: Ident, Text: o.Name}
	case o.Number != "":
		tree = &Node{Tokens: o.Tokens[:1], Kind: Number, Text: o.Number}
	case o.Group != nil:
		tree = o.Group.Tree()
		tree.Tokens = o.Tokens[:len(o.Group.Tokens)+2]
	default:
		return &Node{Tokens: o.Tokens, Kind: Unary, Text: o.Op, X: o.Inner.Tree()}
	}
	for _, suffix := range o.Suffixes {
		tree = &Node{Tokens: extend(tree.Tokens, len(suffix.Tokens)), Kind: Call, X: tree, Args: trees(suffix.Args)}
		switch {
		case suffix.Property != "":
			tree.Kind, tree.Text = Property, suffix.Property
		case suffix.Indices != nil:
			tree.Kind, tree.Args = Index, trees(suffix.Indices)
		}
	}
	return tree
}

func trees(exprs []*Expr) []*Node {
	nodes := make([]*Node, len(exprs))
	for i, expr := range exprs {
		nodes[i] = expr.Tree()
	}
	return nodes
}

// Tree returns the name as an expression.
func (n Name) Tree() *Node { return &Node{Tokens: n.Tokens, Kind: Ident, Text: n.Text} }

// Tree returns the type as an expression.
func (t *Type) Tree() *Node {
	tree := t.Name.Tree()
	for _, property := range t.Properties {
		tree = &Node{Tokens: extend(tree.Tokens, 2), Kind: Property, Text: property.Text, X: tree}
	}
	return tree
}

// Names calls visit for each identifier in the expression, from left to right.
func (n *Node) Names(visit func(*Node)) {
	if n == nil {
		return
	}
	if n.Kind == Ident {
		visit(n)
	}
	n.X.Names(visit)
	n.Y.Names(visit)
	for _, arg := range n.Args {
		arg.Names(visit)
	}
}

// IsBreak reports whether the statement is the word break alone. It is not reserved, since no name could stand there.
func (s *Stmt) IsBreak() bool {
	return s.Assign != nil && len(s.Tokens) == 1 && s.Tokens[0].Value == "break"
}

// Blocks lists the blocks directly inside the statement.
func (s *Stmt) Blocks() []*Block {
	var blocks []*Block
	switch {
	case s.Grid != nil:
		blocks = append(blocks, s.Grid.Body)
	case s.For != nil:
		blocks = append(blocks, s.For.Body)
	case s.If != nil:
		for _, branch := range s.If.Branches {
			blocks = append(blocks, branch.Body)
		}
		if s.If.Else != nil {
			blocks = append(blocks, s.If.Else)
		}
	}
	return blocks
}
