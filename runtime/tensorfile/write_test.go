package tensorfile

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/ir/elem"
)

func written(t *testing.T, name string, metadata map[string]string, tensors ...Tensor) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, Write(path, tensors, metadata))
	return path
}

func contents(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestWrittenBytes(t *testing.T) {
	vector, scalar := Tensor{"v", elem.I8, []int{3}, nil, []byte("abc")}, Tensor{"s", elem.F32, nil, nil, []byte("wxyz")}
	assert.Equal(t,
		"\x93NUMPY\x01\x00\x76\x00{'descr': '|i1', 'fortran_order': False, 'shape': (3,), }"+strings.Repeat(" ", 60)+"\nabc",
		contents(t, written(t, "x.npy", nil, vector)))
	assert.Equal(t,
		safetensors(`{"__metadata__":{"k":"1"},"s":{"dtype":"F32","shape":[],"data_offsets":[0,4]},`+
			`"v":{"dtype":"I8","shape":[3],"data_offsets":[4,7]}}      `, "wxyzabc"),
		contents(t, written(t, "x.safetensors", map[string]string{"k": "1"}, vector, scalar)))
}

func TestEveryTypeComesBack(t *testing.T) {
	for extension := range formats {
		for _, typ := range elem.All() {
			want := Tensor{"x", typ, []int{3, 2}, []int{2, 1}, []byte(strings.Repeat("0123456789", 5)[:6*typ.Bits()/8])}
			if err := Check("x"+extension, []Tensor{want}); err != nil {
				assert.ErrorContains(t, err, "NumPy has no type for x, which is "+typ.String())
				assert.NotEqual(t, ".safetensors", extension)
				continue
			}
			got, err := open(t, written(t, "x"+extension, nil, want)).Read("x")
			require.NoError(t, err)
			if typ.Bits() == 4 && (typ != elem.F4E2M1 || extension != ".safetensors") {
				want.Type, want.Shape, want.Strides = elem.U8, []int{3, 1}, []int{1, 1}
			}
			assert.Equal(t, want, got, extension)
		}
	}
}

func TestStridesAreFlattened(t *testing.T) {
	for _, c := range []struct {
		tensor Tensor
		shape  []int
		data   string
	}{
		{Tensor{"x", elem.F16, []int{2, 2}, []int{1, 3}, []byte("aabb..ccdd")}, []int{2, 2}, "aaccbbdd"},
		{Tensor{"x", elem.U8, []int{3}, []int{0}, []byte("ab")}, []int{3}, "aaa"},
		{Tensor{"x", elem.U8, []int{0, 3}, []int{9, 2}, nil}, []int{0, 3}, ""},
		{Tensor{"x", elem.I4, []int{2, 3}, nil, []byte{0x21, 0x43, 0x65}}, []int{2, 2}, "\x21\x03\x54\x06"},
		{Tensor{"x", elem.F4E2M1, []int{3, 1}, []int{2, 1}, []byte{0x21, 0x43, 0x65}}, []int{3, 1}, "\x01\x03\x05"},
	} {
		got, err := open(t, written(t, "x.safetensors", nil, c.tensor)).Read("x")
		require.NoError(t, err)
		assert.Equal(t, c.shape, got.Shape)
		assert.Equal(t, c.data, string(got.Data))
	}
}

func TestRefusalsLeaveNoFile(t *testing.T) {
	x, y := Tensor{"x", elem.U8, nil, nil, []byte{1}}, Tensor{"y", elem.F32, []int{2}, nil, []byte("abcd")}
	dir := t.TempDir()
	for _, c := range []struct {
		file    string
		tensors []Tensor
		want    string
	}{
		{"out.npy", []Tensor{x, y}, "holds one tensor, not 2"},
		{"out.npz", []Tensor{x, x}, `two tensors are named "x"`},
		{"out.npz", []Tensor{x, y}, "4 bytes do not hold f32 of shape [2]"},
		{"out.txt", []Tensor{x}, "must end in"},
		{"absent/out.npz", []Tensor{x}, "cannot write"},
	} {
		assert.ErrorContains(t, Write(filepath.Join(dir, c.file), c.tensors, nil), c.want)
	}
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Empty(t, left)
}
