package machine

import (
	"encoding/binary"

	"tilec/runtime/emu/internal/simd"
)

// transposition is what a transposing load does after each lane has read its bytes. Those of
// a set of consecutive lanes, end to end, are the rows of a matrix with a column for each of
// these lanes, and each lane receives its column.
type transposition struct{ lanes, elementBits int }

func (t transposition) apply(w *wave, rows *simd.Rows, bytes int) {
	read, perLane := *rows, 8*bytes/t.elementBits
	for lane := range w.lanes {
		var column [2]uint64
		for row := range perLane {
			i := row*t.lanes + lane%t.lanes
			from, to := i%perLane*t.elementBits, row*t.elementBits
			word := binary.LittleEndian.Uint64(read[lane/t.lanes*t.lanes+i/perLane][from/64*8:])
			column[to/64] |= word >> (from % 64) & ones(t.elementBits) << (to % 64)
		}
		binary.LittleEndian.PutUint64(rows[lane][:], column[0])
		binary.LittleEndian.PutUint64(rows[lane][8:], column[1])
	}
}

// transposingLoad decodes ds_read_b64_tr and global_load_tr.
func (d *decoder) transposingLoad() step {
	var p *part
	if bits := map[string]int{"ds_read_b64_tr_b16": 16, "ds_read_b64_tr_b8": 8, "ds_read_b64_tr_b4": 4}[d.name]; bits != 0 {
		d.accessesMemory(ldsOperations)
		p = &part{datum{bytes: 8, transposed: transposition{16, bits}}, d.vectorOut(0, 2), d.ldsLocator(1, d.number("offset", 0), 8)}
	} else if d.name == "global_load_tr_b128" {
		d.accessesMemory(vectorLoads)
		p = &part{datum{bytes: 16, transposed: transposition{8, 16}}, d.vectorOut(0, 4), d.flatLocator("global", 1, uint64(d.number("offset", 0)), 16)}
	} else {
		return nil
	}
	run := load(p)
	return func(w *wave) {
		if w.exec() != w.all {
			fail("a transposing load needs all lanes, and has only %#x", w.exec())
		}
		run(w)
		for _, address := range w.access[0].address[:w.lanes] {
			if inLDS(address) && address%8 != 0 {
				fail("a transposing load needs an address that is a multiple of 8, not %d", uint32(address))
			}
		}
	}
}
