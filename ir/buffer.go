package ir

import (
	"tilec/ir/elem"
)

// LineBytes is the width of the banks of shared memory, and the most that a panel's row takes.
const LineBytes = 128

// Buffer is Slots copies of a tile in shared memory (LDS). Its first axis is contiguous,
// and is cut into panels that lie one after another, so that a row's pitch is a power
// of two whatever the tile's size.
type Buffer struct {
	Name    string
	Type    elem.Type
	Axes    Axes
	Slots   int
	Swizzle Swizzle
	// Hardware is set if TMA or a matrix instruction dictates the swizzle.
	Hardware bool
	// Dims gives the axis along each dimension of the tensor that TMA moves, or nil.
	Dims Axes
	// BoxRows is how many rows one TMA copy moves, as for the pages of a cache; 0 is all.
	BoxRows int
	// Ring is set if a producer fills the buffer, and Fill then says how. Without one, ByCopies
	// has the threads copy asynchronously into a buffer of two slots.
	Ring *Ring
	Fill Fill
	// CopyWidth is how many elements each async copy moves, if it is filled ByCopies. Without a ring, it
	// says that the edge of the first axis cuts no such copy.
	CopyWidth int
	// Compacts says, for each of Axes, which indices of a load's tile it keeps. It is nil if Axes are the load's own.
	Compacts []Compaction
	// Host is the buffer whose memory this one uses, or nil. A View also has its host's contents, under
	// other axes; any other guest takes turns with it, through their ring.
	Host   *Buffer
	View   bool
	Offset int
	// Exchange is set if a value passes through it to change its layout.
	Exchange bool
	// PartBytes, unless it is 0, is how much of the tile the buffer holds at a time: a power of two.
	PartBytes int
	// Shares is how many waves' partial results it keeps apart, along an axis of their own; else 0.
	Shares int
}

// Contents returns the buffer that is written for this one to be read.
func (b *Buffer) Contents() *Buffer {
	if b.View {
		return b.Host
	}
	return b
}

// Memory returns the buffer that owns this one's memory.
func (b *Buffer) Memory() *Buffer {
	for b.Host != nil {
		b = b.Host
	}
	return b
}

// IsAsynchronous reports whether a producer or TMA uses the buffer, ahead of the threads or behind them.
func (b *Buffer) IsAsynchronous() bool { return b.Ring != nil || b.Dims != nil }

// Panel is how many elements of the first axis a panel holds.
func (b *Buffer) Panel() int {
	if len(b.Axes) == 0 {
		return 1
	}
	tile := b.Axes[0].Tile
	return min(tile&-tile, LineBytes*8/b.Type.Bits())
}

// Pitch is the size of a panel's row in bytes.
func (b *Buffer) Pitch() int { return b.Panel() * b.Type.Bits() / 8 }

// Rows is how many rows a panel has.
func (b *Buffer) Rows() int {
	rows := 1
	for i := 1; i < len(b.Axes); i++ {
		rows *= b.Axes[i].Tile
	}
	return rows
}

// Bytes is the size of one tile.
func (b *Buffer) Bytes() int {
	if len(b.Axes) == 0 {
		return b.Type.Bits() / 8
	}
	return b.Rows() * b.Axes[0].Tile * b.Type.Bits() / 8
}

// Alignment is what the start of each slot is a multiple of.
func (b *Buffer) Alignment() int {
	if b.Hardware {
		return 8 * LineBytes
	}
	return LineBytes
}

// SlotBytes is the distance between slots.
func (b *Buffer) SlotBytes() int {
	b = b.Memory()
	if b.PartBytes != 0 {
		return b.PartBytes
	}
	return (b.Bytes() + b.Alignment() - 1) / b.Alignment() * b.Alignment()
}

// Element returns an element's index within its slot, before swizzling.
func (b *Buffer) Element(coordinates []int) int {
	if len(b.Axes) == 0 {
		return 0
	}
	row := 0
	for i := len(b.Axes) - 1; i > 0; i-- {
		row = row*b.Axes[i].Tile + coordinates[i]
	}
	panel := b.Panel()
	return (coordinates[0]/panel*b.Rows()+row)*panel + coordinates[0]%panel
}

// Width is how many elements a thread reads or writes at once in a layout.
func (b *Buffer) Width(layout Layout) int {
	if len(b.Axes) == 0 {
		return 1
	}
	run := layout.Along(b.Axes[0]).Contiguous()
	return min(run&-run, b.Panel(), 128/b.Type.Bits())
}
