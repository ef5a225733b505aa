package ir

// Ring hands the slots of some buffers from a producer to the consumers and back.
type Ring struct {
	Name   string
	Slots  int
	Bytes  int // that TMA brings to a slot, at most
	Offset int // of its mbarriers: Slots that say "full", then Slots that say "free"
	// ReadByProducer says that the producer's waves also wait for each slot, and release it.
	ReadByProducer bool
}

// Fill is how a producer fills a buffer.
type Fill string

// The ways to fill a buffer.
const (
	ByTMA    Fill = "tma"
	ByCopies Fill = "copies" // each thread copies some vectors asynchronously
	ByStores Fill = "stores" // the threads compute the tile, and store it
)
