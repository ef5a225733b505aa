package tilec

import (
	"context"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/runtime"
)

func fakeKernel() *Kernel {
	return must(LoadObject(fakeManifest(false, alignedVariant, smallVariant), nil, Options{}))
}

func TestLaunchEvaluatesTheManifest(t *testing.T) {
	d, gpu := openFake(t)
	k := fakeKernel()
	for _, by := range []float32{1.5, -2} {
		args := scaleArgs(d, 130)
		args["by"] = by
		require.NoError(t, k.Launch(t.Context(), d.Stream(), args))
		steps := gpu.take()
		require.Len(t, steps, 2)
		assert.Equal(t, []int{3, 30}, []int{steps[0].workgroups, steps[1].workgroups})
		assert.Equal(t, uint64(math.Float32bits(by)), steps[0].word(8))
		assert.Equal(t, []uint64{args["x"].(*Tensor).Address(), 130}, []uint64{steps[0].word(128), steps[0].word(136)})
		assert.Equal(t, args["y"].(*Tensor).Address(), steps[1].word(0))
	}
	require.NoError(t, k.Launch(t.Context(), d.Stream(), scaleArgs(d, 100)))
	assert.Len(t, gpu.take(), 1, "a step with no workgroups is left out")
}

func TestLaunchTakesTheFirstVariantWhoseGuardsHold(t *testing.T) {
	d, gpu := openFake(t)
	k := fakeKernel()
	shifted := func(n int) Args {
		args := scaleArgs(d, n)
		args["x"] = must(must(d.NewTensor(F32, n+1)).View(1, []int{n}, nil))
		return args
	}
	require.NoError(t, k.Launch(t.Context(), d.Stream(), scaleArgs(d, 8)))
	require.NoError(t, k.Launch(t.Context(), d.Stream(), shifted(8)))
	assert.Equal(t, "any", gpu.take()[1].symbol)
	assert.Equal(t, Plan{Variant: "aligned", Workspace: 256}, must(k.Plan(d, scaleArgs(d, 8))))
	_, err := k.Plan(d, shifted(1001))
	assert.ErrorContains(t, err, "none of the object's 2 variants")
	assert.ErrorContains(t, err, "N = 1001, so N <= 1000 is false")
}

func TestALaunchTakesTheFirstCheapestVariantOfAMenu(t *testing.T) {
	variant := func(name, rest string) string {
		return `{"name": "` + name + `", ` + rest + `,
			"steps": [{"symbol": "any", "threads": 64, "workgroups": "1", "params": {"bytes": 0, "fields": []}}]}`
	}
	k := must(LoadObject(fakeManifest(false,
		variant("tuned", `"guards": [{"holds": "N == 7"}]`),
		variant("narrow", `"cost": "N", "guards": [{"holds": "N < 1000"}]`),
		variant("wide", `"cost": "100 * cdiv(N, 256)", "guards": [{"holds": "N < 1000"}]`),
		variant("even", `"cost": "150", "guards": [{"holds": "N % 2 == 0 && N < 1000"}]`),
		variant("another", `"schedule": "another", "cost": "0", "guards": [{"holds": "N < 2000"}]`),
		variant("fallback", `"guards": []`)), nil, Options{}))
	d, _ := openFake(t)
	for n, want := range map[int]string{7: "tuned", 8: "narrow", 100: "narrow", 101: "wide", 301: "wide", 302: "even", 1000: "another", 2000: "fallback"} {
		assert.Equal(t, want, must(k.Plan(d, scaleArgs(d, n))).Variant, n)
	}
}

func TestALaunchWarnsOnceOfWhatTheDriverSpills(t *testing.T) {
	for scratch, want := range map[int]int{0: 0, 72: 1} {
		d, gpu := openFake(t)
		gpu.scratch = scratch
		var warnings []string
		k := must(LoadObject(fakeManifest(false, smallVariant), nil, Options{Warn: func(message string) { warnings = append(warnings, message) }}))
		for _, n := range []int{8, 9} {
			must(k.Run(t.Context(), d, scaleArgs(d, n)))
		}
		require.Len(t, warnings, want)
		for _, warning := range warnings {
			assert.Contains(t, warning, "each thread keeps 72 bytes in scratch memory")
		}
	}
}

