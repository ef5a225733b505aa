package nvptx

import (
	"github.com/llir/llvm/ir/types"

	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

func (b *backend) mbarrier(op *simt.Value) {
	p := b.ptx()
	if op.Code == simt.MbarrierTest {
		b.Define(op, p.do("mbarrier.test_wait.parity.shared::cta.b64 %s, %s, %s;", p.out(types.I1), p.at(op.Args[0]), p.in(b.Get(op.Args[1])))[0])
		return
	}
	at := p.at(op.Args[0])
	switch {
	case op.Code == simt.MbarrierInit:
		p.do("mbarrier.init.shared::cta.b64 %s, %d;", at, op.Imm)
	case op.Code == simt.MbarrierWait && len(op.Args) > 2:
		p.do("{ .reg .pred done; @%s bra.uni over; again: mbarrier.try_wait.parity.shared::cta.b64 done, %s, %s; @!done bra again; over: }",
			p.in(b.Get(op.Args[2])), at, p.in(b.Get(op.Args[1])))
	case op.Code == simt.MbarrierWait:
		p.do("{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, %s, %s; @!done bra again; }", at,
			p.in(b.Get(op.Args[1])))
	case op.Code == simt.MbarrierExpect:
		p.do("mbarrier.arrive.expect_tx.shared::cta.b64 _, %s, %d;", at, op.Imm)
	case op.Code == simt.MbarrierArriveOnCopy:
		p.do("cp.async.mbarrier.arrive.noinc.shared::cta.b64 %s;", at)
	case len(op.Args) == 2:
		p.do("%smbarrier.arrive.shared::cta.b64 _, %s;", p.when(op.Args[1]), at)
	default:
		base, constant := op.Args[0].Offset()
		remote := b.apply("mapa.shared::cluster.u32", b.shared.Type(), b.sharedAddress(base), b.Get(op.Args[2]))
		p = b.ptx()
		p.do("%smbarrier.arrive.shared::cluster.b64 _, [%s+%d];", p.when(op.Args[1]), p.in(remote), constant)
	}
}

func (b *backend) peerStore(op *simt.Value) {
	inPeer := func(offset *simt.Value) emit.Value {
		return b.apply("mapa.shared::cluster.u32", b.shared.Type(), b.sharedAddress(offset), b.Get(op.Args[3]))
	}
	place, mbarrier, p := inPeer(op.Args[0]), inPeer(op.Args[2]), b.ptx()
	p.do("%sst.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b%d [%s], %s, [%s];", p.when(op.Args[4]), op.Args[1].Type.Bits(),
		p.in(place), p.in(b.Get(op.Args[1])), p.in(mbarrier))
}
