package cost

import "math"

// Model is a workload with the cycles of its iterations worked out.
type Model struct {
	*Workload
	k *Constants
	// An iteration of each loop takes perRound, plus perWorkgroup for each of those that share the unit.
	perRound, perWorkgroup []float64
	store, fixed           float64 // what a tile's store costs its unit, and what any launch takes
	wait                   float64 // an iteration's time, if only the slots' round trips counted
	slowdown               float64
}

// Model readies a workload for many estimates.
func (w *Workload) Model(k *Constants) *Model {
	cycles := make([]float64, 2*len(w.Loops))
	m := &Model{Workload: w, k: k, perRound: cycles[:len(w.Loops)], perWorkgroup: cycles[len(w.Loops):]}
	for i := range w.Loops {
		alone, _ := w.Iteration(k, &w.Loops[i], 1)
		if w.Resident > 1 {
			together, _ := w.Iteration(k, &w.Loops[i], w.Resident)
			m.perWorkgroup[i] = (together - alone) / float64(w.Resident-1)
		}
		m.perRound[i] = alone - m.perWorkgroup[i]
	}
	main := &w.Loops[w.Main]
	m.store = w.storeCycles(k)
	m.fixed = k.Start + k.LastStore*m.store + k.FirstCopy*(main.Bytes[0]+main.Bytes[1])/w.CacheBytes + k.LastIteration*(m.perRound[w.Main]+m.perWorkgroup[w.Main])
	m.fixed, m.slowdown = m.fixed+k.WaveStart*float64(w.Waves), w.Penalty*k.slowdown(w.Quirks)
	m.wait = (k.RoundTrip + k.SharedRoundTrip*float64(min(w.Multicast-1, 1))) / max(float64(main.InFlight), leastInFlight)
	if main.Scaling > 0 {
		m.fixed += k.ScaleStart
	}
	if m.sharers(0) > 1 {
		m.fixed += k.SharedRows
	}
	if w.Resident > 1 {
		// Some of the places that a round leaves empty are taken all the same.
		for i, each := range m.perWorkgroup {
			m.perRound[i], m.perWorkgroup[i] = m.perRound[i]+k.Crowding*float64(w.Resident)*each, (1-k.Crowding)*each
		}
		m.store *= k.StoreBeside
	}
	return m
}

// HandoverIterations is about how many iterations take as long as handing a share to another workgroup.
func (m *Model) HandoverIterations() int {
	return int(math.Ceil((m.k.Tally + m.k.ShareWrite*m.ShareBytes) / (m.perRound[m.Main] + m.perWorkgroup[m.Main]*float64(m.Resident))))
}

// Estimate is what the model expects of a launch. Times are in cycles of the target's nominal clock.
type Estimate struct {
	Tiles      Amount
	Iterations Amount // of a tile's main loop
	Rounds     Amount // of tiles, or of pieces of them, on the busiest unit
	// Unit is the time of the busiest unit, and Waits that of its slots' round trips.
	Unit, Waits           Amount
	Memory, Cache, Matrix Amount // the whole card's work of those kinds
	Shares                Amount // that pass through the workspace
	busiest               Amount // its iterations of the main loop
	requests              Amount // the least time that the cache needs for straddled lines, or for a tall band's tiles
	Cycles                Amount
}

// straddledRequests is a factor on the cache's time for such rows, from one H100's time at 4000 × 4104 × 4040.
const straddledRequests = 0.85

// tallBand is the number of tiles along the rows from which on Constants.BandRows counts in full.
const tallBand = 8

// whole stands for 1 in the fractions that formulas hold.
const whole = 1024

var one = Number(1)

