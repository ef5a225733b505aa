package tests

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/prediction"
	"tilec/internal/testenv"
)

const (
	bf16s       = "TA=bf16 TB=bf16 TC=bf16"
	microscaled = "TA=f4e2m1 TB=f4e2m1 TSA=f8e8m0 TSB=f8e8m0 GK=32"
)

// hotLoop is a kernel with the least percentage of time that it must keep the matrix cores busy, by scripts/stalls.py.
type hotLoop struct {
	kernel, set string
	floors      [2]float64 // on gfx942 and gfx950; 0 leaves a target out
	// sizes are those that it is built for, and small those at which the same schedule is verified. By default they are a GEMM's.
	sizes, small map[string]int
}

// busyLoops are the rows of docs/performance.md.
var busyLoops = []hotLoop{
	{kernel: "gemm", floors: [2]float64{95, 95}},
	{kernel: "gemm", set: bf16s, floors: [2]float64{95, 95}},
	{kernel: "gemm_bquant", floors: [2]float64{90, 80}},
	{kernel: "gemm_abquant", set: "GN=128", floors: [2]float64{90, 80}},
	{kernel: "gemm_abquant", set: microscaled, floors: [2]float64{0, 90}},
	{kernel: "gemm_abquant", set: "TB=f4e2m1 TSA=f8e8m0 TSB=f8e8m0 GK=32", floors: [2]float64{0, 90}},
	{kernel: "gemm_abquant", set: "TSA=f8e8m0 TSB=f8e8m0 GK=32", floors: [2]float64{0, 78}},
	{kernel: "gemm_w4", set: "T=bf16", floors: [2]float64{80, 80}},
	{kernel: "examples/attention.tile", floors: [2]float64{65, 48}, sizes: heads(4, 32, 4096), small: heads(1, 1, 600)},
	{kernel: "examples/attention.tile", set: "T=bf16", floors: [2]float64{55, 48}, sizes: heads(3, 20, 6000), small: heads(1, 2, 290)},
	{kernel: "gemm_w4", floors: [2]float64{88, 80}},
	{kernel: "gemm_requant", floors: [2]float64{95, 92}},
	{kernel: "gemm_requant", set: "preshuffle=b", floors: [2]float64{98, 85}},
	{kernel: "cgemm", floors: [2]float64{95, 92}},
	{kernel: "examples/gemm_bquant.tile", floors: [2]float64{82, 80}},
	{kernel: "examples/gemm_bias_gelu.tile", floors: [2]float64{95, 92}},
	{kernel: "examples/swiglu.tile", floors: [2]float64{95, 92}},
}

func heads(batch, count, length int) map[string]int {
	return map[string]int{"B": batch, "HQ": count, "HK": count, "L": length}
}

var (
	matrixInstruction = regexp.MustCompile(`v_mfma\w+`)
	narrowStore       = regexp.MustCompile(`buffer_store_(byte|short) `)
	spelling          = regexp.MustCompile(`_(\d+)x(\d+)x(\d+)_w(\d+)x(\d+)(?:x\d+)?_(\d+)x(\d+)x(\d+)_intrawave_p(\d)_b(\d)`)
)

func TestHotLoops(t *testing.T) {
	t.Parallel()
	for column, target := range prediction.Targets {
		for _, c := range busyLoops {
			if c.floors[column] == 0 {
				continue
			}
			t.Run(target+"/"+c.kernel+" "+c.set, func(t *testing.T) {
				t.Parallel()
				c.check(openForTiming(t, target), c.floors[column])
			})
		}
	}
}

func openForTiming(t *testing.T, target string) rig {
	r := open(t, "emu:"+target, tilec.EmulatorOptions{})
	if testenv.LLVM(t).Version != 22 {
		t.Skip("the floors are for LLVM 22")
	}
	return r
}

