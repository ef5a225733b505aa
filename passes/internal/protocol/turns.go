package protocol

import "tilec/ir/simt"

// checkTurns proves that no warpgroup waits for the others, or for the turn, while it has the turn: that would be for ever.
// The gift that starts the first round and the wait that ends the last are those which only some of the warpgroups make.
func (v *verifier) checkTurns(g *graph) {
	var takers warpSet
	for _, e := range g.events() {
		if e.op.Code == simt.TurnWait {
			takers |= e.threads.warps
		}
	}
	if takers == 0 {
		return
	}
	explore(g.entry(), false, func(holds *bool, e *event) bool {
		byAll := e.threads.warps.covers(takers)
		switch {
		case *holds && (isOneOf(e.op, simt.TurnWait, exit) || byAll && isOneOf(e.op, simt.Barrier, simt.ClusterBarrier, simt.ClusterMeet)):
			return v.fail(e.op, "a warpgroup keeps the turn while it waits for the others")
		case byAll && e.op.Code == simt.TurnGive && !*holds:
			return v.fail(e.op, "a warpgroup gives a turn that it does not have")
		case byAll && isOneOf(e.op, simt.TurnWait, simt.TurnGive):
			*holds = !*holds
		}
		return true
	})
}
