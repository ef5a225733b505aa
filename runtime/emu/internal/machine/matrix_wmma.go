package machine

import (
	"math"

	"tilec/runtime/emu/internal/simd"
)

// wmma is the matrix instruction of a wave of 32.
func (d *decoder) wmma(op *matrixOp) step {
	accumulate, narrow := d.wmmaAccumulation(op.result), op.result == "f16" || op.result == "bf16"
	gfx11, upper := d.arch.generation == 11, int(d.bits("op_sel", 0)>>2)
	if d.lanes != 32 || len(op.c) != 8>>bit[uint](narrow && !gfx11) {
		d.refuse("the emulator has WMMA for waves of 32 only")
	}
	// place says where a row of the result lies.
	place := func(row int) (register, lane, shift int) {
		switch {
		case gfx11:
			return row / 2, row % 2 * 16, 16 * upper
		case narrow:
			return row % 8 / 2, row / 8 * 16, row % 2 * 16
		}
		return row % 8, row / 8 * 16, 0
	}
	add := simd.Add
	if op.result == "i32" {
		add = simd.AddInteger
	}
	field := uint32(math.MaxUint32) >> (16 * bit[uint](narrow))
	return func(w *wave) {
		if gfx11 && w.watch != nil {
			w.watch.halvesAgree(&op.a, &op.b)
		}
		a, b := op.a.ordered(w, &w.matrix.a), op.b.ordered(w, &w.matrix.b)
		sums, results := w.matrix.sums[:4], w.matrix.sums[4:4+len(op.c)]
		for r := range sums {
			simd.Product(&sums[r], &zeros, a[r:], b, 16, op.a.depth)
		}
		for r, c := range op.c {
			results[r] = *c(w)
		}
		for row := range 16 {
			register, lane, shift := place(row)
			words := results[register][lane : lane+16]
			if accumulate == nil {
				copy(words, sums[row%4][row/4*16:])
				continue
			}
			for column, sum := range sums[row%4][row/4*16:][:16] {
				old := words[column]
				words[column] = old&^(field<<shift) | accumulate(math.Float32frombits(sum), old>>shift&field)<<shift
			}
		}
		if accumulate == nil {
			for r, c := range op.c {
				add(&results[r], &results[r], c(w))
			}
		}
		copy(w.v[op.d:], results)
	}
}

// wmmaAccumulation is nil for a plain sum of whole words.
func (d *decoder) wmmaAccumulation(result string) func(sum float32, c uint32) uint32 {
	switch {
	case result == "i32" && d.flag("clamp"):
		return func(sum float32, c uint32) uint32 { return integer{32, true}.saturate(int64(sum) + int64(int32(c))) }
	case result == "i32", result == "f32":
		return nil
	}
	k := wideKinds[result]
	return func(sum float32, c uint32) uint32 { return uint32(k.round(float64(sum) + k.value(uint64(c)))) }
}
