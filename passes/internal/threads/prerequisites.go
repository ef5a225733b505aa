package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
)

// withinUnit lists what a producer may do while the launch before it still runs.
var withinUnit = []ir.Code{
	simt.Loop, simt.If, simt.Thread, simt.Elect, simt.ShrinkTo, simt.MbarrierWait, simt.MbarrierExpect, simt.LaunchDependents,
}

// awaitLate has a producer wait for the launch before it only just before each trip's first copy. By then it has found
// its tile and its slot, which takes some hundred cycles. An assembler would move a wait before the loop above that work.
func awaitLate(block *simt.Block) {
	mustWait := func(op *simt.Value) bool { return op.Placed && !slices.Contains(withinUnit, op.Code) }
	isLoop := func(op *simt.Value) bool { return op.Code == simt.Loop }
	for i, op := range block.Ops {
		switch {
		case !mustWait(op) && !holds(op, mustWait):
		case isLoop(op) || holds(op, isLoop): // which may not run, so the search goes on
			for _, inner := range []*simt.Block{op.Body, op.Else} {
				if inner != nil {
					awaitLate(inner)
				}
			}
		default:
			wait := &simt.Value{Code: simt.WaitForPrerequisites, Placed: true, Depth: op.Depth, Span: op.Span}
			block.Ops = slices.Insert(block.Ops, i, wait)
			return
		}
	}
}

// holds reports whether an operation inside a loop or conditional passes a test.
func holds(region *simt.Value, test func(*simt.Value) bool) (found bool) {
	for _, inner := range []*simt.Block{region.Body, region.Else} {
		if inner != nil {
			inner.Walk(func(op *simt.Value) { found = found || test(op) })
		}
	}
	return found
}
