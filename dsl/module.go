package dsl

import (
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
)

// maxImports bounds the files that one file imports, directly or not.
const maxImports = 64

// module is one file's declarations.
type module struct {
	source *syntax.Source
	decls  []*syntax.Decl
	funcs  map[string]*function // its own, and those of the files that it imports directly
	// kernels are likewise. A name that two imported files declare stands for nil.
	kernels map[string]*Kernel
}

// function is a declared fn.
type function struct {
	decl   *syntax.Func
	module *module
}

// loader parses a file and all that it imports, each once.
type loader struct {
	report
	resolve  Resolver
	modules  map[string]*module // by name; nil for a file with a mistake
	loading  []string
	imported []Source
	salvages bool // a file with mistakes in its syntax gives what can be read of it
}

// load returns nil if the file's syntax is wrong.
func (l *loader) load(file Source) *module {
	l.modules[file.Name] = nil
	source, mistake := syntax.NewSource(file.Name, file.Text)
	if mistake != nil {
		l.add(mistake)
		return nil
	}
	decls, mistakes := source.Parse()
	if l.salvages && len(mistakes) > 0 {
		source, decls = source.Salvage(decls, mistakes[0].Span.Line)
		mistakes = nil
	}
	for _, mistake := range mistakes {
		l.add(mistake)
	}
	if len(mistakes) > 0 {
		return nil
	}
	m := &module{source: source, decls: decls, funcs: map[string]*function{}, kernels: map[string]*Kernel{}}
	l.declareFuncs(m)
	for _, decl := range slices.Backward(decls) {
		if decl.Kernel != nil {
			m.kernels[decl.Kernel.Name.Text] = newKernel(m, decl.Kernel)
		}
	}
	l.loading = append(l.loading, file.Name)
	for _, decl := range decls {
		if decl.Import != nil && !l.full() {
			l.importFuncs(m, decl.Import)
		}
	}
	l.loading = l.loading[:len(l.loading)-1]
	l.modules[file.Name] = m
	return m
}

func (l *loader) declareFuncs(m *module) {
	for _, decl := range m.decls {
		if decl.Func == nil {
			continue
		}
		name := decl.Func.Name
		switch earlier := m.funcs[name.Text]; {
		case earlier != nil:
			l.redeclared(m.source.Span(name.Tokens), name.Text, m.source.Span(earlier.decl.Name.Tokens))
		case isReservedType(name.Text):
			l.errorf(m.source.Span(name.Tokens), "%s is a type, so it cannot name anything else", name.Text)
		default:
			m.funcs[name.Text] = &function{decl.Func, m}
		}
	}
}

// importFuncs makes another file's functions visible in m, unless m has its own.
func (l *loader) importFuncs(m *module, decl *syntax.Import) {
	other := l.find(m, decl)
	if other == nil {
		return
	}
	importKernels(m, other)
	for _, d := range other.decls {
		if d.Func == nil {
			continue
		}
		name := d.Func.Name.Text
		switch earlier, fn := m.funcs[name], other.funcs[name]; {
		case fn == nil: // its declaration was refused
		case earlier == nil:
			m.funcs[name] = fn
		case earlier != fn && earlier.module != m:
			l.errorf(m.source.Span(decl.Tokens), "%s and %s both declare %s", earlier.module.source.Name, other.source.Name, name)
		}
	}
}

func importKernels(m, other *module) {
	for name, kernel := range other.kernels {
		switch earlier, taken := m.kernels[name]; {
		case kernel == nil || kernel.module != other:
		case !taken:
			m.kernels[name] = kernel
		case earlier != nil && earlier != kernel && earlier.module != m:
			m.kernels[name] = nil
		}
	}
}

func (l *loader) find(m *module, decl *syntax.Import) *module {
	at, path := m.source.Span(decl.Tokens), strings.Trim(decl.Quoted, `"`)
	if l.resolve == nil {
		l.errorf(at, "cannot import %s: this source was given without a way to find other files", decl.Quoted)
		return nil
	}
	file, err := l.resolve(m.source.Name, path)
	if err != nil {
		l.errorf(at, "cannot import %s: %v", decl.Quoted, err)
		return nil
	}
	for i, name := range l.loading {
		if name == file.Name {
			l.errorf(at, "these files import each other: %s, %s", strings.Join(l.loading[i:], ", "), name)
			return nil
		}
	}
	if other, seen := l.modules[file.Name]; seen {
		return other
	}
	if len(l.imported) == maxImports {
		l.errorf(at, "more than %d files are imported", maxImports)
		return nil
	}
	place := len(l.imported)
	l.imported = append(l.imported, file)
	other := l.load(file)
	if other != nil {
		l.imported[place].Text = other.source.Bytes()
	}
	return other
}
