package interp

import (
	"context"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

const (
	longestTile   = 4096
	largestVolume = 1 << 16 // elements in one value: a few of them fit a core's cache
)

// plan is what can be decided about a kernel before it runs.
type plan struct {
	position    map[*ir.Axis]int // in order of declaration
	extents     map[*ir.Axis]int // or a guess, where they depend on data
	tiles       map[*ir.Axis]int
	isFree      map[*ir.Axis]bool // the plan chooses its tile
	needed      map[*ir.Op]bool   // the values to compute; a product inside a sum is not among them
	terms       map[*ir.Op][]term // of each sum that is computed as matrix products
	accumulated map[*ir.Op]*ir.Op // for each `v += sum` of a plain loop, the sum
	// summedInTiles has, for an atomic on 16-bit floats, the axes over which each tile adds a rounded part of a sum.
	summedInTiles map[*ir.Op]ir.Axes
	roundedTo     map[*ir.Op]elem.Type // for each of those sums, the atomic's type
}

func newPlan(j *job) *plan {
	p := &plan{
		position: map[*ir.Axis]int{}, extents: map[*ir.Axis]int{}, tiles: map[*ir.Axis]int{}, isFree: map[*ir.Axis]bool{},
		needed: map[*ir.Op]bool{}, terms: map[*ir.Op][]term{}, accumulated: map[*ir.Op]*ir.Op{}, summedInTiles: map[*ir.Op]ir.Axes{},
		roundedTo: map[*ir.Op]elem.Type{},
	}
	j.plan = p
	m := j.newMachine(context.Background())
	j.kernel.Body.Walk(func(op *ir.Op) {
		if op.Code == ir.Grid || op.Code == ir.For || op.Code == ir.Whole {
			p.declare(op, m)
		}
		if op.Code == ir.Atomic && op.Arg.Type.Bits() == 16 {
			p.findSumsInTiles(op, op.Args[len(op.Args)-1], map[*ir.Op]bool{})
		}
	})
	p.markStatements(j.kernel.Body, nil)
	j.kernel.Body.Walk(p.fit)
	for _, grid := range j.kernel.Grids() {
		axes := ir.Axes{grid.Axis}
		grid.Body.Walk(func(op *ir.Op) {
			if op.Code == ir.Grid {
				axes = append(axes, op.Axis)
			}
		})
		p.divide(axes, max(2*float64(j.options.Workers), 8/j.options.Sample))
	}
	return p
}

func (p *plan) findSumsInTiles(atomic, value *ir.Op, seen map[*ir.Op]bool) {
	if seen[value] {
		return
	}
	if seen[value] = true; value.Code == ir.ReduceSum && p.isFree[value.Axis] {
		p.summedInTiles[atomic] = p.summedInTiles[atomic].Union(ir.Axes{value.Axis})
		if p.roundedTo[value] != elem.BF16 {
			p.roundedTo[value] = atomic.Arg.Type
		}
	}
	for _, arg := range value.Args {
		p.findSumsInTiles(atomic, arg, seen)
	}
}

// ordered sorts axes as they were declared, which tends to put the contiguous one last.
func (p *plan) ordered(axes ir.Axes) ir.Axes {
	return slices.SortedFunc(slices.Values(axes), func(a, b *ir.Axis) int { return p.position[a] - p.position[b] })
}

func (p *plan) declare(op *ir.Op, m *machine) {
	axis, extent := op.Axis, longestTile
	if from, to := m.atLaunch(op.Args[0]), m.atLaunch(op.Args[1]); from != nil && to != nil {
		extent = int(max(1, to.typ.Int(to.bits[0])-from.typ.Int(from.bits[0])))
	}
	p.position[axis], p.extents[axis], p.tiles[axis] = len(p.position), extent, axis.Fixed
	p.isFree[axis] = axis.Fixed == 0 && op.Code != ir.Whole
	if p.isFree[axis] {
		p.tiles[axis] = min(extent, longestTile)
	} else if axis.Fixed == 0 {
		p.tiles[axis] = extent
	}
	// Rows that start at different indices each drag in the indices of the others.
	for _, row := range op.Args[0].Axes {
		if op.Code == ir.For && axis.Fixed > 0 {
			p.limit(row, 32)
		} else {
			p.limit(row, 1)
		}
	}
}

// atLaunch returns the value of op if it depends only on sizes and scalars, else nil.
func (m *machine) atLaunch(op *ir.Op) *tile {
	if value, seen := m.values[op]; seen {
		return value
	}
	m.values[op] = nil
	known := op.Code == ir.Const || op.Code == ir.Size || op.Code == ir.Scalar || op.Code.IsElementwise()
	if known && !slices.ContainsFunc(op.Args, func(arg *ir.Op) bool { return m.atLaunch(arg) == nil }) {
		m.values[op] = m.evaluate(op)
	}
	return m.values[op]
}

func (p *plan) limit(axis *ir.Axis, tile int) {
	if p.isFree[axis] {
		p.tiles[axis] = min(p.tiles[axis], tile)
	}
}

// markStatements finds the values that a block's statements need. summing holds the
// variables from outside the nearest plain loop, which may only be added to.
func (p *plan) markStatements(body *ir.Block, summing map[*ir.Var]bool) {
	for _, op := range body.Ops {
		switch op.Code {
		case ir.Set:
			if sum := addedSum(op); sum != nil && summing[op.Var] && p.expand(sum) {
				p.accumulated[op] = sum
				continue
			}
			p.mark(op.Args...)
		case ir.Declare, ir.Store, ir.Atomic, ir.Whole, ir.Print, ir.Assert:
			p.mark(op.Args...)
		case ir.Grid, ir.For:
			p.mark(op.Args...)
			if op.Code == ir.For && op.Axis.Fixed == 0 {
				p.markStatements(op.Body, outerVars(op.Body))
			} else {
				p.markStatements(op.Body, summing)
			}
		}
	}
}

// outerVars returns the variables that body sets and does not declare.
func outerVars(body *ir.Block) map[*ir.Var]bool {
	outer := map[*ir.Var]bool{}
	body.Walk(func(op *ir.Op) {
		if _, seen := outer[op.Var]; !seen && (op.Code == ir.Declare || op.Code == ir.Set) {
			outer[op.Var] = op.Code == ir.Set
		}
	})
	return outer
}

// addedSum returns s if set is `v = v + s`, s is a sum, and v is a float.
func addedSum(set *ir.Op) *ir.Op {
	if add := set.Args[0]; add.Code == ir.Add && add.Type.IsFloat() {
		for i, sum := range add.Args {
			if get := add.Args[1-i]; sum.Code == ir.ReduceSum && get.Code == ir.Get && get.Var == set.Var {
				return sum
			}
		}
	}
	return nil
}

func (p *plan) mark(ops ...*ir.Op) {
	for _, op := range ops {
		if p.needed[op] {
			continue
		}
		p.needed[op] = true
		if op.Code != ir.ReduceSum || !p.expand(op) {
			p.mark(op.Args...)
		}
	}
}

// expand plans a sum as matrix products, if float64 can do its arithmetic.
func (p *plan) expand(sum *ir.Op) bool {
	if !sum.Type.IsFloat() && !isSmallInteger(sum.Args[0]) {
		return false
	}
	terms := termsOf(sum.Args[0])
	for i := range terms {
		t := &terms[i]
		t.split(sum.Axis, p)
		p.mark(t.factors...)
		for _, axis := range t.batch {
			p.limit(axis, 1)
		}
	}
	p.terms[sum] = terms
	return true
}

// fit shrinks tiles until the values that op makes are of a bearable size.
func (p *plan) fit(op *ir.Op) {
	for _, t := range p.terms[op] {
		p.shrink(axesOf(t.left).Union(ir.Axes{op.Axis}))
		p.shrink(axesOf(t.right))
	}
	switch {
	case op.Code == ir.Declare:
		p.shrink(op.Var.Axes)
	case op.Code == ir.For || op.Code == ir.Whole:
		p.shrink(op.Args[0].Axes.Union(op.Args[1].Axes).Union(ir.Axes{op.Axis}))
	case p.needed[op] && (op.Code.IsReduction() || op.Code == ir.Top) && p.terms[op] == nil:
		p.shrink(op.Axes.Union(ir.Axes{op.Axis}))
	case p.needed[op] || slices.Contains([]ir.Code{ir.Store, ir.Atomic, ir.Print, ir.Assert}, op.Code):
		p.shrink(op.Axes)
	}
}

func (p *plan) shrink(axes ir.Axes) {
	volume := func() float64 {
		product := 1.0
		for _, axis := range axes {
			product *= float64(min(p.tiles[axis], p.extents[axis]))
		}
		return product
	}
	for volume() > largestVolume && p.halveLongest(axes, 1) {
	}
}

// divide shrinks the grid's tiles until there are enough to share out and to sample.
func (p *plan) divide(grid ir.Axes, enough float64) {
	count := func() float64 {
		product := 1.0
		for _, axis := range grid {
			product *= float64((p.extents[axis] + p.tiles[axis] - 1) / p.tiles[axis])
		}
		return product
	}
	for count() < enough && p.halveLongest(grid, 128) {
	}
}

// halveLongest halves the longest free tile, if that is longer than shortest.
func (p *plan) halveLongest(axes ir.Axes, shortest int) bool {
	var longest *ir.Axis
	for _, axis := range p.ordered(axes) {
		if p.isFree[axis] && p.tiles[axis] > max(shortest, p.tiles[longest]) {
			longest = axis
		}
	}
	if longest != nil {
		p.tiles[longest] = (p.tiles[longest] + 1) / 2
	}
	return longest != nil
}
