package jit

import (
	"slices"
	"strings"
	"sync/atomic"

	"tilec/dsl"
	"tilec/internal/formula"
	"tilec/internal/menu"
	"tilec/passes"
)

// mostPlans bounds what an instance remembers: enough for every variant of 128 weight shapes.
const mostPlans = 2048

// plans holds the outcomes of an instance's searches: a choice, or nil for a schedule that does not fit.
type plans struct {
	index    *menu.Index[subject, *Choice]
	winners  winnerIndex
	searches atomic.Int64
}

func newPlans() *plans { return &plans{index: menu.NewIndex[subject, *Choice](mostPlans)} }

// Searches counts how often the chooser has run.
func (in *Instance) Searches() int64 { return in.plans.searches.Load() }

// subject is all that decides a search, but for the launch's values.
type subject struct {
	declared *dsl.Schedule
	winner   *winner
	layouts  string
}

func subjectOf(declared *dsl.Schedule, w *winner, launch Launch) subject {
	var layouts []string
	for name, layout := range launch.Layouts {
		if layout != passes.RowMajor {
			layouts = append(layouts, name+"="+string(layout))
		}
	}
	slices.Sort(layouts)
	return subject{declared, w, strings.Join(layouts, " ")}
}

// sharesPlans reports whether a launch is one whole set of values, which is what a scope speaks of.
func (in *Instance) sharesPlans(launch Launch) bool {
	return len(launch.Groups) == 1 && !launch.hinted && !launch.afresh && !in.source.Options.Grouped
}

func (in *Instance) recall(s subject, launch Launch) (choice *Choice, known bool) {
	if !in.sharesPlans(launch) {
		return nil, false
	}
	return in.plans.index.Find(s, launch.Groups[0])
}

func (in *Instance) remember(s subject, launch Launch, choice *Choice) {
	if !in.sharesPlans(launch) {
		return
	}
	// Configs and costs are large, so equal ones are kept once.
	for _, other := range in.plans.index.Values() {
		if other != nil && other.Key == choice.Key {
			choice.config = other.config
		}
		if other != nil && slices.EqualFunc(other.menu.Costs, choice.menu.Costs, (*formula.Expr).Equal) {
			choice.menu.Costs = other.menu.Costs
		}
	}
	in.plans.index.Add(s, choice.menu, choice)
}

// rememberRefusal notes that a schedule does not fit. A search that fails gives no scope, so
// this takes that of the compiler's own choice, which asks the same about the tensors.
func (in *Instance) rememberRefusal(s subject, launch Launch) {
	if !in.sharesPlans(launch) {
		return
	}
	if own, err := in.planDeclared(nil, launch); err == nil {
		in.plans.index.Add(s, menu.Menu{Scope: own.menu.Scope}, nil)
	}
}
