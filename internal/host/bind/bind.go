// Package bind matches a launch's arguments to a kernel's signature: it solves the sizes
// and checks types, shapes, requires and overlap. It serves tilec's own packages and is
// not a public API.
package bind

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/strided"
	"tilec/ir/elem"
	"tilec/runtime"
)

// alignedAddress stands in for the address of a tensor that is yet to be allocated.
const alignedAddress = 256

// Tensor is a view at an address.
type Tensor struct {
	strided.View
	Address uint64
}

// Given is what a caller passed, by name. Numbers holds scalars and sizes.
type Given struct {
	Tensors map[string]Tensor
	Numbers map[string]Number
}

// Layouts says how tensors lie that are not given, or must lie.
type Layouts struct{ ColumnMajor, Packed []string }

// Operand is an argument as the kernel sees it.
type Operand struct {
	strided.View
	// Word is a tensor's address, an integer scalar's value or a float scalar's bits.
	Word  int64
	Given bool
}

// Binding is one set of arguments that fits a signature.
type Binding struct {
	Signature *runtime.Signature
	Operands  []Operand // as Signature.Arguments
	// Sizes holds the sizes, and the integer scalars that were given.
	Sizes map[string]int64

	origins []origin
}

// origin names the argument that gave a size.
type origin struct{ size, argument string }

// Solve finds the sizes and checks what is given. Tensors that are not given are taken to
// be dense and aligned.
func Solve(sig *runtime.Signature, given Given, layouts Layouts) (*Binding, error) {
	b := &Binding{Signature: sig, Operands: make([]Operand, len(sig.Arguments)), Sizes: map[string]int64{}, origins: make([]origin, 0, len(sig.Sizes))}
	if err := b.takeSizes(given); err != nil {
		return nil, err
	}
	for i := range sig.Arguments {
		arg := &sig.Arguments[i]
		if err := conform(sig, arg, given); err != nil {
			return nil, err
		}
		adapt(arg, given)
		if !hasRank(arg.Name, len(arg.Shape), given) {
			return nil, CheckRank(arg.Name, arg.Span, extentsOf(arg), given)
		}
	}
	for i := range sig.Arguments {
		if err := b.take(i, given, layouts); err != nil {
			return nil, err
		}
	}
	if err := b.solveSizes(given); err != nil {
		return nil, err
	}
	if err := b.fixShapes(true, given, layouts); err != nil {
		return nil, err
	}
	// A broken requirement is the cause of any shape that it would make impossible.
	if err := b.checkRequires(); err != nil {
		return nil, err
	}
	return b, b.fixShapes(false, given, layouts)
}

func hasRank(name string, rank int, given Given) bool {
	if tensor, isTensor := given.Tensors[name]; isTensor {
		return rank > 0 && len(tensor.Shape) == rank
	}
	_, isNumber := given.Numbers[name]
	return !isNumber || rank == 0
}

// CheckRank refuses an argument that was given with another number of dimensions than it has
// extents. That comes before all else, since such an argument fixes no type, parameter or size.
func CheckRank(name string, at diag.Span, extents []string, given Given) error {
	tensor, isTensor := given.Tensors[name]
	number, isNumber := given.Numbers[name]
	switch {
	case isTensor && len(extents) == 0:
		return diag.Errorf(at, "%s is a scalar, and was given the tensor %s", name, tensor.describe()).
			Helpf("an object reads it from the device if it is built with --set %s=%s", name, abi.OnDevice)
	case isNumber && len(extents) > 0:
		return diag.Errorf(at, "%s is a tensor, and was given the number %s", name, number)
	case isTensor && len(tensor.ForRank(len(extents)).Shape) != len(extents):
		return diag.Errorf(at, "%s has shape %s, but [%s] is needed", name, strided.Format(tensor.Shape), strings.Join(extents, ", ")).
			Notef("its rank is %d, and must be %d", len(tensor.Shape), len(extents))
	}
	return nil
}

// takeSizes takes the sizes that are given outright, and refuses unknown names.
func (b *Binding) takeSizes(given Given) error {
	sig := b.Signature
	arguments, others := make([]string, 0, 16), len(given.Tensors)+len(given.Numbers)
	for _, arg := range sig.Arguments {
		arguments = append(arguments, arg.Name)
		_, isTensor := given.Tensors[arg.Name]
		if _, isNumber := given.Numbers[arg.Name]; isTensor || isNumber {
			others--
		}
	}
	if others == 0 {
		return nil
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(given.Tensors)), slices.Sorted(maps.Keys(given.Numbers))) {
		number, isNumber := given.Numbers[name]
		switch {
		case slices.Contains(arguments, name):
		case !slices.Contains(sig.Sizes, name):
			d := diag.Errorf(diag.Span{}, "%s has no argument or size %q", sig.Kernel, name).
				Notef("its arguments are %s, and its sizes %s", strings.Join(arguments, ", "), strings.Join(sig.Sizes, ", "))
			if _, isParam := sig.Params[name]; isParam {
				_ = d.Helpf("%s is a compile-time parameter: set it", name)
			}
			return d
		case !isNumber || number.IsFloat:
			return fmt.Errorf("the size %s takes an integer", name)
		default:
			b.Sizes[name] = number.Int
		}
	}
	return nil
}

