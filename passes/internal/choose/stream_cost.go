package choose

import (
	"math"
	"slices"

	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// The estimate for kernels without matrix products.
//
// It distributes each tile over threads as the layouts pass will, and adds up what one workgroup asks of its
// compute unit: instructions, sectors from the cache, and the latencies that it must sit out. A launch
// then takes about the longest of four times:
//
//	memory    the distinct bytes over the card's bandwidth, with a penalty for each short run
//	cache     a unit's sectors over the bandwidth into one unit, which binds when few units have work
//	vector    a unit's instructions, those of idle lanes included
//	latency   the rounds of workgroups times the life of one, which binds when too few bytes are in flight

// What GPUs have in common, roughly.
const (
	sectorBytes = 32 // the least that a cache moves
	// runPenaltyBytes is what memory loses each time that an access jumps, as bytes that it could have moved.
	runPenaltyBytes = 8
	// cacheBytesPerUnit is one compute unit's share of the last cache.
	cacheBytesPerUnit = 192 << 10
	unitThreads       = 2048
	unitWorkgroups    = 16

	memoryLatency   = 1000
	barrierLatency  = 150
	launchLatency   = 3500 // of the second step of a split
	dispatchLatency = 300  // cycles to start a workgroup
	shuffleLatency  = 30   // for one step of a reduction across lanes
	// dependentIssue is how many times longer than a SIMD a lone wave takes for an instruction.
	dependentIssue = 2

	setupInstructions  = 40 // to find a workgroup's tile
	loopInstructions   = 10
	accessInstructions = 4 // with its address and its mask
	addressRegisters   = 20
	usualVector        = 8 // elements
	// repeatedShare is what a prefetch past the last tile costs. It loads that tile again, in part from the nearest cache.
	repeatedShare = 0.25
	// exposedShare is the part of the three shorter times that does not hide behind the longest.
	exposedShare = 0.1
)

const (
	// mostChosenPerThread bounds the elements of a tile that the search gives a thread, and so the time in LLVM.
	mostChosenPerThread = 64
	// unusualPenalty is charged for each factor of two between a candidate and the usual workgroup, of
	// usualThreads that each move streamBytes. Smaller gains are within the estimate's error, and
	// not worth another variant.
	unusualPenalty = 0.03
	// unrollPenalty is charged for each further tile that a loop prefetches, which repeats its body twice in the code.
	unrollPenalty = 0.1
	// rejectionPenalty puts a candidate that does not fit behind all that do.
	rejectionPenalty = 1e30
	// mostCounted keeps products of many lengths finite. It lies beyond those of the sizes that a build assumes.
	mostCounted = 1e40
)

// streamSetting is a candidate's decisions.
type streamSetting struct {
	threads, ways, prefetch int
	tiles                   []int // of each axis
}

type streamEstimate struct {
	cycles float64
	score  float64 // the cycles with the penalties, by which candidates are compared
	bound  string  // what takes longest

	workgroups, resident int
	registers, perThread int
	openTile             int // the elements of the largest tile that has an open axis
}

// demand is what one workgroup asks for in one launch.
type demand struct {
	instructions float64 // of each thread
	waits        float64 // cycles
	cacheBytes   float64
	// These two are of the whole launch.
	memoryBytes, rereadBytes float64
}

// threadSpread is how the threads lie along one axis of an anchor.
type threadSpread struct{ place, threads int }

// estimator works out one candidate's estimate.
type estimator struct {
	*workload
	streamSetting
	streamEstimate
	spreads  []threadSpread // by anchor, then axis
	fastest  []int          // each anchor's axis, or -1
	held     []int          // the elements of each shape that a thread holds
	loads    []regionLoads
	launches []demand
	largest  int     // tile
	exchange float64 // bytes of LDS
	// transposesNarrow says that a tile passes through LDS in pieces of less than a register.
	transposesNarrow bool
}

// regionLoads is how often a region runs, and what it keeps in registers.
type regionLoads struct {
	iterations      float64
	fullIterations  float64 // without the edges that rough lengths are charged for
	registers       float64
	working         int // the most elements of one value
	inPlace, writes bool
	tileBytes       float64 // that one iteration loads
}

func (w *workload) estimate(setting streamSetting) streamEstimate {
	e := estimator{
		workload: w, streamSetting: setting, spreads: make([]threadSpread, len(w.anchors)*len(w.axes)), fastest: make([]int, len(w.anchors)),
		held: make([]int, len(w.shapes)), loads: make([]regionLoads, len(w.regions)),
	}
	e.launches = make([]demand, 1, w.allLaunches)
	if setting.ways > 1 {
		e.launches = e.launches[:w.allLaunches]
	}
	e.countIterations()
	e.distribute()
	e.addArithmetic()
	for i := range w.transfers {
		e.addTransfer(&w.transfers[i])
	}
	for _, r := range w.reductions {
		e.addReduction(r)
	}
	e.addLoops()
	e.findResidency()
	e.addUp()
	rates := w.target.Rates
	e.score = (e.cycles + 1000*rates.GHz*rates.LaunchMicros) * e.penalties()
	return e.streamEstimate
}

func (e *estimator) tileCount(axis int) int {
	stride := e.tiles[axis]
	if fixed := e.axes[axis].Fixed; fixed != 0 {
		stride = fixed
	}
	return edit.CeilDiv(e.lengths[axis], stride)
}

func (e *estimator) countIterations() {
	for i, region := range e.regions {
		loads := &e.loads[i]
		loads.iterations, loads.fullIterations = 1, 1
		for depth, axis := range region.loops {
			count := e.tileCount(axis)
			if depth == 0 && region.isSplit {
				count = edit.CeilDiv(count, e.ways)
			}
			edge := 0.0
			if e.rough[axis] && e.tiles[axis] > 1 {
				edge = 1
			}
			loads.iterations = min(loads.iterations*(float64(count)+edge), mostCounted)
			loads.fullIterations = min(loads.fullIterations*float64(count), mostCounted)
		}
	}
}

// demandOf returns that of the launch in which a region runs.
func (e *estimator) demandOf(region int) *demand {
	if e.ways > 1 {
		return &e.launches[e.regions[region].launch]
	}
	return &e.launches[0]
}

func (e *estimator) elements(axes []int) int {
	elements := 1
	for _, axis := range axes {
		elements = min(elements*e.tiles[axis], 1<<40)
	}
	return elements
}

func (e *estimator) along(anchor, axis int) *threadSpread { return &e.spreads[anchor*len(e.axes)+axis] }

func (e *estimator) distribute() {
	for i, anchor := range e.anchors {
		order := anchor.orders[len(anchor.orders)-1]
		e.fastest[i] = -1
		if at := slices.IndexFunc(anchor.orders, func(d distribution) bool { return len(d.axes) > 0 && e.tiles[d.axes[0]] > 1 }); at >= 0 {
			order = anchor.orders[at]
			e.fastest[i] = order.axes[0]
		}
		elements := e.elements(order.axes)
		neighbours, place := edit.GCD(order.width, elements/edit.GCD(elements, e.threads)), 1
		for _, axis := range order.axes {
			threads := edit.GCD(e.threads/place, e.tiles[axis]/edit.GCD(e.tiles[axis], neighbours))
			isReduced := slices.ContainsFunc(e.reductions, func(r streamReduction) bool { return r.axis == axis })
			if axis == order.axes[0] && isReduced && e.axes[axis].Fixed != 0 {
				threads = edit.GCD(threads, plan.ThreadsAlongRow(e.threads, elements/e.tiles[axis], neighbours))
			}
			*e.along(i, axis) = threadSpread{place, threads}
			neighbours, place = 1, place*threads
		}
	}
}

func (e *estimator) addArithmetic() {
	e.registers = addressRegisters
	for i, shape := range e.shapes {
		elements := e.elements(shape.axes)
		e.held[i], e.largest = elements, max(e.largest, elements)
		for _, axis := range shape.axes {
			threads := e.along(shape.anchor, axis).threads
			e.held[i] = max(1, e.held[i]/threads)
			// The vectors that lie wholly past a fixed length fold away.
			if fixed, each := e.axes[axis].Fixed, e.tiles[axis]/threads; fixed != 0 && each > usualVector {
				e.held[i] = max(1, e.held[i]/each*usualVector*edit.CeilDiv(fixed, usualVector*threads))
			}
		}
		if shape.isOpen {
			e.openTile = max(e.openTile, elements)
		}
		loads := &e.loads[shape.region]
		loads.working, e.perThread = max(loads.working, e.held[i]), max(e.perThread, e.held[i])
		e.registers += shape.variables * e.held[i]
		e.demandOf(shape.region).instructions += float64(shape.instructions) * float64(e.held[i]) * loads.iterations
	}
}

// runBytes is the length of the pieces of consecutive memory in a transfer's tile.
func (e *estimator) runBytes(t *transfer) float64 {
	bytes := t.bytes
	for _, axis := range t.run {
		bytes *= float64(min(e.tiles[axis], e.lengths[axis]))
		if e.tiles[axis] < e.lengths[axis] {
			break
		}
	}
	return bytes
}

func (e *estimator) addTransfer(t *transfer) {
	shape, held := &e.shapes[t.shape], e.held[t.shape]
	d, loads := e.demandOf(shape.region), &e.loads[shape.region]
	tileBytes, allBytes := t.bytes, t.bytes*float64(e.groups)
	for _, axis := range shape.axes {
		tileBytes *= float64(min(e.tiles[axis], e.lengths[axis]))
		allBytes = min(allBytes*float64(e.lengths[axis]), mostCounted)
	}
	run, width := e.runBytes(t), 1
	if len(t.run) > 0 {
		width = min(t.width, e.tiles[t.run[0]], held)
	}
	instructions := accessInstructions * float64(held) / float64(width)
	fastest, readsRuns := e.fastest[shape.anchor], !t.writes && len(t.run) > 0 && e.tiles[t.run[0]] > 1
	if readsRuns && fastest != t.run[0] && slices.Contains(shape.axes, fastest) {
		// A load that is contiguous along another axis than its user's threads is transposed through LDS.
		instructions *= 2
		e.transposesNarrow = e.transposesNarrow || t.bytes*float64(t.width) < 4
		d.waits += barrierLatency * loads.iterations
		e.exchange = max(e.exchange, float64(e.elements(shape.axes))*max(t.bytes, 1))
	}
	d.instructions += instructions * loads.iterations

	sectors, penalty := math.Ceil(run/sectorBytes)*sectorBytes, float64(runPenaltyBytes)
	if !t.aligned { // it begins anywhere in a sector
		sectors = run + sectorBytes - t.bytes
	}
	switch {
	case t.writes && sectors > run: // memory reads a sector before it writes a part of it
		penalty = sectorBytes
	case t.writes: // neighbouring workgroups write neighbouring runs, which the cache joins in part
		penalty *= 0.75
	}
	d.cacheBytes += tileBytes / run * sectors * loads.fullIterations
	switch {
	case !t.rereads:
		d.memoryBytes += allBytes * (1 + penalty/run)
	case e.ways > 1: // an earlier launch has been through all of it
		d.memoryBytes += allBytes * e.missRate(allBytes)
	default:
		d.rereadBytes += allBytes
	}
	loads.writes = loads.writes || t.writes
	if t.writes && t.inPlace {
		d.waits += barrierLatency * loads.iterations
	}
	if !t.writes {
		loads.registers += float64(held) * max(t.bytes/4, 1/float64(width))
		loads.tileBytes += tileBytes
		loads.inPlace = loads.inPlace || t.inPlace
	}
}

// missRate is the part of some bytes that has left the cache when they are read again.
func (e *estimator) missRate(bytes float64) float64 {
	return max(0, 1-cacheBytesPerUnit*float64(e.target.Rates.Units)/bytes)
}

// addReduction charges for what threads do together: shuffles within a wave, then LDS between waves.
func (e *estimator) addReduction(r streamReduction) {
	shape := &e.shapes[r.shape]
	along, times := *e.along(shape.anchor, r.axis), e.loads[shape.region].iterations
	results := float64(max(1, e.held[r.shape]*along.threads/e.tiles[r.axis]))
	if r.deferred {
		times = 1
	}
	if r.scans { // ptxas was seen to keep two more registers for each element of a long scan
		const short = 26
		e.registers += 2 * max(0, e.held[r.shape]-short)
	}
	lanes := max(1, min(along.threads, e.target.WaveSize/along.place))
	d, steps := e.demandOf(shape.region), math.Log2(float64(lanes))
	d.instructions += 2 * steps * results * times
	d.waits += shuffleLatency * steps * times
	if waves := along.threads / lanes; waves > 1 {
		d.instructions += float64(accessInstructions+2*waves) * results * times
		d.waits += barrierLatency * times
		e.exchange = max(e.exchange, 4*float64(waves)*float64(e.elements(shape.axes)/e.tiles[r.axis]))
	}
}

// addLoops charges each region the latency of its loads, of which a loop keeps some tiles in flight.
func (e *estimator) addLoops() {
	tileRegisters := 0.0
	for i, loads := range e.loads {
		d, inFlight, ahead := e.demandOf(i), 1.0, 0.0
		if i > 0 && !loads.inPlace {
			inFlight = float64(max(1, e.prefetch-1))
			ahead = inFlight
		}
		d.instructions += loopInstructions * loads.iterations
		if loads.tileBytes > 0 {
			edges := loads.iterations - loads.fullIterations // which are not prefetched
			d.waits += memoryLatency * (1 + (loads.fullIterations-1)/inFlight + edges/2)
		}
		d.cacheBytes += ahead * loads.tileBytes * repeatedShare
		working := float64(loads.working)
		if i > 0 && !loads.writes { // a loop that only reduces consumes its tile a vector at a time
			working /= 2
		}
		tileRegisters = max(tileRegisters, ahead*loads.registers+max(loads.registers, working))
	}
	e.registers += int(min(tileRegisters, 1<<30))
}

func (e *estimator) findResidency() {
	byRegisters := e.target.UnitRegisters / e.threads / (edit.CeilDiv(e.registers, registerGranule) * registerGranule)
	byLDS := int(float64(e.target.SharedBytes) / max(e.exchange, 1))
	e.resident = max(1, min(byRegisters, byLDS, unitThreads/e.threads, unitWorkgroups))
}

func (e *estimator) addUp() {
	workgroups := float64(e.groups)
	for _, axis := range e.grid {
		count := float64(e.tileCount(axis))
		if e.rough[axis] && e.tiles[axis] > 1 { // the last tile is half empty on average
			count += 0.5
		}
		workgroups = min(workgroups*count, mostCounted)
	}
	e.workgroups = int(min(workgroups, 1<<40)) * e.ways
	shares := 0.0 // bytes, of one workgroup
	for _, shape := range e.shapes {
		if shape.region == 0 && e.ways > 1 {
			shares += 4 * float64(shape.variables) * float64(e.elements(shape.axes))
		}
	}
	longest := 0.0
	for i, d := range e.launches {
		count := workgroups
		if i < e.splitLaunches {
			count *= float64(e.ways)
			d.memoryBytes += shares * count
		}
		if i > 0 { // it joins the shares before it can begin
			d.cacheBytes += max(shares, sectorBytes) * float64(e.ways)
			d.instructions += float64(accessInstructions * e.ways)
			d.waits += memoryLatency
			e.cycles += launchLatency - memoryLatency
		}
		cycles, bound := e.launchTime(d, count)
		e.cycles += cycles
		if cycles > longest {
			longest, e.bound = cycles, bound
		}
	}
}

var streamBounds = []string{"the memory's bandwidth", "the cache's bandwidth", "the vector units", "the memory's latency"}

func (e *estimator) launchTime(d demand, workgroups float64) (cycles float64, bound string) {
	rates := e.target.Rates
	each := math.Ceil(workgroups / float64(rates.Units))
	together := min(each, float64(e.resident))
	issue := (setupInstructions + d.instructions) * rates.IssueCycles
	life := dispatchLatency + d.waits + dependentIssue*issue
	// A second pass finds its rows in the cache, if those of all running workgroups fit.
	if d.rereadBytes > 0 {
		running := d.memoryBytes * min(1, together*float64(rates.Units)/workgroups)
		d.memoryBytes += d.rereadBytes * e.missRate(running)
	}
	times := []float64{
		d.memoryBytes / rates.MemoryBytes,
		each * d.cacheBytes / rates.CacheBytes,
		each * issue * float64(e.threads/e.target.WaveSize) / float64(rates.SIMDs),
		math.Ceil(each/together) * life,
	}
	longest := slices.Max(times)
	cycles = longest + exposedShare*(times[0]+times[1]+times[2]+times[3]-longest)
	return cycles, streamBounds[max(0, slices.Index(times, longest))]
}

// penalties is the factor by which a candidate is less attractive than its time says.
func (e *estimator) penalties() float64 {
	doublings := func(x, usual int) float64 { return math.Abs(math.Log2(float64(x) / float64(usual))) }
	threads, perThread := usualThreads, e.usualPerThread
	// Instructions bound such a kernel, so it pays to set fewer threads up, unless the assembler would spill their longer shares.
	if e.transposesNarrow && !e.target.KeepsOrder {
		threads, perThread = threads/2, 2*perThread
	}
	factor := 1 + unusualPenalty*(doublings(e.threads, threads)+doublings(e.largest, e.threads*perThread))
	factor += unrollPenalty * float64(max(0, e.prefetch-2))
	over := func(x, limit int) float64 { return max(1, float64(x)/float64(limit)) }
	share := e.target.UnitRegisters / e.threads
	if e.target.KeepsOrder { // such an assembler takes up to twice the estimate, and spills sooner than reorder
		share /= 2
	}
	spills := over(e.registers, min(e.target.Registers, share))
	factor *= spills * spills
	// The further a candidate is from fitting, the higher its penalty, so that a walk finds the way back.
	excess := over(e.perThread, mostChosenPerThread) * over(e.openTile, e.tileLimit) *
		over(e.largest, e.target.UnitRegisters) * over(int(min(e.exchange, 1<<40)), e.target.SharedBytes)
	if excess > 1 {
		factor *= rejectionPenalty * math.Pow(min(excess, 1e6), 16)
	}
	return factor
}
