package rows

import (
	"slices"

	"tilec/ir"
	"tilec/passes/internal/edit"
)

func isWrite(op *ir.Op) bool { return op.Code == ir.Store || op.Code == ir.Atomic }

// conflicts reports whether one operation holds a write, and the other an access to its tensor, that pass a test.
func conflicts(writer, other *ir.Op, test func(write, access *ir.Op) bool) bool {
	return slices.ContainsFunc(within(writer), func(write *ir.Op) bool {
		return isWrite(write) && slices.ContainsFunc(within(other), func(access *ir.Op) bool { return access.Arg == write.Arg && test(write, access) })
	})
}

// overwrites reports whether one operation writes a tensor that another loads from.
func overwrites(writer, reader *ir.Op) bool {
	return conflicts(writer, reader, func(_, access *ir.Op) bool { return access.Code == ir.Load })
}

// collide reports whether one tile of a pass could touch what another writes, if both operations were in it.
func (s *scheduler) collide(writer, other *ir.Op) bool {
	return conflicts(writer, other, func(write, access *ir.Op) bool {
		switch {
		case isWrite(access) && writer == other, write.Code == ir.Atomic && access.Code == ir.Atomic && write.Name == access.Name:
			return false
		case !slices.EqualFunc(edit.Subscripts(write), edit.Subscripts(access), areEqual):
			return true
		}
		return !slices.ContainsFunc(edit.Subscripts(write), s.tellsIndicesApart)
	})
}

// areEqual compares two values that may stand in different blocks.
func areEqual(x, y *ir.Op) bool {
	isAlike := x.Code == y.Code && x.Type == y.Type && x.Bits == y.Bits && x.Name == y.Name && x.Arg == y.Arg && x.Axis == y.Axis
	return x == y || isAlike && edit.IsPure(x) && x.Combiner == nil && slices.EqualFunc(x.Args, y.Args, areEqual)
}

// tellsIndicesApart reports whether a subscript is the axis plus what is the same for a grid point.
func (s *scheduler) tellsIndicesApart(subscript *ir.Op) bool {
	if subscript.Code != ir.Add && subscript.Code != ir.Sub {
		return subscript.Code == ir.Index && subscript.Axis == s.axis
	}
	var grid ir.Axes
	for _, decl := range edit.Find(s.kernel.Body, ir.Grid) {
		grid = append(grid, decl.Axis)
	}
	x, y := subscript.Args[0], subscript.Args[1]
	return grid.Covers(x.Axes) && s.tellsIndicesApart(y) || grid.Covers(y.Axes) && s.tellsIndicesApart(x)
}
