package dsl_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/ir"
)

// tree writes an operation and its operands as nested calls.
func tree(op *ir.Op) string {
	switch op.Code {
	case ir.Const:
		return fmt.Sprintf("%v:%s", op.Type.Decode(op.Bits), op.Type)
	case ir.Size:
		return op.Name
	case ir.Index:
		return op.Axis.Name
	case ir.Get:
		return op.Var.Name
	case ir.Load, ir.Scalar:
		return op.Arg.Name
	}
	args := make([]string, len(op.Args))
	for i, arg := range op.Args {
		args[i] = tree(arg)
	}
	name := string(op.Code)
	if op.Code == ir.Widen || op.Code == ir.Convert || op.Code == ir.Bitcast {
		name += "." + op.Type.String()
	}
	return name + "(" + strings.Join(args, ", ") + ")"
}

// lastValue returns the tree of the value that the body last gives a var.
func lastValue(t *testing.T, body string) (text string) {
	t.Helper()
	kernel := instantiate(t, `
		fn twice(x) = x + x
		fn power(x, n) {
			if n == 1 { return x }
			return x * power(x, n - 1)
		}
		fn as_float(x: f32) -> f32 { return x }
		fn total(t, k) = sum[k](t[k])
		kernel a<ONE = 1, T = f8>(f: f32[N], h: f16[N], b: i8[N], i: i32[N], l: i64[N], s: u8) -> (y: f32[N]) {
			grid n in N {`+body+`}
		}`, nil)
	kernel.Body.Walk(func(op *ir.Op) {
		if op.Code == ir.Declare || op.Code == ir.Set {
			text = tree(op.Args[0])
		}
	})
	return text
}

func TestExpressions(t *testing.T) {
	for expr, want := range map[string]string{
		"b[n] * f[n]":                   "mul(widen.f32(b), f)",
		"b[n] * b[n] * h[n]":            "mul(widen.f32(mul(widen.i32(b), widen.i32(b))), widen.f32(h))",
		"l[n] + s":                      "add(l, widen.i64(s))",
		"l[n] + 4294967296":             "add(l, 4.294967296e+09:i64)",
		"n * 0.5":                       "mul(widen.f32(n), 0.5:f32)",
		"f[n] / 2":                      "div(f, 2:f32)",
		"n / ONE + 0":                   "n",
		"n / (ONE * 8)":                 "div(n, 8:i32)",
		"cdiv(N, 8)":                    "cdiv(N, 8:i32)",
		"f[n] + 0":                      "add(f, 0:f32)",
		"n > 3":                         "lt(3:i32, n)",
		"n >= N":                        "le(N, n)",
		"n + N * 2 << 1 | 1":            "or(add(n, shl(mul(N, 2:i32), 1:i32)), 1:i32)",
		"n - N - 1":                     "sub(sub(n, N), 1:i32)",
		"n &^ N":                        "and(n, not(N))",
		"n < 1 || n < 2 && !(n < 3)":    "or(lt(n, 1:i32), and(lt(n, 2:i32), not(lt(n, 3:i32))))",
		"T.is_int && f[n] % 2 == 0":     "0:bool",
		"clamp(f[n], -1, 1)":            "min(max(f, -1:f32), 1:f32)",
		"max(n, 1, N)":                  "max(max(n, 1:i32), N)",
		"f32(f[n])":                     "f",
		"f32(h[n])":                     "convert.f32(h)",
		"f32(f[n] * f[n])":              "convert.f32(mul(f, f))",
		"T(f[n])":                       "convert.f8e4m3fnuz(f)",
		"bitcast(i32, f[n])":            "bitcast.i32(f)",
		"-h[n]":                         "neg(widen.f32(h))",
		"exp(n)":                        "exp(widen.f32(n))",
		"where(n < 1, h[n], 0)":         "select(lt(n, 1:i32), h, 0:f16)",
		"where(n < 1, h[n], 0.1)":       "select(lt(n, 1:i32), widen.f32(h), 0.10000000149011612:f32)",
		"where(ONE == 1, n, 0.5)":       "widen.f32(n)",
		"twice(h[n])":                   "add(widen.f32(h), widen.f32(h))",
		"power(f[n], 3)":                "mul(f, mul(f, f))",
		"as_float(n)":                   "widen.f32(n)",
		"T.max":                         "240:f32",
		"i4.min + u8.max + bf16.bits":   "263:i32",
		"T.acc(1)":                      "1:f32",
		"T == f8e4m3fnuz && bf8 != T":   "1:bool",
		"-7 / 2 * 100 + -7 % 2 + 5 / 0": "-399:i32",
		"i8(200)":                       "-56:i8",
		"i8(200.0)":                     "127:i8",
		"0x1e + 0b11 + 1_000":           "1033:i32",
		"1. + .5 + 25e-2 + 0x1p-3":      "1.875:f32",
		"round(2.5) + abs(-3) + ^0":     "4:f32",
		"-inf":                          "-Inf:f32",
	} {
		assert.Equal(t, want, lastValue(t, "var v = "+expr), expr)
	}
}

