package interp

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
)

// array is a tensor's bytes with its layout.
type array struct {
	typ            elem.Type
	shape, strides []int64
	data           []byte
}

func packedStrides(shape []int64) (strides []int64, elements int64) {
	strides, elements = make([]int64, len(shape)), 1
	for dim, extent := range slices.Backward(shape) {
		strides[dim] = elements
		elements *= extent
	}
	return strides, elements
}

func (a *array) at(offset int64) uint64 {
	switch a.typ.Bits() {
	case 4:
		return uint64(a.data[offset>>1] >> (offset & 1 * 4) & 0xF)
	case 8:
		return uint64(a.data[offset])
	case 16:
		return uint64(binary.LittleEndian.Uint16(a.data[2*offset:]))
	case 32:
		return uint64(binary.LittleEndian.Uint32(a.data[4*offset:]))
	}
	return binary.LittleEndian.Uint64(a.data[8*offset:])
}

func (a *array) put(offset int64, bits uint64) {
	switch a.typ.Bits() {
	case 4:
		shift := offset & 1 * 4
		a.data[offset>>1] = a.data[offset>>1]&^(0xF<<shift) | byte(bits)<<shift
	case 8:
		a.data[offset] = byte(bits)
	case 16:
		binary.LittleEndian.PutUint16(a.data[2*offset:], uint16(bits))
	case 32:
		binary.LittleEndian.PutUint32(a.data[4*offset:], uint32(bits))
	default:
		binary.LittleEndian.PutUint64(a.data[8*offset:], bits)
	}
}

// memory is a tensor argument during a run.
type memory struct {
	array
	mu       sync.Mutex // held for atomics, and for 4-bit elements, since two tiles may share a byte
	expected *expected  // in Verify, takes the place of an output
}

func bind(kernel *ir.Kernel, launch Launch) (map[*ir.Arg]*memory, error) {
	names := map[string]int64{}
	maps.Copy(names, launch.Sizes)
	for _, size := range kernel.Sizes {
		if value, ok := names[size]; !ok {
			return nil, fmt.Errorf("%s: size %s is not given", kernel.Name, size)
		} else if value < 0 || value > math.MaxInt32 {
			return nil, fmt.Errorf("%s: size %s is %d, outside 0 to %d", kernel.Name, size, value, math.MaxInt32)
		}
	}
	for _, arg := range kernel.Args {
		bits, ok := launch.Scalars[arg.Name]
		if arg.IsScalar() && !ok {
			return nil, fmt.Errorf("%s: scalar %s is not given", kernel.Name, arg.Name)
		} else if arg.IsScalar() && !arg.Type.IsFloat() {
			names[arg.Name] = arg.Type.Int(bits)
		}
	}
	bound := map[*ir.Arg]*memory{}
	for _, arg := range kernel.Args {
		if arg.IsScalar() {
			continue
		}
		a, err := bindTensor(arg, launch.Tensors, names)
		if err != nil {
			return nil, fmt.Errorf("%s: tensor %s %w", kernel.Name, arg.Name, err)
		}
		bound[arg] = &memory{array: a}
	}
	for _, arg := range kernel.Temporaries {
		a, err := newTemporary(arg, names)
		if err != nil {
			return nil, err
		}
		bound[arg] = &memory{array: a}
	}
	return bound, nil
}

// newTemporary fills a temporary with NaN, or an unlikely integer, so that a read before its store shows.
func newTemporary(arg *ir.Arg, names map[string]int64) (array, error) {
	const mostElements = 1 << 32
	a, elements := array{typ: arg.Type}, 1.0
	for _, dim := range arg.Shape {
		extent, _ := dim.Eval(names)
		a.shape, elements = append(a.shape, max(extent, 0)), elements*float64(max(extent, 0))
	}
	if elements > mostElements {
		return a, diag.Errorf(arg.Span, "%s has %.0f elements; the interpreter holds at most %d", arg.Name, elements, int64(mostElements))
	}
	filler := byte(0x5A)
	if arg.Type.IsFloat() {
		filler = 0xFF
	}
	a.strides, _ = packedStrides(a.shape)
	a.data = bytes.Repeat([]byte{filler}, (int(elements)*arg.Type.Bits()+7)/8)
	return a, nil
}

func bindTensor(arg *ir.Arg, tensors map[string]Tensor, names map[string]int64) (array, error) {
	tensor, ok := tensors[arg.Name]
	a := array{typ: arg.Type, strides: tensor.Strides, data: tensor.Data}
	if !ok {
		return a, fmt.Errorf("is not given")
	}
	for _, dim := range arg.Shape {
		extent, known := dim.Eval(names)
		if !known || extent < 0 {
			return a, fmt.Errorf("has the extent %s, which is unknown or negative", dim)
		}
		a.shape = append(a.shape, extent)
	}
	if a.strides == nil {
		a.strides, _ = packedStrides(a.shape)
	}
	if len(a.strides) != len(a.shape) || slices.Min(a.strides) < 0 {
		return a, fmt.Errorf("has the strides %v, but needs %d that are not negative", a.strides, len(a.shape))
	}
	span := 1.0 // a float, which cannot wrap
	for dim, extent := range a.shape {
		span += float64(extent-1) * float64(a.strides[dim])
	}
	if need := math.Ceil(span * float64(a.typ.Bits()) / 8); slices.Min(a.shape) > 0 && need > float64(len(a.data)) {
		return a, fmt.Errorf("has %d bytes, but %s%v with strides %v needs %.0f", len(a.data), a.typ, a.shape, a.strides, need)
	}
	return a, nil
}

