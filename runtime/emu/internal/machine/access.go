package machine

import (
	"encoding/binary"
	"math/bits"

	"tilec/runtime/emu/internal/listing"
	"tilec/runtime/emu/internal/memory"
	"tilec/runtime/emu/internal/simd"
)

// access is where each lane of one instruction goes, as a flat address.
type access struct {
	address  [64]uint64
	kept     [64]uint8 // how many bytes a clipped lane has in range
	bytes    int
	lanes    uint64
	clipped  uint64 // the lanes that a buffer's range check cuts short
	disputed uint64 // the lanes that another reading of that check would cut elsewhere
	records  uint64 // the buffer's size
	shared   bool   // it is an LDS instruction
}

// locator works out an access from the registers.
type locator func(*wave, *access)

func (a *access) begin(w *wave, bytes int) {
	a.bytes, a.lanes, a.clipped, a.disputed, a.shared = bytes, w.exec(), 0, 0, false
}

// size is how many bytes a lane really moves.
func (a *access) size(lane int) int {
	if a.clipped>>(lane&63)&1 == 1 {
		return int(a.kept[lane&63])
	}
	return a.bytes
}

func inLDS(address uint64) bool { return address>>32 == listing.SharedBase>>32 }

func inScratch(address uint64) bool { return address>>32 == listing.PrivateBase>>32 }

func holds(b *memory.Block, address uint64, bytes int) bool {
	offset := address - b.Base
	return offset < uint64(len(b.Data)) && offset+uint64(bytes) <= uint64(len(b.Data))
}

// block returns the global memory that holds some bytes, or faults.
func (w *wave) block(address uint64, bytes int) *memory.Block {
	if holds(w.recent, address, bytes) {
		return w.recent
	}
	for _, b := range [...]*memory.Block{w.arguments, w.kernel.image, w.packet} {
		if holds(b, address, bytes) {
			return b
		}
	}
	b, err := w.Memory.Find(address, bytes)
	if err != nil {
		panic(fault{err})
	}
	w.recent = b
	return b
}

// scratchOffset is the place in w.scratch of a lane's private address.
func (w *wave) scratchOffset(address uint64, bytes, lane int) int {
	offset, each := int(uint32(address)), len(w.scratch)/w.lanes
	if offset+bytes > each {
		fail("%d bytes at offset %d are outside a lane's %d bytes of scratch", bytes, offset, each)
	}
	return lane*each + offset
}

// bytesAt returns the memory at a flat address, or faults.
func (w *wave) bytesAt(address uint64, bytes, lane int) []byte {
	switch {
	case bytes == 0:
		return nil
	case inScratch(address):
		return w.scratch[w.scratchOffset(address, bytes, lane):][:bytes]
	case inLDS(address):
		offset := int(uint32(address))
		if offset+bytes > len(w.lds) {
			fail("%d bytes at offset %d are outside the workgroup's %d bytes of LDS", bytes, offset, len(w.lds))
		}
		return w.lds[offset : offset+bytes]
	}
	b := w.block(address, bytes)
	return b.Data[address-b.Base:][:bytes]
}

// ldsPart is how many of some bytes lie within the workgroup's LDS.
func (w *wave) ldsPart(address uint64, bytes int) int {
	return int(max(0, min(int64(bytes), int64(len(w.lds))-int64(uint32(address)))))
}

// gather reads each lane's bytes. Hardware lets a read run past the end of LDS, so that
// gives garbage and no fault. A kernel may also read what another workgroup is changing, as
// at the start of a compare-and-swap loop, which is no race of the emulator's.
//
//go:norace
func (w *wave) gather(a *access, rows *simd.Rows) {
	slow := a.lanes
	if a.shared && len(w.lds) >= 16 {
		lds, last := w.lds, uint32(len(w.lds)-16)
		slow = 0
		for lane, address := range a.address[:w.lanes] {
			if offset := uint32(address); offset <= last {
				rows[lane&63] = [16]byte(lds[offset:])
			} else {
				slow |= 1 << lane
			}
		}
	}
	// The directive would not reach into the body of a range over lanesOf.
	for slow &= a.lanes; slow != 0; slow &= slow - 1 {
		lane := bits.TrailingZeros64(slow) & 63
		address, size, row := a.address[lane], a.size(lane), &rows[lane]
		switch {
		case size == 16 && holds(w.recent, address, 16):
			*row = [16]byte(w.recent.Data[address-w.recent.Base:])
			continue
		case size == 4 && holds(w.recent, address, 4):
			*row = [16]byte{}
			*(*[4]byte)(row[:]) = [4]byte(w.recent.Data[address-w.recent.Base:])
			continue
		case inLDS(address):
			size = w.ldsPart(address, size)
			memory.Fill(row[:])
		default:
			*row = [16]byte{}
		}
		copy(row[:], w.bytesAt(address, size, lane))
	}
}

// scatter writes each lane's bytes.
func (w *wave) scatter(a *access, rows *simd.Rows) {
	for lane := range lanesOf(a.lanes) {
		if offset := int(uint32(a.address[lane])); a.shared && a.bytes == 16 && offset+16 <= len(w.lds) {
			*(*[16]byte)(w.lds[offset:]) = rows[lane]
		} else if to := w.bytesAt(a.address[lane], a.size(lane), lane); len(to) == 16 {
			*(*[16]byte)(to) = rows[lane]
		} else {
			copy(to, rows[lane][:])
		}
	}
}

