package main

import (
	"context"

	"tilec"
)

// fp8Linear runs a layer as DeepSeek-V3 stores it: weight is f8e4m3[N, K], and
// weight_scale_inv multiplies each block of 128 × 128. The input is quantised as it comes,
// with a scale for each 128 of a row.
func fp8Linear(ctx context.Context, l layer, x *tilec.Tensor) (*tilec.Tensor, error) {
	device := x.Device()
	stored, err := l.read(device, "weight", "weight_scale_inv")
	if err != nil {
		return nil, err
	}
	weight, scale := stored["weight"].(*tilec.Tensor), stored["weight_scale_inv"].(*tilec.Tensor)
	// gfx942 takes the weights as they are too, but has instructions only for its own encoding.
	if device.Info().F8 == tilec.F8E4M3FNUZ {
		if weight, scale, err = tilec.ToFNUZ(weight, scale); err != nil {
			return nil, err
		}
	}
	quantize, err := tilec.Load("quantize", tilec.Options{})
	if err != nil {
		return nil, err
	}
	gemm, err := tilec.Load("gemm_abquant", tilec.Options{Set: map[string]string{"GN": "128", "TC": x.Type().String()}})
	if err != nil {
		return nil, err
	}
	input, err := quantize.Run(ctx, device, tilec.Args{"x": x})
	if err != nil {
		return nil, err
	}
	out, err := gemm.Run(ctx, device, tilec.Args{"a": input["q"], "aq": input["scale"], "b": weight, "bq": scale})
	return out["c"], err
}
