package plan

import (
	"fmt"
	"slices"
	"strings"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
)

const (
	// spareRegisters is what addresses, counters and the like take.
	spareRegisters = 4
	// conversionRegisters is what a computed operand takes on its way.
	conversionRegisters = 12
	mostSlots           = 12
	// signalBytes is kept for a ring's barriers and for aligning buffers.
	signalBytes = 1024
	// GroupThreads is the size of a wave group, which multiplies together and trades registers together.
	GroupThreads = 128
	// FetchSlots is the fewest slots for which tiles are fetched without registers, where a target can.
	FetchSlots = 3
	// PartialSums is how many registers a wave group's unscaled sums take at a time.
	PartialSums = 64
	// pieceBytes is the most that a wave group hands to the copy engine at a time.
	pieceBytes = 8 << 10
)

// usage is what a candidate takes, and the depths that follow from that.
type usage struct {
	prefetch, buffers        int
	outputSlots, outputBytes int // of each wave group, and of all: for pieces on their way to the copy engine
	sharedBytes              int
	registers, resident      int
	ways                     int
	cluster                  cluster
	estimate
}

func (c *candidate) slotsOf(st stage) int {
	switch {
	case !st.of.streams || st.of.settled:
		return 1
	case c.specialized && st.route == staged:
		return 2
	}
	return c.buffers
}

func (c *candidate) stagedBytes() int {
	bytes := c.outputBytes + c.exchangeBytes
	for _, st := range c.stages {
		bytes += st.bytes * c.slotsOf(st)
	}
	for _, f := range c.fetches {
		bytes += f.buffer.SlotBytes() * c.buffers
	}
	if c.specialized || c.fits[0].MMA.ReadsShared {
		bytes += signalBytes
	}
	if sums := 4 * c.tiles[0] * c.tiles[1] * c.warps[2]; c.warps[2] > 1 && c.specialized {
		return bytes + sums
	} else if c.warps[2] > 1 {
		return max(bytes, sums)
	}
	return bytes
}

// ConsumerRegisters is what each consumer thread gets when the producer has given up most of its
// own. They are traded within what the workgroup began with; asking for more would wait for ever.
func ConsumerRegisters(t *target.Target, threads int) int {
	all := t.UnitRegisters / (threads + GroupThreads) / 8 * 8 * (threads + GroupThreads)
	return min(t.Registers, (all-ProducerRegisters(threads)*GroupThreads)/threads) / 8 * 8
}

// ProducerRegisters is what a producer's threads keep.
func ProducerRegisters(consumers int) int {
	if consumers > 256 {
		return 24
	}
	return 40
}

// evenShare is the registers of each thread when they share a unit evenly.
func (s *search) evenShare(threads int) int {
	waves := cdiv(threads/s.Target.WaveSize, s.Target.Rates.SIMDs) * s.Target.Rates.SIMDs
	return min(s.Target.Registers, s.Target.UnitRegisters/(waves*s.Target.WaveSize)/8*8)
}

func (s *search) rebalances(c *candidate) bool {
	return c.specialized && c.threads%GroupThreads == 0 && s.evenShare(c.threads+s.Target.WaveSize) < s.Target.Registers
}

func (s *search) registerLimit(c *candidate) int {
	switch {
	case s.rebalances(c):
		return ConsumerRegisters(s.Target, c.threads)
	case c.specialized:
		return s.evenShare(c.threads + s.Target.WaveSize)
	}
	return s.evenShare(c.threads)
}

