package machine

import (
	"fmt"
	"math"

	"tilec/runtime/emu/internal/listing"
)

// queue is a class of memory operation that one counter counts.
type queue uint8

const (
	vectorLoads queue = iota // on gfx9, stores too
	vectorStores
	ldsOperations
	scalarLoads // the only ones that finish out of order
	queueCount
)

// counters holds a number of operations for each queue.
type counters [queueCount]uint32

// arrival is the operation that a register's value comes from.
type arrival struct {
	ticket uint32 // its number in its queue
	queue  queue
	by     int32
}

// wait decodes the wait instructions, as the most operations that each leaves unfinished.
func (d *decoder) wait() step {
	const unlimited = math.MaxUint32
	most, count := counters{unlimited, unlimited, unlimited, unlimited}, d.in.Word&0xffff
	switch d.name {
	case "s_waitcnt":
		// A field that the text leaves out is all ones. That is all that its counter can hold, so it
		// still proves older operations done, and LLVM counts on that.
		lgkm := uint32(d.number("lgkmcnt", int64(ones(4+2*int(bit[uint](d.arch.generation > 9))))))
		most[vectorLoads], most[ldsOperations], most[scalarLoads] = uint32(d.number("vmcnt", 63)), lgkm, lgkm
	case "s_waitcnt_lgkmcnt":
		most[ldsOperations], most[scalarLoads] = count, count
	case "s_wait_loadcnt", "s_waitcnt_vmcnt":
		most[vectorLoads] = count
	case "s_wait_storecnt", "s_waitcnt_vscnt":
		most[vectorStores] = count
	case "s_wait_dscnt":
		most[ldsOperations] = count
	case "s_wait_kmcnt":
		most[scalarLoads] = count
	case "s_wait_loadcnt_dscnt":
		most[vectorLoads], most[ldsOperations] = count>>8&63, count&63
	case "s_wait_storecnt_dscnt":
		most[vectorStores], most[ldsOperations] = count>>8&63, count&63
	case "s_wait_idle":
		most = counters{}
	default:
		return nil
	}
	if most[scalarLoads] != 0 {
		most[scalarLoads] = unlimited
	}
	d.in.leaves = most
	return func(w *wave) {
		if c := w.watch; c != nil {
			for q, issued := range c.issued {
				c.done[q] = max(c.done[q], issued-min(issued, most[q]))
			}
		}
	}
}

func (c *watch) pending(r register) bool { return c.arrivals[r].ticket > c.done[c.arrivals[r].queue] }

// checkWaits finds the registers that an instruction uses while a load into them is in flight.
func (c *watch) checkWaits(in *instruction) {
	for _, r := range in.reads {
		if c.pending(r) {
			c.missedWait(r, "reads")
		}
	}
	for _, r := range in.writes {
		// A later load of the same queue lands later.
		if c.pending(r) && (len(in.queues) == 0 || in.queues[0] != c.arrivals[r].queue || in.queues[0] == scalarLoads) {
			c.missedWait(r, "overwrites")
		}
	}
}

func (c *watch) missedWait(r register, verb string) {
	c.find(MissingWait, c.at, "it %s %v, and no wait covers %v", verb, r, c.kernel.code[c.arrivals[r].by].place())
}

// expect marks an instruction's results as in flight. Registers are followed whole, so
// of two loads into halves the first stands for both.
func (c *watch) expect(in *instruction) {
	for _, r := range in.writes {
		if !in.fillsHalf || !c.pending(r) {
			c.arrivals[r] = arrival{c.issued[c.queue], c.queue, int32(in.index)}
		}
	}
}

func (r register) String() string {
	switch {
	case r < 256:
		return fmt.Sprintf("v%d", r)
	case r < firstScalar:
		return fmt.Sprintf("a%d", r-256)
	case r&^1 == firstScalar+listing.VCC:
		return "vcc"
	}
	return fmt.Sprintf("s%d", r-firstScalar)
}
