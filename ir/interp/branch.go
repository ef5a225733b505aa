package interp

import (
	"cmp"
	"math"

	"tilec/ir"
)

// Where rounding could turn the condition of an if, the interpreter takes the branch, and gives what
// that sets or stores no bound. A device is then right either way.

// doubtfulSteps is how long a loop runs on once every row has left it or may have.
const doubtfulSteps = 64

// goesOn reports whether some row has not yet broken out of a loop.
func (m *machine) goesOn(going *ir.Var, patience *int) bool {
	rows, mayGo := m.get(going), false
	present := m.within(m.presence(rows.axes), rows.axes)
	if present != nil {
		present = m.broadcast(present, rows.axes)
	}
	for i, goes := range rows.bits {
		switch {
		case present != nil && present.bits[i] == 0:
		case rows.boundAt(i) > 0:
			mayGo = true
		case goes != 0:
			return true
		}
	}
	*patience--
	return mayGo && *patience > 0
}

// either returns the union of two sets of rows, where nil is none.
func (m *machine) either(x, y *tile) *tile {
	if x == nil || y == nil {
		return cmp.Or(x, y)
	}
	axes := x.axes.Union(y.axes)
	return &tile{typ: x.typ, axes: axes, bits: zip(m.broadcast(x, axes).bits, m.broadcast(y, axes).bits, func(a, b uint64) uint64 { return a | b })}
}

// doubtsOver is infinite in the doubtful rows, and 0 in the others. It is nil if there are none.
func (m *machine) doubtsOver(axes ir.Axes) []float64 {
	if m.doubtful == nil {
		return nil
	}
	rows := m.within(m.both(m.doubtful, m.live), axes)
	return each(m.broadcast(rows, axes).bits, func(isDoubtful uint64) float64 {
		if isDoubtful != 0 {
			return math.Inf(1)
		}
		return 0
	})
}