func (b *Binding) take(i int, given Given, layouts Layouts) error {
	arg, operand := &b.Signature.Arguments[i], &b.Operands[i]
	tensor, isTensor := given.Tensors[arg.Name]
	number, isNumber := given.Numbers[arg.Name]
	operand.Type, operand.Given = arg.Type, isTensor || isNumber || IsAbsent(b.Signature, arg.Name)
	switch {
	case isNumber:
		word, ok := number.Word(arg.Type)
		if !ok {
			return diag.Errorf(arg.Span, "%s is %s, which cannot hold %s", arg.Name, arg.Type, number)
		}
		if operand.Word = word; !arg.Type.IsFloat() {
			b.Sizes[arg.Name] = word
		}
	case isTensor:
		if slices.Contains(layouts.Packed, arg.Name) && !tensor.Packed {
			return diag.Errorf(arg.Span, "%s must come packed, and does not", arg.Name).Helpf("preshuffle it first")
		}
		view, err := b.viewAs(arg, tensor, given)
		operand.View, operand.Word = view, int64(tensor.Address)
		return err
	}
	return nil
}

// viewAs checks all about a tensor of the right rank that does not depend on the sizes.
func (b *Binding) viewAs(arg *runtime.Argument, tensor Tensor, given Given) (strided.View, error) {
	view := tensor.View
	switch {
	case view.Type != arg.Type && !HoldsNibbles(view.Type, arg.Type):
		return view, b.typeError(arg, view, given)
	case view.Packed && arg.Written:
		return view, diag.Errorf(arg.Span, "%s is written, so it cannot be packed", arg.Name)
	case view.Type == arg.Type:
		return view, nil
	}
	nibbles, _, ok := Nibbles(view, arg.Type)
	if !ok {
		return view, diag.Errorf(arg.Span, "%s holds %s values, so it needs a contiguous dimension; its strides are %s", arg.Name, arg.Type, strided.Format(view.Strides))
	}
	return nibbles, nil
}

func (b *Binding) typeError(arg *runtime.Argument, view strided.View, given Given) error {
	d := diag.Errorf(arg.Span, "%s has type %s, but %s is needed", arg.Name, view.Type, arg.Type)
	if arg.TypeParam == "" {
		return d
	}
	for _, other := range b.Signature.Arguments {
		if tensor, ok := given.Tensors[other.Name]; ok && other.TypeParam == arg.TypeParam && tensor.Type == arg.Type {
			return d.Notef("%s is %s, the type of %s", arg.TypeParam, arg.Type, other.Name)
		}
	}
	return d.Notef("%s is set to %s", arg.TypeParam, arg.Type)
}

// HoldsNibbles reports whether a tensor of one type binds to an argument of another by its bytes.
func HoldsNibbles(tensor, argument elem.Type) bool {
	return argument.Bits() == 4 && tensor.IsInt() && tensor.Bits() >= 8
}

// NibbleDimension returns the dimension along which words would hold 4-bit elements: the last,
// wherever it could be. It is -1 if none is contiguous.
func NibbleDimension(words strided.View) int {
	inner := words.Contiguous()
	if last := len(words.Shape) - 1; last >= 0 && (words.Packed || words.Strides[last] == 1 || inner < 0 && words.Shape[last] <= 1) {
		return last
	}
	return inner
}

// Nibbles views an integer tensor's bytes as 4-bit elements, and returns the dimension that they pack along.
func Nibbles(words strided.View, t elem.Type) (strided.View, int, bool) {
	inner, perWord := NibbleDimension(words), words.Type.Bits()/4
	if inner < 0 {
		return words, 0, false
	}
	view := strided.View{Type: t, Shape: slices.Clone(words.Shape), Packed: words.Packed}
	view.Shape[inner] *= perWord
	for dim, stride := range words.Strides {
		if stride *= perWord; dim == inner {
			stride = 1
		}
		view.Strides = append(view.Strides, stride)
	}
	return view, inner, true
}

// Need refuses a binding that lacks an input, or if outputs is set, any argument.
func (b *Binding) Need(outputs bool) error {
	for i, arg := range b.Signature.Arguments {
		if !b.Operands[i].Given && (arg.Read || outputs) {
			return diag.Errorf(arg.Span, "%s needs the argument %s", b.Signature.Kernel, arg.Name)
		}
	}
	return nil
}

// Words lists each operand's Word.
func (b *Binding) Words() []int64 {
	words := make([]int64, len(b.Operands))
	for i, operand := range b.Operands {
		words[i] = operand.Word
	}
	return words
}

// Packed lists the arguments that are preshuffled.
func (b *Binding) Packed() []string {
	var names []string
	for i, arg := range b.Signature.Arguments {
		if b.Operands[i].Packed {
			names = append(names, arg.Name)
		}
	}
	return names
}
