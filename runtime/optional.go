package runtime

// What only some devices and streams offer; ask by type assertion.

// TensorMapBytes is the size of an encoded tensor map.
const TensorMapBytes = 128

// TensorMap describes a tensor to NVIDIA's copy engine, innermost dimension first.
// Elements outside it read as zero.
type TensorMap struct {
	Address      Pointer
	ElementBytes int // 1, 2, 4 or 8
	Rank         int // 1 to 5
	Extents      [5]int64
	Strides      [4]int64 // in bytes, for all dimensions but the innermost
	Box          [5]int
	Swizzle      int // span in bytes: 0, 32, 64 or 128
	// Pixels, unless its first Step is 0, makes the map an im2col one: a box is Box[0] elements of each of Box[1] pixels, which
	// follow each other through the dimensions between the first and the last. Along each they run from Lower to its last index plus Upper.
	Pixels [3]struct{ Lower, Upper, Step int }
}

// TensorMapEncoder is a Device that has a copy engine.
type TensorMapEncoder interface {
	// EncodeTensorMap fills the first TensorMapBytes of to, at any alignment; with zeros
	// if an extent is 0. It allocates nothing.
	EncodeTensorMap(to []byte, m TensorMap) error
}

// StreamWrapper is a Device that can use streams that another library owns.
type StreamWrapper interface {
	// WrapStream takes a CUstream or hipStream_t of this device. Closing the result leaves that open.
	WrapStream(handle uintptr) Stream
}

// Copier is a Stream that copies in order with its launches, without waiting for them.
type Copier interface {
	// Write does not keep from. While the stream is captured, the graph takes its own copy.
	Write(to Pointer, from []byte) error
	Copy(to, from Pointer, bytes int64) error
}

// Allocator is a Stream that allocates in order with its launches, without waiting for
// them. While the stream is captured, the graph owns the memory.
type Allocator interface {
	// Alloc returns memory of undefined contents, aligned to 256 bytes, for later work on the stream.
	Alloc(bytes int64) (Pointer, error)
	// Free releases what Alloc returned, once earlier work on the stream is done.
	Free(Pointer) error
}

// Capturer is a Stream that can note work down instead of running it. A default stream cannot.
type Capturer interface {
	// Capture returns what enqueue puts on the stream. Enqueue must not wait for the stream.
	Capture(enqueue func() error) (Graph, error)
}

// Graph is captured work.
type Graph interface {
	// Launch enqueues all of it at the cost of one call.
	Launch(on Stream) error
	Close() error
}
