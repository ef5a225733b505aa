package syntax

// Decl is a declaration at the top of a file.
type Decl struct {
	Import   *Import   `parser:"( 'import' @@"`
	Func     *Func     `parser:"| 'fn' @@"`
	Kernel   *Kernel   `parser:"| 'kernel' @@"`
	Schedule *Schedule `parser:"| 'schedule' @@ ) ';'"`
}

// Name is an identifier.
type Name struct {
	Tokens Tokens
	Text   string `parser:"@Ident"`
}

// Import names a file whose functions this one uses.
type Import struct {
	Tokens Tokens
	Quoted string `parser:"@String"`
}

// Func is an inlined function, with a body or a single expression.
type Func struct {
	Name    Name         `parser:"@@"`
	Params  []*FuncParam `parser:"'(' (@@ (',' @@)*)? ')'"`
	Results []*Type      `parser:"('->' ('(' @@ (',' @@)* ')' | @@))?"`
	Body    *Block       `parser:"( @@"`
	Value   *Expr        `parser:"| '=' @@ )"`
}

// FuncParam is a function's parameter.
type FuncParam struct {
	Name Name  `parser:"@@"`
	Type *Type `parser:"(':' @@)?"`
}

// Kernel is a kernel's declaration.
type Kernel struct {
	Name    Name     `parser:"@@"`
	Params  []*Param `parser:"('<' @@ (',' @@)* '>')?"`
	Inputs  []*Arg   `parser:"'(' (@@ (',' @@)*)? ')'"`
	Outputs []*Arg   `parser:"('->' '(' (@@ (',' @@)*)? ')')?"`
	Body    *Block   `parser:"@@"`
}

// Param is a compile-time parameter.
type Param struct {
	Name    Name     `parser:"@@"`
	Default *Operand `parser:"('=' @@)?"`
}

// Arg is a kernel's argument.
type Arg struct {
	Tokens   Tokens
	InOut    bool    `parser:"@'inout'?"`
	Name     Name    `parser:"@@"`
	Optional bool    `parser:"@'?'? ':'"`
	Type     *Type   `parser:"@@"`
	Shape    []*Expr `parser:"('[' @@ (',' @@)* ']')?"`
}

// Type is an element type: a name, or a property such as T.acc.
type Type struct {
	Tokens     Tokens
	Name       Name   `parser:"@@"`
	Properties []Name `parser:"('.' @@)*"`
}

// Block is statements in braces.
type Block struct {
	Stmts []*Stmt `parser:"'{' (@@ ';')* '}'"`
}

// Stmt is a statement.
type Stmt struct {
	Tokens  Tokens
	Grid    *Grid   `parser:"  'grid' @@"`
	For     *For    `parser:"| 'for' @@"`
	Axis    *Axis   `parser:"| 'axis' @@"`
	Let     *Let    `parser:"| 'let' @@"`
	Var     *Var    `parser:"| 'var' @@"`
	If      *If     `parser:"| 'if' @@"`
	Require *Expr   `parser:"| 'require' @@"`
	Return  *Exprs  `parser:"| 'return' @@"`
	Atomic  *Assign `parser:"| 'atomic' @@"`
	Launch  *Launch `parser:"| (?= Ident '<' Ident '=') @@"`
	Assign  *Assign `parser:"| @@"`
}

// Range declares an axis over First, or over First .. Second.
type Range struct {
	Tokens Tokens
	Name   Name  `parser:"@@ 'in'"`
	First  *Expr `parser:"@@"`
	Second *Expr `parser:"('..' @@)?"`
}

// Grid is the parallel loop nest.
type Grid struct {
	Ranges []*Range `parser:"@@ (',' @@)*"`
	Body   *Block   `parser:"@@"`
}

// For is a sequential loop.
type For struct {
	Range *Range `parser:"@@"`
	Step  *Expr  `parser:"('step' @@)?"`
	Body  *Block `parser:"@@"`
}

// Axis declares an axis whose indices are all at hand together.
type Axis struct {
	Range *Range `parser:"@@"`
	Max   *Expr  `parser:"('max' @@)?"`
}

// Let binds a name, or one to each of several values.
type Let struct {
	Names  []Name  `parser:"@@ (',' @@)*"`
	Type   *Type   `parser:"(':' @@)?"`
	Atomic *Assign `parser:"'=' ( 'atomic' @@"`
	Value  *Expr   `parser:"    | @@ )"`
}

