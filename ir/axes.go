package ir

import "slices"

// Axes is a set of axes. Its order carries no meaning.
type Axes []*Axis

// Has reports whether axis is in the set.
func (s Axes) Has(axis *Axis) bool { return slices.Contains(s, axis) }

// Covers reports whether every axis of other is in the set.
func (s Axes) Covers(other Axes) bool {
	return !slices.ContainsFunc(other, func(axis *Axis) bool { return !s.Has(axis) })
}

// Union returns the axes in either set.
func (s Axes) Union(other Axes) Axes {
	return append(slices.Clip(s), other.Without(s...)...)
}

// Without returns the set less the given axes.
func (s Axes) Without(axes ...*Axis) Axes {
	return slices.DeleteFunc(slices.Clone(s), Axes(axes).Has)
}
