package profile

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestGemm(t *testing.T) {
	assertOutput(t, "gemm 1 1 1 1 0 1 64 64 64 -1 -1 -1", `a_m_k: dim 2, lengths {64, 64}, strides {64, 1}
b_k_n: dim 2, lengths {64, 64}, strides {1, 64}
c_m_n: dim 2, lengths {64, 64}, strides {64, 1}
found 7 instances
`+strings.Repeat("Perf: {n} ms, {n} TFlops, {n} GB/s, {*} (emulated)\n", 7)+
		"Best Perf for datatype = f16 ALayout =  RowMajor BLayout =  ColumnMajor M = 64 N = 64 K = 64 StrideA = 64 StrideB = 64 StrideC = 64"+
		" : {n} ms, {n} TFlops, {n} GB/s, {*} (emulated)\n")
}

func TestGemmResultsWrapOrSaturate(t *testing.T) {
	// 300 ones sum to 44 in int8, and to 240, the largest value, in gfx942's fp8.
	for dtype, want := range []string{"300", "300", "300", "44", "240"} {
		status, stdout, stderr := profile(t, fmt.Sprintf("gemm %d 2 1 0 1 0 1 1 300 4 -1 -1 0 1", dtype))
		assert.Zero(t, status, stderr)
		assert.Contains(t, stdout, fmt.Sprintf("\nc_host  : %s\nc_device: %[1]s\n", want), dtype)
	}
}

func TestGemmUniversal(t *testing.T) {
	// rand() % 3 begins 1 1 0 1 2 1 1 0, so A is 0 0, −1 0, and B is 1 0, 0 −1.
	instance := "a : 0,0,-1,0\nb: 1,0,0,-1\nc_host  : 0,0,-1,0\nc_device: 0,0,-1,0\nPerf:          0 ms, inf TFlops, inf GB/s, {*}, KBatch 2 (emulated)\n"
	assertOutput(t, "gemm_universal 7 0 1 1 1 0 2 2 2 -1 3 -1 2 1 10 64", `a_m_k: dim 2, lengths {2, 2}, strides {2, 1}
b_k_n: dim 2, lengths {2, 2}, strides {3, 1}
c_m_n: dim 2, lengths {2, 2}, strides {2, 1}
rotating count: 1
found 7 instances
`+strings.Repeat(instance, 7)+"Best Perf for datatype = bf16 ALayout =  RowMajor BLayout =  RowMajor M = 2 N = 2 K = 2 StrideA = 2 StrideB = 3 StrideC = 2"+
		" KBatch = 2 : 0 ms, inf TFlops, inf GB/s, {*} (emulated)\n")

	for _, dtype := range []int{0, 1, 2, 3, 4, 5, 7, 8, 9} {
		status, _, stderr := profile(t, fmt.Sprintf("gemm_universal %d %d 1 2 0 0 3 5 17 -1 -1 -1 1", dtype, dtype%4))
		assert.Zero(t, status, stderr)
	}
	_, stdout, _ := profile(t, "gemm_universal 1 1 0 0 0 0 1 1 1 -1 -1 -1 0")
	assert.Equal(t, 7, strings.Count(stdout, ", KBatch 19 "))
}

func TestPositionalGroupedGemm(t *testing.T) {
	verified := "Instance: {*} verification SUCCEED\n"
	assertOutput(t, "grouped_gemm 1 1 1 1 0 0 4,0,3 5,5,2 40,8,7 40,8,9 -1,-1,-1 5,5,2", strings.Repeat(verified, 7))
	assertOutput(t, "grouped_gemm 5 0 1 2 0 1 4,3 5,2 40,7 40,7 5,2 5,2 2 1 3",
		strings.Repeat(verified+"Perf: {n} ms, {n} TFlops, {n} GB/s, {*}, KBatch 2 (emulated)\n", 7)+
			"Best Perf: {n} ms, {n} TFlops, {n} GB/s, {*}, KBatch = 2 (emulated)\n")
}

func TestGemmsRefuseWrongArguments(t *testing.T) {
	for command, want := range map[string]string{
		"gemm":                               "usage: tilec profile gemm dtype layout",
		"gemm 1 1 1 1 0 1 8 8 8 -1 -1 -1 5":  "[warmup repeat]",
		"gemm 5 1 1 1 0 1 8 8 8 -1 -1 -1":    "this data_type & layout is not implemented",
		"gemm 1 4 1 1 0 1 8 8 8 -1 -1 -1":    "this data_type & layout is not implemented",
		"gemm 1 1 1 1 0 1 8,8 8 8 -1 -1 -1":  `M is "8,8", which is not`,
		"gemm 1 1 1 1 0 1 8 8 8 7 -1 -1":     "the stride of a is 7",
		"gemm 1 1 1 1 0 1 8 8 8 0 0 0 1 0":   "repeat must be positive",
		"gemm_universal 1 1 1 1 0 1 8 8 8":   "KBatch [warmup repeat rotating]",
		"grouped_gemm 1 1 1 1 0 1 8,8 8,8 8": "Sizes and strides are lists",

		"gemm_universal 6 1 1 1 0 1 8 8 8 -1 -1 -1 1":      "this data_type & layout is not implemented",
		"grouped_gemm 1 1 1 1 0 1 8,8 8,8 8 0,0 0,0 0,0":   "K has 1 numbers, and M has 2",
		"grouped_gemm 1 1 1 1 0 1 8,8 8,x 8,8 0,0 0,0 0,0": `N is "x"`,
	} {
		status, stdout, stderr := profile(t, command)
		assert.Equal(t, 1, status, command)
		assert.Contains(t, stdout+stderr, want, command)
	}
}
