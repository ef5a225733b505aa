package machine

import (
	"math/bits"
	"strings"

	"tilec/runtime/emu/internal/listing"
)

// crossLane decodes the instructions that move words between lanes.
func (d *decoder) crossLane() step {
	switch d.name {
	case "v_readlane_b32":
		write, from, lane := d.scalarOut(d.operand(0)), d.vectorIn(1, 1), d.scalarIn(d.operand(2), b32)
		return func(w *wave) { write(w, uint64(w.v[from][lane(w)%uint64(w.lanes)])) }
	case "v_readfirstlane_b32":
		d.readsExec()
		write, from := d.scalarOut(d.operand(0)), d.wordIn(d.operand(1), b32, 0, 0)
		return func(w *wave) { write(w, uint64(from(w)[bits.TrailingZeros64(w.exec())&63])) }
	case "v_writelane_b32":
		to, value, lane := d.vectorOut(0, 1), d.scalarIn(d.operand(1), b32), d.scalarIn(d.operand(2), b32)
		return func(w *wave) { w.v[to][lane(w)%uint64(w.lanes)] = uint32(value(w)) }
	case "v_swap_b32", "v_swap_b16":
		return d.swap()
	case "v_permlane16_swap_b32":
		return d.swapRows(16)
	case "v_permlane32_swap_b32":
		return d.swapRows(32)
	case "v_permlane16_b32", "v_permlane16_var_b32":
		return d.permuteRows(0)
	case "v_permlanex16_b32", "v_permlanex16_var_b32":
		return d.permuteRows(16)
	}
	return nil
}

func (d *decoder) swap() step {
	d.readsExec()
	a, b, field := d.vectorOut(0, 1), d.vectorOut(1, 1), uint32(0xffff)
	if d.name == "v_swap_b32" {
		field |= field << 16
	}
	shiftA, shiftB := 16*bit[uint](d.operand(0).High), 16*bit[uint](d.operand(1).High)
	return func(w *wave) {
		for lane := range lanesOf(w.exec()) {
			differ := (w.v[a][lane]>>shiftA ^ w.v[b][lane]>>shiftB) & field
			w.v[a][lane] ^= differ << shiftA
			w.v[b][lane] ^= differ << shiftB
		}
	}
}

// swapRows exchanges the odd rows of the first register with the even rows of the second.
func (d *decoder) swapRows(width int) step {
	d.readsExec()
	d.flag("fi")
	d.flag("bound_ctrl")
	a, b := d.vectorOut(0, 1), d.vectorOut(1, 1)
	return func(w *wave) {
		oldA, oldB := w.v[a], w.v[b]
		for lane := range lanesOf(w.exec()) {
			if lane&width != 0 {
				w.v[a][lane] = oldB[lane-width]
			} else {
				w.v[b][lane] = oldA[lane+width]
			}
		}
	}
}

// permuteRows lets each lane choose any of a row of 16: its own, or the other of its pair.
func (d *decoder) permuteRows(flip int) step {
	d.readsExec()
	to, from, options := d.vectorOut(0, 1), d.vectorIn(1, 1), d.bits("op_sel", 0)
	choices := d.rowChoices()
	return func(w *wave) {
		move := laneMove{fetchInactive: options&1 != 0, zeroInvalid: options&2 != 0, writes: w.all}
		for lane, choice := range choices(w) {
			move.from[lane] = (lane&^15 ^ flip) | int(choice&15)
		}
		w.merge(&w.v[to], move.apply(w, &w.v[from], movedSlot), move.enabled(w))
	}
}

// rowChoices reads a word for each lane, or else four bits for each place in a row.
func (d *decoder) rowChoices() source {
	if strings.Contains(d.name, "_var_") {
		return d.wordIn(d.operand(2), b32, 0, 0)
	}
	low, high := d.scalarIn(d.operand(2), b32), d.scalarIn(d.operand(3), b32)
	return func(w *wave) *vec {
		all, choices := low(w)|high(w)<<32, &w.temp[0]
		for lane := range choices {
			choices[lane] = uint32(all >> (lane & 15 * 4))
		}
		return choices
	}
}

// laneMove says which lane each lane reads, or -1 for none.
type laneMove struct {
	from          [64]int
	writes        uint64
	fetchInactive bool
	zeroInvalid   bool // otherwise a lane with nothing to read writes nothing
}

func (m *laneMove) valid(exec uint64, lane int) bool {
	from := m.from[lane]
	return from >= 0 && (m.fetchInactive || exec>>from&1 == 1)
}

func (m *laneMove) apply(w *wave, from *vec, slot int) *vec {
	to, exec := &w.temp[slot], w.exec()
	for lane := range w.lanes {
		if to[lane] = 0; m.valid(exec, lane) {
			to[lane] = from[m.from[lane]]
		}
	}
	return to
}

