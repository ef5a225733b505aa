package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/simt"
)

// frame numbers the elements that a thread holds in a layout, the first axis fastest.
type frame struct {
	layout  ir.Layout
	offsets [][]int // the registers' part of each axis's coordinate
}

func frameOf(layout ir.Layout) frame {
	f := frame{layout: layout}
	for _, part := range layout {
		f.offsets = append(f.offsets, part.Digits.Offsets())
	}
	return f
}

func (f frame) size() int { return f.stride(len(f.offsets)) }

// stride is how far apart neighbours along the frame's ith axis are numbered.
func (f frame) stride(i int) int {
	stride := 1
	for _, offsets := range f.offsets[:i] {
		stride *= len(offsets)
	}
	return stride
}

func (f frame) find(axis *ir.Axis) int {
	return slices.IndexFunc(f.layout, func(part ir.AxisLayout) bool { return part.Axis == axis })
}

// offset returns the registers' part of an element's coordinate along an axis of the frame.
func (f frame) offset(element int, axis *ir.Axis) int {
	i := f.find(axis)
	return f.offsets[i][element/f.stride(i)%len(f.offsets[i])]
}

// step returns what a register offset along an axis adds to an element's number; 0 if the frame lacks the axis.
func (f frame) step(axis *ir.Axis, offset int) int {
	i := f.find(axis)
	if i < 0 {
		return 0
	}
	at, _ := slices.BinarySearch(f.offsets[i], offset)
	return at * f.stride(i)
}

// rowOf returns an element's number in a frame with fewer axes.
func (f frame) rowOf(element int, rows frame) (row int) {
	for _, part := range f.layout {
		row += rows.step(part.Axis, f.offset(element, part.Axis))
	}
	return row
}

// runs cuts the frame into lists of width neighbours along an axis.
func (f frame) runs(axis *ir.Axis, width int) (runs [][]int) {
	stride, count := 1, 1
	if i := f.find(axis); i >= 0 {
		stride, count = f.stride(i), len(f.offsets[i])
	}
	for element := range f.size() {
		if element/stride%count%width == 0 {
			run := make([]int, width)
			for j := range run {
				run[j] = element + j*stride
			}
			runs = append(runs, run)
		}
	}
	return runs
}

// tile is one thread's share of a value.
type tile struct {
	frame
	values []*simt.Value
	// vectors lists the elements that were loaded together, and so best stay together.
	vectors [][]int
	// thread is the thread index that the tile follows from, if it follows from nothing
	// but that and scalars. Such a tile is computed anew rather than kept in registers.
	thread *simt.Value
}

func scalarTile(value *simt.Value) *tile { return &tile{values: []*simt.Value{value}} }

// spread broadcasts the tile to a frame with the same or more axes.
func (t *tile) spread(to frame) []*simt.Value {
	sources := []int{0}
	for i, part := range to.layout {
		low, stride := sources, 0
		if own := t.find(part.Axis); own >= 0 {
			stride = t.stride(own)
		}
		for j := 1; j < len(to.offsets[i]); j++ {
			for _, source := range low {
				sources = append(sources, source+j*stride)
			}
		}
	}
	return elementsAt(t.values, sources)
}

func elementsAt(values []*simt.Value, elements []int) []*simt.Value {
	selected := make([]*simt.Value, len(elements))
	for i, element := range elements {
		selected[i] = values[element]
	}
	return selected
}

// unpack stores a vector's elements in the tile.
func (t *tile) unpack(b *simt.Builder, elements []int, vector *simt.Value) {
	for i, element := range elements {
		t.values[element] = b.Extract(vector, i)
	}
}

func emptyTile(layout ir.Layout) *tile {
	f := frameOf(layout)
	return &tile{frame: f, values: make([]*simt.Value, f.size())}
}
