package nvptx

import (
	"fmt"
	"math/bits"

	"github.com/llir/llvm/ir/constant"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

func (b *backend) tma(op *simt.Value) {
	p, guard := b.ptx(), ""
	var tensorMap string
	if short := op.Args[0]; short.Code == simt.ShortMap {
		absent := b.Get(short.Args[2])
		b.completeAbsent(op, absent)
		chosen := b.NewSelect(b.NewICmp(enum.IPredEQ, absent, emit.I32(0)), b.Get(short.Args[0]), b.Get(short.Args[1]))
		tensorMap, guard = p.in(chosen), "@"+p.in(b.NewICmp(enum.IPredNE, absent, emit.I32(short.Imm)))+" "
	} else {
		tensorMap = p.in(b.Get(op.Args[0]))
	}
	box := func(coordinates []*simt.Value) (dims int, operand string) {
		var values []emit.Value
		for _, coordinate := range coordinates {
			values = append(values, b.Get(coordinate))
		}
		return len(values), fmt.Sprintf("[%s, %s]", tensorMap, p.ins(values))
	}
	switch op.Code {
	case simt.MapPrefetch:
		p.do("prefetch.tensormap [%s];", tensorMap)
	case simt.MapAcquire: // the host wrote the map, and only the system's scope includes the host
		p.do("fence.proxy.tensormap::generic.acquire.sys [%s], 128;", tensorMap)
	case simt.TMAPrefetch:
		dims, from := box(op.Args[1:])
		p.do("cp.async.bulk.prefetch.tensor.%dd.L2.global %s;", dims, from)
	case simt.TMAStore:
		dims, to := box(op.Args[2:])
		p.do("cp.async.bulk.tensor.%dd.global.shared::cta.bulk_group %s, %s;", dims, to, p.at(op.Args[1]))
	default:
		coordinates := op.Args[3:]
		var mode, offsets, multicast, receivers, hint, policy string
		if last := len(coordinates) - 1; op.Flags&ir.Transient != 0 {
			coordinates, hint, policy = coordinates[:last], ".L2::cache_hint", ", "+p.in(b.cachePolicy(coordinates[last]))
		}
		if op.Flags&simt.Im2col != 0 {
			rank := len(coordinates)/2 + 1
			var shorts []emit.Value
			for _, offset := range coordinates[rank:] {
				shorts = append(shorts, b.NewTrunc(b.Get(offset), types.I16))
			}
			coordinates, mode, offsets = coordinates[:rank], ".im2col", ", "+p.ins(shorts)
		}
		dims, from := box(coordinates)
		if op.Imm != 0 {
			multicast, receivers = ".multicast::cluster", fmt.Sprintf(", %d", op.Imm)
		}
		p.do("%scp.async.bulk.tensor.%dd.shared::cluster.global%s.mbarrier::complete_tx::bytes%s %s, %s, %s%s%s;",
			guard, dims, mode, multicast+hint, p.at(op.Args[1]), from, p.at(op.Args[2]), offsets, receivers+policy)
	}
}

// The cache policies, as CUTLASS encodes them. createpolicy cannot make the first, and with its
// evict_normal an H100 takes up to 45% longer over tiles that several workgroups copy.
const noPolicy, evictFirst = 0x1000 << 48, 0x12F0 << 48

func (b *backend) cachePolicy(isTransient *simt.Value) emit.Value {
	isPlain := b.NewICmp(enum.IPredEQ, b.Get(isTransient), emit.I32(0))
	return b.NewSelect(isPlain, constant.NewInt(types.I64, noPolicy), constant.NewInt(types.I64, evictFirst))
}

// completeAbsent tells each workgroup that a copy goes to of the bytes that will not come.
func (b *backend) completeAbsent(load *simt.Value, bytes emit.Value) {
	some := b.NewICmp(enum.IPredNE, bytes, emit.I32(0))
	if p := b.ptx(); load.Imm == 0 {
		p.do("@%s mbarrier.complete_tx.relaxed.cta.shared::cta.b64 %s, %s;", p.in(some), p.at(load.Args[2]), p.in(bytes))
	}
	base, offset := load.Args[2].Offset()
	for rank := range bits.OnesCount64(uint64(load.Imm)) {
		p, remote := b.ptx(), b.apply("mapa.shared::cluster.u32", b.shared.Type(), b.sharedAddress(base), emit.I32(rank))
		p.do("@%s mbarrier.complete_tx.relaxed.cluster.shared::cluster.b64 [%s+%d], %s;", p.in(some), p.in(remote), offset, p.in(bytes))
	}
}
