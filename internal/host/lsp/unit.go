package lsp

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tilec/dsl"
	"tilec/internal/diag"
	"tilec/internal/host/jit"
	"tilec/ir/target"
)

// unit is a document with all that it imports.
type unit struct {
	workspace workspace
	document  *document

	tried   []string          // the identities of the files that it imports, found or not
	texts   map[string][]byte // of those that were found, by name
	through map[string]string // by an imported file's name: the path in the document's import that leads to it
	kernels []string          // those that can be compiled as they stand, since each parameter has a default
}

func newUnit(w workspace, d *document) *unit {
	return &unit{workspace: w, document: d, texts: map[string][]byte{}, through: map[string]string{}}
}

func (u *unit) read(name string) ([]byte, error) {
	u.tried = append(u.tried, identityOf(name))
	text, err := u.workspace.read(name)
	if err == nil {
		u.texts[name] = text
	}
	return text, err
}

func (u *unit) resolve(from, path string) (dsl.Source, error) {
	file, err := jit.Resolver(u.read)(from, path)
	if from != u.document.name {
		path = u.through[from]
	}
	if u.through[file.Name] == "" {
		u.through[file.Name] = path
	}
	return file, err
}

// check returns the mistakes that need no pass.
func (u *unit) check(t *target.Target) []*diag.Diagnostic {
	file, err := dsl.ParseWithImports(u.document.name, []byte(u.document.text), u.resolve)
	if err != nil {
		return flatten(err)
	}
	for _, kernel := range file.Kernels {
		if !slices.ContainsFunc(kernel.Params, func(p dsl.Param) bool { return p.Default == "" }) {
			u.kernels = append(u.kernels, kernel.Name)
		}
	}
	return flatten(file.Check(nil, t))
}

// flatten takes joined errors apart.
func flatten(err error) (all []*diag.Diagnostic) {
	if err == nil {
		return nil
	}
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, part := range joined.Unwrap() {
			all = append(all, flatten(part)...)
		}
		return all
	}
	if placed, ok := errors.AsType[*diag.Diagnostic](err); ok {
		return []*diag.Diagnostic{placed}
	}
	return []*diag.Diagnostic{{Message: err.Error()}}
}

// place puts each diagnostic in the document. One from an imported file links to its true place.
func (u *unit) place(found []*diag.Diagnostic) []diagnostic {
	placed := []diagnostic{}
	for _, d := range found {
		lines := []string{d.Message}
		for _, note := range d.Notes {
			lines = append(lines, "note: "+note)
		}
		if d.Help != "" {
			lines = append(lines, "help: "+d.Help)
		}
		shown := diagnostic{Range: u.document.rangeOf(d.Span), Severity: severities[d.Severity()], Source: "tilec", Message: strings.Join(lines, "\n")}
		if d.Span.Line > 0 && d.Span.File != u.document.name {
			shown.Range, shown.Message = u.document.rangeOf(u.wayTo(d)), d.Span.String()+": "+shown.Message
			if there, ok := u.workspace.locate(d.Span); ok {
				shown.Related = []related{{there, d.Message}}
			}
		}
		placed = append(placed, shown)
	}
	return placed
}

var callNote = regexp.MustCompile(`^reached from the call of (\S+) at (.*):(\d+):(\d+)$`)

// wayTo returns the call in the document through which a mistake in another file was reached, or else the import.
func (u *unit) wayTo(d *diag.Diagnostic) diag.Span {
	for _, note := range d.Notes {
		if match := callNote.FindStringSubmatch(note); match != nil && match[2] == u.document.name {
			line, _ := strconv.Atoi(match[3])
			column, _ := strconv.Atoi(match[4])
			return diag.Span{Line: line, Column: column, Width: len([]rune(match[1]))}
		}
	}
	quoted := `"` + u.through[d.Span.File] + `"`
	for i, line := range u.document.lines {
		before, _, found := strings.Cut(strings.TrimPrefix(line, byteOrderMark), quoted)
		if found && strings.HasSuffix(strings.TrimSpace(before), "import") && !strings.Contains(before, "//") {
			return diag.Span{Line: i + 1, Column: len([]rune(before)) + 1, Width: len([]rune(quoted))}
		}
	}
	return diag.Span{}
}
