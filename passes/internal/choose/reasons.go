package choose

import (
	"fmt"
	"slices"

	"tilec/internal/cost"
	"tilec/ir"
)

// report records a variant's estimate for the launch's very sizes, and why it was taken over the others.
func (s *search) report(v *variant, all []*variant) {
	sizes := s.sizesOf(s.exactly())
	e := v.model.Estimate(sizes)
	s.step.Workload, s.step.Cycles = *v.model.Workload, e.Cycles.Value()
	// Forms are compared by the nominal constants, since the fitted ones may suit only one of them.
	s.planner.cycles = v.model.Model(&cost.Nominal).Estimate(s.usual).Cycles.Value()
	list := []string{
		fmt.Sprintf("%.0f tiles of %d × %d, each of %.0f iterations, go to %.0f compute units in %.0f rounds.",
			e.Tiles.Value(), v.tiles[0], v.tiles[1], e.Iterations.Value(), sizes.Units.Value(), e.Rounds.Value()),
		fmt.Sprintf("A workgroup takes %d bytes of LDS and about %d registers a thread, so %d fit a unit.", v.sharedBytes, v.registers,
			v.resident),
		fmt.Sprintf("Its time is bound by %s.", v.model.Bound(e)),
	}
	if v.ways > 1 {
		list = append(list, fmt.Sprintf(map[ir.Combining]string{
			ir.ByLaunch:  "%s is split %d ways, and a second launch combines the shares.",
			ir.InCluster: "%s is split among a cluster of %d workgroups.",
			ir.ByLast:    "In a round that is not full, %s is split up to %d ways, and the last workgroup to finish combines the shares.",
		}[v.combine], s.split.Name, v.ways))
	}
	if entries := len(s.planner.result.Menu.Costs); entries > 1 {
		list = append(list, fmt.Sprintf("It is one of %d variants that serve every %s.", entries, s.batch))
	}
	others := slices.DeleteFunc(slices.Clone(all), func(other *variant) bool { return [2]int(other.tiles[:]) == [2]int(v.tiles[:]) })
	if rival := fastestAt(sizes, others); rival != nil {
		list = append(list, fmt.Sprintf("Of %d candidates, the best with another tile, %d × %d, is estimated at %.2f times its time.",
			len(all), rival.tiles[0], rival.tiles[1], rival.cyclesAt(sizes)/s.step.Cycles))
	}
	s.step.Reasons = list
}
