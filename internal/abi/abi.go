// Package abi says how the host launches compiled code. The compiler fills these
// records in, a manifest stores them, and a launch only evaluates their formulas.
package abi

import (
	"strconv"

	"tilec/internal/diag"
	"tilec/internal/formula"
)

// Names that formulas use besides Address, Stride, First, the kernel's sizes and
// its scalars. A scalar stands for its value if it is an integer, else for its bits.
const (
	Units     = "device.units"     // compute units or multiprocessors
	Workspace = "launch.workspace" // address of Variant.Workspace bytes of any contents, 256-aligned
	Table     = "launch.table"     // address of a grouped launch's records, 128-aligned
	Groups    = "launch.groups"    // how many records there are
)

// Address names the address of a tensor's first element.
func Address(tensor string) string { return tensor + ".addr" }

// Stride names a tensor's stride along a dimension, in elements.
func Stride(tensor string, dim int) string { return tensor + ".stride" + strconv.Itoa(dim) }

// First names the sum of a step's Workgroups over all earlier groups.
func First(step int) string { return "group.first" + strconv.Itoa(step) }

// Variant is one compiled form of a kernel.
type Variant struct {
	Name      string        `json:"name"`                // spells out the configuration
	Schedule  string        `json:"schedule,omitempty"`  // the declared schedule that it follows
	Guards    []Guard       `json:"guards"`              // all must hold; in a grouped launch, for every group
	Cost      *formula.Expr `json:"cost,omitempty"`      // estimated nanoseconds, if it is one of a menu
	Workspace *formula.Expr `json:"workspace,omitempty"` // bytes of scratch memory; in a grouped launch, per group
	Record    *Block        `json:"record,omitempty"`    // set if the variant is grouped: one group's arguments
	Steps     []Step        `json:"steps"`               // launched in order on one stream
}

// Guard is a condition under which a variant is right.
type Guard struct {
	Holds  *formula.Expr `json:"holds"`
	Reason string        `json:"reason"` // what is asked for and why, for a refusal
	Span   diag.Span     `json:"span,omitzero"`
}

// Step is one launch of one entry point, on a one-dimensional grid.
type Step struct {
	Symbol  string `json:"symbol"`
	Threads int    `json:"threads"`
	// Workgroups is the grid's size; nothing is launched if it is not positive. In a
	// grouped launch it is summed over the groups, unless the step is Persistent.
	Workgroups  *formula.Expr `json:"workgroups"`
	Persistent  bool          `json:"persistent,omitempty"`
	Cluster     int           `json:"cluster,omitempty"`      // workgroups in a cluster, as compiled in
	SharedBytes int           `json:"shared_bytes,omitempty"` // given at launch, beyond what the code declares
	// Overlaps is set if the code waits for earlier launches itself, so that it may
	// start before they end (programmatic dependent launch).
	Overlaps bool  `json:"overlaps,omitempty"`
	Params   Block `json:"params"`
}

// Block is a run of bytes that the host fills: a parameter block or a group's record.
type Block struct {
	Bytes  int     `json:"bytes"`
	Fields []Field `json:"fields"`
}

// Field is a little-endian integer of 4 or 8 bytes, or a tensor map of 128.
type Field struct {
	Offset int           `json:"offset"`
	Bytes  int           `json:"bytes"`
	Value  *formula.Expr `json:"value,omitempty"`
	Map    *TensorMap    `json:"map,omitempty"`
}

// TensorMap describes a tensor to NVIDIA's copy engine, innermost dimension first.
// Elements outside it read as zero. If an extent is 0 the code never uses the map,
// and the field is left zero.
type TensorMap struct {
	ElementBytes int             `json:"element_bytes"`
	Address      *formula.Expr   `json:"address"`
	Extents      []*formula.Expr `json:"extents"`
	Strides      []*formula.Expr `json:"strides"` // in bytes, for all dimensions but the innermost
	Box          []int           `json:"box"`
	// BoxRows is the extent of the box along the dimension for which Box has a 0, if there is one.
	BoxRows *formula.Expr `json:"box_rows,omitempty"`
	Swizzle int           `json:"swizzle"` // span in bytes: 0, 32, 64 or 128
	// Pixels makes the map an im2col one, as runtime.TensorMap says. It has one entry for each dimension but the first and the last.
	Pixels []Pixels `json:"pixels,omitempty"`
}

// Pixels is where a window's first element lies along one dimension: from Lower, in steps, to the last index plus Upper.
type Pixels struct {
	Lower int           `json:"lower"`
	Upper *formula.Expr `json:"upper"`
	Step  int           `json:"step"`
}
