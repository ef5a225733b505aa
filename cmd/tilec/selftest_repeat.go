package main

import (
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
	{"attention --set CAUSAL=1 --value window=0", []string{"SQ=16,SK=8192,HQ=32,HK=8,B=2"}, []string{"SQ=4096,SK=4096,HQ=16,HK=4,B=3"}, "SQ=9,SK=9,HQ=2,HK=1,B=2"},
	{"attention_backward --set CAUSAL=1 --value window=0", []string{"SQ=16,SK=4096,HQ=8,HK=8,B=2"}, []string{"SQ=2048,SK=2048,HQ=16,HK=4,B=3"}, "SQ=9,SK=9,HQ=2,HK=1,B=2"},
	{"cgemm", []string{"M=16,N=4096,K=4096"}, []string{"M=2048,N=2048,K=2048"}, "M=5,N=24,K=64"},
	{"conv2d --set PAD=1", []string{"B=1,H=7,W=7,C=512,F=512,R=3,S=3"}, []string{"B=32,H=28,W=28,C=128,F=128,R=3,S=3"}, "B=1,H=5,W=4,C=8,F=8,R=3,S=3"},
	{"convert", []string{"N=65536"}, []string{"N=16777216"}, "N=1003"},
	{"convert --set TX=f8 --set TY=bf16", nil, []string{"N=16777216"}, ""},
	{"cumsum", []string{"M=1,N=151936"}, []string{"M=4096,N=5120"}, "M=5,N=200"},
	{"gather", []string{"S=16,V=4096,D=4096"}, []string{"S=256,V=4096,D=16384"}, "S=5,V=9,D=24"},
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
	{"linear --set GATED=1 --set bias=given", []string{"M=1,N=14336,K=4096"}, []string{"M=2048,N=2048,K=4096"}, "M=5,N=24,K=64"},
	{"linear_w8a8 --set scale=given", []string{"M=16,N=7168,K=2048"}, []string{"M=2048,N=4096,K=4096"}, "M=5,N=24,K=256"},
	{"mla_decode", []string{"B=1,L=256,P=256,H=16"}, []string{"B=32,L=32,P=1024,H=128"}, "B=1,L=1,P=1,H=2"},
	{"moe", []string{"S=4,E=32,H=2048,I=768"}, []string{"S=512,E=32,H=1024,I=512"}, "S=3,E=9,H=32,I=16"},
	{"moe_gemm", []string{"R=256,G=32,N=2048,K=768", "R=16,G=8,N=4096,K=2048"}, []string{"R=8192,G=32,N=2048,K=768"}, "R=9,G=2,N=24,K=64"},
	{"moe_routed --set TW=f8 --set scale1=given --set scale2=given --set TOP=2", []string{"S=4,E=8,H=2048,I=768"}, []string{"S=256,E=8,H=1024,I=512"}, "S=3,E=4,H=32,I=16"},
	{"paged_attention", []string{"B=1,L=1024,P=1024,HQ=32,HK=8"}, []string{"B=16,L=128,P=2048,HQ=32,HK=8"}, "B=2,L=2,P=4,HQ=2,HK=1"},
	{"quantize", []string{"M=16,K=7168"}, []string{"M=4096,K=7168"}, "M=5,K=256"},
	{"rmsnorm", []string{"M=16,H=4096"}, []string{"M=4096,H=4096"}, "M=5,H=200"},
	{"rope", []string{"S=16,H=40,P=64"}, []string{"S=256,H=640,P=256"}, "S=5,H=2,P=8"},
	{"rope_append", []string{"S=16,H=48,HK=8,L=64,P=4"}, []string{"S=256,H=480,HK=80,L=256,P=16"}, "S=5,H=4,HK=1,L=8,P=1"},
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
			lines = append(lines, c.kernel+" --size "+sizes+indices(c.kernel, sizes))
		}
	}
	return lines
}

// indices returns the flags that fill a kernel's tensors of indices, which bench does not make up.
func indices(kernel, sizes string) string {
	size := map[string]int{}
	for term := range strings.SplitSeq(sizes, ",") {
		name, value, _ := strings.Cut(term, "=")
		size[name], _ = strconv.Atoi(value)
	}
	backwards := func(count int) func(int) int { return func(i int) int { return count - 1 - i } }
	switch strings.Fields(kernel)[0] {
	case "rope":
		return valueFlag("position", size["S"], backwards(size["S"]))
	case "rope_append":
		return indices("rope", sizes) + indices("kv_append", sizes)
	case "gather":
		return valueFlag("index", size["S"], backwards(size["S"]))
	case "kv_append":
		return valueFlag("slot", size["S"], backwards(size["S"]))
	case "moe_gemm":
		return unevenBounds("rows", size["R"], size["G"])
	case "attention", "attention_backward":
		return unevenBounds("q_start", size["SQ"], size["B"]) + unevenBounds("k_start", size["SK"], size["B"])
	case "moe_routed":
		return valueFlag("chosen", 2*size["S"], func(i int) int { return i * i % size["E"] })
	case "paged_attention", "mla_decode":
		return valueFlag("table", size["P"], backwards(size["P"])) + valueFlag("length", size["B"], func(b int) int { return 16*size["L"] - 3*b })
	}
	return ""
}

func valueFlag(name string, count int, at func(int) int) string {
	values := make([]string, count)
	for i := range values {
		values[i] = strconv.Itoa(at(i))
	}
	return " --value " + name + "=" + strings.Join(values, ",")
}

// unevenBounds shares some rows among so many parts.
func unevenBounds(name string, rows, parts int) string {
	return valueFlag(name, parts+1, func(part int) int {
		if part == parts {
			return rows
		}
		return part*rows/parts - part*part%5*rows/(4*parts)
	})
}
