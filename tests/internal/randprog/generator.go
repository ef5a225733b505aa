package randprog

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// Generate returns the program of a seed.
func Generate(seed uint64) *Program {
	random := rand.New(rand.NewPCG(seed, 0))
	for {
		g := &generator{random: random, emphasis: map[string]int{}, counts: map[string]int{}}
		if p := g.program(seed); p.fitsItsVars() && p.isDetermined() {
			return p
		}
	}
}

// fitsItsVars checks the one rule that generation can break: a subscript that counts from
// the start of an axis has the axes of that start, which a var need not have.
func (p *Program) fitsItsVars() bool {
	fits := true
	walk(p.body, func(s *stmt) {
		if s.value != nil && s.value.let == nil {
			fits = fits && s.value.varAxes.covers(s.x.axes())
		}
		for _, condition := range s.conditions() {
			walk(s.body, func(inner *stmt) {
				fits = fits && (inner.kind != assign || s.declares(inner.value) || inner.value.varAxes.covers(condition.axes()))
			})
		}
	})
	return fits
}

// conditions lists those that mask a statement's body.
func (s *stmt) conditions() (list []*expr) {
	if s.kind == branch {
		list = append(list, s.x)
	}
	for _, inner := range s.body {
		if inner.kind == exit {
			list = append(list, inner.x)
		}
	}
	return list
}

func (s *stmt) declares(v *value) (found bool) {
	walk(s.body, func(inner *stmt) { found = found || inner.kind == declare && inner.value == v })
	return found
}

type generator struct {
	random          *rand.Rand
	emphasis        map[string]int // this program's factor for the weight of each production
	counts          map[string]int // of the names with each prefix
	unusual         Fill           // what some of this program's tensors hold, or ""
	favourite       typ            // most of its values of that class have this type, so that two of a rare type meet
	strided         bool           // tensors may have any layout
	lean            bool           // see makeLean
	favoursProducts bool
	irregular       []axisKind // in a lean program, those whose ranges need not be plain
	stages          bool       // some inputs pass through temporaries
	opensAxes       bool       // most of its whole axes have any length
	aligned         bool       // its extents are multiples of 16, as copy engines need
	mostWork        int        // index combinations under one operation; it keeps the emulator quick
	fuel            int        // how many more reductions and loops it may have
	sizes           []*argument
	inputs          []*argument
	tiled           axes // those whose tiles the schedule chooses
	scope           scope
}

// scope is what a statement can see. A nested block works on a copy.
type scope struct {
	block  []*stmt
	around axes // the grid's axes and those of the open loops
	whole  axes
	masked axes // along which the conditions of the open ifs vary
	values []*value
}

// option is one production of the grammar. A weight of 0 rules it out.
type option[T any] struct {
	name   string
	weight int
	make   func() T
}

// choose applies one of the options. The first is never ruled out by the program's emphasis.
func choose[T any](g *generator, options ...option[T]) T {
	weights, total := make([]int, len(options)), 0
	for i, o := range options {
		if _, drawn := g.emphasis[o.name]; !drawn {
			g.emphasis[o.name] = pick(g, 0, 1, 1, 1, 3)
		}
		weights[i] = o.weight * g.emphasis[o.name]
		if i == 0 {
			weights[i] = o.weight
		}
		total += weights[i]
	}
	at := g.random.IntN(total)
	for i, weight := range weights {
		if at < weight {
			return options[i].make()
		}
		at -= weight
	}
	panic("the weights do not add up")
}

// when gives a production its weight only where it applies.
func when(applies bool, weight int) int {
	if applies {
		return weight
	}
	return 0
}

func pick[T any](g *generator, options ...T) T { return options[g.random.IntN(len(options))] }

func (g *generator) word(words string) string { return pick(g, strings.Fields(words)...) }

func (g *generator) oneIn(n int) bool { return g.random.IntN(n) == 0 }

// between includes both ends.
func (g *generator) between(low, high int) int { return low + g.random.IntN(high-low+1) }

// upTo picks one of the numbers that are within a limit, or else the first.
func (g *generator) upTo(limit int, numbers ...int) int {
	within := slices.DeleteFunc(slices.Clone(numbers), func(n int) bool { return n > limit })
	if len(within) == 0 {
		return numbers[0]
	}
	return pick(g, within...)
}

func (g *generator) shuffled(s axes) axes {
	s = slices.Clone(s)
	g.random.Shuffle(len(s), func(i, j int) { s[i], s[j] = s[j], s[i] })
	return s
}

func (g *generator) mostlyInOrder(s axes) axes {
	if g.oneIn(3) {
		return g.shuffled(s)
	}
	return s
}

func (g *generator) some(s axes) axes { return s.where(func(*axis) bool { return !g.oneIn(3) }) }

func (g *generator) name(prefix string) string {
	g.counts[prefix]++
	return fmt.Sprintf("%s%d", prefix, g.counts[prefix]-1)
}

