package checkpoint_test

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
)

// This file writes layers as each project's own code packs them, and says what their weights are.

// folder is a checkpoint that is being made up.
type folder struct {
	random  *rand.Rand
	config  string // its quantization_config
	tensors []tensorfile.Tensor
}

type matrix func(row, column int) float64

func newFolder(config string) *folder {
	return &folder{random: rand.New(rand.NewPCG(1, 2)), config: config}
}

// draw returns a matrix whose elements are some of the values.
func (f *folder) draw(rows, columns int, values ...float64) matrix {
	all := make([]float64, rows*columns)
	for i := range all {
		all[i] = values[f.random.IntN(len(values))]
	}
	return func(row, column int) float64 { return all[row*columns+column] }
}

func (f *folder) codes(rows, columns int) matrix {
	return f.draw(rows, columns, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15)
}

func (f *folder) scales(rows, columns int) matrix { return f.draw(rows, columns, 0.125, 0.25, 0.5, 1) }

func (f *folder) small(rows, columns int) matrix {
	return f.draw(rows, columns, -3, -2, -1, 0, 1, 2, 3)
}

func (m matrix) transposed() matrix { return func(row, column int) float64 { return m(column, row) } }

func constant(value float64) matrix { return func(int, int) float64 { return value } }

// put adds a tensor. The matrix's columns are its last dimension.
func (f *folder) put(name string, t elem.Type, m matrix, shape ...int) {
	count, columns := 1, 1
	for _, extent := range shape {
		count, columns = count*extent, extent
	}
	var data []byte
	for i := range count {
		data = append(data, binary.LittleEndian.AppendUint64(nil, t.Encode(m(i/columns, i%columns)))[:t.Bits()/8]...)
	}
	f.tensors = append(f.tensors, tensorfile.Tensor{Name: name, Type: t, Shape: shape, Data: data})
}

// packed returns the words that hold each row's columns, from the lowest bits up, in an order within each word, less an offset.
func packed(m matrix, bits int, order []int, offset uint32) matrix {
	return func(row, word int) float64 {
		var all uint32
		for place, column := range order {
			all |= uint32(m(row, word*len(order)+column)) << (bits * place)
		}
		return float64(int32(all - offset))
	}
}

var inOrder, awqOrder = []int{0, 1, 2, 3, 4, 5, 6, 7}, []int{0, 2, 4, 6, 1, 3, 5, 7}

// save writes the tensors into two shards with an index.
func (f *folder) save(t *testing.T) string {
	dir, shards, files := filepath.Join(t.TempDir(), "modèle [1]"), [2][]tensorfile.Tensor{}, map[string]string{}
	require.NoError(t, os.Mkdir(dir, 0o777))
	nameOf := func(shard int) string { return fmt.Sprintf("model-%05d-of-00002.safetensors", shard+1) }
	for i, tensor := range f.tensors {
		shards[i%2], files[tensor.Name] = append(shards[i%2], tensor), nameOf(i%2)
	}
	for shard, tensors := range shards {
		require.NoError(t, tensorfile.Write(filepath.Join(dir, nameOf(shard)), tensors, nil))
	}
	index, err := json.Marshal(map[string]any{"weight_map": files})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "model.safetensors.index.json"), index, 0o666))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte("\uFEFF{\r\n\"quantization_config\": "+f.config+"}\r\n"), 0o666))
	return dir
}

// format is a way to store a layer of n rows of k.
type format struct {
	config string
	store  func(f *folder, name string, n, k int) (weights matrix)
	// largestInput is that of the type to which the layer's input is quantised, if it is.
	largestInput float64
}

const group, inputScale = 32, 1.0 / 64

func storeBytes(t elem.Type, part string, blockRows, blockDepth int, isStatic bool) func(*folder, string, int, int) matrix {
	return func(f *folder, name string, n, k int) matrix {
		rows, depth := min(blockRows, n), min(blockDepth, k)
		shape := []int{(n + rows - 1) / rows, (k + depth - 1) / depth}
		w, scale := f.small(n, k), f.scales(shape[0], shape[1])
		if blockRows == math.MaxInt {
			shape = nil
		}
		f.put(name+".weight", t, w, n, k)
		f.put(name+"."+part, elem.F32, scale, shape...)
		if isStatic {
			f.put(name+".input_scale", elem.F32, constant(inputScale), 1)
		}
		return func(row, column int) float64 { return w(row, column) * scale(row/rows, column/depth) }
	}
}

