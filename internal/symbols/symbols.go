// Package symbols says what each name in a source file stands for. Package dsl finds that out,
// and the language server shows it. It is not a public API.
package symbols

import "tilec/internal/diag"

// Build indexes a file, as far as its mistakes allow. Package dsl sets it, since a function
// of its own would have to stay for ever.
var Build func(name string, text []byte, resolve Resolver) Index

// Resolver finds the file that `import "path"` means in the file named from.
type Resolver func(from, path string) (name string, text []byte, err error)

// Kind says what declared a name.
type Kind int

// The kinds of Symbol.
const (
	Builtin Kind = iota
	File
	Function
	FunctionParam
	Kernel
	Param
	Input
	Output
	InOut
	Size
	Axis
	Let
	Var
)

// Symbol is what a name stands for.
type Symbol struct {
	Kind        Kind
	Name        string
	At          diag.Span // of the name in its declaration; no place for a Builtin
	Declaration string    // as written, without a body or a computed value
	Comment     string
	// Values has each different one that the checker met; a function's parameter may have one for each call.
	Values []Value
	// Assumed lists the parameters without a default that Values may depend on, as "D = 64".
	Assumed []string
}

// Value is a type with axes or a shape, such as "f32[m, n]", or else what is known at compile time, such as "128" or "f16".
type Value struct {
	Text       string
	IsConstant bool
}

// Use is one occurrence of a name. A declaration is one too.
type Use struct {
	At      diag.Span
	Symbol  *Symbol
	Results []Value // of the call or the subscripts that follow the name
}

// Index holds the uses in one file.
type Index []Use

// Find returns the use that holds a character, or else the one that ends just before it.
func (x Index) Find(line, column int) (found Use, ok bool) {
	for _, use := range x {
		if use.At.Line != line || column < use.At.Column {
			continue
		}
		if end := use.At.Column + use.At.Width; column < end {
			return use, true
		} else if column == end {
			found, ok = use, true
		}
	}
	return found, ok
}
