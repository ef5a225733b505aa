package machine

import "tilec/runtime/emu/internal/simd"

// differences finds the bytes that the twin would store otherwise.
func (c *watch) differences(p *part, a *access, rows *simd.Rows) *byteMasks {
	unsure := &c.audit.unsure[0]
	*unsure = byteMasks{}
	if c.cause == trusted {
		return unsure
	}
	p.pack(c.twin, &c.audit.twinRows)
	for lane := range lanesOf(a.lanes) {
		for b := range a.size(lane) {
			unsure[lane] |= uint16(bit[uint](rows[lane][b] != c.audit.twinRows[lane][b])) << b
		}
	}
	for lane := range lanesOf(c.strays(p, a)) {
		unsure[lane] = uint16(ones(a.bytes))
	}
	return unsure
}

// store checks a store and does it.
func (c *watch) store(p *part, a *access, rows *simd.Rows) {
	if a.shared {
		c.countBanks(a, true)
	} else {
		c.ledger.storing.Lock()
		defer c.ledger.storing.Unlock()
	}
	c.write(a, rows, c.differences(p, a, rows), c.cause, writing)
	c.scatter(a, rows)
}

func (c *watch) loadIntoLDS(p *part, from, to *access, rows *simd.Rows) {
	unsure := &c.audit.unsure[0]
	c.read(p, from, unsure)
	c.write(to, rows, unsure, c.audit.latest, writing)
}

func (c *watch) atomic(op *atomicOp, a *access, rows, expected *simd.Rows) {
	used := *a
	used.clipped = a.lanes
	for lane := range lanesOf(a.lanes) {
		from, to := op.touched(a, lane, &rows[lane], &expected[lane])
		address, size := a.address[lane]+uint64(from), to-from
		used.address[lane], used.kept[lane] = address, uint8(size)
		switch {
		case a.size(lane) == 0 && c.kernel.arch.Name == "gfx950" && a.records > 1<<31:
			c.find(DisputedRule, c.at, "an atomic beyond the range of so large a buffer is reported to fault on this hardware")
		case size == 0, inScratch(address):
		case inLDS(address):
			if old := c.bytesAt(address, size, lane); c.readDoubts(c.audit.ldsDoubts[uint32(address):][:len(old)]) != 0 {
				c.blame(c.audit.latest, "is updated by")
			}
		case !op.clears() && !op.compares && c.block(address, size).Unwritten(address, size) != 0: // a swap can claim a word of any contents
			c.find(UnwrittenRead, c.at, "it updates %#x", address)
		case c.kernel.hasNarrowAtomics:
			c.checkScope(op, a.address[lane])
		}
	}
	c.audit.ordered = c.audit.ordered || op.result != nil && !a.shared
	c.write(&used, rows, c.differences(&op.operand, a, rows), c.cause, updating)
}

// write checks each lane's write. Bytes in doubt may pass through LDS and scratch, but not leave.
func (c *watch) write(a *access, rows *simd.Rows, unsure *byteMasks, cause doubt, how touch) {
	if a.disputed != 0 {
		c.find(DisputedRule, c.at, "it is in range only if the scalar offset is left out of the check")
	}
	for lane := range lanesOf(a.lanes) {
		address, size := a.address[lane], a.size(lane)
		old, offset := c.bytesAt(address, size, lane), int(uint32(address))
		switch {
		case inLDS(address):
			c.noteWrite(offset, old, rows[lane][:], how)
			markDoubts(c.audit.ldsDoubts[offset:][:size], unsure[lane], cause)
		case inScratch(address):
			markDoubts(c.scratchDoubts[c.scratchOffset(address, size, lane):][:size], unsure[lane], cause)
		default:
			if unsure[lane] != 0 {
				c.blame(cause, "reaches memory through")
			}
			if size > 0 {
				c.writeGlobal(address, size, how)
			}
		}
	}
}

func markDoubts(doubts []doubt, unsure uint16, cause doubt) {
	clear(doubts)
	for b := range lanesOf(uint64(unsure)) {
		doubts[b] = cause
	}
}

func (c *watch) writeGlobal(address uint64, size int, how touch) {
	block := c.block(address, size)
	block.MarkWritten(address, size)
	if c.audit.outside(block, address, size, true) != 0 {
		c.find(OutsideTensor, c.at, "it writes %d bytes at %s", size, c.audit.describe(address))
	}
	if how == updating {
		return
	}
	for end := address + uint64(size); address < end; {
		n := min(end-address, runBytes-address%runBytes)
		if other, at := c.ledger.owners.claim(address, int(n), uint32(c.number+1)); other != 0 && !c.audit.ordered {
			c.find(StoreConflict, c.at, "workgroup %d has stored to %s too", other-1, c.audit.describe(at))
		}
		address += n
	}
}
