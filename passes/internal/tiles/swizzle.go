package tiles

import (
	"math/bits"
	"slices"

	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes/internal/edit"
)

// Shared memory serves the lanes of a phase in one cycle only if they ask different banks. A swizzle
// XORs some higher bits of an offset, which tell rows apart, into the bits that select the bank.
//
// Say 8 lanes each load 16 bytes from the start of 8 rows of 128 bytes. They all ask banks 0 to 3, and take
// 8 cycles. With bits 7 to 9 XORed into bits 4 to 6, row r begins at bank 4r, and they take one.
//
// The pass counts the cycles of every access to a buffer under each such choice of bits, until none
// conflicts. A vector must stay whole, so no bit within one is flipped. TMA and wgmma have a fixed swizzle.

// pattern is one way in which threads access a buffer.
type pattern struct {
	layout ir.Layout
	writes bool
}

// width is Buffer.Width for a pattern that may be a view's, whose axes are others in the same order.
func (p pattern) width(buffer *ir.Buffer) int {
	return buffer.Width(ir.Layout{{Axis: buffer.Axes[0], Digits: p.layout[0].Digits}})
}

// Swizzle gives each buffer the swizzle with the fewest bank conflicts over all its accesses.
func Swizzle(u *Unit) error {
	var buffers []*ir.Buffer
	patterns := map[*ir.Buffer][]pattern{}
	unswizzled := map[*ir.Buffer]bool{}
	accesses := edit.Find(u.Code.Body, ir.SharedStore, ir.SharedLoad, ir.PartStore, ir.PartLoad, ir.Gather, ir.AsyncCopy, ir.TMALoad, ir.TMAStore)
	for _, op := range accesses {
		buffer := op.Buffer.Contents()
		if !slices.Contains(buffers, buffer) {
			buffers = append(buffers, buffer)
		}
		p := pattern{op.Layout.Projection(op.Buffer.Axes), op.Code == ir.SharedStore || op.Code == ir.PartStore || op.Code == ir.AsyncCopy}
		if op.Code == ir.Gather {
			p.layout = buffer.CompactLayout(op.Layout)
			unswizzled[buffer] = unswizzled[buffer] || p.layout == nil || len(buffer.Axes) < 2
		}
		if op.Code == ir.SharedLoad && op.Layout != nil {
			p.layout = u.addressed(op.Buffer, p.layout)
		}
		isSame := func(other pattern) bool { return other.writes == p.writes && other.layout.Equal(p.layout) }
		if op.Layout != nil && !slices.ContainsFunc(patterns[buffer], isSame) {
			patterns[buffer] = append(patterns[buffer], p)
		}
	}
	for _, buffer := range buffers {
		if buffer.Hardware {
			buffer.Swizzle = ir.Swizzle{From: (buffer.Pitch()/16 - 1) * ir.LineBytes, To: 4}
		} else if len(buffer.Axes) > 0 && !unswizzled[buffer] {
			buffer.Swizzle = u.bestSwizzle(buffer, patterns[buffer])
		}
	}
	for _, op := range accesses {
		op.Buffer.Swizzle = op.Buffer.Contents().Swizzle
	}
	return nil
}

func log2(x int) int { return bits.Len(uint(x)) - 1 }

func (u *Unit) bestSwizzle(buffer *ir.Buffer, patterns []pattern) (best ir.Swizzle) {
	const sourceBits = 7
	unit, ideal := 4, 0
	var accesses []phased
	for _, p := range patterns {
		unit, accesses = max(unit, p.width(buffer)*buffer.Type.Bits()/8), append(accesses, p.phased(buffer, u.Target))
		ideal += len(accesses[len(accesses)-1].phases) * accesses[len(accesses)-1].count
	}
	cycles := func(s ir.Swizzle) (total int) {
		for _, access := range accesses {
			total += access.cycles(s)
		}
		return total
	}
	top := min(log2(4*u.Target.Banks.Count), bits.TrailingZeros(uint(buffer.SlotBytes())))
	if u.Target.Fetches == target.ByWave && u.mayCopyInto(buffer) { // a lane can choose another place only within its row
		top = min(top, log2(buffer.Pitch()))
	}
	fewest := cycles(best)
	for from := ir.LineBytes; fewest > ideal && from < min(ir.LineBytes<<sourceBits, ceilPower(buffer.Bytes())); from += ir.LineBytes {
		count := bits.OnesCount(uint(from))
		for to := log2(unit); to+count <= min(top, bits.TrailingZeros(uint(from))); to++ {
			if s := (ir.Swizzle{From: from, To: to}); cycles(s) < fewest {
				best, fewest = s, cycles(s)
			}
		}
	}
	return best
}

func ceilPower(x int) int { return 1 << bits.Len(uint(x-1)) }

// phased is the first access of a pattern's first wave. The others differ from it by a
// constant, which a swizzle only permutes.
type phased struct {
	phases       [][]int // the distinct offsets that are served together
	banks, count int
}

func (p phased) cycles(s ir.Swizzle) (cycles int) {
	for _, offsets := range p.phases {
		var asked [64]int
		for _, offset := range offsets {
			asked[s.Apply(offset)/4%p.banks]++
		}
		cycles += slices.Max(asked[:p.banks])
	}
	return cycles * p.count
}

func (p pattern) phased(buffer *ir.Buffer, t *target.Target) phased {
	width := p.width(buffer)
	bytes := max(4, width*buffer.Type.Bits()/8)
	phases, banks := t.Banks.WideReads, t.Banks.Count
	if p.writes || bytes < 8 { // only wide reads use more banks than a line has
		banks = ir.LineBytes / 4
	}
	if bytes < 16 || p.writes || phases == nil {
		phases = nil
		for lane, together := 0, min(t.WaveSize, 4*banks/bytes); lane < t.WaveSize; lane++ {
			if lane%together == 0 {
				phases = append(phases, nil)
			}
			phases[len(phases)-1] = append(phases[len(phases)-1], lane)
		}
	}
	result, coordinates := phased{banks: banks, count: 1}, make([]int, len(p.layout))
	for _, part := range p.layout {
		result.count *= len(part.Digits.Offsets())
	}
	result.count /= width
	for _, lanes := range phases {
		var offsets []int
		for _, lane := range lanes {
			for i, part := range p.layout {
				coordinates[i] = part.Digits.Of(lane)
			}
			if offset := buffer.Element(coordinates) * buffer.Type.Bits() / 8 &^ 3; !slices.Contains(offsets, offset) {
				offsets = append(offsets, offset)
			}
		}
		result.phases = append(result.phases, offsets)
	}
	return result
}
