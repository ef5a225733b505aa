package choose

import (
	"cmp"
	"maps"
	"slices"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/passes/internal/plan"
)

// mostWays bounds a split, whose shares are added by unrolled code.
const mostWays = 64

// checkRequest reconciles preshuffle with the tensors' layouts.
func (p *planner) checkRequest(k *ir.Kernel) error {
	wanted := p.request.Schedule
	for _, name := range wanted.Preshuffle {
		if layout, said := p.request.Layouts[name]; layout != plan.Packed && (said || p.seesStrides(name)) {
			return diag.Errorf(wanted.Spans["preshuffle"], "preshuffle = (%s) needs %s in the packed layout", name, name).
				Helpf("pack it first, or pass --layout %s=packed", name)
		}
		p.request.Layouts = maps.Collect(maps.All(p.request.Layouts))
		p.request.Layouts[name] = plan.Packed
	}
	for _, arg := range k.Args {
		if p.request.Layouts[arg.Name] == plan.Packed && (len(arg.Shape) < 2 || arg.Access != ir.In) {
			return diag.Errorf(arg.Span, "only an input of two or more dimensions can be packed, and %s is not one", arg.Name)
		}
	}
	return nil
}

func (s *stepper) named(name string) ir.Axes {
	return slices.DeleteFunc(slices.Clone(s.Axes), func(axis *ir.Axis) bool { return axis.Name != name })
}

// checkKeys refuses the keys that cannot apply to this kernel or target.
func (s *stepper) checkKeys(dots []*ir.Op) error {
	w := s.wanted
	for _, axis := range s.Axes {
		if w.Block[axis.Name] == 1 && s.claimed.Has(axis) {
			return diag.Errorf(s.at("block"), "a block of 1 along %s is too small for a matrix product", axis.Name)
		}
		if size := w.Block[axis.Name]; size != 0 && size != axis.Fixed && size != s.fixedTile(axis) {
			why := "the program fixes it"
			if axis.Fixed == 0 {
				why = "a matrix product has only two free axes"
			}
			return diag.Errorf(s.at("block"), "the tile of %s is %d, not %d: %s", axis.Name, max(axis.Fixed, 1), size, why)
		}
	}
	switch {
	case w.Scheduler == ir.Specialized && !s.target.TMA, w.Cluster != nil && !s.target.Clusters:
		return diag.Errorf(s.at("scheduler", "cluster"), "%s has neither specialized waves nor clusters", s.target.Name).
			Helpf("use scheduler = intrawave or interwave, and leave cluster out")
	case w.Combine == ir.InCluster && !s.target.Clusters:
		return diag.Errorf(s.at("combine"), "combine = cluster does not fit: %s has no clusters", s.target.Name).
			Helpf("use combine = launch, or leave it out")
	case w.Resident != 0 && (!s.target.TMA || w.Scheduler != "" && w.Scheduler != ir.Specialized):
		return diag.Errorf(s.at("resident"), "resident needs scheduler = specialized, which only sm_90a has")
	case len(dots) == 0 && (w.MMA != nil || w.Scheduler == ir.Specialized || needsProducer(w) || w.Combine == ir.ByLast):
		return diag.Errorf(s.at("mma", "scheduler", "cluster", "resident", "combine"), "%s has no matrix product for this key to apply to", s.step.Kernel.Name)
	case w.Persistent == ir.No && !s.IsStatic():
		return diag.Errorf(s.at("persistent"), "the grid of %s is known only on the device, so it always runs persistently", s.step.Kernel.Name)
	case w.Persistent == ir.No && s.planner.request.DeviceTable:
		return diag.Errorf(s.at("persistent"), "groups that are known only on the device always run persistently")
	case w.Deal == ir.Dynamic && s.whyNotDynamic(w) != "":
		return diag.Errorf(s.at("deal"), "deal = dynamic does not fit: %s", s.whyNotDynamic(w))
	case len(w.Split) > 1 || len(w.Cluster) > 1:
		return diag.Errorf(s.at("split", "cluster"), "split and cluster each take one axis")
	}
	for name, ways := range w.Split {
		if why := s.whyNotSplit(s.named(name)); why != "" && ways > 1 {
			return diag.Errorf(s.at("split"), "%s cannot be split: %s", name, why)
		}
		if ways > mostWays {
			return diag.Errorf(s.at("split"), "a loop splits at most %d ways, not %d", mostWays, ways)
		}
	}
	return nil
}

// completeSchedule records the choices that every kind of kernel has.
func (s *stepper) completeSchedule() error {
	c := &s.step.Schedule
	c.Block, c.Preshuffle = map[string]int{}, nil
	for _, axis := range s.Axes {
		if axis.Fixed == 0 {
			c.Block[axis.Name] = axis.Tile
		}
	}
	if s.step.Ways <= 1 {
		s.step.Split, c.Combine = nil, ""
	} else {
		c.Split, c.Combine = map[string]int{s.step.Split.Name: s.step.Ways}, cmp.Or(c.Combine, ir.ByLaunch)
	}
	for _, arg := range s.step.Kernel.Args {
		if !arg.IsScalar() && arg.Storage.Packed {
			c.Preshuffle = append(c.Preshuffle, arg.Name)
		}
	}
	if c.Scheduler == "" {
		c.Scheduler = ir.Intrawave
	}
	if c.Persistent == ir.Auto && c.Combine != ir.ByLaunch && c.Combine != "" {
		c.Persistent = choice(c.Combine == ir.ByLast)
	} else if c.Persistent == ir.Auto {
		c.Persistent = choice(!s.IsStatic() || s.planner.request.DeviceTable || s.step.IsSpecialized() || c.Deal == ir.Dynamic)
	}
	s.chooseDeal()
	return nil
}
