package tests

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"tilec"
)

// attending is a call of attention, which the tests restate pair by pair in float64.
type attending struct {
	queries, keys             []int // of each sequence
	heads, keyHeads, d, dv    int
	causal, window            int
	softCap                   float64
	hasSinks                  bool
	q, k, v, sinks, gradients []float32
}

const attentionScale = 0.125

func starts(lengths []int) []float32 {
	bounds := []float32{0}
	for i, length := range lengths {
		bounds = append(bounds, bounds[i]+float32(length))
	}
	return bounds
}

func total(lengths []int) int { return int(starts(lengths)[len(lengths)]) }

func dot(x, y []float32) float64 {
	return sumOver(0, len(x), func(i int) float64 { return float64(x[i]) * float64(y[i]) })
}

func (r rig) unit() float32 { return 2*r.random.Float32() - 1 }

func (a *attending) String() string {
	return fmt.Sprintf("%v of %v, D=%d, causal=%d, window=%d", a.queries, a.keys, a.d, a.causal, a.window)
}

func (a *attending) arguments(r rig) tilec.Args {
	q, k := r.tensor(tilec.F16, r.normal, total(a.queries), a.heads, a.d), r.tensor(tilec.F16, r.normal, total(a.keys), a.keyHeads, a.d)
	v := r.tensor(tilec.F16, r.unit, total(a.keys), a.keyHeads, a.dv)
	a.q, a.k, a.v = r.floats(q), r.floats(k), r.floats(v)
	args := tilec.Args{
		"q": q, "k": k, "v": v, "scale": attentionScale, "window": a.window,
		"q_start": r.vector(tilec.I32, starts(a.queries)...), "k_start": r.vector(tilec.I32, starts(a.keys)...),
	}
	if a.softCap != 0 {
		args["cap"] = a.softCap
	}
	if a.hasSinks {
		sinks := r.tensor(tilec.F32, r.normal, a.heads)
		args["sinks"], a.sinks = sinks, r.floats(sinks)
	}
	return args
}

// seenKey is one that a query attends to.
type seenKey struct {
	row            int // of k and v, counting heads
	p, slopeOfBend float64
}

// eachRow visits the rows of q, counting heads, with their keys and the logarithm of their sum.
func (a *attending) eachRow(visit func(row int, keys []seenKey, logSum float64)) {
	for b := range a.queries {
		for m := range a.queries[b] * a.heads {
			row, h, own := total(a.queries[:b])*a.heads+m, m%a.heads, m/a.heads+a.keys[b]-a.queries[b]
			keys, sum := []seenKey(nil), 0.0
			if a.hasSinks {
				sum = math.Exp(float64(a.sinks[h]))
			}
			for j := range a.keys[b] {
				if a.causal == 1 && j > own || a.window > 0 && own-j >= a.window {
					continue
				}
				key := seenKey{row: (total(a.keys[:b])+j)*a.keyHeads + h/(a.heads/a.keyHeads), slopeOfBend: 1}
				score := attentionScale * dot(a.q[row*a.d:][:a.d], a.k[key.row*a.d:])
				if a.softCap != 0 {
					bent := math.Tanh(score / a.softCap)
					score, key.slopeOfBend = a.softCap*bent, 1-bent*bent
				}
				key.p = math.Exp(score)
				keys, sum = append(keys, key), sum+key.p
			}
			for i := range keys {
				keys[i].p /= sum
			}
			visit(row, keys, math.Log(sum))
		}
	}
}

func addScaled(sums []float64, factor float64, values []float32) {
	for i := range sums {
		sums[i] += factor * float64(values[i])
	}
}

func (a *attending) forward() (o, lse []float64) {
	tokens := total(a.queries)
	o, lse = make([]float64, tokens*a.heads*a.dv), make([]float64, a.heads*tokens)
	a.eachRow(func(row int, keys []seenKey, logSum float64) {
		lse[row%a.heads*tokens+row/a.heads] = logSum
		for _, key := range keys {
			addScaled(o[row*a.dv:][:a.dv], key.p, a.v[key.row*a.dv:])
		}
	})
	return o, lse
}

