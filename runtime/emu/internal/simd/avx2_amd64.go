//go:build !purego

package simd

import "golang.org/x/sys/cpu"

func init() {
	// Every processor with these two has F16C as well.
	if !cpu.X86.HasAVX2 || !cpu.X86.HasFMA {
		return
	}
	FMA, Add, Mul, AddInteger, Splat = fmaAVX2, addAVX2, mulAVX2, addIntegerAVX2, splatAVX2
	Sum, And, Or, Xor, ShiftLeft, ShiftRight = sumAVX2, andAVX2, orAVX2, xorAVX2, shiftLeftAVX2, shiftRightAVX2
	Product, ToRegisters, FromRegisters, Extract, Flush = productAVX2, toRegistersAVX2, fromRegistersAVX2, fieldAVX2, flushAVX2
	Halves, Bytes, SignedBytes = halvesAVX2, bytesAVX2, signedBytesAVX2
}

func productAVX2(d, seed *Vec, a, b []float32, width, depth int) {
	_, _ = a[(depth-1)*width+(64/width-1)*4], b[depth*width-1]
	if width == 16 {
		product16AVX2(d, seed, &a[0], &b[0], depth)
	} else {
		product32AVX2(d, seed, &a[0], &b[0], depth)
	}
}

func fmaAVX2(d, a, b, c *Vec)
func addAVX2(d, a, b *Vec)
func mulAVX2(d, a, b *Vec)
func addIntegerAVX2(d, a, b *Vec)
func sumAVX2(d, a, b *Vec)
func andAVX2(d, a, b *Vec)
func orAVX2(d, a, b *Vec)
func xorAVX2(d, a, b *Vec)
func shiftLeftAVX2(d, a, b *Vec)
func shiftRightAVX2(d, a, b *Vec)
func fieldAVX2(d, from *Vec, f *Field)
func flushAVX2(d *Vec, least uint32)
func fromRegistersAVX2(rows *Rows, from *[4]Vec)
func splatAVX2(d *Vec, x uint32)
func product16AVX2(d, seed *Vec, a, b *float32, depth int)
func product32AVX2(d, seed *Vec, a, b *float32, depth int)
func toRegistersAVX2(d *[4]Vec, rows *Rows)
func halvesAVX2(d *[2]Plane, from *Vec)
func bytesAVX2(d *[4]Plane, from *Vec, format *ByteFormat)
func signedBytesAVX2(d *[4]Plane, from *Vec)
