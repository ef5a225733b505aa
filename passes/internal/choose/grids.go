package choose

import (
	"cmp"
	"maps"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/internal/menu"
	"tilec/ir"
	"tilec/passes/internal/contract"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// Each grid of a kernel is planned as if it were alone, and the plans are put end to end.

// Variant plans the variant with the lowest estimate among those that fit.
func Variant(source *ir.Kernel, r plan.Request, allocate Allocator) (*plan.Plan, error) {
	if len(source.Grids()) == 1 {
		return planGrid(source, r, allocate)
	}
	whole := &plan.Plan{Target: r.Target, Grouped: r.Grouped, DeviceTable: r.DeviceTable}
	longest := -1.0
	for _, g := range gridsOf(source, r) {
		part, err := planGrid(g.kernel, g.request, allocate)
		if err != nil {
			return nil, err
		}
		if cycles := part.Steps[0].Cycles; g.isGoverned && cycles > longest {
			whole.Main, longest = len(whole.Steps), cycles
		}
		appendPlan(whole, part)
	}
	return whole, nil
}

func appendPlan(whole, part *plan.Plan) {
	whole.GridSteps, whole.Steps = append(whole.GridSteps, len(whole.Steps)), append(whole.Steps, part.Steps...)
	whole.Warnings, whole.Remarks = append(whole.Warnings, part.Warnings...), append(whole.Remarks, part.Remarks...)
	for _, guard := range part.Guards {
		if !slices.ContainsFunc(whole.Guards, func(g abi.Guard) bool { return g.Holds.Equal(guard.Holds) }) {
			whole.Guards = append(whole.Guards, guard)
		}
	}
	whole.Workspace = plan.LargerWorkspace(whole.Workspace, part.Workspace)
	for _, condition := range slices.Concat(part.Menu.Scope, makesPick(part.Menu)) {
		if !slices.ContainsFunc(whole.Menu.Scope, condition.Equal) {
			whole.Menu.Scope = append(whole.Menu.Scope, condition)
		}
	}
}

// makesPick lists the conditions under which a launch picks the planned variant from a menu.
func makesPick(m menu.Menu) (conditions []*formula.Expr) {
	for i, cost := range m.Costs {
		if i < m.Pick {
			conditions = append(conditions, formula.Binary(formula.Lt, m.Costs[m.Pick], cost))
		} else if i > m.Pick {
			conditions = append(conditions, formula.Binary(formula.Le, m.Costs[m.Pick], cost))
		}
	}
	return conditions
}

// gridRequest is what one grid is planned with.
type gridRequest struct {
	kernel     *ir.Kernel
	request    plan.Request
	isGoverned bool // by the schedule
}

// gridsOf shares a schedule out. It governs the grids that have the most of the axes that it names, and any
// other grid that has one of those axes to itself. Keys for products pass over the grids that have none.
func gridsOf(source *ir.Kernel, r plan.Request) (grids []gridRequest) {
	wanted := r.Schedule
	named := maps.Collect(maps.All(wanted.Block))
	for _, key := range []map[string]int{wanted.Warps, wanted.Split, wanted.Cluster} {
		maps.Insert(named, maps.All(key))
	}
	kernels := edit.EachGrid(source)
	own, multiplies, most := make([][]string, len(kernels)), make([]bool, len(kernels)), 0
	axes, isOpen := make([]ir.Axes, len(kernels)), map[string]bool{}
	for i, k := range kernels {
		axes[i] = edit.NewOutline(k).Axes
		for _, axis := range axes[i] {
			isOpen[axis.Name] = isOpen[axis.Name] || axis.Fixed == 0
		}
	}
	for i, k := range kernels {
		for _, axis := range axes[i] {
			block := wanted.Block[axis.Name]
			meansAnother := axis.Fixed != 0 && block != 0 && block != axis.Fixed && isOpen[axis.Name]
			if _, isNamed := named[axis.Name]; isNamed && !meansAnother && !slices.Contains(own[i], axis.Name) {
				own[i] = append(own[i], axis.Name)
			}
		}
		multiplies[i], most = len(contract.Find(edit.Kernel(k)).Axes) > 0, max(most, len(own[i]))
	}
	var covered []string
	for i := range kernels {
		if len(own[i]) == most {
			covered = append(covered, own[i]...)
		}
	}
	for i, k := range kernels {
		g := gridRequest{kernel: k, request: r}
		hasOwnAxis := slices.ContainsFunc(own[i], func(name string) bool { return !slices.Contains(covered, name) })
		passesOver := isForProducts(wanted) && !multiplies[i] && slices.Contains(multiplies, true)
		g.isGoverned = (len(own[i]) == most || hasOwnAxis) && !passesOver
		g.request.Entry, g.request.Schedule = 0, forEveryGrid(wanted)
		if g.isGoverned {
			g.request.Schedule = restricted(wanted, own[i])
		}
		grids = append(grids, g)
	}
	return grids
}

func isForProducts(s ir.Schedule) bool {
	return s.MMA != nil || s.Scheduler == ir.Specialized || s.Cluster != nil || s.Tail != "" || s.HotLoop != ir.Auto
}

// forEveryGrid keeps the keys that say how the whole kernel rounds and reads memory.
func forEveryGrid(s ir.Schedule) ir.Schedule {
	return ir.Schedule{
		Name: s.Name, Spans: s.Spans, Preshuffle: s.Preshuffle, Vector: s.Vector, FastSums: s.FastSums, TF32: s.TF32, BatchInvariant: s.BatchInvariant,
	}
}

// restricted drops what a schedule says of other axes than those named.
func restricted(s ir.Schedule, names []string) ir.Schedule {
	for _, key := range []*map[string]int{&s.Block, &s.Warps, &s.Split, &s.Cluster} {
		*key = maps.Clone(*key)
		maps.DeleteFunc(*key, func(name string, _ int) bool { return !slices.Contains(names, name) })
		if len(*key) == 0 {
			*key = nil
		}
	}
	return s
}

// mainGrid returns the governed grid that is estimated to take longest, which is the one to tune.
func mainGrid(source *ir.Kernel, r plan.Request) (*ir.Kernel, plan.Request) {
	cycles := func(g gridRequest) float64 {
		if p, err := planVariant(g.kernel, g.request, false, nil); err == nil && g.isGoverned {
			return p.result.Steps[0].Cycles
		}
		return -1
	}
	main := slices.MaxFunc(gridsOf(source, r), func(a, b gridRequest) int { return cmp.Compare(cycles(a), cycles(b)) })
	return main.kernel, main.request
}
