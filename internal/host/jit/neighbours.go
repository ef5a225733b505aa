package jit

import (
	"maps"
	"math"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/internal/host/tuning"
)

// A winner was timed at one set of sizes. This file says which others it may serve.
//
// At M = 600 a tile of 128 rows may just fill the card once, and beat the untuned choice. At
// M = 700 it takes a second round, and loses. So only the first size may differ from the tuned
// one, and only as far as the comparison that was measured still stands.

const (
	// mostNeighbours bounds the sizes that are tried on each side of the tuned one.
	mostNeighbours = 4096
	// ratioUnit is 1 in the fixed point of a ratio of costs.
	ratioUnit = 1024
)

// safeRange returns the values of one size, around the tuned one and in its class, that a winner does not slow.
func safeRange(tuned, usual *Choice, name string, values map[string]int64) [2]int64 {
	at := values[name]
	safe := formula.All(noWorse(tuned, usual, values), formula.All(tuned.menu.Scope...), formula.All(usual.menu.Scope...))
	if len(tuned.menu.Costs) == 0 || len(usual.menu.Costs) == 0 {
		safe = formula.All(sameGrids(tuned, name, values), sameGrids(usual, name, values))
	}
	var program formula.Program
	holds := program.Add(safe)
	var slots []int64
	furthest := func(step int64) int64 {
		size := at
		for range mostNeighbours {
			next := size + step
			if next < 1 || next > large || tuning.Top(next) != tuning.Top(at) {
				break
			}
			slots = program.Eval(slots, values, map[string]int64{name: next})
			if slots[holds] == 0 {
				break
			}
			size = next
		}
		return size
	}
	return [2]int64{furthest(-1), furthest(1)}
}

// leastCost is the estimate for the variant that a launch picks from a choice's menu.
func leastCost(c *Choice) *formula.Expr {
	if len(c.menu.Costs) == 0 {
		return formula.Int(0)
	}
	least := c.menu.Costs[0]
	for _, cost := range c.menu.Costs[1:] {
		least = formula.Binary(formula.Min, least, cost)
	}
	return least
}

// costRatio is a winner's estimate over the untuned one, rounded up.
func costRatio(tuned, usual *Choice) *formula.Expr {
	return formula.Binary(formula.CeilDiv, formula.Binary(formula.Mul, leastCost(tuned), formula.Int(ratioUnit)), leastCost(usual))
}

// noWorse says that a winner is estimated to be no slower than the untuned pick; or that the pick is
// the one that it beat at the tuned values, and the estimates favour it no less than they did there.
func noWorse(tuned, usual *Choice, values map[string]int64) *formula.Expr {
	if len(usual.menu.Costs) == 0 {
		return formula.Int(0)
	}
	ratio := costRatio(tuned, usual)
	tunedRatio, _ := ratio.Eval(values)
	samePick := formula.Binary(formula.Eq, usual.menu.Costs[usual.menu.Pick], leastCost(usual))
	return formula.Binary(formula.Or, formula.Binary(formula.Le, ratio, formula.Int(ratioUnit)),
		formula.All(samePick, formula.Binary(formula.Le, ratio, formula.Int(tunedRatio))))
}

// sameGrids says that a variant has as many workgroups as at the tuned values, and so the same work
// but for the edge of its last tile. That says nothing of a size that its grids do not count.
func sameGrids(c *Choice, name string, values map[string]int64) *formula.Expr {
	variant, err := c.Variant()
	if err != nil {
		return formula.Int(0)
	}
	same := formula.Int(1)
	for _, step := range variant.Steps {
		if step.Persistent || !slices.Contains(step.Workgroups.Names(), name) {
			return formula.Int(0)
		}
		workgroups, _ := step.Workgroups.Eval(values)
		same = formula.All(same, formula.Binary(formula.Eq, step.Workgroups, formula.Int(workgroups)))
	}
	return same
}

// nearItsBest stands in for safeRange where the tuned sizes were not stored, but only their class. The winner
// most likely won where the estimates favour it most, so it serves the launches that they rate nearly as well.
func (in *Instance) nearItsBest(tuned, usual *Choice, class tuning.Class) *formula.Expr {
	const samples, slack = 256, 1.1
	if len(tuned.menu.Costs) == 0 || len(usual.menu.Costs) == 0 {
		return formula.Int(1)
	}
	first, ratio := in.Kernel.Sizes[0], costRatio(tuned, usual)
	values := map[string]int64{abi.Units: int64(in.target.Rates.Units)}
	maps.Copy(values, class.Sizes)
	var program formula.Program
	slot, best, top := program.Add(ratio), int64(math.MaxInt32), class.Sizes[first]
	for size := top; size > top/2; size -= max(1, top/2/samples) {
		values[first] = size
		best = min(best, program.Eval(nil, values)[slot])
	}
	return formula.Binary(formula.Le, ratio, formula.Int(max(ratioUnit, int64(slack*float64(best)))))
}

// served says which sizes a winner's file lets it serve.
func (in *Instance) served(w tuning.Winner) *formula.Expr {
	var all []*formula.Expr
	require := func(name string, op formula.Op, bound int64) {
		all = append(all, formula.Binary(op, formula.Name(name), formula.Int(bound)))
	}
	for _, name := range in.Kernel.Sizes {
		span, varies := w.Serves[name]
		switch {
		case w.TunedAt == nil:
			if w.Sizes[name] > 1 && !in.source.Options.Grouped { // a group may be far smaller than the largest
				require(name, formula.Gt, w.Sizes[name]/2)
			}
			require(name, formula.Le, min(w.Sizes[name], large))
		case varies && span[0] != span[1]:
			require(name, formula.Ge, span[0])
			require(name, formula.Le, span[1])
		default:
			require(name, formula.Eq, w.TunedAt[name])
		}
	}
	return formula.All(all...)
}
