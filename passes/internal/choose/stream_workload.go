package choose

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
)

// Rough instructions for each element.
const (
	functionInstructions = 8  // a division, a root or a transcendental function
	seriesInstructions   = 50 // a sine, a cosine or a power
	divideInstructions   = 20 // an integer division by what is not a constant
)

// workload is all that the estimate needs to know of a kernel without products, whatever its tiles.
// It names an axis by its place in axes.
type workload struct {
	target *target.Target
	axes   ir.Axes
	// lengths stand for their size classes, unless these very sizes are being tuned.
	lengths, exactLengths  []int
	rough                  []bool // the length may lie anywhere in its class, so that a last tile may be nearly empty
	fixedTiles, leastTiles []int  // a fixed tile of 0 is open
	grid                   []int
	groups                 int
	split                  *ir.Axis // the loop that workgroups may share, or nil
	// With a split, each loop that can be split takes a launch, and what remains another.
	splitLaunches, allLaunches int

	regions    []region
	anchors    []streamAnchor
	shapes     []shape
	transfers  []transfer
	reductions []streamReduction

	usualPerThread int
	tileLimit      int // of the elements of a tile that has an open axis
}

// region is the code outside all loops, which comes first, or in one loop's body.
type region struct {
	loops   []int // around it, the outermost first
	isSplit bool  // it lies in a loop that may be split
	launch  int   // in which it runs if there is a split
}

// streamAnchor is a set of axes that the passes distribute over threads together. The first of its orders
// whose fastest axis is tiled decides how.
type streamAnchor struct {
	axes   ir.Axes
	orders []distribution
}

// distribution gives each thread up to width neighbours along the first axis; neighbouring threads follow the axes.
type distribution struct {
	axes  []int
	width int
}

// shape stands for the values of one region that have the same axes.
type shape struct {
	axes           []int
	region, anchor int
	instructions   int  // for each element
	variables      int  // that have this shape
	isOpen         bool // the search chooses the tile of one of its axes
}

// transfer is an access to a tensor.
type transfer struct {
	shape int
	bytes float64 // of an element
	// run lists the axes along which memory is consecutive, for as long as a tile covers each whole.
	run     []int
	width   int // elements in its widest vector
	aligned bool
	writes  bool
	inPlace bool // its tensor is inout, so that it is neither prefetched nor moved past other accesses
	rereads bool // an earlier loop has read the tensor
}

type streamReduction struct {
	shape, axis int
	// deferred says that threads keep partial results through a plain loop, and combine them after it.
	deferred bool
	scans    bool
}

// workloadBuilder builds a workload.
type workloadBuilder struct {
	*stepper
	workload *workload
	regionOf map[*ir.Op]int
	shapeOf  map[string]int
}

// buildWorkload must run while open axes have no tile, since a tile of 1 hides an axis's contiguity.
func (s *stepper) buildWorkload() *workload {
	w := &workload{target: s.target, axes: s.Axes, groups: max(len(s.planner.launches), 1), tileLimit: math.MaxInt}
	splits, launches := s.loopsToSplit()
	if len(splits) > 0 {
		w.split = splits[0].Axis
	}
	w.splitLaunches, w.allLaunches, w.regions = len(splits), launches, []region{{launch: launches - 1}}
	st := &workloadBuilder{stepper: s, workload: w, regionOf: map[*ir.Op]int{}, shapeOf: map[string]int{}}
	for _, loop := range edit.Find(s.step.Kernel.Body, ir.For) {
		inner := w.regions[st.regionOf[s.LoopOf(loop)]]
		inner.loops = append(slices.Clip(inner.loops), st.place(loop.Axis))
		if at := slices.Index(splits, loop); at >= 0 {
			inner.isSplit, inner.launch = true, at
		}
		st.regionOf[loop] = len(w.regions)
		w.regions = append(w.regions, inner)
	}
	st.measureAxes()
	st.findAnchors()
	s.step.Kernel.Body.Walk(st.count)
	firstRead := map[*ir.Arg]*ir.Op{}
	for _, access := range s.accesses() {
		t := st.transfer(access)
		if first := firstRead[access.Arg]; first != nil {
			t.rereads = !t.writes && s.LoopOf(first) != s.LoopOf(access)
		} else if !t.writes {
			firstRead[access.Arg] = access
		}
		w.transfers = append(w.transfers, t)
	}
	return w
}

// loopsToSplit returns the loop that this step may split, and then those that the steps after it could.
// It also counts the launches that all of that takes.
func (s *stepper) loopsToSplit() (loops []*ir.Op, launches int) {
	work := s.Work().Ops
	at := slices.IndexFunc(work, func(op *ir.Op) bool {
		return op.Code == ir.For && s.named(op.Axis.Name)[0] == op.Axis && s.whyNotSplit(ir.Axes{op.Axis}) == "" &&
			(len(s.wanted.Split) == 0 || s.wanted.Split[op.Axis.Name] > 1)
	})
	if at < 0 || len(s.wanted.Split) == 0 && (s.planner.request.Fallback || s.makesLoopPromises()) {
		return nil, 1
	}
	for i, op := range work[at:] {
		if op.Code != ir.For {
			continue
		}
		if len(edit.Accumulations(op)) == 0 && op.Axis.Fixed == 0 && !hasStores(work[:at+i]) && !hasStores(work[at+i+1:]) {
			return append(loops, op), len(loops) + 1
		}
		if s.whyNotSplit(ir.Axes{op.Axis}) != "" {
			break
		}
		loops = append(loops, op)
	}
	return loops, len(loops) + 1
}

