package plan

import (
	"fmt"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
)

// shortRun is how far a short accumulator may sum before it is added into f32.
const shortRun = 128

// candidate is one way to run a kernel's products. The lead product's axes have the
// tiles and warps given here, in the order rows, columns, k.
type candidate struct {
	tiles       [3]int
	warps       [3]int
	swapped     bool
	specialized bool

	threads       int
	fits          []fit
	stages        []stage
	fetches       []fetch
	exchangeBytes int // through which one product's results reach the threads of the next
	usage
}

// fit is one product's share of a candidate, with the instruction's operand first.
type fit struct {
	ir.Product
	sides        [2]*operand
	routes       [2]route
	k            *ir.Axis
	scalesItself bool
}

// stage is one tile that passes through shared memory.
type stage struct {
	of    *operand
	value *ir.Op // the operand, or the load that is copied
	typ   elem.Type
	route route
	bytes int
}

// misfit is why a candidate was refused. It is worded only if it is reported.
type misfit struct {
	progress int // how far the candidate got
	explain  func() *diag.Diagnostic
}

// search holds what all candidates share.
type search struct {
	*stepper
	products []*product
	lead     [3]*ir.Axis
	store    *ir.Op // the first store of the lead product's tile
	lengths  map[*ir.Axis]int
	groups   []map[*ir.Axis]int // the lengths in each of a sample of the launches
	others   map[*ir.Axis]int   // the tiles of the axes that the search leaves alone
	carried  []*ir.Var
	// These say whether waves can share the tiles of the lead product's loop, and workgroups its trips.
	shareable, splittable bool
	outputs               []*ir.Op // the stores that the copy engine can do
	fetchable             []*ir.Op
	periods               map[periodKey]int
	footprint             float64
	scalarControl         bool
}

func (s *search) tile(c *candidate, axis *ir.Axis) int {
	if i := slices.Index(s.lead[:], axis); i >= 0 {
		return c.tiles[i]
	}
	return s.others[axis]
}

// warpsAlong returns an axis's waves and how many threads apart they lie.
func (s *search) warpsAlong(c *candidate, axis *ir.Axis) (count, place int) {
	first, second := 0, 1
	if c.swapped {
		first, second = 1, 0
	}
	switch axis {
	case s.lead[first]:
		return c.warps[first], s.Target.WaveSize
	case s.lead[second]:
		return c.warps[second], s.Target.WaveSize * c.warps[first]
	case s.lead[2]:
		return c.warps[2], c.threads / c.warps[2]
	}
	return 1, c.threads
}

// arrange gives each product an instruction and each operand a route.
func (s *search) arrange(c *candidate) *misfit {
	c.threads = c.warps[0] * c.warps[1] * c.warps[2] * s.Target.WaveSize
	for _, p := range s.products {
		f, refused := s.fitProduct(c, p)
		if refused != nil {
			return refused
		}
		for side, o := range f.sides {
			f.routes[side] = s.routeOf(o, f.MMA, side, c.specialized)
			s.addStages(c, o, f.operand(side).Type, f.routes[side])
		}
		c.fits = append(c.fits, f)
	}
	if refused := s.planExchanges(c); refused != nil {
		return refused
	}
	if c.specialized {
		s.planFetches(c)
		return s.checkCopies(c)
	}
	return nil
}

func (s *search) planExchanges(c *candidate) *misfit {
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
			return &misfit{1, func() *diag.Diagnostic {
				return diag.Errorf(s.at("warps"), "warps can share %s only if all its products use one kind of instruction", f.k.Name)
			}}
		case f.Rows == lead.Rows && f.Cols == lead.Cols:
			c.exchangeBytes += 2 * 4 * c.tiles[0] * c.tiles[1]
		default: // values along the axis that they share
			c.exchangeBytes += 4 * 4 * max(c.tiles[0], c.tiles[1])
		}
	}
	return nil
}

func (s *search) addStages(c *candidate, o *operand, t elem.Type, r route) {
	values := []*ir.Op{o.value}
	switch r {
	case direct:
		return
	case unpacked:
		values = o.loads
	}
	for _, value := range values {
		if r == unpacked {
			t = value.Type
		}
		if !slices.ContainsFunc(c.stages, func(other stage) bool { return other.of == o && other.value == value && other.typ == t }) {
			c.stages = append(c.stages, stage{o, value, t, r, s.tile(c, o.free) * s.tile(c, o.k) * t.Bits() / 8})
		}
	}
}

