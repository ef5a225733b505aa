package tests

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

const affine = `kernel affine(x: f32[N], gain?: f32[N], bias?: f16[N], extra?: f32[R, N], shift?: i32) -> (y: f32[N]) { grid n in N {
	var total = x[n] * where(given(gain), gain[n], 1) + bias[n] + shift
	for r in R {
		total += sum[r](extra[r, n])
	}
	y[n] = total
} }`

func TestOptionalInputs(t *testing.T) {
	onEach(t, func(r rig) {
		k, y := r.parse(affine, ""), r.vector(tilec.F32, 0, 0, 0)
		optional := tilec.Args{
			"gain": r.vector(tilec.F32, 2, 3, 4), "bias": r.vector(tilec.F16, 10, 20, 30), "shift": 100,
			"extra": ok(r.device.FromFloats(tilec.F32, []float32{1, 2, 3, 4, 5, 6}, 2, 3))(r),
		}
		for _, c := range []struct {
			given string
			want  []float64
		}{
			{"", []float64{1, 2, 3}}, {"gain", []float64{2, 6, 12}}, {"bias", []float64{11, 22, 33}}, {"extra", []float64{6, 9, 12}},
			{"shift", []float64{101, 102, 103}}, {"gain bias extra shift", []float64{117, 133, 151}}, {"", []float64{1, 2, 3}},
		} {
			args := tilec.Args{"x": r.vector(tilec.F32, 1, 2, 3), "y": y}
			for name := range strings.FieldsSeq(c.given) {
				args[name] = optional[name]
			}
			require.NoError(r, k.Launch(r.Context(), r.device.Stream(), args), c.given)
			r.equals(y, c.want)
		}
	})
}

func TestAnAbsentBiasCostsNoInstruction(t *testing.T) {
	r := compiler(t)
	count := func(argument, term string) int {
		source := `kernel k(a: f16[M, K], b: f16[N, K]` + argument + `) -> (c: f16[M, N]) { grid m in M, n in N {
			var acc: f32[m, n] = 0
			for k in K { acc += sum[k](a[m, k] * b[n, k]) }
			c[m, n] = f16(acc` + term + `)
		} }`
		assembly := ok(r.parse(source, "").Emit(t.Context(), "asm", tilec.BuildOptions{Target: "gfx942", Sizes: cube}))(r)
		return strings.Count(string(assembly), "\n\tv_") + strings.Count(string(assembly), "\n\tbuffer_")
	}
	assert.Equal(t, count("", ""), count(", bias?: f16[N]", " + bias[n]"))
}

func TestACallPassesOptionalInputsOn(t *testing.T) {
	const source = affine + `
	kernel outer(x: f32[N], offset?: f16[N], amount: i32) -> (y: f32[N]) { affine(x, _, offset, _, amount, y) }`
	onEach(t, func(r rig) {
		k, x := r.parse(source, ""), r.vector(tilec.F32, 1, 2)
		r.equals(r.run(k, tilec.Args{"x": x, "amount": 5})["y"], []float64{6, 7})
		r.equals(r.run(k, tilec.Args{"x": x, "offset": r.vector(tilec.F16, 10, 20), "amount": r.vector(tilec.I32, 7)})["y"], []float64{18, 29})
	})
}

func TestAScalarOnTheDeviceIsReadAtEachLaunch(t *testing.T) {
	const source = `kernel head(x: f32[N], scale: f32, count: i32) -> (y: f32[N]) {
		let twice = 2 * scale
		grid n in count { y[n] = x[n] * twice }
	}`
	onEach(t, func(r rig) {
		scale, count, y := ok(r.device.FromFloats(tilec.F32, []float32{3}))(r), r.vector(tilec.I32, 1), r.vector(tilec.F32, 0, 0, 0)
		call := ok(r.parse(source, "").Bind(r.Context(), r.device, tilec.Args{"x": r.vector(tilec.F32, 1, 2, 3), "scale": scale, "count": count, "y": y}))(r)
		require.NoError(r, call.Launch(r.Context(), r.device.Stream()))
		r.equals(y, []float64{6, 0, 0})
		r.run(r.parse("kernel set() -> (x: i32[1]) { grid i in 1 { x[i] = 2 } }", ""), tilec.Args{"x": count})
		require.NoError(r, call.Launch(r.Context(), r.device.Stream()))
		r.equals(y, []float64{6, 12, 0})
		ok(call.Verify(r.Context()))(r)
	})
}

func TestABuiltObjectKeepsItsInputsForms(t *testing.T) {
	r := open(t, "emu:gfx942", tilec.EmulatorOptions{})
	object := ok(r.parse(affine, "bias=given shift=tensor").Build(t.Context(), tilec.BuildOptions{Target: "gfx942"}))(r)
	k, x, bias := ok(tilec.LoadObject(object.Manifest, object.Code, tilec.Options{}))(r), r.vector(tilec.F32, 1, 2), r.vector(tilec.F16, 10, 20)
	shift := r.vector(tilec.I32, 5)
	r.equals(r.run(k, tilec.Args{"x": x, "bias": bias, "shift": shift})["y"], []float64{16, 27})
	for want, args := range map[string]tilec.Args{
		"needs the argument bias":           {"x": x, "shift": shift},
		"compiled without it":               {"x": x, "bias": bias, "shift": shift, "gain": x},
		"compiled to read it from a tensor": {"x": x, "bias": bias, "shift": 5},
		"a tensor of one element":           {"x": x, "bias": bias, "shift": r.vector(tilec.I32, 5, 6)},
	} {
		_, err := k.Run(t.Context(), r.device, args)
		assert.ErrorContains(t, err, want)
	}
}

func TestMisusedForms(t *testing.T) {
	r := open(t, "interp", tilec.EmulatorOptions{})
	for _, c := range [][3]string{
		{"kernel k(n: i32) -> (y: f32[n]) { grid i in n { y[i] = 1 } }", "n=tensor", "n is on the device, and the host needs it here"},
		{"kernel k(n: i32) -> (y?: f32[n]) { grid i in n { y[i] = 1 } }", "", "y is written, so it cannot be optional"},
		{"kernel k(n: i32) -> (y: f32[n]) { grid i in n { y[i] = 1 } }", "n=3", `n is an argument, which cannot be set to "3"`},
		{"kernel k(b?: f32[2]) -> (y: f32[2]) { grid i in 2 { y[i] = b[i, i] } }", "", "b takes 1 subscript, not 2"},
		{"kernel k(b?: f32[2]) -> (y: f32[2]) { grid i in 2 { y[i] = b } }", "", "give it subscripts"},
		{"kernel k(b?: f32[2]) -> (y: f32[2]) { grid i in 2 { b[i] = 1 } }", "", "b is an input, so it cannot be written"},
		{affine + "\nkernel k(x?: f32[2]) -> (y: f32[2]) { affine(x, _, _, _, _, y) }", "", "call it under if given(x)"},
		{affine + "\nkernel k(x: f32[2]) -> (y: f32[2]) { affine(_, x, _, _, _, y) }", "", "x cannot be left out"},
	} {
		_, err := r.parse(c[0], c[1]).Arguments(r.device, nil)
		assert.ErrorContains(t, err, c[2])
	}
}
