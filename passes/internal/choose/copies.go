package choose

import (
	"fmt"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
	"tilec/passes/internal/subscript"
)

// Under the specialized scheduler, a producer copies what a loop loads into a ring. The analysis of
// a load's subscripts decides how:
//
//	a[m + 1, k + 64]                 TMA moves one box
//	cache[page[j / 16], j % 16, d]   TMA moves a box for each 16 rows
//	x[b, p + r, q + s, c]            TMA walks from pixel to pixel (windows.go)
//	x[token[m], k]                   the rows lie anywhere, so each thread copies some vectors
//	words[k, n / 8]                  likewise, for one index of n in 8
//
// Small tiles, such as scales, are copied too: a consumer that loaded one itself would wait behind all the ring's copies.

const (
	// A box has whole groups of the 8 rows that a swizzle spans. Many short boxes would keep TMA's one thread too busy.
	leastBoxRows, mostBoxRows, mostBoxes = 8, 256, 16
	// leastRowBytes is the shortest row that the hardware can swizzle.
	leastRowBytes = 32
	// leastCopyBytes is the least that a thread can copy asynchronously.
	leastCopyBytes = 4
	// mostCopies bounds those that a thread starts for one tile, since each holds registers for its address.
	mostCopies = 16
	// mostCopiesOfOneWave is what a producer of one wave does; more take a warpgroup.
	mostCopiesOfOneWave = 8
)

// copyPlan is how a load reaches a ring.
type copyPlan struct {
	fill     ir.Fill // "" if it cannot
	axes     ir.Axes // the contiguous one first
	compacts []ir.Compaction
	box      subscript.Box
	window   *window // if the box is an im2col one
	width    int     // of a thread's copies, in elements
	bytes    int
	// whyNot says what keeps it from TMA, or from the ring at all.
	whyNot obstacle
}

// obstacle is what keeps a kernel from a fast path, and what would remove it.
type obstacle struct{ cause, cure string }

// isWhole reports whether the tile arrives as a matrix, in the swizzle that TMA and wgmma know.
func (p *copyPlan) isWhole() bool { return p.fill != "" && p.compacts == nil }

// vectors counts the copies that the threads start.
func (p *copyPlan) vectors(load *ir.Op) int {
	if p.fill != ir.ByCopies {
		return 0
	}
	return p.bytes * 8 / load.Type.Bits() / p.width
}

type copyKey struct {
	load    *ir.Op
	tiles   [4]int
	operand bool
}

// copyOf plans a load's copy. Only an operand's can be whole.
func (s *search) copyOf(c *candidate, load *ir.Op, operand bool) *copyPlan {
	key := copyKey{load, [4]int{c.tiles[0], c.tiles[1], c.tiles[2], c.otherColumns}, operand}
	if s.copies[key] == nil {
		s.copies[key] = s.planCopy(c, load, operand)
	}
	return s.copies[key]
}

func (s *search) planCopy(c *candidate, load *ir.Op, operand bool) *copyPlan {
	p, name, bits := &copyPlan{whyNot: s.whyNeverCopied(load), width: 1}, load.Arg.Name, load.Type.Bits()
	if p.whyNot.cause != "" {
		return p
	}
	elements, compact := 1, false
	for _, axis := range s.axesInMemoryOrder(load) {
		tile := s.tile(c, axis)
		kept := s.Compaction(load, axis, tile)
		if count := tile / kept.Period * kept.Low; count > 1 {
			p.axes, p.compacts = append(p.axes, axis), append(p.compacts, kept)
			elements, compact = elements*count, compact || kept.Period > 1
		}
	}
	if len(p.axes) > 0 {
		p.width = s.VectorWidth(load, p.compacts[0], s.tile(c, p.axes[0]))
	}
	p.bytes = elements * bits / 8
	whole := operand && !compact && len(p.axes) == 2 && load.Type != elem.F8E8M0 && s.tile(c, p.axes[0])*bits%(8*leastRowBytes) == 0
	if whole {
		p.compacts = nil
		p.whyNot = s.whyNotTMA(c, load, p)
		if p.whyNot.cause == "" {
			p.fill = ir.ByTMA
			return p
		}
	} else if p.compacts == nil {
		p.compacts = []ir.Compaction{}
	}
	switch {
	case p.width*bits < 8*leastCopyBytes:
		p.whyNot = s.whyNarrow(load)
	case !whole && bits < 8, elements/p.width > mostCopies*plan.WarpgroupThreads:
		p.whyNot = obstacle{
			fmt.Sprintf("its tile would take %d copies of %d bytes", elements/p.width, p.width*bits/8),
			"align the rows of " + name + " to 16 bytes, or use a smaller block",
		}
	default:
		p.fill = ir.ByCopies
	}
	return p
}

