package plan

import (
	"fmt"
	"slices"
	"strings"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
)

const (
	// spareRegisters is what addresses, counters and the like take.
	spareRegisters = 20
	mostSlots      = 8
	// signalBytes is kept for a ring's barriers and for aligning buffers.
	signalBytes = 1024
	// ProducerThreads is the size of the wave group that holds a producer.
	ProducerThreads = 128
)

// usage is what a candidate takes, and the depths that follow from that.
type usage struct {
	prefetch, buffers    int
	outputBytes          int // staged for the copy engine
	sharedBytes          int
	registers, resident  int
	ways                 int
	cluster, clusterAxis int
	cycles               float64
}

func (c *candidate) slotsOf(st stage) int {
	switch {
	case !st.of.streams || st.of.settled:
		return 1
	case c.specialized && st.route == staged:
		return 2
	}
	return c.buffers
}

func (c *candidate) stagedBytes() int {
	bytes := c.outputBytes
	for _, st := range c.stages {
		bytes += st.bytes * c.slotsOf(st)
	}
	if c.fits[0].MMA.ReadsShared {
		bytes += signalBytes
	}
	return bytes
}

// ConsumerRegisters is what each consumer thread gets when the producer has given up most of its own.
func ConsumerRegisters(t *target.Target, threads int) int {
	return min(t.Registers, (t.UnitRegisters-ProducerRegisters(threads)*ProducerThreads)/threads/8*8)
}

// ProducerRegisters is what a producer's threads keep.
func ProducerRegisters(consumers int) int {
	if consumers > 256 {
		return 24
	}
	return 40
}

// measure picks a candidate's depths and estimates its time, or refuses it.
func (s *search) measure(c *candidate) *misfit {
	limit := min(s.Target.Registers, s.Target.UnitRegisters/c.threads)
	if c.specialized {
		limit = ConsumerRegisters(s.Target, c.threads)
	}
	if refused := s.chooseDepths(c); refused != nil {
		return refused
	}
	held := s.heldRegisters(c)
	c.registers = held + s.operandRegisters(c) + spareRegisters
	if most := min(s.Target.UnitRegisters/c.threads, 2*s.Target.Registers); held > most {
		return &misfit{3, func() *diag.Diagnostic {
			return diag.Errorf(s.at("block", "warps"), "this schedule keeps %d registers of sums in each thread; %s has %d", held, s.Target.Name, most).
				Helpf("use a smaller block or more warps")
		}}
	}
	c.resident = 1
	if !c.specialized {
		c.resident = max(1, min(s.Target.UnitRegisters/(c.threads*cdiv(c.registers, 8)*8), s.Target.SharedBytes/max(c.sharedBytes, 1), 4))
	}
	if refused := s.chooseCluster(c); refused != nil {
		return refused
	}
	s.estimate(c)
	if c.registers > limit {
		c.cycles *= 4 * float64(c.registers) / float64(limit) // it would spill
	}
	return nil
}

// chooseDepths picks prefetch and buffers: as deep as hides the memory's latency, and fits.
func (s *search) chooseDepths(c *candidate) *misfit {
	c.prefetch, c.buffers = s.wanted.Prefetch, s.wanted.Buffers
	fits := func() bool {
		c.sharedBytes = c.stagedBytes()
		return c.sharedBytes <= s.Target.SharedBytes
	}
	switch {
	case c.specialized:
		s.chooseRing(c, fits)
	case c.buffers == 0:
		// A second copy saves a barrier, but not at the price of a second workgroup.
		if c.buffers = 2; !fits() || 2*c.sharedBytes > s.Target.SharedBytes {
			c.buffers = 1
		}
	}
	if c.prefetch == 0 {
		c.prefetch = 2
		if c.tiles[0] <= 32 && !s.request.Fallback {
			c.prefetch = 3
		}
	}
	if fits() {
		return nil
	}
	return &misfit{2, func() *diag.Diagnostic { return s.explainShared(c, fits) }}
}

