package tensorfile

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/testenv"
	"tilec/ir/elem"
)

func safetensors(header, data string) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + data
}

func npy(descr, fortran, shape, data string) string {
	header := "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }   \n"
	return "\x93NUMPY\x01\x00" + string(binary.LittleEndian.AppendUint16(nil, uint16(len(header)))) + header + data
}

func npz(method uint16, namesAndContents ...string) string {
	var buffer bytes.Buffer
	archive := zip.NewWriter(&buffer)
	for i := 0; i < len(namesAndContents); i += 2 {
		member, _ := archive.CreateHeader(&zip.FileHeader{Name: namesAndContents[i], Method: method})
		_, _ = io.WriteString(member, namesAndContents[i+1])
	}
	_ = archive.Close()
	return buffer.String()
}

func save(t *testing.T, name, contents string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o666))
	return path
}

func open(t *testing.T, path string) *File {
	f, err := Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, f.Close()) })
	return f
}

type readCase struct {
	file, contents string
	want           Tensor
}

var readCases = []readCase{
	{"x.safetensors", safetensors(`{"é":{"dtype":"BF16","shape":[2,1],"data_offsets":[2,6]}}  `, "..abcd"),
		Tensor{"é", elem.BF16, []int{2, 1}, []int{1, 1}, []byte("abcd")}},
	{"x.SAFETENSORS", safetensors(`{"s":{"dtype":"F32","shape":[],"data_offsets":[0,4]}}`, "abcd"),
		Tensor{"s", elem.F32, []int{}, []int{}, []byte("abcd")}},
	{"x.safetensors", safetensors(`{"w":{"dtype":"F4","shape":[2,4],"data_offsets":[0,4]}}`, "abcd"),
		Tensor{"w", elem.F4E2M1, []int{2, 4}, []int{4, 1}, []byte("abcd")}},
	{"x.safetensors", safetensors(`{"e":{"dtype":"I64","shape":[3,0],"data_offsets":[0,0]},"__metadata__":null}`, ""),
		Tensor{"e", elem.I64, []int{3, 0}, []int{1, 1}, []byte{}}},
	{"a.npy", npy("'|i1'", "False", "(2, 3)", "abcdef"), Tensor{"a", elem.I8, []int{2, 3}, []int{3, 1}, []byte("abcdef")}},
	{"a.npy", npy("'|u1'", "True", "(1L, 2L, 3L)", "abcdef"), Tensor{"a", elem.U8, []int{1, 2, 3}, []int{1, 1, 2}, []byte("abcdef")}},
	{"a.npy", npy("'>f2'", "False", "(2,)", "abcd"), Tensor{"a", elem.F16, []int{2}, []int{1}, []byte("badc")}},
	{"a.npy", npy("'<i8'", "False", "()", "abcdefgh"), Tensor{"a", elem.I64, []int{}, []int{}, []byte("abcdefgh")}},
	{"a.npy", "\x93NUMPY\x02\x00\x32\x00\x00\x00" + `{"shape":(1,),"fortran_order":False,"descr":"|b1"}` + "\x01",
		Tensor{"a", elem.Bool, []int{1}, []int{1}, []byte{1}}},
	{"x.npz", npz(zip.Deflate, "notes.txt", "", "a.npy", npy("'<f8'", "False", "()", ""), "b.npy", npy("'<i4'", "True", "(1, 1)", "abcd")),
		Tensor{"b", elem.I32, []int{1, 1}, []int{1, 1}, []byte("abcd")}},
}

func TestRead(t *testing.T) {
	for _, c := range readCases {
		got, err := open(t, save(t, c.file, c.contents)).Read(c.want.Name)
		assert.NoError(t, err)
		assert.Equal(t, c.want, got)
	}
}

