package tests

import (
	"encoding/json"
	"flag"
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
	"tilec/internal/isa"
	"tilec/internal/testenv"
	"tilec/stdlib"
)

var everySize = flag.Bool("every-size", false, "look for spills in the variants for all sizes, not only the largest")

var cube = map[string]int{"M": 4096, "N": 4096, "K": 4096}

// counted lists the loops of docs/performance.md, each with its most non-matrix instructions per
// MFLOP, and the least percentage of time that it must keep the matrix cores busy on gfx942 and gfx950.
var counted = []struct {
	kernel, set string
	most        float64
	busy        [2]float64
}{
	{"gemm", "", 66, [2]float64{95, 92}},
	{"gemm_requant", "", 43, [2]float64{95, 92}},
	{"gemm_requant", "preshuffle=b", 35, [2]float64{98, 85}},
	{"gemm_abquant", "GN=128", 120, [2]float64{88, 60}},
	{"gemm_bquant", "", 130, [2]float64{88, 60}},
	{"gemm_w4", "", 200, [2]float64{88, 80}},
	{"cgemm", "", 80, [2]float64{95, 92}},
	{"examples/gemm_bquant.tile", "", 158, [2]float64{82, 60}},
	{"examples/gemm_bias_gelu.tile", "", 66 * 1.1, [2]float64{95, 92}},
	{"examples/swiglu.tile", "", 66 * 1.1, [2]float64{95, 92}},
}

func (r rig) loadAnywhere(kernel, set string) *tilec.Kernel {
	if strings.HasPrefix(kernel, "examples/") {
		kernel = filepath.Join(testenv.Root(r), kernel)
	}
	return r.load(kernel, set)
}

// mix is what the tool loopmix says of a kernel.
type mix struct {
	Spills  int `json:"vgpr_spills"`
	Scalars int `json:"sgpr_spills"`
	Scratch int `json:"scratch_bytes"`
	Threads int `json:"max_threads"`
	Loop    struct {
		Matrix, Accvgpr int
		PerMFLOP        float64 `json:"nonmatrix_per_mflop"`
	}
}

func (r rig) mixOf(object *tilec.Object) (m mix) {
	path := filepath.Join(r.TempDir(), object.File)
	require.NoError(r, os.WriteFile(path, object.Code, 0o666))
	if _, err := exec.LookPath("llvm-objdump-22"); err != nil || testenv.LLVM(r).Version != 22 {
		r.Skip("the counts are for LLVM 22, which loopmix needs on PATH")
	}
	output := ok(exec.CommandContext(r.Context(), testenv.Script(r, "loopmix.py"), path).Output())(r)
	require.NoError(r, json.Unmarshal(output, &m))
	return m
}

// busyShare is the percentage that the tool stalls predicts, with two waves on each SIMD.
func (r rig) busyShare(assembly, target string, threads int) float64 {
	path := filepath.Join(r.TempDir(), "loop.s")
	require.NoError(r, os.WriteFile(path, []byte(assembly), 0o666))
	args := []string{path, "--target", target, "--waves-per-simd", "2", "--workgroups", strconv.Itoa(512 / threads)}
	output := ok(exec.CommandContext(r.Context(), testenv.Script(r, "stalls.py"), args...).Output())(r)
	share, _, _ := strings.Cut(string(output), "%")
	return ok(strconv.ParseFloat(share, 64))(r)
}

var (
	blockLabel   = regexp.MustCompile(`(?m)^\.LBB\d+_\d+:`)
	loadsAllowed = regexp.MustCompile(`vmcnt\((\d+)\)`)
	narrowStore  = regexp.MustCompile(`buffer_store_(byte|short|dword) `)
	spelling     = regexp.MustCompile(`_(\d+)x(\d+)x(\d+)_w(\d+)x(\d+)_(\d+)x(\d+)x(\d+)_intrawave_p(\d)_b(\d)`)
)