// Var declares a tile that may be assigned again, or outside the grids a temporary tensor.
type Var struct {
	Name  Name    `parser:"@@"`
	Type  *Type   `parser:"(':' @@"`
	Axes  []*Expr `parser:"     ('[' (@@ (',' @@)*)? ']')? )?"`
	Value *Expr   `parser:"('=' @@)?"`
}

// Launch calls a kernel with some of its parameters set. Without any, it is parsed as an Assign.
type Launch struct {
	Name   Name     `parser:"@@"`
	Params []*Param `parser:"'<' @@ (',' @@)* '>'"`
	Args   []*Expr  `parser:"'(' (@@ (',' @@)*)? ')'"`
}

// If picks code at compile time, or masks it at run time.
type If struct {
	Branches []*Branch `parser:"@@ ((?= 'else' 'if') 'else' 'if' @@)*"`
	Else     *Block    `parser:"('else' @@)?"`
}

// Branch is one condition of an If and its code.
type Branch struct {
	Cond *Expr  `parser:"@@"`
	Body *Block `parser:"@@"`
}

// Assign is an assignment or a store, or without an Op a call.
type Assign struct {
	Target *Expr  `parser:"@@"`
	Op     string `parser:"( @('=' | '+=' | '-=' | '*=' | '/=' | '%=' | '&=' | '|=' | '^=' | '<<=' | '>>=' | '&^=')"`
	Value  *Expr  `parser:"  @@ )?"`
}

// Expr is operands and the operators between them. Tree applies precedence.
type Expr struct {
	Tokens Tokens
	First  *Operand `parser:"@@"`
	Rest   []*Term  `parser:"@@*"`
}

// Exprs is one expression, or several that make a tuple.
type Exprs struct {
	Tokens Tokens
	List   []*Expr `parser:"@@ (',' @@)*"`
}

// Term is a binary operator and the operand after it.
type Term struct {
	Op      string   `parser:"@('*' | '+' | '-' | '/' | '%' | '==' | '!=' | '<' | '<=' | '>' | '>=' | '&&' | '||' | '&' | '|' | '^' | '<<' | '>>' | '&^')"`
	Operand *Operand `parser:"@@"`
}

// Operand is an expression without a binary operator.
type Operand struct {
	Tokens   Tokens
	Name     string    `parser:"( @Ident"`
	Number   string    `parser:"| @Number"`
	Group    *Exprs    `parser:"| '(' @@ ')'"`
	Op       string    `parser:"| @('-' | '+' | '!' | '^')"`
	Inner    *Operand  `parser:"  @@ )"`
	Suffixes []*Suffix `parser:"@@*"`
}

// Suffix is a call, a list of subscripts or a property.
type Suffix struct {
	Tokens   Tokens
	Args     []*Expr `parser:"  '(' (@@ (',' @@)*)? ')'"`
	Indices  []*Expr `parser:"| '[' @@ (',' @@)* ']'"`
	Property string  `parser:"| '.' @Ident"`
}

// Schedule is a schedule's declaration.
type Schedule struct {
	Name     Name       `parser:"@@"`
	Kernel   Name       `parser:"'of' @@"`
	Targets  []Name     `parser:"('for' (@@ (',' @@)* | '(' @@ (',' @@)* ')'))?"`
	When     *Expr      `parser:"('when' @@)?"`
	Settings []*Setting `parser:"'{' (@@ ';')* '}'"`
}

// Setting gives a schedule's key its alternatives.
type Setting struct {
	Key   Name   `parser:"@@ '='"`
	Value *Value `parser:"@@"`
}

// Value is lists in parentheses, or single values, with "|" between the alternatives.
type Value struct {
	Tokens Tokens
	Lists  []*List `parser:"  @@ ('|' @@)*"`
	Single *Expr   `parser:"| @@"`
}

// List is (m, n) or (m: 128, n: 64 | 128).
type List struct {
	Tokens  Tokens
	Entries []*Entry `parser:"'(' (@@ (',' @@)*)? ')'"`
}

// Entry is one item of a List.
type Entry struct {
	Name  Name  `parser:"@@"`
	Value *Expr `parser:"(':' @@)?"`
}
