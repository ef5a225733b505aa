package choose

import (
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/edit"
)

func writesHalfBytes(access *ir.Op) bool {
	return access.Code == ir.Store && access.Arg.Type.Bits() < 8
}

// remarkOnHalfBytes says which stores of 4-bit elements cannot give threads whole bytes.
func (s *stepper) remarkOnHalfBytes() {
	for _, store := range edit.Find(s.step.Kernel.Body, ir.Store) {
		if !writesHalfBytes(store) || s.planner.request.Fallback || store.Arg.Shape[store.Arg.Storage.Inner].Equal(formula.Int(1)) {
			continue
		}
		if why, isApart := s.whyApart(store); isApart {
			s.addRemark(store.Span, store.Arg.Name+" is stored half a byte at a time, by atomics", why)
		}
	}
}

// whyApart says what keeps the two elements of a byte from being neighbours in one tile.
func (s *stepper) whyApart(store *ir.Op) (why obstacle, isApart bool) {
	axis, subscripts, inner := s.Contiguous(store), edit.Subscripts(store), store.Arg.Storage.Inner
	if axis == nil || axis.Tile%2 != 0 {
		return obstacle{"no axis with an even tile walks its contiguous dimension", "index that by one axis, with an even block"}, true
	}
	if p := s.Along(subscripts[inner], axis); p.Run%2 != 0 || p.Multiple%2 != 0 {
		return obstacle{"a tile may begin at an odd index of its contiguous dimension", "begin at an even index, such as 2 * i"}, true
	}
	for dim, subscript := range subscripts {
		if dim != inner && s.Period(subscript, axis)%2 != 0 {
			return obstacle{"another subscript varies along " + axis.Name, "let no other axis of the store have a start that follows it"}, true
		}
	}
	return obstacle{}, false
}
