package tilec

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func openInterp(t *testing.T) *Device {
	d := must(Open("interp"))
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func TestViewsReadAndWriteOnlyTheirElements(t *testing.T) {
	d := openInterp(t)
	for _, of := range []Type{U4, I8, BF16, F32, I64} {
		whole := must(d.FromFloats(of, []float32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}, 12))
		view := must(whole.View(2, []int{2, 3}, []int{6, 1}))
		assert.Equal(t, []float32{2, 8, 3, 9, 4, 10}, must(must(view.Permute(1, 0)).Floats()), of)
		require.NoError(t, view.SetFloats([]float32{15, 15, 15, 14, 14, 14}))
		assert.Equal(t, []float32{0, 1, 15, 15, 15, 5, 6, 7, 14, 14, 14, 11}, must(whole.Floats()), of)
		for _, layout := range []Layout{RowMajor, ColumnMajor, Packed} {
			assert.Equal(t, must(view.Floats()), must(must(view.Copy(layout)).Floats()), "%s %s", of, layout)
		}
	}
}

func TestTensorMistakes(t *testing.T) {
	d := openInterp(t)
	x := must(d.NewTensor(I4, 4, 4))
	refused := func(want string) func(any, error) {
		return func(_ any, err error) { assert.ErrorContains(t, err, want) }
	}
	refused("does not lie within the 16 elements")(x.View(2, []int{4, 4}, nil))
	refused("does not lie within")(x.View(-2, []int{1}, nil))
	refused("the offset 1 is odd")(x.View(1, []int{2}, nil))
	refused("is not an order")(x.Permute(0, 0))
	refused("f16[2, 2] takes 8 bytes, and 7 were given")(d.FromBytes(F16, make([]byte, 7), 2, 2))
	refused("has 4 elements, and 3 were given")(FromSlice(d, []int32{1, 2, 3}, 2, 2))
	refused("does not hold int8")(ToSlice[int8](x))
	refused("out of memory")(d.NewTensor(F32, 1<<20, 1<<20))
	refused("not aligned")(d.Wrap(x.Address()+1, F32, []int{1}, nil))
	refused("is not a device")(Open("gpu"))
	refused("emu:gfx942, needs no GPU")(Open("hip:999"))

	view := must(x.Permute(1, 0))
	require.NoError(t, x.Free())
	refused("has been freed")(view.Bytes())
	refused("has been freed")(nil, view.Free())
	y := must(d.NewTensor(F32, 1))
	require.NoError(t, d.Close())
	refused("interp is closed")(d.NewTensor(F32, 1))
	refused("has been freed")(y.Floats())
}

func TestWrappedMemoryIsLeftToItsOwner(t *testing.T) {
	d := openInterp(t)
	owner := must(FromSlice(d, []int32{1, 2, 3, 4}, 4))
	wrapped := must(d.Wrap(owner.Address()+4, I32, []int{2}, []int{2}))
	assert.Equal(t, []int32{2, 4}, must(ToSlice[int32](wrapped)))
	require.NoError(t, wrapped.Free())
	assert.Equal(t, []int32{1, 2, 3, 4}, must(ToSlice[int32](owner)))
}

func TestWrapPreshuffled(t *testing.T) {
	d := openInterp(t)
	places := make([]int32, 16*16)
	for i := range places {
		places[i] = int32(i)
	}
	address := must(FromSlice(d, places, len(places))).Address()
	wrapped := must(d.WrapPreshuffled(address, I32, []int{2, 5}))
	assert.Equal(t, []int32{0, 1, 2, 3, 64, 4, 5, 6, 7, 68}, must(ToSlice[int32](wrapped)))
	_, err := d.WrapPreshuffled(address, I32, []int{5})
	assert.ErrorContains(t, err, "needs two dimensions")
	_, err = d.WrapPreshuffled(address+4, I32, []int{2, 5})
	assert.ErrorContains(t, err, "not aligned to the 16 bytes")
}

func TestPack4(t *testing.T) {
	assert.Equal(t, []byte{0x0F, 0x08, 0x27, 0x03}, must(Pack4([]int8{-1, 0, -8, 7, 2, 3}, 3)))
	assert.Equal(t, []byte{0x0F}, must(Pack4([]uint8{15, 0}, 2)))
	_, err := Pack4([]int8{0, 8}, 2)
	assert.ErrorContains(t, err, "the value 8 at index 1 does not fit in i4")
}

func TestFromCKInt4(t *testing.T) {
	want := must(Pack4([]int8{-8, -7, -6, -5, -4, -3, -2, -1}, 8))
	assert.Equal(t, want, must(FromCKInt4([]byte{0x01, 0x23, 0x45, 0x67}, false)))
	assert.Equal(t, want, must(FromCKInt4([]byte{0x20, 0x64, 0x31, 0x75}, true)))
}

func TestToFNUZKeepsEveryProduct(t *testing.T) {
	d := openInterp(t)
	codes := make([]byte, 256)
	for i := range codes {
		codes[i] = byte(i)
	}
	for _, of := range []Type{F8E4M3, F8E5M2} {
		values := must(d.FromBytes(of, codes, 256))
		fnuz, doubled, err := ToFNUZ(values, must(d.FromFloats(F8E8M0, []float32{4}, 1)))
		require.NoError(t, err)
		scale, got := must(doubled.Floats())[0], must(fnuz.Floats())
		for code, value := range must(values.Floats()) {
			if finite := float64(value); math.IsNaN(finite) || math.IsInf(finite, 0) {
				assert.True(t, math.IsNaN(float64(got[code])), "%s %#x", of, code)
			} else {
				assert.InDelta(t, 4*value, got[code]*scale, 0, "%s %#x", of, code)
			}
		}
	}
	_, _, err := ToFNUZ(must(d.FromBytes(F8E4M3, codes, 256)), must(d.FromFloats(F16, []float32{40000}, 1)))
	assert.ErrorContains(t, err, "cannot be doubled in f16")
}
