package tilec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync/atomic"

	"tilec/internal/strided"
	"tilec/runtime"
)

// memory is an allocation, which its views share.
type memory struct {
	start uint64
	bytes int
	freed atomic.Bool
}

func anyFreed(memories []*memory) bool {
	return slices.ContainsFunc(memories, func(m *memory) bool { return m.freed.Load() })
}

func (d *Device) alloc(bytes int) (*memory, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	pointer, err := d.raw.Alloc(int64(max(bytes, 1)))
	if err != nil {
		return nil, err
	}
	m := &memory{start: uint64(pointer), bytes: bytes}
	d.own(m, func() error {
		m.freed.Store(true)
		return d.raw.Free(pointer)
	})
	return m, nil
}

// Tensor is a strided view of memory on a device. The memory lasts until [Tensor.Free] or
// [Device.Close].
type Tensor struct {
	device  *Device
	memory  *memory
	address uint64
	view    strided.View
	form    string // all about it that can decide a kernel's variant
}

func (d *Device) tensorAt(m *memory, address uint64, view strided.View) *Tensor {
	const widestAlignment = 256
	form := []byte{byte(view.Type), byte(bits.TrailingZeros64(address | widestAlignment))}
	for _, n := range slices.Concat([]int{len(view.Shape), len(view.Strides)}, view.Shape, view.Strides) {
		form = binary.AppendUvarint(form, uint64(n))
	}
	return &Tensor{device: d, memory: m, address: address, view: view, form: string(form)}
}

func (d *Device) newTensor(view strided.View) (*Tensor, error) {
	m, err := d.alloc(view.Bytes())
	if err != nil {
		return nil, fmt.Errorf("cannot allocate %s: %w", view, err)
	}
	return d.tensorAt(m, m.start, view), nil
}

// NewTensor returns a row-major tensor of undefined contents.
func (d *Device) NewTensor(t Type, shape ...int) (*Tensor, error) {
	view, err := strided.New(t.elem(), shape, nil)
	if err != nil {
		return nil, err
	}
	return d.newTensor(view)
}

// Wrap views memory that another library owns. Nil strides are row-major.
func (d *Device) Wrap(address uint64, t Type, shape, strides []int) (*Tensor, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	view, err := strided.New(t.elem(), shape, strides)
	switch {
	case err != nil:
		return nil, err
	case address == 0 && view.Count() > 0:
		return nil, errors.New("cannot wrap a null pointer")
	case address%uint64(max(t.Bits()/8, 1)) != 0:
		return nil, fmt.Errorf("the address %#x is not aligned for %s", address, t)
	}
	return d.tensorAt(&memory{start: address, bytes: view.Bytes()}, address, view), nil
}

// WrapPreshuffled is Wrap for memory in the Packed layout. The shape leaves out that layout's padding.
func (d *Device) WrapPreshuffled(address uint64, t Type, shape []int) (*Tensor, error) {
	plain, err := d.Wrap(address, t, shape, nil)
	switch {
	case err != nil:
		return nil, err
	case len(shape) < 2:
		return nil, fmt.Errorf("the layout %s needs two dimensions or more, and the tensor is %s", Packed, plain)
	case address%16 != 0:
		return nil, fmt.Errorf("the address %#x is not aligned to the 16 bytes that the layout %s needs", address, Packed)
	}
	view := strided.Preshuffled(plain.view.Type, plain.view.Shape)
	return d.tensorAt(&memory{start: address, bytes: view.Bytes()}, address, view), nil
}

// Type is the type of the elements.
func (t *Tensor) Type() Type { return Type(t.view.Type) }

// Shape lists the extents.
func (t *Tensor) Shape() []int { return slices.Clone(t.view.Shape) }

// Strides lists the strides in elements. A tensor in the Packed layout has none.
func (t *Tensor) Strides() []int { return slices.Clone(t.view.Strides) }

// Address is where the first element lies in the device's memory.
func (t *Tensor) Address() uint64 { return t.address }

// Device is the device that holds the tensor.
func (t *Tensor) Device() *Device { return t.device }

// String gives the type and shape, as in f16[2, 3].
func (t *Tensor) String() string { return t.view.String() }

func (t *Tensor) pointer(bytes int) runtime.Pointer {
	return runtime.Pointer(t.address + uint64(bytes))
}

var errFreed = errors.New("the tensor has been freed")

func (t *Tensor) usable() error {
	switch {
	case t == nil || t.memory == nil:
		return errors.New("the tensor is nil")
	case t.memory.freed.Load():
		return errFreed
	}
	return t.device.usable()
}

// View returns another view of t's memory, starting offset elements after t's first.
// Nil strides are row-major. It must lie inside the allocation.
func (t *Tensor) View(offset int, shape, strides []int) (*Tensor, error) {
	if err := t.usable(); err != nil {
		return nil, err
	}
	if t.view.Packed {
		return nil, errors.New("a packed tensor has no views")
	}
	view, err := strided.New(t.view.Type, shape, strides)
	if err != nil {
		return nil, err
	}
	width := t.view.Type.Bits()
	before, room := int(t.address-t.memory.start)*8/width, t.memory.bytes*8/width
	if offset < -before || offset > room-before-view.Reach() {
		return nil, fmt.Errorf("a view of shape %s and strides %s at offset %d does not lie within the %d elements of its allocation",
			strided.Format(shape), strided.Format(view.Strides), offset, room)
	}
	if offset*width%8 != 0 {
		return nil, fmt.Errorf("a view of 4-bit elements starts at a whole byte, and the offset %d is odd", offset)
	}
	return t.device.tensorAt(t.memory, t.address+uint64(offset*width/8), view), nil
}

// Permute returns the view whose dimension i is t's order[i]: Permute(1, 0) transposes.
func (t *Tensor) Permute(order ...int) (*Tensor, error) {
	rank := len(t.view.Shape)
	shape, strides := make([]int, rank), make([]int, rank)
	for dim := range rank {
		to := slices.Index(order, dim)
		if to < 0 || len(order) != rank {
			return nil, fmt.Errorf("%s is not an order of the %d dimensions of %s", strided.Format(order), rank, t)
		}
		if shape[to] = t.view.Shape[dim]; !t.view.Packed {
			strides[to] = t.view.Strides[dim]
		}
	}
	return t.View(0, shape, strides)
}

// Free releases the memory under t and all its views. Wrapped memory is left to its owner.
func (t *Tensor) Free() error {
	if t.memory.freed.Swap(true) && !t.device.closed.Load() {
		return errFreed
	}
	return t.device.disown(t.memory)
}
