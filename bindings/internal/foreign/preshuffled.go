package foreign

import (
	"fmt"
	"slices"

	"tilec"
	"tilec/internal/strided"
	"tilec/ir/elem"
)

// The Packed layout is made of blocks of 16 rows by 16 bytes, and its rows of whole runs of 4 blocks.
const blockRows, blockBits, blocksInRun = 16, 128, 4

// preshuffled takes dense memory [..., N / 16, K / e, 16, e] for the packed tensor [..., N, K].
// In that shape another library can hold, copy and trace it like any tensor.
func preshuffled(memory *tilec.Tensor) (*tilec.Tensor, error) {
	t, shape := memory.Type(), memory.Shape()
	rank, e := len(shape)-2, blockBits/t.Bits()
	view := strided.View{Type: elem.Type(t), Shape: shape, Strides: memory.Strides()}
	if rank < 2 || !slices.Equal(shape[rank:], []int{blockRows, e}) || shape[rank-1]%blocksInRun != 0 || !view.IsDense() {
		return nil, fmt.Errorf("%s is not preshuffled: that is a dense tensor [..., N / %d, K / %d, %d, %d]", memory, blockRows, e, blockRows, e)
	}
	shape[rank-2] *= blockRows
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
		return blockRows
	}
	return blockBits / tensor.Type().Bits()
}
