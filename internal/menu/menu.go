// Package menu says how far one search of the chooser carries: to which other launches, and
// how each of those picks its variant without searching again.
package menu

import "tilec/internal/formula"

// Menu is the few variants among which a family of launches picks, such as all the batch sizes
// of one weight shape. Its formulas use the names of package abi.
type Menu struct {
	// Scope holds for a launch only if the chooser would give it the same menu.
	Scope []*formula.Expr
	// Costs estimates each variant's time in nanoseconds. A launch takes the first of the least.
	// It is empty if there is one variant, whose time no formula gives.
	Costs []*formula.Expr
	// Pick is the index of the variant that was planned.
	Pick int
}
