package machine

import (
	"encoding/binary"
	"strings"
)

// update is an atomic operation on a value in memory.
type update struct {
	bytes    int
	compares bool // it has a second operand, the value that it expects
	bitwise  bool // it is an and or an or,
	neutral  byte // and this byte of its operand changes nothing
	apply    func(old, operand uint64) uint64
}

// clears reports whether the update is an and, which gives bits a value whatever they held.
func (u update) clears() bool { return u.bitwise && u.neutral != 0 }

var updates = map[string]update{}

func init() {
	addUpdates(32, "")
	addUpdates(64, "_x2")
	for name, k := range floatKinds {
		arithmetic := func(f func(a, b float64) float64) update {
			return update{bytes: k.bits() / 8, apply: func(a, b uint64) uint64 { return k.round(f(k.value(a), k.value(b))) }}
		}
		updates["add_"+name] = arithmetic(func(a, b float64) float64 { return a + b })
		updates["min_"+name], updates["max_"+name] = arithmetic(minimumNumber), arithmetic(maximumNumber)
	}
	for name, k := range map[string]kind{"f16": f16, "bf16": bf16} {
		sum := func(a, b uint64) uint64 { return k.round(k.value(a&0xffff) + k.value(b&0xffff)) }
		updates["pk_add_"+name] = update{bytes: 4, apply: func(a, b uint64) uint64 { return sum(a, b) | sum(a>>16, b>>16)<<16 }}
	}
}

// addUpdates adds the integer operations of a width, under their gfx9 and their later names.
func addUpdates(width int, suffix string) {
	replace := func(_, b uint64) uint64 { return b }
	signed := func(x uint64) int64 { return signExtend(x, width) }
	for _, u := range []struct {
		old, new string
		apply    func(a, b uint64) uint64
	}{
		{"swap", "swap_b", replace}, {"cmpswap", "cmpswap_b", replace},
		{"and", "and_b", bitwise["and"]}, {"or", "or_b", bitwise["or"]}, {"xor", "xor_b", bitwise["xor"]},
		{"add", "add_u", func(a, b uint64) uint64 { return a + b }},
		{"sub", "sub_u", func(a, b uint64) uint64 { return a - b }},
		{"umin", "min_u", func(a, b uint64) uint64 { return min(a, b) }},
		{"umax", "max_u", func(a, b uint64) uint64 { return max(a, b) }},
		{"smin", "min_i", func(a, b uint64) uint64 { return uint64(min(signed(a), signed(b))) }},
		{"smax", "max_i", func(a, b uint64) uint64 { return uint64(max(signed(a), signed(b))) }},
		{"inc", "inc_u", func(a, b uint64) uint64 { return (a + 1) * bit[uint64](a < b) }},
		{"dec", "dec_u", func(a, b uint64) uint64 { return min(a-1, b) }},
	} {
		op := update{bytes: width / 8, compares: u.old == "cmpswap", apply: u.apply}
		if op.bitwise = u.old == "and" || u.old == "or"; u.old == "and" {
			op.neutral = 0xff
		}
		updates[u.old+suffix], updates[u.new+integer{bits: width}.String()[1:]] = op, op
	}
}

// atomicOp is an update with its registers.
type atomicOp struct {
	update
	operand, expected part
	result            *part // nil if the old value is not wanted
	narrow            bool  // its scope is less than the device
}

func (d *decoder) vectorAtomic(name string, buffered bool, locator func(first, bytes int) locator, raises func(queue)) step {
	u, ok := updates[name]
	if !ok {
		return nil
	}
	returns := d.flag("glc") || d.flag("sc0") || strings.Contains(d.Modifiers["th"], "RETURN")
	t, address, operand := datum{bytes: u.bytes}, int(bit[uint](returns)), 0
	if !buffered {
		operand = address + 1
	}
	first := d.vectorIn(operand, t.registers()<<bit[uint](u.compares))
	op := &atomicOp{update: u, operand: part{t, first, locator(address, u.bytes)}, expected: part{datum: t, register: first + t.registers()}}
	op.narrow = d.hasNarrowScope()
	d.hasNarrowAtomics = d.hasNarrowAtomics || op.narrow
	raises(d.storeQueue())
	if returns {
		d.in.queues[0] = vectorLoads
		result := d.operand(0)
		result.Count = min(result.Count, t.registers())
		d.Operands[0] = result
		op.result = &part{datum: t, register: d.vectorOut(0, t.registers())}
	}
	return op.run
}

