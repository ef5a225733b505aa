package bind

import (
	"tilec/internal/strided"
	"tilec/ir/elem"
	"tilec/runtime"
)

// adapt views a tensor that is stored as checkpoints have it in the way that its argument is declared.
func adapt(arg *runtime.Argument, given Given) {
	tensor, isTensor := given.Tensors[arg.Name]
	if !isTensor || tensor.Type == arg.Type && len(tensor.Shape) == len(arg.Shape) {
		return
	}
	// e8m0 scales are kept as bytes. A tensor without a type is one whose caller asks which it needs.
	if tensor.Type == elem.U8 && arg.Type == elem.F8E8M0 || tensor.Type == elem.None {
		tensor.Type = arg.Type
	}
	given.Tensors[arg.Name] = tensor.ForRank(len(arg.Shape))
}

// ForRank returns the tensor as an argument of that rank sees it. A vector may come as a column
// or a row, as checkpoints keep their scales: [N, 1] and [1, N] are [N]. All else stays as it is.
func (t Tensor) ForRank(rank int) Tensor {
	if rank != 1 || len(t.Shape) < 2 || t.Packed {
		return t
	}
	length, stride := 1, 1
	for dim, extent := range t.Shape {
		if extent == 1 {
			continue
		}
		if length != 1 {
			return t
		}
		length, stride = extent, t.Strides[dim]
	}
	t.Shape, t.Strides = []int{length}, []int{stride}
	return t
}

// describe gives only the shape of a tensor without a type.
func (t Tensor) describe() string {
	if t.Type == elem.None {
		return strided.Format(t.Shape)
	}
	return t.String()
}
