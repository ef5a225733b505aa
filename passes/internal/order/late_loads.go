package order

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
)

var lateCodes = []ir.Code{simt.GlobalLoad, simt.GlobalStore, simt.SharedLoad}

// staggerLateLoads spreads over a function's last stores the loads that follow its last barrier, such as a norm's
// gains. They hit the cache, and the row that waits for them already fills the registers. Each is issued one store
// ahead of the first that needs it. An assembler cannot move them back up, since a store might overwrite what they read.
func staggerLateLoads(body *simt.Block) {
	start := len(body.Ops)
	for start > 0 && slices.Contains(lateCodes, body.Ops[start-1].Code) {
		start--
	}
	hasProducts := false
	body.Walk(func(op *simt.Value) { hasProducts = hasProducts || isMatrix(op) })
	if hasProducts || start == 0 || body.Ops[start-1].Code != simt.Barrier && body.Ops[start-1].Code != simt.MbarrierWait {
		return
	}
	late := slices.Clone(body.Ops[start:])
	var ops, pending, stores []*simt.Value
	for _, op := range late {
		switch {
		case op.Code == simt.GlobalLoad && op.Flags&simt.ReadOnly == 0:
			return
		case op.Code == simt.GlobalStore:
			stores = append(stores, op)
		default:
			pending = append(pending, op)
		}
	}
	seen := map[*simt.Value]bool{}
	var need func(v *simt.Value)
	need = func(v *simt.Value) {
		if isLate := slices.Contains(pending, v); !seen[v] && (isLate || !v.Placed) {
			seen[v] = true
			for _, arg := range v.Args {
				need(arg)
			}
			if isLate {
				ops = append(ops, v)
			}
		}
	}
	for i, store := range stores {
		for _, soon := range stores[i:min(i+2, len(stores))] {
			for _, arg := range soon.Args {
				need(arg)
			}
		}
		ops = append(ops, store)
	}
	if len(ops) == len(late) && slices.ContainsFunc(pending, func(op *simt.Value) bool { return op.Code == simt.GlobalLoad }) {
		copy(body.Ops[start:], ops)
	}
}
