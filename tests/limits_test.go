package tests

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/runtime/tensorfile"
)

// sparse makes a file that begins and ends as given, with a hole of 10 GB between.
func sparse(t testing.TB, name, start, end string) string {
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(start), 0o666))
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	must(file.WriteAt([]byte(end+"\n"), int64(len(start))+10e9))
	require.NoError(t, file.Close())
	return path
}

type excess struct {
	name, want string
	try        func() error
}

func excesses(t testing.TB) []excess {
	emit := func(k *tilec.Kernel, err error) error {
		if err == nil {
			_, err = k.Emit(t.Context(), "ll", tilec.BuildOptions{})
		}
		return err
	}
	load := func(name, set string) func() error {
		return func() error { return emit(tilec.Load(name, tilec.Options{Set: settings(set)})) }
	}
	source := func(before, body string) func() error {
		text := before + "\nkernel k(x: f16[M, K]) -> (y: f32[M]) { grid m in M {\n" + body + "\n} }"
		return func() error { return emit(tilec.Parse("k.tile", []byte(text), tilec.Options{})) }
	}
	tensors := func(name, start string) func() error {
		path := sparse(t, name, start, "")
		return func() error { _, err := tensorfile.Open(path); return err }
	}
	doubling := "fn g0(v) { return v + v }\n"
	for i := range 40 {
		doubling += fmt.Sprintf("fn g%d(v) { return g%d(v) * g%[2]d(v + 1) }\n", i+1, i)
	}
	return []excess{
		{"checkpoint as source", "is larger than", load(sparse(t, "huge.tile", "", ""), "")},
		{"checkpoint as manifest", "is larger than", load(sparse(t, "huge.json", "", ""), "")},
		{"checkpoint as import", "is larger than", source(fmt.Sprintf("import %q", sparse(t, "huge.tile", "", "")), "")},
		{"long source", "262144", source(strings.Repeat("// comment\n", 1<<20), "")},
		{"deep source", "nested more than", source("", "y[m] = "+strings.Repeat("(", 15000)+"1"+strings.Repeat(")", 15000))},
		{"exponential inlining", "100000", source(doubling, "y[m] = g40(f32(x[m, 0]))")},
		{"long axis", "this tile has", source("", "axis k in K max 1048576\ny[m] = sum[k](x[m, k])")},
		{"long step", "this tile has", source("", "var s: f32[m] = 0\nfor k in K step 1048576 { s += sum[k](x[m, k]) }\ny[m] = s")},
		{"huge block", "this schedule needs", load("gemm", "block.m=1048576 block.n=1048576 block.k=1048576")},
		{"deep block", "this schedule needs", load("gemm", "block.k=1048576")},
		{"huge block without products", "this tile has", load("transpose", "block.n=1048576 block.c=1048576 block.d=1048576 block.h=1048576 block.w=1048576")},
		{"deep manifest", "not a manifest", func() error {
			_, err := tilec.LoadObject([]byte(strings.Repeat("[", 1<<20)), nil, tilec.Options{})
			return err
		}},
		{"safetensors header", "the limit is", tensors("x.safetensors", "\x00\x00\x00\x00\x01\x00\x00\x00{")},
		{"npy header", "the limit is", tensors("x.npy", "\x93NUMPY\x02\x00\x00\x00\x00\x7f")},
	}
}

func TestWhatIsBeyondTheLimitsIsRefused(t *testing.T) {
	t.Parallel()
	for _, e := range excesses(t) {
		assert.ErrorContains(t, e.try(), e.want, e.name)
	}
}

func BenchmarkRefusal(b *testing.B) {
	for _, e := range excesses(b) {
		b.Run(e.name, func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				require.Error(b, e.try())
			}
		})
	}
}

func TestOneTensorOfAHugeCheckpoint(t *testing.T) {
	t.Parallel()
	const header = `{"rest": {"dtype": "U8", "shape": [10000000000], "data_offsets": [0, 10000000000]},
		"x": {"dtype": "U8", "shape": [3], "data_offsets": [10000000000, 10000000003]}}`
	file := must(tensorfile.Open(sparse(t, "model.safetensors", string(binary.LittleEndian.AppendUint64(nil, uint64(len(header))))+header, "abc")))
	assert.Equal(t, "abc", string(must(file.Read("x")).Data))
	assert.NoError(t, file.Close())
}
