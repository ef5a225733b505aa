package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tilec"
	"tilec/internal/prediction"
)

// ranking is what the timing model predicts for a candidate.
type ranking struct {
	tilec.Candidate
	clocks int64
	loop   *prediction.Loop // of its longest launch
	err    error
}

// rank orders a problem's candidates by the emulator's timing model. It stores no winner, since nothing was measured.
func (t *tuner) rank(ctx context.Context, device *tilec.Device, p *problem) (err error) {
	t.progress("planning " + p.id)
	r := &rig{problem: p, device: device, setCount: 1, blank: true}
	defer func() { err = cmp.Or(err, r.free()) }()
	if err := r.upload(); err != nil {
		return err
	}
	candidates, err := r.search(&Command{Subject: t.Subject, Search: &search{ID: p.id, Most: t.Most}}, t.note)
	if err != nil {
		return err
	}
	t.say("%s for %s: %d candidates, ranked by a model of one compute unit. These are predictions, not measurements.", p.id, t.Target, len(candidates))
	rankings := t.predictAll(ctx, r, candidates)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	usual := rankings[0]
	for _, c := range rankings {
		if c.err != nil {
			t.say("   FAILED  %s\n    %v", c.Variant, c.err)
		}
	}
	rankings = slices.DeleteFunc(rankings, func(c ranking) bool { return c.err != nil })
	if len(rankings) == 0 {
		return errors.New("no candidate could be predicted")
	}
	slices.SortStableFunc(rankings, func(a, b ranking) int { return cmp.Compare(a.clocks, b.clocks) })
	t.say("%11s %9s  variant", "clocks", "loop busy")
	for _, c := range rankings {
		busy := "-"
		if c.loop != nil {
			busy = fmt.Sprintf("%.1f%%", 100*c.loop.Busy)
		}
		t.say("%11d %9s  %s", c.clocks, busy, c.Variant)
	}
	best, gain := rankings[0], ""
	if usual.err == nil {
		gain = fmt.Sprintf(", in %.3f of the untuned one's clocks", float64(best.clocks)/float64(usual.clocks))
	}
	t.say("predicted fastest for %s%s: %s", p.id, gain, best.Variant)
	return t.print(best.Candidate, "predicted, not measured: ")
}

func (t *tuner) predictAll(ctx context.Context, r *rig, candidates []tilec.Candidate) []ranking {
	rankings := make([]ranking, len(candidates))
	var work errgroup.Group
	work.SetLimit(runtime.NumCPU())
	var done atomic.Int64
	for i, c := range candidates {
		work.Go(func() error {
			rankings[i].Candidate = c
			rankings[i].err = rankings[i].predict(ctx, r)
			t.progress(fmt.Sprintf("predicting, %d of %d to go", int64(len(candidates))-done.Add(1), len(candidates)))
			return nil
		})
	}
	_ = work.Wait()
	return rankings
}

func (c *ranking) predict(ctx context.Context, r *rig) (err error) {
	sets, err := r.argumentsFor(c.Kernel)
	if err != nil {
		return err
	}
	call, err := c.Kernel.Bind(ctx, r.device, sets[0]...)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, call.Close()) }()
	var launches []prediction.Launch
	if err := call.Launch(prediction.Ask(ctx, func(l prediction.Launch) { launches = append(launches, l) }), r.device.Stream()); err != nil {
		return err
	}
	if len(launches) == 0 {
		return errors.New("it has no workgroups at these sizes")
	}
	longest := int64(0)
	for _, launch := range launches {
		if launch.Clocks == 0 {
			return errors.New("its workgroups are too long to trace; try smaller sizes")
		}
		if c.clocks += launch.Clocks; launch.Clocks > longest {
			longest, c.loop = launch.Clocks, launch.Loop
		}
	}
	return nil
}
