package tests

import (
	"cmp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
)

// warmLaunches returns each way to launch on a GPU, with work that takes it next to no time.
func warmLaunches(t testing.TB) (map[string]func() error, *tilec.Stream) {
	gpu := testenv.GPU(t)
	testenv.LLVM(t, gpu.Target)
	device := must(tilec.Open(cmp.Or(chosen, gpu.Name)))
	t.Cleanup(func() { require.NoError(t, device.Close()) })
	if device.Info().Emulated {
		t.Skipf("this needs a GPU, and TILEC_DEVICE is %s", chosen)
	}
	ctx, stream, launches := t.Context(), must(device.NewStream()), map[string]func() error{}
	for name, sizes := range map[string]tilec.Args{"convert": {"N": 256}, "gemm": {"M": 128, "N": 128, "K": 64}} {
		k, args := must(tilec.Load(name, tilec.Options{})), tilec.Args{}
		for _, arg := range must(k.Arguments(device, sizes)) {
			args[arg.Name] = must(device.FromFloats(arg.Type, make([]float32, count(arg.Shape)), arg.Shape...))
		}
		call := must(k.Bind(ctx, device, args))
		launches[name+"/Kernel"] = func() error { return k.Launch(ctx, stream, args) }
		launches[name+"/Call"] = func() error { return call.Launch(ctx, stream) }
		require.NoError(t, launches[name+"/Kernel"]())
	}
	return launches, stream
}

func TestWarmLaunchOnAGPUAllocatesNothing(t *testing.T) {
	launches, stream := warmLaunches(t)
	for name, launch := range launches {
		var err error
		require.Zero(t, testing.AllocsPerRun(100, func() { err = cmp.Or(err, launch()) }), name)
		require.NoError(t, cmp.Or(err, stream.Synchronize()))
	}
}

// BenchmarkWarmLaunch reports the host's time for a launch, in bursts too short to fill the
// driver's queue. Its ns/op includes the wait for the device after each burst.
func BenchmarkWarmLaunch(b *testing.B) {
	const burst = 200
	launches, stream := warmLaunches(b)
	for name, launch := range launches {
		b.Run(name, func(b *testing.B) {
			var spent time.Duration
			for b.ReportAllocs(); b.Loop(); {
				start := time.Now()
				for range burst {
					if err := launch(); err != nil {
						b.Fatal(err)
					}
				}
				spent += time.Since(start)
				require.NoError(b, stream.Synchronize())
			}
			b.ReportMetric(spent.Seconds()*1e6/float64(burst*b.N), "µs/launch")
		})
	}
}
