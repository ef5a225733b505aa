package tilec

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const windows = `kernel windows<T = f16, W = 4>(x: T[2 * N + 1, W], shift: i32, count: i32) -> (y: T[N, count]) {
    require N % 2 == 0
    grid n in N, j in count {
        y[n, j] = T(x[2 * n + 1, j] + shift)
    }
}`

func TestParametersAndSizesComeFromTheArguments(t *testing.T) {
	d := openInterp(t)
	k := must(Parse("windows.tile", []byte(windows), Options{}))
	x := must(FromSlice(d, []int32{0, 0, 1, 2, 0, 0, 3, 4, 0, 0}, 5, 2))
	y := must(k.Run(t.Context(), d, Args{"x": x, "shift": -10, "count": 2}))["y"]
	assert.Equal(t, "i32[2, 2]", y.String())
	assert.Equal(t, []int32{-9, -8, -7, -6}, must(ToSlice[int32](y)))
}

func TestArgumentMistakes(t *testing.T) {
	d := openInterp(t)
	x := func(shape ...int) *Tensor { return must(d.NewTensor(F16, shape...)) }
	for _, c := range []struct {
		set  map[string]string
		args Args
		want string
	}{
		{nil, Args{"x": x(4, 4)}, "2 * N + 1 is not 4 for any size N"},
		{nil, Args{"x": x(3, 4)}, "windows.tile:2:"},
		{nil, Args{"x": x(5)}, "x has shape [5], but [2 * N + 1, 4] is needed"},
		{nil, Args{"y": x(2, 2)}, "y has shape [2, 2], but [2, 1] is needed"},
		{nil, Args{"y": must(d.NewTensor(F32, 2, 1))}, "T is f16, the type of x"},
		{nil, Args{"shift": 1.5}, "shift is i32, which cannot hold 1.5"},
		{nil, Args{"shift": 1 << 31}, "cannot hold 2147483648"},
		{nil, Args{"shift": x(2)}, "shift is a scalar"},
		{nil, Args{"shift": x(1)}, "shift has type f16, but i32 is needed"},
		{nil, Args{"count": -1}, "-1"},
		{nil, Args{"x": 1}, "x is a tensor"},
		{nil, Args{"z": 1}, `no argument or size "z"`},
		{nil, Args{"W": 4}, "W is a compile-time parameter"},
		{map[string]string{"T": "f32"}, nil, "T is set to f32"},
		{map[string]string{"W": "8"}, nil, "x has shape [5, 4], but [5, 8] is needed"},
	} {
		args := Args{"x": x(5, 4), "shift": 0, "count": 1}
		for name, value := range c.args {
			args[name] = value
		}
		_, err := must(Parse("windows.tile", []byte(windows), Options{Set: c.set})).Plan(d, args)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestWordsBindToFourBitArguments(t *testing.T) {
	d := openInterp(t)
	k := must(Load("gemm", Options{Set: map[string]string{"TB": "u4", "TC": "f32"}}))
	a := must(d.FromFloats(F16, []float32{1, 10, 100}, 1, 3))
	for _, b := range []*Tensor{
		must(FromSlice(d, []uint8{0x21, 0xF3, 0x54, 0xF6}, 2, 2)),
		must(FromSlice(d, []int32{0x7777_7321, 0x7777_7654}, 2, 1)),
	} {
		for _, b := range []*Tensor{b, must(b.Preshuffle())} {
			c := must(k.Run(t.Context(), d, Args{"a": a, "b": b}))["c"]
			assert.Equal(t, []float32{321, 654}, must(c.Floats()))
		}
	}
	_, err := k.Plan(d, Args{"a": a, "b": must(d.NewTensor(U8, 2, 3))})
	require.ErrorContains(t, err, "b has shape [2, 3], but [2, 2] is needed")
	_, err = must(Load("gemm", Options{})).Plan(d, Args{"a": must(d.NewTensor(F16, 1, 4)), "b": must(d.NewTensor(U8, 2, 2))})
	assert.ErrorContains(t, err, "if b holds 4-bit values, set TB")
}
