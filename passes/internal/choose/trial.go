package choose

import (
	"slices"

	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/plan"
)

// The search knows the buffers that it asks for, but not those through which the passes will move
// values between layouts. So each choice is put to the passes, and if it overflows shared memory,
// the search runs again and charges every candidate for what it overlooked. If no choice fits,
// values are moved in parts.

// These bound the choices that are put to the passes: in all, and before a kernel's products are given up.
const mostTrials, mostProductTrials = 14, 8

// Allocator runs the passes on one step. It returns the bytes of shared memory that the step
// takes, and an error if that is too many or if anything else fails.
type Allocator func(p *plan.Plan, step int) (sharedBytes int, err error)

// overflow records a choice that took more shared memory than the target has.
type overflow struct {
	step       int
	overlooked int // the bytes beyond those that the search counted
	tileArea   int // of the lead product's result
	entry      *pinnedEntry
}

// planGrid plans, for a kernel of one grid, the variant with the lowest estimate among those that fit.
func planGrid(source *ir.Kernel, r plan.Request, allocate Allocator) (*plan.Plan, error) {
	var overflows []overflow
	var tooLarge []*planner
	var refusal error
	for range mostTrials {
		p, err := planVariant(source, r, false, overflows)
		if err != nil && refusal == nil {
			return nil, err
		}
		if err != nil {
			break
		}
		var overflowed *overflow
		overflowed, refusal = p.try(allocate)
		if refusal == nil {
			return p.result, nil
		}
		if overflowed == nil {
			break
		}
		overflows = append(overflows, *overflowed)
		tooLarge = append(tooLarge, p)
	}
	if len(tooLarge) == 0 {
		return nil, refusal
	}
	// The first has the lowest estimate, and the last leaves the most room.
	for _, p := range slices.Compact([]*planner{tooLarge[0], tooLarge[len(tooLarge)-1]}) {
		if p.fitsInParts(allocate) {
			return p.result, nil
		}
	}
	return nil, refusal
}

// fitsInParts gives each step the largest parts with which it fits, and reports whether all do.
func (p *planner) fitsInParts(allocate Allocator) bool {
	const leastPart = 4 << 10
	for i, step := range p.result.Steps {
		_, err := allocate(p.result, i)
		for most := ceilPower(2, p.target.SharedBytes+1) / 2; err != nil && most >= leastPart; most /= 2 {
			step.ExchangeBytes = most
			_, err = allocate(p.result, i)
		}
		if err != nil {
			return false
		}
	}
	p.result.Menu.Scope = []*formula.Expr{never} // the trials that failed may have depended on anything
	p.result.Remarks = append(p.result.Remarks,
		diag.Warningf(p.result.Steps[0].Kernel.Span, "a value passes between threads in parts: it does not fit LDS whole").
			Helpf("use a smaller block, shorter whole axes, or fewer axes in each value"))
	return true
}

func (p *planner) try(allocate Allocator) (*overflow, error) {
	for i, overflowed := range p.expected {
		bytes, err := allocate(p.result, i)
		if bytes > p.target.SharedBytes {
			overflowed.overlooked += bytes
			return &overflowed, err
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

// earlierOverflows lists those of the step that is being planned.
func (s *stepper) earlierOverflows() (list []overflow) {
	for _, o := range s.planner.overflows {
		if o.step == len(s.planner.result.Steps)-1 {
			list = append(list, o)
		}
	}
	return list
}

// overlookedBytes is what a candidate may take beyond its own buffers, going by earlier overflows.
// Smaller tiles are charged in proportion at first, and more with each overflow.
func (s *search) overlookedBytes(c *candidate) (bytes int) {
	for i, o := range s.earlierOverflows() {
		bytes = max(bytes, min(o.overlooked, o.overlooked*c.tiles[0]*c.tiles[1]*(i+1)/max(o.tileArea, 1)))
	}
	return bytes
}
