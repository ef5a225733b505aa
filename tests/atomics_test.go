package tests

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
)

// onEveryTarget runs a test on each device, and on the other emulators too.
func onEveryTarget(t *testing.T, test func(rig)) {
	t.Parallel()
	for _, info := range tilec.Devices() {
		if slices.Contains(devices(), info.Name) || chosen == "" && strings.HasPrefix(info.Name, "emu:") {
			t.Run(info.Name, func(t *testing.T) { test(open(t, info.Name, tilec.EmulatorOptions{Check: true})) })
		}
	}
}

// The 7 bins end in the middle of a word, and one bin starts as NaN.
func TestAtomicsOfEveryKind(t *testing.T) {
	const source = `kernel bins<T>(x: T[N], bin: i32[N], inout total: T[B], inout high: T[B], inout low: T[B]) { grid n in N {
		atomic total[bin[n]] -= T(max(x[n], -3))
		atomic high[bin[n]] = max(high[bin[n]], x[n])
		atomic low[bin[n]] = min(x[n], low[bin[n]])
	} }`
	onEveryTarget(t, func(r rig) {
		for _, typ := range []tilec.Type{tilec.F32, tilec.I32, tilec.F16, tilec.BF16} {
			const count, bins = 150, 7
			x := r.tensor(typ, func() float32 { return pick(r, r.small(), r.small(), r.small()-1, nan()) }, count)
			bin := r.tensor(tilec.I32, func() float32 { return float32(r.random.IntN(bins+2) - 1) }, count)
			first := func() *tilec.Tensor { return r.vector(typ, -9, 9, nan(), 0, 1, 2, -1) }
			xs, at, total, high, low := wide(r.floats(x)), r.floats(bin), wide(r.floats(first())), wide(r.floats(first())), wide(r.floats(first()))
			for n, x := range xs {
				switch b := int(at[n]); {
				case b < 0 || b >= bins:
				case math.IsNaN(x):
					total[b] += 3
				case math.IsNaN(high[b]):
					high[b], low[b] = x, x
				default:
					total[b], high[b], low[b] = total[b]-max(x, -3), max(high[b], x), min(low[b], x)
				}
			}
			got := r.verified(r.parse(source, "block.n=64"), tilec.Args{"x": x, "bin": bin, "total": first(), "high": first(), "low": first()})
			r.equals(got["total"], total)
			r.equals(got["high"], high)
			r.equals(got["low"], low)
		}
	})
}

func TestAMaximumOverTheGrid(t *testing.T) {
	const source = `kernel amax(x: bf16[M, N]) -> (largest: f32[1]) { grid m in M, n in N {
		atomic largest[0] = max(largest[0], max[m, n](abs(x[m, n])))
	} }`
	onEach(t, func(r rig) {
		x := r.tensor(tilec.BF16, r.normal, 50, 300)
		xs := wide(r.floats(x))
		r.equals(r.verified(r.parse(source, ""), tilec.Args{"x": x})["largest"], []float64{max(slices.Max(xs), -slices.Min(xs))})
	})
}

// Each token takes the next place of its expert, so the places of one expert are 0, 1, 2 in some order.
func TestAnAtomicGivesWhatItFound(t *testing.T) {
	const body = `if expert[n] != 2 {
		let place = atomic count[expert[n]] += 1
		axis copy in 4
		places[n, copy] = place
	}`
	const head = "kernel route(expert: i32[N], inout count: i32[E]) -> (places: i32[N, 4]) {"
	onEach(t, func(r rig) {
		for i, c := range [][2]string{
			{"grid n in N", ""}, {"grid n in N", "block.n=1"}, {"grid n in N", "block.n=16"}, {"grid one in 1 { axis n in N;", "block.n=32 block.one=1"},
		} {
			r.each(fmt.Sprint(i), func(r rig) {
				source := head + c[0] + "{" + body + "} }"
				if strings.Contains(c[0], "axis") {
					source = head + c[0] + strings.NewReplacer("count[expert[n]]", "count[expert[n] + one]", "places[n,", "places[n + one,").Replace(body) + "} }"
				}
				expert := r.tensor(tilec.I32, func() float32 { return float32(r.random.IntN(4)) }, 100)
				got := r.run(r.parse(source, c[1]), tilec.Args{"expert": expert, "count": r.vector(tilec.I32, 0, 0, 0, 0)})
				places, taken := r.floats(got["places"]), map[float32][]float32{}
				for n, e := range r.floats(expert) {
					require.Equal(r, slices.Repeat(places[4*n:][:1], 4), places[4*n:][:4])
					taken[e] = append(taken[e], places[4*n])
				}
				for _, e := range []float32{0, 1, 3} {
					slices.Sort(taken[e])
					require.Equal(r, table(1, len(taken[e]), func(_, i int) float64 { return float64(i) }), wide(taken[e]))
				}
				r.equals(got["count"], []float64{float64(len(taken[0])), float64(len(taken[1])), 0, float64(len(taken[3]))})
			})
		}
	})
}
