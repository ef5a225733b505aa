package randprog

import (
	"math"
	"slices"
	"strconv"

	"tilec/internal/abi"
)

const (
	mostVolume  = 1 << 12 // elements of one tile; it keeps programs within the documented limits
	assumedTile = 8       // where the schedule chooses
)

func (s axes) volume() int {
	volume := 1
	for _, a := range s {
		if a.tile == 0 {
			volume *= assumedTile
		} else {
			volume *= a.tile
		}
	}
	return volume
}

// room is how many indices one more axis may have, under the open loops and beside s.
func (g *generator) room(s axes) int {
	work := 1
	for _, a := range g.scope.around.with(s...) {
		work *= max(a.length, a.tile, when(a.tile == 0, assumedTile), 1)
	}
	return g.mostWork / work
}

// narrowed drops axes other than those to keep, until a tile over them is small enough.
func (g *generator) narrowed(s, keep axes) axes {
	for _, a := range g.shuffled(s.without(keep...)) {
		if s.with(keep...).volume() > mostVolume {
			s = s.without(a)
		}
	}
	return s.with(keep...)
}

func (g *generator) grid() (grid axes) {
	count, batched := pick(g, 1, 1, 2, 2, 2, 2, 3), g.oneIn(3)
	if g.lean {
		count = pick(g, 1, 1, 1, 2, 2, 2, 3)
		batched = count != 2 || g.oneIn(6)
	}
	for i := range count {
		longest, bounding := []int{300, 70, 40}[count-1], axes(nil)
		if g.lean && g.oneIn(3) {
			longest = 130
		}
		if i == 0 && (batched || count == 3) {
			longest = 4
		} else if batched && g.oneIn(2) {
			bounding = grid[:1]
		}
		a := g.newAxis(gridAxis, bounding, longest, 0)
		if bounding != nil && bounding[0].isPlain() && g.oneIn(2) {
			g.partition(a, bounding[0])
		}
		for _, single := range a.bounds() {
			single.tile = 1
		}
		grid = append(grid, a)
	}
	return grid
}

// partition gives each index of an outer axis its own run of a's, as experts have their rows.
func (g *generator) partition(a, outer *axis) {
	firsts := g.newTensor(roleInput, i32, Tensor{Fill: FillSorted, High: a.length}, binary(outer.extent, "+", integer(1)))
	a.start, a.end = element(firsts, indexOf(outer)), element(firsts, binary(indexOf(outer), "+", integer(1)))
	a.partition, a.distant = outer, false
}

// newAxis draws an axis of about longest indices at most, whose range may vary along bounding.
func (g *generator) newAxis(kind axisKind, bounding axes, longest, largestTile int) *axis {
	a := &axis{kind: kind, name: g.name([]string{"g", "k", "j", "d"}[kind])}
	switch kind {
	case steppedFor:
		a.tile = g.upTo(largestTile, 1, 1, 2, 3, 4, 8, 16, 16, 24, 32, 32, 64)
		if g.lean && !g.oneIn(4) {
			a.tile = g.upTo(largestTile, 16, 32, 32, 64)
		}
		longest = min(longest, 12*a.tile)
	case wholeAxis:
		a.tile = g.upTo(min(longest, largestTile), 1, 2, 3, 4, 5, 8, 16, 16, 16, 17, 24, 32, 32, 32, 48, 64, 64, 64, 100, 128, 256)
		if g.lean && min(longest, largestTile) >= 16 && !g.oneIn(8) {
			a.tile = g.upTo(min(longest, largestTile), 16, 32, 32, 48, 64, 64)
		}
		longest = a.tile
	default:
		g.tiled = append(g.tiled, a)
	}
	a.extent, a.length = g.extent(a, longest)
	a.end = a.extent
	bounding = bounding.where(func(b *axis) bool { return !b.distant })
	if !g.lean || slices.Contains(g.irregular, kind) {
		choose(g,
			option[bool]{"plain range", 2 + when(!g.lean, 10), func() bool { return true }},
			option[bool]{"shifted range", 4, func() bool { return g.shift(a) }},
			option[bool]{"distant range", 1, func() bool { return g.moveAway(a) }},
			option[bool]{"varying range", when(len(bounding) > 0, 6), func() bool { return g.vary(a, bounding) }},
		)
	}
	if kind == wholeAxis {
		isConstant := a.end.form == literal && (a.start == nil || a.start.form == literal)
		a.hasMax = !isConstant || g.oneIn(8)
	}
	return a
}

// extent favours the edges of tiles.
func (g *generator) extent(a *axis, longest int) (*expr, int) {
	length := g.upTo(longest, 1, 2, 3, 4, 7, 8, 15, 16, 17, 24, 31, 32, 32, 33, 40, 48, 63, 64, 64, 65, 70, 96, 127, 128, 129, 192, 256, 257)
	if g.lean && longest >= 16 && !g.oneIn(8) {
		length = g.upTo(longest, 16, 17, 24, 31, 32, 33, 40, 63, 64, 65, 70, 100, 127, 129, 200, 257)
	}
	if g.aligned && longest >= 16 {
		length = g.upTo(longest, 16, 32, 48, 64, 64, 96, 128, 128, 192, 256, 384, 512)
	}
	switch {
	case a.kind == wholeAxis && !g.oneIn(3) && !g.opensAxes:
		return integer(a.tile), a.tile
	case a.kind == wholeAxis && g.oneIn(2):
		length = a.tile
	case g.oneIn(6):
		return integer(length), length
	case g.oneIn(150):
		length = 0
	case len(g.sizes) > 0 && g.oneIn(5):
		size := pick(g, g.sizes...)
		if n := int(reachOfNumber(size.number).largest); n <= longest {
			return scalarOf(size), n
		}
	}
	size := &argument{name: g.name("N"), role: pick(g, roleSize, roleSize, roleSize, roleScalar), typ: i32, number: strconv.Itoa(length)}
	g.sizes = append(g.sizes, size)
	return scalarOf(size), length
}

