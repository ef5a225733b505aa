package jit

import (
	"tilec/ir"
	"tilec/passes"
)

// alternatives stands in until the passes list their own candidates.
func alternatives(*ir.Kernel, passes.Request, int) []ir.Schedule { return nil }