var ldsUpdateNames = strings.NewReplacer("_rtn", "", "wrxchg", "swap", "writexchg", "swap", "cmpstore", "cmpswap", "cmpst", "cmpswap")

func (d *decoder) ldsAtomic(name string) step {
	u, ok := updates[ldsUpdateNames.Replace(name)]
	if !ok {
		return nil
	}
	t, address := datum{bytes: u.bytes}, int(bit[uint](strings.Contains(name, "_rtn")))
	op := &atomicOp{update: u, operand: part{t, d.vectorIn(address+1, t.registers()), d.ldsLocator(address, d.number("offset", 0), u.bytes)}}
	if u.compares {
		op.expected = part{datum: t, register: d.vectorIn(address+2, t.registers())}
	}
	if strings.HasPrefix(name, "cmpst_") {
		op.operand.register, op.expected.register = op.expected.register, op.operand.register
	}
	if address == 1 {
		op.result = &part{datum: t, register: d.vectorOut(0, t.registers())}
	}
	return op.run
}

// touched returns the bytes of a lane's access that count as used. No atomic is narrower than a word, so an and or
// an or is how code sets part of a byte, even at the end of a tensor. Hardware maps the rest of the word in any case.
// Likewise a compare-and-swap is how code updates half a word, and a half that it keeps is not used.
func (op *atomicOp) touched(a *access, lane int, operand, expected *[16]byte) (from, to int) {
	to = a.size(lane)
	if inLDS(a.address[lane]) || inScratch(a.address[lane]) {
		return 0, to
	}
	if op.compares && to == 4 {
		if [2]byte(operand[2:]) == [2]byte(expected[2:]) {
			to = 2
		}
		if [2]byte(operand[:]) == [2]byte(expected[:]) {
			from = 2
		}
		return from, to
	}
	if !op.bitwise || op.result != nil {
		return 0, to
	}
	for to > 0 && operand[to-1] == op.neutral {
		to--
	}
	for from < to && operand[from] == op.neutral {
		from++
	}
	return from, to
}

// readMappedHalves reads a word of which a half may lie past the end of an allocation.
//
//go:norace
func (w *wave) readMappedHalves(word []byte, address uint64) {
	for half := uint64(0); half < 4; half += 2 {
		if b, err := w.Memory.Find(address+half, 2); err == nil {
			word[half], word[half+1] = b.Data[address+half-b.Base], b.Data[address+half+1-b.Base]
		}
	}
}

func (op *atomicOp) run(w *wave) {
	a, rows, expected := &w.access[0], &w.rows[0], &w.rows[1]
	op.operand.locate(w, a)
	w.traceAccess(a, true)
	op.operand.pack(w, rows)
	if op.compares {
		op.expected.pack(w, expected)
	}
	atomics.Lock()
	defer atomics.Unlock()
	if w.watch != nil {
		w.watch.atomic(op, a, rows, expected)
	}
	le, valid := binary.LittleEndian, ones(8*op.bytes)
	for lane := range lanesOf(a.lanes) {
		from, to := op.touched(a, lane, &rows[lane], &expected[lane])
		place, operand := w.bytesAt(a.address[lane]+uint64(from), to-from, lane), le.Uint64(rows[lane][:])&valid
		if a.size(lane) > 0 && a.address[lane]%uint64(op.bytes) != 0 {
			fail("an atomic of %d bytes at %#x is not aligned", op.bytes, a.address[lane])
		}
		rows[lane] = [16]byte{}
		if op.compares && to-from < a.size(lane) {
			w.readMappedHalves(rows[lane][:4], a.address[lane])
		}
		copy(rows[lane][from:], place)
		if old := le.Uint64(rows[lane][:]); !op.compares || old == le.Uint64(expected[lane][:])&valid {
			var updated [8]byte
			le.PutUint64(updated[:], op.apply(old, operand))
			copy(place, updated[from:])
		}
	}
	if op.result != nil {
		op.result.unpack(w, rows, a.lanes)
		if w.watch != nil && w.watch.cause != trusted {
			op.result.unpack(w.watch.twin, rows, a.lanes)
		}
	}
}
