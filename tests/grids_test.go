package tests

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

const normalise = `kernel normalise(x: f32[N]) -> (y: f32[N]) {
	var total: f32[1] = 0
	grid n in N {
		atomic total[0] += sum[n](x[n])
	}
	grid n in N {
		y[n] = x[n] / total[0]
	}
}`

func (r rig) normalised(x *tilec.Tensor) []float64 {
	xs := wide(r.floats(x))
	total := sumOver(0, len(xs), func(n int) float64 { return xs[n] })
	return mapRow(xs, func(_ int, x float64) float64 { return x / total })
}

func (r rig) positive() float32 { return r.small() + 4 }

// verified launches a kernel, judges it by the interpreter, and returns its outputs.
func (r rig) verified(k *tilec.Kernel, args tilec.Args) map[string]*tilec.Tensor {
	r.Helper()
	call := ok(k.Bind(r.Context(), r.device, args))(r)
	ok(call.Verify(r.Context()))(r)
	return call.Outputs(0)
}

func TestSeveralGridsAreOneCall(t *testing.T) {
	onEach(t, func(r rig) {
		k, x := r.parse(normalise, ""), r.tensor(tilec.F32, r.positive, 5000)
		r.equals(r.verified(k, tilec.Args{"x": x})["y"], r.normalised(x))

		// Each replay must clear the temporary again.
		y, stream := r.tensor(tilec.F32, nan, 5000), ok(r.device.NewStream())(r)
		graph := ok(stream.Capture(func() error { return k.Launch(r.Context(), stream, tilec.Args{"x": x, "y": y}) }))(r)
		for range 2 {
			require.NoError(r, graph.Launch(r.Context(), stream))
		}
		require.NoError(r, stream.Synchronize())
		r.equals(y, r.normalised(x))
	})
}

func TestSeveralGridsInABuiltObjectAndInGroups(t *testing.T) {
	onCompiled(t, func(r rig) {
		object := ok(r.parse(normalise, "").Build(r.Context(), tilec.BuildOptions{Target: r.device.Info().Target}))(r)
		x := r.tensor(tilec.F32, r.positive, 777)
		r.equals(r.run(ok(tilec.LoadObject(object.Manifest, object.Code, tilec.Options{}))(r), tilec.Args{"x": x})["y"], r.normalised(x))

		groups := []tilec.Args{{"x": x}, {"x": r.tensor(tilec.F32, r.positive, 3000)}}
		call := ok(ok(tilec.Parse("test.tile", []byte(normalise), tilec.Options{Grouped: true}))(r).Bind(r.Context(), r.device, groups...))(r)
		ok(call.Verify(r.Context()))(r)
		for i, group := range groups {
			r.equals(call.Outputs(i)["y"], r.normalised(group["x"].(*tilec.Tensor)))
		}
	})
}

const twoLayers = `import "gemm"
import "softmax"

kernel doubled<BY = 2>(x: f16[M, 2 * H]) -> (y: f16[M, H]) {
	grid m in M, h in H {
		y[m, h] = f16(BY * (x[m, 2 * h] + x[m, 2 * h + 1]))
	}
}

kernel layers(x: f16[S, K], w1: f16[I, K], w2: f16[N, I / 2]) -> (logits: f32[S, N], p: f32[S, N]) {
	var wide: f16[S, I]
	var narrow: f16[S, I / 2]
	gemm(x, w1, wide)
	doubled<BY = 3>(wide, narrow)
	gemm(narrow, w2, logits)
	softmax(logits, p)
}`

func TestKernelsCallKernels(t *testing.T) {
	onEach(t, func(r rig) {
		bit := func() float32 { return float32(r.random.IntN(3) - 1) }
		x, w1, w2 := r.tensor(tilec.F16, bit, 20, 48), r.tensor(tilec.F16, bit, 64, 48), r.tensor(tilec.F16, r.eighths, 24, 32)
		got, first := r.verified(r.parse(twoLayers, ""), tilec.Args{"x": x, "w1": w1, "w2": w2}), r.product(x, w1, nil)
		weights := r.matrix(w2)
		r.equals(got["logits"], table(20, 24, func(s, n int) float64 {
			return sumOver(0, 32, func(h int) float64 { return 3 * (first[s*64+2*h] + first[s*64+2*h+1]) * weights(n, h) })
		}))
		r.near(got["p"], r.eachRow(got["logits"], softmaxOf), 1e-4, math.SmallestNonzeroFloat32*0x1p24)

		_, err := r.parse(twoLayers, "").Plan(r.device, tilec.Args{"x": x, "w1": r.tensor(tilec.F16, bit, 65, 48), "w2": w2})
		require.ErrorContains(r, err, "layers requires I == 2 * (I / 2)")
	})
}

func TestAScheduleGovernsTheGridsThatHaveItsAxes(t *testing.T) {
	r := compiler(t)
	sizes := tilec.BuildOptions{Sizes: map[string]int{"S": 512, "K": 512, "I": 512, "N": 512}}
	text := string(ok(r.parse(twoLayers, "block=m:48,n:48,k:32 mma=m:16,n:16 split.k=1").Emit(t.Context(), "tir", sizes))(r))
	var governed []bool
	for _, step := range strings.Split(text, "kernel layers")[1:] {
		governed = append(governed, strings.Contains(step, "axis m tile=48"))
	}
	assert.Equal(t, []bool{true, false, true, false}, governed)
}

// A grid's bounds may come from what the grid before it counted.
func TestAGridSizedByAnEarlierOne(t *testing.T) {
	const source = `kernel counted(x: i32[N]) -> (y: i32[N]) {
		var count: i32[1] = 0
		grid n in N {
			y[n] = -1
			atomic count[0] += sum[n](i32(x[n] > 0))
		}
		let positives = count[0]
		grid n in positives {
			y[n] = positives
		}
	}`
	onEach(t, func(r rig) {
		r.equals(r.verified(r.parse(source, ""), tilec.Args{"x": r.vector(tilec.I32, 1, 0, 5, -2, 0)})["y"], []float64{2, 2, -1, -1, -1})
	})
}

func TestVerifyDoesNotJudgeWhatATemporaryHeldAtFirst(t *testing.T) {
	const source = `kernel unset(x: f32[N]) -> (y: f32[N]) {
		var t: f32[N]
		grid n in N {
			y[n] = x[n] + t[n]
		}
	}`
	r := open(t, "interp", tilec.EmulatorOptions{})
	_, err := ok(r.parse(source, "").Bind(t.Context(), r.device, tilec.Args{"x": r.vector(tilec.F32, 1, 2)}))(r).Verify(t.Context())
	require.ErrorIs(t, err, tilec.ErrNotCompared)
}
