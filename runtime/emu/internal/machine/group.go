package machine

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"

	"tilec/runtime/emu/internal/listing"
	"tilec/runtime/emu/internal/memory"
	"tilec/runtime/emu/internal/simd"
)

// timeSlice is how many instructions a wave runs before another gets a turn.
const timeSlice = 1 << 15

// group runs one workgroup after another, on one goroutine.
type group struct {
	// Working space for one instruction.
	temp   [12]vec
	rows   [2]simd.Rows
	matrix matrixSpace
	frame  frame
	access [2]access

	*launch
	lanes   int
	number  int
	waves   []*wave
	current *wave
	lds     []byte
	recent  *memory.Block // the last one accessed
	audit   *audit        // nil unless checking
}

func newGroup(k *Kernel) *group {
	g := &group{lanes: k.lanes, lds: make([]byte, k.ldsBytes)}
	for id := range k.waves() {
		g.waves = append(g.waves, &wave{
			group: g, id: id, all: ones(k.lanes), launched: ones(min(k.lanes, k.threads-id*k.lanes)),
			scratch: make([]byte, k.scratchBytes()*k.lanes),
		})
	}
	return g
}

// scratchBytes is the size of a lane's private memory, with room for a stack of unknown depth.
func (k *Kernel) scratchBytes() int {
	const dynamicStack, allowance = 1 << 11, 1 << 13
	if k.Properties&dynamicStack != 0 {
		return int(k.ScratchBytes) + allowance
	}
	return int(k.ScratchBytes+3) &^ 3
}

// run executes one workgroup. Each wave runs as far ahead as the barriers let it.
func (g *group) run(ctx context.Context, number int) (err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case fault:
			err = g.locate(r.error)
		default:
			err = g.locate(fmt.Errorf("internal error in the emulator: %v", r))
		}
	}()
	g.start(number)
	for executed := int64(0); ; {
		waiting, live := 0, 0
		for _, w := range g.waves {
			if w.state == yielding {
				runtime.Gosched()
				w.state = running
			}
			g.current = w
			executed += int64(w.run(timeSlice))
			if g.Budget > 0 && executed > g.Budget {
				fail("the workgroup has used up its budget of %d instructions", g.Budget)
			}
			waiting += int(bit[uint](w.state == atBarrier))
			live += int(bit[uint](w.state != ended))
		}
		if err := context.Cause(ctx); err != nil || live == 0 {
			return err
		}
		if waiting == live {
			g.passBarrier()
		}
	}
}

func (g *group) passBarrier() {
	if g.audit != nil {
		g.audit.passBarrier()
	}
	for _, w := range g.waves {
		if w.state == atBarrier {
			w.state = running
		}
	}
}

// locate says where the workgroup was when something went wrong.
func (g *group) locate(err error) error {
	if g.current == nil || g.current.at == nil {
		return fmt.Errorf("%s: %w", g.kernel.name, err)
	}
	return fmt.Errorf("%s: %v: workgroup %d, wave %d: %w", g.kernel.name, g.current.at.place(), g.number, g.current.id, err)
}

func (g *group) start(number int) {
	g.number, g.current, g.recent = number, nil, g.arguments
	memory.Fill(g.lds)
	for _, w := range g.waves {
		w.pc, w.at, w.state, w.signalled, w.mode = g.kernel.entry, nil, running, false, g.kernel.Rsrc1>>12&0xff
		memory.Fill(w.scratch)
		for file, count := range g.kernel.vectors {
			for r := range count {
				simd.Splat(&w.v[256*file+r], memory.Garbage)
			}
		}
		for r := range w.s {
			w.s[r] = memory.Garbage
		}
		w.s[listing.SCC] = 0
		w.setPair(listing.Exec, w.launched)
		for lane := range g.lanes {
			w.v[0][lane] = uint32(w.id*g.lanes + lane)
		}
		w.setUserRegisters()
		w.setSystemRegisters()
	}
	if g.audit != nil {
		g.audit.start()
	}
}

// setUserRegisters fills the first scalar registers with what the descriptor asks for.
func (w *wave) setUserRegisters() {
	k := w.kernel
	words := func(x uint64) []uint32 { return []uint32{uint32(x), uint32(x >> 32)} }
	next := 0
	for property, value := range [][]uint32{
		{0, 0, 0, perLaneBuffer}, words(w.packet.Base), words(0), words(w.arguments.Base), words(0), words(0), {k.ScratchBytes},
	} {
		if k.Properties>>property&1 == 1 {
			next += copy(w.s[next:], value)
		}
	}
	for i := range int(k.Preload & 0x7f) {
		w.s[next+i] = binary.LittleEndian.Uint32(w.arguments.Data[4*(int(k.Preload>>7)+i):])
	}
}

func (w *wave) setSystemRegisters() {
	k, grid := w.kernel, w.Grid
	id := [3]uint32{uint32(w.number % grid[0]), uint32(w.number / grid[0] % grid[1]), uint32(w.number / grid[0] / grid[1])}
	if k.arch.generation >= 12 {
		w.s[listing.Trap+9], w.s[listing.Trap+7], w.s[listing.Trap+8] = id[0], id[1]|id[2]<<16, uint32(w.id)<<25
	}
	next := k.Rsrc2 >> 1 & 31
	for axis := range id {
		if k.Rsrc2>>(7+axis)&1 == 1 && k.arch.generation < 12 {
			w.s[next] = id[axis]
			next++
		}
	}
	const hasScratchDescriptor, hasScratch = 1, 1
	if k.Properties&hasScratchDescriptor != 0 && k.Rsrc2&hasScratch != 0 {
		w.s[next+k.Rsrc2>>10&1] = 0 // the wave's offset in scratch memory
	}
}
