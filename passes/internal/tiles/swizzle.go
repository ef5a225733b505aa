package tiles

import (
	"math/bits"
	"slices"

	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
)

// pattern is one way in which threads access a buffer.
type pattern struct {
	layout ir.Layout
	writes bool
}

// Swizzle gives each buffer the swizzle with the fewest bank conflicts over all its accesses.
func Swizzle(u *Unit) error {
	var buffers []*ir.Buffer
	patterns := map[*ir.Buffer][]pattern{}
	for _, op := range edit.Find(u.Code.Body, ir.Put, ir.Take, ir.CopyIn, ir.CopyOut) {
		if !slices.Contains(buffers, op.Buffer) {
			buffers = append(buffers, op.Buffer)
		}
		p := pattern{op.Layout.Projection(op.Buffer.Axes), op.Code == ir.Put}
		if op.Layout != nil && !slices.ContainsFunc(patterns[op.Buffer], func(other pattern) bool { return other.writes == p.writes && other.layout.Equal(p.layout) }) {
			patterns[op.Buffer] = append(patterns[op.Buffer], p)
		}
	}
	for _, buffer := range buffers {
		if buffer.Hardware {
			buffer.Swizzle = ir.Swizzle{From: 7, To: 4, Bits: log2(buffer.Pitch()) - 4}
		} else if len(buffer.Axes) > 0 {
			buffer.Swizzle = bestSwizzle(buffer, patterns[buffer], u.Target)
		}
	}
	return nil
}

func log2(x int) int { return bits.Len(uint(x)) - 1 }

func bestSwizzle(buffer *ir.Buffer, patterns []pattern, t *target.Target) (best ir.Swizzle) {
	unit := 4
	for _, p := range patterns {
		unit = max(unit, buffer.Width(p.layout)*buffer.Type.Bits()/8)
	}
	line, fewest := log2(ir.LineBytes), -1
	try := func(s ir.Swizzle) {
		cycles := 0
		for _, p := range patterns {
			cycles += p.cycles(buffer, s, t)
		}
		if fewest < 0 || cycles < fewest {
			best, fewest = s, cycles
		}
	}
	try(ir.Swizzle{})
	for to := log2(unit); to < line; to++ {
		for from := line; 1<<from < buffer.Bytes() && from < line+6; from++ {
			try(ir.Swizzle{From: from, To: to, Bits: line - to})
		}
	}
	return best
}

// cycles counts the bank cycles of the first wave's accesses. The others differ from its
// first by a constant, which a swizzle only permutes.
func (p pattern) cycles(buffer *ir.Buffer, s ir.Swizzle, t *target.Target) int {
	width := buffer.Width(p.layout)
	bytes := max(4, width*buffer.Type.Bits()/8)
	phases := t.Banks.WideReads
	if bytes < 16 || p.writes || phases == nil {
		phases = nil
		for lane, together := 0, min(t.WaveSize, 4*t.Banks.Count/bytes); lane < t.WaveSize; lane++ {
			if lane%together == 0 {
				phases = append(phases, nil)
			}
			phases[len(phases)-1] = append(phases[len(phases)-1], lane)
		}
	}
	accesses, cycles := 1, 0
	coordinates := make([]int, len(p.layout))
	for _, part := range p.layout {
		accesses *= len(part.Digits.Offsets())
	}
	for _, lanes := range phases {
		var words []int
		asked := make([]int, t.Banks.Count)
		for _, lane := range lanes {
			for i, part := range p.layout {
				coordinates[i] = part.Digits.Of(lane)
			}
			if word := s.Apply(buffer.Element(coordinates)*buffer.Type.Bits()/8) / 4; !slices.Contains(words, word) {
				words = append(words, word)
				asked[word%t.Banks.Count]++
			}
		}
		cycles += slices.Max(asked)
	}
	return cycles * accesses / width
}
