package choose

import (
	"slices"

	"tilec/internal/cost"
	"tilec/internal/diag"
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// The search for kernels with matrix products.
//
// A candidate is the lead product's tiles and warps, the order of its operands, and whether a producer
// feeds it. All else follows from those, so every combination can be tried:
//
//	candidates  lists the combinations that the schedule leaves open (options.go)
//	arrange     gives each product an instruction (fit.go) and each operand a route (operand.go, rings.go)
//	measure     chooses the pipeline's depths (depths.go) and counts registers
//	shortlist   keeps the best of each tile, and adds finer tiles (shortlist.go)
//	variantsOf  adds the ways in which workgroups can share copies or a loop (variants.go)
//	pick        estimates them, and takes the fastest or makes a menu (menu.go)
//	adopt       writes that into the kernel
//
// For a large GEMM on an H100, one candidate is a 128 × 256 × 64 tile on 8 × 1 warps with a producer. It is
// arranged with wgmma and two TMA copies, and gets the 4 slots of 48 KiB that fit shared memory. If every
// candidate is rejected, the user is told of the one that got furthest.

// chooseProducts tries the tiles that the schedule leaves open, and keeps the one that
// the cost model likes best.
func (s *stepper) chooseProducts(dots []*ir.Op) error {
	search, err := s.newSearch(dots)
	if err != nil {
		return err
	}
	var fitting []*candidate
	var closest *rejection
	for c := range search.candidates {
		if refused := search.complete(c); refused == nil {
			fitting = append(fitting, c)
		} else if closest == nil || refused.progress > closest.progress {
			closest = refused
		}
	}
	if fitting == nil {
		return closest.explain()
	}
	if s.planner.sizes.hasWeights && (!s.target.TMA || slices.ContainsFunc(fitting, (*candidate).isFedByTMA)) {
		search.constants = cost.For(s.target.Name) // only such kernels were measured
	}
	var variants []*variant
	for _, c := range search.shortlist(fitting) {
		list, _ := search.variantsOf(c) // complete has refused those that have none
		variants = append(variants, list...)
	}
	if s.planner.exploring && s.planner.alternatives == nil {
		s.planner.alternatives = search.rank(variants)
	}
	best := search.pick(variants)
	search.runAhead(best.candidate)
	search.remark(best.candidate, fitting)
	search.report(best, variants)
	search.adopt(best)
	return nil
}

func (s *stepper) newSearch(dots []*ir.Op) (*search, error) {
	search := &search{
		stepper: s, lengths: map[*ir.Axis]int{}, fixed: map[*ir.Axis]int{}, positions: map[*ir.Op]int{}, uses: map[*ir.Op]int{},
		copies: map[copyKey]*copyPlan{}, renamings: map[[2]*ir.Op]*renaming{}, addressing: s.addressingLoads(),
		constants: &cost.Nominal, unwalkable: s.findUnwalkable(), shareable: s.onlyAddsProducts(dots),
	}
	s.step.Kernel.Body.Walk(func(op *ir.Op) {
		search.positions[op] = len(search.positions)
		for _, arg := range op.Args {
			search.uses[arg]++
		}
	})
	for _, axis := range s.Axes {
		search.lengths[axis], search.fixed[axis] = s.length(axis), s.fixedTile(axis)
		if search.fixed[axis] == 0 && !s.claimed.Has(axis) {
			search.fixed[axis] = 1
		}
	}
	known := map[*ir.Op]*operand{}
	for _, dot := range search.leadFirst(dots) {
		p, err := s.analyzeProduct(dot, known)
		if err != nil {
			return nil, err
		}
		search.products, search.summed = append(search.products, p), search.summed.Union(ir.Axes{dot.Axis})
	}
	lead := search.products[0].op
	search.lead = [3]*ir.Axis{lead.Product.Rows, lead.Product.Cols, lead.Axis}
	if err := search.findColumns(); err != nil {
		return nil, err
	}
	if search.batch = search.findBatch(); search.batch != "" {
		s.planner.freeSizes(map[string]int64{search.batch: largestBatch})
		for _, axis := range s.Axes {
			search.lengths[axis] = s.length(axis)
		}
	}
	search.usual = search.sizesOf(s)
	// Without a menu, a few classes of the batch keep variants few. Images come in few sizes as it is, and wgmma's tiles can fit them closely.
	fitsImages := s.planner.hasGroups && s.target.TMA
	if rows := search.lead[0]; search.batch == "" && !fitsImages && !s.planner.exploring && len(search.usual.Lengths) == 1 {
		search.lengths[rows] = sizeClass(search.lengths[rows])
		search.usual.Lengths[0][search.place(rows)] = cost.Number(search.lengths[rows])
	}
	for _, store := range edit.Find(s.step.Kernel.Body, ir.Store, ir.Atomic) {
		if search.store == nil || !search.store.Axes.Has(search.lead[1]) && store.Axes.Has(search.lead[1]) {
			search.store = store
		}
	}
	search.surveyLoops()
	search.surveyShapes()
	search.outputs, search.sideLoads = search.tmaStores(), search.findSideLoads()
	if err := search.findSplit(); err != nil {
		return nil, err
	}
	if search.ways != 1 {
		for _, update := range edit.Accumulations(s.Decl(search.split)) {
			search.shared = append(search.shared, update.Vars...)
		}
	}
	return search, nil
}

// leadFirst moves to the front the longest sum of those with the first product's rows and columns.
func (s *search) leadFirst(dots []*ir.Op) []*ir.Op {
	lead := 0
	for i, dot := range dots {
		alike := dot.Product.Rows == dots[0].Product.Rows && dot.Product.Cols == dots[0].Product.Cols
		if alike && s.lengths[dot.Axis] > s.lengths[dots[lead].Axis] {
			lead = i
		}
	}
	return slices.Concat(dots[lead:lead+1], dots[:lead], dots[lead+1:])
}

// findColumns decides along which axes the second kind of warps lies: those that the schedule names,
// or else the free axes that nothing reduces, since waves that share such an axis would have to meet.
func (s *search) findColumns() error {
	var free, reduced ir.Axes
	for _, p := range s.products {
		free = free.Union(ir.Axes{p.op.Product.Rows, p.op.Product.Cols})
	}
	s.step.Kernel.Body.Walk(func(op *ir.Op) {
		if op.Code == ir.Dot || op.Code.IsReduction() {
			reduced = append(reduced, op.Axis)
		}
	})
	for _, axis := range s.Axes {
		count, isColumn := s.wanted.Warps[axis.Name], axis != s.lead[0] && axis != s.lead[2] && free.Has(axis)
		sharesProduct := slices.ContainsFunc(s.products, func(p *product) bool {
			pair := ir.Axes{p.op.Product.Rows, p.op.Product.Cols}
			return pair.Has(axis) && (pair.Has(s.lead[1]) && axis != s.lead[1] && !reduced.Has(s.lead[1]) ||
				slices.ContainsFunc(s.columns, pair.Has))
		})
		switch {
		case s.wanted.Warps == nil:
			if isColumn && !reduced.Has(axis) && !sharesProduct {
				s.columns = append(s.columns, axis)
			} else if isColumn && axis == s.lead[1] && !sharesProduct && s.target.TMA {
				s.reducedColumn = axis
			}
		case count <= 1 || axis == s.lead[0] || axis == s.lead[2] && s.shareable:
		case isColumn && !sharesProduct && (s.columns == nil || s.wanted.Warps[s.columns[0].Name] == count):
			s.columns = append(s.columns, axis)
		default:
			return diag.Errorf(s.at("warps"), "warps lie along %s and %s, not %s", s.lead[0].Name, s.lead[1].Name, axis.Name).
				Notef("the columns of other products can have as many as each other").
				Notef("they can share a plain for loop only if it does nothing but add products to its variables")
		}
	}
	return nil
}

// sizeClass gives the size that stands for all in a class: 8, 16, 64, and from there about each power of two.
func sizeClass(size int) int {
	switch {
	case size <= 8:
		return 8
	case size <= 256:
		return ceilPower(4, size)
	}
	return ceilPower(2, size*3/4+1)
}

// search holds what all candidates share.
type search struct {
	*stepper
	products []*product // the lead first
	lead     [3]*ir.Axis
	columns  ir.Axes // those along which the warps of the lead's columns lie
	// reducedColumn is the lead's columns, if they could have those warps too, at the price of meeting.
	reducedColumn *ir.Axis
	summed        ir.Axes // by any product
	store         *ir.Op  // the first store of the lead product's tile
	lengths       map[*ir.Axis]int
	usual         *cost.Sizes
	batch         string // the size that a menu spans, if there is one
	constants     *cost.Constants
	fixed         map[*ir.Axis]int // the tiles of the axes that the search leaves alone
	loops         []*loopWork
	shapes        []tileShape
	shareable     bool // waves can share the tiles of the lead product's loop
	// The loop over split is shared in so many ways, or with 0 in any number. Its variables are shared.
	split      *ir.Axis
	ways       int
	combinings []ir.Combining
	shared     []*ir.Var
	outputs    []*ir.Op // the stores that TMA can do
	sideLoads  []*ir.Op // the loads that a producer could copy beside the operands
	addressing map[*ir.Op]bool
	uses       map[*ir.Op]int
	positions  map[*ir.Op]int // of each operation in the kernel's order
	copies     map[copyKey]*copyPlan
	renamings  map[[2]*ir.Op]*renaming
	// unwalkable is a range that a producer could not follow, or nil.
	unwalkable *ir.Op
}
