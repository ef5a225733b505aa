package choose

import (
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// In its im2col mode, TMA walks through the pixels of an image, and from one image to the next, as a joint axis does:
//
//	x[b, p × 2 + r − 1, q × 2 + s − 1, c]      for the joined b, p and q
//
// It reads each pixel's window at one place, which r and s give. The joined subscripts hide that, so it is found before.

// window is such a load's walk.
type window struct {
	rows   *ir.Axis     // the joint one
	pixels []abi.Pixels // the innermost dimension first
	fits   *formula.Expr
}

const largestPixelStep = 8

// cornerBits is how many bits a corner or an offset has, by the number of dimensions that the window moves along.
var cornerBits = map[int]int{1: 16, 2: 8, 3: 5}

// linear is a constant plus a multiple of each of some axes.
type linear struct {
	factors  map[*ir.Axis]int
	constant int
}

// add adds a multiple of an integer, and reports whether that is linear too. No axis may appear twice.
func (l *linear) add(op *ir.Op, factor int) bool {
	const largest = 1 << 16
	value, isConstant := op.Int()
	switch {
	case op.Type != elem.I32 || max(factor, -factor) > largest:
		return false
	case isConstant:
		l.constant += factor * int(value)
		return true
	case op.Code == ir.Index:
		_, seen := l.factors[op.Axis]
		l.factors[op.Axis] = factor
		return !seen
	case op.Code == ir.Add:
		return l.add(op.Args[0], factor) && l.add(op.Args[1], factor)
	case op.Code == ir.Sub:
		return l.add(op.Args[0], factor) && l.add(op.Args[1], -factor)
	case op.Code == ir.Mul:
		for side, arg := range op.Args {
			if value, isConstant := arg.Int(); isConstant {
				return l.add(op.Args[1-side], factor*int(value))
			}
		}
	}
	return false
}

func findWindows(k *ir.Kernel, groups []group) map[*ir.Op]*window {
	found, outline := map[*ir.Op]*window{}, edit.NewOutline(k)
	for _, load := range edit.Find(k.Body, ir.Load) {
		for _, g := range groups {
			if w := windowOf(load, g, outline); w != nil {
				found[load] = w
			}
		}
	}
	return found
}

// windowOf returns nil unless a group's axes walk through all of a load's dimensions but the contiguous last.
func windowOf(load *ir.Op, g group, outline *edit.Outline) *window {
	subscripts, bits := edit.Subscripts(load), cornerBits[len(g)-1]
	if bits == 0 || g[0].Code != ir.Grid || len(subscripts) != len(g)+1 || load.Arg.Storage.Inner != len(g) ||
		subscripts[0].Code != ir.Index || subscripts[0].Axis != g[0].Axis || slices.ContainsFunc(subscripts[len(g)].Axes, g.axes().Has) {
		return nil
	}
	w, limit := &window{rows: g.innermost().Axis, fits: formula.Int(1)}, 1<<(bits-1)
	lastOf := func(decl *ir.Op, factor int) *formula.Expr {
		return binary(formula.Mul, binary(formula.Sub, edit.Formula(decl.Args[1]), 1), factor)
	}
	for dim := len(g) - 1; dim > 0; dim-- {
		sum := linear{factors: map[*ir.Axis]int{}}
		isLinear := sum.add(subscripts[dim], 1)
		step := sum.factors[g[dim].Axis]
		if !isLinear || step < 1 || step > largestPixelStep || sum.constant < -limit || sum.constant >= limit {
			return nil
		}
		reach := formula.Int(0)
		for _, axis := range subscripts[dim].Axes.Without(g[dim].Axis) {
			decl := outline.Decl(axis)
			if decl.Code != ir.For || !edit.Is(decl.Args[0], 0) || edit.Formula(decl.Args[1]) == nil || sum.factors[axis] < 0 {
				return nil
			}
			reach = formula.Binary(formula.Add, reach, lastOf(decl, sum.factors[axis]))
		}
		upper := formula.Binary(formula.Sub, binary(formula.Add, lastOf(g[dim], step), sum.constant+1), load.Arg.Shape[dim])
		w.pixels = append(w.pixels, abi.Pixels{Lower: sum.constant, Upper: upper, Step: step})
		w.fits = both(w.fits, both(binary(formula.Lt, reach, 2*limit), both(binary(formula.Ge, upper, -limit), binary(formula.Lt, upper, limit))))
	}
	return w
}

// windowFor returns a load's window if TMA can copy its tiles: each row is one run of one pixel.
func (s *search) windowFor(load *ir.Op, axes ir.Axes, depth int) *window {
	w := s.planner.windows[load]
	if w == nil || w.rows != axes[1] || len(load.Arg.Shape) != len(w.pixels)+2 || !s.WalksInnerAlone(load, axes[0], depth) || !s.planner.holds(w.fits) {
		return nil
	}
	return w
}
