package machine

import (
	"math/bits"
)

// touch is a way to access memory.
type touch uint8

const (
	reading touch = iota
	writing
	updating // atomically
)

// cell is the recent history of a word or a byte of LDS.
type cell struct {
	ticket    uint32 // of the last write, in its queue; 0 if there was none
	writtenBy int32
	readBy    int32  // the first instruction that read it in readEpoch
	readEpoch uint32 // barriers passed before the last read
	readers   uint32 // a bit for each wave that read it then
	writer    uint8
	queue     queue
	atomic    bool
	split     bool // a word whose bytes have cells of their own
}

// ldsHistory follows LDS by words, and by bytes where an access covers part of a word.
type ldsHistory struct {
	words, bytes []cell
	epoch        uint32
}

func newLDSHistory(bytes int) ldsHistory { return ldsHistory{words: make([]cell, (bytes+3)/4)} }

func (h *ldsHistory) reset() {
	clear(h.words)
	h.epoch = 1
}

func (h *ldsHistory) split(word int) {
	if h.bytes == nil {
		h.bytes = make([]cell, 4*len(h.words))
	}
	for b := range 4 {
		h.bytes[4*word+b] = h.words[word]
	}
	h.words[word].split = true
}

// touchLDS finds races with earlier accesses to some bytes, and records this one. For a
// write, unchanged says whether some of its bytes hold the new value already.
func (c *watch) touchLDS(offset, size int, how touch, unchanged func(at, n int) bool) {
	h := &c.audit.history
	for at, n := 0, 0; at < size; at += n {
		place := offset + at
		target := &h.words[place>>2]
		if n = 4; target.split || place&3 != 0 || size-at < 4 {
			if !target.split {
				h.split(place >> 2)
			}
			target, n = &h.bytes[place], 1
		}
		if how != reading {
			c.writeCell(target, place, how, how == writing && unchanged(at, n))
			continue
		}
		if !c.sees(target) {
			c.raceWithWrite(target, place, "reads")
		}
		// Once a wave has signalled a barrier, the others may be past it.
		if epoch := h.epoch + bit[uint32](c.signalled); target.readEpoch < epoch {
			target.readEpoch, target.readers, target.readBy = epoch, 0, int32(c.at.index)
		}
		target.readers |= 1 << (c.id & 31)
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
