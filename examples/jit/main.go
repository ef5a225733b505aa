// Command jit multiplies two small matrices with a kernel that is compiled as it is first run.
package main

import (
	"context"
	"fmt"
	"log"

	"tilec"
)

func main() {
	device := must(tilec.Open(""))
	gemm := must(tilec.Load("gemm", tilec.Options{}))
	a := must(device.FromFloats(tilec.F16, []float32{1, 2, 3, 4, 5, 6}, 2, 3))
	b := must(device.FromFloats(tilec.F16, []float32{1, 0, 1, 0, 1, 0}, 2, 3))
	out := must(gemm.Run(context.Background(), device, tilec.Args{"a": a, "b": b}))
	fmt.Println(device.Info().Name, out["c"], must(out["c"].Floats()))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
