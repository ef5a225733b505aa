package choose

import (
	"slices"
	"strconv"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// whyNotSplit says why the loop over the one given axis cannot be shared among workgroups.
// Without products there may be several of one name, and the first is meant.
func (s *stepper) whyNotSplit(axes ir.Axes) string {
	ambiguous := len(axes) > 1 && len(s.claimed) > 0
	if len(axes) == 0 || ambiguous || s.Decl(axes[0]).Code != ir.For || axes[0].Fixed != 0 {
		return "it is not the axis of one plain for loop"
	}
	loop, work := s.Decl(axes[0]), s.Work()
	at := slices.Index(work.Ops, loop)
	switch {
	case at < 0:
		return "its loop lies inside another"
	case edit.CarriesScan(loop):
		return "its loop carries a scan from tile to tile"
	case !s.IsStatic() || s.planner.request.DeviceTable:
		return "the host cannot size its workspace, since the grid is known only on the device"
	case len(s.claimed) == 0 && s.onlyStores(loop):
	case hasStores(work.Ops[:at+1]):
		return "the kernel stores before the loop ends"
	}
	for _, update := range edit.Accumulations(loop) {
		v := update.Vars[0] // the others have the same axes
		for _, axis := range s.partialAxes(v) {
			if !v.Axes.Has(axis) {
				return v.Name + " lacks the grid axis " + axis.Name
			}
			if s.Extent(axis) == nil || !edit.Is(s.Decl(axis).Args[0], 0) {
				return "the range of " + axis.Name + " does not begin at 0, or depends on data"
			}
		}
	}
	return ""
}

// onlyStores reports whether a plain loop has all the kernel's stores and carries nothing out, so that
// its shares need no joining. Each share repeats what precedes the loop, which must not read what they write.
func (s *stepper) onlyStores(loop *ir.Op) bool {
	inside := accessesIn(loop.Body)
	return len(edit.Accumulations(loop)) == 0 && !slices.ContainsFunc(s.accesses(), func(access *ir.Op) bool {
		return access.Arg.Access != ir.In && (!slices.Contains(inside, access) || access.Code == ir.Store && !access.Axes.Has(loop.Axis))
	})
}

// partialAxes are those of the workspace that holds a variable's shares.
func (s *stepper) partialAxes(v *ir.Var) ir.Axes {
	return slices.DeleteFunc(slices.Clone(s.Axes), func(axis *ir.Axis) bool { return s.Decl(axis).Code != ir.Grid && !v.Axes.Has(axis) })
}

// split makes the first step store each share of its loop, and returns the kernel that
// joins the shares in order and does the rest. So the bits never depend on timing. It returns nil if
// nothing is left to do.
func (p *planner) split(first *plan.Step, second *ir.Kernel, twins map[*ir.Axis]*ir.Axis) *ir.Kernel {
	one := p.newStepper(first, ir.Schedule{})
	two := p.newStepper(&plan.Step{Kernel: second}, first.Schedule)
	if len(edit.Find(first.Kernel.Body, ir.Dot)) == 0 {
		two.mergeAxes() // as the first step did
	}
	loop := one.Decl(first.Split)
	twin, isLast := two.Decl(twins[first.Split]), one.onlyStores(loop)
	first.Part = &ir.Axis{Name: "part", Span: loop.Span, Fixed: 1, Tile: 1}
	before, after, join := &edit.Builder{Span: loop.Span}, &edit.Builder{Span: loop.Span}, &edit.Builder{Span: loop.Span}
	for i, update := range edit.Accumulations(loop) {
		twinVars := edit.Accumulations(twin)[i].Vars
		before.SetEach(update.Vars, before.Neutrals(update.Combiner))
		var stored []*ir.Arg
		for _, v := range update.Vars {
			shares := p.addWorkspace(v, first.Ways, one)
			value := after.Get(v)
			at := append([]*ir.Op{after.Indices(first.Part)}, indices(after, one.partialAxes(v))...)
			after.Op(ir.Store, elem.None, append(at, value)...).Arg = shares
			first.Kernel.Args = append(first.Kernel.Args, shares)
			input := *shares
			input.Access = ir.In
			stored = append(stored, &input)
		}
		second.Args = append(second.Args, stored...)

		total := join.GetEach(twinVars)
		for part := range first.Ways {
			share := make([]*ir.Op, len(stored))
			for member, arg := range stored {
				at := append([]*ir.Op{join.Int(part)}, indices(join, two.partialAxes(twinVars[member]))...)
				share[member] = join.Op(ir.Load, arg.Type, at...)
				share[member].Arg = arg
			}
			total = join.Join(update.Combiner, total, share)
		}
		join.SetEach(twinVars, total)
	}
	work, at := one.Work(), slices.Index(one.Work().Ops, loop)
	work.Ops = slices.Concat(work.Ops[:at], before.Ops, []*ir.Op{loop}, after.Ops)
	outer := &edit.Builder{Span: loop.Span}
	grid := outer.Op(ir.Grid, elem.None, outer.Int(0), outer.Int(first.Ways))
	grid.Axis, grid.Body, first.Kernel.Body = first.Part, first.Kernel.Body, &ir.Block{Ops: outer.Ops}
	edit.DCE(first.Kernel.Body)
	if isLast {
		return nil
	}

	work, at = two.Work(), slices.Index(two.Work().Ops, twin)
	work.Ops = slices.Replace(work.Ops, at, at+1, join.Ops...)
	edit.CSE(second.Body)
	edit.DCE(second.Body)
	return second
}

func indices(b *edit.Builder, axes ir.Axes) (list []*ir.Op) {
	for _, axis := range axes {
		list = append(list, b.Indices(axis))
	}
	return list
}

// addWorkspace adds a packed tensor for a variable's shares to the workspace.
func (p *planner) addWorkspace(v *ir.Var, ways int, s *stepper) *ir.Arg {
	arg := &ir.Arg{Name: v.Name + ".parts", Span: s.step.Kernel.Span, Type: v.Type, Access: ir.Out, Shape: []*formula.Expr{formula.Int(ways)}}
	if len(p.result.Steps) > 1 { // an earlier loop may have carried the same variable
		arg.Name += strconv.Itoa(len(p.result.Steps))
	}
	for slices.ContainsFunc(s.step.Kernel.Args, func(other *ir.Arg) bool { return other.Name == arg.Name }) {
		arg.Name += ".more" // the compiler's own variables may share a name
	}
	axes := s.partialAxes(v)
	for _, axis := range axes {
		arg.Shape = append(arg.Shape, edit.Formula(s.Decl(axis).Args[1]))
	}
	p.placeInWorkspace(arg)
	last := len(arg.Shape) - 1
	wide, isTiled := widestAccess*8/v.Type.Bits(), edit.IsTiled(axes[len(axes)-1])
	if multiple := multipleOf(arg.Shape[last], wide); isTiled && p.holds(multiple) {
		p.guard(multiple, arg.Span, "%s is a multiple of %d", arg.Shape[last], wide)
		arg.Storage.Align = wide
	}
	return arg
}
