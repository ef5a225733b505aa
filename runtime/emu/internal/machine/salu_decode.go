package machine

import (
	"strings"

	"tilec/runtime/emu/internal/listing"
)

func (d *decoder) scalarALU() step {
	switch d.name {
	case "s_getpc_b64":
		write, address := d.scalarOut(d.operand(0)), d.following()
		return func(w *wave) { write(w, address) }
	case "s_set_gpr_idx_on":
		clear(d.Modifiers)
		d.Operands = []listing.Operand{scalarOperand(listing.M0, 1), d.operand(0)}
		return d.scalarStep(scalarOps["s_mov_b32"])
	case "s_movrels_b32", "s_movrels_b64", "s_movreld_b32", "s_movreld_b64":
		return d.relativeScalarMove()
	}
	if op, ok := scalarOps[d.name]; ok {
		return d.scalarStep(op)
	}
	return nil
}

func (d *decoder) scalarStep(op sop) step {
	first := int(bit[uint](op.dst != none && op.form != inPlace && op.form != immediate))
	a, second := d.scalarIn(d.operand(first), op.a), listing.Operand{Class: listing.Null}
	switch {
	case op.form == saveExec:
		second = scalarOperand(listing.Exec, op.dst.bits()/32)
	case op.form == immediate:
		second = listing.Operand{Class: listing.Integer, Bits: uint64(int16(d.operand(1).Bits))}
	case op.b != none:
		second = d.operand(first + 1)
	}
	b, write := d.scalarIn(second, op.b), func(*wave, uint64) {}
	if op.dst != none {
		write = d.scalarOut(d.operand(0))
	}
	if op.form == saveExec {
		save, setExec := write, d.scalarOut(second)
		write = func(w *wave, result uint64) {
			save(w, b(w))
			setExec(w, result)
		}
	}
	if op.readsSCC {
		d.note(&d.in.reads, scalarOperand(listing.SCC, 1))
	}
	if op.setsSCC {
		d.note(&d.in.writes, scalarOperand(listing.SCC, 1))
	}
	return func(w *wave) {
		result, scc := op.run(a(w), b(w), w.scc())
		write(w, result)
		w.s[listing.SCC] = bit[uint32](scc)
	}
}

// relativeScalarMove copies between registers of which one is displaced by M0.
func (d *decoder) relativeScalarMove() step {
	index, to, from := d.scalarIn(scalarOperand(listing.M0, 1), b32), d.operand(0), d.operand(1)
	d.in.effect = onUnnamedRegisters
	displaced := func(w *wave, o listing.Operand) []uint32 {
		r := o.Register + int(index(w))
		if r+o.Count > listing.VCC {
			fail("M0 leads to s%d, past the last scalar register", r)
		}
		return w.s[r : r+o.Count]
	}
	if strings.HasPrefix(d.name, "s_movrels") {
		d.registers(&d.in.writes, to, listing.Scalar, 1)
		return func(w *wave) { copy(w.s[to.Register:], displaced(w, from)) }
	}
	read := d.scalarIn(from, map[int]kind{1: b32, 2: b64}[to.Count])
	return func(w *wave) {
		x := read(w)
		copy(displaced(w, to), []uint32{uint32(x), uint32(x >> 32)})
	}
}

// scalarFloat decodes gfx12's scalar float instructions, as one lane of their vector twins.
func (d *decoder) scalarFloat() step {
	name, ok := strings.CutPrefix(strings.TrimPrefix(d.name, "v_"), "s_")
	op, known := vectorOps["v_"+name]
	if !ok || !known || op.dst.bits() > 32 {
		return nil
	}
	target := scalarOperand(listing.SCC, 1)
	if op.dst != laneMask {
		target, d.Operands = d.operand(0), d.Operands[1:]
	}
	if op.accumulates {
		d.Operands = append(d.Operands, target)
	}
	var sources []source
	for i, k := range op.src {
		o := d.operand(i)
		sources = append(sources, d.wordIn(o, k, 0, i).signed(i, 0, k.bits(), o.Abs, o.Neg))
	}
	write := d.scalarOut(target)
	return func(w *wave) {
		x := w.newFrame(1)
		for i, read := range sources {
			x.src[i] = read(w)
		}
		op.run(x)
		if op.dst == laneMask {
			write(w, x.flags)
		} else {
			write(w, uint64(x.dst[0])&ones(op.dst.bits()))
		}
	}
}
