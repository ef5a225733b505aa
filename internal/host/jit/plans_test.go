package jit

import (
	"flag"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"tilec/internal/abi"
	"tilec/internal/host/bind"
	"tilec/ir/target"
	"tilec/stdlib"
)

func instanceOf(t *testing.T, text []byte, targetName string) *Instance {
	t.Setenv("TILEC_TUNING", "off")
	source, err := Parse("kernel.tile", text, nil, Options{})
	require.NoError(t, err)
	card, err := target.Lookup(targetName)
	require.NoError(t, err)
	in, err := source.Instance(card, bind.Given{})
	require.NoError(t, err)
	return in
}

func stdlibInstance(t *testing.T, name, targetName string) *Instance {
	text, _ := stdlib.Source(name)
	return instanceOf(t, text, targetName)
}

func denseValues(t require.TestingT, in *Instance, sizes map[string]int64) map[string]int64 {
	given := bind.Given{Numbers: map[string]bind.Number{}}
	for name, size := range sizes {
		given.Numbers[name] = bind.Number{Int: size}
	}
	binding, err := bind.Solve(in.Signature, given, bind.Layouts{})
	require.NoError(t, err)
	values := binding.Values()
	values[abi.Units] = int64(in.target.Rates.Units)
	return values
}

// randomLaunch draws a launch near some sizes, so that it often lies in the scope of an earlier one, or just outside.
func randomLaunch(t *rapid.T, in *Instance, near map[string]int64) Launch {
	sizes := maps.Clone(near)
	varying := rapid.SampledFrom(append([]string{in.Kernel.Sizes[0]}, in.Kernel.Sizes...)).Draw(t, "varying")
	sizes[varying] = rapid.OneOf(rapid.Int64Range(near[varying]*3/4, near[varying]*5/4), rapid.Int64Range(0, 4*near[varying])).Draw(t, "size")
	for _, required := range in.Signature.Requires {
		if !holdsForAll(required.Holds, []map[string]int64{sizes}) {
			t.Skip("the kernel does not take these sizes")
		}
	}
	values := denseValues(t, in, sizes)
	arg := rapid.SampledFrom(in.Kernel.Args).Draw(t, "odd one")
	switch last := len(arg.Shape) - 1; rapid.IntRange(0, 7).Draw(t, "oddity") {
	case 5:
		values[abi.Address(arg.Name)] += int64(max(arg.Type.Bits()/8, 1) << rapid.IntRange(0, 4).Draw(t, "offset"))
	case 6:
		if last > 0 {
			values[abi.Stride(arg.Name, 0)] += rapid.SampledFrom([]int64{2, 8, 32, 1 << 26}).Draw(t, "padding")
		}
	case 7:
		if last == 1 && arg.Type.Bits() >= 8 {
			values[abi.Stride(arg.Name, 0)] = 1
			values[abi.Stride(arg.Name, 1)], _ = arg.Shape[0].Eval(values)
		}
	}
	return Launch{Groups: []map[string]int64{values}}
}

const promising = `
schedule bytes of gemm { mma = (m: 16, n: 16, k: 32) }
schedule even of gemm when M > 110 {
    block = (m: 32, n: 32, k: 32)
    pad = (m, n)
}`

func TestARememberedChoiceIsWhatAFreshSearchGives(t *testing.T) {
	require.NoError(t, flag.Set("rapid.seed", "1"))
	require.NoError(t, flag.Set("rapid.checks", "50"))
	gemm := map[string]int64{"M": 120, "N": 1000, "K": 1024}
	for _, c := range []struct {
		kernel, schedules, target string
		near                      map[string]int64
	}{
		{"gemm", "", "sm_90a", map[string]int64{"M": 600, "N": 5120, "K": 5120}},
		{"gemm", promising, "gfx942", gemm},
		{"gemm_w4", "", "gfx942", gemm},
		{"moe_gemm", "", "gfx950", map[string]int64{"R": 900, "G": 8, "N": 512, "K": 256}},
		{"attention", "", "gfx942", map[string]int64{"B": 2, "HQ": 8, "HK": 1, "SQ": 2000, "SK": 2000, "window": 0}},
		{"convert", "", "sm_90a", map[string]int64{"N": 1 << 20}},
		{"quantize", "", "gfx942", map[string]int64{"M": 260, "K": 4096}},
		{"transpose", "", "sm_80", map[string]int64{"N": 4, "C": 64, "D": 3, "H": 17, "W": 16}},
	} {
		t.Run(c.kernel+"/"+c.target, func(t *testing.T) {
			text, _ := stdlib.Source(c.kernel)
			in, recalled := instanceOf(t, append(text, c.schedules...), c.target), 0
			rapid.Check(t, func(t *rapid.T) {
				launch, before := randomLaunch(t, in, c.near), in.Searches()
				remembered, err := in.Choose(launch)
				require.NoError(t, err)
				if in.Searches() > before {
					return
				}
				recalled++
				launch.afresh = true
				fresh, err := in.Choose(launch)
				require.NoError(t, err)
				require.Equal(t, fresh.Name, remembered.Name)
				require.Equal(t, fresh.Key, remembered.Key)
			})
			require.GreaterOrEqual(t, recalled, 3)
			t.Logf("%d launches needed no search", recalled)
		})
	}
}
