// Command checkpoint runs one linear layer of a quantised model, straight from its
// .safetensors file, on the default device. It prints the first row of the result.
//
//	go run ./examples/checkpoint fp8 model.safetensors model.layers.0.mlp.up_proj x.npy
//	go run ./examples/checkpoint gptq model.safetensors model.layers.0.mlp.up_proj x.npy
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	"tilec"
)

// layer is where a layer's tensors are.
type layer struct{ file, name string }

func (l layer) read(device *tilec.Device, parts ...string) (tilec.Args, error) {
	tensors := tilec.Args{}
	for _, part := range parts {
		tensor, err := device.FromFile(l.file, l.name+"."+part)
		if err != nil {
			return nil, err
		}
		tensors[part] = tensor
	}
	return tensors, nil
}

var formats = map[string]func(context.Context, layer, *tilec.Tensor) (*tilec.Tensor, error){"fp8": fp8Linear, "gptq": gptqLinear}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 5 || formats[os.Args[1]] == nil {
		log.Fatal("usage: checkpoint fp8|gptq MODEL.safetensors LAYER INPUT.npy")
	}
	device := must(tilec.Open(""))
	x := must(device.FromFile(os.Args[4], ""))
	y := must(formats[os.Args[1]](context.Background(), layer{os.Args[2], os.Args[3]}, x))
	values := must(y.Floats())
	fmt.Println(device.Info().Name, y, values[:min(len(values), y.Shape()[1])])
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
