package machine

import (
	"cmp"
	"fmt"
	"slices"

	"tilec/runtime/emu/internal/memory"
)

// Tensor says which bytes of an allocation a launch may use.
type Tensor struct {
	Name           string
	Address        uint64
	ElementBits    int
	Shape, Strides []int64 // strides count elements
	Writable       bool
}

// extent is a tensor as nested dimensions, outermost first, of runs without gaps. It counts bits.
type extent struct {
	*Tensor
	dimensions []dimension
	run, span  int64
}

type dimension struct{ size, stride int64 }

// extents sorts tensors by the allocation that they start in.
func extents(tensors []Tensor, blocks memory.Map) map[*memory.Block][]*extent {
	all := map[*memory.Block][]*extent{}
	for i := range tensors {
		t := &tensors[i]
		if block, err := blocks.Find(t.Address, 0); err == nil {
			all[block] = append(all[block], newExtent(t))
		}
	}
	return all
}

func newExtent(t *Tensor) *extent {
	if slices.Contains(t.Shape, 0) {
		return &extent{Tensor: t}
	}
	var dimensions []dimension
	for i, size := range t.Shape[:min(len(t.Shape), len(t.Strides))] {
		if size > 1 && t.Strides[i] > 0 {
			dimensions = append(dimensions, dimension{size, t.Strides[i] * int64(t.ElementBits)})
		}
	}
	slices.SortFunc(dimensions, func(a, b dimension) int { return cmp.Compare(a.stride, b.stride) })
	e := &extent{Tensor: t, run: int64(t.ElementBits), span: int64(t.ElementBits)}
	for _, d := range dimensions {
		// Dimensions that interleave are taken to cover all between them.
		gapless := d.stride <= e.run || d.stride < e.span
		if e.span += (d.size - 1) * d.stride; gapless {
			e.dimensions, e.run = nil, e.span
		} else {
			e.dimensions = slices.Insert(e.dimensions, 0, d)
		}
	}
	return e
}

// ahead returns how many bits from one on belong to the tensor without a gap.
func (e *extent) ahead(bit int64) int64 {
	if bit < 0 || bit >= e.span {
		return 0
	}
	for _, d := range e.dimensions {
		if bit/d.stride >= d.size {
			return 0
		}
		bit %= d.stride
	}
	return max(0, e.run-bit)
}

// outside returns a bit for each byte that is in none of its allocation's tensors. An
// allocation without tensors, such as a workspace, is free to use.
func (a *audit) outside(block *memory.Block, address uint64, size int, write bool) uint16 {
	if len(a.tensorsIn(block)) == 0 {
		return 0
	}
	outside := uint16(ones(size))
	for _, e := range a.inBlock {
		bit := 8 * int64(address-e.Address)
		if write && !e.Writable || bit >= e.span || bit+int64(8*size) <= 0 {
			continue
		}
		if e.ahead(bit) >= int64(8*size) {
			return 0
		}
		for b := range int64(size) {
			if e.ahead(bit+8*b) > 0 || e.ahead(bit+8*b+4) > 0 {
				outside &^= 1 << b
			}
		}
	}
	return outside
}

// inOneRun says whether all of some bytes may be read, if that is plain to see.
func (a *audit) inOneRun(block *memory.Block, address uint64, size int) bool {
	tensors := a.tensorsIn(block)
	return len(tensors) == 0 || slices.ContainsFunc(tensors, func(e *extent) bool { return e.ahead(8*int64(address-e.Address)) >= 8*int64(size) })
}

func (a *audit) tensorsIn(block *memory.Block) []*extent {
	if block != a.lastBlock {
		a.lastBlock, a.inBlock = block, a.ledger.tensors[block]
	}
	return a.inBlock
}

// describe gives an address by the nearest tensor that starts before it in lastBlock.
func (a *audit) describe(address uint64) string {
	var nearest *extent
	for _, e := range a.inBlock {
		if nearest == nil || address-e.Address < address-nearest.Address {
			nearest = e
		}
	}
	if nearest == nil {
		return fmt.Sprintf("%#x", address)
	}
	return fmt.Sprintf("%#x, %d bytes from the start of %s", address, int64(address-nearest.Address), nearest.Name)
}
