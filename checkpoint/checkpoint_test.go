package checkpoint_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/checkpoint"
	"tilec/internal/testenv"
	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func open(t *testing.T, dir string) *checkpoint.Checkpoint {
	c, err := checkpoint.Open(dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func run(t *testing.T, deviceName string, layer *checkpoint.Layer, inputs func(*tilec.Device, tilec.Args)) []float32 {
	device := must(tilec.Open(deviceName))
	defer func() { assert.NoError(t, device.Close()) }()
	if deviceName != "interp" {
		testenv.LLVM(t, device.Info().Target)
	}
	args := must(layer.To(device))
	inputs(device, args)
	outputs, err := must(tilec.Load(layer.Kernel, tilec.Options{Set: layer.Set})).Run(t.Context(), device, args)
	require.NoError(t, err)
	return must(outputs["y"].Floats())
}

func onDevice(device *tilec.Device, t tilec.Type, m matrix, rows, columns int) *tilec.Tensor {
	values := make([]float32, rows*columns)
	for i := range values {
		values[i] = float32(m(i/columns, i%columns))
	}
	return must(device.FromFloats(t, values, rows, columns))
}

func dot(x, w matrix, m, n, depth int) (sum float64) {
	for k := range depth {
		sum += x(m, k) * w(n, k)
	}
	return sum
}

// Two layers are joined, of which the first ends within a block and only the second has a bias.
func TestEachFormatGivesItsProduct(t *testing.T) {
	const tokens, first, second, depth = 3, 40, 24, 128
	for name, format := range formats {
		for _, deviceName := range []string{"interp", ""} {
			t.Run(name+"/"+deviceName, func(t *testing.T) {
				t.Parallel()
				f := newFolder(format.config)
				weights, bias := []matrix{format.store(f, "q", first, depth), format.store(f, "k", second, depth)}, f.small(1, second)
				f.put("k.bias", elem.F32, bias, second)
				layer, err := open(t, f.save(t)).Layer(tilec.F16, "q", "k")
				require.NoError(t, err)
				assert.Equal(t, format.largestInput != 0, layer.Kernel == "linear_w8a8")

				small := f.small(tokens, depth)
				x := func(m, k int) float64 { // which quantises without loss
					if k%group == m {
						return map[float64]float64{448: largestOf(deviceName, layer), 127: 127}[format.largestInput] * inputScale
					}
					return 8 * small(m, k) * inputScale
				}
				got := run(t, deviceName, layer, func(device *tilec.Device, args tilec.Args) {
					sorted := x
					if layer.Order != nil {
						order := must(must(layer.Order.To(device)).Floats())
						sorted = func(m, k int) float64 { return x(m, int(order[k])) }
					}
					args["x"] = onDevice(device, tilec.F16, sorted, tokens, depth)
				})
				require.Len(t, got, tokens*(first+second))
				for i, value := range got {
					m, n := i/(first+second), i%(first+second)
					want := dot(x, weights[0], m, min(n, first-1), depth)
					if n >= first {
						want = dot(x, weights[1], m, n-first, depth) + bias(0, n-first)
					}
					require.InDelta(t, want, value, math.Abs(want)/1024, "row %d, column %d", m, n)
				}
			})
		}
	}
}

// largestOf is the largest fp8 value that a layer's input is scaled to: FNUZ ends at 240, and a fixed scale was made for 448.
func largestOf(deviceName string, layer *checkpoint.Layer) float64 {
	device := must(tilec.Open(deviceName))
	defer func() { _ = device.Close() }()
	if device.Info().F8 == tilec.F8E4M3FNUZ && layer.Arrays["x_scale"] == nil {
		return 240
	}
	return 448
}

func TestExpertsInEachFormat(t *testing.T) {
	const tokens, experts, width, inner = 3, 3, 96, 32
	for name, format := range formats {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFolder(format.config)
			var gate, up, down []matrix
			for e := range experts {
				own := fmt.Sprintf("mlp.experts.%d.", e)
				gate, up = append(gate, format.store(f, own+"w1", inner, width)), append(up, format.store(f, own+"w3", inner, width))
				down = append(down, format.store(f, own+"w2", width, inner))
			}
			layer, err := open(t, f.save(t)).Experts(tilec.F32, "mlp.experts", experts, "w1", "w3", "w2")
			if strings.Contains(name, "act-order") {
				require.ErrorContains(t, err, "mlp.experts.0.w1")
				return
			}
			require.NoError(t, err)
			layer.Set["TOP"] = "1"
			x := f.draw(tokens, width, -0.25, 0, 0.125)
			got := run(t, "interp", layer, func(device *tilec.Device, args tilec.Args) {
				args["x"] = onDevice(device, tilec.F32, x, tokens, width)
				args["logits"] = onDevice(device, tilec.F32, func(token, e int) float64 { return -math.Abs(float64(token - e)) }, tokens, experts)
			})
			hidden := func(token, n int) float64 {
				opening := dot(x, gate[token], token, n, width)
				return opening / (1 + math.Exp(-opening)) * dot(x, up[token], token, n, width)
			}
			require.Len(t, got, tokens*width)
			for i, value := range got {
				require.InDelta(t, dot(hidden, down[i/width], i/width, i%width, inner), value, 1e-2)
			}
		})
	}
}

