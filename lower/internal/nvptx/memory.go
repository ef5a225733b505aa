package nvptx

import (
	"fmt"
	"slices"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/types"

	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

type sharedKey struct{ offset *simt.Value }

// sharedAddress takes a nil offset for 0.
func (b *backend) sharedAddress(offset *simt.Value) emit.Value {
	if offset == nil || offset.Is(0) {
		return b.shared
	}
	return b.Once(sharedKey{offset}, offset.Depth, func() emit.Value { return b.NewAdd(b.shared, b.Get(offset)) })
}

// accessType names the type by which a value moves, which for a narrow one extends it with zeros.
func accessType(t simt.Type) string {
	name := fmt.Sprintf("b%d", max(32, t.Elem.Bits()))
	switch words := emit.WordsIn(t); {
	case t.Bits() < 32:
		return fmt.Sprintf("u%d", t.Bits())
	case words > 1:
		return fmt.Sprintf("v%d.%s", words, name)
	}
	return name
}

func (p *ptx) loaded(t simt.Type) string { return p.outs(emit.WordsIn(t), emit.WordType(t.Elem)) }

func (p *ptx) stored(v *simt.Value) string {
	if v.Type == simt.Of(elem.Bool) {
		return p.in(p.Resize(p.Get(v), types.I32))
	}
	words := p.Words(v)
	if v.Type.Lanes == 1 && v.Type.Elem.Bits() == 8 {
		words = []emit.Value{emit.LowByte(words[0])}
	}
	return p.ins(words)
}

func (b *backend) defineLoaded(op *simt.Value, words []emit.Value) {
	if op.Type.Lanes == 1 {
		b.Define(op, b.FromMemory(words[0], op.Type))
	} else {
		b.DefineWords(op, words)
	}
}

type addressKey struct{ base, uniform, own *simt.Value }

func (b *backend) globalAddress(base, uniform, own *simt.Value) emit.Value {
	plus := func(x emit.Value, offset *simt.Value) emit.Value {
		if offset.Is(0) {
			return x
		}
		return b.NewAdd(x, b.Resize(b.Get(offset), types.I64))
	}
	depth := max(base.Depth, uniform.Depth)
	common := b.Once(addressKey{base, uniform, nil}, depth, func() emit.Value { return plus(b.Get(base), uniform) })
	return b.Once(addressKey{base, uniform, own}, max(depth, own.Depth), func() emit.Value { return plus(common, own) })
}

// global uses coherent loads even for inputs: ptxas may move the others above the wait for an earlier launch.
func (b *backend) global(op *simt.Value) {
	p, mask := b.ptx(), op.Args[3]
	address := func() string {
		return fmt.Sprintf("[%s+%d]", p.in(b.globalAddress(op.Args[0], op.Args[1], op.Args[2])), op.Imm)
	}
	switch op.Code {
	case simt.GlobalLoad:
		words := p.loaded(op.Type)
		if mask.Is(0) { // ptxas 13.0 would find the zeros itself, and then convert their upper half wrongly
			b.defineLoaded(op, slices.Repeat([]emit.Value{emit.Zero(p.results[0])}, len(p.results)))
			return
		}
		if !mask.Is(1) {
			p.tie(slices.Repeat([]emit.Value{emit.Zero(p.results[0])}, len(p.results)))
		}
		b.defineLoaded(op, p.do("%sld.global.%s %s, %s;", p.when(mask), accessType(op.Type), words, address()))
	case simt.AsyncCopy:
		bytes, cache := op.Type.Bits()/8, "ca"
		if bytes == 16 {
			cache = "cg"
		}
		p.do("cp.async.%s.shared.global %s, %s, %d, %s;", cache, p.at(op.Args[4]), address(), bytes,
			p.in(b.NewSelect(b.Get(mask), emit.I32(bytes), emit.I32(0))))
	case simt.GlobalStore:
		p.do("%sst.global.%s %s, %s;", p.when(mask), accessType(op.Args[4].Type), address(), p.stored(op.Args[4]))
	case simt.GlobalSetBits:
		p.do("%sred.global.and.b32 %s, %s;", p.when(mask), address(), p.in(b.NewXor(b.Get(op.Args[5]), emit.I32(-1))))
		p = b.ptx()
		p.do("%sred.global.or.b32 %s, %s;", p.when(mask), address(), p.in(b.Get(op.Args[4])))
	default:
		p.do("%sred.global.add.%s %s, %s;", p.when(mask), typeNames[op.Args[4].Type.Elem], address(), p.in(b.Get(op.Args[4])))
	}
}

func (b *backend) sharedAccess(op *simt.Value) {
	switch p := b.ptx(); op.Code {
	case simt.SharedLoad:
		b.defineLoaded(op, p.do("ld.shared.%s %s, %s;", accessType(op.Type), p.loaded(op.Type), p.at(op.Args[0])))
	case simt.MatrixLoad:
		b.DefineWords(op, p.do("ldmatrix.sync.aligned.m8n8.x4%s.shared.b16 %s, %s;", []string{"", ".trans"}[op.Imm], p.loaded(op.Type),
			p.at(op.Args[0])))
	case simt.SharedStore:
		p.do("st.shared.%s %s, %s;", accessType(op.Args[1].Type), p.at(op.Args[0]), p.stored(op.Args[1]))
	default:
		p.do("stmatrix.sync.aligned.m8n8.x4%s.shared.b16 %s, %s;", []string{"", ".trans"}[op.Imm], p.at(op.Args[0]), p.stored(op.Args[1]))
	}
}

// AtomicScope implements emit.Backend. LLVM 19 knows no scope by name.
func (b *backend) AtomicScope() (string, ll.Metadata) { return "", nil }

// AtomicAddHalf implements emit.Backend.
func (b *backend) AtomicAddHalf(t elem.Type, address, x emit.Value) emit.Value {
	if !slices.Contains(b.Target.AtomicHalves, t) {
		return nil
	}
	p := b.ptx()
	return b.NewZExt(p.do("atom.global.add.noftz.%s %s, [%s], %s;", typeNames[t], p.out(types.I16), p.in(address), p.in(b.NewTrunc(x, types.I16)))[0], types.I32)
}
