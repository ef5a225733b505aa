package timing

import (
	"cmp"
	"slices"
	"sort"

	"tilec/internal/prediction"
)

// stepAt returns the index of a wave's first step that issues at or after a time.
func (w *wave) stepAt(time clock) int {
	return sort.Search(len(w.Steps), func(i int) bool { return w.Steps[i].issued >= time })
}

// doing is a part of a wave's time.
type doing struct {
	interval
	activity prediction.Activity
	source   string
}

// follow visits what a wave does in an interval: for each step, its stall and then its issue.
func (u *unit) follow(w *wave, during interval, visit func(doing)) {
	for i := max(0, w.stepAt(during.from)-1); i < len(w.Steps) && w.Steps[i].issued < during.to; i++ {
		step, in := w.Steps[i], &u.Code[w.Steps[i].Line]
		parts := [2]doing{{interval{step.issued, step.issued + in.time}, activities[in.kind], in.source}}
		if in.kind == barrier {
			parts[0].to = w.group.meetingAfter(step.issued).released
		}
		if i+1 < len(w.Steps) {
			next := w.Steps[i+1]
			parts[1] = doing{interval{parts[0].to, next.issued}, next.stall, u.Code[next.Line].source}
		}
		for _, part := range parts {
			if part.interval = part.within(during); part.length() > 0 {
				visit(part)
			}
		}
	}
}

// ledger adds up the matrix cores' idle clocks, by a loss with no share.
type ledger map[prediction.Loss]int

func (l ledger) add(d doing) {
	l[prediction.Loss{Activity: d.activity, Source: d.source}] += int(d.length())
}

// blame divides the matrix cores' time in some windows into work and losses.
func (u *unit) blame(windows []interval) *prediction.Loop {
	idle, busy, total := ledger{}, 0, 0
	for _, s := range u.simds {
		for _, window := range windows {
			total += int(window.length())
			free := window.from
			first := sort.Search(len(s.products), func(i int) bool { return s.products[i].to > window.from })
			for _, p := range s.products[first:] {
				u.blameGap(idle, p.by, interval{free, p.from}.within(window))
				busy += int(p.within(window).length())
				if free = p.to; free >= window.to {
					break
				}
			}
			idle.add(doing{interval: interval{free, window.to}, activity: prediction.NoWave})
		}
	}
	loop := &prediction.Loop{Busy: float64(busy) / float64(total)}
	for loss, clocks := range idle {
		if loss.Share = float64(clocks) / float64(total); clocks > 0 {
			loop.Losses = append(loop.Losses, loss)
		}
	}
	slices.SortFunc(loop.Losses, func(a, b prediction.Loss) int {
		return cmp.Or(cmp.Compare(b.Share, a.Share), cmp.Compare(a.Activity, b.Activity), cmp.Compare(a.Source, b.Source))
	})
	return loop
}

// blameGap puts a gap down to what the wave that ends it does meanwhile.
func (u *unit) blameGap(idle ledger, w *wave, gap interval) {
	idle.add(doing{interval: interval{gap.from, min(gap.to, w.Steps[0].issued)}, activity: prediction.NoWave})
	u.follow(w, gap, func(d doing) {
		if d.activity == prediction.Barrier {
			u.blameLatecomer(idle, w.group, d)
		} else {
			idle.add(d)
		}
	})
}

// blameLatecomer puts a wait at a barrier down to what the last wave to arrive does meanwhile,
// unless that is multiplying on another SIMD.
func (u *unit) blameLatecomer(idle ledger, g *group, waiting doing) {
	u.follow(g.meetingAfter(waiting.from).last, waiting.interval, func(d doing) {
		if d.activity != prediction.Matrix && d.activity != prediction.MatrixWait {
			idle.add(d)
			waiting.to -= d.length()
		}
	})
	idle.add(waiting)
}

// timeline lists what the waves do in an interval, with times that count from its start.
func (u *unit) timeline(during interval) prediction.Timeline {
	t := prediction.Timeline{Clocks: int(during.length())}
	for _, g := range u.groups {
		for _, w := range g.waves {
			row := prediction.Wave{SIMD: w.simd, Workgroup: g.number}
			u.follow(w, during, func(d doing) {
				span := prediction.Span{Activity: d.activity, From: int(d.from - during.from), To: int(d.to - during.from)}
				if last := len(row.Spans) - 1; last >= 0 && row.Spans[last].Activity == span.Activity {
					row.Spans[last].To = span.To
				} else {
					row.Spans = append(row.Spans, span)
				}
			})
			if len(row.Spans) > 0 {
				t.Waves = append(t.Waves, row)
			}
		}
	}
	slices.SortStableFunc(t.Waves, func(a, b prediction.Wave) int { return a.SIMD - b.SIMD })
	return t
}
