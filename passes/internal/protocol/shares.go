package protocol

import (
	"slices"

	"tilec/ir/simt"
)

// checkShares orders the stores to another workgroup's shared memory. Those bytes serve nothing else, and every thread keeps this order:
//
//	cluster barrier, so that the other has begun → stores → one meeting of the cluster → loads
func (v *verifier) checkShares(g *graph) {
	var stores []*event
	for _, e := range g.events() {
		if e.op.Code == simt.ClusterStore {
			stores = append(stores, e)
		}
	}
	if len(stores) == 0 {
		return
	}
	type progress struct{ begun, met bool }
	explore(g.entry(), progress{}, func(p *progress, e *event) bool {
		isShare := slices.ContainsFunc(stores, func(store *event) bool { return store.bytes.meets(e.bytes) })
		switch {
		case e.op.Code == simt.ClusterBarrier:
			p.begun = p.begun || e.threads.count == g.threads.count
		case e.op.Code == simt.ClusterMeet && p.met:
			return v.fail(e.op, "the cluster meets twice, so its shares could be overwritten")
		case e.op.Code == simt.ClusterMeet:
			p.met = e.threads.covers(stores[0].threads, stores[0].threads.warps)
		case e.op.Code == exit && !p.met:
			return v.fail(stores[0].op, "a workgroup can leave before its cluster has met")
		case !isShare:
		case e.op.Code == simt.ClusterStore && !p.begun:
			return v.fail(e.op, "it stores to a workgroup that may not have begun")
		case e.op.Code == simt.ClusterStore && p.met:
			return v.fail(e.op, "it stores a share after the cluster has met")
		case e.op.Code == simt.SharedLoad && !p.met:
			return v.fail(e.op, "it reads a share before the cluster has met")
		case !isOneOf(e.op, simt.ClusterStore, simt.SharedLoad):
			return v.fail(e.op, "it uses memory that other workgroups store to")
		}
		return true
	})
}
