package choose

import (
	"maps"
	"slices"

	"tilec/ir"
)

// whyNotDynamic says why workgroups cannot claim their tiles under a schedule.
func (s *stepper) whyNotDynamic(schedule ir.Schedule) string {
	switch {
	case schedule.Persistent == ir.No:
		return "it needs persistent workgroups"
	case s.planner.request.DeviceTable:
		return "groups that are known only on the device have no workspace to count in"
	case schedule.Combine == ir.ByLast || schedule.Combine == ir.InCluster:
		return "combine = " + string(schedule.Combine) + " gives each workgroup its piece"
	case slices.ContainsFunc(slices.Collect(maps.Values(schedule.Cluster)), func(size int) bool { return size > 1 }):
		return "the workgroups of a cluster take neighbouring tiles"
	}
	return ""
}

// chooseDeal deals tiles dynamically where the host cannot tell that taking turns is fair.
func (s *stepper) chooseDeal() {
	c := &s.step.Schedule
	// A producer hides a claim's latency, so beside one even the short tiles at the ends of groups are reason enough.
	pays := !s.TilesAreAlike() || s.step.IsSpecialized() && (s.planner.request.Grouped || !s.IsStatic())
	isCramped := s.step.ProducerRegisters == leastProducerRegisters // it would spill the claims' state
	if c.Deal == "" && pays && !isCramped && len(s.claimed) > 0 && s.whyNotDynamic(*c) == "" {
		c.Deal = ir.Dynamic
	}
	if c.Deal == ir.Dynamic {
		s.step.Reasons = append(s.step.Reasons, "Each workgroup claims its next tile when it is free.")
	}
}
