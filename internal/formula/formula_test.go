package formula

import (
	"encoding/json"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var names = []string{"M", "a.stride0", "größe_2", "尺寸.addr", "min", "range"}

func randomExpr(r *rand.Rand, depth int) *Expr {
	switch choice := r.IntN(8); {
	case depth > 0 && choice > 1:
		ops := slices.Sorted(maps.Keys(operators))
		return &Expr{Op: ops[r.IntN(len(ops))], X: randomExpr(r, depth-1), Y: randomExpr(r, depth-1)}
	case choice%2 == 0:
		return Name(names[r.IntN(len(names))])
	}
	return Int([]int64{0, 1, -1, 7, -128, math.MaxInt64, math.MinInt64}[r.IntN(7)])
}

func TestValues(t *testing.T) {
	for text, want := range map[string]int64{
		"1 + 2 * 3": 7, "(1 + 2) * 3": 9, "10 - 3 - 2": 5, "10 - (3 - 2)": 9, "100 / 10 / 5": 2, "M - -1": 131, "M-1": 129,
		"-7 / 2": -4, "-7 % 2": 1, "7 % -2": -1, "7 / 0": 0, "7 % 0": 0, "cdiv(7, 0)": 0, "cdiv(M, 128)": 2, "cdiv(-7, 2)": -3,
		"min(M, 4) + max(M, 4)": 134, "1 || 0 && 0": 1, "M > 64 && M % 2 == 0": 1, "M <= 129": 0, "M >= 130": 1, "M != 130": 0, "M < 130": 0,
	} {
		e, err := Parse(text)
		require.NoError(t, err)
		got, known := e.Eval(map[string]int64{"M": 130})
		assert.True(t, known, text)
		assert.Equal(t, want, got, text)
	}
}

func TestDivisionFloors(t *testing.T) {
	floor := func(x, y int64) int64 {
		ratio := big.NewRat(x, y)
		return new(big.Int).Div(ratio.Num(), ratio.Denom()).Int64()
	}
	for x := int64(-9); x <= 9; x++ {
		for _, y := range []int64{-4, -3, -1, 1, 3, 4} {
			assert.Equal(t, floor(x, y), Apply(Div, x, y))
			assert.Equal(t, x-floor(x, y)*y, Apply(Rem, x, y))
			assert.Equal(t, -floor(-x, y), Apply(CeilDiv, x, y))
		}
	}
}

func TestBinaryFolds(t *testing.T) {
	m := Name("M")
	assert.Equal(t, "12", Binary(Mul, Int(3), Int(4)).String())
	assert.Same(t, m, Binary(CeilDiv, Binary(Add, Int(0), m), Int(1)))
	assert.Equal(t, "0 - M", Binary(Sub, Int(0), m).String())
	assert.Equal(t, "1 / M", Binary(Div, Int(1), m).String())
}

func TestNames(t *testing.T) {
	e, err := Parse("K * M + cdiv(M, N)")
	require.NoError(t, err)
	assert.Equal(t, []string{"K", "M", "N"}, e.Names())
	_, known := e.Eval(map[string]int64{"K": 1, "M": 1})
	assert.False(t, known)
}

func TestJSONRoundTrip(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		want := randomExpr(r, 5)
		text, err := json.Marshal(want)
		require.NoError(t, err)
		var got *Expr
		require.NoError(t, json.Unmarshal(text, &got))
		require.True(t, want.Equal(got), "%s came back as %s", want, got)
	}
}

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"":                    "ends where a name or a 64-bit integer should be",
		"M +":                 "ends where a name",
		"M N":                 `has "N" where an operator should be`,
		"M = 1":               `has "=" where an operator should be`,
		"(M":                  `ends where ")" should be`,
		"min(M)":              `has ")" where "," should be`,
		"pow(M, 2)":           `has "(" where an operator should be`,
		"-M":                  `has "-M" where a name`,
		"9223372036854775808": "64-bit integer",

		strings.Repeat("(", 5000):          "nested more than 1000 deep",
		strings.Repeat("min(1, ", 5000):    "nested more than 1000 deep",
		strings.Repeat("M + ", 5000) + "M": "nested more than 1000 deep",
	} {
		_, err := Parse(text)
		assert.ErrorContains(t, err, want)
	}
}

func TestProgramAgreesWithEval(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	var p Program
	results := map[*Expr]int{}
	for range 200 {
		e := randomExpr(r, 4)
		results[e] = p.Add(e)
	}
	assert.ElementsMatch(t, names, p.Inputs())
	slots, values := p.NewSlots(), map[string]int64{}
	for range 20 {
		for _, name := range names {
			values[name] = r.Int64N(200) - 50
			slots[p.Input(name)] = values[name]
		}
		p.Run(slots)
		for e, slot := range results {
			want, _ := e.Eval(values)
			require.Equal(t, want, slots[slot], "%s", e)
		}
	}
	assert.Zero(t, testing.AllocsPerRun(10, func() { p.Run(slots) }))
}

func TestProgramSharesParts(t *testing.T) {
	var p Program
	tiles := func() *Expr { return Binary(CeilDiv, Name("M"), Int(128)) }
	p.Add(Binary(Mul, tiles(), tiles()))
	p.Add(tiles())
	assert.Len(t, p.steps, 2)
}

func BenchmarkProgram(b *testing.B) {
	r := rand.New(rand.NewPCG(3, 3))
	var p Program
	for len(p.steps) < 100 {
		p.Add(randomExpr(r, 2))
	}
	slots := p.NewSlots()
	for b.Loop() {
		p.Run(slots)
	}
}

func TestAProgramsShortcutsAgreeWithTheOperators(t *testing.T) {
	numbers := []int64{math.MinInt64, -129, -128, -1, 0, 1, 2, 3, 127, 128, 129, 1 << 62, math.MaxInt64}
	for _, op := range []Op{Add, Mul, Min, Max, And, Eq, Div, CeilDiv, Rem} {
		for _, y := range numbers {
			var p Program
			byConstant, byName := p.Add(&Expr{Op: op, X: Name("x"), Y: Int(y)}), p.Add(Binary(op, Name("x"), Name("y")))
			for _, x := range numbers {
				slots, want := p.Eval(nil, map[string]int64{"x": x, "y": y}), Apply(op, x, y)
				assert.Equal(t, []int64{want, want}, []int64{slots[byConstant], slots[byName]}, "%d %s %d", x, op, y)
			}
		}
	}
}
