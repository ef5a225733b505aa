package profile

import (
	"context"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/client/ck"
)

func profile(t *testing.T, command string) (status int, stdout, stderr string) {
	t.Setenv("TILEC_DEVICE", "interp")
	var out, errs strings.Builder
	return Main(t.Context(), strings.Fields(command), &out, &errs), out.String(), errs.String()
}

// assertOutput matches all of stdout. In want, {n} is a number and {*} the rest of a line.
func assertOutput(t *testing.T, command, want string) {
	t.Helper()
	status, stdout, stderr := profile(t, command)
	require.Zero(t, status, stderr)
	pattern := strings.NewReplacer(`\{n\}`, ` *[0-9][0-9.e+-]*`, `\{\*\}`, `.+`).Replace(regexp.QuoteMeta(want))
	assert.Regexp(t, "^"+pattern+"$", stdout)
}

func TestGemmQuantization(t *testing.T) {
	// A is −2 1 2, 0 −2 0, and B is 1 −3, 4 −4, −3 2.
	instance := "Perf:          0 ms, inf TFlops, inf GB/s, {*} (emulated)\ne_m_n_device_result: -2,3,-4,4\ne_m_n_host_result: -2,3,-4,4\n"
	assertOutput(t, "gemm_quantization 2 1 1 1 0 2 2 3 5 0 2 0.5", `a_m_k: dim 2, lengths {2, 3}, strides {1, 5}
b_k_n: dim 2, lengths {3, 2}, strides {2, 1}
e_m_n: dim 2, lengths {2, 2}, strides {2, 1}
found 7 instances
`+strings.Repeat(instance, 7)+"Best Perf: 0 ms, inf TFlops, inf GB/s, {*} (emulated)\n")
}

func TestTranspose(t *testing.T) {
	for _, lengths := range []string{"", "--lengths"} {
		assertOutput(t, "transpose 1 1 2 0 1 "+lengths+" 2 3 4 5 6", `A: dim 5, lengths {2, 3, 4, 5, 6}, strides {360, 120, 30, 6, 1}
B: dim 5, lengths {2, 4, 5, 6, 3}, strides {360, 90, 18, 3, 1}
found 4 instances
`+strings.Repeat("Perf: {n} ms, {n} TFlops, {n} GB/s, {*} (emulated)\n", 4)+" N = 2 C = 3 D = 4 H = 5 W = 6 : {n} ms, {n} TFlops, {n} GB/s, {*} (emulated)\n")
	}
}

func TestCgemm(t *testing.T) {
	for _, prec := range []string{"", "--prec bf16", "--prec=fp32", "--prec int8", "--prec int4"} {
		assertOutput(t, "cgemm "+prec+" 1 1 1 5 7 300 302 300 8", `a_m_k_real: dim 2, lengths {5, 300}, strides {302, 1}
a_m_k_imag: dim 2, lengths {5, 300}, strides {302, 1}
b_k_n_real: dim 2, lengths {300, 7}, strides {1, 300}
b_k_n_imag: dim 2, lengths {300, 7}, strides {1, 300}
c_m_n_real: dim 2, lengths {5, 7}, strides {8, 1}
c_m_n_imag: dim 2, lengths {5, 7}, strides {8, 1}
Perf: {n} ms, {n} TFlops, {n} GB/s, {*} (emulated)
`)
	}
}

func TestGroupedGemm(t *testing.T) {
	path := filepath.Join(t.TempDir(), "result.json")
	assertOutput(t, "grouped_gemm -group_count=3 -Ms=4,0,3 -Ns=5,5,2 -Ks=40,8,0 -a_layout=C -kbatch=2 -json=1 -jsonfile="+path,
		`gemm[0] a_m_k: dim 2, lengths {4, 40}, strides {1, 4} b_k_n: dim 2, lengths {40, 5}, strides {1, 40} c_m_n: dim 2, lengths {4, 5}, strides {5, 1}
gemm[1] {*}
gemm[2] {*}
Launching kernel{*}
Perf: {n} ms, {n} TFlops, {n} GB/s, Grouped Gemm (emulated)
gemm[0] Relative error threshold: 0.000976562 Absolute error threshold: {n}
gemm[1] {*}
gemm[2] Relative error threshold: 0.000976562 Absolute error threshold: 0
The CPU verification result is:correct
`)
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var written map[string]any
	require.NoError(t, json.Unmarshal(text, &written))
	assert.Subset(t, written, map[string]any{"group_count": 3.0, "A_layout": "ColumnMajor", "verification": "pass", "emulated": true})
}

