package tests

import (
	"fmt"
	"io"
	"slices"

	"github.com/stretchr/testify/require"

	"tilec"
)

func (r rig) drawGroups(p *program, story io.Writer) []tilec.Args {
	k, groups := ok(p.load(tilec.Options{Set: p.params}))(r), []tilec.Args{{}}
	for p.grouped && !r.oneIn(3) && len(groups) < 4 {
		groups = append(groups, tilec.Args{})
	}
	round, plain, packed := r.oneIn(2), r.oneIn(2), r.oneIn(8)
	if p.fixed != nil {
		plain, packed = true, false
	}
	for _, args := range groups {
		for _, name := range p.sizes {
			if args[name] = r.drawSize(name, round, p.name == "transpose"); p.fixed != nil {
				args[name] = p.fixed[name]
			}
			_, _ = fmt.Fprintf(story, " --size %s=%d", name, args[name])
		}
		for _, arg := range ok(k.Arguments(r.device, args))(r) {
			switch {
			case arg.Shape == nil && arg.Type.IsFloat():
				args[arg.Name] = r.scale() / 8
			case arg.Shape == nil:
				args[arg.Name] = r.random.IntN(40) - 4
				_, _ = fmt.Fprintf(story, " %s=%d", arg.Name, args[arg.Name])
			default: // groups must agree on the dimension along which 4-bit elements pair up
				args[arg.Name] = r.drawTensor(arg, args, plain || len(groups) > 1 && arg.Type.Bits() < 8, story)
			}
			if packed && arg.Name == "b" && arg.Type.Bits() <= 32 {
				args["b"] = ok(args["b"].(*tilec.Tensor).Preshuffle())(r)
				_, _ = fmt.Fprint(story, " --layout b=packed")
			}
		}
		_, _ = fmt.Fprintln(story)
	}
	return groups
}

// drawSize favours the edges of tiles.
func (r rig) drawSize(name string, round bool, small bool) int {
	switch {
	case name == "HQ":
		return 4
	case name == "HK" || name == "B":
		return pick(r, 1, 2)
	case r.oneIn(40):
		return 0
	case name == "G":
		return 1 + r.random.IntN(4)
	case small:
		return pick(r, 1, 2, 3, 4, 7, 8, 16, 17)
	case round && name == "K":
		return pick(r, 32, 64, 128, 192, 256, 384, 448, 512, 640)
	case round:
		return pick(r, 16, 32, 48, 64, 128, 192, 256)
	}
	return pick(r, 1, 2, 3, 8, 15, 17, 24, 31, 33, 40, 63, 65, 72, 100, 127, 129, 136, 200, 257)
}

// drawTensor lies anywhere in a buffer that is full of NaN, and that ends with it.
func (r rig) drawTensor(arg tilec.Argument, sizes tilec.Args, plain bool, story io.Writer) *tilec.Tensor {
	rank := len(arg.Shape)
	order, strides, offset, step, unit := make([]int, rank), make([]int, rank), 0, 1, max(1, 8/arg.Type.Bits())
	for i := range order {
		order[i] = rank - 1 - i
	}
	unusual := func(oneIn int) bool { return !plain && r.oneIn(oneIn) }
	if unusual(3) {
		order = r.random.Perm(rank)
	}
	if unusual(4) {
		offset = unit * pick(r, 1, 2, 3, 4, 8, 16)
	}
	if unusual(12) && unit == 1 {
		step = 2
	}
	reach := offset + 1
	for _, dim := range order {
		strides[dim], reach = step, reach+max(arg.Shape[dim]-1, 0)*step
		if step *= max(arg.Shape[dim], 1); unusual(4) {
			step += pick(r, 1, 2, 4, 16, 64)
		}
		step += step % unit
	}
	view := ok(r.tensor(arg.Type, nan, reach+reach%unit).View(offset, arg.Shape, strides))(r)
	require.NoError(r, view.SetFloats(r.drawValues(arg, sizes)))
	if !plain {
		_, _ = fmt.Fprintf(story, " (%s at %d by %v)", arg.Name, offset, strides)
	}
	return view
}

func (r rig) drawValues(arg tilec.Argument, sizes tilec.Args) []float32 {
	values := make([]float32, count(arg.Shape))
	for i := range values {
		switch {
		case arg.Name == "rows":
			values[i] = float32(r.random.IntN(sizes["R"].(int) + 1))
		case arg.Type == tilec.F8E8M0:
			values[i] = r.scale()
		case arg.Type.IsFloat():
			values[i] = r.normal()
		case arg.Type == tilec.Bool:
			values[i] = float32(r.random.IntN(2))
		case arg.Type.Bits() > 8: // as subscripts, some are out of bounds
			values[i] = float32(r.random.IntN(80) - 8)
		default:
			values[i] = float32(arg.Type.Decode(r.random.Uint64N(1 << arg.Type.Bits())))
		}
	}
	if arg.Name == "rows" {
		slices.Sort(values)
	}
	return values
}
