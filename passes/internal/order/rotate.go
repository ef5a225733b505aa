package order

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// advanceReads moves the reads that are due before an iteration's first matrix instruction to the
// end of the iteration before, with the barrier and the wait ahead of them. It returns their copies
// for the first iteration, or nil if it moved nothing.
//
//	loop { barrier; x = read; use x }  →  barrier; x₀ = read; loop x = x₀ { use x; barrier; x ← read }
func (o *orderer) advanceReads(loop *simt.Value, s *schedule) (before []*simt.Value) {
	movable, moved := map[*node]bool{}, map[*simt.Value]bool{}
	var move func(*node)
	move = func(n *node) {
		if moved[n.op] {
			return
		}
		moved[n.op] = true
		for _, pred := range n.preds {
			move(pred)
		}
	}
	for _, n := range s.nodes {
		isKnownRead := readsShared(n.op) && followsCounter(n.op.Args[0], loop)
		isAddress := !n.op.Placed && n.op.Type.Elem == elem.I32 && !n.follows && followsCounter(n.op, loop)
		predsMove := !slices.ContainsFunc(n.preds, func(pred *node) bool { return !movable[pred] })
		movable[n] = (isKnownRead || isAddress || n.op.Code == simt.Barrier || n.kind == wait) && predsMove
		if movable[n] && isKnownRead && s.times[n.index] < s.times[s.matrices[0].index] {
			move(n)
		}
	}
	var body, end []*simt.Value
	for _, op := range loop.Body.Ops {
		if !moved[op] || !op.Placed {
			body = append(body, op)
		}
	}
	for _, n := range s.order {
		op := n.op
		if !moved[op] || !op.Placed {
			continue
		}
		first, next := *op, *op
		first.Depth--
		before, end = append(before, &first), append(end, &next)
		if readsShared(op) {
			first.Args = []*simt.Value{o.atCounter(op.Args[0], loop, loop.Args[0])}
			next.Args = []*simt.Value{o.atCounter(op.Args[0], loop, o.values.Pure(ir.Add, loop.Counter.Type, 0, loop.Counter, loop.Args[2]))}
			next.Replaces = op
			op.Code, op.Args = simt.Carried, []*simt.Value{&first, &next}
			o.carry(loop, op)
		}
	}
	loop.Body.Ops = append(body, end...)
	return before
}

// followsCounter reports whether a value can be computed for any iteration of a loop.
func followsCounter(v, loop *simt.Value) bool {
	follows := true
	eachPlaced(v, map[*simt.Value]bool{}, func(placed *simt.Value) {
		follows = follows && (placed == loop.Counter || placed.Depth <= loop.Depth)
	})
	return follows
}

// atCounter computes such a value for another value of the counter.
func (o *orderer) atCounter(v, loop, counter *simt.Value) *simt.Value {
	switch base, constant := v.Offset(); {
	case v.Depth <= loop.Depth:
		return v
	case v == loop.Counter:
		return counter
	case constant != 0: // an access can still add it itself
		return o.values.With(ir.Add, o.atCounter(base, loop, counter), int(constant))
	}
	args := make([]*simt.Value, len(v.Args))
	for i, arg := range v.Args {
		args[i] = o.atCounter(arg, loop, counter)
	}
	return o.values.Pure(v.Code, v.Type, v.Imm, args...)
}

// delayLoads makes the prefetches that wrapLoads has moved load for their own iteration, by
// carrying their addresses in place of their results. It returns the loads that the last
// iteration leaves to be done, for those of the loop's results that are needed.
//
//	loop x = load a { use x; x ← load b }  →  loop p = a { x = load p; use x; p ← b }
func (o *orderer) delayLoads(loop *simt.Value, s *schedule, needed map[*simt.Value]bool) (after []*simt.Value) {
	addresses := map[[2]*simt.Value]*simt.Value{}
	for _, n := range s.delayed {
		carried := n.becomes[0].op
		first, i := carried.Args[0], slices.Index(loop.Carried, carried)
		result := loop.Results[i]
		loop.Carried, loop.Results = slices.Delete(loop.Carried, i, i+1), slices.Delete(loop.Results, i, i+1)
		inside, outside := slices.Clone(first.Args), slices.Clone(first.Args)
		for arg, next := range n.op.Args {
			if pair := [2]*simt.Value{first.Args[arg], next}; pair[0] != pair[1] {
				if addresses[pair] == nil {
					addresses[pair] = o.carry(loop, o.placed(simt.Carried, s.depth, false, pair[0], pair[1]))
				}
				inside[arg], outside[arg] = addresses[pair].Args[0], addresses[pair]
			}
		}
		becomeLoad(carried, n.op, inside)
		if needed[result] {
			becomeLoad(result, n.op, outside)
			after = append(after, result)
		}
		n.op = carried
	}
	return after
}

// canDelay reports whether a node only loads a value for the next iteration, as a load before the
// loop does for the first, at an address that scalar registers can carry.
func canDelay(n *node) bool {
	if !isReadOnly(n.op) || len(n.users) > 0 || len(n.becomes) != 1 {
		return false
	}
	carried := n.becomes[0].op
	first := carried.Args[0]
	return carried.Args[1] == n.op && isReadOnly(first) && first.Imm == n.op.Imm &&
		slices.EqualFunc(first.Args, n.op.Args, func(a, b *simt.Value) bool {
			return a == b || a.Type == b.Type && !a.Divergent && !b.Divergent
		})
}

// becomeLoad changes a value in place, so that its users need not change.
func becomeLoad(v, like *simt.Value, args []*simt.Value) {
	v.Code, v.Args, v.Imm, v.Flags, v.Span, v.Rows = simt.GlobalLoad, args, like.Imm, like.Flags, like.Span, like.Rows
}

// carry adds a Carried to a loop, and returns its Result.
func (o *orderer) carry(loop, carried *simt.Value) *simt.Value {
	result := o.placed(simt.Result, carried.Depth-1, carried.Divergent, carried)
	loop.Carried, loop.Results = append(loop.Carried, carried), append(loop.Results, result)
	return result
}

// placed makes a value of its first operand's type.
func (o *orderer) placed(code ir.Code, depth int, divergent bool, args ...*simt.Value) *simt.Value {
	v := o.values.Emit(code, args[0].Type, 0, args...)
	v.Depth, v.Divergent = depth, divergent
	return v
}
