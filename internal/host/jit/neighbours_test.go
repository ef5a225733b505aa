package jit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/formula"
	"tilec/internal/host/tuning"
)

func withCosts(t *testing.T, pick int, costs ...string) *Choice {
	c := &Choice{}
	for _, text := range costs {
		cost, err := formula.Parse(text)
		require.NoError(t, err)
		c.menu.Costs, c.menu.Pick = append(c.menu.Costs, cost), pick
	}
	return c
}

func TestAWinnerServesUntilItLosesARoundOrMeetsABetterPick(t *testing.T) {
	at := map[string]int64{"M": 600}
	for why, c := range map[string]struct {
		tuned, usual *Choice
		want         [2]int64
	}{
		"a second round":        {withCosts(t, 0, "120 * cdiv(M, 640)"), withCosts(t, 0, "100"), [2]int64{513, 640}},
		"the other has a fewer": {withCosts(t, 0, "250"), withCosts(t, 0, "100 * cdiv(M, 576)"), [2]int64{577, 1024}},
		"a pick it never met":   {withCosts(t, 0, "120"), withCosts(t, 0, "100 + 9 * (M > 700)", "105"), [2]int64{513, 700}},
		"estimated faster":      {withCosts(t, 0, "M"), withCosts(t, 0, "800"), [2]int64{513, 800}},
	} {
		assert.Equal(t, c.want, safeRange(c.tuned, c.usual, "M", at), why)
	}
}

func TestWithoutCostsAWinnerServesItsOwnGrid(t *testing.T) {
	in := stdlibInstance(t, "quantize", "gfx942")
	values := denseValues(t, in, map[string]int64{"M": 1000, "K": 4096})
	launch := Launch{Groups: []map[string]int64{values}}
	rows := func(count string) *Choice {
		choice, err := in.followKeys(nil, map[string]string{"block": "(m: " + count + ", g: 1)"}, launch)
		require.NoError(t, err)
		return choice
	}
	assert.Equal(t, [2]int64{993, 1008}, safeRange(rows("64"), rows("16"), "M", values))
}

func TestAWinnerWithoutItsSizesKeepsOutOfItsWorseRound(t *testing.T) {
	class := tuning.Class{Sizes: map[string]int64{"M": 1024}}
	harmless := stdlibInstance(t, "gemm", "gfx942").nearItsBest(withCosts(t, 0, "120 * cdiv(M, 640)"), withCosts(t, 0, "100"), class)
	for m, want := range map[int64]int64{513: 1, 640: 1, 641: 0, 1024: 0} {
		got, _ := harmless.Eval(map[string]int64{"M": m})
		assert.Equal(t, want, got, m)
	}
}
