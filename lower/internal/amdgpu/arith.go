package amdgpu

import (
	"math"

	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

var (
	approximations = map[ir.Code]string{ir.Exp2: "exp2", ir.Log2: "log", ir.Rsqrt: "rsq", ir.Div: "rcp"}
	halfPair       = emit.Vector(2, types.Half)
)

// Approximate implements emit.Backend.
func (b *backend) Approximate(code ir.Code, x emit.Value) emit.Value {
	return b.Generic("amdgcn."+approximations[code], x)
}

// Selector implements emit.Backend.
func (b *backend) Selector(bytes [4]int) int64 {
	return int64(bytes[0] | bytes[1]<<8 | bytes[2]<<16 | bytes[3]<<24)
}

// Permute implements emit.Backend.
func (b *backend) Permute(low, high, selector emit.Value) emit.Value {
	return b.intrinsic("perm", types.I32, high, low, selector)
}

type registerKey int64

// Blend implements emit.Backend. v_and_or_b32 has room for one constant; the other lives in a register.
func (b *backend) Blend(word emit.Value, mask, flips int64) emit.Value {
	if mask&flips != 0 {
		return b.NewXor(b.NewAnd(word, emit.I32(mask)), emit.I32(flips))
	}
	held := b.Once(registerKey(flips), 0, func() emit.Value { return b.opaque(emit.I32(flips)) })
	return b.NewOr(b.NewAnd(word, emit.I32(mask)), held)
}

// Insert implements emit.Backend.
func (b *backend) Insert(word, other emit.Value, mask int64) emit.Value {
	return b.NewOr(b.NewAnd(word, emit.I32(^mask)), b.NewAnd(other, emit.I32(mask)))
}

// byteFloat returns the instructions' name for a type that they convert, or "".
func (b *backend) byteFloat(t elem.Type) string {
	if !b.Target.ConvertsF8 {
		return ""
	}
	return map[elem.Type]string{b.Target.F8: "fp8", b.Target.BF8: "bf8"}[t]
}

// opaque passes a word through an empty piece of assembly, so that LLVM folds nothing across it.
func (b *backend) opaque(x emit.Value) emit.Value {
	return b.Asm("", "=v,0", false, []types.Type{x.Type()}, x)[0]
}

// Half implements emit.Backend. LLVM selects a rounded product as v_fma_mix that adds +0, which
// turns −0 into +0. So whatever it might find to be a product passes through an empty piece of assembly.
func (b *backend) Half(x emit.Value) emit.Value {
	switch x.(type) {
	case *ll.InstFMul, *ll.InstFDiv, *ll.InstFNeg, *ll.InstSelect:
		x = b.opaque(x)
	}
	return b.NewFPTrunc(x, types.Half)
}

type negativeZeroKey struct{}

// TimesHalf multiplies by v_fma_mix. Adding −0 changes no product, so LLVM must not see that it does.
func (b *backend) TimesHalf(x, word emit.Value, half int) emit.Value {
	zero := b.Once(negativeZeroKey{}, 0, func() emit.Value {
		return b.Cast(b.Asm("", "=s,0", false, []types.Type{types.I32}, emit.I32(math.MinInt32))[0], types.Float)
	})
	return b.Generic("fma", b.NewFPExt(b.NewExtractElement(b.Cast(word, halfPair), emit.I32(half)), types.Float), x, zero)
}

// floatFromBits emits a bitcast to f32 or f16 on CDNA, or returns nil. LLVM folds the extraction of a signed
// byte or half into the instruction that uses it (SDWA), and if that one takes floats, loses the
// sign extension or encodes it as a negation. So the bits pass through an empty piece of assembly.
func (b *backend) floatFromBits(v *simt.Value) emit.Value {
	switch {
	case b.Target.Generation != 9 || v.Args[0].Code == ir.Const:
	case v.Type.Elem == elem.F32:
		return b.opaque(b.Cast(b.Get(v.Args[0]), types.Float))
	case v.Type == simt.Of(elem.F16) && v.Args[0].Type.Elem.IsInt():
		return b.Cast(b.opaque(b.Get(v.Args[0])), emit.TypeOf(v.Type))
	}
	return nil
}

// clamp emits the outer half of a clamp of f32, or returns nil. LLVM makes a median of it, and would move a
// later negation into that, so that a NaN gives the other bound. So the result passes through an empty piece of assembly.
func (b *backend) clamp(v *simt.Value) emit.Value {
	isOtherBound := func(x *simt.Value) bool { return (x.Code == ir.Min || x.Code == ir.Max) && x.Code != v.Code }
	if v.Type != simt.Of(elem.F32) || !isOtherBound(v.Args[0]) && !isOtherBound(v.Args[1]) {
		return nil
	}
	return b.opaque(b.Real(v.Code, []emit.Value{b.Get(v.Args[0]), b.Get(v.Args[1])}))
}

// Narrow implements emit.Backend.
func (b *backend) Narrow(to elem.Type, low, high emit.Value) emit.Value {
	if to == elem.F16 {
		return b.Cast(b.Join(b.Half(low), b.Half(high)), types.I32)
	}
	if to == elem.BF16 && b.Target.ConvertsBF16 {
		pair := &ll.InstFPTrunc{From: b.Join(low, high), To: emit.Vector(2, emit.BFloat)}
		b.Insts = append(b.Insts, pair)
		return b.Cast(pair, types.I32)
	}
	name := b.byteFloat(to)
	if name == "" {
		return nil
	}
	// The instruction turns what overflows into a NaN, and the median drops a true one.
	saturate := func(x emit.Value) emit.Value {
		return b.NewSelect(b.IsNaN(x), x, b.Generic("amdgcn.fmed3", x, emit.F32(to.Max()), emit.F32(to.Min())))
	}
	return b.intrinsic("cvt.pk."+name+".f32", types.I32, saturate(low), saturate(high), emit.I32(0), emit.Bool(false))
}

// Widen implements emit.Backend.
func (b *backend) Widen(from elem.Type, word emit.Value, index int) emit.Value {
	if name := b.byteFloat(from); name != "" {
		return b.intrinsic("cvt.f32."+name, types.Float, word, emit.I32(index))
	}
	return nil
}

// WidenPair implements emit.Backend.
func (b *backend) WidenPair(pair []*simt.Value) emit.Value {
	if b.byteFloat(elem.F8E4M3) == "" {
		return nil
	}
	low, i := b.Locate(pair[0])
	high, j := b.Locate(pair[1])
	return b.Narrow(elem.F16, b.Widen(elem.F8E4M3, low, i), b.Widen(elem.F8E4M3, high, j))
}

// Pairs implements emit.Backend.
func (b *backend) Pairs(t elem.Type) func(code ir.Code, x, y emit.Value) emit.Value {
	if t != elem.F16 {
		return nil
	}
	return func(code ir.Code, x, y emit.Value) emit.Value {
		switch x, y = b.Cast(x, halfPair), b.Cast(y, halfPair); code {
		case ir.Add:
			return b.Cast(b.NewFAdd(x, y), types.I32)
		case ir.Sub:
			return b.Cast(b.NewFSub(x, y), types.I32)
		}
		return b.Cast(b.NewFMul(x, y), types.I32)
	}
}

// inRange emits 0 ≤ x && x < extent as one unsigned comparison, or returns nil. LLVM does not know that an extent is never negative.
func (b *backend) inRange(v *simt.Value) emit.Value {
	for i, below := range v.Args {
		other := v.Args[1-i]
		if below.Code != ir.Lt || !below.Args[0].Type.Elem.IsInt() || !below.Args[1].NonNegative() || other.Code != ir.Not {
			continue
		}
		if negative := other.Args[0]; negative.Code == ir.Lt && negative.Args[0] == below.Args[0] && negative.Args[1].Is(0) {
			return b.NewICmp(enum.IPredULT, b.Get(below.Args[0]), b.Get(below.Args[1]))
		}
	}
	return nil
}
