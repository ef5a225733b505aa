package dsl

import (
	"maps"
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/symbols"
)

// An editor's hover and go-to-definition come from the checker itself, so they cannot disagree with it.
// The outline gives the declarations. Each kernel is then translated with an indexer watching, which
// gives the values. Last, all names are resolved once more, for the code that no translation reached.

func init() { symbols.Build = buildIndex }

// indexer gathers what the translator tells it. Its keys are the spans of names.
type indexer struct {
	file     *File
	declared map[diag.Span]*symbols.Symbol
	uses     map[diag.Span]*symbols.Symbol
	// Values are described at the end, since an argument gets its shape after its name.
	values  map[*symbols.Symbol][]value
	results map[diag.Span][]value
	assumed []string // for the kernel that is being translated
}

func buildIndex(name string, text []byte, resolve symbols.Resolver) symbols.Index {
	l := &loader{salvages: true, modules: map[string]*module{}}
	l.resolve = func(from, path string) (Source, error) {
		name, text, err := resolve(from, path)
		return Source{name, text}, err
	}
	root := l.load(Source{name, text})
	if root == nil {
		return nil
	}
	x := &indexer{
		file: &File{Name: name, module: root}, declared: map[diag.Span]*symbols.Symbol{}, uses: map[diag.Span]*symbols.Symbol{},
		values: map[*symbols.Symbol][]value{}, results: map[diag.Span][]value{},
	}
	x.file.declareKernels(&report{})
	x.file.attachSchedules(&report{})
	for _, m := range l.modules {
		if m != nil {
			x.outline(m)
		}
	}
	for _, kernel := range x.file.Kernels {
		x.translate(kernel)
	}
	for _, decl := range root.decls {
		if decl.Func != nil {
			x.translator().resolveFunc(decl.Func)
		} else if decl.Import != nil {
			x.importedFile(decl.Import, resolve)
		}
	}
	return x.finish()
}

func (x *indexer) outline(m *module) {
	for _, decl := range m.decls {
		for _, symbol := range m.source.Outline(decl) {
			if symbol.Kind == symbols.Kernel {
				symbol.Declaration = "kernel " + newKernel(m, decl.Kernel).Signature()
			}
			x.declared[symbol.At] = symbol
			x.use(symbol.At, symbol)
		}
	}
}

func (x *indexer) importedFile(decl *syntax.Import, resolve symbols.Resolver) {
	if name, _, err := resolve(x.file.Name, strings.Trim(decl.Quoted, `"`)); err == nil {
		start := diag.Span{File: name, Line: 1, Column: 1}
		x.use(x.file.module.source.Span(decl.Tokens), &symbols.Symbol{Kind: symbols.File, Name: name, At: start, Declaration: "import " + decl.Quoted})
	}
}

// translator has no target, so f8 is the OCP type. Its mistakes are for Check to report.
func (x *indexer) translator() *translator {
	t := newTranslator(x.file.module, nil, &report{})
	t.index = x
	return t
}

// translate takes a kernel with its optional inputs and without them, since each form skips some code.
func (x *indexer) translate(k *Kernel) {
	absent := map[string]string{}
	x.assumed = nil
	for _, param := range k.Params {
		if param.Default == "" {
			absent[param.Name] = map[bool]string{true: "f16", false: "64"}[param.IsType]
			x.assumed = append(x.assumed, param.Name+" = "+absent[param.Name])
		}
	}
	given := maps.Clone(absent)
	for _, arg := range k.Args {
		if arg.Optional {
			given[arg.Name] = abi.Given
		}
	}
	for _, params := range slices.CompactFunc([]map[string]string{given, absent}, maps.Equal) {
		t := x.translator()
		t.signature(k, params)
		t.body(k)
	}
	t := x.translator()
	t.signature(k, given)
	t.resolveBlock(k.decl.Body)
	t.schedules(k)
	for _, schedule := range k.schedules {
		x.schedule(k, schedule)
	}
}

// schedule finds the axes and arguments that settings name, which are in no scope there.
func (x *indexer) schedule(k *Kernel, s *syntax.Schedule) {
	source := k.module.source
	x.use(source.Span(s.Kernel.Tokens), x.declared[k.Span])
	own := source.Outline(&syntax.Decl{Kernel: k.decl})
	for _, setting := range s.Settings {
		for i, token := range setting.Value.Tokens {
			found := slices.IndexFunc(own, func(symbol *symbols.Symbol) bool {
				return symbol.Name == token.Value && slices.Contains([]symbols.Kind{symbols.Axis, symbols.Input, symbols.Param}, symbol.Kind)
			})
			if found >= 0 {
				x.use(source.Span(setting.Value.Tokens[i:i+1]), x.declared[own[found].At])
			}
		}
	}
}

// use keeps the first meaning that a place is given.
func (x *indexer) use(at diag.Span, symbol *symbols.Symbol) {
	if at.File == x.file.Name && x.uses[at] == nil && symbol != nil {
		x.uses[at] = symbol
	}
}

func (x *indexer) finish() (index symbols.Index) {
	for symbol, values := range x.values {
		symbol.Values = summarize(values)
	}
	for at, symbol := range x.uses {
		index = append(index, symbols.Use{At: at, Symbol: symbol, Results: summarize(x.results[at])})
	}
	return index
}
