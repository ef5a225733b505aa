package bench

import (
	"math"
	"strconv"

	"tilec"
)

func experts(p *problem, sizes []int) {
	tokens, width, inner, count, top := sizes[0], sizes[1], sizes[2], sizes[3], sizes[4]
	x, logits := p.input("x", tilec.BF16, normal, tokens, width), p.input("logits", tilec.F32, normal, tokens, count)
	w1, w2 := p.input("w1", tilec.BF16, normalOver(width), count, 2*inner, width), p.input("w2", tilec.BF16, normalOver(inner), count, width, inner)
	unused := math.Pow(1-float64(top)/float64(count), float64(tokens)) // the share of experts that no token is expected to choose
	p.kernel, p.options.Set["TOP"] = "moe", strconv.Itoa(top)
	p.flops, p.bytes = 6*int64(tokens*top)*int64(width*inner), -int64(unused*float64(w1.size()+w2.size()))
	p.expectLines([]view{p.output("y", tilec.BF16, tokens, width)}, func(token int) [][]float64 {
		row, y, hidden := x.line(token), make([]float64, width), make([]float64, inner)
		shares, chosen := route(logits.line(token), top)
		for rank, share := range shares {
			e := int(chosen[rank])
			for n := range hidden {
				hidden[n] = silu(dot(row, w1.line(2*e*inner+n))) * dot(row, w1.line((2*e+1)*inner+n))
			}
			for n := range y {
				y[n] += share * dot(hidden, w2.line(e*width+n))
			}
		}
		return [][]float64{y}
	})
}

func convolution(p *problem, sizes []int) {
	batch, size, channels, filters, window, stride := sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]
	pad := window / 2
	side := (size+2*pad-window)/stride + 1
	x := p.input("x", tilec.BF16, normal, batch, size, size, channels)
	w := p.input("w", tilec.BF16, normalOver(window*window*channels), filters, window, window, channels)
	p.kernel, p.options.Set["STRIDE"], p.options.Set["PAD"] = "conv2d", strconv.Itoa(stride), strconv.Itoa(pad)
	p.flops = 2 * int64(batch*side*side) * int64(w.count)
	p.expectLines([]view{p.output("y", tilec.BF16, batch, side, side, filters)}, func(pixel int) [][]float64 {
		y := make([]float64, filters)
		for tap := range window * window {
			i, j := pixel/side%side*stride+tap/window-pad, pixel%side*stride+tap%window-pad
			if i < 0 || i >= size || j < 0 || j >= size {
				continue
			}
			under := x.line((pixel/(side*side)*size+i)*size + j)
			for f := range y {
				y[f] += dot(under, w.line(f*window*window+tap))
			}
		}
		return [][]float64{y}
	})
}
