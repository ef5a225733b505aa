package timing

import (
	"slices"
	"sort"

	"tilec/internal/prediction"
)

// unit is a compute unit that plays a trace.
type unit struct {
	*Trace
	simds  [simds]simd
	lds    lds
	cache  cache
	groups []*group // those that have started
	live   []*wave  // the oldest first
	end    clock
}

// simd holds the times at which its parts come free.
type simd struct {
	pipe, vector, wideVector, scalar, lds, global clock

	waves    int
	products []product
}

// product is a time in which the matrix core works for a wave.
type product struct {
	interval
	by *wave
}

type group struct {
	number   int
	waves    []*wave
	running  int // of its waves
	parked   int // of those, at a barrier
	meetings []meeting
}

// meeting is one passing of a barrier.
type meeting struct {
	released clock
	last     *wave // to arrive
}

type wave struct {
	*Wave
	group    *group
	simd     int
	priority int

	next, nextLine int   // in the trace
	earliest       clock // for its next step
	parked         bool
	registers      [registersPerSIMD + scalarRegisters]clock // when each has its value
	loads, shared  counter
}

const scalarRegisters = 136

// counter lists when each of a wave's operations of one kind finishes, which is in order.
type counter []clock

func (c *counter) add(done clock) { *c = append(*c, max(done, c.reaches(0))) }

// reaches returns when at most some of the operations are unfinished.
func (c counter) reaches(most uint32) clock {
	if uint64(len(c)) <= uint64(most) {
		return 0
	}
	return c[len(c)-1-int(most)]
}

func newUnit(trace *Trace) *unit {
	u := &unit{Trace: trace, cache: cache{lines: map[uint64]residence{}}}
	for range trace.Resident {
		u.startGroup(0)
	}
	return u
}

// startGroup puts each wave of the next workgroup, if there is one, on the emptiest SIMD.
func (u *unit) startGroup(now clock) {
	if len(u.groups) == len(u.Groups) {
		return
	}
	g := &group{number: len(u.groups)}
	for _, traced := range u.Groups[g.number] {
		w := &wave{Wave: traced, group: g, earliest: now}
		for i := range u.simds {
			if u.simds[i].waves < u.simds[w.simd].waves {
				w.simd = i
			}
		}
		u.simds[w.simd].waves++
		g.waves = append(g.waves, w)
	}
	g.running = len(g.waves)
	u.groups, u.live = append(u.groups, g), append(u.live, g.waves...)
}

func (u *unit) run() {
	for len(u.live) > 0 {
		w := u.first()
		now := w.earliest
		if w.next == len(w.Steps) {
			u.retire(w, now)
			continue
		}
		step := &w.Steps[w.next]
		if u.delay(w, step); w.earliest == now {
			u.issue(w, step, now)
		}
	}
}

// first returns the wave that can go soonest. The higher priority wins a tie, and then the older wave.
func (u *unit) first() (first *wave) {
	for _, w := range u.live {
		switch {
		case w.parked:
		case first == nil, w.earliest < first.earliest, w.earliest == first.earliest && w.priority > first.priority:
			first = w
		}
	}
	return first
}

// delay puts a wave's next step off until all that it needs, as far as is known now, is there.
func (u *unit) delay(w *wave, step *Step) {
	in, s := &u.Code[step.Line], &u.simds[w.simd]
	await := func(time clock, reason prediction.Activity) {
		if time > w.earliest {
			w.earliest, step.stall = time, reason
		}
	}
	switch in.kind {
	case matrix:
		await(s.pipe, prediction.MatrixWait)
		await(s.vector, prediction.Vector)
	case vector:
		await(s.vector, prediction.Vector)
	case wideVector:
		await(max(s.vector, s.wideVector), prediction.Vector)
	case scalar, scalarLoad:
		await(s.scalar, prediction.Scalar)
	case ldsRead, ldsWrite:
		await(s.lds, prediction.LDSIssue)
		await(u.lds.room(w.simd), prediction.LDSWait)
	case global:
		await(s.global, prediction.LoadIssue)
		await(max(u.cache.room(), w.loads.reaches(mostLoads-1)), prediction.LoadQueue)
	case wait:
		await(w.shared.reaches(in.MostLDS), prediction.LDSWait)
		await(w.loads.reaches(in.MostLoads), prediction.LoadWait)
	default:
	}
	for _, r := range in.Reads {
		await(w.registers[r], prediction.Dependence)
	}
}

func (u *unit) issue(w *wave, step *Step, now clock) {
	in, s := &u.Code[step.Line], &u.simds[w.simd]
	step.issued, w.earliest = now, now+in.time
	w.next++
	result := w.earliest // a wait stands for the results that come from memory
	switch in.kind {
	case matrix:
		s.pipe, s.vector = now+in.pipe, now+in.port
		s.wideVector = s.pipe + slot + min(in.port, 2*slot)
		s.products = append(s.products, product{interval{now, s.pipe}, w})
		result = s.pipe
	case vector, wideVector:
		s.vector = now + in.port
	case scalar:
		s.scalar = now + slot
	case scalarLoad:
		s.scalar = now + slot
		w.shared.add(now + scalarLatency)
	case ldsRead, ldsWrite:
		s.lds = now + slot
		w.shared.add(u.lds.access(w.simd, clock(step.Size), now))
	case global:
		s.global = now + slot
		w.loads.add(u.cache.access(step, w.Lines[w.nextLine:][:step.Size], now))
		w.nextLine += int(step.Size)
	case setPriority:
		w.priority = in.priority
	case barrier:
		w.parked = true
		w.group.parked++
		w.group.release(w, now)
	default:
	}
	for _, r := range in.Writes {
		w.registers[r] = result
	}
}

// release lets the waves at a barrier go, unless others have yet to arrive or end.
func (g *group) release(last *wave, now clock) {
	if g.parked == 0 || g.parked < g.running {
		return
	}
	g.parked, g.meetings = 0, append(g.meetings, meeting{now + barrierLatency, last})
	for _, w := range g.waves {
		w.parked, w.earliest = false, now+barrierLatency
	}
}

// meetingAfter returns the first that lets the waves go after a time.
func (g *group) meetingAfter(time clock) meeting {
	return g.meetings[sort.Search(len(g.meetings), func(i int) bool { return g.meetings[i].released > time })]
}

// retire ends a wave. The last of a workgroup makes room for the next.
func (u *unit) retire(w *wave, now clock) {
	u.live = slices.DeleteFunc(u.live, func(other *wave) bool { return other == w })
	u.simds[w.simd].waves--
	u.end = max(u.end, now, w.loads.reaches(0), u.simds[w.simd].pipe)
	w.group.running--
	w.group.release(w, now)
	if w.group.running == 0 {
		u.startGroup(now)
	}
}
