// Package memory is an emulated device's address space: allocations that are exact to
// the byte, with nothing mapped between them.
package memory

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
)

const (
	lowest = 1 << 40
	span   = 1<<47 - lowest
	gap    = 1 << 24
	// Larger allocations come straight from the system, and start as zeros.
	largestOnHeap = 1 << 20
)

// Garbage is what undefined memory and registers hold: a NaN as f32, and with a NaN or
// an infinity in it for every narrower float.
const Garbage = 0x7fc5ff80

// cursor is shared by all spaces, so that one device's pointer is invalid on another.
var cursor atomic.Uint64

// Block is one allocation.
type Block struct {
	Base uint64
	Data []byte

	pages   []byte // from reserve
	written []byte // a bit for each byte, if they are tracked
	mu      sync.RWMutex
	whole   atomic.Bool // every byte has been written
}

// Space holds the allocations of one device.
type Space struct {
	capacity int64
	track    bool

	inUse  sync.RWMutex // held for reading while Data is in use, so that Free waits
	mu     sync.Mutex
	blocks Map // replaced, never changed
	used   int64
	closed bool
}

// Map is the allocations at one moment, in order of address.
type Map []*Block

// ErrClosed is the answer of a space that has been closed.
var ErrClosed = errors.New("the device is closed")

// NewSpace returns an empty space. If track is set it remembers which bytes were written.
func NewSpace(capacity int64, track bool) *Space { return &Space{capacity: capacity, track: track} }

// NewAddress returns a multiple of 256 with room for some bytes after it. An address
// comes up again only when the whole range has been gone through.
func NewAddress(bytes int) uint64 {
	size := uint64(bytes+255)&^255 + gap
	for {
		if at := (cursor.Add(size) - size) % span; at+size <= span {
			return lowest + at
		}
	}
}

// Fill writes Garbage over data.
func Fill(data []byte) {
	n := copy(data, []byte{Garbage & 0xff, Garbage >> 8 & 0xff, Garbage >> 16 & 0xff, Garbage >> 24})
	for n < len(data) {
		n += copy(data[n:], data[:n])
	}
}

// Alloc adds a block of undefined contents.
func (s *Space) Alloc(bytes int64) (*Block, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.closed:
		return nil, ErrClosed
	case bytes < 0:
		return nil, fmt.Errorf("cannot allocate %d bytes", bytes)
	case bytes > s.capacity-s.used:
		return nil, fmt.Errorf("out of memory: %d bytes asked for, %d free", bytes, s.capacity-s.used)
	}
	block, err := newBlock(int(bytes), s.track)
	if err != nil {
		return nil, fmt.Errorf("out of memory: the host refuses %d bytes: %w", bytes, err)
	}
	for {
		block.Base = NewAddress(int(bytes))
		i := s.blocks.after(block.Base + uint64(bytes) + gap/2)
		if i == 0 || s.blocks[i-1].End()+gap/2 < block.Base {
			s.blocks = slices.Concat(s.blocks[:i], Map{block}, s.blocks[i:])
			s.used += bytes
			return block, nil
		}
	}
}

func newBlock(bytes int, track bool) (*Block, error) {
	block, total := &Block{}, bytes
	if track {
		total += (bytes + 7) / 8
	}
	var all []byte
	if bytes <= largestOnHeap {
		all = make([]byte, total)
		Fill(all[:bytes])
	} else {
		var err error
		if all, err = reserve(total); err != nil {
			return nil, err
		}
		block.pages = all
	}
	block.Data, block.written = all[:bytes:bytes], all[bytes:]
	block.whole.Store(!track)
	return block, nil
}

// Free removes the block that starts at an address, once nothing is using the space.
func (s *Space) Free(base uint64) error {
	s.mu.Lock()
	i := s.blocks.after(base) - 1
	if i < 0 || s.blocks[i].Base != base {
		s.mu.Unlock()
		return fmt.Errorf("cannot free %#x: no allocation of this device starts there", base)
	}
	block := s.blocks[i]
	s.blocks = slices.Concat(s.blocks[:i], s.blocks[i+1:])
	s.used -= int64(len(block.Data))
	s.mu.Unlock()
	return s.discard(block)
}

// Close frees every block.
func (s *Space) Close() error {
	s.mu.Lock()
	blocks := s.blocks
	s.blocks, s.closed = nil, true
	s.mu.Unlock()
	return s.discard(blocks...)
}

func (s *Space) discard(blocks ...*Block) (err error) {
	for _, block := range blocks {
		if block.pages != nil {
			s.inUse.Lock()
			err = errors.Join(err, release(block.pages))
			s.inUse.Unlock()
		}
	}
	return err
}

// Use calls f with the present allocations, whose bytes stay valid until it returns.
func (s *Space) Use(f func(Map) error) error {
	s.inUse.RLock()
	defer s.inUse.RUnlock()
	s.mu.Lock()
	blocks, closed := s.blocks, s.closed
	s.mu.Unlock()
	if closed {
		return ErrClosed
	}
	return f(blocks)
}

// End is the address after the block's last byte.
func (b *Block) End() uint64 { return b.Base + uint64(len(b.Data)) }

// after returns the index of the first block that starts above an address.
func (m Map) after(address uint64) int {
	i, found := slices.BinarySearchFunc(m, address, func(b *Block, a uint64) int { return cmp.Compare(b.Base, a) })
	if found {
		i++
	}
	return i
}

// Find returns the block that holds all of some bytes, or says where they lie instead.
func (m Map) Find(address uint64, bytes int) (*Block, error) {
	i := m.after(address)
	near := ""
	if i > 0 && address <= m[i-1].End()+gap/2 {
		b := m[i-1]
		if address+uint64(bytes) <= b.End() {
			return b, nil
		}
		near = fmt.Sprintf(": offset %d in the allocation of %d bytes at %#x", address-b.Base, len(b.Data), b.Base)
	} else if i < len(m) && m[i].Base-address < gap/2 {
		near = fmt.Sprintf(": %d bytes before the allocation of %d bytes at %#x", m[i].Base-address, len(m[i].Data), m[i].Base)
	}
	return nil, fmt.Errorf("%d bytes at %#x are outside every allocation%s", bytes, address, near)
}