// measure picks a candidate's depths and estimates its time, or refuses it.
func (s *search) measure(c *candidate) *misfit {
	limit := s.registerLimit(c)
	if refused := s.chooseDepths(c); refused != nil {
		return refused
	}
	held, operands := s.heldRegisters(c), s.operandRegisters(c)
	if !c.specialized { // how many of these live at once is the less sure the more there are
		operands += max(0, operands-held) / 5
	}
	if c.registers = held + operands + spareRegisters; !s.Target.BufferAccess {
		c.registers += 4 * spareRegisters // for what scalar registers would hold
	}
	if most := min(s.Target.UnitRegisters/c.threads, 2*s.Target.Registers); held > most {
		return &misfit{3, func() *diag.Diagnostic {
			return diag.Errorf(s.at("block", "warps"), "this schedule keeps %d registers of sums in each thread; %s has %d", held, s.Target.Name, most).
				Helpf("use a smaller block or more warps")
		}}
	}
	if most := max(c.tiles[0], c.tiles[1]) * c.tiles[2]; most > mostPerThread*c.threads {
		return &misfit{3, func() *diag.Diagnostic { return tooLarge(s.at("block", "warps"), most, c.threads) }}
	}
	c.resident = 1
	if !c.specialized {
		c.resident = max(1, min(s.Target.UnitRegisters/(c.threads*cdiv(c.registers, 8)*8), s.Target.SharedBytes/max(c.sharedBytes, 1), 4))
	}
	clusters, refused := s.clusterOptions(c)
	if refused != nil {
		return refused
	}
	best := usage{}
	for _, c.cluster = range clusters {
		if s.estimateTime(c); best.ways == 0 || c.cycles < best.cycles {
			best = c.usage
		}
	}
	c.usage = best
	if c.fits[0].MMA.A.Type.Bits() > s.products[0].instructions[0][0].A.Type.Bits() {
		c.cycles *= 2 // operands are widened only if the schedule leaves no other way
	}
	if c.registers > limit {
		c.cycles *= 4 * float64(c.registers) / float64(limit) // it would spill
	}
	return nil
}

// fitsWith gives a candidate some buffers, and reports whether they fit.
func (s *search) fitsWith(c *candidate, buffers int) bool {
	c.buffers = buffers
	c.sharedBytes = c.stagedBytes()
	return c.sharedBytes <= s.Target.SharedBytes
}

// isPlain reports whether a staged tile is stored as it is loaded, in the widest vectors.
func isPlain(o *operand, t elem.Type) bool {
	load := o.value
	return load.Code == ir.Load && load.Type == t && edit.Contiguous(load) == o.k && load.Arg.Storage.Align*t.Bits() == 8*widestAccess
}

func (s *search) arePlain(c *candidate) bool {
	return !slices.ContainsFunc(c.stages, func(st stage) bool { return !isPlain(st.of, st.typ) }) &&
		!slices.ContainsFunc(c.fits, func(f fit) bool { return slices.Contains(f.routes[:], direct) || s.fetchesBadly(&f) })
}

// fetchesBadly reports whether a wave's fetches would slow a product. Lanes that read only even
// rows share half the banks, and no swizzle can move a fetch to another row. Scales that lanes
// load share the fetches' counter, so a trip would wait for its own.
func (s *search) fetchesBadly(f *fit) bool {
	skips := func(spread ir.Spread) bool { return spread.Low == 1 && spread.Near%2 == 0 }
	return s.Target.Fetches == target.ByWave && (skips(f.M) || skips(f.N) || f.Promote)
}

// isFetched reports whether a staged operand bypasses the registers.
func (s *search) isFetched(c *candidate, f *fit, side int) bool {
	return s.Target.Fetches != 0 && c.buffers >= FetchSlots && isPlain(f.sides[side], f.operand(side).Type)
}

// chooseDepths picks prefetch and buffers: as deep as hides the memory's latency, and fits.
func (s *search) chooseDepths(c *candidate) *misfit {
	c.prefetch, c.buffers = s.wanted.Prefetch, s.wanted.Buffers
	fits := func() bool { return s.fitsWith(c, c.buffers) }
	switch {
	case c.specialized:
		s.chooseRing(c, fits)
	case c.buffers != 0, s.Target.Fetches != 0 && s.arePlain(c) && s.fitsWith(c, FetchSlots):
	case !s.fitsWith(c, 2) || 2*c.sharedBytes > s.Target.SharedBytes: // a second copy saves a barrier, but not at the price of a second workgroup
		c.buffers = 1
	}
	if c.prefetch == 0 {
		c.prefetch = 2
		if c.tiles[0] <= 32 && !s.request.Fallback {
			c.prefetch = 3
		}
	}
	if fits() {
		return nil
	}
	return &misfit{2, func() *diag.Diagnostic { return s.explainShared(c, fits) }}
}

// piece is how much of an axis a wave group hands to the copy engine at a time.
func (c *candidate) piece(store *ir.Op, axis *ir.Axis) int {
	f := &c.fits[0]
	if axis == f.Rows {
		return f.M.Extent
	}
	return gcd(f.N.Extent, pieceBytes*8/f.M.Extent/store.Arg.Type.Bits())
}

