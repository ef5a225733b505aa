package foreign

import (
	"fmt"
	"slices"

	"tilec"
	"tilec/internal/strided"
	"tilec/ir/elem"
)

// preshuffled takes dense memory [..., N / 16, K / e, 16, e] for the packed tensor [..., N, K].
// In that shape another library can hold, copy and trace it like any tensor.
func preshuffled(memory *tilec.Tensor) (*tilec.Tensor, error) {
	const rows = strided.PackedRows
	t, shape := memory.Type(), memory.Shape()
	rank, e := len(shape)-2, strided.PackedChunk(elem.Type(t))
	view := strided.View{Type: elem.Type(t), Shape: shape, Strides: memory.Strides()}
	if rank < 2 || !slices.Equal(shape[rank:], []int{rows, e}) || shape[rank-1]%strided.PackedChunks != 0 || !view.IsDense() {
		return nil, fmt.Errorf("%s is not preshuffled: that is a dense tensor [..., N / %d, K / %d, %d, %d]", memory, rows, e, rows, e)
	}
	shape[rank-2] *= rows
	shape[rank-1] *= e
	return memory.Device().WrapPreshuffled(memory.Address(), t, shape[:rank])
}

// blockExtent is a tensor's extent over that which the caller gave for the dimension.
func blockExtent(tensor *tilec.Tensor, dim int) int {
	rank := len(tensor.Shape())
	switch {
	case tensor.Strides() != nil || dim < rank-2:
		return 1
	case dim == rank-2:
		return strided.PackedRows
	}
	return strided.PackedChunk(elem.Type(tensor.Type()))
}