// groupsOf gives each column its group: in runs, or scattered as by the order of the activations.
func groupsOf(k int, isScattered bool) matrix {
	if isScattered {
		order := rand.New(rand.NewPCG(3, 4)).Perm(k)
		return func(_, column int) float64 { return float64(order[column] / group) }
	}
	return func(_, column int) float64 { return float64(column / group) }
}

func dequantized(w, zero, scale, groups matrix) matrix {
	return func(row, column int) float64 {
		own := int(groups(0, column))
		return (w(row, column) - zero(row, own)) * scale(row, own)
	}
}

func storeGPTQ(offset uint32, isScattered bool) func(*folder, string, int, int) matrix {
	return func(f *folder, name string, n, k int) matrix {
		w, zero, scale, groups := f.codes(n, k), f.codes(n, k/group), f.scales(n, k/group), groupsOf(k, isScattered)
		f.put(name+".qweight", elem.I32, packed(w, 4, inOrder, 0).transposed(), k/8, n)
		f.put(name+".qzeros", elem.I32, packed(zero.transposed(), 4, inOrder, offset), k/group, n/8)
		f.put(name+".scales", elem.F16, scale.transposed(), k/group, n)
		f.put(name+".g_idx", elem.I32, groups, k)
		return dequantized(w, zero, scale, groups)
	}
}

func storeAWQ(f *folder, name string, n, k int) matrix {
	w, zero, scale := f.codes(n, k), f.codes(n, k/group), f.scales(n, k/group)
	f.put(name+".qweight", elem.I32, packed(w.transposed(), 4, awqOrder, 0), k, n/8)
	f.put(name+".qzeros", elem.I32, packed(zero.transposed(), 4, awqOrder, 0), k/group, n/8)
	f.put(name+".scales", elem.F16, scale.transposed(), k/group, n)
	return dequantized(w, zero, scale, groupsOf(k, false))
}

func (f *folder) putShape(name string, n, k int) {
	f.put(name+".weight_shape", elem.I64, func(_, i int) float64 { return float64([]int{n, k}[i]) }, 2)
}

func storeW4A16(isAsymmetric bool) func(*folder, string, int, int) matrix {
	return func(f *folder, name string, n, k int) matrix {
		w, zero, scale, groups := f.codes(n, k), constant(8), f.scales(n, k/group), groupsOf(k, isAsymmetric)
		f.put(name+".weight_packed", elem.I32, packed(w, 4, inOrder, 0), n, k/8)
		f.put(name+".weight_scale", elem.BF16, scale, n, k/group)
		if f.putShape(name, n, k); isAsymmetric {
			zero = f.codes(n, k/group)
			f.put(name+".weight_zero_point", elem.I32, packed(zero.transposed(), 4, inOrder, 0).transposed(), n/8, k/group)
			f.put(name+".weight_g_idx", elem.I32, groups, k)
		}
		return dequantized(w, zero, scale, groups)
	}
}

func storeW8A16(f *folder, name string, n, k int) matrix {
	w, scale := f.draw(n, k, 0, 120, 128, 131, 255), f.draw(n, k/group, 1.0/32, 1.0/64)
	f.put(name+".weight_packed", elem.I32, packed(w, 8, inOrder[:4], 0), n, k/4)
	f.put(name+".weight_scale", elem.BF16, scale, n, k/group)
	f.putShape(name, n, k)
	return dequantized(w, constant(128), scale, groupsOf(k, false))
}

var halfFloats = [16]float64{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}

// storeNVFP4 stores a factor of 1/4 for the whole tensor, as a number that multiplies or divides.
func storeNVFP4(weight, global string, stored float64) func(*folder, string, int, int) matrix {
	return func(f *folder, name string, n, k int) matrix {
		w, scale := f.codes(n, k), f.draw(n, k/16, 0.75, 1, 1.25, 2)
		f.put(name+"."+weight, elem.U8, packed(w, 4, inOrder[:2], 0), n, k/2)
		f.put(name+".weight_scale", elem.F8E4M3, scale, n, k/16)
		f.put(name+"."+global, elem.F32, constant(stored))
		f.put(name+".input_scale", elem.F32, constant(3))
		return func(row, column int) float64 { return halfFloats[int(w(row, column))] * scale(row, column/16) / 4 }
	}
}