// Estimate estimates a launch.
func (m *Model) Estimate(s *Sizes) (e Estimate) {
	k := m.k
	var room [4]Amount
	tiles, iterations := m.count(s, room[:0])
	e.Tiles, e.Iterations = tiles, iterations[m.Main]
	var meeting Amount
	switch {
	case m.Ways > 1 && m.Meeting == ByLast:
		meeting, e.Shares = m.streamK(&e, s, iterations)
	default:
		meeting, e.Shares = m.inRounds(&e, s, iterations)
	}

	// Rows past the end of a tensor are not fetched, and draw less power.
	rows, columns := m.filled(s, m.Rows), m.filled(s, m.Columns)
	var fetched [2]Amount
	for i := range m.Loops {
		loop := &m.Loops[i]
		power := loop.Matrix*k.power(m.Operands) + loop.Shared*k.SharedPower + loop.FirstOperands*k.RereadPower + loop.Vector*k.VectorPower
		for side, bytes := range loop.Bytes {
			fetched[side] = fetched[side].plus(iterations[i].Scaled(bytes / m.CacheBytes / m.sharers(side)))
			power += bytes / m.CacheBytes * (k.FillPower + k.TrafficPower/m.sharers(side))
		}
		e.Matrix = e.Matrix.plus(iterations[i].Scaled(power))
	}
	onEachUnit := func(perTile Amount) Amount { return perTile.wholeOver(Number(whole)).times(tiles).over(s.Units) }
	traffic := func(ofRows, ofColumns float64) Amount {
		return onEachUnit(fetched[0].Scaled(ofRows).times(rows).plus(fetched[1].Scaled(ofColumns).times(columns)))
	}
	e.Cache = traffic(k.RowTraffic, 1)
	if m.Straddles {
		e.requests = traffic(1, 1).Scaled(straddledRequests)
	}
	e.Matrix = onEachUnit(e.Matrix.times(rows.Scaled(1 - k.AbsentRows).plus(Number(whole * k.AbsentRows))))
	if k.BandRows > 0 {
		height := m.tilesAlong(s.Mean(), m.Rows).atMost(Number(tallBand))
		band := traffic(k.BandRows, k.BandColumns*m.sharers(1)).times(height).over(Number(tallBand))
		e.requests = e.requests.atLeast(band.plus(e.Matrix.Scaled(k.BandMatrix)))
	}
	open := float64(m.Tiles[m.Columns]*m.Resident) / 256
	e.Memory = s.Bytes.Scaled((1 + k.OpenRows*open*open) / m.MemoryBytes)
	ifAllBusy := e.Memory.times(e.busiest).times(s.Units).over(tiles.times(e.Iterations).atLeast(one))
	e.Memory = e.Memory.Scaled(1 - k.Imbalance).plus(ifAllBusy.Scaled(k.Imbalance))

	e.Cycles = e.longest(k).plus(meeting).plus(e.Shares.Scaled(m.ShareBytes / m.MemoryBytes * k.ShareTraffic)).plus(Number(m.fixed)).Scaled(m.slowdown)
	return e
}

// Floor is about the least that any way of sharing the work could make of an estimate of known sizes:
// all units are equally busy, and clusters halve the cache's traffic.
func (m *Model) Floor(e Estimate, s *Sizes) float64 {
	perTile := m.store + e.Iterations.number*(m.perRound[m.Main]/float64(m.Resident)+m.perWorkgroup[m.Main])
	e.Unit, e.Memory, e.Cache = Number(perTile*e.Tiles.number/s.Units.number), s.Bytes.Scaled(1/m.MemoryBytes), e.Cache.Scaled(0.5)
	e.Waits, e.requests = Number(m.wait*e.Iterations.number*e.Tiles.number/s.Units.number/float64(m.Resident)), e.requests.Scaled(0.5)
	return (e.longest(m.k).number + m.k.Start) * m.slowdown
}

func (e *Estimate) longest(k *Constants) (cycles Amount) {
	for _, weights := range [...]*Mix{&k.UnitBound, &k.MemoryBound, &k.PowerBound, &k.LatencyBound, &k.Contended} {
		if *weights != (Mix{}) {
			cycles = cycles.atLeast(e.mix(weights))
		}
	}
	return cycles.over(Number(whole)).atLeast(e.requests)
}

// Bound names what takes longest, in an estimate of known sizes.
func (m *Model) Bound(e Estimate) string {
	memory, latency := e.mix(&m.k.MemoryBound).number, e.mix(&m.k.LatencyBound).number
	switch unit := max(e.mix(&m.k.UnitBound).number, e.mix(&m.k.PowerBound).number); {
	case memory > max(unit, latency):
		return "the memory's bandwidth"
	case latency > unit:
		return "the memory's latency"
	}
	_, bound := m.Iteration(m.k, &m.Loops[m.Main], m.Resident)
	return bound
}

// mix is in cycles times whole, which spares a formula a division for each part.
func (e *Estimate) mix(weights *Mix) Amount {
	part := func(time Amount, weight float64) Amount { return time.times(Number(whole * weight)) }
	return part(e.Unit, weights.Unit).plus(part(e.Waits, weights.Waits)).plus(part(e.Memory, weights.Memory)).
		plus(part(e.Cache, weights.Cache)).plus(part(e.Matrix, weights.Matrix))
}

// sharers is how many workgroups one copy of an operand serves.
func (m *Model) sharers(side int) float64 {
	if m.Multicast > 1 && (m.ClusterAxis == m.Columns) == (side == 0) {
		return float64(m.Multicast)
	}
	return 1
}

