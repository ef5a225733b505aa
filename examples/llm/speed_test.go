package main

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tilec"
	"tilec/checkpoint"
	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
)

const llama3Config = `"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8,
	"vocab_size": 128256, "rms_norm_eps": 1e-5, "rope_theta": 500000, "tie_word_embeddings": true`

// random repeats a long run of random elements, whose length divides no row's.
func random(name string, t elem.Type, draw func() float64, shape ...int) tensorfile.Tensor {
	var run []byte
	for range 1_000_003 {
		for bits, i := t.Encode(draw()), 0; i < t.Bits(); i += 8 {
			run = append(run, byte(bits>>i))
		}
	}
	size := t.Bits() / 8
	for _, extent := range shape {
		size *= extent
	}
	return tensorfile.Tensor{Name: name, Type: t, Shape: shape, Data: slices.Repeat(run, size/len(run)+1)[:size]}
}

func normal(mean, spread float64) func() float64 {
	return func() float64 { return mean + spread*rand.NormFloat64() }
}

// llama3 makes a model of Llama 3 8B's shape, whose 32 layers are each a copy of one that is random.
func llama3(b *testing.B, device *tilec.Device, inInt4 bool) *model {
	const layers, hidden, inner, prefix = 32, 4096, 14336, "model.layers.0."
	tensors := []tensorfile.Tensor{random("model.embed_tokens.weight", elem.BF16, normal(0, 0.02), 128256, hidden)}
	for _, name := range []string{"model.norm", prefix + "input_layernorm", prefix + "post_attention_layernorm"} {
		tensors = append(tensors, random(name+".weight", elem.BF16, normal(1, 0.2), hidden))
	}
	for name, shape := range map[string][2]int{
		"self_attn.q_proj": {hidden, hidden}, "self_attn.k_proj": {1024, hidden}, "self_attn.v_proj": {1024, hidden}, "self_attn.o_proj": {hidden, hidden},
		"mlp.gate_proj": {inner, hidden}, "mlp.up_proj": {inner, hidden}, "mlp.down_proj": {hidden, inner},
	} {
		rows, depth, spread := shape[0], shape[1], 1/math.Sqrt(float64(shape[1]))
		if word := func() float64 { return float64(int32(rand.Uint32())) }; inInt4 {
			tensors = append(tensors, random(prefix+name+".qweight", elem.I32, word, depth/8, rows),
				random(prefix+name+".qzeros", elem.I32, word, depth/128, rows/8), random(prefix+name+".scales", elem.F16, normal(spread/6, spread/30), depth/128, rows))
		} else {
			tensors = append(tensors, random(prefix+name+".weight", elem.BF16, normal(0, spread), rows, depth))
		}
	}
	folder, config := b.TempDir(), `{"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128}, `+llama3Config+"}"
	require.NoError(b, os.WriteFile(filepath.Join(folder, "config.json"), []byte(config), 0o666))
	require.NoError(b, tensorfile.Write(filepath.Join(folder, "model.safetensors"), tensors, nil))

	m, stored := must(loadModel(device, folder)), must(checkpoint.Open(folder))
	m.layers = slices.Repeat(m.layers, layers)
	var loading errgroup.Group
	loading.SetLimit(16)
	for i := 1; i < layers; i++ {
		loading.Go(func() error { return (&loader{model: m, stored: stored, prefix: prefix}).loadLayer(&m.layers[i]) })
	}
	require.NoError(b, loading.Wait())
	require.NoError(b, stored.Close())
	return m
}

// burst times a step's graph by the method of bench/README.md.
func burst(b *testing.B, run *batch) time.Duration {
	start, end := must(run.device.NewEvent()), must(run.device.NewEvent())
	var times []time.Duration
	time.Sleep(100 * time.Millisecond)
	for range 11 {
		time.Sleep(25 * time.Millisecond)
		for _, event := range []*tilec.Event{start, end} {
			require.NoError(b, run.step.graph.Launch(b.Context(), run.stream))
			require.NoError(b, run.stream.Record(event))
		}
		require.NoError(b, run.stream.Synchronize())
		times = append(times, must(end.Since(start)))
	}
	slices.Sort(times)
	return times[len(times)/2]
}

// The cases are those of bench/operators/model.py. Run it with -benchtime 1x, on a GPU with 40 GiB.
func BenchmarkLlama3(b *testing.B) {
	device := openDevice(b, "")
	if device.Info().Emulated {
		b.Skip("this needs a GPU")
	}
	for _, weights := range []string{"bf16", "int4"} {
		b.Run(weights, func(b *testing.B) {
			m := llama3(b, device, weights == "int4")
			for _, c := range []struct {
				name                  string
				sequences, prompt, on int
			}{{"decode_b1", 1, 1023, 1}, {"decode_b32", 32, 1023, 1}, {"prefill_2k", 1, 2048, 0}} {
				b.Run(c.name, func(b *testing.B) {
					tokens := make([][]int32, c.sequences)
					for i := range c.sequences * c.prompt {
						tokens[i%c.sequences] = append(tokens[i%c.sequences], rand.Int32N(int32(m.Vocabulary)))
					}
					run, count := must(newBatch(m, tokens, c.on)), 0
					for range 1 + c.on {
						count = len(slices.Concat(tokens...))
						for i, token := range must(run.advance(b.Context(), tokens)) {
							require.GreaterOrEqual(b, token, int32(0), "the logits are NaN")
							tokens[i] = []int32{token}
						}
					}
					took := burst(b, run)
					b.ReportMetric(0, "ns/op")
					b.ReportMetric(took.Seconds()*1e3, "ms/step")
					b.ReportMetric(float64(count)/took.Seconds(), "tokens/s")
				})
			}
		})
	}
}
