package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math"
	"slices"

	"tilec"
)

// config is what matters of config.json. Version 5 of transformers renamed some fields, and both names are read.
type config struct {
	Family     string  `json:"model_type"`
	Layers     int     `json:"num_hidden_layers"`
	Hidden     int     `json:"hidden_size"`
	Heads      int     `json:"num_attention_heads"`
	KeyHeads   int     `json:"num_key_value_heads"`
	HeadWidth  int     `json:"head_dim"`
	Vocabulary int     `json:"vocab_size"`
	Epsilon    float64 `json:"rms_norm_eps"`
	Activation string  `json:"hidden_act"`
	HasWindow  bool    `json:"use_sliding_window"`
	IsTied     bool    `json:"tie_word_embeddings"`
	End        any     `json:"eos_token_id"` // one, or a list

	Chosen       int  `json:"num_experts_per_tok"`
	Renormalizes bool `json:"norm_topk_prob"`

	Type    string  `json:"dtype"`
	OldType string  `json:"torch_dtype"`
	Rope    rope    `json:"rope_parameters"`
	OldRope rope    `json:"rope_scaling"`
	Theta   float64 `json:"rope_theta"`
}

type rope struct {
	Kind     string  `json:"rope_type"`
	OldKind  string  `json:"type"`
	Theta    float64 `json:"rope_theta"`
	Factor   float64 `json:"factor"`
	Low      float64 `json:"low_freq_factor"`
	High     float64 `json:"high_freq_factor"`
	Original float64 `json:"original_max_position_embeddings"`
}

func parseConfig(text []byte) (c config, err error) {
	if err := json.Unmarshal(text, &c); err != nil {
		return c, err
	}
	c.KeyHeads, c.HeadWidth = cmp.Or(c.KeyHeads, c.Heads), cmp.Or(c.HeadWidth, c.Hidden/max(c.Heads, 1))
	c.Rope = cmp.Or(c.Rope, c.OldRope)
	c.Rope.Kind, c.Rope.Theta = cmp.Or(c.Rope.Kind, c.Rope.OldKind, "default"), cmp.Or(c.Rope.Theta, c.Theta, 10000)
	switch {
	case !slices.Contains([]string{"llama", "qwen2", "qwen3", "qwen3_moe"}, c.Family):
		err = fmt.Errorf("model_type is %q, not llama, qwen2, qwen3 or qwen3_moe", c.Family)
	case min(c.Layers, c.Hidden, c.Heads, c.KeyHeads, c.HeadWidth, c.Vocabulary) < 1:
		err = fmt.Errorf("it lacks one of the model's sizes: %+v", c)
	case !slices.Contains([]string{"default", "linear", "llama3"}, c.Rope.Kind):
		err = fmt.Errorf("rope_type is %q, not default, linear or llama3", c.Rope.Kind)
	case cmp.Or(c.Activation, "silu") != "silu" || c.HasWindow || c.Chosen > 0 && !c.Renormalizes:
		err = fmt.Errorf("this program needs hidden_act silu, no use_sliding_window, and with experts norm_topk_prob")
	}
	return c, err
}

func (c *config) elementType() tilec.Type {
	if cmp.Or(c.Type, c.OldType) == "float16" {
		return tilec.F16
	}
	return tilec.BF16
}

func (c *config) isEnd(token int32) bool {
	ends, _ := c.End.([]any)
	return c.End == any(float64(token)) || slices.Contains(ends, any(float64(token)))
}

// frequency is the angle by which one position turns a head's ith pair.
func (c *config) frequency(i int) float64 {
	r := c.Rope
	frequency, kept := math.Pow(r.Theta, -2*float64(i)/float64(c.HeadWidth)), 0.0
	switch r.Kind {
	case "default":
		return frequency
	case "llama3": // slows only the pairs that make few turns within the original context
		turns := r.Original * frequency / (2 * math.Pi)
		kept = min(max((turns-r.Low)/(r.High-r.Low), 0), 1)
	}
	return frequency * (kept + (1-kept)/r.Factor)
}
