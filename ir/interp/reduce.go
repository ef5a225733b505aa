package interp

import (
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

// partialSum is a sum before it is rounded. Without error bounds it has only total.
type partialSum struct {
	axes      ir.Axes
	total     []float64
	magnitude []float64 // the sum of the terms' magnitudes
	inherited []float64 // the sum of the terms' own bounds
	shape     sumShape
}

func (m *machine) newSum(axes ir.Axes) *partialSum {
	volume := m.volume(axes)
	s := &partialSum{axes: axes, total: make([]float64, volume)}
	if m.accuracy != nil {
		s.magnitude, s.inherited = make([]float64, volume), make([]float64, volume)
	}
	return s
}

func (m *machine) startSum(initial *tile) *partialSum {
	s := m.newSum(initial.axes)
	s.total = initial.floats()
	if m.accuracy != nil {
		s.magnitude = each(s.total, math.Abs)
		copy(s.inherited, initial.bound)
	}
	return s
}

func (m *machine) reduce(op *ir.Op) *tile {
	if m.plan.terms[op] == nil {
		return m.fold(op)
	}
	s := m.newSum(m.plan.ordered(op.Axes))
	m.addTerms(s, op, nil)
	out := m.round(s, op.Type)
	if m.isRoundedInParts(op) {
		m.allowForCancelledParts(out, op, s.magnitude)
	}
	return out
}

func (m *machine) isRoundedInParts(sum *ir.Op) bool {
	return m.accuracy != nil && m.plan.roundedTo[sum] != elem.None
}

// allowForCancelledParts is for a sum whose parts a device's tiles may add to a 16-bit float. The atomic's own bound goes by
// the size of the whole, and parts that cancel are larger.
func (m *machine) allowForCancelledParts(out *tile, sum *ir.Op, magnitudes []float64) {
	rounding := new(Accuracy).sumBound(sumShape{terms: m.windows[sum.Axis].count})
	lostBits := elem.F32.Format().Mantissa - m.plan.roundedTo[sum].Format().Mantissa
	bound := make([]float64, len(magnitudes))
	for i, magnitude := range magnitudes {
		bound[i] = out.boundAt(i)
		if cancelled := magnitude - math.Abs(out.typ.Decode(out.bits[i])); cancelled > 0 {
			bound[i] += math.Ldexp(rounding.of(cancelled, 0), lostBits)
		}
	}
	out.bound = unlessZero(bound)
}

// counted returns the mask of the elements that a reduction takes in.
func (m *machine) counted(op *ir.Op) (mask *tile) {
	axes := op.Axes.Union(ir.Axes{op.Axis})
	for _, axis := range axes {
		if present := m.windows[axis].present; present != nil && present.axes.Has(op.Axis) {
			mask = m.both(mask, present)
		}
	}
	return m.within(mask, axes)
}

// addToLiveRows leaves the other rows as they are: to add no terms would still turn −0 into +0.
func (m *machine) addToLiveRows(s *partialSum, op *ir.Op, live *tile) {
	if live == nil {
		m.addTerms(s, op, nil)
		return
	}
	before := slices.Clone(s.total)
	m.addTerms(s, op, live)
	for i, isLive := range spread(m.windows, live.bits, live.axes, s.axes) {
		if isLive == 0 {
			s.total[i] = before[i]
		}
	}
}

// addTerms adds the terms of the sum op to s, in the live rows.
func (m *machine) addTerms(s *partialSum, op *ir.Op, live *tile) {
	mask := m.both(m.counted(op), live)
	for _, t := range m.plan.terms[op] {
		p := m.newProduct(&t, op.Axis, mask)
		addInto(m.windows, s.total, s.axes, p.sum(t.negative, (*tile).floats), p.axes)
		s.shape.terms += m.windows[op.Axis].count
		inexact := slices.ContainsFunc(t.factors, func(f *ir.Op) bool { return m.values[f].bound != nil })
		if m.accuracy == nil || !op.Type.IsFloat() && !inexact && !m.isRoundedInParts(op) {
			continue
		}
		s.shape.fp8 = s.shape.fp8 || t.fitsFP8() || t.numerator != nil && t.numerator.fitsFP8()
		s.shape.tf32 = s.shape.tf32 || t.fitsTF32() || t.numerator != nil && t.numerator.fitsTF32()
		magnitude := p.sum(false, (*tile).magnitudes)
		addInto(m.windows, s.magnitude, s.axes, magnitude, p.axes)
		if inexact {
			excess := zip(p.sum(false, (*tile).largestMagnitudes), magnitude, distance)
			if slices.Contains(magnitude, math.Inf(1)) { // an infinity's factor that may be 0 makes NaN, and either sign, possible
				for i, least := range p.sum(false, (*tile).smallestMagnitudes) {
					if math.IsNaN(least) && !math.IsNaN(magnitude[i]) {
						excess[i] = math.Inf(1)
					}
				}
			}
			addInto(m.windows, s.inherited, s.axes, excess, p.axes)
		}
		if m.accuracy.Flushes && len(t.right) > 0 {
			dropped := zip(p.sum(false, (*tile).largestMagnitudes), p.sum(false, (*tile).surelyKept), distance)
			addInto(m.windows, s.inherited, s.axes, dropped, p.axes)
		} else if m.accuracy.Flushes && t.numerator != nil && len(t.numerator.right) > 0 {
			// Where the product under a divisor may lose a term, that is at most all of the quotients.
			under := m.newProduct(t.numerator, op.Axis, mask)
			lost := make([]float64, len(s.inherited))
			addInto(m.windows, lost, s.axes, zip(under.sum(false, (*tile).largestMagnitudes), under.sum(false, (*tile).surelyKept), distance), under.axes)
			whole := make([]float64, len(s.inherited))
			addInto(m.windows, whole, s.axes, p.sum(false, (*tile).largestMagnitudes), p.axes)
			for i := range lost {
				if lost[i] != 0 {
					s.inherited[i] += whole[i]
				}
			}
		}
	}
}

func (m *machine) round(s *partialSum, t elem.Type) *tile {
	out := &tile{typ: t, axes: s.axes}
	if !t.IsFloat() {
		out.bits = each(s.total, func(x float64) uint64 { return uint64(int64(x)) & maskOf(t) })
		out.bound = unlessZero(s.inherited)
		return out
	}
	out.bits = each(s.total, func(x float64) uint64 { return bitsOf(float32(x)) })
	if m.accuracy != nil {
		out.bound = s.inherited
		rounding := m.accuracy.sumBound(s.shape)
		for i, total := range s.total {
			if isFinite(total) {
				out.bound[i] += rounding.of(s.magnitude[i]+s.inherited[i], total)
			}
		}
	}
	return out
}

// fold reduces one element at a time: maxima, minima and sums of wide integers.
func (m *machine) fold(op *ir.Op) *tile {
	code, identity := op.CombinedBy().Operation(), op.CombinedBy().Identities[0]
	combine, axes := binaryFunction(code, op.Type), m.plan.ordered(op.Axes)
	all, count := axes.Union(ir.Axes{op.Axis}), m.windows[op.Axis].count
	x := m.broadcast(m.values[op.Args[0]], all)
	var counted []uint64
	if mask := m.counted(op); mask != nil {
		counted = spread(m.windows, mask.bits, mask.axes, all)
	}
	out := &tile{typ: op.Type, axes: axes, bits: slices.Repeat([]uint64{identity.Bits}, m.volume(axes))}
	bound := make([]float64, len(out.bits))
	var magnitudes []float64
	if m.isRoundedInParts(op) {
		magnitudes = make([]float64, len(out.bits))
	}
	for row := range out.bits {
		for i := row * count; i < (row+1)*count; i++ {
			if counted != nil && counted[i] == 0 {
				continue
			}
			out.bits[row] = combine(out.bits[row], x.bits[i])
			if code == ir.Add {
				bound[row] += x.boundAt(i)
			} else if x.bound != nil {
				bound[row] = max(bound[row], x.bound[i])
			}
			if magnitudes != nil {
				magnitudes[row] += math.Abs(x.typ.Decode(x.bits[i]))
			}
		}
	}
	out.bound = unlessZero(bound)
	if magnitudes != nil {
		m.allowForCancelledParts(out, op, magnitudes)
	}
	return out
}
