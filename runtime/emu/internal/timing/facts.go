package timing

// The shape of a compute unit.
const (
	simds            = 4
	lanes            = 64
	wavesPerSIMD     = 8
	registersPerSIMD = 512 // for each lane
	slot             = 4   // clocks in which a wave issues at most one instruction
)

// These two are fitted to the loops that AMD measured on an MI355X, and equal AMD's own figures for it.
const (
	missLatency   = 1000     // of a load, while every compute unit is loading
	bytesInFlight = 44 << 10 // the cache and the queue before it
)

// These are published for the MI300X, by AMD or from pointer chasing by mt4g.
const (
	LineBytes     = 128
	cacheLines    = 32 << 10 / LineBytes
	cacheRate     = 64 // bytes a clock, of whole lines
	hitLatency    = 116
	loadQueue     = 12 // instructions that can wait for the cache
	ldsLatency    = 52
	scalarLatency = 48
	mostLoads     = 63 // that a wave's counter holds
)

// These are guesses.
const (
	ldsQueue       = 8    // accesses under way for each pair of SIMDs
	barrierLatency = 8    // from the last wave's arrival to the release
	launchTime     = 4000 // the shortest kernels in AMD's tables take 2.4 to 3 µs
)

// transcendentalTime is how long exp, log, rcp and their kind hold the vector unit.
var transcendentalTime = map[string]clock{"gfx942": 16, "gfx950": 8}

// Resident returns how many workgroups fit a compute unit that has some bytes of LDS.
func Resident(waves, registers, ldsUsed, ldsBytes int) int {
	resident := simds * min(wavesPerSIMD, registersPerSIMD/registers) / waves
	if ldsUsed > 0 {
		resident = min(resident, ldsBytes/ldsUsed)
	}
	return max(1, resident)
}
