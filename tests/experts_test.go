package tests

import (
	"math"
	"slices"
	"strconv"
	"testing"

	"tilec"
)

// storedWeights is how a checkpoint keeps its experts. Without a type of scale they are plain.
type storedWeights struct {
	weight, scale tilec.Type
	rows, columns int // of a block
	hasZeros      bool
}

// draw adds one matrix of each expert to some arguments, and returns their values.
func (s storedWeights) draw(r rig, args tilec.Args, number string, experts, rows, columns int) []float32 {
	draw := r.small
	if s.hasZeros {
		draw = func() float32 { return 8 + r.small() }
	}
	stored := r.tensor(s.weight, draw, experts, rows, columns)
	args["w"+number] = stored
	values := r.floats(stored)
	if s.rows == 0 {
		return values
	}
	down, across := (rows+s.rows-1)/s.rows, (columns+s.columns-1)/s.columns
	scale, zero := r.tensor(s.scale, r.scale, experts, down, across), r.tensor(tilec.U8, draw, experts, down, across)
	scales, zeros := r.floats(scale), make([]float32, experts*down*across)
	if args["scale"+number] = scale; s.hasZeros {
		args["zero"+number], zeros = zero, r.floats(zero)
	}
	for i := range values {
		block := (i/(rows*columns)*down+i/columns%rows/s.rows)*across + i%columns/s.columns
		values[i] = (values[i] - zeros[block]) * scales[block]
	}
	return values
}

// Expert 2 gets no token, and two routes name no expert.
func TestRoutedExperts(t *testing.T) {
	const tokens, top, experts, width, inner = 45, 3, 5, 160, 72
	onEach(t, func(r rig) {
		for name, s := range map[string]storedWeights{
			"plain": {weight: tilec.F16},
			"fp8":   {tilec.F8E4M3, tilec.F32, 128, 128, false},
			"mxfp4": {tilec.F4E2M1, tilec.F8E8M0, 1, 32, false},
			"int4":  {tilec.U4, tilec.F16, 1, 64, true},
		} {
			r.each(name, func(r rig) {
				chosen := make([]float32, tokens*top)
				for i := range chosen {
					chosen[i] = pick(r, float32(0), 1, 1, 3, 4)
				}
				chosen[4], chosen[9] = -1, experts
				x, share := r.tensor(tilec.F16, func() float32 { return r.small() / 64 }, tokens, width), r.tensor(tilec.F32, r.unit, tokens, top)
				args := tilec.Args{"x": x, "share": share, "chosen": ok(r.device.FromFloats(tilec.I32, chosen, tokens, top))(r)}
				w1, w2 := s.draw(r, args, "1", experts, 2*inner, width), s.draw(r, args, "2", experts, width, inner)

				rows, want := r.floats(x), make([]float64, tokens*width)
				for route, weight := range r.floats(share) {
					e, token := int(chosen[route]), route/top
					if e < 0 || e >= experts {
						continue
					}
					hidden, row := make([]float32, inner), rows[token*width:][:width]
					for n := range hidden {
						gate, up := dot(row, w1[(2*e*inner+n)*width:]), dot(row, w1[((2*e+1)*inner+n)*width:])
						hidden[n] = float32(gate / (1 + math.Exp(-gate)) * up)
					}
					for n := range width {
						want[token*width+n] += float64(weight) * dot(hidden, w2[(e*width+n)*inner:])
					}
				}
				k := r.load("moe_routed", "GN="+strconv.Itoa(max(1, s.rows))+" GK="+strconv.Itoa(max(1, s.columns)))
				r.near(r.run(k, args)["y"], want, ulpF16, ulpF16*slices.Max(want)) // the hidden values and each route's result are rounded to f16
			})
		}
	})
}