// uniform spells a bound that has no axes: as a constant, a scalar or an element.
func (g *generator) uniform(n int) *expr {
	switch g.random.IntN(6) {
	case 0, 1:
		form := ""
		if float64(float32(n)) == float64(n) && g.oneIn(3) {
			form = abi.OnDevice
		}
		return scalarOf(&argument{name: g.name("s"), role: roleScalar, typ: i32, number: strconv.Itoa(n), form: form})
	case 2:
		return element(g.newTensor(roleInput, i32, Tensor{Fill: FillIntegers, Low: n, High: n}, integer(2)), integer(g.between(0, 1)))
	}
	return integer(n)
}

// shift moves the ends of a range a little, so that it may start below 0 or be empty.
func (g *generator) shift(a *axis) bool {
	start, beyond := pick(g, -70, -33, -16, -8, -8, -3, -1, 0, 1, 2, 5, 8, 16, 32), pick(g, 0, 0, 0, -1, -3, 1, 5)
	if !g.oneIn(8) { // an empty range leaves little to compare
		start, beyond = min(start, a.length/2), max(beyond, -a.length/4)
	}
	if a.kind == wholeAxis {
		start = max(start, -a.tile/2)
		beyond = min(beyond, start+a.tile-a.length)
	}
	a.start = g.uniform(start)
	switch {
	case a.extent.form == literal || g.oneIn(4):
		a.end = g.uniform(a.length + beyond)
	case beyond != 0:
		a.end = binary(a.extent, "+", integer(beyond))
	}
	a.length = max(a.length+beyond-start, 0)
	return true
}

// moveAway gives a range that is short or empty, with a bound at an end of i32.
func (g *generator) moveAway(a *axis) bool {
	const lowest, highest = math.MinInt32, math.MaxInt32
	ends := pick(g, [2]int{highest - a.length, highest}, [2]int{lowest, lowest + a.length})
	if a.kind != gridAxis && a.kind != wholeAxis && g.oneIn(2) || g.oneIn(10) {
		ends = [2]int{pick(g, highest, highest, highest-3, 1<<30, 5), pick(g, lowest, lowest, lowest+3, -1<<30-9, -5)}
	}
	a.start, a.end, a.distant = g.uniform(ends[0]), g.uniform(ends[1]), true
	return true
}

// vary makes one bound or both a tile.
func (g *generator) vary(a *axis, bounding axes) bool {
	switch g.random.IntN(4) {
	case 0:
		a.end = g.tileBound(a, bounding, math.MinInt32)
	case 1:
		a.start = g.tileBound(a, bounding, math.MaxInt32)
	case 2:
		a.start, a.end = g.tileBound(a, bounding, 0), g.tileBound(a, bounding, 0)
		if g.oneIn(2) {
			a.end = binary(a.end, "+", integer(a.length/2+1))
		}
	default:
		width := g.between(1, 20)
		if a.kind == wholeAxis && !g.oneIn(4) {
			width = a.tile
		}
		a.start = g.tileBound(a, bounding, 0)
		a.end = binary(a.start.clone(), "+", integer(width))
	}
	return true
}

// tileBound draws a bound near a's extent. Some rows may get the value that empties them.
func (g *generator) tileBound(a *axis, bounding axes, emptying int) *expr {
	b := pick(g, bounding...)
	x := choose(g,
		option[*expr]{"bound follows", 6, func() *expr { return binary(indexOf(b), "+", integer(pick(g, 1, 1, 0, -1, -1, 2, -7, 16))) }},
		option[*expr]{"bound scaled", 2, func() *expr { return binary(indexOf(b), g.word("* / / %"), integer(pick(g, 2, 3, 16))) }},
		option[*expr]{"bound falls", 1, func() *expr { return binary(b.extent, "-", indexOf(b)) }},
		option[*expr]{"bound of two", 1, func() *expr { return binary(indexOf(b), g.word("+ -"), indexOf(pick(g, bounding...))) }},
		option[*expr]{"bound loaded", 4, func() *expr {
			data := Tensor{Fill: FillIntegers, Low: pick(g, 0, 0, -4), High: a.length + pick(g, 0, 0, 4)}
			if a.kind != gridAxis && g.oneIn(4) {
				data.Outlier = emptying
			}
			return element(g.newTensor(roleInput, i32, data, b.extent), indexOf(b))
		}},
		option[*expr]{"bound computed", when(a.kind != gridAxis, 1), func() *expr {
			return call("clamp", as(i32, g.exactInteger(axes{b})), integer(-3), integer(a.length))
		}},
	)
	if x.form != load && x.reach().largest > float64(4*a.length+64) {
		return call("clamp", x, integer(-16), a.extent)
	}
	return x
}

// wholeAxisFor finds or declares an axis that a value over s can gain.
func (g *generator) wholeAxisFor(s axes, largestTile int) *axis {
	room := g.room(s)
	known := g.scope.whole.without(s...).where(func(a *axis) bool { return s.covers(a.bounds()) && a.tile <= min(room, largestTile) })
	known = known.without(s.closed()...)
	if len(known) > 0 && g.seldom(2) {
		return pick(g, known...)
	}
	a := g.newAxis(wholeAxis, s, room, largestTile)
	g.emit(&stmt{kind: declareAxis, axis: a})
	g.scope.whole = append(slices.Clone(g.scope.whole), a)
	return a
}
