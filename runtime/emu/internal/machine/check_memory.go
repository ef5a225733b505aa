package machine

import (
	"tilec/runtime/emu/internal/memory"
	"tilec/runtime/emu/internal/simd"
)

// audit is the checking state of one workgroup.
type audit struct {
	*group
	origins   []findingKey
	ldsDoubts []doubt // for each byte
	history   ldsHistory
	cycles    []bankCycles // for each instruction
	ordered   bool         // it has taken a value from an atomic, and so may know its turn

	// Working space for one instruction.
	unsure     [2]byteMasks
	latest     doubt // behind the last unsure byte that was read
	twinAccess access
	twinRows   simd.Rows
	lastBlock  *memory.Block
	inBlock    []*extent // the tensors in lastBlock
}

// byteMasks has a bit for each byte of each lane.
type byteMasks [64]uint16

func newAudit(g *group) *audit {
	for _, w := range g.waves {
		w.watch = &watch{wave: w, scratchDoubts: make([]doubt, len(w.scratch))}
	}
	return &audit{
		group: g, ldsDoubts: make([]doubt, len(g.lds)), history: newLDSHistory(len(g.lds)),
		cycles: make([]bankCycles, len(g.kernel.code)),
	}
}

func (a *audit) start() {
	a.origins, a.ordered, a.lastBlock = a.origins[:0], false, nil
	for i := range a.ldsDoubts {
		a.ldsDoubts[i] = neverWritten
	}
	a.history.reset()
	for _, w := range a.waves {
		w.watch.reset()
	}
}

// read checks each lane's read, and says whether any byte is not to be trusted.
func (c *watch) read(p *part, a *access, unsure *byteMasks) bool {
	var all uint16
	for lane := range lanesOf(a.lanes) {
		address, size := a.address[lane], a.size(lane)
		switch {
		case size == 0:
			unsure[lane] = 0
		case inLDS(address):
			if len(c.at.queues) > 1 {
				c.queue = ldsOperations
			}
			unsure[lane] = c.readLDS(address, size)
		case inScratch(address):
			unsure[lane] = c.readDoubts(c.scratchDoubts[c.scratchOffset(address, size, lane):][:size])
		default:
			unsure[lane] = c.readGlobal(address, size)
		}
		if a.disputed>>lane&1 == 1 {
			unsure[lane] |= uint16(ones(a.bytes) &^ ones(size))
			c.audit.latest = c.origin(DisputedRule)
		}
		all |= unsure[lane]
	}
	for lane := range lanesOf(c.strays(p, a) & a.lanes) {
		unsure[lane], all, c.audit.latest = uint16(ones(a.bytes)), 1, c.cause
	}
	if a.shared {
		c.countBanks(a, false)
	}
	return all != 0
}

// strays returns the lanes in which the twin would go elsewhere, or not at all.
func (c *watch) strays(p *part, a *access) uint64 {
	if c.cause == trusted || c.firstDoubt(c.at.reads) == trusted {
		return 0
	}
	other := &c.audit.twinAccess
	p.locate(c.twin, other)
	var lanes uint64
	for lane := range lanesOf(a.lanes | other.lanes) {
		mine, its := a.size(lane)*int(a.lanes>>lane&1), other.size(lane)*int(other.lanes>>lane&1)
		lanes |= bit[uint64](mine != its || mine > 0 && a.address[lane] != other.address[lane]) << lane
	}
	return lanes
}

func (c *watch) readLDS(address uint64, size int) (unsure uint16) {
	inside, offset := c.ldsPart(address, size), int(uint32(address))
	if inside > 0 {
		c.touchLDS(offset, inside, reading, nil)
		unsure = c.readDoubts(c.audit.ldsDoubts[offset : offset+inside])
	}
	if inside < size {
		unsure |= uint16(ones(size) &^ ones(inside))
		c.audit.latest = c.origin(UnwrittenRead)
	}
	return unsure
}

func (c *watch) readDoubts(doubts []doubt) (unsure uint16) {
	if len(doubts) == 16 && [16]doubt(doubts) == [16]doubt{} {
		return 0
	}
	var cause doubt
	for i, d := range doubts {
		if d != trusted {
			unsure, cause = unsure|1<<i, d
		}
	}
	if cause == neverWritten {
		cause = c.origin(UnwrittenRead)
	}
	if cause != trusted {
		c.audit.latest = cause
	}
	return unsure
}

