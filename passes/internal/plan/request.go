package plan

import (
	"tilec/ir"
	"tilec/ir/target"
)

// Request is all that decides which variant of a kernel is compiled.
type Request struct {
	Target   *target.Target
	Schedule ir.Schedule
	// Launches holds what is known of the launch, or of each group's, under the names of
	// package abi. A missing size is taken to be large; a missing stride or address, to
	// be that of an aligned, packed tensor in its layout.
	Launches []map[string]int64
	// Layouts holds what was said of tensors ahead of time.
	Layouts map[string]Layout
	// Fallback asks for a variant that takes any size, strides and alignment.
	Fallback bool
	Grouped  bool
	// DeviceTable says that the host never sees the groups: Launches holds only hints.
	DeviceTable bool
	// Entry, unless it is 0, asks for that variant of the menu, counted from 1, whichever the launch would pick.
	Entry int
}

// Layout is a tensor's order in memory.
type Layout string

// The layouts.
const (
	RowMajor    Layout = "row"    // the last dimension is contiguous
	ColumnMajor Layout = "col"    // the last but one is
	Packed      Layout = "packed" // in instruction order, for preshuffle
)