// outputPieces returns what divides each wave group's number of pieces for every output,
// and their bytes; or 0 if the copy engine cannot take them.
func (s *search) outputPieces(c *candidate) (count, bytes int) {
	f := &c.fits[0]
	for _, store := range s.outputs {
		bits, width := store.Arg.Type.Bits(), c.piece(store, f.Cols)
		if !f.MMA.ReadsShared || c.warps[2] > 1 || c.piece(store, edit.Contiguous(store))*bits < 8*32 {
			return 0, 0
		}
		count, bytes = gcd(count, f.M.Repeats()*f.N.Repeats()*f.N.Extent/width), bytes+max(f.M.Extent*width*bits/8, 1<<10)
	}
	return count, bytes
}

// chooseRing gives the ring all the slots that fit beside one piece of the output, and the output the rest.
func (s *search) chooseRing(c *candidate, fits func() bool) {
	count, bytes := s.outputPieces(c)
	stage := func(slots int) bool {
		c.outputSlots, c.outputBytes = slots, slots*bytes*c.threads/GroupThreads
		return fits()
	}
	if c.buffers == 0 {
		for c.buffers = mostSlots; !stage(min(count, 1)) && c.buffers > 2; c.buffers-- {
		}
	}
	for slots := min(count, 4); slots > 0; slots-- {
		if count%slots == 0 && stage(slots) {
			return
		}
	}
	stage(0)
}

func (s *search) explainShared(c *candidate, fits func() bool) *diag.Diagnostic {
	err := diag.Errorf(s.at("block", "buffers"), "this schedule needs %d bytes of LDS; %s has %d", c.sharedBytes, s.Target.Name, s.Target.SharedBytes)
	var parts []string
	for _, st := range c.stages {
		name := "a computed operand"
		if len(st.of.loads) > 0 {
			name = st.of.loads[0].Arg.Name
		}
		if len(parts) == 0 {
			parts = append(parts, fmt.Sprintf("%s takes %d × %d bytes", name, c.slotsOf(st), st.bytes))
		} else {
			parts = append(parts, fmt.Sprintf("%s %d × %d", name, c.slotsOf(st), st.bytes))
		}
	}
	err.Notef("%s", strings.Join(parts, " and "))
	for c.buffers > 1 {
		if c.buffers--; fits() {
			return err.Helpf("buffers = %d fits", c.buffers)
		}
	}
	shrink := ceilPower(2, cdiv(c.sharedBytes, s.Target.SharedBytes))
	if depth := c.tiles[2] / shrink; depth%c.fits[0].MMA.K == 0 && depth > 0 && s.lead[2].Fixed == 0 {
		return err.Helpf("%s: %d fits, with buffers = 1", s.lead[2].Name, depth)
	}
	return err.Helpf("use a smaller block")
}

// perThread is how many elements of a product's result a thread holds along its rows and columns.
func (f *fit) perThread() (rows, cols int) {
	return f.M.Repeats() * registersIn(f.MMA.D.Rows), f.N.Repeats() * registersIn(f.MMA.D.Cols)
}

func (f *fit) operand(side int) *ir.Operand { return []*ir.Operand{&f.MMA.A, &f.MMA.B}[side] }

// runs is how many runs of k a thread takes part in.
func (f *fit) runs() int { return f.K.Repeats() * f.MMA.K / f.Run }

func registersIn(digits ir.Digits) int {
	count := 1
	for _, d := range digits {
		if !d.Thread {
			count *= d.Size
		}
	}
	return count
}

// heldRegisters counts the variables, and the results that are not summed into one.
func (s *search) heldRegisters(c *candidate) int {
	held := 0
	for _, v := range s.carried {
		elements := 1
		for _, axis := range v.Axes {
			elements *= s.tile(c, axis)
		}
		held += cdiv(elements*c.warps[2], c.threads)
	}
	for i := range c.fits {
		if rows, cols := c.fits[i].perThread(); s.products[i].op.Args[2].Code == ir.Const {
			held += rows * cols * 3 / 2
		}
	}
	return held
}

// scaleValues counts the scales that a thread loads for each tile of k.
func (s *search) scaleValues(c *candidate, i int) int {
	f, count := &c.fits[i], 0
	rows, cols := f.perThread()
	for _, load := range s.products[i].scaleLoads {
		along := func(axis *ir.Axis, held int) int {
			switch p, tile := s.periodOf(load, axis), s.tile(c, axis); {
			case p == 0:
				return 1
			case p%tile != 0 && tile%p != 0:
				return held
			default:
				return min(held, cdiv(tile, p))
			}
		}
		if f.scalesItself {
			count += f.K.Repeats() * (f.M.Repeats() + f.N.Repeats()) / 2
			continue
		}
		count += along(f.Rows, rows) * along(f.Cols, cols) * along(f.k, f.runs())
	}
	return count
}