func (c *watch) readGlobal(address uint64, size int) uint16 {
	block := c.block(address, size)
	unwritten, outside := block.Unwritten(address, size), c.audit.outside(block, address, size, false)
	if outside != 0 {
		c.audit.latest = c.origin(OutsideTensor)
	} else if unwritten != 0 {
		c.audit.latest = c.origin(UnwrittenRead)
	}
	return unwritten | outside
}

// load checks the accesses that w.access holds, and gives the twin its own reading of them.
func (c *watch) load(parts []*part) {
	suspect := false
	for i, p := range parts {
		suspect = c.read(p, &c.access[i], &c.audit.unsure[i]) || suspect
	}
	if suspect {
		c.wakeTwin(c.audit.latest)
		c.cause = c.audit.latest
	}
	if c.cause == trusted {
		return
	}
	for i, p := range parts {
		rows := &c.audit.twinRows
		*rows = c.rows[i]
		for lane := range lanesOf(c.access[i].lanes) {
			for b := range lanesOf(uint64(c.audit.unsure[i][lane])) {
				rows[lane][b] ^= 0xff
			}
		}
		p.unpack(c.twin, rows, c.access[i].lanes)
	}
}

func (c *watch) scalarLoad(to int, loaded []uint32, unsure []uint16) {
	stray := c.firstDoubt(c.at.reads) != trusted
	for i := range loaded {
		if unsure[i] != 0 {
			c.wakeTwin(c.audit.latest)
		}
	}
	if c.cause == trusted {
		return
	}
	for i, word := range loaded {
		for b := range 4 {
			word ^= 0xff << (8 * b) * bit[uint32](stray || unsure[i]>>b&1 == 1)
		}
		c.twin.s[to+i] = word
	}
}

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

func (c *watch) atomic(op *atomicOp, a *access, rows *simd.Rows) {
	for lane := range lanesOf(a.lanes) {
		address, size := a.address[lane], a.size(lane)
		switch {
		case size == 0 && c.kernel.arch.Name == "gfx950" && a.records > 1<<31:
			c.find(DisputedRule, c.at, "an atomic beyond the range of so large a buffer is reported to fault on this hardware")
		case size == 0, inScratch(address):
		case inLDS(address):
			if offset := int(uint32(address)); c.readDoubts(c.audit.ldsDoubts[offset:][:len(c.bytesAt(address, size, lane))]) != 0 {
				c.blame(c.audit.latest, "is updated by")
			}
		case c.block(address, size).Unwritten(address, size) != 0:
			c.find(UnwrittenRead, c.at, "it updates %#x", address)
		}
	}
	c.audit.ordered = c.audit.ordered || op.result != nil && !a.shared
	c.write(a, rows, c.differences(&op.operand, a, rows), c.cause, updating)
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
			c.touchLDS(offset, size, how, func(at, n int) bool { return string(old[at:at+n]) == string(rows[lane][at:at+n]) })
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

// ownerPage holds one more than the number of the workgroup that stored each byte.
type ownerPage [1024]uint32

func (c *watch) writeGlobal(address uint64, size int, how touch) {
	block := c.block(address, size)
	block.MarkWritten(address, size)
	if c.audit.outside(block, address, size, true) != 0 {
		c.find(OutsideTensor, c.at, "it writes %d bytes at %s", size, c.audit.describe(address))
	}
	if how == updating {
		return
	}
	const pageBytes = uint64(len(ownerPage{}))
	var page *ownerPage
	for at, me := address, uint32(c.number+1); at < address+uint64(size); at++ {
		if page == nil || at%pageBytes == 0 {
			if page = c.ledger.owners[at/pageBytes]; page == nil {
				page = new(ownerPage)
				c.ledger.owners[at/pageBytes] = page
			}
		}
		if owner := page[at%pageBytes]; owner != 0 && owner != me && !c.audit.ordered {
			c.find(StoreConflict, c.at, "workgroup %d has stored to %s too", owner-1, c.audit.describe(at))
		}
		page[at%pageBytes] = me
	}
}
