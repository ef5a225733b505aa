package tests

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tilec"
	"tilec/runtime"
	"tilec/stdlib"
)

func TestEveryTripCount(t *testing.T) {
	onCompiled(t, func(r rig) {
		schedulers := []string{"intrawave", "interwave"}
		if r.device.Info().Target == "sm_90a" {
			schedulers = append(schedulers, "specialized")
		}
		for _, scheduler := range schedulers {
			for prefetch := 1; prefetch <= 4; prefetch++ {
				set := fmt.Sprintf("scheduler=%s prefetch=%d", scheduler, prefetch)
				r.each(set, func(r rig) {
					k := r.load("gemm", set+" block.m=64 block.n=64 block.k=64 split.k=1")
					for tiles := range 2*prefetch + 3 {
						if tiles == 0 && scheduler == "specialized" { // the copy engine takes no empty tensor
							continue
						}
						r.multiplies(k, r.tensor(tilec.F16, r.small, 20, 64*tiles), r.tensor(tilec.F16, r.small, 24, 64*tiles))
					}
				})
			}
		}
	})
}

func TestOneBufferHasItsBarriers(t *testing.T) {
	t.Parallel()
	r := open(t, emulator, tilec.EmulatorOptions{Check: true})
	k, args := r.load("gemm", "TC=f32 block=m:64,n:64,k:32 warps=m:2,n:2 buffers=1 prefetch=1 split.k=1 pad=()"), r.gemmGroup(64, 64, 256)
	r.multiplies(k, args["a"].(*tilec.Tensor), args["b"].(*tilec.Tensor))

	// Each barrier is needed, the back edge's among them: without it, the emulator sees a race.
	const barrier, nop = "\x00\x00\x8a\xbf", "\x00\x00\x80\xbf"
	object := ok(k.Build(t.Context(), tilec.BuildOptions{Sizes: map[string]int{"M": 64, "N": 64, "K": 256}}))(r)
	parts := strings.Split(string(object.Code), barrier)
	require.GreaterOrEqual(t, len(parts)-1, 2)
	for i := 1; i < len(parts); i++ {
		code := strings.Join(parts[:i], barrier) + nop + strings.Join(parts[i:], barrier)
		manifest := bytes.Replace(object.Manifest, []byte(runtime.Digest(object.Code)), []byte(runtime.Digest([]byte(code))), 1)
		r := open(t, emulator, tilec.EmulatorOptions{Check: true})
		_, err := ok(tilec.LoadObject(manifest, []byte(code), tilec.Options{}))(r).Run(t.Context(), r.device, r.gemmGroup(64, 64, 256))
		require.ErrorContains(t, err, "race")
		assert.ErrorContains(t, err, "gemm.tile:")
	}
}

func (r rig) splitProblem() (*tilec.Kernel, tilec.Args) {
	return r.load("gemm", "split.k=8 TC=f32"), tilec.Args{"a": r.tensor(tilec.F16, r.normal, 4, 4096), "b": r.tensor(tilec.F16, r.normal, 24, 4096)}
}

func TestSplitGivesTheSameBitsInAnyOrder(t *testing.T) {
	t.Parallel()
	var first []byte
	for seed := range uint64(20) {
		r := open(t, emulator, tilec.EmulatorOptions{Seed: seed + 1})
		k, args := r.splitProblem()
		c := r.run(k, args)["c"]
		if seed == 0 {
			// 4096 products of about 1, each rounded to 24 bits as it is added.
			r.near(c, r.product(args["a"].(*tilec.Tensor), args["b"].(*tilec.Tensor), nil), 0, 4096.0/(1<<22))
			first = ok(c.Bytes())(r)
		}
		require.Equal(t, first, ok(c.Bytes())(r), "seed %d", seed)
	}
}

func TestSplitDependsOnNothingLeftBehind(t *testing.T) {
	onCompiled(t, func(r rig) {
		k, args := r.load("gemm", "split.k=8"), r.gemmGroup(4, 24, 4096)
		size := ok(k.Plan(r.device, args))(r).Workspace
		require.Positive(r, size)
		workspace := ok(r.device.FromBytes(tilec.U8, bytes.Repeat([]byte{0xFF}, size), size))(r)
		require.NoError(r, ok(k.BindIn(r.Context(), workspace, args))(r).Launch(r.Context(), r.device.Stream()))
		r.areProducts([]tilec.Args{args})

		problems := []tilec.Args{r.gemmGroup(4, 24, 4096), r.gemmGroup(4, 24, 4096), r.gemmGroup(4, 24, 4096)}
		captured := ok(r.device.NewStream())(r)
		graph := ok(captured.Capture(func() error { return k.Launch(r.Context(), captured, problems[2]) }))(r)
		var streams errgroup.Group
		for i, stream := range []*tilec.Stream{captured, ok(r.device.NewStream())(r), ok(r.device.NewStream())(r)} {
			streams.Go(func() (err error) {
				for range 3 {
					if i == 2 {
						err = errors.Join(err, graph.Launch(r.Context(), stream))
					} else {
						err = errors.Join(err, k.Launch(r.Context(), stream, problems[i]))
					}
				}
				return errors.Join(err, stream.Synchronize())
			})
		}
		require.NoError(r, streams.Wait())
		r.areProducts(problems)
	})
}

