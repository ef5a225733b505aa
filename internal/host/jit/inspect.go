package jit

import (
	"tilec/ir"
	"tilec/ir/interp"
	"tilec/passes"
)

// First returns the variant that a launch tries first.
func (b *Build) First() *Choice { return b.choices[0] }

// Config returns the plan behind a variant that was chosen from source.
func (c *Choice) Config() *passes.Config { return c.config }

// Locate says which of the variant's tiles and waves stored the wrong elements of a report on
// a kernel. Each line starts with a line end. A built object has no layouts to tell it from.
func (c *Choice) Locate(kernel *ir.Kernel, report *interp.Report) string {
	if c.config == nil {
		return ""
	}
	program, err := passes.Compile(c.config, nil)
	if err != nil {
		return ""
	}
	return report.Locate(kernel, program.Kernels(), c.instance.target.WaveSize)
}
