// Package bundle finds the LLVM that was installed together with tilec, as a wheel's is.
package bundle

import (
	"os"
	"path/filepath"
)

// Binary finds the file that holds tilec: the program, or a shared library, which sets it before any compilation.
var Binary = os.Executable

// LLVM returns the folder of the bundled LLVM's programs, or "" if there is none.
func LLVM() string {
	binary, err := Binary()
	if err != nil {
		return ""
	}
	if binary, err = filepath.EvalSymlinks(binary); err != nil {
		return ""
	}
	// A plain "llvm" beside someone's program could be any LLVM.
	dir := filepath.Join(filepath.Dir(binary), "tilec-llvm", "bin")
	if _, err := os.Stat(dir); err != nil {
		return ""
	}
	return dir
}
