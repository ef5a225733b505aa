package choose

import (
	"math"
	"slices"

	"tilec/internal/cost"
	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// What a candidate asks of a compute unit, as package cost takes it.

// producerIssue is the cycles between two instructions of a producer's wave.
const producerIssue = 3

// longestLoop is about as many instructions as the fastest cache of them holds.
const longestLoop = 3000

// Rough instructions of one thread.
const (
	ringInstructions        = 30  // to wait for a slot and release it
	meetingInstructions     = 100 // and the time at barriers, for waves to join their parts of a row
	loadInstructions        = 4   // for a global load, with its address and mask
	sharedStoreInstructions = 2
	conversionInstructions  = 2 // for each element
	exchangeInstructions    = 4 // for each element that changes threads through LDS
)

// longLoopSlowdown is a factor on the time of a loop beyond longestLoop.
const longLoopSlowdown = 1.1

// workloadOf describes a candidate whose workgroups each work alone.
func (s *search) workloadOf(c *candidate) cost.Workload {
	rates, lead := s.target.Rates, &c.fits[0]
	w := cost.Workload{
		Card:  cost.Card{SIMDs: rates.SIMDs, MemoryBytes: rates.MemoryBytes, CacheBytes: rates.CacheBytes, Overlap: rates.Overlap},
		Tiles: make([]int, len(s.Axes)), Rows: s.place(s.lead[0]), Columns: s.place(s.lead[1]),
		Waves: c.threads / s.target.WaveSize, Resident: c.resident, Specialized: c.specialized, WavesShareLoop: c.warps[2] > 1,
		Store:   s.storeOf(c),
		Sharing: cost.Sharing{Multicast: 1, Ways: 1}, Quirks: s.quirksOf(c), Penalty: s.penaltyOf(c),
	}
	for side, o := range lead.sides {
		w.Straddles = w.Straddles || lead.routes[side] != produced && c.specialized && len(o.loads) > 0 && s.straddlesLines(o.loads[0])
	}
	if t := lead.MMA.A.Type; t.IsInt() {
		w.Operands = cost.Integers
	} else if t.Bits() <= 8 {
		w.Operands = cost.ByteFloats
	}
	for i, axis := range s.Axes {
		if w.Tiles[i] = s.tile(c, axis); axis.Fixed != 0 && s.Decl(axis).Code == ir.For {
			w.Tiles[i] = axis.Fixed
		}
	}
	for _, decl := range s.Grid {
		w.Grid = append(w.Grid, s.place(decl.Axis))
	}
	for i, work := range s.loops {
		if w.Loops = append(w.Loops, s.iterationOf(c, work)); work.loop == s.products[0].loop {
			w.Main = i
		}
	}
	return w
}

func (s *search) place(axis *ir.Axis) int { return slices.Index(s.Axes, axis) }

func (s *search) iterationOf(c *candidate, work *loopWork) (t cost.Loop) {
	for loop := work.loop; loop != nil; loop = s.LoopOf(loop) {
		t.Nest = append(t.Nest, s.place(loop.Axis))
	}
	rates, waves := s.target.Rates, float64(c.threads/s.target.WaveSize)
	instructions, scaling, sharedBytes, firstBytes := 0, 0, 0, 0
	if c.specialized && len(work.products) > 0 {
		instructions = ringInstructions
	}
	for _, axes := range work.others {
		instructions += s.perThread(c, axes)
	}
	if c.meets && len(work.products) > 0 {
		instructions += meetingInstructions
	}
	var seen []*operand
	for _, i := range work.products {
		f := &c.fits[i]
		count := f.M.Repeats() * f.N.Repeats() * f.K.Repeats() * c.threads / f.MMA.Threads
		t.Matrix += float64(count*f.MMA.Cycles) / float64(rates.SIMDs)
		if rows, cols := f.perThread(); f.Promote {
			scaling, instructions = scaling+rows*cols*f.runs(), instructions+loadInstructions*s.scaleValues(c, i)
		}
		for side, o := range f.sides {
			if !f.isInRegisters(side) {
				bytes := count * []int{f.MMA.M, f.MMA.N}[side] * f.MMA.K * f.MMA.A.Type.Bits() / 8
				sharedBytes, firstBytes = sharedBytes+bytes, firstBytes+bytes*truth(side == 0)
			}
			if !slices.Contains(seen, o) && o.streams {
				seen = append(seen, o)
				own, shared, cached := s.operandCost(c, f, side)
				instructions, sharedBytes = instructions+own, sharedBytes+shared
				if !slices.ContainsFunc(c.stages, func(st stage) bool { return st.operand == o && st.view != nil }) {
					t.Bytes[truth(o.free != s.lead[0])] += cached
				}
			}
		}
	}
	issue := waves * rates.IssueCycles / float64(rates.SIMDs)
	t.Vector, t.Scaling = float64(instructions+scaling)*issue, float64(scaling)*issue
	if c.producerThreads > s.target.WaveSize {
		issued := float64(s.producerInstructions(c, work))
		t.Vector, t.Producer = t.Vector+issued*rates.IssueCycles, issued*producerIssue
	}
	t.Boxes = s.boxesIn(c, work)
	perCycle := float64(4 * s.target.Banks.Count)
	t.Shared, t.FirstOperands = float64(sharedBytes)/perCycle, float64(firstBytes)/perCycle
	if len(work.products) == 0 {
		return t
	}
	first := &c.fits[work.products[0]]
	if first.MMA.K == 1 {
		if t.Vector, t.Matrix = t.Vector+t.Matrix, 0; t.Vector/issue > longestLoop {
			t.Vector *= longLoopSlowdown
		}
	}
	s.describeWaits(c, first, &t)
	return t
}

// describeWaits says what a loop waits for, going by its first product.
func (s *search) describeWaits(c *candidate, first *fit, t *cost.Loop) {
	copies := c.specialized || s.copiesAsynchronously(c, first, 1)
	t.HasProducts, t.InFlight, t.Barriers = true, c.prefetch-1, 3-min(c.buffers, 2)
	if copies {
		t.InFlight = c.buffers - 1
	}
	if rows, cols := first.perThread(); first.MMA.ReadsShared {
		t.Batches, t.NarrowWgmma = 1, first.isInRegisters(0) && first.MMA.N < 16
		if each := rows * cols / first.M.Repeats() / first.N.Repeats(); first.Promote {
			t.Batches = edit.CeilDiv(rows*cols/each*first.runs(), max(1, plan.PartialSums/each))
		}
	}
	switch {
	case c.hasProducedOperand():
		t.Feed = cost.Produced
	case c.specialized && c.stagesLoads():
		t.Feed = cost.Staged
	case c.specialized && (c.copiedSideLoads() < len(s.sideLoads) || s.straddlesGroups(c)):
		t.Feed = cost.OwnLoads
	case !copies && !s.target.KeepsOrder:
		t.Feed = cost.Staged
	}
}

func truth(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// boxesIn counts those that TMA copies in one iteration. Each is a run of rows of one panel.
func (s *search) boxesIn(c *candidate, work *loopWork) (count int) {
	for i := range c.stages {
		if st := &c.stages[i]; st.copy != nil && st.copy.fill == ir.ByTMA && st.view == nil && s.LoopOf(st.value) == work.loop {
			rowBytes := s.tile(c, st.copy.axes[0]) * st.value.Type.Bits() / 8
			count += rowBytes / edit.GCD(rowBytes, ir.LineBytes) * s.tile(c, st.copy.axes[1]) / st.copy.box.Rows
		}
	}
	return count
}

// producerInstructions counts what each thread of a producer does in one iteration.
func (s *search) producerInstructions(c *candidate, work *loopWork) (count int) {
	const perAccess = 8 // with its address and mask
	for i := range c.stages {
		switch st := &c.stages[i]; {
		case st.view != nil || s.LoopOf(s.site(st)) != work.loop:
		case st.copy != nil:
			each := perAccess
			// as measured: narrow copies of an operand wait for the cache
			if st.operand != nil && st.copy.width*st.typ.Bits() < 8*widestAccess {
				each *= 2
			}
			count += each * edit.CeilDiv(st.copy.vectors(st.value), c.producerThreads)
		case st.route == produced:
			loads, _ := s.loadsOf(c, st.operand, c.producerThreads)
			count += perAccess*loads + (st.operand.work+sharedStoreInstructions)*s.tile(c, st.operand.free)*s.tile(c,
				st.operand.k)/c.producerThreads
		}
	}
	return count
}

// operandCost returns each thread's instructions for an operand, and the bytes that it
// moves through shared memory and from the cache.
func (s *search) operandCost(c *candidate, f *fit, side int) (instructions, shared int, cached float64) {
	o, typ := f.sides[side], f.operand(side).Type
	elements := s.tile(c, o.free) * s.tile(c, o.k)
	fragments := s.fragmentRegisters(f, side)
	handlers := c.threads // that each element is divided among
	if f.routes[side] != staged {
		handlers = max(1, c.threads/[]ir.Spread{f.N, f.M}[side].Units)
	}
	work := o.work
	if o.value.Type != typ {
		work += conversionInstructions
	}
	byPairs := typ.Bits() == 16 && len(o.loads) > 0 && o.loads[0].Type.IsInt()
	if byPairs {
		work = edit.CeilDiv(work, 2)
	}
	if f.routes[side] == produced {
		handlers = math.MaxInt
	}
	instructions = work * elements / handlers
	for _, load := range o.loads {
		inner, sharing := s.Contiguity(load).Axis, s.sharing(load, o)
		bytes := float64(elements / sharing * load.Type.Bits() / 8)
		if inner != nil && !o.packed { // a short row wastes part of a cache line
			const halfLine = ir.LineBytes / 2
			rowBytes := s.tile(c, inner) / max(1, s.Period(load, inner)) * load.Type.Bits() / 8
			bytes *= max(1, min(2, 0.5+halfLine/float64(rowBytes)))
		}
		// As measured beside wgmma, narrow loads find the rest of a line in the first-level cache.
		keepsLines := f.MMA.ReadsShared && !c.specialized && s.widthOf(c, load)*load.Type.Bits() < 8*widestAccess
		if !o.packed && !keepsLines && s.straddlesLines(load) {
			bytes *= 2
		}
		if inner != o.k && f.routes[side] != copied && (!byPairs || f.routes[side] != unpacked) {
			instructions += elements / handlers
		}
		cached += bytes
	}
	loads, _ := s.loadsOf(c, o, min(handlers, c.threads))
	switch f.routes[side] {
	case direct:
		instructions, cached = instructions+loadInstructions*loads, cached*float64(c.threads/handlers)
		if o.source != nil && !s.arrivesInPlace(c, f, side) {
			instructions, shared = instructions+exchangeInstructions*elements/c.threads, 4*elements*typ.Bits()/8
		}
		return instructions, shared, cached
	case staged:
		instructions += loadInstructions * loads
		if !s.copiesAsynchronously(c, f, side) {
			instructions += sharedStoreInstructions * edit.CeilDiv(elements*typ.Bits()/c.threads, 8*widestAccess)
		}
	}
	shared = elements * typ.Bits() / 8
	if f.isInRegisters(side) {
		instructions += fragments / 2
		shared += 4 * fragments * c.threads
	}
	// The first operand's registers alternate between two rows, so each is read alone or moved after a wide read.
	if side == 0 && f.routes[side] == unpacked && f.MMA.K > 1 && (work == 0 || f.MMA.ReadsShared && o.loads[0].Type.Bits() < 8) {
		instructions += fragments
	}
	return instructions, shared, cached
}

// straddlesLines reports whether each row of a load's tile takes two cache lines for one.
func (s *search) straddlesLines(load *ir.Op) bool {
	dim := load.Arg.Storage.Inner
	if dim < 0 {
		return false
	}
	bits := s.planner.typical(load.Arg.Shape[dim]) * load.Type.Bits()
	return bits%(8*sectorBytes) != 0 && (bits > 8*sectorBytes || len(load.Arg.Shape) < 3) // else its rows are blocks of a longer one
}

// arrivesInPlace reports whether an earlier product leaves an operand where this one takes it.
func (s *search) arrivesInPlace(c *candidate, f *fit, side int) bool {
	from := &c.fits[slices.IndexFunc(s.products, func(p *product) bool { return p.op == f.sides[side].source })]
	have := from.N.Digits(from.MMA.D.Cols)
	if from.Rows == f.k {
		have = from.M.Digits(from.MMA.D.Rows)
	}
	return slices.Equal(have, f.K.Digits(f.operand(side).Cols))
}

// storeOf describes how one tile of the result is written.
func (s *search) storeOf(c *candidate) cost.Store {
	if s.store == nil {
		return cost.Store{}
	}
	f := &c.fits[len(c.fits)-1]
	if lead := &c.fits[0]; s.store.Axes.Covers(ir.Axes{lead.Rows, lead.Cols}) {
		f = lead
	}
	elements, run := float64(s.tile(c, f.Rows)*s.tile(c, f.Cols)), 1
	switch s.Contiguous(s.store) {
	case f.Rows:
		run = f.M.Low * f.M.Near
	case f.Cols:
		run = f.N.Low * f.N.Near
	}
	store := cost.Store{Elements: elements, Bytes: elements * float64(s.store.Arg.Type.Bits()) / 8}
	if c.outputSlots == 0 {
		// Lanes trade registers to store 16 bytes each, which takes back half of what it saves.
		if f.MMA.ReadsShared && run == 2 && s.store.Arg.Type.Bits() == 16 && s.tile(c, f.Cols)/f.N.Units%32 == 0 {
			run = 4
		}
		store.Instructions = elements / float64(min(run, s.store.Arg.Storage.Align)*s.target.WaveSize)
		return store
	}
	if s.store.Arg.Type.Bits() == 16 { // as matrices
		run = 8
	}
	store.ToLDS, store.Rows = elements/float64(run*s.target.WaveSize), elements/float64(c.piece(s.store, s.Contiguous(s.store)))
	store.Waiting = max(0, store.Bytes-float64(c.outputBytes))
	return store
}

// straddlesGroups reports whether tiles and a scale's groups do not nest, so that each thread must look its own scales up.
func (s *search) straddlesGroups(c *candidate) bool {
	return slices.ContainsFunc(s.sideLoads, func(load *ir.Op) bool {
		return slices.ContainsFunc(load.Axes, func(axis *ir.Axis) bool {
			period, tile := s.Period(load, axis), s.tile(c, axis)
			return period > 1 && period%tile != 0 && tile%period != 0
		})
	})
}

// bytesTouched is the size of all the tensors, which must each cross the memory bus once.
func (s *stepper) bytesTouched() float64 {
	total := 0.0
	for _, arg := range s.step.Kernel.Args {
		total += s.bytesOf(arg)
	}
	return total
}

// bytesOf is a tensor's size over all the launches.
func (s *stepper) bytesOf(arg *ir.Arg) float64 {
	bytes := float64(arg.Type.Bits()) / 8
	for _, extent := range arg.Shape {
		bytes *= float64(s.planner.typical(extent))
	}
	return bytes * float64(max(len(s.planner.launches), 1))
}
