// Package tests tries the whole product through its public API, on the interpreter, on the
// emulator with its checks on, and on any GPU. Expected values come from plain Go, or from files.
//
// TILEC_DEVICE narrows it to one device. On a GPU host without Go, run the binary of
// "go test -c ./tests" in the module's folder, with TILEC_DEVICE=cuda:0 or hip:0.
package tests

import (
	"flag"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
	"tilec/tests/internal/randprog"
)

// TestMain keeps the user's cache out of it, unless TILEC_CACHE names one.
func TestMain(m *testing.M) {
	randprog.ServeIfWorker()
	if os.Getenv("TILEC_CACHE") == "" {
		dir := must(os.MkdirTemp("", "tilec-tests-"))
		defer func() { _ = os.RemoveAll(dir) }()
		must(0, os.Setenv("TILEC_CACHE", dir))
	}
	m.Run()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// chosen is the only device to use, unless it is "".
var chosen = os.Getenv("TILEC_DEVICE")

// devices lists the chosen one, or else the interpreter, the default emulator and every GPU.
var devices = sync.OnceValue(func() (names []string) {
	if chosen != "" {
		return []string{chosen}
	}
	for _, info := range tilec.Devices() {
		if !info.Emulated || info.Name == "interp" || info.Name == emulator {
			names = append(names, info.Name)
		}
	}
	return names
})

var everyTarget = flag.Bool("every-target", false, "give the Radeons that share another's instructions all of each long list, not a quarter")

// isLeftToSiblings shares a long list out among the targets that differ from gfx1100 and gfx1201 in little but size.
func isLeftToSiblings(target string, item int) bool {
	siblings := []string{"gfx1101", "gfx1102", "gfx1151", "gfx1200"}
	turn := slices.Index(siblings, strings.TrimPrefix(target, "emu:"))
	return turn >= 0 && item%len(siblings) != turn && !*everyTarget && chosen == ""
}

// rig is a test on one device.
type rig struct {
	*testing.T
	device *tilec.Device
	random *rand.Rand
}

func open(t *testing.T, name string, options tilec.EmulatorOptions) rig {
	t.Helper()
	if chosen != "" && name != chosen {
		t.Skipf("this test is for %s, and TILEC_DEVICE is %s", name, chosen)
	}
	var device *tilec.Device
	var err error
	if target, isEmulator := strings.CutPrefix(name, "emu:"); isEmulator {
		device, err = tilec.OpenEmulator(target, options)
	} else {
		device, err = tilec.Open(name)
	}
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, device.Close()) })
	if name != "interp" {
		testenv.LLVM(t, device.Info().Target)
	}
	return rig{t, device, rand.New(rand.NewPCG(1, 2))}
}

const emulator = "emu:gfx942"

// onEach runs a test on each of the devices.
func onEach(t *testing.T, test func(rig)) {
	t.Parallel()
	for _, name := range devices() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(open(t, name, tilec.EmulatorOptions{Check: true}))
		})
	}
}

// onCompiled is onEach without the interpreter, to which schedules mean nothing.
func onCompiled(t *testing.T, test func(rig)) {
	onEach(t, func(r rig) {
		if r.device.Info().Name != "interp" {
			test(r)
		}
	})
}

// each runs a subtest beside the others, on the same device.
func (r rig) each(name string, test func(rig)) {
	r.Run(name, func(t *testing.T) {
		t.Parallel()
		test(rig{t, r.device, rand.New(rand.NewPCG(1, 2))})
	})
}

// ok returns a function that fails the test on an error, and else passes the value on.
func ok[T any](value T, err error) func(rig) T {
	return func(r rig) T {
		r.Helper()
		require.NoError(r, err)
		return value
	}
}

func settings(words string) map[string]string {
	set := map[string]string{}
	for word := range strings.FieldsSeq(words) {
		name, value, _ := strings.Cut(word, "=")
		set[name] = value
	}
	return set
}

func (r rig) load(name, set string) *tilec.Kernel {
	r.Helper()
	return ok(tilec.Load(name, tilec.Options{Set: settings(set)}))(r)
}

