package main

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"tilec"
	"tilec/internal/strided"
	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
)

// float64Tensor is data of NumPy's default type, which no kernel has. It stays on the host until
// the other arguments have fixed the type that it is rounded to.
type float64Tensor struct {
	view    strided.View // without a type
	values  []float64
	rounded *tilec.Tensor // all groups share it
}

func isFloat64(entry tensorfile.Entry) bool {
	return entry.Stored == "float64" || entry.Stored == "F64"
}

// readFloat64 returns a number for a tensor of rank 0, and else a *float64Tensor.
func readFloat64(file *tensorfile.File, key string) (any, error) {
	// Read as 64-bit integers, the values keep their bits and get the host's byte order.
	file.Entries[slices.IndexFunc(file.Entries, func(e tensorfile.Entry) bool { return e.Name == key })].Type = elem.I64
	stored, err := file.Read(key)
	if err != nil {
		return nil, err
	}
	values := make([]float64, len(stored.Data)/8)
	for i := range values {
		values[i] = math.Float64frombits(binary.LittleEndian.Uint64(stored.Data[8*i:]))
	}
	if len(stored.Shape) == 0 {
		return values[0], nil
	}
	return &float64Tensor{view: strided.View{Shape: stored.Shape, Strides: stored.Strides}, values: values}, nil
}

// withUntypedViews lets float64 data give sizes, and leaves their types to the kernel.
func withUntypedViews(args tilec.Args) tilec.Args {
	args = maps.Clone(args)
	for name, value := range args {
		if wide, ok := value.(*float64Tensor); ok {
			args[name] = wide.view
		}
	}
	return args
}

// roundedFor puts the data on the device in an argument's type, and says so.
func (t *float64Tensor) roundedFor(c console, device *tilec.Device, arg tilec.Argument) (*tilec.Tensor, error) {
	if t.rounded != nil {
		return t.rounded, nil
	}
	if !arg.Type.IsFloat() {
		return nil, fmt.Errorf("the file holds float64, which is rounded only to a float type, and %s is needed; save it as that", arg.Type)
	}
	values, largest, beyond := make([]float32, len(t.values)), elem.Type(arg.Type).Max(), 0
	for i, value := range t.values {
		// Rounding to f32 first would round twice.
		values[i] = float32(arg.Type.Decode(arg.Type.Encode(value)))
		if math.Abs(value) > largest && !math.IsInf(value, 0) {
			beyond++
		}
	}
	c.warnf("note: %s is stored as float64, and was rounded to %s\n", arg.Name, arg.Type)
	if beyond > 0 {
		c.warnf("warning: %s ends at %g, and %d of the %d values of %s lie beyond that\n", arg.Type, largest, beyond, len(values), arg.Name)
	}
	// Strides cannot begin a row in the middle of a byte, so row-major data get the type's own.
	if slices.Equal(t.view.Strides, strided.RowMajor(elem.F32, t.view.Shape).Strides) {
		rounded, err := device.FromFloats(arg.Type, values, t.view.Shape...)
		t.rounded = rounded
		return rounded, err
	}
	flat, err := device.FromFloats(arg.Type, values, len(values))
	if err != nil {
		return nil, err
	}
	t.rounded, err = flat.View(0, t.view.Shape, t.view.Strides)
	return t.rounded, err
}
