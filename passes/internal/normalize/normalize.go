// Package normalize rewrites the parts of the language that tiles cannot hold directly, so
// that the chooser and the passes need not know of them.
package normalize

import (
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// Kernel normalizes a kernel in place.
func Kernel(k *ir.Kernel) {
	flattenBranches(k)
	widenExponents(k)
	shiftAxes(k)
	orderRepeatedStores(k)
	edit.CSE(k.Body)
	edit.DCE(k.Body)
}