// datum is how the bytes of an access sit in registers.
type datum struct {
	bytes      int
	signed     bool
	half, high bool // it fills half a register, and which
	transposed transposition
}

func (t datum) registers() int { return (t.bytes + 3) / 4 }

var data = map[string]datum{
	"dword": {bytes: 4}, "dwordx2": {bytes: 8}, "dwordx3": {bytes: 12}, "dwordx4": {bytes: 16},
	"b32": {bytes: 4}, "b64": {bytes: 8}, "b96": {bytes: 12}, "b128": {bytes: 16},
	"byte": {bytes: 1}, "ubyte": {bytes: 1}, "b8": {bytes: 1}, "u8": {bytes: 1},
	"short": {bytes: 2}, "ushort": {bytes: 2}, "b16": {bytes: 2}, "u16": {bytes: 2},
	"sbyte": {bytes: 1, signed: true}, "i8": {bytes: 1, signed: true},
	"sshort": {bytes: 2, signed: true}, "i16": {bytes: 2, signed: true},
}

// part is one run of bytes for each lane, with the registers that it comes from or goes to.
type part struct {
	datum
	register int
	locate   locator
}

// unpack puts loaded bytes into the registers.
func (p *part) unpack(w *wave, rows *simd.Rows, lanes uint64) {
	if p.transposed.lanes != 0 {
		p.transposed.apply(w, rows, p.bytes)
	}
	switch {
	case p.bytes == 16 && lanes == w.all:
		simd.ToRegisters((*[4]vec)(w.v[p.register:]), rows)
	case p.bytes >= 4:
		simd.ToRegisters((*[4]vec)(w.temp[:]), rows)
		for i := range p.registers() {
			w.merge(&w.v[p.register+i], &w.temp[i], lanes)
		}
	default:
		p.unpackNarrow(w, rows, lanes)
	}
}

func (p *part) unpackNarrow(w *wave, rows *simd.Rows, lanes uint64) {
	t, to, shift := integer{8 * p.bytes, p.signed}, &w.v[p.register], 16*bit[uint](p.high)
	// With ECC, as on all these gfx9 cards, a load into one half clears the other.
	keep := bit[uint32](w.kernel.arch.generation > 9) * (0xffff0000 >> shift)
	for lane := range lanesOf(lanes) {
		value := uint32(t.value(binary.LittleEndian.Uint32(rows[lane][:])))
		if p.half {
			value = value&0xffff<<shift | to[lane]&keep
		}
		to[lane] = value
	}
}

// pack takes the bytes to store out of the registers.
func (p *part) pack(w *wave, rows *simd.Rows) {
	if !p.high && p.register+4 <= len(w.v) {
		simd.FromRegisters(rows, (*[4]vec)(w.v[p.register:]))
		return
	}
	shift := 16 * bit[uint](p.high)
	for i := range p.registers() {
		for lane, word := range &w.v[p.register+i] {
			binary.LittleEndian.PutUint32(rows[lane][4*(i&3):], word>>(shift&31))
		}
	}
}

func (d *decoder) accessesMemory(queues ...queue) {
	d.readsExec()
	d.in.effect, d.in.queues = onMemory, queues
}

// load reads all its parts before it writes a register, which may have held an address.
func load(parts ...*part) step {
	return func(w *wave) {
		for i, p := range parts {
			p.locate(w, &w.access[i])
			w.traceAccess(&w.access[i], false)
			w.gather(&w.access[i], &w.rows[i])
		}
		if w.watch != nil {
			w.watch.load(parts)
		}
		for i, p := range parts {
			p.unpack(w, &w.rows[i], w.access[i].lanes)
		}
	}
}

func store(parts ...*part) step {
	return func(w *wave) {
		a, rows := &w.access[0], &w.rows[0]
		for _, p := range parts {
			p.locate(w, a)
			w.traceAccess(a, true)
			p.pack(w, rows)
			if w.watch != nil {
				w.watch.store(p, a, rows)
			} else {
				w.scatter(a, rows)
			}
		}
	}
}

// loadIntoLDS copies from global memory to consecutive places in LDS, from M0 on.
func (d *decoder) loadIntoLDS(p *part, offset uint32) step {
	base, bytes, pitch := d.scalarIn(scalarOperand(listing.M0, 1), b32), 4*p.registers(), uint32(4)
	if bytes > 4 {
		pitch = 16
	}
	t := integer{8 * p.bytes, p.signed}
	return func(w *wave) {
		from, to, rows := &w.access[0], &w.access[1], &w.rows[0]
		p.locate(w, from)
		w.traceAccess(from, false)
		w.gather(from, rows)
		to.begin(w, bytes)
		for lane := range lanesOf(to.lanes) {
			to.address[lane] = listing.SharedBase + uint64(uint32(base(w))&0x3ffff+offset+uint32(lane)*pitch)
			if p.bytes < 4 {
				binary.LittleEndian.PutUint32(rows[lane][:], uint32(t.value(binary.LittleEndian.Uint32(rows[lane][:]))))
			}
		}
		if w.watch != nil {
			w.watch.loadIntoLDS(p, from, to, rows)
		}
		w.scatter(to, rows)
	}
}
