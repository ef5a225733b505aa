package choose

import (
	"cmp"
	"slices"

	"tilec/internal/cost"
	"tilec/internal/diag"
	"tilec/ir"
	"tilec/passes/internal/edit"
)

const mostInCluster = 8

// variant is a candidate, and how its workgroups work together.
type variant struct {
	*candidate
	cluster cluster
	ways    int
	combine ir.Combining
	model   *cost.Model
}

// splitOptions lists the ways that are worth an estimate, for each way to combine them.
var splitOptions = map[ir.Combining][]int{ir.ByLaunch: {2, 4, 8}, ir.InCluster: {2, 3, 4, 8}, ir.ByLast: {8}}

var meetings = map[ir.Combining]cost.Meeting{ir.ByLaunch: cost.ByLaunch, ir.InCluster: cost.InCluster, ir.ByLast: cost.ByLast}

// findSplit decides which loop may be split, and where its shares may meet.
func (s *search) findSplit() error {
	w := s.wanted
	s.split, s.ways = s.lead[2], 1
	if s.maySplit && !s.planner.request.Fallback && !s.makesLoopPromises() && !s.oneOrder && s.whyNotSplit(ir.Axes{s.split}) == "" {
		s.ways = 0
	}
	for name, ways := range w.Split {
		s.split, s.ways = s.named(name)[0], ways
		w.Combine = cmp.Or(w.Combine, ir.ByLaunch)
	}
	for _, combine := range []ir.Combining{ir.ByLaunch, ir.InCluster, ir.ByLast} {
		if s.ways == 1 || w.Combine != "" && w.Combine != combine {
			continue
		}
		if why := s.whyNotCombine(combine); why == "" {
			s.combinings = append(s.combinings, combine)
		} else if w.Combine != "" {
			return diag.Errorf(s.at("combine"), "combine = %s does not fit: %s", combine, why).Helpf("use combine = launch, or leave it out")
		}
	}
	if why := s.whyNotSplit(ir.Axes{s.split}); w.Combine != "" && w.Split == nil && why != "" {
		return diag.Errorf(s.at("combine"), "%s cannot be split: %s", s.split.Name, why)
	}
	return nil
}

// whyNotCombine says why the shares of a loop that can be split cannot meet in some way.
func (s *search) whyNotCombine(combine ir.Combining) string {
	w, loop := s.wanted, s.Decl(s.split)
	after := &ir.Block{Ops: s.Work().Ops[slices.Index(s.Work().Ops, loop)+1:]}
	isNarrow := func(u edit.Update) bool {
		return slices.ContainsFunc(u.Vars, func(v *ir.Var) bool { return v.Type.Bits() < 32 })
	}
	switch {
	case combine == ir.ByLaunch:
	case s.planner.request.Grouped:
		return "the launch is grouped"
	case w.Deal == ir.Dynamic:
		return "its tiles are dealt dynamically"
	case s.Extent(s.split) == nil || !edit.Is(loop.Args[0], 0):
		return "the range of " + s.split.Name + " does not begin at 0, or depends on data"
	case len(edit.Find(after, ir.Dot)) > 0:
		return "a product follows the loop"
	case slices.ContainsFunc(edit.Accumulations(loop), isNarrow):
		return "the loop changes a variable of fewer than 32 bits"
	case combine == ir.InCluster && !s.target.Clusters:
		return s.target.Name + " has no clusters"
	case combine == ir.InCluster && (s.ways > mostInCluster || w.Persistent == ir.Yes):
		return "a cluster has one tile and at most 8 workgroups"
	case combine == ir.ByLast && w.Persistent == ir.No:
		return "its workgroups are persistent"
	case combine == ir.ByLast && w.BatchInvariant:
		return "where it cuts a row's sum depends on the batch"
	}
	return ""
}

// variantsOf lists the ways in which a candidate's workgroups can work together, or says why there is none.
func (s *search) variantsOf(c *candidate) (list []*variant, refused *rejection) {
	clusters, refused := s.clusterOptions(c)
	for _, with := range clusters {
		if s.ways == 1 || s.ways == 0 && s.wanted.Combine == "" {
			list = append(list, s.newVariant(c, with, 1, ""))
		}
		for _, combine := range s.combinings {
			options := splitOptions[combine]
			if s.ways > 1 {
				options = []int{s.ways}
			} else if combine == ir.ByLaunch && with.size > 1 && s.wanted.Cluster == nil {
				continue
			} else if combine == ir.ByLast && c.specialized && len(s.products) > 2 && s.wanted.Combine == "" {
				continue // beside the copies of so many products, Stream-K's counts spill
			}
			for _, ways := range options {
				if combine != ir.InCluster {
					list = append(list, s.newVariant(c, with, ways, combine))
				} else if roomy := s.withRoomForShares(c, ways); roomy != nil && with.size == 1 {
					list = append(list, s.newVariant(roomy, with, ways, combine))
				}
			}
		}
	}
	if list == nil && refused == nil {
		refused = &rejection{noCluster, func() *diag.Diagnostic {
			return diag.Errorf(s.at("combine"), "combine = cluster does not fit").
				Notef("it needs scheduler = specialized, no cluster that shares copies, and room in LDS for all shares but one")
		}}
	}
	return list, refused
}

// shareBytes is the size of the sums that one workgroup has of a tile.
func (s *search) shareBytes(c *candidate) (bytes int) {
	for _, v := range s.shared {
		bytes += s.perThread(c, v.Axes) * c.threads * v.Type.Bits() / 8
	}
	return bytes
}

// withRoomForShares returns a candidate with shorter rings, if those leave room for the shares of a cluster.
func (s *search) withRoomForShares(c *candidate, ways int) *candidate {
	roomy := *c
	roomy.shareBytes = (ways - 1) * s.shareBytes(c)
	if !c.specialized || c.inParts || roomy.shareBytes > s.target.SharedBytes {
		return nil
	}
	if s.chooseRings(&roomy); !s.fitsShared(&roomy) {
		return nil
	}
	roomy.sharedBytes = s.sharedBytes(&roomy)
	roomy.workload.Store, roomy.workload.Loops = s.storeOf(&roomy), slices.Clone(c.workload.Loops)
	for i := range roomy.workload.Loops {
		roomy.workload.Loops[i].InFlight = roomy.buffers - 1
	}
	return &roomy
}

func (s *search) newVariant(c *candidate, with cluster, ways int, combine ir.Combining) *variant {
	w := c.workload
	w.Sharing = cost.Sharing{Multicast: with.size, ClusterAxis: s.place(with.axis), Ways: ways, Meeting: meetings[combine]}
	if ways > 1 {
		w.ShareBytes = float64(s.shareBytes(c))
	}
	v := &variant{c, with, ways, combine, w.Model(s.constants)}
	if combine == ir.ByLast {
		w.Handover = v.model.HandoverIterations()
	}
	return v
}

func (v *variant) cyclesAt(sizes *cost.Sizes) float64 { return v.model.Estimate(sizes).Cycles.Value() }