func (c hotLoop) check(r rig, floor float64) {
	const agreement = 8 // points between the two models
	if c.sizes == nil {
		c.sizes, c.small = cube, map[string]int{"M": 520, "N": 520, "K": 1408}
	}
	k, options := r.loadAnywhere(c.kernel, c.set), tilec.BuildOptions{Target: r.device.Info().Target, Sizes: c.sizes}
	variant, own := r.predict(k, c.sizes, settings(c.set)["preshuffle"])
	require.NotNil(r, own.Loop, "%s has no loop that settles", variant)
	assembly := string(ok(k.Emit(r.Context(), "asm", options))(r))
	busy := r.busyShare(assembly, own)
	r.Logf("stalls %.1f, tilec's model %.1f in %s", busy, 100*own.Loop.Busy, variant)
	assert.GreaterOrEqual(r, busy, floor)
	// Each wave of a packed operand fetches lines of its own, which only the emulator's addresses show.
	if !strings.Contains(c.set, "preshuffle") {
		assert.InDelta(r, busy, 100*own.Loop.Busy, agreement)
	}
	assert.Empty(r, scratchInUse.FindAllString(assembly, 1))
	assert.Empty(r, scalarSpillsInHotLoops(assembly, false))
	assert.NotContains(r, assembly, "v_accvgpr")
	assert.Empty(r, narrowStore.FindAllString(assembly, 1), "each lane stores whole words")
	for _, name := range matrixInstruction.FindAllString(assembly, -1) {
		require.Regexp(r, fastest[options.Target], name, "a slower instruction would be easier to keep busy")
	}

	checked, args := open(r.T, "emu:"+options.Target, tilec.EmulatorOptions{Check: true}), tilec.Args{}
	for name, size := range c.small {
		args[name] = size
	}
	checked.verifiesAt(checked.loadAnywhere(c.kernel, keysOf(variant, c.sizes)+" "+c.set), args, settings(c.set)["preshuffle"])
	assert.Contains(r, checked.device.BankConflicts(), "add 0 cycles")
}

// fastest matches the instructions that AMD's tables give the highest rate for their types.
var fastest = map[string]string{
	"gfx942": `_(16x16x16|32x32x8)_b?f16|_(16x16x32|32x32x16)_(i8|fp8)`,
	"gfx950": `_(16x16x32|32x32x16)_b?f16|_(16x16x64|32x32x32)_i8|f8f6f4`,
}

// keysOf returns the schedule that a variant's name spells.
func keysOf(variant string, sizes map[string]int) string {
	var numbers []any
	for _, text := range spelling.FindStringSubmatch(variant)[1:] {
		numbers = append(numbers, text)
	}
	format := "block=m:%s,n:%s,k:%s warps=m:%s,n:%s split.k=1"
	if sizes["L"] != 0 {
		format = "block=b:%s,h:%s,m:%s warps=m:%s,e:%s"
	}
	return fmt.Sprintf(format+" mma=m:%s,n:%s,k:%s prefetch=%s buffers=%s transpose_c=%t", append(numbers, strings.Contains(variant, "transposed"))...)
}

// predict returns the variant that a launch takes, and what tilec's own model says of it.
func (r rig) predict(k *tilec.Kernel, sizes map[string]int, packed string) (variant string, first prediction.Launch) {
	args := tilec.Args{}
	for name, size := range sizes {
		args[name] = size
	}
	for _, arg := range ok(k.Arguments(r.device, args))(r) {
		if arg.Shape == nil {
			args[arg.Name] = 1.0
			continue
		}
		tensor := ok(r.device.NewTensor(arg.Type, arg.Shape...))(r)
		if arg.Name == packed {
			tensor = ok(tensor.Preshuffle())(r)
		}
		args[arg.Name] = tensor
	}
	call := ok(k.Bind(r.Context(), r.device, args))(r)
	ctx := prediction.Ask(r.Context(), func(l prediction.Launch) { first = cmp.Or(first, l) })
	require.NoError(r, call.Launch(ctx, r.device.Stream()))
	return call.Plan().Variant, first
}

