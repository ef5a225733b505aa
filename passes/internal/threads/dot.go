package threads

import (
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/ir/target"
	"tilec/passes/internal/plan"
)

// A Dot becomes one matrix instruction for each repeat (m, n, k) of its spreads. A fragment is the
// elements that a thread gives one instruction, or gets from it. There are three orders:
//
//	together    k outermost, straight into the result, side by side with neighbouring products (together.go)
//	byFragment  for scaled products: sum one run of k from zero, then scale it and add it to the result
//	inBatches   for wgmma, which runs asynchronously (wgmma.go)
//
// With a scale for each 32 of k and an instruction that covers 16, byFragment emits for each (m, n)
//
//	partial = mma(a[m, 0], b[n, 0], 0)
//	partial = mma(a[m, 1], b[n, 1], partial)
//	result += partial × scale

// fragments lists, for each repeat along the rows and then the columns, the elements of one instruction's result.
func fragments(f frame, p *ir.Product) [][][]int {
	all, elements := make([][][]int, p.M.Repeats()), p.MMA.D.Elements()
	for m := range all {
		for n := range p.N.Repeats() {
			all[m] = append(all[m], fragment(f, elements, [2]*ir.Axis{p.Rows, p.Cols}, [2]ir.Spread{p.M, p.N}, [2]int{m, n}))
		}
	}
	return all
}

// fragment finds the elements of one instruction's operand in a frame.
func fragment(f frame, elements [][2]int, axes [2]*ir.Axis, spreads [2]ir.Spread, repeats [2]int) []int {
	found := make([]int, len(elements))
	for i, element := range elements {
		for side, axis := range axes {
			found[i] += f.step(axis, spreads[side].Offset(repeats[side], element[side]))
		}
	}
	return found
}

// product is a Dot being emitted.
type product struct {
	*distributor
	*ir.Product
	op       *ir.Op
	result   *tile
	elements [][][]int
	// throughout is the axis whose repeats are all visited again and again.
	throughout *ir.Axis
	operands   map[[3]int]*simt.Value
}

func (d *distributor) newProduct(op *ir.Op) *product {
	p := &product{distributor: d, Product: op.Product, op: op, result: emptyTile(op.Layout), operands: map[[3]int]*simt.Value{}}
	p.result.values, p.elements = d.tile(op.Args[2]).spread(p.result.frame), fragments(p.result.frame, op.Product)
	return p
}

// dot emits a product that is not emitted together with its neighbours.
func (d *distributor) dot(op *ir.Op) *tile {
	p := d.newProduct(op)
	if p.MMA.ReadsShared {
		p.inBatches()
	} else {
		p.byFragment()
	}
	return p.result
}

// operand returns one instruction's A (side 0) or B.
func (p *product) operand(side, repeat, k int) *simt.Value {
	key := [3]int{side, repeat, k}
	if p.operands[key] != nil {
		return p.operands[key]
	}
	axis, spread, o := p.Rows, p.M, p.MMA.A
	if side == 1 {
		axis, spread, o = p.Cols, p.N, p.MMA.B
	}
	if t := p.tile(p.op.Args[side]); p.InPlace[side] {
		p.operands[key] = p.descriptor(p.op.Args[side], axis, spread, repeat, k)
	} else {
		elements := fragment(t.frame, o.Elements(), [2]*ir.Axis{axis, p.op.Axis}, [2]ir.Spread{spread, p.K}, [2]int{repeat, k})
		p.operands[key] = p.Pack(elementsAt(t.values, elements))
	}
	if side == 0 && p.Negate && !p.Promote && !p.MMA.NegatesOperand {
		p.operands[key] = p.Pure(ir.Neg, p.operands[key].Type, 0, p.operands[key])
	}
	return p.operands[key]
}

// multiply emits one instruction; a nil sum is zero.
func (p *product) multiply(m, n, k int, sum *simt.Value) *simt.Value {
	a, b := p.operand(0, m, k), p.operand(1, n, k)
	if p.MMA.Name == target.FMAName {
		sum = p.multiplyAdd(a, b, sum)
		sum.Shares = p.K.Units
		p.Pin(sum)
		return sum
	}
	args := []*simt.Value{a, b}
	if sum != nil {
		args = append(args, sum)
	}
	if p.op.Product.Microscaled {
		args = append(args, p.exponent(3, p.Rows, p.M.Offset(m, 0), k), p.exponent(4, p.Cols, p.N.Offset(n, 0), k))
	}
	v := p.Emit(simt.Matrix, simt.Type{Elem: p.MMA.D.Type, Lanes: len(p.elements[m][n])}, p.flags(), args...)
	v.MMA, v.Shares = p.MMA, p.K.Units
	return v
}

// exponent returns the scale that the thread gives one instruction for an operand.
func (p *product) exponent(arg int, free *ir.Axis, offset, k int) *simt.Value {
	t := p.tile(p.op.Args[arg])
	return t.values[t.step(free, offset)+t.step(p.op.Axis, p.K.Offset(k, 0))]
}

