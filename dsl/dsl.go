// Package dsl reads the tile language: it parses and checks .tile source and translates
// kernels and schedules to the tile IR. It mainly serves tilec's own packages.
// A File never changes once it is parsed, so goroutines may share it.
package dsl

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/ir/target"
)

// File is a parsed source file.
type File struct {
	Name    string
	Text    []byte // in UTF-8 and with \n for each line end, however it was saved
	Kernels []*Kernel
	Imports []Source // every file that it imports, directly or not, with its text likewise

	module *module
}

// Source is a file's name and text.
type Source struct {
	Name string
	Text []byte
}

// Resolver finds the file that `import "path"` means in the file named from. It gives
// one file the same name, by whatever path it is reached.
type Resolver func(from, path string) (Source, error)

// Parse reads a file that imports nothing. Its error is an Errors.
func Parse(name string, src []byte) (*File, error) { return ParseWithImports(name, src, nil) }

// ParseWithImports is Parse for a file that may import functions.
func ParseWithImports(name string, src []byte, resolve Resolver) (*File, error) {
	l := &loader{resolve: resolve, modules: map[string]*module{}}
	root := l.load(Source{name, src})
	file := &File{Name: name, Imports: l.imported, module: root}
	if root != nil {
		file.Text = root.source.Bytes()
		file.declareKernels(&l.report)
		file.attachSchedules(&l.report)
	}
	if err := l.err(); err != nil {
		return nil, err
	}
	return file, nil
}

// Format returns src in the standard layout, with its comments. It needs only the syntax
// to be right. Its error is an Errors.
func Format(name string, src []byte) ([]byte, error) {
	source, mistake := syntax.NewSource(name, src)
	if mistake != nil {
		return nil, Errors{mistake}
	}
	text, mistakes := source.Format()
	if len(mistakes) > 0 {
		return nil, Errors(mistakes)
	}
	return []byte(text), nil
}

func (f *File) declareKernels(r *report) {
	for _, decl := range f.module.decls {
		if decl.Kernel == nil {
			continue
		}
		kernel := newKernel(f.module, decl.Kernel)
		if earlier := f.find(kernel.Name); earlier != nil {
			r.redeclared(kernel.Span, kernel.Name, earlier.Span)
			continue
		}
		f.Kernels = append(f.Kernels, kernel)
	}
}

func (f *File) attachSchedules(r *report) {
	for _, decl := range f.module.decls {
		if decl.Schedule == nil {
			continue
		}
		name := decl.Schedule.Kernel
		if kernel := f.find(name.Text); kernel != nil {
			kernel.schedules = append(kernel.schedules, decl.Schedule)
		} else {
			r.errorf(f.module.source.Span(name.Tokens), "this file has no kernel %s", name.Text).
				Help = syntax.Suggest(name.Text, f.kernelNames())
		}
	}
}

func (f *File) find(name string) *Kernel {
	for _, kernel := range f.Kernels {
		if kernel.Name == name {
			return kernel
		}
	}
	return nil
}

func (f *File) kernelNames() []string {
	var names []string
	for _, kernel := range f.Kernels {
		names = append(names, kernel.Name)
	}
	return names
}

// Kernel finds a kernel by name; "" means the only one that no other calls.
func (f *File) Kernel(name string) (*Kernel, error) {
	names := strings.Join(f.kernelNames(), ", ")
	switch kernel := f.find(name); {
	case kernel != nil:
		return kernel, nil
	case len(f.Kernels) == 0:
		return nil, fmt.Errorf("%s has no kernel", f.Name)
	case name != "":
		return nil, fmt.Errorf("%s has no kernel %s; it has %s", f.Name, name, names)
	}
	uncalled := slices.Clone(f.Kernels)
	for _, kernel := range f.Kernels {
		for _, callee := range kernel.callees() {
			uncalled = slices.DeleteFunc(uncalled, func(other *Kernel) bool { return other != kernel && other.decl == callee.decl })
		}
	}
	if len(uncalled) != 1 {
		return nil, fmt.Errorf("%s has several kernels; name one of %s", f.Name, names)
	}
	return uncalled[0], nil
}

// Check reports the mistakes in every function, kernel and schedule. Each kernel takes
// those of params that it has, and otherwise its defaults. Where a parameter then has no
// value, whatever depends on it is checked for unknown names alone.
func (f *File) Check(params map[string]string, t *target.Target) error {
	var all report
	if !slices.ContainsFunc(f.module.decls, func(decl *syntax.Decl) bool { return decl.Kernel != nil || decl.Func != nil }) {
		all.errorf(diag.Span{}, "%s has no kernel or function", f.Name)
	}
	for _, kernel := range f.Kernels {
		own := maps.Clone(params)
		maps.DeleteFunc(own, func(name, _ string) bool { return kernel.param(name) == nil })
		tr := newTranslator(f.module, t, &all)
		tr.openParams = true
		tr.signature(kernel, own)
		tr.schedules(kernel)
		tr.body(kernel)
	}
	for _, decl := range f.module.decls {
		if decl.Func != nil {
			newTranslator(f.module, t, &all).resolveFunc(decl.Func)
		}
	}
	return all.err()
}
