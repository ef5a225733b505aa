package tests

import (
	"encoding/binary"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
)

// onEveryBackEnd runs a test on the GPUs, and on an emulator for each way of converting.
func onEveryBackEnd(t *testing.T, test func(rig)) {
	t.Parallel()
	names := devices()
	if chosen == "" {
		names = append([]string{"emu:gfx950", "emu:gfx1100"}, names...)
	}
	for _, name := range names {
		if name != "interp" {
			t.Run(name, func(t *testing.T) { test(open(t, name, tilec.EmulatorOptions{})) })
		}
	}
}

// agrees checks expressions of the inputs' elements, each as "type = value", against the interpreter.
func (r rig) agrees(inputs tilec.Args, results ...string) {
	r.Helper()
	var in, out, body []string
	for name, tensor := range inputs {
		in, body = append(in, fmt.Sprintf("%ss: %s[N]", name, tensor.(*tilec.Tensor).Type())), append(body, fmt.Sprintf("let %s = %[1]ss[n]", name))
	}
	for i, result := range results {
		t, value, _ := strings.Cut(result, " = ")
		out, body = append(out, fmt.Sprintf("r%d: %s[N]", i, t)), append(body, fmt.Sprintf("r%d[n] = %s", i, value))
	}
	source := fmt.Sprintf("kernel each(%s) -> (%s) { grid n in N {\n%s\n} }", strings.Join(in, ", "), strings.Join(out, ", "), strings.Join(body, "\n"))
	args := tilec.Args{}
	for name, tensor := range inputs {
		args[name+"s"] = tensor
	}
	k := ok(tilec.Parse("each.tile", []byte(source), tilec.Options{Set: settings("block.n=512 warps.n=1")}))(r)
	_, err := ok(k.Bind(r.Context(), r.device, args))(r).Verify(r.Context())
	require.NoError(r, err, source)
}

// patterns returns every value of a narrow type. For a wide one it has every top half, with
// the low halves that lie on, and beside, a tie.
func (r rig) patterns(t tilec.Type) *tilec.Tensor {
	var data []byte
	for top := range uint64(1 << 16) {
		switch low := []uint64{0, 1, 0x0FFF, 0x1000, 0x1001, 0x7FFF, 0x8000, 0x8001, 0xFFFF}[r.random.IntN(9)]; {
		case t == tilec.Bool:
			data = append(data, byte(top&1))
		case t.Bits() <= 16:
			data = binary.LittleEndian.AppendUint16(data, uint16(top))
		case t == tilec.F32:
			data = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(data, uint32(top<<16)), uint32(top<<16|low))
		case t.Bits() == 32:
			data = binary.LittleEndian.AppendUint32(data, uint32(int32(top<<16|low)>>r.random.IntN(32)))
		default:
			data = binary.LittleEndian.AppendUint64(data, uint64(int64(top<<48|low<<32|low&1)>>r.random.IntN(64)))
		}
	}
	if t.Bits() < 16 {
		data = data[:1024]
	}
	return ok(r.device.FromBytes(t, data, len(data)*8/t.Bits()))(r)
}

var allTypes = strings.Fields("f32 f16 bf16 f8e4m3 f8e5m2 f8e4m3fnuz f8e5m2fnuz f4e2m1 f8e8m0 i64 i32 i16 i8 u32 u16 u8 i4 u4 bool")

func TestEveryConversion(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		var results []string
		for _, to := range allTypes {
			results = append(results, fmt.Sprintf("%s = %[1]s(x)", to))
		}
		for _, from := range allTypes {
			r.each(from, func(r rig) { r.agrees(tilec.Args{"x": r.patterns(must(tilec.ParseType(from)))}, results...) })
		}
	})
}

func TestEveryFunction(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		x := r.patterns(tilec.F32)
		specials := []float32{0, 1, -1, 3, -2.5, 1e-40, 3e38, nan(), float32(math.Inf(-1))}
		y := r.tensor(tilec.F32, func() float32 { return specials[r.random.IntN(len(specials))] }, x.Shape()...)
		var results []string
		for _, name := range strings.Fields("abs round floor ceil sqrt rsqrt exp exp2 log log2 tanh erf sin cos") {
			results = append(results, "f32 = "+name+"(x)")
		}
		r.agrees(tilec.Args{"x": x, "y": y}, append(results, "f32 = x / y", "f32 = pow(x, y)", "f32 = pow(y, x)", "f32 = x * y + x", "f16 = f16(x * y)", "f32 = min(x, y)", "f32 = max(x, y)",
			"bool = x < y", "bool = x >= y", "bool = x != y", "f32 = where(x == y, -x, y)", "i32 = bitcast(i32, x)")...)
	})
}