func TestAssignments(t *testing.T) {
	loop := func(update string) string { return "var v: f32 = 0; for k in 0..N { " + update + " }" }
	for body, want := range map[string]string{
		"var v: f32[n] = b[n]":                    "widen.f32(b)",
		"var v: f16[n] = b[n]":                    "convert.f16(b)",
		"var v: i32[n] = 1; v <<= n":              "shl(v, n)",
		loop("v += sum[k](f[k])"):                 "add(v, reduce.sum(f))",
		loop("v = total(f, k) + v"):               "add(v, reduce.sum(f))",
		loop("let part = sum[k](1.0); v += part"): "add(v, reduce.sum(1:f32))",
		loop("v -= sum[k](f[k])"):                 "add(v, reduce.sum(neg(f)))",
		loop("v += sum[k](i[k] * k)"):             "add(v, reduce.sum(widen.f32(mul(i, k))))",
		loop("v = min(min[k](f[k]), v)"):          "min(v, reduce.min(f))",
	} {
		assert.Equal(t, want, lastValue(t, body), body)
	}
}

func TestMeaning(t *testing.T) {
	for name, c := range map[string]struct {
		body string
		want []float64
	}{
		"two loops with one name": {`var top: f32 = -inf
			for k in N { top = max(top, max[k](x[k])) }
			var total: f32 = 0
			for k in N { total += sum[k](x[k] - top) }
			y[n] = total`, []float64{-6, -6, -6, -6}},
		"nested plain loops": {`var v: f32[n] = 0
			for i in N { for k in 2 { v += sum[i, k](x[i] * k * n) } }
			y[n] = v`, []float64{0, 10, 20, 30}},
		"causal bounds": {`var v: f32[n] = 0
			for k in 0 .. n + 1 { v += sum[k](x[k]) }
			y[n] = v`, []float64{1, 3, 6, 10}},
		"window": {"axis w in n - 1 .. n + 1 max 8; y[n] = sum[w](x[w])", []float64{1, 3, 5, 7}},
		"let keeps a var's value": {`var v = x[n]
			let old = v
			v *= 10
			y[n] = v + old`, []float64{11, 22, 33, 44}},
		"loads see earlier stores": {`let before = x[n]
			x[n] += 1
			y[n] = x[n] * before`, []float64{2, 6, 12, 20}},
		"else if": {`if f16.bits == 8 { y[n] = 1 }
			else if f16.bits == 16 { y[n] = 2 } else { y[n] = 3 }`, []float64{2, 2, 2, 2}},
		"atomic across the grid": {"atomic y[1] -= x[n]", []float64{0, -10, 0, 0}},
		"infinity":               {"y[n] = max(x[n] / 0, 1)", []float64{math.Inf(1), math.Inf(1), math.Inf(1), math.Inf(1)}},
	} {
		tr := newTrial(t, "kernel a(inout x: f32[N]) -> (y: f32[N]) { grid n in N {\n"+c.body+"\n} }", nil, sizes{"N": 4})
		tr.set("x", 1, 2, 3, 4)
		assert.Equal(t, c.want, tr.run().get("y"), name)
	}
}

