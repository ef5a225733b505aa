package tests

import (
	"fmt"
	"testing"

	"tilec"
)

const images, imageHeight, imageWidth, windowHeight, windowWidth = 2, 11, 9, 3, 2

type convolving struct{ channels, filters, stride, pad, dilation, groups int }

func (c convolving) outputShape() []int {
	along := func(size, window int) int { return (size+2*c.pad-c.dilation*(window-1)-1)/c.stride + 1 }
	return []int{images, along(imageHeight, windowHeight), along(imageWidth, windowWidth), c.filters}
}

func (c convolving) operands(r rig) (x, w *tilec.Tensor) {
	return r.tensor(tilec.BF16, r.small, images, imageHeight, imageWidth, c.channels),
		r.tensor(tilec.BF16, r.small, c.filters, windowHeight, windowWidth, c.channels/c.groups)
}

// eachTerm visits the places in x, w and y of every product.
func (c convolving) eachTerm(visit func(x, w, y int)) {
	shape, depth := c.outputShape(), c.channels/c.groups
	for y := range count(shape) {
		b, p, q, f := y/count(shape[1:]), y/count(shape[2:])%shape[1], y/c.filters%shape[2], y%c.filters
		for tap := range windowHeight * windowWidth {
			i, j := p*c.stride+tap/windowWidth*c.dilation-c.pad, q*c.stride+tap%windowWidth*c.dilation-c.pad
			if i < 0 || i >= imageHeight || j < 0 || j >= imageWidth {
				continue
			}
			for own := range depth {
				channel := f/(c.filters/c.groups)*depth + own
				visit(((b*imageHeight+i)*imageWidth+j)*c.channels+channel, (f*windowHeight*windowWidth+tap)*depth+own, y)
			}
		}
	}
}

func TestConv2D(t *testing.T) {
	onEach(t, func(r rig) {
		for _, c := range []convolving{{16, 24, 2, 2, 3, 1}, {24, 30, 1, 1, 1, 3}, {20, 20, 2, 1, 1, 20}, {64, 72, 2, 3, 2, 1}, {128, 32, 1, 0, 1, 2}} {
			set := fmt.Sprintf("STRIDE=%d PAD=%d DILATION=%d GROUPS=%d", c.stride, c.pad, c.dilation, c.groups)
			r.each(set, func(r rig) {
				x, w := c.operands(r)
				bias := r.tensor(tilec.BF16, r.small, c.filters)
				pixels, weights, biases := r.floats(x), r.floats(w), r.floats(bias)
				want := table(count(c.outputShape()[:3]), c.filters, func(_, f int) float64 { return float64(biases[f]) })
				c.eachTerm(func(x, w, y int) { want[y] += float64(pixels[x] * weights[w]) })
				r.equals(r.run(r.load("conv2d", set), tilec.Args{"x": x, "w": w, "bias": bias})["y"], want)
			})
		}
	})
}

func TestTheConvolutionsGradients(t *testing.T) {
	onEach(t, func(r rig) {
		c := convolving{16, 24, 2, 1, 1, 1}
		x, w := c.operands(r)
		grad := r.tensor(tilec.BF16, r.small, c.outputShape()...)
		pixels, weights, pulls := r.floats(x), r.floats(w), r.floats(grad)
		dx, dw := make([]float64, len(pixels)), make([]float64, len(weights))
		c.eachTerm(func(x, w, y int) {
			dx[x] += float64(pulls[y] * weights[w])
			dw[w] += float64(pulls[y] * pixels[x])
		})
		got := r.run(r.load(example(r, "conv2d_backward"), "STRIDE=2 PAD=1"), tilec.Args{"x": x, "w": w, "grad": grad})
		r.equals(got["dx"], dx)
		r.equals(got["dw"], dw)
	})
}