func TestManyGoroutinesOnTwoDevices(t *testing.T) {
	onEach(t, func(r rig) {
		k, rigs := r.load("gemm", ""), []rig{r, open(r.T, r.device.Info().Name, tilec.EmulatorOptions{})}
		var launches errgroup.Group
		var problems [2][]tilec.Args
		for i := range 64 {
			on, args := rigs[i%2].device, rigs[i%2].gemmGroup(3, 8, 64)
			problems[i%2] = append(problems[i%2], args)
			launches.Go(func() error { return k.Launch(r.Context(), on.Stream(), args) })
		}
		require.NoError(r, launches.Wait())
		rigs[0].areProducts(problems[0])
		rigs[1].areProducts(problems[1])
	})
}

// phantom returns arguments of the right shapes that can be planned for, though not launched.
func (r rig) phantom(k *tilec.Kernel, rows, columns, depth int) tilec.Args {
	args := tilec.Args{}
	for i, arg := range ok(k.Arguments(r.device, tilec.Args{"M": rows, "N": columns, "K": depth}))(r) {
		args[arg.Name] = ok(r.device.Wrap(uint64(i+1)<<40, arg.Type, arg.Shape, nil))(r)
	}
	return args
}

func TestEveryMTakesOneOfSixteenVariants(t *testing.T) {
	onCompiled(t, func(r rig) {
		k := r.load("gemm_bquant", "")
		object := ok(k.Build(r.Context(), tilec.BuildOptions{Target: r.device.Info().Target, Sizes: map[string]int{"N": 5120, "K": 5120}}))(r)
		built := ok(tilec.LoadObject(object.Manifest, object.Code, tilec.Options{}))(r)
		jit, ahead := map[string]bool{}, map[string]bool{}
		for rows := 1; rows <= 4096; rows++ {
			// Planning takes milliseconds, so the larger sizes are sampled.
			if rows > 65 && rows%61 != 0 {
				continue
			}
			args := r.phantom(k, rows, 5120, 5120)
			jit[ok(k.Plan(r.device, args))(r).Variant] = true
			ahead[ok(built.Plan(r.device, args))(r).Variant] = true
		}
		assert.LessOrEqual(r, len(jit), 16, slices.Sorted(maps.Keys(jit)))
		assert.Equal(r, jit, ahead, "the object holds each of them")
	})
}

func TestUntunedSizesGetFittingTiles(t *testing.T) {
	t.Parallel()
	r := open(t, emulator, tilec.EmulatorOptions{})
	k := r.load("gemm_abquant", "GN=128")
	for _, rows := range []int{1, 16, 600, 16384} {
		object := ok(k.Build(t.Context(), tilec.BuildOptions{Sizes: map[string]int{"M": rows, "N": 5120, "K": 5120}}))(r)
		step := ok(runtime.DecodeManifest(object.Manifest))(r).Variants[0].Steps[0]
		values := map[string]int64{"M": int64(rows), "N": 5120, "K": 5120, "device.units": int64(r.device.Info().Units)}
		workgroups, known := step.Workgroups.Eval(values)
		require.True(t, known)
		assert.GreaterOrEqual(t, workgroups, values["device.units"]/2, "%s fills the device at M = %d", object.Variants[0], rows)
		if rows > 512 {
			assert.LessOrEqual(t, workgroups, int64(rows)*5120/(64*64), "%s has large tiles at M = %d", object.Variants[0], rows)
		}
	}
}

// withSchedules returns gemm with schedules of the test's own.
func (r rig) withSchedules(schedules string, options tilec.Options) *tilec.Kernel {
	source, _ := stdlib.Source("gemm")
	source, _, _ = bytes.Cut(source, []byte("\nschedule "))
	return ok(tilec.Parse("gemm.tile", slices.Concat(source, []byte(schedules)), options))(r)
}

