package checkpoint

import (
	"cmp"
	"errors"
	"io/fs"
	"strings"
)

// quantization is what the configurations of the several projects say of how tensors are stored.
type quantization struct {
	Method string `json:"quant_method"`
	Format string `json:"format"`

	// GPTQ and AWQ
	Bits             int    `json:"bits"`
	GroupSize        int    `json:"group_size"`
	CheckpointFormat string `json:"checkpoint_format"`
	IsMarlin         bool   `json:"is_marlin_format"`
	Version          any    `json:"version"` // AWQ's layout
	Overrides        any    `json:"dynamic"` // GPTQ's, which let layers differ

	// fp8
	Block       []int  `json:"weight_block_size"`
	Activations string `json:"activation_scheme"`

	// compressed-tensors
	Groups map[string]struct {
		Weights     *scheme `json:"weights"`
		Activations *scheme `json:"input_activations"`
	} `json:"config_groups"`
	Transforms map[string]any `json:"transform_config"`

	// TensorRT Model Optimizer
	Algorithm string `json:"quant_algo"`
}

// scheme is how compressed-tensors quantises some layers' weights or inputs.
type scheme struct {
	Bits      int    `json:"num_bits"`
	Type      string `json:"type"`
	Symmetric *bool  `json:"symmetric"`
	GroupSize int    `json:"group_size"`
	Block     []int  `json:"block_structure"`
	Dynamic   any    `json:"dynamic"`
}

func (s *scheme) isSymmetric() bool { return s.Symmetric == nil || *s.Symmetric }

// modelConfig is what config.json says of quantisation.
type modelConfig struct {
	Quantization *quantization `json:"quantization_config"`
	Compression  *quantization `json:"compression_config"`
}

// readQuantization looks in config.json, and then in the files where older releases of the tools put it.
func (c *Checkpoint) readQuantization(config modelConfig) (quantization, error) {
	if q := cmp.Or(config.Quantization, config.Compression); q != nil {
		if q.Method == "" && q.Algorithm != "" {
			q.Method = "modelopt"
		}
		q.Method = strings.ToLower(q.Method)
		return *q, nil
	}
	gptq := quantization{Method: "gptq"}
	if _, err := c.readJSON("quantize_config.json", &gptq); !errors.Is(err, fs.ErrNotExist) {
		return gptq, err
	}
	var awq struct {
		Bits      int `json:"w_bit"`
		GroupSize int `json:"q_group_size"`
		Version   any `json:"version"`
	}
	if _, err := c.readJSON("quant_config.json", &awq); !errors.Is(err, fs.ErrNotExist) {
		return quantization{Method: "awq", Bits: awq.Bits, GroupSize: awq.GroupSize, Version: awq.Version}, err
	}
	if _, err := c.readJSON("hf_quant_config.json", &struct{}{}); !errors.Is(err, fs.ErrNotExist) {
		return quantization{Method: "modelopt"}, err
	}
	return quantization{}, nil
}
