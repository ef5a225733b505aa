package elem_test

import (
	"encoding/binary"
	"math"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/testenv"
	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
)

var nan, inf, negativeZero = math.NaN(), math.Inf(1), math.Copysign(0, -1)

// signedFloats holds each narrow format's published figures.
var signedFloats = []struct {
	typ            elem.Type
	least, largest float64
	one, maxCode   uint64
	nans           int
	infinity       uint64 // its code, or 0
}{
	{elem.F16, 0x1p-24, 65504, 0x3C00, 0x7BFF, 2046, 0x7C00},
	{elem.BF16, 0x1p-133, 0x1.FEp127, 0x3F80, 0x7F7F, 254, 0x7F80},
	{elem.F8E4M3, 0x1p-9, 448, 0x38, 0x7E, 2, 0},
	{elem.F8E5M2, 0x1p-16, 57344, 0x3C, 0x7B, 6, 0x7C},
	{elem.F8E4M3FNUZ, 0x1p-10, 240, 0x40, 0x7F, 1, 0},
	{elem.F8E5M2FNUZ, 0x1p-17, 57344, 0x40, 0x7F, 1, 0},
	{elem.F4E2M1, 0.5, 6, 0x2, 0x7, 0, 0},
}

func assertSame(t *testing.T, want, got float64, context ...any) {
	t.Helper()
	if !math.IsNaN(want) || !math.IsNaN(got) {
		assert.Equal(t, math.Float64bits(want), math.Float64bits(got), context...)
	}
}

func TestPublishedFigures(t *testing.T) {
	for _, f := range signedFloats {
		assert.Equal(t, []float64{f.least, 1, f.largest, f.largest, -f.largest},
			[]float64{f.typ.Decode(1), f.typ.Decode(f.one), f.typ.Decode(f.maxCode), f.typ.Max(), f.typ.Min()}, f.typ)
		nans, infinity := 0, uint64(0)
		for code := range uint64(1) << f.typ.Bits() {
			if value := f.typ.Decode(code); math.IsNaN(value) {
				nans++
			} else if value == inf {
				infinity = code
			}
		}
		assert.Equal(t, f.nans, nans, f.typ)
		assert.Equal(t, f.infinity, infinity, f.typ)
	}
}

func TestDecode(t *testing.T) {
	for typ, values := range map[elem.Type]map[uint64]float64{
		elem.F8E4M3:     {0x38: 1, 0x7E: 448, 0x80: negativeZero, 0x7F: nan, 0xFF: nan},
		elem.F8E5M2:     {0xFC: -inf, 0x7D: nan, 0x80: negativeZero},
		elem.F8E4M3FNUZ: {0x80: nan, 0xFF: -240},
		elem.F8E5M2FNUZ: {0x80: nan, 0x7C: 32768},
		elem.F4E2M1:     {0: 0, 1: 0.5, 2: 1, 3: 1.5, 4: 2, 5: 3, 6: 4, 7: 6, 8: negativeZero, 15: -6},
		elem.F8E8M0:     {0: 0x1p-127, 127: 1, 254: 0x1p127, 255: nan},
		elem.I4:         {0xF: -1, 8: -8, 7: 7},
		elem.U4:         {0xF: 15},
		elem.I8:         {0x80: -128},
		elem.U8:         {0x80: 128},
		elem.I32:        {0xFFFFFFFF: -1},
		elem.I64:        {0xFFFFFFFF: 4294967295, math.MaxUint64: -1},
		elem.Bool:       {0: 0, 1: 1, 2: 1},
	} {
		for code, want := range values {
			assertSame(t, want, typ.Decode(code), "%s %#x", typ, code)
		}
	}
}

// bf16 is the top half of an f32, and e5m2 the top half of an f16.
func TestTruncatedFormats(t *testing.T) {
	for code := range uint64(1 << 16) {
		assertSame(t, float64(math.Float32frombits(uint32(code<<16))), elem.BF16.Decode(code))
	}
	for code := range uint64(1 << 8) {
		assertSame(t, elem.F16.Decode(code<<8), elem.F8E5M2.Decode(code))
	}
}