func storeMXFP4(asExperts bool) func(*folder, string, int, int) matrix {
	return func(f *folder, name string, n, k int) matrix {
		w, exponent := f.codes(n, k), f.draw(n, k/32, 124, 125, 127)
		if bytes := packed(w, 4, inOrder[:2], 0); asExperts {
			f.put(name+"_blocks", elem.U8, func(run, i int) float64 { return bytes(run/(k/32), run%(k/32)*16+i) }, 2, n/2, k/32, 16)
			f.put(name+"_scales", elem.U8, exponent, 2, n/2, k/32)
		} else {
			f.put(name+".weight_packed", elem.U8, bytes, n, k/2)
			f.put(name+".weight_scale", elem.U8, exponent, n, k/32)
		}
		return func(row, column int) float64 {
			return math.Ldexp(halfFloats[int(w(row, column))], int(exponent(row, column/32))-127)
		}
	}
}

func storePlain(f *folder, name string, n, k int) matrix {
	w := f.small(n, k)
	f.put(name+".weight", elem.BF16, w, n, k)
	return w
}

func compressed(weights, inputs string) string {
	return `{"quant_method": "compressed-tensors", "config_groups": {"group_0": {"weights": {` + weights + `}, "input_activations": ` + inputs + `}}}`
}

const whole = math.MaxInt

var formats = map[string]format{
	"plain":                 {"null", storePlain, 0},
	"left out by GPTQ":      {`{"quant_method": "gptq", "bits": 4}`, storePlain, 0},
	"fp8 by tensor":         {`{"quant_method": "fp8", "activation_scheme": "static"}`, storeBytes(elem.F8E4M3, "weight_scale", whole, whole, true), 448},
	"fp8 by channel":        {`{"quant_method": "fbgemm_fp8"}`, storeBytes(elem.F8E4M3, "weight_scale", 1, whole, false), 448},
	"fp8 by block":          {`{"quant_method": "fp8", "weight_block_size": [32, 64]}`, storeBytes(elem.F8E4M3, "weight_scale_inv", 32, 64, false), 448},
	"GPTQ 1":                {`{"quant_method": "gptq", "bits": 4, "group_size": 32}`, storeGPTQ(0x11111111, false), 0},
	"GPTQ 2 in act-order":   {`{"quant_method": "gptq", "bits": 4, "group_size": 32, "checkpoint_format": "gptq_v2"}`, storeGPTQ(0, true), 0},
	"AWQ":                   {`{"quant_method": "awq", "bits": 4, "group_size": 32, "version": "GEMM"}`, storeAWQ, 0},
	"W4A16":                 {compressed(`"num_bits": 4, "type": "int", "group_size": 32`, "null"), storeW4A16(false), 0},
	"W4A16 in act-order":    {compressed(`"num_bits": 4, "type": "int", "group_size": 32, "symmetric": false`, "null"), storeW4A16(true), 0},
	"W8A16":                 {compressed(`"num_bits": 8, "type": "int", "group_size": 32`, "null"), storeW8A16, 0},
	"W8A8":                  {compressed(`"num_bits": 8, "type": "int"`, `{"num_bits": 8, "type": "int", "dynamic": true}`), storeBytes(elem.I8, "weight_scale", 1, whole, false), 127},
	"W8A8 with fixed scale": {compressed(`"num_bits": 8, "type": "float"`, `{"num_bits": 8, "type": "float", "dynamic": false}`), storeBytes(elem.F8E4M3, "weight_scale", whole, whole, true), 448},
	"MXFP4 of gpt-oss":      {`{"quant_method": "mxfp4"}`, storeMXFP4(true), 0},
	"MXFP4":                 {compressed(`"num_bits": 4, "type": "float", "group_size": 32`, "null"), storeMXFP4(false), 0},
	"NVFP4":                 {compressed(`"num_bits": 4, "type": "float", "group_size": 16`, "null"), storeNVFP4("weight_packed", "weight_global_scale", 4), 0},
	"NVFP4 of modelopt":     {`{"quant_algo": "NVFP4"}`, storeNVFP4("weight", "weight_scale_2", 0.25), 0},
}
