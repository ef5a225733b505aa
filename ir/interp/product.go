package interp

import (
	"slices"

	"tilec/ir"
)

// product sums one term over the present indices of an axis.
type product struct {
	*machine
	term   *term
	summed *ir.Axis
	rows   ir.Axes // the term's, and any that only the mask has
	axes   ir.Axes // of the result: batch, rows, columns
	// With a mask, result i counts the indices that are set from counted[maskRows[i]] on.
	counted  []uint64
	maskRows []int
}

func (m *machine) newProduct(t *term, summed *ir.Axis, mask *tile) *product {
	p := &product{machine: m, term: t, summed: summed, rows: t.rows}
	if mask != nil {
		p.rows = t.rows.Union(mask.axes.Without(summed).Without(t.batch...).Without(t.columns...))
	}
	p.axes = slices.Concat(t.batch, p.rows, t.columns)
	if mask != nil {
		outer := mask.axes.Without(summed)
		p.counted = spread(m.windows, mask.bits, mask.axes, outer.Union(ir.Axes{summed}))
		starts := make([]int, m.volume(outer))
		for i := range starts {
			starts[i] = i * m.windows[summed].count
		}
		p.maskRows = spread(m.windows, starts, outer, p.axes)
	}
	return p
}

// sum returns the sums of the products of what read makes of each factor.
func (p *product) sum(negative bool, read func(*tile) []float64) []float64 {
	t, depth := p.term, p.windows[p.summed].count
	left := p.side(t.left, slices.Concat(t.batch, p.rows, ir.Axes{p.summed}), read)
	right := p.side(t.right, slices.Concat(t.batch, t.columns, ir.Axes{p.summed}), read)
	rows, columns := p.volume(p.rows), p.volume(t.columns)
	out := make([]float64, p.volume(p.axes))
	for batch := range p.volume(t.batch) {
		a, b, at := left[batch*rows*depth:], right[batch*columns*depth:], batch*rows*columns
		if p.counted == nil {
			multiply(out[at:], a, b, rows, columns, depth)
			continue
		}
		for i := range rows * columns {
			out[at+i] = maskedDot(a[i/columns*depth:][:depth], b[i%columns*depth:], p.counted[p.maskRows[at+i]:])
		}
	}
	if negative {
		for i := range out {
			out[i] = -out[i]
		}
	}
	return out
}

func (p *product) side(factors []*ir.Op, axes ir.Axes, read func(*tile) []float64) []float64 {
	if len(factors) == 0 {
		return slices.Repeat([]float64{1}, p.volume(axes))
	}
	first := p.values[factors[0]]
	out := spread(p.windows, read(first), first.axes, axes)
	for _, op := range factors[1:] {
		factor := p.values[op]
		data := read(factor)
		p.windows.rows(axes, factor.axes, func(at, length, from, step int) {
			row := out[at : at+length]
			for i := range row {
				row[i] *= data[from+i*step]
			}
		})
	}
	return out
}

// maskedDot skips the absent terms, since multiplying by zero would let their NaNs in.
func maskedDot(a, b []float64, counted []uint64) (sum float64) {
	for i, x := range a {
		if counted[i] != 0 {
			sum += x * b[i]
		}
	}
	return sum
}

// multiply sets c to a × bᵀ. Blocks that overhang repeat the last row or column.
func multiply(c, a, b []float64, rows, columns, depth int) {
	var x [2][]float64
	var y [4][]float64
	var sums [2][4]float64
	for column := 0; column < columns; column += len(y) {
		for j := range y {
			y[j] = b[min(column+j, columns-1)*depth:][:depth]
		}
		for row := 0; row < rows; row += len(x) {
			for i := range x {
				x[i] = a[min(row+i, rows-1)*depth:][:depth]
			}
			sums = [2][4]float64{}
			addDots(&sums, &x, &y, vectorDots(&sums, &x, &y))
			for i := range min(len(x), rows-row) {
				copy(c[(row+i)*columns+column:(row+i+1)*columns], sums[i][:])
			}
		}
	}
}

// addDots adds to sums the products of each x and each y, from index start on.
func addDots(sums *[2][4]float64, x *[2][]float64, y *[4][]float64, start int) {
	depth := len(x[0]) - start
	if depth == 0 {
		return
	}
	y0, y1, y2, y3 := y[0][start:][:depth], y[1][start:][:depth], y[2][start:][:depth], y[3][start:][:depth]
	for i := range x {
		s0, s1, s2, s3 := sums[i][0], sums[i][1], sums[i][2], sums[i][3]
		for k, a := range x[i][start:][:depth] {
			s0, s1, s2, s3 = s0+a*y0[k], s1+a*y1[k], s2+a*y2[k], s3+a*y3[k]
		}
		sums[i] = [4]float64{s0, s1, s2, s3}
	}
}
