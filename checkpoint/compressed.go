package checkpoint

import (
	"maps"
	"slices"

	"tilec"
)

// compressed reads a layer of compressed-tensors. Its tensors show the format, and one of the configuration's groups must agree.
func (r *reader) compressed() *weights {
	switch {
	case len(r.quantization.Transforms) > 0:
		r.failf(r.parts()[0], "the configuration has a transform_config, whose rotations tilec does not apply")
	case r.holds("weight_packed", tilec.U8) && r.has("weight_global_scale"):
		r.schemeOf("weight_packed", 4, "float")
		w := r.halfFloats("weight_packed", []tilec.Type{tilec.F8E4M3}, nvBlock)
		w.scaleAll(1 / r.scalar("weight_global_scale"))
		return w
	case r.holds("weight_packed", tilec.U8):
		r.schemeOf("weight_packed", 4, "float")
		return r.halfFloats("weight_packed", exponents, mxBlock)
	case r.has("weight_packed"):
		return r.packedIntegers()
	case r.holds("weight", tilec.I8):
		return r.compressedBytes(r.take("weight", []tilec.Type{tilec.I8}, anyExtent, anyExtent), "weight", "int")
	case r.holds("weight", byteFloats...):
		return r.compressedBytes(r.take("weight", byteFloats, anyExtent, anyExtent), "weight", "float")
	}
	return nil
}

// schemeOf returns how the configuration quantises weights of a kind, and their inputs if it does.
// Of several groups, it takes one whose groups of columns suit the layer's scales.
func (r *reader) schemeOf(part string, bits int, kind string, depth ...int) (weights, inputs *scheme) {
	for _, name := range slices.Sorted(maps.Keys(r.quantization.Groups)) {
		group := r.quantization.Groups[name]
		if s := group.Weights; s != nil && s.Bits == bits && s.Type == kind && (weights == nil || len(depth) > 0 && r.suits(s, depth[0])) {
			weights, inputs = s, group.Activations
		}
	}
	if weights == nil {
		r.failf(part, "it holds %d-bit values of type %s, and no group in the configuration has such weights", bits, kind)
	}
	return weights, inputs
}

func (r *reader) suits(s *scheme, depth int) bool {
	scale := r.take("weight_scale", slices.Concat(floats, exponents))
	return len(scale.Shape) == 2 && scale.Shape[1] == ceilDiv(depth, s.columns(depth))
}

// columns is how many of a row's weights share a scale.
func (s *scheme) columns(depth int) int {
	switch {
	case len(s.Block) == 2 && s.Block[1] > 0:
		return s.Block[1]
	case s.GroupSize > 0:
		return s.GroupSize
	}
	return depth
}

func (r *reader) compressedBytes(values *Array, part, kind string) *weights {
	w := &weights{w: values}
	own, inputs := r.schemeOf(part, 8, kind, w.depth())
	block := own.Block
	if block == nil && own.GroupSize > 0 {
		block = []int{1, own.GroupSize}
	}
	if !own.isSymmetric() {
		r.failf(part, "its 8-bit weights have zero points, which tilec takes only for 4 bits")
	}
	r.scaleBytes(w, "weight_scale", block)
	if r.has("weight_zero_point") && slices.ContainsFunc(r.take("weight_zero_point", append(byteFloats, tilec.I8)).Data, func(b byte) bool { return b != 0 }) {
		r.failf("weight_zero_point", "it is not 0, though the configuration calls the weights symmetric")
	}
	// Inputs that were calibrated in any other way keep their 16 bits.
	w.quantizesInput = inputs != nil && inputs.Bits == 8 && inputs.Type == kind && inputs.isSymmetric()
	if w.quantizesInput && (inputs.Dynamic == nil || inputs.Dynamic == false) {
		r.fixInputScale(w)
	}
	return w
}

// packedIntegers reads weight_packed[N, K / 8], whose words run along K and hold each value plus half its range.
// Zero points are packed likewise, but along N.
func (r *reader) packedIntegers() *weights {
	shape := r.take("weight_shape", []tilec.Type{tilec.I32, tilec.I64}, 2)
	rows, depth := int(shape.at(0)), int(shape.at(1))
	if rows < 1 || depth < 1 || depth%perWord != 0 {
		r.failf("weight_shape", "it gives %d rows of %d, and they should be a positive multiple of %d long", rows, depth, perWord)
	}
	packed := r.take("weight_packed", words, rows, anyExtent)
	switch packed.Shape[1] * perWord {
	case depth:
	case 2 * depth:
		for i := range packed.Data {
			packed.Data[i] ^= 0x80
		}
		return r.compressedBytes(packed.viewed(tilec.I8, rows, depth), "weight_packed", "int")
	default:
		r.failf("weight_packed", "it is %s, which is neither 4 nor 8 bits for each of %d columns", packed, depth)
	}
	own, _ := r.schemeOf("weight_packed", 4, "int", depth)
	w := &weights{w: packed.viewed(tilec.U4, rows, depth), blockRows: 1, blockDepth: own.columns(depth)}
	groups := ceilDiv(depth, w.blockDepth)
	w.scale = r.take("weight_scale", floats, rows, groups)
	zeroAt := func(int) float64 { return 8 }
	if !own.isSymmetric() || r.has("weight_zero_point") {
		zeros := r.take("weight_zero_point", words, ceilDiv(rows, perWord), groups)
		zeroAt = func(i int) float64 {
			n, group := i/groups, i%groups
			return float64(nibble(zeros.word(n/perWord*groups+group), n%perWord))
		}
	}
	if w.zero = filled(tilec.U8, zeroAt, rows, groups); r.has("weight_g_idx") {
		r.sortByGroup(w, "weight_g_idx")
	}
	return w
}
