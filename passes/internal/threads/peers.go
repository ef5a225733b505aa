package threads

import (
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
)

// Each PeerSend has a mailbox in every workgroup of the cluster: an mbarrier, and a place for each sender. Thread i
// writes its workgroup's value to the mailbox in workgroup i, whose mbarrier counts the bytes. A mailbox is used
// once, so the only barrier is the one that says that all exist, and its wait comes long after its arrival.

// mailboxAlignment leaves room for the mbarrier, and lets the values be read as vectors.
const mailboxAlignment = 16

type mailbox struct {
	offset   int
	received []*simt.Value
}

// openMailboxes places them after all other shared memory, and returns where they end.
func (d *distributor) openMailboxes() int {
	sends, end := edit.Find(d.Code.Body, ir.PeerSend), d.SharedBytes
	if len(sends) == 0 {
		return end
	}
	d.mailboxes = map[*ir.Op]*mailbox{}
	d.When(d.With(ir.Eq, d.Thread(d.Step.Threads), 0), func() {
		for _, send := range sends {
			box, bytes := &mailbox{offset: edit.CeilDiv(end, mailboxAlignment) * mailboxAlignment}, d.Step.ClusterSize*send.Type.Bits()/8
			d.mailboxes[send], end = box, box.offset+mailboxAlignment+bytes
			d.Do(simt.MbarrierInit, 1, d.Int(box.offset))
			d.Do(simt.MbarrierExpect, int64(bytes), d.Int(box.offset))
		}
		d.Do(simt.MbarrierFence, 0)
	}, nil)
	d.Do(simt.ClusterArrive, 0)
	return end
}

func (d *distributor) peerSend(op *ir.Op) *tile {
	if op == edit.Find(d.Code.Body, ir.PeerSend)[0] {
		d.Do(simt.ClusterWait, 0)
	}
	box, size := d.mailboxes[op], d.Step.ClusterSize
	rank := d.With(ir.Rem, d.Pure(ir.Workgroup, simt.Of(elem.I32), 0).Know(0, simt.MaxSize, 1), size)
	place := d.With(ir.Add, d.With(ir.Mul, rank, op.Type.Bits()/8), box.offset+mailboxAlignment)
	d.Do(simt.PeerStore, 0, place, d.scalar(op.Args[0]), d.Int(box.offset), d.With(ir.Rem, d.thread, size), d.With(ir.Lt, d.thread, size))
	return d.tile(op.Args[0])
}

func (d *distributor) peerReceive(op *ir.Op) *tile {
	box, bytes := d.mailboxes[op.Args[0]], op.Type.Bits()/8
	if box.received == nil {
		d.Do(simt.MbarrierWait, 0, d.Int(box.offset), d.Int(0))
	}
	for lanes := min(d.Step.ClusterSize, mailboxAlignment/bytes); len(box.received) < d.Step.ClusterSize; {
		vector := d.Emit(simt.SharedLoad, simt.Type{Elem: op.Type, Lanes: lanes}, 0, d.Int(box.offset+mailboxAlignment+len(box.received)*bytes))
		for lane := range lanes {
			box.received = append(box.received, d.Extract(vector, lane))
		}
	}
	return scalarTile(box.received[op.Bits])
}
