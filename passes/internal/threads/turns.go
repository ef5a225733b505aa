package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// Warpgroups that start their products together also end them together, and the matrix cores idle while all do their
// vector work. So they take turns. One holds the turn while it starts a run of products with little between them,
// and gives it to the next before the vector work on their results. A run may span the loop's back edge.

// turn says what a warpgroup does with the turn around a product, or around a loop that it enters with the turn.
type turn struct{ waits, gives bool }

// planTurns marks where the runs of each hot loop begin and end.
func (d *distributor) planTurns(consumer *ir.Block) {
	d.turns = map[*ir.Op]turn{}
	for _, loop := range edit.Find(consumer, ir.Loop) {
		// One that met the others at a barrier with the turn in hand would wait for ever.
		if !d.Step.TakesTurns || loop.Flags&ir.Hot == 0 || len(edit.Find(loop.Body, ir.Barrier, ir.Loop, ir.If)) > 0 {
			continue
		}
		dots, ends := edit.Find(loop.Body, ir.Dot), runEnds(loop.Body)
		if len(dots) < 2 || len(ends) == 0 || slices.ContainsFunc(dots, func(dot *ir.Op) bool { return dot.Product.Promote }) {
			continue
		}
		spansEdge := !ends[dots[len(dots)-1]]
		d.turns[loop] = turn{spansEdge, spansEdge}
		for i, dot := range dots {
			d.turns[dot] = turn{waits: ends[dots[(i+len(dots)-1)%len(dots)]], gives: ends[dot]}
		}
	}
}

// runEnds returns the products after which comes arithmetic on a product's result, before any other product.
func runEnds(body *ir.Block) map[*ir.Op]bool {
	ends := map[*ir.Op]bool{}
	var last *ir.Op
	for _, op := range body.Ops {
		if op.Code == ir.Dot {
			last = op
		} else if op.Code != ir.Set && slices.ContainsFunc(op.Args, func(arg *ir.Op) bool { return arg.Code == ir.Dot }) && last != nil {
			ends[last] = true
		}
	}
	return ends
}

// withTurns emits the consumers' work. The first warpgroup starts with the turn, and takes it back at the end.
func (d *distributor) withTurns(consumer *ir.Block) {
	if d.planTurns(consumer); len(d.turns) == 0 {
		d.block(consumer)
		return
	}
	d.When(d.With(ir.Eq, d.warpgroup(), d.warpgroups()-1), d.giveTurn, nil)
	d.block(consumer)
	d.When(d.With(ir.Eq, d.warpgroup(), 0), d.waitForTurn, nil)
}

func (d *distributor) warpgroups() int { return d.Step.Threads / plan.WarpgroupThreads }

func (d *distributor) warpgroup() *simt.Value {
	return d.Uniform(d.With(ir.Div, d.thread, plan.WarpgroupThreads))
}

func (d *distributor) waitForTurn() { d.Do(simt.TurnWait, 2*plan.WarpgroupThreads, d.warpgroup()) }

func (d *distributor) giveTurn() {
	d.Do(simt.TurnGive, 2*plan.WarpgroupThreads, d.With(ir.Rem, d.With(ir.Add, d.warpgroup(), 1), d.warpgroups()))
}

// inTurn emits a product or a loop, with what it does with the turn.
func (d *distributor) inTurn(op *ir.Op, emit func()) {
	if d.turns[op].waits {
		d.waitForTurn()
	}
	emit()
	if d.turns[op].gives {
		d.giveTurn()
	}
}
