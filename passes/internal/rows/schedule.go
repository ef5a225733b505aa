package rows

import (
	"cmp"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// The scheduler sorts the operations after an axis's declaration into three kinds.
//
//	lazy     a value or a variable along the axis, or a loop that only changes such variables
//	sink     a reduction over the axis, a store along it, or a loop with stores whose range varies along it
//	other    it keeps its place; in a loop of this kind the same is done again
//
// Sinks wait, and become a pass when something needs their result or their memory. It changes nothing
// in the kernel, so after a spill it simply starts again.

// item is an operation that stays, or a pass with the operations that it copies, in their order.
type item struct {
	op   *ir.Op
	pass []*ir.Op
}

type scheduler struct {
	kernel *ir.Kernel
	axis   *ir.Axis
	decl   *ir.Op
	root   *ir.Block
	items  map[*ir.Block][]item

	spilled map[*ir.Op]bool // the values whose only user is a store to the workspace
	order   map[*ir.Op]int
	lazy    map[*ir.Op]bool
	stale   map[*ir.Op]bool      // lazy, but it loads from a tensor that has been written since
	changes map[*ir.Var][]*ir.Op // the lazy operations that declare and set a variable
	homes   map[*ir.Var]*ir.Block

	block              *ir.Block
	reductions, stores []*ir.Op        // the sinks that wait
	waiting            []*ir.Op        // others, which only compute from the reductions that wait
	unfinished         map[*ir.Op]bool // both those
	problem            *problem
}

func newScheduler(k *ir.Kernel, axis *ir.Axis, spilled map[*ir.Op]bool) *scheduler {
	decl := edit.NewOutline(k).Decl(axis)
	s := &scheduler{
		kernel: k, spilled: spilled, axis: axis, decl: decl, root: blockOf(k, decl), items: map[*ir.Block][]item{}, order: map[*ir.Op]int{}, lazy: map[*ir.Op]bool{},
		stale: map[*ir.Op]bool{}, changes: map[*ir.Var][]*ir.Op{}, homes: map[*ir.Var]*ir.Block{}, unfinished: map[*ir.Op]bool{},
	}
	k.Body.Walk(func(op *ir.Op) { s.order[op] = len(s.order) })
	return s
}

// run returns the first thing that stands in the way, or nil.
func (s *scheduler) run() *problem {
	s.schedule(s.root)
	return s.problem
}

func (s *scheduler) note(p problem) { s.problem = cmp.Or(s.problem, &p) }

func (s *scheduler) schedule(block *ir.Block) {
	outer := s.block
	s.block, s.items[block] = block, []item{}
	for _, op := range block.Ops {
		switch {
		case op == s.decl:
		case op.Code == ir.For:
			s.loop(op)
		case op.Code.IsReduction() && op.Axis == s.axis:
			s.addReduction(op)
		case isWrite(op) && op.Axes.Has(s.axis) && op.Type != elem.None:
			s.addFetch(op)
		case isWrite(op) && op.Axes.Has(s.axis):
			s.addStore(op)
		case op.Axes.Has(s.axis) || op.Var != nil && op.Var.Axes.Has(s.axis):
			s.addLazy(op)
		default:
			s.keep(op)
		}
	}
	s.flushStores()
	s.block = outer
}

func (s *scheduler) loop(loop *ir.Op) {
	changed, ops := changedVars(loop), within(loop)
	isBounded, writes := edit.AxesOf(loop.Args...).Has(s.axis) || loop.Var != nil && loop.Var.Axes.Has(s.axis), slices.ContainsFunc(ops, isWrite)
	crosses := slices.ContainsFunc(ops, func(op *ir.Op) bool { return op.Axis == s.axis && op.Code != ir.Index })
	changesOnlyRows := len(changed) > 0 && !slices.ContainsFunc(changed, func(v *ir.Var) bool { return !v.Axes.Has(s.axis) })
	if !isBounded && (writes || crosses || !changesOnlyRows) {
		s.flushStores()
		s.markStale(loop)
		s.place(loop)
		s.schedule(loop.Body)
		return
	}
	for _, op := range ops {
		if op.Code == ir.Get && s.homes[op.Var] == nil && !declares(loop, op.Var) {
			s.note(problem{hoist: op, loop: loop})
		}
	}
	if !writes {
		s.addLazy(loop)
		return
	}
	for _, v := range changed {
		if s.homes[v] != s.block || s.isUsedAfter(v, ops[len(ops)-1]) {
			s.note(problem{variable: v})
		}
	}
	s.addStore(loop)
}

func (s *scheduler) isUsedAfter(v *ir.Var, last *ir.Op) bool {
	return slices.ContainsFunc(edit.Find(s.kernel.Body, ir.Get, ir.Set), func(op *ir.Op) bool { return op.Var == v && s.order[op] > s.order[last] })
}

// addFetch takes an atomic with a result. It must take place once, so its result goes straight to the workspace.
func (s *scheduler) addFetch(op *ir.Op) {
	if !s.spilled[op] {
		s.note(problem{load: op})
	}
	s.flushStores()
	s.lazy[op] = true
}

func (s *scheduler) addLazy(op *ir.Op) {
	s.awaitStores(op)
	s.lazy[op] = true
	if op.Code == ir.Declare {
		s.homes[op.Var], s.changes[op.Var] = s.block, []*ir.Op{op}
	}
	for _, v := range changedVars(op) {
		if s.changes[v] = append(s.changes[v], op); s.homes[v] != s.block {
			s.note(problem{variable: v})
		}
	}
}

// keep leaves an operation that is not along the axis in its place.
func (s *scheduler) keep(op *ir.Op) {
	s.awaitStores(op)
	needsResult := slices.ContainsFunc(op.Args, func(arg *ir.Op) bool { return s.unfinished[arg] })
	switch {
	case isWrite(op):
		s.flushStores()
		s.markStale(op)
	case needsResult && edit.IsPure(op):
		s.waiting, s.unfinished[op] = append(s.waiting, op), true
		return
	case needsResult:
		s.flushReductions()
	}
	s.place(op)
}

func (s *scheduler) place(op *ir.Op) { s.items[s.block] = append(s.items[s.block], item{op: op}) }

func (s *scheduler) addReduction(op *ir.Op) {
	pass := s.passOf(op)
	for _, member := range pass {
		if slices.ContainsFunc(operandsOf(member), func(arg *ir.Op) bool { return s.unfinished[arg] }) {
			s.flushReductions()
		}
	}
	s.checkFresh(pass)
	s.reductions, s.unfinished[op] = append(s.reductions, op), true
}

func (s *scheduler) addStore(op *ir.Op) {
	s.awaitStores(op)
	if slices.ContainsFunc(s.passOf(s.stores...), func(earlier *ir.Op) bool { return s.collide(op, earlier) }) {
		s.flushStores()
	}
	pass := s.passOf(op)
	s.checkFresh(pass)
	s.stores = append(s.stores, op)
	for _, member := range pass {
		if slices.ContainsFunc(s.stores, func(store *ir.Op) bool { return s.collide(store, member) }) {
			s.note(problem{load: member})
		}
	}
}

func (s *scheduler) checkFresh(pass []*ir.Op) {
	for _, member := range pass {
		if s.stale[member] {
			s.note(problem{load: member})
		}
	}
}

// awaitStores lets the waiting stores take place before an operation that loads from their tensors.
func (s *scheduler) awaitStores(op *ir.Op) {
	if slices.ContainsFunc(s.stores, func(store *ir.Op) bool { return overwrites(store, op) }) {
		s.flushStores()
	}
}

func (s *scheduler) markStale(writer *ir.Op) {
	for op := range s.lazy {
		s.stale[op] = s.stale[op] || overwrites(writer, op)
	}
}

func (s *scheduler) flushReductions() {
	if len(s.reductions) > 0 {
		s.items[s.block] = append(s.items[s.block], item{pass: s.passOf(s.reductions...)})
	}
	for _, op := range s.waiting {
		s.place(op)
	}
	s.reductions, s.waiting = nil, nil
	clear(s.unfinished)
}

func (s *scheduler) flushStores() {
	s.flushReductions()
	if len(s.stores) > 0 {
		s.items[s.block] = append(s.items[s.block], item{pass: s.passOf(s.stores...)})
	}
	for _, op := range s.passOf(s.stores...) {
		s.markStale(op)
	}
	s.stores = nil
}

// passOf lists some sinks with the lazy operations that they need, in the order of the kernel.
func (s *scheduler) passOf(sinks ...*ir.Op) []*ir.Op {
	pass, needed := slices.Clone(sinks), map[*ir.Op]bool{}
	need := func(op *ir.Op) {
		if s.lazy[op] && !needed[op] {
			pass, needed[op] = append(pass, op), true
		}
	}
	for i := 0; i < len(pass); i++ {
		for _, op := range within(pass[i]) {
			for _, arg := range op.Args {
				need(arg)
			}
			for _, change := range s.changes[op.Var] {
				if s.order[change] < s.order[op] {
					need(change)
				}
			}
		}
	}
	slices.SortFunc(pass, func(a, b *ir.Op) int { return s.order[a] - s.order[b] })
	return pass
}

func operandsOf(op *ir.Op) (operands []*ir.Op) {
	for _, inner := range within(op) {
		operands = append(operands, inner.Args...)
	}
	return operands
}

// changedVars lists the variables from outside that an operation sets.
func changedVars(op *ir.Op) (vars []*ir.Var) {
	for _, set := range within(op) {
		if set.Code == ir.Set && !declares(op, set.Var) && !slices.Contains(vars, set.Var) {
			vars = append(vars, set.Var)
		}
	}
	return vars
}

func declares(op *ir.Op, v *ir.Var) bool {
	return slices.ContainsFunc(within(op), func(inner *ir.Op) bool { return inner.Code == ir.Declare && inner.Var == v })
}
