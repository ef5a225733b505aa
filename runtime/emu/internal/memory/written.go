package memory

// MarkWritten records that some bytes of the block now have a defined value.
func (b *Block) MarkWritten(address uint64, bytes int) {
	if b.whole.Load() {
		return
	}
	if bytes == len(b.Data) {
		b.whole.Store(true)
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for at, end := int(address-b.Base), int(address-b.Base)+bytes; at < end; {
		n := min(8-at%8, end-at)
		b.written[at/8] |= byte(1<<n-1) << (at % 8)
		at += n
	}
}

// AllWritten says whether the block is known to have no undefined byte.
func (b *Block) AllWritten() bool { return b.whole.Load() }

// Unwritten returns a bit for each of up to 16 bytes, set if nothing has written it.
func (b *Block) Unwritten(address uint64, bytes int) uint16 {
	if b.whole.Load() || bytes == 0 {
		return 0
	}
	b.mu.RLock()
	defer b.mu.RUnlock()
	at, bits := int(address-b.Base), uint32(0)
	for i, marks := range b.written[at/8 : (at+bytes+7)/8] {
		bits |= uint32(marks) << (8 * i)
	}
	return uint16(^bits >> (at % 8) & (1<<bytes - 1))
}

// Defined returns a block that belongs to no space and holds data, all of it written.
func Defined(data []byte) *Block {
	block := &Block{Base: NewAddress(len(data)), Data: data}
	block.whole.Store(true)
	return block
}