// busyShare is the percentage that the script predicts, with as many waves as the compute unit holds.
func (r rig) busyShare(assembly string, held prediction.Launch) float64 {
	const simds = 4
	path := filepath.Join(r.TempDir(), "loop.s")
	require.NoError(r, os.WriteFile(path, []byte(assembly), 0o666))
	args := []string{
		path, "--target", r.device.Info().Target, "--workgroups", strconv.Itoa(held.Resident),
		"--waves-per-simd", strconv.Itoa(held.Resident * held.Waves / simds),
	}
	output := ok(exec.CommandContext(r.Context(), testenv.Script(r, "stalls.py"), args...).Output())(r)
	share, _, _ := strings.Cut(string(output), "%")
	return ok(strconv.ParseFloat(share, 64))(r)
}

// The floors of the experts and the convolution are 10 points below the GEMM's share. Only the script judges these.
func TestLayersKeepTheMatrixCoresBusy(t *testing.T) {
	t.Parallel()
	for column, target := range prediction.Targets {
		for _, c := range []hotLoop{
			{kernel: "attention", floors: [2]float64{55, 50}},
			{kernel: "attention", set: "CAUSAL=1", floors: [2]float64{55, 50}},
			{kernel: "moe_routed", floors: [2]float64{87.5, 85.7}},
			{kernel: "conv2d", set: "PAD=1", floors: [2]float64{87.5, 85.7}},
		} {
			t.Run(target+"/"+c.kernel+" "+c.set, func(t *testing.T) {
				t.Parallel()
				r := openForTiming(t, target)
				assembly := string(ok(r.load(c.kernel, c.set).Emit(t.Context(), "asm", tilec.BuildOptions{Target: target, Sizes: layerSizes[c.kernel]}))(r))
				functions := slices.DeleteFunc(strings.Split(assembly, ".end_amdhsa_kernel"), func(f string) bool { return !matrixInstruction.MatchString(f) })
				require.NotEmpty(t, functions)
				require.GreaterOrEqual(t, strings.Count(assembly, "max_flat_workgroup_size: 512"), len(functions))
				for _, function := range functions {
					busy := r.busyShare(function, prediction.Launch{Resident: 1, Waves: 8})
					t.Logf("stalls %.1f", busy)
					assert.GreaterOrEqual(t, busy, c.floors[column])
				}
			})
		}
	}
}

func TestDecodingKeepsItsWeightsInFlight(t *testing.T) {
	t.Parallel()
	const lineBytes = 128
	for _, target := range prediction.Targets {
		for kernel, bits := range map[string]int{"gemm": 16, "gemm_bquant": 8, "gemm_requant": 8, "gemm_w4": 4} {
			t.Run(target+"/"+kernel, func(t *testing.T) {
				t.Parallel()
				r := openForTiming(t, target)
				k, sizes := r.load(kernel, ""), map[string]int{"M": 16, "N": 8192, "K": 8192}
				variant, own := r.predict(k, sizes, "")
				spelt := func(i int) int { return must(strconv.Atoi(spelling.FindStringSubmatch(variant)[i])) }
				columns, rowBytes, prefetch, buffers := spelt(2), spelt(3)*bits/8, spelt(9), spelt(10)
				ahead := prefetch - 1
				if tir := ok(k.Emit(t.Context(), "tir", tilec.BuildOptions{Target: target, Sizes: sizes}))(r); !bytes.Contains(tir, []byte("var $b ")) {
					ahead = buffers - 1 // they bypass the registers
				}
				assert.Zero(t, rowBytes%lineBytes, variant)
				assert.GreaterOrEqual(t, columns*rowBytes*ahead*min(own.Resident, own.Workgroups), 32<<10, variant)
				if own.Loop != nil {
					t.Logf("%.1f KiB of all loads are in flight on average in %s", own.Loop.BytesInFlight/1024, variant)
					assert.GreaterOrEqual(t, own.Loop.LineUse, 0.9, variant)
				}
			})
		}
	}
}
