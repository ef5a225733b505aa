package jit

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"tilec/dsl"
	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/internal/host/cache"
	"tilec/internal/host/tuning"
	"tilec/ir"
	"tilec/passes"
)

// readWinners returns what tuning has stored. A file that cannot be read costs only speed.
func (s *Source) readWinners() []tuning.Winner {
	winners, err := tuning.Read(tuning.Path())
	if err != nil {
		s.warn([]*diag.Diagnostic{diag.Warningf(diag.Span{}, "tuned schedules are not used: %v", err)})
	}
	return slices.DeleteFunc(winners, func(w tuning.Winner) bool { return !strings.HasPrefix(w.Kernel, s.Kernel.Name+"<") })
}

// classOf describes a launch that takes a declared schedule, or with nil the compiler's own.
func (in *Instance) classOf(declared *dsl.Schedule, launch Launch) tuning.Class {
	parts := []string{in.Kernel.String(), fmt.Sprint(in.source.Options.Grouped)}
	for _, name := range in.source.overrides {
		parts = append(parts, name, in.source.Options.Set[name])
	}
	if declared != nil {
		schedule := declared.Default()
		parts = append(parts, in.source.Kernel.FormatSchedule(schedule, nil, nil))
		for _, key := range slices.Sorted(maps.Keys(schedule.Spans)) {
			parts = append(parts, strings.Join(strings.Fields(schedule.Spans[key].Text), ""))
		}
	}
	digest := cache.NewKey(parts...)
	class := tuning.Class{
		Kernel: in.Kernel.Name + "<" + describeParams(in.Kernel) + ">", Digest: fmt.Sprintf("%x", digest[:12]),
		Target: in.target.Name, Device: launch.Device, Layouts: map[string]string{}, Sizes: in.topsOf(launch),
	}
	for _, arg := range in.Kernel.Args {
		if layout := layoutOf(arg, launch); layout != passes.RowMajor {
			class.Layouts[arg.Name] = string(layout)
		}
	}
	return class
}

func (in *Instance) topsOf(launch Launch) map[string]int64 {
	tops := map[string]int64{}
	for _, values := range launch.Groups {
		for _, name := range in.Kernel.Sizes {
			if size, known := values[name]; known {
				tops[name] = max(tops[name], tuning.Top(size))
			}
		}
	}
	if in.source.Options.Grouped {
		tops[abi.Groups] = tuning.Top(int64(len(launch.Groups)))
	}
	return tops
}

func layoutOf(arg *ir.Arg, launch Launch) passes.Layout {
	layout, last := launch.Layouts[arg.Name], len(arg.Shape)-1
	if len(launch.Groups) > 0 && last > 0 && layout != passes.Packed {
		if stride, known := launch.Groups[0][abi.Stride(arg.Name, last)]; known && stride != 1 {
			return passes.ColumnMajor
		}
	}
	return cmp.Or(layout, passes.RowMajor)
}

// winner is a stored one, with the sizes that it serves.
type winner struct {
	tuning.Winner
	when *formula.Expr
}

// admitted lists the stored winners that differ from a launch in their sizes at most, the latest first.
func (in *Instance) admitted(declared *dsl.Schedule, launch Launch) (winners []*winner) {
	if len(in.source.winners()) == 0 || in.source.isBatchInvariant(declared) {
		return nil
	}
	class := in.classOf(declared, launch)
	for _, stored := range in.source.winners() {
		if class.Admits(stored.Class) {
			winners = append(winners, &winner{stored, in.served(stored)})
		}
	}
	// The sizes at which a winner was timed stay its own, though a later one would serve them.
	for i, w := range winners {
		for _, older := range winners[i+1:] {
			holds, known := w.when.Eval(older.TunedAt)
			if known && holds != 0 && !maps.Equal(w.TunedAt, older.TunedAt) {
				w.when = formula.All(w.when, formula.Not(in.served(tuning.Winner{TunedAt: older.TunedAt})))
			}
		}
	}
	return winners
}

