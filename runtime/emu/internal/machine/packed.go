package machine

import (
	"math"
	"strings"

	"tilec/runtime/emu/internal/minifloat"
)

// packed decodes the instructions that work on both halves of a word or of a pair.
func (d *decoder) packed() step {
	if strings.HasPrefix(d.name, "v_fma_mix") {
		return d.mixedFMA()
	}
	if d.name == "v_pk_mov_b32" {
		return d.packedMove()
	}
	name, ok := strings.CutPrefix(d.name, "v_pk_")
	op, known := vectorOps["v_"+name]
	if !ok || !known {
		return nil
	}
	d.readsExec()
	low := d.halfSources(op, d.bits("op_sel", 0), d.bits("neg_lo", 0))
	high := d.halfSources(op, d.bits("op_sel_hi", 7), d.bits("neg_hi", 0))
	run, double := d.withOutputModifiers(op), op.dst.bits() == 32
	r := d.vectorOut(0, op.dst.bits()/16)
	return func(w *wave) {
		first, second, lanes := &w.temp[spareSlot], &w.temp[spareSlot+1], w.exec()
		x := low.frame(w)
		x.dst = first
		run(w, x)
		x = high.frame(w)
		x.dst = second
		run(w, x)
		if double {
			w.merge(&w.v[r+1], second, lanes)
		} else {
			for i := range first {
				first[i] = first[i]&0xffff | second[i]<<16
			}
		}
		w.merge(&w.v[r], first, lanes)
	}
}

// halfSources reads the half of each source that a bit of selects names.
func (d *decoder) halfSources(op vop, selects, negates uint) *sources {
	s := &sources{}
	for i, k := range op.src {
		o, word := d.sourceOperand(op, i), 0
		if k.bits() == 32 {
			word = int(selects >> i & 1)
		}
		o.Neg = negates>>i&1 == 1
		s.src[i] = d.modified(d.wordIn(o, k, word, i), o, k, i, selects)
	}
	return s
}

func (d *decoder) packedMove() step {
	d.readsExec()
	selects := int(d.bits("op_sel", 0))
	d.flag("op_sel_hi")
	low, high := d.wordIn(d.operand(1), b32, selects&1, 0), d.wordIn(d.operand(2), b32, selects>>1&1, 1)
	r := d.vectorOut(0, 2)
	return func(w *wave) {
		w.temp[spareSlot] = *high(w)
		w.merge(&w.v[r], low(w), w.exec())
		w.merge(&w.v[r+1], &w.temp[spareSlot], w.exec())
	}
}

// mixedFMA is an f32 FMA in which each source, and the result, may be half a word of f16.
func (d *decoder) mixedFMA() step {
	d.readsExec()
	op, s := vectorOps["v_fma_f32"], &sources{}
	selects, narrow := d.bits("op_sel", 0), d.bits("op_sel_hi", 0)
	for i := range op.src {
		o := d.operand(1 + i)
		if narrow>>i&1 == 0 {
			s.src[i] = d.modified(d.wordIn(o, f32, 0, i), o, f32, i, 0)
			continue
		}
		values := minifloat.F16.Values()
		s.src[i] = d.modified(d.wordIn(o, f16, 0, i), o, f16, i, selects).through(i, func(x uint32) uint32 {
			return math.Float32bits(values[x])
		})
	}
	run := d.withOutputModifiers(op)
	if d.name == "v_fma_mix_f32" {
		return d.vectorResult(op, s, (*wave).exec, run, false)
	}
	convert := vectorOps["v_cvt_f16_f32"].keepingHigh()
	return d.vectorResult(convert, s, (*wave).exec, func(w *wave, x *frame) {
		run(w, x)
		x.src[0] = x.dst
		convert.run(x)
	}, d.name == "v_fma_mixhi_f16")
}
