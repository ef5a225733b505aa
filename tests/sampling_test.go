package tests

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
)

// The three vectors are those that Random123 publishes for Philox4x32-10.
func TestPhiloxGivesThePublishedWords(t *testing.T) {
	const source = `import "random"
	kernel words(seed: i64, index: i64, stream: i64) -> (y: f32[8]) { grid i in 8 {
		let a, b, c, d = philox(seed, index, stream)
		y[i] = where(i < 2, a, where(i < 4, b, where(i < 6, c, d))) >> (16 - i % 2 * 16) & 0xffff
	} }`
	onEach(t, func(r rig) {
		k := r.parse(source, "")
		for _, c := range []struct {
			seed, index, stream uint64
			halves              []float64
		}{
			{0, 0, 0, []float64{0x6627, 0xe8d5, 0xe169, 0xc58d, 0xbc57, 0xac4c, 0x9b00, 0xdbd8}},
			{math.MaxUint64, math.MaxUint64, math.MaxUint64, []float64{0x408f, 0x276d, 0x41c8, 0x3b0e, 0xa20b, 0xc7c6, 0x6d54, 0x51fd}},
			{0x299f31d0a4093822, 0x85a308d3243f6a88, 0x0370734413198a2e, []float64{0xd16c, 0xfe09, 0x94fd, 0xcceb, 0x5001, 0xe420, 0x2412, 0x6ea1}},
		} {
			r.equals(r.run(k, tilec.Args{"seed": int64(c.seed), "index": int64(c.index), "stream": int64(c.stream)})["y"], c.halves)
		}
	})
}

func (r rig) draws(function string, seed, count int) []float64 {
	source := fmt.Sprintf("import \"random\"\nkernel draw(seed: i64) -> (y: f32[N]) { grid n in N { y[n] = %s(seed, n) } }", function)
	return wide(r.floats(r.run(r.parse(source, ""), tilec.Args{"seed": seed, "N": count})["y"]))
}

func TestRandomNumbersHaveTheirDistributions(t *testing.T) {
	const count, kolmogorov = 4000, 1.95 // a sample exceeds it once in a thousand
	onEach(t, func(r rig) {
		for function, cumulative := range map[string]func(float64) float64{
			"uniform": func(x float64) float64 { return x },
			"normal":  func(x float64) float64 { return math.Erfc(-x/math.Sqrt2) / 2 },
		} {
			for rank, x := range slices.Sorted(slices.Values(r.draws(function, 7, count))) {
				require.InDelta(r, float64(rank)/count, cumulative(x), kolmogorov/math.Sqrt(count), function)
			}
		}
	})
}

// keptWeights filters as PyTorch programs do, by sorting.
func keptWeights(logits []float64, temperature float64, k int, share float64) []float64 {
	largest := slices.Max(logits)
	weights := mapRow(logits, func(_ int, x float64) float64 { return math.Exp((x - largest) / temperature) })
	falling := slices.SortedFunc(slices.Values(weights), func(a, b float64) int { return cmp.Compare(b, a) })
	least, total := 0.0, 0.0
	if k > 0 && k < len(falling) {
		least = falling[k-1]
	}
	falling = slices.DeleteFunc(falling, func(w float64) bool { return w < least })
	for _, w := range falling {
		total += w
	}
	for i, sum := 0, 0.0; share < 1 && (i == 0 || sum < share*total); i++ {
		least, sum = falling[i], sum+falling[i]
	}
	return mapRow(weights, func(_ int, w float64) float64 {
		if w < least {
			return 0
		}
		return w
	})
}

func TestSampleDrawsFromWhatTheFiltersLeave(t *testing.T) {
	const seed, rounding = 11, 1e-4
	onRows(t, func(r rig, rows, columns int) {
		logits := r.tensor(tilec.BF16, func() float32 { return 3 * r.normal() }, rows, columns)
		temperature := r.tensor(tilec.F32, func() float32 { return pick[float32](r, 0.7, 1, 2) }, rows)
		k := r.tensor(tilec.I32, func() float32 { return pick[float32](r, 0, 1, 5, 50) }, rows)
		share := r.tensor(tilec.F32, func() float32 { return pick[float32](r, 0, 0.3, 0.9, 1) }, rows)
		args := tilec.Args{"logits": logits, "temperature": temperature, "seed": seed, "top_k": k, "top_p": share}
		tokens, draws, all := r.floats(r.run(r.load("sample", ""), args)["token"]), r.draws("uniform", seed, rows), wide(r.floats(logits))
		for row, token := range tokens {
			weights := keptWeights(all[row*columns:][:columns], float64(r.floats(temperature)[row]), int(r.floats(k)[row]), float64(r.floats(share)[row]))
			var before, total float64
			for v, w := range weights {
				if total += w; v < int(token) {
					before += w
				}
			}
			own := weights[int(token)]
			assert.Positive(r, own, "row %d", row)
			assert.InDelta(r, (before+own/2)/total, draws[row], own/2/total+rounding, "row %d", row)
		}
	})
}

func TestSampleAtItsLimits(t *testing.T) {
	onEach(t, func(r rig) {
		never, sure := float32(math.Inf(-1)), float32(math.Inf(1))
		logits := ok(r.device.FromFloats(tilec.F32, []float32{1, 7, 7, nan(), never, 2, 0, sure, 9, nan(), nan(), nan()}, 4, 3))(r)
		args := tilec.Args{"logits": logits, "temperature": r.vector(tilec.F32, 0, 1, 1, 1), "seed": r.vector(tilec.I64, 3)}
		r.equals(r.run(r.load("sample", ""), args)["token"], []float64{1, 2, 1, -1})
	})
}
