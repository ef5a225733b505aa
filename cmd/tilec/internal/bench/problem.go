package bench

import (
	"slices"

	"tilec"
)

// problem is a kernel with the data to time it on.
type problem struct {
	id, kernel   string
	options      tilec.Options
	buffers      []*buffer
	groups       []arguments // one, unless the launch is grouped
	flops, bytes int64

	products []*product // of a suite's case, unless it is a transpose

	// reference computes what is expected, once the buffers have their data.
	// If it is nil the interpreter does.
	reference func() comparison
	// varies says that float atomics may give other bits in each run.
	varies bool
	// inPlace says that a call changes what the next one reads.
	inPlace bool
}

// arguments holds a view or a Go number for each name.
type arguments map[string]any

// buffer is one allocation of each set.
type buffer struct {
	typ    tilec.Type
	count  int
	values *distribution // nil for an output, or if data is given
	data   []byte

	written bool
	name    string // for messages, if it is written
}

func (b *buffer) size() int { return (b.count*b.typ.Bits() + 7) / 8 }

// view is a tensor in a buffer.
type view struct {
	*buffer
	offset         int
	shape, strides []int
}

// newBuffer adds an empty buffer, for views to be laid in.
func (p *problem) newBuffer(typ tilec.Type, values *distribution) *buffer {
	b := &buffer{typ: typ, values: values}
	p.buffers = append(p.buffers, b)
	return b
}

// newOutput adds an empty buffer that the kernel writes.
func (p *problem) newOutput(name string, typ tilec.Type) *buffer {
	b := p.newBuffer(typ, nil)
	b.name, b.written = name, true
	return b
}

func (p *problem) written() []*buffer {
	return slices.DeleteFunc(slices.Clone(p.buffers), func(b *buffer) bool { return !b.written })
}

// add lays a packed tensor at the buffer's end.
func (b *buffer) add(layout tilec.Layout, shape ...int) view {
	v := view{buffer: b, offset: b.count, shape: shape, strides: make([]int, len(shape))}
	last, step := len(shape)-1, 1
	for i := range shape {
		dim := last - i
		if layout == tilec.ColumnMajor && last > 0 && i < 2 {
			dim = last - 1 + i
		}
		v.strides[dim] = step
		step *= shape[dim]
		if b.typ.Bits() == 4 {
			step += step % 2 // a row starts on a byte
		}
	}
	b.count += step
	return v
}

// countBytes counts each buffer once.
func (p *problem) countBytes() {
	for _, b := range p.buffers {
		p.bytes += int64(b.size())
	}
}

// verifiedShare is how much of the grid the interpreter can do in a few seconds.
func (p *problem) verifiedShare() float64 {
	const flops, bytes = 2e9, 8 << 20
	if p.flops > 0 {
		return min(1, flops/float64(p.flops))
	}
	return min(1, bytes/float64(max(p.bytes, 1)))
}
