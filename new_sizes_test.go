package tilec

import (
	"context"
	"fmt"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/host/hostdev"
	"tilec/internal/host/launch"
	"tilec/internal/testenv"
	"tilec/ir/target"
	"tilec/runtime"
	"tilec/stdlib"
)

// server launches a GEMM at the sizes that a server meets, on a device that only pretends to run it.
type server struct {
	testing.TB
	device *Device
	kernel *Kernel
}

// fullSizeGPU has as many compute units as a real card, since the pick depends on them.
type fullSizeGPU struct{ *fakeGPU }

func (g fullSizeGPU) Info() runtime.Info {
	info := g.fakeGPU.Info()
	info.Units = must(target.Lookup(info.Target)).Rates.Units
	return info
}

func newServer(t testing.TB, targetName, name, schedules string) server {
	testenv.LLVM(t)
	t.Setenv("TILEC_TUNING", filepath.Join(t.TempDir(), "tuning.json"))
	device := must(newDevice(fullSizeGPU{&fakeGPU{Device: hostdev.New(targetName), quiet: true}}))
	t.Cleanup(func() { require.NoError(t, device.Close()) })
	source, _ := stdlib.Source(name)
	return server{t, device, must(Parse(name+".tile", append(source, schedules...), Options{}))}
}

// args returns tensors without memory, whose rows are longer by a padding.
func (s server) args(m, n, k, padding int) Args {
	args := Args{}
	for i, arg := range must(s.kernel.Arguments(s.device, Args{"M": m, "N": n, "K": k})) {
		args[arg.Name] = must(s.device.Wrap(uint64(i+1)<<40, arg.Type, arg.Shape, []int{arg.Shape[1] + padding, 1}))
	}
	return args
}

func (s server) precompile(n, k, most int) {
	rows := make([]int, most)
	for i := range rows {
		rows[i] = i + 1
	}
	require.NoError(s, s.kernel.Precompile(s.Context(), s.device, Args{"N": n, "K": k}, "M", rows))
}

func (s server) searches() int64 {
	if s.kernel.built != nil {
		return 0
	}
	return must(s.kernel.resolve(s.device, []Args{s.args(1, 128, 128, 0)})).instance.Searches()
}

// neverCompiles returns a context in which a launch fails if its variant is not loaded.
func neverCompiles(t testing.TB) context.Context {
	return launch.WithLoan(t.Context(), &launch.Loan{Address: 1 << 50, Bytes: 1 << 40})
}

const rivalSchedules = `
schedule bytes of gemm { mma = (m: 16, n: 16, k: 32) }
schedule whole of gemm when M > 16 && M < 500 {
    block = (m: 32, n: 32, k: 32)
    pad = ()
}
schedule few of gemm when M <= 16 { block = (m: 16, n: 32, k: 64) }
`

// servers lists each way in which a launch finds its variant.
var servers = []struct {
	name string
	open func(t testing.TB, n, k int) server
}{
	{"own", func(t testing.TB, _, _ int) server { return newServer(t, "gfx942", "gemm", "") }},
	{"hopper", func(t testing.TB, _, _ int) server { return newServer(t, "sm_90a", "gemm_abquant", "") }},
	{"declared", func(t testing.TB, _, _ int) server { return newServer(t, "gfx942", "gemm", rivalSchedules) }},
	{"tuned", func(t testing.TB, n, k int) server {
		s := newServer(t, "gfx942", "gemm", "")
		for _, m := range []int{100, 120, 600} {
			must(must(s.kernel.Candidates(s.device, 3, s.args(m, n, k, 0)))[2].Store(time.Millisecond))
		}
		s.kernel = must(Load("gemm", Options{}))
		require.True(t, must(s.kernel.Plan(s.device, s.args(100, n, k, 0))).Tuned)
		return s
	}},
	{"built", func(t testing.TB, n, k int) server {
		s := newServer(t, "gfx942", "gemm", "")
		object := must(s.kernel.Build(t.Context(), BuildOptions{Sizes: map[string]int{"N": n, "K": k}}))
		s.kernel = must(LoadObject(object.Manifest, object.Code, Options{}))
		return s
	}},
}

func TestPrecompiledSizesNeitherSearchNorCompile(t *testing.T) {
	const n, k, most = 512, 256, 700
	for _, kind := range servers {
		t.Run(kind.name, func(t *testing.T) {
			s := kind.open(t, n, k)
			ctx := neverCompiles(t)
			require.ErrorIs(t, s.kernel.Launch(ctx, s.device.Stream(), s.args(9, n, k, 0)), launch.ErrNotReady)
			s.precompile(n, k, most)
			before := s.searches()
			for m := 1; m <= most; m++ {
				require.NoError(t, s.kernel.Launch(ctx, s.device.Stream(), s.args(m, n, k, 0)), "M = %d", m)
			}
			assert.Equal(t, before, s.searches())
		})
	}
}