func (r rig) run(k *tilec.Kernel, args tilec.Args) map[string]*tilec.Tensor {
	r.Helper()
	return ok(k.Run(r.Context(), r.device, args))(r)
}

func (r rig) floats(t *tilec.Tensor) []float32 {
	r.Helper()
	return ok(t.Floats())(r)
}

func count(shape []int) int {
	n := 1
	for _, extent := range shape {
		n *= extent
	}
	return n
}

func (r rig) tensor(t tilec.Type, draw func() float32, shape ...int) *tilec.Tensor {
	r.Helper()
	values := make([]float32, count(shape))
	for i := range values {
		values[i] = draw()
	}
	return ok(r.device.FromFloats(t, values, shape...))(r)
}

// small draws integers that every type holds and that every device sums exactly.
func (r rig) small() float32 { return float32(r.random.IntN(7) - 3) }

// scale draws powers of two, which keep such sums exact.
func (r rig) scale() float32 { return float32(math.Ldexp(1, r.random.IntN(4)-2)) }

func (r rig) normal() float32 { return float32(r.random.NormFloat64()) }

func nan() float32 { return float32(math.NaN()) }

// place copies a tensor into a buffer that is full of NaN, and ends with its last element.
func (r rig) place(t *tilec.Tensor, offset int, strides ...int) (view, buffer *tilec.Tensor) {
	r.Helper()
	reach := offset + 1
	for dim, extent := range t.Shape() {
		reach += (extent - 1) * strides[dim]
	}
	buffer = r.tensor(t.Type(), nan, reach)
	view = ok(buffer.View(offset, t.Shape(), strides))(r)
	require.NoError(r, view.SetFloats(r.floats(t)))
	return view, buffer
}

// product returns A × Bᵀ, with each term times weight(m, n, k) unless that is nil.
func (r rig) product(a, b *tilec.Tensor, weight func(m, n, k int) float64) []float64 {
	r.Helper()
	rows, columns, depth := a.Shape()[0], b.Shape()[0], a.Shape()[1]
	x, y, c := r.floats(a), r.floats(b), make([]float64, rows*columns)
	for m := range rows {
		for n := range columns {
			for k := range depth {
				term := float64(x[m*depth+k]) * float64(y[n*depth+k])
				if weight != nil {
					term *= weight(m, n, k)
				}
				c[m*columns+n] += term
			}
		}
	}
	return c
}

// equals compares with values that are rounded once to the tensor's type.
func (r rig) equals(got *tilec.Tensor, want []float64) {
	r.Helper()
	rounded := make([]float64, len(want))
	for i, value := range want {
		rounded[i] = got.Type().Decode(got.Type().Encode(value))
	}
	r.near(got, rounded, 0, 0)
}

func (r rig) near(got *tilec.Tensor, want []float64, relative, absolute float64) {
	r.Helper()
	values := r.floats(got)
	require.Len(r, values, len(want))
	wrong, first := 0, 0
	for i, w := range want {
		g := float64(values[i])
		if g == w || math.IsNaN(g) && math.IsNaN(w) || math.Abs(g-w) <= absolute+relative*math.Abs(w) {
			continue
		}
		if wrong++; wrong == 1 {
			first = i
		}
	}
	if wrong > 0 {
		r.Fatalf("%s: %d elements are wrong; the first is at %d: %g, want %g", got, wrong, first, values[first], want[first])
	}
}

// multiplies checks one launch of a plain GEMM, into an output that is full of NaN.
func (r rig) multiplies(k *tilec.Kernel, a, b *tilec.Tensor) {
	r.Helper()
	c := r.tensor(tilec.F32, nan, a.Shape()[0], b.Shape()[0])
	r.run(k, tilec.Args{"a": a, "b": b, "c": c})
	r.equals(c, r.product(a, b, nil))
}

func (r rig) vector(t tilec.Type, values ...float32) *tilec.Tensor {
	r.Helper()
	return ok(r.device.FromFloats(t, values, len(values)))(r)
}
