package choose

import (
	"slices"

	"tilec/internal/cost"
	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// candidate is one way to run a kernel's products. The lead product, which does the most work, has
// the tiles and warps given here, in the order rows, columns, k. The others share its rows' warps,
// and those of their own axes that can be split share its columns'.
type candidate struct {
	tiles        [3]int
	warps        [3]int
	otherColumns int  // the tile of the free axes that only other products have
	meets        bool // waves share the reduced column, and do not each repeat its product
	swapped      bool
	specialized  bool
	// coresident is how many specialised workgroups are meant to share a unit.
	coresident int
	deep       bool // its ring has all the slots that fit

	threads, producerThreads int
	fits                     []fit
	stages                   []stage
	exchangeBytes            int // through which one product's results reach the threads of the next
	usage
	workload cost.Workload
}

// stage is one tile that passes through shared memory.
type stage struct {
	operand *operand // nil for a load beside the operands, such as a scale's
	fit     int      // the first that uses it, if it is an operand's
	value   *ir.Op   // the operand, or the load that is copied
	typ     elem.Type
	copy    *copyPlan // nil unless it is copied
	route   route
	bytes   int
	parts   int
	// transposed says that its free axis is the contiguous one, though no copy dictates that.
	transposed bool
	ring       ringKey // if a producer fills it
	// host is the index of the stage whose memory it uses, or −1. A view has its contents too.
	host int
	view *renaming
}

func (st *stage) isInRing() bool { return st.route != staged }

// rejection is why a candidate was refused. It is worded only if it is reported.
type rejection struct {
	progress progress
	explain  func() *diag.Diagnostic
}

// progress is how far a candidate got. The refusal of the one that got furthest is reported.
type progress int

const (
	ownTileIndivisible progress = iota // along an axis whose tile the search chose
	indivisible
	notCopyable
	tooMuchSharedMemory
	tooManyRegisters
	noCluster
)

func (s *search) tile(c *candidate, axis *ir.Axis) int {
	if i := slices.Index(s.lead[:], axis); i >= 0 {
		return c.tiles[i]
	}
	if tile := s.fixed[axis]; tile != 0 {
		return tile
	}
	const leastDepth, leastWidth, usualDepth = 32, 16, 64
	covering := ceilPower(2, s.lengths[axis])
	switch {
	case !s.summed.Has(axis):
		return min(c.otherColumns, max(leastWidth, covering))
	case s.lead[2].Fixed != 0:
		return min(usualDepth, max(leastDepth, covering))
	}
	return max(leastDepth, min(ceilPower(2, c.tiles[2]), covering))
}

func (s *search) columnsOf(c *candidate) ir.Axes {
	if c.meets {
		return s.columns.Union(ir.Axes{s.reducedColumn})
	}
	return s.columns
}

// warpsAlong returns an axis's waves and how many threads apart they lie.
func (s *search) warpsAlong(c *candidate, axis *ir.Axis) (count, place int) {
	rowPlace, columnPlace := s.target.WaveSize, s.target.WaveSize*c.warps[0]
	if c.swapped {
		rowPlace, columnPlace = s.target.WaveSize*c.warps[1], s.target.WaveSize
	}
	switch {
	case axis == s.lead[0]:
		return c.warps[0], rowPlace
	case s.columnsOf(c).Has(axis):
		return c.warps[1], columnPlace
	case axis == s.lead[2]:
		return c.warps[2], c.threads / c.warps[2]
	}
	return 1, c.threads
}

// arrange gives each product an instruction and each operand a route.
func (s *search) arrange(c *candidate) *rejection {
	c.threads = c.warps[0] * c.warps[1] * c.warps[2] * s.target.WaveSize
	for _, p := range s.products {
		f, refused := s.fitProduct(c, p)
		if refused != nil {
			return refused
		}
		for side, o := range f.sides {
			f.routes[side] = s.routeOf(c, o, f.MMA, side)
			s.addStages(c, &f, side)
		}
		c.fits = append(c.fits, f)
	}
	if refused := s.planExchanges(c); refused != nil {
		return refused
	}
	s.findViews(c)
	if c.specialized {
		return s.arrangeRings(c)
	}
	return nil
}

func (s *search) planExchanges(c *candidate) *rejection {
	lead := &c.fits[0]
	for i := range c.fits {
		f := &c.fits[i]
		for side, o := range f.sides {
			if o.source != nil && f.routes[side] == direct && !s.arrivesInPlace(c, f, side) {
				c.exchangeBytes += s.tile(c, o.free) * s.tile(c, o.k) * f.operand(side).Type.Bits() / 8
			}
		}
		switch alike := f.M == lead.M && f.N == lead.N && slices.Equal(f.MMA.D.Rows, lead.MMA.D.Rows); {
		case alike:
		case c.warps[2] > 1:
			return &rejection{notCopyable, func() *diag.Diagnostic {
				return diag.Errorf(s.at("warps"), "warps can share %s only if all its products use one kind of instruction", f.k.Name)
			}}
		case f.Rows == lead.Rows && f.Cols == lead.Cols:
			c.exchangeBytes += 2 * 4 * c.tiles[0] * c.tiles[1]
		case s.target.KeepsOrder && f.Cols == lead.Cols && f.N == lead.N && slices.Equal(f.MMA.D.Cols, lead.MMA.D.Cols) && c.warps[1] == 1:
			// The same lanes hold the axis that they share.
		default: // values along the axis that they share
			c.exchangeBytes += 4 * 4 * max(c.tiles[0], c.tiles[1])
		}
	}
	return nil
}

func (s *search) addStages(c *candidate, f *fit, side int) {
	o, t, r := f.sides[side], f.operand(side).Type, f.routes[side]
	st := stage{operand: o, fit: len(c.fits), value: o.value, typ: t, route: r, parts: 1, transposed: f.transposed[side], host: -1}
	switch r {
	case staged, produced:
		if !slices.ContainsFunc(c.stages, func(other stage) bool { return other.operand == o && other.typ == t && other.route == r }) {
			st.bytes = s.tile(c, o.free) * s.tile(c, o.k) * t.Bits() / 8
			c.stages = append(c.stages, st)
		}
	case copied, unpacked:
		for _, load := range o.loads {
			s.addCopy(c, st, load, s.copyOf(c, load, true))
		}
	}
}

func (s *search) addCopy(c *candidate, st stage, load *ir.Op, how *copyPlan) {
	if !slices.ContainsFunc(c.stages, func(other stage) bool { return other.copy != nil && other.value == load }) {
		st.value, st.typ, st.copy, st.bytes = load, load.Type, how, edit.CeilDiv(how.bytes, ir.LineBytes)*ir.LineBytes
		c.stages = append(c.stages, st)
	}
}

// copiedSideLoads counts the loads that the producer copies beside the operands.
func (c *candidate) copiedSideLoads() (count int) {
	for _, st := range c.stages {
		if st.operand == nil {
			count++
		}
	}
	return count
}

// partsOf returns in how many parts a product's operands are staged.
func (c *candidate) partsOf(fit int) int {
	for _, st := range c.stages {
		if st.fit == fit && st.parts > 1 {
			return st.parts
		}
	}
	return 1
}