func (m *Model) tilesAlong(lengths []Amount, axis int) Amount {
	if m.Multicast > 1 && axis == m.ClusterAxis {
		return lengths[axis].ceilOver(Number(m.Tiles[axis] * m.Multicast)).times(Number(m.Multicast))
	}
	return lengths[axis].ceilOver(Number(m.Tiles[axis]))
}

// filled is the part of an axis's tiles that lies within its length.
func (m *Model) filled(s *Sizes, axis int) Amount {
	var used, covered Amount
	for _, lengths := range s.Lengths {
		used, covered = used.plus(lengths[axis]), covered.plus(m.tilesAlong(lengths, axis))
	}
	return used.times(Number(whole)).over(covered.times(Number(m.Tiles[axis])))
}

// count returns the tiles, and how often each runs each loop's body on average.
func (m *Model) count(s *Sizes, iterations []Amount) (Amount, []Amount) {
	var tiles Amount
	iterations = append(iterations, make([]Amount, len(m.Loops))...)
	for _, lengths := range s.Lengths {
		here := one
		for _, axis := range m.Grid {
			here = here.times(m.tilesAlong(lengths, axis))
		}
		tiles = tiles.plus(here)
		for i := range m.Loops {
			each := one
			for _, axis := range m.Loops[i].Nest {
				each = each.times(m.tilesAlong(lengths, axis))
			}
			if len(s.Lengths) > 1 {
				each = each.times(here)
			}
			iterations[i] = iterations[i].plus(each)
		}
	}
	for i := range iterations {
		if len(s.Lengths) > 1 {
			iterations[i] = iterations[i].over(tiles)
		}
	}
	return tiles.Scaled(float64(s.Groups) / float64(len(s.Lengths))), iterations
}

// UnitsFor is how many of a card's units clusters of a size can fill. Each must lie within one group
// of 16 or 18 units, so large ones leave some units over.
func UnitsFor(units Amount, size int) Amount {
	const largeClusterShare = 0.9
	if size > 2 {
		return units.Scaled(largeClusterShare).atLeast(Number(size))
	}
	return units
}

// places is how many clusters of a size the card has units for.
func (m *Model) places(s *Sizes, size int) Amount {
	return UnitsFor(s.Units, size).wholeOver(Number(size)).atLeast(one)
}

// work is the time in which a unit runs some workgroups, in so many rounds, each with these iterations.
func (m *Model) work(workgroups, rounds Amount, iterations []Amount) Amount {
	total := workgroups.Scaled(m.store).plus(rounds.Scaled(m.k.Tile))
	if !m.Specialized { // nothing is fetched for a tile before it begins
		total = total.plus(rounds.Scaled(m.k.ColdTile))
	}
	for i, count := range iterations {
		total = total.plus(count.times(rounds.Scaled(m.perRound[i]).plus(workgroups.Scaled(m.perWorkgroup[i]))))
	}
	return total
}

// inRounds deals out whole tiles, or equal pieces of each. It returns the time in which shares meet,
// and how many pass through the workspace.
func (m *Model) inRounds(e *Estimate, s *Sizes, iterations []Amount) (meeting, shares Amount) {
	k, ways, all := m.k, Number(m.Ways), iterations[m.Main]
	each := e.Tiles.times(ways).wholeOver(Number(m.Multicast)).ceilOver(m.places(s, m.Multicast))
	if m.Meeting == InCluster {
		each = e.Tiles.ceilOver(m.places(s, m.Ways))
	}
	e.Rounds = each.ceilOver(Number(m.Resident))
	iterations[m.Main] = all.ceilOver(ways)
	e.Unit, e.busiest = m.work(each, e.Rounds, iterations), each.times(iterations[m.Main])
	e.Waits = e.Rounds.times(iterations[m.Main]).Scaled(m.wait)
	iterations[m.Main] = all
	switch {
	case m.Meeting == InCluster: // no workgroup is persistent
		perRound := k.ClusterMeeting + m.ShareBytes*(k.ClusterSend+k.ClusterShare*float64(m.Ways-1)) + k.ClusterSize*float64(m.Ways)
		return e.Rounds.Scaled(perRound + k.ClusterRound).plus(Number(-k.ClusterRound)), Amount{}
	case m.Ways > 1:
		return Number(k.SecondLaunch + k.LaunchShare*m.ShareBytes), e.Tiles.times(ways)
	case m.Multicast > 1:
		return Number(k.ClusterStart), Amount{}
	}
	return Amount{}, Amount{}
}
