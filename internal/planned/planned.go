// Package planned shows tilec's own packages more of a plan than package passes exports, since whatever that exports must stay.
package planned

import (
	"tilec/internal/cost"
	"tilec/internal/diag"
	"tilec/internal/menu"
)

// Details is that much of one variant.
type Details struct {
	// Menu says which other launches the search holds for, and how they pick among its variants.
	Menu menu.Menu
	// Remarks say which fast paths the variant declines, where, and what would keep them.
	Remarks []*diag.Diagnostic
	// Workload describes a kernel with products as the cost model sees it.
	Workload *cost.Workload
	Blocks   []map[string]int // of each launch
}

// Of takes a *passes.Config. That package sets it.
var Of func(config any) Details
