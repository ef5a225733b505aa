//go:build !amd64

package interp

// vectorDots takes no indices where there is no vector code.
func vectorDots(*[2][4]float64, *[2][]float64, *[4][]float64) int { return 0 }