func TestEveryGapRoundsToNearestEven(t *testing.T) {
	for _, f := range signedFloats {
		sign := uint64(1) << (f.typ.Bits() - 1)
		for code := range f.maxCode {
			low, high := f.typ.Decode(code), f.typ.Decode(code+1)
			middle := (low + high) / 2
			for x, want := range map[float64]uint64{
				low: code, math.Nextafter(middle, 0): code, middle: code + code%2, math.Nextafter(middle, inf): code + 1, high: code + 1,
			} {
				negated := want | sign
				if want == 0 && math.IsNaN(f.typ.Decode(sign)) {
					negated = 0
				}
				if f.typ.Encode(x) != want || f.typ.Encode(-x) != negated {
					t.Fatalf("%s(±%g) is %#x and %#x, not %#x and %#x", f.typ, x, f.typ.Encode(x), f.typ.Encode(-x), want, negated)
				}
			}
		}
	}
}

func TestEncodeAtTheEdges(t *testing.T) {
	for typ, pairs := range map[elem.Type][][2]float64{
		elem.F32:        {{1 + 0x1p-24, 1}, {1e39, inf}, {nan, nan}},
		elem.F16:        {{65519.99, 65504}, {65520, inf}, {-1e300, -inf}, {inf, inf}, {nan, nan}},
		elem.BF16:       {{math.MaxFloat32, inf}, {nan, nan}},
		elem.F8E4M3:     {{465, 448}, {-inf, -448}, {nan, nan}},
		elem.F8E5M2:     {{61440, 57344}, {inf, 57344}, {nan, nan}},
		elem.F8E4M3FNUZ: {{1000, 240}, {-inf, -240}, {-1e-9, 0}, {nan, nan}},
		elem.F8E5M2FNUZ: {{inf, 57344}, {negativeZero, 0}, {nan, nan}},
		elem.F4E2M1:     {{7, 6}, {-inf, -6}, {nan, 0}},
		elem.F8E8M0:     {{1, 1}, {1.0001, 2}, {0.3, 0.5}, {0, 0x1p-127}, {inf, 0x1p127}, {nan, nan}},
		elem.I8:         {{0.5, 0}, {1.5, 1}, {-1.9, -1}, {127.5, 127}, {-128.5, -128}, {inf, 127}, {nan, 0}},
		elem.U8:         {{-3, 0}, {255.9, 255}, {300, 255}},
		elem.I4:         {{-9, -8}, {8, 7}},
		elem.U4:         {{16, 15}},
		elem.I32:        {{3e9, math.MaxInt32}, {-inf, math.MinInt32}},
		elem.Bool:       {{0.1, 1}, {negativeZero, 0}, {nan, 1}},
	} {
		for _, pair := range pairs {
			code := typ.Encode(pair[0])
			assert.Less(t, code, uint64(1)<<typ.Bits())
			assertSame(t, pair[1], typ.Decode(code), "%s(%g)", typ, pair[0])
		}
	}
	assert.Equal(t, int64(math.MaxInt64), elem.I64.Int(elem.I64.Encode(0x1p63)))
	assert.Equal(t, int64(math.MinInt64), elem.I64.Int(elem.I64.Encode(-inf)))
}

func TestConversionsMatchPyTorch(t *testing.T) {
	paths, err := filepath.Glob(filepath.Join(testenv.Cases(t), "convert_*"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	code := func(t tensorfile.Tensor, i int) uint64 {
		var word [8]byte
		size := t.Type.Bits() / 8
		copy(word[:], t.Data[i*size:][:size])
		return binary.LittleEndian.Uint64(word[:])
	}
	for _, path := range paths {
		file, err := tensorfile.Open(path)
		require.NoError(t, err)
		x, err := file.Read("x")
		require.NoError(t, err)
		y, err := file.Read("want.y")
		require.NoError(t, err)
		require.NoError(t, file.Close())
		for i := range x.Shape[0] {
			got := y.Type.Encode(x.Type.Decode(code(x, i)))
			assertSame(t, y.Type.Decode(code(y, i)), y.Type.Decode(got), "%s element %d", path, i)
		}
	}
}

func TestNames(t *testing.T) {
	require.Len(t, elem.All(), 19)
	for _, typ := range elem.All() {
		text, err := typ.MarshalText()
		require.NoError(t, err)
		var back elem.Type
		require.NoError(t, back.UnmarshalText(text))
		assert.Equal(t, typ, back)
	}
	assert.EqualError(t, new(elem.Type).UnmarshalText([]byte("f8")), `unknown element type "f8"`)
}

func TestArithmeticTypes(t *testing.T) {
	for typ, want := range map[elem.Type]elem.Type{
		elem.F8E8M0: elem.F32, elem.BF16: elem.F32, elem.U4: elem.I32, elem.I8: elem.I32, elem.I64: elem.I64, elem.Bool: elem.Bool,
	} {
		assert.Equal(t, want, typ.Arithmetic())
	}
}
