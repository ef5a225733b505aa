package protocol

import (
	"slices"

	"tilec/ir/simt"
)

// A slot is the memory whose copies complete on one mbarrier, "full". Another, "free", hands it back:
//
//	filler, in lap n:  wait(free, parity of n−1)  expect(full, bytes)  copy…
//	reader, in lap n:  wait(full, parity of n)    read…  finish  fence  arrive(free)
//
// Each role is checked alone, with an automaton for each slot. If all keep this order, and
// each mbarrier's count is just what one lap brings it, then by induction phase n of full
// completes only once fill n has arrived, and phase n of free only once all have finished with it.
// Nobody can fall two phases behind and mistake one for another, since the next needs its
// arrival. That holds however the roles interleave and however many laps each makes.
type slot struct {
	full, free int64
	parts      []interval
	byTMA      []interval // those of the parts that the async proxy writes
	byThreads  []interval // the others
	hull       interval
	multicast  bool
	isShared   bool        // other workgroups release it too
	first      *simt.Value // copy, to blame
}

const (
	noMbarrier  = -1 // as free, for a slot that is filled once
	mostCluster = 8
)

func (s *slot) holds(bytes interval) bool {
	return s.hull.meets(bytes) && slices.ContainsFunc(s.parts, bytes.meets)
}

// usedBy reports whether a role has any part in filling the slot, and in reading it.
func (v *verifier) usedBy(s *slot, role *graph) (fills, reads bool) {
	for _, e := range role.events() {
		switch waits := e.op.Code == simt.MbarrierWait; {
		case e.op.Code == simt.MbarrierInit:
		case e.mbarrier.lo == s.full:
			fills, reads = fills || !waits, reads || waits
		case e.mbarrier.lo == s.free:
			fills, reads = fills || waits, reads || !waits
		case s.holds(e.bytes):
			copies := e.op.Code == simt.TMALoad || v.fills[e.op]
			fills, reads = fills || copies, reads || !copies
		}
	}
	return fills, reads
}

// arrivals counts those at an mbarrier in each workgroup of a cluster, made by all of them.
type arrivals [mostCluster]int16

func (v *verifier) checkSlots(roles []*graph) {
	counts := v.initialCounts(roles)
	if v.fault != nil {
		return
	}
	for _, s := range v.findSlots(roles) {
		var filled, freed arrivals
		isRead := false
		for _, role := range roles {
			var fills, frees arrivals
			isFiller, isReader := v.usedBy(s, role)
			if isFiller {
				fills = v.checkFiller(role, s, counts[s.full])
			}
			if isReader {
				isRead = true
				frees = v.checkReader(role, s, counts[s.free])
			}
			for rank := range filled {
				filled[rank] += fills[rank]
				freed[rank] += frees[rank]
			}
		}
		// A loop is taken to have any trip count, but a constant branch is followed. So a producer's loop can reach
		// slots that a consumer's unrolled steps never do, and a slot that nobody reads needs no release.
		for rank := range max(v.Func.Cluster, 1) {
			if filled[rank] != counts[s.full] || isRead && freed[rank] != counts[s.free] {
				v.fail(s.first, "an mbarrier's count is not the number of arrivals in a lap")
			}
		}
	}
}

// initialCounts also makes sure that the roles' mbarriers and parities are all plain numbers.
func (v *verifier) initialCounts(roles []*graph) map[int64]int16 {
	counts := map[int64]int16{}
	for _, role := range roles {
		for _, e := range role.events() {
			if e.op.Code == simt.MbarrierInit {
				counts[e.mbarrier.lo] = int16(e.op.Imm)
			}
		}
	}
	for _, role := range roles {
		for _, e := range role.events() {
			switch {
			case e.mbarrier == nothing:
			case e.mbarrier.lo != e.mbarrier.hi || !e.operand.isExact() || e.op.Code == simt.MbarrierWait && e.operand.own != nil:
				v.fail(e.op, "its mbarrier, its phase or the threads that execute it are not known")
			case counts[e.mbarrier.lo] == 0:
				v.fail(e.op, "an mbarrier is never initialised")
			}
		}
	}
	return counts
}