func TestWarmLaunchesStillCheckTheirTensors(t *testing.T) {
	d, _ := openFake(t)
	other, _ := openFake(t)
	k, args := fakeKernel(), scaleArgs(d, 8)
	launch := func(x, y any) error { return k.Launch(t.Context(), d.Stream(), Args{"x": x, "by": 1.5, "y": y}) }
	require.NoError(t, launch(args["x"], args["y"]))
	assert.ErrorContains(t, launch(args["x"], args["x"]), "y is written, so it must not share memory with x")
	assert.ErrorContains(t, launch(scaleArgs(other, 8)["x"], args["y"]), "argument x belongs to another device")
	assert.ErrorContains(t, launch((*Tensor)(nil), args["y"]), "argument x: the tensor is nil")
	assert.ErrorContains(t, launch([]float32{1}, args["y"]), "argument x is a []float32")
	assert.ErrorContains(t, k.Launch(t.Context(), d.Stream(), Args{"x": args["x"], "by": 1.5}), "needs the argument y")

	sized := Args{"x": args["x"], "by": 1.5, "y": args["y"], "N": 8}
	require.NoError(t, k.Launch(t.Context(), d.Stream(), sized))
	sized["N"] = 9
	assert.ErrorContains(t, k.Launch(t.Context(), d.Stream(), sized), "x has shape [8], but [9] is needed")

	require.NoError(t, args["x"].(*Tensor).Free())
	assert.ErrorContains(t, launch(args["x"], args["y"]), "argument x: the tensor has been freed")
}

func TestWarmLaunchesAllocateNothing(t *testing.T) {
	d, gpu := openFake(t)
	gpu.quiet = true
	k, ctx, sets := fakeKernel(), t.Context(), []Args{scaleArgs(d, 500), scaleArgs(d, 500)}
	call := must(k.Bind(ctx, d, sets[0]))
	x, y := sets[0]["x"].(*Tensor), sets[1]["y"].(*Tensor)
	var failures int
	assert.Zero(t, testing.AllocsPerRun(20, func() {
		for _, err := range []error{
			k.Launch(ctx, d.Stream(), sets[0]), k.Launch(ctx, d.Stream(), sets[1]),
			k.Launch(ctx, d.Stream(), Args{"x": x, "by": 2.5, "y": y}), call.Launch(ctx, d.Stream()),
		} {
			if err != nil {
				failures++
			}
		}
	}))
	assert.Zero(t, failures)
	assert.Equal(t, 2, gpu.encoded, "each tensor map is encoded once")
}

func BenchmarkWarmLaunch(b *testing.B) {
	d, gpu := openFake(b)
	gpu.quiet = true
	k, args := fakeKernel(), scaleArgs(d, 500)
	b.ReportAllocs()
	for b.Loop() {
		if err := k.Launch(context.Background(), d.Stream(), args); err != nil {
			b.Fatal(err)
		}
	}
}

func TestEachStreamHasItsOwnWorkspace(t *testing.T) {
	d, gpu := openFake(t)
	k, second := fakeKernel(), must(d.NewStream())
	workspace := func(on *Stream, n int) uint64 {
		require.NoError(t, k.Launch(t.Context(), on, scaleArgs(d, n)))
		at := gpu.take()[0].word(0)
		_, err := gpu.Memory(runtime.Pointer(at), 4*n)
		require.NoError(t, err, "the workspace is large enough")
		return at
	}
	first := workspace(d.Stream(), 64)
	assert.Equal(t, first, workspace(d.Stream(), 32))
	assert.NotEqual(t, first, workspace(second, 64))
	workspace(d.Stream(), 1<<16)
}

