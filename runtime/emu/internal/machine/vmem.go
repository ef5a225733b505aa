package machine

import (
	"strings"

	"tilec/runtime/emu/internal/listing"
	"tilec/runtime/emu/internal/memory"
)

// perLaneBuffer, in a descriptor's last word, makes it address each lane's private memory.
const perLaneBuffer = 1 << 23

func (d *decoder) storeQueue() queue {
	if d.arch.generation == 9 {
		return vectorLoads
	}
	return vectorStores
}

var halves = strings.NewReplacer("d16_hi", "", "d16", "")

// parseDatum reads the end of a mnemonic, such as "ubyte_d16_hi" or "d16_hi_u8".
func parseDatum(suffix string) (datum, bool) {
	t, ok := data[strings.Trim(halves.Replace(suffix), "_")]
	t.half, t.high = strings.Contains(suffix, "d16"), strings.Contains(suffix, "d16_hi")
	return t, ok
}

// vectorMemory decodes the buffer, global, flat and scratch instructions.
func (d *decoder) vectorMemory() step {
	words := strings.SplitN(d.name, "_", 3)
	if len(words) < 3 {
		return nil
	}
	space, action := words[0], words[1]
	if space != "buffer" && space != "global" && space != "flat" && space != "scratch" {
		return nil
	}
	offset := d.number("offset", 0)
	locator := func(first, bytes int) locator {
		if space == "buffer" {
			return d.bufferLocator(uint32(offset), bytes, action == "atomic")
		}
		return d.flatLocator(space, first, uint64(offset), bytes)
	}
	raises := func(q queue) {
		if d.accessesMemory(q); space == "flat" {
			d.in.queues = append(d.in.queues, ldsOperations)
		}
	}
	if action == "atomic" {
		return d.vectorAtomic(words[2], space == "buffer", locator, raises)
	}
	suffix, intoLDS := strings.CutPrefix(words[2], "lds_")
	t, ok := parseDatum(suffix)
	switch {
	case ok && action == "store":
		raises(d.storeQueue())
		return store(&part{t, d.vectorIn(int(bit[uint](space != "buffer")), t.registers()), locator(0, t.bytes)})
	case ok && action == "load" && (intoLDS || d.flag("lds")):
		raises(vectorLoads)
		return d.loadIntoLDS(&part{datum: t, locate: locator(0, t.bytes)}, uint32(offset))
	case ok && action == "load":
		raises(vectorLoads)
		d.in.fillsHalf = t.half
		return load(&part{t, d.vectorOut(0, t.registers()), locator(1, t.bytes)})
	}
	return nil
}

// flatLocator adds a vector address, the operand numbered first, to an optional scalar one, the last.
func (d *decoder) flatLocator(space string, first int, offset uint64, bytes int) locator {
	vector, scalar := d.operand(first), listing.Operand{Class: listing.Null}
	if space != "flat" {
		scalar = d.operand(len(d.Operands) - 1)
	}
	base, low, high := d.scalarIn(scalar, b64), d.wordIn(vector, b32, 0, 0), source(func(*wave) *vec { return &zeros })
	if vector.Count == 2 {
		high = d.wordIn(vector, b32, 1, 1)
	}
	private := space == "scratch"
	return func(w *wave, a *access) {
		a.begin(w, bytes)
		start, low, high := base(w)+offset, low(w), high(w)
		for lane := range a.address {
			a.address[lane] = start + uint64(low[lane]) + uint64(high[lane])<<32
			if private {
				a.address[lane] = listing.PrivateBase + uint64(uint32(a.address[lane]))
			}
		}
	}
}

// buffer is a decoded buffer descriptor.
type buffer struct {
	base            uint64
	stride, records uint64
	check           rangeCheck
}

type rangeCheck int

// In the order of gfx11's encoding.
const (
	byIndexAndOffset rangeCheck = iota
	byIndex
	unchecked
	byBytes
)

func (w *wave) buffer(r int, indexed bool) buffer {
	b := buffer{base: w.pair(r) & ones(48), stride: uint64(w.s[r+1] >> 16 & 0x3fff), records: uint64(w.s[r+2]), check: byBytes}
	last := w.s[r+3]
	format := last >> 15 & 15
	if w.kernel.arch.generation > 9 {
		b.check, format = rangeCheck(last>>28&3), last>>12&63
	} else if indexed && b.stride != 0 {
		b.check = byIndex
	}
	if w.s[r+1]>>31 != 0 {
		fail("the emulator has no swizzled buffers")
	}
	if format == 0 || b.records == 0 {
		b.records, b.check = 0, byBytes
	}
	return b
}

