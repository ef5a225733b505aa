package choose

import (
	"fmt"
	"slices"
	"strings"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

const (
	mostSlots = 12
	// Rings of ampleSlots, with ampleBytes in each unit, keep the memory busy; on an H100 longer ones are slower.
	ampleSlots, ampleBytes = 4, 96 << 10
	// mbarrierBytes is kept for a ring's mbarriers and for aligning buffers.
	mbarrierBytes = 1024
	// mostOutputBytes bounds what a warpgroup has on its way to TMA, for each output.
	mostOutputBytes = 32 << 10
	// swizzleBytes is the span of the widest swizzle, to which a piece is padded.
	swizzleBytes = 1024
	// shortTileRows is the most rows whose products are too quick to hide a load that is one iteration ahead.
	shortTileRows = 32
)

func (c *candidate) slotsOf(st stage) int {
	const outerSlots = 2 // a block with a loop in it is long enough for one copy to run ahead
	switch {
	case st.isInRing() && st.ring.height < 0:
		return c.topSlots
	case st.isInRing() && st.ring.height > 0:
		return min(c.buffers, outerSlots)
	case st.isInRing():
		return c.buffers
	case !st.operand.streams || st.operand.inRegisters || st.parts > 1:
		return 1
	case c.specialized:
		return 2
	}
	return c.buffers
}

// stagedBytes adds up a candidate's buffers. It only sorts candidates out: Allocate has the last word.
func (s *search) stagedBytes(c *candidate) int {
	bytes, inLoops := c.outputBytes+c.exchangeBytes+c.shareBytes, 0
	for _, work := range s.loops {
		own := 0 // which the loops that follow use again
		for i := range c.stages {
			st := &c.stages[i]
			if st.host >= 0 || s.LoopOf(s.site(st)) != work.loop {
				continue
			}
			if size := st.bytes / st.parts * c.slotsOf(*st); st.isInRing() || work.height != 0 {
				bytes += size
			} else {
				own += size
			}
		}
		inLoops = max(inLoops, own)
	}
	bytes += inLoops
	if c.specialized || c.fits[0].MMA.ReadsShared {
		bytes += mbarrierBytes
	}
	if sums := 4 * c.tiles[0] * c.tiles[1] * c.warps[2]; c.warps[2] > 1 && c.specialized {
		return bytes + sums
	} else if c.warps[2] > 1 {
		return max(bytes, sums)
	}
	return bytes
}

// sharedBytes is the shared memory that a candidate is expected to take with its present depths.
func (s *search) sharedBytes(c *candidate) int { return s.stagedBytes(c) + s.overlookedBytes(c) }

func (s *search) fitsShared(c *candidate) bool {
	const reserved = 1024 // by the driver, for each workgroup
	return s.sharedBytes(c) <= (s.target.SharedBytes+reserved)/c.coresident-reserved
}

// isPlain reports whether a staged tile is stored as it is loaded, in the widest vectors.
func (s *search) isPlain(c *candidate, o *operand, t elem.Type) bool {
	load := o.value
	return s.copiesTransposed(c, o) ||
		load.Code == ir.Load && load.Type == t && s.Contiguous(load) == o.k && load.Arg.Storage.Align*t.Bits() == 8*widestAccess
}

func (s *search) arePlain(c *candidate) bool {
	loadsItself := func(f *fit, side int) bool {
		return f.routes[side] == direct && f.sides[side].streams && !f.sides[side].inRegisters
	}
	return len(c.stages) > 0 &&
		!slices.ContainsFunc(c.stages, func(st stage) bool { return !s.isPlain(c, st.operand, st.typ) || st.parts > 1 }) &&
		!slices.ContainsFunc(c.fits, func(f fit) bool { return loadsItself(&f, 0) || loadsItself(&f, 1) || s.copiesBadly(&f) })
}

// copiesBadly reports whether a wave's async copies would slow a product. Lanes that read only even
// rows share half the banks, and no swizzle can move a copy to another row. Scales that lanes
// load share the copies' counter, so an iteration would wait for its own.
func (s *search) copiesBadly(f *fit) bool {
	skips := func(spread ir.Spread) bool { return spread.Low == 1 && spread.Near%2 == 0 }
	return s.target.Fetches == target.ByWave && (skips(f.M) || skips(f.N) || f.Promote || f.Microscaled)
}

// copiesAsynchronously reports whether a staged operand bypasses the registers.
func (s *search) copiesAsynchronously(c *candidate, f *fit, side int) bool {
	return s.target.Fetches != 0 && c.buffers >= plan.AsyncCopySlots && s.isPlain(c, f.sides[side], f.operand(side).Type) ||
		c.buffers == 2 && s.copiedIntoTwoSlots(c) == f.sides[side]
}

// chooseBuffers gives a candidate without a producer enough buffers for async copies, or else two, or one.
func (s *search) chooseBuffers(c *candidate) {
	c.buffers = plan.AsyncCopySlots
	if s.target.Fetches != 0 && s.arePlain(c) && s.fitsShared(c) {
		return
	}
	c.buffers = 2
	// A second buffer saves a barrier, but is not worth the place of a second workgroup.
	if !s.fitsShared(c) || 2*s.sharedBytes(c) > s.target.SharedBytes && !s.needsSecondBuffer(c) ||
		slices.ContainsFunc(s.loops, s.ordersLongChain) {
		c.buffers = 1
	}
}

// chooseDepths sets prefetch and buffers: as deep as hides the memory's latency, and fits.
func (s *search) chooseDepths(c *candidate) *rejection {
	c.prefetch, c.buffers = s.wanted.Prefetch, s.wanted.Buffers
	switch {
	case c.specialized:
		s.chooseRings(c)
	case c.buffers == 0:
		s.chooseBuffers(c)
	}
	if c.prefetch == 0 {
		c.prefetch = 2
		if c.tiles[0] <= shortTileRows && !s.planner.request.Fallback {
			c.prefetch = s.streamingPrefetch(c)
		}
	}
	if !s.fitsShared(c) {
		s.stageInParts(c)
	}
	c.sharedBytes = s.sharedBytes(c)
	if s.fitsShared(c) {
		return nil
	}
	return &rejection{tooMuchSharedMemory, func() *diag.Diagnostic { return s.explainShared(c) }}
}

// streamingPrefetch is for a tile of few rows, whose time is that of loading its columns' operand.
func (s *search) streamingPrefetch(c *candidate) int {
	const least, most, bytesInFlight = 3, 5, 32 << 10
	weights, bits := s.products[0].sides[1], 0
	for _, load := range weights.loads {
		bits += c.tiles[1] * c.tiles[2] * load.Type.Bits() / s.sharing(load, weights)
	}
	// Where there are more tiles than units, several workgroups load at once.
	isAlone := edit.CeilDiv(s.lengths[s.lead[1]], c.tiles[1]) <= s.target.Rates.Units
	if needed := 1 + edit.CeilDiv(8*bytesInFlight, max(bits, 1)); s.target.KeepsOrder && isAlone && needed <= most {
		return max(least, needed)
	}
	return least
}

// chooseRings sets the depths of a specialised candidate.
func (s *search) chooseRings(c *candidate) {
	c.buffers = s.wanted.Buffers
	if s.chooseRing(c); s.wanted.Buffers == 0 {
		s.trimRing(c)
	}
}

// chooseRing gives the ring all the slots that fit beside one piece of the output, and the output the rest.
func (s *search) chooseRing(c *candidate) {
	count, bytes := s.outputPieces(c)
	c.topSlots = 1
	setOutputSlots := func(slots int) {
		c.outputSlots, c.outputBytes = slots, slots*bytes*c.threads/plan.WarpgroupThreads
	}
	if c.buffers == 0 {
		setOutputSlots(min(count, 1))
		c.buffers = mostSlots
		for c.buffers > 2 && !s.fitsShared(c) {
			c.buffers--
		}
	}
	for slots := min(count, mostOutputBytes*len(s.outputs)/max(bytes, 1)); slots > 0; slots-- {
		if setOutputSlots(slots); s.fitsShared(c) {
			return
		}
	}
	setOutputSlots(0)
}

func (s *search) explainShared(c *candidate) *diag.Diagnostic {
	err := diag.Errorf(s.at("block", "buffers"), "this schedule needs %d bytes of LDS; %s has %d", c.sharedBytes, s.target.Name,
		s.target.SharedBytes)
	var parts []string
	for _, st := range c.stages {
		name := "a computed operand"
		if st.copy != nil {
			name = st.value.Arg.Name
		} else if len(st.operand.loads) > 0 {
			name = st.operand.loads[0].Arg.Name
		}
		if len(parts) == 0 {
			parts = append(parts, fmt.Sprintf("%s takes %d × %d bytes", name, c.slotsOf(st), st.bytes))
		} else {
			parts = append(parts, fmt.Sprintf("%s %d × %d", name, c.slotsOf(st), st.bytes))
		}
	}
	err = err.Notef("%s", strings.Join(parts, " and "))
	for c.buffers > 1 {
		c.buffers--
		c.sharedBytes = s.sharedBytes(c)
		if s.fitsShared(c) {
			return err.Helpf("buffers = %d fits", c.buffers)
		}
	}
	shrink := ceilPower(2, edit.CeilDiv(c.sharedBytes, s.target.SharedBytes))
	if depth := c.tiles[2] / shrink; depth%c.fits[0].MMA.K == 0 && depth > 0 && s.lead[2].Fixed == 0 {
		return err.Helpf("%s: %d fits, with buffers = 1", s.lead[2].Name, depth)
	}
	return err.Helpf("use a smaller block")
}

// trimRing gives the slots that a ring can spare to the output.
func (s *search) trimRing(c *candidate) {
	ringBytes := func() int { return s.sharedBytes(c) - c.outputBytes - c.shareBytes }
	for !c.deep && c.buffers > ampleSlots && ringBytes()/c.buffers*(c.buffers-1) >= ampleBytes/c.coresident {
		c.buffers--
	}
	s.chooseRing(c)
	c.topSlots = 2 // so that the next tile's copy need not wait for this one's last product
	if s.fitsShared(c) {
		return
	}
	// Beside long iterations, that is worth more than a ring's last slot.
	if c.buffers--; !s.isChain() || c.buffers < 2 || !s.fitsShared(c) {
		c.buffers, c.topSlots = c.buffers+1, 1
	}
}
