package cuda

import (
	"fmt"
	"slices"

	"tilec/runtime"
	"tilec/runtime/internal/driver"
)

// Constants of cuda.h.
const (
	interleaveNone = 0
	promoteL2By128 = 2
	promoteL2By256 = 3
	fillWithZeros  = 0
)

// The position of a width among these is its CUtensorMapDataType, unsigned; of a span, its CUtensorMapSwizzle.
var (
	elementWidths = []int{1, 2, 4, -1, 8}
	swizzleSpans  = []int{0, 32, 64, 128}
)

type device struct {
	*driver.Device
	api *api
}

type tensorMapArguments struct {
	encoded      [runtime.TensorMapBytes]byte // first, since it must be aligned
	extents      [5]int64
	strides      [4]int64
	box, spacing [5]uint32
	lower, upper [3]int32
}

// EncodeTensorMap implements runtime.TensorMapEncoder.
func (d *device) EncodeTensorMap(to []byte, m runtime.TensorMap) error {
	dataType, swizzle := slices.Index(elementWidths, m.ElementBytes), slices.Index(swizzleSpans, m.Swizzle)
	if m.ElementBytes < 1 || dataType < 0 || swizzle < 0 || m.Rank < 1 || m.Rank > len(m.Extents) || len(to) < runtime.TensorMapBytes {
		return fmt.Errorf("cannot encode the tensor map %+v in %d bytes", m, len(to))
	}
	if slices.Contains(m.Extents[:m.Rank], 0) {
		clear(to[:runtime.TensorMapBytes])
		return nil
	}
	promotion := promoteL2By256
	if m.Strides[0]%256 != 0 { // each row of a box would drag in two blocks
		promotion = promoteL2By128
	}
	err := d.DoQuickly(func(f *driver.Frame) error {
		args := driver.Scratch[tensorMapArguments](f)
		*args = tensorMapArguments{extents: m.Extents, strides: m.Strides, spacing: [5]uint32{1, 1, 1, 1, 1}}
		for dim, extent := range m.Box {
			args.box[dim] = uint32(extent)
		}
		if m.Pixels[0].Step != 0 {
			for dim, pixels := range m.Pixels {
				args.lower[dim], args.upper[dim], args.spacing[dim+1] = int32(pixels.Lower), int32(pixels.Upper), uint32(max(pixels.Step, 1))
			}
			err := f.Call(d.api.encodeIm2col, driver.Hold(f, &args.encoded), uintptr(dataType), uintptr(m.Rank), uintptr(m.Address),
				driver.Hold(f, &args.extents), driver.Hold(f, &args.strides), driver.Hold(f, &args.lower), driver.Hold(f, &args.upper),
				uintptr(m.Box[0]), uintptr(m.Box[1]), driver.Hold(f, &args.spacing), interleaveNone, uintptr(swizzle), uintptr(promotion), fillWithZeros)
			copy(to, args.encoded[:])
			return err
		}
		err := f.Call(d.api.encodeTensorMap, driver.Hold(f, &args.encoded), uintptr(dataType), uintptr(m.Rank), uintptr(m.Address),
			driver.Hold(f, &args.extents), driver.Hold(f, &args.strides), driver.Hold(f, &args.box), driver.Hold(f, &args.spacing),
			interleaveNone, uintptr(swizzle), uintptr(promotion), fillWithZeros)
		copy(to, args.encoded[:])
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot encode the tensor map %+v on %w", m, err)
	}
	return nil
}
