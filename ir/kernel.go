// Package ir is the tile IR: what a kernel computes, and after the passes also how.
// It mainly serves tilec's own packages.
package ir

import (
	"slices"

	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir/elem"
)

// Kernel is one kernel with its compile-time parameters fixed and its functions inlined.
// Its body is scalar operations and nests of Grid operations, which run in order. The chooser
// makes a kernel of each nest.
type Kernel struct {
	Name   string
	Span   diag.Span
	Params []Param
	Sizes  []string // the run-time sizes that shapes use; each is an i32 of at least 0
	Args   []*Arg   // inputs, then outputs, as declared
	// Temporaries are tensors in the workspace, which no caller sees. They begin with any contents.
	Temporaries []*Arg
	Requires    []Require
	Body        *Block
	// Probed is the same kernel with its prints and asserts, if its source has any.
	Probed *Kernel
}

// Param records the value that a compile-time parameter was given.
type Param struct{ Name, Value string }

// Access says whether a kernel reads or writes an argument.
type Access string

// The kinds of access.
const (
	In    Access = "in"
	Out   Access = "out"
	InOut Access = "inout"
)

// Arg is a tensor, or without a Shape a scalar that is passed by value.
type Arg struct {
	Name   string
	Span   diag.Span
	Type   elem.Type
	Shape  []*formula.Expr
	Access Access
	// Storage is set by the passes.
	Storage *Storage
}

// IsScalar reports whether the argument is passed by value.
func (a *Arg) IsScalar() bool { return len(a.Shape) == 0 }

// Require is a condition on sizes and integer scalars that a launch must meet.
type Require struct {
	Holds *formula.Expr
	Span  diag.Span
}

// Axis stands for one tile's worth of consecutive indices. A Grid, For or Whole
// operation declares it. Two axes of one kernel may have the same name.
type Axis struct {
	Name string
	Span diag.Span
	// Fixed is the tile size where the program fixes it, else 0: a For's step, a
	// Whole's extent or max, and 1 for an axis that bounds a grid axis.
	Fixed int
	// Tile is the size that the passes gave it.
	Tile int
}

// Var is a tile that may be assigned again.
type Var struct {
	Name string
	Type elem.Type
	Axes Axes
	// Layout is set by the passes.
	Layout Layout
}

// Block is a sequence of operations. A value is visible to the rest of its block.
type Block struct{ Ops []*Op }

// Walk visits every operation in order, each before those of its body.
func (b *Block) Walk(visit func(*Op)) {
	for _, op := range b.Ops {
		visit(op)
		if op.Body != nil {
			op.Body.Walk(visit)
		}
	}
}

// Grids lists the outermost operation of each nest.
func (k *Kernel) Grids() []*Op {
	return slices.DeleteFunc(slices.Clone(k.Body.Ops), func(op *Op) bool { return op.Code != Grid })
}

// Arg finds an argument by name, or returns nil.
func (k *Kernel) Arg(name string) *Arg {
	for _, arg := range k.Args {
		if arg.Name == name {
			return arg
		}
	}
	return nil
}