const rivals = `
schedule hopper of gemm for sm_90a { block = (m: 64, n: 64, k: 64) }
schedule bytes of gemm { mma = (m: 16, n: 16, k: 32) }
schedule packed of gemm { preshuffle = (b) }
schedule whole of gemm when M > 16 {
    block = (m: 32, n: 32, k: 32)
    pad = ()
}
schedule tall of gemm when M > 16 { block = (m: 64, n: 32, k: 32) }
`

func TestTheFirstScheduleThatServesIsTaken(t *testing.T) {
	t.Parallel()
	r := open(t, emulator, tilec.EmulatorOptions{Check: true})
	k := r.withSchedules(rivals, tilec.Options{Set: settings("TC=f32")})
	object := ok(k.Build(t.Context(), tilec.BuildOptions{}))(r)
	built := ok(tilec.LoadObject(object.Manifest, object.Code, tilec.Options{}))(r)
	for rows, want := range map[int]string{64: "whole", 65: "tall", 16: ""} {
		args := r.gemmGroup(rows, 32, 64)
		assert.Equal(t, want, ok(k.Plan(r.device, args))(r).Schedule)
		assert.Equal(t, want, ok(built.Plan(r.device, args))(r).Schedule)
		r.multiplies(built, args["a"].(*tilec.Tensor), args["b"].(*tilec.Tensor))
	}
	odd, _ := r.place(r.tensor(tilec.F16, r.small, 33, 37), 1, 1, 35)
	r.multiplies(built, odd, r.tensor(tilec.F16, r.small, 9, 37))

	bytes := tilec.Args{"a": r.tensor(tilec.I8, r.small, 16, 64), "b": r.tensor(tilec.I8, r.small, 16, 64)}
	assert.Equal(t, "bytes", ok(k.Plan(r.device, bytes))(r).Schedule)
	packed := r.gemmGroup(64, 32, 64)
	packed["b"] = ok(packed["b"].(*tilec.Tensor).Preshuffle())(r)
	assert.Equal(t, "packed", ok(k.Plan(r.device, packed))(r).Schedule)
	_, err := built.Plan(r.device, packed)
	assert.ErrorContains(t, err, "the object was not built for that")
}

func TestAScheduleThatIsInsistedOnMustServe(t *testing.T) {
	t.Parallel()
	r := open(t, emulator, tilec.EmulatorOptions{})
	for _, c := range []struct {
		schedule, set string
		rows          int
		want          string
	}{
		{"hopper", "", 64, "schedule hopper is for sm_90a, not gfx942"},
		{"bytes", "", 64, "mma"},
		{"packed", "", 64, "preshuffles b, which does not come packed"},
		{"whole", "", 16, "M = 16, so M > 16 is false"},
		{"whole", "", 65, "pad leaves m out"},
		{"", "prefetch=1", 65, "pad leaves m out"},
		{"nobody", "", 64, "it has hopper, bytes, packed, whole, tall"},
	} {
		_, err := r.withSchedules(rivals, tilec.Options{Schedule: c.schedule, Set: settings(c.set)}).Plan(r.device, r.gemmGroup(c.rows, 32, 64))
		assert.ErrorContains(t, err, c.want)
	}
}

func TestWrongSchedulesAreExplained(t *testing.T) {
	t.Parallel()
	r := open(t, emulator, tilec.EmulatorOptions{})
	const huge = "\nschedule huge of gemm {\n    block = (m: 256, n: 256, k: 128)\n    buffers = 2\n}\n"
	const odd = "\nschedule odd of gemm {\n    block = (m: 48, n: 64)\n    warps = (m: 4, n: 1)\n    mma = (m: 16, n: 16, k: 32)\n}\n"
	for schedule, wants := range map[string][]string{
		huge: {"block = (m: 256", "131072 bytes of LDS", "gfx942 has 65536", "2 × 32768", "help: buffers = 1"},
		odd:  {"block = (m: 48", "4 waves along m × 16", "m: 64"},
	} {
		k := r.withSchedules(schedule, tilec.Options{Set: settings("TA=f8 TB=f8")})
		_, buildErr := k.Build(t.Context(), tilec.BuildOptions{})
		_, planErr := k.Plan(r.device, r.phantom(k, 512, 512, 512))
		for _, want := range wants {
			assert.ErrorContains(t, buildErr, want)
			assert.ErrorContains(t, planErr, want)
		}
	}
	fixed := r.withSchedules(huge, tilec.Options{Set: settings("TA=f8 TB=f8 buffers=1")})
	assert.Equal(t, "huge", ok(fixed.Plan(r.device, r.phantom(fixed, 512, 512, 512)))(r).Schedule)
}
