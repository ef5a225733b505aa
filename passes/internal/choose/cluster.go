package choose

import (
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/passes/internal/edit"
)

// cluster is a number of neighbouring workgroups that share the copies which lack their axis.
type cluster struct {
	axis *ir.Axis
	size int
}

var unclustered = cluster{size: 1}

// clusterOptions lists the cluster that the schedule asks for, or those worth an estimate.
func (s *search) clusterOptions(c *candidate) ([]cluster, *rejection) {
	for name, size := range s.wanted.Cluster {
		i := slices.IndexFunc(s.lead[:2], func(axis *ir.Axis) bool { return axis.Name == name })
		switch {
		case size == 1:
			return []cluster{unclustered}, nil
		case i >= 0 && s.mayCluster(c, cluster{s.lead[i], size}):
			return []cluster{{s.lead[i], size}}, nil
		}
		return nil, &rejection{noCluster, func() *diag.Diagnostic {
			return diag.Errorf(s.at("cluster"), "this cluster does not fit").
				Notef("it needs scheduler = specialized, a grid that the host knows, " +
					"and 2 or 4 workgroups along a free axis of the product that share copied tiles in parts of 8 rows")
		}}
	}
	options := []cluster{unclustered}
	// An H100 takes up to 8% longer over a convolution in clusters.
	if len(s.planner.windows) > 0 || s.wanted.Deal == ir.Dynamic {
		return options, nil
	}
	for _, axis := range s.lead[:2] {
		if pair := (cluster{axis, 2}); s.mayCluster(c, pair) {
			options = append(options, pair)
		}
	}
	return options, nil
}

func (s *search) mayCluster(c *candidate, with cluster) bool {
	legalSize := with.size == 2 || with.size == 4
	if !c.specialized || !s.IsStatic() || s.Decl(with.axis).Code != ir.Grid || !legalSize {
		return false
	}
	for _, axis := range s.Axes {
		if edit.AxesOf(s.Decl(axis).Args...).Has(with.axis) {
			return false
		}
	}
	shared := false
	for _, st := range c.stages {
		if st.copy != nil && !st.value.Axes.Has(with.axis) && s.isMulticast(c, st.value) {
			if s.tile(c, st.copy.axes[1])%(leastBoxRows*with.size) != 0 {
				return false
			}
			shared = true
		}
	}
	return shared
}

// isMulticast reports whether a cluster can share a load's copy.
func (s *search) isMulticast(c *candidate, load *ir.Op) bool {
	return slices.ContainsFunc(c.stages, func(st stage) bool {
		return st.value == load && st.copy != nil && st.copy.fill == ir.ByTMA && st.copy.box.Rows == s.tile(c, st.copy.axes[1])
	})
}
