package tilec_test

import (
	"context"
	"fmt"
	"log"

	"tilec"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// The examples run on the interpreter, which needs neither a GPU nor LLVM. Open("") takes
// the first GPU.
func Example() {
	device := must(tilec.Open("interp"))
	gemm := must(tilec.Load("gemm", tilec.Options{}))
	a := must(device.FromFloats(tilec.F16, []float32{1, 2, 3, 4, 5, 6}, 2, 3))
	b := must(device.FromFloats(tilec.F16, []float32{1, 0, 1, 0, 1, 0}, 2, 3))
	c := must(gemm.Run(context.Background(), device, tilec.Args{"a": a, "b": b}))["c"]
	fmt.Println(c, must(c.Floats()))
	// Output: f16[2, 2] [4 2 10 5]
}

func ExampleParse() {
	const source = `
kernel axpy(a: f32, x: f32[N], inout y: f32[N]) {
    grid n in N {
        y[n] = a * x[n] + y[n]
    }
}`
	device := must(tilec.Open("interp"))
	axpy := must(tilec.Parse("axpy.tile", []byte(source), tilec.Options{}))
	x, y := must(tilec.FromSlice(device, []float32{1, 2}, 2)), must(tilec.FromSlice(device, []float32{10, 20}, 2))
	check(axpy.Launch(context.Background(), device.Stream(), tilec.Args{"a": 3, "x": x, "y": y}))
	fmt.Println(must(tilec.ToSlice[float32](y)))
	// Output: [13 26]
}

func ExampleKernel_Bind_grouped() {
	device := must(tilec.Open("interp"))
	gemm := must(tilec.Load("gemm", tilec.Options{Grouped: true}))
	matrix := func(rows int, values ...float32) *tilec.Tensor {
		return must(device.FromFloats(tilec.F16, values, rows, len(values)/rows))
	}
	call := must(gemm.Bind(context.Background(), device,
		tilec.Args{"a": matrix(1, 1, 2), "b": matrix(1, 3, 4)},
		tilec.Args{"a": matrix(2, 5, 6), "b": matrix(1, 7)}))
	check(call.Launch(context.Background(), device.Stream()))
	fmt.Println(must(call.Outputs(0)["c"].Floats()), must(call.Outputs(1)["c"].Floats()))
	// Output: [11] [35 42]
}

func ExampleKernel_Arguments() {
	device := must(tilec.Open("interp"))
	kernel := must(tilec.Load("gemm_bquant", tilec.Options{Set: map[string]string{"GN": "128"}}))
	for _, arg := range must(kernel.Arguments(device, tilec.Args{"M": 16, "N": 256, "K": 300})) {
		fmt.Println(arg.Name, arg.Type, arg.Shape)
	}
	// Output:
	// a f8e4m3fnuz [16 300]
	// b f8e4m3fnuz [256 300]
	// bq f32 [2 3]
	// c f16 [16 256]
}

func ExampleDevice_FromComplex() {
	device := must(tilec.Open("interp"))
	args := tilec.Args{}
	for name, data := range map[string][]complex64{"a": {1 + 2i, 3i}, "b": {2 - 1i, 1}, "c": {0}} {
		re, im, err := device.FromComplex(data, 1, len(data))
		check(err)
		args[name+"_re"], args[name+"_im"] = re, im
	}
	out := must(must(tilec.Load("cgemm", tilec.Options{})).Run(context.Background(), device, args))
	fmt.Println(must(tilec.ToComplex(out["c_re"], out["c_im"])))
	// Output: [(4+6i)]
}

func ExampleStream_Capture() {
	device := must(tilec.Open("interp"))
	convert := must(tilec.Load("convert", tilec.Options{}))
	x, y := must(device.NewTensor(tilec.F32, 2)), must(device.NewTensor(tilec.F8E4M3, 2))
	stream := must(device.NewStream())
	graph := must(stream.Capture(func() error {
		return convert.Launch(context.Background(), stream, tilec.Args{"x": x, "y": y})
	}))
	check(x.SetFloats([]float32{17.5, 1000}))
	check(graph.Launch(context.Background(), stream))
	check(stream.Synchronize())
	fmt.Println(must(y.Floats()))
	// Output: [18 448]
}
