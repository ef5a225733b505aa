package tilec

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/host/hostdev"
	"tilec/internal/host/tuning"
	"tilec/internal/testenv"
	"tilec/runtime"
	"tilec/stdlib"
)

// card passes for a GPU of some model, for which launches can be planned.
type card struct {
	*hostdev.Device
	model string
}

func (c card) Info() runtime.Info {
	return runtime.Info{Name: "hip:0", Model: c.model, Target: DefaultTarget, Units: 304}
}

type tuningRig struct {
	*testing.T
	device *Device
	path   string
}

func newTuningRig(t *testing.T) tuningRig {
	path := filepath.Join(t.TempDir(), "tuning.json")
	t.Setenv("TILEC_TUNING", path)
	t.Setenv("TILEC_CACHE", t.TempDir())
	return tuningRig{t, must(newDevice(card{hostdev.New(DefaultTarget), "Card A"})), path}
}

const wide = `
schedule wide of gemm when M > 16 {
    block = (m: 32 | 64 | 1024, n: 64, k: 32)
    prefetch = 1 | 2
    pad = (m, n) 
}`

func (r tuningRig) gemm(schedule string, options Options) *Kernel {
	source, _ := stdlib.Source("gemm")
	return must(Parse("gemm.tile", []byte(string(source)+schedule), options))
}

func (r tuningRig) args(rows, depth int) Args {
	return Args{"a": must(r.device.NewTensor(F16, rows, depth)), "b": must(r.device.NewTensor(F16, 64, depth))}
}

// store makes the last candidate the winner.
func (r tuningRig) store(k *Kernel, args Args) Candidate {
	candidates := must(k.Candidates(r.device, 4, args))
	require.Greater(r, len(candidates), 1)
	winner := candidates[len(candidates)-1]
	require.Equal(r, r.path, must(winner.Store(time.Millisecond)))
	return winner
}

func TestCandidatesAreTheAlternativesThatFit(t *testing.T) {
	r := newTuningRig(t)
	k, args := r.gemm(wide, Options{}), r.args(100, 128)
	candidates := must(k.Candidates(r.device, 1, args))
	require.Len(t, candidates, 4, "a block of 1024 does not fit in LDS")
	assert.Equal(t, must(k.Plan(r.device, args)).Variant, candidates[0].Variant)
	for i, want := range []string{"32x64x32.*_p1_", "32x64x32.*_p2_", "64x64x32.*_p1_", "64x64x32.*_p2_"} {
		assert.Regexp(t, want, must(candidates[i].Kernel.Plan(r.device, args)).Variant)
	}
	assert.Len(t, must(r.gemm(wide, Options{Set: map[string]string{"prefetch": "3"}}).Candidates(r.device, 1, args)), 2)

	printed := candidates[3].Schedule()
	assert.Regexp(t, `schedule tuned of gemm for gfx942 when M > 16 && \((M == 100|M >= \d+ && M <= \d+) && K == 128 && N == 64\) \{\n`, printed)
	assert.Regexp(t, `block += \(m: 64, n: 64, k: 32\)\n +warps += `, printed)
	assert.Equal(t, candidates[3].Variant, must(r.gemm(printed, Options{}).Plan(r.device, args)).Variant)
}

func TestTheCompilersOwnCandidates(t *testing.T) {
	r := newTuningRig(t)
	set := Options{Set: map[string]string{"block.k": "32"}}
	k, args := r.gemm("", set), r.args(1000, 512)
	candidates, variants := must(k.Candidates(r.device, 8, args)), map[string]bool{}
	assert.Equal(t, must(k.Plan(r.device, args)).Variant, candidates[0].Variant)
	for _, c := range candidates {
		assert.Regexp(t, `^gemm_f16_f16_f16_\d+x\d+x32_`, c.Variant)
		assert.Equal(t, c.Variant, must(r.gemm(c.Schedule(), set).Plan(r.device, args)).Variant)
		variants[c.Variant] = true
	}
	assert.Len(t, variants, 8)
	winner := r.store(k, args)
	assert.Equal(t, winner.Variant, must(r.gemm("", set).Plan(r.device, args)).Variant)

	x := Args{"x": must(r.device.NewTensor(F16, 2, 64, 8, 32, 32))}
	assert.Greater(t, len(must(must(Load("transpose", Options{})).Candidates(r.device, 8, x))), 1, "a kernel without products has some too")
}

