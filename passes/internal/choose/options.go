package choose

import (
	"maps"
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// shortest is the least length that an axis has in the launches that are planned for.
func (s *search) shortest(axis *ir.Axis) int {
	if axis == s.lead[0] && s.batch != "" {
		return 1
	}
	return s.lengths[axis]
}

// tileOptions lists the coarse tiles of the lead product's rows, columns or k.
func (s *search) tileOptions(which int) []int {
	axis := s.lead[which]
	if s.Decl(axis).Code == ir.Whole && !s.summed.Has(axis) && s.wanted.Block[axis.Name] <= axis.Fixed {
		// A short axis is padded to what an instruction covers.
		padded := func(unit int) int { return edit.CeilDiv(axis.Fixed, unit) * unit }
		return slices.Compact([]int{padded(16), padded(32), padded(64)})
	}
	if tile := s.fixedTile(axis); tile != 0 {
		return []int{tile}
	}
	if which == 2 {
		return s.depthOptions()
	}
	options := []int{16, 32, 64, 128, 192, 256}
	if s.planner.request.Fallback {
		options = options[:3]
	} else if s.shortest(axis) <= 8 {
		options = slices.Insert(options, 0, 8)
	}
	// No more than one size that covers the whole axis, unless warps need it.
	if covering := slices.IndexFunc(options, func(tile int) bool { return tile >= max(s.lengths[axis], 64) }); covering >= 0 &&
		s.wanted.Warps == nil {
		options = options[:covering+1]
	}
	for _, warps := range slices.Sorted(maps.Values(s.wanted.Warps)) {
		if odd := warps / (warps & -warps); odd > 1 {
			options = append(options, 16*odd, 32*odd, 64*odd)
		}
	}
	// The least tile that gives each of the schedule's warps an instruction.
	if least := max(s.wanted.Warps[axis.Name], 1) * max(s.wanted.MMA["m"], s.wanted.MMA["n"], 16); least > slices.Max(options) {
		options = append(options, least)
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
	waves := max(s.wanted.Warps[s.lead[2].Name], 1)
	widest *= waves // each takes whole instructions
	var options []int
	deepest := 512
	if weights := p.sides[1].loads; s.target.TMA && s.shortest(s.lead[0]) <= 16 && len(weights) > 0 && weights[0].Type.Bits() < 8 {
		deepest = 1024 // a row of the tile still has only 512 bytes
	}
	for _, bytes := range []int{32, 64, 128, 256, 512, 1024, 2048} {
		depth := edit.CeilDiv(bytes*8/m.A.Type.Bits(), widest) * widest
		if run != 0 && run%depth != 0 && depth%run != 0 {
			if whole := max(1, depth/run) * run; whole%widest == 0 {
				depth = whole
			}
		}
		if len(options) == 0 || depth <= deepest && bytes <= 2*deepest && depth < 2*ceilPower(2, s.lengths[s.lead[2]]) && (!s.planner.request.Fallback || bytes <= 64) {
			options = append(options, depth)
		}
	}
	if s.oneOrder {
		return s.depthsOfOneOrder(slices.Compact(options))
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
		for _, axis := range s.columns {
			warps[1] = s.wanted.Warps[axis.Name]
		}
		return [][3]int{warps}
	}
	options := [][3]int{{2, 2, 1}, {4, 1, 1}, {1, 4, 1}, {4, 2, 1}, {2, 4, 1}, {8, 1, 1}, {1, 8, 1}, {2, 1, 1}, {1, 2, 1}, {1, 1, 1}}
	if s.target.TMA { // three warpgroups
		options = append(options, [3]int{12, 1, 1}, [3]int{1, 12, 1})
	}
	if s.shareable && !s.oneOrder && s.shortest(s.lead[0]) <= 16 && !s.planner.request.Fallback {
		options = append(options, [3]int{1, 1, 4}, [3]int{1, 2, 4})
		if !s.target.TMA { // these were never the fastest on an H100
			options = append(options, [3]int{1, 2, 2}, [3]int{1, 4, 2}, [3]int{1, 4, 4})
		}
	}
	if len(s.columns) == 0 {
		return slices.DeleteFunc(options, func(warps [3]int) bool { return warps[1] > 1 })
	}
	return options
}

func choicesOf(key ir.Choice) []bool {
	if key == ir.Auto {
		return []bool{false, true}
	}
	return []bool{key == ir.Yes}
}

// otherColumnOptions lists tiles for the free axes that only other products have.
func (s *search) otherColumnOptions() []int {
	longest := 0
	for _, axis := range s.claimed.Without(s.lead[:]...).Without(s.summed...) {
		if s.fixed[axis] == 0 {
			longest = max(longest, s.lengths[axis], 1)
		}
	}
	options := []int{16, 64, 128, 256}
	return slices.DeleteFunc(options, func(tile int) bool {
		return tile > 16 && (tile > 64 && s.planner.request.Fallback || tile >= 4*longest)
	})
}

// coresidentOptions lists how many specialised workgroups may share a unit. With two, one multiplies while the
// other stores its tile. Where each product waits for the one before, a small workgroup cannot keep a unit busy alone.
func (s *search) coresidentOptions(warps [3]int) []int {
	chained := slices.ContainsFunc(s.products, func(p *product) bool { return p.sides[0].inRegisters || p.sides[1].inRegisters })
	switch {
	case s.wanted.Resident != 0:
		return []int{s.wanted.Resident}
	case warps[0]*warps[1]*warps[2]*s.target.WaveSize > plan.WarpgroupThreads:
		return []int{1}
	case chained:
		return []int{1, 2, 3, 4}
	}
	return []int{1, 2}
}

// candidates yields every combination of the open choices.
func (s *search) candidates(yield func(*candidate) bool) {
	specialized := choice(s.wanted.Scheduler == ir.Specialized || needsProducer(s.wanted) && s.wanted.Scheduler == "")
	streams := slices.ContainsFunc(s.products, func(p *product) bool { return p.sides[0].streams || p.sides[1].streams })
	if specialized == ir.No && s.wanted.Scheduler == "" && s.target.TMA && streams && s.unwalkable == nil && !s.planner.request.Fallback {
		specialized = ir.Auto
	}
	var tiles []candidate
	for _, rows := range s.tileOptions(0) {
		for _, cols := range s.tileOptions(1) {
			for _, depth := range s.tileOptions(2) {
				for _, others := range s.otherColumnOptions() {
					tiles = append(tiles, candidate{tiles: [3]int{rows, cols, depth}, otherColumns: others})
				}
			}
		}
	}
	warpOptions := s.warpOptions()
	for _, c := range tiles {
		for _, c.warps = range warpOptions {
			for _, c.swapped = range choicesOf(s.wanted.TransposeC) {
				for _, c.specialized = range choicesOf(specialized) {
					for _, c.coresident = range s.coresidentOptions(c.warps) {
						if fresh := c; (c.specialized || c.coresident == 1) && !yield(&fresh) {
							return
						}
						if fresh := c; s.reducedColumn != nil && c.warps[1] > 1 && c.specialized {
							if fresh.meets = true; !yield(&fresh) {
								return
							}
						}
					}
				}
			}
		}
	}
}

// needsProducer reports whether a schedule has a key that only the specialized scheduler takes.
func needsProducer(w ir.Schedule) bool {
	return w.Cluster != nil || w.Resident != 0 || w.Combine == ir.InCluster
}

// finerTiles lists the tiles that lie between a coarse one and the next smaller.
// Such a tile can fill the last round where no power of two does.
func (s *search) finerTiles(c *candidate, which int) (tiles []int) {
	axis, unit := s.lead[which], 32
	if c.specialized || c.fits[0].MMA.ReadsShared || s.planner.exploring {
		unit = 16
	}
	if s.fixedTile(axis) != 0 || s.Decl(axis).Code == ir.Whole || c.tiles[which]%64 != 0 {
		return nil
	}
	for tile := c.tiles[which] - unit; tile > max(32, c.tiles[which]-64); tile -= unit {
		tiles = append(tiles, tile)
	}
	return tiles
}
