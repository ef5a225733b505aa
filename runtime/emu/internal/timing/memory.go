package timing

// lds serves one access at a time, each for as many clocks as it has phases and bank conflicts.
type lds struct {
	free clock
	done [simds / 2]counter // by pair of SIMDs
}

// room returns when a SIMD can add an access to the queue.
func (l *lds) room(simd int) clock { return l.done[simd/2].reaches(ldsQueue - 1) }

// access returns when one is done.
func (l *lds) access(simd int, clocks, now clock) clock {
	const shortest = 2
	l.free = max(l.free, now) + max(clocks, shortest)
	l.done[simd/2].add(l.free + ldsLatency)
	return l.free + ldsLatency
}

// cache is the vector L1. It takes accesses in order, and fetches whole lines. Whatever lies behind it
// answers after one fixed time, so the bytes that can be in flight are what bounds the rate.
type cache struct {
	free   clock
	starts counter

	lines   map[uint64]residence
	fetched int // lines so far

	fetches  []fetch // under way, the oldest first
	inFlight int     // their bytes
}

// residence is a line's latest stay in the cache, which lasts until cacheLines more have come.
type residence struct {
	number  int
	arrives clock
}

type fetch struct {
	bytes int
	done  clock
}

// room returns when an access can be added to the queue.
func (c *cache) room() clock { return c.starts.reaches(loadQueue - 1) }

// access returns when one is done, and notes its misses in the step.
func (c *cache) access(step *Step, lines []uint64, now clock) (done clock) {
	var missing []uint64
	for _, line := range lines {
		if stay, known := c.lines[line]; known && c.fetched-stay.number <= cacheLines {
			done = max(done, stay.arrives)
		} else {
			missing = append(missing, line)
		}
	}
	start, bytes := max(c.free, now), len(missing)*LineBytes
	for c.inFlight+bytes > bytesInFlight {
		start = max(start, c.fetches[0].done)
		c.inFlight -= c.fetches[0].bytes
		c.fetches = c.fetches[1:]
	}
	c.starts.add(start)
	// Lanes that share lines still take their own time to be served.
	c.free = start + clock(max(len(lines)*LineBytes, max(4, int(step.Bytes))*lanes)/cacheRate)
	if bytes == 0 {
		return max(done, c.free+hitLatency)
	}
	done = c.free + missLatency
	c.fetches, c.inFlight = append(c.fetches, fetch{bytes, done}), c.inFlight+bytes
	for _, line := range missing {
		c.lines[line] = residence{c.fetched, done}
		c.fetched++
	}
	step.missed = uint8(len(missing))
	return done
}

// traffic returns the mean bytes in flight during some windows, and how much of them was asked for.
func (u *unit) traffic(windows []interval) (inFlight, lineUse float64) {
	var asked, fetched, time float64
	for _, window := range windows {
		time += float64(window.length())
		for _, g := range u.groups {
			for _, w := range g.waves {
				for _, step := range w.Steps[w.stepAt(window.from):w.stepAt(window.to)] {
					if u.Code[step.Line].kind == global {
						asked += float64(min(int(step.Bytes)*lanes, int(step.Size)*LineBytes))
						fetched += float64(step.missed) * LineBytes
					}
				}
			}
		}
	}
	if fetched == 0 {
		return 0, 0
	}
	return fetched * missLatency / time, asked / fetched
}
