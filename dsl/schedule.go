package dsl

import (
	"maps"
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/target"
)

// maxAlternatives bounds the combinations that one schedule lists.
const maxAlternatives = 100_000

// Schedule is a declared schedule, with the kernel's parameters fixed.
type Schedule struct {
	Name     string
	Span     diag.Span
	Targets  []string      // none means all
	When     *formula.Expr // over sizes and integer scalars; the constant 1 if there is no condition
	WhenSpan diag.Span

	spans   map[string]diag.Span
	choices [][]edit // the alternatives of each key
}

// edit gives one key one value. It shares nothing with the schedule that it changes.
type edit func(*ir.Schedule)

// AppliesTo reports whether the schedule's list of targets admits one.
func (s *Schedule) AppliesTo(target string) bool {
	return len(s.Targets) == 0 || slices.Contains(s.Targets, target)
}

// Default returns the first alternative of each key.
func (s *Schedule) Default() ir.Schedule { return s.combination(0) }

// Alternatives returns every combination of alternatives, Default first.
func (s *Schedule) Alternatives() []ir.Schedule {
	all := make([]ir.Schedule, combinations(s.choices))
	for i := range all {
		all[i] = s.combination(i)
	}
	return all
}

func (s *Schedule) combination(index int) ir.Schedule {
	schedule := ir.Schedule{Name: s.Name, Spans: maps.Clone(s.spans)}
	for _, apply := range pick(s.choices, index) {
		apply(&schedule)
	}
	return schedule
}

// combinations counts the ways to take one of each, up to just above the limit.
func combinations[T any](choices [][]T) int {
	count := 1
	for _, choice := range choices {
		count = min(count*len(choice), maxAlternatives+1)
	}
	return count
}

// pick takes one of each. As index rises, the last choice changes fastest.
func pick[T any](choices [][]T, index int) []T {
	picked := make([]T, len(choices))
	for i, choice := range slices.Backward(choices) {
		picked[i], index = choice[index%len(choice)], index/len(choice)
	}
	return picked
}

// Schedules returns all of the kernel's schedules in order, whatever their targets.
func (k *Kernel) Schedules(params map[string]string, t *target.Target) ([]*Schedule, error) {
	tr := newTranslator(k.module, t, &report{})
	tr.signature(k, params)
	schedules := tr.schedules(k)
	if err := tr.err(); err != nil {
		return nil, err
	}
	return schedules, nil
}

func (t *translator) schedules(k *Kernel) []*Schedule {
	var schedules []*Schedule
	declared := map[string]diag.Span{}
	reader := newSettingReader(t, k)
	for _, decl := range k.schedules {
		s := t.scheduleHead(decl)
		if earlier, taken := declared[s.Name]; taken {
			t.redeclared(s.Span, s.Name, earlier)
		}
		declared[s.Name] = s.Span
		reader.settings(s, decl.Settings)
		schedules = append(schedules, s)
	}
	return schedules
}

func (t *translator) scheduleHead(decl *syntax.Schedule) *Schedule {
	s := &Schedule{Name: decl.Name.Text, Span: t.span(decl.Name.Tokens), When: formula.Int(1)}
	s.spans = map[string]diag.Span{"": s.Span}
	for _, name := range decl.Targets {
		if !slices.Contains(target.Names(), name.Text) {
			t.failf(name.Tokens, "there is no target %s", name.Text).Help = suggest(name.Text, "the targets are", target.Names())
		}
		s.Targets = append(s.Targets, name.Text)
	}
	if decl.When != nil {
		s.When, s.WhenSpan = t.launchExpr(decl.When.Tree(), bools), t.span(decl.When.Tokens)
	}
	return s
}

func (r *settingReader) settings(s *Schedule, settings []*syntax.Setting) {
	for _, setting := range settings {
		name := setting.Key.Text
		k := findKey(name)
		switch earlier, taken := s.spans[name]; {
		case k == nil:
			r.failf(setting.Key.Tokens, "there is no schedule key %s", name).Help = suggest(name, "the keys are", keyNames())
		case taken:
			r.failf(setting.Key.Tokens, "%s is already set", name).Notef("the first is at %s", earlier).
				Helpf("list alternatives on one line, with | between them")
		default:
			s.spans[name] = r.span(setting.Value.Tokens)
			s.choices = append(s.choices, r.alternatives(k, setting.Value))
		}
	}
	if combinations(s.choices) > maxAlternatives {
		r.errorf(s.Span, "%s has more than %d combinations of alternatives", s.Name, maxAlternatives)
	}
}