// winnerIndex finds the winners of a launch's class, without a look at those of other classes.
type winnerIndex struct {
	mu      sync.Mutex
	byClass map[winnerKey]map[string][]*winner // by the tops of the sizes
}

// winnerKey is all that decides which winners are admitted.
type winnerKey struct {
	declared        *dsl.Schedule
	device, layouts string
}

func (in *Instance) winnersFor(declared *dsl.Schedule, launch Launch) []*winner {
	var layouts []byte
	for _, arg := range in.Kernel.Args {
		layouts = append(append(layouts, layoutOf(arg, launch)...), ' ')
	}
	key, index := winnerKey{declared, launch.Device, string(layouts)}, &in.plans.winners
	index.mu.Lock()
	defer index.mu.Unlock()
	if index.byClass == nil {
		index.byClass = map[winnerKey]map[string][]*winner{}
	}
	if index.byClass[key] == nil {
		index.byClass[key] = map[string][]*winner{}
		for _, w := range in.admitted(declared, launch) {
			tops := in.spellTops(w.Sizes)
			index.byClass[key][tops] = append(index.byClass[key][tops], w)
		}
	}
	return index.byClass[key][in.spellTops(in.topsOf(launch))]
}

func (in *Instance) spellTops(tops map[string]int64) string {
	text := binary.AppendVarint(nil, tops[abi.Groups])
	for _, name := range in.Kernel.Sizes {
		text = binary.AppendVarint(text, tops[name])
	}
	return string(text)
}

// tuned returns the first winner that serves a launch and takes it, and else the usual choice.
func (in *Instance) tuned(usual *Choice, launch Launch) *Choice {
	if len(in.source.winners()) == 0 || launch.DeviceTable {
		return usual
	}
	for _, w := range in.winnersFor(usual.declared, launch) {
		if !holdsForAll(w.when, launch.Groups) {
			continue
		}
		choice := in.planWinner(w, usual, launch)
		if choice != nil && choice.takes(launch) && holdsForAll(choice.harmless, launch.Groups) {
			return choice
		}
	}
	return usual
}

// planWinner returns nil for a winner that does not fit a launch.
func (in *Instance) planWinner(w *winner, usual *Choice, launch Launch) *Choice {
	subject := subjectOf(usual.declared, w, launch)
	if choice, known := in.recall(subject, launch); known {
		return choice
	}
	choice, err := in.planKeys(usual.declared, w.Schedule, launch)
	if err != nil {
		in.rememberRefusal(subject, launch)
		return nil
	}
	choice.Tuned, choice.harmless = true, formula.Int(1)
	if w.TunedAt == nil && !in.source.Options.Grouped && len(in.Kernel.Sizes) > 0 {
		choice.harmless = in.nearItsBest(choice, usual, w.Class)
		choice.menu.Scope = slices.Concat(choice.menu.Scope, usual.menu.Scope)
	}
	in.remember(subject, launch, choice)
	return choice
}

// followKeys plans a schedule that was found in place of a declared one, or with nil of the compiler's own.
func (in *Instance) followKeys(declared *dsl.Schedule, keys map[string]string, launch Launch) (*Choice, error) {
	choice, err := in.planKeys(declared, keys, launch)
	if err != nil {
		return nil, err
	}
	return choice, CheckGuards(choice.config.Guards(), launch.Groups)
}

// planKeys is followKeys, less the check of promises.
func (in *Instance) planKeys(declared *dsl.Schedule, keys map[string]string, launch Launch) (*Choice, error) {
	base, err := in.source.override(defaultOf(declared))
	if err != nil {
		return nil, err
	}
	schedule := ir.Schedule{Name: base.Name}
	for key, value := range keys {
		if err := in.source.Kernel.Override(&schedule, key, value); err != nil {
			return nil, err
		}
	}
	schedule.FastSums, schedule.TF32 = base.FastSums, base.TF32 // accuracy is the user's to lower
	schedule.BatchInvariant = base.BatchInvariant
	choice, err := in.plan(schedule, launch, false)
	if err != nil {
		return nil, err
	}
	choice.declared, choice.Schedule, choice.keys = declared, base.Name, keys
	return choice, nil
}