func (a *attending) backward() (dq, dk, dv []float64) {
	dq, dk, dv = make([]float64, len(a.q)), make([]float64, len(a.k)), make([]float64, len(a.v))
	a.eachRow(func(row int, keys []seenKey, _ float64) {
		gradient := a.gradients[row*a.dv:][:a.dv]
		pull := func(i int) float64 { return dot(gradient, a.v[keys[i].row*a.dv:]) }
		mean := sumOver(0, len(keys), func(i int) float64 { return keys[i].p * pull(i) })
		for i, key := range keys {
			slope := key.p * (pull(i) - mean) * key.slopeOfBend * attentionScale
			addScaled(dq[row*a.d:][:a.d], slope, a.k[key.row*a.d:])
			addScaled(dk[key.row*a.d:][:a.d], slope, a.q[row*a.d:])
			addScaled(dv[key.row*a.dv:][:a.dv], key.p, gradient)
		}
	})
	return dq, dk, dv
}

// The first has empty sequences, and queries that stand before the first key.
var attendings = []attending{
	{queries: []int{70, 0, 1, 40, 3}, keys: []int{70, 5, 131, 9, 0}, heads: 4, keyHeads: 2, d: 40, dv: 24, causal: 1},
	{queries: []int{150, 33}, keys: []int{200, 33}, heads: 2, keyHeads: 1, d: 64, dv: 64, causal: 1, window: 70, softCap: 1.5, hasSinks: true},
	{queries: []int{90}, keys: []int{100}, heads: 1, keyHeads: 1, d: 8, dv: 256, window: 20},
}

// Each weight is rounded to f16, and the values that they average are at most 1.
func (r rig) attends(a attending) {
	got := r.run(r.load("attention", fmt.Sprint("CAUSAL=", a.causal)), a.arguments(r))
	o, lse := a.forward()
	r.near(got["o"], o, ulpF16, ulpF16/2)
	r.near(got["lse"], lse, 0, 1e-5)
}

func TestAttention(t *testing.T) {
	onEach(t, func(r rig) {
		for _, a := range attendings {
			r.each(a.String(), func(r rig) { r.attends(a) })
		}
	})
}

// A persistent workgroup takes causal tiles in pairs, once they outnumber the workgroups. One count of tiles is odd.
func TestEveryCausalTileIsTakenOnce(t *testing.T) {
	onCompiled(t, func(r rig) {
		heads := max(1, r.device.Info().Units/2)
		a := attending{queries: []int{300, 500}, keys: []int{300, 510}, heads: heads, keyHeads: 1, d: 16, dv: 16, causal: 1}
		got := r.run(r.load("attention", "CAUSAL=1 block.m=64"), a.arguments(r))
		o, _ := a.forward()
		r.near(got["o"], o, ulpF16, ulpF16/2)
	})
}

func TestAttentionBackward(t *testing.T) {
	onEach(t, func(r rig) {
		for _, a := range attendings {
			r.each(a.String(), func(r rig) {
				args, set := a.arguments(r), fmt.Sprint("CAUSAL=", a.causal)
				forward, gradients := r.run(r.load("attention", set), args), r.tensor(tilec.F16, r.unit, total(a.queries), a.heads, a.dv)
				args["o"], args["lse"], args["grad"], a.gradients = forward["o"], forward["lse"], gradients, r.floats(gradients)
				delete(args, "sinks")
				got := r.run(r.load("attention_backward", set), args)
				dq, dk, dv := a.backward()
				for name, want := range map[string][]float64{"dq": dq, "dk": dk, "dv": dv} {
					r.near(got[name], want, ulpF16, ulpF16*slices.Max(want)) // o and each term's first factor are rounded to f16
				}
			})
		}
	})
}

// paged lays rows of keys into shuffled pages, and fills all other places with NaN.
func (r rig) paged(t tilec.Type, rows []float32, lengths []int, page int, shape ...int) (cache, table *tilec.Tensor) {
	width, each := count(shape), (slices.Max(lengths)+page-1)/page+1
	pages := len(lengths) * each
	values, numbers := slices.Repeat([]float32{nan()}, pages*page*width), slices.Repeat([]float32{-1}, pages)
	for b, length := range lengths {
		for j := range length {
			number := pages - 1 - j/page*len(lengths) - b
			numbers[b*each+j/page] = float32(number)
			copy(values[(number*page+j%page)*width:], rows[(total(lengths[:b])+j)*width:][:width])
		}
	}
	return ok(r.device.FromFloats(t, values, append([]int{pages, page}, shape...)...))(r), ok(r.device.FromFloats(tilec.I32, numbers, len(lengths), each))(r)
}

