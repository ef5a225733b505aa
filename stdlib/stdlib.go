// Package stdlib holds the kernels and functions that come with tilec, as .tile source.
package stdlib

import (
	"embed"
	"io/fs"
	"strings"
)

//go:embed *.tile lib/*.tile
var files embed.FS

// Names lists the kernels in alphabetical order.
func Names() []string {
	names, _ := fs.Glob(files, "*.tile") // fails only for a malformed pattern
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".tile")
	}
	return names
}

// Source returns the file that holds the named kernel, and whether there is one.
func Source(name string) ([]byte, bool) {
	if strings.Contains(name, "/") {
		return nil, false
	}
	src, err := files.ReadFile(name + ".tile")
	return src, err == nil
}

// Library returns the file of functions that `import "name"` means, such as
// "activations", and whether there is one.
func Library(name string) ([]byte, bool) {
	src, err := files.ReadFile("lib/" + name + ".tile")
	return src, err == nil
}
