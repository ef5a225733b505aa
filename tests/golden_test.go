package tests

import (
	"flag"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
	"tilec/stdlib"
)

var update = flag.Bool("update", false, "rewrite the golden files")

// goldenTargets has one target for each set of instructions.
var goldenTargets = []string{"gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201", "sm_80", "sm_89", "sm_90a"}

// layerSizes has a model's sizes for the stdlib's kernels whose code is too long for a golden file at any size.
var layerSizes = map[string]map[string]int{
	"attention":          {"SQ": 8192, "SK": 8192, "HQ": 32, "HK": 8, "B": 2},
	"attention_backward": {"SQ": 8192, "SK": 8192, "HQ": 32, "HK": 8, "B": 2},
	"paged_attention":    {"B": 32, "HQ": 32, "HK": 8, "P": 8192, "L": 256},
	"mla_decode":         {"B": 32, "H": 16, "P": 2048, "L": 64},
	"moe":                {"S": 16, "E": 128, "H": 2048, "I": 768},
	"moe_routed":         {"S": 8192, "E": 128, "H": 2048, "I": 768},
	"linear":             {"M": 4096, "N": 4096, "K": 4096},
	"linear_w8a8":        {"M": 4096, "N": 4096, "K": 4096},
	"gather":             {"S": 2048, "V": 128256, "D": 4096},
	"rope_append":        {"S": 2048, "H": 48, "HK": 8, "L": 8192, "P": 1024},
	"conv2d":             {"B": 64, "H": 56, "W": 56, "C": 256, "F": 256, "R": 3, "S": 3},
}

// smallest returns the sizes and keys of the shortest code that still uses a target's own instructions.
func smallest(kernel, target string) (map[string]int, string) {
	if sizes := layerSizes[kernel]; sizes != nil {
		return maps.Clone(sizes), ""
	}
	switch kernel {
	case "convert":
		return map[string]int{"N": 4096}, "block=n:256 warps=n:1"
	case "quantize":
		return map[string]int{"M": 64, "K": 256}, "block=m:2,g:1 warps=m:1"
	case "rmsnorm", "add_rmsnorm", "layernorm":
		return map[string]int{"M": 64, "H": 64}, "block=m:1 warps=m:1"
	case "softmax", "cumsum", "argmax":
		return map[string]int{"M": 64, "N": 4096}, "block=m:1,n:64 warps=m:1 prefetch=1 split.n=1"
	case "topk_softmax":
		return map[string]int{"S": 64, "E": 64}, "block=s:1 warps=s:1"
	case "sample":
		return map[string]int{"S": 64, "V": 64}, "block=s:1 warps=s:1"
	case "swiglu_quant":
		return map[string]int{"M": 64, "N": 256}, "block=m:1,g:1 warps=m:1"
	case "rope":
		return map[string]int{"S": 64, "H": 2, "P": 64}, "block=s:1,h:1,i:64 warps=i:1"
	case "kv_append":
		return map[string]int{"S": 64, "HK": 2, "D": 64, "P": 64}, "block=s:1,h:1,d:64 warps=d:1"
	case "transpose":
		return map[string]int{"N": 1, "C": 16, "D": 1, "H": 1, "W": 16}, "block=n:1,c:16,w:16 warps=c:1"
	}
	sizes, keys := map[string]int{"M": 64, "N": 64, "K": 256}, "split.k=1 prefetch=1 buffers=1 block=m:16,n:16,k:32 warps=m:1,n:1"
	switch target {
	case "sm_90a":
		keys = "split.k=1 buffers=2 block=m:64,n:16,k:64 warps=m:4,n:1 transpose_c=false scheduler=specialized"
		if kernel == "gemm_w4" {
			keys = "split.k=1 buffers=2 block=m:16,n:64,k:64 warps=m:1,n:4 transpose_c=true scheduler=specialized"
		}
	case "gfx950":
		keys = strings.Replace(keys, "k:32", "k:128", 1)
	}
	if kernel == "moe_gemm" {
		return map[string]int{"R": 64, "G": 2, "N": 64, "K": 256}, keys + " pad=m"
	}
	return sizes, keys + " pad=()"
}

func TestGoldenIR(t *testing.T) {
	t.Parallel()
	for _, kernel := range stdlib.Names() {
		if layerSizes[kernel] != nil {
			continue
		}
		t.Run(kernel, func(t *testing.T) {
			got := &txtar.Archive{}
			for _, target := range goldenTargets {
				sizes, keys := smallest(kernel, target)
				k, err := tilec.Load(kernel, tilec.Options{Set: settings(keys)})
				require.NoError(t, err)
				for _, form := range []string{"tir", "ll"} {
					text, err := k.Emit(t.Context(), form, tilec.BuildOptions{Target: target, Sizes: sizes})
					require.NoError(t, err, target)
					got.Files = append(got.Files, txtar.File{Name: target + "." + form, Data: text})
				}
			}
			path := filepath.Join(testenv.Root(t), "tests", "golden", kernel+".txtar")
			if *update {
				require.NoError(t, os.WriteFile(path, txtar.Format(got), 0o666))
			}
			want, err := txtar.ParseFile(path)
			require.NoError(t, err)
			require.Len(t, want.Files, len(got.Files))
			for i, file := range txtar.Parse(txtar.Format(got)).Files {
				assert.Equal(t, string(want.Files[i].Data), string(file.Data), "%s differs; if it should, run go test ./tests -run Golden -update", file.Name)
			}
		})
	}
}

// Or the cache would miss, and two builds of one source would differ.
func TestTheSameSourceGivesTheSameCode(t *testing.T) {
	t.Parallel()
	r := rig{T: t}
	for _, kernel := range stdlib.Names() {
		for _, target := range []string{"gfx942", "sm_90a"} {
			sizes, _ := smallest(kernel, target)
			texts := map[string]bool{}
			for range 8 {
				texts[string(ok(r.load(kernel, "").Emit(t.Context(), "ll", tilec.BuildOptions{Target: target, Sizes: sizes}))(r))] = true
			}
			assert.Equal(t, 1, len(texts), "%s for %s", kernel, target)
		}
	}
}
