package tilec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"tilec/internal/strided"
	"tilec/runtime/tensorfile"
)

// FromBytes copies row-major little-endian elements to the device. Each row of 4-bit
// elements starts at a whole byte, and the even index is in the low nibble.
func (d *Device) FromBytes(t Type, data []byte, shape ...int) (*Tensor, error) {
	return d.filled(t, shape, func(tensor *Tensor) error { return tensor.SetBytes(data) })
}

// FromFloats converts row-major values to t and copies them to the device.
func (d *Device) FromFloats(t Type, values []float32, shape ...int) (*Tensor, error) {
	return d.filled(t, shape, func(tensor *Tensor) error { return tensor.SetFloats(values) })
}

func (d *Device) filled(t Type, shape []int, fill func(*Tensor) error) (*Tensor, error) {
	tensor, err := d.NewTensor(t, shape...)
	if err != nil {
		return nil, err
	}
	if err := fill(tensor); err != nil {
		return nil, errors.Join(err, tensor.Free())
	}
	return tensor, nil
}

// Element is a Go type that is also an element type.
type Element interface {
	float32 | int64 | int32 | int16 | int8 | uint32 | uint16 | uint8 | bool
}

func typeOf[T Element]() Type {
	switch any(*new(T)).(type) {
	case float32:
		return F32
	case int64:
		return I64
	case int32:
		return I32
	case int16:
		return I16
	case uint32:
		return U32
	case uint16:
		return U16
	case int8:
		return I8
	case uint8:
		return U8
	}
	return Bool
}

// FromSlice copies a row-major slice to the device.
func FromSlice[T Element](d *Device, data []T, shape ...int) (*Tensor, error) {
	return d.filled(typeOf[T](), shape, func(t *Tensor) error {
		if err := t.holds(len(data)); err != nil {
			return err
		}
		bytes, err := binary.Append(nil, binary.LittleEndian, data)
		if err != nil {
			return err
		}
		return t.SetBytes(bytes)
	})
}

// ToSlice copies a tensor's elements from the device, row-major.
func ToSlice[T Element](t *Tensor) ([]T, error) {
	bytes, err := t.Bytes()
	if err != nil {
		return nil, err
	}
	if t.Type() != typeOf[T]() {
		return nil, fmt.Errorf("%s does not hold %T; Floats reads any type", t, *new(T))
	}
	data := make([]T, t.view.Count())
	_, err = binary.Decode(bytes, binary.LittleEndian, data)
	return data, err
}

// FromComplex copies a slice to the device as it is, and returns its parts as two strided views.
func (d *Device) FromComplex(data []complex64, shape ...int) (re, im *Tensor, err error) {
	parts := make([]float32, 0, 2*len(data))
	for _, z := range data {
		parts = append(parts, real(z), imag(z))
	}
	if view, err := strided.New(F32.elem(), shape, nil); err == nil && view.Count() != len(data) {
		return nil, nil, fmt.Errorf("shape %s has %d elements, and %d were given", strided.Format(shape), view.Count(), len(data))
	}
	pairs, err := FromSlice(d, parts, append(slices.Clip(shape), 2)...)
	if err != nil {
		return nil, nil, err
	}
	view := strided.View{Type: F32.elem(), Shape: slices.Clone(shape), Strides: pairs.Strides()[:len(shape)]}
	return d.tensorAt(pairs.memory, pairs.address, view), d.tensorAt(pairs.memory, pairs.address+4, view), nil
}

// ToComplex reads two tensors of one shape as one slice.
func ToComplex(re, im *Tensor) ([]complex64, error) {
	reals, err := re.Floats()
	if err != nil {
		return nil, err
	}
	imags, err := im.Floats()
	if err != nil {
		return nil, err
	}
	if !slices.Equal(re.view.Shape, im.view.Shape) {
		return nil, fmt.Errorf("the real part is %s, and the imaginary part %s", re, im)
	}
	data := make([]complex64, len(reals))
	for i := range data {
		data[i] = complex(reals[i], imags[i])
	}
	return data, nil
}

// Bytes copies the elements from the device in the form that FromBytes takes, whatever the layout.
func (t *Tensor) Bytes() ([]byte, error) {
	if err := t.usable(); err != nil {
		return nil, err
	}
	data := make([]byte, t.view.Dense().Bytes())
	if t.isPlain() {
		return data, t.read(data, 0)
	}
	return data, t.view.Pieces(func(piece strided.View, at int, dense strided.View, denseAt int) error {
		raw := make([]byte, piece.Bytes())
		err := t.read(raw, at)
		strided.Copy(data[denseAt:], dense, raw, piece)
		return err
	})
}

