package target

import (
	"fmt"

	"tilec/ir"
	"tilec/ir/elem"
)

// FMAName is the name of the stand-in that FMA returns.
const FMAName = "fma"

func registers(place, size, weight int) ir.Digit {
	return ir.Digit{Place: place, Size: size, Weight: weight}
}

// FMA describes a scalar multiply-add as a matrix instruction whose lanes hold one
// element each, so that a register-tiled loop needs no code of its own.
func (t *Target) FMA(of elem.Type) *ir.MMA {
	rows, cols := ir.Digits{ir.Lanes(8, t.WaveSize/8, 1)}, ir.Digits{ir.Lanes(1, 8, 1)}
	return &ir.MMA{
		Name: FMAName, M: t.WaveSize / 8, N: 8, K: 1, Threads: t.WaveSize, Cycles: int(t.Rates.IssueCycles),
		A: ir.Operand{Type: of, Rows: rows}, B: ir.Operand{Type: of, Rows: cols}, D: ir.Operand{Type: of, Rows: rows, Cols: cols},
	}
}

// mfma describes a square CDNA instruction. Its name is the assembler's, less "v_mfma_".
func mfma(a, b elem.Type, suffix string, size, k, cycles int) *ir.MMA {
	groups := 64 / size
	across := ir.Digits{ir.Lanes(1, size, 1)}
	along := ir.Digits{registers(1, k/groups, 1), ir.Lanes(size, groups, k/groups)}
	down := ir.Digits{registers(1, 4, 1), ir.Lanes(size, groups, 4), registers(4, size/groups/4, 4*groups)}
	return &ir.MMA{
		Name: fmt.Sprintf("%s_%dx%dx%d_%s", a.Arithmetic(), size, size, k, suffix),
		M:    size, N: size, K: k, Threads: 64, Cycles: cycles, Reduced: suffix == "xf32",
		A: ir.Operand{Type: a, Rows: across, Cols: along},
		B: ir.Operand{Type: b, Rows: across, Cols: along},
		D: ir.Operand{Type: a.Arithmetic(), Rows: down, Cols: across},
	}
}

// mfmaPair gives the 16×16 instruction, and the 32×32 one with half its k.
func mfmaPair(a, b elem.Type, suffix string, k, cycles int) []*ir.MMA {
	return []*ir.MMA{mfma(a, b, suffix, 16, k, cycles), mfma(a, b, suffix, 32, k/2, 2*cycles)}
}

func mfmaF8(f8, bf8 elem.Type) []*ir.MMA {
	names := map[elem.Type]string{f8: "fp8", bf8: "bf8"}
	var list []*ir.MMA
	for _, a := range []elem.Type{f8, bf8} {
		for _, b := range []elem.Type{f8, bf8} {
			list = append(list, mfmaPair(a, b, names[a]+"_"+names[b], 32, 16)...)
		}
	}
	return list
}

func cdna3() []*ir.MMA {
	list := mfmaPair(elem.I8, elem.I8, "i8", 32, 16)
	list = append(list, mfmaF8(elem.F8E4M3FNUZ, elem.F8E5M2FNUZ)...)
	list = append(list, mfmaPair(elem.F16, elem.F16, "f16", 16, 16)...)
	list = append(list, mfmaPair(elem.BF16, elem.BF16, "bf16", 16, 16)...)
	list = append(list, mfmaPair(elem.F32, elem.F32, "xf32", 8, 16)...)
	return append(list, mfmaPair(elem.F32, elem.F32, "f32", 4, 32)...)
}

// warpMMA describes mma.sync: 16 × 8 × 32 bytes of k.
func warpMMA(a, b elem.Type, cycles int) *ir.MMA {
	word := 32 / a.Bits()
	along := func(half int) ir.Digits {
		return ir.Digits{registers(1, word, 1), ir.Lanes(1, 4, word), registers(half, 2, 4*word)}
	}
	return &ir.MMA{
		Name: "mma", M: 16, N: 8, K: 8 * word, Threads: 32, Cycles: cycles, Reduced: a == elem.F32,
		A: ir.Operand{Type: a, Rows: ir.Digits{ir.Lanes(4, 8, 1), registers(word, 2, 8)}, Cols: along(2 * word)},
		B: ir.Operand{Type: b, Rows: ir.Digits{ir.Lanes(4, 8, 1)}, Cols: along(word)},
		D: ir.Operand{
			Type: a.Arithmetic(),
			Rows: ir.Digits{ir.Lanes(4, 8, 1), registers(2, 2, 8)},
			Cols: ir.Digits{registers(1, 2, 1), ir.Lanes(1, 4, 2)},
		},
	}
}

// groupMMA describes the narrowest wgmma: four warps' mma.sync, stacked.
func groupMMA(a, b elem.Type) *ir.MMA {
	m := warpMMA(a, b, 16)
	m.Name, m.M, m.Threads, m.ReadsShared = "wgmma", 64, 128, true
	m.ShortSum, m.NegatesOperand = a.IsFloat() && a.Bits() == 8, a.IsFloat()
	m.A.Rows = append(m.A.Rows, ir.Lanes(32, 4, 16))
	m.D.Rows = append(m.D.Rows, ir.Lanes(32, 4, 16))
	return m
}

// Widened returns an instruction that reads shared memory with n columns, or nil if there is none.
func Widened(m *ir.MMA, n int) *ir.MMA {
	if n%8 != 0 || n > 256 || m.D.Type.IsInt() && n > 32 && n%16 != 0 {
		return nil
	}
	wide := *m
	wide.N, wide.Cycles = n, m.Cycles*n/m.N
	wide.D.Cols = ir.Digits{m.D.Cols[0], m.D.Cols[1], registers(4, n/8, 8)}
	return &wide
}

// Paired returns the same instruction with each thread's two rows side by side. That is only
// a renaming of the rows, as long as A comes from registers.
func Paired(m *ir.MMA) *ir.MMA {
	paired := *m
	for _, rows := range []*ir.Digits{&paired.A.Rows, &paired.D.Rows} {
		*rows = append(ir.Digits{registers((*rows)[1].Place, 2, 1), ir.Lanes(4, 8, 2)}, (*rows)[2:]...)
	}
	return &paired
}

// Gathered returns the same instruction with each thread's elements of k side by side, which
// is only a renaming of k if both operands come from registers.
func Gathered(m *ir.MMA) *ir.MMA {
	gathered := *m
	for _, cols := range []*ir.Digits{&gathered.A.Cols, &gathered.B.Cols} {
		word := (*cols)[0].Size
		*cols = ir.Digits{(*cols)[0], registers((*cols)[2].Place, 2, word), ir.Lanes(1, 4, 2*word)}
	}
	return &gathered
}

func ampere(cycles int) []*ir.MMA {
	var list []*ir.MMA
	for _, t := range []elem.Type{elem.I8, elem.F16, elem.BF16, elem.F32} {
		list = append(list, warpMMA(t, t, cycles))
	}
	return list
}

func hopper() []*ir.MMA {
	list := []*ir.MMA{groupMMA(elem.I8, elem.I8)}
	for _, a := range []elem.Type{elem.F8E4M3, elem.F8E5M2} {
		list = append(list, groupMMA(a, elem.F8E4M3), groupMMA(a, elem.F8E5M2))
	}
	for _, t := range []elem.Type{elem.F16, elem.BF16, elem.F32} {
		list = append(list, groupMMA(t, t))
	}
	return append(list, ampere(6)...)
}
