package bench

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"

	"tilec"
)

// comparison judges the written buffers. It may also say how far they are from the reference, as
// ‖out − ref‖ / ‖ref‖. Unless exact is set, the schedule has traded accuracy for speed.
type comparison func(output outputs, exact bool) (relative *float64, err error)

// outputs holds what a run left in each written buffer.
type outputs map[*buffer][]byte

// distance holds the squared norms of an output's error and of what was expected.
type distance struct{ error, expected float64 }

func (d *distance) add(got, want []float64) {
	for i, x := range want {
		d.error += (got[i] - x) * (got[i] - x)
		d.expected += x * x
	}
}

// within returns the relative error, if it is tolerable.
func (d distance) within(tolerance float64) (*float64, error) {
	if d.error == 0 {
		return new(0.0), nil
	}
	relative := math.Sqrt(d.error / d.expected)
	switch {
	case math.IsNaN(relative):
		return nil, errors.New("some elements are NaN or were not written")
	case relative > tolerance:
		return nil, fmt.Errorf("the relative error is %.2e, above %g", relative, tolerance)
	}
	return &relative, nil
}

// sampleRows picks the last row and one of each band, so that few tiles of any schedule go unseen.
func sampleRows(rows int) []int {
	const widestBand, fewestBands = 128, 16
	band, random := min(widestBand, cdiv(rows, fewestBands)), rand.New(rand.NewPCG(uint64(rows), 0))
	var sample []int
	for start := 0; start < rows-1; start += band {
		sample = append(sample, start+random.IntN(min(band, rows-1-start)))
	}
	return append(sample, rows-1)
}

// expectElements checks every element by its projection.
func expectElements(products []*product, depth int) comparison {
	var projections []*projection
	for _, p := range products {
		projections = append(projections, project(p, depth))
	}
	return func(output outputs, exact bool) (*float64, error) {
		for group, p := range projections {
			err := p.check(output, exact)
			if err != nil && len(projections) > 1 {
				err = fmt.Errorf("in group %d, %w", group, err)
			}
			if err != nil {
				return nil, err
			}
		}
		return nil, nil
	}
}

// expectProducts also measures the error of sampled rows. That shows a slight loss of accuracy
// in all the elements, which each one's bound would let pass.
func expectProducts(products []*product, tolerance float64) comparison {
	checkElements := expectElements(products, foldDepth(products))
	rows, sums := make([][]int, len(products)), make([][][][]float64, len(products))
	for i, p := range products {
		m, n, _ := p.sizes()
		rows[i] = sampleRows(m)
		sums[i] = p.sums(rows[i], newFolding(n, 1))
	}
	return func(output outputs, exact bool) (*float64, error) {
		if _, err := checkElements(output, exact); err != nil {
			return nil, err
		}
		var d distance
		for i, p := range products {
			_, n, _ := p.sizes()
			got, want := make([]float64, n), make([]float64, n)
			for part, c := range p.c {
				for j, row := range rows[i] {
					c.readRow(got, output[c.buffer], row)
					for column, sum := range sums[i][part][j] {
						want[column] = p.element(sum)
					}
					d.add(got, want)
				}
			}
		}
		return d.within(tolerance)
	}
}

// expectChannelsLast demands that every element be equal.
func expectChannelsLast(x, y view) comparison {
	channels, positions := x.shape[1], x.strides[1]
	from, to := decoderOf(x.typ), decoderOf(y.typ)
	return func(output outputs, _ bool) (*float64, error) {
		var mu sync.Mutex
		var total distance
		for image := range x.shape[0] {
			base := image * channels * positions
			parallel(positions, 1024, func(start, end int) {
				var d distance
				want, got := make([]float64, end-start), make([]float64, end-start)
				for channel := range channels {
					from.read(want, x.data, base+channel*positions+start, 1)
					to.read(got, output[y.buffer], base+start*channels+channel, channels)
					d.add(got, want)
				}
				mu.Lock()
				defer mu.Unlock()
				total = distance{total.error + d.error, total.expected + d.expected}
			})
		}
		return total.within(0)
	}
}

// operatorTolerances bound ‖out − ref‖ / ‖ref‖ for each output of an operator.
var operatorTolerances = map[tilec.Type]float64{tilec.BF16: 8e-3, tilec.F8E4M3: 8e-3, tilec.F32: 1e-5, tilec.I32: 0}

// expectRows compares every element of some outputs with what a function gives for each index of their first dimension.
func (p *problem) expectRows(results []view, expected func(row int) [][]float64) {
	compare := func(output outputs, _ bool) (*float64, error) {
		var mu sync.Mutex
		totals, rows := make([]distance, len(results)), results[0].shape[0]
		parallel(rows, cdiv(rows, 256), func(start, end int) {
			own := make([]distance, len(results))
			for row := start; row < end; row++ {
				for i, want := range expected(row) {
					own[i].add(results[i].slabIn(output[results[i].buffer], row), want)
				}
			}
			mu.Lock()
			defer mu.Unlock()
			for i, d := range own {
				totals[i] = distance{totals[i].error + d.error, totals[i].expected + d.expected}
			}
		})
		worst := 0.0
		for i, total := range totals {
			relative, err := total.within(operatorTolerances[results[i].typ])
			if err != nil {
				return nil, fmt.Errorf("in %s, %w", results[i].name, err)
			}
			worst = max(worst, *relative)
		}
		return &worst, nil
	}
	p.reference = func() comparison { return compare }
}
