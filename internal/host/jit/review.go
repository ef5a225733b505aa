package jit

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tilec/internal/diag"
	"tilec/internal/host/assembler"
	"tilec/internal/planned"
	"tilec/lower/toolchain"
)

// Finding is a remark or a warning, with the targets that it holds for.
type Finding struct {
	*diag.Diagnostic
	Targets []string
}

// Remarks says which fast paths the variant declines.
func (c *Choice) Remarks() (remarks []*diag.Diagnostic) {
	for _, given := range planned.Of(c.config).Remarks {
		remark := *given
		remark.Warning, remark.Remark = false, true
		if !slices.ContainsFunc(remarks, func(seen *diag.Diagnostic) bool { return seen.Error() == remark.Error() }) {
			remarks = append(remarks, &remark)
		}
	}
	return remarks
}

// Review is what slows a file's variants.
type Review struct {
	Findings []Finding
	// Unchecked has a sentence for each reason why spills were not looked for.
	Unchecked []string
}

// verdict is what is found of one variant.
type verdict struct {
	choice    *Choice
	found     []*diag.Diagnostic
	unchecked string
}

// ReviewOf gathers the variants' remarks. If compiles is set, it also compiles each to look for
// spills, as far as the tools are there. An error is one that a build would meet too.
func ReviewOf(ctx context.Context, choices []*Choice, compiles bool) (Review, error) {
	verdicts := make([]verdict, len(choices))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, choice := range choices {
		verdicts[i] = verdict{choice: choice, found: choice.Remarks()}
		if compiles {
			group.Go(func() error { return verdicts[i].addSpills(ctx) })
		}
	}
	err := group.Wait()
	return Review{Findings: merge(verdicts), Unchecked: unchecked(verdicts)}, cmp.Or(ctx.Err(), err)
}

func (v *verdict) addSpills(ctx context.Context) error {
	t := v.choice.instance.target
	if _, err := toolchain.Find(ctx, t); err != nil {
		v.unchecked = "no LLVM that fits was found; see tilec version"
		return nil
	}
	if err := assembler.CanAsk(t); err != nil {
		v.unchecked = err.Error()
		return nil
	}
	code, err := Compile(ctx, v.choice)
	if err != nil {
		return err
	}
	usages, err := assembler.Ask(ctx, t, code.Object, code.Variants[0].Steps)
	if err != nil {
		v.unchecked = err.Error()
		return nil
	}
	v.found = append(v.found, v.choice.Spills(code.Variants[0], usages)...)
	return nil
}

// merge lists each finding once, in the order of the source, with a note on where it holds.
func merge(verdicts []verdict) (findings []Finding) {
	var distinct []*diag.Diagnostic
	holders := map[string][]*Choice{}
	for _, v := range verdicts {
		for _, d := range v.found {
			text := d.Error()
			if holders[text] == nil {
				distinct = append(distinct, d)
			}
			holders[text] = append(holders[text], v.choice)
		}
	}
	for _, d := range distinct {
		var targets, schedules []string
		for _, choice := range holders[d.Error()] {
			targets = appendNew(targets, choice.instance.target.Name)
			schedules = appendNew(schedules, choice.Schedule)
		}
		where := "on " + strings.Join(targets, ", ")
		if !slices.Contains(schedules, "") { // the compiler's own choice is free of it
			where += ", with schedule " + strings.Join(schedules, " or ")
		}
		placed := *d
		placed.Notes = append(slices.Clip(d.Notes), where)
		findings = append(findings, Finding{&placed, targets})
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.Span.File, b.Span.File), cmp.Compare(a.Span.Line, b.Span.Line))
	})
	return findings
}

func unchecked(verdicts []verdict) (sentences []string) {
	var reasons []string
	targets := map[string][]string{}
	for _, v := range verdicts {
		if v.unchecked != "" {
			reasons = appendNew(reasons, v.unchecked)
			targets[v.unchecked] = appendNew(targets[v.unchecked], v.choice.instance.target.Name)
		}
	}
	for _, reason := range reasons {
		sentences = append(sentences, fmt.Sprintf("spills were not checked on %s: %s", strings.Join(targets[reason], ", "), reason))
	}
	return sentences
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
