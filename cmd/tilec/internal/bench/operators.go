package bench

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"tilec"
)

var operatorColumns = []string{"id", "op", "sizes"}

const epsilon = 1e-5

// operator is an op of a suite whose cases give named sizes.
type operator struct {
	sizes string // their names, in the order in which build takes them; one that ends in ? is 0 if it is left out
	build func(p *problem, sizes []int)
}

var operators = map[string]operator{
	"add_rmsnorm":  {"rows cols", addRMSNorm},
	"layernorm":    {"rows cols", layerNorm},
	"softmax":      {"rows cols", softmax},
	"rope":         {"tokens heads d", rope},
	"swiglu_fp8":   {"rows cols", swigluFP8},
	"topk_softmax": {"tokens experts top", topkSoftmax},
	"cumsum":       {"rows cols", cumsum},
	"argmax":       {"rows cols", argmax},

	"attention":          {"batch seq heads kv_heads d step? dv? causal? window?", attention},
	"attention_backward": {"batch seq heads d causal?", attentionBackward},
	"paged_decode":       {"batch seq heads kv_heads d page step? latent?", pagedDecode},
	"moe":                {"tokens hidden inner experts top", experts},
	"conv":               {"batch size channels filters window stride", convolution},
}

func parseOperatorCase(row []string) (suiteCase, error) {
	c := suiteCase{id: row[0], op: strings.ToLower(row[1])}
	op, isKnown := operators[c.op]
	switch {
	case c.id == "":
		return c, errors.New("the id is empty")
	case !isKnown:
		return c, unknownOp(c.op, operators)
	}
	names, sizes, elements := strings.Fields(strings.ReplaceAll(op.sizes, "?", "")), map[string]int{}, 1.0
	for term := range strings.FieldsSeq(row[2]) {
		name, value, _ := strings.Cut(term, "=")
		size, err := strconv.ParseUint(value, 10, 31)
		if _, isRepeated := sizes[name]; !slices.Contains(names, name) || err != nil || isRepeated {
			return c, fmt.Errorf("%q is not one of %s, with = and a number, once", term, strings.Join(names, ", "))
		}
		sizes[name] = int(size)
	}
	needed := slices.DeleteFunc(strings.Fields(op.sizes), func(name string) bool { return strings.HasSuffix(name, "?") })
	for _, name := range needed {
		elements *= float64(sizes[name])
	}
	for _, name := range names {
		c.sizes = append(c.sizes, sizes[name])
	}
	switch {
	case elements == 0 || elements > mostWork:
		return c, fmt.Errorf("op %s needs %s, each positive and of a size that can be run", c.op, strings.Join(needed, ", "))
	case c.op == "rope" && sizes["d"]%2 != 0:
		return c, errors.New("d must be even")
	case sizes["top"] > sizes["experts"]:
		return c, errors.New("top must be at most experts")
	case sizes["heads"]%max(1, sizes["kv_heads"]) != 0:
		return c, errors.New("heads must be a multiple of kv_heads")
	case sizes["latent"] > 0 && (sizes["latent"] > sizes["d"] || sizes["kv_heads"] != 1):
		return c, errors.New("latent must be at most d, and needs kv_heads=1")
	}
	return c, nil
}

// input adds a packed argument of a kernel that is not grouped.
func (p *problem) input(name string, typ tilec.Type, values *distribution, shape ...int) view {
	if p.groups == nil {
		p.groups = []arguments{{}}
	}
	v := p.newBuffer(typ, values).add(tilec.RowMajor, shape...)
	p.groups[0][name] = v
	return v
}

func (p *problem) output(name string, typ tilec.Type, shape ...int) view {
	v := p.input(name, typ, nil, shape...)
	v.name, v.written = name, true
	return v
}

// slabIn decodes all that has one index of the first dimension.
func (v view) slabIn(data []byte, index int) []float64 {
	values := make([]float64, v.strides[0])
	if v.typ == tilec.I32 {
		for i := range values {
			values[i] = float64(int32(binary.LittleEndian.Uint32(data[4*(index*len(values)+i):])))
		}
		return values
	}
	decoderOf(v.typ).read(values, data, index*len(values), 1)
	return values
}

func (v view) slab(index int) []float64 { return v.slabIn(v.data, index) }

func addRMSNorm(p *problem, sizes []int) {
	x, residual := p.input("x", tilec.BF16, normal, sizes...), p.input("residual", tilec.BF16, normal, sizes...)
	gain, y := p.input("gain", tilec.BF16, scales, sizes[1]), p.output("y", tilec.BF16, sizes...)
	residual.name, residual.written, p.inPlace = "residual", true, true
	p.kernel, p.groups[0]["eps"], p.bytes = "add_rmsnorm", epsilon, int64(residual.size())
	p.expectRows([]view{residual, y}, func(m int) [][]float64 {
		total := x.slab(m)
		for n, old := range residual.slab(m) {
			total[n] += old
		}
		return [][]float64{total, normalised(total, gain)}
	})
}

// normalised divides a row by its root mean square, and applies gains.
func normalised(row []float64, gain view) []float64 {
	var squares float64
	for _, x := range row {
		squares += x * x
	}
	y, root := gain.whole(), math.Sqrt(squares/float64(len(row))+epsilon)
	for n, x := range row {
		y[n] *= x / root
	}
	return y
}

func (v view) whole() []float64 {
	v.strides = []int{v.count}
	return v.slab(0)
}

