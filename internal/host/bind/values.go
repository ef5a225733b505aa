package bind

import (
	"tilec/internal/abi"
	"tilec/runtime"
)

// Names holds what package abi calls each argument's word and strides, since spelling them out takes a launch too long.
type Names []struct {
	word    string
	strides []string
}

// NamesOf spells out the names for a signature.
func NamesOf(sig *runtime.Signature) Names {
	names := make(Names, len(sig.Arguments))
	for i, arg := range sig.Arguments {
		if names[i].word = arg.Name; !arg.IsScalar() {
			names[i].word = abi.Address(arg.Name)
		}
		for dim := range arg.Shape {
			names[i].strides = append(names[i].strides, abi.Stride(arg.Name, dim))
		}
	}
	return names
}

// Values returns what is known of the launch, under the names of package abi.
func (b *Binding) Values() map[string]int64 {
	values := map[string]int64{}
	b.PutValues(values, NamesOf(b.Signature))
	return values
}

// PutValues adds the Values to a map.
func (b *Binding) PutValues(values map[string]int64, names Names) {
	for name, size := range b.Sizes {
		values[name] = size
	}
	for i := range b.Operands {
		operand := &b.Operands[i]
		if operand.Given || !b.Signature.Arguments[i].IsScalar() {
			values[names[i].word] = operand.Word
		}
		for dim, stride := range operand.Strides {
			values[names[i].strides[dim]] = int64(stride)
		}
	}
}
