package dsl_test

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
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
	params = map[string]string
	sizes  = map[string]int64
)

var (
	gfx942, _ = target.Lookup("gfx942")
	sm90a, _  = target.Lookup("sm_90a")
)

func importLibrary(_, path string) (dsl.Source, error) {
	src, ok := stdlib.Library(path)
	if !ok {
		src, ok = stdlib.Source(path)
	}
	if !ok {
		return dsl.Source{}, os.ErrNotExist
	}
	return dsl.Source{Name: path, Text: src}, nil
}

func parse(t testing.TB, src string) *dsl.Kernel {
	t.Helper()
	file, err := dsl.ParseWithImports("test.tile", []byte(src), importLibrary)
	require.NoError(t, err)
	kernel, err := file.Kernel("")
	require.NoError(t, err)
	return kernel
}

func instantiate(t testing.TB, src string, p params) *ir.Kernel {
	t.Helper()
	kernel, err := parse(t, src).Instantiate(p, gfx942)
	require.NoError(t, err)
	return kernel
}

func readFile(t testing.TB, path string) string {
	t.Helper()
	src, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(src)
}

// shippedSources returns the .tile files of the stdlib and the examples, by path.
func shippedSources(t testing.TB) map[string]string {
	sources := map[string]string{}
	for _, pattern := range []string{"../stdlib/*.tile", "../stdlib/lib/*.tile", "../examples/*.tile"} {
		paths, err := filepath.Glob(pattern)
		require.NoError(t, err)
		require.NotEmpty(t, paths)
		for _, path := range paths {
			sources[path] = readFile(t, path)
		}
	}
	return sources
}

// trial runs a kernel on the interpreter, with packed tensors of 8 bits or more.
type trial struct {
	testing.TB
	interp.Launch
	kernel *ir.Kernel
	random *rand.Rand
}

func newTrial(t testing.TB, src string, p params, s sizes) *trial {
	t.Helper()
	launch := interp.Launch{Sizes: s, Scalars: map[string]uint64{}, Tensors: map[string]interp.Tensor{}}
	tr := &trial{t, launch, instantiate(t, src, p), rand.New(rand.NewPCG(1, 2))}
	for _, arg := range tr.kernel.Args {
		if !arg.IsScalar() {
			tr.fill(arg.Name, 0)
		}
	}
	return tr
}

// fill sets a tensor at random within ±limit, and returns it as its type rounded it.
func (t *trial) fill(name string, limit float64) []float64 {
	count := int64(1)
	for _, dim := range t.kernel.Arg(name).Shape {
		extent, _ := dim.Eval(t.Sizes)
		count *= extent
	}
	values := make([]float64, count)
	for i := range values {
		values[i] = limit * (2*t.random.Float64() - 1)
	}
	return t.set(name, values...)
}

func (t *trial) set(name string, values ...float64) []float64 {
	typ := t.kernel.Arg(name).Type
	var data []byte
	for _, x := range values {
		data = binary.LittleEndian.AppendUint64(data, typ.Encode(x))[:len(data)+typ.Bits()/8]
	}
	t.Tensors[name] = interp.Tensor{Data: data}
	return t.get(name)
}

func (t *trial) get(name string) (values []float64) {
	typ := t.kernel.Arg(name).Type
	for chunk := range slices.Chunk(t.Tensors[name].Data, typ.Bits()/8) {
		var word [8]byte
		copy(word[:], chunk)
		values = append(values, typ.Decode(binary.LittleEndian.Uint64(word[:])))
	}
	return values
}

func (t *trial) run() *trial {
	t.Helper()
	require.NoError(t, interp.Run(t.Context(), t.kernel, t.Launch, interp.Options{}))
	return t
}

func rounded(typ elem.Type, x float64) float64 { return typ.Decode(typ.Encode(x)) }

func dot(x, y []float64) (total float64) {
	for i := range x {
		total += x[i] * y[i]
	}
	return total
}

func rows(values []float64, length int) [][]float64 {
	return slices.Collect(slices.Chunk(values, length))
}