// chooseRing stages the output if at least three slots fit beside it, and gives the rest to slots.
func (s *search) chooseRing(c *candidate, fits func() bool) {
	for _, store := range s.outputs {
		c.outputBytes += c.tiles[0] * c.tiles[1] * store.Arg.Type.Bits() / 8
		inner := slices.Index(s.lead[:], edit.Contiguous(store))
		if c.tiles[inner]*store.Arg.Type.Bits()%(8*32) != 0 || c.tiles[1-inner] > 256 {
			c.outputBytes = 0
			break
		}
	}
	wanted := c.buffers
	if wanted == 0 {
		c.buffers = 3
	}
	if !fits() {
		c.outputBytes = 0
	}
	if wanted == 0 {
		for c.buffers = mostSlots; c.buffers > 2 && !fits(); c.buffers-- {
		}
	}
}

func (s *search) explainShared(c *candidate, fits func() bool) *diag.Diagnostic {
	err := diag.Errorf(s.at("block", "buffers"), "this schedule needs %d bytes of LDS; %s has %d", c.sharedBytes, s.Target.Name, s.Target.SharedBytes)
	var parts []string
	for _, st := range c.stages {
		name := "a computed operand"
		if len(st.of.loads) > 0 {
			name = st.of.loads[0].Arg.Name
		}
		if len(parts) == 0 {
			parts = append(parts, fmt.Sprintf("%s takes %d × %d bytes", name, c.slotsOf(st), st.bytes))
		} else {
			parts = append(parts, fmt.Sprintf("%s %d × %d", name, c.slotsOf(st), st.bytes))
		}
	}
	err.Notef("%s", strings.Join(parts, " and "))
	for c.buffers > 1 {
		if c.buffers--; fits() {
			return err.Helpf("buffers = %d fits", c.buffers)
		}
	}
	shrink := ceilPower(2, cdiv(c.sharedBytes, s.Target.SharedBytes))
	if depth := c.tiles[2] / shrink; depth%c.fits[0].MMA.K == 0 && depth > 0 && s.lead[2].Fixed == 0 {
		return err.Helpf("%s: %d fits, with buffers = 1", s.lead[2].Name, depth)
	}
	return err.Helpf("use a smaller block")
}

// chooseCluster pairs workgroups so that they share the larger of two copied tiles.
func (s *search) chooseCluster(c *candidate) *misfit {
	c.cluster = 1
	possible := c.specialized && s.IsStatic() && !s.Grouped && len(s.products[0].sides[0].loads) > 0
	for name, size := range s.wanted.Cluster {
		c.cluster, c.clusterAxis = size, slices.IndexFunc(s.lead[:2], func(axis *ir.Axis) bool { return axis.Name == name })
		if size > 1 && (!possible || c.clusterAxis < 0 || !s.mayCluster(c)) {
			return &misfit{4, func() *diag.Diagnostic {
				return diag.Errorf(s.at("cluster"), "this cluster does not fit").
					Notef("it needs scheduler = specialized, a grid that the host knows, and 2 or 4 workgroups along a free axis of the product that share copied tiles in parts of 8 rows")
			}}
		}
		return nil
	}
	if c.clusterAxis = 0; c.tiles[0] > c.tiles[1] {
		c.clusterAxis = 1
	}
	tiles := cdiv(s.lengths[s.lead[c.clusterAxis]], c.tiles[c.clusterAxis])
	if c.cluster = 2; !possible || tiles < 4 || tiles%2 != 0 && tiles < 32 || min(c.tiles[0], c.tiles[1]) < 128 || !s.mayCluster(c) {
		c.cluster = 1
	}
	return nil
}

func (s *search) mayCluster(c *candidate) bool {
	axis := s.lead[c.clusterAxis]
	if s.Decl(axis).Code != ir.Grid || c.cluster != 2 && c.cluster != 4 {
		return false
	}
	for _, loop := range edit.Find(s.Kernel.Body, ir.For) {
		if edit.AxesOf(loop.Args...).Has(axis) {
			return false
		}
	}
	shared := false
	for _, st := range c.stages {
		if st.route != staged && !st.value.Axes.Has(axis) {
			outer := st.of.free
			if edit.Contiguous(st.value) == outer {
				outer = st.of.k
			}
			if shared = s.tile(c, outer)%(8*c.cluster) == 0; !shared {
				break
			}
		}
	}
	return shared
}

