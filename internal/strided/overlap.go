package strided

import "slices"

// Whether two views share an element is whether a sum of bounded multiples of their
// strides can equal their distance. That is hard in general and easy for real tensors, so
// the search has a budget, past which it assumes that they do.
const searchBudget = 1 << 20

// term stands for step × 0, step × 1, and so on up to step × most.
type term struct{ step, most int }

// Overlap reports whether two views, at addresses in bytes, may share memory.
func Overlap(a View, atA uint64, b View, atB uint64) bool {
	// Offsets are in nibbles, and b is walked backwards from its last one.
	var room [16]term
	terms := b.appendTerms(a.appendTerms(room[:0]))
	if a.Count() == 0 || b.Count() == 0 {
		return false
	}
	return reaches(terms, 2*int(atB-atA)+b.Reach()*b.Type.Bits()/4-1)
}

func (v View) appendTerms(terms []term) []term {
	nibbles := v.Type.Bits() / 4
	if v.Packed {
		return append(terms, term{1, v.Reach()*nibbles - 1})
	}
	for dim, stride := range v.Strides {
		terms = append(terms, term{stride * nibbles, v.Shape[dim] - 1})
	}
	return append(terms, term{1, nibbles - 1})
}

// OverlapsItself reports whether two indices may name one element.
func (v View) OverlapsItself() bool {
	if v.Count() == 0 {
		return false
	}
	// Two such indices first differ in some dimension; in the later ones either may lead.
	for first, stride := range v.Strides {
		if v.Shape[first] == 1 {
			continue
		}
		terms, target := []term{{stride, v.Shape[first] - 2}}, -stride
		for dim := first + 1; dim < len(v.Shape); dim++ {
			terms = append(terms, term{v.Strides[dim], 2 * (v.Shape[dim] - 1)})
			target += v.Strides[dim] * (v.Shape[dim] - 1)
		}
		if reaches(terms, target) {
			return true
		}
	}
	return false
}

// reaches reports whether the terms may add up to target. It reorders them.
func reaches(terms []term, target int) bool {
	slices.SortFunc(terms, func(x, y term) int { return x.step - y.step })
	merged, total := terms[:0], 0
	for _, t := range terms {
		if t.step == 0 || t.most == 0 {
			continue
		}
		total += t.step * t.most
		if last := len(merged) - 1; last >= 0 && t.step%merged[last].step == 0 && t.step/merged[last].step <= merged[last].most+1 {
			merged[last].most += t.step / merged[last].step * t.most
		} else {
			merged = append(merged, t)
		}
	}
	budget := searchBudget
	return search(merged, total, target, &budget)
}

// search takes terms in rising order, and the most that they add up to.
func search(terms []term, total, target int, budget *int) bool {
	if target < 0 || target > total {
		return false
	}
	if len(terms) == 0 {
		return true
	}
	top, rest := terms[len(terms)-1], terms[:len(terms)-1]
	total -= top.step * top.most
	for count := min(top.most, target/top.step); count >= 0 && target-count*top.step <= total; count-- {
		if *budget--; *budget < 0 || search(rest, total, target-count*top.step, budget) {
			return true
		}
	}
	return false
}
