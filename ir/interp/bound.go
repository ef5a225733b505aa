package interp

import (
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

// docs/verification.md explains the figures in this file.
const (
	unit      = 0x1p-24  // the relative error of one rounding to f32
	shortUnit = 0x1p-13  // and of one truncation in a short accumulator
	shortRun  = 128      // terms that a short accumulator takes before it is added into f32
	tiniest   = 0x1p-149 // the least f32; as a bound, it only says "not exact"
)

// Accuracy says how the device under test sums products. The zero value is f32 arithmetic.
type Accuracy struct {
	ShortFP8 bool // products of 8-bit floats go through a short accumulator, as on Hopper
	FastSums bool // accumulate = fast: the short accumulator is never added into f32
	TF32     bool // precision = tf32
	Flushes  bool // matrix products may take a subnormal f16 or bf16 factor for 0, as on gfx90a
}

// surelyKept gives the largest magnitudes, but 0 for what a device that flushes could drop.
func (t *tile) surelyKept() []float64 {
	leastNormal := map[elem.Type]float64{elem.F16: 0x1p-14, elem.BF16: 0x1p-126}[t.typ]
	kept := slices.Clone(t.largestMagnitudes())
	for i, magnitude := range t.magnitudes() {
		if leastNormal > 0 && magnitude-t.boundAt(i) < leastNormal {
			kept[i] = 0
		}
	}
	return kept
}

// sumShape is what a sum's rounding depends on, besides its values.
type sumShape struct {
	terms     int
	fp8, tf32 bool // some term could be multiplied in that type
}

// roundingBound holds the multiples of Σ|term| and of |Σ term| by which a sum may be off.
// The first covers errors of either sign, which mostly cancel; the second covers those
// that all lean one way, as they do when the partial sums keep growing.
type roundingBound struct{ ofMagnitude, ofTotal, underflow float64 }

func (a *Accuracy) sumBound(shape sumShape) roundingBound {
	n := float64(shape.terms)
	b := roundingBound{unit * (4 + min(n, 8*math.Sqrt(n))), unit * n / 2, tiniest * n}
	if a.ShortFP8 && shape.fp8 && n > 0 {
		run := min(n, shortRun)
		if a.FastSums {
			run = n
		}
		b.ofMagnitude += shortUnit * 1.5 * run / math.Sqrt(n)
		b.ofTotal += shortUnit * run / 4
	}
	if a.TF32 && shape.tf32 {
		b.ofMagnitude += 2 * 0x1p-10
	}
	return b
}

func (b roundingBound) of(magnitude, total float64) float64 {
	if magnitude == 0 {
		return 0
	}
	return b.ofMagnitude*magnitude + b.ofTotal*math.Abs(total) + b.underflow
}

// approximation returns how far a device's f(x) may be from the true y, for the
// functions that the language does not require to be correctly rounded.
func approximation(code ir.Code) func(x, y float64) float64 {
	const ulp, flushed, nearZero = 2 * unit, 0x1p-126, 0x1p-21
	switch code {
	case ir.Rsqrt, ir.Exp2:
		return func(_, y float64) float64 { return 4*ulp*math.Abs(y) + flushed }
	case ir.Exp: // 2 to the power of a rounded product
		return func(x, y float64) float64 { return (4+min(math.Abs(x), 128))*ulp*y + flushed }
	case ir.Log, ir.Log2, ir.Tanh, ir.Erf:
		return func(_, y float64) float64 { return 4*ulp*math.Abs(y) + nearZero }
	case ir.Sin, ir.Cos: // the angle is reduced to 32 bits of a turn
		return func(x, y float64) float64 { return 4*ulp*math.Abs(y) + 0x1p-28*min(math.Abs(x), 1) }
	case ir.Pow:
		return func(_, y float64) float64 { return 8*ulp*math.Abs(y) + flushed }
	}
	return nil
}

func isFinite(x float64) bool { return math.Abs(x) <= math.MaxFloat64 }

// distance is |x − y|, where a NaN is like another NaN and infinitely far from all else.
func distance(x, y float64) float64 {
	if x == y || math.IsNaN(x) && math.IsNaN(y) {
		return 0
	}
	return unlessNaN(math.Abs(x-y), math.Inf(1))
}

func unlessZero(bound []float64) []float64 {
	if slices.ContainsFunc(bound, func(b float64) bool { return b != 0 }) {
		return bound
	}
	return nil
}

// propagate returns the bounds of an elementwise operation's result.
func (m *machine) propagate(op *ir.Op, args []*tile, out *tile) []float64 {
	x, y, approximate := args[0], args[len(args)-1], approximation(op.Code)
	if x.bound == nil && y.bound == nil && approximate == nil {
		return nil
	}
	reach, roundings := reachOf(op.Code, x.typ, out.typ), m.roundings(op)
	if (op.Code == ir.Eq || op.Code == ir.Ne) && op.Args[0] == op.Args[1] { // it only asks for a NaN
		reach = func(_, ex, _, _ float64) float64 { return float64(truth(!isFinite(ex))) }
	}
	xs, ys, results := x.floats(), y.floats(), out.floats()
	bound := make([]float64, len(results))
	for i, result := range results {
		if ex, ey := x.boundAt(i), y.boundAt(i); ex != 0 || ey != 0 {
			bound[i] = unlessNaN(reach(xs[i], ex, ys[i], ey), math.Inf(1))
			if out.typ.IsFloat() {
				bound[i] = max(bound[i], tiniest)
			}
			if out.typ == elem.F32 && isFinite(result) {
				bound[i] += roundings * unit * (math.Abs(result) + bound[i])
			}
		}
		if approximate != nil && isFinite(result) {
			bound[i] += approximate(xs[i], result)
		}
	}
	return unlessZero(bound)
}

// roundings counts the roundings by which op may drive two nearby values further apart.
func (m *machine) roundings(op *ir.Op) float64 {
	switch op.Code {
	case ir.Add, ir.Sub:
		// A matrix instruction may add a sum's terms straight onto the other operand.
		count := 2
		for _, arg := range op.Args {
			if arg.Code == ir.ReduceSum {
				count += m.whole.windows[arg.Axis].count
			}
		}
		return float64(count)
	case ir.Mul, ir.Div, ir.Sqrt:
		return 2
	}
	return 0
}

// reach returns how far a result can move while its operands stay within x ± ex and y ± ey.
type reach func(x, ex, y, ey float64) float64

func reachOf(code ir.Code, from, to elem.Type) reach {
	switch {
	case code == ir.Widen || code == ir.Convert:
		return conversionReach(from, to)
	case code == ir.Neg || code == ir.Abs:
		return func(_, ex, _, _ float64) float64 { return ex }
	case from == elem.Bool:
		return func(_, _, _, _ float64) float64 { return 1 }
	case to == elem.Bool:
		return func(x, ex, y, ey float64) float64 {
			return float64(truth(math.Abs(x-y) <= ex+ey || math.IsInf(ex+ey, 1)))
		}
	case code == ir.Sin || code == ir.Cos:
		return func(x, ex, _, _ float64) float64 {
			if !isFinite(x) || !isFinite(ex) { // it may be NaN or a number
				return math.Inf(1)
			}
			return min(ex, 2)
		}
	case realUnary[code] != nil:
		return monotonic(realUnary[code])
	case realBinary[code] != nil && (code != ir.Div || from.IsFloat()):
		return corners(code)
	}
	return func(_, _, _, _ float64) float64 { return math.Inf(1) }
}

// ends gives x ± ex. A value with no bound could be anything, even if the interpreter has ∞ or NaN for it.
func ends(x, ex float64) (low, high float64) {
	if math.IsInf(ex, 1) {
		return math.Inf(-1), math.Inf(1)
	}
	return x - ex, x + ex
}

func monotonic(f func(float64) float64) reach {
	return func(x, ex, _, _ float64) float64 {
		centre := f(x)
		low, high := ends(x, ex)
		return max(distance(f(low), centre), distance(f(high), centre))
	}
}

func corners(code ir.Code) reach {
	f := realBinary[code]
	return func(x, ex, y, ey float64) float64 {
		if code == ir.Div && ey > 0 && ey >= math.Abs(y) {
			return math.Inf(1)
		}
		// A power is monotonic in a base of one sign, and a negative base needs an exponent that is exact.
		if code == ir.Pow && (ex > 0 && ex >= math.Abs(x) || ey > 0 && (math.Signbit(x) || math.IsNaN(x))) {
			return math.Inf(1)
		}
		centre := f(x, y)
		xLow, xHigh := ends(x, ex)
		yLow, yHigh := ends(y, ey)
		return max(distance(f(xLow, yLow), centre), distance(f(xLow, yHigh), centre),
			distance(f(xHigh, yLow), centre), distance(f(xHigh, yHigh), centre))
	}
}

func conversionReach(from, to elem.Type) reach {
	switch {
	case to == elem.Bool:
		return func(x, ex, _, _ float64) float64 { return float64(truth(math.Abs(x) <= ex || math.IsInf(ex, 1))) }
	case from.IsFloat() && to == elem.F32:
		return func(_, ex, _, _ float64) float64 { return ex }
	case !from.IsFloat() && !to.IsFloat():
		return func(x, ex, _, _ float64) float64 {
			if x-ex < to.Min() || x+ex > to.Max() {
				return math.Inf(1) // it may wrap
			}
			return ex
		}
	}
	return monotonic(func(x float64) float64 { return to.Decode(to.Encode(x)) })
}
