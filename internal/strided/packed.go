package strided

import "tilec/ir/elem"

// PackedVersion is the version of the preshuffled layout. For a tensor [..., N, K] with e
// elements in 16 bytes, N is padded with zeros to a multiple of 16 and K to Kp, a multiple
// of 4e. Element (n, k) lies at ((n/16)*(Kp/e) + k/e)*16*e + (n%16)*e + k%e, and the
// leading dimensions are dense.
const PackedVersion = 1

// A block of the layout has PackedRows rows of one chunk, and a row has whole runs of PackedChunks.
const (
	PackedRows   = 16
	PackedChunks = 4
)

// Preshuffled returns the packed view of a shape of two or more dimensions.
func Preshuffled(t elem.Type, shape []int) View { return View{Type: t, Shape: shape, Packed: true} }

// PackedChunk is the number of elements in 16 bytes.
func PackedChunk(t elem.Type) int { return 128 / t.Bits() }

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// padded returns N, and N and K as they are padded.
func (v View) padded() (n, paddedN, paddedK int) {
	n, k := v.Shape[len(v.Shape)-2], v.Shape[len(v.Shape)-1]
	return n, roundUp(n, PackedRows), roundUp(k, PackedChunks*PackedChunk(v.Type))
}

func (v View) packedCount() int {
	rows, _ := v.Rows()
	n, paddedN, paddedK := v.padded()
	return rows / n * paddedN * paddedK
}

func (v View) packedRowStart(row int) int {
	n, paddedN, paddedK := v.padded()
	matrix, row := row/n, row%n
	return (matrix*paddedN+row-row%PackedRows)*paddedK + row%PackedRows*PackedChunk(v.Type)
}
