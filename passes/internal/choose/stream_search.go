package choose

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// The search for kernels without matrix products.
//
// All that the schedule leaves open is a knob with a few rising values: the tile of each axis name,
// the threads, the ways of a split, the prefetch. The search walks downhill on the estimate of
// stream_cost.go, turning one knob a notch, or two at once when that no longer helps. A split pays
// only from several ways on, so a second walk begins at the widest one.
//
// For the maximum of each of 32 long rows, the first walk lengthens the loop's tile and adds threads
// until 32 compute units draw all that they can. The second spreads each row over several units.

const (
	usualThreads = 256
	mostThreads  = 1024
	// searchEffort bounds the candidates times the parts of the kernel that each estimate visits.
	searchEffort    = 40000
	leastCandidates = 300
)

// The knobs that every kernel has. Those of the tiles follow.
const (
	threadsKnob = iota
	waysKnob
	prefetchKnob
	firstTileKnob
)

// knob is one open decision.
type knob struct {
	values []int
	name   string // of the axes whose tile it is
	axes   []int
}

// streamCandidate is a setting of the knobs, with its estimate.
type streamCandidate struct {
	notches []byte
	streamEstimate
}

type streamSearch struct {
	*workload
	knobs []knob
	tried map[string]*streamCandidate
	order []*streamCandidate // as they were tried
	limit int                // of the candidates
}

// chooseStreaming chooses the tiles, threads, split and prefetch of a kernel without matrix products.
func (s *stepper) chooseStreaming() error {
	search := s.newStreamSearch()
	best := search.run()
	for range s.earlierOverflows() { // each of which was the best so far
		search.tileLimit = max(1, best.openTile/4)
		best = search.run()
	}
	if s.planner.exploring && s.planner.alternatives == nil {
		for _, c := range search.ranking() {
			s.planner.alternatives = append(s.planner.alternatives, search.schedule(c, s.wanted))
		}
	}
	runnerUp := search.ranking()[min(1, len(search.order)-1)]
	setting := search.setting(best.notches)
	search.lengths = search.exactLengths
	clear(search.rough)
	exact := search.estimate(setting)
	s.step.Reasons = search.reasons(exact, setting, runnerUp.score/best.score)
	s.step.Threads, s.step.Cycles = setting.threads, exact.cycles
	// This caps a thread's registers, so it promises no more workgroups than it takes to hide latency.
	s.step.Resident = max(1, min(best.resident, mostThreads/s.step.Threads))
	if s.step.Threads != usualThreads {
		s.step.Schedule.Warps = search.schedule(best, s.wanted).Warps
	}
	s.step.Schedule.Prefetch, s.step.Schedule.Buffers = setting.prefetch, 1
	s.step.Split, s.step.Ways = search.split, setting.ways
	for i, axis := range s.Axes {
		axis.Tile = setting.tiles[i]
	}
	s.exactly().remarkOnStreams()
	return nil
}

// powersOfTwo lists those from least to most, and least in any case.
func powersOfTwo(least, most int) []int {
	list := []int{least}
	for value := 2 * least; value <= most; value *= 2 {
		list = append(list, value)
	}
	return list
}

func (s *stepper) newStreamSearch() *streamSearch {
	w := s.buildWorkload()
	search := &streamSearch{workload: w, knobs: make([]knob, firstTileKnob)}
	search.limit = max(leastCandidates, searchEffort/(1+len(w.shapes)+len(w.transfers)+len(w.reductions)))
	threads, ways, prefetch := powersOfTwo(2*s.target.WaveSize, mostThreads), []int{1}, []int{1}
	if s.wanted.Warps != nil {
		threads = []int{s.target.WaveSize}
		for _, count := range s.wanted.Warps {
			threads[0] *= count
		}
	}
	if s.wanted.Warps == nil && s.wanted.Block != nil && !slices.Contains(w.fixedTiles, 0) {
		threads = []int{s.threadsForBlock()}
	}
	if w.split != nil {
		ways = powersOfTwo(1, mostWays)
	}
	if w.split != nil && len(s.wanted.Split) > 0 {
		ways = []int{s.wanted.Split[w.split.Name]}
	}
	switch {
	case s.wanted.Prefetch > 0:
		prefetch = []int{s.wanted.Prefetch}
	case len(w.regions) > 1 && !s.makesLoopPromises():
		prefetch = []int{1, 3} // 2 differs from 1 only for tiles that pass through LDS
	}
	search.knobs[threadsKnob].values, search.knobs[waysKnob].values, search.knobs[prefetchKnob].values = threads, ways, prefetch
	search.addTileKnobs()
	return search
}

// threadsForBlock is the size of a workgroup whose tiles are all given. It follows from them alone,
// so that a tuned block means the same in every release.
func (s *stepper) threadsForBlock() int {
	for _, axis := range s.Axes {
		axis.Tile = s.fixedTile(axis)
	}
	threads := usualThreads
	for size, _ := s.largestTile(nil); threads < mostThreads && size > mostPerThread/4*threads; {
		threads *= 2
	}
	return threads
}