func layerNorm(p *problem, sizes []int) {
	x, y := p.input("x", tilec.BF16, normal, sizes...), p.output("y", tilec.BF16, sizes...)
	gain, bias := p.input("gain", tilec.BF16, scales, sizes[1]), p.input("bias", tilec.BF16, normal, sizes[1])
	p.kernel, p.groups[0]["eps"] = "layernorm", epsilon
	p.expectRows([]view{y}, func(m int) [][]float64 {
		row, mean := x.slab(m), 0.0
		for _, x := range row {
			mean += x / float64(len(row))
		}
		for n := range row {
			row[n] -= mean
		}
		row = normalised(row, gain)
		for n, b := range bias.whole() {
			row[n] += b
		}
		return [][]float64{row}
	})
}

func softmax(p *problem, sizes []int) {
	x, y := p.input("x", tilec.BF16, normal, sizes...), p.output("y", tilec.BF16, sizes...)
	p.kernel = "softmax"
	p.expectRows([]view{y}, func(m int) [][]float64 { return [][]float64{softmaxInPlace(x.slab(m))} })
}

func softmaxInPlace(row []float64) []float64 {
	top, total := slices.Max(row), 0.0
	for n, x := range row {
		row[n] = math.Exp(x - top)
		total += row[n]
	}
	for n := range row {
		row[n] /= total
	}
	return row
}

func rope(p *problem, sizes []int) {
	tokens, half := sizes[0], sizes[2]/2
	x, y := p.input("x", tilec.BF16, normal, sizes...), p.output("y", tilec.BF16, sizes...)
	cos, sin := p.input("cos", tilec.F32, cosines, tokens, half), p.input("sin", tilec.F32, cosines, tokens, half)
	positions := make([]int, tokens)
	for token := range positions {
		positions[token] = token
	}
	p.indices("position", positions, tokens)
	p.kernel = "rope"
	p.expectRows([]view{y}, func(token int) [][]float64 {
		heads, along, across := x.slab(token), cos.slab(token), sin.slab(token)
		for head := range slices.Chunk(heads, 2*half) {
			for i := range half {
				a, b := head[i], head[half+i]
				head[i], head[half+i] = a*along[i]-b*across[i], b*along[i]+a*across[i]
			}
		}
		return [][]float64{heads}
	})
}

func silu(x float64) float64 { return x / (1 + math.Exp(-x)) }

func swigluFP8(p *problem, sizes []int) {
	const largest = 448
	rows, columns := sizes[0], sizes[1]
	x := p.input("x", tilec.BF16, normal, rows, 2, columns)
	q, scale := p.output("q", tilec.F8E4M3, sizes...), p.output("scale", tilec.F32, rows, cdiv(columns, scaleGroup))
	p.kernel = "swiglu_quant"
	p.expectRows([]view{q, scale}, func(m int) [][]float64 {
		row := x.slab(m)
		y, up := row[:columns], row[columns:]
		for n, gate := range y {
			y[n] = silu(gate) * up[n]
		}
		var scales []float64
		for group := range slices.Chunk(y, scaleGroup) {
			s := max(slices.Max(group), -slices.Min(group)) / largest
			for n, value := range group {
				group[n] = q.typ.Decode(q.typ.Encode(value / s))
			}
			scales = append(scales, s)
		}
		return [][]float64{y, scales}
	})
}

func topkSoftmax(p *problem, sizes []int) {
	tokens, top := sizes[0], sizes[2]
	logits := p.input("logits", tilec.F32, normal, sizes[:2]...)
	share, chosen := p.output("share", tilec.F32, tokens, top), p.output("chosen", tilec.I32, tokens, top)
	p.kernel, p.options.Set = "topk_softmax", map[string]string{"TOP": strconv.Itoa(top)}
	p.expectRows([]view{share, chosen}, func(token int) [][]float64 {
		shares, experts := route(logits.slab(token), top)
		return [][]float64{shares, experts}
	})
}

// route returns the softmax over the largest logits, and their indices.
func route(logits []float64, top int) (shares, chosen []float64) {
	order, values := make([]float64, len(logits)), make([]float64, top)
	for e := range order {
		order[e] = float64(e)
	}
	slices.SortStableFunc(order, func(a, b float64) int { return cmp.Compare(logits[int(b)], logits[int(a)]) })
	for rank := range values {
		values[rank] = logits[int(order[rank])]
	}
	return softmaxInPlace(values), order[:top]
}

func cumsum(p *problem, sizes []int) {
	probabilities := &distribution{quantile: func(p float64) float64 { return math.Exp(gaussian(p)-0.5) / float64(sizes[1]) }}
	x, y := p.input("x", tilec.F32, probabilities, sizes...), p.output("y", tilec.F32, sizes...)
	p.kernel = "cumsum"
	p.expectRows([]view{y}, func(m int) [][]float64 {
		row := x.slab(m)
		for n := 1; n < len(row); n++ {
			row[n] += row[n-1]
		}
		return [][]float64{row}
	})
}

func argmax(p *problem, sizes []int) {
	x, index := p.input("x", tilec.F32, normal, sizes...), p.output("index", tilec.I32, sizes[0])
	p.kernel = "argmax"
	p.expectRows([]view{index}, func(m int) [][]float64 {
		row := x.slab(m)
		return [][]float64{{float64(slices.Index(row, slices.Max(row)))}}
	})
}
