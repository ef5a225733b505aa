package choose

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/cost"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// The rows of a product are the batch, which changes from call to call, and the best variant changes with it:
// 600 rows may fill one round of tiles where 680 need two. So a search picks a menu of a few variants that
// together serve every batch well. Each comes with its estimate as a formula, and a launch takes the least.

const (
	mostEntries = 16
	// The menu is made for batches up to largestBatch, with so many in each power of two.
	largestBatch, batchesPerOctave = 16384, 8
	// tolerance is how much slower than the best an entry may be for any batch, before the menu grows.
	tolerance = 1.02
	// hopeless is how much slower than the best a variant must always be for the menu to ignore it.
	hopeless = 1.15
)

// usualWidths stand in turn for the other sizes, where they are not known.
var usualWidths = []int64{4096, 2048, 8192, 5120, 14336, 3072, 4096}

// findBatch returns the size that the menu spans, or "" if the kernel's time has no formula.
func (s *search) findBatch() string {
	r, rows := s.planner.request, s.Extent(s.lead[0])
	lacksExtent := func(axis *ir.Axis) bool { return axis.Fixed == 0 && s.Extent(axis) == nil }
	if r.Fallback || isGrouped(r) || s.planner.exploring || s.planner.hasGroups || !s.maySplit || !s.planner.sizes.hasWeights ||
		s.wanted.BatchInvariant && !s.oneOrder || rows == nil || len(rows.Names()) == 0 || slices.ContainsFunc(s.Axes, lacksExtent) {
		return ""
	}
	name := rows.Names()[0]
	if slices.ContainsFunc(s.lead[1:], func(axis *ir.Axis) bool { return slices.Contains(s.lengthFormula(axis).Names(), name) }) {
		return ""
	}
	return name
}

// sizesOf describes the launches as a stepper reads them.
func (s *search) sizesOf(reader *stepper) *cost.Sizes {
	const mostGroups = 16
	launches := reader.planner.launches
	sizes := &cost.Sizes{Groups: max(len(launches), 1), Bytes: cost.Number(reader.bytesTouched()), Units: cost.Number(s.target.Rates.Units)}
	if reader.planner.sizes.exact && len(launches) > 0 && launches[0][abi.Units] > 0 {
		sizes.Units = cost.Number(launches[0][abi.Units])
	}
	count := min(mostGroups, sizes.Groups)
	for i := range count {
		group := reader.withOwnPlanner()
		if count > 1 {
			group.planner.launches = launches[i*len(launches)/count:][:1]
		}
		var lengths []cost.Amount
		for _, axis := range s.Axes {
			lengths = append(lengths, cost.Number(group.length(axis)))
		}
		sizes.Lengths = append(sizes.Lengths, lengths)
	}
	return sizes
}

// anySizes describes a launch by formulas.
func (s *search) anySizes() *cost.Sizes {
	var lengths []cost.Amount
	for _, axis := range s.Axes {
		lengths = append(lengths, cost.Formula(binary(formula.Max, s.lengthFormula(axis), 1)))
	}
	halfBytes := formula.Int(0)
	for _, arg := range s.step.Kernel.Args {
		halfBytes = formula.Binary(formula.Add, halfBytes, edit.HalfBytes(arg))
	}
	return &cost.Sizes{
		Lengths: [][]cost.Amount{lengths}, Groups: 1, Bytes: cost.Formula(binary(formula.Div, halfBytes, 2)), Units: cost.Formula(formula.Name(abi.Units)),
	}
}

// sample is one launch that the menu should serve.
type sample struct {
	batch  int64
	sizes  *cost.Sizes
	weight float64 // how many it stands for
}

func (s *search) samples() (list []sample) {
	for step := range batchesPerOctave*int(math.Log2(largestBatch)) + 1 {
		batch := int64(math.Round(math.Exp2(float64(step) / batchesPerOctave)))
		weight := 1
		if batch < 32 { // nothing changes that quickly there
			weight = batchesPerOctave / 2
		}
		if step%weight != 0 {
			continue
		}
		standIns := map[string]int64{}
		for i, name := range s.step.Kernel.Sizes {
			isKnown := slices.ContainsFunc(s.planner.launches, func(values map[string]int64) bool { _, known := values[name]; return known })
			if !isKnown && step%batchesPerOctave != 0 {
				standIns[name] = usualWidths[(step+i*(step/len(usualWidths)))%len(usualWidths)]
			}
		}
		standIns[s.batch] = batch
		list = append(list, sample{batch, s.sizesOf(s.withSizes(standIns)), float64(weight)})
	}
	return list
}

// entry is a variant with its estimate for each sample, beside the best.
type entry struct {
	*variant
	slowdowns []float32
}