// hotLoop returns the instructions of the one block that branches to itself.
func hotLoop(assembly string) (loop []string) {
	for _, at := range blockLabel.FindAllStringIndex(assembly, -1) {
		body, rest, _ := strings.Cut(assembly[at[1]:], "s_cbranch")
		if fields := strings.Fields(rest); len(fields) > 1 && fields[1]+":" == assembly[at[0]:at[1]] && !blockLabel.MatchString(body) {
			for line := range strings.Lines(body) {
				if line = strings.TrimSpace(line); line != "" && line[0] != '.' && line[0] != ';' {
					loop = append(loop, line)
				}
			}
			return loop
		}
	}
	return nil
}

// checkOrder checks that nothing is bunched, and that each load has a third of an iteration to arrive.
func (r rig) checkOrder(loop []string, perIteration int) {
	const longestRun = 24 // a trip ends with the scaling of its last few sums
	var issued []int      // how many matrix instructions came before each load so far
	matrices, run := 0, 0
	for _, line := range slices.Concat(loop, loop) {
		switch run++; {
		case isa.ClassOf(line) == isa.Matrix:
			matrices, run = matrices+1, 0
		case isa.ClassOf(line) == isa.GlobalLoad:
			issued = append(issued, matrices)
		case loadsAllowed.MatchString(line):
			if last := len(issued) - 1 - must(strconv.Atoi(loadsAllowed.FindStringSubmatch(line)[1])); last >= 0 {
				assert.GreaterOrEqual(r, matrices-issued[last], perIteration/3, "%s, after %d matrix instructions", line, matrices)
			}
		case strings.HasPrefix(line, "s_cmp"): // the two trips meet
			run = 0
		}
		assert.LessOrEqual(r, run, longestRun, "after %d matrix instructions", matrices)
	}
	assert.Positive(r, matrices)
}

func TestHotLoops(t *testing.T) {
	t.Parallel()
	for column, target := range []string{"gfx942", "gfx950"} {
		for _, c := range counted {
			t.Run(target+"/"+c.kernel+" "+c.set, func(t *testing.T) {
				t.Parallel()
				r, options := open(t, "emu:"+target, tilec.EmulatorOptions{Check: true}), tilec.BuildOptions{Target: target, Sizes: cube}
				k := r.loadAnywhere(c.kernel, c.set)
				object := ok(k.Build(t.Context(), options))(r)
				m := r.mixOf(object)
				t.Logf("%.1f in %s", m.Loop.PerMFLOP, object.Variants[0])
				assert.LessOrEqual(t, m.Loop.PerMFLOP, c.most)
				assert.Zero(t, m.Spills+m.Scalars+m.Scratch+m.Loop.Accvgpr)

				var n [10]any
				for i, text := range spelling.FindStringSubmatch(object.Variants[0])[1:] {
					n[i] = must(strconv.Atoi(text))
				}
				at := func(i int) int { return n[i].(int) }
				products := map[string]int{"cgemm": 4, "examples/swiglu.tile": 2}[c.kernel]
				assembly := string(ok(k.Emit(t.Context(), "asm", options))(r))
				r.checkOrder(hotLoop(assembly), max(products, 1)*at(0)*at(1)*at(2)/(at(3)*at(4)*at(5)*at(6)*at(7)))
				assert.GreaterOrEqual(t, r.busyShare(assembly, target, m.Threads), c.busy[column])
				assert.Empty(t, narrowStore.FindAllString(assembly, 1), "each lane stores 8 or 16 bytes")

				keys := fmt.Sprintf("block=m:%d,n:%d,k:%d warps=m:%d,n:%d mma=m:%d,n:%d,k:%d prefetch=%d buffers=%d", n[:]...)
				keys += fmt.Sprintf(" split.k=1 transpose_c=%t %s", strings.Contains(object.Variants[0], "transposed"), c.set)
				r.verifiesAt(r.loadAnywhere(c.kernel, keys), tilec.Args{"M": 520, "N": 520, "K": 1168}, settings(c.set)["preshuffle"])
				assert.Contains(t, r.device.BankConflicts(), "add 0 cycles")
			})
		}
	}
}

