package tiles

import (
	"slices"

	"tilec/ir"
)

// wgmma leaves each of four lanes with two neighbours in a row. Stored as 16-bit values, all four fill only half a sector.
// So the lanes trade registers first, and each then stores 16 bytes.
const (
	regroupedLanes = 4
	regroupedRun   = 8
)

// regrouped returns the layout in which to make such a store, or nil if it is another kind.
func (l *layouter) regrouped(write *ir.Op) ir.Layout {
	axis, value := write.Contiguity.Dense(), write.Args[len(write.Args)-2]
	byWgmma := slices.ContainsFunc(l.anchors, func(a anchor) bool { return a.byWgmma && a.layout.Axes().Covers(write.Axes) })
	if write.Code != ir.Write || !byWgmma || write.Arg.Type.Bits() != 16 || write.Arg.Storage.Align < regroupedRun || !value.Axes.Has(axis) {
		return nil
	}
	piece, beyond := write.Layout.Along(axis).Cut(regroupedLanes * regroupedRun)
	const pair = regroupedRun / regroupedLanes
	if !slices.Equal(piece.Canonical(), ir.Digits{{Size: pair, Weight: 1}, ir.Lanes(1, regroupedLanes, pair), {Size: regroupedLanes, Weight: regroupedRun}}) ||
		len(write.Layout.Along(axis).Offsets())%regroupedRun != 0 {
		return nil
	}
	wide := slices.Clone(write.Layout)
	wide[slices.Index(write.Axes, axis)].Digits = append(ir.Digits{{Size: regroupedRun, Weight: 1}, ir.Lanes(1, regroupedLanes, regroupedRun)}, beyond...)
	return wide.Projection(write.Axes)
}

func (l *layouter) writeRegrouped(write *ir.Op, wide ir.Layout) {
	for i, arg := range write.Args {
		if i != len(write.Args)-2 {
			write.Args[i] = l.in(arg, wide)
			continue
		}
		write.Args[i] = l.at(write).Add(&ir.Op{
			Code: ir.Regroup, Type: arg.Type, Axis: write.Contiguity.Dense(), Axes: arg.Axes, Layout: wide.Projection(arg.Axes),
			Args: []*ir.Op{l.in(arg, write.Layout)},
		})
	}
	write.Layout, l.versions[write] = wide, []*ir.Op{write}
	l.at(write).Add(write)
}
