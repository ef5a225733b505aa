package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/ir/target"
)

// In a transposing read, a lane names other elements than it gets. On gfx950 each 16 lanes read a matrix of
// 16 columns, a lane naming 8 bytes of one row and getting one column. For elements of 16 bits:
//
//	lane l names   row l / 4, columns 4(l % 4) to 4(l % 4) + 3
//	lane l gets    column l, rows 0 to 3

// columnLanes is how many lanes transpose a matrix together.
const columnLanes = 16

// TransposedRows returns the layout of what the lanes name for such a read to give them a layout, or nil if there is none.
func TransposedRows(t *target.Target, buffer *ir.Buffer, layout ir.Layout) ir.Layout {
	bits := buffer.Type.Bits()
	if !t.TransposesReads || len(buffer.Axes) != 2 || bits != 8 && bits != 16 || buffer.Panel() < columnLanes || buffer.Exchange {
		return nil
	}
	height := target.TransposedBits / bits
	inner, outer := layout.Along(buffer.Axes[0]).Canonical(), layout.Along(buffer.Axes[1]).Canonical()
	if len(inner) == 0 || inner[0] != ir.Lanes(1, inner[0].Size, 1) || inner[0].Size%columnLanes != 0 || outer.Contiguous()%height != 0 {
		return nil
	}
	_, columns := inner.Cut(columnLanes)
	_, rows := outer.Cut(height)
	perRow := columnLanes / height
	return ir.Layout{
		{Axis: buffer.Axes[0], Digits: append(ir.Digits{{Size: height, Weight: 1}, ir.Lanes(1, perRow, height)}, columns...).Canonical()},
		{Axis: buffer.Axes[1], Digits: append(ir.Digits{ir.Lanes(perRow, height, 1)}, rows...).Canonical()},
	}
}

// addressed returns the layout of the addresses of a read, which decide its bank conflicts.
func (u *Unit) addressed(buffer *ir.Buffer, layout ir.Layout) ir.Layout {
	if rows := TransposedRows(u.Target, buffer, layout); rows != nil {
		return rows
	}
	if !u.Target.MovesMatrices || len(layout) != 2 || buffer.Type.Bits() != 16 || buffer.Panel() < 8 || buffer.Exchange {
		return layout
	}
	if within, _ := layout[0].Digits.Cut(8); !slices.Equal(within, ir.Digits{ir.Lanes(4, 8, 1)}) {
		return layout
	}
	// ldmatrix transposes 8 rows of 16 bytes at a time.
	return ir.Layout{{Axis: layout[0].Axis, Digits: ir.Digits{{Size: 8, Weight: 1}}}, {Axis: layout[1].Axis, Digits: ir.Digits{ir.Lanes(1, 8, 1)}}}
}
