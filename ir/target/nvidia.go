package target

import (
	"tilec/ir"
	"tilec/ir/elem"
)

var nvidia = []*Target{
	{
		Name: "sm_80", Vendor: NVIDIA, Features: "+ptx80", MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2, ConvertsBF16: true,
		AtomicHalves: []elem.Type{elem.F16},
		WaveSize:     32, SharedBytes: 163 << 10, Registers: 200, UnitRegisters: 64 << 10, Banks: Banks{Count: 32}, MMAs: ampere(8),
		MovesMatrices: true, Fetches: ByLane, SharedAtLaunch: true, Dies: 1,
		Rates: Rates{Units: 108, SIMDs: 4, GHz: 1.4, MemoryBytes: 1250, CacheBytes: 32, IssueCycles: 2, Overlap: 0.8, LaunchMicros: 2},
	},
	{
		Name: "sm_86", Vendor: NVIDIA, Features: "+ptx80", MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2, ConvertsBF16: true,
		WaveSize: 32, SharedBytes: 99 << 10, Registers: 200, UnitRegisters: 64 << 10, Banks: Banks{Count: 32}, MMAs: ampere(32),
		MovesMatrices: true, Fetches: ByLane, SharedAtLaunch: true, Dies: 1, Parent: "sm_80",
		Rates: Rates{Units: 82, SIMDs: 4, GHz: 1.7, MemoryBytes: 500, CacheBytes: 20, IssueCycles: 1, Overlap: 0.8, LaunchMicros: 2},
	},
	{
		Name: "sm_89", Vendor: NVIDIA, Features: "+ptx84", MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2, ConvertsF8: true, ConvertsBF16: true,
		AtomicHalves: []elem.Type{elem.F16},
		WaveSize:     32, SharedBytes: 99 << 10, Registers: 200, UnitRegisters: 64 << 10, Banks: Banks{Count: 32}, MMAs: ada(),
		MovesMatrices: true, Fetches: ByLane, SharedAtLaunch: true, Dies: 1,
		Rates: Rates{Units: 128, SIMDs: 4, GHz: 2.5, MemoryBytes: 370, CacheBytes: 20, IssueCycles: 1, Overlap: 0.8, LaunchMicros: 2},
	},
	{
		Name: "sm_90a", Vendor: NVIDIA, Features: "+ptx84", MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2, ConvertsF8: true, ConvertsBF16: true,
		AtomicHalves: []elem.Type{elem.F16, elem.BF16},
		WaveSize:     32, SharedBytes: 227 << 10, Registers: 255, UnitRegisters: 64 << 10, Banks: Banks{Count: 32}, MMAs: hopper(),
		TMA: true, Clusters: true, DependentLaunch: true, CopyEngine: true,
		MovesMatrices: true, SharedAtLaunch: true, Dies: 1,
		Rates: Rates{Units: 132, SIMDs: 4, GHz: 1.7, MemoryBytes: 1700, CacheBytes: 44, IssueCycles: 1, Overlap: 0.9, LaunchMicros: 1},
	},
	{
		Name: "sm_120", Vendor: NVIDIA, Features: "+ptx87", MinLLVM: 19, F8: elem.F8E4M3, BF8: elem.F8E5M2, ConvertsF8: true, ConvertsBF16: true,
		WaveSize: 32, SharedBytes: 99 << 10, Registers: 200, UnitRegisters: 64 << 10, Banks: Banks{Count: 32}, MMAs: ada(),
		MovesMatrices: true, Fetches: ByLane, SharedAtLaunch: true, Dies: 1, Parent: "sm_89", NamedSinceLLVM: 20,
		Rates: Rates{Units: 170, SIMDs: 4, GHz: 2.4, MemoryBytes: 680, CacheBytes: 20, IssueCycles: 1, Overlap: 0.8, LaunchMicros: 2},
	},
}

// warpMMA describes mma.sync: 16 × 8 × 32 bytes of k.
func warpMMA(a, b elem.Type, cycles int) *ir.MMA {
	word := 32 / a.Bits()
	along := func(half int) ir.Digits {
		return ir.Digits{registers(1, word, 1), ir.Lanes(1, 4, word), registers(half, 2, 4*word)}
	}
	return &ir.MMA{
		Name: "mma", M: 16, N: 8, K: 8 * word, Threads: 32, Cycles: cycles, Reduced: a == elem.F32, ShortSum: a.IsFloat() && a.Bits() == 8,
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
	m.NegatesOperand = a.IsFloat()
	m.A.Rows = append(m.A.Rows, ir.Lanes(32, 4, 16))
	m.D.Rows = append(m.D.Rows, ir.Lanes(32, 4, 16))
	return m
}

func ampere(cycles int) []*ir.MMA {
	var list []*ir.MMA
	for _, t := range []elem.Type{elem.I8, elem.F16, elem.BF16, elem.F32} {
		list = append(list, warpMMA(t, t, cycles))
	}
	return list
}

func ada() []*ir.MMA {
	list := byteFloats(elem.F8E4M3, elem.F8E5M2, func(a, b elem.Type, _ string) []*ir.MMA { return []*ir.MMA{warpMMA(a, b, 32)} })
	return append(list, ampere(32)...)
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