// offsets returns each element's place in a, or a negative number where a subscript is
// outside its dimension. doubt is positive where a subscript may differ on a device.
func (m *machine) offsets(a *array, subscripts []*ir.Op, axes ir.Axes) (offsets []int64, doubt []float64) {
	const outside = -1 << 55 // no sum with real offsets makes it positive
	offsets = make([]int64, m.volume(axes))
	for dim, op := range subscripts {
		subscript := m.values[op]
		addInto(m.windows, offsets, axes, each(subscript.bits, func(bits uint64) int64 {
			if index := subscript.typ.Int(bits); index >= 0 && index < a.shape[dim] {
				return index * a.strides[dim]
			}
			return outside
		}), subscript.axes)
		if subscript.bound != nil {
			if doubt == nil {
				doubt = make([]float64, len(offsets))
			}
			addInto(m.windows, doubt, axes, subscript.bound, subscript.axes)
		}
	}
	return offsets, doubt
}

func (m *machine) load(op *ir.Op) *tile {
	mem, axes := m.memory[op.Arg], m.plan.ordered(op.Axes)
	if op.Arg.Access != ir.In && op.Type.Bits() < 8 {
		mem.mu.Lock()
		defer mem.mu.Unlock()
	}
	offsets, doubt := m.offsets(&mem.array, op.Args, axes)
	out := &tile{typ: op.Type, axes: axes, bits: mem.gather(offsets)}
	if mem.expected != nil {
		places, _ := m.offsets(&mem.expected.array, op.Args, axes)
		mem.expected.overlay(out, places)
	}
	if op.Type == elem.Bool {
		out.bits = each(out.bits, func(bits uint64) uint64 { return truth(bits != 0) })
	}
	return unbounded(out, doubt)
}

// unbounded returns t with no bound wherever doubt is positive.
func unbounded(t *tile, doubt []float64) *tile {
	if doubt == nil {
		return t
	}
	out := &tile{typ: t.typ, axes: t.axes, bits: t.bits, bound: make([]float64, len(doubt))}
	for i := range doubt {
		if out.bound[i] = t.boundAt(i); doubt[i] != 0 {
			out.bound[i] = math.Inf(1)
		}
	}
	return out
}

func (a *array) gather(offsets []int64) []uint64 {
	bits, data, width, zero := make([]uint64, len(offsets)), a.data, a.typ.Bits(), uint64(0)
	if a.typ == elem.F8E8M0 {
		zero = exponentZero
	}
	for i, offset := range offsets {
		switch { // the common widths are spelled out, since the call costs more than the read
		case offset < 0:
			bits[i] = zero
		case width == 8:
			bits[i] = uint64(data[offset])
		case width == 16:
			bits[i] = uint64(binary.LittleEndian.Uint16(data[2*offset:]))
		case width == 32:
			bits[i] = uint64(binary.LittleEndian.Uint32(data[4*offset:]))
		default:
			bits[i] = a.at(offset)
		}
	}
	return bits
}

func (m *machine) store(op *ir.Op) {
	mem, subscripts := m.memory[op.Arg], op.Args[:len(op.Args)-1]
	axes := op.Axes
	if op.Code == ir.Atomic { // it adds once for each index, also of the axes that only decide what is present
		axes = axes.Union(m.bounding)
		for i := 0; i < len(axes); i++ {
			axes = axes.Union(m.windows[axes[i]].bounding)
		}
	}
	mask := m.both(m.presence(axes), m.live)
	if mask != nil {
		axes = axes.Union(mask.axes)
	}
	axes = m.plan.ordered(axes)
	offsets, doubt := m.offsets(&mem.array, subscripts, axes)
	if mask != nil {
		for i, present := range spread(m.windows, mask.bits, mask.axes, axes) {
			if present == 0 {
				offsets[i] = -1
			}
		}
	}
	value := unbounded(unbounded(m.broadcast(m.values[op.Args[len(subscripts)]], axes), doubt), m.doubtsOver(axes))
	if op.Code == ir.Atomic || mem.typ.Bits() < 8 {
		mem.mu.Lock()
		defer mem.mu.Unlock()
	}
	var places []int64
	if mem.expected != nil {
		places, _ = m.offsets(&mem.expected.array, subscripts, axes)
	}
	if op.Code == ir.Atomic {
		m.update(op, offsets, places, value)
		return
	}
	for i, offset := range offsets {
		switch {
		case offset < 0:
		case places != nil:
			mem.expected.set(places[i], value.bits[i], value.boundAt(i))
		default:
			mem.put(offset, value.bits[i])
		}
	}
}

// update does an atomic. What it finds depends on the order, so that has no bound.
func (m *machine) update(op *ir.Op, offsets, places []int64, value *tile) {
	mem, code := m.memory[op.Arg], cmp.Or(ir.Code(op.Name), ir.Add)
	join, found := binaryFunction(code, mem.typ), make([]uint64, len(offsets))
	if join == nil { // a 16-bit float
		join = func(x, y uint64) uint64 {
			return mem.typ.Encode(realBinary[code](mem.typ.Decode(x), mem.typ.Decode(y)))
		}
	}
	terms := m.volume(m.plan.summedInTiles[op])
	for i, offset := range offsets {
		switch {
		case offset < 0:
		case places != nil:
			found[i] = mem.expected.update(places[i], mem.at(offset), value.bits[i], value.boundAt(i), terms, code, join)
		default:
			found[i] = mem.at(offset)
			mem.put(offset, join(found[i], value.bits[i]))
		}
	}
	if op.Type != elem.None {
		m.values[op] = &tile{typ: op.Type, axes: value.axes, bits: found}
	}
	if op.Type != elem.None && m.accuracy != nil {
		m.values[op].bound = slices.Repeat([]float64{math.Inf(1)}, len(found))
	}
}
