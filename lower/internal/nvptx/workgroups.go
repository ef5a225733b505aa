package nvptx

import (
	"github.com/llir/llvm/ir/types"

	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

// betweenWorkgroups emits an access that another workgroup sees.
func (b *backend) betweenWorkgroups(op *simt.Value) {
	switch p := b.ptx(); op.Code {
	case simt.FetchAdd:
		order := "relaxed"
		if op.Flags&simt.OrdersDevice != 0 {
			order = "acq_rel"
		}
		b.Define(op, p.do("atom.%s.gpu.global.add.u64 %s, [%s], %s;", order, p.out(types.I64), p.in(b.Get(op.Args[0])), p.in(b.Get(op.Args[1])))[0])
	case simt.CompareSwap:
		b.Define(op, p.do("atom.relaxed.gpu.global.cas.b64 %s, [%s], %s, %s;", p.out(types.I64), p.in(b.Get(op.Args[0])),
			p.in(b.Get(op.Args[1])), p.in(b.Get(op.Args[2])))[0])
	default:
		base, constant := op.Args[0].Offset()
		remote := b.apply("mapa.shared::cluster.u32", b.shared.Type(), b.sharedAddress(base), emit.I32(0))
		p.do("st.shared::cluster.%s [%s+%d], %s;", accessType(op.Args[1].Type), p.in(remote), constant, p.stored(op.Args[1]))
	}
}