func (s *search) periodOf(load *ir.Op, axis *ir.Axis) int {
	key := periodKey{load, axis}
	if _, known := s.periods[key]; !known {
		s.periods[key] = period(load, axis)
	}
	return s.periods[key]
}

type periodKey struct {
	load *ir.Op
	axis *ir.Axis
}

// loadsOf counts a thread's global loads of one operand's tile, and the registers they fill.
func (s *search) loadsOf(c *candidate, o *operand, threads int) (loads, registers int) {
	elements := cdiv(s.tile(c, o.free)*s.tile(c, o.k), threads)
	for _, load := range o.loads {
		each := gcd(load.Arg.Storage.Align, elements)
		loads += elements / each
		if registers += elements / each * cdiv(each*load.Type.Bits(), 32); s.request.Fallback { // each has its own address and mask, which scalar registers are too few for
			registers += 12 * elements / each
		}
	}
	return loads, registers
}

// fragmentRegisters is what one operand's tile takes in each thread that multiplies it.
func (s *search) fragmentRegisters(f *fit, side int) int {
	o, spread := f.operand(side), []ir.Spread{f.M, f.N}[side]
	return spread.Repeats() * f.K.Repeats() * registersIn(o.Rows) * registersIn(o.Cols) * o.Type.Bits() / 32
}

// inRegisters reports whether the instruction takes an operand from registers.
func (f *fit) inRegisters(side int) bool {
	return !f.MMA.ReadsShared || f.routes[side] == direct || f.routes[side] == unpacked
}

// operandRegisters estimates what tiles in flight, fragments, scales and partial sums take.
func (s *search) operandRegisters(c *candidate) int {
	sets, total := max(1, c.prefetch-1), 0
	var seen []*operand
	for i := range c.fits {
		f := &c.fits[i]
		if total += s.scaleValues(c, i); !c.specialized || len(c.fetches) == 0 {
			if total += s.scaleValues(c, i) * sets; !s.Target.BufferAccess {
				total += 2 * s.scaleValues(c, i)
			}
		}
		if f.Promote && i == 0 {
			rows, cols := f.perThread()
			partial := registersIn(f.MMA.D.Rows) * registersIn(f.MMA.D.Cols)
			if s.Target.KeepsOrder {
				partial *= 4
			} else {
				partial = max(partial, min(PartialSums, rows*cols*f.runs()))
			}
			total += partial
		}
		for side, o := range f.sides {
			if slices.Contains(seen, o) {
				continue
			}
			seen = append(seen, o)
			loads, registers := s.loadsOf(c, o, c.threads)
			fragments := s.fragmentRegisters(f, side)
			switch {
			case f.routes[side] == staged && s.isFetched(c, f, side):
				if total += 2 * loads; !s.Target.BufferAccess {
					total += loads
				}
			case f.routes[side] == staged && o.streams:
				if total += registers*sets + loads; !s.Target.BufferAccess { // addresses have 64 bits, and masks are apart
					total += 2 * loads
				}
			case f.routes[side] == direct && o.streams && !o.settled:
				fragments *= sets
			case f.routes[side] == unpacked && f.MMA.ReadsShared:
				fragments += fragments / 4
			}
			if o.work > 0 || side == 0 && f.Negate || o.value.Type != f.operand(side).Type {
				total += conversionRegisters
			}
			early := 0 // that are read before their time, to free the one buffer
			if c.buffers == 1 {
				early = fragments * 5 / 8
			}
			switch {
			case !f.inRegisters(side):
			case f.routes[side] != direct && !f.MMA.ReadsShared && !f.Promote && f.K.Far > 1:
				total += max(early, fragments/f.K.Far*5/4) // it streams through k
			case f.routes[side] == staged && !f.MMA.ReadsShared && f.Promote && (side == 0) == (f.M.Repeats() >= f.N.Repeats()):
				each := fragments / []ir.Spread{f.M, f.N}[side].Repeats() / f.K.Repeats()
				total += max(early*3/5, min(fragments, max(24, 5*each))) // it streams past the other
			case f.routes[side] == staged && !f.Promote: // the next trip's first reads come before this one ends
				total += fragments * 5 / 4
			default:
				total += fragments
			}
		}
	}
	return total
}
