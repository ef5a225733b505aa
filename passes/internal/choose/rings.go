package choose

import (
	"cmp"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// What a block copies for its first products takes a slot of one ring, what it copies for the
// products that depend on those a slot of the next, and so on. So attention has a ring for Q, one
// for K and one for V, and each is released as soon as it has been read. Loops that follow one
// another share their rings, and the buffers in them take turns at the same memory.

// ringKey tells rings apart.
type ringKey struct {
	height int // of the loops within the block; −1 outside all loops
	turn   int // among the rings of that block
}

// producedRegisters bounds what one tile of a computed operand takes in each of a producer's threads.
const producedRegisters = 32

func (s *search) producerCanHold(c *candidate, o *operand) bool {
	_, registers := s.loadsOf(c, o, plan.WarpgroupThreads)
	return len(o.loads) > 0 && registers <= producedRegisters && s.tile(c, o.free)*s.tile(c, o.k) <= mostPerThread/2*plan.WarpgroupThreads
}

// findUnwalkable returns a range whose extremes one thread alone cannot work out, or nil.
func (s *stepper) findUnwalkable() *ir.Op {
	for _, decl := range edit.Find(s.step.Kernel.Body, ir.Grid, ir.For, ir.Whole) {
		if slices.ContainsFunc(decl.Args, func(bound *ir.Op) bool { return !s.HasScalarExtremes(bound) }) {
			return decl
		}
	}
	return nil
}

// arrangeRings completes a specialised candidate, or refuses it.
func (s *search) arrangeRings(c *candidate) *rejection {
	refuse := func(at diag.Span, why obstacle) *rejection {
		return &rejection{notCopyable, func() *diag.Diagnostic {
			return diag.Errorf(at, "scheduler = specialized does not fit: %s", why.cause).Helpf("%s", why.cure)
		}}
	}
	const mostConsumers = 512
	at := s.at("scheduler")
	switch {
	case s.unwalkable != nil:
		return refuse(at, unwalkableRange(s.unwalkable))
	case !slices.ContainsFunc(c.stages, func(st stage) bool { return st.isInRing() }):
		return refuse(at, obstacle{"a producer can bring no operand", "use scheduler = intrawave"})
	case c.threads > mostConsumers:
		return refuse(at, obstacle{"it has at most 16 consumer warps", "use scheduler = intrawave"})
	case s.producesFromCopy(c):
		return refuse(at, obstacle{"one operand is computed from another", "use scheduler = intrawave"})
	}
	for _, load := range s.sideLoads {
		if how := s.copyOf(c, load, false); how.fill != "" && !s.isProduced(c, load) {
			s.addCopy(c, stage{route: unpacked, parts: 1, host: -1}, load, how)
		}
	}
	c.producerThreads = s.target.WaveSize
	for _, st := range c.stages {
		if st.route == produced || st.copy != nil && st.copy.vectors(st.value) > mostCopiesOfOneWave*s.target.WaveSize {
			c.producerThreads = plan.WarpgroupThreads
		}
	}
	s.assignRings(c)
	s.shareSlots(c)
	return nil
}

func unwalkableRange(decl *ir.Op) obstacle {
	return obstacle{
		"a producer cannot work out the range of " + decl.Axis.Name,
		"let each bound be the same over a tile, or follow one grid axis up or down",
	}
}

func (c *candidate) hasProducedOperand() bool {
	return slices.ContainsFunc(c.stages, func(st stage) bool { return st.route == produced })
}

func (c *candidate) isFedByTMA() bool {
	return c.specialized && !slices.ContainsFunc(c.stages, func(st stage) bool {
		return st.operand != nil && (st.copy == nil || st.copy.fill != ir.ByTMA)
	})
}

// stagesLoads reports whether the threads that multiply also load a stream of tiles into shared memory.
func (c *candidate) stagesLoads() bool {
	return slices.ContainsFunc(c.stages, func(st stage) bool { return st.route == staged && st.operand.streams && len(st.operand.loads) > 0 })
}

// isProduced reports whether the producer computes an operand from a load, and so reads that itself.
func (s *search) isProduced(c *candidate, load *ir.Op) bool {
	return slices.ContainsFunc(c.stages, func(st stage) bool {
		return st.route == produced && slices.Contains(edit.Inputs(st.value), load)
	})
}

func (s *search) producesFromCopy(c *candidate) bool {
	return slices.ContainsFunc(c.stages, func(st stage) bool { return st.copy != nil && s.isProduced(c, st.value) })
}

// site returns the operation at which a stage is filled.
func (s *search) site(st *stage) *ir.Op {
	if st.copy != nil {
		return st.value
	}
	return s.products[st.fit].op
}

// assignRings gives each stage of a producer its ring. The turns of one block follow the order of
// the program, and a loop within it begins a new one, so that both roles pass them in one order.
func (s *search) assignRings(c *candidate) {
	for i := range c.stages {
		st := &c.stages[i]
		if !st.isInRing() {
			continue
		}
		site := s.site(st)
		work := s.workIn(s.LoopOf(site))
		st.ring = ringKey{work.height, work.turns[site]}
	}
	for i, st := range c.stages {
		if st.view != nil {
			c.stages[i].ring = c.stages[st.host].ring
		}
	}
}

// shareSlots pairs the buffers of different loops in one ring, the largest with the largest.
func (s *search) shareSlots(c *candidate) {
	if len(s.loops) <= 2 { // the grid's own block, and one loop
		return
	}
	var order []int
	for i, st := range c.stages {
		if st.isInRing() && st.view == nil {
			order = append(order, i)
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(c.stages[j].bytes, c.stages[i].bytes) })
	loopOf := func(st *stage) *ir.Op { return s.LoopOf(s.site(st)) }
	for at, i := range order {
		guest := &c.stages[i]
		for _, h := range order[:at] {
			host := &c.stages[h]
			taken := slices.ContainsFunc(c.stages, func(other stage) bool { return other.host == h && loopOf(&other) == loopOf(guest) })
			isFree := host.host < 0 && loopOf(host) != loopOf(guest) && !taken
			if isFree && host.ring == guest.ring && s.fillOf(host) == s.fillOf(guest) && s.isHardware(c, host) == s.isHardware(c, guest) {
				guest.host = h
				break
			}
		}
	}
}

func (s *search) fillOf(st *stage) ir.Fill {
	switch {
	case st.copy != nil:
		return st.copy.fill
	case st.route == produced:
		return ir.ByStores
	}
	return ""
}

// isHardware reports whether a stage has the swizzle of TMA and wgmma.
func (s *search) isHardware(c *candidate, st *stage) bool {
	if st.copy != nil {
		return st.copy.isWhole()
	}
	for i := range c.fits {
		f := &c.fits[i]
		for side, o := range f.sides {
			if o == st.operand && f.MMA.ReadsShared && f.routes[side] == st.route && f.operand(side).Type == st.typ {
				return true
			}
		}
	}
	return false
}

// producerCopies counts what each of the producer's threads starts in the busiest loop.
func (s *search) producerCopies(c *candidate) (most int) {
	for _, work := range s.loops {
		count := 0
		for i := range c.stages {
			if st := &c.stages[i]; st.copy != nil && st.view == nil && s.LoopOf(st.value) == work.loop {
				count += edit.CeilDiv(st.copy.vectors(st.value), c.producerThreads)
			}
		}
		most = max(most, count)
	}
	return most
}
