package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"tilec"
)

const pageTokens = 16

// batch is some sequences that advance together, and their paged cache.
type batch struct {
	*model
	lengths  []int32
	pages    [][]int32 // of each sequence
	table    *tilec.Tensor
	caches   []tilec.Args // of each layer
	cos, sin *tilec.Tensor
	stream   *tilec.Stream
	step     *step // the last, which serves again for as many tokens
}

// newBatch makes room for some prompts, and so many more tokens of each. A server would hand pages out as they are needed.
func newBatch(m *model, prompts [][]int32, more int) (*batch, error) {
	b := &batch{model: m, lengths: make([]int32, len(prompts))}
	count, width := 0, 0
	for _, prompt := range prompts {
		own := make([]int32, (len(prompt)+more+pageTokens-1)/pageTokens)
		for i := range own {
			own[i], count = int32(count), count+1
		}
		b.pages, width = append(b.pages, own), max(width, len(own))
	}
	table := make([]int32, len(prompts)*width)
	for i, own := range b.pages {
		copy(table[i*width:], own)
	}
	var errs []error
	keep := func(tensor *tilec.Tensor, err error) *tilec.Tensor {
		errs = append(errs, err)
		return tensor
	}
	angles := func(of func(float64) float64) *tilec.Tensor {
		pairs := m.HeadWidth / 2
		values := make([]float32, width*pageTokens*pairs)
		for i := range values {
			values[i] = float32(of(float64(i/pairs) * m.frequency(i%pairs)))
		}
		return keep(m.device.FromFloats(tilec.F32, values, width*pageTokens, pairs))
	}
	b.table, b.cos, b.sin = keep(tilec.FromSlice(m.device, table, len(prompts), width)), angles(math.Cos), angles(math.Sin)
	for range m.layers {
		shape := []int{count, pageTokens, m.KeyHeads, m.HeadWidth}
		b.caches = append(b.caches, tilec.Args{
			"k_cache": keep(m.device.NewTensor(m.elementType(), shape...)), "v_cache": keep(m.device.NewTensor(m.elementType(), shape...)),
		})
	}
	var err error
	b.stream, err = m.device.NewStream()
	return b, errors.Join(append(errs, err)...)
}

// advance takes each sequence's whole prompt the first time, and then one token of each. It returns the likeliest next ones.
func (b *batch) advance(ctx context.Context, tokens [][]int32) ([]int32, error) {
	isPrompt, starts := b.lengths[0] == 0, []int32{0}
	var positions, slots, lasts []int32
	for i, own := range tokens {
		for _, token := range own {
			if token < 0 || int(token) >= b.Vocabulary {
				return nil, fmt.Errorf("token %d is not among the model's %d", token, b.Vocabulary)
			}
			position := b.lengths[i]
			positions, slots = append(positions, position), append(slots, b.pages[i][position/pageTokens]*pageTokens+position%pageTokens)
			b.lengths[i]++
		}
		starts, lasts = append(starts, int32(len(slots))), append(lasts, int32(len(slots)-1))
	}
	inputs := [inputCount][]int32{slices.Concat(tokens...), positions, slots, b.lengths, starts, lasts}
	if b.step == nil || b.step.isPrompt != isPrompt {
		if err := b.record(ctx, inputs, isPrompt); err != nil {
			return nil, err
		}
	}
	// All that changes from step to step goes to the device in one copy.
	data, err := binary.Append(nil, binary.LittleEndian, slices.Concat(inputs[:]...))
	if err := errors.Join(err, b.step.inputs.SetBytes(data), b.step.graph.Launch(ctx, b.stream), b.stream.Synchronize()); err != nil {
		return nil, err
	}
	return tilec.ToSlice[int32](b.step.next)
}