func (m *laneMove) enabled(w *wave) uint64 {
	exec := w.exec()
	lanes := exec & m.writes
	if !m.zeroInvalid {
		for lane := range lanesOf(lanes) {
			lanes &^= bit[uint64](!m.valid(exec, lane)) << lane
		}
	}
	return lanes
}

func within(lane, first, count int) int {
	if lane < first || lane >= first+count {
		return -1
	}
	return lane
}

// dppPatterns give the lane that a lane reads, for each DPP control and its numbers.
var dppPatterns = map[string]func(lane int, n []int64) int{
	"quad_perm":       func(l int, n []int64) int { return l&^3 | int(n[l%len(n)]&3) },
	"dpp8":            func(l int, n []int64) int { return l&^7 | int(n[l%len(n)]&7) },
	"row_shl":         func(l int, n []int64) int { return within(l+int(n[0]), l&^15, 16) },
	"row_shr":         func(l int, n []int64) int { return within(l-int(n[0]), l&^15, 16) },
	"row_ror":         func(l int, n []int64) int { return l&^15 | (l-int(n[0]))&15 },
	"row_share":       func(l int, n []int64) int { return l&^15 | int(n[0]&15) },
	"row_newbcast":    func(l int, n []int64) int { return l&^15 | int(n[0]&15) },
	"row_xmask":       func(l int, n []int64) int { return l ^ int(n[0]&15) },
	"row_mirror":      func(l int, _ []int64) int { return l ^ 15 },
	"row_half_mirror": func(l int, _ []int64) int { return l ^ 7 },
	"wave_shl":        func(l int, _ []int64) int { return within(l+1, 0, 64) },
	"wave_shr":        func(l int, _ []int64) int { return l - 1 },
	"wave_rol":        func(l int, _ []int64) int { return (l + 1) & 63 },
	"wave_ror":        func(l int, _ []int64) int { return (l - 1) & 63 },
	"row_bcast":       func(l int, n []int64) int { return l&^int(n[0]) - 1 },
}

// movedSource reads the first source through a DPP pattern, and says which lanes write.
func (d *decoder) movedSource(op vop, selects uint) (source, func(*wave) uint64) {
	move := &laneMove{fetchInactive: d.flag("fi"), zeroInvalid: d.flag("bound_ctrl")}
	rows, banks := d.number("row_mask", 15), d.number("bank_mask", 15)
	for name, pattern := range dppPatterns {
		text, ok := d.Modifiers[name]
		if !ok {
			continue
		}
		if text == "" {
			d.Modifiers[name] = "0"
		}
		numbers := d.numbers(name)
		move.zeroInvalid = move.zeroInvalid || name == "dpp8"
		for lane := range move.from {
			move.from[lane] = pattern(lane, numbers)
			move.writes |= uint64(rows>>(lane/16)&(banks>>(lane/4%4))&1) << lane
		}
	}
	o, k := d.sourceOperand(op, 0), op.src[0]
	if k.bits() == 64 {
		d.refuse("the emulator has no DPP for 64-bit operands")
	}
	r := d.registers(&d.in.reads, o, listing.Vector, 1)
	return d.modified(func(w *wave) *vec { return move.apply(w, &w.v[r], movedSlot) }, o, k, 0, selects), move.enabled
}

// ldsCrossbar decodes the moves that go through the LDS unit without touching its memory.
func (d *decoder) ldsCrossbar() step {
	d.readsExec()
	to, from := d.vectorOut(0, 1), d.vectorIn(len(d.Operands)-1, 1)
	if d.name == "ds_swizzle_b32" {
		move := d.swizzle()
		return func(w *wave) { w.merge(&w.v[to], move.apply(w, &w.v[from], movedSlot), w.exec()) }
	}
	address, offset, pulls := d.vectorIn(1, 1), uint32(d.number("offset", 0)), d.name == "ds_bpermute_b32"
	return func(w *wave) {
		var result vec
		exec := w.exec()
		for lane := range lanesOf(exec) {
			other := (w.v[address][lane] + offset) / 4 & uint32(w.lanes-1)
			if !pulls {
				result[other] = w.v[from][lane]
			} else if exec>>other&1 == 1 {
				result[lane] = w.v[from][other]
			}
		}
		w.merge(&w.v[to], &result, exec)
	}
}

func (d *decoder) swizzle() *laneMove {
	const quads, rotateOrFFT = 0x8000, 0xc000
	d.flag("offset")
	move, pattern := &laneMove{}, int(d.in.Word&0xffff)
	if pattern >= rotateOrFFT {
		d.refuse("the emulator lacks this swizzle")
	}
	for lane := range move.from {
		if pattern >= quads {
			move.from[lane] = lane&^3 | pattern>>(lane&3*2)&3
		} else {
			move.from[lane] = lane&32 | ((lane&pattern|pattern>>5)^pattern>>10)&31
		}
	}
	return move
}
