package choose

import (
	"maps"

	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
	"tilec/passes/internal/rows"
)

// A row that one workgroup cannot hold may be cut into parts that it can. A cluster then reads it once, where passes
// would read it twice. Without clusters, parts serve only to spread a few long scans, whose loops cannot be split.

const (
	largestRowCluster = 16
	// usualPart leaves a compute unit room for several workgroups, so that some load while others wait for their peers.
	usualPart = 8192
	// mostScanParts is how many totals a workgroup joins, about one for each thread.
	mostScanParts = 256
	leastScanPart = 1024
)

// cutRow returns the kernels that work on parts of the one axis that is still open, or nil if it is better walked.
func (p *planner) cutRow(k *ir.Kernel) ([]*ir.Kernel, error) {
	wanted, open := &p.request.Schedule, rows.Open(k)
	if len(open) != 1 {
		return nil, nil
	}
	axis := open[0]
	extent, size := edit.NewOutline(k).Extent(axis), wanted.Cluster[axis.Name]
	if size != 0 && p.target.Clusters {
		wanted.Cluster = maps.Clone(wanted.Cluster)
		if delete(wanted.Cluster, axis.Name); len(wanted.Cluster) == 0 {
			wanted.Cluster = nil
		}
	}
	leavesOpen := len(wanted.Block) == 0 && wanted.Split == nil && wanted.Pad == nil && wanted.Persistent != ir.Yes && wanted.Deal != ir.Dynamic
	mayCut := leavesOpen && !isGrouped(p.request) && rows.CanCut(k, axis)
	fits := func(parts int) bool { return p.knows(binary(formula.Le, extent, parts*mostHeld)) }
	switch {
	case size > 1 && p.target.Clusters:
		if !mayCut || size != ceilPower(2, size) || !p.knows(binary(formula.Le, extent, 2*size*mostHeld)) {
			return nil, diag.Errorf(wanted.Spans["cluster"], "a cluster of %d cannot hold %s", size, axis.Name).
				Notef("it takes 2, 4, 8 or 16 workgroups with at most %d indices each, a length that the host knows, no other axis "+
					"outside the grid, no var or atomic, and no block, split, pad or persistent", 2*mostHeld)
		}
	case !mayCut || !p.isRowOfMemory(k, axis):
		return nil, nil
	case size == 0 && p.target.Clusters && fits(largestRowCluster) && (rows.IsReadTwice(k, axis) || p.hasFewRows(k)):
		for size = 2; size < largestRowCluster && !p.knows(binary(formula.Le, extent, size*usualPart)); {
			size *= 2
		}
	case rows.OnlyScans(k) && fits(mostScanParts) && p.hasFewRows(k):
		return rows.SpreadScans(k, axis, p.scanPart(k, axis), mostScanParts), nil
	default:
		return nil, nil
	}
	part := rows.HoldInCluster(k, axis, size, p.heldLength(axis, extent, size))
	p.rowCluster = cluster{part, size}
	return []*ir.Kernel{k}, nil
}

func gridPoints(k *ir.Kernel) *formula.Expr {
	outline, points := edit.NewOutline(k), formula.Int(1)
	for _, grid := range outline.Grid {
		points = formula.Binary(formula.Mul, points, outline.Extent(grid.Axis))
	}
	return points
}

// hasFewRows reports whether a workgroup for each row would leave compute units short of work, and that may change the plan.
func (p *planner) hasFewRows(k *ir.Kernel) bool {
	return !p.request.Schedule.BatchInvariant && p.knows(binary(formula.Lt, gridPoints(k), 2*p.target.Rates.Units))
}

// scanPart returns the length of a scan's parts: short enough to fill the card, and long enough that they are few.
func (p *planner) scanPart(k *ir.Kernel, axis *ir.Axis) int {
	extent, length := edit.NewOutline(k).Extent(axis), leastScanPart
	if !p.knows(binary(formula.Le, formula.Binary(formula.Mul, gridPoints(k), extent), 4*leastScanPart*p.target.Rates.Units)) {
		length *= 4
	}
	for !p.knows(binary(formula.Le, extent, mostScanParts*length)) {
		length *= 2
	}
	p.guard(binary(formula.Le, extent, mostScanParts*length), axis.Span, "%s has at most %d indices", axis.Name, mostScanParts*length)
	return length
}

// launchRowCluster records in a planned step that its grid has a cluster for each row.
func (p *planner) launchRowCluster(step *plan.Step) {
	if c := p.rowCluster; c.axis != nil {
		step.Cluster, step.ClusterSize, step.Schedule.Cluster = c.axis, c.size, map[string]int{c.axis.Name: c.size}
	}
}