func TestBadFiles(t *testing.T) {
	record := func(fields string) string { return safetensors(`{"x":{`+fields+`}}`, "abcd") }
	stored := npz(zip.Store, "x.npy", npy("'|u1'", "False", "(4,)", "abcd"))
	for _, c := range []struct{ file, contents, want string }{
		{"x.pt", "", "must end in .safetensors, .npy or .npz"},
		{"x.safetensors", "", "not a safetensors file"},
		{"x.safetensors", stored, "not a safetensors file"},
		{"x.safetensors", "version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"},
		{"x.safetensors", "\xff\xff\xff\xff\xff\xff\xff\xff{}", "the limit is 100000000"},
		{"x.safetensors", safetensors(`{"x":{}}`, "")[:12], "cut short"},
		{"x.safetensors", safetensors(`{"x":`, ""), "header is not valid"},
		{"x.safetensors", safetensors(`{"__metadata__":{"a":1}}`, ""), "not a map of strings"},
		{"x.safetensors", record(`"dtype":"U8","data_offsets":[0,1]`), `"x" needs a dtype, a shape`},
		{"x.safetensors", record(`"dtype":"F32","shape":[2],"data_offsets":[0,4]`), "takes 8 bytes, but its offsets are 0 to 4"},
		{"x.safetensors", record(`"dtype":"U8","shape":[4],"data_offsets":[-2,2]`), "offsets are -2 to 2"},
		{"x.safetensors", record(`"dtype":"U8","shape":[1000000000000],"data_offsets":[0,1000000000000]`), "cut short"},
		{"x.safetensors", record(`"dtype":"U8","shape":[-1],"data_offsets":[0,1]`), "is not possible"},
		{"x.safetensors", record(`"dtype":"U8","shape":[4294967296,4294967296],"data_offsets":[0,0]`), "is not possible"},
		{"x.safetensors", record(`"dtype":"U64","shape":[2],"data_offsets":[0,16]`), "no element type for U64"},
		{"y.npy", npy("'|u1'", "False", "()", "a"), `has no tensor "x"; it holds y`},
		{"x.npy", "1,2,3\n4,5,6\n", "not a .npy file"},
		{"x.npy", "\x93NUMPY\x04\x00", "version is 4"},
		{"x.npy", "\x93NUMPY\x02\x00\xff\xff\xff\xff", "the limit is 1048576"},
		{"x.npy", npy("'<f4'", "False", "()", "")[:30], "cut short in its header"},
		{"x.npy", npy("'<f4'", "Maybe", "()", ""), "the header needs"},
		{"x.npy", npy("'<f4'", "False", "(-1,)", ""), `an extent of "-1"`},
		{"x.npy", npy("'<f4'", "False", "(2,)", "abcd"), "8 bytes are needed where 4 are left"},
		{"x.npy", npy("'<f8'", "False", "()", "abcdefgh"), "no element type for float64"},
		{"x.npy", npy("'|O'", "False", "()", ""), "Python objects"},
		{"x.npy", npy("[('a', '<f4')]", "False", "()", "abcd"), "records"},
		{"x.npz", stored[:40], "not a .npz file"},
		{"x.npz", strings.Replace(stored, "abcd", "abce", 1), "checksum"},
		{"x.npz", npz(zip.Deflate, "x.npy", npy("'|u1'", "False", "(1000000000000,)", "a")), "cut short"},
	} {
		path := save(t, c.file, c.contents)
		f, err := Open(path)
		if err == nil {
			_, err = f.Read("x")
			assert.NoError(t, f.Close())
		}
		assert.ErrorContains(t, err, c.want)
		assert.ErrorContains(t, err, path)
	}
}

func TestOneTensorNeedsNoOther(t *testing.T) {
	f := open(t, save(t, "x.safetensors", safetensors(`{
		"cut":  {"dtype":"U8",  "shape":[900], "data_offsets":[10,910]},
		"wide": {"dtype":"F64", "shape":[1],   "data_offsets":[2,10]},
		"x":    {"dtype":"U8",  "shape":[2],   "data_offsets":[0,2]}}`, "abcdefghij")))
	var listed []string
	for _, e := range f.Entries {
		listed = append(listed, e.Name+" "+e.Stored+" "+e.Type.String())
	}
	assert.Equal(t, []string{"x U8 u8", "wide F64 none", "cut U8 u8"}, listed)
	x, err := f.Read("x")
	require.NoError(t, err)
	assert.Equal(t, "ab", string(x.Data))
}

func TestFilesFromPyTorch(t *testing.T) {
	dir := testenv.Cases(t)
	paths, err := filepath.Glob(filepath.Join(dir, "*.safetensors"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		f := open(t, path)
		assert.NotEmpty(t, f.Metadata["kernel"])
		for _, e := range f.Entries {
			_, err := f.Read(e.Name)
			assert.NoError(t, err)
		}
	}
	scales, err := open(t, filepath.Join(dir, "abquant_f4e2m1_f4e2m1_32x64x256_g1x1x32.safetensors")).Read("bq")
	require.NoError(t, err)
	assert.Equal(t, elem.F8E8M0, scales.Type)
	assert.Equal(t, []int{64, 8}, scales.Shape)
}

// fuzz checks that whatever is read lies within its data.
func fuzz(f *testing.F, extension string) {
	for _, c := range readCases {
		if strings.HasSuffix(c.file, extension) {
			f.Add(c.contents)
		}
	}
	f.Fuzz(func(t *testing.T, contents string) {
		var file File
		if file.open(formats[extension], io.NewSectionReader(strings.NewReader(contents), 0, int64(len(contents)))) != nil {
			return
		}
		for _, e := range file.Entries {
			if tensor, err := file.Read(e.Name); err == nil {
				assert.NoError(t, tensor.checkBounds())
			}
		}
	})
}

func FuzzSafetensors(f *testing.F) { fuzz(f, ".safetensors") }
func FuzzNPY(f *testing.F)         { fuzz(f, ".npy") }
func FuzzNPZ(f *testing.F)         { fuzz(f, ".npz") }
