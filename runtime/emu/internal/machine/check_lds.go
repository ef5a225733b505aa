package machine

import (
	"math/bits"
)

// touch is a way to change memory.
type touch uint8

const (
	writing  touch = iota
	updating       // atomically
)

// cell is the recent history of some bytes of LDS.
type cell struct {
	ticket    uint32 // of the last write, in its queue; 0 if there was none
	writtenBy int32
	readBy    int32  // the first instruction that read it in readEpoch
	readEpoch uint32 // barriers passed before the last read
	readers   uint32 // a bit for each wave that read it then
	writer    uint8
	queue     queue
	atomic    bool
	split     bool // its two halves have cells of their own
}

// widestCell is the level of the cells of 16 bytes.
const widestCell = 4

// ldsHistory follows LDS in the largest pieces that no access has divided.
type ldsHistory struct {
	cells [widestCell + 1][]cell // of 1<<level bytes
	epoch uint32
}

func newLDSHistory(bytes int) ldsHistory {
	return ldsHistory{cells: [...][]cell{widestCell: make([]cell, (bytes+15)/16)}}
}

func (h *ldsHistory) reset() {
	clear(h.cells[widestCell])
	h.epoch = 1
}

// piece returns the cell that starts at a place and has at most some bytes, and its size.
func (h *ldsHistory) piece(place, most int) (*cell, int) {
	for level := widestCell; ; level-- {
		i, size := place>>level, 1<<level
		target := &h.cells[level][i]
		if target.split {
			continue
		}
		if place&(size-1) == 0 && size <= most {
			return target, size
		}
		if h.cells[level-1] == nil {
			h.cells[level-1] = make([]cell, 2*len(h.cells[level]))
		}
		h.cells[level-1][2*i], h.cells[level-1][2*i+1] = *target, *target
		target.split = true
	}
}

// noteWrite finds races of a write with earlier accesses, and records it.
func (c *watch) noteWrite(offset int, old, written []byte, how touch) {
	for at := 0; at < len(old); {
		target, n := c.audit.history.piece(offset+at, len(old)-at)
		c.writeCell(target, offset+at, how, how == writing && string(old[at:at+n]) == string(written[at:at+n]))
		at += n
	}
}

// noteRead finds races of a read with earlier writes, and records it.
func (c *watch) noteRead(offset, size int) {
	h := &c.audit.history
	// Once a wave has signalled a barrier, the others may be past it.
	epoch := h.epoch + bit[uint32](c.signalled)
	for place, end := offset, offset+size; place < end; {
		target, n := &h.cells[widestCell][place>>widestCell], 1<<widestCell
		if target.split || end-place < n || place&(n-1) != 0 {
			target, n = h.piece(place, end-place)
		}
		if !c.sees(target) {
			c.raceWithWrite(target, place, "reads")
		}
		if target.readEpoch < epoch {
			target.readEpoch, target.readers, target.readBy = epoch, 0, int32(c.at.index)
		}
		target.readers |= 1 << (c.id & 31)
		place += n
	}
}

// sees says whether the last write to a cell is sure to come before the current instruction.
// Another wave's must have been waited for, and then a barrier passed.
func (c *watch) sees(target *cell) bool {
	if int(target.writer) == c.id {
		return target.queue == c.queue || target.ticket <= c.done[target.queue&3]
	}
	return target.ticket <= c.waves[target.writer].watch.published[target.queue&3]
}

func (c *watch) writeCell(target *cell, place int, how touch, unchanged bool) {
	settled := c.sees(target)
	switch others := target.readers &^ (1 << c.id); {
	case unchanged && settled && target.ticket != 0:
		return
	case unchanged:
	case !settled && (how != updating || !target.atomic):
		c.raceWithWrite(target, place, "writes")
	case others != 0 && target.readEpoch >= c.audit.history.epoch:
		c.find(LDSRace, c.at, "it writes LDS byte %d, with no barrier since wave %d read it by %v",
			place, bits.TrailingZeros32(others), c.kernel.code[target.readBy].place())
	}
	q := c.at.queues[len(c.at.queues)-1]
	target.ticket, target.queue, target.writer = c.issued[q], q, uint8(c.id)
	target.writtenBy, target.atomic = int32(c.at.index), how == updating
}

func (c *watch) raceWithWrite(target *cell, place int, verb string) {
	needs := "that wave's wait and then a barrier"
	if int(target.writer) == c.id {
		needs = "a wait"
	}
	c.find(LDSRace, c.at, "it %s LDS byte %d, which wave %d writes by %v, without %s between",
		verb, place, target.writer, c.kernel.code[target.writtenBy].place(), needs)
}

// arrive notes what the wave has finished as it signals a barrier.
func (c *watch) arrive() {
	c.arrived = c.done
	if c.exec()&c.launched != c.launched {
		c.find(DivergentBarrier, c.at, "only the lanes %#x reach it", c.exec())
	}
}

func (a *audit) passBarrier() {
	a.history.epoch++
	var gone, waiting *wave
	for _, w := range a.waves {
		if c := w.watch; w.state == ended {
			gone, c.published = w, c.issued
		} else {
			waiting, c.published = w, c.arrived
		}
	}
	if gone != nil {
		waiting.find(DivergentBarrier, waiting.at, "wave %d has ended without reaching it", gone.id)
	}
}
