package interp_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir/interp"
)

func printed(t *testing.T, tr *trial) ([]string, error) {
	var out strings.Builder
	err := interp.Run(t.Context(), tr.kernel, tr.Launch, interp.Options{Output: &out})
	return strings.Split(strings.TrimSpace(out.String()), "\n"), err
}

func TestPrintShowsThePresentIndicesThatItsConditionPicks(t *testing.T) {
	tr := newTrial(t, `kernel causal(x: f16[N]) -> (y: f32[N]) {
		grid m in N {
			var total: f32[m] = 0
			for j in 0 .. m + 1 {
				print[m != 1](x[j], j % 2 == 0)
				total += sum[j](x[j])
			}
			print[m == 2](total, 7)
			y[m] = total
		}
	}`, nil, sizes{"N": 3})
	tr.set("x", 0.5, -2, 100)
	lines, err := printed(t, tr)
	require.NoError(t, err)
	assert.ElementsMatch(t, []string{
		"test.tile:5: m = 0, j = 0: x[j] = 0.5, j % 2 == 0 = true",
		"test.tile:5: m = 2, j = 0: x[j] = 0.5, j % 2 == 0 = true",
		"test.tile:5: m = 2, j = 1: x[j] = -2, j % 2 == 0 = false",
		"test.tile:5: m = 2, j = 2: x[j] = 100, j % 2 == 0 = true",
		"test.tile:8: m = 2: total = 98.5, 7 = 7",
	}, lines)
	assert.Equal(t, []float64{0.5, -1.5, 98.5}, tr.get("y"))
}

func TestPrintStops(t *testing.T) {
	tr := newTrial(t, `kernel many() -> (y: i32[N]) { grid n in N { print(); y[n] = n } }`, nil, sizes{"N": 5000})
	lines, err := printed(t, tr)
	require.NoError(t, err)
	require.Len(t, lines, 1001)
	assert.Equal(t, "test.tile:1: n = 999", lines[999])
	assert.Contains(t, lines[1000], "stops after 1000 lines")
	assert.Equal(t, 4999.0, tr.get("y")[4999])
}

func TestAssertNamesTheFirstFailure(t *testing.T) {
	tr := newTrial(t, `kernel lookup(ids: i32[N]) -> (y: i32[N]) {
		grid n in N {
			assert(ids[n] > 0, ids[n])
			y[n] = n
		}
	}`, nil, sizes{"N": 300})
	ids := tr.fill("ids", 1, 9)
	_, err := printed(t, tr)
	require.NoError(t, err)

	ids[200], ids[290] = -4, 0
	tr.set("ids", ids...)
	_, err = printed(t, tr)
	assert.Regexp(t, `(?s)^test.tile:3:4: the assertion fails at n = 200\n.*note: ids\[n\] = -4$`, err)

	assert.NotContains(t, tr.kernel.String(), "load", "what only a probe reads must not reach the compiler")
	require.Len(t, tr.kernel.DroppedProbes(), 1)
}
