package checkpoint

import (
	"slices"

	"tilec"
)

var (
	byteFloats = []tilec.Type{tilec.F8E4M3, tilec.F8E5M2, tilec.F8E4M3FNUZ, tilec.F8E5M2FNUZ}
	exponents  = []tilec.Type{tilec.U8, tilec.F8E8M0}
)

// The number of 4-bit floats that share a scale.
const mxBlock, nvBlock = 32, 16

// fp8 reads a weight with a weight_scale for the tensor or for each row, or a weight_scale_inv for each block.
// Despite its name, that multiplies too.
func (r *reader) fp8() *weights {
	if !r.holds("weight", byteFloats...) {
		return nil
	}
	w := &weights{w: r.take("weight", byteFloats, anyExtent, anyExtent), quantizesInput: true}
	scale := "weight_scale"
	if r.has("weight_scale_inv") {
		scale = "weight_scale_inv"
	}
	r.scaleBytes(w, scale, r.quantization.Block)
	if r.quantization.Activations == "static" || r.quantization.Activations == "" && r.has("input_scale") {
		r.fixInputScale(w)
	}
	return w
}

// scaleBytes reads the scales of 8-bit weights: for each block of a shape, or without one for each row or for all.
func (r *reader) scaleBytes(w *weights, part string, block []int) {
	if block == nil {
		scale := r.take(part, floats)
		if count := scale.count(); count != 1 && (count != w.rows() || scale.Shape[0] != count) {
			r.failf(part, "it is %s, and should be one number or %d, since the configuration gives no block", scale, w.rows())
		}
		w.rowScale = filled(tilec.F32, func(n int) float64 { return scale.at(n % scale.count()) }, w.rows())
		return
	}
	if len(block) != 2 || slices.Min(block) < 1 {
		r.failf(part, "the configuration gives it blocks of %v, which are not two positive sizes", block)
	}
	w.blockRows, w.blockDepth = block[0], block[1]
	w.scale = r.take(part, slices.Concat(floats, exponents), ceilDiv(w.rows(), block[0]), ceilDiv(w.depth(), block[1]))
	if w.scale.Type == tilec.U8 {
		w.scale.Type = tilec.F8E8M0
	}
	w.scale = w.scale.As(tilec.F32)
}

// fixInputScale reads the scale that was calibrated for a layer's input. Beside blocks it is found at run time all the same.
func (r *reader) fixInputScale(w *weights) {
	if w.scale == nil {
		w.inputScale = r.scalar("input_scale")
	}
}

// modelOptimizer reads fp8, or NVFP4, whose weight_scale_2 multiplies the whole tensor.
func (r *reader) modelOptimizer() *weights {
	if !r.holds("weight", tilec.U8) {
		return r.fp8()
	}
	w := r.halfFloats("weight", []tilec.Type{tilec.F8E4M3}, nvBlock)
	w.scaleAll(r.scalar("weight_scale_2"))
	return w
}

// halfFloats reads 4-bit floats, two to a byte with the even one low, and their weight_scale.
func (r *reader) halfFloats(part string, scales []tilec.Type, block int) *weights {
	packed := r.take(part, []tilec.Type{tilec.U8}, anyExtent, anyExtent)
	w := &weights{w: packed.viewed(tilec.F4E2M1, packed.Shape[0], 2*packed.Shape[1]), blockRows: 1, blockDepth: block}
	w.scale = r.take("weight_scale", scales, w.rows(), ceilDiv(w.depth(), block))
	w.scale.Type = scales[len(scales)-1]
	return w
}

func (w *weights) scaleAll(factor float64) {
	w.rowScale = filled(tilec.F32, func(int) float64 { return factor }, w.rows())
}

// mxfp4 reads all the experts of one projection of gpt-oss, as one matrix: NAME_blocks[E, N, K / 32, 16],
// NAME_scales[E, N, K / 32] and NAME_bias[E, N].
func (r *reader) mxfp4() *weights {
	if !r.has("_blocks") {
		return nil
	}
	blocks := r.take("_blocks", []tilec.Type{tilec.U8}, anyExtent, anyExtent, anyExtent, mxBlock/2)
	rows, groups := blocks.Shape[0]*blocks.Shape[1], blocks.Shape[2]
	w := &weights{w: blocks.viewed(tilec.F4E2M1, rows, groups*mxBlock), blockRows: 1, blockDepth: mxBlock}
	w.scale = r.take("_scales", exponents, blocks.Shape[:3]...).viewed(tilec.F8E8M0, rows, groups)
	if r.has("_bias") {
		bias := r.take("_bias", floats, blocks.Shape[:2]...)
		w.bias = bias.viewed(bias.Type, rows)
	}
	return w
}
