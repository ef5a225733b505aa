// Package choose decides all that a schedule leaves open: what to assume of the tensors, which
// sums are matrix products, the instructions, the tiles and how operands reach them. It works on a
// copy of the kernel, records its decisions there, and returns a plan.Plan.
//
// Every kernel goes through the same four stages.
//
//  1. Forms. A kernel is planned as it is written, and again with its groups of axes joined
//     (groups.go); the lower estimate wins. If no block fits its products, it is planned without them.
//  2. Candidates. Each launch is a step, and a split loop leaves a kernel for the next (split.go). A step
//     with matrix products tries every combination of tiles, warps and scheduler (product_search.go).
//     One without walks downhill over its tiles, threads and split (stream_search.go).
//  3. Estimate. A cost model gives each candidate its cycles (package cost, stream_cost.go), and
//     the lowest is written into the kernel.
//  4. Trial. The passes compile the choice, since only they know all the shared memory that it takes.
//     If that is too much, the chooser starts again with what it has learnt (trial.go).
package choose

import (
	"cmp"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes/internal/contract"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/normalize"
	"tilec/passes/internal/plan"
	"tilec/passes/internal/subscript"
)

// planner holds what all steps share.
type planner struct {
	result      *plan.Plan
	target      *target.Target
	request     plan.Request
	launches    []map[string]int64
	scope       *scope
	entry       *pinnedEntry // of the menu, if there is one
	cycles      float64      // the estimate of a step with products, by the classes of its sizes
	sizes       sizeReading
	form        form
	hasProducts bool
	hasGroups   bool
	windows     map[*ir.Op]*window // by load
	rowCluster  cluster            // that holds a row, if its axis is set
	// exploring widens the search to tiles that suit only these very sizes, and keeps its ranking.
	exploring    bool
	alternatives []ir.Schedule
	expected     []overflow // for each step, with minus the bytes that the search counted; a trial adds those really taken
	overflows    []overflow // of the plans that were tried before
}

// form is one way to read a kernel.
type form uint8

const (
	asWritten       form = iota
	withGroups           // the axes that a product treats alike are joined
	withoutProducts      // all sums run on the vector units
)

// joinedAllowance makes up for the estimate of operands that threads copy, as they do joined axes: on an H100 it is a fifth too long.
const joinedAllowance = 1.2

// planVariant plans a kernel as it is written and, if that differs, with its groups of axes joined.
func planVariant(source *ir.Kernel, r plan.Request, exploring bool, overflows []overflow) (*planner, error) {
	var scopes formScopes
	p, err := planForms(source, r, exploring, overflows, &scopes)
	p.result.Menu.Scope = p.wholeScope(scopes)
	return p, err
}

func planForms(source *ir.Kernel, r plan.Request, exploring bool, overflows []overflow, scopes *formScopes) (*planner, error) {
	newPlanner := func(f form) *planner {
		return &planner{
			scope: scopes.add(), sizes: sizeReading{exact: exploring || isGrouped(r)},
			result: &plan.Plan{Target: r.Target, Grouped: r.Grouped, DeviceTable: r.DeviceTable},
			target: r.Target, request: r, exploring: exploring, overflows: overflows, form: f,
		}
	}
	if len(overflows) >= mostProductTrials && leavesProductsOpen(r.Schedule) {
		p := newPlanner(withoutProducts)
		p.overflows = overflows[mostProductTrials:]
		p.scope.require(never) // the trials that gave up the products may have depended on anything
		return p, p.plan(source)
	}
	best := newPlanner(asWritten)
	err := best.plan(source)
	if best.hasGroups {
		joined := newPlanner(withGroups)
		joinedErr := joined.plan(source)
		if joinedErr == nil && (err != nil || joined.classCycles() <= joinedAllowance*best.classCycles()) {
			return joined, nil
		}
		if err != nil && !best.hasProducts && joined.hasProducts { // the schedule was meant for those
			best, err = joined, joinedErr
		}
	}
	if err != nil && best.hasProducts && leavesProductsOpen(r.Schedule) {
		plain := newPlanner(withoutProducts)
		return plain, plain.plan(source)
	}
	return best, err
}

// classCycles is the estimate by which forms are compared. It reads no size exactly.
func (p *planner) classCycles() float64 { return cmp.Or(p.cycles, p.result.Steps[0].Cycles) }

// leavesProductsOpen reports whether a schedule has no key whose mistake should be reported rather than worked around.
func leavesProductsOpen(s ir.Schedule) bool {
	return s.Block == nil && s.Warps == nil && s.MMA == nil && s.Cluster == nil && s.Buffers == 0 && s.Scheduler != ir.Specialized && s.Combine == "" && s.Resident == 0
}

func (p *planner) plan(source *ir.Kernel) error {
	kernels, err := p.settleRows(edit.Kernel(source))
	var workspace *formula.Expr
	for i := 0; i < len(kernels) && err == nil; i++ {
		p.result.Workspace = nil // each has all the temporaries, and places them alike
		err = p.planKernel(kernels[i])
		workspace = plan.LargerWorkspace(workspace, p.result.Workspace)
	}
	p.result.Workspace = workspace
	return err
}

