//go:build unix

package emu_test

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
	"tilec/runtime/emu"
)

// cpuNanoseconds counts the time of all cores, and none of other programs'.
func cpuNanoseconds(b *testing.B) int64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

// BenchmarkKernels runs what the compiler makes of the stdlib, and reports the speed of one core.
func BenchmarkKernels(b *testing.B) {
	const side, depth = 1024, 2048
	b.Setenv("TILEC_CACHE", b.TempDir())
	for _, target := range emu.Targets() {
		for _, c := range [][2]string{{"gemm_bquant", "f8"}, {"gemm", "f16"}, {"gemm", "bf16"}, {"gemm", "i8"}, {"gemm_abquant", "f4e2m1"}} {
			for _, check := range []bool{false, true} {
				b.Run(fmt.Sprintf("%s/%s_%s/check=%v", target, c[0], c[1], check), func(b *testing.B) {
					testenv.LLVM(b, target)
					device, err := tilec.OpenEmulator(target, tilec.EmulatorOptions{Check: check})
					require.NoError(b, err)
					defer func() { require.NoError(b, device.Close()) }()
					run := prepare(b, device, c[0], c[1], side, depth)
					require.NoError(b, run())
					start := cpuNanoseconds(b)
					for b.Loop() {
						require.NoError(b, run())
					}
					b.ReportMetric(2*side*side*depth*float64(b.N)/float64(cpuNanoseconds(b)-start), "GFLOP/s/core")
				})
			}
		}
	}
}

// prepare returns a launch of a GEMM from the stdlib on random operands.
func prepare(b testing.TB, device *tilec.Device, name, operands string, side, depth int) (run func() error) {
	random := rand.New(rand.NewPCG(1, 2))
	tensor := func(t tilec.Type, least float64, columns int) *tilec.Tensor {
		values := make([]float32, side*columns)
		for i := range values {
			values[i] = float32(least + (3-least)*random.Float64())
		}
		made, err := device.FromFloats(t, values, side, columns)
		require.NoError(b, err)
		return made
	}
	t := map[string]tilec.Type{"f8": device.Info().F8, "f16": tilec.F16, "bf16": tilec.BF16, "i8": tilec.I8, "f4e2m1": tilec.F4E2M1}[operands]
	args, set := tilec.Args{"a": tensor(t, -3, depth), "b": tensor(t, -3, depth), "c": tensor(tilec.F16, 0, side)}, map[string]string{}
	switch name {
	case "gemm_bquant":
		args["bq"] = tensor(tilec.F32, 1, depth/128)
	case "gemm_abquant":
		args["aq"], args["bq"], set["GK"] = tensor(tilec.F8E8M0, 1, depth/32), tensor(tilec.F8E8M0, 1, depth/32), "32"
	}
	kernel, err := tilec.Load(name, tilec.Options{Set: set})
	require.NoError(b, err)
	return func() error {
		_, err := kernel.Run(b.Context(), device, args)
		return err
	}
}