func TestPrecompileTakesTheExamplesLayouts(t *testing.T) {
	s := newServer(t, "gfx942", "gemm", "")
	args := func(m int) Args {
		return Args{
			"a": must(s.device.Wrap(1<<40, BF16, []int{m, 64}, []int{1, m})),
			"b": must(s.device.Wrap(2<<40+2, BF16, []int{32, 64}, nil)),
			"c": must(s.device.Wrap(3<<40, F16, []int{m, 32}, nil)),
		}
	}
	example := args(5)
	delete(example, "c")
	require.NoError(t, s.kernel.Precompile(t.Context(), s.device, example, "M", []int{24, 33}))
	for _, m := range []int{24, 33} {
		assert.NoError(t, s.kernel.Launch(neverCompiles(t), s.device.Stream(), args(m)), "M = %d", m)
	}
}

func TestPrecompileMistakes(t *testing.T) {
	d, _ := openFake(t)
	gemm, weights := must(Load("gemm", Options{})), Args{"N": 64, "K": 64}
	whole := must(Load("gemm", Options{Set: map[string]string{"block": "m:32,n:32,k:32", "pad": "n,k"}}))
	shift := must(Parse("shift.tile", []byte("kernel shift(by: i32) -> (y: i32[N]) { grid n in N { y[n] = by } }"), Options{}))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for want, err := range map[string]error{
		`gemm has no size "B"; its sizes are M, K, N`: gemm.Precompile(t.Context(), d, weights, "B", []int{1}),
		"there are no sizes":                          gemm.Precompile(t.Context(), d, weights, "M", nil),
		"or the size K":                               gemm.Precompile(t.Context(), d, Args{"N": 64}, "M", []int{1}),
		"with M = -1: ":                               gemm.Precompile(t.Context(), d, weights, "M", []int{1, -1}),
		"M is a multiple of 32":                       whole.Precompile(t.Context(), d, weights, "M", []int{32, 33}),
		"shift needs the argument by":                 shift.Precompile(t.Context(), d, nil, "N", []int{1}),
		"gemm is grouped":                             must(Load("gemm", Options{Grouped: true})).Precompile(t.Context(), d, weights, "M", []int{1}),
		"context canceled":                            gemm.Precompile(cancelled, d, weights, "M", []int{1}),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func heapBytes() int {
	var stats goruntime.MemStats
	goruntime.GC()
	goruntime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAMillionShapesTakeBoundedMemory(t *testing.T) {
	const n, k, most, limit = 512, 256, 1000, 64 << 20
	s := newServer(t, "gfx942", "gemm", "")
	s.precompile(n, k, most)
	paddings := 1000
	if testing.Short() {
		paddings = 100
	}
	args, ctx := s.args(1, n, k, 0), neverCompiles(t)
	searches, before := s.searches(), heapBytes()
	for padding := range paddings {
		for m := 1; m <= most; m++ {
			args["a"] = must(s.device.Wrap(1<<40, F16, []int{m, k}, []int{k + 8*padding, 1}))
			args["c"] = must(s.device.Wrap(3<<40, F16, []int{m, n}, nil))
			if err := s.kernel.Launch(ctx, s.device.Stream(), args); err != nil {
				require.NoError(t, err)
			}
		}
		if padding%(paddings/10) == 0 {
			require.Less(t, heapBytes()-before, limit)
		}
	}
	assert.Equal(t, searches, s.searches())
}

// BenchmarkNewSize times a launch at an M that the kernel has not met, but whose variant is compiled.
func BenchmarkNewSize(b *testing.B) {
	const k, most = 4096, 4096
	for _, kind := range servers {
		b.Run(kind.name, func(b *testing.B) { benchmarkNewSize(b, kind.open(b, 4096, k), []int{4096}, k, most) })
	}
	var many []int
	for n := 1024; len(many) < 32; n += 128 {
		many = append(many, n)
	}
	b.Run(fmt.Sprint(len(many), " weights"), func(b *testing.B) { benchmarkNewSize(b, newServer(b, "gfx942", "gemm", ""), many, k, 128) })
}

func benchmarkNewSize(b *testing.B, s server, columns []int, k, most int) {
	var launches []Args
	for _, n := range columns {
		s.precompile(n, k, most)
	}
	for m := 1; m <= most; m++ {
		for _, n := range columns {
			launches = append(launches, s.args(m, n, k, 0))
		}
	}
	ctx := neverCompiles(b)
	var times []time.Duration
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		if i%len(launches) == 0 {
			s.device.warm.launches = nil
		}
		start := time.Now()
		if err := s.kernel.Launch(ctx, s.device.Stream(), launches[i%len(launches)]); err != nil {
			b.Fatal(err)
		}
		times = append(times, time.Since(start))
	}
	slices.Sort(times)
	b.ReportMetric(float64(times[len(times)/2]), "median-ns") // unlike the mean, it leaves out other processes' turns
	b.ReportMetric(float64(times[len(times)*99/100]), "p99-ns")
}