func (p *planner) planKernel(k *ir.Kernel) error {
	firstStep := len(p.result.Steps)
	normalize.Kernel(k)
	if err := p.checkRequest(k); err != nil {
		return err
	}
	if !p.target.FlushesOperands && p.form != withoutProducts {
		contract.FoldExponents(k)
	}
	if err := p.describeTensors(k); err != nil {
		return err
	}
	p.alignSharedLoads(k)
	p.knowDivisors(k)
	groups := p.findGroups(k)
	p.hasGroups = len(groups) > 0
	if p.form == withGroups {
		p.dropUnitAxes(k, groups)
		p.windows = findWindows(k, groups)
		p.joinGroups(k, groups)
	}
	// A split leaves a kernel for the next step, which may split a later loop in turn.
	for wanted := p.request.Schedule; k != nil; wanted = (ir.Schedule{}) {
		unplanned, twins := edit.Kernel(k), map[*ir.Axis]*ir.Axis{}
		copied := edit.NewOutline(unplanned).Axes
		for i, axis := range edit.NewOutline(k).Axes {
			twins[axis] = copied[i]
		}
		step, err := p.planStep(k, wanted, len(p.result.Steps) == 0)
		if err != nil {
			return err
		}
		if step.Schedule.Combine != ir.ByLaunch {
			break
		}
		k = p.split(step, unplanned, twins)
	}
	for _, step := range p.result.Steps[firstStep:] {
		p.launchRowCluster(step)
		p.limitOffsets(step)
	}
	return nil
}

// stepper plans one step. It answers questions about its kernel's axes and subscripts through the Analysis.
type stepper struct {
	planner *planner
	step    *plan.Step
	*subscript.Analysis
	target   *target.Target
	wanted   ir.Schedule // what was asked for; step.Schedule is what was chosen
	maySplit bool
	oneOrder bool    // all its variants must add each sum up in the same order
	claimed  ir.Axes // the axes of matrix products
}

func (p *planner) newStepper(step *plan.Step, wanted ir.Schedule) *stepper {
	return &stepper{planner: p, step: step, Analysis: subscript.Analyze(step.Kernel), target: p.target, wanted: wanted}
}

func (p *planner) planStep(k *ir.Kernel, wanted ir.Schedule, maySplit bool) (*plan.Step, error) {
	step := &plan.Step{Kernel: k, Schedule: wanted, ClusterSize: 1, Windows: map[string][]abi.Pixels{}}
	p.expected = append(p.expected, overflow{step: len(p.result.Steps)})
	p.result.Steps = append(p.result.Steps, step)
	s := p.newStepper(step, wanted)
	s.maySplit = maySplit
	var found contract.Products
	if p.form != withoutProducts {
		found = contract.Find(k)
	} else {
		s.planner.warn(diag.Warningf(k.Span, "no block fits the products of %s, so its sums run on the vector units", k.Name).
			Helpf("use shorter steps and whole axes, or fewer axes in each value"))
	}
	dots := edit.Find(k.Body, ir.Dot)
	s.Analysis, s.claimed = subscript.Analyze(k), found.Axes
	for _, warning := range found.Warnings {
		s.planner.warn(warning)
	}
	p.hasProducts = p.hasProducts || len(dots) > 0
	p.sizes.hasWeights = multipliesByWeights(dots)
	if wanted.BatchInvariant {
		s.keepBatchInvariant(dots)
	}
	if len(dots) == 0 {
		s.mergeAxes()
	}
	if err := s.checkKeys(dots); err != nil {
		return nil, err
	}
	choose := s.chooseStreaming
	if len(dots) > 0 {
		choose = func() error { return s.chooseProducts(dots) }
	}
	for _, stage := range []func() error{choose, s.checkTileSizes, s.completeSchedule, s.keepPromises} {
		if err := stage(); err != nil {
			return nil, err
		}
	}
	s.remarkOnHalfBytes()
	return step, nil
}

// at returns where a key was written, else the schedule's place, else the kernel's.
func (s *stepper) at(keys ...string) diag.Span {
	for _, key := range append(slices.Clip(keys), "") {
		if span, ok := s.wanted.Spans[key]; ok {
			return span
		}
	}
	return s.step.Kernel.Span
}

func (p *planner) warn(warning *diag.Diagnostic) {
	if !slices.ContainsFunc(p.result.Warnings, func(other *diag.Diagnostic) bool { return other.Message == warning.Message }) {
		p.result.Warnings = append(p.result.Warnings, warning)
	}
}

// ceilPower returns the least power of base that is at least x.
func ceilPower(base, x int) int {
	power := 1
	for power < x {
		power *= base
	}
	return power
}

func choice(yes bool) ir.Choice {
	if yes {
		return ir.Yes
	}
	return ir.No
}
