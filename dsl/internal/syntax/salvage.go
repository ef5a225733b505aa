package syntax

import (
	"slices"
	"strings"
)

// Salvage adds to the declarations that Parse gave for a file that is being typed. The one with the first
// mistake is kept if it parses without one line: the mistake's, or one just before, which was left unfinished.
func (s *Source) Salvage(decls []*Decl, mistakeLine int) (*Source, []*Decl) {
	const linesTried = 4
	for line := mistakeLine; line > max(0, mistakeLine-linesTried); line-- {
		lines := slices.Clone(s.lines)
		lines[line-1] = ""
		mended := &Source{Name: s.Name, text: strings.Join(lines, "\n"), lines: lines}
		if more, _ := mended.Parse(); len(more) > len(decls) {
			return mended, more
		}
	}
	return s, decls
}
