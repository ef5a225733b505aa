package emu

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/prediction"
	"tilec/internal/testenv"
	"tilec/runtime"
)

const timedTrips = 24

// timedLoop is a loop for the model. Its last instruction is the branch, and it counts s10 down itself.
// It finds a buffer in s[12:15], and 16 bytes for each thread at v2, as an offset, or for each lane at v3.
type timedLoop struct {
	target, setUp, body string
	threads, workgroups int // by default 256, and one for each compute unit
	sharedBytes         int
}

const (
	product   = "v_mfma_f32_16x16x16_f16 v[100:103], v[8:9], v[10:11], v[100:103];"
	countDown = "s_sub_u32 s10, s10, 1;"
)

func (l timedLoop) predict(t *testing.T) (p prediction.Launch) {
	t.Helper()
	r := newRig(t, l.target, Options{Units: 1})
	module := r.assemble(fmt.Sprintf(`s_mov_b64 s[12:13], s[4:5]; s_mov_b32 s14, 0x800000; s_mov_b32 s15, 0x20000; s_mov_b32 m0, 0
		v_lshlrev_b32 v2, 4, v0; v_and_b32 v3, 0x3ff, v2; s_mov_b32 s11, 0; s_mov_b32 s10, %d; %s
		again: %s; s_cbranch_scc0 again`, timedTrips-1, l.setUp, l.body))
	f, err := module.Function(runtime.Entry{Symbol: "k0", Threads: when(l.threads == 0, 256, l.threads), SharedBytes: l.sharedBytes})
	require.NoError(t, err)
	ctx := prediction.Ask(t.Context(), func(launch prediction.Launch) { p = launch })
	require.NoError(t, f.Launch(ctx, r.DefaultStream(), max(l.workgroups, 1), encode(r.alloc(1<<23), uint64(0), uint64(0))))
	if p.Loop != nil {
		total := p.Loop.Busy
		for _, loss := range p.Loop.Losses {
			total += loss.Share
		}
		assert.InDelta(t, 1, total, 1e-9, "all of the time is accounted for")
	}
	return p
}

func lostTo(loop *prediction.Loop, activity prediction.Activity) (share float64) {
	for _, loss := range loop.Losses {
		if loss.Activity == activity {
			share += loss.Share
		}
	}
	return share
}

var classToken = regexp.MustCompile(`^([A-Za-z]+)(\d*)(?:\*(\d+))?$`)

// spell turns a string of instruction classes into code. Each load reads whole lines that are not in the cache.
func spell(t *testing.T, classes string) string {
	var code []string
	for i, token := range strings.Fields(classes) {
		parts := classToken.FindStringSubmatch(token)
		require.NotNil(t, parts, token)
		count, _ := strconv.Atoi(parts[3])
		for j := range max(count, 1) {
			offset := fmt.Sprintf("s[12:15], s%d offen", 16+strings.Count(strings.Join(code, ""), "buffer_load")%16)
			text, known := map[string]string{
				"M": fmt.Sprintf("v_mfma_f32_16x16x32_f16 a[%d:%d], v[8:11], v[12:15], 0", (i+j)%16*4, (i+j)%16*4+3),
				"v": "v_mov_b32 v20, v21", "a": "v_accvgpr_write_b32 a100, v21", "s": "s_mov_b32 s11, 0", "n": "s_nop " + parts[2],
				"r": "ds_read_b128 v[24:27], v4", "w": "ds_write_b128 v3, v[8:11]", "B": "s_barrier",
				"G": "buffer_load_dwordx4 v[28:31], v2, " + offset, "D": "buffer_load_dwordx4 v2, " + offset + " lds",
				"vm": "s_waitcnt vmcnt(" + parts[2] + ")", "lg": "s_waitcnt lgkmcnt(" + parts[2] + ")",
			}[parts[1]]
			require.True(t, known, token)
			code = append(code, text)
		}
	}
	// The last scalar instruction is the branch, and another counts the trips. Two waits in a row are one instruction.
	text := strings.Replace(strings.Join(code[:len(code)-1], ";"), "s_mov_b32 s11, 0;", countDown, 1)
	return regexp.MustCompile(`(vmcnt\(\d+\));s_waitcnt (lgkm)`).ReplaceAllString(text, "$1 $2")
}

