package interp

import "golang.org/x/sys/cpu"

var hasFMA = cpu.X86.HasAVX2 && cpu.X86.HasFMA

// vectorDots sets sums to the products of each x and each y over as many leading
// indices as vector instructions can take, and returns how many those are.
func vectorDots(sums *[2][4]float64, x *[2][]float64, y *[4][]float64) int {
	depth := len(x[0]) &^ 3
	if !hasFMA || depth == 0 {
		return 0
	}
	dotsFMA(sums, x, y, depth)
	return depth
}

//go:noescape
func dotsFMA(sums *[2][4]float64, x *[2][]float64, y *[4][]float64, depth int)