func hasStores(ops []*ir.Op) bool {
	return len(edit.Find(&ir.Block{Ops: ops}, ir.Store, ir.Atomic)) > 0
}

func (s *workloadBuilder) place(axis *ir.Axis) int { return slices.Index(s.Axes, axis) }

func (s *workloadBuilder) places(axes ir.Axes) (list []int) {
	for _, axis := range axes {
		list = append(list, s.place(axis))
	}
	return list
}

func (s *workloadBuilder) measureAxes() {
	w, widest, largest := s.workload, 16, 0
	for _, access := range s.accesses() {
		largest = max(largest, len(s.heldAxes(access)))
	}
	// Rows are the contiguous axes of the accesses that have the most axes, and so move the most.
	var rows, paired ir.Axes
	for _, access := range s.accesses() {
		c := s.Contiguity(access)
		widest = max(widest, access.Arg.Type.Bits()*max(1, c.Stride))
		if len(s.heldAxes(access)) == largest {
			rows = append(rows, c.Axis)
		}
		if writesHalfBytes(access) {
			paired = append(paired, c.Axis)
		}
	}
	w.usualPerThread = streamBytes * 8 / widest
	if s.planner.request.Fallback { // each element then has an address of its own
		w.usualPerThread /= 4
	}
	for i, axis := range s.Axes {
		exact, least := s.exactly().length(axis), 1
		if s.planner.hasGroups { // the estimate then decides between the kernel's forms
			exact = s.length(axis)
		}
		class, rough := s.lengthClass(axis, rows.Has(axis))
		switch s.Decl(axis).Code {
		case ir.Grid:
			w.grid = append(w.grid, i)
		case ir.Whole: // its tile is the same at any length
			exact, class = min(exact, axis.Fixed), axis.Fixed
		}
		if s.planner.exploring {
			class, rough = exact, false
		}
		if paired.Has(axis) {
			least = 2
		}
		w.lengths, w.exactLengths, w.rough = append(w.lengths, class), append(w.exactLengths, exact), append(w.rough, rough)
		w.fixedTiles, w.leastTiles = append(w.fixedTiles, s.fixedTile(axis)), append(w.leastTiles, least)
	}
	s.padTinyProblem(rows)
}

// padTinyProblem lengthens a contiguous axis until there is work for one workgroup. Anything less
// takes as long, and can share its variant.
func (s *workloadBuilder) padTinyProblem(contiguous ir.Axes) {
	const leastElements = 4 * usualThreads
	w, elements := s.workload, 1
	for _, length := range w.lengths {
		elements = min(elements*length, leastElements)
	}
	for i, axis := range slices.Backward(s.Axes) {
		if contiguous.Has(axis) && w.fixedTiles[i] == 0 {
			w.lengths[i] *= leastElements / ceilPower(2, elements)
			return
		}
	}
}

// lengthClass gives the length that stands for all in a class, which keeps variants few. A short row
// of memory needs a tile that just covers it, so its class is the next power of two. Any other
// length only says how much work there is, and its class is the middle between two powers of four.
func (s *workloadBuilder) lengthClass(axis *ir.Axis, contiguous bool) (class int, rough bool) {
	const longRow = 4096
	size := s.planner.withStandIns(s.lengthFormula(axis))
	length, base := s.exactly().planner.typical(size), 4
	if contiguous && length <= longRow {
		base = 2
	}
	top := ceilPower(base, length)
	if s.Decl(axis).Code != ir.Whole {
		s.planner.scope.require(between(size, top/base+1, top))
	}
	if base == 2 {
		return top, false
	}
	return max(1, top/2), length > 1
}

// findAnchors makes the largest sets of axes anchors first, as the layouts pass does.
func (s *workloadBuilder) findAnchors() {
	var sets []ir.Axes
	s.step.Kernel.Body.Walk(func(op *ir.Op) { sets = append(sets, s.heldAxes(op)) })
	slices.SortStableFunc(sets, func(a, b ir.Axes) int { return cmp.Compare(len(b), len(a)) })
	accesses := append(edit.Find(s.step.Kernel.Body, ir.Store, ir.Atomic), edit.Find(s.step.Kernel.Body, ir.Load)...)
	for _, axes := range sets {
		if s.anchorOf(axes) >= 0 {
			continue
		}
		anchor, widest := streamAnchor{axes: axes}, map[int]int{}
		for _, access := range accesses {
			if run := s.run(access); len(run) > 0 && access.Axes.Covers(axes) {
				fastest := s.place(run[0])
				at := slices.IndexFunc(anchor.orders, func(d distribution) bool { return d.axes[0] == fastest })
				if at < 0 {
					at = len(anchor.orders)
					anchor.orders = append(anchor.orders, distribution{s.places(run.Union(axes)), 1})
				}
				if bits := access.Arg.Type.Bits(); bits > widest[fastest] && access.Arg.Storage.Align > 1 {
					widest[fastest], anchor.orders[at].width = bits, s.vectorWidth(access)
				}
			}
		}
		last := s.places(axes)
		slices.Reverse(last)
		anchor.orders = append(anchor.orders, distribution{last, 1})
		s.workload.anchors = append(s.workload.anchors, anchor)
	}
}