// The shares are from AMD's thread traces of an MI355X.
func TestPredictionsMatchAMDsMeasuredLoops(t *testing.T) {
	t.Parallel()
	const id, conflicts, measured, loop = 0, 10, 11, 18
	rows, total := testenv.Table(t, "amd", "measured_loops.csv"), 0.0
	for _, row := range rows {
		setUp := "v_lshlrev_b32 v4, " + when(row[conflicts] == "4", "2", "0") + ", v3;"
		for i := range 16 {
			setUp += fmt.Sprintf("s_mov_b32 s%d, %d;", 16+i, 4096*i)
		}
		got := 100 * timedLoop{target: "gfx950", setUp: setUp, body: spell(t, row[loop])}.predict(t).Loop.Busy
		want, err := strconv.ParseFloat(row[measured], 64)
		require.NoError(t, err)
		t.Logf("%-20s measured %2.0f, predicted %.1f", row[id], want, got)
		assert.InDelta(t, want, got, 6, row[id])
		total += math.Abs(got - want)
	}
	t.Logf("%.2f points on average", total/float64(len(rows)))
	assert.Len(t, rows, 16)
	assert.Less(t, total/float64(len(rows)), 3.0)
}

// A product and 64 clocks of no-ops make a trip of known length, whose busy share gives the product's cycles.
func TestMatrixInstructionsTakeAMDsCycles(t *testing.T) {
	t.Parallel()
	const target, name, aRegisters, bRegisters, dRegisters, cycles = 0, 1, 9, 10, 11, 12
	span := func(first int, count string) string {
		n, err := strconv.Atoi(count)
		require.NoError(t, err)
		return fmt.Sprintf("v[%d:%d]", first, first+n-1)
	}
	tested := 0
	for _, row := range testenv.Table(t, "amd", "mfma_rates.csv") {
		mnemonic, format, _ := strings.Cut(strings.Replace(row[name], "_scale", "", 1), ":")
		if row[target] != "gfx942" && row[target] != "gfx950" || strings.Contains(mnemonic, "f64") || strings.Contains(mnemonic, "bf8") {
			continue
		}
		text := fmt.Sprintf("%s %s, %s, %s, 0 %s", mnemonic, span(64, row[dRegisters]), span(16, row[aRegisters]), span(32, row[bRegisters]),
			map[string]string{"f6": "cbsz:2 blgp:2", "f4": "cbsz:4 blgp:4"}[format])
		busy := timedLoop{target: row[target], body: text + "; s_nop 15;" + countDown}.predict(t).Loop.Busy
		assert.Equal(t, row[cycles], fmt.Sprintf("%.0f", busy*(4+64+4+4)), "%s on %s", text, row[target])
		tested++
	}
	assert.Greater(t, tested, 30)
}

func TestLossesAreWhatTheLoopWasBuiltToHave(t *testing.T) {
	t.Parallel()
	eight, stream := strings.Repeat(product, 8), "s_add_u32 s11, s11, 0x10000;"
	load := "buffer_load_dwordx4 v[28:31], v2, s[12:15], s11 offen;"
	for name, c := range map[string]struct {
		timedLoop
		clocks float64 // of a trip, in which the matrix core works for 128
		cause  prediction.Activity
	}{
		"three vector instructions hide behind a product": {
			timedLoop{body: strings.Repeat("v_mov_b32 v20, 0; v_mov_b32 v21, 0; v_mov_b32 v22, 0;"+product, 8) + countDown}, 128 + 8, prediction.Vector,
		},
		"a packed one waits for the product's end": {
			timedLoop{body: eight + countDown + "v_pk_add_f32 v[20:21], v[22:23], v[22:23];"}, 128 + 8 + 4 + 4, prediction.Vector,
		},
		"a result is not there before its product ends": {
			timedLoop{body: eight + "v_mov_b32 v20, v100;" + strings.Repeat("v_mov_b32 v21, 0;", 4) + countDown}, 128 + 20 + 8, prediction.Vector,
		},
		"a branch that is taken skips its no-ops": {
			timedLoop{body: eight + "s_branch over; s_nop 15; over: s_nop 3;" + countDown}, 128 - 12 + 4 + 16 + 8, prediction.Nop,
		},
		"a load is awaited at once": {
			timedLoop{threads: 64, body: eight + load + "s_waitcnt vmcnt(0);" + stream + countDown}, 128 - 12 + 16 + 1000 + 16, prediction.LoadWait,
		},
		"it finds its lines in the cache": {
			timedLoop{threads: 64, body: eight + load + "s_waitcnt vmcnt(0);" + countDown}, 128 - 12 + 16 + 116 + 12, prediction.LoadWait,
		},
		"all lanes of a read meet in one bank": {
			timedLoop{threads: 64, setUp: "v_lshlrev_b32 v4, 7, v0", body: eight + "ds_read_b32 v20, v4; s_waitcnt lgkmcnt(0);" + countDown},
			128 - 12 + 64 + 52 + 12, prediction.LDSWait,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c.target = "gfx942"
			loop := c.predict(t).Loop
			used := 1 - lostTo(loop, prediction.NoWave)
			assert.InDelta(t, when(c.threads == 64, 0.25, 1), used, 0.01)
			assert.InDelta(t, c.clocks, 128*when(c.threads == 64, 0.25, 1)/loop.Busy, 0.01)
			if c.clocks > 128+8 {
				assert.Greater(t, lostTo(loop, c.cause), (used-loop.Busy)/3, "%v", loop.Losses)
			}
		})
	}
}