// verifiesAt compares a launch on random inputs of the given sizes with the interpreter.
func (r rig) verifiesAt(k *tilec.Kernel, args tilec.Args, packed string) {
	for _, arg := range ok(k.Arguments(r.device, args))(r) {
		switch {
		case arg.Shape == nil:
			args[arg.Name] = 0.125
		case arg.Name == packed:
			args[arg.Name] = ok(r.tensor(arg.Type, r.small, arg.Shape...).Preshuffle())(r)
		case arg.Read:
			args[arg.Name] = r.tensor(arg.Type, r.small, arg.Shape...)
		}
	}
	ok(ok(k.Bind(r.Context(), r.device, args))(r).Verify(r.Context()))(r)
}

func TestDecodingStreamsItsWeights(t *testing.T) {
	t.Parallel()
	r := open(t, emulator, tilec.EmulatorOptions{})
	for kernel, bits := range map[string]int{"gemm": 16, "gemm_bquant": 8, "gemm_requant": 8, "gemm_w4": 4} {
		options := tilec.BuildOptions{Sizes: map[string]int{"M": 16, "N": 8192, "K": 8192}}
		tir := string(ok(r.load(kernel, "").Emit(t.Context(), "tir", options))(r))
		assert.Regexp(t, `var \$b'1 `, tir, "%s has two tiles of weights in registers", kernel)
		assert.Regexp(t, fmt.Sprintf(`var \$b \w+\[.*k\(%d\*1 `, 128/bits), tir, "%s loads 16 bytes a lane", kernel)
	}
}

var (
	scratchInUse = regexp.MustCompile(`(private_segment_fixed_size|_spill_count): +[1-9]\d*`)
	spillsInUse  = regexp.MustCompile(`[1-9]\d* bytes spill`)
)

// NVIDIA's targets are covered when -ptxas names its assembler.
func TestTheStdlibNeverSpills(t *testing.T) {
	t.Parallel()
	for _, target := range tilec.Targets() {
		for _, kernel := range stdlib.Names() {
			t.Run(target+"/"+kernel, func(t *testing.T) {
				t.Parallel()
				nvidia := strings.HasPrefix(target, "sm_")
				if nvidia && *ptxas == "" || chosen != "" {
					t.Skip("this needs -ptxas for NVIDIA's targets, and no TILEC_DEVICE")
				}
				testenv.LLVM(t, target)
				r, options := rig{T: t}, tilec.BuildOptions{Target: target}
				if !*everySize {
					options.Sizes = map[string]map[string]int{
						"convert": {"N": 1 << 24}, "quantize": {"M": 4096, "K": 4096}, "moe_gemm": {"R": 8192, "G": 8, "N": 4096, "K": 4096},
						"transpose": {"N": 8, "C": 64, "D": 32, "H": 64, "W": 128},
					}[kernel]
					if options.Sizes == nil {
						options.Sizes = cube
					}
				}
				assembly := ok(r.load(kernel, "").Emit(t.Context(), "asm", options))(r)
				if strings.Contains(kernel, "gemm") {
					multiplies := func(line string) bool { return isa.ClassOf(strings.TrimSpace(line)) == isa.Matrix }
					assert.True(t, slices.ContainsFunc(strings.Split(string(assembly), "\n"), multiplies), "it has no matrix instruction")
				}
				if !nvidia {
					assert.Empty(t, scratchInUse.FindAllString(string(assembly), -1))
					return
				}
				path := filepath.Join(t.TempDir(), "kernel.ptx")
				require.NoError(t, os.WriteFile(path, assembly, 0o666))
				report := ok(exec.CommandContext(t.Context(), *ptxas, "-v", "-arch", target, "-o", path+".cubin", path).CombinedOutput())(r)
				assert.Empty(t, spillsInUse.FindAllString(string(report), -1))
			})
		}
	}
}
