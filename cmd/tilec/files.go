package main

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2/maybe"
)

type outputFile struct {
	path     string
	data     []byte
	contents []string // the variants in an object
}

// checkWritable finds the usual reasons why a file cannot be written, before there is work to lose.
func checkWritable(path string) error {
	if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
		return fmt.Errorf("cannot write %s: there is no folder %s", path, filepath.Dir(path))
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("cannot write %s: it is not a plain file", path)
	}
	return nil
}

// writeAll writes each file whole, and leaves none of them if one fails.
func writeAll(files []outputFile) error {
	for _, file := range files {
		if err := checkWritable(file.path); err != nil {
			return err
		}
	}
	for i, file := range files {
		if err := maybe.WriteFile(file.path, file.data, 0o666); err != nil {
			for _, written := range files[:i] {
				_ = os.Remove(written.path) // the first failure is the one to report
			}
			return fmt.Errorf("cannot write %s: %w", file.path, err)
		}
	}
	return nil
}
