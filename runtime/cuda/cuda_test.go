package cuda

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir/target"
	"tilec/runtime"
	"tilec/runtime/internal/driver"
	"tilec/runtime/internal/drivertest"
)

func TestFakeDriver(t *testing.T) {
	library := drivertest.Build(t, "cuda.h", os.Getenv("CUDA_HOME"), "/usr/local/cuda")
	api, err := load(library)
	require.NoError(t, err)
	drivertest.AssertBound(t, *api, *api.driver, api.driver.Versions)
	drivertest.Suite{
		Library: library, Open: api.open, Object: []byte(".entry add"), Overlaps: true, Shared: 227 << 10, RefusesDefaultStream: true,
		OldVersion: 12020, OldVersionError: "this is the driver of CUDA 12.2, and tilec needs driver 550",
	}.Run(t)

	infos, err := api.driver.Devices()
	require.NoError(t, err)
	assert.Equal(t, []runtime.Info{
		{Name: "cuda:0", Model: "Fake 0", Target: "sm_90a", Units: 132, Memory: 80 << 30},
		{Name: "cuda:1", Model: "Fake 1", Target: "sm_89", Units: 132, Memory: 80 << 30},
	}, infos)

	d, err := api.open(0)
	require.NoError(t, err)
	defer func() { assert.NoError(t, d.Close()) }()
	t.Run("assembler's log", func(t *testing.T) {
		_, err := d.Load([]byte("mov.b32 nonsense")[:7])
		assert.ErrorContains(t, err, "line 1: cannot parse 'mov.b32'")
		assert.NotContains(t, err.Error(), "tilec needs", "the driver is new enough")
	})
	t.Run("registers and scratch memory", func(t *testing.T) {
		module, err := d.Load([]byte(".entry add"))
		require.NoError(t, err)
		defer func() { assert.NoError(t, module.Close()) }()
		function, err := module.Function(runtime.Entry{Symbol: "add"})
		require.NoError(t, err)
		registers, scratchBytes, err := function.(interface{ Usage() (int, int, error) }).Usage()
		require.NoError(t, err)
		assert.Equal(t, []int{168, 72}, []int{registers, scratchBytes})
	})
	t.Run("clusters of more than 8 are asked for", func(t *testing.T) {
		prepare := func(index, cluster int) error {
			card, err := api.open(index)
			require.NoError(t, err)
			defer func() { assert.NoError(t, card.Close()) }()
			module, err := card.Load([]byte(".entry add"))
			require.NoError(t, err)
			defer func() { assert.NoError(t, module.Close()) }()
			_, err = module.Function(runtime.Entry{Symbol: "add", Cluster: cluster})
			return err
		}
		assert.NoError(t, prepare(0, 16))
		assert.NoError(t, prepare(1, 8))
		assert.ErrorContains(t, prepare(1, 16), "clusters of 16 workgroups are refused")
	})
	t.Run("tensor maps", func(t *testing.T) { testTensorMaps(t, d.(runtime.TensorMapEncoder)) })
}

func testTensorMaps(t *testing.T, encoder runtime.TensorMapEncoder) {
	unaligned := make([]byte, 1+runtime.TensorMapBytes)[1:]
	m := runtime.TensorMap{
		Address: 0x7f0000001000, Rank: 3,
		Extents: [5]int64{4096, 1 << 32, 3}, Strides: [4]int64{8192, 1 << 39}, Box: [5]int{16, 128, 1},
	}
	for _, c := range []struct {
		bytes, swizzle int
		want           string
	}{
		{1, 0, "u8 at 0x7f0000001000 swizzle 0"},
		{2, 32, "u16 at 0x7f0000001000 swizzle 32"},
		{4, 64, "u32 at 0x7f0000001000 swizzle 64"},
		{8, 128, "u64 at 0x7f0000001000 swizzle 128"},
	} {
		m.ElementBytes, m.Swizzle = c.bytes, c.swizzle
		require.NoError(t, encoder.EncodeTensorMap(unaligned, m))
		assert.Equal(t, c.want+", 16 of 4096, 128 of 4294967296 by 8192, 1 of 3 by 549755813888", driver.Text(unaligned))
	}

	image := runtime.TensorMap{
		Address: m.Address, ElementBytes: 2, Rank: 4, Swizzle: 128,
		Extents: [5]int64{128, 30, 20, 8}, Strides: [4]int64{256, 7680, 153600}, Box: [5]int{64, 192, 1, 1},
		Pixels: [3]struct{ Lower, Upper, Step int }{{-1, -2, 2}, {-3, 4, 1}},
	}
	require.NoError(t, encoder.EncodeTensorMap(unaligned, image))
	assert.Equal(t, "64 channels of 192 pixels, -1 to -2 past 30 in 2s by 256, -3 to 4 past 20 in 1s by 7680", driver.Text(unaligned))

	empty, odd, misaligned := m, m, m
	empty.Extents[1], odd.ElementBytes, misaligned.Address = 0, 3, 8
	require.NoError(t, encoder.EncodeTensorMap(unaligned, empty))
	assert.Equal(t, bytes.Repeat([]byte{0}, runtime.TensorMapBytes), unaligned)
	assert.ErrorContains(t, encoder.EncodeTensorMap(unaligned, odd), "ElementBytes:3")
	assert.ErrorContains(t, encoder.EncodeTensorMap(unaligned, misaligned), "cuTensorMapEncodeTiled")
	drivertest.RequireNoAllocation(t, func() error { return encoder.EncodeTensorMap(unaligned, m) })
}

func TestAbsentDriver(t *testing.T) {
	_, err := load(filepath.Join(t.TempDir(), "libcuda.so.1"))
	assert.ErrorContains(t, err, "NVIDIA's driver is not installed")
}

func TestTheLeastDriversFollowTheTargetsPTX(t *testing.T) {
	for name, ptx := range map[string]string{"sm_80": "+ptx80", "sm_86": "+ptx80", "sm_89": "+ptx84", "sm_90a": "+ptx84", "sm_120": "+ptx87"} {
		found, err := target.Lookup(name)
		require.NoError(t, err)
		assert.Contains(t, found.Features, ptx, "update needs, enoughVersion and the docs")
	}
}
