package lsp

import (
	"errors"
	"maps"
	"os"
	"path/filepath"

	"tilec/internal/diag"
	"tilec/internal/host/jit"
	"tilec/internal/symbols"
)

// workspace holds the open documents by their URIs.
type workspace map[string]*document

// with returns a copy in which a document is replaced, or with nil closed.
func (w workspace) with(uri string, d *document) workspace {
	next := workspace{}
	maps.Copy(next, w)
	if next[uri] = d; d == nil {
		delete(next, uri)
	}
	return next
}

// find returns the open document for a file's name, or nil.
func (w workspace) find(name string) (found *document) {
	identity := identityOf(name)
	for _, d := range w {
		if d.name == name {
			return d
		}
		if d.identity == identity {
			found = d
		}
	}
	return found
}

// read prefers what the editor holds to what is saved.
func (w workspace) read(name string) ([]byte, error) {
	if d := w.find(name); d != nil {
		return []byte(d.text), nil
	}
	if info, err := os.Stat(name); err == nil && !info.Mode().IsRegular() { // reading a pipe might never end
		return nil, errors.New(name + " is not a plain file")
	}
	return jit.ReadFile(name)
}

// locate returns a place that an editor can open.
func (w workspace) locate(span diag.Span) (location, bool) {
	if d := w.find(span.File); d != nil {
		return location{d.uri, d.rangeOf(span)}, true
	}
	path, ok := span.File, filepath.IsAbs(span.File)
	if !ok {
		path, ok = stdlibCopy(span.File)
	}
	return location{uriOf(path), rangeIn(span.Text, span)}, ok
}

func (w workspace) index(d *document) symbols.Index {
	resolve := jit.Resolver(w.read)
	return symbols.Build(d.name, []byte(d.text), func(from, path string) (string, []byte, error) {
		file, err := resolve(from, path)
		return file.Name, file.Text, err
	})
}

func (w workspace) hover(d *document, at position) any {
	use, ok := w.index(d).Find(d.placeOf(at))
	if !ok {
		return nil
	}
	return hover{markup{"markdown", describe(use)}, d.rangeOf(use.At)}
}

func (w workspace) definition(d *document, at position) any {
	use, ok := w.index(d).Find(d.placeOf(at))
	if !ok {
		return nil
	}
	span := use.Symbol.At
	if use.Symbol.Kind == symbols.Builtin {
		span = builtinSpan(use.Symbol.Name)
	}
	if found, ok := w.locate(span); ok {
		return found
	}
	return nil
}
