// Package testenv tells tests what the machine offers, and skips those that need more.
// It serves tilec's own tests and is not a public API.
package testenv

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/ir/target"
	"tilec/lower/toolchain"
	"tilec/runtime"
	"tilec/runtime/cuda"
	"tilec/runtime/hip"
)

// startDir is noted before any test can change it.
var startDir, _ = os.Getwd()

// Root returns the folder that holds go.mod.
func Root(t testing.TB) string {
	t.Helper()
	for dir := startDir; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	t.Fatalf("no folder above %s holds a go.mod", startDir)
	return ""
}

// Path returns the absolute path of a file or folder of the module.
func Path(t testing.TB, elements ...string) string {
	t.Helper()
	return filepath.Join(Root(t), filepath.Join(elements...))
}

// Cases returns the folder of the conformance cases.
func Cases(t testing.TB) string {
	t.Helper()
	return Path(t, "tests", "testdata", "cases")
}

// Script returns the path of a Python program in scripts.
// Without Python the test is skipped, or fails if CI=true.
func Script(t testing.TB, name string) string {
	t.Helper()
	Program(t, "python3")
	return Path(t, "scripts", name)
}

// Program returns the path of a program. Without it the test is skipped, or fails if CI=true.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		missing(t, "this test needs "+name)
	}
	return path
}

// Shared returns the absolute path of a file or folder in the reference material,
// which is ../shared from the module's root, or else ./shared.
// Without it the test is skipped, or fails if CI=true.
func Shared(t testing.TB, elements ...string) string {
	t.Helper()
	for _, place := range []string{"../shared", "shared"} {
		path := filepath.Join(Root(t), place, filepath.Join(elements...))
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	missing(t, "this test needs "+filepath.Join("../shared", filepath.Join(elements...)))
	return ""
}

// Table returns the rows of a CSV file in the reference material, less its header.
func Table(t testing.TB, elements ...string) [][]string {
	t.Helper()
	path := Shared(t, elements...)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	var text io.Reader = bytes.NewReader(data)
	if filepath.Ext(path) == ".gz" {
		text, err = gzip.NewReader(text)
		require.NoError(t, err)
	}
	rows, err := csv.NewReader(text).ReadAll()
	require.NoError(t, err)
	return rows[1:]
}

// LLVM returns the toolchain for a target, by default gfx942.
// Without one the test is skipped, or fails if CI=true.
func LLVM(t testing.TB, targetName ...string) *toolchain.LLVM {
	t.Helper()
	tgt, err := target.Lookup(append(targetName, "gfx942")[0])
	if err != nil {
		t.Fatal(err)
	}
	llvm, err := toolchain.Find(t.Context(), tgt)
	if err != nil {
		missing(t, err.Error())
	}
	return llvm
}

// GPU returns the name and target of the first GPU. Without one the test is skipped.
func GPU(t testing.TB) runtime.Info {
	t.Helper()
	for _, list := range []func() ([]runtime.Info, error){hip.Devices, cuda.Devices} {
		if devices, err := list(); err == nil {
			return devices[0]
		}
	}
	t.Skip("this test needs a GPU")
	return runtime.Info{}
}

func missing(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}
