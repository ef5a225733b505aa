package machine

import (
	"regexp"
	"strings"

	"tilec/runtime/emu/internal/listing"
)

var ldsTransfer = regexp.MustCompile(`^ds_(read|write)(2st64|2)?_(\w+)$`)

// lds decodes the ds instructions.
func (d *decoder) lds() step {
	name, ok := strings.CutPrefix(d.name, "ds_")
	switch {
	case !ok:
		return nil
	case name == "bpermute_b32", name == "permute_b32", name == "swizzle_b32":
		d.in.queues = []queue{ldsOperations}
		return d.ldsCrossbar()
	}
	d.accessesMemory(ldsOperations)
	match := ldsTransfer.FindStringSubmatch(d.name)
	if match == nil {
		return d.ldsAtomic(name)
	}
	t, ok := parseDatum(match[3])
	if !ok {
		return nil
	}
	offsets := []int64{d.number("offset", 0)}
	if pitch := map[string]int64{"2": 1, "2st64": 64}[match[2]] * int64(t.bytes); pitch != 0 {
		offsets = []int64{d.number("offset0", 0) * pitch, d.number("offset1", 0) * pitch}
	}
	var parts []*part
	if match[1] == "write" {
		for i, offset := range offsets {
			parts = append(parts, &part{t, d.vectorIn(1+i, t.registers()), d.ldsLocator(0, offset, t.bytes)})
		}
		return store(parts...)
	}
	first := d.vectorOut(0, len(offsets)*t.registers())
	for i, offset := range offsets {
		parts = append(parts, &part{t, first + i*t.registers(), d.ldsLocator(1, offset, t.bytes)})
	}
	d.in.fillsHalf = t.half
	return load(parts...)
}

func (d *decoder) ldsLocator(operand int, offset int64, bytes int) locator {
	r := d.vectorIn(operand, 1)
	return func(w *wave, a *access) {
		a.begin(w, bytes)
		a.shared = true
		for lane, address := range &w.v[r] {
			a.address[lane] = listing.SharedBase + uint64(address+uint32(offset))
		}
	}
}
