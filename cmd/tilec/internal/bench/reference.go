package bench

import (
	"math"
	"math/rand/v2"
	"sync"

	"tilec"
)

// distance holds the squared norms of an output's error and of what was expected.
type distance struct{ error, expected float64 }

func (d *distance) add(got, want []float64) {
	for i, x := range want {
		d.error += (got[i] - x) * (got[i] - x)
		d.expected += x * x
	}
}

// relative is NaN if an element was.
func (d distance) relative() float64 {
	if d.error == 0 {
		return 0
	}
	return math.Sqrt(d.error / d.expected)
}

// product is C = A × Bᵀ. Each has one part, or a real and an imaginary one.
type product struct {
	a, b   []factor
	c      []view
	finish func(sum float64) float64 // may be nil
}

// factor is a matrix whose rows run along K: (element − zero) × scale.
type factor struct {
	view
	zero                    float64
	scales                  view // may be absent
	blockRows, blockColumns int
}

// decoders makes each type's decoder once.
var decoders sync.Map

func decoderOf(t tilec.Type) decoder {
	d, ok := decoders.Load(t)
	if !ok {
		d, _ = decoders.LoadOrStore(t, newDecoder(t))
	}
	return d.(decoder)
}

func (v view) readRow(out []float64, data []byte, row int) {
	decoderOf(v.typ).read(out, data, v.offset+row*v.strides[0], v.strides[1])
}

func (f factor) readRow(out []float64, row int) {
	f.view.readRow(out, f.data, row)
	if f.scales.buffer == nil {
		return
	}
	scales := make([]float64, f.scales.shape[1])
	f.scales.readRow(scales, f.scales.data, row/f.blockRows)
	for block, scale := range scales {
		for k := block * f.blockColumns; k < min((block+1)*f.blockColumns, len(out)); k++ {
			out[k] = (out[k] - f.zero) * scale
		}
	}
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

func matrix(rows, columns int) [][]float64 {
	m := make([][]float64, rows)
	for i := range m {
		m[i] = make([]float64, columns)
	}
	return m
}

// expect computes the given rows of each part of C, in float64.
func (p *product) expect(rows []int) [][][]float64 {
	n, k := p.b[0].shape[0], p.b[0].shape[1]
	a, c := make([][][]float64, len(p.a)), make([][][]float64, len(p.a))
	for part, f := range p.a {
		a[part], c[part] = matrix(len(rows), k), matrix(len(rows), n)
		for i, row := range rows {
			f.readRow(a[part][i], row)
		}
	}
	parallel(n, 64, func(start, end int) {
		// Four columns at a time keep a core's adders busy; spare ones are dropped.
		b := matrix(4, k)
		for first := start; first < end; first += len(b) {
			columns := min(len(b), end-first)
			for partB, f := range p.b {
				for j := range columns {
					f.readRow(b[j], first+j)
				}
				for partA := range a {
					sign := float64(1 - 2*partA*partB) // i × i = −1
					for i := range rows {
						sums := dot4(a[partA][i], b)
						for j := range columns {
							c[partA^partB][i][first+j] += sign * sums[j]
						}
					}
				}
			}
		}
	})
	if p.finish != nil {
		for _, row := range c[0] {
			for j, sum := range row {
				row[j] = p.finish(sum)
			}
		}
	}
	return c
}

func dot4(a []float64, b [][]float64) [4]float64 {
	b0, b1, b2, b3 := b[0][:len(a)], b[1][:len(a)], b[2][:len(a)], b[3][:len(a)]
	var s0, s1, s2, s3 float64
	for k, x := range a {
		s0, s1, s2, s3 = s0+x*b0[k], s1+x*b1[k], s2+x*b2[k], s3+x*b3[k]
	}
	return [4]float64{s0, s1, s2, s3}
}

// expectProducts compares sampled rows, and looks through all the rest for poison.
func expectProducts(products []*product) comparison {
	rows, want := make([][]int, len(products)), make([][][][]float64, len(products))
	for i, p := range products {
		rows[i] = sampleRows(p.c[0].shape[0])
		want[i] = p.expect(rows[i])
	}
	return func(output []byte) (d distance) {
		for i, p := range products {
			got := make([]float64, p.c[0].shape[1])
			for part, c := range p.c {
				for j, row := range rows[i] {
					c.readRow(got, output, row)
					d.add(got, want[i][part][j])
				}
			}
		}
		d.error += sumOver(products[0].c[0].count, 1<<16, func(start, end int) distance {
			return findNaN(products[0].c[0].typ, output, start, end)
		}).error
		return d
	}
}

func findNaN(t tilec.Type, data []byte, start, end int) distance {
	var block [1024]float64
	for decoder := decoderOf(t); start < end; start += len(block) {
		values := block[:min(len(block), end-start)]
		decoder.read(values, data, start, 1)
		for _, x := range values {
			if math.IsNaN(x) {
				return distance{error: x}
			}
		}
	}
	return distance{}
}

// expectChannelsLast compares every element.
func expectChannelsLast(x, y view) comparison {
	channels, positions := x.shape[1], x.strides[1]
	from, to := decoderOf(x.typ), decoderOf(y.typ)
	return func(output []byte) (total distance) {
		for image := range x.shape[0] {
			base := image * channels * positions
			d := sumOver(positions, 1024, func(start, end int) (d distance) {
				want, got := make([]float64, end-start), make([]float64, end-start)
				for channel := range channels {
					from.read(want, x.data, base+channel*positions+start, 1)
					to.read(got, output, base+start*channels+channel, channels)
					d.add(got, want)
				}
				return d
			})
			total = distance{total.error + d.error, total.expected + d.expected}
		}
		return total
	}
}

// sumOver adds up the distances of chunks of 0 to n, which it measures in parallel.
func sumOver(n, chunk int, measure func(start, end int) distance) (total distance) {
	var mu sync.Mutex
	parallel(n, chunk, func(start, end int) {
		d := measure(start, end)
		mu.Lock()
		defer mu.Unlock()
		total = distance{total.error + d.error, total.expected + d.expected}
	})
	return total
}
