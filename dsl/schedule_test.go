package dsl_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/ir"
)

func schedules(t *testing.T, src string, p params) (*dsl.Kernel, []*dsl.Schedule) {
	t.Helper()
	kernel := parse(t, smallGemm+src)
	all, err := kernel.Schedules(p, gfx942)
	require.NoError(t, err)
	return kernel, all
}

const everyKey = `schedule all of test for gfx942, sm_90a when M > 64 && N % 32 == rows {
    block       = (m: 192, n: 112, k: 64)
    warps       = (m: 4, n: 1)
    mma         = (m: 16, n: 16, k: 32)
    cluster     = (m: 2)
    split       = (k: 4)
    scheduler   = interwave
    prefetch    = 10
    buffers     = 2
    pad         = ()
    tail        = 3
    hot_loop    = false
    transpose_c = true
    persistent  = true
    preshuffle  = (b)
    vector      = 8
    accumulate  = fast
    precision   = tf32
}
`

func TestEveryKey(t *testing.T) {
	kernel, all := schedules(t, everyKey, nil)
	s := all[0].Default()
	assert.Equal(t, everyKey, kernel.FormatSchedule(s, all[0].Targets, all[0].When))
	assert.True(t, all[0].AppliesTo("sm_90a"))
	assert.False(t, all[0].AppliesTo("gfx950"))
	assert.Equal(t, "(m: 192, n: 112, k: 64)", s.Spans["block"].Text[s.Spans["block"].Column-1:][:s.Spans["block"].Width])
	assert.Equal(t, all[0].Span, s.Spans[""])
	s.Spans = nil
	assert.Equal(t, ir.Schedule{
		Name: "all", Block: map[string]int{"m": 192, "n": 112, "k": 64}, Warps: map[string]int{"m": 4, "n": 1},
		MMA: map[string]int{"m": 16, "n": 16, "k": 32}, Cluster: map[string]int{"m": 2}, Split: map[string]int{"k": 4},
		Scheduler: ir.Interwave, Prefetch: 10, Buffers: 2, Pad: []string{}, Tail: "3", HotLoop: ir.No, TransposeC: ir.Yes,
		Persistent: ir.Yes, Preshuffle: []string{"b"}, Vector: 8, FastSums: true, TF32: true,
	}, s)

	for key := range all[0].Default().Spans {
		if key != "" {
			require.True(t, dsl.IsScheduleKey(key))
			require.NoError(t, kernel.Override(&s, key, "auto"))
		}
	}
	assert.Equal(t, ir.Schedule{Name: "all"}, s)
}

func TestConditionsSeeParameters(t *testing.T) {
	const src = "schedule a of test when GK == 32 && K >= GK {}\nschedule b of test {}"
	_, all := schedules(t, src, nil)
	assert.Equal(t, "K >= 32 1", fmt.Sprint(all[0].When, all[1].When))
	assert.True(t, all[1].AppliesTo("sm_80"))
	_, all = schedules(t, src, params{"GK": "64"})
	assert.True(t, all[0].When.Is(0))
}

func TestAlternatives(t *testing.T) {
	_, all := schedules(t, `schedule s of test {
		block = (m: 64 | 128, k: GK | GK + 8) |
			(m: 16)
		prefetch = 2 | auto
	}`, nil)
	var got []string
	for _, s := range all[0].Alternatives() {
		got = append(got, fmt.Sprint(s.Block["m"], s.Block["k"], s.Prefetch))
	}
	assert.Equal(t, []string{
		"64 32 2", "64 32 0", "64 40 2", "64 40 0", "128 32 2", "128 32 0", "128 40 2", "128 40 0", "16 0 2", "16 0 0",
	}, got)
	assert.Equal(t, all[0].Default(), all[0].Alternatives()[0])
}

func TestOverride(t *testing.T) {
	kernel, all := schedules(t, "schedule s of test { block = (m: 64, k: 32); tail = odd }", nil)
	original := all[0].Default()
	s := original
	for _, set := range [][2]string{
		{"block.k", "64"}, {"split.k", "2"}, {"warps", "m:2,n:4"}, {"mma", "(m: 32)"},
		{"pad", "m,n"}, {"preshuffle", "b"}, {"scheduler", "interwave"},
	} {
		require.NoError(t, kernel.Override(&s, set[0], set[1]))
	}
	assert.Equal(t, `schedule s of test {
    block      = (m: 64, k: 64)
    warps      = (m: 2, n: 4)
    mma        = (m: 32)
    split      = (k: 2)
    scheduler  = interwave
    pad        = (m, n)
    tail       = odd
    preshuffle = (b)
}
`, kernel.FormatSchedule(s, nil, nil))
	assert.NotContains(t, s.Spans, "block")
	assert.Contains(t, s.Spans, "tail")
	assert.Equal(t, all[0].Default(), original)

	require.NoError(t, kernel.Override(&s, "block.m", "auto"))
	assert.Equal(t, map[string]int{"k": 64}, s.Block)
	require.NoError(t, kernel.Override(&s, "pad", ""))
	assert.Equal(t, []string{}, s.Pad)
	assert.False(t, dsl.IsScheduleKey("GK"))
}

func TestOverrideMistakes(t *testing.T) {
	kernel := parse(t, smallGemm)
	for set, want := range map[[2]string]string{
		{"blok.k", "64"}:       "blok.k=64: there is no schedule key blok\n   help: did you mean block?",
		{"block.j", "64"}:      "block.j=64: j is not an axis of the kernel\n   help: its axes are m, n, k",
		{"block.j", "auto"}:    "j is not an axis of the kernel",
		{"block.k", "0"}:       "block.k is 0",
		{"block.k", "big"}:     "block.k=big: ",
		{"block.k", ""}:        "the value is missing",
		{"block.k", "1, m: 2"}: "give one value",
		{"block", "64"}:        "block takes a list",
		{"pad.m", "1"}:         "pad is set as a whole",
		{"pad", "m n"}:         `expected ")", found "n"`,
		{"prefetch", "1|2"}:    "give one value",
		{"prefetch", ""}:       "the value is missing",
		{"prefetch", "/**/"}:   "prefetch=/**/: expected a value",
		{"scheduler", "x"}:     "scheduler cannot be x",
	} {
		var s ir.Schedule
		assert.ErrorContains(t, kernel.Override(&s, set[0], set[1]), want)
		assert.Zero(t, s)
	}
}
