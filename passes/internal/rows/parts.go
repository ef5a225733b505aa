package rows

import (
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// A row that is too long for one workgroup's registers can be cut into parts that are not. The parts become a
// grid axis, and each reduction or scan joins the parts' totals in their order:
//
//	axis n in N                        grid part in 8
//	let total = sum[n](x[m, n])   ⇒    axis n in part * 16384 .. N max 16384
//	                                   let own = sum[n](x[m, n])
//	                                   let total = own of part 0 + … + own of part 7
//
// The totals travel within a cluster of workgroups, or else through the workspace to a second launch.

// CanCut reports whether a row's parts need nothing of each other but the totals of its reductions and scans.
func CanCut(k *ir.Kernel, axis *ir.Axis) bool {
	outline, s := edit.NewOutline(k), &scheduler{kernel: k, axis: axis}
	decl := outline.Decl(axis)
	if !outline.IsStatic() || len(outline.Axes) != len(outline.Grid)+1 || !edit.Is(decl.Args[0], 0) || outline.Extent(axis) == nil ||
		len(edit.Find(k.Body, ir.Declare, ir.Atomic)) > 0 {
		return false
	}
	for _, op := range within(outline.Grid[0]) {
		if combines(op) && op.Axis != axis {
			return false
		}
	}
	accesses := edit.Find(k.Body, ir.Load, ir.Store)
	return !slices.ContainsFunc(edit.Find(k.Body, ir.Store), func(store *ir.Op) bool {
		return slices.ContainsFunc(accesses, func(other *ir.Op) bool { return other != store && s.collide(store, other) })
	})
}

func combines(op *ir.Op) bool { return op.Code.IsReduction() || op.Code == ir.Scan }

// IsReadTwice reports whether walking an axis would take more than one pass.
func IsReadTwice(k *ir.Kernel, axis *ir.Axis) bool {
	return slices.ContainsFunc(within(k.Grids()[0]), func(op *ir.Op) bool {
		return op.Axes.Has(axis) && slices.ContainsFunc(edit.Inputs(op), func(input *ir.Op) bool { return input.Code.IsReduction() })
	})
}

// OnlyScans reports whether a kernel has scans, none of which feeds another, and no reduction.
func OnlyScans(k *ir.Kernel) bool {
	scans := edit.Find(k.Body, ir.Scan)
	return len(scans) > 0 && !slices.ContainsFunc(within(k.Grids()[0]), func(op *ir.Op) bool {
		return combines(op) && (op.Code != ir.Scan || slices.ContainsFunc(edit.Inputs(op), func(input *ir.Op) bool { return input != op && combines(input) }))
	})
}

// cutter rewrites the work of one part.
type cutter struct {
	axis, part *ir.Axis
	tuples     map[*ir.Op][]*ir.Op // what stands for all the results of a reduction or a scan, by the first
}

// cut gives a kernel a grid axis that numbers parts of a length, and hands each reduction and scan to replace.
func cut(k *ir.Kernel, axis *ir.Axis, length int, count func(b *edit.Builder, end *ir.Op) *ir.Op, replace func(*cutter, *edit.Builder, *ir.Op) []*ir.Op) *ir.Axis {
	outline := edit.NewOutline(k)
	work, decl := outline.Work(), outline.Decl(axis)
	c := &cutter{axis: axis, part: &ir.Axis{Name: axis.Name, Span: axis.Span, Fixed: 1}, tuples: map[*ir.Op][]*ir.Op{}}
	axis.Fixed = length

	outer := &edit.Builder{Span: decl.Span}
	end := edit.Copies{}.Slice(outer, decl.Args[1], func(*ir.Op) bool { return true })
	grid := outer.Op(ir.Grid, elem.None, outer.Int(0), count(outer, end))
	grid.Axis, grid.Body, work.Ops = c.part, &ir.Block{Ops: work.Ops}, outer.Ops
	edit.Rewrite(grid.Body, func(b *edit.Builder, op *ir.Op) *ir.Op {
		switch {
		case op == decl:
			op.Args[0] = b.With(ir.Mul, b.Indices(c.part), length)
		case combines(op):
			tuple := replace(c, b, op)
			c.tuples[tuple[0]] = tuple
			return tuple[0]
		case op.Code == ir.Result && c.tuples[op.Args[0]] != nil:
			return c.tuples[op.Args[0]][op.Bits]
		case edit.AxesOf(op.Args...).Has(c.part):
			op.Axes = op.Axes.Union(ir.Axes{c.part})
		}
		return b.Add(op)
	})
	edit.DCE(k.Body)
	return c.part
}

// ownTotal appends what a reduction or a scan makes of this part alone.
func (c *cutter) ownTotal(b *edit.Builder, op *ir.Op) []*ir.Op {
	combiner := op.CombinedBy()
	tuple := op.Args[len(op.Args)-combiner.Size():]
	axes := edit.AxesOf(tuple...).Union(ir.Axes{c.part}).Without(c.axis)
	return b.Results(combiner.Reduction(c.axis, axes, tuple))
}

// scanAfter appends a scan that begins with the total of the earlier parts.
func (c *cutter) scanAfter(b *edit.Builder, scan *ir.Op, earlier []*ir.Op) []*ir.Op {
	size := scan.Combiner.Size()
	scan.Args = slices.Concat(b.Join(scan.Combiner, scan.Args[:size], earlier), scan.Args[size:])
	scan.Axes = scan.Axes.Union(edit.AxesOf(scan.Args...))
	return b.Results(scan)
}

// HoldInCluster cuts an axis into a part for each workgroup of a cluster, and returns the grid axis of those.
// A cluster takes one row, so that the totals are scalars.
func HoldInCluster(k *ir.Kernel, axis *ir.Axis, size, length int) *ir.Axis {
	for _, grid := range edit.Find(k.Body, ir.Grid) {
		grid.Axis.Fixed = 1
	}
	count := func(b *edit.Builder, _ *ir.Op) *ir.Op { return b.Int(size) }
	return cut(k, axis, length, count, func(c *cutter, b *edit.Builder, op *ir.Op) []*ir.Op {
		combiner, own := op.CombinedBy(), c.ownTotal(b, op)
		var sent []*ir.Op
		for _, member := range own {
			if member.Type == elem.Bool {
				member = b.Convert(member, elem.I32)
			}
			sent = append(sent, b.Op(ir.PeerSend, member.Type, member))
		}
		total := b.Identities(combiner)
		for part := range size {
			share := make([]*ir.Op, len(own))
			for i, send := range sent {
				received := b.Add(&ir.Op{Code: ir.PeerReceive, Type: send.Type, Axes: send.Axes.Without(c.part), Bits: uint64(part), Args: []*ir.Op{send}})
				share[i] = b.Convert(received, own[i].Type)
			}
			joined := b.Join(combiner, total, share)
			if op.Code == ir.Scan {
				joined = b.SelectEach(b.Less(b.Int(part), b.Indices(c.part)), joined, total)
			}
			total = joined
		}
		if op.Code == ir.Scan {
			return c.scanAfter(b, op, total)
		}
		return total
	})
}

// SpreadScans returns two kernels that work on parts of a length, of which there are at most so many. The first
// leaves each part's totals in the workspace, and the second scans each part from those of the earlier ones.
func SpreadScans(k *ir.Kernel, axis *ir.Axis, length, most int) []*ir.Kernel {
	outline := edit.NewOutline(k)
	var shape []*formula.Expr
	for _, grid := range outline.Grid {
		shape = append(shape, outline.Extent(grid.Axis))
	}
	shape = append(shape, formula.Binary(formula.CeilDiv, outline.Extent(axis), formula.Int(length)))
	access := func(b *edit.Builder, code ir.Code, totals *ir.Arg, part *ir.Axis, value ...*ir.Op) *ir.Op {
		var subscripts []*ir.Op
		for _, grid := range outline.Grid {
			subscripts = append(subscripts, b.Math(ir.Sub, b.Indices(grid.Axis), grid.Args[0]))
		}
		op := b.Op(code, elem.None, slices.Concat(subscripts, []*ir.Op{b.Indices(part)}, value)...)
		op.Arg = totals
		return op
	}
	firstTotal := len(k.Temporaries)
	count := func(b *edit.Builder, end *ir.Op) *ir.Op { return b.With(ir.CeilDiv, end, length) }
	cut(k, axis, length, count, func(c *cutter, b *edit.Builder, scan *ir.Op) []*ir.Op {
		earlier := &ir.Axis{Name: "earlier", Span: axis.Span, Fixed: most}
		b.Add(&ir.Op{Code: ir.Whole, Axis: earlier, Args: []*ir.Op{b.Int(0), b.Indices(c.part)}})
		var shares []*ir.Op
		for _, member := range c.ownTotal(b, scan) {
			totals := &ir.Arg{Name: temporaryName(k), Span: scan.Span, Type: member.Type, Access: ir.InOut, Shape: shape}
			k.Temporaries = append(k.Temporaries, totals)
			access(b, ir.Store, totals, c.part, member)
			share := access(b, ir.Load, totals, earlier)
			share.Type, shares = member.Type, append(shares, share)
		}
		axes := edit.AxesOf(shares...).Without(earlier).Union(ir.Axes{c.part})
		return c.scanAfter(b, scan, b.Results(scan.Combiner.Reduction(earlier, axes, shares)))
	})

	// The grid now does both jobs. Each kernel keeps the stores of one.
	var kernels []*ir.Kernel
	for _, isFirst := range []bool{true, false} {
		one := edit.Kernel(k)
		edit.Filter(one.Body, func(op *ir.Op) bool {
			isUnused := isFirst && op.Code == ir.Whole && op.Args[1].Code == ir.Index
			return !isUnused && (op.Code != ir.Store || slices.Contains(one.Temporaries[firstTotal:], op.Arg) == isFirst)
		})
		kernels = append(kernels, edit.EachGrid(one)...)
	}
	return kernels
}
