package bench

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// sayRatios sums up each case's best result that has a peer: all together, by kind, and the worst.
func (r *report) sayRatios(compared []result) {
	if len(compared) == 0 {
		return
	}
	r.say("geometric mean of the ratios, over %d of %d cases: %.3f", len(compared), len(r.ids), meanRatio(compared))
	byKind, width := map[string][]result{}, 0
	for _, res := range compared {
		kind := r.kinds[res.ID]
		byKind[kind] = append(byKind[kind], res)
		width = max(width, len(kind))
	}
	if len(byKind) > 1 {
		for _, kind := range slices.Sorted(maps.Keys(byKind)) {
			r.say("  %-*s %.3f over %d", width, kind, meanRatio(byKind[kind]), len(byKind[kind]))
		}
	}
	if len(compared) > 1 {
		worst := slices.MinFunc(compared, func(a, b result) int { return cmp.Compare(a.Ratio, b.Ratio) })
		r.say("the worst: %.3f, for %s against %s", worst.Ratio, worst.ID, worst.BestPeer)
	}
}

// meanRatio is the geometric mean.
func meanRatio(results []result) float64 {
	logSum := 0.0
	for _, res := range results {
		logSum += math.Log(res.Ratio)
	}
	return math.Exp(logSum / float64(len(results)))
}
