package jit

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"tilec/internal/formula"
	"tilec/internal/host/tuning"
	"tilec/ir"
	"tilec/passes"
)

// Candidates lists the variants that are worth timing for a launch, the usual one first:
// those of its schedule's alternatives that take it, or if that has none, at most so many
// ways to fill in what it leaves open.
func (in *Instance) Candidates(launch Launch, most int) ([]*Choice, error) {
	usual, err := in.chooseUsual(launch)
	if err != nil {
		return nil, err
	}
	schedules := []ir.Schedule{{}}
	if usual.declared != nil {
		schedules = usual.declared.Alternatives()
	}
	for i := range schedules {
		if schedules[i], err = in.source.override(schedules[i]); err != nil {
			return nil, err
		}
	}
	if len(schedules) > 1 {
		most = len(schedules)
	} else {
		others, err := passes.Alternatives(in.Kernel, in.request(schedules[0], launch, false), most)
		if err != nil {
			return nil, err
		}
		schedules = append(schedules, others...)
	}
	var candidates []*Choice
	seen := map[string]bool{}
	for _, schedule := range schedules {
		// Each goes through the text in which it would be stored.
		choice, err := in.followKeys(usual.declared, in.keysOf(schedule), launch)
		if err == nil && !seen[choice.Name] && len(candidates) < most {
			seen[choice.Name], candidates = true, append(candidates, choice)
		}
	}
	return candidates, nil
}

func (in *Instance) keysOf(schedule ir.Schedule) map[string]string {
	keys := map[string]string{}
	for line := range strings.Lines(in.source.Kernel.FormatSchedule(schedule, nil, nil)) {
		if key, value, ok := strings.Cut(line, " = "); ok {
			keys[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return keys
}

// Follow plans a candidate again, for another launch.
func (in *Instance) Follow(candidate *Choice, launch Launch) (*Choice, error) {
	if in.plans != candidate.instance.plans {
		return nil, errors.New("the candidate was found for other types, or another target")
	}
	return in.followKeys(candidate.declared, candidate.keys, launch)
}

// settled returns a candidate's keys with the compiler's choices written out, so that
// all the sizes that it serves get the variant that was timed.
func (c *Choice) settled(launch Launch) map[string]string {
	keys, schedule := c.keys, c.config.Schedule()
	adopt := func(other map[string]string) bool {
		choice, err := c.instance.followKeys(c.declared, other, launch)
		same := err == nil && choice.Name == c.Name
		if same {
			keys = other
		}
		return same
	}
	adopt(c.instance.keysOf(schedule))
	// These two say "none" only by a 1, along some axis that takes them.
	for _, key := range []string{"split", "cluster"} {
		for _, axis := range slices.Sorted(maps.Keys(schedule.Block)) {
			with := maps.Clone(keys)
			if with[key] = "(" + axis + ": 1)"; keys[key] != "" || adopt(with) {
				break
			}
		}
	}
	return keys
}

// winner describes a candidate as the winner of the launch that it was found for.
func (c *Choice) winner(launch Launch) tuning.Winner {
	in := c.instance
	winner := tuning.Winner{Class: in.classOf(c.declared, launch), Schedule: c.settled(launch)}
	if in.source.Options.Grouped || len(in.Kernel.Sizes) == 0 {
		return winner
	}
	winner.TunedAt = map[string]int64{}
	for _, name := range in.Kernel.Sizes {
		winner.TunedAt[name] = launch.Groups[0][name]
	}
	tuned, tunedErr := in.followKeys(c.declared, winner.Schedule, launch)
	usual, usualErr := in.chooseUsual(launch)
	if tunedErr == nil && usualErr == nil {
		first := in.Kernel.Sizes[0]
		winner.Serves = map[string][2]int64{first: safeRange(tuned, usual, first, launch.Groups[0])}
	}
	return winner
}

// Source prints a candidate as a schedule for the launches that it would serve as a winner.
func (c *Choice) Source(launch Launch) string {
	in, schedule, winner := c.instance, ir.Schedule{Name: "tuned"}, c.winner(launch)
	for key, value := range winner.Schedule {
		_ = in.source.Kernel.Override(&schedule, key, value) // the candidate was planned from them
	}
	when := in.served(winner)
	if c.declared != nil {
		when = formula.All(c.declared.When, when)
	}
	return in.source.Kernel.FormatSchedule(schedule, []string{in.target.Name}, when)
}

// Store makes a candidate the winner of its launch, and returns the file's path.
func (c *Choice) Store(launch Launch, micros float64) (string, error) {
	if c.instance.source.isBatchInvariant(c.declared) {
		return "", errors.New("a winner serves only some batches, so batch_invariant takes none; declare it as a schedule with no when")
	}
	path := tuning.Path()
	if path == "" {
		return "", errors.New("there is no file for winners; name one in TILEC_TUNING")
	}
	winner := c.winner(launch)
	winner.Micros = micros
	return path, tuning.Add(path, winner)
}
