package choose

import (
	"fmt"
	"maps"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/plan"
)

// readLaunches copies what is known, with the addresses and strides that go without saying.
func (p *planner) readLaunches(k *ir.Kernel) {
	p.launches = nil
	for _, given := range p.request.Launches {
		values := map[string]int64{abi.Workspace: 0}
		maps.Copy(values, given)
		for _, arg := range k.Args {
			fillStrides(values, arg, p.declaredOrder(arg))
		}
		p.launches = append(p.launches, values)
	}
	for _, arg := range k.Args {
		if arg.Type.Bits() < 8 && p.request.Layouts[arg.Name] != plan.Packed { // findInner orders its dimensions by their odd strides
			for dim := range arg.Shape {
				p.holds(multipleOf(formula.Name(abi.Stride(arg.Name, dim)), 2))
			}
		}
	}
}

// declaredOrder lists a tensor's dimensions, the contiguous one first.
func (p *planner) declaredOrder(arg *ir.Arg) []int {
	var order []int
	for dim := range slices.Backward(arg.Shape) {
		order = append(order, dim)
	}
	if p.request.Layouts[arg.Name] == plan.ColumnMajor && len(order) > 1 {
		order[0], order[1] = order[1], order[0]
	}
	return order
}

func fillStrides(values map[string]int64, arg *ir.Arg, order []int) {
	fill := func(name string, value int64) {
		if _, given := values[name]; !given {
			values[name] = value
		}
	}
	fill(abi.Address(arg.Name), 0)
	stride := int64(1)
	for _, dim := range order {
		fill(abi.Stride(arg.Name, dim), stride)
		extent, known := arg.Shape[dim].Eval(values)
		if !known {
			return
		}
		stride *= extent
		if arg.Type.Bits() < 8 {
			stride += stride % 2
		}
	}
}

// holds reports whether a variant may count on a condition: no launch is known to break it.
func (p *planner) holds(condition *formula.Expr) bool {
	if p.request.Fallback || condition.Op == formula.Number {
		return condition.Is(1)
	}
	return p.scope.answer(condition, !slices.ContainsFunc(p.launches, func(values map[string]int64) bool {
		value, known := condition.Eval(values)
		return known && value == 0
	}))
}

// knows reports whether a condition holds in every launch, each of which is known.
func (p *planner) knows(condition *formula.Expr) bool {
	return !p.request.Fallback && !p.request.DeviceTable && len(p.launches) > 0 &&
		p.scope.answer(condition, !slices.ContainsFunc(p.launches, func(values map[string]int64) bool {
			value, known := condition.Eval(values)
			return !known || value == 0
		}))
}

// guard makes a condition one that every launch of the variant must meet.
func (p *planner) guard(condition *formula.Expr, at diag.Span, format string, args ...any) {
	if !condition.Is(1) && !slices.ContainsFunc(p.result.Guards, func(g abi.Guard) bool { return g.Holds.Equal(condition) }) {
		p.result.Guards = append(p.result.Guards, abi.Guard{Holds: condition, Reason: fmt.Sprintf(format, args...), Span: at})
	}
}

// seesStrides reports whether a launch gave a tensor strides, which a packed one has not.
func (p *planner) seesStrides(tensor string) bool {
	return slices.ContainsFunc(p.request.Launches, func(values map[string]int64) bool {
		_, given := values[abi.Stride(tensor, 0)]
		return given
	})
}
