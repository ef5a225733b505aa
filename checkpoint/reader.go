package checkpoint

import (
	"fmt"
	"slices"
	"strings"

	"tilec"
)

// weights is one layer, whatever it was stored as. Element (n, k) is (w − zero) × scale × rowScale, of those that it has.
type weights struct {
	name                  string
	w, scale, zero        *Array
	rowScale, bias, order *Array
	blockRows, blockDepth int     // that share a scale
	isUneven              bool    // it joins layers of different sizes
	quantizesInput        bool    // to the weights' type
	inputScale            float64 // 0 if it is found at run time
}

func (w *weights) rows() int  { return w.w.Shape[0] }
func (w *weights) depth() int { return w.w.Shape[1] }

// reader takes the tensors of one layer. A mistake panics with a fault, which readWeights returns.
type reader struct {
	*Checkpoint
	layer string
	taken map[string]bool
}

type fault struct{ error }

var (
	floats = []tilec.Type{tilec.F32, tilec.F16, tilec.BF16}
	words  = []tilec.Type{tilec.I32, tilec.U32}
)

// anyExtent stands in an expected shape for a dimension that may have any size but 0.
const anyExtent = -1

// ignored are the tensors of a layer that do not bear on its product: those of an 8-bit cache, or of a precision that tilec exceeds.
var ignored = []string{"q_scale", "k_scale", "v_scale", "output_scale", "input_scale", "input_zero_point", "input_global_scale"}

// formats has a reader for each quant_method. Each returns nil for a layer that was left as it was.
var formats = map[string]func(*reader) *weights{
	"gptq": (*reader).gptq, "awq": (*reader).awq, "compressed-tensors": (*reader).compressed, "mxfp4": (*reader).mxfp4,
	"fp8": (*reader).fp8, "fbgemm_fp8": (*reader).fp8, "modelopt": (*reader).modelOptimizer,
}

func (c *Checkpoint) readWeights(layer string) (w *weights, err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case fault:
			err = cause.error
		default:
			panic(cause)
		}
	}()
	r := &reader{c, layer, map[string]bool{}}
	if len(r.parts()) == 0 && !r.Has(layer+"_blocks") {
		return nil, fmt.Errorf("%s has no layer %s", c.folder, layer)
	}
	if format := formats[c.quantization.Method]; format != nil {
		w = format(r)
	}
	if w == nil {
		w = r.plain()
	}
	if w.name = layer; r.has("bias") {
		w.bias = r.take("bias", floats, w.rows())
	}
	for _, part := range r.parts() {
		if !r.taken[part] && !slices.Contains(ignored, part) {
			r.failf(part, "it is no part of a layer that is stored as %s", r.method())
		}
	}
	return w, nil
}

func (r *reader) plain() *weights {
	if !r.has("weight") {
		r.failf(r.parts()[0], "the layer has no weight, and tilec cannot read it as %s", r.method())
	}
	if entry, _ := r.shardOf[r.nameOf("weight")].Lookup(r.nameOf("weight")); !slices.Contains(floats, tilec.Type(entry.Type)) {
		r.failf("weight", "it is %s, which tilec cannot read as %s", describe(entry.Stored, entry.Shape), r.method())
	}
	return &weights{w: r.take("weight", floats, anyExtent, anyExtent)}
}

func (r *reader) method() string {
	if r.quantization.Method == "" {
		return "plain weights; config.json has no quantization_config"
	}
	return fmt.Sprintf("quant_method %q", r.quantization.Method)
}

// nameOf joins a part to the layer's name with a dot, unless it begins with an underscore.
func (r *reader) nameOf(part string) string {
	if strings.HasPrefix(part, "_") {
		return r.layer + part
	}
	return r.layer + "." + part
}

func (r *reader) parts() (parts []string) {
	first, _ := slices.BinarySearch(r.names, r.layer+".")
	for _, name := range r.names[first:] {
		part, isOwn := strings.CutPrefix(name, r.layer+".")
		if !isOwn {
			break
		}
		parts = append(parts, part)
	}
	return parts
}

func (r *reader) has(part string) bool { return r.Has(r.nameOf(part)) }

// holds reports whether the layer has a part of one of some types.
func (r *reader) holds(part string, types ...tilec.Type) bool {
	if !r.has(part) {
		return false
	}
	entry, _ := r.shardOf[r.nameOf(part)].Lookup(r.nameOf(part))
	return slices.Contains(types, tilec.Type(entry.Type))
}

func (r *reader) failf(part, format string, args ...any) {
	panic(fault{fmt.Errorf("%s in %s: %s", r.nameOf(part), r.folder, fmt.Sprintf(format, args...))})
}

// take reads a part, which must have one of some types, and the shape if one is given.
func (r *reader) take(part string, types []tilec.Type, shape ...int) *Array {
	a, err := r.Read(r.nameOf(part))
	if err != nil {
		panic(fault{err})
	}
	r.taken[part] = true
	if !slices.Contains(types, a.Type) {
		r.failf(part, "it is %s, and its type should be one of %v", a, types)
	}
	fits := func(extent, wanted int) bool { return extent == wanted || wanted == anyExtent && extent > 0 }
	if shape != nil && !slices.EqualFunc(a.Shape, shape, fits) {
		r.failf(part, "it is %s, and should be %s", a, strings.ReplaceAll(describe(a.Type, shape), fmt.Sprint(anyExtent), "any"))
	}
	return a
}

// scalar reads a scale that a whole tensor shares.
func (r *reader) scalar(part string) float64 {
	a := r.take(part, floats)
	if a.count() != 1 || !(a.at(0) > 0) {
		r.failf(part, "it is %s, and should be one positive number", a)
	}
	return a.at(0)
}
