package strided

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir/elem"
)

// offsets lists each element's offset, row-major.
func offsets(v View) []int {
	all := []int{0}
	for dim, extent := range v.Shape {
		var next []int
		for _, at := range all {
			for i := range extent {
				next = append(next, at+i*v.Strides[dim])
			}
		}
		all = next
	}
	return all
}

func nibblesOf(v View, address int) map[int]int {
	covered, width := map[int]int{}, v.Type.Bits()/4
	for _, at := range offsets(v) {
		for i := range width {
			covered[2*address+at*width+i]++
		}
	}
	return covered
}

func randomView(random *rand.Rand) View {
	v := View{Type: []elem.Type{elem.U4, elem.I8, elem.F16, elem.F32}[random.IntN(4)]}
	for range 1 + random.IntN(3) {
		v.Shape, v.Strides = append(v.Shape, random.IntN(5)), append(v.Strides, random.IntN(14))
	}
	return v
}

func TestOverlapAgreesWithEnumeration(t *testing.T) {
	random, shared := rand.New(rand.NewPCG(1, 2)), 0
	for range 20000 {
		a, b, atA, atB := randomView(random), randomView(random), 64+random.IntN(40), 64+random.IntN(40)
		inA, twice, both := nibblesOf(a, atA), false, false
		for _, count := range inA {
			twice = twice || count > 1
		}
		for nibble := range nibblesOf(b, atB) {
			both = both || inA[nibble] > 0
		}
		require.Equal(t, twice, a.OverlapsItself(), "%#v", a)
		require.Equal(t, both, Overlap(a, uint64(atA), b, uint64(atB)), "%#v at %d, %#v at %d", a, atA, b, atB)
		if both {
			shared++
		}
	}
	assert.InDelta(t, 10000, shared, 9000, "both answers must be common")
}

func TestLargeInterleavedViewsDoNotOverlap(t *testing.T) {
	parts := View{Type: elem.F32, Shape: []int{1 << 14, 1 << 14}, Strides: []int{1 << 15, 2}}
	assert.False(t, Overlap(parts, 0, parts, 4), "real and imaginary parts")
	assert.True(t, Overlap(parts, 0, parts, 8))
	half := View{Type: elem.F16, Shape: []int{1 << 24, 64}, Strides: []int{128, 1}}
	assert.False(t, Overlap(half, 0, half, 128), "left and right halves")
	assert.True(t, Overlap(half, 0, half, 126))
	assert.False(t, half.OverlapsItself())
}

func TestPackedFollowsItsFormula(t *testing.T) {
	for _, of := range []elem.Type{elem.I4, elem.I8, elem.F16, elem.F32} {
		const batch, n, k, paddedN = 2, 19, 133, 32
		e := 128 / of.Bits()
		paddedK := (k + 4*e - 1) / (4 * e) * 4 * e
		dense, packed := RowMajor(of, []int{batch, n, k}), Preshuffled(of, []int{batch, n, k})
		from, want := make([]byte, dense.Bytes()), make([]byte, batch*paddedN*paddedK*of.Bits()/8)
		for i, at := range offsets(dense) {
			g, row, column, value := i/(n*k), i/k%n, i%k, uint64(1+i*7%13)
			Set(of, from, at, value)
			Set(of, want, g*paddedN*paddedK+((row/16)*(paddedK/e)+column/e)*16*e+(row%16)*e+column%e, value)
		}
		got, back := make([]byte, packed.Bytes()), make([]byte, len(from))
		Copy(got, packed, from, dense)
		require.Equal(t, want, got, of)
		Copy(back, dense, got, packed)
		require.Equal(t, from, back, of)
	}
}

func TestPiecesSkipGapsAndCoverAll(t *testing.T) {
	for _, v := range []View{
		{Type: elem.F16, Shape: []int{3, 5, 7}, Strides: []int{1 << 30, 1 << 25, 1}},
		{Type: elem.U4, Shape: []int{6, 5}, Strides: []int{1, 1 << 22}},
	} {
		want, got, read := map[int]int{}, map[int]int{}, 0
		for i, at := range offsets(v.Dense()) {
			want[at] = offsets(v)[i]
		}
		require.NoError(t, v.Pieces(func(piece View, at int, dense View, denseAt int) error {
			read += piece.Bytes()
			for i, offset := range offsets(dense) {
				got[denseAt*8/v.Type.Bits()+offset] = at*8/v.Type.Bits() + offsets(piece)[i]
			}
			return nil
		}))
		assert.Equal(t, want, got)
		assert.Less(t, read, v.Bytes()*2/3)
	}
}

func TestNewRefuses(t *testing.T) {
	for want, v := range map[string]View{
		"negative extent": {Type: elem.F32, Shape: []int{2, -1}},
		"is too large":    {Type: elem.F32, Shape: []int{1 << 40, 1 << 40}},
		"are too large":   {Type: elem.F32, Shape: []int{4}, Strides: []int{1 << 62}},
		"one is negative": {Type: elem.F32, Shape: []int{2}, Strides: []int{-1}},
		"has 1 strides":   {Type: elem.F32, Shape: []int{2, 2}, Strides: []int{1}},
		"split a byte":    {Type: elem.I4, Shape: []int{2, 3}, Strides: []int{3, 1}},
		"no element type": {Shape: []int{2}},
	} {
		_, err := New(v.Type, v.Shape, v.Strides)
		assert.ErrorContains(t, err, want)
	}
}
