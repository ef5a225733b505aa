package machine

import (
	"encoding/binary"
	"math"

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
	*unsure = byteMasks{}
	for lane := range lanesOf(c.unproven(a)) {
		address, size := a.address[lane], a.size(lane)
		switch {
		case size == 0:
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

// unproven checks the usual reads quickly, and returns the lanes that need a closer look.
func (c *watch) unproven(a *access) (lanes uint64) {
	if a.shared {
		doubts := c.audit.ldsDoubts
		for lane := range lanesOf(a.lanes) {
			if offset := int(uint32(a.address[lane])); offset+16 <= len(doubts) && noDoubts((*[16]doubt)(doubts[offset:]), a.bytes) {
				c.noteRead(offset, a.bytes)
			} else {
				lanes |= 1 << lane
			}
		}
		return lanes
	}
	low, high := uint64(math.MaxUint64), uint64(0)
	for lane := range lanesOf(a.lanes &^ a.clipped) {
		low, high = min(low, a.address[lane]), max(high, a.address[lane])
	}
	size := int(high-low) + a.bytes
	if high >= low && holds(c.recent, low, size) && c.recent.AllWritten() && c.audit.inOneRun(c.recent, low, size) {
		return a.lanes & a.clipped
	}
	return a.lanes
}

// noDoubts says whether the first few of 16 bytes are trusted.
func noDoubts(doubts *[16]doubt, count int) bool {
	low, high := binary.LittleEndian.Uint64(doubts[:]), binary.LittleEndian.Uint64(doubts[8:])
	return low|high == 0 || count <= 8 && low<<((64-8*count)&63) == 0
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
		c.noteRead(offset, inside)
		unsure = c.readDoubts(c.audit.ldsDoubts[offset : offset+inside])
	}
	if inside < size {
		unsure |= uint16(ones(size) &^ ones(inside))
		c.audit.latest = c.origin(UnwrittenRead)
	}
	return unsure
}

func (c *watch) readDoubts(doubts []doubt) (unsure uint16) {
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
