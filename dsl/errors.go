package dsl

import (
	"cmp"
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
)

// Errors is every mistake of one run, in source order.
type Errors []*diag.Diagnostic

func (e Errors) Error() string {
	messages := make([]string, len(e))
	for i, mistake := range e {
		messages[i] = mistake.Error()
	}
	return strings.Join(messages, "\n")
}

// Unwrap lets errors.As find the first diagnostic.
func (e Errors) Unwrap() []error {
	errs := make([]error, len(e))
	for i, mistake := range e {
		errs[i] = mistake
	}
	return errs
}

// report collects mistakes, at most one for each place.
type report struct {
	mistakes Errors
	failures int // counts the dropped ones too
}

// entry is a diagnostic that is already in a report. It may be added to, but unlike an
// error it needs no handling.
type entry diag.Diagnostic

func (e *entry) Notef(format string, args ...any) *entry {
	return (*entry)((*diag.Diagnostic)(e).Notef(format, args...))
}

func (e *entry) Helpf(format string, args ...any) *entry {
	return (*entry)((*diag.Diagnostic)(e).Helpf(format, args...))
}

func (r *report) full() bool { return len(r.mistakes) >= syntax.MaxMistakes }

func (r *report) add(mistake *diag.Diagnostic) *entry {
	r.failures++
	repeated := slices.ContainsFunc(r.mistakes, func(earlier *diag.Diagnostic) bool {
		return earlier.Span == mistake.Span && (mistake.Span.Line > 0 || earlier.Message == mistake.Message)
	})
	if !repeated && !r.full() {
		r.mistakes = append(r.mistakes, mistake)
	}
	return (*entry)(mistake)
}

func (r *report) errorf(at diag.Span, format string, args ...any) *entry {
	return r.add(diag.Errorf(at, format, args...))
}

func (r *report) redeclared(at diag.Span, name string, earlier diag.Span) *entry {
	return r.errorf(at, "%s is already declared", name).Notef("the first is at %s", earlier)
}

func (r *report) err() error {
	if len(r.mistakes) == 0 {
		return nil
	}
	slices.SortStableFunc(r.mistakes, func(a, b *diag.Diagnostic) int {
		return cmp.Or(cmp.Compare(a.Span.File, b.Span.File), a.Span.Line-b.Span.Line, a.Span.Column-b.Span.Column)
	})
	return r.mistakes
}

// suggest offers the likeliest spelling, or else lists what there is to choose from.
func suggest(word, what string, candidates []string) string {
	if hint := syntax.Suggest(word, candidates); hint != "" || len(candidates) == 0 {
		return hint
	}
	return what + " " + strings.Join(candidates, ", ")
}
