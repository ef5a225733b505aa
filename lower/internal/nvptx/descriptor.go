package nvptx

import (
	"fmt"

	"tilec/ir/simt"
	"tilec/lower/internal/emit"
)

// wgmma's matrix descriptor is two words, whose distances count chunks of 16 bytes:
//
//	low   bits 0-13 the start           bits 16-29 the distance between panels
//	high  bits 0-13 that of eight rows  bits 30-31 the swizzle
const (
	startBits    = 14
	panelShift   = 16
	swizzleShift = 30
)

// swizzles gives the code of the swizzle for each pitch.
var swizzles = map[int]int64{128: 1, 64: 2, 32: 3}

// origin drops the upper bits of shared memory's address, which name the workgroup within its cluster.
func (b *backend) origin() emit.Value {
	own := b.NewAnd(b.shared, emit.I32(simt.ChunkBytes<<startBits-1))
	return b.NewUDiv(own, emit.I32(simt.ChunkBytes))
}

// describe returns the instructions that make a descriptor in a register. They stand beside their wgmma,
// or LLVM would move those of a tile that never changes out of the loop, where each would hold two registers.
func (p *ptx) describe(register string, d simt.Descriptor) string {
	panels := max(1, int64(d.PanelDistance/simt.ChunkBytes)) // PTX asks for 1 where it is not used
	start, constant := d.Start.Offset()
	high := int64(8*d.Pitch/simt.ChunkBytes) | swizzles[d.Pitch]<<swizzleShift
	return fmt.Sprintf("add.s32 low, %s, %d; mov.b64 %s, {low, %d}; ", p.in(p.Get(start)), constant+panels<<panelShift, register, high)
}
