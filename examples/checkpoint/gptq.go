package main

import (
	"context"
	_ "embed"

	"tilec"
)

//go:embed gptq.tile
var gptqSource []byte

// gptqLinear runs a 4-bit GPTQ layer without repacking it. The kernel's arguments are named
// as the checkpoint's tensors are.
func gptqLinear(ctx context.Context, l layer, x *tilec.Tensor) (*tilec.Tensor, error) {
	args, err := l.read(x.Device(), "qweight", "qzeros", "scales", "g_idx")
	if err != nil {
		return nil, err
	}
	kernel, err := tilec.Parse("gptq.tile", gptqSource, tilec.Options{})
	if err != nil {
		return nil, err
	}
	args["x"] = x
	out, err := kernel.Run(ctx, x.Device(), args)
	return out["y"], err
}
