package choose

import (
	"slices"

	"tilec/internal/formula"
	"tilec/passes/internal/plan"
)

// The chooser learns of a launch only by asking whether a condition holds (facts.go) and in which
// class a size lies (facts_sizes.go). Each answer is noted here as a formula. Any launch for which
// all of them are true gets the same answers, and so the same menu: the host need not search again.

// never is the scope of a search that read what no formula describes.
var never = formula.Int(0)

// scope holds the answers that one planner was given, in the order in which it asked.
type scope struct {
	answers []*formula.Expr
	classes map[string]*formula.Expr // the answer that gave each size's class
}

// answer notes whether a condition holds, and passes that on.
func (s *scope) answer(condition *formula.Expr, holds bool) bool {
	if holds {
		s.require(condition)
	} else {
		s.require(formula.Not(condition))
	}
	return holds
}

func (s *scope) require(condition *formula.Expr) {
	if !condition.Is(1) && !slices.ContainsFunc(s.answers, condition.Equal) {
		s.answers = append(s.answers, condition)
	}
}

func (s *scope) noteClass(size string, class *formula.Expr) {
	s.classes[size] = class
	s.require(class)
}

func (s *scope) forgetClass(size string) {
	s.answers = slices.DeleteFunc(s.answers, s.classes[size].Equal)
	delete(s.classes, size)
}

// formScopes holds the scope of each form that was planned. Those that lost count too, since they might have won.
type formScopes []*scope

func (f *formScopes) add() *scope {
	added := &scope{classes: map[string]*formula.Expr{}}
	*f = append(*f, added)
	return added
}

func (p *planner) wholeScope(forms formScopes) []*formula.Expr {
	if p.sizes.exact {
		return []*formula.Expr{never}
	}
	var whole scope
	for _, form := range forms {
		for _, answer := range form.answers {
			whole.require(answer)
		}
	}
	return whole.answers
}

// isGrouped reports whether a request speaks of several sets of sizes, which a scope cannot.
func isGrouped(r plan.Request) bool { return r.Grouped || r.DeviceTable || len(r.Launches) > 1 }

// between says that a size lies in a range. As in typical, 0 counts as 1, and longestLength as all beyond it.
func between(size *formula.Expr, least, most int) *formula.Expr {
	condition := formula.Int(1)
	if least > 1 {
		condition = binary(formula.Ge, size, least)
	}
	if most < longestLength {
		condition = both(condition, binary(formula.Le, size, most))
	}
	return condition
}