func (s *workloadBuilder) anchorOf(axes ir.Axes) int {
	return slices.IndexFunc(s.workload.anchors, func(a streamAnchor) bool { return a.axes.Covers(axes) })
}

// shape finds or adds that of an operation.
func (s *workloadBuilder) shape(op *ir.Op) int {
	w, axes := s.workload, s.heldAxes(op)
	places, region := slices.Sorted(slices.Values(s.places(axes))), s.regionOf[s.LoopOf(op)]
	key := fmt.Sprint(region, places)
	if _, known := s.shapeOf[key]; !known {
		isOpen := slices.ContainsFunc(places, func(axis int) bool { return w.fixedTiles[axis] == 0 })
		s.shapeOf[key] = len(w.shapes)
		w.shapes = append(w.shapes, shape{axes: places, region: region, anchor: s.anchorOf(axes), isOpen: isOpen})
	}
	return s.shapeOf[key]
}

func (s *workloadBuilder) count(op *ir.Op) {
	w, at := s.workload, s.shape(op)
	if !s.isAffine(op) {
		w.shapes[at].instructions += instructionsOf(op)
	}
	if op.Code == ir.Declare {
		w.shapes[at].variables++
	}
	if op.Code.IsReduction() || op.Code == ir.Scan {
		deferred := s.Decl(op.Axis).Code == ir.For && op.Axis.Fixed == 0 && op.Code != ir.Scan && op.CombinedBy().Commutative
		w.reductions = append(w.reductions, streamReduction{at, s.place(op.Axis), deferred, op.Code == ir.Scan})
	}
}

// isAffine reports whether a value rises evenly along its axes, so that it costs a thread one addition in all.
func (s *workloadBuilder) isAffine(op *ir.Op) bool {
	return op.Code.IsElementwise() && len(op.Axes) > 0 && !slices.ContainsFunc(op.Axes, func(axis *ir.Axis) bool {
		return s.Along(op, axis).Run != 0
	})
}

func instructionsOf(op *ir.Op) int {
	switch op.Code {
	case ir.Sqrt, ir.Rsqrt, ir.Exp, ir.Exp2, ir.Log, ir.Log2, ir.Tanh, ir.Erf:
		return functionInstructions
	case ir.Reduce:
		return instructionsIn(op.Combiner)
	case ir.Scan: // up and down
		return 2 * instructionsIn(op.Combiner)
	case ir.Sin, ir.Cos, ir.Pow:
		return seriesInstructions
	case ir.Div, ir.Rem, ir.CeilDiv:
		if op.Type == elem.F32 {
			return functionInstructions
		}
		if op.Args[1].Code != ir.Const {
			return divideInstructions
		}
	}
	if op.Code.IsElementwise() || op.Code.IsReduction() {
		return 1
	}
	return 0
}

func instructionsIn(c *ir.Combiner) (count int) {
	for _, op := range c.Body.Ops {
		count += instructionsOf(op)
	}
	return count
}

// run lists the axes along which an access walks through memory, the fastest first, if its tensor is dense.
func (s *workloadBuilder) run(access *ir.Op) ir.Axes {
	fastest, subscripts := s.Contiguity(access).Axis, edit.Subscripts(access)
	if fastest == nil {
		return nil
	}
	inner := access.Arg.Storage.Inner
	if inner < 0 {
		inner = len(subscripts) - 1
	}
	outer := slices.Delete(slices.Clone(subscripts), inner, inner+1)
	run := ir.Axes{fastest}
	for _, subscript := range slices.Backward(append(outer, subscripts[inner])) {
		for _, axis := range subscript.Axes.Without(run...) {
			if s.Along(subscript, axis).Stride <= 0 {
				return run
			}
			run = append(run, axis)
		}
	}
	return run
}

// vectorWidth is how many indices one access of a thread serves at most.
func (s *workloadBuilder) vectorWidth(access *ir.Op) int {
	if access.Code == ir.Atomic {
		return 1
	}
	align := access.Arg.Storage.Align
	return align / edit.GCD(align, max(1, s.Contiguity(access).Stride))
}

func (s *workloadBuilder) transfer(access *ir.Op) transfer {
	arg := access.Arg
	return transfer{
		shape: s.shape(access), bytes: float64(arg.Type.Bits()) / 8, run: s.places(s.run(access)), width: s.vectorWidth(access),
		aligned: arg.Storage.Align*arg.Type.Bits() >= 8*widestAccess, writes: access.Code != ir.Load, inPlace: arg.Access == ir.InOut,
	}
}
