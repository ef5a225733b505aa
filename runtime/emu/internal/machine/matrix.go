package machine

import (
	"math"
	"regexp"
	"strconv"
	"strings"

	"tilec/runtime/emu/internal/listing"
	"tilec/runtime/emu/internal/simd"
)

// matrixSpace is the working space of a matrix instruction.
type matrixSpace struct {
	a, b, unordered [32]simd.Plane
	sums            [16]vec
}

var matrixName = regexp.MustCompile(`^v_(mfma|mfma_scale|wmma)_(f32|i32|f64|f16|bf16)_(16x16|32x32)x(\d+)_?([a-z]\w+?)(_1k)?$`)

// matrixOp is D = A*B + C on a square tile.
type matrixOp struct {
	a, b   matrixInput
	c      []source
	d      int
	result string
}

func (d *decoder) matrix() step {
	match := matrixName.FindStringSubmatch(d.name)
	if match == nil {
		return nil
	}
	unit, inputs := match[1], match[5]
	width, _ := strconv.Atoi(match[3][:2])
	depth, _ := strconv.Atoi(match[4])
	op := &matrixOp{result: match[2]}
	if inputs == "f64" {
		return d.doubleMatrix(width)
	}
	if !d.matrixInputs(op, inputs, width, depth) {
		return nil
	}
	count := d.operand(0).Count
	if unit != "wmma" && count != width*width/64 {
		return nil // it has several blocks
	}
	op.d = d.vectorOut(0, count)
	for r := range count {
		c, k := d.operand(3), map[string]kind{"f16": f16, "bf16": bf16}[op.result]
		op.c = append(op.c, d.wordIn(c, k, r*min(c.Count, 1), 0))
	}
	switch {
	case unit == "wmma":
		return d.wmma(op)
	case inputs == "f8f6f4":
		return d.scaledMatrix(op, unit == "mfma_scale")
	}
	return op.mfma(inputs == "f32")
}

func (d *decoder) matrixInputs(op *matrixOp, inputs string, width, depth int) bool {
	names, signs := strings.Split(inputs+"_"+inputs, "_"), uint(0)
	if strings.HasPrefix(inputs, "iu") {
		signs = d.bits("neg_lo", 0)
	}
	if inputs == "f8f6f4" {
		formats := [8]string{"fp8", "bf8", "fp6", "bf6", "fp4"}
		names = []string{formats[d.number("cbsz", 0)&7], formats[d.number("blgp", 0)&7]}
	}
	for i, m := range []*matrixInput{&op.a, &op.b} {
		e, ok := d.element(names[i], signs>>i&1 == 1)
		*m = matrixInput{element: e, width: width, depth: depth, groups: d.lanes / width}
		if d.arch.generation == 11 {
			m.groups = 1
		}
		if !ok || depth%m.groups != 0 || m.perLane() > 32 || m.perLane()*e.bits%32 != 0 {
			return false
		}
		// A run is at most 64 bits on gfx12; 8-bit floats have 16 in one on gfx950.
		m.run, m.registers = m.perLane(), m.perLane()*e.bits/32
		if d.arch.generation == 12 {
			m.run = min(m.run, 64/e.bits)
		} else if e.bits == 8 {
			m.run = min(m.run, 16)
		}
		m.register = d.vectorIn(1+i, m.registers)
	}
	return true
}

// firstRow is the row that a result register holds in its first lanes. Each further
// group of lanes holds the row four later.
func firstRow(register, width int) int { return register/4*(256/width) + register%4 }

// mfma sums the products in f32 and then adds C, but for f32 inputs, which the hardware
// chains onto C. Sums of 8-bit integers are exact in f32 at these depths.
func (op *matrixOp) mfma(chained bool) step {
	add := simd.Add
	if op.result == "i32" {
		add = simd.AddInteger
	}
	width, depth := op.a.width, op.a.depth
	return func(w *wave) {
		a, b := op.a.planes(w, &w.matrix.a), op.b.planes(w, &w.matrix.b)
		sums := w.matrix.sums[:len(op.c)]
		for r, c := range op.c {
			if rows := a[firstRow(r, width):]; chained {
				simd.Product(&sums[r], c(w), rows, b, width, depth)
			} else {
				simd.Product(&sums[r], &zeros, rows, b, width, depth)
				add(&sums[r], &sums[r], c(w))
			}
		}
		copy(w.v[op.d:], sums)
	}
}

// scaledMatrix multiplies each 32 of K by the scales that a group of lanes holds for them.
func (d *decoder) scaledMatrix(op *matrixOp, scaled bool) step {
	var scales [2]source
	low, high := d.bits("op_sel", 0), d.bits("op_sel_hi", 7)
	for i := range scales {
		if scaled {
			scales[i] = d.wordIn(d.operand(4+i), b32, 0, 1+i).field(1+i, 8*(low>>i&1+2*(high>>i&1)), 0xff, 0)
		} else {
			scales[i] = d.wordIn(listing.Operand{Class: listing.Integer, Bits: 127}, b32, 0, 1+i)
		}
	}
	const block = 32
	width := op.a.width
	return func(w *wave) {
		a, b := op.a.ordered(w, &w.matrix.a), op.b.ordered(w, &w.matrix.b)
		var left, right [64]float64
		scaleA, scaleB := scales[0](w), scales[1](w)
		for lane := range left {
			left[lane], right[lane] = powerOfTwo(uint8(scaleA[lane])), powerOfTwo(uint8(scaleB[lane]))
		}
		for r, c := range op.c {
			var totals [64]float64
			part, row := &w.matrix.sums[r], firstRow(r, width)
			for group := 0; group < 64; group += width {
				simd.Product(part, &zeros, a[group*block+row:], b[group*block:], width, block)
				for first := 0; first < 64; first += width {
					scale := left[group+row+first/width*4]
					for column, sum := range part[first : first+width] {
						totals[first+column] += float64(math.Float32frombits(sum)) * scale * right[group+column]
					}
				}
			}
			for lane, addend := range c(w) {
				part[lane] = math.Float32bits(float32(totals[lane] + float64(math.Float32frombits(addend))))
			}
		}
		copy(w.v[op.d:], w.matrix.sums[:len(op.c)])
	}
}

// doubleMatrix is the one f64 instruction with a single block, 16x16x4.
func (d *decoder) doubleMatrix(width int) step {
	if width != 16 {
		return nil
	}
	a, b, to := d.vectorIn(1, 2), d.vectorIn(2, 2), d.vectorOut(0, 8)
	var c [8]source
	for r := range c {
		if o := d.operand(3); o.Count == 0 {
			c[r] = d.wordIn(o, f64, r%2, 0)
		} else {
			c[r] = d.wordIn(o, f64, r, 0)
		}
	}
	value := func(low, high *vec, lane int) float64 { return f64.value(uint64(low[lane]) | uint64(high[lane])<<32) }
	return func(w *wave) {
		sums := w.matrix.sums[:8]
		for r := 0; r < 8; r += 2 {
			for lane := range 64 {
				sum := value(c[r](w), c[r+1](w), lane)
				for k := 0; k < 64; k += 16 {
					sum = math.FMA(value(&w.v[a], &w.v[a+1], k+2*r+lane/16), value(&w.v[b], &w.v[b+1], k+lane%16), sum)
				}
				sums[r][lane], sums[r+1][lane] = uint32(f64.round(sum)), uint32(f64.round(sum)>>32)
			}
		}
		copy(w.v[to:], sums)
	}
}