// checkCopies refuses a specialised candidate whose tiles the copy engine cannot move.
func (s *search) checkCopies(c *candidate) *misfit {
	refuse := func(why string) *misfit {
		return &misfit{1, func() *diag.Diagnostic {
			return diag.Errorf(s.at("scheduler"), "scheduler = specialized does not fit: %s", why).Helpf("use scheduler = intrawave")
		}}
	}
	var loops []*ir.Op
	for i, st := range c.stages {
		if st.route == staged {
			continue
		}
		loops = append(loops, s.LoopOf(st.value))
		inner, outer := st.of.k, st.of.free
		if edit.Contiguous(st.value) != inner {
			inner, outer = outer, inner
		}
		warps, _ := s.warpsAlong(c, inner)
		switch {
		case s.tile(c, outer) > 256 || s.tile(c, inner)*st.typ.Bits()%(8*32) != 0:
			return refuse("a copied tile has at most 256 rows, each a multiple of 32 bytes")
		case inner != st.of.k && st.route == copied && (s.tile(c, inner)%64 != 0 || inner == c.fits[0].Cols && s.tile(c, inner)/warps%64 != 0):
			return refuse(fmt.Sprintf("%s is contiguous along %s, whose tile must then be a multiple of 64", st.value.Arg.Name, inner.Name))
		case slices.ContainsFunc(c.stages[:i], func(other stage) bool { return other.value == st.value }):
			return refuse(st.value.Arg.Name + " is an operand in two ways")
		}
	}
	switch {
	case len(loops) == 0:
		return refuse("the copy engine can move no operand; it needs plain subscripts, and rows and strides that are multiples of 16 bytes")
	case len(slices.Compact(loops)) > 1 || !s.scalarControl:
		return refuse("the copies must lie in one loop, and all bounds must be scalars or follow an axis")
	case c.threads > 512:
		return refuse("it has at most 16 consumer warps")
	}
	return nil
}

func (s *search) fitProduct(c *candidate, p *product) (f fit, refused *misfit) {
	f = fit{Product: *p.op.Product, sides: p.sides, k: p.op.Axis}
	instructions := p.instructions[0]
	if c.swapped {
		f.Rows, f.Cols, f.sides, instructions = f.Cols, f.Rows, [2]*operand{p.sides[1], p.sides[0]}, p.instructions[1]
	}
	for _, m := range instructions {
		if f.Run, f.scalesItself = p.op.Product.Run, p.scalesItself(m) && !f.Negate; f.scalesItself {
			f.Run = 0
		}
		why := s.spread(c, &f, m)
		if why == nil {
			scaled := len(p.op.Args) > 3 && !f.scalesItself
			negates := f.MMA.NegatesOperand || f.MMA.Name == target.FMAName ||
				!f.MMA.ReadsShared && f.MMA.A.Type.IsFloat() && f.MMA.A.Type.Format().Specials != elem.NegZeroIsNaN
			f.Promote = scaled || f.MMA.D.Type != p.op.Type || f.MMA.ShortSum && !s.wanted.FastSums || f.Negate && !negates
			return f, nil
		}
		if refused == nil {
			refused = why
		}
	}
	return f, refused
}