func TestShapesRequirementsAndFixedTiles(t *testing.T) {
	kernel := instantiate(t, `kernel a<G = 4>(x: f32[2 * M + 1, count], rows: i32[E + 1], count: i32) -> (y: f32[cdiv(M, G), H]) {
		require M % G == 0 && M * H < 4294967296
		grid e in E, m in rows[e] .. rows[e + 1] {
			axis g in G
			axis h in 1 .. H max 512
			for j in count step 64 {}
			for k in count {}
		}
	}`, nil)
	assert.Equal(t, []string{"M", "E", "H"}, kernel.Sizes)
	assert.Equal(t, "[2 * M + 1 count] [cdiv(M, 4) H]", fmt.Sprint(kernel.Arg("x").Shape, kernel.Arg("y").Shape))
	require.Len(t, kernel.Requires, 2)
	assert.Equal(t, "M % 4 == 0 && M * H < 4294967296", kernel.Requires[0].Holds.String())
	assert.Equal(t, "H - 1 <= 512", kernel.Requires[1].Holds.String())
	fixed := map[string]int{}
	kernel.Body.Walk(func(op *ir.Op) {
		if op.Axis != nil {
			fixed[op.Axis.Name] = op.Axis.Fixed
		}
	})
	assert.Equal(t, map[string]int{"e": 1, "m": 0, "g": 4, "h": 512, "j": 64, "k": 0}, fixed)
}

const parametric = `kernel a<T = f8, U = T, V, D = 64, E = (2 * D), G>(x: T[M, D], w: V[2 * G + 1], inout z: U[D + E], s: f32) {
	grid m in M { z[m] = U(V(s)) }
}`

func TestSignature(t *testing.T) {
	kernel := parse(t, parametric)
	var got []string
	for _, p := range kernel.Params {
		got = append(got, fmt.Sprint(p.Name, " ", p.IsType, " ", p.Default))
	}
	for _, a := range kernel.Args {
		got = append(got, fmt.Sprint(a.Name, " ", a.Access, " ", a.TypeParam, " ", a.Rank))
	}
	assert.Equal(t, []string{
		"T true f8", "U true T", "V true ", "D false 64", "E false (2 * D)", "G false ",
		"x in T 2", "w in V 1", "z inout U 1", "s in  0",
	}, got)
	assert.Equal(t, parametric[len("kernel "):strings.Index(parametric, " {")], kernel.Signature())
}

func TestParams(t *testing.T) {
	kernel := parse(t, parametric)
	instance, err := kernel.Instantiate(params{"V": "bf8", "G": "3", "D": "10"}, sm90a)
	require.NoError(t, err)
	assert.Equal(t, "[{T f8e4m3} {U f8e4m3} {V f8e5m2} {D 10} {E 20} {G 3}]", fmt.Sprint(instance.Params))

	for want, p := range map[string]params{
		"G has no value":                   {"V": "f16"},
		`V must be a type, not "fp16"`:     {"V": "fp16", "G": "1"},
		`D must be an integer, not "f16"`:  {"V": "f16", "G": "1", "D": "f16"},
		"no parameter g\n   help: did you": {"V": "f16", "G": "1", "g": "1"},
	} {
		_, err := kernel.Instantiate(p, gfx942)
		assert.ErrorContains(t, err, want)
		assert.Len(t, err, 1)
	}
	assert.NoError(t, check(parametric), "a parameter without a value is no mistake of the file")
}

func TestSolveParams(t *testing.T) {
	kernel := parse(t, parametric)
	shapes := map[string][]int64{"x": {5, 32}, "w": {7}, "z": {40}}
	assert.Equal(t, params{"D": "32", "G": "3", "E": "8"}, kernel.SolveParams(nil, shapes))
	assert.Equal(t, params{"G": "3", "E": "30"}, kernel.SolveParams(params{"D": "10"}, shapes))
	assert.Empty(t, kernel.SolveParams(nil, map[string][]int64{"x": {5}, "w": {8}}))
	bquant := parse(t, readFile(t, "../examples/gemm_bquant.tile"))
	assert.Empty(t, bquant.SolveParams(nil, map[string][]int64{"a": {8, 256}, "b": {8, 256}, "bq": {8, 2}}))
}

func TestChoosingAKernel(t *testing.T) {
	file, err := dsl.Parse("two.tile", []byte("kernel a() {}\nkernel b() {}"))
	require.NoError(t, err)
	kernel, err := file.Kernel("b")
	require.NoError(t, err)
	assert.Equal(t, "b", kernel.Name)
	_, err = file.Kernel("")
	assert.EqualError(t, err, "two.tile has several kernels; name one of a, b")
	_, err = file.Kernel("c")
	assert.EqualError(t, err, "two.tile has no kernel c; it has a, b")
}
