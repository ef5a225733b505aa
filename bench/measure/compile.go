package main

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tilec"
)

// compile leaves each trial with the candidates that are ready to time. Cases share many, and the likeliest of all go first.
func compile(ctx context.Context, trials []*trial, data *pools, deadline time.Time) error {
	var work errgroup.Group
	work.SetLimit(runtime.NumCPU())
	for _, t := range trials {
		work.Go(func() error { return t.list(data) })
	}
	if err := work.Wait(); err != nil {
		return err
	}
	compiled := map[string]bool{}
	for rank := range *most {
		for _, t := range trials {
			if rank >= len(t.candidates) || compiled[t.candidates[rank].Variant] || time.Now().After(deadline) {
				continue
			}
			c := t.candidates[rank]
			compiled[c.Variant] = true
			work.Go(func() error {
				if _, err := c.Kernel.Bind(ctx, t.device, t.sets[0]); err != nil {
					return fmt.Errorf("%v, %s: %w", t.Case, c.Variant, err)
				}
				scheduleOf(c)
				return nil
			})
		}
	}
	for _, t := range trials {
		t.candidates = slices.DeleteFunc(t.candidates, func(c tilec.Candidate) bool { return !compiled[c.Variant] })
		t.candidates = t.candidates[:min(len(t.candidates), 2**most)]
	}
	return work.Wait()
}

func (t *trial) list(data *pools) error {
	call, err := t.Call()
	if err != nil {
		return err
	}
	options := tilec.Options{Set: call.Params, Layouts: map[string]tilec.Layout{}}
	for _, setting := range t.keys {
		key, value, _ := strings.Cut(setting, "=")
		options.Set[key] = value
	}
	for _, name := range call.ColumnMajor {
		options.Layouts[name] = tilec.ColumnMajor
	}
	kernel, err := tilec.Load(call.Kernel, options)
	if err != nil {
		return err
	}
	if t.sets, err = data.setsFor(kernel, t.Case); err != nil {
		return err
	}
	t.device = data.device
	if t.candidates, err = kernel.Candidates(t.device, max(*most, *reuse), t.sets[0]); err != nil {
		return err
	}
	// The untuned one would search again when it is timed. The kernel itself remembers what it has planned.
	scheduleOf(t.candidates[0])
	t.candidates[0].Kernel = kernel
	_, err = kernel.Plan(t.device, t.sets[0])
	return err
}

// schedules holds each variant's keys, by its name.
var schedules sync.Map

// scheduleOf returns a candidate's keys, as a Timing has them.
func scheduleOf(c tilec.Candidate) string {
	if known, isKnown := schedules.Load(c.Variant); isKnown {
		return known.(string)
	}
	var keys []string
	for line := range strings.Lines(c.Schedule()) {
		if key, value, isKey := strings.Cut(line, " = "); isKey {
			keys = append(keys, strings.TrimSpace(key)+"="+strings.ReplaceAll(strings.TrimSpace(value), " ", ""))
		}
	}
	schedule := strings.Join(keys, ";")
	schedules.Store(c.Variant, schedule)
	return schedule
}
