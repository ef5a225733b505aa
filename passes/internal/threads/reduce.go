package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// tuple has one value for each member of a combiner.
type tuple = []*simt.Value

func (d *distributor) join(c *ir.Combiner, left, right tuple) tuple {
	return ir.Evaluate(c, left, right, func(op *ir.Op, args []*simt.Value) *simt.Value {
		if op.Code == ir.Const {
			return d.Const(op.Type, int64(op.Bits))
		}
		return d.Apply(op.Code, op.Type, args...)
	})
}

// joinAll joins tuples as a tree, in their order if that matters.
func (d *distributor) joinAll(c *ir.Combiner, tuples []tuple) tuple {
	tuples = d.joinMaskedRuns(c, tuples)
	if extreme := d.joinRanked(c, tuples); extreme != nil {
		return extreme
	}
	if half := len(tuples) / 2; half > 0 && !c.Commutative {
		return d.join(c, d.joinAll(c, tuples[:half]), d.joinAll(c, tuples[half:]))
	}
	for tuples = slices.Clip(tuples); len(tuples) > 1; {
		tuples = append(tuples[2:], d.join(c, tuples[0], tuples[1]))
	}
	return tuples[0]
}

// rows sorts the elements of some operands by the element of the result that they go into, each row by rising index.
func (d *distributor) rows(operands []*ir.Op, from, result frame) [][]tuple {
	members := make([][]*simt.Value, len(operands))
	for i, operand := range operands {
		members[i] = d.tile(operand).spread(from)
	}
	rows := make([][]tuple, result.size())
	for element := range from.size() {
		row := from.rowOf(element, result)
		values := make(tuple, len(members))
		for i, member := range members {
			values[i] = member[element]
		}
		rows[row] = append(rows[row], values)
	}
	return rows
}

// yield records an operation's results, given element by element, and returns the first.
func (d *distributor) yield(op *ir.Op, elements []tuple) *tile {
	results := make([]*tile, len(elements[0]))
	for member := range results {
		results[member] = emptyTile(op.Layout)
		for i, element := range elements {
			results[member].values[i] = element[member]
		}
	}
	d.results[op] = results
	return results[0]
}

// reduce combines along an axis within each thread and across the lanes of each wave. With a
// commutative combiner the thread's own elements come first, which saves shuffles. Otherwise the
// digits of the index are taken from the lowest up, so that only neighbours are ever joined.
func (d *distributor) reduce(op *ir.Op) *tile {
	return d.reduceRows(op, d.rows(op.Args, d.tile(op.Args[0]).frame, frameOf(op.Layout)))
}

func (d *distributor) reduceRows(op *ir.Op, rows [][]tuple) *tile {
	c, from := op.CombinedBy(), d.tile(op.Args[0]).frame
	var totals []tuple
	for _, row := range rows {
		if c.Commutative {
			row = []tuple{d.joinAll(c, row)}
		}
		for _, digit := range from.layout.Along(op.Axis) {
			var joined []tuple
			if digit.Thread {
				for _, values := range row {
					joined = append(joined, d.acrossLanes(c, values, digit))
				}
			} else {
				for run := range slices.Chunk(row, digit.Size) {
					joined = append(joined, d.joinAll(c, run))
				}
			}
			row = joined
		}
		totals = append(totals, row[0])
	}
	return d.yield(op, totals)
}

// acrossLanes joins the tuples of the lanes that a digit tells apart. All of them get the same bits.
func (d *distributor) acrossLanes(c *ir.Combiner, own tuple, digit ir.Digit) tuple {
	for lane := digit.Place; lane < min(digit.Place*digit.Size, d.Target.WaveSize); lane *= 2 {
		own = d.joinLanes(c, own, d.shuffled(own, lane), lane)
	}
	return own
}

// shuffled returns the tuple of the lane whose number differs in one bit.
func (d *distributor) shuffled(own tuple, bit int) (other tuple) {
	for _, value := range own {
		other = append(other, d.Emit(simt.Shuffle, value.Type, int64(bit), value, d.thread))
	}
	return other
}

// joinLanes joins a tuple with that of the lane whose number differs in one bit, the lower lane's first.
func (d *distributor) joinLanes(c *ir.Combiner, own, other tuple, bit int) tuple {
	if c.Commutative {
		return d.join(c, own, other)
	}
	isLower := d.With(ir.Eq, d.With(ir.And, d.thread, bit), 0)
	return d.join(c, d.selectTuple(isLower, own, other), d.selectTuple(isLower, other, own))
}

func (d *distributor) selectTuple(condition *simt.Value, x, y tuple) (selected tuple) {
	for i := range x {
		selected = append(selected, d.Select(condition, x[i], y[i]))
	}
	return selected
}

// accumulate joins each thread's elements into its own partial results. A sum takes in products by fused multiply-adds.
func (d *distributor) accumulate(op *ir.Op) *tile {
	c, result := op.Combiner, frameOf(op.Layout)
	operands, layout := op.Args[c.Size():], op.Layout.Projection(op.Axes.Without(op.Axis))
	for _, operand := range operands {
		layout = append(layout, operand.Layout.Projection(operand.Axes.Without(layout.Axes()...))...)
	}
	isNoProduct := func(values tuple) bool { return values[0].Code != ir.Mul || values[0].Type.Elem != elem.F32 }
	partials := slices.Concat(d.rows(op.Args[:c.Size()], result, result)...)
	for i, row := range d.rows(operands, frameOf(layout), result) {
		if c.Operation() != ir.Add || slices.ContainsFunc(row, isNoProduct) {
			partials[i] = d.join(c, partials[i], d.joinAll(c, row))
			continue
		}
		for _, values := range row {
			product := values[0]
			partials[i] = tuple{d.Pure(simt.FMA, product.Type, 0, product.Args[0], product.Args[1], partials[i][0])}
		}
	}
	return d.yield(op, partials)
}
