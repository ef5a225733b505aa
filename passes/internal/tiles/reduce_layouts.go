package tiles

import (
	"cmp"
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// mostPartials bounds the registers in which a thread keeps a loop's partial results, where a layout can.
const mostPartials = 32

// reduction reduces within each wave and then, if several share the axis, over their results.
func (l *layouter) reduction(op, version *ir.Op) *ir.Op {
	b, axes := l.at(op), op.Axes.Union(ir.Axes{op.Axis})
	layout := l.home(axes)
	if !op.CombinedBy().Commutative || l.scanned.Has(op.Axis) {
		layout = l.inOrder(layout, op.Axis)
	}
	_, waves := l.splitAtWave(layout.Along(op.Axis))
	for i, arg := range op.Args {
		value := l.in(arg, layout)
		if !value.Axes.Covers(axes) {
			value = b.Add(&ir.Op{Code: ir.Convert, Type: value.Type, Axes: axes, Layout: layout, Args: []*ir.Op{value}})
		}
		version.Args[i] = value
	}
	b.Add(version)
	if len(waves) == 0 {
		return version
	}
	return l.acrossWaves(b, op.CombinedBy(), version, counted(waves))
}

// inOrder gives each wave consecutive indices of an axis, so that their results can be joined in order.
func (l *layouter) inOrder(layout ir.Layout, axis *ir.Axis) ir.Layout {
	layout = slices.Clone(layout)
	if at := slices.Index(layout.Axes(), axis); at >= 0 {
		inWave, waves := l.splitAtWave(layout[at].Digits)
		layout[at].Digits = counted(slices.Concat(inWave, waves)).Canonical()
	}
	return layout
}

// splitAtWave parts the digits that registers and lanes count from those that tell waves apart.
func (l *layouter) splitAtWave(digits ir.Digits) (inWave, waves ir.Digits) {
	for _, d := range digits {
		if !d.Thread {
			inWave = append(inWave, d)
			continue
		}
		if d.Place < l.Target.WaveSize {
			var lanes ir.Digit
			lanes, d = d.Split(min(d.Size, l.Target.WaveSize/d.Place))
			inWave = append(inWave, lanes)
		}
		if d.Size > 1 {
			waves = append(waves, d)
		}
	}
	return inWave, waves
}

// counted gives digits the weights at which they count 0, 1, 2, the first fastest.
func counted(digits ir.Digits) (out ir.Digits) {
	weight := 1
	for _, d := range digits {
		d.Weight = weight
		out, weight = append(out, d), weight*d.Size
	}
	return out
}

// acrossWaves reduces the partial results that some digits of the thread tell apart, and
// which it gives an axis of their own.
func (l *layouter) acrossWaves(b *edit.Builder, c *ir.Combiner, partial *ir.Op, digits ir.Digits) *ir.Op {
	waves, axes, result := &ir.Axis{Name: "wave", Tile: 1}, partial.Axes, partial.Layout
	for _, d := range digits {
		waves.Tile *= d.Size
	}
	with := func(digits ir.Digits) ir.Layout {
		return append(ir.Layout{{Axis: waves, Digits: digits.Canonical()}}, result...)
	}
	partial.Axes, partial.Layout = with(nil).Axes(), with(digits)
	var gathered []*ir.Op
	for _, member := range b.ResultsOf(partial) {
		gathered = append(gathered, l.move(b, member, with(ir.Digits{{Size: waves.Tile, Weight: 1}}), waves.Tile))
	}
	total := c.Reduction(waves, axes, gathered)
	total.Layout = result
	return b.Add(total)
}

// partialLayouts are those of what an Accumulate takes in, and of its partial results.
type partialLayouts struct{ operand, partial ir.Layout }

// layOutPartials gives the partial results of each deferred reduction the threads that hold its operand.
// It returns nil unless the axes are those of such results.
func (l *layouter) layOutPartials(axes ir.Axes) ir.Layout {
	for _, op := range l.accumulates {
		if !axes.Has(op.Axis) {
			continue
		}
		if _, done := l.partials[op.Axis]; !done {
			operand, kept := l.accumulatedLayout(op), op.Axes.Without(op.Axis)
			var threads ir.Digits
			for _, axis := range operand.Axes().Without(kept...) {
				threads = append(threads, slices.DeleteFunc(slices.Clone(operand.Along(axis)), func(d ir.Digit) bool { return !d.Thread })...)
			}
			slices.SortFunc(threads, func(a, b ir.Digit) int { return cmp.Compare(a.Place, b.Place) })
			l.partials[op.Axis] = partialLayouts{operand,
				append(operand.Projection(kept), ir.AxisLayout{Axis: op.Axis, Digits: counted(threads)})}
		}
		return l.partials[op.Axis].partial
	}
	return nil
}

// accumulatedLayout chooses where an Accumulate's elements are computed. What lies in registers or
// comes from memory has its usual layout. A tile in shared memory can be read in any, so it is read
// as the product that it is there for would, or else with as few rows for each thread as can be.
func (l *layouter) accumulatedLayout(op *ir.Op) ir.Layout {
	tuple, kept := op.Args[op.Combiner.Size():], op.Axes.Without(op.Axis)
	axes := kept.Union(edit.AxesOf(tuple...))
	if slices.ContainsFunc(tuple, func(member *ir.Op) bool { return isInRegisters(member, axes) }) {
		return l.home(axes)
	}
	for _, input := range edit.Inputs(op) {
		if input.Code != ir.SharedLoad || !input.Axes.Covers(axes) {
			continue
		}
		for _, dot := range edit.Find(l.Code.Body, ir.Dot) {
			for _, layout := range operandLayouts(dot)[:2] {
				if len(axes) == 2 && layout.Axes().Covers(axes) && threadsIn(layout) == l.Step.Threads {
					return layout.Projection(axes)
				}
			}
		}
		return l.inRuns(input.Buffer.Axes, kept).Projection(axes)
	}
	home, rows := l.home(axes), len(tuple)
	for _, axis := range kept {
		rows *= len(home.Along(axis).Offsets())
	}
	if rows > mostPartials {
		return l.inRuns(axes.Without(kept...).Union(kept), kept).Projection(axes)
	}
	return home
}

// inRuns distributes a tile so that each thread holds few rows. Where the first axis is reduced, it holds one long run of that.
func (l *layouter) inRuns(order, kept ir.Axes) ir.Layout {
	width := order[0].Tile
	if kept.Has(order[0]) {
		width = rowRun
	}
	return blocked(order, width, 1, nil, l.Step.Threads)
}

// rowRun is how many neighbouring rows make one wide read.
const rowRun = 8

// threadsIn counts the threads that hold different elements.
func threadsIn(layout ir.Layout) int {
	threads := 1
	for _, part := range layout {
		for _, d := range part.Digits {
			if d.Thread {
				threads *= d.Size
			}
		}
	}
	return threads
}

// accumulateOperands returns the layouts of an Accumulate's operands.
func (l *layouter) accumulateOperands(op *ir.Op) []ir.Layout {
	layouts, size := l.partials[op.Axis], op.Combiner.Size()
	return append(slices.Repeat([]ir.Layout{layouts.partial}, size), slices.Repeat([]ir.Layout{layouts.operand}, size)...)
}
