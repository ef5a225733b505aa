package plan

import (
	"cmp"
	"maps"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// chooseProducts tries the tiles that the schedule leaves open, and keeps the one that
// the cost model likes best.
func (s *stepper) chooseProducts(dots []*ir.Op) error {
	search, err := s.newSearch(dots)
	if err != nil {
		return err
	}
	var fitting []*candidate
	var closest *misfit
	for c := range search.candidates {
		refused := search.arrange(c)
		if refused == nil {
			refused = search.measure(c)
		}
		if refused == nil {
			fitting = append(fitting, c)
		} else if closest == nil || refused.progress > closest.progress {
			closest = refused
		}
	}
	if fitting == nil {
		return closest.explain()
	}
	best := fastest(fitting)
	others := slices.DeleteFunc(slices.Clone(fitting), func(c *candidate) bool { return [2]int(c.tiles[:]) == [2]int(best.tiles[:]) })
	s.Reasons = search.reasons(best, len(fitting), fastest(others))
	if s.exploring && s.alternatives == nil {
		s.alternatives = search.rank(fitting)
	}
	search.adopt(best)
	return nil
}

func fastest(candidates []*candidate) *candidate {
	if len(candidates) == 0 {
		return nil
	}
	return slices.MinFunc(candidates, func(a, b *candidate) int { return cmp.Compare(a.cycles, b.cycles) })
}

func (s *stepper) newSearch(dots []*ir.Op) (*search, error) {
	lead := dots[0]
	search := &search{
		stepper: s, lead: [3]*ir.Axis{lead.Product.Rows, lead.Product.Cols, lead.Axis},
		lengths: map[*ir.Axis]int{}, others: map[*ir.Axis]int{}, periods: map[periodKey]int{},
		footprint: s.bytesTouched(), scalarControl: s.hasScalarControl(), shareable: s.onlyAddsProducts(dots),
	}
	known := map[*ir.Op]*operand{}
	for _, dot := range dots {
		p, err := s.study(dot, known)
		if err != nil {
			return nil, err
		}
		search.products = append(search.products, p)
	}
	for _, axis := range s.Axes {
		search.lengths[axis] = s.length(axis)
		if search.others[axis] = s.fixedTile(axis); search.others[axis] == 0 {
			search.others[axis] = 1
			if s.claimed.Has(axis) {
				search.others[axis] = 64
			}
		}
		if s.wanted.Warps[axis.Name] > 1 && axis != search.lead[0] && axis != search.lead[1] && (axis != lead.Axis || !search.shareable) {
			return nil, diag.Errorf(s.at("warps"), "warps lie along %s and %s, not %s", search.lead[0].Name, search.lead[1].Name, axis.Name).
				Notef("they can share a plain for loop only if it does nothing but add products to its variables")
		}
	}
	// The rows are the batch, which changes from call to call: a few classes keep variants few.
	if !s.exploring {
		search.lengths[search.lead[0]] = sizeClass(search.lengths[search.lead[0]])
	}
	search.groups = search.sampleGroups()
	for _, store := range edit.Find(s.Kernel.Body, ir.Store, ir.Atomic) {
		if search.store == nil || !search.store.Axes.Has(search.lead[1]) && store.Axes.Has(search.lead[1]) {
			search.store = store
		}
	}
	for _, declare := range edit.Find(s.Work(), ir.Declare) {
		search.carried = append(search.carried, declare.Var)
	}
	search.outputs, search.fetchable = search.copiedStores(), search.fetchedLoads()
	search.splittable = s.maySplit && !s.request.Fallback && s.wanted.Tail == "" && s.wanted.HotLoop == ir.Auto && s.whyNotSplit(ir.Axes{lead.Axis}) == ""
	return search, nil
}

// sampleGroups returns the axes' lengths in a few groups of a grouped launch, or else the usual ones.
func (s *search) sampleGroups() (groups []map[*ir.Axis]int) {
	const most = 16
	if len(s.launches) < 2 || s.request.Fallback {
		return []map[*ir.Axis]int{s.lengths}
	}
	count := min(most, len(s.launches))
	for i := range count {
		one := *s.planner
		one.launches = s.launches[i*len(s.launches)/count:][:1]
		group, lengths := &stepper{planner: &one, Step: s.Step, Outline: s.Outline}, map[*ir.Axis]int{}
		for _, axis := range s.Axes {
			lengths[axis] = group.length(axis)
		}
		groups = append(groups, lengths)
	}
	return groups
}

// sizeClass gives the size that stands for all in a class: 16, 64, and from there about each power of two.
func sizeClass(size int) int {
	if size <= 256 {
		return max(16, ceilPower(4, size))
	}
	return ceilPower(2, size*3/4+1)
}

func (s *search) tileOptions(which int) []int {
	axis := s.lead[which]
	if tile := s.fixedTile(axis); tile != 0 {
		return []int{tile}
	}
	if which == 2 {
		return s.depthOptions()
	}
	options := []int{16, 32, 64, 128, 192, 256}
	if s.request.Fallback {
		options = options[:3]
	} else if s.exploring {
		options = []int{8, 16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192, 208, 224, 240, 256}
	}
	// No more than one size that covers the whole axis, unless warps need it.
	if covering := slices.IndexFunc(options, func(tile int) bool { return tile >= max(s.lengths[axis], 64) }); covering >= 0 && s.wanted.Warps == nil {
		options = options[:covering+1]
	}
	for _, warps := range slices.Sorted(maps.Values(s.wanted.Warps)) {
		if odd := warps / (warps & -warps); odd > 1 {
			options = append(options, 16*odd, 32*odd, 64*odd)
		}
	}
	return options
}

// depthOptions lists tiles of k from a quarter of a cache line up, each a divisor or a multiple of the scale's run.
func (s *search) depthOptions() []int {
	p := s.products[0]
	m, run := p.instructions[0][0], p.op.Product.Run
	widest := m.K
	for _, other := range s.products {
		if other.op.Axis == p.op.Axis {
			widest = max(widest, other.instructions[0][0].K)
		}
	}
	var options []int
	for _, bytes := range []int{32, 64, 128, 256, 512, 1024} {
		depth := max(bytes*8/m.A.Type.Bits(), widest)
		if run != 0 && run%depth != 0 && depth%run != 0 {
			depth = max(1, depth/run) * run
		}
		if len(options) == 0 || depth <= 512 && depth < 2*ceilPower(2, s.lengths[s.lead[2]]) && (!s.request.Fallback || bytes <= 64) {
			options = append(options, depth)
		}
	}
	return slices.Compact(options)
}

// onlyAddsProducts reports whether the products are all in one plain loop, which adds each
// once to a variable of its own shape and changes nothing else.
func (s *stepper) onlyAddsProducts(dots []*ir.Op) bool {
	loop, added := s.Decl(dots[0].Axis), 0
	if loop.Code != ir.For || loop.Axis.Fixed != 0 || len(edit.Find(loop.Body, ir.Declare, ir.For, ir.Store, ir.Atomic)) > 0 {
		return false
	}
	var seen []*ir.Var
	for _, set := range edit.Find(loop.Body, ir.Set) {
		sum := set.Args[0]
		for ; sum.Code == ir.Dot && sum.Axis == loop.Axis && sum.Axes.Covers(set.Var.Axes); sum = sum.Args[2] {
			if p, lead := sum.Product, dots[0].Product; p.Rows == lead.Rows && p.Cols == lead.Cols {
				added++
			}
		}
		if sum.Code != ir.Get || sum.Var != set.Var || slices.Contains(seen, set.Var) {
			return false
		}
		seen = append(seen, set.Var)
	}
	return added == len(dots)
}

func (s *search) warpOptions() [][3]int {
	if s.wanted.Warps != nil {
		var warps [3]int
		for i, axis := range s.lead {
			warps[i] = max(s.wanted.Warps[axis.Name], 1)
		}
		return [][3]int{warps}
	}
	options := [][3]int{{2, 2, 1}, {4, 1, 1}, {1, 4, 1}, {4, 2, 1}, {2, 4, 1}, {8, 1, 1}, {1, 8, 1}, {2, 1, 1}, {1, 2, 1}, {1, 1, 1}}
	if s.Target.CopyEngine { // three wave groups
		options = append(options, [3]int{12, 1, 1}, [3]int{1, 12, 1})
	}
	if s.shareable && s.lengths[s.lead[0]] <= 16 && !s.request.Fallback {
		options = append(options, [3]int{1, 1, 4}, [3]int{1, 2, 2}, [3]int{1, 2, 4}, [3]int{1, 4, 2}, [3]int{1, 4, 4})
	}
	// Waves that share a row of a step loop would each repeat its reductions.
	if s.Decl(s.lead[1]).Code != ir.Grid {
		return slices.DeleteFunc(options, func(warps [3]int) bool { return warps[1] > 1 })
	}
	return options
}

func open(key ir.Choice) []bool {
	if key == ir.Auto {
		return []bool{false, true}
	}
	return []bool{key == ir.Yes}
}

// candidates yields every combination of the open choices.
func (s *search) candidates(yield func(*candidate) bool) {
	specialized := choice(s.wanted.Scheduler == ir.Specialized || s.wanted.Cluster != nil && s.wanted.Scheduler == "")
	if specialized == ir.No && s.wanted.Scheduler == "" && slices.ContainsFunc(s.products, func(p *product) bool {
		return p.sides[0].copyable || p.sides[1].copyable
	}) {
		specialized = ir.Auto
	}
	warpOptions, colOptions, depthOptions := s.warpOptions(), s.tileOptions(1), s.tileOptions(2)
	for _, rows := range s.tileOptions(0) {
		for _, cols := range colOptions {
			for _, depth := range depthOptions {
				for _, warps := range warpOptions {
					for _, swapped := range open(s.wanted.TransposeC) {
						for _, special := range open(specialized) {
							if !yield(&candidate{tiles: [3]int{rows, cols, depth}, warps: warps, swapped: swapped, specialized: special}) {
								return
							}
						}
					}
				}
			}
		}
	}
}

// adopt writes a candidate into the kernel and the schedule.
func (s *search) adopt(c *candidate) {
	for _, axis := range s.claimed {
		axis.Tile = s.tile(c, axis)
	}
	s.Threads, s.Resident, s.Cycles = c.threads, c.resident, c.cycles
	s.Rebalances = s.rebalances(c)
	s.growTiles()
	buffers := s.makeBuffers(c)
	for i, f := range c.fits {
		dot := s.products[i].op
		s.warnIfSlow(dot, f.MMA)
		if f.scalesItself {
			s.passExponents(s.products[i])
		}
		if c.swapped {
			slices.Reverse(dot.Args[:2])
			slices.Reverse(dot.Args[3:])
		}
		for side, o := range f.sides {
			if f.routes[side] == staged {
				f.Staged[side] = buffers[slices.IndexFunc(c.stages, func(st stage) bool {
					return st.of == o && st.typ == f.operand(side).Type && st.value == o.value
				})]
				f.Staged[side].Hardware = f.Staged[side].Hardware || f.MMA.ReadsShared
			}
		}
		dot.Product = &f.Product
	}
	edit.Prune(s.Kernel.Body)
	s.Split, s.Ways = s.lead[2], c.ways
	for name, ways := range s.wanted.Split {
		s.Split, s.Ways = s.named(name)[0], ways
	}
	s.Cluster, s.ClusterSize = c.cluster.axis, c.cluster.size
	s.describe(c, &s.Schedule)
}

// passExponents gives a product its operands' scales as they are stored.
func (s *search) passExponents(p *product) {
	b := &edit.Builder{Span: p.op.Span}
	one := b.Number(elem.F8E8M0, 1)
	s.Work().Ops = append(b.Ops, s.Work().Ops...)
	p.op.Args = append(p.op.Args[:3], cmp.Or(p.exponents[0], one), cmp.Or(p.exponents[1], one))
}

// describe writes a candidate's choices, but for its tiles, into a schedule.
func (s *search) describe(c *candidate, schedule *ir.Schedule) {
	m := c.fits[0].MMA
	schedule.Warps = map[string]int{s.lead[0].Name: c.warps[0], s.lead[1].Name: c.warps[1]}
	if c.warps[2] > 1 {
		schedule.Warps[s.lead[2].Name] = c.warps[2]
	}
	if m.K > 1 {
		schedule.MMA = map[string]int{"m": m.M, "n": m.N, "k": m.K}
	}
	schedule.TransposeC, schedule.Prefetch, schedule.Buffers = choice(c.swapped), c.prefetch, c.buffers
	if c.specialized {
		schedule.Scheduler = ir.Specialized
	} else if schedule.Scheduler == "" {
		schedule.Scheduler = ir.Intrawave
	}
}

// makeBuffers gives each stage, and each store that leaves through the copy engine, a buffer.
func (s *search) makeBuffers(c *candidate) []*ir.Buffer {
	ring := &ir.Ring{Name: "ring", Slots: c.buffers}
	var buffers []*ir.Buffer
	for _, st := range c.stages {
		buffer := &ir.Buffer{Name: "operand", Type: st.typ, Axes: ir.Axes{st.of.k, st.of.free}, Slots: c.slotsOf(st)}
		if len(st.of.loads) > 0 {
			buffer.Name = st.of.loads[0].Arg.Name
		}
		if st.route != staged {
			buffer = s.copyThrough(st.value, st.of.k, st.of.free)
			buffer.Slots, buffer.Ring = ring.Slots, ring
			ring.Bytes += buffer.Bytes()
		}
		buffers = append(buffers, buffer)
	}
	for _, f := range c.fetches {
		f.load.Buffer, f.buffer.Slots, f.buffer.Ring = f.buffer, ring.Slots, ring
	}
	if c.outputSlots > 0 {
		for _, store := range s.outputs {
			buffer := s.copyThrough(store, s.lead[0], s.lead[1])
			buffer.Slots = c.outputSlots * c.threads / GroupThreads
			for i, axis := range buffer.Axes {
				buffer.Axes[i] = &ir.Axis{Name: axis.Name + ".piece", Tile: c.piece(store, axis)}
				buffer.Dims[slices.Index(buffer.Dims, axis)] = buffer.Axes[i]
			}
		}
	}
	return buffers
}

// copyThrough has the copy engine move an access's tile.
func (s *search) copyThrough(access *ir.Op, first, second *ir.Axis) *ir.Buffer {
	arg := access.Arg
	if edit.Contiguous(access) != first {
		first, second = second, first
	}
	access.Buffer = &ir.Buffer{Name: arg.Name, Type: arg.Type, Axes: ir.Axes{first, second}, Slots: 1, Hardware: true}
	for _, subscript := range edit.Subscripts(access) {
		var axis *ir.Axis
		if subscript.Code == ir.Index && access.Buffer.Axes.Has(subscript.Axis) {
			axis = subscript.Axis
		}
		access.Buffer.Dims = append(access.Buffer.Dims, axis)
	}
	s.guard(mappable(arg), arg.Span, "the strides of %s are positive and below 2^36", arg.Name)
	return access.Buffer
}

// copiedStores lists the stores that the copy engine can do: it clips at the tensor's
// edge alone, so each axis must end there.
func (s *search) copiedStores() []*ir.Op {
	return slices.DeleteFunc(slices.Clone(s.Work().Ops), func(store *ir.Op) bool {
		if store.Code != ir.Store || store.Arg.Access != ir.Out || store.Arg.Type.Bits() < 8 ||
			len(accessesOf(s.Kernel, store.Arg)) > 1 || !s.isAddressable(store, s.lead[0], s.lead[1]) {
			return true
		}
		for dim, subscript := range edit.Subscripts(store) {
			if axis, divisor, ok := s.Spans(subscript, store.Arg.Shape[dim]); !ok || divisor != 1 || s.others[axis] != 1 && !slices.Contains(s.lead[:2], axis) {
				return true
			}
		}
		return false
	})
}
