package foreign_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/bindings/internal/foreign"
	"tilec/internal/host/launch"
	"tilec/internal/testenv"
)

func TestALaunchFollowsItsWords(t *testing.T) {
	device, err := foreign.Open("interp")
	require.NoError(t, err)
	const source = "kernel affine(a: f32, b: i32, x: f32[N]) -> (y: f32[N]) { grid n in N { y[n] = a * x[n] + b } }"
	kernel, err := tilec.Parse("affine.tile", []byte(source), tilec.Options{})
	require.NoError(t, err)
	memory, err := tilec.FromSlice(device.Device, []float32{1, 2, 0, 0, 0, 0}, 6)
	require.NoError(t, err)
	prepared, err := foreign.Call{Kernel: kernel, Device: device, Args: []foreign.Arg{
		{Name: "y", Type: tilec.F32, Shape: []int{2}}, {Name: "x", Type: tilec.F32, Shape: []int{2}},
		{Name: "a", Kind: foreign.Real}, {Name: "b", Kind: foreign.Integer},
	}}.Prepare()
	require.NoError(t, err)
	enqueue := func(y, x uint64, a float64, b int64) error {
		return prepared.Enqueue(0, []uint64{memory.Address() + 4*y, memory.Address() + 4*x, math.Float64bits(a), uint64(b)})
	}

	require.NoError(t, enqueue(2, 0, 10, 0))
	assert.ErrorContains(t, enqueue(3, 2, 10, 0), "must not share memory")
	assert.ErrorContains(t, prepared.Enqueue(0, []uint64{0, 0, 0, 0}), "argument y: cannot wrap a null pointer")
	require.NoError(t, enqueue(4, 2, 0.5, -1))
	values, err := memory.Floats()
	require.NoError(t, err)
	assert.Equal(t, []float32{1, 2, 10, 20, 4, 9}, values)
}

func TestASplitLaunchUsesTheCallersWorkspace(t *testing.T) {
	testenv.LLVM(t)
	t.Setenv("TILEC_CACHE", t.TempDir())
	const m, k = 16, 512
	device, err := foreign.Open("emu:gfx942")
	require.NoError(t, err)
	defer func() { require.NoError(t, device.Close()) }()
	gemm, err := tilec.Load("gemm", tilec.Options{Set: map[string]string{"TC": "f32", "split.k": "2"}})
	require.NoError(t, err)
	filled := func(of tilec.Type, value float32, count int) *tilec.Tensor {
		tensor, err := device.FromFloats(of, slices.Repeat([]float32{value}, count), count)
		require.NoError(t, err)
		return tensor
	}
	floats := func(tensor *tilec.Tensor) []float32 {
		values, err := tensor.Floats()
		require.NoError(t, err)
		return values
	}
	ones, c := filled(tilec.F16, 1, m*k), filled(tilec.F32, 0, m*m)
	words := []uint64{ones.Address(), ones.Address(), c.Address()}
	prepared, err := foreign.Call{Kernel: gemm, Device: device, Args: []foreign.Arg{
		{Name: "a", Type: tilec.F16, Shape: []int{m, k}}, {Name: "b", Type: tilec.F16, Shape: []int{m, k}},
		{Name: "c", Type: tilec.F32, Shape: []int{m, m}},
	}}.Prepare()
	require.NoError(t, err)

	require.ErrorIs(t, prepared.EnqueueIn(0, words, 256, 1<<30), launch.ErrNotReady, "it is not compiled")
	job, err := prepared.StartCompile(words)
	require.NoError(t, err)
	bytes, err := job.Wait(time.Hour)
	require.NoError(t, err)
	workspace := filled(tilec.F32, 0, int(bytes)/4)
	require.ErrorIs(t, prepared.EnqueueIn(0, words, workspace.Address(), 256), launch.ErrNotReady)
	require.ErrorContains(t, prepared.EnqueueIn(0, words, workspace.Address()+4, uint64(bytes)), "aligned")
	assert.Equal(t, make([]float32, m*m), floats(c), "nothing has been launched")

	require.NoError(t, prepared.EnqueueIn(0, words, workspace.Address(), uint64(bytes)))
	assert.Equal(t, slices.Repeat([]float32{k}, m*m), floats(c))
	assert.Contains(t, floats(workspace), float32(k/2), "the partial sums")
}

func TestOneLaunchTakesEveryPrecompiledShape(t *testing.T) {
	testenv.LLVM(t)
	const n, k = 16, 512
	device, err := foreign.Open("emu:gfx942")
	require.NoError(t, err)
	defer func() { require.NoError(t, device.Close()) }()
	gemm, err := tilec.Load("gemm", tilec.Options{Set: map[string]string{"TC": "f32", "split.k": "2"}})
	require.NoError(t, err)
	call := foreign.Call{Kernel: gemm, Device: device, Args: []foreign.Arg{
		{Name: "a", Type: tilec.F16, Shape: []int{1, k}, Strides: []int{k, 1}}, {Name: "b", Type: tilec.F16, Shape: []int{n, k}},
		{Name: "c", Type: tilec.F32, Shape: []int{1, n}},
	}}
	job, err := call.StartPrecompile("M", []int{3, 5})
	require.NoError(t, err)
	_, err = job.Wait(time.Hour)
	require.NoError(t, err)
	prepared, err := call.Prepare()
	require.NoError(t, err)
	require.Equal(t, 8, prepared.ShapeWords())

	ones, err := device.FromFloats(tilec.F16, slices.Repeat([]float32{1}, n*k), n*k)
	require.NoError(t, err)
	for _, m := range []uint64{3, 5} {
		c, err := tilec.FromSlice(device.Device, make([]float32, 6*n), 6*n)
		require.NoError(t, err)
		words, shapes := []uint64{ones.Address(), ones.Address(), c.Address()}, []uint64{m, k, 2 * k, 1, n, k, m, n}
		needed, err := prepared.EnqueueShapes(0, words, shapes, 0, 0)
		require.ErrorIs(t, err, launch.ErrNotReady)
		workspace, err := device.NewTensor(tilec.U8, int(needed))
		require.NoError(t, err)
		_, err = prepared.EnqueueShapes(0, words, shapes, workspace.Address(), uint64(needed))
		require.NoError(t, err)
		got, err := c.Floats()
		require.NoError(t, err)
		assert.Equal(t, append(slices.Repeat([]float32{k}, int(m)*n), make([]float32, (6-m)*n)...), got)

		shapes[0] = math.MaxUint64
		_, err = prepared.EnqueueShapes(0, words, shapes, 0, 0)
		assert.ErrorContains(t, err, "argument a: shape [-1, 512] has a negative extent")
	}
}
