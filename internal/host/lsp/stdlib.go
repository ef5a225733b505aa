package lsp

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"tilec/internal/atomicfile"
	"tilec/internal/diag"
	"tilec/internal/host/cache"
	"tilec/internal/symbols"
	"tilec/stdlib"
)

// The stdlib and the built-in names live in the program, so an editor is given copies on the disk.

const builtinsName = "stdlib/built-ins.md"

// builtinsPage has a heading for each built-in name.
func builtinsPage() string {
	var page strings.Builder
	page.WriteString("# What the tile language has built in\n")
	for _, symbol := range symbols.Builtins() {
		fmt.Fprintf(&page, "\n## %s\n\n%s\n", symbol.Name, describe(symbols.Use{Symbol: symbol}))
	}
	return page.String()
}

func builtinSpan(name string) diag.Span {
	heading := "## " + name
	before, _, _ := strings.Cut(builtinsPage(), "\n"+heading+"\n")
	return diag.Span{File: builtinsName, Line: strings.Count(before, "\n") + 2, Column: len("## ") + 1, Width: len(name), Text: heading}
}

// embedded returns a file by the name that the compiler gives it.
func embedded(name string) ([]byte, bool) {
	if name == builtinsName {
		return []byte(builtinsPage()), true
	}
	name = strings.TrimSuffix(name, ".tile")
	if library, ok := strings.CutPrefix(name, "stdlib/lib/"); ok {
		return stdlib.Library(library)
	}
	if kernel, ok := strings.CutPrefix(name, "stdlib/"); ok {
		return stdlib.Source(kernel)
	}
	return nil, false
}

// stdlibCopy writes a read-only copy in the cache, or else among the temporary files.
// Its folder is named for its text, so that two versions of tilec do not replace each other's.
func stdlibCopy(name string) (path string, ok bool) {
	text, ok := embedded(name)
	if !ok {
		return "", false
	}
	key := cache.NewKey(string(text))
	for _, root := range []string{cache.Default().Dir(), filepath.Join(os.TempDir(), fmt.Sprint("tilec-", os.Getuid()))} {
		path, err := filepath.Abs(filepath.Join(root, "stdlib", fmt.Sprintf("%x", key[:4]), filepath.Base(name)))
		if root != "" && err == nil && keepCopy(path, text) == nil {
			return path, true
		}
	}
	return "", false
}

func keepCopy(path string, text []byte) error {
	if kept, err := os.ReadFile(path); err == nil && bytes.Equal(kept, text) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	if err := atomicfile.WriteBytes(path, text); err != nil {
		return err
	}
	return os.Chmod(path, 0o444)
}
