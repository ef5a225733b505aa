package target

import (
	"fmt"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

// noDots keeps LLVM from forming v_dot4 out of integer sums, which version 22 gets wrong.
const noDots = "-dot1-insts,-dot8-insts"

var cdnaBanks = Banks{Count: 32, WideReads: phases([][]int{{0, 20}, {4, 16}, {8, 28}, {12, 24}})}

var amd = []*Target{
	{
		Name: "gfx90a", Vendor: AMD, Generation: 9, Features: noDots, MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2,
		WaveSize: 64, SharedBytes: 64 << 10, Registers: 256, UnitRegisters: 128 << 10, Banks: cdnaBanks, MMAs: cdna2(),
		BufferAccess: true, BufferFormat: 0x00020000, KeepsOrder: true, FlushesOperands: true, LaneReach: 8, Dies: 1,
		Rates: Rates{Units: 104, SIMDs: 4, GHz: 1.4, MemoryBytes: 950, CacheBytes: 24, IssueCycles: 4, Overlap: 0.7, LaunchMicros: 3},
	},
	{
		Name: "gfx942", Vendor: AMD, Generation: 9, Features: noDots, MinLLVM: 19, F8: elem.F8E4M3FNUZ, BF8: elem.F8E5M2FNUZ, ConvertsF8: true,
		WaveSize: 64, SharedBytes: 64 << 10, Registers: 256, UnitRegisters: 128 << 10, Banks: cdnaBanks, MMAs: cdna3(),
		BufferAccess: true, BufferFormat: 0x00020000, ReadsStoresLate: true, KeepsOrder: true, LaneReach: 8, Dies: 8,
		Rates: Rates{Units: 304, SIMDs: 4, GHz: 1.7, MemoryBytes: 2300, CacheBytes: 48, IssueCycles: 4, Overlap: 0.7, LaunchMicros: 3},
	},
	{
		Name: "gfx950", Vendor: AMD, Generation: 9, Features: noDots, MinLLVM: 21, F8: elem.F8E4M3, BF8: elem.F8E5M2, ConvertsF8: true, ConvertsBF16: true,
		WaveSize: 64, SharedBytes: 160 << 10, Registers: 248, UnitRegisters: 128 << 10, MMAs: cdna4(),
		Banks:        Banks{Count: 64, WideReads: phases([][]int{{0, 12, 20, 24}, {4, 8, 16, 28}})},
		BufferAccess: true, BufferFormat: 0x00020000, ReadsStoresLate: true, KeepsOrder: true, Fetches: ByWave, TransposesReads: true, LaneReach: 32, Dies: 8,
		Rates: Rates{Units: 256, SIMDs: 4, GHz: 2, MemoryBytes: 3000, CacheBytes: 56, IssueCycles: 4, Overlap: 0.7, LaunchMicros: 3},
	},
	radeon("gfx1100", 11, 96<<10, Rates{Units: 96, GHz: 2.3, MemoryBytes: 380}),
	radeon("gfx1101", 11, 96<<10, Rates{Units: 60, GHz: 2.1, MemoryBytes: 270}),
	radeon("gfx1102", 11, 64<<10, Rates{Units: 32, GHz: 2.3, MemoryBytes: 115}),
	radeon("gfx1151", 11, 96<<10, Rates{Units: 40, GHz: 2.6, MemoryBytes: 85}),
	radeon("gfx1200", 12, 96<<10, Rates{Units: 32, GHz: 2.6, MemoryBytes: 110}),
	radeon("gfx1201", 12, 96<<10, Rates{Units: 64, GHz: 2.6, MemoryBytes: 220}),
}

// radeon describes a chip of RDNA3 (generation 11) or RDNA4 (12). Those of one generation differ only in size.
func radeon(name string, generation, unitRegisters int, rates Rates) *Target {
	rates.SIMDs, rates.CacheBytes, rates.IssueCycles, rates.Overlap, rates.LaunchMicros = 2, 16, 1, 0.5, 3
	t := &Target{
		Name: name, Vendor: AMD, Generation: generation, Features: noDots + ",+cumode", MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2,
		WaveSize: 32, SharedBytes: 64 << 10, Registers: 192, UnitRegisters: unitRegisters, Banks: Banks{Count: 32}, MMAs: rdna3(),
		BufferAccess: true, BufferFormat: 0x31004000, KeepsOrder: true, LaneReach: 8, Dies: 1, Rates: rates,
	}
	if generation == 12 {
		t.ConvertsF8, t.Registers, t.MMAs, t.Rates.CacheBytes = true, 208, rdna4(), 24
	}
	return t
}

// phases expands groups of four lanes, given by their first, for each half of a wave of 64.
func phases(quads [][]int) [][]int {
	var all [][]int
	for _, half := range []int{0, 32} {
		for _, firsts := range quads {
			var lanes []int
			for _, first := range firsts {
				lanes = append(lanes, half+first, half+first+1, half+first+2, half+first+3)
			}
			all = append(all, lanes)
		}
	}
	return all
}

// mfma describes a square CDNA instruction. Its name is the assembler's, less "v_mfma_".
func mfma(a, b elem.Type, suffix string, size, k, cycles int) *ir.MMA {
	groups := 64 / size
	across := ir.Digits{ir.Lanes(1, size, 1)}
	along := func(t elem.Type) ir.Digits {
		run := min(k/groups, 128/t.Bits())
		if run == k/groups {
			return ir.Digits{registers(1, run, 1), ir.Lanes(size, groups, run)}
		}
		return ir.Digits{registers(1, run, 1), ir.Lanes(size, groups, run), registers(run, k/groups/run, run*groups)}
	}
	down := ir.Digits{registers(1, 4, 1), ir.Lanes(size, groups, 4), registers(4, size/groups/4, 4*groups)}
	return &ir.MMA{
		Name: fmt.Sprintf("%s_%dx%dx%d%s", a.Arithmetic(), size, size, k, suffix),
		M:    size, N: size, K: k, Threads: 64, Cycles: cycles, Reduced: suffix == "_xf32",
		A: ir.Operand{Type: a, Rows: across, Cols: along(a)},
		B: ir.Operand{Type: b, Rows: across, Cols: along(b)},
		D: ir.Operand{Type: a.Arithmetic(), Rows: down, Cols: across},
	}
}

// mfmaPair gives the 16×16 instruction, and the 32×32 one with half its k.
func mfmaPair(a, b elem.Type, suffix string, k, cycles int) []*ir.MMA {
	return []*ir.MMA{mfma(a, b, suffix, 16, k, cycles), mfma(a, b, suffix, 32, k/2, 2*cycles)}
}

// byteFloats describes the instructions for each pair of the two 8-bit floats.
func byteFloats(f8, bf8 elem.Type, describe func(a, b elem.Type, suffix string) []*ir.MMA) (list []*ir.MMA) {
	names := map[elem.Type]string{f8: "_fp8", bf8: "_bf8"}
	for _, a := range []elem.Type{f8, bf8} {
		for _, b := range []elem.Type{f8, bf8} {
			list = append(list, describe(a, b, names[a]+names[b])...)
		}
	}
	return list
}

func mfmaF8(a, b elem.Type, suffix string) []*ir.MMA { return mfmaPair(a, b, suffix, 32, 16) }

// cdna2 lists bf16 first: it holds the narrower floats' subnormals, which would be flushed as f16.
func cdna2() []*ir.MMA {
	return slices.Concat(
		mfmaPair(elem.I8, elem.I8, "i8", 16, 32), mfmaPair(elem.BF16, elem.BF16, "bf16_1k", 16, 32),
		mfmaPair(elem.F16, elem.F16, "f16", 16, 32), mfmaPair(elem.F32, elem.F32, "f32", 4, 32))
}

func cdna3() []*ir.MMA {
	return slices.Concat(
		mfmaPair(elem.I8, elem.I8, "_i8", 32, 16), byteFloats(elem.F8E4M3FNUZ, elem.F8E5M2FNUZ, mfmaF8),
		mfmaPair(elem.F16, elem.F16, "_f16", 16, 16), mfmaPair(elem.BF16, elem.BF16, "_bf16", 16, 16),
		mfmaPair(elem.F32, elem.F32, "_xf32", 8, 16), mfmaPair(elem.F32, elem.F32, "_f32", 4, 32))
}

func cdna4() []*ir.MMA {
	list := slices.Concat(mfmaPair(elem.I8, elem.I8, "_i8", 64, 16), mfmaPair(elem.I8, elem.I8, "_i8", 32, 16))
	narrow := []elem.Type{elem.F4E2M1, elem.F8E4M3, elem.F8E5M2}
	for _, a := range narrow {
		for _, b := range narrow {
			for _, m := range mfmaPair(a, b, "_f8f6f4", 128, 4*max(a.Bits(), b.Bits())) {
				m.ScaleRun, list = 32, append(list, m)
			}
		}
	}
	return slices.Concat(list, byteFloats(elem.F8E4M3, elem.F8E5M2, mfmaF8),
		mfmaPair(elem.F16, elem.F16, "_f16", 32, 16), mfmaPair(elem.F16, elem.F16, "_f16", 16, 16),
		mfmaPair(elem.BF16, elem.BF16, "_bf16", 32, 16), mfmaPair(elem.BF16, elem.BF16, "_bf16", 16, 16),
		mfmaPair(elem.F32, elem.F32, "_f32", 4, 32))
}

// wmma describes an RDNA instruction. Its name is the assembler's, less "v_wmma_".
func wmma(a, b elem.Type, suffix string, cycles int, along, down ir.Digits) *ir.MMA {
	across := ir.Digits{ir.Lanes(1, 16, 1)}
	return &ir.MMA{
		Name: fmt.Sprintf("%s_16x16x16%s", a.Arithmetic(), suffix), M: 16, N: 16, K: 16, Threads: 32, Cycles: cycles,
		A: ir.Operand{Type: a, Rows: across, Cols: along},
		B: ir.Operand{Type: b, Rows: across, Cols: along},
		D: ir.Operand{Type: a.Arithmetic(), Rows: down, Cols: across},
	}
}

// rdna3's operands are held whole by both halves of a wave.
func rdna3() []*ir.MMA {
	along, down := ir.Digits{registers(1, 16, 1)}, ir.Digits{ir.Lanes(16, 2, 1), registers(1, 8, 2)}
	return []*ir.MMA{
		wmma(elem.I8, elem.I8, "_iu8", 32, along, down), wmma(elem.F16, elem.F16, "_f16", 32, along, down), wmma(elem.BF16, elem.BF16, "_bf16", 32, along, down),
	}
}

func rdna4() []*ir.MMA {
	eights, fours := ir.Digits{registers(1, 8, 1), ir.Lanes(16, 2, 8)}, ir.Digits{registers(1, 4, 1), ir.Lanes(16, 2, 4), registers(4, 2, 8)}
	bytes := func(a, b elem.Type, suffix string) []*ir.MMA { return []*ir.MMA{wmma(a, b, suffix, 8, eights, eights)} }
	return append(slices.Concat(bytes(elem.I8, elem.I8, "_iu8"), byteFloats(elem.F8E4M3, elem.F8E5M2, bytes)),
		wmma(elem.F16, elem.F16, "_f16", 16, fours, eights), wmma(elem.BF16, elem.BF16, "_bf16", 16, fours, eights))
}
