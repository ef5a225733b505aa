package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/plan"
)

// wgmma runs on its own, in batches that finish in order. A batch's result is a token too: nothing
// waits for the batch until an operation needs that result, or gives back the memory that it reads.
// So vector work that needs neither runs under it.

// batch is a group of instructions that may still be running.
type batch struct {
	dot       *ir.Op
	result    *tile  // nil once a later batch continues the sums
	outlasted bool   // the wait for an earlier batch
	finish    func() // ties the result's registers to the point after the wait
}

// inBatches emits instructions that read shared memory and run on their own.
func (p *product) inBatches() {
	for m := range p.M.Repeats() {
		for k := 0; !p.InPlace[0] && k < p.K.Repeats(); k++ {
			fragment := p.operand(0, m, k)
			p.operands[[3]int{0, m, k}] = p.Emit(simt.MatrixReady, fragment.Type, 0, fragment)
		}
	}
	if p.Promote {
		p.promotedBatches()
		return
	}
	sums := map[[2]int]*simt.Value{}
	each := func(do func(m, n int)) {
		for m := range p.M.Repeats() {
			for n := range p.N.Repeats() {
				do(m, n)
			}
		}
	}
	each(func(m, n int) {
		switch sum := p.sum(m, n); {
		case sum.Code == simt.Matrix: // still running, and free to continue
			sums[[2]int{m, n}] = sum
		case sum.Code != simt.Pack || slices.ContainsFunc(sum.Args, func(v *simt.Value) bool { return !v.Is(0) }):
			sums[[2]int{m, n}] = p.Emit(simt.MatrixReady, sum.Type, 0, sum)
		}
	})
	p.inTurn(p.op, func() {
		p.Do(simt.MatrixBegin, 0)
		for k := range p.K.Repeats() {
			each(func(m, n int) { sums[[2]int{m, n}] = p.multiply(m, n, k, sums[[2]int{m, n}]) })
		}
		p.Do(simt.MatrixEnd, 0)
	})
	each(func(m, n int) { p.result.unpack(p.Builder, p.elements[m][n], sums[[2]int{m, n}]) })
	if earlier := p.batchOf(p.tile(p.op.Args[2])); earlier >= 0 {
		p.batches[earlier].result = nil
	}
	p.batches = append(p.batches, batch{p.op, p.result, false, func() {
		each(func(m, n int) {
			sum := sums[[2]int{m, n}]
			p.result.unpack(p.Builder, p.elements[m][n], p.Emit(simt.MatrixReady, sum.Type, 0, sum))
		})
	}})
}

// promotedBatches sums as many runs at once as a few registers hold, and scales them while
// other warps keep the matrix cores busy.
func (p *product) promotedBatches() {
	var runs [][3]int
	for run := range p.runs() {
		for m := range p.M.Repeats() {
			for n := range p.N.Repeats() {
				runs = append(runs, [3]int{m, n, run})
			}
		}
	}
	for batch := range slices.Chunk(runs, max(1, plan.PartialSums/len(p.elements[0][0]))) {
		if batch[0] != runs[0] { // or the assembler would keep two batches' sums, and spill
			p.Do(simt.OrderFence, 0)
		}
		p.Do(simt.MatrixBegin, 0)
		sums := make([]*simt.Value, len(batch))
		for k := range p.Run / p.MMA.K {
			for i, at := range batch {
				sums[i] = p.multiply(at[0], at[1], at[2]*p.Run/p.MMA.K+k, sums[i])
			}
		}
		p.Do(simt.MatrixEnd, 0)
		p.Do(simt.MatrixWait, 0)
		for i, at := range batch {
			p.promote(at[0], at[1], at[2], p.Emit(simt.MatrixReady, sums[i].Type, 0, sums[i]))
		}
	}
}

func (d *distributor) batchOf(value *tile) int {
	return slices.IndexFunc(d.batches, func(b batch) bool { return b.result == value && value != nil })
}

