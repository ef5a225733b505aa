// Package amdgpu lowers what is particular to AMD's GPUs.
package amdgpu

import (
	"fmt"
	"strconv"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

// Address spaces.
const (
	globalSpace   = 1
	sharedSpace   = 3
	constantSpace = 4
)

type backend struct {
	*emit.Emitter
	params, shared emit.Value
	firstThread    emit.Value           // of the wave
	data           map[*simt.Value]bool // what isData has found
	fetches        bool                 // the function loads straight into LDS
}

// unused lists the inputs that LLVM would otherwise reserve registers for.
var unused = []string{
	"dispatch-ptr", "queue-ptr", "dispatch-id", "workgroup-id-y", "workgroup-id-z", "workitem-id-y", "workitem-id-z", "lds-kernel-id",
	"hostcall-ptr", "heap-ptr", "multigrid-sync-arg", "default-queue", "completion-action", "flat-scratch-init",
}

// New declares the emitter's function as a kernel.
func New(e *emit.Emitter) emit.Backend {
	f, b := e.Source, &backend{Emitter: e, data: map[*simt.Value]bool{}}
	e.TargetTriple = "amdgcn-amd-amdhsa"
	e.List("llvm.module.flags", e.Node(`!{i32 1, !"amdhsa_code_object_version", i32 500}`))
	params := ll.NewParam("params", emit.Pointer(constantSpace))
	params.Attrs = []ll.ParamAttribute{ll.ByRef{Typ: types.NewArray(uint64(max(f.ParamBytes, 4)), types.I8)}, ll.Align(16)}
	kernel := e.NewFunc(f.Symbol, types.Void, params)
	kernel.CallingConv = enum.CallingConvAMDGPUKernel
	kernel.FuncAttrs = []ll.FuncAttribute{
		enum.FuncAttrNoUnwind,
		ll.AttrPair{Key: "amdgpu-flat-work-group-size", Value: fmt.Sprintf("%d,%d", f.Threads, f.Threads)},
		ll.AttrPair{Key: "uniform-work-group-size", Value: "true"},
		ll.AttrPair{Key: "amdgpu-waves-per-eu", Value: strconv.Itoa(b.wavesPerSIMD())},
		// Sums stay in vector registers, where scaling reaches them. LLVM 19 knows the first name.
		ll.AttrString("amdgpu-no-agpr"), ll.AttrPair{Key: "amdgpu-agpr-alloc", Value: "0"},
	}
	for _, input := range unused {
		kernel.FuncAttrs = append(kernel.FuncAttrs, ll.AttrString("amdgpu-no-"+input))
	}
	e.Begin(kernel)
	e.KeepLines()
	b.params, b.firstThread = params, b.uniform(b.intrinsic("workitem.id.x", types.I32))
	f.Body.Walk(func(op *simt.Value) { b.fetches = b.fetches || op.Code == simt.AsyncCopy })
	if f.SharedBytes > 0 {
		lds := e.NewGlobalDef(f.Symbol+".lds", emit.Poison(types.NewArray(uint64(f.SharedBytes), types.I8)))
		lds.Linkage, lds.AddrSpace, lds.Align, lds.Typ = enum.LinkageInternal, sharedSpace, 16, emit.Pointer(sharedSpace)
		b.shared = lds
	}
	return b
}

// wavesPerSIMD is the least occupancy that LLVM must keep. Two waves leave each 256
// registers; asking for more could only bring spills.
func (b *backend) wavesPerSIMD() int {
	return max(2, (b.Source.Threads/b.Target.WaveSize+b.Target.Rates.SIMDs-1)/b.Target.Rates.SIMDs)
}

func (b *backend) intrinsic(name string, result types.Type, args ...emit.Value) emit.Value {
	return b.Call("amdgcn."+name, result, args...)
}

// Effect implements emit.Backend.
func (b *backend) Effect(op *simt.Value) {
	switch op.Code {
	case simt.Thread:
		b.Define(op, b.thread())
	case simt.GlobalLoad, simt.GlobalStore, simt.GlobalAdd, simt.GlobalSetBits:
		b.global(op)
	case simt.SharedLoad, simt.SharedStore:
		b.sharedAccess(op)
	case simt.FetchAdd, simt.CompareSwap:
		b.Define(op, b.betweenWorkgroups(op))
	case simt.AsyncCopy:
		b.fetch(op)
	case simt.WaitGroup:
		b.awaitFetches(op.Imm)
	case simt.Shuffle:
		b.Define(op, b.Wordwise(b.Get(op.Args[0]), func(word emit.Value) emit.Value { return b.shuffle(word, op.Imm, op.Args[1]) }))
	case simt.Matrix:
		b.Define(op, b.matrix(op))
	case simt.Barrier:
		b.barrier(op)
	case simt.OrderFence:
		b.intrinsic("sched.barrier", types.Void, emit.I32(0))
	case simt.Priority:
		b.intrinsic("s.setprio", types.Void, emit.Int(types.I16, op.Imm))
	default:
		panic(fmt.Sprintf("%s has no %s", b.Target.Name, op.Code))
	}
}

// thread counts lanes anew, so that no vector register holds the index in between.
func (b *backend) thread() emit.Value {
	first := b.Asm("", "=s,0", true, []types.Type{types.I32}, b.firstThread)[0]
	lane := b.intrinsic("mbcnt.lo", types.I32, emit.I32(-1), first)
	if b.Target.WaveSize > 32 {
		return b.intrinsic("mbcnt.hi", types.I32, emit.I32(-1), lane)
	}
	return lane
}

// Patterns of DPP, which takes an operand from another lane of its row of 16.
const (
	swapNeighbours = 0b10_11_00_01
	swapPairs      = 0b01_00_11_10
	reverseQuads   = 0b00_01_10_11
	rotateByEight  = 0x128
	reverseEights  = 0x141
)

// withinRow lists the patterns that together exchange lanes at a distance.
var withinRow = map[int64][]int{1: {swapNeighbours}, 2: {swapPairs}, 4: {reverseEights, reverseQuads}, 8: {rotateByEight}}

func (b *backend) shuffle(word emit.Value, distance int64, thread *simt.Value) emit.Value {
	const allRows, allBanks = 15, 15
	if patterns := withinRow[distance]; patterns != nil {
		for _, pattern := range patterns {
			word = b.intrinsic("update.dpp.i32", types.I32, emit.I32(0), word, emit.I32(pattern), emit.I32(allRows), emit.I32(allBanks), emit.Bool(true))
		}
		return word
	}
	if distance <= int64(b.Target.LaneReach) { // one result has the lower lanes' words twice, and the other the upper lanes'
		no := emit.Bool(false)
		both := b.intrinsic(fmt.Sprintf("permlane%d.swap", distance), types.NewStruct(types.I32, types.I32), word, word, no, no)
		isUpper := b.NewICmp(enum.IPredNE, b.NewAnd(b.Get(thread), emit.I32(distance)), emit.I32(0))
		return b.NewSelect(isUpper, b.NewExtractValue(both, 0), b.NewExtractValue(both, 1))
	}
	if distance < 32 { // the pattern is an XOR mask, an OR mask and an AND mask of five bits each
		return b.intrinsic("ds.swizzle", types.I32, word, emit.I32(distance<<10|0x1F))
	}
	lane := b.NewAnd(b.NewXor(b.Get(thread), emit.I32(distance)), emit.I32(b.Target.WaveSize-1))
	return b.intrinsic("ds.bpermute", types.I32, b.NewShl(lane, emit.I32(2)), word)
}

// Pure implements emit.Backend.
func (b *backend) Pure(v *simt.Value) emit.Value {
	switch v.Code {
	case simt.Param:
		return b.constant(b.params, v.Imm, v.Type)
	case simt.Field:
		return b.constant(b.NewIntToPtr(b.Get(v.Args[0]), emit.Pointer(constantSpace)), v.Imm, v.Type)
	case ir.Workgroup:
		return b.intrinsic("workgroup.id.x", types.I32)
	case ir.Workgroups: // the first hidden argument
		return b.constant(b.intrinsic("implicitarg.ptr", emit.Pointer(constantSpace)), 0, v.Type)
	case simt.Copy:
		// LLVM keeps a rotation by no bytes. It would keep a move in inline assembly too, but not give it its wait states.
		return b.Wordwise(b.Get(v.Args[0]), func(word emit.Value) emit.Value { return b.intrinsic("alignbyte", types.I32, word, word, emit.I32(0)) })
	case simt.Uniform:
		return b.uniform(b.Get(v.Args[0]))
	case ir.Add, ir.Sub, simt.FMA:
		return b.addExactly(v)
	case ir.Min, ir.Max:
		return b.clamp(v)
	case ir.Bitcast:
		return b.floatFromBits(v)
	case ir.And:
		return b.inRange(v)
	case ir.Div, ir.Rem, ir.CeilDiv:
		// Only the vector units divide, and LLVM would keep all that follows there.
		if v.Type.Elem.IsInt() && !v.Divergent && v.Args[1].Code != ir.Const {
			return b.uniform(b.Divide(v))
		}
	}
	return nil
}

func (b *backend) uniform(x emit.Value) emit.Value {
	return b.Wordwise(x, func(word emit.Value) emit.Value { return b.Generic("amdgcn.readfirstlane", word) })
}

// constant reads a parameter, which takes at least a word.
func (b *backend) constant(block emit.Value, offset int64, t simt.Type) emit.Value {
	return b.Load(emit.TypeOf(t), b.Offset(block, emit.I32(offset)), max(4, t.Bits()/8))
}
