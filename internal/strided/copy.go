package strided

import (
	"encoding/binary"

	"tilec/ir/elem"
)

// Get returns the bits of the element at an offset.
func Get(t elem.Type, data []byte, at int) uint64 {
	switch t.Bits() {
	case 4:
		return uint64(data[at/2] >> (at % 2 * 4) & 15)
	case 8:
		return uint64(data[at])
	case 16:
		return uint64(binary.LittleEndian.Uint16(data[2*at:]))
	case 32:
		return uint64(binary.LittleEndian.Uint32(data[4*at:]))
	}
	return binary.LittleEndian.Uint64(data[8*at:])
}

// Set changes the bits of the element at an offset.
func Set(t elem.Type, data []byte, at int, bits uint64) {
	switch t.Bits() {
	case 4:
		shift := at % 2 * 4
		data[at/2] = data[at/2]&^(15<<shift) | byte(bits&15)<<shift
	case 8:
		data[at] = byte(bits)
	case 16:
		binary.LittleEndian.PutUint16(data[2*at:], uint16(bits))
	case 32:
		binary.LittleEndian.PutUint32(data[4*at:], uint32(bits))
	default:
		binary.LittleEndian.PutUint64(data[8*at:], bits)
	}
}

// Rows returns the number of runs along the last dimension, and their length.
func (v View) Rows() (rows, length int) {
	if len(v.Shape) == 0 {
		return 1, 1
	}
	length = v.Shape[len(v.Shape)-1]
	if length == 0 {
		return 0, 0
	}
	return v.Count() / length, length
}

// RowStart returns the offset of a row's first element.
func (v View) RowStart(row int) int {
	if v.Packed {
		return v.packedRowStart(row)
	}
	at := 0
	for dim := len(v.Shape) - 2; dim >= 0; dim-- {
		at += row % v.Shape[dim] * v.Strides[dim]
		row /= v.Shape[dim]
	}
	return at
}

// runs describes a row: it has runs of the given length, whose starts lie step apart.
func (v View) runs() (length, step int) {
	switch {
	case v.Packed:
		chunk := PackedChunk(v.Type)
		return chunk, PackedRows * chunk
	case len(v.Shape) == 0:
		return 1, 1
	case v.Strides[len(v.Shape)-1] == 1:
		return maxElements, 0
	}
	return 1, v.Strides[len(v.Shape)-1]
}

// Copy moves every element between two views of one type and shape.
func Copy(to []byte, toView View, from []byte, fromView View) {
	rows, length := toView.Rows()
	toRun, toStep := toView.runs()
	fromRun, fromStep := fromView.runs()
	run := min(toRun, fromRun, length)
	for row := range rows {
		toStart, fromStart := toView.RowStart(row), fromView.RowStart(row)
		for k := 0; k < length; k += run {
			toAt, fromAt := toStart+k/toRun*toStep+k%toRun, fromStart+k/fromRun*fromStep+k%fromRun
			copyRun(toView.Type, to, toAt, from, fromAt, min(run, length-k))
		}
	}
}

func copyRun(t elem.Type, to []byte, toAt int, from []byte, fromAt, count int) {
	width, done := t.Bits(), 0
	if toAt*width%8 == 0 && fromAt*width%8 == 0 {
		done = copy(to[toAt*width/8:], from[fromAt*width/8:][:count*width/8]) * 8 / width
	}
	for i := done; i < count; i++ {
		Set(t, to, toAt+i, Get(t, from, fromAt+i))
	}
}

// Pieces cuts a view with wide gaps into views without them, so that reading it does not
// read the gaps. Each comes with its offset in v and its like in v.Dense(), in bytes.
func (v View) Pieces(visit func(piece View, at int, dense View, denseAt int) error) error {
	return v.pieces(0, v.Dense(), 0, visit)
}

func (v View) pieces(at int, dense View, denseAt int, visit func(View, int, View, int) error) error {
	const smallBytes, sparseness = 1 << 20, 16
	widest := -1
	for dim, stride := range v.Strides {
		if v.Shape[dim] > 1 && (widest < 0 || stride > v.Strides[widest]) {
			widest = dim
		}
	}
	width := v.Type.Bits()
	if widest < 0 || v.Bytes() <= smallBytes || v.Reach()/sparseness <= v.Count() || width == 4 && v.Shape[widest] == 2 && dense.Strides[widest] == 1 {
		return visit(v, at, dense, denseAt)
	}
	half := v.Shape[widest] / 2
	if width == 4 && dense.Strides[widest] == 1 {
		half += half % 2
	}
	rest := v.Shape[widest] - half
	if err := v.with(widest, half).pieces(at, dense.with(widest, half), denseAt, visit); err != nil {
		return err
	}
	at, denseAt = at+half*v.Strides[widest]*width/8, denseAt+half*dense.Strides[widest]*width/8
	return v.with(widest, rest).pieces(at, dense.with(widest, rest), denseAt, visit)
}

func (v View) with(dim, extent int) View {
	v.Shape = append([]int(nil), v.Shape...)
	v.Shape[dim] = extent
	return v
}