func TestHalfUsedLinesHalveTheRateOfLoads(t *testing.T) {
	t.Parallel()
	body := product + strings.Repeat("buffer_load_dwordx4 v[28:31], v2, s[12:15], s11 offen; s_add_u32 s11, s11, 0x2000;", 32) + countDown
	whole := timedLoop{target: "gfx942", body: body}.predict(t).Loop
	halves := timedLoop{target: "gfx942", body: body, setUp: "v_lshlrev_b32 v2, 5, v0"}.predict(t).Loop
	assert.InDelta(t, 1, whole.LineUse, 0.01)
	assert.InDelta(t, 0.5, halves.LineUse, 0.01)
	assert.InDelta(t, 2, whole.Busy/halves.Busy, 0.1)
	assert.InEpsilon(t, 44<<10, whole.BytesInFlight, 0.05)
	assert.Greater(t, lostTo(whole, prediction.LoadQueue), 0.7)
}

func TestOccupancyHidesLatency(t *testing.T) {
	t.Parallel()
	loop := timedLoop{target: "gfx942", workgroups: 4, body: strings.Repeat(product, 4) + "s_nop 15; s_nop 15;" + countDown}
	two := loop.predict(t)
	loop.sharedBytes = 32 << 10
	one := loop.predict(t)
	assert.Equal(t, []int{2, 1}, []int{two.Resident, one.Resident}, "256 registers leave room for two, and 40 KiB of LDS for one")
	assert.InDelta(t, 64.0/188, one.Loop.Busy, 0.01)
	assert.InDelta(t, 128.0/188, two.Loop.Busy, 0.02)
	assert.InDelta(t, 2*timedTrips*188, one.Clocks-two.Clocks, 400)
}

func TestAWaitAtABarrierIsPutDownToTheLatecomer(t *testing.T) {
	t.Parallel()
	loop := timedLoop{
		target: "gfx942", setUp: "v_readfirstlane_b32 s16, v0",
		body: product + "s_cmp_lg_u32 s16, 0; s_cbranch_scc1 skip;" + strings.Repeat("v_exp_f32 v20, v21;", 64) + "skip: s_barrier;" + countDown,
	}.predict(t).Loop
	assert.Greater(t, lostTo(loop, prediction.Vector), 0.95)
	require.Len(t, loop.Timeline.Waves, 4)
	for _, w := range loop.Timeline.Waves {
		times := map[prediction.Activity]int{}
		for _, span := range w.Spans {
			times[span.Activity] += span.To - span.From
		}
		assert.Greater(t, times[when(w.SIMD == 0, prediction.Vector, prediction.Barrier)], loop.Timeline.Clocks*9/10)
	}
}

func TestTheHigherPriorityMultipliesFirst(t *testing.T) {
	t.Parallel()
	for raised, first := range map[string]int{"s_nop 0": 0, "s_setprio 1": 1} {
		timeline := timedLoop{
			target: "gfx942", threads: 512, setUp: "v_readfirstlane_b32 s16, v0; s_cmp_lt_u32 s16, 256; s_cbranch_scc1 again;" + raised,
			body: "s_barrier;" + strings.Repeat(product, 8) + countDown,
		}.predict(t).Loop.Timeline
		for i, w := range timeline.Waves[:2] { // those of one SIMD, the older first
			longest := 0
			for _, span := range w.Spans {
				longest = max(longest, when(span.Activity == prediction.MatrixWait, span.To-span.From, 0))
			}
			assert.Equal(t, i != first, longest > 100, "wave %d waits %d clocks after %s", i, longest, raised)
		}
	}
}

func TestOnlyTwoTargetsArePredicted(t *testing.T) {
	r := newRig(t, "gfx90a", Options{})
	f, err := r.assemble("s_nop 0").Function(runtime.Entry{Symbol: "k0", Threads: 64})
	require.NoError(t, err)
	err = f.Launch(prediction.Ask(t.Context(), func(prediction.Launch) {}), r.DefaultStream(), 1, make([]byte, 24))
	assert.EqualError(t, err, "the timing model knows gfx942 and gfx950, not gfx90a")
}
