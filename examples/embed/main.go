// Command embed carries a kernel that was compiled ahead of time, so on a GPU it needs no LLVM.
//
//	go generate ./examples/embed
//	go run ./examples/embed
package main

import (
	"context"
	"embed"
	"fmt"
	"log"

	"tilec"
)

//go:generate go run tilec/cmd/tilec build axpy.tile --target gfx942,sm_90a -o kernels/

//go:embed all:kernels
var kernels embed.FS

func main() {
	device := must(tilec.Open(""))
	target := device.Info().Target
	manifest, err := kernels.ReadFile("kernels/axpy." + target + ".json")
	if err != nil {
		log.Fatalf("no kernel was built for %s; run go generate", target)
	}
	code := must(kernels.ReadFile("kernels/axpy." + target + must(tilec.ObjectExtension(target))))
	axpy := must(tilec.LoadObject(manifest, code, tilec.Options{}))

	x := must(tilec.FromSlice(device, []float32{1, 2, 3}, 3))
	y := must(tilec.FromSlice(device, []float32{10, 20, 30}, 3))
	must(axpy.Run(context.Background(), device, tilec.Args{"a": 2, "x": x, "y": y}))
	fmt.Println(device.Info().Name, must(y.Floats()))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
