package target

import (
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
		run, lanes, again := (*cols)[0], (*cols)[1], (*cols)[2]
		again.Weight, lanes.Weight = run.Size, run.Size*again.Size
		*cols = ir.Digits{run, again, lanes}
	}
	return &gathered
}
