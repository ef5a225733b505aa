package protocol

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
)

// usesMailboxes reports whether a function's workgroups hand each other values by PeerStore.
func usesMailboxes(f *simt.Func) (uses bool) {
	f.Body.Walk(func(op *simt.Value) { uses = uses || op.Code == simt.PeerStore })
	return uses
}

// mailbox is an mbarrier at a constant offset, with the bytes that it expects.
type mailbox struct {
	expected     int64
	sent, filled bool
}

// checkMailboxes needs no graph, since it allows such a function only this, with no loop around any of it:
//
//	by one thread: init, expect, fence → cluster arrive → cluster wait → for each mailbox: one store, one wait, loads
func (v *verifier) checkMailboxes() {
	boxes, stage := map[*simt.Value]*mailbox{}, ir.Code("")
	advance := func(op *simt.Value, from ir.Code) {
		if stage != from {
			v.fail(op, "mailboxes are set up, fenced, and then announced by one barrier of the cluster")
		}
		stage = op.Code
	}
	v.Func.Body.Walk(func(op *simt.Value) {
		byAll := slices.Contains(v.Func.Body.Ops, op)
		switch op.Code {
		case simt.MbarrierInit:
			if _, isConstant := op.Args[0].Int(); !isConstant || byAll || stage != "" || op.Imm != 1 || boxes[op.Args[0]] != nil {
				v.fail(op, "a mailbox is set up once, by one thread, before the fence")
			}
			boxes[op.Args[0]] = &mailbox{}
		case simt.MbarrierFence:
			advance(op, "")
		case simt.ClusterArrive:
			advance(op, simt.MbarrierFence)
		case simt.ClusterWait:
			advance(op, simt.ClusterArrive)
		case simt.PeerStore:
			box := boxes[op.Args[2]]
			if box == nil || box.sent || !byAll || stage != simt.ClusterWait || box.expected != int64(v.Func.Cluster*op.Args[1].Type.Bits()/8) {
				v.fail(op, "a mailbox takes one value from each workgroup, once the cluster knows of it")
				return
			}
			box.sent = true
		case simt.SharedLoad, simt.SharedStore:
			at, isConstant := op.Args[0].Int()
			for offset, box := range boxes {
				isInside := isConstant && at >= offset.Imm && at < offset.Imm+16+box.expected
				if isInside && (!box.filled || op.Code == simt.SharedStore) {
					v.fail(op, "a mailbox is only read, and only after its wait")
				}
			}
		default:
			switch box := boxes[mbarrierOf(op)]; {
			case op.Code == simt.MbarrierExpect && box != nil && box.expected == 0 && stage == "":
				box.expected = op.Imm
			case op.Code == simt.MbarrierWait && box != nil && box.sent && byAll && op.Args[1].Is(0):
				box.filled = true
			case mbarrierOf(op) != nil || isWgmma(op) || op.Code == simt.TMAStore:
				v.fail(op, "beside mailboxes, nothing else may be asynchronous, and every thread waits for each after its store")
			}
		}
	})
	for _, op := range v.Func.Body.Ops {
		if op.Code == simt.PeerStore && v.fault == nil && !boxes[op.Args[2]].filled {
			v.fail(op, "a workgroup can leave while others still store to it")
		}
	}
}
