package ir_test

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir"
	"tilec/ir/target"
)

// breach is one change to good IR, and the complaint that it earns.
type breach struct{ old, new, want string }

func refuses(t *testing.T, path string, breaches []breach) {
	good := string(read(t, path))
	require.NoError(t, ir.Verify(parse(t, good)))
	for _, b := range breaches {
		require.Contains(t, good, b.old)
		assert.ErrorContains(t, ir.Verify(parse(t, strings.Replace(good, b.old, b.new, 1))), b.want, b.new)
	}
}

func TestBrokenSourceIR(t *testing.T) {
	const last = "    store(%4, %14) @y : none[m]\n"
	also := func(line string) string { return last + line + "\n" }
	refuses(t, "testdata/source.tir", []breach{
		{"size K", "size M", "the name M is used twice"},
		{"[{M}, {K}]", "[{M}, {by}]", "test.tir:5:1: argument x: by is neither a size nor an integer scalar"},
		{"K % 2", "L % 2", "require: L is neither"},
		{"in by", "out by", "a scalar cannot be written"},
		{"name=K", "name=L", "the kernel has no size L"},
		{"add(%9, %8)", "add(%9, %4)", "test.tir:26:1: add: it mixes f32 and i32"},
		{"add(%9, %8)", "add(%9)", "it takes 2 operands, not 1"},
		{"add(%9, %8)", "rem(%9, %8)", "an operand is f32, not one of [i32 i64]"},
		{"add(%9, %8)", "add(%9, %7)", "it is marked f32[m], but gives f32[m, k]"},
		{"add(%9, %8)", "add(%9, %8) @x", "it takes no argument"},
		{"add(%9, %8)", "add(%9, %10)", "operand 1 is not a value in scope"},
		{"add(%9, %8)", "max(%9, %8)", "other than by a reduction"},
		{"set(%10)", "set(%8)", "acc changes in the plain loop over k"},
		{"set(%10)", "set(%7)", "acc has the axes [m], and its value [m, k]"},
		{"set(%10) $acc", "set(%10)", "it lacks its var"},
		{"set(%10) $acc", "var(%10) $acc", "acc is declared twice"},
		{"    var(%2) $acc\n", "", "acc is not in scope"},
		{"lt(%11, %12)", "lt(%10, %12)", "operand 0 is not a value in scope"},
		{"select(%13,", "select(%11,", "not one of [bool]"},
		{"widen(%6) : f32", "widen(%6) : i32", "f16 does not widen to i32"},
		{"widen(%6)", "bitcast(%6)", "f16 and f32 differ in width"},
		{"widen(%6)", "exp(%6)", "not one of [f32]"},
		{"f32[m, k]", "f32[m, m]", "is not a set of axes"},
		{"axis=k : f32[m]", "axis=m : f32[m]", "but gives f32[k]"},
		{"load(%4, %5) @x", "load(%4, %2) @x", "not one of [i32 i64]"},
		{"load(%4, %5) @x", "load(%4) @y", "y is an output"},
		{"scalar() @by", "scalar() @y", "y has 1 dimensions"},
		{"store(%4, %14) @y", "store(%4, %4, %14) @x", "x is an input"},
		{"store(%4, %14)", "store(%4, %4)", "an operand is i32, not one of [f32]"},
		{"store(%4, %14)", "atomic(%4, %4)", "y holds f32"},
		{"for(%0, %3) axis=k", "for(%0, %3) axis=m", "the axis m is declared twice"},
		{"for(%0, %3)", "for(%2, %2)", "not one of [i32]"},
		{"for(%0, %3)", "grid(%0, %3)", "beside a grid there are only values"},
		{"axis k\n", "axis k tile=4\n", "k cannot have a tile of 4"},
		{"value=0 : f32", "value=0x2 : bool", "0x2 is not a value of bool"},
		{last, also("%20 = index() axis=k : i32[k]"), "the axis k is not in scope"},
		{last, also("barrier()"), "no place in a kernel that is not yet planned"},
	})
}

func TestBrokenCombiners(t *testing.T) {
	refuses(t, "testdata/combiner.tir", []breach{
		{"(i32 = 1, f32 = 0)", "()", "then needs identities"},
		{"(i32 = 1, f32 = 0)", "(i32 = 1, f16 = 0)", "an operand is f16"},
		{"%h2 = parameter() : f32", "%h2 = parameter() : i32", "it is marked i32[], but gives f32[]"},
		{"%h2 = parameter()", "%h2 = const() value=0", "it begins with 4 parameters"},
		{"widen(%a2) : f32", "size() name=N : f32", "size is neither a constant nor elementwise"},
		{"add(%scaled, %h2)", "add(%scaled, %a2)", "it mixes f32 and i32"},
		{"    yield(%a, %h)\n", "", "it ends with a yield"},
		{"yield(%a, %h)", "yield(%a)", "it takes 2 operands, not 1"},
		{"yield(%a, %h)", "yield(%h, %a)", "it mixes f32 and i32"},
		{"widen(%4)", "parameter()", "it has no place in a kernel"},
		{"reduce(%5, %6)", "reduce(%5)", "it takes 2 operands, not 1"},
		{"reduce(%5, %6)", "reduce(%5, %5)", "it mixes i32 and f32"},
		{"reduce(%5, %6) ~then", "reduce(%5)", "it lacks its combiner"},
		{"result(%7) bits=1", "result(%7) bits=2", "reduce has no further result 2"},
		{"result(%7) bits=1", "result(%5) bits=1", "load has no further result 1"},
		{"result(%7) bits=1 : f32", "result(%7) bits=1 : i32", "it is marked i32[], but gives f32[]"},
		{"join(%9, %10, %7, %8)", "join(%7, %8, %9, %10)", "a changes in the plain loop over n other than by a reduction"},
		{"join(%9, %10, %7, %8)", "join(%9, %10, %7, %3)", "a changes in the plain loop over n other than by a reduction"},
		{"      set(%12) $h\n", "", "member 1 of the join is not set"},
		{"set(%12) $h", "set(%12) $h\nset(%11) $a", "then is not commutative, so a must change just once"},
	})
}

