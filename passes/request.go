package passes

import "tilec/passes/internal/plan"

// Request is all that decides which variant of a kernel is compiled.
type Request = plan.Request

// Layout is a tensor's order in memory.
type Layout = plan.Layout

// The layouts.
const (
	RowMajor    = plan.RowMajor
	ColumnMajor = plan.ColumnMajor
	Packed      = plan.Packed
)