func (s *search) whyNeverCopied(load *ir.Op) obstacle {
	name, loop := load.Arg.Name, s.LoopOf(load)
	tileIsOpen := func(axis *ir.Axis) bool { return !s.claimed.Has(axis) && s.fixedTile(axis) == 0 }
	switch {
	case load.Arg.Access != ir.In:
		return obstacle{"the kernel also writes " + name, "pass it as an input of its own"}
	case !isPure(load):
		return obstacle{"a subscript comes from a var or a reduction", "compute the subscripts from axes, scalars and inputs alone"}
	case s.addressing[load]:
		return obstacle{"it is also part of a subscript or a bound", "load it twice, through two arguments"}
	case loop != nil && !s.VariesWith(load, loop):
		return obstacle{"it is loaded in a loop in which it does not change", "load it with a let before the loop"}
	case load.Arg.Storage.Packed, load.Type == elem.Bool, s.planner.request.Fallback, slices.ContainsFunc(load.Axes, tileIsOpen):
		return obstacle{"its layout or its type does not allow that", "use a plain layout, and only the product's axes"}
	}
	return obstacle{}
}

func isPure(value *ir.Op) bool {
	return !slices.ContainsFunc(edit.Inputs(value), func(op *ir.Op) bool { return !edit.IsPure(op) })
}

func (s *search) whyNotTMA(c *candidate, load *ir.Op, p *copyPlan) obstacle {
	arg, tiles := load.Arg, [2]int{s.tile(c, p.axes[0]), s.tile(c, p.axes[1])}
	box, isBox := s.Box(load, [2]*ir.Axis(p.axes), tiles)
	if w := s.windowFor(load, p.axes, tiles[0]); w != nil {
		last := len(arg.Shape) - 1
		box, isBox, p.window = subscript.Box{Dims: make(ir.Axes, last+1), Rows: tiles[1]}, true, w
		box.Dims[last], box.Dims[last-1] = p.axes[0], p.axes[1]
	}
	p.box = box
	switch {
	case p.width*arg.Type.Bits() < 8*widestAccess:
		return s.whyNarrow(load)
	case !isBox || box.Rows%leastBoxRows != 0 || tiles[1]/box.Rows > mostBoxes:
		return obstacle{
			"its rows along " + p.axes[1].Name + " are gathered",
			fmt.Sprintf("let that subscript go up by one, at least in aligned runs of %d", max(leastBoxRows, tiles[1]/mostBoxes)),
		}
	case box.Rows > mostBoxRows:
		return obstacle{fmt.Sprintf("a box has at most %d rows", mostBoxRows), "use a smaller block or step"}
	case !s.hasTensorMap(arg):
		return obstacle{"no tensor map can describe " + arg.Name, "give it at most 5 dimensions, with positive strides that the host knows"}
	}
	return obstacle{}
}

// whyNarrow says why a load cannot use the widest vectors.
func (s *stepper) whyNarrow(load *ir.Op) obstacle {
	name, storage := load.Arg.Name, load.Arg.Storage
	switch {
	case storage.Inner < 0:
		return obstacle{"no dimension of " + name + " is contiguous", "pass it with a stride of 1"}
	case s.Contiguity(load).Stride != 1:
		return obstacle{"no axis walks through the contiguous dimension of " + name, "let that subscript go up by one along an axis"}
	case storage.Align*load.Type.Bits() < 8*widestAccess:
		return obstacle{"the address, rows or strides of " + name + " are not multiples of 16 bytes", "pad them"}
	}
	return obstacle{"its rows are not known to begin on 16 bytes", fmt.Sprintf("make the subscript's offset a multiple of %d", storage.Align)}
}

// axesInMemoryOrder lists a load's axes, the one that walks through memory first.
func (s *search) axesInMemoryOrder(load *ir.Op) (order ir.Axes) {
	if axis := s.Contiguity(load).Axis; axis != nil {
		order = ir.Axes{axis}
	}
	for _, subscript := range slices.Backward(edit.Subscripts(load)) {
		order = order.Union(subscript.Axes)
	}
	return order
}

// addressingLoads finds those that subscripts and bounds are computed from. A producer needs them itself.
func (s *stepper) addressingLoads() map[*ir.Op]bool {
	found := map[*ir.Op]bool{}
	for _, op := range edit.Find(s.step.Kernel.Body, ir.Load, ir.Grid, ir.For, ir.Whole) {
		for _, arg := range op.Args {
			for _, input := range edit.Inputs(arg) {
				found[input] = input.Code == ir.Load
			}
		}
	}
	return found
}

// findSideLoads lists those in the products' loops that are not an operand's own, such as scales.
func (s *search) findSideLoads() (loads []*ir.Op) {
	for _, load := range edit.Find(s.step.Kernel.Body, ir.Load) {
		inLoop, isOperand := false, false
		for _, p := range s.products {
			inLoop = inLoop || p.loop != nil && p.loop == s.LoopOf(load)
			for _, o := range p.sides { // what is added to an earlier product's result, such as a bias, comes beside it
				isOperand = isOperand || !o.inRegisters && slices.Contains(o.loads, load)
			}
		}
		if s.target.TMA && inLoop && !isOperand && load.Type.Bits() >= 8 && s.whyNeverCopied(load).cause == "" {
			loads = append(loads, load)
		}
	}
	return loads
}