func TestGroupedTable(t *testing.T) {
	d, gpu := openFake(t)
	k := must(LoadObject(fakeManifest(true, groupedVariant), nil, Options{}))
	groups := []Args{scaleArgs(d, 65), scaleArgs(d, 0), scaleArgs(d, 300)}
	require.Equal(t, 256+256+0+512, must(k.Plan(d, groups...)).Workspace)
	_, err := k.BindIn(t.Context(), must(d.NewTensor(U8, 1023)), groups...)
	require.ErrorContains(t, err, "the workspace has 1023 bytes, and this launch needs 1024")
	_, err = k.BindIn(t.Context(), groups[2]["x"].(*Tensor), groups...)
	require.ErrorContains(t, err, "the workspace shares memory with x")

	workspace := must(d.NewTensor(I64, 128))
	call := must(k.BindIn(t.Context(), workspace, groups...))
	require.NoError(t, call.Launch(t.Context(), d.Stream()))
	launch, base := gpu.take()[0], int64(workspace.Address())
	assert.Equal(t, []uint64{7, workspace.Address(), 3}, []uint64{uint64(launch.workgroups), launch.word(0), launch.word(8)})
	x := func(group int) int64 { return int64(groups[group]["x"].(*Tensor).Address()) }
	assert.Equal(t, []int64{x(0), 0, base + 256, 0, x(1), 2, base + 512, 0, x(2), 2, base + 512, 0}, must(ToSlice[int64](workspace))[:12])

	require.NoError(t, workspace.Free())
	assert.ErrorContains(t, call.Launch(t.Context(), d.Stream()), "its workspace has been freed")
	require.NoError(t, must(k.Bind(t.Context(), d)).Launch(t.Context(), d.Stream()))
	assert.Empty(t, gpu.take(), "no groups, no launch")
	_, err = k.Bind(t.Context(), d, groups[0], groups[0])
	assert.ErrorContains(t, err, "they belong to groups 0 and 1")
}

func TestGraphReplaysAndNoticesFrees(t *testing.T) {
	d, gpu := openFake(t)
	k, stream, args := fakeKernel(), must(d.NewStream()), scaleArgs(d, 8)
	graph := must(stream.Capture(func() error {
		assert.ErrorContains(t, stream.Synchronize(), "being captured")
		return k.Launch(t.Context(), stream, args)
	}))
	assert.Empty(t, gpu.take())
	for range 2 {
		require.NoError(t, graph.Launch(t.Context(), d.Stream()))
	}
	assert.Len(t, gpu.take(), 2)
	require.NoError(t, args["y"].(*Tensor).Free())
	assert.ErrorContains(t, graph.Launch(t.Context(), stream), "has been freed")
}

func TestDamagedManifestsAreRefused(t *testing.T) {
	d, _ := openFake(t)
	good := string(fakeManifest(false, alignedVariant))
	for _, c := range []struct{ old, new, want string }{
		{`"version": 1`, `"version": 2`, "has version 2, and this tilec reads version 1"},
		{`"variants"`, `"variants`, "not a manifest"},
		{`"sha256": "e`, `"sha256": "f`, "is not the object that the manifest describes"},
		{`"scale.hsaco"`, `"../scale.hsaco"`, "not in its own folder"},
		{`"gfx942"`, `"gfx1010"`, "is not supported"},
		{`"gfx942"`, `"sm_90a"`, "scale was built for sm_90a, and interp runs gfx942"},
		{`"offset": 128`, `"offset": 136`, "lies outside its block"},
		{`"bytes": 4,`, `"bytes": 3,`, "neither an integer nor a tensor map"},
		{`"box": [64]`, `"box": []`, "neither an integer nor a tensor map"},
		{`"workgroups": "N - 100", `, ``, "is incomplete"},
		{`"shape": ["N"]`, `"shape": [null]`, "is incomplete"},
		{`"y.addr"`, `"z.addr"`, `uses "z.addr", which no launch has`},
		{`"4 * N"`, `"4 *"`, "damaged"},
		{`"grouped": false`, `"grouped": true`, "has a record exactly if"},
	} {
		require.Contains(t, good, c.old)
		k, err := LoadObject([]byte(strings.Replace(good, c.old, c.new, 1)), nil, Options{})
		if err == nil {
			err = k.Launch(t.Context(), d.Stream(), scaleArgs(d, 8))
		}
		assert.ErrorContains(t, err, c.want)
	}
}

// FuzzManifest holds any manifest to this: it is refused, or it launches, and nothing panics.
func FuzzManifest(f *testing.F) {
	f.Add(fakeManifest(false, alignedVariant, smallVariant))
	f.Add(fakeManifest(true, groupedVariant))
	f.Fuzz(func(t *testing.T, manifest []byte) {
		k, err := LoadObject(manifest, nil, Options{})
		if err != nil {
			return
		}
		d, _ := openFake(t)
		args := scaleArgs(d, 130)
		if plan, err := k.Plan(d, args); err == nil && plan.Workspace < 1<<20 {
			if call, err := k.Bind(t.Context(), d, args); err == nil {
				_ = call.Launch(t.Context(), d.Stream())
				assert.NoError(t, call.Close())
			}
		}
	})
}
