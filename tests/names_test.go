package tests

import (
	"testing"

	"tilec"
)

// The first release's programs may use any word that came after it.
func TestAProgramsNamesHideLaterBuiltins(t *testing.T) {
	const source = `fn sin(x) = x + 1
	fn i16(x) = 2 * x
	kernel cos<u16 = 3>(u32: f32[pow]) -> (cos: f32[pow]) { grid n in pow {
		cos[n] = sin(i16(u32[n])) + u16 * pow
	} }`
	onEach(t, func(r rig) {
		r.equals(r.run(r.parse(source, ""), tilec.Args{"u32": r.vector(tilec.F32, 1, 5)})["cos"], []float64{9, 17})
	})
}

func TestFunctionsWithSeveralResults(t *testing.T) {
	const source = `fn divide(x, y) = (x / y, x % y)
	fn sorted(a, b) -> (f32, f32) {
		return min(a, b), max(a, b)
	}
	kernel spread(x: i32[N]) -> (y: f32[N]) { grid n in N {
		let quotient, rest = divide(x[n], 10)
		let both = sorted(quotient, rest)
		let low, _ = both
		let _, high = both
		y[n] = high - low / 2
	} }`
	onEach(t, func(r rig) {
		r.equals(r.run(r.parse(source, ""), tilec.Args{"x": r.vector(tilec.I32, 37, 81)})["y"], []float64{5.5, 7.5})
	})
}