// multiplyAdd returns x·y + z, where a nil y is 1 and a nil z is 0.
func (p *product) multiplyAdd(x, y, z *simt.Value) *simt.Value {
	if y != nil && z != nil && x.Type.Elem == elem.F32 {
		return p.Pure(simt.FMA, x.Type, 0, x, y, z)
	}
	if y != nil {
		x = p.Pure(ir.Mul, x.Type, 0, x, y)
	}
	if z != nil {
		x = p.Pure(ir.Add, x.Type, 0, z, x)
	}
	return x
}

func (p *product) sum(m, n int) *simt.Value {
	return p.Pack(elementsAt(p.result.values, p.elements[m][n]))
}

// visit goes over the repeats, so that the operand along the inner axis stays in
// registers and the other streams through them.
func (p *product) visit(rowsOuter bool, each func(pairs [][2]int)) {
	outers := p.N.Repeats()
	if rowsOuter {
		outers = p.M.Repeats()
	}
	for outer := range outers {
		each(p.line(rowsOuter, outer))
	}
}

// line lists the repeats of one row of the result, or of one column.
func (p *product) line(isRow bool, at int) (pairs [][2]int) {
	for n := 0; isRow && n < p.N.Repeats(); n++ {
		pairs = append(pairs, [2]int{at, n})
	}
	for m := 0; !isRow && m < p.M.Repeats(); m++ {
		pairs = append(pairs, [2]int{m, at})
	}
	return pairs
}

// sumInto adds one repeat of k straight into some of the result's.
func (p *product) sumInto(pairs [][2]int, k int) {
	for _, at := range pairs {
		p.result.unpack(p.Builder, p.elements[at[0]][at[1]], p.multiply(at[0], at[1], k, p.sum(at[0], at[1])))
	}
}

// sumAt adds one wide read of k straight into the result.
func (p *product) sumAt(far int) {
	perRead := p.K.Near
	if p.Microscaled { // its near repeats share only their scales' word
		perRead = 1
	}
	for first := far * p.K.Near; first < (far+1)*p.K.Near; first += perRead {
		p.visit(p.M.Repeats() >= p.N.Repeats(), func(pairs [][2]int) {
			for k := first; k < first+perRead; k++ {
				p.sumInto(pairs, k)
			}
		})
	}
}

// byFragment finishes a run for one fragment after another, so that few partial sums live at once.
func (p *product) byFragment() {
	// A scale along the outer axis is done with early, which leaves time to load the next.
	rowsOuter := p.M.Repeats() >= p.N.Repeats()
	if len(p.op.Args) > 3 && p.M.Repeats() == p.N.Repeats() {
		rowsOuter = p.op.Args[3].Axes.Has(p.Rows)
	}
	p.throughout = p.Rows
	if rowsOuter {
		p.throughout = p.Cols
	}
	waiting := 0
	for run := range p.runs() {
		p.visit(rowsOuter, func(pairs [][2]int) {
			for _, at := range pairs {
				p.promote(at[0], at[1], run, p.runSum(at[0], at[1], run))
			}
			waiting += len(pairs) * len(p.elements[0][0])
			// Without a fence, the assembler would postpone the additions, and spill.
			if !p.Target.KeepsOrder && waiting >= plan.PartialSums/2 {
				waiting = 0
				p.Do(simt.OrderFence, 0)
			}
		})
	}
}

// runs is how many runs each thread takes part in.
func (p *product) runs() int { return p.op.Axis.Tile / p.Run / p.K.Units }

func (p *product) runSum(m, n, run int) (sum *simt.Value) {
	steps := p.Run / p.MMA.K
	for k := run * steps; k < (run+1)*steps; k++ {
		sum = p.multiply(m, n, k, sum)
	}
	return sum
}

// setAside moves a scale that is needed until the iteration ends out of the register that it was
// loaded to, so that the next one can be on its way.
func (p *product) setAside(scale *simt.Value) *simt.Value {
	if scale.Code == simt.Carried || scale.Code == simt.Extract {
		scale = p.Pure(simt.Copy, scale.Type, 0, scale)
	}
	if !scale.Placed {
		p.Pin(scale)
	}
	return scale
}

// scaleAt returns what one of the scales is for an element of the result, in a run.
func (p *product) scaleAt(arg *ir.Op, element, run int) *simt.Value {
	t := p.tile(arg)
	row, col, k := p.result.offset(element, p.Rows), p.result.offset(element, p.Cols), p.K.Offset(run*p.Run/p.MMA.K, 0)
	scale := t.values[t.step(p.Rows, row)+t.step(p.Cols, col)+t.step(p.op.Axis, k)]
	if p.Target.KeepsOrder && arg.Axes.Has(p.throughout) {
		return p.setAside(scale)
	}
	return scale
}

// promote scales one run's sums and adds them to the result.
func (p *product) promote(m, n, run int, sums *simt.Value) {
	for i, element := range p.elements[m][n] {
		var scales []*simt.Value
		for _, arg := range p.op.Args[3:] {
			scales = append(scales, p.scaleAt(arg, element, run))
		}
		part := p.Convert(p.Extract(sums, i), p.op.Type)
		if p.Negate {
			part = p.Pure(ir.Neg, part.Type, 0, part)
		}
		var scale *simt.Value // the last is applied as the part is added
		for _, next := range scales {
			part, scale = p.multiplyAdd(part, scale, nil), next
		}
		p.result.values[element] = p.multiplyAdd(part, scale, p.result.values[element])
		p.Pin(p.result.values[element])
	}
}