func (g *generator) emit(s *stmt) {
	s.guarded = s.kind != declare && s.kind != declareAxis && g.oneIn(30)
	g.scope.block = append(g.scope.block, s)
}

func (g *generator) program(seed uint64) *Program {
	g.unusual = pick(g, "", "", "", "", FillSpecial, FillSpecial, FillNaN, FillTiny, FillBits, FillBits)
	g.strided, g.fuel = g.oneIn(3), pick(g, 0, 1, 1, 2, 2, 2, 3, 3, 4)
	g.mostWork, g.aligned = 1<<15, g.oneIn(8)
	g.favourite = typ(g.word(floatTypes + " f8e8m0 f4e2m1 " + integerTypes + " bool bool bool"))
	g.opensAxes, g.stages = g.oneIn(3), g.oneIn(8)
	effects := pick(g, 1, 1, 1, 1, 2, 2, 3)
	if g.oneIn(2) {
		g.makeLean()
		effects = pick(g, 1, 1, 1, 1, 1, 2)
	}
	p := &Program{seed: seed, grid: g.grid(), grouped: g.oneIn(16)}
	g.scope.around = p.grid
	for range effects {
		g.effect()
	}
	p.body = g.scope.block
	if g.oneIn(4) || g.favoursProducts && g.oneIn(2) {
		p.keys = g.keys()
	}
	if g.opensAxes {
		g.openAxes(p)
	}
	return p
}

// makeLean leaves a program long axes and few irregular features. Most of the passes' code is for
// such programs, which even weights would seldom give, and one feature often switches another's code off.
func (g *generator) makeLean() {
	g.lean, g.favoursProducts, g.aligned, g.strided = true, !g.oneIn(3), g.oneIn(3), g.oneIn(6)
	g.mostWork, g.fuel = 1<<18, pick(g, 1, 1, 1, 2)
	for _, name := range []string{
		"offset subscript", "strided subscript", "reversed subscript",
		"other extent", "wide subscript", "permuted subscript", "grouped subscript", "cyclic subscript", "window subscript",
		"gather", "computed subscript", "storing loop", "computed factor", "third operand", "recurrence",
	} {
		g.emphasis[name] = when(g.oneIn(8), 2)
	}
	if !g.favoursProducts || g.oneIn(3) {
		g.irregular = []axisKind{pick(g, gridAxis, plainFor, plainFor, plainFor, steppedFor, wholeAxis)}
	}
	g.emphasis["shifted range"], g.emphasis["product"], g.emphasis["accumulation"] = 2, 0, 4
	if g.favoursProducts {
		g.mostWork, g.fuel = 1<<21, pick(g, 1, 2, 2, 2, 3)
		g.emphasis["product"], g.emphasis["accumulation"] = 20, pick(g, 0, 0, 1, 6, 6)
		g.emphasis["reduced factor"] = 4
	}
}

// seldom is oneIn for a complication, which a lean program has less often.
func (g *generator) seldom(n int) bool { return g.oneIn(n * (1 + when(g.lean, 2))) }

// keys draws a schedule, which the compiler may refuse.
func (g *generator) keys() map[string]string {
	keys := map[string]string{}
	var warps, padded []string
	for _, a := range g.tiled {
		if g.oneIn(2) {
			keys["block."+a.name] = g.word("1 2 8 16 16 32 32 48 64 64 96 128")
		}
		if g.oneIn(4) {
			warps = append(warps, a.name+":"+g.word("1 2 2 3 4"))
		}
		if !g.oneIn(4) {
			padded = append(padded, a.name)
		}
		if a.kind == plainFor && g.oneIn(4) {
			keys["split."+a.name] = g.word("2 3 8")
		}
	}
	for _, key := range []struct {
		oneIn       int
		name, value string
	}{
		{2, "warps", strings.Join(warps, ",")},
		{6, "pad", strings.Join(padded, ",")},
		{5, "mma", g.word("m:16,n:16 m:32,n:32 m:16,n:8 m:64")},
		{4, "scheduler", g.word("intrawave interwave specialized")},
		{3, "prefetch", g.word("1 2 3 4")},
		{3, "buffers", g.word("1 2 3")},
		{10, "tail", g.word("odd even full 1 2")},
		{10, "hot_loop", g.word("true false")},
		{4, "transpose_c", g.word("true false")},
		{4, "persistent", g.word("true false")},
		{5, "deal", g.word("dynamic dynamic static")},
		{12, "cluster", pick(g, g.tiled...).name + ":2"},
		{3, "combine", g.word("last last cluster launch")},
		{16, "resident", "2"},
		{16, "batch_invariant", "true"},
		{6, "vector", g.word("1 2 4 8")},
		{16, "accumulate", "fast"},
		{16, "precision", "tf32"},
	} {
		if g.oneIn(key.oneIn) && key.value != "" {
			keys[key.name] = key.value
		}
	}
	return keys
}