// findSlots takes a slot's memory from the copies. It guesses that a slot's free mbarrier is the one that
// its filler waits for just before it begins; a wrong guess can only make the proof fail.
func (v *verifier) findSlots(roles []*graph) (slots []*slot) {
	byFull := map[int64]*slot{}
	fill := func(mbarrier, by *event) {
		s := byFull[mbarrier.mbarrier.lo]
		if s == nil {
			s = &slot{full: mbarrier.mbarrier.lo, free: noMbarrier, hull: nothing, first: by.op}
			slots, byFull[s.full] = append(slots, s), s
		}
		if !slices.Contains(s.parts, by.bytes) {
			s.parts, s.hull = append(s.parts, by.bytes), s.hull.hull(by.bytes)
		}
		if by.op.Code == simt.TMALoad && !slices.Contains(s.byTMA, by.bytes) {
			s.byTMA = append(s.byTMA, by.bytes)
		}
		if by.op.Code != simt.TMALoad && !slices.Contains(s.byThreads, by.bytes) {
			s.byThreads = append(s.byThreads, by.bytes)
		}
		v.fills[by.op] = true
		s.multicast = s.multicast || by.isRemote()
	}
	isFull, isShared := map[int64]bool{}, map[int64]bool{}
	for _, role := range roles {
		for _, e := range role.events() {
			isFull[e.mbarrier.lo] = isFull[e.mbarrier.lo] || e.op.Code == simt.MbarrierExpect
			isShared[e.mbarrier.lo] = isShared[e.mbarrier.lo] || e.op.Code == simt.MbarrierArrive && e.isRemote()
		}
	}
	for _, role := range roles {
		for at, e := range role.events() {
			switch e.op.Code {
			case simt.TMALoad:
				fill(e, e)
			case simt.SharedStore, simt.MatrixStore: // it fills a slot if its warp next arrives at that slot's full mbarrier
				explore(at, struct{}{}, func(_ *struct{}, later *event) bool {
					if later.op.Code == simt.MbarrierArrive && isFull[later.mbarrier.lo] {
						fill(later, e)
					}
					return !isOneOf(later.op, simt.MbarrierArrive, simt.MbarrierWait, simt.Barrier)
				})
			case simt.AsyncCopy:
				explore(at, struct{}{}, func(_ *struct{}, later *event) bool {
					switch later.op.Code {
					case simt.MbarrierArriveOnCopy:
						fill(later, e)
					case exit:
						v.fail(e.op, "nothing tells when this cp.async has landed")
					}
					return !isOneOf(later.op, simt.MbarrierArriveOnCopy, simt.CommitGroup)
				})
			}
		}
	}
	for _, role := range roles {
		waited := int64(noMbarrier)
		for _, e := range role.events() {
			switch s := byFull[e.mbarrier.lo]; {
			case e.op.Code == simt.MbarrierWait && s == nil:
				waited = e.mbarrier.lo
			case isOneOf(e.op, simt.MbarrierExpect, simt.TMALoad, simt.MbarrierArriveOnCopy, simt.MbarrierArrive) && s != nil:
				if s.free == noMbarrier {
					s.free, s.isShared = waited, isShared[waited]
				}
				waited = noMbarrier
			}
		}
	}
	return slots
}

// arrive adds an event's arrivals, and reports whether they stay within the mbarrier's count.
func (v *verifier) arrive(sum *arrivals, e *event, count int16) bool {
	size := max(v.Func.Cluster, 1)
	if !e.isRemote() {
		for rank := range size {
			sum[rank] += int16(e.threads.count)
		}
		return sum[0] <= count
	}
	for thread := range e.threads.each() {
		rank := e.operand.in(thread)
		if rank < 0 || rank >= int64(size) {
			return v.fail(e.op, "an arrival names a workgroup outside the cluster")
		}
		sum[rank] += int16(size)
	}
	return slices.Max(sum[:]) <= count
}

// everyLap keeps what a role brings an mbarrier in a lap, which must always be the same.
func (v *verifier) everyLap(usual *arrivals, these arrivals, e *event) bool {
	if *usual != (arrivals{}) && *usual != these {
		return v.fail(e.op, "the arrivals at an mbarrier differ from lap to lap")
	}
	*usual = these
	return true
}

