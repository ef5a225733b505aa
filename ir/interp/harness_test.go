package interp_test

import (
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/interp"
	"tilec/ir/target"
	"tilec/stdlib"
)

type (
	sizes  = map[string]int64
	params = map[string]string
)

// trial is a kernel with packed tensors, all zero at first.
type trial struct {
	testing.TB
	kernel *ir.Kernel
	interp.Launch
	random *rand.Rand
}

// newTrial takes a kernel's source or its name in the stdlib.
func newTrial(t testing.TB, source string, p params, s sizes) *trial {
	t.Helper()
	text, ok := stdlib.Source(source)
	if !ok {
		text = []byte(source)
	}
	file, err := dsl.Parse("test.tile", text)
	require.NoError(t, err)
	gfx942, err := target.Lookup("gfx942")
	require.NoError(t, err)
	kernel, err := file.Kernels[0].Instantiate(p, gfx942)
	require.NoError(t, err)
	launch := interp.Launch{Sizes: s, Scalars: map[string]uint64{}, Tensors: map[string]interp.Tensor{}}
	tr := &trial{t, kernel, launch, rand.New(rand.NewPCG(1, 2))}
	for _, arg := range kernel.Args {
		if !arg.IsScalar() {
			tr.Tensors[arg.Name] = interp.Tensor{Data: make([]byte, (tr.count(arg.Name)*arg.Type.Bits()+7)/8)}
		}
	}
	return tr
}

func (t *trial) count(name string) int {
	count := 1
	for _, dim := range t.kernel.Arg(name).Shape {
		extent, _ := dim.Eval(t.Sizes)
		count *= int(extent)
	}
	return count
}

func encode(typ elem.Type, values []float64) (data []byte) {
	for i, x := range values {
		if typ.Bits() == 4 && i%2 == 1 {
			data[i/2] |= byte(typ.Encode(x) << 4)
		} else {
			data = binary.LittleEndian.AppendUint64(data, typ.Encode(x))[:len(data)+max(1, typ.Bits()/8)]
		}
	}
	return data
}

func decode(typ elem.Type, data []byte) (values []float64) {
	for chunk := range slices.Chunk(data, max(1, typ.Bits()/8)) {
		var word [8]byte
		copy(word[:], chunk)
		if bits := binary.LittleEndian.Uint64(word[:]); typ.Bits() == 4 {
			values = append(values, typ.Decode(bits&0xF), typ.Decode(bits>>4))
		} else {
			values = append(values, typ.Decode(bits))
		}
	}
	return values
}

func (t *trial) set(name string, values ...float64) []float64 {
	t.Tensors[name] = interp.Tensor{Data: encode(t.kernel.Arg(name).Type, values)}
	return t.get(name)
}

func (t *trial) get(name string) []float64 {
	return decode(t.kernel.Arg(name).Type, t.Tensors[name].Data)[:t.count(name)]
}

// fill sets a tensor at random and returns its values as its type rounded them.
func (t *trial) fill(name string, low, high float64) []float64 {
	values := make([]float64, t.count(name))
	for i := range values {
		values[i] = low + (high-low)*t.random.Float64()
	}
	return t.set(name, values...)
}

func (t *trial) run() {
	t.Helper()
	require.NoError(t, interp.Run(t.Context(), t.kernel, t.Launch, interp.Options{Workers: 3}))
}

// verify judges the given values as the kernel's one output.
func (t *trial) verify(values []float64, accuracy interp.Accuracy) *interp.Report {
	t.Helper()
	output := t.kernel.Args[len(t.kernel.Args)-1]
	got := map[string][]byte{output.Name: encode(output.Type, values)}
	report, err := interp.Verify(t.Context(), t.kernel, t.Launch, got, accuracy, interp.Options{})
	require.NoError(t, err)
	return report
}

// matrix returns f of each row and column, row-major.
func matrix(rows, columns int, f func(row, column int) float64) []float64 {
	values := make([]float64, rows*columns)
	for i := range values {
		values[i] = f(i/columns, i%columns)
	}
	return values
}

func sum(count int, term func(int) float64) (total float64) {
	for i := range count {
		total += term(i)
	}
	return total
}

func f32(x float64) float64 { return float64(float32(x)) }
