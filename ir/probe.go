package ir

import "tilec/internal/diag"

// Probes are statements that only the interpreter runs, so only Kernel.Probed has them.
// Args[0] is a bool, and the other operands are shown through the format Name.
const (
	Print  Code = "print"  // a line for each present index of Axes where Args[0] holds
	Assert Code = "assert" // ends the run at a present index of Axes where it does not
)

// DroppedProbes warns of each probe that compiled code leaves out.
func (k *Kernel) DroppedProbes() (warnings []*diag.Diagnostic) {
	if k.Probed == nil {
		return nil
	}
	k.Probed.Body.Walk(func(op *Op) {
		if op.Code == Print || op.Code == Assert {
			warnings = append(warnings, diag.Warningf(op.Span, "%s is left out of compiled code", op.Code).Helpf("the device interp runs it"))
		}
	})
	return warnings
}
