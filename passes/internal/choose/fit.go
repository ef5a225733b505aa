package choose

import (
	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// Fitting covers a product's tile with one matrix instruction. Along each axis, the tile is the
// instruction's extent × the warps × the repeats in each warp. For a 128 × 64 × 32 tile, 2 × 2 warps
// and a 16 × 8 × 16 instruction:
//
//	rows     128 = 16 × 2 warps × 4 repeats
//	columns   64 =  8 × 2 warps × 4 repeats
//	k         32 = 16 × 1 warp  × 2 repeats
//
// An ir.Spread records one such line. Its Near repeats interleave, so that a thread's elements are
// neighbours in memory; its Far ones follow each other. The first instruction that divides the tile is taken.

// shortRun is how far a short accumulator may sum before it is added into f32.
const shortRun = 128

// fit is one product's share of a candidate, with its operands in the instruction's order.
type fit struct {
	ir.Product
	sides  [2]*operand
	routes [2]route
	// transposed says that an operand is stored with its free axis contiguous (transposed.go).
	transposed [2]bool
	k          *ir.Axis
}

func (s *search) fitProduct(c *candidate, p *product) (f fit, refused *rejection) {
	f = fit{Product: *p.op.Product, sides: p.sides, k: p.op.Axis}
	if c.swapped {
		f.Rows, f.Cols, f.sides = f.Cols, f.Rows, [2]*operand{p.sides[1], p.sides[0]}
	}
	for _, m := range s.instructionsFor(c, p) {
		f.Run, f.Microscaled = p.op.Product.Run, p.scalesItself(m) && !f.Negate
		if f.Microscaled {
			f.Run = 0
		}
		why := s.spread(c, &f, m)
		if why == nil {
			scaled := len(p.op.Args) > 3 && !f.Microscaled
			negates := f.MMA.NegatesOperand || f.MMA.Name == target.FMAName ||
				!f.MMA.ReadsShared && f.MMA.A.Type.IsFloat() && f.MMA.A.Type.Format().Specials != elem.NegZeroIsNaN
			f.Promote = scaled || f.MMA.D.Type != p.op.Type || f.MMA.ShortSum && !s.wanted.FastSums || f.Negate && !negates
			return f, nil
		}
		if refused == nil || why.progress > refused.progress {
			refused = why
		}
	}
	return f, refused
}

// spread covers a product's tile with an instruction.
func (s *search) spread(c *candidate, f *fit, m *ir.MMA) *rejection {
	together := m.Threads / s.target.WaveSize
	rowWarps, rowPlace := s.warpsAlong(c, f.Rows)
	colWarps, colPlace := s.warpsAlong(c, f.Cols)
	if rowWarps%together != 0 || together > 1 && rowPlace != s.target.WaveSize {
		return &rejection{indivisible, func() *diag.Diagnostic {
			return diag.Errorf(s.at("warps"), "%s takes %d warps together along %s, and there are %d", m.Name, together, f.Rows.Name, rowWarps)
		}}
	}
	if m.ReadsShared {
		width := s.tile(c, f.Cols) / colWarps
		if s.wanted.MMA["n"] != 0 {
			width = s.wanted.MMA["n"]
		}
		// The assembler wants an instruction to fit the registers that threads have before they trade any.
		const widestWgmma, otherRegisters = 256, 32
		most := min(widestWgmma, 2*(s.evenShare(c.threads+plan.WarpgroupThreads)-otherRegisters))
		for width > most && width%2 == 0 && s.wanted.MMA["n"] == 0 {
			width /= 2
		}
		wide := target.Widened(m, width)
		if wide == nil {
			return s.indivisible(f.Cols, s.tile(c, f.Cols), colWarps, 16)
		}
		m = wide
	}
	if s.target.MovesMatrices && m.K > 1 && s.readsBytesAcrossK(c, f.sides[0], m) {
		m = target.Paired(m)
	}
	reorders := !m.ReadsShared && m.ScaleRun == 0 && !f.sides[0].inRegisters && !f.sides[1].inRegisters // k, within a run
	if s.target.MovesMatrices && m.K > 1 && s.routeOf(c, f.sides[0], m, 0).isStored() && s.routeOf(c, f.sides[1], m, 1).isStored() {
		reorders = false // whole matrices arrive in the instruction's own order
	}
	if s.oneOrder && (s.target.MovesMatrices || m.K == 1) { // where the routes would decide
		reorders = false
	}
	if reorders && len(m.A.Cols) == 3 {
		m = target.Gathered(m)
	}
	// Only the lead product's loop adds its waves' sums up. Along any other k, each wave takes all of it.
	depthWarps, depthPlace := 1, c.threads
	if f.k == s.lead[2] {
		depthWarps, depthPlace = s.warpsAlong(c, f.k)
	}
	if s.tile(c, f.k)%(depthWarps*m.K) != 0 {
		return s.indivisible(f.k, s.tile(c, f.k), depthWarps, m.K)
	}
	depth := s.tile(c, f.k) / depthWarps
	run := edit.GCD(f.Run, depth)
	if m.ShortSum && !s.wanted.FastSums && run > shortRun {
		run = edit.GCD(run, shortRun)
	}
	switch rows, cols := s.tile(c, f.Rows), s.tile(c, f.Cols); {
	case rows%(m.M*rowWarps/together) != 0:
		return s.indivisible(f.Rows, rows, rowWarps, m.M/together)
	case cols%(m.N*colWarps) != 0:
		return s.indivisible(f.Cols, cols, colWarps, m.N)
	case run%m.K != 0:
		return s.indivisible(f.k, s.tile(c, f.k), 1, m.K)
	}
	f.MMA, f.Run = m, run
	f.transposed = s.transposedSides(c, f)
	f.M = s.freeSpread(c, f, 0, ir.Spread{Extent: m.M, Low: contiguous(m.D.Rows), Units: rowWarps / together, Place: rowPlace * together})
	f.N = s.freeSpread(c, f, 1, ir.Spread{Extent: m.N, Low: contiguous(m.D.Cols), Units: colWarps, Place: colPlace})
	f.K = ir.Spread{Extent: m.K, Low: contiguous(m.A.Cols), Near: 1, Units: depthWarps, Place: depthPlace}
	// The order of k within a run is free, so a thread takes 16 consecutive bytes.
	if reorders {
		bytes := widestAccess
		if c.specialized && m.K > 1 { // under TMA's swizzle, two rows of 4 × 16 bytes share their banks
			bytes *= 2
		}
		f.K.Near = edit.GCD(run/m.K, max(1, 8*bytes/(f.K.Low*m.A.Type.Bits())))
	}
	// A lane that takes neighbouring runs of a row finds their scales in one word.
	takesWholeRuns := contiguous(m.A.Cols) == m.ScaleRun && contiguous(m.B.Cols) == m.ScaleRun
	if f.Microscaled && takesWholeRuns && !f.sides[0].packed && !f.sides[1].packed && !f.sides[0].inRegisters && !f.sides[1].inRegisters {
		f.K.Low, f.K.Near = m.K/2, edit.GCD(run/m.K, 4*2*m.ScaleRun/m.K)
	}
	switch {
	case depthWarps > 1 && !reorders:
		f.K.Low, f.K.Near = m.K, depth/m.K
	case depthWarps > 1 && f.Run != 0: // a wave takes whole runs
		f.K.Near = run / m.K
	}
	f.K.Far = depth / m.K / f.K.Near
	return nil
}

// readsBytesAcrossK reports whether a first operand is unpacked from bytes that are contiguous along its free axis.
// Those are read in pairs.
func (s *search) readsBytesAcrossK(c *candidate, o *operand, m *ir.MMA) bool {
	return s.routeOf(c, o, m, 0) == unpacked && o.loads[0].Type.Bits() == 8 && s.Contiguous(o.loads[0]) == o.free
}

// contiguous is Digits.Contiguous for an instruction's own digits, whose lowest comes first.
func contiguous(digits ir.Digits) int {
	run := 1
	for i := 0; i < len(digits) && !digits[i].Thread && digits[i].Weight == run; i++ {
		run *= digits[i].Size
	}
	return run
}

// freeSpread repeats an instruction along a free axis. Along the result's contiguous
// axis, neighbouring repeats interleave, so that a thread stores wide vectors. A packed
// operand allows that only if four lanes still load neighbouring rows.
func (s *search) freeSpread(c *candidate, f *fit, side int, spread ir.Spread) ir.Spread {
	o := f.sides[side]
	repeats := s.tile(c, o.free) / spread.Extent / spread.Units
	spread.Near = 1
	if s.store != nil && s.Contiguous(s.store) == o.free && !f.MMA.ReadsShared && (!o.packed || spread.Low >= 4) {
		spread.Near = edit.GCD(repeats, max(1, 8*widestAccess/(spread.Low*s.store.Arg.Type.Bits())))
	}
	if run := s.runTransposed(c, f, side); run > 1 && repeats%run == 0 { // lanes read rows as far apart as they store them
		spread.Low, spread.Near = 1, run
	}
	if run := s.runTakenFrom(c, o.free); run > 0 && !f.MMA.ReadsShared {
		spread.Near = edit.GCD(repeats, max(1, run/spread.Low))
	}
	if f.transposed[side] { // a transposing read gives neighbouring rows to neighbouring lanes
		spread.Near = 1
	}
	spread.Far = repeats / spread.Near
	return spread
}

func (s *search) indivisible(axis *ir.Axis, tile, warps, each int) *rejection {
	reached := indivisible
	if s.fixedTile(axis) == 0 {
		reached = ownTileIndivisible
	}
	return &rejection{reached, func() *diag.Diagnostic {
		unit := warps * each
		err := diag.Errorf(s.at("block", "warps"), "a block of %d along %s is not a multiple of %d", tile, axis.Name, unit)
		if warps > 1 {
			err = err.Notef("%d waves along %s × %d for each instruction = %d", warps, axis.Name, each, unit)
		} else {
			err = err.Notef("each instruction covers %d of %s", each, axis.Name)
		}
		return err.Helpf("the nearest legal value is %s: %d", axis.Name, max(1, (tile+unit/2)/unit)*unit)
	}}
}
