package machine

import (
	"math"
	"unsafe"

	"tilec/runtime/emu/internal/minifloat"
	"tilec/runtime/emu/internal/simd"
)

// element is a type of matrix input.
type element struct {
	bits int
	// decode fills a plane for each element that a lane's registers hold.
	decode func(to []simd.Plane, from []vec)
}

// flat views planes as one run of numbers.
func flat(planes []simd.Plane) []float32 { return unsafe.Slice(&planes[0][0], 64*len(planes)) }

func bitsOf(plane *simd.Plane) *vec { return (*vec)(unsafe.Pointer(plane)) }

// tabulated decodes elements of any width, even across registers, through a table.
func tabulated(bits int, values []float32) element {
	mask := uint64(len(values) - 1)
	return element{bits, func(to []simd.Plane, from []vec) {
		for i := range to {
			shift, low, high := i*bits%32, &from[i*bits/32], &from[((i+1)*bits-1)/32]
			for lane := range to[i] {
				to[i][lane] = values[(uint64(low[lane])|uint64(high[lane])<<32)>>(shift&31)&mask]
			}
		}
	}}
}

// bytewise decodes with a function for the four bytes of a register.
func bytewise(decode func(*[4]simd.Plane, *vec)) element {
	return element{8, func(to []simd.Plane, from []vec) {
		for r := range from {
			decode((*[4]simd.Plane)(to[4*r:]), &from[r])
		}
	}}
}

var byteFormats = map[*minifloat.Format]*simd.ByteFormat{
	minifloat.E4M3:     simd.NewByteFormat(4, 7, 0x7f, 0x7f),
	minifloat.E4M3FNUZ: simd.NewByteFormat(4, 8, 0xff, 0x80),
	minifloat.E5M2FNUZ: simd.NewByteFormat(5, 16, 0xff, 0x80),
}

func floatElement(f *minifloat.Format) element {
	if format := byteFormats[f]; format != nil && simd.Bytes != nil {
		return bytewise(func(to *[4]simd.Plane, from *vec) { simd.Bytes(to, from, format) })
	}
	if f == minifloat.F16 && simd.Halves != nil {
		return element{16, func(to []simd.Plane, from []vec) {
			for r := range from {
				simd.Halves((*[2]simd.Plane)(to[2*r:]), &from[r])
			}
		}}
	}
	return tabulated(f.Bits(), f.Values())
}

func integerElement(t integer) element {
	if t == (integer{8, true}) && simd.SignedBytes != nil {
		return bytewise(simd.SignedBytes)
	}
	values := make([]float32, 1<<t.bits)
	for i := range values {
		values[i] = float32(t.value(uint32(i)))
	}
	return tabulated(t.bits, values)
}

// truncated decodes elements that are the leading bits of an f32, keeping some of them.
func truncated(bits int, keep uint32) element {
	fields := [2]simd.Field{{Up: uint32(32 - bits), Keep: keep}, {Keep: keep}}
	return element{bits, func(to []simd.Plane, from []vec) {
		for i := range to {
			simd.Extract(bitsOf(&to[i]), &from[i*bits/32], &fields[i*bits%32/16])
		}
	}}
}

// flushing reads what is below the least normal value as zero, if the architecture does.
func (d *decoder) flushing(e element, leastNormal float32) element {
	if !d.arch.flushesProducts {
		return e
	}
	least := math.Float32bits(leastNormal)
	return element{e.bits, func(to []simd.Plane, from []vec) {
		e.decode(to, from)
		for i := range to {
			simd.Flush(bitsOf(&to[i]), least)
		}
	}}
}

// element returns the type that a mnemonic names.
func (d *decoder) element(name string, signed bool) (element, bool) {
	switch name {
	case "f32":
		return truncated(32, 0xffffffff), true
	case "xf32":
		return truncated(32, 0xffffe000), true
	case "bf16":
		return d.flushing(truncated(16, 0xffff0000), 0x1p-126), true
	case "f16":
		return d.flushing(floatElement(minifloat.F16), 0x1p-14), true
	case "i8":
		return integerElement(integer{8, true}), true
	case "iu8":
		return integerElement(integer{8, signed}), true
	case "iu4":
		return integerElement(integer{4, signed}), true
	case "fp6":
		return floatElement(minifloat.E2M3), true
	case "bf6":
		return floatElement(minifloat.E3M2), true
	case "fp4":
		return floatElement(minifloat.E2M1), true
	case "fp8", "bf8":
		if f := d.arch.byteFloat(name); f != nil {
			return floatElement(f), true
		}
	}
	return element{}, false
}

// matrixInput is A or B. A lane holds part of one row of A, or of one column of B: lane
// modulo the width says which, and the groups of lanes take turns at runs along K.
type matrixInput struct {
	element
	register, registers int
	width, depth        int
	groups              int // that hold different data
	run                 int
}

func (m *matrixInput) perLane() int { return m.depth / m.groups }

// planes decodes the registers. Where the groups fill a plane, that is a row of the
// width for each k, in an order that depends only on the input's shape.
func (m *matrixInput) planes(w *wave, space *[32]simd.Plane) []float32 {
	planes := space[:m.perLane()]
	m.decode(planes, w.v[m.register:m.register+m.registers])
	return flat(planes)
}

// ordered decodes the registers to a row of the width for each k, in order.
func (m *matrixInput) ordered(w *wave, space *[32]simd.Plane) []float32 {
	from, to := m.planes(w, &w.matrix.unordered), flat(space[:])
	for k := 0; k < m.depth; {
		group, first := k/m.run%m.groups, k/m.run/m.groups*m.run
		for i := first; i < first+m.run; i, k = i+1, k+1 {
			copy(to[k*m.width:][:m.width], from[i*64+group*m.width:])
		}
	}
	return to[:m.depth*m.width]
}
