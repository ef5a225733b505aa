package main

import (
	"flag"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
)

var models = flag.String("models", "testdata", "a folder that testdata/make_models.py has filled")

func openDevice(t testing.TB, name string) *tilec.Device {
	device, err := tilec.Open(name)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, device.Close()) })
	if name != "interp" {
		testenv.LLVM(t, device.Info().Target)
	}
	return device
}

func relativeError(got, want []float32) float64 {
	var miss, size float64
	for i, value := range want {
		miss, size = miss+math.Pow(float64(got[i]-value), 2), size+math.Pow(float64(value), 2)
	}
	return math.Sqrt(miss / size)
}

// followTransformers gives a model two prompts of different lengths, and then three more tokens of each. One sequence crosses into a new page.
func followTransformers(t *testing.T, device *tilec.Device, folder, family string) {
	const steps = 4
	expected := filepath.Join(*models, family+".safetensors")
	tokens, logits := must(device.FromFile(expected, "tokens")), must(device.FromFile(expected, "logits"))
	tolerance := 2 * float64(must(must(device.FromFile(expected, "f16_error")).Floats())[0])
	length, vocabulary := logits.Shape()[1], logits.Shape()[2]
	ids, want, ends := must(tilec.ToSlice[int32](tokens)), must(logits.Floats()), []int{length - steps, length + 4}
	next := [][]int32{ids[:ends[0]+1], ids[length : ends[1]+1]}

	m, err := loadModel(device, folder)
	require.NoError(t, err)
	b, err := newBatch(m, next, steps)
	require.NoError(t, err)
	for step := range steps {
		chosen, err := b.advance(t.Context(), next)
		require.NoError(t, err)
		for i, got := range slices.Collect(slices.Chunk(must(b.step.logits.Floats()), vocabulary)) {
			at := ends[i] + step
			assert.Less(t, relativeError(got, want[at*vocabulary:][:vocabulary]), tolerance, "sequence %d, step %d", i, step)
			assert.EqualValues(t, slices.Index(got, slices.Max(got)), chosen[i])
			next[i] = ids[at+1:][:1]
		}
	}
}

func TestLogitsMatchTransformers(t *testing.T) {
	for _, family := range []string{"llama", "qwen2", "qwen3_moe"} {
		t.Run(family, func(t *testing.T) {
			t.Parallel()
			followTransformers(t, openDevice(t, ""), filepath.Join(*models, family), family)
		})
	}
}

// asGPTQ stores a weight with a group for each column, in falling order. Each code is one above or below its zero point, so nothing is lost.
func asGPTQ(name string, w tensorfile.Tensor) []tensorfile.Tensor {
	rows, depth := w.Shape[0], w.Shape[1]
	codes, scales, groups := make([]byte, depth*rows/2), make([]byte, 0, 2*depth*rows), make([]byte, 4*depth)
	for k := range slices.Backward(make([]int, depth)) {
		groups[4*k], groups[4*k+1] = byte(depth-1-k), byte((depth-1-k)>>8)
		for n := range rows {
			value := w.Data[2*(n*depth+k):]
			codes[4*(k/8*rows+n)+k%8/2] |= (9 - value[1]>>7*2) << (k % 2 * 4)
			scales = append(scales, value[0], value[1]&0x7F)
		}
	}
	return []tensorfile.Tensor{
		{Name: name + "qweight", Type: elem.I32, Shape: []int{depth / 8, rows}, Data: codes},
		{Name: name + "qzeros", Type: elem.I32, Shape: []int{depth, rows / 8}, Data: slices.Repeat([]byte{0x77}, depth*rows/2)},
		{Name: name + "scales", Type: elem.F16, Shape: []int{depth, rows}, Data: scales},
		{Name: name + "g_idx", Type: elem.I32, Shape: []int{depth}, Data: groups},
	}
}

// copyModel writes the Llama model again, with a change to its configuration and to each projection.
func copyModel(t *testing.T, old, changed string, store func(name string, w tensorfile.Tensor) []tensorfile.Tensor) string {
	folder, file := t.TempDir(), must(tensorfile.Open(filepath.Join(*models, "llama", "model.safetensors")))
	defer func() { assert.NoError(t, file.Close()) }()
	var tensors []tensorfile.Tensor
	for _, entry := range file.Entries {
		if w := must(file.Read(entry.Name)); strings.Contains(w.Name, "_proj") && store != nil {
			tensors = append(tensors, store(strings.TrimSuffix(w.Name, "weight"), w)...)
		} else {
			tensors = append(tensors, w)
		}
	}
	config := strings.Replace(string(must(os.ReadFile(filepath.Join(*models, "llama", "config.json")))), old, changed, 1)
	require.NoError(t, os.WriteFile(filepath.Join(folder, "config.json"), []byte(config), 0o666))
	require.NoError(t, tensorfile.Write(filepath.Join(folder, "model.safetensors"), tensors, nil))
	return folder
}

func TestAQuantisedModelInActOrder(t *testing.T) {
	folder := copyModel(t, "{", `{"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 1},`, asGPTQ)
	followTransformers(t, openDevice(t, "interp"), folder, "llama")
}

func TestWhatCannotRunIsRefused(t *testing.T) {
	device := openDevice(t, "interp")
	for want, change := range map[string][2]string{
		`model_type is "gemma"`:  {`"llama"`, `"gemma"`},
		`rope_type is "yarn"`:    {`"llama3"`, `"yarn"`},
		"model.layers.2.input_l": {`"num_hidden_layers": 2`, `"num_hidden_layers": 3`},
	} {
		_, err := loadModel(device, copyModel(t, change[0], change[1], nil))
		assert.ErrorContains(t, err, want)
	}
	prompts := [][]int32{{1, 48}}
	_, err := must(newBatch(must(loadModel(device, filepath.Join(*models, "llama"))), prompts, 1)).advance(t.Context(), prompts)
	assert.ErrorContains(t, err, "token 48")
}
