package choose

import (
	"cmp"
	"slices"

	"tilec/ir"
	"tilec/passes/internal/plan"
)

// Alternatives lists up to most ways to fill a schedule in, the likelier first.
func Alternatives(source *ir.Kernel, r plan.Request, most int) []ir.Schedule {
	if len(source.Grids()) > 1 {
		source, r = mainGrid(source, r)
	}
	p, err := planVariant(source, r, true, nil)
	if err != nil {
		return nil
	}
	return p.alternatives[:min(most, len(p.alternatives))]
}

// rank lists the schedules of the best variant of each kind, and then those of the others.
func (s *search) rank(variants []*variant) (list []ir.Schedule) {
	type kind struct {
		rows, columns int
		combine       ir.Combining
	}
	const repeatPenalty = 0.03 // for each better variant of the same kind, so that a short list is varied
	variants, cycles, seen := slices.Clone(variants), map[*variant]float64{}, map[kind]float64{}
	sort := func() {
		slices.SortStableFunc(variants, func(a, b *variant) int { return cmp.Compare(cycles[a], cycles[b]) })
	}
	variants = slices.DeleteFunc(variants, func(v *variant) bool {
		estimate := v.model.Estimate(s.usual)
		cycles[v] = estimate.Cycles.Value()
		// Stream-K with nothing to share repeats the plain variant.
		return v.combine == ir.ByLast && estimate.Shares.Value() == 0 && s.ways == 0 && s.wanted.Combine == ""
	})
	sort()
	for _, v := range variants {
		k := kind{v.tiles[0], v.tiles[1], v.combine}
		cycles[v] *= 1 + repeatPenalty*seen[k]
		seen[k]++
	}
	sort()
	for _, v := range variants[:min(len(variants), 1000)] {
		schedule := s.wanted
		schedule.Block = map[string]int{}
		for i, axis := range s.lead {
			if axis.Fixed == 0 {
				schedule.Block[axis.Name] = v.tiles[i]
			}
		}
		s.describe(v, &schedule)
		list = append(list, schedule)
	}
	return list
}
