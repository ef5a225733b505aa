package machine

import (
	"math"

	"tilec/runtime/emu/internal/listing"
	"tilec/runtime/emu/internal/minifloat"
	"tilec/runtime/emu/internal/simd"
)

// kind is how an instruction reads or writes an operand.
type kind int

const (
	none kind = iota
	b16
	b32
	b64
	i64 // differs from b64 in how a literal is extended
	f16
	bf16
	f32
	f64
	laneMask // a scalar with a bit for each lane
)

func (k kind) bits() int {
	switch k {
	case b16, f16, bf16:
		return 16
	case b64, i64, f64:
		return 64
	}
	return 32
}

// value reads the bits of a float.
func (k kind) value(bits uint64) float64 {
	switch k {
	case f16:
		return minifloat.F16.Decode(uint32(bits))
	case bf16:
		return float64(math.Float32frombits(uint32(bits) << 16))
	case f64:
		return math.Float64frombits(bits)
	}
	return float64(math.Float32frombits(uint32(bits)))
}

// round returns the bits of the nearest float.
func (k kind) round(x float64) uint64 {
	switch k {
	case f16:
		return uint64(minifloat.F16.Encode(x))
	case bf16:
		return uint64(minifloat.BF16.Encode(x))
	case f64, b64, i64:
		return math.Float64bits(x)
	}
	return uint64(math.Float32bits(float32(x)))
}

// register numbers the vector registers and then the scalar ones.
type register uint16

const (
	firstScalar   = 512
	scalarCount   = 136
	registerCount = firstScalar + scalarCount
	discard       = 132 // where writes to "null" go
)

func (d *decoder) operand(i int) listing.Operand {
	if i < 0 || i >= len(d.Operands) {
		d.refuse("the emulator expects more operands in %s", d.Mnemonic)
	}
	return d.Operands[i]
}

// note adds an operand's registers to a list.
func (d *decoder) note(list *[]register, o listing.Operand) {
	first := o.Register
	switch o.Class {
	case listing.Vector:
		file := &d.vectors[o.Register/256]
		*file = max(*file, o.Register%256+o.Count)
	case listing.Scalar:
		first += firstScalar
	}
	for r := range o.Count {
		*list = append(*list, register(first+r))
	}
}

func scalarOperand(first, count int) listing.Operand {
	return listing.Operand{Class: listing.Scalar, Register: first, Count: count}
}

// maskOperand is VCC or EXEC, as wide as the wave.
func (d *decoder) maskOperand(first int) listing.Operand { return scalarOperand(first, d.lanes/32) }

func (d *decoder) readsExec() { d.note(&d.in.reads, d.maskOperand(listing.Exec)) }

// registers returns the first register of an operand that must be a run of at least count.
func (d *decoder) registers(list *[]register, o listing.Operand, class listing.Class, count int) int {
	if o.Class != class || o.Count < count {
		d.refuse("the emulator expects other operands in %s", d.Mnemonic)
	}
	d.note(list, o)
	return o.Register
}

func (d *decoder) vectorIn(i, count int) int {
	return d.registers(&d.in.reads, d.operand(i), listing.Vector, count)
}

func (d *decoder) vectorOut(i, count int) int {
	return d.registers(&d.in.writes, d.operand(i), listing.Vector, count)
}

// constant returns the bits that a constant has as an operand of some kind.
func constant(o listing.Operand, k kind) uint64 {
	switch {
	case o.Class == listing.Float:
		return k.round(o.Value)
	case o.Class == listing.Literal && k == f64 && o.Bits>>32 == 0:
		return o.Bits << 32
	case o.Class == listing.Literal && k == i64:
		return uint64(int32(o.Bits))
	}
	return o.Bits
}

// scalarIn reads a scalar register, a pair or a constant.
func (d *decoder) scalarIn(o listing.Operand, k kind) func(*wave) uint64 {
	if o.Class == listing.Vector {
		d.refuse("the emulator expects a scalar operand in %s", d.Mnemonic)
	}
	d.note(&d.in.reads, o)
	r := o.Register
	switch o.Count {
	case 0:
		bits := constant(o, k)
		if k.bits() < 64 && k != laneMask {
			bits = uint64(uint32(bits))
		}
		return func(*wave) uint64 { return bits }
	case 1:
		return func(w *wave) uint64 { return uint64(w.s[r]) }
	}
	return func(w *wave) uint64 { return w.pair(r) }
}

// scalarOut writes a scalar register or a pair.
func (d *decoder) scalarOut(o listing.Operand) func(*wave, uint64) {
	r := discard
	if o.Class != listing.Null {
		r = d.registers(&d.in.writes, o, listing.Scalar, 1)
	}
	if o.Count == 2 {
		return func(w *wave, x uint64) { w.setPair(r, x) }
	}
	return func(w *wave, x uint64) { w.s[r] = uint32(x) }
}

// source gives a word for every lane. The caller must not change them.
type source func(*wave) *vec

// wordIn reads one word of any operand, without its modifiers. A scalar is spread
// over the temporary numbered slot.
func (d *decoder) wordIn(o listing.Operand, k kind, word, slot int) source {
	r := o.Register + word
	if o.Count == 0 {
		bits := new(vec)
		simd.Splat(bits, uint32(constant(o, k)>>(32*word)))
		return func(*wave) *vec { return bits }
	}
	if word >= o.Count {
		d.refuse("the emulator expects a wider operand in %s", d.Mnemonic)
	}
	d.note(&d.in.reads, listing.Operand{Class: o.Class, Register: r, Count: 1})
	if o.Class == listing.Vector {
		return func(w *wave) *vec { return &w.v[r] }
	}
	return func(w *wave) *vec {
		simd.Splat(&w.temp[slot], w.s[r])
		return &w.temp[slot]
	}
}

// field shifts each word down, and then clears and flips bits.
func (s source) field(slot int, shift uint, keep, flip uint32) source {
	if shift == 0 && keep == math.MaxUint32 && flip == 0 {
		return s
	}
	field := &simd.Field{Down: uint32(shift), Keep: keep, Flip: flip}
	return func(w *wave) *vec {
		simd.Extract(&w.temp[slot], s(w), field)
		return &w.temp[slot]
	}
}

// through applies a function to each word.
func (s source) through(slot int, f func(uint32) uint32) source {
	return func(w *wave) *vec {
		from, to := s(w), &w.temp[slot]
		for i, x := range from[:w.lanes] {
			to[i&63] = f(x)
		}
		return to
	}
}

// signed takes a value of some bits out of each word, and applies abs and neg to it.
func (s source) signed(slot int, shift uint, bits int, abs, neg bool) source {
	sign := uint32(1) << (bits - 1)
	keep, flip := sign|(sign-1), uint32(0)
	if abs {
		keep &^= sign
	}
	if neg {
		flip = sign
	}
	return s.field(slot, shift, keep, flip)
}

func bit[T uint32 | uint64 | uint](set bool) T {
	if set {
		return 1
	}
	return 0
}

func signExtend(x uint64, bits int) int64 { return int64(x<<((64-bits)&63)) >> ((64 - bits) & 63) }

func ones(bits int) uint64 { return 1<<bits - 1 }
