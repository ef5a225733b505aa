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

// rank lists the schedules of the best candidate for each tile and instruction, and then those of the others.
func (s *search) rank(candidates []*candidate) (list []ir.Schedule) {
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Compare(a.cycles, b.cycles) })
	type kind struct {
		tiles [3]int
		name  string
	}
	const repeatPenalty = 0.05 // for each better candidate of the same kind, so that a short list is varied
	seen := map[kind]float64{}
	for _, c := range candidates {
		k := kind{c.tiles, c.fits[0].MMA.Name}
		c.cycles *= 1 + repeatPenalty*seen[k]
		seen[k]++
	}
	slices.SortStableFunc(candidates, func(a, b *candidate) int { return cmp.Compare(a.cycles, b.cycles) })
	for _, c := range candidates[:min(len(candidates), 1000)] {
		schedule := s.wanted
		schedule.Block = map[string]int{}
		for i, axis := range s.lead {
			if axis.Fixed == 0 {
				schedule.Block[axis.Name] = c.tiles[i]
			}
		}
		if c.cluster.axis != nil {
			schedule.Cluster = map[string]int{c.cluster.axis.Name: c.cluster.size}
		}
		if s.splittable {
			schedule.Split = map[string]int{s.lead[2].Name: c.ways}
		}
		s.describe(c, &schedule)
		list = append(list, schedule)
	}
	return list
}