func TestOlderConfigurationsAreFound(t *testing.T) {
	for file, c := range map[string]struct{ format, text string }{
		"quantize_config.json": {"GPTQ 1", `{"bits": 4, "group_size": 32}`},
		"quant_config.json":    {"AWQ", `{"w_bit": 4, "q_group_size": 32, "version": "GEMM"}`},
		"hf_quant_config.json": {"NVFP4 of modelopt", `{"quantization": {"quant_algo": "NVFP4"}}`},
	} {
		f := newFolder(formats[c.format].config)
		formats[c.format].store(f, "q", 8, 64)
		want := must(open(t, f.save(t)).Layer(tilec.F16, "q"))
		f.config = "null"
		dir := f.save(t)
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(c.text), 0o666))
		require.NoError(t, os.Remove(filepath.Join(dir, "model.safetensors.index.json")))
		assert.Equal(t, want, must(open(t, dir).Layer(tilec.F16, "q")), file)
	}
}

func TestAMistakeNamesItsTensor(t *testing.T) {
	replace := func(name string, t elem.Type, shape ...int) func(*folder) {
		return func(f *folder) {
			f.tensors = slices.DeleteFunc(f.tensors, func(tensor tensorfile.Tensor) bool { return tensor.Name == name })
			if t != elem.None {
				f.put(name, t, constant(0), shape...)
			}
		}
	}
	configure := func(config string) func(*folder) { return func(f *folder) { f.config = config } }
	for _, c := range []struct {
		format string
		spoil  func(*folder)
		want   []string
	}{
		{"GPTQ 1", replace("q.scales", elem.F16, 8, 2), []string{"q.scales", "f16[8, 2], and should be f16[2, 8]"}},
		{"GPTQ 1", replace("q.qzeros", elem.None), []string{"no tensor q.qzeros"}},
		{"GPTQ 1", replace("q.g_idx", elem.I32, 64), []string{"q.g_idx", "each of the 2 groups 32 columns"}},
		{"GPTQ 1", configure(`{"quant_method": "gptq", "bits": 3}`), []string{"q.qweight", "3 bits"}},
		{"GPTQ 1", configure(`{"quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin"}`), []string{"q.qweight", "marlin"}},
		{"GPTQ 1", configure(`{"quant_method": "hqq"}`), []string{"q.g_idx", "hqq"}},
		{"GPTQ 1", configure(formats["AWQ"].config), []string{"q.scales"}},
		{"AWQ", configure(`{"quant_method": "awq", "bits": 4, "version": "gemv"}`), []string{"q.qweight", "gemv"}},
		{"fp8 by block", configure("null"), []string{"q.weight ", "no quantization_config"}},
		{"fp8 by block", configure(`{"quant_method": "fp8", "weight_block_size": [0, 128]}`), []string{"q.weight_scale_inv", "two positive sizes"}},
		{"fp8 by channel", replace("q.weight_scale", elem.F32, 1, 8), []string{"q.weight_scale", "one number or 8"}},
		{"fp8 by tensor", replace("q.input_scale", elem.F32), []string{"q.input_scale", "positive"}},
		{"W4A16", replace("q.weight_packed", elem.I32, 8, 6), []string{"q.weight_packed", "neither 4 nor 8 bits"}},
		{"W4A16", configure(formats["W8A8"].config), []string{"q.weight_packed", "no group"}},
		{"W4A16", configure(`{"quant_method": "compressed-tensors", "transform_config": {"u": 1}}`), []string{"q.weight_packed", "rotations"}},
		{"NVFP4 of modelopt", replace("q.pre_quant_scale", elem.F16, 64), []string{"q.pre_quant_scale", "no part"}},
		{"MXFP4 of gpt-oss", replace("q_scales", elem.F32, 2, 4, 2), []string{"q_scales", "its type"}},
		{"plain", replace("q.bias", elem.F32, 7), []string{"q.bias", "f32[8]"}},
		{"plain", replace("k.weight", elem.BF16, 8, 32), []string{"k cannot be joined with q", "rows of 32"}},
		{"plain", replace("k.weight", elem.None), []string{"no layer k"}},
	} {
		f := newFolder(formats[c.format].config)
		formats[c.format].store(f, "q", 8, 64)
		formats[c.format].store(f, "k", 8, 64)
		c.spoil(f)
		_, err := open(t, f.save(t)).Layer(tilec.F16, "q", "k")
		for _, want := range c.want {
			assert.ErrorContains(t, err, want)
		}
	}
}

func TestABrokenFolderIsRefused(t *testing.T) {
	for file, c := range map[string]struct{ text, want string }{
		"config.json":                      {"{", "config.json: unexpected end"},
		"model-00002-of-00002.safetensors": {"version https://git-lfs.github.com/spec/v1", "model-00002-of-00002.safetensors"},
		"model.safetensors.index.json":     {`{"weight_map": {"lost": "model-00001-of-00002.safetensors"}}`, "lost is not in"},
	} {
		f := newFolder("null")
		storeAWQ(f, "q", 8, 64)
		dir := f.save(t)
		require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(c.text), 0o666))
		_, err := checkpoint.Open(dir)
		assert.ErrorContains(t, err, c.want)
	}
}
