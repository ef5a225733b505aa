package dsl

import (
	"slices"
	"strconv"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
)

// settingReader checks the values of schedule keys against one kernel.
type settingReader struct {
	*translator
	names map[subject][]string
}

func newSettingReader(t *translator, k *Kernel) *settingReader {
	return &settingReader{translator: t, names: k.subjects()}
}

// subjects lists what a schedule may name, in source order: the inputs, and the axes of
// every branch and of every function that the kernel mentions.
func (k *Kernel) subjects() map[subject][]string {
	names := map[subject][]string{instructionAxes: {"m", "n", "k"}}
	add := func(name string, subjects ...subject) {
		for _, s := range subjects {
			if !slices.Contains(names[s], name) {
				names[s] = append(names[s], name)
			}
		}
	}
	for _, arg := range k.Args {
		if arg.Access == ir.In && arg.Rank > 0 {
			add(arg.Name, inputTensors)
		}
	}
	var visit func(b *syntax.Block)
	visit = func(b *syntax.Block) {
		for _, s := range b.Stmts {
			switch {
			case s.Grid != nil:
				for _, r := range s.Grid.Ranges {
					add(r.Name.Text, anyAxis, gridAxes)
				}
			case s.For != nil && s.For.Step == nil:
				add(s.For.Range.Name.Text, anyAxis, plainAxes)
			case s.For != nil:
				add(s.For.Range.Name.Text, anyAxis)
			case s.Axis != nil && s.Axis.Max == nil:
				add(s.Axis.Range.Name.Text, anyAxis, plainAxes, gridAxes)
			case s.Axis != nil:
				add(s.Axis.Range.Name.Text, anyAxis)
			}
			for _, inner := range s.Blocks() {
				visit(inner)
			}
		}
	}
	for _, body := range k.bodies() {
		visit(body)
	}
	return names
}

// bodies lists the kernel's body and those of the kernels and functions that it mentions, directly or not.
func (k *Kernel) bodies() []*syntax.Block {
	var bodies []*syntax.Block
	var queue []*function
	for _, kernel := range append([]*Kernel{k}, k.callees()...) {
		queue = append(queue, &function{decl: &syntax.Func{Body: kernel.decl.Body}, module: kernel.module})
	}
	seen := map[*function]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		mention := func(tokens syntax.Tokens) {
			for _, token := range tokens {
				if fn := queue[0].module.funcs[token.Value]; fn != nil && !seen[fn] {
					seen[fn], queue = true, append(queue, fn)
				}
			}
		}
		decl := queue[0].decl
		if decl.Body == nil {
			mention(decl.Value.Tokens)
			continue
		}
		bodies = append(bodies, decl.Body)
		for _, s := range decl.Body.Stmts {
			mention(s.Tokens)
		}
	}
	return bodies
}

// alternatives reads a key's value. After a mistake, some are missing.
func (r *settingReader) alternatives(k *key, v *syntax.Value) []edit {
	var edits []edit
	for _, list := range v.Lists {
		switch k.form {
		case numbered:
			edits = append(edits, r.numberedList(k, list, maxAlternatives+1-len(edits))...)
		case listed:
			edits = append(edits, r.nameList(k, list.Entries))
		default:
			r.failf(v.Tokens, "%s takes one value, without parentheses", k.name)
		}
	}
	if v.Single != nil {
		for _, n := range v.Single.Alternatives() {
			if apply := r.single(k, n); apply != nil {
				edits = append(edits, apply)
			}
		}
	}
	if k.inexact && len(edits) > 1 {
		r.failf(v.Tokens, "%s changes results, so it takes no alternatives", k.name)
	}
	return edits
}

func (r *settingReader) single(k *key, n *syntax.Node) edit {
	word := syntax.Text(n.Tokens)
	switch {
	case word == "auto":
		return k.reset
	case k.form == listed && n.Kind == syntax.Ident:
		return r.nameList(k, []*syntax.Entry{{Name: syntax.Name{Tokens: n.Tokens, Text: n.Text}}})
	case k.form == listed || k.form == numbered:
		r.failf(n.Tokens, "%s takes a list, such as %s", k.name, r.example(k))
		return nil
	case k.form == counted:
		count, ok := r.integerIn(n, k.name, 1, k.limit)
		if !ok {
			return nil
		}
		word = strconv.Itoa(count)
	case !slices.Contains(k.words, word):
		r.failf(n.Tokens, "%s cannot be %s", k.name, word).Help = suggestWord(word, append(slices.Clone(k.words), "auto"))
		return nil
	}
	return func(s *ir.Schedule) { k.set(s, word) }
}

func suggestWord(word string, words []string) string {
	if _, err := strconv.Atoi(word); err == nil {
		word = "" // a number is no misspelling
	}
	return suggest(word, "it is one of", words)
}

func (r *settingReader) example(k *key) string {
	name := "m"
	if names := r.names[k.subject]; len(names) > 0 {
		name = names[0]
	}
	if k.form == numbered {
		return "(" + name + ": " + strconv.Itoa(min(64, k.limit/8)) + ")"
	}
	return "(" + name + ")"
}

var subjectWords = map[subject]struct{ one, all string }{
	anyAxis:         {"an axis of the kernel", "its axes are"},
	gridAxes:        {"a grid axis, or an axis without max", "those are"},
	plainAxes:       {"the axis of a plain for, or an axis without max", "those are"},
	instructionAxes: {"an axis of a matrix instruction", "its own axes are"},
	inputTensors:    {"an input tensor", "the inputs are"},
}

// entryNames checks the names in a list.
func (r *settingReader) entryNames(k *key, entries []*syntax.Entry) []string {
	names := []string{}
	for _, entry := range entries {
		name, words := entry.Name, subjectWords[k.subject]
		switch {
		case r.full():
			return names
		case !slices.Contains(r.names[k.subject], name.Text):
			r.failf(name.Tokens, "%s is not %s", name.Text, words.one).Help = suggest(name.Text, words.all, r.names[k.subject])
		case slices.Contains(names, name.Text):
			r.failf(name.Tokens, "%s is listed twice", name.Text)
		}
		names = append(names, name.Text)
	}
	return names
}

func (r *settingReader) nameList(k *key, entries []*syntax.Entry) edit {
	names := r.entryNames(k, entries)
	if i := slices.IndexFunc(entries, func(e *syntax.Entry) bool { return e.Value != nil }); i >= 0 {
		r.failf(entries[i].Value.Tokens, "%s takes names alone, such as (%s)", k.name, strings.Join(names, ", "))
	}
	return func(s *ir.Schedule) { *k.list(s) = slices.Clone(names) }
}

// numberedList gives the combinations of a list's alternatives, as many as there is room for.
func (r *settingReader) numberedList(k *key, list *syntax.List, room int) []edit {
	names := r.entryNames(k, list.Entries)
	if slices.ContainsFunc(list.Entries, func(e *syntax.Entry) bool { return e.Value == nil }) {
		r.failf(list.Tokens, "%s takes a number for each name, such as %s", k.name, r.example(k))
		return nil
	}
	choices := make([][]int, len(names))
	for i, name := range names {
		for _, n := range list.Entries[i].Value.Alternatives() {
			number, _ := r.integerIn(n, k.name+"."+name, 1, k.limit)
			choices[i] = append(choices[i], number)
		}
	}
	edits := make([]edit, min(room, combinations(choices)))
	for index := range edits {
		edits[index] = func(s *ir.Schedule) {
			numbers := map[string]int{}
			for i, number := range pick(choices, index) {
				numbers[names[i]] = number
			}
			*k.numbers(s) = numbers
		}
	}
	return edits
}
