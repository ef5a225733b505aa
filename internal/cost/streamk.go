package cost

// mostTails bounds those that one workgroup takes. With more, an H100 gained nothing, and lost up to 66%.
const mostTails = 4

// Cut is how Stream-K cuts each tile of a round that is not full: into equal runs, and a tail.
type Cut struct {
	Runs, Run, Tail Amount // their number, and the iterations of each
}

// CutLastRound shares some tiles' iterations among more workgroups. The spare ones take several tails each, so
// a tail is as long as lets them end with the others. No piece is made that would not pay for its handover.
func (w *Workload) CutLastRound(tiles, workgroups, iterations Amount) (c Cut) {
	handover, ways := Number(w.Handover), Number(w.Ways)
	c.Runs = workgroups.wholeOver(tiles.atLeast(one)).atMost(ways).atMost(iterations.wholeOver(handover)).atLeast(one)
	spare := workgroups.minus(tiles.times(c.Runs))
	each := tiles.ceilOver(spare.atLeast(one))
	inRuns := each.times(c.Runs)
	tail := iterations.minus(inRuns.times(handover)).wholeOver(inRuns.plus(one))
	// Each of these is at least 1 if its condition holds.
	possible := tiles.atMost(spare).atMost(ways.minus(c.Runs)).atMost(Number(mostTails + 1).minus(each))
	c.Tail = tail.times(possible.atMost(tail.wholeOver(handover.times(c.Runs))).atMost(one).atLeast(Amount{}))
	c.Run = iterations.minus(c.Tail).ceilOver(c.Runs)
	return c
}

// streamK is inRounds where the last round's iterations are spread over all workgroups.
func (m *Model) streamK(e *Estimate, s *Sizes, iterations []Amount) (meeting, shares Amount) {
	k, all, resident := m.k, iterations[m.Main], Number(m.Resident)
	places, tiles := m.places(s, m.Multicast), e.Tiles.wholeOver(Number(m.Multicast))
	full, left := tiles.wholeOver(places.times(resident)), tiles.modulo(places.times(resident))
	cut, last := m.CutLastRound(left, places.times(resident), all), left.atMost(one)
	others := cut.Runs.plus(cut.Tail.atMost(one)).minus(one).times(last)

	e.Unit, e.Rounds = m.work(full.times(resident), full, iterations), full.plus(last)
	iterations[m.Main] = cut.Run
	together := last
	if m.Resident > 1 {
		together = left.times(cut.Runs).ceilOver(places)
	}
	e.Unit, e.busiest = e.Unit.plus(m.work(together, last, iterations)), full.times(resident).times(all).plus(together.times(cut.Run))
	e.Waits, iterations[m.Main] = full.times(all).plus(last.times(cut.Run)).Scaled(m.wait), all

	meeting = others.atMost(one).Scaled(k.Tally + k.ShareWrite*m.ShareBytes).plus(others.Scaled(k.ShareRead*m.ShareBytes + k.ShareLatency))
	return meeting.plus(Number(k.StreamStart + k.ClusterStart*float64(m.Multicast-1))), others.times(left).times(Number(m.Multicast))
}