// spread covers a product's tile with an instruction.
func (s *search) spread(c *candidate, f *fit, m *ir.MMA) *misfit {
	together := m.Threads / s.Target.WaveSize
	rowWarps, rowPlace := s.warpsAlong(c, f.Rows)
	colWarps, colPlace := s.warpsAlong(c, f.Cols)
	if rowWarps%together != 0 || together > 1 && rowPlace != s.Target.WaveSize {
		return &misfit{0, func() *diag.Diagnostic {
			return diag.Errorf(s.at("warps"), "%s takes %d warps together along %s, and there are %d", m.Name, together, f.Rows.Name, rowWarps)
		}}
	}
	if m.ReadsShared {
		width := s.tile(c, f.Cols) / colWarps
		if s.wanted.MMA["n"] != 0 {
			width = s.wanted.MMA["n"]
		}
		// The assembler wants an instruction to fit the registers that threads have before they trade any.
		for most := min(256, 2*(s.evenShare(c.threads+GroupThreads)-32)); width > most && width%2 == 0 && s.wanted.MMA["n"] == 0; {
			width /= 2
		}
		wide := target.Widened(m, width)
		if wide == nil {
			return s.indivisible(f.Cols, s.tile(c, f.Cols), colWarps, 16)
		}
		m = wide
	}
	// Bytes that lie across k are read in pairs.
	if o := f.sides[0]; s.Target.MovesMatrices && m.K > 1 && s.routeOf(o, m, 0, c.specialized) == unpacked && o.loads[0].Type.Bits() == 8 && edit.Contiguous(o.loads[0]) == o.free {
		m = target.Paired(m)
	}
	reorders := !m.ReadsShared && m.ScaleRun == 0 && !f.sides[0].settled && !f.sides[1].settled // k, within a run
	if s.Target.MovesMatrices && m.K > 1 && s.routeOf(f.sides[0], m, 0, c.specialized) == staged && s.routeOf(f.sides[1], m, 1, c.specialized) == staged {
		reorders = false // whole matrices arrive in the instruction's own order
	}
	if reorders && len(m.A.Cols) == 3 {
		m = target.Gathered(m)
	}
	depthWarps, depthPlace := s.warpsAlong(c, f.k)
	if s.tile(c, f.k)%(depthWarps*m.K) != 0 {
		return s.indivisible(f.k, s.tile(c, f.k), depthWarps, m.K)
	}
	depth := s.tile(c, f.k) / depthWarps
	run := gcd(f.Run, depth)
	if m.ShortSum && !s.wanted.FastSums && run > shortRun {
		run = gcd(run, shortRun)
	}
	switch rows, cols := s.tile(c, f.Rows), s.tile(c, f.Cols); {
	case rows%(m.M*rowWarps/together) != 0:
		return s.indivisible(f.Rows, rows, rowWarps, m.M/together)
	case cols%(m.N*colWarps) != 0:
		return s.indivisible(f.Cols, cols, colWarps, m.N)
	case run%m.K != 0:
		return s.indivisible(f.k, s.tile(c, f.k), 1, m.K)
	}
	f.MMA, f.Run = m, run
	f.M = s.freeSpread(c, f, 0, ir.Spread{Extent: m.M, Low: contiguous(m.D.Rows), Units: rowWarps / together, Place: rowPlace * together})
	f.N = s.freeSpread(c, f, 1, ir.Spread{Extent: m.N, Low: contiguous(m.D.Cols), Units: colWarps, Place: colPlace})
	f.K = ir.Spread{Extent: m.K, Low: contiguous(m.A.Cols), Near: 1, Units: depthWarps, Place: depthPlace}
	// The order of k within a run is free, so a thread takes 16 consecutive bytes.
	if reorders {
		bytes := widestAccess
		if c.specialized && m.K > 1 { // under the copy engine's swizzle, two rows of 4 × 16 bytes share their banks
			bytes *= 2
		}
		f.K.Near = gcd(run/m.K, max(1, 8*bytes/(f.K.Low*m.A.Type.Bits())))
	}
	switch {
	case depthWarps > 1 && !reorders:
		f.K.Low, f.K.Near = m.K, depth/m.K
	case depthWarps > 1 && f.Run != 0: // a wave takes whole runs
		f.K.Near = run / m.K
	}
	f.K.Far = depth / m.K / f.K.Near
	return nil
}

// contiguous is Digits.Contiguous for an instruction's own digits, whose lowest comes first.
func contiguous(digits ir.Digits) int {
	run := 1
	for i := 0; i < len(digits) && !digits[i].Thread && digits[i].Weight == run; i++ {
		run *= digits[i].Size
	}
	return run
}

// freeSpread repeats an instruction along a free axis. Along the result's contiguous
// axis, neighbouring repeats interleave, so that a thread stores wide vectors. A packed
// operand allows that only if four lanes still load neighbouring rows.
func (s *search) freeSpread(c *candidate, f *fit, side int, spread ir.Spread) ir.Spread {
	o := f.sides[side]
	repeats := s.tile(c, o.free) / spread.Extent / spread.Units
	spread.Near = 1
	if s.store != nil && edit.Contiguous(s.store) == o.free && !f.MMA.ReadsShared && (!o.packed || spread.Low >= 4) {
		spread.Near = gcd(repeats, max(1, 8*widestAccess/(spread.Low*s.store.Arg.Type.Bits())))
	}
	spread.Far = repeats / spread.Near
	return spread
}

func (s *search) indivisible(axis *ir.Axis, tile, warps, each int) *misfit {
	return &misfit{0, func() *diag.Diagnostic {
		unit := warps * each
		err := diag.Errorf(s.at("block", "warps"), "a block of %d along %s is not a multiple of %d", tile, axis.Name, unit)
		if warps > 1 {
			err.Notef("%d waves along %s × %d for each instruction = %d", warps, axis.Name, each, unit)
		} else {
			err.Notef("each instruction covers %d of %s", each, axis.Name)
		}
		return err.Helpf("the nearest legal value is %s: %d", axis.Name, max(1, (tile+unit/2)/unit)*unit)
	}}
}

// hasScalarControl reports whether one thread alone can work out every loop's trips.
func (s *stepper) hasScalarControl() bool {
	for _, decl := range edit.Find(s.Kernel.Body, ir.Grid, ir.For) {
		for _, bound := range decl.Args {
			for _, op := range edit.Inputs(bound) {
				if tiled := slices.ContainsFunc(op.Axes, func(axis *ir.Axis) bool { return axis.Fixed != 1 && axis.Tile != 1 }); !edit.IsPure(op) || tiled && !edit.IsRising(op) {
					return false
				}
			}
		}
	}
	return true
}
