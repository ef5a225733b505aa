package cost

// Constants is what the model takes from measurements. Times are cycles of the target's nominal clock.
type Constants struct {
	// Factors on an iteration's nominal times.
	Matrix, Vector, Scaling, Shared, Arrival float64
	Exposed                                  float64 // on the part of the shorter ones that the longest does not hide
	OwnLoads, NarrowWgmma                    float64
	FirstOperands                            float64 // on the time in which wgmma reads those from LDS
	// Where threads load both operands of each product beside a producer: factors on their vector work and on LDS, and each wave's wait for a slot.
	FedByThreads, SharedByThreads, WaveWait float64

	Box      float64 // for a unit's TMA to start one, however small
	Barrier  float64 // for each in an iteration
	Handover float64 // of a ring's slot, to a lone wave
	Lockstep float64 // of a cluster that shares its slots
	// A warpgroup alone takes its products, SerialVector times its vector work, and Batch for each wait.
	// SerialExposed is how much that and the unit's time disturb each other.
	SerialVector, Batch, SerialExposed float64
	Latency, Jitter                    float64 // of the memory, and how much it disturbs a loop that nearly waits for it

	Start, WaveStart, ScaleStart float64 // of a launch: once, for each wave of a workgroup, and to fetch its first scales
	// Nothing overlaps a launch's first copy or its last iteration. These are factors on their times.
	FirstCopy, LastIteration float64
	WavesMeet, MeetElement   float64 // to add up the sums of waves that share a loop: once, and for each element
	Tile, ColdTile           float64 // to begin one, and more where no producer runs ahead
	// Storing a tile: for each element through TMA, as a factor on its bytes' time, and for each instruction.
	StoreByTMA, StoreBytes, StoreIssue float64
	// Through TMA also: for each store to LDS and each row of a box, and as a factor on the time of the bytes that wait for a slot.
	StoreToLDS, StoreRow, StoreWait float64
	StoreRefill                     float64 // for the square of how often the slots must be filled again: only small pieces, which wait longest, need many
	StoreBeside                     float64 // the part of all that which counts where other workgroups share the unit
	LastStore                       float64 // the part of that which ends a launch with nothing beside it

	// A launch takes the longest of these mixtures of its times. In the last, no limit leads, and each slows the others.
	UnitBound, MemoryBound, PowerBound, LatencyBound, Contended Mix
	RoundTrip, SharedRoundTrip                                  float64 // of a slot, when the memory is busy; and more if a cluster shares it

	Imbalance                float64 // the part of the memory's time that grows as units idle
	OpenRows                 float64 // and the part by which it grows if a unit streams 256 rows of weights at once, as the square of that count
	RowTraffic               float64 // a factor on the cache's time for the rows, which unlike the weights are mostly there already
	BytePower, IntegerPower  float64 // of the matrix cores, beside that with wide floats
	SharedPower, VectorPower float64 // of a cycle of LDS and of the vector units, likewise
	RereadPower              float64 // more for each cycle in which wgmma reads first operands
	FillPower, TrafficPower  float64 // of a cycle in which tiles arrive, and of one in which the cache sends them
	AbsentRows               float64 // the part of its power that a row past the tensor's end draws

	// Where many tiles lie along the rows, small ones are bound by the cache. These are factors on its time for the rows,
	// on that for the weights, which clusters do not lessen there, and on the matrix cores' time.
	BandRows, BandColumns, BandMatrix float64

	// Crowding is the part of a unit's places that fill although other units have room, as they do under dependent launch.
	Crowding float64
	// Factors on the whole time of a variant that has each of the Quirks.
	ThreeUnpack, UnpacksColumns, TallSync, TwoSlots, FewWaves float64

	ClusterStart, SharedRows  float64 // of a launch in clusters, and more if they share the rows' copies
	SecondLaunch, LaunchShare float64 // and for each byte of a share
	ShareTraffic              float64 // a factor on the time that the memory would take for all shares
	// Combining in a cluster: once, for each workgroup, for each byte that one sends and that the first gets, and to start a later round.
	ClusterMeeting, ClusterSize, ClusterSend, ClusterShare, ClusterRound float64
	// Combining by the last: for any launch; if a tile is shared, once and for each byte that is written; and for each share that is read.
	StreamStart, Tally, ShareWrite, ShareLatency, ShareRead float64
	StreamScaling                                           float64 // how much that slows a loop that adds partial sums up, and so has no registers to spare
}

// Mix weighs the times of an Estimate.
type Mix struct{ Unit, Waits, Memory, Cache, Matrix float64 }

func (k *Constants) power(operands OperandKind) float64 {
	return [...]float64{WideFloats: 1, ByteFloats: k.BytePower, Integers: k.IntegerPower}[operands]
}

func (k *Constants) slowdown(q Quirks) float64 {
	factor := func(applies bool, value float64) float64 {
		if applies {
			return value
		}
		return 1
	}
	return factor(q.ThreeUnpack, k.ThreeUnpack) * factor(q.UnpacksColumns, k.UnpacksColumns) * factor(q.TallSync, k.TallSync) *
		factor(q.TwoSlots, k.TwoSlots) * factor(q.FewWaves, k.FewWaves)
}

// Nominal serves the targets that have no measurements, and is where a fit starts.
var Nominal = Constants{
	Matrix: 1, Vector: 1, Scaling: 1, Shared: 1, Arrival: 1, Exposed: 1, OwnLoads: 1.3, NarrowWgmma: 4,
	Barrier: 150, Handover: 150, Lockstep: 2, SerialVector: 2, Batch: 150, SerialExposed: 0.01, Latency: 1000, Jitter: 0.1,
	Start: 1000, Tile: 100, ColdTile: 2000, StoreByTMA: 0.015, StoreBytes: 1, StoreIssue: 8, LastStore: 0.5,
	UnitBound:   Mix{Unit: 1, Memory: 0.1, Cache: 0.02, Matrix: 0.01},
	MemoryBound: Mix{Unit: 0.1, Memory: 1, Cache: 0.02, Matrix: 0.01},
	PowerBound:  Mix{Unit: 0.3, Memory: 0.1, Cache: 0.1, Matrix: 0.7},
	BytePower:   1, IntegerPower: 1, SharedPower: 0.05, VectorPower: 0.05, AbsentRows: 0.3,
	Imbalance: 0.05, RowTraffic: 1, StreamScaling: 0.02, FirstOperands: 1, FedByThreads: 1, FirstCopy: 0.2, LastIteration: 0.2, WavesMeet: 200, StoreToLDS: 1, StoreRow: 0.5, StoreWait: 0.5, StoreBeside: 0.7,
	SharedByThreads: 1, ThreeUnpack: 1.05, UnpacksColumns: 1.08, TallSync: 1.15, FewWaves: 1.3, TwoSlots: 1.1,
	ClusterStart: 100, SecondLaunch: 3500, LaunchShare: 0.01, ShareTraffic: 2,
	ClusterMeeting: 1000, ClusterSize: 50, ClusterShare: 0.03, ClusterRound: 2000,
	StreamStart: 400, Tally: 3000, ShareWrite: 0.02, ShareLatency: 700, ShareRead: 0.02,
}

// For returns the constants of a target.
func For(target string) *Constants {
	if k := fitted[target]; k != nil {
		return k
	}
	return &Nominal
}
