// Package jit takes a kernel from source to code: it fixes the parameters, chooses the
// schedule, and compiles through the caches. It serves tilec's own packages and is not a
// public API.
package jit

import (
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"tilec/dsl"
	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/host/tuning"
	"tilec/ir"
	"tilec/passes"
	"tilec/runtime"
	"tilec/stdlib"
)

// Options is what a user said about a kernel.
type Options struct {
	Kernel, Schedule string
	Set              map[string]string
	Layouts          map[string]passes.Layout
	Grouped          bool
	Warn             func(*diag.Diagnostic)
	Dump             func(pass, text string)
}

// Source is a kernel as declared. It is safe from any goroutine.
type Source struct {
	Kernel  *dsl.Kernel
	Options Options
	Files   []runtime.Source // the kernel's own, then its imports

	params    map[string]string // the part of Options.Set that fixes parameters
	overrides []string          // the names of the rest, in the order in which they apply
	winners   func() []tuning.Winner

	instances *instances

	mu     sync.Mutex
	warned map[string]bool
}

// ParseFile parses a file and its imports, which come from the stdlib or from read.
func ParseFile(name string, text []byte, read func(name string) ([]byte, error)) (*dsl.File, error) {
	return dsl.ParseWithImports(name, text, Resolver(read))
}

// Resolver finds imports in the stdlib or through read, which is the disk if it is nil.
func Resolver(read func(name string) ([]byte, error)) dsl.Resolver {
	if read == nil {
		read = ReadFile
	}
	return func(from, path string) (dsl.Source, error) {
		if text, ok := stdlib.Library(path); ok {
			return dsl.Source{Name: "stdlib/lib/" + path + ".tile", Text: text}, nil
		}
		if text, ok := stdlib.Source(path); ok {
			return dsl.Source{Name: "stdlib/" + path + ".tile", Text: text}, nil
		}
		if filepath.Ext(path) != ".tile" {
			return dsl.Source{}, fmt.Errorf("the stdlib has no library %q, and a file's name ends in .tile", path)
		}
		if !filepath.IsAbs(path) {
			path = filepath.Join(filepath.Dir(from), path)
		}
		text, err := read(path)
		return dsl.Source{Name: path, Text: text}, err
	}
}

// Parse reads one kernel of a file. Imports come from the disk if read is nil.
func Parse(name string, text []byte, read func(name string) ([]byte, error), options Options) (*Source, error) {
	file, err := ParseFile(name, text, read)
	if err != nil {
		return nil, err
	}
	kernel, err := file.Kernel(options.Kernel)
	if err != nil {
		return nil, err
	}
	return newSource(name, file, kernel, options)
}

func newSource(filename string, file *dsl.File, kernel *dsl.Kernel, options Options) (*Source, error) {
	s := &Source{Kernel: kernel, Options: options, params: map[string]string{}, warned: map[string]bool{}}
	s.Files = []runtime.Source{{Name: filename, Text: string(file.Text)}}
	for _, imported := range file.Imports {
		s.Files = append(s.Files, runtime.Source{Name: imported.Name, Text: string(imported.Text)})
	}
	s.instances = newInstances(s)
	s.winners = sync.OnceValue(s.readWinners)
	// Sorting puts block before block.k.
	for _, name := range slices.Sorted(maps.Keys(options.Set)) {
		isForm := kernel.Arg(name) != nil && abi.IsForm(options.Set[name])
		if dsl.IsScheduleKey(name) && !isForm && !slices.ContainsFunc(kernel.Params, func(p dsl.Param) bool { return p.Name == name }) {
			s.overrides = append(s.overrides, name)
		} else {
			s.params[name] = options.Set[name]
		}
	}
	if _, err := s.override(ir.Schedule{}); err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(options.Layouts)) {
		if err := s.checkLayout(name, options.Layouts[name]); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func (s *Source) checkLayout(name string, layout passes.Layout) error {
	var names []string
	for _, arg := range s.Kernel.Args {
		switch {
		case arg.Name != name:
			names = append(names, arg.Name)
		case layout != passes.RowMajor && layout != passes.ColumnMajor && layout != passes.Packed:
			return fmt.Errorf("%q is not a layout for %s; the layouts are row, col and packed", layout, name)
		case layout != passes.RowMajor && arg.Rank < 2:
			return diag.Errorf(arg.Span, "the layout %s needs two dimensions or more, and %s has %d", layout, name, arg.Rank)
		case layout == passes.Packed && arg.Access != ir.In:
			return diag.Errorf(arg.Span, "%s is written, so it cannot be packed", name)
		default:
			return nil
		}
	}
	return fmt.Errorf("%s has no argument %q to lay out; its arguments are %s", s.Kernel.Name, name, strings.Join(names, ", "))
}

func (s *Source) override(schedule ir.Schedule) (ir.Schedule, error) {
	for _, name := range s.overrides {
		if err := s.Kernel.Override(&schedule, name, s.Options.Set[name]); err != nil {
			return schedule, err
		}
	}
	return schedule, nil
}

// isBatchInvariant reports whether a declared schedule, or with nil the compiler's own, must give a row the same bits in every batch.
func (s *Source) isBatchInvariant(declared *dsl.Schedule) bool {
	schedule, _ := s.override(defaultOf(declared)) // newSource has tried the keys
	return schedule.BatchInvariant
}

// varies reports whether a schedule serves only some sizes, though the user wants the same bits at all.
func (s *Source) varies(declared *dsl.Schedule) bool {
	return len(declared.When.Names()) > 0 && s.isBatchInvariant(nil)
}

// insists reports whether the user named or changed a schedule, so that no other will do.
func (s *Source) insists() bool { return s.Options.Schedule != "" || len(s.overrides) > 0 }

func (s *Source) warn(warnings []*diag.Diagnostic) {
	for _, warning := range warnings {
		message := warning.Error()
		s.mu.Lock()
		seen := s.warned[message]
		s.warned[message] = true
		s.mu.Unlock()
		if !seen && s.Options.Warn != nil {
			s.Options.Warn(warning)
		}
	}
}
