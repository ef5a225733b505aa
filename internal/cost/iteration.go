package cost

// Factors on the time of an iteration that are too rare among the measurements to be fitted.
const (
	loneWaveOverlap  = 0.8 // the part of the target's overlap that a SIMD with one wave reaches
	producedSlowdown = 1.4
	stagingSlowdown  = 2
	// leastInFlight stands for the tiles in flight without a prefetch, where other waves hide some of the latency.
	leastInFlight = 0.7
)

// Iteration returns the cycles in which some workgroups that share a unit each do one iteration, and what bounds them.
func (w *Workload) Iteration(k *Constants, loop *Loop, together int) (cycles float64, bound string) {
	vector := (loop.Vector-loop.Scaling)*k.Vector + loop.Scaling*k.Scaling
	shared := (loop.Shared-loop.FirstOperands)*k.Shared + loop.FirstOperands*k.FirstOperands
	if w.Specialized && loop.Batches == 0 {
		vector, shared = vector*k.FedByThreads, loop.Shared*k.SharedByThreads
		if loop.HasProducts {
			vector += k.WaveWait * float64(w.Waves)
		}
	}
	matrix, arrival := loop.Matrix*k.Matrix, (loop.Bytes[0]+loop.Bytes[1])/w.CacheBytes*k.Arrival
	parts := [...]float64{matrix, vector, shared, arrival}
	var longest float64
	for i, name := range [...]string{"the matrix cores", "the vector units", "LDS", "the cache's bandwidth"} {
		if i == 0 || parts[i] > longest {
			longest, bound = parts[i], name
		}
	}
	exposed := (1 - w.Overlap) * k.Exposed
	// A lone wave on a SIMD has nothing to hide its own waits behind.
	wavesPerSIMD := float64(together*w.Waves) / float64(w.SIMDs)
	if wavesPerSIMD < 2 && !w.Specialized {
		exposed += w.Overlap * (1 - loneWaveOverlap)
	}
	busy := float64(together) * (longest + exposed*(parts[0]+parts[1]+parts[2]+parts[3]-longest))
	step := busy / min(wavesPerSIMD, 1)
	if !loop.HasProducts {
		return step, bound
	}

	if w.Specialized {
		step += k.Handover / wavesPerSIMD / wavesPerSIMD
	} else {
		step += k.Barrier * float64(loop.Barriers) / max(wavesPerSIMD, 1)
	}
	if w.Multicast > 1 {
		step += k.Lockstep
	}
	if loop.Batches > 0 { // a warpgroup multiplies or computes, never both at once
		products := max(matrix, parts[2])
		if loop.NarrowWgmma {
			products = matrix * k.NarrowWgmma
		}
		alone := float64(together)*(products+k.SerialVector*vector)/wavesPerSIMD + k.Batch*float64(loop.Batches)
		step = max(step, alone) + k.SerialExposed*min(step, alone)
	}
	if loop.Feed == Staged && loop.Batches > 0 { // wgmma runs while loads are awaited, but not while they are stored
		step *= stagingSlowdown
	}
	// Refilling a slot takes the memory's latency and then the transfer. Near that limit, jitter costs too.
	refill := (k.Latency + arrival) / max(float64(loop.InFlight), leastInFlight)
	if refill > busy {
		bound = "the memory's latency"
	}
	step = max(step, refill) + k.Jitter*min(step, refill)
	if w.Meeting == ByLast && loop.Scaling > 0 {
		step *= 1 + k.StreamScaling
	}
	if producer := max(loop.Producer, k.Box*float64(together*loop.Boxes)); producer > step {
		step, bound = producer, "the producer"
	}
	switch {
	case loop.Feed == Produced: // whose loads have one iteration to arrive
		step = producedSlowdown * max(step, k.Latency+arrival)
	case loop.Feed == OwnLoads:
		step = max(k.OwnLoads*step, k.Latency)
	case loop.Feed == Staged && loop.Batches == 0:
		step *= stagingSlowdown
	}
	return step, bound
}

// storeCycles is what writing one tile takes.
func (w *Workload) storeCycles(k *Constants) float64 {
	s := &w.Store
	cycles := s.Bytes/w.CacheBytes*k.StoreBytes + s.Instructions*k.StoreIssue
	if s.Instructions == 0 {
		refills := s.Waiting / max(s.Bytes-s.Waiting, 1)
		cycles = s.Elements*k.StoreByTMA + s.ToLDS*k.StoreToLDS + s.Rows*k.StoreRow + s.Waiting/w.CacheBytes*k.StoreWait + refills*refills*k.StoreRefill
	}
	if w.WavesShareLoop {
		cycles += k.WavesMeet + k.MeetElement*s.Elements
	}
	return cycles
}
