package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tilec"
)

type buildCommand struct {
	Source string   `arg:"" name:"KERNEL" predictor:"kernel" help:"A .tile file or a stdlib name."`
	Target []string `default:"${target}" placeholder:"TARGET" predictor:"target" help:"What to build for: any of ${targets}."`
	Emit   string   `enum:"obj,asm,ll,tir" default:"obj" help:"What to write: obj, asm, ll or tir."`
	Output string   `short:"o" placeholder:"PATH" predictor:"file" help:"A file, a folder, or - to print text."`
	Size   []string `placeholder:"NAME=N" help:"Build for this size. With every size, build just one variant."`
	compileFlags
}

func (b *buildCommand) Run(ctx context.Context, c console) error {
	sizes, err := parseSizes(b.Size, false)
	if err != nil {
		return err
	}
	if filepath.Ext(b.Output) == ".json" && b.Emit == "obj" {
		return usagef("-o names the object, and its manifest goes beside it; %s would be both", b.Output)
	}
	progress := showProgress(&c)
	defer progress.stop()
	kernel, err := b.load(b.Source, c)
	if err != nil {
		return err
	}
	var files []outputFile
	for i, target := range b.Target {
		if slices.Contains(b.Target[:i], target) {
			continue
		}
		progress.say("building " + kernel.Name() + " for " + target)
		built, err := b.buildFor(ctx, kernel, tilec.BuildOptions{Target: target, Sizes: sizes[0]})
		if err != nil {
			return err
		}
		files = append(files, built...)
	}
	progress.stop()
	return b.write(files, c)
}

func (b *buildCommand) buildFor(ctx context.Context, kernel *tilec.Kernel, options tilec.BuildOptions) ([]outputFile, error) {
	objectExtension, err := tilec.ObjectExtension(options.Target)
	if err != nil {
		return nil, err
	}
	if b.Emit != "obj" {
		extension := "." + b.Emit
		if b.Emit == "asm" {
			extension = map[string]string{".hsaco": ".s", ".ptx": ".ptx"}[objectExtension]
		}
		text, err := kernel.Emit(ctx, b.Emit, options)
		return []outputFile{{path: b.path(kernel.Name(), options.Target, extension), data: text}}, err
	}
	if b.Output == "-" && objectExtension != ".ptx" {
		return nil, usagef("-o - prints text, and an object for %s is binary; add --emit asm, ll or tir", options.Target)
	}
	path := b.path(kernel.Name(), options.Target, objectExtension)
	options.File = filepath.Base(path)
	object, err := kernel.Build(ctx, options)
	if err != nil {
		return nil, err
	}
	files := []outputFile{{path: path, data: object.Code, contents: object.Variants}}
	if b.Output == "-" {
		return files, nil
	}
	return append(files, outputFile{path: strings.TrimSuffix(path, filepath.Ext(path)) + ".json", data: object.Manifest}), nil
}

// path names an output. With several targets, each has its own name before the extension.
func (b *buildCommand) path(kernel, target, extension string) string {
	path := b.Output
	if info, err := os.Stat(path); path == "" || b.namesFolder() || err == nil && info.IsDir() {
		path = filepath.Join(path, kernel+extension)
	}
	if len(b.Target) > 1 {
		path = strings.TrimSuffix(path, filepath.Ext(path)) + "." + target + extension
	}
	return path
}

func (b *buildCommand) namesFolder() bool {
	return b.Output != "" && os.IsPathSeparator(b.Output[len(b.Output)-1])
}

func (b *buildCommand) write(files []outputFile, c console) error {
	if b.Output == "-" {
		for _, file := range files {
			if _, err := c.out.Write(file.data); err != nil {
				return err
			}
		}
		return nil
	}
	if b.namesFolder() {
		if err := os.MkdirAll(b.Output, 0o777); err != nil {
			return err
		}
	}
	if err := writeAll(files); err != nil {
		return err
	}
	for _, file := range files {
		c.printf("wrote %s\n", file.path)
		for _, variant := range file.contents {
			c.printf("  %s\n", variant)
		}
	}
	return nil
}
