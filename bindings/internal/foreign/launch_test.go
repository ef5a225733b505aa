package foreign_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/bindings/internal/foreign"
)

func TestALaunchFollowsItsWords(t *testing.T) {
	device, err := foreign.Open("interp")
	require.NoError(t, err)
	const source = "kernel affine(a: f32, b: i32, x: f32[N]) -> (y: f32[N]) { grid n in N { y[n] = a * x[n] + b } }"
	kernel, err := tilec.Parse("affine.tile", []byte(source), tilec.Options{})
	require.NoError(t, err)
	memory, err := tilec.FromSlice(device.Device, []float32{1, 2, 0, 0, 0, 0}, 6)
	require.NoError(t, err)
	launch, err := foreign.Call{Kernel: kernel, Device: device, Args: []foreign.Arg{
		{Name: "y", Type: tilec.F32, Shape: []int{2}}, {Name: "x", Type: tilec.F32, Shape: []int{2}},
		{Name: "a", Kind: foreign.Real}, {Name: "b", Kind: foreign.Integer},
	}}.Prepare()
	require.NoError(t, err)
	enqueue := func(y, x uint64, a float64, b int64) error {
		return launch.Enqueue(0, []uint64{memory.Address() + 4*y, memory.Address() + 4*x, math.Float64bits(a), uint64(b)})
	}

	require.NoError(t, enqueue(2, 0, 10, 0))
	assert.ErrorContains(t, enqueue(3, 2, 10, 0), "must not share memory")
	assert.ErrorContains(t, launch.Enqueue(0, []uint64{0, 0, 0, 0}), "argument y: cannot wrap a null pointer")
	require.NoError(t, enqueue(4, 2, 0.5, -1))
	values, err := memory.Floats()
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2, 10, 20, 4, 9}, values)
}
