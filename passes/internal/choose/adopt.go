package choose

import (
	"cmp"
	"fmt"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// adopt writes a variant into the kernel and the schedule.
func (s *search) adopt(v *variant) {
	c := v.candidate
	for _, axis := range s.claimed {
		axis.Tile = s.tile(c, axis)
	}
	s.step.Threads, s.step.Resident = c.threads, c.resident
	s.planner.expected[len(s.planner.result.Steps)-1] = overflow{len(s.planner.result.Steps) - 1, -s.stagedBytes(c), c.tiles[0] * c.tiles[1], s.planner.entry}
	s.step.SumsInPlace = !s.canHoldSumsTwice(c)
	s.step.ProducerThreads = c.producerThreads
	if s.rebalances(c) {
		s.step.ProducerRegisters, s.step.ConsumerRegisters = s.producerRegisters(c), s.consumerRegisters(c)
	}
	s.growTiles()
	buffers := s.makeBuffers(c)
	for i, f := range c.fits {
		dot := s.products[i].op
		s.warnIfSlow(dot, f.MMA)
		if f.Microscaled {
			s.passExponents(s.products[i])
		}
		if c.swapped {
			slices.Reverse(dot.Args[:2])
		}
		if c.swapped && f.Microscaled {
			slices.Reverse(dot.Args[3:])
		}
		for side, o := range f.sides {
			f.InPlace[side] = !f.isInRegisters(side)
			if !f.routes[side].isStored() {
				continue
			}
			at := slices.IndexFunc(c.stages, func(st stage) bool {
				return st.operand == o && st.typ == f.operand(side).Type && st.route == f.routes[side] && (!c.inParts || st.fit == i)
			})
			f.Staged[side] = buffers[at]
			if parts := c.stages[at].parts; parts > 1 {
				f.Part = cmp.Or(f.Part, &ir.Axis{Name: f.k.Name + ".part", Span: f.k.Span, Tile: f.k.Tile / parts})
				buffers[at].Axes = ir.Axes{f.Part, o.free}
			}
		}
		dot.Product = &f.Product
	}
	edit.DCE(s.step.Kernel.Body)
	s.step.Split, s.step.Ways = s.split, v.ways
	s.step.Cluster, s.step.ClusterSize = v.cluster.axis, v.cluster.size
	s.describe(v, &s.step.Schedule)
}

// passExponents gives a product its operands' scales as they are stored.
func (s *search) passExponents(p *product) {
	b := &edit.Builder{Span: p.op.Span}
	one := b.Number(elem.F8E8M0, 1)
	s.Work().Ops = append(b.Ops, s.Work().Ops...)
	p.op.Args = append(p.op.Args[:3], cmp.Or(p.exponents[0], one), cmp.Or(p.exponents[1], one))
}

// describe writes a variant's choices, but for its tiles, into a schedule. A split or a cluster of 1 says that there is none.
func (s *search) describe(v *variant, schedule *ir.Schedule) {
	c, m := v.candidate, v.fits[0].MMA
	schedule.Combine = v.combine
	if s.ways != 1 {
		schedule.Split = map[string]int{s.split.Name: v.ways}
	}
	if axis := cmp.Or(v.cluster.axis, s.lead[0]); v.specialized && s.Decl(axis).Code == ir.Grid && s.IsStatic() {
		schedule.Cluster = map[string]int{axis.Name: v.cluster.size}
	}
	shape := map[string]int{"m": m.M, "n": m.N, "k": m.K}
	schedule.Warps = map[string]int{s.lead[0].Name: c.warps[0], s.lead[1].Name: 1}
	for _, axis := range s.columnsOf(c) {
		if c.warps[1] > 1 {
			schedule.Warps[axis.Name] = c.warps[1]
		}
	}
	if c.warps[2] > 1 {
		schedule.Warps[s.lead[2].Name] = c.warps[2]
	}
	differs := func(f fit) bool { return !hasShape(f.MMA, shape) || f.MMA.ReadsShared && f.MMA.N != m.N }
	if m.K > 1 && !slices.ContainsFunc(c.fits, differs) {
		schedule.MMA = shape
	}
	schedule.TransposeC, schedule.Prefetch, schedule.Buffers = choice(c.swapped), c.prefetch, c.buffers
	if c.specialized {
		schedule.Scheduler, schedule.Resident = ir.Specialized, c.coresident
	} else if schedule.Scheduler == "" {
		schedule.Scheduler = ir.Intrawave
	}
}

// makeBuffers gives each stage, and each store that leaves through TMA, a buffer.
func (s *search) makeBuffers(c *candidate) []*ir.Buffer {
	rings, buffers := map[ringKey]*ir.Ring{}, make([]*ir.Buffer, len(c.stages))
	for i := range c.stages {
		st := &c.stages[i]
		buffer := &ir.Buffer{
			Name: "operand", Type: st.typ, Axes: c.axesOf(st), Slots: c.slotsOf(*st), Fill: s.fillOf(st), Hardware: s.isHardware(c, st),
		}
		if st.copy != nil {
			s.describeCopy(st, buffer)
		} else if len(st.operand.loads) > 0 {
			buffer.Name = st.operand.loads[0].Arg.Name
		}
		if buffer.Slots == 2 && st.operand != nil && st.operand == s.copiedIntoTwoSlots(c) {
			buffer.Fill = ir.ByCopies
		}
		if st.transposed && st.view == nil && s.copiesTransposed(c, st.operand) {
			buffer.CopyWidth = 8 * widestAccess / st.typ.Bits()
		}
		if st.isInRing() {
			rings[st.ring] = cmp.Or(rings[st.ring], &ir.Ring{Name: "ring", Slots: buffer.Slots})
			buffer.Ring = rings[st.ring]
		}
		buffers[i] = buffer
	}
	for i, st := range c.stages {
		if st.host >= 0 {
			buffers[i].Host, buffers[i].View = buffers[st.host], st.view != nil
		}
	}
	if c.outputSlots > 0 {
		for _, store := range s.outputs {
			s.storeThroughTMA(c, store)
		}
	}
	return buffers
}

func (s *search) describeCopy(st *stage, buffer *ir.Buffer) {
	how, load := st.copy, st.value
	load.Buffer, buffer.Name = buffer, load.Arg.Name
	if how.fill == ir.ByTMA {
		buffer.Dims = how.box.Dims
		if how.box.Rows < how.axes[1].Tile {
			buffer.BoxRows = how.box.Rows
		}
		s.requireTensorMap(load.Arg)
		if how.window != nil {
			s.planner.guard(how.window.fits, load.Span, "the windows over %s and their padding are small enough for TMA", load.Arg.Name)
			buffer.Name += fmt.Sprint(".window", len(s.step.Windows))
			s.step.Windows[buffer.Name] = how.window.pixels
		}
		return
	}
	buffer.CopyWidth, buffer.Compacts = how.width, how.compacts
	if !how.isWhole() {
		buffer.Axes = nil
	}
	for _, kept := range how.compacts {
		buffer.Axes = append(buffer.Axes, &ir.Axis{Name: kept.Axis.Name + ".kept", Tile: kept.Axis.Tile / kept.Period * kept.Low})
	}
}
