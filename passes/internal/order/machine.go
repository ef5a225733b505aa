package order

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/ir/target"
	"tilec/passes/internal/plan"
)

// Latencies, in clocks.
const (
	idleSharedLatency = 52   // of an access to LDS that finds no queue
	readLatency       = 128  // from a read of LDS to its use, with room for a queue
	drainLatency      = 64   // from an access to LDS until a barrier need not wait for it
	shuffleLatency    = 64   // a shuffle goes through LDS's crossbar
	loadLatency       = 1000 // of global memory, while every compute unit loads
	barrierLatency    = 8    // from the last wave's arrival until all go on
	operandLatency    = 8    // between a vector and a matrix instruction that share a register
	resultLatency     = 64   // from a matrix instruction to a use of its result that needs no wait states
)

// resultDistance is resultLatency in matrix instructions, where that is longer.
const resultDistance = 3

// Rates of a compute unit, in bytes a clock. LDS is read at a word from each bank.
const (
	writeRate = 128 // into LDS
	cacheRate = 64  // through the first cache
	loadRate  = 44  // from global memory: bytesInFlight for each loadLatency
)

// How much can wait for a unit without stalling the wave that adds to it.
const (
	sharedQueue   = 4        // accesses to LDS of one SIMD
	loadQueue     = 3        // loads of one SIMD
	bytesInFlight = 44 << 10 // of a compute unit's loads
)

// Vector instructions that some operations take.
const (
	transcendentalCost = 4
	divisionCost       = 10
	exchangeCost       = 3  // between lanes, with its wait states
	weightRoundingCost = 5  // of two scaled weights, which needs no test for NaN
	roundingCost       = 10 // of two floats to a type that no instruction converts to
)

// spareRegisters are left for what LLVM adds: temporaries, and gaps between aligned groups.
const spareRegisters = 8

// machine is what one wave sees of a compute unit. Its times are in slots, each the time in
// which a vector instruction issues, and run as if the wave had its SIMD to itself.
type machine struct {
	*target.Target
	waves     int // that share a SIMD
	together  int // how many of those belong to one workgroup
	registers int // that an order may keep live
}

func newMachine(f *simt.Func, t *target.Target) *machine {
	threads := f.Threads * max(f.Resident, 1)
	registers := t.Registers
	if !t.KeepsOrder {
		registers += plan.CopyLoopRegisters
	}
	return &machine{
		Target:    t,
		waves:     max(1, threads/t.WaveSize/t.Rates.SIMDs),
		together:  max(1, f.Threads/t.WaveSize/t.Rates.SIMDs),
		registers: min(registers, t.UnitRegisters/threads) - spareRegisters,
	}
}

func (m *machine) slots(clocks int) int {
	slot := int(m.Rates.IssueCycles)
	return (clocks + slot - 1) / slot
}

// transfer is how long a wave's access takes, if a wave on each SIMD does the same.
func (m *machine) transfer(t simt.Type, rate int) int {
	return max(1, max(4, t.Bits()/8)*m.WaveSize*m.Rates.SIMDs/rate/int(m.Rates.IssueCycles))
}

// occupancy is how long a matrix instruction or an access to LDS holds its unit.
func (m *machine) occupancy(op *simt.Value) int {
	switch op.Code {
	case simt.Matrix:
		return m.slots(op.MMA.Cycles)
	case simt.SharedLoad, simt.MatrixLoad, simt.Shuffle:
		return m.transfer(op.Type, 4*m.Banks.Count)
	case simt.SharedStore:
		return m.transfer(op.Args[1].Type, writeRate)
	}
	return 0
}

// issueSlots is how long a matrix instruction keeps vector instructions from issuing.
func issueSlots(op *simt.Value) int {
	return 1 + max(op.Args[0].Type.Bits(), op.Args[1].Type.Bits())/128
}

// instructions estimates the vector instructions of a floating value, without its operands'.
func (m *machine) instructions(v *simt.Value) int {
	switch {
	case !v.Divergent || isRenaming(v):
		return 0
	case v.Code == ir.Exp2 || v.Code == ir.Log2 || v.Code == ir.Rsqrt:
		return transcendentalCost
	case v.Code == ir.Div || v.Code == ir.Rem:
		return divisionCost
	case v.Code == simt.Pack && v.Args[0].Code == ir.Convert && v.Type.Elem == elem.BF16 && !m.ConvertsBF16:
		if isScaledWeight(v.Args[0].Args[0]) {
			return weightRoundingCost
		}
		return roundingCost
	}
	return max(1, v.Type.Elem.Bits()/32)
}

// isScaledWeight reports whether a value is an integer times a bf16. Lowering multiplies those one at a time.
func isScaledWeight(v *simt.Value) bool {
	widens := func(test func(elem.Type) bool) bool {
		return slices.ContainsFunc(v.Args, func(x *simt.Value) bool { return x.Code == ir.Convert && test(x.Args[0].Type.Elem) })
	}
	return v.Code == ir.Mul && widens(elem.Type.IsInt) && widens(func(t elem.Type) bool { return t == elem.BF16 })
}

// registersOf counts the vector registers that hold a value.
func registersOf(v *simt.Value) int {
	if v.Type.Lanes == 0 || !v.Divergent || v.Type == simt.Of(elem.Bool) {
		return 0
	}
	return (v.Type.Bits() + 31) / 32
}