// entriesFor estimates the variants, and drops those that no sample has a use for. A candidate's
// first variant gives a floor for its others, which are estimated only where that is not hopeless.
func (s *search) entriesFor(variants []*variant, samples []sample) (entries []entry) {
	best := slices.Repeat([]float64{math.Inf(1)}, len(samples))
	floors := map[kindOfWork][]float64{}
	var later []entry
	for _, v := range variants {
		e := entry{v, make([]float32, len(samples))}
		if entries = append(entries, e); floors[v.kindOfWork()] != nil {
			later = append(later, e)
			continue
		}
		floor := make([]float64, len(samples))
		for j, at := range samples {
			estimate := v.model.Estimate(at.sizes)
			cycles := estimate.Cycles.Value()
			e.slowdowns[j], best[j], floor[j] = float32(cycles), min(best[j], cycles), v.model.Floor(estimate, at.sizes)
		}
		floors[v.kindOfWork()] = floor
	}
	for _, e := range later {
		for j, cycles := range floors[e.kindOfWork()] {
			if cycles <= hopeless*best[j] {
				cycles = e.cyclesAt(samples[j].sizes)
			} else {
				cycles *= hopeless
			}
			e.slowdowns[j], best[j] = float32(cycles), min(best[j], cycles)
		}
	}
	return slices.DeleteFunc(entries, func(e entry) bool {
		for j := range e.slowdowns {
			e.slowdowns[j] /= float32(best[j])
		}
		return slices.Min(e.slowdowns) > hopeless
	})
}

// kindOfWork is what the variants of a candidate have in common.
type kindOfWork struct {
	tiles, warps         [3]int
	otherColumns         int
	swapped, specialized bool
	resident             int
}

func (c *candidate) kindOfWork() kindOfWork {
	return kindOfWork{c.tiles, c.warps, c.otherColumns, c.swapped, c.specialized, c.resident}
}

// cover picks the entries that leave the least slowdown. It adds the most useful one until all samples
// are served well enough, and then lets each give way to a better one.
func cover(entries []entry, samples []sample) (menu []entry) {
	served := func(menu []entry) []float32 {
		least := slices.Repeat([]float32{math.MaxFloat32}, len(entries[0].slowdowns))
		for _, e := range menu {
			for i, slowdown := range e.slowdowns {
				least[i] = min(least[i], slowdown)
			}
		}
		return least
	}
	mostUseful := func(others []entry) entry {
		least, best, lowest := served(others), entries[0], math.Inf(1)
		for _, e := range entries {
			loss := 0.0
			for i, slowdown := range e.slowdowns {
				excess := float64(min(least[i], slowdown)) - 1
				loss += samples[i].weight * excess * (1 + 10*excess) // one bad batch counts for more than many fair ones
			}
			if loss < lowest {
				best, lowest = e, loss
			}
		}
		return best
	}
	for len(menu) == 0 || len(menu) < mostEntries && slices.Max(served(menu)) > tolerance {
		menu = append(menu, mostUseful(menu))
	}
	for range len(menu) {
		if menu = menu[1:]; slices.Max(served(menu)) > tolerance {
			menu = append(menu, mostUseful(menu))
		}
	}
	return menu
}

// pinnedEntry is the entry that a plan stands for, kept for the trials that follow an overflow.
type pinnedEntry struct {
	costs []*formula.Expr
	pick  int
	batch int64 // one that it serves
}

// pickFromMenu makes the menu, and returns the variant that the launch takes from it.
func (s *search) pickFromMenu(variants []*variant) *variant {
	samples := s.samples()
	menu := cover(s.entriesFor(variants, samples), samples)
	bestSample := func(e entry) int { return slices.Index(e.slowdowns, slices.Min(e.slowdowns)) }
	slices.SortStableFunc(menu, func(a, b entry) int { return cmp.Compare(bestSample(a), bestSample(b)) })

	values := map[string]int64{abi.Units: int64(s.target.Rates.Units)}
	sizes, pinned := s.anySizes(), &pinnedEntry{}
	for _, name := range sizes.Bytes.Formula().Names() {
		values[name] = assumedSize
	}
	for _, length := range sizes.Lengths[0] {
		for _, name := range length.Formula().Names() {
			values[name] = assumedSize
		}
	}
	for _, known := range s.planner.launches {
		maps.Copy(values, known)
	}
	var times []int64
	for _, e := range menu {
		nanoseconds := e.model.Estimate(sizes).Cycles.Scaled(1 / s.target.Rates.GHz).Formula()
		time, _ := nanoseconds.Eval(values)
		pinned.costs, times = append(pinned.costs, nanoseconds), append(times, time)
	}
	if pinned.pick = slices.Index(times, slices.Min(times)); s.planner.request.Entry > 0 {
		pinned.pick = min(s.planner.request.Entry, len(menu)) - 1
	}
	pinned.batch, s.planner.entry = samples[bestSample(menu[pinned.pick])].batch, pinned
	return menu[pinned.pick].variant
}

// pick returns the variant to adopt.
func (s *search) pick(variants []*variant) *variant {
	if s.batch == "" {
		return fastestAt(s.usual, variants)
	}
	var best *variant
	if overflows := s.planner.overflows; len(overflows) > 0 && overflows[0].entry != nil {
		s.planner.entry = overflows[0].entry
		best = fastestAt(s.sizesOf(s.withSizes(map[string]int64{s.batch: s.planner.entry.batch})), variants)
	} else {
		best = s.pickFromMenu(variants)
	}
	entry := s.planner.entry
	s.planner.result.Menu.Costs, s.planner.result.Menu.Pick = entry.costs, entry.pick
	s.planner.freeSizes(map[string]int64{s.batch: entry.batch}) // for a second launch, which combines shares
	return best
}

func fastestAt(sizes *cost.Sizes, variants []*variant) (best *variant) {
	least := math.Inf(1)
	for _, v := range variants {
		if cycles := v.cyclesAt(sizes); best == nil || cycles < least {
			best, least = v, cycles
		}
	}
	return best
}
