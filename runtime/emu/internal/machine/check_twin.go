package machine

import (
	"slices"

	"tilec/runtime/emu/internal/listing"
)

// Kernels freely load and compute with values that mean nothing, in masked lanes and dead
// prefetches, so a bad read is a finding only if it changes a result. To know that, a
// watched wave has a twin, which reads the opposite bits from every byte that is not to be
// trusted. The twin runs only the instructions that touch a register in which the two differ.

// doubt names the read that a difference comes from, as an index into audit.origins.
type doubt = uint8

const (
	trusted      doubt = iota
	neverWritten       // marks fresh LDS, until a read gives it an origin
	firstOrigin
)

// watch is the checking state of one wave.
type watch struct {
	*wave
	issued, done counters
	arrived      counters // done, when the wave came to the barrier
	published    counters // arrived, at the last barrier that all have passed
	arrivals     [registerCount]arrival
	queue        queue // that the current instruction's result comes by

	twin          *wave
	doubts        [registerCount]doubt
	doubted       bool  // some register has been in doubt
	cause         doubt // set if the twin takes part in the current instruction
	scratchDoubts []doubt
}

func (c *watch) reset() {
	*c = watch{wave: c.wave, twin: c.twin, scratchDoubts: c.scratchDoubts}
	clear(c.scratchDoubts)
}

// step runs an instruction under the checks.
func (c *watch) step(in *instruction) {
	c.checkWaits(in)
	for i, q := range in.queues {
		if c.issued[q]++; i == 0 {
			c.queue = q
		}
	}
	if c.cause = trusted; c.doubted {
		if cause := c.firstDoubt(in.reads); cause != trusted {
			c.wakeTwin(cause)
		} else if cause = c.firstDoubt(in.writes); cause != trusted {
			c.wakeTwin(cause)
		}
	}
	in.run(c.wave)
	if c.cause != trusted {
		c.settle(in)
	}
	if len(in.queues) > 0 {
		c.expect(in)
	}
}

func (c *watch) firstDoubt(registers []register) doubt {
	for _, r := range registers {
		if c.doubts[r] != trusted {
			return c.doubts[r]
		}
	}
	return trusted
}

// wakeTwin gives the twin the trusted registers that the current instruction uses. It must
// come before the instruction changes any.
func (c *watch) wakeTwin(cause doubt) {
	if c.cause != trusted {
		return
	}
	if c.twin == nil {
		c.twin = &wave{group: c.group, id: c.id, all: c.all}
	}
	c.cause, c.doubted, c.twin.mode = cause, true, c.mode
	for _, registers := range [][]register{c.at.reads, c.at.writes} {
		for _, r := range registers {
			switch {
			case c.doubts[r] != trusted:
			case r < firstScalar:
				c.twin.v[r] = c.v[r]
			default:
				c.twin.s[r-firstScalar] = c.s[r-firstScalar]
			}
		}
	}
}

// settle has the twin catch up, and notes in which results the two differ.
func (c *watch) settle(in *instruction) {
	switch in.effect {
	case onRegisters:
		in.run(c.twin)
	case onControl:
		if cause := c.firstDoubt(in.reads); cause != trusted && c.branchesApart(in) {
			c.blame(cause, "decides")
		}
	}
	followed := in.effect == onRegisters || in.effect == onMemory
	for _, r := range in.writes {
		switch {
		case !followed, r >= firstScalar && c.s[r-firstScalar] == c.twin.s[r-firstScalar],
			r < firstScalar && slices.Equal(c.v[r][:c.lanes], c.twin.v[r][:c.lanes]):
			c.doubts[r] = trusted
		default:
			c.doubts[r] = c.cause
		}
	}
}

// branchesApart says whether the twin would go elsewhere. A branch on VCC asks only whether it is zero.
func (c *watch) branchesApart(in *instruction) bool {
	if in.reads[0] != firstScalar+listing.VCC || in.indirect {
		return true
	}
	return (c.pair(listing.VCC)&c.all == 0) != (c.twin.pair(listing.VCC)&c.all == 0)
}

// origin returns the doubt that stands for a bad read by the current instruction.
func (c *watch) origin(kind Kind) doubt {
	a, key := c.audit, findingKey{kind, c.at}
	i := slices.Index(a.origins, key)
	if i < 0 && len(a.origins) < 256-int(firstOrigin) {
		a.origins = append(a.origins, key)
	}
	if i < 0 {
		i = len(a.origins) - 1
	}
	return firstOrigin + doubt(i)
}

// blame reports the read behind a difference that has come to matter.
func (c *watch) blame(cause doubt, verb string) {
	origin := c.audit.origins[cause-firstOrigin]
	what := "what it reads"
	if origin.kind == DisputedRule {
		what = "it is in range only if the scalar offset is left out of the check, and what it reads"
	}
	c.find(origin.kind, origin.at, "%s %s %v", what, verb, c.at.place())
}

// halvesAgree checks that the upper lanes of gfx11's matrix inputs repeat the lower.
func (c *watch) halvesAgree(inputs ...*matrixInput) {
	for _, m := range inputs {
		for r := m.register; r < m.register+m.registers; r++ {
			if !slices.Equal(c.v[r][:16], c.v[r][16:32]) {
				c.find(DisputedRule, c.at, "lanes 16 to 31 of %v do not repeat lanes 0 to 15", register(r))
			}
		}
	}
}
