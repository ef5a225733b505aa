package bind

import (
	"cmp"
	"fmt"
	"slices"

	"tilec/internal/strided"
	"tilec/runtime"
)

// Mentions reports whether a size enters the shape of a tensor that is given.
func Mentions(sig *runtime.Signature, given Given, size string) bool {
	return slices.ContainsFunc(sig.Arguments, func(arg runtime.Argument) bool {
		_, isGiven := given.Tensors[arg.Name]
		return isGiven && slices.Contains(namesIn(arg.Shape...), size)
	})
}

// Resized returns the binding that the like of these arguments would have at another value of one size.
func (b *Binding) Resized(size string, value int64, layouts Layouts) (*Binding, error) {
	sizes := map[string]int64{}
	given := Given{Tensors: map[string]Tensor{}, Numbers: map[string]Number{}}
	for name, known := range b.Sizes {
		if name == size {
			known = value
		}
		sizes[name], given.Numbers[name] = known, Number{Int: known}
	}
	for i, arg := range b.Signature.Arguments {
		operand := b.Operands[i]
		if arg.IsScalar() || !operand.Given {
			continue
		}
		shape := make([]int, len(arg.Shape))
		for dim, extent := range arg.Shape {
			length, _ := extent.Eval(sizes) // b has every name in a shape
			shape[dim] = int(length)
		}
		view, err := reshaped(operand.View, shape)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", arg.Name, err)
		}
		given.Tensors[arg.Name] = Tensor{View: view, Address: uint64(operand.Word)}
	}
	return Solve(b.Signature, given, layouts)
}

// reshaped keeps the order of a view's dimensions, and its strides as far out as the first extent that changes.
func reshaped(view strided.View, shape []int) (strided.View, error) {
	if _, err := strided.New(view.Type, shape, nil); err != nil {
		return view, err
	}
	if view.Packed {
		return strided.Preshuffled(view.Type, shape), nil
	}
	var outward []int
	for dim := range slices.Backward(shape) {
		outward = append(outward, dim)
	}
	slices.SortStableFunc(outward, func(x, y int) int { return cmp.Compare(view.Strides[x], view.Strides[y]) })
	strides, next, changed := slices.Clone(view.Strides), 0, false
	for _, dim := range outward {
		if changed {
			strides[dim] = next
		}
		if strides[dim] == 0 { // it is broadcast
			continue
		}
		changed = changed || shape[dim] != view.Shape[dim]
		next = strides[dim] * max(shape[dim], 1)
		if view.Type.Bits() == 4 {
			next += next % 2
		}
	}
	return strided.View{Type: view.Type, Shape: shape, Strides: strides}, nil
}
