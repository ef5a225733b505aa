package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"

	"tilec"
	"tilec/bench/internal/timings"
)

const (
	// rotationBytes is what a pass over the sets touches, so that no cache is of help.
	rotationBytes = 256 << 20
	poolBytes     = 3 << 29
)

// pools holds one large tensor for each type and use, of which all cases take views.
type pools struct {
	device  *tilec.Device
	tensors sync.Map // by use: func() (*tilec.Tensor, error)
}

type use struct {
	typ            tilec.Type
	scale, written bool
}

// draw returns an element as tilec bench would make it up.
func (u use) draw(random *rand.Rand) float64 {
	switch {
	case u.typ == tilec.U8:
		return 8
	case u.scale:
		return 0.5 + random.Float64()
	case u.typ == tilec.I8:
		return math.Round(40 * random.NormFloat64())
	case u.typ == tilec.U4:
		return math.Round(3*random.NormFloat64() + 8)
	}
	return random.NormFloat64()
}

func (u use) elements() int {
	if u.scale {
		return poolBytes / u.typ.Bits()
	}
	return min(poolBytes*8/u.typ.Bits(), math.MaxInt32&^0xFFFFFF)
}

func (p *pools) fill(u use) (*tilec.Tensor, error) {
	const drawn = 1 << 20
	pool, err := p.device.NewTensor(u.typ, u.elements())
	if err != nil || u.written {
		return pool, err
	}
	var data []byte
	random, bits := rand.New(rand.NewPCG(1, 2)), u.typ.Bits()
	for len(data)*8 < drawn*bits {
		var word uint64
		for at := 0; at < 64; at += bits {
			word |= u.typ.Encode(u.draw(random)) << at
		}
		data = binary.LittleEndian.AppendUint64(data, word)
	}
	for at := 0; at < u.elements() && err == nil; at += drawn {
		var part *tilec.Tensor
		if part, err = pool.View(at, []int{drawn}, []int{1}); err == nil {
			err = part.SetBytes(data)
		}
	}
	return pool, err
}

// setsFor returns the sets of arguments that successive calls use in turn.
func (p *pools) setsFor(kernel *tilec.Kernel, c timings.Case) (sets []tilec.Args, err error) {
	const alignment = 1024
	arguments, err := kernel.Arguments(p.device, tilec.Args{"M": c.M, "N": c.N, "K": c.K})
	next := map[use]int{}
	for touched := 0; touched < rotationBytes && err == nil; {
		set := tilec.Args{}
		for _, a := range arguments {
			if a.Shape == nil {
				set[a.Name] = float32(1 / (40 * math.Sqrt(float64(c.K))))
				continue
			}
			u, count, strides := use{a.Type, len(a.Name) > 1, a.Written}, a.Shape[0], []int{1}
			if len(a.Shape) == 2 {
				if count, strides = count*a.Shape[1], []int{a.Shape[1], 1}; a.Layout == tilec.ColumnMajor {
					strides = []int{1, a.Shape[0]}
				}
			}
			fill, _ := p.tensors.LoadOrStore(u, sync.OnceValues(func() (*tilec.Tensor, error) { return p.fill(u) }))
			pool, err := fill.(func() (*tilec.Tensor, error))()
			if err == nil {
				set[a.Name], err = pool.View(next[u], a.Shape, strides)
			}
			if err != nil {
				return nil, fmt.Errorf("%v: %s: %w", c, a.Name, err)
			}
			next[u], touched = next[u]+(count+alignment-1)/alignment*alignment, touched+count*a.Type.Bits()/8
		}
		sets = append(sets, set)
	}
	return sets, err
}