func TestBrokenScheduledIR(t *testing.T) {
	refuses(t, "testdata/tiled.tir", []breach{
		{"inner=1 align=4", "inner=2 align=4", "its storage does not have its 2 dimensions"},
		{"launch() {M}", "size() name=M", "no place in a kernel that has no grid"},
		{"axis m tile=8", "axis m tile=1", "m has a tile of 1"},
		{"read(%2, %3, %5)", "read(%2, %3, %4)", "not one of [bool]"},
		{"loop(%0, %1, %1)", "loop(%0, %2, %1)", "where a scalar is needed"},
		{"    end\n  end\n", "    end\n    group(%7)\n  end\n", "operand 0 is not a value in scope"},
		{"put(%0, %6)", "put(%1, %6)", "slot 1 is not one of 1"},
		{"put(%0, %6)", "put(%0, %2)", "an operand is i32"},
		{"offset=256", "offset=260", "b cannot lie at offset 260"},
		{"&ring slots=2", "&ring slots=3", "x and its ring differ in their slots"},
		{"dims=[m, k]", "dims=[m, _]", "the buffer x does not hold a tile of x"},
		{"reserve(%0, %0)", "await(%0, %0)", "it belongs in a consumer"},
		{"reserve(%0, %0) &ring", "barrier()", "a producer has no barriers"},
		{"barrier()", "copy.in(%0, %0, %0) @x #x", "only a producer copies in"},
		{"barrier()", "copy.out(%0, %0, %0) @x #x", "an operand is i32"},
		{"barrier()", "producer() do\nend", "it lies inside another operation"},
		{"dot(%8, %9,", "dot(%9, %8,", "an operand varies along the other's axis"},
		{"dot(%8, %9, %10)", "dot(%8, %9, %0)", "it is marked f32, but adds to i32"},
		{"b=f32", "b=f16", "not one of [f16]"},
		{"k=[1, 1, 4,", "k=[1, 1, 2,", "its instructions cover 2 of k, whose tile is 4"},
		{"run=4", "run=3", "runs of 3 do not divide"},
		{"f32[k(4*1), m(t8:8*1)]", "f32[k, m]", "fma cannot read shared memory"},
		{"i32[m(t8:8*1)]", "i32[m(t1:8*1)]", "an operand lies along m as (t1:8*1), where (t8:8*1) is needed"},
		{"i32[m(t8:8*1)]", "i32[m(t8:8*2)]", "(t8:8*2) does not lie within the 8 of m"},
		{"i32[m(t8:8*1)]", "i32[m]", "has a layout for []"},
	})
}

func TestWhatTextCannotExpress(t *testing.T) {
	for want, breakIt := range map[string]func(*ir.Kernel){
		"it stands in two places":                 func(k *ir.Kernel) { k.Body.Ops[1] = k.Body.Ops[0] },
		"its argument is not one of the kernel's": func(k *ir.Kernel) { k.Args[0] = new(*k.Args[0]) },
		"there is no such operation":              func(k *ir.Kernel) { k.Body.Ops[0].Code = "nop" },
		"operand 1 is not a value in scope":       func(k *ir.Kernel) { k.Body.Ops[2].Args[1] = nil },
	} {
		k := parse(t, string(read(t, "testdata/source.tir")))
		breakIt(k)
		assert.ErrorContains(t, ir.Verify(k), want)
	}
}

// TestMutations swaps whole tokens, which reaches the verifier more often than bytes do.
func TestMutations(t *testing.T) {
	token, random := regexp.MustCompile(`[^\s(),\[\]=:*]+|(?s:.)`), rand.New(rand.NewPCG(5, 6))
	for _, path := range []string{"testdata/source.tir", "testdata/tiled.tir", "testdata/combiner.tir"} {
		good, refused := token.FindAllString(string(read(t, path)), -1), 0
		for i, old := range good {
			for try := 0; try < 40 && len(old) > 1; try++ {
				if good[i] = good[random.IntN(len(good))]; len(good[i]) > 1 {
					if kernels, err := ir.Parse("test.tir", strings.Join(good, "")); err == nil && ir.Verify(kernels[0]) != nil {
						refused++
					}
				}
			}
			good[i] = old
		}
		assert.Greater(t, refused, 50)
	}
}

func BenchmarkVerify(b *testing.B) {
	kernels := shipped(b, must(target.Lookup("gfx942")))
	for _, name := range []string{"gemm_bquant", "attention.tile"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				require.NoError(b, ir.Verify(kernels[name]))
			}
		})
	}
}
