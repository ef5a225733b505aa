package choose

import (
	"cmp"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
	"tilec/passes/internal/subscript"
)

const widestAccess = 16 // bytes

func accessesIn(block *ir.Block) []*ir.Op { return edit.Find(block, ir.Load, ir.Store, ir.Atomic) }

func (s *stepper) accesses() []*ir.Op { return accessesIn(s.step.Kernel.Body) }

func accessesOf(k *ir.Kernel, arg *ir.Arg) []*ir.Op {
	return slices.DeleteFunc(accessesIn(k.Body), func(access *ir.Op) bool { return access.Arg != arg })
}

// describeTensors gives each tensor its Storage.
func (p *planner) describeTensors(k *ir.Kernel) error {
	p.readLaunches(k)
	for _, size := range k.Sizes {
		p.guard(binary(formula.Le, formula.Name(size), simt.MaxSize), k.Span, "%s is at most %d", size, simt.MaxSize)
	}
	for _, arg := range k.Args {
		if arg.IsScalar() {
			continue
		}
		arg.Storage = &ir.Storage{Address: formula.Name(abi.Address(arg.Name)), Inner: -1, Align: 1}
		for dim := range arg.Shape {
			arg.Storage.Strides = append(arg.Storage.Strides, formula.Name(abi.Stride(arg.Name, dim)))
		}
		if p.request.Layouts[arg.Name] == plan.Packed {
			describePacked(arg)
			continue
		}
		if err := p.findInner(arg); err != nil {
			return err
		}
		p.findAlignment(k, arg)
	}
	return p.placeTemporaries(k)
}

// describePacked gives the strides of whole blocks of 16 rows, and of the dimensions outside them.
func describePacked(arg *ir.Arg) {
	s, last := arg.Storage, len(arg.Shape)-1
	s.Packed, s.Inner, s.Align = true, last, widestAccess*8/arg.Type.Bits()
	roundUp := func(x *formula.Expr, unit int) *formula.Expr {
		return binary(formula.Mul, binary(formula.CeilDiv, x, unit), unit)
	}
	s.Strides[last], s.Strides[last-1] = formula.Int(1), roundUp(arg.Shape[last], 4*s.Align)
	stride := formula.Binary(formula.Mul, s.Strides[last-1], roundUp(arg.Shape[last-1], 16))
	for dim := last - 2; dim >= 0; dim-- {
		s.Strides[dim], stride = stride, formula.Binary(formula.Mul, stride, arg.Shape[dim])
	}
}

// whereUsed relaxes a condition on a stride: that of a dimension with one index is never used.
func whereUsed(arg *ir.Arg, dim int, condition *formula.Expr) *formula.Expr {
	return either(binary(formula.Le, arg.Shape[dim], 1), condition)
}

// unlessEmpty relaxes a condition on a tensor: an empty one is never touched.
func unlessEmpty(arg *ir.Arg, condition *formula.Expr) *formula.Expr {
	for _, extent := range arg.Shape {
		condition = either(condition, binary(formula.Eq, extent, 0))
	}
	return condition
}

func (p *planner) findInner(arg *ir.Arg) error {
	s, order := arg.Storage, p.declaredOrder(arg)
	unit := func(dim int) *formula.Expr {
		return unlessEmpty(arg, whereUsed(arg, dim, binary(formula.Eq, s.Strides[dim], 1)))
	}
	if arg.Type.Bits() < 8 && len(p.launches) > 0 && !p.request.Fallback { // even a dimension of one index must then be the packed one
		slices.SortStableFunc(order, func(a, b int) int {
			odd := func(dim int) int64 { return p.launches[0][abi.Stride(arg.Name, dim)] % 2 }
			return int(odd(b) - odd(a))
		})
	}
	const contiguous = "dimension %d of %s is contiguous"
	if i := slices.IndexFunc(order, func(dim int) bool { return p.holds(unit(dim)) }); i >= 0 {
		s.Inner = order[i]
	} else if arg.Type.Bits() < 8 {
		if !p.request.Fallback {
			return diag.Errorf(arg.Span, "%s holds 4-bit elements, two to a byte, so one of its dimensions needs a stride of 1", arg.Name)
		}
		s.Inner = order[0]
	}
	if s.Inner >= 0 {
		p.guard(unit(s.Inner), arg.Span, contiguous, s.Inner, arg.Name)
		s.Strides[s.Inner] = formula.Int(1)
	}
	if arg.Type.Bits() < 8 {
		p.guard(unlessEmpty(arg, stridesAligned(arg, 2)), arg.Span, "the rows of %s begin on whole bytes", arg.Name)
	}
	return nil
}

// isAligned says that a tensor's address, rows and strides are multiples of some bytes.
func isAligned(arg *ir.Arg, bytes int) *formula.Expr {
	s, elements := arg.Storage, bytes*8/arg.Type.Bits()
	rows := multipleOf(arg.Shape[s.Inner], elements)
	if isTemporary(arg) {
		return rows
	}
	return both(both(multipleOf(s.Address, bytes), rows), stridesAligned(arg, elements))
}

