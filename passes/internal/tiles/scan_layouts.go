package tiles

import (
	"slices"

	"tilec/ir"
)

// Where several waves share the axis of a scan, each needs the totals of those before it. A reduction
// of the same elements gathers just those. A loop that carries its scan on has one already.

func (l *layouter) findScans(block *ir.Block) {
	for i, op := range block.Ops {
		if op.Body != nil {
			l.findScans(op.Body)
		}
		if op.Code != ir.Scan {
			continue
		}
		l.scanned = l.scanned.Union(ir.Axes{op.Axis})
		for _, other := range block.Ops[:i] {
			isAlike := other.Code == ir.Reduce && other.Combiner == op.Combiner && other.Axis == op.Axis
			if isAlike && slices.Equal(other.Args, op.Args[op.Combiner.Size():]) && other.Axes.Covers(op.Axes.Without(op.Axis)) {
				l.totals[op] = other
			}
		}
	}
}

func (l *layouter) scan(op, version *ir.Op) *ir.Op {
	for i, arg := range op.Args {
		version.Args[i] = l.in(arg, version.Layout)
	}
	if _, waves := l.splitAtWave(version.Layout.Along(op.Axis)); len(waves) > 0 {
		total := l.totals[op]
		if total == nil {
			total = op.Combiner.Reduction(op.Axis, op.Axes.Without(op.Axis), op.Args[op.Combiner.Size():])
			total.Span, l.placed[total] = op.Span, l.at(op)
		}
		version.Args = append(version.Args, l.in(total, l.own(total, nil)).Args...)
	}
	return l.at(op).Add(version)
}
