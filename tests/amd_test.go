package tests

import (
	"flag"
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

func (r rig) loadAnywhere(kernel, set string) *tilec.Kernel {
	if strings.HasPrefix(kernel, "examples/") {
		kernel = filepath.Join(testenv.Root(r), kernel)
	}
	return r.load(kernel, set)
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

var (
	scratchInUse = regexp.MustCompile(`(private_segment_fixed_size|vgpr_spill_count): +[1-9]\d*`)
	spillsInUse  = regexp.MustCompile(`([1-9]\d*) bytes spill`)
)

var (
	laneMove  = regexp.MustCompile(`v_(read|write)lane_b32.*`)
	indexTest = regexp.MustCompile(`v_cmp_\w+_i32`)
)

// isKnownToSpill names what docs/performance.md admits to.
func isKnownToSpill(kernel, target string) bool {
	isOtherNVIDIA := strings.HasPrefix(target, "sm_") && target != "sm_90a"
	switch kernel {
	case "attention_backward":
		return strings.HasPrefix(target, "gfx1") || target == "sm_90a" // there, only at the mask's edge
	case "mla_decode":
		return strings.HasPrefix(target, "gfx1") || isOtherNVIDIA
	case "paged_attention":
		return strings.HasPrefix(target, "gfx11") || isOtherNVIDIA
	case "conv2d":
		return isOtherNVIDIA
	}
	return false
}

// parkedByPtxas is the bytes that it is known to spill in some kernels, to start more loads at once.
var parkedByPtxas = map[string]int{"moe": 32, "moe_routed": 32, "sample": 32}

// scalarSpillsInHotLoops looks in each block that multiplies and branches to itself, except, if asked, those that mask each score
// at an edge. Elsewhere, a workgroup may park scalars in the lanes of one vector register, which touches no memory.
func scalarSpillsInHotLoops(assembly string, exceptEdges bool) (moves []string) {
	const leastMasks = 16
	for block := range strings.SplitSeq(assembly, "\n.LBB") {
		label, _, _ := strings.Cut(block, ":")
		body, _, loops := strings.Cut(block, " .LBB"+label+"\n")
		multiplies := strings.Contains(body, "v_mfma") || strings.Contains(body, "v_wmma")
		isExcepted := exceptEdges && len(indexTest.FindAllString(body, -1)) >= leastMasks
		if loops && multiplies && !isExcepted {
			moves = append(moves, laneMove.FindAllString(body, -1)...)
		}
	}
	return moves
}

// NVIDIA's targets are covered when -ptxas names its assembler.
func TestTheStdlibNeverSpills(t *testing.T) {
	t.Parallel()
	for _, target := range tilec.Targets() {
		for i, kernel := range stdlib.Names() {
			if isLeftToSiblings(target, i) {
				continue
			}
			t.Run(target+"/"+kernel, func(t *testing.T) {
				t.Parallel()
				nvidia := strings.HasPrefix(target, "sm_")
				if nvidia && *ptxas == "" || chosen != "" {
					t.Skip("this needs -ptxas for NVIDIA's targets, and no TILEC_DEVICE")
				}
				if isKnownToSpill(kernel, target) {
					t.Skip("it is known to spill")
				}
				testenv.LLVM(t, target)
				r, options := rig{T: t}, tilec.BuildOptions{Target: target}
				if !*everySize {
					norm, vocabulary := map[string]int{"M": 8192, "H": 5120}, map[string]int{"M": 1024, "N": 128256}
					options.Sizes = map[string]map[string]int{
						"convert": {"N": 1 << 24}, "quantize": {"M": 4096, "K": 4096}, "moe_gemm": {"R": 8192, "G": 8, "N": 4096, "K": 4096},
						"transpose": {"N": 8, "C": 64, "D": 32, "H": 64, "W": 128},
						"rmsnorm":   norm, "add_rmsnorm": norm, "layernorm": norm, "softmax": vocabulary, "cumsum": vocabulary, "argmax": vocabulary,
						"swiglu_quant": {"M": 4096, "N": 14336}, "topk_softmax": {"S": 8192, "E": 128}, "sample": {"S": 64, "V": 128256},
						"rope": {"S": 8192, "H": 40, "P": 8192}, "kv_append": {"S": 8192, "HK": 8, "D": 128, "P": 1024},
					}[kernel]
					if sizes := layerSizes[kernel]; sizes != nil {
						options.Sizes = sizes
					}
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
					assert.Empty(t, scalarSpillsInHotLoops(string(assembly), kernel == "attention"))
					return
				}
				path := filepath.Join(t.TempDir(), "kernel.ptx")
				require.NoError(t, os.WriteFile(path, assembly, 0o666))
				report := ok(exec.CommandContext(t.Context(), *ptxas, "-v", "-arch", target, "-o", path+".cubin", path).CombinedOutput())(r)
				for _, spill := range spillsInUse.FindAllStringSubmatch(string(report), -1) {
					assert.LessOrEqual(t, must(strconv.Atoi(spill[1])), parkedByPtxas[kernel])
				}
			})
		}
	}
}