func TestEveryIntegerOperation(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		for _, t := range []tilec.Type{tilec.I32, tilec.I64} {
			var results []string
			for value := range strings.SplitSeq("x / y;x % y;cdiv(x, y);x / 48;x % 64;cdiv(x, 16);x << y;x >> y;x * y - x;abs(x);^x & y | x ^ 5;min(x, y);max(x, -y)", ";") {
				results = append(results, t.String()+" = "+value)
			}
			x := r.patterns(t)
			edges := []float32{0, 1, -1, 2, -7, 31, 32, 63, 64, 1 << 30, -1 << 31}
			r.agrees(tilec.Args{"x": x, "y": r.tensor(t, func() float32 { return edges[r.random.IntN(len(edges))] }, x.Shape()...)}, results...)
		}
	})
}

// Small integers are widened and scaled two at a time, which must give the same bits.
func TestEveryWeightZeroPointAndScale(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		for _, t := range []tilec.Type{tilec.F16, tilec.BF16} {
			scales, next := r.patterns(t), 0
			counting := func(t tilec.Type, period int, from float32) *tilec.Tensor {
				return r.tensor(t, func() float32 { next++; return from + float32(next/period%(1<<t.Bits())) }, scales.Shape()...)
			}
			inputs := tilec.Args{"s": scales, "u": counting(tilec.U4, 1, 0), "i": counting(tilec.I4, 1, -8), "b": counting(tilec.I8, 1, -128), "z": counting(tilec.U8, 17, 0)}
			var results []string
			for _, value := range []string{"(u - z) * s", "u - z", "u * s", "s * i", "(i - u) * s", "b * s", "b", "z * s", "s * s"} {
				results = append(results, fmt.Sprintf("%s = %[1]s(%s)", t, value))
			}
			r.agrees(inputs, results...)
		}
	})
}

// The exponent multiplies the error of the logarithm, so results are drawn from all of f32's range.
func TestPowersOverTheWholeRange(t *testing.T) {
	onEveryBackEnd(t, func(r rig) {
		const count = 1 << 15
		bases, exponents := make([]float32, count), make([]float32, count)
		for i := range bases {
			bases[i] = float32(math.Exp2(r.random.NormFloat64() * math.Exp2(float64(r.random.IntN(20)-15))))
			exponents[i] = float32((r.random.Float64()*252 - 126) / math.Log2(float64(bases[i])))
		}
		r.agrees(tilec.Args{"x": r.vector(tilec.F32, bases...), "y": r.vector(tilec.F32, exponents...)}, "f32 = pow(x, y)")
	})
}

func TestUnsignedWordsWidenExactly(t *testing.T) {
	const source = `kernel words(x: u32[N], h: u16[N], s: u32) -> (high: u32[N], above: bool[N], total: i64[N]) { grid n in N {
		high[n] = u32(x[n] * s >> 32)
		above[n] = x[n] > h[n]
		total[n] = x[n] + i16(h[n])
	} }`
	onEach(t, func(r rig) {
		x, h := ok(tilec.FromSlice(r.device, []uint32{0xFFFFFFFF, 1 << 31, 7}, 3))(r), ok(tilec.FromSlice(r.device, []uint16{0xFFFF, 5, 8}, 3))(r)
		got := r.run(r.parse(source, ""), tilec.Args{"x": x, "h": h, "s": 0xFFFFFFFE})
		require.Equal(r, []uint32{0xFFFFFFFD, 0x7FFFFFFF, 6}, ok(tilec.ToSlice[uint32](got["high"]))(r))
		require.Equal(r, []bool{true, true, false}, ok(tilec.ToSlice[bool](got["above"]))(r))
		require.Equal(r, []int64{0xFFFFFFFE, 1<<31 + 5, 15}, ok(tilec.ToSlice[int64](got["total"]))(r))
	})
}

func TestAShiftSeesAllOfALongCount(t *testing.T) {
	const source = `kernel shift(x: i64[N], by: i64[N]) -> (left: i64[N], right: i64[N]) { grid n in N {
		left[n] = x[n] << by[n]
		right[n] = x[n] >> by[n]
	} }`
	onEach(t, func(r rig) {
		by := ok(tilec.FromSlice(r.device, []int64{1, 64, 1 << 32, 1<<40 + 1, math.MinInt64}, 5))(r)
		got := r.run(r.parse(source, ""), tilec.Args{"x": r.vector(tilec.I64, 6, 6, 6, 6, 6), "by": by})
		r.equals(got["left"], []float64{12, 0, 0, 0, 0})
		r.equals(got["right"], []float64{3, 0, 0, 0, 0})
	})
	t.Run("in PTX", func(t *testing.T) {
		testenv.LLVM(t, "sm_90a")
		r := rig{T: t}
		ptx := ok(r.parse(source, "").Emit(t.Context(), "asm", tilec.BuildOptions{Target: "sm_90a", Sizes: map[string]int{"N": 1}}))(r)
		require.Regexp(t, `setp\.(gt|lt)\.u64`, string(ptx))
	})
}