// filling is a role's progress in filling a slot.
type filling struct {
	lap      int64 // its parity
	begun    bool
	acquired bool  // it has waited for the slot, and has not yet handed it over
	copying  bool  // a cp.async is not yet tied to the mbarrier
	storing  bool  // a store is not yet known to the lane that arrives
	stored   bool  // one is, but the lane has not arrived
	owed     int64 // bytes expected, less those copied
	arrived  arrivals
}

// checkFiller returns the role's arrivals at the slot's full mbarrier in each lap.
func (v *verifier) checkFiller(role *graph, s *slot, count int16) (perLap arrivals) {
	const early = "a slot is refilled before its readers have released it"
	endLap := func(f *filling, e *event) bool {
		switch {
		case !f.begun:
			return true
		case f.owed != 0:
			return v.fail(s.first, "the bytes that an mbarrier expects are not those that are copied")
		case f.copying || f.storing || f.stored || f.arrived == arrivals{}:
			return v.fail(s.first, "nothing tells when this copy has landed")
		}
		arrived := f.arrived
		*f = filling{lap: f.lap ^ 1}
		return v.everyLap(&perLap, arrived, e)
	}
	explore(role.entry(), filling{}, func(f *filling, e *event) bool {
		switch code := e.op.Code; {
		case code == exit && f.begun && s.isShared:
			return endLap(f, e) && v.fail(s.first, "a workgroup can leave before its cluster's last release of a slot has arrived")
		case code == exit:
			return endLap(f, e)
		case e.mbarrier.lo == s.free && code == simt.MbarrierWait:
			// A new mbarrier counts as having completed a phase of parity 1.
			inTurn := e.threads.covers(role.threads, role.threads.warps) && endLap(f, e) && e.operand.lo == f.lap^1
			f.acquired = true
			return inTurn || v.fail(e.op, early)
		case v.fills[e.op] && isOneOf(e.op, simt.SharedStore, simt.MatrixStore) && s.holds(e.bytes):
			f.begun, f.storing = true, true
			return f.acquired || v.fail(e.op, early)
		case code == simt.WaveBarrier && f.storing && e.threads.whole.covers(role.threads.warps):
			f.storing, f.stored = false, true
			return true
		case e.bytes.meets(s.hull) && (code == simt.AsyncCopy || code == simt.TMALoad && e.mbarrier.lo != s.full) && s.holds(e.bytes):
			f.begun, f.copying = true, true
			return code == simt.AsyncCopy || v.fail(e.op, "copies to the same memory complete on different mbarriers")
		case e.mbarrier.lo == s.full && code == simt.MbarrierWait && f.acquired:
			return v.fail(e.op, "a warp waits for a slot that it has yet to fill")
		case e.mbarrier.lo != s.full || code == simt.MbarrierWait || code == simt.MbarrierInit:
			return true
		case code == simt.TMALoad:
			f.begun = true
			f.owed -= e.length * int64(e.threads.count) * v.senders(e)
			return f.owed >= -int64(v.Func.SharedBytes) || v.fail(e.op, early)
		case code == simt.MbarrierExpect:
			f.owed += e.op.Imm * int64(e.threads.count)
		case code == simt.MbarrierArriveOnCopy:
			f.copying = false
		case code == simt.MbarrierArrive:
			f.stored, f.acquired = false, false
		}
		f.begun = true
		return v.arrive(&f.arrived, e, count) || v.fail(e.op, early+", or its mbarrier's count is too low")
	})
	return perLap
}

// senders returns how many workgroups' copies arrive in each, since all run the same code.
func (v *verifier) senders(e *event) int64 {
	if !e.isRemote() {
		return 1
	}
	if e.op.Imm != 1<<v.Func.Cluster-1 {
		v.fail(e.op, "a multicast leaves out part of the cluster")
	}
	return int64(v.Func.Cluster)
}

// reading is a role's progress in using a slot.
type reading struct {
	lap          int64 // the parity of the next phase to wait for
	held         bool
	unfenced     bool // threads have accessed the slot since their last proxy fence
	unmet        bool // or since the lanes of each warp last met
	generic      bool // threads filled the slot, and no proxy fence has followed the wait for it
	wgmma, store flight
	storers      *threadSet
	arrived      arrivals
}