func TestAWinnerServesOnlyLaunchesLikeItsOwn(t *testing.T) {
	r := newTuningRig(t)
	winner := r.store(r.gemm(wide, Options{}), r.args(100, 128))
	k := r.gemm("// a comment changes nothing\n"+wide, Options{})
	plan := must(k.Plan(r.device, r.args(100, 128)))
	assert.Equal(t, []any{winner.Variant, "wide", true}, []any{plan.Variant, plan.Schedule, plan.Tuned})

	columns := r.args(128, 128)
	columns["b"] = must(columns["b"].(*Tensor).Copy(ColumnMajor))
	other := tuningRig{t, must(newDevice(card{hostdev.New(DefaultTarget), "Card B"})), r.path}
	for why, plan := range map[string]Plan{
		"smaller":          must(k.Plan(r.device, r.args(64, 128))),
		"larger":           must(k.Plan(r.device, r.args(129, 128))),
		"other weights":    must(k.Plan(r.device, r.args(100, 96))),
		"another layout":   must(k.Plan(r.device, columns)),
		"another model":    must(k.Plan(other.device, other.args(100, 128))),
		"another type":     must(r.gemm(wide, Options{Set: map[string]string{"TC": "f32"}}).Plan(r.device, r.args(100, 128))),
		"a key that's set": must(r.gemm(wide, Options{Set: map[string]string{"buffers": "2"}}).Plan(r.device, r.args(100, 128))),
		"edited schedule":  must(r.gemm(strings.Replace(wide, "1 | 2", "1 | 3", 1), Options{}).Plan(r.device, r.args(100, 128))),
	} {
		assert.False(t, plan.Tuned, why)
	}
}

func TestTheFileThePrintedScheduleAndAnObjectServeTheSameSizes(t *testing.T) {
	testenv.LLVM(t)
	r := newTuningRig(t)
	winner := r.store(r.gemm(wide, Options{}), r.args(100, 128))
	span := must(tuning.Read(r.path))[0].Serves["M"]
	require.True(t, 64 < span[0] && span[0] <= 100 && 100 <= span[1] && span[1] <= 128, span)

	k, pasted := r.gemm(wide, Options{Schedule: "wide"}), r.gemm(winner.Schedule(), Options{})
	assert.Equal(t, []string{winner.Variant}, must(k.Build(t.Context(), BuildOptions{Sizes: map[string]int{"M": 100, "N": 64, "K": 128}})).Variants)
	object := must(k.Build(t.Context(), BuildOptions{}))
	built := must(LoadObject(object.Manifest, object.Code, Options{}))
	for rows := 60; rows <= 132; rows++ {
		args, served := r.args(rows, 128), span[0] <= int64(rows) && int64(rows) <= span[1]
		assert.Equal(t, served, must(k.Plan(r.device, args)).Tuned, rows)
		assert.Equal(t, served, must(pasted.Plan(r.device, args)).Schedule == "tuned", rows)
		assert.Equal(t, served, must(built.Plan(r.device, args)).Variant == winner.Variant, rows)
	}
}

func TestEachTunedSizeOfAClassKeepsItsWinner(t *testing.T) {
	r := newTuningRig(t)
	want := map[int]string{}
	for i, rows := range []int{100, 101, 100} {
		candidate := must(r.gemm(wide, Options{}).Candidates(r.device, 4, r.args(rows, 128)))[i+1]
		must(candidate.Store(time.Millisecond))
		want[rows] = candidate.Variant
	}
	assert.Len(t, must(tuning.Read(r.path)), 2)
	k := r.gemm(wide, Options{})
	for rows, variant := range want {
		assert.Equal(t, variant, must(k.Plan(r.device, r.args(rows, 128))).Variant, rows)
	}
}

func TestAWinnerWithoutItsSizesServesItsClassAndKeepsItsPromises(t *testing.T) {
	r := newTuningRig(t)
	r.store(r.gemm(wide, Options{}), r.args(100, 128))
	old := must(tuning.Read(r.path))[0]
	old.TunedAt, old.Serves = nil, nil
	require.NoError(t, os.Remove(r.path))
	require.NoError(t, tuning.Add(r.path, old))
	k := r.gemm(wide, Options{})
	assert.True(t, must(k.Plan(r.device, r.args(128, 128))).Tuned)
	assert.False(t, must(k.Plan(r.device, r.args(128, 120))).Tuned, "pad leaves k out")
	assert.False(t, must(k.Plan(r.device, r.args(129, 128))).Tuned)
}

func TestTheFileCostsOnlySpeed(t *testing.T) {
	r := newTuningRig(t)
	winner := r.store(r.gemm(wide, Options{}), r.args(100, 128))
	good := string(must(os.ReadFile(r.path)))
	plan := func(old, new string) (plan Plan, warning string) {
		require.Contains(t, good, old)
		require.NoError(t, os.WriteFile(r.path, []byte(strings.Replace(good, old, new, 1)), 0o666))
		plan = must(r.gemm(wide, Options{Warn: func(message string) { warning = message }}).Plan(r.device, r.args(100, 128)))
		return plan, warning
	}
	exact, _ := plan(`"prefetch"`, `"accumulate": "fast", "prefetch"`)
	assert.Equal(t, winner.Variant, exact.Variant)
	nonsense, _ := plan(`"prefetch"`, `"postfetch"`)
	assert.False(t, nonsense.Tuned)
	newer, warning := plan(`"version": 1`, `"version": 2`)
	assert.False(t, newer.Tuned)
	assert.Contains(t, warning, "tuned schedules are not used: "+r.path+" has version 2")
}
