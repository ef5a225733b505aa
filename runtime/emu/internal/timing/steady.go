package timing

import (
	"cmp"
	"math"
	"slices"
)

// warmTrips is how many trips of a loop are left out at its start, where it has many.
const warmTrips = 3

// steady returns the times at which every resident workgroup is in the hot loop and past its first trips,
// in order, and a short sample of them. If the loops are too short for that, as many as ever are will do.
func (u *unit) steady() (windows []interval, sample interval) {
	marker, found := u.marker()
	if !found {
		return nil, sample
	}
	type event struct {
		at     clock
		change int
	}
	var events []event
	var trips []clock // when they begin, in any workgroup
	for _, g := range u.groups {
		for _, run := range runsOf(g.waves[0], marker) {
			run = run[min(warmTrips, len(run)/3):]
			events, trips = append(events, event{run[0], 1}, event{run[len(run)-1], -1}), append(trips, run...)
		}
	}
	slices.SortFunc(events, func(a, b event) int { return cmp.Or(cmp.Compare(a.at, b.at), a.change-b.change) })
	inside, most := 0, 1
	for i, e := range events {
		if inside >= most && events[i-1].at < e.at {
			if inside > most {
				windows, most = nil, inside
			}
			windows = append(windows, interval{events[i-1].at, e.at})
		}
		inside += e.change
	}
	if len(windows) == 0 {
		return nil, sample
	}
	longest := slices.MaxFunc(windows, func(a, b interval) int { return cmp.Compare(a.length(), b.length()) })
	trips = slices.DeleteFunc(trips, func(at clock) bool { return at < longest.from || at > longest.to })
	slices.Sort(trips)
	last := min(len(trips)-1, len(trips)/2+most)
	return windows, interval{trips[max(0, last-2*most)], trips[last]}
}

// marker returns a matrix instruction of the hot loop. A loop's instructions all run equally
// often, and the hot loop is that in which the matrix instructions add up to the most.
func (u *unit) marker() (line int32, found bool) {
	counts := make([]int, len(u.Code))
	for _, g := range u.groups {
		for _, step := range g.waves[0].Steps {
			if u.Code[step.Line].kind == matrix {
				counts[step.Line]++
			}
		}
	}
	totals, most := map[int]int{}, 0
	for _, count := range counts {
		totals[count] += count
	}
	for i, count := range counts {
		if count > len(u.groups) && totals[count] > most {
			line, most = int32(i), totals[count]
		}
	}
	return line, most > 0
}

// runsOf returns, for each unbroken run of trips, the times at which a wave passes the marker.
// A way from the marker back to itself that goes through an outer loop reaches an earlier line than a trip does.
func runsOf(w *wave, marker int32) (runs [][]clock) {
	var times []clock
	var earliest []int32 // the first line that the way to each of those times reaches
	reached := int32(math.MaxInt32)
	for _, step := range w.Steps {
		reached = min(reached, step.Line)
		if step.Line == marker {
			times, earliest = append(times, step.issued), append(earliest, reached)
			reached = marker
		}
	}
	if len(times) < 2 {
		return nil
	}
	head, start := slices.Max(earliest[1:]), 0
	for i := 1; i <= len(times); i++ {
		if i < len(times) && earliest[i] == head {
			continue
		}
		if i-start > 2 {
			runs = append(runs, times[start:i])
		}
		start = i
	}
	return runs
}
