package choose

import (
	"slices"

	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// The register estimate. Only the assembler knows the true number, so this follows what it was seen to do.
// A thread needs the most that any one loop takes of
//
//	held       the loop's variables, such as its sums
//	in flight  the tiles that are loaded but not yet in shared memory, with their addresses
//	fragments  the operands as the instruction reads them, with scales and partial sums
//
// For a 128 × 128 × 32 tile of f16 on 256 threads, each holds 64 sums and 16 registers of tiles in flight.
// A candidate that is over the limit is not refused, but charged for its spills.

const (
	// registerGranule is the unit in which a thread is given registers.
	registerGranule = 8
	// fallbackLoadRegisters is for the address and mask of each load in a fallback, which scalar registers are too few for.
	fallbackLoadRegisters = 16
	// fallbackResultRegisters is likewise for each scale and result, whose addresses are made early.
	fallbackResultRegisters = 8
	// wideAddressRegisters is what a 64-bit address and its mask add to a load, on a target without buffer accesses.
	wideAddressRegisters = 2
	// orderedPartialSums is how many instructions' unscaled sums are in flight, where the assembler keeps the order.
	orderedPartialSums = 4
	// An operand that streams past the other holds the fragments of streamedFragments instructions, and at least so many registers.
	streamedFragments, leastStreamedRegisters = 5, 24
	// A window of scales takes windowRegisters for its addresses and its refill, and leaves at most windowedScales in registers.
	windowRegisters, windowedScales = 4, 6
	// spareRegisters is what addresses, counters and the like take.
	spareRegisters = 4
	// conversionRegisters is what a computed operand takes on its way.
	conversionRegisters = 12
)

// withNextReads adds to some fragments the first of those that follow, which are read before these are used up.
func withNextReads(fragments int) int { return fragments * 5 / 4 }

// withSuccessor adds to a product's result the half of the value computed from it that is live at the same time.
func withSuccessor(registers int) int { return registers * 3 / 2 }

// readEarly is the part of the fragments that are read before their time, to free a single buffer.
func readEarly(fragments int) int { return fragments * 5 / 8 }

// consumerRegisters is what each consumer thread gets when the producer has given up most of its
// own. They are traded within what the workgroup began with; asking for more would wait for ever.
func (s *search) consumerRegisters(c *candidate) int {
	threads := c.threads + plan.WarpgroupThreads
	all := s.target.UnitRegisters / threads / registerGranule * registerGranule * threads
	return min(s.target.Registers, (all-s.producerRegisters(c)*plan.WarpgroupThreads)/c.threads) / registerGranule * registerGranule
}

// leastProducerRegisters is all that three warpgroups leave.
const leastProducerRegisters = 32

// producerRegisters is what a producer's threads keep.
func (s *search) producerRegisters(c *candidate) int {
	const usual, perCopy, most = 40, 4, 104
	switch {
	case c.producerThreads > s.target.WaveSize:
		wanted := usual + perCopy*s.producerCopies(c)
		if c.hasProducedOperand() {
			wanted = most
		}
		return min(edit.CeilDiv(wanted, registerGranule)*registerGranule, most, s.evenShare(c.threads+plan.WarpgroupThreads))
	case c.threads > 2*plan.WarpgroupThreads:
		return leastProducerRegisters
	}
	return usual
}

// evenShare is the registers of each thread when they share a unit evenly.
func (s *search) evenShare(threads int) int {
	waves := edit.CeilDiv(threads/s.target.WaveSize, s.target.Rates.SIMDs) * s.target.Rates.SIMDs
	return min(s.target.Registers, s.target.UnitRegisters/(waves*s.target.WaveSize)/registerGranule*registerGranule)
}

func (s *search) rebalances(c *candidate) bool {
	return c.specialized && c.coresident == 1 && c.threads%plan.WarpgroupThreads == 0 &&
		s.evenShare(c.threads+c.producerThreads) < s.target.Registers
}

func (s *search) registerLimit(c *candidate) int {
	switch {
	case s.rebalances(c):
		return s.consumerRegisters(c)
	case c.specialized:
		return s.evenShare((c.threads + c.producerThreads) * c.coresident)
	case s.onlyCopiesAndMultiplies(c):
		return min(s.target.Registers+plan.CopyLoopRegisters, s.target.UnitRegisters/c.threads)
	}
	return s.evenShare(c.threads)
}

// onlyCopiesAndMultiplies reports whether a candidate's one loop is of the kind that is ordered for NVIDIA's assembler too.
func (s *search) onlyCopiesAndMultiplies(c *candidate) bool {
	if s.target.Fetches != target.ByLane || len(s.loops) != 2 || len(s.loops[1].others) > 0 || len(c.fits) > 1 || c.fits[0].Promote {
		return false
	}
	bytes := 0
	for _, st := range c.stages {
		bytes += plan.AsyncCopySlots * st.bytes
	}
	hasSlots := s.wanted.Buffers >= plan.AsyncCopySlots || s.wanted.Buffers == 0 && bytes <= s.target.SharedBytes
	return hasSlots && c.fits[0].MMA.K > 1 && s.arePlain(c)
}

// perThread is how many elements of a product's result a thread holds along its rows and columns.
func (f *fit) perThread() (rows, cols int) {
	return f.M.Repeats() * registersIn(f.MMA.D.Rows), f.N.Repeats() * registersIn(f.MMA.D.Cols)
}

func (f *fit) operand(side int) *ir.Operand { return []*ir.Operand{&f.MMA.A, &f.MMA.B}[side] }

// runs is how many runs of k a thread takes part in.
func (f *fit) runs() int { return f.K.Repeats() * f.MMA.K / f.Run }

// readsAlongK is in how many steps an operand's tile is read.
func (f *fit) readsAlongK() int {
	if f.Microscaled {
		return f.K.Repeats()
	}
	return f.K.Far
}

func registersIn(digits ir.Digits) int {
	count := 1
	for _, d := range digits {
		if !d.Thread {
			count *= d.Size
		}
	}
	return count
}

// heldRegisters counts a loop's variables, the results that are not summed into one, and its largest other value.
func (s *search) heldRegisters(c *candidate, work *loopWork) int {
	held, other, results, successors := 0, 0, 0, 0
	for _, v := range work.live {
		held += s.perThread(c, v.Axes)
	}
	for _, i := range work.products {
		if rows, cols := c.fits[i].perThread(); s.products[i].op.Args[2].Code == ir.Const {
			held, results, successors = held+rows*cols, results+1, successors+withSuccessor(rows*cols)-rows*cols
		}
	}
	if !c.specialized || results < 2 { // ptxas makes one at a time, where another result has been used up
		held += successors
	}
	for _, axes := range work.others {
		if !slices.ContainsFunc(c.fits, func(f fit) bool { return ir.Axes{f.Rows, f.Cols}.Covers(axes) }) {
			other = max(other, s.perThread(c, axes))
		}
	}
	return held + other
}

// scaleValues counts the scales that a thread loads for each tile of k.
func (s *search) scaleValues(c *candidate, i int) int {
	f, count := &c.fits[i], 0
	rows, cols := f.perThread()
	for _, load := range s.products[i].scaleLoads {
		along := func(axis *ir.Axis, held int) int {
			switch p, tile := s.Period(load, axis), s.tile(c, axis); {
			case p == 0:
				return 1
			case p%tile != 0 && tile%p != 0:
				return held
			default:
				return min(held, edit.CeilDiv(tile, p))
			}
		}
		if f.Microscaled {
			count += f.K.Repeats() * (f.M.Repeats() + f.N.Repeats()) / 2
			continue
		}
		count += along(f.Rows, rows) * along(f.Cols, cols) * along(f.k, f.runs())
	}
	return count
}

// loadsOf counts a thread's global loads of one operand's tile, and the registers they fill.
func (s *search) loadsOf(c *candidate, o *operand, threads int) (loads, registers int) {
	elements := edit.CeilDiv(s.tile(c, o.free)*s.tile(c, o.k), threads)
	for _, load := range o.loads {
		elements := edit.CeilDiv(elements, s.sharing(load, o))
		each := edit.GCD(s.widthOf(c, load), elements)
		loads += elements / each
		registers += elements / each * edit.CeilDiv(each*load.Type.Bits(), 32)
		if s.planner.request.Fallback {
			registers += fallbackLoadRegisters * elements / each
		}
	}
	return loads, registers
}

// widthOf is how many elements a thread can load at once.
func (s *search) widthOf(c *candidate, load *ir.Op) int {
	axis := s.Contiguous(load)
	if axis == nil {
		return 1
	}
	if load.Arg.Storage.Packed {
		return load.Arg.Storage.Align
	}
	return s.VectorWidth(load, ir.Compaction{Axis: axis, Low: 1, Period: 1}, s.tile(c, axis))
}

// fragmentRegisters is what one operand's tile takes in each thread that multiplies it.
func (s *search) fragmentRegisters(f *fit, side int) int {
	o, spread := f.operand(side), []ir.Spread{f.M, f.N}[side]
	return spread.Repeats() * f.K.Repeats() * registersIn(o.Rows) * registersIn(o.Cols) * o.Type.Bits() / 32
}

// isInRegisters reports whether the instruction takes an operand from registers.
func (f *fit) isInRegisters(side int) bool {
	return !f.MMA.ReadsShared || f.routes[side] == direct || f.routes[side] == unpacked
}

// operandRegisters estimates what tiles in flight, fragments, scales and partial sums take.
func (s *search) operandRegisters(c *candidate, work *loopWork) int {
	sets, total := max(1, c.prefetch-1), 0
	var seen []*operand
	for _, i := range work.products {
		f, scales := &c.fits[i], s.scaleValues(c, i)
		windows := s.scaleWindows(c, i)
		if windows > 0 {
			scales = min(scales, windowedScales)
		}
		total += scales + windows*windowRegisters
		if c.copiedSideLoads() == 0 && windows == 0 {
			total += scales * sets
			if !s.target.BufferAccess {
				total += wideAddressRegisters * scales
			}
		}
		if rows, cols := f.perThread(); s.planner.request.Fallback {
			total += fallbackResultRegisters * (scales + rows*cols)
		}
		if f.Promote && i == work.products[0] {
			rows, cols := f.perThread()
			partial := registersIn(f.MMA.D.Rows) * registersIn(f.MMA.D.Cols)
			if s.target.KeepsOrder {
				partial *= orderedPartialSums
			} else {
				partial = max(partial, min(plan.PartialSums, rows*cols*f.runs()))
			}
			total += partial
		}
		for side, o := range f.sides {
			if slices.Contains(seen, o) || c.specialized && f.MMA.ReadsShared && o.source != nil && f.routes[side] == direct { // held as a successor
				continue
			}
			seen = append(seen, o)
			loads, registers := s.loadsOf(c, o, c.threads)
			fragments := s.fragmentRegisters(f, side)
			switch {
			case f.routes[side] == staged && s.copiesAsynchronously(c, f, side):
				total += 2 * loads
				if !s.target.BufferAccess {
					total += loads
				}
			case f.routes[side] == staged && o.streams:
				total += (registers*sets + loads) / c.partsOf(i)
				if !s.target.BufferAccess {
					total += wideAddressRegisters * loads
				}
			case f.routes[side] == direct && o.streams && !o.inRegisters:
				fragments *= sets
			case f.routes[side] == unpacked && f.MMA.ReadsShared:
				fragments = withNextReads(fragments)
			}
			if o.work > 0 || side == 0 && f.Negate || o.value.Type != f.operand(side).Type {
				total += conversionRegisters
			}
			if o.value.Type != f.operand(side).Type && !s.target.KeepsOrder { // the assembler widens many at once
				total += 2 * conversionRegisters
			}
			early := 0
			if c.buffers == 1 {
				early = readEarly(fragments)
			}
			switch {
			case !f.isInRegisters(side):
			case f.routes[side] == staged && s.ordersLongChain(work) && slices.Index(work.products, i) < len(work.products)-2:
				// later reads take over its registers
			case f.routes[side] != direct && !f.MMA.ReadsShared && !f.Promote && f.readsAlongK() > 1: // it streams through k
				each := fragments / []ir.Spread{f.M, f.N}[side].Repeats() / f.K.Repeats()
				total += max(early, edit.CeilDiv(withNextReads(fragments/f.readsAlongK()), each)*each)
			case f.routes[side] == staged && !f.MMA.ReadsShared && f.Promote && (side == 0) == (f.M.Repeats() >= f.N.Repeats()):
				each := fragments / []ir.Spread{f.M, f.N}[side].Repeats() / f.K.Repeats()
				// the early reads that it cannot do without
				const needed, of = 3, 5
				total += max(early*needed/of, min(fragments, max(leastStreamedRegisters, streamedFragments*each))) // it streams past the other
			case f.routes[side] == staged && !f.Promote: // the next iteration's first reads come before this one ends
				total += withNextReads(fragments)
			default:
				total += fragments
			}
		}
	}
	return total
}

// canHoldSumsTwice reports whether the registers have room for a copy of every loop's variables.
func (s *search) canHoldSumsTwice(c *candidate) bool {
	return !slices.ContainsFunc(s.loops, func(work *loopWork) bool {
		registers := c.registers
		for _, v := range work.live {
			registers += s.perThread(c, v.Axes)
		}
		return work.loop != nil && registers > s.registerLimit(c)
	})
}
