package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"tilec"
)

// indexLimit guesses what a kernel's wide integers index: the rows of its first matrix.
func indexLimit(arguments []tilec.Argument) int {
	for _, arg := range arguments {
		if len(arg.Shape) >= 2 {
			return arg.Shape[0]
		}
	}
	return 100
}

// randomValue draws an input whose values are large enough to matter, and small enough
// that sums of their products fit in a narrow output.
func randomValue(device *tilec.Device, arg tilec.Argument, limit int, random *rand.Rand) (any, error) {
	if arg.Shape == nil {
		if !arg.Type.IsFloat() {
			return nil, fmt.Errorf("the scalar %s is not chosen at random; give %s=NUMBER", arg.Name, arg.Name)
		}
		return (1 + random.Float64()) / 16, nil
	}
	tensor, err := device.NewTensor(arg.Type, arg.Shape...)
	if err != nil {
		return nil, fmt.Errorf("argument %s: %w", arg.Name, err)
	}
	count := 1
	for _, extent := range arg.Shape {
		count *= extent
	}
	values := make([]float32, count)
	for i := range values {
		values[i] = float32(draw(arg.Type, limit, random))
	}
	// A rising list from 0 to the limit serves both as indices and as the bounds of groups.
	if len(arg.Shape) == 1 && count > 1 && (arg.Type == tilec.I32 || arg.Type == tilec.I64) {
		slices.Sort(values)
		values[0], values[count-1] = 0, float32(limit)
	}
	return tensor, tensor.SetFloats(values)
}

func draw(t tilec.Type, limit int, random *rand.Rand) float64 {
	switch t {
	case tilec.F8E8M0:
		return math.Ldexp(1, random.IntN(5)-3)
	case tilec.I32, tilec.I64, tilec.U32:
		return float64(random.IntN(max(limit, 1)))
	case tilec.I16, tilec.I8, tilec.I4:
		return float64(random.IntN(16) - 8)
	case tilec.U16, tilec.U8, tilec.U4:
		return float64(random.IntN(16))
	case tilec.Bool:
		return float64(random.IntN(2))
	}
	return random.NormFloat64()
}