// addTileKnobs gives the open axes of one name one knob, since a schedule cannot tell them apart.
func (s *streamSearch) addTileKnobs() {
	for i, axis := range slices.Backward(s.axes) {
		if s.fixedTiles[i] != 0 {
			continue
		}
		at := slices.IndexFunc(s.knobs, func(k knob) bool { return k.name == axis.Name })
		if at < 0 {
			at = len(s.knobs)
			s.knobs = append(s.knobs, knob{name: axis.Name, values: []int{1}})
		}
		k := &s.knobs[at]
		longest := max(slices.Max(k.values), min(ceilPower(2, s.lengths[i]), mostThreads*mostChosenPerThread))
		k.axes, k.values = append(k.axes, i), powersOfTwo(max(k.values[0], s.leastTiles[i]), longest)
	}
}

func (s *streamSearch) setting(notches []byte) streamSetting {
	value := func(k int) int { return s.knobs[k].values[notches[k]] }
	setting := streamSetting{threads: value(threadsKnob), ways: value(waysKnob), prefetch: value(prefetchKnob),
		tiles: slices.Clone(s.fixedTiles)}
	for k := firstTileKnob; k < len(s.knobs); k++ {
		for _, axis := range s.knobs[k].axes {
			setting.tiles[axis] = value(k)
		}
	}
	return setting
}

func (s *streamSearch) try(notches []byte) *streamCandidate {
	c := s.tried[string(notches)]
	if c == nil {
		c = &streamCandidate{slices.Clone(notches), s.estimate(s.setting(notches))}
		s.tried[string(notches)], s.order = c, append(s.order, c)
	}
	return c
}

// run returns the best candidate that it finds. It begins with the smallest tiles, which fit if any do.
func (s *streamSearch) run() *streamCandidate {
	s.tried, s.order = map[string]*streamCandidate{}, nil
	start := make([]byte, len(s.knobs))
	for notch := range slices.Backward(s.knobs[threadsKnob].values) {
		start[threadsKnob] = byte(notch)
		s.try(start)
	}
	start[threadsKnob] = byte(max(0, slices.Index(s.knobs[threadsKnob].values, usualThreads)))
	start = slices.Clone(s.descend(s.try(start)).notches)
	start[waysKnob] = byte(len(s.knobs[waysKnob].values) - 1)
	s.descend(s.try(start))
	return slices.MinFunc(s.order, byScore)
}

func byScore(a, b *streamCandidate) int { return cmp.Compare(a.score, b.score) }

func (s *streamSearch) descend(from *streamCandidate) *streamCandidate {
	for {
		next := s.bestNeighbour(from, 0, 1)
		if next.score >= from.score {
			next = s.bestNeighbour(from, 0, 2)
		}
		if next.score >= from.score {
			return from
		}
		from = next
	}
}

// bestNeighbour turns up to so many knobs, from the given one on, by a notch each.
func (s *streamSearch) bestNeighbour(from *streamCandidate, first, turns int) *streamCandidate {
	best, notches := from, slices.Clone(from.notches)
	for k := first; k < len(s.knobs) && turns > 0 && len(s.order) < s.limit; k++ {
		for _, notch := range []int{int(notches[k]) + 1, int(notches[k]) - 1} {
			if notch < 0 || notch >= len(s.knobs[k].values) {
				continue
			}
			notches[k] = byte(notch)
			if c := s.bestNeighbour(s.try(notches), k+1, turns-1); c.score < best.score {
				best = c
			}
		}
		notches[k] = from.notches[k]
	}
	return best
}

// ranking lists the candidates that were tried, the best first.
func (s *streamSearch) ranking() []*streamCandidate {
	return slices.SortedStableFunc(slices.Values(s.order), byScore)
}

// schedule fills a candidate in to what was asked for.
func (s *streamSearch) schedule(c *streamCandidate, wanted ir.Schedule) ir.Schedule {
	setting, filled := s.setting(c.notches), wanted
	filled.Block, filled.Prefetch = map[string]int{}, setting.prefetch
	maps.Copy(filled.Block, wanted.Block)
	for _, k := range s.knobs[firstTileKnob:] {
		filled.Block[k.name] = setting.tiles[k.axes[0]]
	}
	if wanted.Warps == nil { // only their number matters, so they are listed under the longest tile
		longest := s.axes[slices.Index(setting.tiles, slices.Max(setting.tiles))]
		filled.Warps = map[string]int{longest.Name: setting.threads / s.target.WaveSize}
	}
	if s.split != nil {
		filled.Split = map[string]int{s.split.Name: setting.ways}
	}
	return filled
}

// reasons says why a candidate was taken. The margin is the next one's estimate over its own.
func (s *streamSearch) reasons(e streamEstimate, setting streamSetting, margin float64) []string {
	units := s.target.Rates.Units
	list := []string{
		fmt.Sprintf("%d workgroups of %d threads go to %d compute units in %d rounds.", e.workgroups, setting.threads, units,
			edit.CeilDiv(e.workgroups, units*e.resident)),
		fmt.Sprintf("A thread holds up to %d elements of a tile, in about %d registers, so %d workgroups fit a unit.", e.perThread,
			e.registers, e.resident),
		fmt.Sprintf("With no matrix product, its time is bound by %s.", e.bound),
	}
	if setting.ways > 1 {
		list = append(list, fmt.Sprintf("%s is split %d ways.", s.split.Name, setting.ways))
	}
	if setting.ways > 1 && s.splitLaunches > 1 {
		list = append(list, "The estimate assumes that the later loops are split alike, each in a launch of its own.")
	}
	if len(s.order) > 1 {
		list = append(list, fmt.Sprintf("It has the lowest estimate of %d candidates; the next is %.0f%% slower.", len(s.order),
			100*(margin-1)))
	}
	return list
}