func decoding(a attending) attending {
	a.queries = slices.Repeat([]int{1}, len(a.keys))
	return a
}

func (r rig) lengths(a attending) *tilec.Tensor {
	lengths := make([]float32, len(a.keys))
	for b, length := range a.keys {
		lengths[b] = float32(length)
	}
	return r.vector(tilec.I32, lengths...)
}

func TestPagedAttention(t *testing.T) {
	onEach(t, func(r rig) {
		for _, c := range []struct {
			attending
			cache tilec.Type
			page  int
		}{
			{attending{keys: []int{0, 1, 900, 257}, heads: 6, keyHeads: 2, d: 64, dv: 64}, tilec.F16, 16},
			{attending{keys: []int{700, 30}, heads: 2, keyHeads: 2, d: 40, dv: 40, window: 333, softCap: 2, hasSinks: true}, tilec.F8E4M3, 5},
		} {
			r.each(c.String(), func(r rig) {
				a := decoding(c.attending)
				args := a.arguments(r)
				a.k, a.v = r.floats(r.vector(c.cache, a.k...)), r.floats(r.vector(c.cache, a.v...))
				args["k_cache"], args["table"] = r.paged(c.cache, a.k, a.keys, c.page, a.keyHeads, a.d)
				args["v_cache"], _ = r.paged(c.cache, a.v, a.keys, c.page, a.keyHeads, a.d)
				args["length"] = r.lengths(a)
				for _, name := range []string{"k", "v", "q_start", "k_start"} {
					delete(args, name)
				}
				o, _ := a.forward()
				r.near(r.run(r.load("paged_attention", ""), args)["o"], o, ulpF16, ulpF16/2)
			})
		}
	})
}

func TestMLADecode(t *testing.T) {
	onEach(t, func(r rig) {
		for _, rotary := range []int{0, 24} {
			r.each(fmt.Sprint(rotary), func(r rig) {
				a := decoding(attending{keys: []int{600, 0, 31}, heads: 5, keyHeads: 1, d: 64 + rotary, dv: 64})
				q := a.arguments(r)["q"]
				a.k, a.v = r.floats(r.tensor(tilec.F16, r.unit, len(a.k))), nil
				for key := range slices.Chunk(a.k, a.d) {
					a.v = append(a.v, key[:a.dv]...)
				}
				cache, table := r.paged(tilec.F16, a.k, a.keys, 8, a.d)
				args := tilec.Args{"q": q, "cache": cache, "table": table, "length": r.lengths(a), "scale": attentionScale}
				o, _ := a.forward()
				r.near(r.run(r.load("mla_decode", "DV=64"), args)["o"], o, ulpF16, ulpF16/2)
			})
		}
	})
}

// On Hopper, the loop takes its usual scale and scores for granted, and branches for these.
func TestAttentionWithUnusualScales(t *testing.T) {
	onEach(t, func(r rig) {
		const queries, keys, width = 70, 400, 96
		for _, scale := range []float32{0, -0.3, 3, 1.1e10} {
			r.each(fmt.Sprint(scale), func(r rig) {
				a := attending{queries: []int{queries}, keys: []int{keys}, heads: 1, keyHeads: 1, d: width, dv: width}
				args := a.arguments(r)
				args["scale"] = scale
				want := make([]float64, queries*width)
				for m := range queries {
					scores := table(1, keys, func(_, j int) float64 { return float64(scale) * dot(a.q[m*width:][:width], a.k[j*width:]) })
					top := slices.Max(scores)
					sum := sumOver(0, keys, func(j int) float64 { return math.Exp(scores[j] - top) })
					for j, score := range scores {
						addScaled(want[m*width:][:width], math.Exp(score-top)/sum, a.v[j*width:])
					}
				}
				r.near(r.run(r.load("attention", ""), args)["o"], want, ulpF16, ulpF16/2)
			})
		}
	})
}
