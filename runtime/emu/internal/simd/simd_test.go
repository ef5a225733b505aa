package simd

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/runtime/emu/internal/minifloat"
)

func randomVec(random *rand.Rand) *Vec {
	v := new(Vec)
	for i := range v {
		v[i] = math.Float32bits(float32(random.NormFloat64() * 1000))
	}
	return v
}

func TestPortableLoopsAgreeWithTheHosts(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	a, b, c := randomVec(random), randomVec(random), randomVec(random)
	numbers := make([]float32, 32*8)
	for i := range numbers {
		numbers[i] = random.Float32()
	}
	var rows Rows
	for i := range 1024 {
		rows[i/16][i%16] = byte(random.Uint32())
	}
	var got, want [12]Vec
	FMA(&got[0], a, b, c)
	fmaGo(&want[0], a, b, c)
	Add(&got[1], a, b)
	addGo(&want[1], a, b)
	Mul(&got[2], a, b)
	mulGo(&want[2], a, b)
	AddInteger(&got[3], a, b)
	addIntegerGo(&want[3], a, b)
	for i, width := range []int{16, 32} {
		Product(&got[4+i], c, numbers[3:], numbers, width, 8)
		productGo(&want[4+i], c, numbers[3:], numbers, width, 8)
	}
	field := &Field{Up: 3, Down: 9, Keep: 0xff0ff, Flip: 0x8001}
	Extract(&got[10], a, field)
	extractGo(&want[10], a, field)
	got[11], want[11] = *a, *a
	Flush(&got[11], a[5]&^(1<<31))
	flushGo(&want[11], a[5]&^(1<<31))
	ToRegisters((*[4]Vec)(got[6:]), &rows)
	toRegistersGo((*[4]Vec)(want[6:]), &rows)
	require.Equal(t, want, got)
	for _, back := range []func(*Rows, *[4]Vec){FromRegisters, fromRegistersGo} {
		var again Rows
		back(&again, (*[4]Vec)(got[6:]))
		require.Equal(t, rows, again)
	}
}

func TestIntegerLoops(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	a, b := randomVec(random), randomVec(random)
	var got [6]Vec
	for i, loop := range []func(d, a, b *Vec){Sum, And, Or, Xor, ShiftLeft, ShiftRight} {
		loop(&got[i], a, b)
	}
	for lane, x := range a {
		y := b[lane]
		for i, want := range []uint32{x + y, x & y, x | y, x ^ y, y << (x % 32), y >> (x % 32)} {
			require.Equal(t, want, got[i][lane], "loop %d", i)
		}
	}
}

func TestPortableFMARoundsOnce(t *testing.T) {
	// The product lies half way between two floats, and the addend is too small for f64 to keep.
	a, b := float32(1+1.0/4096), float32(1+1.0/4096)
	for _, c := range []float32{1e-30, -1e-30, 0} {
		exact := new(big.Float).SetPrec(400).SetFloat64(float64(a) * float64(b))
		want, _ := exact.Add(exact, big.NewFloat(float64(c))).Float32()
		require.Equal(t, want, fma32(a, b, c))
	}
}

func requireSame(t *testing.T, want, got float32) {
	t.Helper()
	if math.Float32bits(want) != math.Float32bits(got) && (!math.IsNaN(float64(want)) || !math.IsNaN(float64(got))) {
		t.Fatalf("%v is not %v", got, want)
	}
}

func TestVectorDecodersAgreeWithTheTables(t *testing.T) {
	if Bytes == nil {
		t.Skip("this host decodes by table")
	}
	var from Vec
	var planes [4]Plane
	for lane := range from {
		from[lane] = 0x03020100 + uint32(lane)*0x04040404
	}
	for table, format := range map[*minifloat.Format]*ByteFormat{
		minifloat.E4M3: NewByteFormat(4, 7, 0x7f, 0x7f), minifloat.E4M3FNUZ: NewByteFormat(4, 8, 0xff, 0x80), minifloat.E5M2FNUZ: NewByteFormat(5, 16, 0xff, 0x80),
	} {
		Bytes(&planes, &from, format)
		for bits, want := range table.Values() {
			requireSame(t, want, planes[bits%4][bits/4])
		}
	}
	SignedBytes(&planes, &from)
	for bits := range 256 {
		requireSame(t, float32(int8(bits)), planes[bits%4][bits/4])
	}
	for first := 0; first < 1<<16; first += 128 {
		for lane := range from {
			from[lane] = uint32(first+2*lane)*0x10001 + 0x10000
		}
		Halves((*[2]Plane)(planes[:]), &from)
		for i := range 128 {
			requireSame(t, minifloat.F16.Values()[first+i], planes[i%2][i/2])
		}
	}
}
