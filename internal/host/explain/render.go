package explain

import (
	_ "embed"
	html "html/template"
	"io"
	"strings"
	"text/template"
)

var (
	//go:embed report.txt
	textSource string
	//go:embed page.html
	pageSource string
	//go:embed page.css
	style string
	//go:embed page.js
	script string
)

var functions = template.FuncMap{
	"indent":  func(text string) string { return "  " + strings.ReplaceAll(text, "\n", "\n  ") },
	"next":    func(i int) int { return i + 1 },
	"percent": percent,
	"tracks":  func() []string { return tracks },
	"style":   func() html.CSS { return html.CSS(style) },
	"script":  func() html.JS { return html.JS(script) },
}

// WriteText writes the report for a terminal.
func (r *Report) WriteText(to io.Writer) error {
	return template.Must(template.New("").Funcs(functions).Parse(textSource)).Execute(to, r)
}

// WriteHTML writes a page that needs no other file.
func (r *Report) WriteHTML(to io.Writer) error {
	return html.Must(html.New("").Funcs(functions).Parse(pageSource)).Execute(to, r)
}
