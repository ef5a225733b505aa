package choose

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

// The language names an axis for each use, so one tile can appear under two names, as q does in
//
//	sum[d](key * q[m, d])  …  sum[m](ds * q[m, e])
//
// It is staged once. The later use becomes a view of the earlier one's buffer.

// renaming maps the axes of a view to those of its host.
type renaming map[*ir.Axis]*ir.Axis

// renamingOf returns how one value is another under different axes, or nil if it is not.
func (s *search) renamingOf(view, host *ir.Op) *renaming {
	key := [2]*ir.Op{view, host}
	if r, known := s.renamings[key]; known {
		return r
	}
	r, compared := renaming{}, map[[2]*ir.Op]bool{}
	var same func(x, y *ir.Op) bool
	same = func(x, y *ir.Op) bool {
		if compared[[2]*ir.Op{x, y}] {
			return true
		}
		compared[[2]*ir.Op{x, y}] = true
		if x.Code == ir.Index && y.Code == ir.Index {
			earlier := r[x.Axis]
			r[x.Axis] = y.Axis
			return (earlier == nil || earlier == y.Axis) && s.liesWithin(x.Axis, y.Axis)
		}
		alike := x.Code == y.Code && x.Type == y.Type && x.Arg == y.Arg && edit.IsPure(x) && (len(x.Args) > 0 || x == y)
		return alike && slices.EqualFunc(x.Args, y.Args, same)
	}
	s.renamings[key] = nil
	if same(view, host) {
		s.renamings[key] = &r
	}
	return s.renamings[key]
}

// liesWithin reports whether an axis's indices are the first of another's.
func (s *search) liesWithin(axis, other *ir.Axis) bool {
	x, y := s.Decl(axis), s.Decl(other)
	if axis == other || x.Code != ir.Whole || y.Code != ir.Whole || x.Args[0] != y.Args[0] {
		return axis == other
	}
	end, isConstant := x.Args[1].Int()
	otherEnd, otherIsConstant := y.Args[1].Int()
	return x.Args[1] == y.Args[1] && axis.Fixed == other.Fixed || isConstant && otherIsConstant && end < otherEnd && axis.Fixed < other.Fixed
}

// axesOf returns those of a stage's buffer, the contiguous one first.
func (c *candidate) axesOf(st *stage) ir.Axes {
	switch {
	case st.view != nil:
		axes := slices.Clone(c.axesOf(&c.stages[st.host]))
		for _, own := range []*ir.Axis{st.operand.k, st.operand.free} {
			axes[slices.Index(c.axesOf(&c.stages[st.host]), (*st.view)[own])] = own
		}
		return axes
	case st.copy != nil:
		return st.copy.axes
	case st.transposed:
		return ir.Axes{st.operand.free, st.operand.k}
	}
	return ir.Axes{st.operand.k, st.operand.free}
}

func (s *search) findViews(c *candidate) {
	for i := range c.stages {
		for h := range c.stages {
			view, host := &c.stages[i], &c.stages[h]
			if view.host >= 0 || host.host >= 0 || s.positions[s.site(host)] >= s.positions[s.site(view)] || c.isHost(i) {
				continue
			}
			if r := s.renamingOf(view.value, host.value); r != nil && s.canView(c, view, host, *r) {
				view.host, view.view = h, r
			}
		}
	}
}

func (c *candidate) isHost(index int) bool {
	return slices.ContainsFunc(c.stages, func(st stage) bool { return st.host == index })
}

func (s *search) canView(c *candidate, view, host *stage, r renaming) bool {
	o, axes := view.operand, c.axesOf(host)
	sameFormat := view.typ == host.typ && s.fillOf(view) == s.fillOf(host) && s.isHardware(c, view) == s.isHardware(c, host)
	sameLife := s.LoopOf(s.site(view)) == s.LoopOf(s.site(host)) && o.streams == host.operand.streams
	sameAxes := r[o.k] != r[o.free] && axes.Has(r[o.k]) && axes.Has(r[o.free])
	if !sameFormat || !sameLife || !sameAxes {
		return false
	}
	for _, own := range []*ir.Axis{o.k, o.free} {
		tile, hostTile := s.tile(c, own), s.tile(c, r[own])
		// A buffer's first panels are a buffer too.
		panel := ir.LineBytes * 8 / view.typ.Bits()
		isPrefix := r[own] == axes[0] && tile == own.Fixed && tile%panel == 0 && hostTile%panel == 0
		if (tile != hostTile || own.Fixed != r[own].Fixed) && !isPrefix {
			return false
		}
	}
	if view.copy != nil {
		return view.copy.isWhole()
	}
	// One store must zero what either product lacks.
	isRagged := func(o *operand) bool { return s.Bounds(o.k).Has(o.free) || s.Bounds(o.free).Has(o.k) }
	if isRagged(o) || isRagged(host.operand) {
		return false
	}
	return !s.isHardware(c, view) || r[o.k] == axes[0] || s.canTranspose(c, o, view.typ, 1)
}