func stridesAligned(arg *ir.Arg, elements int) *formula.Expr {
	condition := formula.Int(1)
	for dim, stride := range arg.Storage.Strides {
		if dim != arg.Storage.Inner {
			condition = both(condition, whereUsed(arg, dim, multipleOf(stride, elements)))
		}
	}
	return condition
}

// findAlignment tries few widths, and none where it cannot help, to keep variants few.
func (p *planner) findAlignment(k *ir.Kernel, arg *ir.Arg) {
	s, analysis, accesses := arg.Storage, subscript.Analyze(k), accessesOf(k, arg)
	var widths []int
	for _, access := range accesses {
		switch c := analysis.Contiguity(access); {
		case c.Walked() == nil || s.Inner < 0:
		case c.Stride > 1: // an odd number of pairs still allows one access for each
			widths = []int{widestAccess, 8, 4, 1}
		case widths == nil:
			widths = []int{widestAccess, 4, 1}
		}
	}
	for _, bytes := range widths {
		if p.request.Schedule.Vector > 0 {
			bytes = min(bytes, p.request.Schedule.Vector)
		}
		elements := bytes * 8 / arg.Type.Bits()
		if elements <= 1 {
			return
		}
		if aligned := isAligned(arg, bytes); p.holds(aligned) {
			p.guard(aligned, arg.Span, "the address, rows and strides of %s are multiples of %d bytes", arg.Name, bytes)
			s.Align = elements
			return
		}
	}
}

// limitOffsets decides, now that tiles are known, where 32-bit offsets cannot wrap.
func (p *planner) limitOffsets(step *plan.Step) {
	outline := edit.NewOutline(step.Kernel)
	for _, arg := range step.Kernel.Args {
		accesses := accessesOf(step.Kernel, arg)
		if arg.IsScalar() || len(accesses) == 0 {
			continue
		}
		s := *arg.Storage
		s.Tiled = make([]bool, len(arg.Shape))
		reach := formula.Int(0)
		for dim, extent := range arg.Shape {
			last := len(arg.Shape) - 1
			if s.Packed && dim >= last-1 {
				extent = binary(formula.Add, extent, 16*s.Align)
			} else if span := tileSpan(outline, accesses, dim); span > 0 && (dim != s.Inner || arg.Type.Bits() >= 8) {
				s.Tiled[dim], extent = true, binary(formula.Min, extent, span)
			}
			reach = formula.Binary(formula.Add, reach, formula.Binary(formula.Mul, binary(formula.Sub, extent, 1), s.Strides[dim]))
		}
		limit := (1<<31 - 1<<16) / edit.CeilDiv(arg.Type.Bits(), 8)
		near := binary(formula.Lt, reach, limit)
		s.Wide = !p.holds(near)
		if !s.Wide {
			p.guard(near, arg.Span, "a tile of %s spans less than 2 GiB", arg.Name)
		}
		arg.Storage = &s
	}
}

// tileSpan returns how many indices of a dimension a workgroup's tile covers, or 0 if any may be.
func tileSpan(outline *edit.Outline, accesses []*ir.Op, dim int) int {
	span := 1
	for _, access := range accesses {
		switch index := access.Args[dim]; {
		case index.Code == ir.Index && outline.Decl(index.Axis).Code == ir.Grid:
			span = max(span, index.Axis.Tile)
		case slices.ContainsFunc(index.Axes, func(axis *ir.Axis) bool { return axis.Tile > 1 }):
			return 0
		}
	}
	return span
}

// alignSharedLoads finds the alignment of tensors whose elements each serve a few indices: words
// of packed weights, and the scales of small groups. There are enough of those to be worth vectors.
func (p *planner) alignSharedLoads(k *ir.Kernel) {
	const longestGroup = 64
	if len(edit.Find(k.Body, ir.ReduceSum)) == 0 {
		return
	}
	analysis := subscript.Analyze(k)
	for _, load := range edit.Find(k.Body, ir.Load) {
		arg, s, c := load.Arg, load.Arg.Storage, analysis.Contiguity(load)
		if s.Align > 1 || s.Inner < 0 || c.Stride != 1 || c.Period < 2 || c.Period > longestGroup || arg.Type.Bits() < 8 {
			continue
		}
		widths := []int{widestAccess, leastCopyBytes}
		if !p.target.TMA { // only a window of scales takes them together, a word at a time
			if arg.Type != elem.F8E8M0 || !p.target.KeepsOrder {
				continue
			}
			widths = widths[1:]
		}
		for _, bytes := range widths {
			elements := bytes * 8 / arg.Type.Bits()
			aligned := isAligned(arg, bytes)
			// A row of scales is often of odd length, so an object that is built for any size does not count on theirs.
			isWord := arg.Type.IsInt() && c.Period < arg.Type.Bits()
			if elements > 1 && bytes <= cmp.Or(p.request.Schedule.Vector, bytes) && (isWord && p.holds(aligned) || p.knows(aligned)) {
				p.guard(aligned, arg.Span, "the address, rows and strides of %s are multiples of %d bytes", arg.Name, bytes)
				s.Align = elements
				break
			}
		}
	}
}
