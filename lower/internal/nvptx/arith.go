package nvptx

import (
	"github.com/llir/llvm/ir/types"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

var (
	typeNames = map[elem.Type]string{
		elem.F32: "f32", elem.F16: "f16", elem.BF16: "bf16", elem.F8E4M3: "e4m3", elem.F8E5M2: "e5m2", elem.I32: "s32", elem.I8: "s8",
		elem.U8: "u8",
	}
	approximations = map[ir.Code]string{ir.Exp2: "ex2", ir.Log2: "lg2", ir.Rsqrt: "rsqrt", ir.Div: "rcp"}
)

// Approximate implements emit.Backend.
func (b *backend) Approximate(code ir.Code, x emit.Value) emit.Value {
	return b.apply(approximations[code]+".approx.ftz.f32", types.Float, x)
}

// Selector implements emit.Backend.
func (b *backend) Selector(bytes [4]int) int64 {
	return int64(bytes[0] | bytes[1]<<4 | bytes[2]<<8 | bytes[3]<<12)
}

// Permute implements emit.Backend.
func (b *backend) Permute(low, high, selector emit.Value) emit.Value {
	return b.Call("nvvm.prmt", types.I32, low, high, selector)
}

// Blend implements emit.Backend.
func (b *backend) Blend(word emit.Value, mask, flips int64) emit.Value {
	p := b.ptx()
	return p.compute("lop3.b32 %s, %s, %d, %d, 0x6A;", p.out(types.I32), p.in(word), mask, flips)[0]
}

// Insert implements emit.Backend. From ands and an or, ptxas would make two instructions.
func (b *backend) Insert(word, other emit.Value, mask int64) emit.Value {
	const x, y, z = 0xF0, 0xCC, 0xAA // the truth tables of lop3's operands
	p := b.ptx()
	return p.compute("lop3.b32 %s, %s, %s, %d, %#x;", p.out(types.I32), p.in(word), p.in(other), mask, x&^z|y&z)[0]
}

func (b *backend) converts(t elem.Type) bool {
	return b.Target.ConvertsF8 && (t == b.Target.F8 || t == b.Target.BF8)
}

// Half implements emit.Backend.
func (b *backend) Half(x emit.Value) emit.Value { return b.NewFPTrunc(x, types.Half) }

// Narrow implements emit.Backend.
func (b *backend) Narrow(to elem.Type, low, high emit.Value) emit.Value {
	switch {
	case to.Bits() == 16:
		return b.apply("cvt.rn."+typeNames[to]+"x2.f32", types.I32, high, low)
	case b.converts(to):
		return b.NewZExt(b.apply("cvt.rn.satfinite."+typeNames[to]+"x2.f32", types.I16, high, low), types.I32)
	}
	return nil
}

// FloatsToBytes is one instruction on Hopper, at four times the rate of a single conversion.
func (b *backend) FloatsToBytes(to elem.Type, toNearest bool, low, high, rest emit.Value) emit.Value {
	convert := "cvt.rzi.s32.f32"
	if toNearest {
		convert = "cvt.rni.s32.f32"
	}
	return b.apply("cvt.pack.sat."+typeNames[to]+".s32.b32", types.I32, b.apply(convert, types.I32, high), b.apply(convert, types.I32, low), rest)
}

// Widen implements emit.Backend.
func (b *backend) Widen(from elem.Type, word emit.Value, index int) emit.Value {
	if from != elem.F8E4M3 || !b.converts(from) {
		return nil
	}
	pair := b.halves(b.Field(word, index/2*16, 16))
	return b.NewFPExt(b.NewExtractElement(b.Cast(pair, emit.Vector(2, types.Half)), emit.I32(index%2)), types.Float)
}

// WidenPair implements emit.Backend.
func (b *backend) WidenPair(pair []*simt.Value) emit.Value {
	if !b.Target.ConvertsF8 {
		return nil
	}
	low, i := b.Locate(pair[0])
	high, j := b.Locate(pair[1])
	return b.halves(b.Permute(low, high, emit.I32(b.Selector([4]int{i, 4 + j}))))
}

func (b *backend) halves(bytes emit.Value) emit.Value {
	return b.apply("cvt.rn.f16x2.e4m3x2", types.I32, b.NewTrunc(bytes, types.I16))
}

// Pairs implements emit.Backend. It uses fma, which alone every target has for bf16.
func (b *backend) Pairs(t elem.Type) func(code ir.Code, x, y emit.Value) emit.Value {
	const negativeZeros = 0x80008000
	return func(code ir.Code, x, y emit.Value) emit.Value {
		fma := "fma.rn." + typeNames[t] + "x2"
		if code == ir.Mul {
			return b.apply(fma, types.I32, x, y, emit.I32(int64(negativeZeros)))
		}
		sign := map[ir.Code]float64{ir.Add: 1, ir.Sub: -1}[code]
		return b.apply(fma, types.I32, y, emit.I32(int64(t.Encode(sign)*0x10001)), x)
	}
}
