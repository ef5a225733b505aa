package bench

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"
)

// Attention and its kin are too much work for the host to repeat, so it checks a sample of their lines.
// A line is what has one index in every dimension but the last.

func (v view) lineIn(data []byte, index int) []float64 {
	v.strides = v.shape[len(v.shape)-1:]
	return v.slabIn(data, index)
}

func (v view) line(index int) []float64 { return v.lineIn(v.data, index) }

// expectLines compares the first line of some outputs, the last, and a sample between. The others need only be finite.
func (p *problem) expectLines(results []view, expected func(line int) [][]float64) {
	const sampled = 62
	lines, random := results[0].count/results[0].shape[len(results[0].shape)-1], rand.New(rand.NewPCG(1, 2))
	sample := []int{0, lines - 1}
	for range min(sampled, lines) {
		sample = append(sample, random.IntN(lines))
	}
	p.reference = func() comparison {
		wanted := make([][][]float64, len(sample))
		parallel(len(sample), 1, func(i, _ int) { wanted[i] = expected(sample[i]) })
		return func(output outputs, _ bool) (*float64, error) {
			worst := 0.0
			for i, result := range results {
				var d distance
				for j, line := range sample {
					d.add(result.lineIn(output[result.buffer], line), wanted[j][i])
				}
				if !result.isFiniteIn(output[result.buffer], lines) {
					d.error = math.NaN()
				}
				relative, err := d.within(operatorTolerances[result.typ])
				if err != nil {
					return nil, fmt.Errorf("in %s, %w", result.name, err)
				}
				worst = max(worst, *relative)
			}
			return &worst, nil
		}
	}
}

func (v view) isFiniteIn(data []byte, lines int) bool {
	var found atomic.Bool
	parallel(lines, cdiv(lines, 256), func(start, end int) {
		for line := start; line < end; line++ {
			if slices.ContainsFunc(v.lineIn(data, line), func(x float64) bool { return math.IsNaN(x) || math.IsInf(x, 0) }) {
				found.Store(true)
			}
		}
	})
	return !found.Load()
}

func dot(x, y []float64) (sum float64) {
	for i := range x {
		sum += x[i] * y[i]
	}
	return sum
}

// addScaled takes nil for zeros.
func addScaled(sums []float64, factor float64, values []float64) []float64 {
	if sums == nil {
		sums = make([]float64, len(values))
	}
	for i, value := range values {
		sums[i] += factor * value
	}
	return sums
}