// SetBytes overwrites the view's elements, and nothing between them.
func (t *Tensor) SetBytes(data []byte) error {
	if err := t.usable(); err != nil {
		return err
	}
	if want := t.view.Dense().Bytes(); len(data) != want {
		return fmt.Errorf("%s takes %d bytes, and %d were given", t, want, len(data))
	}
	if t.isPlain() {
		return t.write(0, data)
	}
	return t.view.Pieces(func(piece strided.View, at int, dense strided.View, denseAt int) error {
		raw := make([]byte, piece.Bytes())
		if !piece.Packed {
			if err := t.read(raw, at); err != nil {
				return err
			}
		}
		strided.Copy(raw, piece, data[denseAt:], dense)
		return t.write(at, raw)
	})
}

// isPlain reports whether the tensor's memory is just what Bytes returns.
func (t *Tensor) isPlain() bool {
	_, length := t.view.Rows()
	return t.view.IsDense() && length*t.view.Type.Bits()%8 == 0
}

func (t *Tensor) read(to []byte, at int) error {
	if len(to) == 0 {
		return nil
	}
	return t.device.raw.Read(to, t.pointer(at))
}

func (t *Tensor) write(at int, from []byte) error {
	if len(from) == 0 {
		return nil
	}
	return t.device.raw.Write(t.pointer(at), from)
}

// Floats copies the values from the device, row-major, whatever the type and layout.
func (t *Tensor) Floats() ([]float32, error) {
	data, err := t.Bytes()
	if err != nil {
		return nil, err
	}
	dense, values := t.view.Dense(), make([]float32, 0, t.view.Count())
	rows, length := dense.Rows()
	for row := range rows {
		start := dense.RowStart(row)
		for k := range length {
			values = append(values, float32(dense.Type.Decode(strided.Get(dense.Type, data, start+k))))
		}
	}
	return values, nil
}

// SetFloats converts row-major values to the tensor's type, and overwrites its elements.
func (t *Tensor) SetFloats(values []float32) error {
	if err := t.holds(len(values)); err != nil {
		return err
	}
	return t.setEach(func(i int) uint64 { return t.view.Type.Encode(float64(values[i])) })
}

func (t *Tensor) setEach(bitsOf func(index int) uint64) error {
	dense := t.view.Dense()
	data := make([]byte, dense.Bytes())
	rows, length := dense.Rows()
	for row := range rows {
		start := dense.RowStart(row)
		for k := range length {
			strided.Set(dense.Type, data, start+k, bitsOf(row*length+k))
		}
	}
	return t.SetBytes(data)
}

func (t *Tensor) holds(count int) error {
	if count != t.view.Count() {
		return fmt.Errorf("%s has %d elements, and %d were given", t, t.view.Count(), count)
	}
	return nil
}

// Copy returns a dense copy in a layout. It passes through the host.
func (t *Tensor) Copy(layout Layout) (*Tensor, error) {
	data, err := t.Bytes()
	if err != nil {
		return nil, err
	}
	view := t.view.Dense()
	switch {
	case layout == RowMajor:
	case layout != ColumnMajor && layout != Packed:
		return nil, fmt.Errorf("%q is not a layout; the layouts are row, col and packed", layout)
	case len(view.Shape) < 2:
		return nil, fmt.Errorf("the layout %s needs two dimensions or more, and the tensor is %s", layout, t)
	case layout == ColumnMajor:
		view = strided.ColumnMajor(view.Type, view.Shape)
	default:
		view = strided.Preshuffled(view.Type, view.Shape)
	}
	copied, err := t.device.newTensor(view)
	if err != nil {
		return nil, err
	}
	if err := copied.SetBytes(data); err != nil {
		return nil, errors.Join(err, copied.Free())
	}
	return copied, nil
}

// Preshuffle returns a copy in the Packed layout, which serves every size and schedule.
func (t *Tensor) Preshuffle() (*Tensor, error) { return t.Copy(Packed) }

// FromFile copies one tensor of a .safetensors, .npy or .npz file to the device, laid out as
// it is there, and reads no other. The key of a file's only tensor may be "".
func (d *Device) FromFile(path, key string) (*Tensor, error) {
	file, err := tensorfile.Open(path)
	if err != nil {
		return nil, err
	}
	if key == "" && len(file.Entries) == 1 {
		key = file.Entries[0].Name
	}
	stored, err := file.Read(key)
	if err := errors.Join(err, file.Close()); err != nil {
		return nil, err
	}
	flat, err := d.FromBytes(Type(stored.Type), stored.Data, len(stored.Data)*8/stored.Type.Bits())
	if err != nil {
		return nil, err
	}
	tensor, err := flat.View(0, stored.Shape, stored.Strides)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("%s in %s: %w", key, path, err), flat.Free())
	}
	return tensor, nil
}
