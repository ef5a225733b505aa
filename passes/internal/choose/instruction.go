package choose

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
)

// exactly tells whether one type holds every value of another.
var exactly = sync.OnceValue(func() (table [elem.U32 + 1][elem.U32 + 1]bool) {
	for _, from := range elem.All() {
		for _, to := range elem.All() {
			table[from][to] = from == to || holdsAll(from, to)
		}
	}
	return table
})

func holdsAll(from, to elem.Type) bool {
	switch {
	case from.Bits() > to.Bits() || to == elem.Bool || from.IsFloat() && !to.IsFloat():
		return false
	case from.Bits() > 8:
		return from.Bits() == 16 && (to == elem.F32 || to == elem.I32)
	}
	for code := range uint64(1) << from.Bits() {
		value := from.Decode(code)
		if back := to.Decode(to.Encode(value)); back != value && (!math.IsNaN(back) || !math.IsNaN(value)) {
			return false
		}
	}
	return true
}

// sumType is the type in which the products of a run are summed.
func sumType(dot *ir.Op) elem.Type {
	narrow := func(t elem.Type) bool { return t.IsInt() && (t.Bits() <= 8 || dot.Type.IsInt()) }
	if narrow(dot.Args[0].Type) && narrow(dot.Args[1].Type) {
		return elem.I32
	}
	return elem.F32
}

// takes reports whether an instruction can compute a product, with its operands in either order.
func (s *stepper) takes(m *ir.MMA, p *product, swapped bool) bool {
	dot := p.op
	a, b := dot.Args[0].Type, dot.Args[1].Type
	if swapped {
		a, b = b, a
	}
	return m.D.Type == sumType(dot) && exactly()[a][m.A.Type] && exactly()[b][m.B.Type] &&
		(!m.Reduced || s.wanted.TF32 && mayReduce(dot)) && (dot.Product.Run%m.K == 0 || p.scalesItself(m))
}

// mayReduce reports whether tf32 may take a product: it has an f32 factor, or loses nothing.
// An operand that is f32 only to hold a product of narrower factors must stay whole.
func mayReduce(dot *ir.Op) bool {
	a, b := leafTypes(dot.Args[0]), leafTypes(dot.Args[1])
	lossless := len(a) == 1 && len(b) == 1 && max(a[0].Bits(), b[0].Bits()) <= 16
	return lossless || slices.Contains(a, elem.F32) || slices.Contains(b, elem.F32)
}

// mostFactors bounds a walk that shared subexpressions can make exponential.
const mostFactors = 64

// leafTypes lists the types that an operand's factors have before they become f32.
func leafTypes(operand *ir.Op) (types []elem.Type) {
	for pending := []*ir.Op{operand}; len(pending) > 0 && len(types) < mostFactors; {
		op := pending[len(pending)-1]
		pending = pending[:len(pending)-1]
		if op.Type == elem.F32 && slices.Contains([]ir.Code{ir.Mul, ir.Neg, ir.Widen, ir.Convert}, op.Code) {
			pending = append(pending, op.Args...)
		} else {
			types = append(types, op.Type)
		}
	}
	return types
}

func hasShape(m *ir.MMA, shape map[string]int) bool {
	matches := func(key string, size int) bool { return shape[key] == 0 || shape[key] == size }
	return matches("m", m.M) && matches("k", m.K) && (m.ReadsShared || matches("n", m.N))
}

// instructions lists those that suit a product, the better first: of each kind, the ones
// with the narrowest operands. If there is none, it is the vector units' multiply-add.
func (s *stepper) instructions(p *product, swapped bool) ([]*ir.MMA, error) {
	dot := p.op
	var usable, list []*ir.MMA
	for _, m := range s.target.MMAs {
		if !s.takes(m, p, swapped) || dot.Axis.Fixed != 0 && s.fixedTile(dot.Axis)%m.K != 0 && s.wanted.MMA == nil {
			continue
		}
		usable = append(usable, m)
		first := slices.IndexFunc(list, func(other *ir.MMA) bool { return other.ReadsShared == m.ReadsShared })
		if hasShape(m, s.wanted.MMA) && (first < 0 || list[first].A.Type == m.A.Type && list[first].B.Type == m.B.Type) {
			list = append(list, m)
		}
	}
	switch {
	case len(list) > 0 && s.oneOrder:
		return list[:1], nil
	case len(list) > 0:
		return list, nil
	case s.wanted.MMA == nil:
		return []*ir.MMA{s.target.FMA(sumType(dot))}, nil
	}
	err := diag.Errorf(s.at("mma"), "%s has no matrix instruction of this shape for %s × %s", s.target.Name, dot.Args[0].Type, dot.Args[1].Type)
	if run := dot.Product.Run; run > 0 {
		err = err.Notef("the scale changes every %d of %s, which the instruction's k must divide", run, dot.Axis.Name)
	}
	var shapes []string
	for _, m := range usable {
		if shape := fmt.Sprintf("(m: %d, n: %d, k: %d)", m.M, m.N, m.K); m.A.Type == usable[0].A.Type && !slices.Contains(shapes, shape) {
			shapes = append(shapes, shape)
		}
	}
	if len(shapes) == 0 {
		return nil, err.Helpf("leave mma out")
	}
	return nil, err.Helpf("use %s", strings.Join(shapes, " or "))
}

// warnIfSlow says when a product misses its operands' own instruction, and what would avoid that.
func (s *stepper) warnIfSlow(dot *ir.Op, m *ir.MMA) {
	a, b := dot.Args[0].Type, dot.Args[1].Type
	var warning *diag.Diagnostic
	switch {
	case m.Name == target.FMAName:
		warning = diag.Warningf(dot.Span, "%s × %s runs on the vector units of %s, not its matrix cores", a, b, s.target.Name)
	case m.A.Type.Bits() > max(a.Bits(), b.Bits(), 8), m.A.Type == elem.F32 && a != b:
		warning = diag.Warningf(dot.Span, "%s × %s is widened to %s for the matrix cores of %s", a, b, m.A.Type, s.target.Name)
	default:
		return
	}
	foreign := func(t elem.Type) bool {
		return t.IsFloat() && t.Bits() == 8 && t != elem.F8E8M0 && t != s.target.F8 && t != s.target.BF8
	}
	switch run := dot.Product.Run; {
	case foreign(a) || foreign(b):
		warning = warning.Helpf("re-encode the data as %s or %s, which %s multiplies as they are", s.target.F8, s.target.BF8, s.target.Name)
	case run%32 != 0:
		warning = warning.Helpf("the scale changes every %d of %s; groups of a multiple of 32 run at full speed", run, dot.Axis.Name)
	case a == elem.F32 && b == elem.F32:
		warning = warning.Helpf("cast the operands, as in bf16(x), or allow precision = tf32")
	case sumType(dot) == elem.I32:
		warning = warning.Helpf("cast the operands with i8(x) if their values fit")
	case s.wanted.MMA != nil || s.wanted.Warps != nil && max(a.Bits(), b.Bits()) <= 8:
		warning = warning.Helpf("leave mma and warps to the compiler")
	default:
		warning = warning.Helpf("cast both operands to one 16-bit type, as in f16(x)")
	}
	s.planner.warn(warning)
}
