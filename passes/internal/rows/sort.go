package rows

import (
	"math"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// A bitonic network sorts each row in the workspace. In the form that is used here, every comparison puts
// the earlier pair at the lower place, so those that reach past the row's end can simply be left out.
// Each level merges sorted runs into runs of twice the length. For runs of 4, its stages compare
//
//	0:7  1:6  2:5  3:4      then      0:2  1:3  4:6  5:7      then      0:1  2:3  4:5  6:7

type sorter struct {
	top    *ir.Op
	memory [2]*scratch // the values and the indices
}

// newSorter returns nil if the host cannot size the workspace.
func newSorter(k *ir.Kernel, top *ir.Op) *sorter {
	s, temporaries := &sorter{top: top}, k.Temporaries
	for i := range s.memory {
		var err error
		if s.memory[i], err = newScratch(k, top.Span, top.Args[i].Type, edit.AxesOf(top.Args[:2]...), top.Axis); err != nil {
			k.Temporaries = temporaries
			return nil
		}
	}
	return s
}

func (s *sorter) load(b *edit.Builder, place *ir.Op) []*ir.Op {
	return []*ir.Op{s.memory[0].load(b, place), s.memory[1].load(b, place)}
}

func (s *sorter) store(b *edit.Builder, place *ir.Op, pair []*ir.Op) {
	s.memory[0].store(b, place, pair[0])
	s.memory[1].store(b, place, pair[1])
}

// sort returns the top's results.
func (s *sorter) sort(b *edit.Builder) []*ir.Op {
	searched := s.memory[0].Decl(s.top.Axis)
	s.store(b, s.memory[0].position(b, s.top.Axis), s.top.Args[:2])
	count, levels := b.Distance(searched.Args[0], searched.Args[1], math.MaxInt32), b.Int(0)
	for bit := range 30 {
		levels = b.Math(ir.Add, levels, b.Convert(b.Less(b.Int(1<<bit), count), elem.I32))
	}
	level, stage := &ir.Axis{Name: "sort.level", Span: s.top.Span, Fixed: 1}, &ir.Axis{Name: "sort.stage", Span: s.top.Span, Fixed: 1}
	b.For(level, b.Int(0), levels, func() {
		b.For(stage, b.Int(0), b.With(ir.Add, b.Indices(level), 1), func() {
			distance := b.Op(ir.Shl, elem.I32, b.Int(1), b.Math(ir.Sub, b.Indices(level), b.Indices(stage)))
			s.exchange(b, count, distance, b.Op(ir.Eq, elem.Bool, b.Indices(stage), b.Int(0)))
		})
	})
	place := s.top.Args[2]
	results := b.SelectEach(b.Less(place, count), s.load(b, place), b.Identities(s.top.Combiner))
	return b.GetEach(b.DeclareEach("top", s.top.Axes, results))
}

// exchange is one stage. A comparison's number, with a 0 put in at the distance's bit, is its lower place.
func (s *sorter) exchange(b *edit.Builder, count, distance, mirrors *ir.Op) {
	pair, below := &ir.Axis{Name: "sort.pair", Span: s.top.Span}, b.With(ir.Sub, distance, 1)
	comparisons := b.Math(ir.Add, b.With(ir.CeilDiv, count, 2), b.With(ir.Div, distance, 2)) // the last run may be cut short
	b.For(pair, b.Int(0), comparisons, func() {
		number := b.Indices(pair)
		low := b.Math(ir.Sub, b.With(ir.Mul, number, 2), b.Op(ir.And, elem.I32, number, below))
		high := b.Op(ir.Xor, elem.I32, low, b.Select(mirrors, b.Math(ir.Add, distance, below), distance))
		x, y := s.load(b, low), s.load(b, high)
		swaps := b.And(b.Less(high, count), precedes(b, y, x))
		s.store(b, low, b.SelectEach(swaps, y, x))
		s.store(b, high, b.SelectEach(swaps, x, y))
	})
}
