package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const (
	runsOnGPU      = 100
	runsOnEmulator = 3
)

// repeatCase is a kernel with its flags for tilec bench, and its sizes. A race needs a slow reader
// and a fast writer, so most shapes are bound by memory, with many trips through the pipeline.
type repeatCase struct {
	kernel          string
	decode, prefill []string
	small           string // for the emulator
}

var repeatCases = []repeatCase{
	{"add_rmsnorm", []string{"M=16,H=7168"}, []string{"M=4096,H=7168"}, "M=5,H=200"},
	{"argmax", []string{"M=1,N=151936"}, []string{"M=256,N=151936"}, "M=5,N=200"},
	{"cgemm", []string{"M=16,N=4096,K=4096"}, []string{"M=2048,N=2048,K=2048"}, "M=5,N=24,K=64"},
	{"convert", []string{"N=65536"}, []string{"N=16777216"}, "N=1003"},
	{"convert --set TX=f8 --set TY=bf16", nil, []string{"N=16777216"}, ""},
	{"cumsum", []string{"M=1,N=151936"}, []string{"M=4096,N=5120"}, "M=5,N=200"},
	{"gemm", []string{"M=1,N=4096,K=14336", "M=64,N=8192,K=4096"}, []string{"M=4096,N=4096,K=4096"}, "M=5,N=24,K=64"},
	{"gemm --set TA=bf16 --set TB=bf16 --set TC=bf16 --layout b=col --grouped", []string{"M=16,N=8192,K=4096"}, []string{"M=2000,N=2056,K=2024"}, ""},
	{"gemm_abquant --set GN=128", []string{"M=16,N=7168,K=2048", "M=64,N=4096,K=7168"}, []string{"M=4096,N=7168,K=2048"}, "M=5,N=24,K=256"},
	{"gemm_aquant", []string{"M=16,N=8192,K=4096"}, []string{"M=2048,N=4096,K=4096"}, "M=5,N=24,K=256"},
	{"gemm_bquant", []string{"M=1,N=8192,K=8192"}, []string{"M=2048,N=4096,K=4096"}, "M=5,N=24,K=256"},
	{"gemm_bquant --set TB=i4", []string{"M=16,N=8192,K=8192"}, nil, ""},
	{"gemm_requant --value scale=0.0002", []string{"M=16,N=8192,K=4096"}, []string{"M=2048,N=4096,K=4096"}, "M=5,N=24,K=64"},
	{"gemm_rowcol", []string{"M=16,N=8192,K=4096"}, []string{"M=2048,N=4096,K=4096"}, "M=5,N=24,K=64"},
	{"gemm_tensor", []string{"M=4,N=4096,K=14336"}, []string{"M=2048,N=4096,K=4096"}, "M=5,N=24,K=64"},
	{"gemm_w4", []string{"M=1,N=4096,K=14336", "M=16,N=8192,K=8192"}, []string{"M=2048,N=4096,K=4096"}, "M=5,N=24,K=256"},
	{"kv_append", []string{"S=16,HK=8,D=128,P=4"}, []string{"S=256,HK=128,D=128,P=16"}, "S=4,HK=2,D=8,P=4"},
	{"layernorm", []string{"M=1,H=65536"}, []string{"M=4096,H=5120"}, "M=5,H=200"},
	{"moe_gemm", []string{"R=256,G=32,N=2048,K=768", "R=16,G=8,N=4096,K=2048"}, []string{"R=8192,G=32,N=2048,K=768"}, "R=9,G=2,N=24,K=64"},
	{"quantize", []string{"M=16,K=7168"}, []string{"M=4096,K=7168"}, "M=5,K=256"},
	{"rmsnorm", []string{"M=16,H=4096"}, []string{"M=4096,H=4096"}, "M=5,H=200"},
	{"rope", []string{"S=16,H=40,P=64"}, []string{"S=256,H=640,P=256"}, "S=5,H=2,P=8"},
	{"sample --value seed=7 --set top_p=given", []string{"S=1,V=151936"}, []string{"S=256,V=32000"}, "S=5,V=200"},
	{"softmax", []string{"M=1,N=151936"}, []string{"M=256,N=151936"}, "M=5,N=200"},
	{"swiglu_quant", []string{"M=16,N=14336"}, []string{"M=2048,N=14336"}, "M=5,N=256"},
	{"topk_softmax", []string{"S=16,E=256"}, []string{"S=8192,E=128"}, "S=5,E=20"},
	{"transpose", []string{"N=1,C=3,D=7,H=223,W=225"}, []string{"N=2,C=64,D=32,H=64,W=128"}, "N=2,C=3,D=2,H=3,W=5"},
}

// repeats lists the arguments of tilec bench for a device.
func repeats(emulated bool) []string {
	var lines []string
	for _, c := range repeatCases {
		shapes := slices.Concat(c.decode, c.prefill)
		if emulated {
			shapes = strings.Fields(c.small)
		}
		for _, sizes := range shapes {
			lines = append(lines, c.kernel+" --size "+sizes+expertRows(sizes)+tokenPlaces(c.kernel, sizes))
		}
	}
	return lines
}

// tokenPlaces gives each of S tokens a place of its own, for the kernels that take one.
func tokenPlaces(kernel, sizes string) string {
	var tokens int
	argument := map[string]string{"rope": "position", "kv_append": "slot"}[kernel]
	if _, err := fmt.Sscanf(sizes, "S=%d", &tokens); err != nil || argument == "" {
		return ""
	}
	var places []string
	for token := range tokens {
		places = append(places, strconv.Itoa(tokens-1-token))
	}
	return " --value " + argument + "=" + strings.Join(places, ",")
}

// expertRows shares R rows among G experts, unevenly, if the sizes have those.
func expertRows(sizes string) string {
	var rows, experts int
	if _, err := fmt.Sscanf(sizes, "R=%d,G=%d", &rows, &experts); err != nil {
		return ""
	}
	bounds := []string{"0"}
	for expert := 1; expert < experts; expert++ {
		shift := expert * expert % 5 * rows / (4 * experts)
		bounds = append(bounds, strconv.Itoa(expert*rows/experts-shift))
	}
	return fmt.Sprintf(" --value rows=%s,%d", strings.Join(bounds, ","), rows)
}
