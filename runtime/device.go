// Package runtime is the one interface to GPUs and the emulator, with the tensors
// and manifests that cross it. It mainly serves tilec's own packages.
package runtime

import (
	"context"
	"time"
)

// Pointer is an address in a device's memory.
type Pointer uint64

// Info describes a device.
type Info struct {
	Name     string // as it is asked for: "hip:0", "cuda:0", "emu:gfx942"
	Model    string
	Target   string // what it runs: "gfx942", "sm_90a"
	Units    int    // compute units or multiprocessors
	Memory   int64
	Emulated bool
}

// Device runs code objects. All its methods are safe from any goroutine.
type Device interface {
	Info() Info
	// Alloc returns memory of undefined contents, aligned to 256 bytes.
	Alloc(bytes int64) (Pointer, error)
	Free(Pointer) error
	// Write and Read wait for the default stream and return when the copy is done.
	Write(to Pointer, from []byte) error
	Read(to []byte, from Pointer) error
	// Load takes a code object (AMD) or PTX text (NVIDIA).
	Load(object []byte) (Module, error)
	DefaultStream() Stream
	NewStream() (Stream, error)
	NewEvent() (Event, error)
	Close() error
}

// Module is a loaded code object.
type Module interface {
	Function(Entry) (Function, error)
	Close() error
}

// Entry is an entry point with all that is the same at each of its launches.
type Entry struct {
	Symbol      string
	Threads     int
	SharedBytes int  // beyond what the code declares
	Overlaps    bool // the code waits for earlier launches itself
	Cluster     int  // the workgroups in each cluster that the code declares, or 0
}

// Function is an entry point that is ready to launch.
type Function interface {
	// Launch enqueues a one-dimensional grid. It does not keep params. The context
	// stops an emulated kernel; a GPU's runs to its end.
	Launch(ctx context.Context, on Stream, workgroups int, params []byte) error
}

// Stream runs what is enqueued on it in order.
type Stream interface {
	// Synchronize waits for all that is enqueued, and reports a fault in it.
	Synchronize() error
	Record(Event) error
	// Wait holds later work back until the event has happened.
	Wait(Event) error
	Close() error
}

// Event marks a point in a stream.
type Event interface {
	Synchronize() error
	Since(start Event) (time.Duration, error)
	Close() error
}
