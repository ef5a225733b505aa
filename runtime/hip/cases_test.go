//go:build linux

package hip_test

import (
	"cmp"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
	"tilec/runtime/hip"
	"tilec/runtime/tensorfile"
)

func TestCasesRunThroughHIP(t *testing.T) {
	t.Setenv("TILEC_CACHE", cmp.Or(os.Getenv("TILEC_CACHE"), t.TempDir()))
	paths, err := filepath.Glob(filepath.Join(testenv.Cases(t), "*.safetensors"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	backend := backWithEmulator(t, hip.UseFake(t))
	device, err := tilec.Open("hip:0")
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, device.Close())
		require.Positive(t, backend.launches)
	})
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			runCase(t, device, path)
		})
	}
}

func runCase(t *testing.T, device *tilec.Device, path string) {
	file, err := tensorfile.Open(path)
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	floats := func(tensor *tilec.Tensor) []float32 {
		values, err := tensor.Floats()
		require.NoError(t, err)
		return values
	}
	set, args, wanted := map[string]string{}, tilec.Args{}, map[string][]float32{}
	for word := range strings.FieldsSeq(file.Metadata["set"]) {
		name, value, _ := strings.Cut(word, "=")
		set[name] = value
	}
	for _, entry := range file.Entries {
		stored, err := file.Read(entry.Name)
		require.NoError(t, err)
		tensor, err := device.FromBytes(tilec.Type(stored.Type), stored.Data, stored.Shape...)
		require.NoError(t, err)
		if name, isResult := strings.CutPrefix(entry.Name, "want."); isResult {
			wanted[name] = floats(tensor)
		} else if args[name] = tensor; len(stored.Shape) == 0 {
			args[name] = floats(tensor)[0]
		}
	}
	k, err := tilec.Load(file.Metadata["kernel"], tilec.Options{Set: set})
	require.NoError(t, err)
	outputs, err := k.Run(t.Context(), device, args)
	require.NoError(t, err)

	var tolerance [2]float64
	for i, key := range []string{"rtol", "atol"} {
		tolerance[i], err = strconv.ParseFloat(file.Metadata[key], 64)
		require.NoError(t, err)
	}
	require.Len(t, outputs, len(wanted))
	for name, want := range wanted {
		got := floats(outputs[name])
		require.Len(t, got, len(want))
		for i := range want {
			g, w := float64(got[i]), float64(want[i])
			near := tolerance[0] > 0 && math.Abs(g-w) <= tolerance[1]+tolerance[0]*math.Abs(w)
			if same := g == w || math.IsNaN(g) && math.IsNaN(w); !same && !near {
				t.Fatalf("%s[%d] is %g, not %g", name, i, g, w)
			}
		}
	}
}
