package tensorfile

import (
	"fmt"
	"io"
	"slices"

	"tilec/internal/atomicfile"
	"tilec/ir/elem"
)

// Check says whether the path's format can hold tensors of these names and types,
// so that a mistake is found before they are computed. It looks at nothing else.
func Check(path string, tensors []Tensor) error {
	format, err := formatOf(path)
	if err != nil {
		return err
	}
	seen := map[string]bool{}
	for _, t := range tensors {
		if seen[t.Name] {
			return fmt.Errorf("%s: two tensors are named %q", path, t.Name)
		}
		if t.Type == elem.None {
			return fmt.Errorf("%s: tensor %q has no element type", path, t.Name)
		}
		seen[t.Name] = true
	}
	if err := format.check(tensors); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// Write saves tensors of any strides in row-major order, whole or not at all.
// The path's extension gives the format, and only .safetensors keeps the metadata.
// A 4-bit tensor that the format has no type for is saved as u8, each row in whole bytes.
func Write(path string, tensors []Tensor, metadata map[string]string) error {
	if err := Check(path, tensors); err != nil {
		return err
	}
	packed := make([]Tensor, len(tensors))
	for i, t := range tensors {
		var err error
		if packed[i], err = t.rowMajor(); err != nil {
			return fmt.Errorf("%s: tensor %q: %w", path, t.Name, err)
		}
	}
	format, _ := formatOf(path)
	return atomicfile.Write(path, func(w io.Writer) error { return format.write(w, packed, metadata) })
}

// asBytes views a 4-bit result of rowMajor as u8.
func (t Tensor) asBytes() Tensor {
	t.Type, t.Shape = elem.U8, slices.Clone(t.Shape)
	if last := len(t.Shape) - 1; last >= 0 {
		t.Shape[last] = (t.Shape[last] + 1) / 2
	}
	return t
}

// rowMajor packs the elements, starting each row on a byte.
func (t Tensor) rowMajor() (Tensor, error) {
	size, err := byteCount(t.Type, t.Shape)
	if err != nil {
		return t, err
	}
	packed := packedStrides(t.Shape, false)
	if t.Strides == nil {
		t.Strides = packed
	}
	if err := t.checkBounds(); err != nil {
		return t, err
	}
	oddRows := t.Type.Bits() == 4 && (len(t.Shape) == 0 || t.Shape[len(t.Shape)-1]%2 == 1)
	if size == 0 || slices.Equal(t.Strides, packed) && !oddRows {
		t.Data = t.Data[:size]
	} else {
		t.Data = t.gather(make([]byte, 0, size), 0, 0)
	}
	t.Strides = nil
	return t, nil
}

func (t Tensor) checkBounds() error {
	if len(t.Strides) != len(t.Shape) || slices.ContainsFunc(t.Strides, func(s int) bool { return s < 0 }) {
		return fmt.Errorf("strides %v do not suit shape %v", t.Strides, t.Shape)
	}
	last := 0.0 // cannot overflow
	for dim, extent := range t.Shape {
		last += float64(extent-1) * float64(t.Strides[dim])
	}
	if !slices.Contains(t.Shape, 0) && last >= float64(len(t.Data)*8/t.Type.Bits()) {
		return fmt.Errorf("%d bytes do not hold %v of shape %v and strides %v", len(t.Data), t.Type, t.Shape, t.Strides)
	}
	return nil
}

// gather appends the elements of dimensions dim and later, which start at element first.
func (t Tensor) gather(out []byte, dim, first int) []byte {
	if dim < len(t.Shape)-1 {
		for i := range t.Shape[dim] {
			out = t.gather(out, dim+1, first+i*t.Strides[dim])
		}
		return out
	}
	extent, stride := 1, 0
	if len(t.Shape) > 0 {
		extent, stride = t.Shape[dim], t.Strides[dim]
	}
	width := t.Type.Bits() / 8
	for i := range extent {
		at := first + i*stride
		if width > 0 {
			out = append(out, t.Data[at*width:][:width]...)
		} else if nibble := t.Data[at/2] >> (at % 2 * 4) & 0xF; i%2 == 0 {
			out = append(out, nibble)
		} else {
			out[len(out)-1] |= nibble << 4
		}
	}
	return out
}
