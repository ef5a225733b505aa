package main

import (
	"math"
	"reflect"
	"slices"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"tilec/internal/cost"
)

// field is one constant, named as in UnitBound.Memory.
type field struct {
	name  string
	value *float64
}

func fieldsOf(k *cost.Constants) (fields []field) {
	var visit func(prefix string, v reflect.Value)
	visit = func(prefix string, v reflect.Value) {
		for i := range v.NumField() {
			if name := prefix + v.Type().Field(i).Name; v.Field(i).Kind() == reflect.Struct {
				visit(name+".", v.Field(i))
			} else {
				fields = append(fields, field{name, v.Field(i).Addr().Interface().(*float64)})
			}
		}
	}
	visit("", reflect.ValueOf(k).Elem())
	return fields
}

// fit minimises the squares of the residuals over the logarithms of the constants, which are each drawn towards their nominal value.
// After those comes each file's lag: the microseconds that all its launches take more, as other code or another card would make them.
func (s *set) fit() *cost.Constants {
	constantsAt := func(x []float64) *cost.Constants {
		k := s.start
		for i, f := range fieldsOf(&k) {
			// A unit's time has factors of its own, so its weight would only make the fit ambiguous.
			if !slices.Contains(s.kept, f.name) && f.name != "UnitBound.Unit" {
				*f.value *= math.Exp(x[i])
			}
		}
		return &k
	}
	residuals := func(x []float64) (list []float64) {
		k := constantsAt(x)
		for _, c := range s.fitted {
			list = append(list, c.residuals(k, s.absolute, x[len(x)-1-c.age]-x[len(x)-1])...)
		}
		floats.Scale(1/math.Sqrt(float64(len(s.fitted))), list)
		return append(list, floats.ScaleTo(make([]float64, len(x)), math.Sqrt(s.pull), x)...)
	}
	var best []float64
	for _, x := range s.starts() {
		x = append(x, make([]float64, 1+slices.MaxFunc(s.fitted, func(a, b *gemm) int { return a.age - b.age }).age)...)
		if x = leastSquares(residuals, x); best == nil || floats.Norm(residuals(x), 2) < floats.Norm(residuals(best), 2) {
			best = x
		}
	}
	k, nominal := constantsAt(best), cost.Nominal
	for i, f := range fieldsOf(k) {
		if slices.Contains(s.foreign, f.name) {
			*f.value = *fieldsOf(&nominal)[i].value
		}
	}
	return k
}

// starts lists where the fit begins: at the shipped constants, and since a mixture that is never the longest has no gradient, with each in the lead.
func (s *set) starts() [][]float64 {
	nominal, shipped := fieldsOf(&s.start), fieldsOf(cost.For(s.target))
	atShipped := make([]float64, len(nominal))
	for i, f := range nominal {
		if *f.value > 0 && *shipped[i].value > 0 {
			atShipped[i] = math.Log(*shipped[i].value / *f.value)
		}
	}
	favouring := func(name string) []float64 {
		x := make([]float64, len(nominal))
		x[slices.IndexFunc(nominal, func(f field) bool { return f.name == name })] = 0.5
		return x
	}
	return [][]float64{atShipped, favouring("MemoryBound.Memory"), favouring("PowerBound.Matrix")}
}

// leastSquares is Levenberg's method. The model has corners, which wide differences step over.
func leastSquares(residuals func(x []float64) []float64, x []float64) []float64 {
	r := residuals(x)
	jacobian := mat.NewDense(len(r), len(x), nil)
	for _, width := range slices.Repeat([]float64{0.2, -0.1, 0.05, -0.03, 0.01}, 6) {
		fd.Jacobian(jacobian, func(into, x []float64) { copy(into, residuals(x)) }, x, &fd.JacobianSettings{Step: width, OriginValue: r, Concurrent: true})
		var normal mat.Dense
		var slope, step mat.VecDense
		normal.Mul(jacobian.T(), jacobian)
		slope.MulVec(jacobian.T(), mat.NewVecDense(len(r), r))
		for from, damping := x, 1e-5; damping < 10; damping *= 4 {
			for i := range x {
				normal.Set(i, i, normal.At(i, i)+damping)
			}
			if step.SolveVec(&normal, &slope) != nil {
				continue
			}
			next := floats.SubTo(make([]float64, len(x)), from, step.RawVector().Data)
			if there := residuals(next); floats.Norm(there, 2) < floats.Norm(r, 2) {
				x, r = next, there
			}
		}
	}
	return x
}

// Launches of more microseconds and rows than these count double: their schedules lie closer together, and their times repeat better.
const longLaunch, manyRows = 50, 400

// earlierFiles is a factor on the errors of all files but the last, which says most about the code as it is.
const earlierFiles = 0.6

// residuals weigh most the errors that would change a choice: those between the schedules that are, or seem, near the best.
// The error that all of a case's schedules share comes last, and counts only so much.
func (c *gemm) residuals(k *cost.Constants, absolute, lag float64) []float64 {
	estimates, fastest := c.estimates(k), c.fastest()
	floats.AddConst(lag, estimates)
	least := slices.Min(estimates)
	errors, weights := make([]float64, len(estimates)), make([]float64, len(estimates))
	for i, t := range c.timings {
		near, seemsNear := fastest/t.micros, least/estimates[i]
		errors[i], weights[i] = math.Log(estimates[i]/t.micros), math.Pow(near, 6)+math.Pow(seemsNear, 12)
	}
	floats.Scale(1/floats.Sum(weights), weights)
	shared := floats.Dot(weights, errors)
	for i, e := range errors {
		errors[i] = math.Sqrt(weights[i]) * robust(e-shared)
	}
	errors = append(errors, math.Sqrt(absolute)*robust(shared))
	if fastest > longLaunch && c.M > manyRows {
		floats.Scale(2, errors)
	}
	if c.age > 0 {
		floats.Scale(earlierFiles, errors)
	}
	return errors
}

// robust is an error whose square grows only linearly beyond 5%.
func robust(e float64) float64 { return math.Copysign(math.Sqrt(math.Hypot(e, 0.05)-0.05), e) }
