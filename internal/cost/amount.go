package cost

import (
	"math"

	"tilec/internal/formula"
)

// Amount is a number, or a formula for one. The model is written once over amounts: with numbers it
// ranks thousands of candidates, and with formulas it gives the host what to evaluate at a launch.
type Amount struct {
	number  float64
	formula *formula.Expr
}

// Number returns an amount that is known.
func Number[T int | int64 | float64](value T) Amount { return Amount{number: float64(value)} }

// Formula returns one that a launch decides.
func Formula(e *formula.Expr) Amount {
	if e.Op == formula.Number {
		return Number(e.Value)
	}
	return Amount{formula: e}
}

// Value is that of an amount that is known.
func (x Amount) Value() float64 { return x.number }

// Formula returns the amount in whole numbers.
func (x Amount) Formula() *formula.Expr {
	if x.formula == nil {
		return formula.Int(int64(math.Round(x.number)))
	}
	return x.formula
}

// apply returns number if both amounts are known, and else the formula for it.
func (x Amount) apply(op formula.Op, y Amount, number float64) Amount {
	if x.formula == nil && y.formula == nil {
		return Amount{number: number}
	}
	return x.combine(op, y)
}

func (x Amount) combine(op formula.Op, y Amount) Amount {
	left, right := x.Formula(), y.Formula()
	if op == formula.Mul && (left.Is(0) || right.Is(0)) {
		return Amount{}
	}
	return Formula(formula.Binary(op, left, right))
}

func (x Amount) plus(y Amount) Amount    { return x.apply(formula.Add, y, x.number+y.number) }
func (x Amount) minus(y Amount) Amount   { return x.apply(formula.Sub, y, x.number-y.number) }
func (x Amount) times(y Amount) Amount   { return x.apply(formula.Mul, y, x.number*y.number) }
func (x Amount) atLeast(y Amount) Amount { return x.apply(formula.Max, y, max(x.number, y.number)) }
func (x Amount) atMost(y Amount) Amount  { return x.apply(formula.Min, y, min(x.number, y.number)) }

// over, wholeOver and ceilOver divide by a positive amount. Only the latter two round a number.
func (x Amount) over(y Amount) Amount { return x.apply(formula.Div, y, x.number/y.number) }

func (x Amount) wholeOver(y Amount) Amount {
	return x.apply(formula.Div, y, math.Floor(x.number/y.number))
}

func (x Amount) ceilOver(y Amount) Amount {
	return x.apply(formula.CeilDiv, y, math.Ceil(x.number/y.number))
}

func (x Amount) modulo(y Amount) Amount {
	return x.apply(formula.Rem, y, x.number-y.number*math.Floor(x.number/y.number))
}

// Scaled multiplies by a factor, of which a formula keeps three or four digits.
func (x Amount) Scaled(factor float64) Amount {
	if x.formula == nil {
		return Amount{number: x.number * factor}
	}
	divisor := 1.0
	for math.Abs(factor) < 500 && factor != math.Round(factor) {
		factor, divisor = factor*10, divisor*10
	}
	return x.times(Number(factor)).wholeOver(Number(divisor))
}
