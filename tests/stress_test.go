package tests

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tilec"
	"tilec/internal/testenv"
)

// compiler is the last of the devices, which is a GPU if there is one. A test that opens
// it runs alone, so it may change the environment and look at the heap.
func compiler(t *testing.T) rig {
	name := devices()[len(devices())-1]
	if name == "interp" && chosen == "" {
		name = devices()[0]
	}
	if name == "interp" {
		t.Skip("this test needs a device that runs compiled code")
	}
	return open(t, name, tilec.EmulatorOptions{})
}

// watchLLC starts from an empty cache, with an llc that notes each start in the folder's
// file "started" and then runs its script "first".
func (r rig) watchLLC() (dir string) {
	if goruntime.GOOS == "windows" {
		r.Skip("the stand-in for llc is a shell script")
	}
	llvm, dir := testenv.LLVM(r, r.device.Info().Target), r.TempDir()
	for _, name := range []string{"ld.lld", "llvm-objdump"} {
		if path, err := llvm.Program(name); err == nil {
			require.NoError(r, os.Symlink(path, filepath.Join(dir, name)))
		}
	}
	script := fmt.Sprintf("#!/bin/sh\ncase $* in *-mcpu*) echo >>%[1]s/started; . %[1]s/first;; esac\nexec %q \"$@\"\n", fmt.Sprintf("%q", dir), llvm.LLC)
	require.NoError(r, os.WriteFile(filepath.Join(dir, "llc"), []byte(script), 0o777))
	require.NoError(r, os.WriteFile(filepath.Join(dir, "first"), nil, 0o666))
	require.NoError(r, os.Mkdir(filepath.Join(dir, "files"), 0o777))
	r.Setenv("TILEC_LLVM", dir)
	r.Setenv("TILEC_CACHE", filepath.Join(dir, "files"))
	r.Setenv("TMPDIR", filepath.Join(dir, "files"))
	return dir
}

func TestConcurrentFirstCallsShareOneCompilation(t *testing.T) {
	r := compiler(t)
	dir := r.watchLLC()
	var calls errgroup.Group
	var problems []tilec.Args
	for range 16 {
		k, args := r.load("gemm", ""), r.gemmGroup(3, 8, 64)
		problems = append(problems, args)
		calls.Go(func() error { return k.Launch(t.Context(), r.device.Stream(), args) })
	}
	require.NoError(t, calls.Wait())
	r.areProducts(problems)
	assert.Equal(t, "\n", string(ok(os.ReadFile(filepath.Join(dir, "started")))(r)))
}

func TestFailedOrCancelledCompilationLeavesNothing(t *testing.T) {
	r := compiler(t)
	dir, k, args := r.watchLLC(), r.load("gemm", ""), r.gemmGroup(3, 8, 64)
	launch := func(ctx context.Context, first string) error {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "first"), []byte(first), 0o666))
		return k.Launch(ctx, r.device.Stream(), args)
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		for _, err := os.Stat(filepath.Join(dir, "started")); err != nil && ctx.Err() == nil; _, err = os.Stat(filepath.Join(dir, "started")) {
			time.Sleep(time.Millisecond)
		}
	}()
	assert.ErrorIs(t, launch(ctx, "exec sleep 600"), context.Canceled)
	assert.ErrorContains(t, launch(t.Context(), "echo half an object; echo out of registers >&2; exit 1"), "out of registers")
	assert.Empty(t, ok(os.ReadDir(filepath.Join(dir, "files")))(r))
	require.NoError(t, launch(t.Context(), ""))
	r.areProducts([]tilec.Args{args})
}

func TestMisusedMemoryIsAnError(t *testing.T) {
	onEach(t, func(r rig) {
		_, err := r.device.NewTensor(tilec.F32, 1<<20, 1<<20)
		assert.ErrorContains(r, err, "out of memory")

		k, args := r.load("gemm", ""), r.gemmGroup(3, 8, 64)
		call, b := ok(k.Bind(r.Context(), r.device, args))(r), args["b"].(*tilec.Tensor)
		args["b"] = open(r.T, r.device.Info().Name, tilec.EmulatorOptions{}).tensor(tilec.F16, r.small, 8, 64)
		assert.ErrorContains(r, k.Launch(r.Context(), r.device.Stream(), args), "argument b belongs to another device")

		args["b"] = ok(b.Permute(0, 1))(r)
		require.NoError(r, b.Free())
		assert.ErrorContains(r, k.Launch(r.Context(), r.device.Stream(), args), "argument b: the tensor has been freed")
		assert.ErrorContains(r, call.Launch(r.Context(), r.device.Stream()), "argument b: the tensor has been freed")
		assert.ErrorContains(r, b.Free(), "has been freed")
		r.multiplies(k, args["a"].(*tilec.Tensor), r.tensor(tilec.F16, r.small, 8, 64))
	})
}

const counter = `kernel counter(inout x: i32[N]) { grid n in N { x[n] += 1 } }`

func liveObjects() int {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&stats)
	return int(stats.HeapObjects)
}

func TestManyLaunchesLeakNothing(t *testing.T) {
	const warmUp, launches = 1000, 100_000
	r := compiler(t)
	k := ok(tilec.Parse("counter.tile", []byte(counter), tilec.Options{Set: settings("warps.n=1 block.n=1")}))(r)
	args := tilec.Args{"x": ok(tilec.FromSlice(r.device, []int32{0}, 1))(r)}
	repeat := func(times int) {
		for range times {
			if err := k.Launch(t.Context(), r.device.Stream(), args); err != nil {
				t.Fatal(err)
			}
		}
		require.NoError(t, r.device.Stream().Synchronize())
	}
	repeat(warmUp)
	objects, goroutines := liveObjects(), goruntime.NumGoroutine()
	repeat(launches)
	assert.Less(t, liveObjects()-objects, launches/100)
	assert.Less(t, goruntime.NumGoroutine()-goroutines, 10)
	assert.Equal(t, []int32{warmUp + launches}, ok(tilec.ToSlice[int32](args["x"].(*tilec.Tensor)))(r))
}

func TestAnyNameCompiles(t *testing.T) {
	const source = "kernel größe_µ<define = f32>(entry: define[ret], 重み: f32) -> (_: define[ret]) { // \"%s\" \\22 $(exit)\n" +
		"\tgrid é in ret { _[é] = entry[é] * 重み }\n}\n"
	onEach(t, func(r rig) {
		for _, file := range []string{"-o $(exit 1); `x` 'é'.tile", "a\"\\22\n!0 = !{}\x00%s\xff.tile", strings.Repeat("long/", 2000)} {
			k := ok(tilec.Parse(file, []byte(source), tilec.Options{}))(r)
			r.equals(r.run(k, tilec.Args{"entry": ok(tilec.FromSlice(r.device, []float32{1, -2, 3}, 3))(r), "重み": 0.5})["_"], []float64{0.5, -1, 1.5})
		}
	})
}