func TestGroupedDefaults(t *testing.T) {
	assertOutput(t, "grouped_gemm_quant -group_count=1 -Ms=1,2 -validate=0", `Please check the input data. Default values will be used.
gemm[0] a_m_k: dim 2, lengths {256, 512}, {*} c_m_n: dim 2, lengths {256, 256}, {*} bq: dim 2, lengths {4, 256}, strides {1, 4}
Launching kernel{*}
Perf: {n} ms, {n} TFlops, {n} GB/s, Quant Grouped Gemm (BQuantGrouped) (emulated)
`)
}

func TestGemmQuant(t *testing.T) {
	assertOutput(t, "gemm_quant -m=3 -n=20 -k=300 -prec=bf8i4 -group_size=1x8x128 -stride_c=24", `Device ID: 0
Available kernels: 1
TiledPermuteN: 0 (QuantGroupSize::kN=8)
Launching kernel with args: {*}
shape: 3x20x300
problem: gemm_bquant GK=128 GN=8 TA=f8e5m2fnuz TB=i4 TC=f16 TS=f8e5m2fnuz
pipeline: {*}
Run Gemm kernel with M =3 N =20 K =300 StrideA =300 StrideAQ =0 StrideB =300 StrideBQ =3 StrideC =24 `+
		`A_Layout =RowMajor B_Layout =ColumnMajor C_Layout =RowMajor AQ_Layout =RowMajor BQ_Layout =ColumnMajor StrideBQ =3 `+
		`A_Type = bf8 AQ_Type = bf8 B_Type = pk_int4_t BQ_Type = bf8 Acc_Type = fp32 C_Type = fp16 QuantMode = BQuantGrouped `+
		`APreshuffleQuant = false :  BPreshuffleQuant = false :  PreshuffleB = false : {n} ms, {n} TFlops, {n} GB/s, (emulated)
Performing CPU verification...
The CPU verification result is:correct
CPU verification took {n} seconds
`)
}

func TestEveryModeAndType(t *testing.T) {
	commands := []string{
		"gemm_quant -m=0 -n=4 -k=0",
		"gemm_quant -m=2 -n=2 -k=70000 -init=2", // the sums overflow f16
		"gemm_quant -m=5 -n=32 -k=256 -preshuffleb=t -preshufflequant=1 -split_k=2 -timer=cpu",
		"grouped_gemm -group_count=0",
	}
	for name, mode := range modes {
		commands = append(commands, "grouped_gemm_quant -group_count=2 -Ms=3,9 -Ns=7,1 -Ks=130,64 -persistent=1 -quant_mode="+name)
		for _, precs := range []map[string][4]string{eightBitTypes, typesOfMode[mode.mode]} {
			for prec := range precs {
				commands = append(commands, "gemm_quant -m=5 -n=9 -k=133 -a_layout=C -b_layout=R -bq_layout=R -quant_mode="+name+" -prec="+prec)
			}
		}
	}
	for _, command := range commands {
		status, stdout, stderr := profile(t, command)
		assert.Zero(t, status, "%s: %s", command, stderr)
		assert.Contains(t, stdout, "result is:correct", command)
	}
}

