package bench

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"strconv"

	"tilec"
)

// sequences are those of a case, which lie end to end.
type sequences struct {
	starts         []int
	causal, window int
}

// newSequences gives sequence i a length of longest − (step × i mod longest).
func newSequences(count, longest, step int) sequences {
	starts := []int{0}
	for i := range count {
		starts = append(starts, starts[i]+longest-step*i%longest)
	}
	return sequences{starts: starts}
}

func (s sequences) tokens() int { return s.starts[len(s.starts)-1] }

// around returns the range of a token's sequence.
func (s sequences) around(token int) (first, end int) {
	for _, end = range s.starts {
		if end > token {
			break
		}
		first = end
	}
	return first, end
}

// seenBy returns the range of the keys that a query sees.
func (s sequences) seenBy(query int) (first, end int) {
	first, end = s.around(query)
	if s.causal != 0 {
		end = query + 1
	}
	if s.window > 0 {
		first = max(first, query-s.window+1)
	}
	return first, end
}

func (s sequences) pairs() (count int64) {
	for query := range s.tokens() {
		first, end := s.seenBy(query)
		count += int64(end - first)
	}
	return count
}

// indices adds an input of integers, which the case's bytes leave out.
func (p *problem) indices(name string, values []int, shape ...int) {
	v := p.input(name, tilec.I32, nil, shape...)
	for _, value := range values {
		v.data = binary.LittleEndian.AppendUint32(v.data, uint32(value))
	}
	p.bytes -= int64(v.size())
}

func (p *problem) attendWithin(s sequences, width int) (scale float64) {
	p.indices("q_start", s.starts, len(s.starts))
	p.indices("k_start", s.starts, len(s.starts))
	scale = 1 / math.Sqrt(float64(width))
	p.groups[0]["scale"], p.groups[0]["window"], p.options.Set["CAUSAL"] = scale, s.window, strconv.Itoa(min(s.causal, 1))
	return scale
}

// attend returns the mean of some values, weighted by the softmax of their keys' scores.
func attend(query []float64, scale float64, keys int, key, value func(j int) []float64) (mean []float64) {
	scores := make([]float64, keys)
	for j := range scores {
		scores[j] = scale * dot(query, key(j))
	}
	for j, share := range softmaxInPlace(scores) {
		mean = addScaled(mean, share, value(j))
	}
	return mean
}

func attention(p *problem, sizes []int) {
	s, heads, keyHeads, width, valueWidth := newSequences(sizes[0], sizes[1], sizes[5]), sizes[2], sizes[3], sizes[4], sizes[6]
	if s.causal, s.window = sizes[7], sizes[8]; valueWidth == 0 {
		valueWidth = width
	}
	q, k := p.input("q", tilec.BF16, normal, s.tokens(), heads, width), p.input("k", tilec.BF16, normal, s.tokens(), keyHeads, width)
	v, o := p.input("v", tilec.BF16, normal, s.tokens(), keyHeads, valueWidth), p.output("o", tilec.BF16, s.tokens(), heads, valueWidth)
	p.bytes -= int64(p.output("lse", tilec.F32, heads, s.tokens()).size())
	scale := p.attendWithin(s, width)
	p.kernel, p.flops = "attention", 2*s.pairs()*int64(heads*(width+valueWidth))
	p.expectLines([]view{o}, func(line int) [][]float64 {
		first, end := s.seenBy(line / heads)
		of := func(t view) func(int) []float64 {
			return func(j int) []float64 { return t.line((first+j)*keyHeads + line%heads/(heads/keyHeads)) }
		}
		return [][]float64{attend(q.line(line), scale, end-first, of(k), of(v))}
	})
}

// The forward pass's outputs are made up, at their usual sizes. The gradients' formulas hold for any.
func attentionBackward(p *problem, sizes []int) {
	s, heads, width := newSequences(sizes[0], sizes[1], 0), sizes[2], sizes[3]
	s.causal = sizes[4]
	input := func(name string, values *distribution) view {
		return p.input(name, tilec.BF16, values, s.tokens(), heads, width)
	}
	output := func(name string) view { return p.output(name, tilec.BF16, s.tokens(), heads, width) }
	q, k, v, o, grad := input("q", normal), input("k", normal), input("v", normal), input("o", normalOver(sizes[1])), input("grad", normal)
	lse := p.input("lse", tilec.F32, &distribution{quantile: func(p float64) float64 { return math.Log(float64(sizes[1])) + p }}, heads, s.tokens())
	scale := p.attendWithin(s, width)
	p.kernel, p.flops = "attention_backward", 10*s.pairs()*int64(heads*width)
	p.expectLines([]view{output("dq"), output("dk"), output("dv")}, func(line int) [][]float64 {
		token, h := line/heads, line%heads
		logSums := lse.line(h)
		pair := func(m, j int) (share, slope float64) {
			pull := grad.line(m*heads + h)
			share = math.Exp(scale*dot(q.line(m*heads+h), k.line(j*heads+h)) - logSums[m])
			return share, scale * share * (dot(pull, v.line(j*heads+h)) - dot(pull, o.line(m*heads+h)))
		}
		var dq, dk, dv []float64
		for other, end := s.around(token); other < end; other++ {
			if other <= token || s.causal == 0 {
				_, slope := pair(token, other)
				dq = addScaled(dq, slope, k.line(other*heads+h))
			}
			if other >= token || s.causal == 0 {
				share, slope := pair(other, token)
				dk, dv = addScaled(dk, slope, q.line(other*heads+h)), addScaled(dv, share, grad.line(other*heads+h))
			}
		}
		return [][]float64{dq, dk, dv}
	})
}

func pagedDecode(p *problem, sizes []int) {
	batch, heads, keyHeads, width, page, latent := sizes[0], sizes[2], sizes[3], sizes[4], sizes[5], sizes[7]
	s, pages := newSequences(batch, sizes[1], sizes[6]), cdiv(sizes[1], page)
	q, table, lengths := p.input("q", tilec.BF16, normal, batch, heads, width), rand.New(rand.NewPCG(1, 2)).Perm(batch*pages), make([]int, batch)
	for b := range lengths {
		lengths[b] = s.starts[b+1] - s.starts[b]
	}
	p.indices("table", table, batch, pages)
	p.indices("length", lengths, batch)
	cache := func(name string, shape ...int) view {
		p.bytes -= int64(2 * (len(table)*page - s.tokens()) * keyHeads * width) // only live keys count
		return p.input(name, tilec.BF16, normal, append([]int{len(table), page}, shape...)...)
	}
	var k, v view
	valueWidth, scale := width, 1/math.Sqrt(float64(width))
	if latent == 0 {
		p.kernel, k, v = "paged_attention", cache("k_cache", keyHeads, width), cache("v_cache", keyHeads, width)
	} else {
		p.kernel, k, valueWidth, p.options.Set["DV"] = "mla_decode", cache("cache", width), latent, strconv.Itoa(latent)
		v = k
	}
	p.groups[0]["scale"], p.flops = scale, int64(2*s.tokens())*int64(heads*(width+valueWidth))
	p.expectLines([]view{p.output("o", tilec.BF16, batch, heads, valueWidth)}, func(line int) [][]float64 {
		b := line / heads
		of := func(t view, width int) func(int) []float64 {
			return func(j int) []float64 {
				return t.line((table[b*pages+j/page]*page+j%page)*keyHeads + line%heads/(heads/keyHeads))[:width]
			}
		}
		return [][]float64{attend(q.line(line), scale, lengths[b], of(k, width), of(v, valueWidth))}
	})
}
