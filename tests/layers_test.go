package tests

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"tilec"
)

const layerRows, layerColumns, layerDepth = 19, 72, 288

// layer draws a linear layer's weights, row scales and bias, and returns its output for some rows.
func (r rig) layer(s storedWeights, gated int, args tilec.Args, x []float32) []float64 {
	rows, stack := (1+gated)*layerColumns, tilec.Args{}
	weights := s.draw(r, stack, "", 1, rows, layerDepth)
	for name, stacked := range stack {
		t := stacked.(*tilec.Tensor)
		args[name] = ok(t.View(0, t.Shape()[1:], t.Strides()[1:]))(r)
	}
	bias, rowScale := r.tensor(tilec.F16, r.small, rows), r.tensor(tilec.F32, func() float32 { return r.scale() / 64 }, rows)
	args["bias"], args["row_scale"] = bias, rowScale
	biases, rowScales := r.floats(bias), r.floats(rowScale)
	return table(layerRows, layerColumns, func(m, n int) float64 {
		column := func(n int) float64 {
			return dot(x[m*layerDepth:][:layerDepth], weights[n*layerDepth:])*float64(rowScales[n]) + float64(biases[n])
		}
		if gate := column(n); gated == 1 {
			return gate / (1 + math.Exp(-gate)) * column(layerColumns+n)
		}
		return column(n)
	})
}

func TestLinear(t *testing.T) {
	onEach(t, func(r rig) {
		for i, s := range []storedWeights{
			{weight: tilec.F16}, {tilec.F8E4M3, tilec.F32, 32, 128, false}, {tilec.U4, tilec.F16, 1, 64, true},
			{weight: tilec.I8}, {tilec.F4E2M1, tilec.F8E4M3, 1, 16, false}, {tilec.F4E2M1, tilec.F8E8M0, 1, 32, false},
		} {
			r.each(fmt.Sprint(s), func(r rig) {
				x := r.tensor(tilec.F16, r.small, layerRows, layerDepth)
				args := tilec.Args{"x": x}
				want := r.layer(s, i%2, args, r.floats(x))
				k := r.load("linear", fmt.Sprintf("GATED=%d GN=%d GK=%d", i%2, max(1, s.rows), max(1, s.columns)))
				r.near(r.run(k, args)["y"], want, ulpF16, 1e-6)
			})
		}
	})
}

// Each run of x that shares a scale holds the type's largest value times a power of two, so quantising it loses nothing.
func TestLinearW8A8(t *testing.T) {
	onEach(t, func(r rig) {
		for _, c := range []struct {
			storedWeights
			largest float32
			gated   int
			isFixed bool
		}{
			{storedWeights{tilec.F8E4M3, tilec.F32, 32, 128, false}, 448, 1, false},
			{storedWeights{weight: tilec.F8E4M3}, 448, 0, true},
			{storedWeights{weight: tilec.I8}, 127, 1, false},
		} {
			r.each(fmt.Sprint(c), func(r rig) {
				x, run, args := make([]float32, layerRows*layerDepth), layerDepth, tilec.Args{}
				if c.columns != 0 {
					run = c.columns
				}
				for row := range slices.Chunk(x, layerDepth) {
					for shared := range slices.Chunk(row, run) {
						scale := r.scale() / 16
						if c.isFixed {
							scale, args["x_scale"] = 0.125, 0.125
						}
						for i := range shared {
							shared[i] = 8 * r.small() * scale
						}
						shared[r.random.IntN(len(shared))] = -c.largest * scale
					}
				}
				args["x"] = ok(r.device.FromFloats(tilec.F16, x, layerRows, layerDepth))(r)
				want := r.layer(c.storedWeights, c.gated, args, x)
				r.near(r.run(r.load("linear_w8a8", fmt.Sprint("GN=32 GATED=", c.gated)), args)["y"], want, ulpF16, 1e-6)
			})
		}
	})
}

func TestGather(t *testing.T) {
	onEach(t, func(r rig) {
		rows, indices := r.tensor(tilec.BF16, r.small, 5, 24), []float32{4, -1, 0, 4, 5}
		values := r.floats(rows)
		got := r.run(r.load("gather", ""), tilec.Args{"table": rows, "index": r.vector(tilec.I32, indices...)})
		r.equals(got["y"], table(len(indices), 24, func(s, d int) float64 {
			if row := int(indices[s]); row >= 0 && row < 5 {
				return float64(values[row*24+d])
			}
			return 0
		}))
	})
}

func TestRopeAppend(t *testing.T) {
	const tokens, queries, keys, width, eps = 3, 4, 2, 24, 0.5
	onEach(t, func(r rig) {
		for _, hasGains := range []bool{false, true} {
			positions, slots := []float32{4, 0, 2}, []float32{6, -1, 1}
			x, cos, sin := r.tensor(tilec.F16, r.small, tokens, queries+2*keys, width), r.tensor(tilec.F32, r.unit, 5, width/2), r.tensor(tilec.F32, r.unit, 5, width/2)
			args := tilec.Args{"x": x, "cos": cos, "sin": sin, "position": r.vector(tilec.I32, positions...), "slot": r.vector(tilec.I32, slots...)}
			for _, cache := range []string{"k_cache", "v_cache"} {
				args[cache] = r.tensor(tilec.F16, func() float32 { return 7 }, 2, 4, keys, width)
			}
			gains := [2]*tilec.Tensor{r.tensor(tilec.F16, r.small, width), r.tensor(tilec.F16, r.small, width)}
			if hasGains {
				args["q_gain"], args["k_gain"], args["eps"] = gains[0], gains[1], eps
			}
			values, cosines, sines, factors := r.floats(x), r.floats(cos), r.floats(sin), [2][]float32{r.floats(gains[0]), r.floats(gains[1])}
			head := func(s, h int) []float32 { return values[(s*(queries+2*keys)+h)*width:][:width] }
			turned := func(s, h, d int) float64 {
				at := func(d int) float64 {
					if hasGains {
						return float64(head(s, h)[d]*factors[h/queries][d]) / math.Sqrt(dot(head(s, h), head(s, h))/width+eps)
					}
					return float64(head(s, h)[d])
				}
				angle, sign := int(positions[s])*width/2+d%(width/2), float64(2*(d/(width/2))-1)
				return at(d)*float64(cosines[angle]) + sign*at((d+width/2)%width)*float64(sines[angle])
			}
			cached := func(value func(s, h, d int) float64) []float64 {
				return table(8, keys*width, func(slot, i int) float64 {
					if s := slices.Index(slots, float32(slot)); s >= 0 {
						return value(s, queries+i/width, i%width)
					}
					return 7
				})
			}
			got := r.run(r.load("rope_append", ""), args)
			r.near(got["y"], table(tokens, (queries+keys)*width, func(s, i int) float64 { return turned(s, i/width, i%width) }), ulpF16, 1e-5)
			r.near(got["k_cache"], cached(turned), ulpF16, 1e-5)
			r.equals(got["v_cache"], cached(func(s, h, d int) float64 { return float64(head(s, h+keys)[d]) }))
		}
	})
}