// awaitNeeded waits for the batches that the first of some operations needs.
func (d *distributor) awaitNeeded(ops []*ir.Op) {
	op, operands := ops[0], ops[0].Args
	switch {
	case len(d.batches) == 0, op.Code == ir.Get, op.Code == ir.Set, op.Code == ir.Declare: // they pass a token on
		return
	case op.Code == ir.ConsumerRelease:
		for i, b := range slices.Backward(d.batches) {
			if slices.ContainsFunc(b.dot.Args[:2], func(arg *ir.Op) bool { return arg.Buffer != nil && arg.Buffer.Ring == op.Ring }) {
				d.awaitAfterWork(i, ops)
				break
			}
		}
		return
	case op.Code == ir.Dot && op.Product.MMA.ReadsShared && !op.Product.Promote:
		if d.continuesBatch(ops) {
			operands = operands[:2]
		}
	case op.Code == ir.Dot, op.Code == ir.WriteAdd, op.Type == elem.None && op.Code != ir.ConsumerWait, op.Code == ir.Loop:
		d.finishProducts()
	}
	for _, operand := range operands {
		d.awaitAfterWork(d.batchOf(d.values[operand]), ops)
	}
}

// awaitAfterWork waits for a batch, but not before the vector work that runs under it is done.
// Without a fence, the assembler would move the wait up to where that work begins.
func (d *distributor) awaitAfterWork(index int, rest []*ir.Op) {
	if index >= 0 && d.batches[index].outlasted && d.computeNow(rest) {
		d.Do(simt.OrderFence, 0)
	}
	d.awaitBatch(index)
}

// computeNow computes the tiles that are defined by now, and that some later operations take. They would float down to those.
func (d *distributor) computeNow(users []*ir.Op) (found bool) {
	for _, op := range users {
		for _, arg := range op.Args {
			if t := d.values[arg]; t != nil && arg.Code.IsElementwise() && len(arg.Axes) > 1 && arg.Type == elem.F32 {
				for _, element := range t.values {
					if !element.Placed {
						d.Pin(element)
					}
				}
				found = true
			}
		}
	}
	return found
}

// continuesBatch reports whether a product can add to sums that are still running. It needs an
// instruction of the same shape, and nothing else may want those sums as they are.
func (d *distributor) continuesBatch(ops []*ir.Op) bool {
	dot, sums := ops[0], ops[0].Args[2]
	earlier := d.batchOf(d.values[sums])
	if earlier < 0 {
		return false
	}
	last := d.batches[earlier].dot
	alike := last.Product.MMA.N == dot.Product.MMA.N && last.Product.MMA.K == dot.Product.MMA.K && last.Layout.Equal(dot.Layout)
	if !alike || !dot.Product.InPlace[0] || len(d.uses[sums]) > 1 || len(d.uses[last]) > 1 {
		return false
	}
	for op, value := range d.values {
		if value == d.values[sums] && op != sums && op != last {
			return false
		}
	}
	next := slices.IndexFunc(ops, func(op *ir.Op) bool { return op.Var == sums.Var || op.Body != nil })
	return sums.Code != ir.Get || next >= 0 && ops[next].Code == ir.Set
}

// await waits until a value is there.
func (d *distributor) await(value *tile) { d.awaitBatch(d.batchOf(value)) }

// finishProducts waits for all the batches that still run.
func (d *distributor) finishProducts() { d.awaitBatch(len(d.batches) - 1) }

// awaitBatch waits for a batch, unless its index is negative, and so for all before it.
func (d *distributor) awaitBatch(index int) {
	if index < 0 {
		return
	}
	done := d.batches[:index+1]
	d.batches = d.batches[index+1:]
	d.Do(simt.MatrixWait, int64(len(d.batches)))
	for i := range d.batches {
		d.batches[i].outlasted = true
	}
	for _, b := range done {
		if b.result != nil {
			b.finish()
		}
	}
}

func (p *product) flags() (flags int64) {
	if p.Negate && !p.Promote && p.MMA.NegatesOperand {
		flags |= simt.NegateA
	}
	for side, flag := range []int64{simt.TransposeA, simt.TransposeB} {
		if arg := p.op.Args[side]; p.InPlace[side] && arg.Buffer.Axes[0] != p.op.Axis {
			flags |= flag
		}
	}
	return flags
}
