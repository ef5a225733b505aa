package tiles

// A plain loop changes a variable only by joining a reduction into it, and nothing reads it before
// the loop ends. So with a commutative combiner, the threads need not meet in every iteration:
//
//	for k in K {                             var partial[m, thread] = 0
//	    v += sum[k](x[m, k])     becomes     for k in K {
//	}                                            partial = accumulate(partial, x[m, k])
//	                                         }
//	                                         v += sum[thread](partial)
//
// Each thread accumulates what it holds of x into one partial result for each row that it holds.
// A row that never had an index keeps its variable, even a NaN or −0, so for floats a flag records
// that it had one.

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// deferral is an update whose threads meet after the outermost plain loop around it.
type deferral struct {
	edit.Update
	reduced  ir.Axes
	thread   *ir.Axis
	partials []*ir.Var
	touched  *ir.Var // nil for integers
	steps    int     // how many of the tiler's steps lie outside the loop
}

// deferReductions declares the partial results of a loop's updates. It returns what joins them after the loop.
func (t *tiler) deferReductions(loop *ir.Op) (finish func()) {
	var deferrals []*deferral
	if loop.Axis.Fixed == 0 && !edit.CarriesScan(loop) {
		for _, update := range edit.Updates(loop) {
			if d := t.newDeferral(loop, update); d != nil {
				deferrals = append(deferrals, d)
			}
		}
	}
	return func() {
		for _, d := range deferrals {
			t.finishDeferral(d)
		}
	}
}

// newDeferral returns nil if an update is deferred already, cannot be, or would gain nothing.
func (t *tiler) newDeferral(loop *ir.Op, update edit.Update) *deferral {
	if t.deferred[update.Sets[0]] != nil || !update.Combiner.Commutative || len(update.Reductions) == 0 {
		return nil
	}
	d, v := &deferral{Update: update, steps: len(t.steps)}, update.Vars[0]
	axes := edit.AxesOf(update.Reductions[len(update.Reductions)-1].Args...)
	for _, reduction := range slices.Backward(update.Reductions) {
		masked := t.maskedAxes(reduction.Axis, reduction.Axes)
		for _, axis := range masked {
			masked = masked.Union(t.Bounds(axis))
		}
		if slices.ContainsFunc(masked, d.reduced.Has) { // its mask cannot go before the inner reductions
			return nil
		}
		axes, d.reduced = axes.Union(masked), append(d.reduced, reduction.Axis)
	}
	rows := t.Bounds(loop.Axis) // along which it varies whether the update takes place
	for inner := t.LoopOf(update.Sets[0]); inner != loop; inner = t.LoopOf(inner) {
		rows = rows.Union(t.Bounds(inner.Axis))
	}
	rows = rows.Without(rows.Without(v.Axes...)...)
	kept := tiled(axes.Without(d.reduced...).Union(rows))
	if len(tiled(d.reduced)) == 0 || slices.ContainsFunc(rows, d.reduced.Has) || !v.Axes.Covers(kept) {
		return nil
	}

	d.thread = &ir.Axis{Name: "thread", Tile: t.Step.Threads}
	for i, identity := range t.Identities(update.Combiner) {
		d.partials = append(d.partials, t.declareOver(update.Vars[i].Name+".partial", kept.Union(ir.Axes{d.thread}), identity))
		t.deferred[update.Sets[i]] = d
	}
	if hasFloats(update.Combiner) {
		d.touched = t.declareOver(v.Name+".touched", tiled(rows), t.Number(elem.Bool, 0))
	}
	return d
}

func (t *tiler) declareOver(name string, axes ir.Axes, value *ir.Op) *ir.Var {
	v := &ir.Var{Name: name, Type: value.Type, Axes: axes}
	t.Add(&ir.Op{Code: ir.Declare, Var: v, Args: []*ir.Op{value}})
	return v
}

// assign emits a Set, or what stands for it where its update is deferred.
func (t *tiler) assign(set, value *ir.Op) {
	switch d := t.deferred[set]; {
	case d == nil:
		t.set(set.Var, value)
	case set == d.Sets[0]:
		t.accumulate(d)
	}
}

func (t *tiler) accumulate(d *deferral) {
	mask, alive := t.True(), t.True()
	for _, reduction := range d.Reductions {
		mask = t.And(mask, t.allPresent(t.maskedAxes(reduction.Axis, reduction.Axes)))
	}
	for _, step := range t.steps[d.steps:] {
		if !d.Vars[0].Axes.Covers(step.alive.Axes) {
			continue
		}
		alive = t.And(alive, step.alive)
		if !d.reduced.Has(step.loop.Axis) {
			mask = t.And(mask, step.alive)
		}
	}
	tuple := t.args(d.Reductions[len(d.Reductions)-1])
	// An element counts once for each index, even of an axis that it lacks in this tile.
	for _, missing := range tiled(d.reduced).Without(edit.AxesOf(tuple...).Union(mask.Axes)...) {
		mask = t.And(mask, t.Less(t.iota(missing), t.Int(missing.Tile)))
	}
	tuple = t.SelectEach(mask, tuple, t.Identities(d.Combiner))
	partials := t.GetEach(d.partials)
	t.SetEach(d.partials, t.Results(&ir.Op{
		Code: ir.Accumulate, Type: partials[0].Type, Axes: partials[0].Axes, Axis: d.thread, Combiner: d.Combiner,
		Args: append(partials, tuple...),
	}))
	if d.touched != nil {
		if !edit.Is(alive, 1) {
			alive = t.Op(ir.Or, elem.Bool, t.Get(d.touched), alive)
		}
		t.Set(d.touched, alive)
	}
}

func (t *tiler) finishDeferral(d *deferral) {
	t.Span = d.Sets[0].Span
	var old []*ir.Op
	for i, v := range d.Vars {
		old = append(old, t.Get(t.vars[v]))
		delete(t.deferred, d.Sets[i])
	}
	total := t.Results(d.Combiner.Reduction(d.thread, d.partials[0].Axes.Without(d.thread), t.GetEach(d.partials)))
	joined := t.Join(d.Combiner, old, total)
	if d.touched != nil {
		joined = t.SelectEach(t.Get(d.touched), joined, old)
	}
	for i, v := range d.Vars {
		t.set(v, joined[i])
	}
}
