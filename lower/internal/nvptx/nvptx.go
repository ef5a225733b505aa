// Package nvptx lowers what is particular to NVIDIA's GPUs. It writes most of that as
// inline PTX, which means the same to every version of LLVM.
package nvptx

import (
	"fmt"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

const sharedSpace = 3

type backend struct {
	*emit.Emitter
	shared emit.Value // the address of shared memory
}

// New declares the emitter's function as a kernel.
func New(e *emit.Emitter) emit.Backend {
	f := e.Source
	e.TargetTriple = "nvptx64-nvidia-cuda"
	params := ll.NewParam("params", emit.Pointer(0))
	params.Attrs = []ll.ParamAttribute{ll.Byval{Typ: types.NewArray(uint64(max(f.ParamBytes, 4)), types.I8)}, ll.Align(64)}
	kernel := e.NewFunc(f.Symbol, types.Void, params)
	kernel.FuncAttrs = []ll.FuncAttribute{enum.FuncAttrNoUnwind, enum.FuncAttrConvergent}
	annotate := func(key string, value int) {
		e.List("nvvm.annotations", e.Node(`!{ptr @%s, !"%s", i32 %d}`, f.Symbol, key, value))
	}
	annotate("kernel", 1)
	annotate("maxntidx", f.Threads)
	annotate("minctasm", f.Resident)
	if f.Cluster > 1 {
		annotate("cluster_dim_x", f.Cluster)
	}
	e.Begin(kernel)
	if len(e.Globals) == 0 {
		memory := e.NewGlobal("shared", types.NewArray(0, types.I8))
		memory.Linkage, memory.AddrSpace, memory.Align, memory.Typ = enum.LinkageExternal, sharedSpace, 8*ir.LineBytes,
			emit.Pointer(sharedSpace)
	}
	return &backend{Emitter: e, shared: e.NewPtrToInt(e.Globals[0], types.I32)}
}

// plain holds the operations that are one instruction without operands.
var plain = map[ir.Code]string{
	simt.MatrixBegin:    "wgmma.fence.sync.aligned;",
	simt.MatrixEnd:      "wgmma.commit_group.sync.aligned;",
	simt.ProxyFence:     "fence.proxy.async.shared::cta;",
	simt.WaveBarrier:    "bar.warp.sync 0xffffffff;",
	simt.ClusterBarrier: "barrier.cluster.arrive.relaxed; barrier.cluster.wait;",
	simt.ClusterMeet:    "barrier.cluster.arrive.release; barrier.cluster.wait.acquire;",
	simt.ClusterArrive:  "barrier.cluster.arrive.relaxed;",
	simt.ClusterWait:    "barrier.cluster.wait;",
	simt.MbarrierFence:  "fence.mbarrier_init.release.cluster;",
	simt.CommitGroup:    "cp.async.commit_group;",
	simt.TMAStoreCommit: "cp.async.bulk.commit_group;",
	// ptxas knows no fence but a branch. This one is never taken.
	simt.OrderFence:           "{ .reg .pred p; .reg .b32 n; again: mov.u32 n, %nctaid.y; setp.eq.u32 p, n, 0; @p bra.uni again; }",
	simt.WaitForPrerequisites: "griddepcontrol.wait;",
	simt.LaunchDependents:     "griddepcontrol.launch_dependents;",
}

// counted holds those whose one operand is Imm.
var counted = map[ir.Code]string{
	simt.MatrixWait:   "wgmma.wait_group.sync.aligned",
	simt.TMAStoreWait: "cp.async.bulk.wait_group.read",
	simt.WaitGroup:    "cp.async.wait_group",
	simt.ShrinkTo:     "setmaxnreg.dec.sync.aligned.u32",
	simt.GrowTo:       "setmaxnreg.inc.sync.aligned.u32",
}

// The first of the named barriers of which each warpgroup has one. Barrier 0 is the workgroup's, and 1 the consumers'.
const groupBarriers, turnBarriers = 2, 10

// Effect implements emit.Backend.
func (b *backend) Effect(op *simt.Value) {
	p := b.ptx()
	switch op.Code {
	case simt.Thread:
		b.Define(op, p.do("mov.u32 %s, %%tid.x;", p.out(types.I32))[0])
	case simt.GlobalLoad, simt.GlobalStore, simt.GlobalAdd, simt.GlobalSetBits, simt.AsyncCopy:
		b.global(op)
	case simt.SharedLoad, simt.SharedStore, simt.MatrixLoad, simt.MatrixStore:
		b.sharedAccess(op)
	case simt.Shuffle:
		b.Define(op, b.Wordwise(b.Get(op.Args[0]), func(word emit.Value) emit.Value { return b.shuffle("bfly", word, op.Imm) }))
	case simt.PeerStore:
		b.peerStore(op)
	case simt.Matrix:
		b.matrix(op)
	case simt.MatrixReady:
		b.ready(op)
	case simt.Barrier:
		if op.Imm == 0 {
			p.do("bar.sync 0;")
		} else {
			p.do("bar.sync 1, %d;", op.Imm)
		}
	case simt.GroupBarrier:
		p.do("bar.sync %s, %d;", p.in(b.Plus(b.Get(op.Args[0]), groupBarriers)), op.Imm)
	case simt.TurnWait:
		p.do("bar.sync %s, %d;", p.in(b.Plus(b.Get(op.Args[0]), turnBarriers)), op.Imm)
	case simt.TurnGive:
		p.do("bar.arrive %s, %d;", p.in(b.Plus(b.Get(op.Args[0]), turnBarriers)), op.Imm)
	case simt.Elect:
		b.Define(op, p.do("elect.sync _|%s, 0xffffffff;", p.out(types.I1))[0])
	case simt.MbarrierInit, simt.MbarrierWait, simt.MbarrierTest, simt.MbarrierExpect, simt.MbarrierArriveOnCopy, simt.MbarrierArrive:
		b.mbarrier(op)
	case simt.FetchAdd, simt.CompareSwap, simt.ClusterStore:
		b.betweenWorkgroups(op)
	case simt.TMALoad, simt.TMAStore, simt.TMAPrefetch, simt.MapAcquire, simt.MapPrefetch:
		b.tma(op)
	case simt.MatrixWait, simt.WaitGroup, simt.TMAStoreWait, simt.ShrinkTo, simt.GrowTo:
		p.do("%s %d;", counted[op.Code], op.Imm)
	default:
		if plain[op.Code] == "" {
			panic(fmt.Sprintf("%s has no %s", b.Target.Name, op.Code))
		}
		p.do("%s", plain[op.Code])
	}
}

func (b *backend) shuffle(mode string, word emit.Value, lane int64) emit.Value {
	return b.Call("nvvm.shfl.sync."+mode+".i32", types.I32, emit.I32(-1), word, emit.I32(lane), emit.I32(31))
}

// Pure implements emit.Backend.
func (b *backend) Pure(v *simt.Value) emit.Value {
	p, params := b.ptx(), b.Source.Symbol+"_param_0"
	switch v.Code {
	case simt.Param:
		return p.compute("ld.param.b%d %s, [%s+%d];", max(32, v.Type.Bits()), p.out(emit.TypeOf(v.Type)), params, v.Imm)[0]
	case simt.ParamAt:
		return b.Plus(p.compute("mov.u64 %[1]s, %[2]s; cvta.param.u64 %[1]s, %[1]s;", p.out(types.I64), params)[0], v.Imm)
	case simt.Field: // an earlier launch may write the table, so the read stays behind the wait for it
		return p.do("ld.global.b%d %s, [%s+%d];", max(32, v.Type.Bits()), p.out(emit.TypeOf(v.Type)), p.in(b.Get(v.Args[0])), v.Imm)[0]
	case simt.SharedAt:
		return b.sharedAddress(v.Args[0])
	case simt.SharedOrigin:
		return b.origin()
	case ir.Workgroup:
		return b.Call("nvvm.read.ptx.sreg.ctaid.x", types.I32)
	case ir.Workgroups:
		return b.Call("nvvm.read.ptx.sreg.nctaid.x", types.I32)
	case simt.Uniform:
		return b.uniform(v.Args[0])
	case ir.Convert:
		if v.Args[0].Type.Elem == elem.F32 && v.Type.Elem == elem.I32 {
			return b.apply("cvt.rzi.s32.f32", types.I32, b.Get(v.Args[0]))
		}
	}
	return nil
}

// uniform lets ptxas keep what follows from a warp's number in uniform registers. Other
// scalars may be computed by one lane alone, where a shuffle would hang.
func (b *backend) uniform(v *simt.Value) emit.Value {
	if v.Code == ir.Shr && v.Args[0].Code == simt.Thread {
		return b.shuffle("idx", b.Get(v), 0)
	}
	return b.Get(v)
}