func TestMistakes(t *testing.T) {
	for _, c := range []struct {
		command string
		status  int
		says    string
	}{
		{"", 0, "grouped_gemm_quant"},
		{"conv", 1, "cannot find operation: conv"},
		{"gemm_quantization 0 1 1", 1, "usage:"},
		{"gemm_quantization 4 1 1 0 0 2 2 2 2 2 2 1", 1, "this layout is not implemented"},
		{"gemm_quantization 0 1 1 0 0 2 2 8 4 2 2 1", 1, "the stride of a is 4, less than the 8"},
		{"gemm_quantization 0 1 1 0 0 2 2 8 -1 2 2 1", 1, "the stride of a is -1"},
		{"gemm_quantization 0 1 1 0 0 -2 2 2 2 2 2 1", 1, "a has the lengths {-2, 2}"},
		{"gemm_quantization 0 1 1 0 0 2 two 2 2 2 2 1", 1, `N is "two"`},
		{"gemm_quantization 0 1 1 0 0 2 2 2 2 2 2 x", 1, `scale is "x"`},
		{"transpose 2 1 1 0 0 1 1 1 1 1", 1, "this data_type & layout is not implemented"},
		{"transpose 0 1 1 0 0 9999 9999 9999 9999 9999", 1, "the limit is 16 GiB"},
		{"cgemm", 0, "usage:"},
		{"cgemm --prec fp64 1 1 1", 1, "must be one of bf16, fp16, fp32, int4, int8"},
		{"grouped_gemm -Ms=1,x", 1, `"x" is not a 32-bit integer`},
		{"grouped_gemm -group_count=1000", 1, "give -Ms, -Ns and -Ks in full"},
		{"grouped_gemm_quant -quant_mode=cquant", 1, "must be one of abquant"},
		{"gemm_quant -h", 255, "-rotating_count=1000"},
		{"gemm_quant -size=1", 255, "not defined: -size"},
		{"gemm_quant m=1", 255, "not of the form -key=value"},
		{"gemm_quant -v=2", 255, "no reference on the GPU"},
		{"gemm_quant -init=1", 255, "must be 0 or 2"},
		{"gemm_quant -prec=fp4", 255, `for bquant, -prec is "fp4"`},
		{"gemm_quant -group_size=1x0x128", 255, "at least 1"},
		{"gemm_quant -a_layout=T", 255, "not R or C"},
		{"gemm_quant -device=1", 255, "there is no device 1"},
	} {
		status, stdout, stderr := profile(t, c.command)
		assert.Equal(t, c.status, status, c.command)
		assert.Contains(t, stdout+stderr, c.says, c.command)
	}
}

func TestAWrongResultFails(t *testing.T) {
	t.Setenv("TILEC_DEVICE", "interp")
	var output strings.Builder
	s := &session{ctx: t.Context(), stdout: &output, stderr: &output}
	require.NoError(t, s.open(0))
	defer func() { require.NoError(t, s.device.Close()) }()
	p, err := ck.Requant(ck.Shape{M: 8, N: 8, K: 8}, 0.3, ck.NewRand().Integers(-5, 5))
	require.NoError(t, err)
	p.Params = map[string]string{"ROUND": "1"}
	outcome, err := single{verify: true, measured: func(result) {}}.of(s, p)
	assert.ErrorIs(t, outcome.verdict(err), errReported)
	assert.Contains(t, output.String(), "of 64 elements are wrong")
	assert.ErrorIs(t, sweep{verify: true, instances: []ck.Settings{{}}, ran: func(trial) {}}.over(s, p, func(trial) {}), errReported)
}

func TestCancellation(t *testing.T) {
	t.Setenv("TILEC_DEVICE", "interp")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	var output strings.Builder
	assert.Equal(t, 1, Main(ctx, strings.Fields("cgemm 1 1 1 8 8 8 0 0 0"), &output, &output))
	assert.Contains(t, output.String(), "context canceled")
}

func TestNumbersPrintAsInC(t *testing.T) {
	for x, want := range map[float64]string{0: "0", 100000: "100000", 1234567: "1.23457e+06", 0.0001: "0.0001", 1e-5: "1e-05", math.Inf(1): "inf"} {
		assert.Equal(t, want, number(x))
	}
}
