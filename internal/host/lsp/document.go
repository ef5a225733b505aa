package lsp

import (
	"net/url"
	"path/filepath"
	"strings"
	"unicode/utf16"

	"tilec/dsl"
	"tilec/internal/diag"
)

// document is one version of an open file.
type document struct {
	uri, name string
	identity  string
	version   int
	text      string
	lines     []string
}

const byteOrderMark = "\uFEFF"

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func newDocument(uri string, version int, text string) *document {
	name := nameOf(uri)
	return &document{uri: uri, name: name, identity: identityOf(name), version: version, text: text, lines: strings.Split(lineEnds.Replace(text), "\n")}
}

// nameOf gives a file's path. Any other document, such as one that was never saved, goes by its URI.
func nameOf(uri string) string {
	u, err := url.Parse(uri)
	if err != nil || u.Scheme != "file" {
		return uri
	}
	path := u.Path
	if u.Host != "" && u.Host != "localhost" {
		path = "//" + u.Host + path
	} else if filepath.VolumeName(strings.TrimPrefix(path, "/")) != "" { // /c:/kernels on Windows
		path = strings.TrimPrefix(path, "/")
	}
	return filepath.Clean(filepath.FromSlash(path))
}

func uriOf(path string) string {
	u := url.URL{Scheme: "file", Path: filepath.ToSlash(path)}
	if share, isRemote := strings.CutPrefix(u.Path, "//"); isRemote {
		host, rest, _ := strings.Cut(share, "/")
		u.Host, u.Path = host, "/"+rest
	} else if !strings.HasPrefix(u.Path, "/") {
		u.Path = "/" + u.Path
	}
	return u.String()
}

// identityOf is the same for all the paths of one file, even before it is saved.
func identityOf(name string) string {
	if path, err := filepath.EvalSymlinks(name); err == nil {
		return path
	}
	if folder, err := filepath.EvalSymlinks(filepath.Dir(name)); err == nil {
		return filepath.Join(folder, filepath.Base(name))
	}
	return name
}

// The compiler counts lines and characters from 1, after any byte order mark. The protocol counts
// lines and UTF-16 units from 0, and the mark is a unit if the editor has sent it.

func units(text []rune) int { return len(utf16.Encode(text)) }

func rangeIn(line string, span diag.Span) textRange {
	text, start := []rune(line), span.Column-1
	if span.Line == 1 && strings.HasPrefix(line, byteOrderMark) {
		start++
	}
	at := func(column int) position {
		return position{Line: max(span.Line-1, 0), Character: units(text[:min(max(column, 0), len(text))])}
	}
	return textRange{at(start), at(start + span.Width)}
}

// rangeOf gives the start of the document for a span that is no place.
func (d *document) rangeOf(span diag.Span) textRange {
	if span.Line < 1 || span.Line > len(d.lines) {
		return textRange{}
	}
	return rangeIn(d.lines[span.Line-1], span)
}

// placeOf returns a position as the compiler counts, or line 0 if the document lacks it.
func (d *document) placeOf(p position) (line, column int) {
	if p.Line < 0 || p.Line >= len(d.lines) {
		return 0, 0
	}
	text, left := d.lines[p.Line], p.Character
	if rest, isMarked := strings.CutPrefix(text, byteOrderMark); isMarked && p.Line == 0 {
		text, left = rest, left-1
	}
	column = 1
	for _, r := range text {
		if left -= utf16.RuneLen(r); left < 0 {
			break
		}
		column++
	}
	return p.Line + 1, column
}

// formatted returns the edits that lay the document out, which are none if its syntax is wrong.
// The line ends and the byte order mark stay, since an editor keeps those as settings of its own.
func (d *document) formatted() []textEdit {
	formatted, err := dsl.Format(d.name, []byte(d.text))
	text := string(formatted)
	if strings.HasPrefix(d.text, byteOrderMark) {
		text = byteOrderMark + text
	}
	if err != nil || text == lineEnds.Replace(d.text) {
		return []textEdit{}
	}
	if strings.Contains(d.text, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	last := len(d.lines) - 1
	return []textEdit{{Range: textRange{End: position{last, units([]rune(d.lines[last]))}}, NewText: text}}
}
