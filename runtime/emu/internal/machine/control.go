package machine

import (
	"slices"
	"strings"

	"tilec/runtime/emu/internal/listing"
)

// hints affect only timing, caches or power.
var hints = []string{
	"s_nop", "v_nop", "s_setprio", "s_delay_alu", "s_clause", "s_waitcnt_depctr", "s_wait_alu", "s_wakeup",
	"s_set_inst_prefetch_distance", "s_inst_prefetch", "s_icache_inv", "s_dcache_inv", "s_dcache_wb", "s_gl1_inv",
	"s_set_gpr_idx_off", "s_waitcnt_expcnt", "s_wait_expcnt", "s_wait_samplecnt", "s_wait_bvhcnt",
	"s_prefetch_data", "s_prefetch_data_pc_rel", "s_buffer_prefetch_data", "s_version",
	"s_prefetch_inst", "s_prefetch_inst_pc_rel", "s_incperflevel", "s_decperflevel",
	"buffer_inv", "buffer_invl2", "buffer_wbinvl1", "buffer_wbinvl1_vol", "buffer_gl0_inv", "buffer_gl1_inv",
}

func nothing(*wave) {}

// control decodes branches, waits, barriers and the wave's mode.
func (d *decoder) control() step {
	run := d.controlStep()
	if run != nil {
		d.in.effect = onControl
		clear(d.Modifiers)
	}
	return run
}

func (d *decoder) controlStep() step {
	switch d.name {
	case "s_endpgm":
		d.in.next = nil
		return func(w *wave) { w.state = ended }
	case "s_trap", "s_sethalt", "s_code_end":
		d.in.next = nil
		return func(*wave) { fail("the kernel trapped") }
	case "s_sleep":
		return func(w *wave) { w.state = yielding }
	case "s_barrier":
		return func(w *wave) {
			w.signal()
			w.await()
		}
	case "s_barrier_signal":
		return (*wave).signal
	case "s_barrier_wait":
		return (*wave).await
	case "s_sendmsg":
		if d.Modifiers["sendmsg"] != "MSG_DEALLOC_VGPRS" {
			return nil
		}
		return nothing
	case "buffer_wbl2", "global_wb", "global_wbinv":
		d.in.queues = []queue{d.storeQueue()}
		return nothing
	case "global_inv":
		d.in.queues = []queue{vectorLoads}
		return nothing
	case "s_setpc_b64", "s_swappc_b64":
		return d.indirectJump()
	case "s_denorm_mode":
		mode := d.in.Word & 15 << 4
		return func(w *wave) { w.mode = w.mode&^0xf0 | mode }
	case "s_setreg_b32", "s_setreg_imm32_b32":
		return d.setMode()
	}
	switch {
	case slices.Contains(hints, d.name):
		return nothing
	case strings.HasPrefix(d.name, "s_wait"):
		return d.wait()
	}
	return d.branch()
}

func (w *wave) signal() {
	w.signalled = true
	if w.watch != nil {
		w.watch.arrive()
	}
}

func (w *wave) await() {
	if !w.signalled {
		fail("it waits at a barrier that it has not signalled")
	}
	w.state, w.signalled = atBarrier, false
}

func (d *decoder) branch() step {
	var tested listing.Operand
	switch d.name {
	case "s_branch":
		d.in.next, tested = nil, listing.Operand{Class: listing.Integer}
	case "s_cbranch_scc0", "s_cbranch_scc1":
		tested = scalarOperand(listing.SCC, 1)
	case "s_cbranch_vccz", "s_cbranch_vccnz":
		tested = d.maskOperand(listing.VCC)
	case "s_cbranch_execz", "s_cbranch_execnz":
		tested = d.maskOperand(listing.Exec)
	default:
		return nil
	}
	value, ifSet := d.scalarIn(tested, b64), strings.HasSuffix(d.name, "nz") || strings.HasSuffix(d.name, "1")
	address := d.in.Address + 4 + uint64(4*int64(int16(d.in.Word)))
	target, ok := listing.Find(d.lines, address)
	if !ok {
		d.refuse("it branches to %#x, where there is no instruction", address)
	}
	d.in.next = append(d.in.next, target)
	if tested.Register == listing.Exec {
		// Skipping code that no lane runs changes no result.
		d.in.reads = nil
	}
	return func(w *wave) {
		if (value(w) != 0) == ifSet {
			w.pc = target
		}
	}
}

// following is the address of the next instruction, as the kernel sees it.
func (d *decoder) following() uint64 { return d.image.Base + d.in.Address + uint64(d.in.Bytes) }

func (d *decoder) indirectJump() step {
	d.in.indirect = true
	to, back := d.scalarIn(d.operand(len(d.Operands)-1), b64), d.following()
	link := func(*wave, uint64) {}
	if d.name == "s_swappc_b64" {
		link = d.scalarOut(d.operand(0))
	} else {
		d.in.next = nil
	}
	return func(w *wave) {
		address := to(w) - w.kernel.image.Base
		target, ok := listing.Find(w.kernel.lines, address)
		if !ok {
			fail("it jumps to %#x, where there is no instruction", address)
		}
		link(w, back)
		w.pc = target
	}
}

// setMode follows changes to the handling of denormals, and refuses others.
func (d *decoder) setMode() step {
	const modeRegister, denormalBits = 1, 0xf0
	id, offset, size := d.in.Word&63, d.in.Word>>6&31, d.in.Word>>11&31+1
	if id != modeRegister {
		d.refuse("the emulator has no hardware register %d", id)
	}
	value, field := d.scalarIn(d.operand(0), b32), uint32(ones(int(size)))<<offset
	return func(w *wave) {
		w.mode = w.mode&^field | uint32(value(w))<<offset&field
		if w.mode&^denormalBits != 0 {
			fail("the emulator lacks the mode %#x", w.mode)
		}
	}
}
