package choose

import (
	"maps"
	"math/bits"
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// Estimates read sizes in one of three ways.
//
//	by class    the usual way: one value stands for a range of sizes, and the range joins the scope
//	stand-ins   given values take the place of some sizes, which stay out of the scope (withSizes, freeSizes)
//	exactly     for what is only reported, such as a reason or a remark; nothing joins the scope (exactly)

const (
	// assumedSize stands for a size that is not known.
	assumedSize   = 4096
	longestLength = 1 << 31
)

// sizeReading says how a planner's estimates read sizes.
type sizeReading struct {
	exact      bool
	standIns   map[string]int64
	hasWeights bool // the kernel's round sizes are few, and each deserves a search of its own
}

// multipliesByWeights tells products that all fill one tile from those that feed each other, as
// attention's do. The latter run along a sequence, whose length takes every value.
func multipliesByWeights(dots []*ir.Op) bool {
	return len(dots) > 0 && !slices.ContainsFunc(dots, func(dot *ir.Op) bool {
		return dot.Product.Rows != dots[0].Product.Rows || dot.Product.Cols != dots[0].Product.Cols
	})
}

// withSizes returns a stepper whose length, bytesOf and the like read these values in place of the launch's.
func (s *stepper) withSizes(standIns map[string]int64) *stepper {
	other := s.withOwnPlanner()
	other.planner.addStandIns(standIns)
	return other
}

// exactly returns a stepper that reads the launch's very sizes. No decision may depend on what it reads.
func (s *stepper) exactly() *stepper {
	other := s.withOwnPlanner()
	other.planner.sizes = sizeReading{exact: true}
	return other
}

func (s *stepper) withOwnPlanner() *stepper {
	other, planner := *s, *s.planner
	other.planner = &planner
	return &other
}

// freeSizes takes sizes out of the scope. From now on every estimate, in later steps too, reads these
// values for them; calling it again changes the values. What was read of them before must be read again.
func (p *planner) freeSizes(standIns map[string]int64) {
	p.addStandIns(standIns)
	for name := range standIns {
		p.scope.forgetClass(name)
	}
}

func (p *planner) addStandIns(standIns map[string]int64) {
	all := map[string]int64{}
	maps.Copy(all, p.sizes.standIns)
	maps.Copy(all, standIns)
	p.sizes.standIns = all
}

func (p *planner) withStandIns(size *formula.Expr) *formula.Expr { return size.With(p.sizes.standIns) }

// typical returns a formula's mean over the launches, taking unknown sizes to be large.
func (p *planner) typical(size *formula.Expr) int {
	launches := p.launches
	if len(launches) == 0 || p.request.Fallback {
		launches = []map[string]int64{nil}
	}
	var total int64
	for _, known := range launches {
		values := map[string]int64{}
		for _, name := range size.Names() {
			values[name] = p.readSize(name, known)
		}
		value, _ := size.Eval(values)
		total += min(max(value, 1), longestLength)
	}
	return int(total / int64(len(launches)))
}

func (p *planner) readSize(name string, launch map[string]int64) int64 {
	if standIn, isFree := p.sizes.standIns[name]; isFree {
		return standIn
	}
	value, known := launch[name]
	switch {
	case !known:
		return assumedSize
	case p.sizes.exact:
		return value
	}
	typical, class := classify(formula.Name(name), int(value), p.sizes.hasWeights)
	p.scope.noteClass(name, class)
	return int64(typical)
}

// classify returns the value that stands for a size, and the condition that another size has the same.
// There are four classes to each power of two, each parted by whether its rows of memory end on a sector.
// So 4100 and 5000 both count as 5119, and 4112 as 5120. Tiny sizes and a weight's round ones count as they are.
func classify(size *formula.Expr, value int, hasWeights bool) (typical int, class *formula.Expr) {
	const tiny, round, aligned, leadingBits = 16, 64, 16, 3
	if value <= tiny || value > longestLength || hasWeights && value%round == 0 {
		return value, binary(formula.Eq, size, value)
	}
	width := 1 << (bits.Len(uint(value-1)) - leadingBits)
	top := edit.CeilDiv(value, width) * width
	class = both(binary(formula.Gt, size, top-width), binary(formula.Le, size, top))
	if value%aligned != 0 {
		if top%aligned == 0 {
			top--
		}
		return top, both(class, formula.Not(multipleOf(size, aligned)))
	}
	class = both(class, multipleOf(size, aligned))
	if hasWeights {
		class = both(class, formula.Not(multipleOf(size, round)))
	}
	return top, class
}

// length estimates how many indices an axis has.
func (s *stepper) length(axis *ir.Axis) int { return s.planner.typical(s.lengthFormula(axis)) }

// lengthFormula is that estimate for any sizes.
func (s *stepper) lengthFormula(axis *ir.Axis) *formula.Expr {
	if extent := s.Extent(axis); extent != nil {
		return extent
	}
	// An axis bounded by data or by other axes lies within a dimension that it indexes,
	// which it shares with the other tiles of the grid axes that bound it.
	length, decl := formula.Int(assumedSize), s.Decl(axis)
	if decl.Code == ir.Whole {
		return formula.Int(axis.Fixed)
	}
	sharers := decl.Args[0].Axes
	if decl.Code == ir.Grid {
		sharers = s.Bounds(axis)
	}
	var apart ir.Axes // those that select another row of the tensor
	for _, access := range s.accesses() {
		for dim, extent := range access.Arg.Shape {
			period := max(1, s.Period(access.Args[dim], axis))
			if p := s.InSteps(access.Args[dim], axis, period); p.Stride == 1 && p.Run == 0 {
				length = binary(formula.Mul, extent, period)
				apart = edit.AxesOf(edit.Subscripts(access)...).Without(access.Args[dim].Axes...)
			}
		}
	}
	for _, outer := range sharers {
		if decl.Code == ir.Grid || !edit.IsTiled(outer) && !apart.Has(outer) {
			length = formula.Binary(formula.CeilDiv, length, binary(formula.Max, s.lengthFormula(outer), 1))
		}
	}
	return length
}
