package dsl

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
)

// Override applies one --set, such as block.k=64 or pad=m,n, to a schedule of k. It
// changes none of the maps and slices that s shares with other schedules.
func (k *Kernel) Override(s *ir.Schedule, name, value string) error {
	if mistake := k.override(s, name, strings.TrimSpace(value)); mistake != nil {
		mistake.Span, mistake.Message = diag.Span{}, fmt.Sprintf("%s=%s: %s", name, value, mistake.Message)
		return mistake
	}
	return nil
}

func (k *Kernel) override(s *ir.Schedule, name, text string) *diag.Diagnostic {
	keyName, entry, partial := strings.Cut(name, ".")
	key := findKey(keyName)
	switch {
	case key == nil:
		return &diag.Diagnostic{Message: "there is no schedule key " + keyName, Help: suggest(keyName, "the keys are", keyNames())}
	case partial && key.form != numbered:
		return &diag.Diagnostic{Message: keyName + " is set as a whole", Help: "write " + keyName + "=..."}
	case text == "" && key.form != listed:
		return &diag.Diagnostic{Message: "the value is missing"}
	case partial && strings.ContainsAny(entry+text, ",:"):
		return &diag.Diagnostic{Message: "give one value for one axis"}
	}
	apply, mistake := k.readEdit(key, asSource(key, entry, partial, text))
	if mistake != nil {
		return mistake
	}
	before := *s
	apply(s)
	if partial {
		merged := map[string]int{}
		maps.Copy(merged, *key.numbers(&before))
		maps.Copy(merged, *key.numbers(s))
		if text == "auto" {
			delete(merged, entry)
		}
		*key.numbers(s) = merged
	}
	s.Spans = maps.Clone(s.Spans)
	delete(s.Spans, keyName)
	return nil
}

// asSource writes a value as a schedule would: a shell makes parentheses awkward.
func asSource(key *key, entry string, partial bool, text string) string {
	switch {
	case partial && text == "auto":
		return "(" + entry + ": 1)" // so that the name is checked
	case partial:
		return "(" + entry + ": " + text + ")"
	case text == "auto" || strings.HasPrefix(text, "("):
	case key.form == listed || key.form == numbered && strings.Contains(text, ":"):
		return "(" + text + ")"
	}
	return text
}

func (k *Kernel) readEdit(key *key, text string) (edit, *diag.Diagnostic) {
	source, mistake := syntax.NewSource("the value", []byte(text))
	if mistake != nil {
		return nil, mistake
	}
	value, mistake := source.ParseValue()
	if mistake != nil {
		return nil, mistake
	}
	t := newTranslator(&module{source: source}, nil, &report{})
	edits := newSettingReader(t, k).alternatives(key, value)
	switch {
	case len(t.mistakes) > 0:
		return nil, t.mistakes[0]
	case len(edits) != 1:
		return nil, &diag.Diagnostic{Message: "give one value; alternatives belong in a schedule"}
	}
	return edits[0], nil
}

// FormatSchedule prints s as the source of a schedule of k. targets and when may be nil.
func (k *Kernel) FormatSchedule(s ir.Schedule, targets []string, when *formula.Expr) string {
	if s.Name == "" {
		s.Name = "chosen"
	}
	var out strings.Builder
	fmt.Fprintf(&out, "schedule %s of %s", s.Name, k.Name)
	if len(targets) > 0 {
		out.WriteString(" for " + strings.Join(targets, ", "))
	}
	switch {
	case when == nil || when.Is(1):
	case when.Is(0):
		out.WriteString(" when false")
	default:
		out.WriteString(" when " + when.String())
	}
	out.WriteString(" {\n")
	var lines [][2]string
	width, subjects := 0, k.subjects()
	for _, key := range keys {
		if text := key.format(&s, subjects[key.subject]); text != "" {
			lines, width = append(lines, [2]string{key.name, text}), max(width, len(key.name))
		}
	}
	for _, line := range lines {
		fmt.Fprintf(&out, "    %-*s = %s\n", width, line[0], line[1])
	}
	return out.String() + "}\n"
}

// format gives the key's value with its names in the given order, or "" for auto.
func (k *key) format(s *ir.Schedule, order []string) string {
	switch k.form {
	case listed:
		if *k.list(s) == nil {
			return ""
		}
		return "(" + strings.Join(*k.list(s), ", ") + ")"
	case numbered:
		numbers := *k.numbers(s)
		if len(numbers) == 0 {
			return ""
		}
		entries := slices.Sorted(maps.Keys(numbers))
		slices.SortStableFunc(entries, func(a, b string) int { return slices.Index(order, a) - slices.Index(order, b) })
		for i, name := range entries {
			entries[i] = fmt.Sprintf("%s: %d", name, numbers[name])
		}
		return "(" + strings.Join(entries, ", ") + ")"
	}
	return k.get(s)
}