// perThread is how many elements of a product's result a thread holds along its rows and columns.
func (f *fit) perThread() (rows, cols int) {
	return f.M.Repeats() * registersIn(f.MMA.D.Rows), f.N.Repeats() * registersIn(f.MMA.D.Cols)
}

func registersIn(digits ir.Digits) int {
	count := 1
	for _, d := range digits {
		if !d.Thread {
			count *= d.Size
		}
	}
	return count
}

// heldRegisters counts the variables, and the results that are not summed into one.
func (s *search) heldRegisters(c *candidate) int {
	held := 0
	for _, v := range s.carried {
		elements := 1
		for _, axis := range v.Axes {
			elements *= s.tile(c, axis)
		}
		held += cdiv(elements, c.threads)
	}
	for i := range c.fits {
		if rows, cols := c.fits[i].perThread(); s.products[i].op.Args[2].Code == ir.Const {
			held += rows * cols * 3 / 2
		}
	}
	return held
}

// scaleValues counts the scales that a thread loads for each tile of k.
func (s *search) scaleValues(c *candidate, i int) int {
	f, count := &c.fits[i], 0
	rows, cols := f.perThread()
	for _, load := range s.products[i].scaleLoads {
		along := func(axis *ir.Axis, held int) int {
			switch p := s.periodOf(load, axis); p {
			case 0:
				return 1
			case 1:
				return held
			default:
				return min(held, cdiv(s.tile(c, axis), p))
			}
		}
		count += along(f.Rows, rows) * along(f.Cols, cols) * along(f.k, s.tile(c, f.k)/f.Run)
	}
	return count
}

func (s *search) periodOf(load *ir.Op, axis *ir.Axis) int {
	key := periodKey{load, axis}
	if _, known := s.periods[key]; !known {
		s.periods[key] = period(load, axis)
	}
	return s.periods[key]
}

type periodKey struct {
	load *ir.Op
	axis *ir.Axis
}

// loadsOf counts a thread's global loads of one operand's tile, and the registers they fill.
func (s *search) loadsOf(c *candidate, o *operand, threads int) (loads, registers int) {
	elements := cdiv(s.tile(c, o.free)*s.tile(c, o.k), threads)
	for _, load := range o.loads {
		each := min(load.Arg.Storage.Align, elements)
		loads += elements / each
		registers += elements / each * cdiv(each*load.Type.Bits(), 32)
	}
	return loads, registers
}

// fragmentRegisters is what one operand's tile takes in each thread that multiplies it.
func (s *search) fragmentRegisters(f *fit, side int) int {
	o, spread := []ir.Operand{f.MMA.A, f.MMA.B}[side], []ir.Spread{f.M, f.N}[side]
	return spread.Repeats() * f.K.Repeats() * registersIn(o.Rows) * registersIn(o.Cols) * o.Type.Bits() / 32
}

// inRegisters reports whether the instruction takes an operand from registers.
func (f *fit) inRegisters(side int) bool {
	return !f.MMA.ReadsShared || f.routes[side] == direct || f.routes[side] == unpacked
}

// operandRegisters estimates what tiles in flight, fragments, scales and partial sums take.
func (s *search) operandRegisters(c *candidate) int {
	sets, total := max(1, c.prefetch-1), 0
	var seen []*operand
	for i := range c.fits {
		f := &c.fits[i]
		total += s.scaleValues(c, i) * (sets + 1)
		if f.Promote && i == 0 {
			total += max(12, registersIn(f.MMA.D.Rows)*registersIn(f.MMA.D.Cols))
		}
		for side, o := range f.sides {
			if slices.Contains(seen, o) {
				continue
			}
			seen = append(seen, o)
			loads, registers := s.loadsOf(c, o, c.threads)
			fragments := s.fragmentRegisters(f, side)
			switch {
			case f.routes[side] == staged && o.streams:
				total += registers*sets + loads
			case f.routes[side] == direct && o.streams && !o.settled:
				fragments *= sets
			}
			switch {
			case !f.inRegisters(side):
			case f.routes[side] == staged && !f.Promote && f.K.Far > 1:
				total += max(fragments*5/8, fragments/f.K.Far) // it streams through k
			default:
				total += fragments
			}
		}
	}
	return total
}