// kept is how many bytes of an access are in range, counted in whole units.
func (b *buffer) kept(index, offset uint64, bytes, unit int) int {
	limit := b.records
	switch {
	case b.check == unchecked, b.check == byIndex && index < b.records:
		return bytes
	case b.check != byBytes && index >= b.records:
		return 0
	case b.check == byIndexAndOffset:
		limit = b.stride
	}
	if offset >= limit {
		return 0
	}
	return int(min(uint64(bytes), limit-offset)) &^ (unit - 1)
}

// bufferLocator reads the last three operands: the lane's offset, the descriptor and the scalar offset.
func (d *decoder) bufferLocator(immediate uint32, bytes int, whole bool) locator {
	last, indexed, unit := len(d.Operands)-1, d.flag("idxen"), min(bytes, 4)
	if whole {
		unit = bytes
	}
	r, scalar := d.registers(&d.in.reads, d.operand(last-1), listing.Scalar, 4), d.scalarIn(d.operand(last), b32)
	indices := source(func(*wave) *vec { return &zeros })
	offsets := indices
	if indexed {
		indices = d.wordIn(d.operand(last-2), b32, 0, 0)
	}
	if d.flag("offen") {
		offsets = d.wordIn(d.operand(last-2), b32, int(bit[uint](indexed)), 1)
	}
	return func(w *wave, a *access) {
		a.begin(w, bytes)
		shared, indices, offsets := scalar(w), indices(w), offsets(w)
		if w.s[r+3]&perLaneBuffer != 0 {
			start := (w.s[r] + uint32(shared)) / uint32(w.lanes)
			for lane := range a.address {
				a.address[lane] = listing.PrivateBase + uint64(start+offsets[lane]+immediate)
			}
			return
		}
		b := w.buffer(r, indexed)
		a.records = b.records
		for lane := range lanesOf(a.lanes) {
			index, offset := uint64(indices[lane]), uint64(offsets[lane]+immediate)
			a.address[lane] = b.base + shared + index*b.stride + offset
			if b.check == byBytes && shared+offset+uint64(bytes) <= b.records {
				continue
			}
			kept := b.kept(index, shared+offset, bytes, unit)
			a.kept[lane] = uint8(kept)
			a.clipped |= 1 << lane
			a.disputed |= bit[uint64](kept != b.kept(index, offset, bytes, unit)) << lane
		}
	}
}

// scalarMemory decodes the scalar loads.
func (d *decoder) scalarMemory() step {
	suffix, plain := strings.CutPrefix(d.name, "s_load_")
	suffix, buffered := strings.CutPrefix(suffix, "s_buffer_load_")
	t, ok := data[suffix]
	if long := map[string]int{"dwordx8": 32, "b256": 32, "dwordx16": 64, "b512": 64}[suffix]; long != 0 {
		t, ok = datum{bytes: long}, true
	}
	if !ok || !plain && !buffered {
		return nil
	}
	d.in.effect, d.in.queues = onMemory, []queue{scalarLoads}
	to := d.registers(&d.in.writes, d.operand(0), listing.Scalar, t.registers())
	base := d.registers(&d.in.reads, d.operand(1), listing.Scalar, 2+2*int(bit[uint](buffered)))
	displacement, immediate := d.scalarIn(d.operand(2), b64), uint64(d.number("offset", 0))
	unit := integer{8 * min(t.bytes, 4), t.signed}
	return func(w *wave) {
		offset := displacement(w) + immediate
		address, words := (w.pair(base)&ones(48)+offset)&^uint64(unit.bits/8-1), t.registers()
		if buffered {
			words = int(min(int64(words), max(0, int64(w.s[base+2])-int64(offset))*8/int64(unit.bits)))
		}
		var loaded [16]uint32
		var unsure [16]uint16
		for i := range words {
			loaded[i], unsure[i] = w.scalarWord(address+uint64(4*i), unit)
		}
		if w.watch != nil {
			w.watch.scalarLoad(to, loaded[:t.registers()], unsure[:])
		}
		copy(w.s[to:], loaded[:t.registers()])
	}
}

// scalarWord reads a word, and says which of its bytes are not to be trusted. Compilers
// widen an aligned narrow load to a word, so only its first byte must exist.
func (w *wave) scalarWord(address uint64, t integer) (word uint32, unsure uint16) {
	b := w.block(address, 1)
	word, present := memory.Garbage, min(t.bits/8, int(b.End()-address))
	for i, x := range b.Data[address-b.Base:][:present] {
		word = word&^(0xff<<(8*i)) | uint32(x)<<(8*i)
	}
	if w.watch != nil {
		if unsure = uint16(ones(t.bits/8) &^ ones(present)); unsure != 0 {
			w.audit.latest = w.watch.origin(OutsideTensor)
		}
		unsure |= w.watch.readGlobal(address, present)
	}
	return uint32(t.value(word)), unsure
}
