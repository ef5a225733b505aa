package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"

	"tilec"
)

type fmtCommand struct {
	Files []string `arg:"" optional:"" sep:"none" name:"FILE" predictor:"source" help:"The .tile files; by default standard input."`
	Write bool     `short:"w" help:"Rewrite the files, and print nothing."`
}

func (f *fmtCommand) Run(c console) error {
	if len(f.Files) == 0 {
		if f.Write {
			return usagef("-w needs files to rewrite")
		}
		text, err := io.ReadAll(c.in)
		if err != nil {
			return err
		}
		return f.format("<stdin>", text, c)
	}
	var mistakes error
	for _, path := range f.Files {
		text, err := os.ReadFile(path)
		if err == nil {
			err = f.format(path, text, c)
		}
		mistakes = errors.Join(mistakes, err)
	}
	return mistakes
}

func (f *fmtCommand) format(path string, text []byte, c console) error {
	formatted, err := tilec.Format(path, text)
	switch {
	case err != nil:
		return err
	case !f.Write:
		_, err := c.out.Write(formatted)
		return err
	case bytes.Equal(text, formatted):
		return nil
	}
	// Rewrite what a link points to, and keep the link.
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	return writeAll([]outputFile{{path: path, data: formatted}})
}