// checkReader returns the role's arrivals at the slot's free mbarrier in each lap.
func (v *verifier) checkReader(role *graph, s *slot, count int16) (perLap arrivals) {
	var reader *simt.Value
	wgmmas, stores, warps := queues[simt.Matrix], queues[simt.TMAStore], role.threads.warps
	explore(role.entry(), reading{}, func(r *reading, e *event) bool {
		r.wgmma = wgmmas.advance(r.wgmma, e, role.threads, warps)
		r.store = stores.advance(r.store, e, r.storers, warps)
		switch code, byAll := e.op.Code, e.threads.whole.covers(warps); {
		case e.isAccess():
			if !s.holds(e.bytes) || v.fills[e.op] { // a role that also fills the slot is checked as a filler
				return true
			}
			if r.generic && e.readsAsync() && slices.ContainsFunc(s.byThreads, e.bytes.meets) {
				return v.fail(e.op, "it reads what a producer's threads wrote, with no proxy fence after the wait")
			}
			reader = e.op
			r.access(e, role, s)
			return r.held || v.fail(e.op, "a slot is used before its copy has landed, or after its release")
		case e.mbarrier.lo == s.full && code == simt.MbarrierWait && byAll:
			return v.acquire(r, e, &perLap)
		case e.mbarrier.lo == s.free && !isOneOf(e.op, simt.MbarrierWait, simt.MbarrierInit):
			released := v.release(r, e, s)
			if !released {
				return false
			}
			withinCount := v.arrive(&r.arrived, e, count)
			return withinCount || v.fail(e.op, "a slot is released more often than its mbarrier counts")
		case code == simt.ProxyFence && byAll:
			r.unmet = r.unmet || r.unfenced
			r.unfenced, r.generic = false, false
		case byAll && isOneOf(e.op, simt.WaveBarrier, simt.Barrier, simt.GroupBarrier):
			r.unmet = false
		case code == exit && r.held && s.isShared:
			return v.fail(s.first, "a warp can leave without releasing a slot, for which the cluster's producers wait")
		case code == exit && r.arrived != arrivals{}:
			return v.everyLap(&perLap, r.arrived, e)
		}
		return true
	})
	if reader != nil && s.free != noMbarrier && slices.Contains(perLap[:max(v.Func.Cluster, 1)], 0) {
		v.fail(reader, "a warp that reads a slot does not release it to every workgroup that fills it")
	}
	return perLap
}

func (r *reading) access(e *event, role *graph, s *slot) {
	switch {
	case e.op.Code == simt.Matrix:
		r.wgmma = issued
	case e.op.Code != simt.TMAStore:
		r.unfenced, r.unmet = r.unfenced || slices.ContainsFunc(s.byTMA, e.bytes.meets), true
	case r.store != finished && r.storers != e.threads:
		r.store, r.storers = issued, role.threads
	default:
		r.store, r.storers = issued, e.threads
	}
}

func (v *verifier) acquire(r *reading, e *event, perLap *arrivals) bool {
	switch {
	case r.held && e.operand.lo != r.lap: // the same phase again
		return true
	case r.held:
		return v.fail(e.op, "a warp waits for a slot's next copy without having released it")
	case e.operand.lo != r.lap:
		return v.fail(e.op, "a wait has the parity of the phase before, so it ends before the copy has landed")
	}
	arrived := r.arrived
	*r = reading{lap: r.lap ^ 1, held: true, generic: true}
	return arrived == arrivals{} || v.everyLap(perLap, arrived, e)
}

func (v *verifier) release(r *reading, e *event, s *slot) bool {
	switch {
	case !r.held && r.arrived == arrivals{}:
		return v.fail(e.op, "a slot is released by a warp that has not waited for it")
	case r.wgmma != finished:
		return v.fail(e.op, "a slot is released while wgmma may still read it")
	case r.store != finished:
		return v.fail(e.op, "a slot is released while a TMA store may still read it")
	case r.unfenced:
		return v.fail(e.op, "a slot is released to TMA with no proxy fence after the threads' accesses")
	case r.unmet && e.threads.whole != e.threads.warps:
		return v.fail(e.op, "one lane releases a slot before the others of its warp are known to have finished")
	case s.multicast && !e.isRemote():
		return v.fail(e.op, "a slot that the cluster fills is released to one workgroup only")
	}
	r.held = false
	return true
}
