package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"tilec"
)

// The inputs of a step. The first three have an element for each token, and the others for each sequence.
const (
	tokenInput = iota
	positionInput
	slotInput
	lengthInput
	startInput // with the end of the last
	lastInput
	inputCount
)

// step is the whole model for some number of tokens, as one graph.
type step struct {
	*batch
	isPrompt             bool
	graph                *tilec.Graph
	inputs, logits, next *tilec.Tensor

	// While it is recorded:
	ctx     context.Context
	input   [inputCount]*tilec.Tensor
	buffers map[string]*tilec.Tensor // which all layers share
	err     error                    // after which nothing is launched
}

// record replaces the batch's step by one for inputs of these sizes.
func (b *batch) record(ctx context.Context, inputs [inputCount][]int32, isPrompt bool) (err error) {
	s := &step{batch: b, isPrompt: isPrompt, ctx: ctx, buffers: map[string]*tilec.Tensor{}}
	s.inputs, s.err = tilec.FromSlice(b.device, slices.Concat(inputs[:]...), len(slices.Concat(inputs[:]...)))
	for i, values := range inputs {
		s.input[i] = s.view(s.inputs, len(slices.Concat(inputs[:i]...)), nil, len(values))
	}
	if s.err != nil {
		return s.err
	}
	s.graph, err = b.stream.Capture(s.forward)
	if old := b.step; old != nil {
		err = errors.Join(err, old.graph.Close(), old.inputs.Free())
		for _, buffer := range old.buffers {
			err = errors.Join(err, buffer.Free())
		}
	}
	b.step = s
	return err
}

// forward launches every kernel. Each sublayer's output joins the residual stream in the norm that follows it.
func (s *step) forward() error {
	residual := s.run("residual", s.embedding, tilec.Args{"index": s.input[tokenInput]})
	var delta *tilec.Tensor
	norm := func(op operation) *tilec.Tensor {
		if delta == nil {
			return s.run("normed", s.operation("rmsnorm", nil, op.weights), tilec.Args{"x": residual})
		}
		return s.run("normed", op, tilec.Args{"x": delta, "residual": residual})
	}
	for i, l := range s.layers {
		delta = s.linear("delta", l.out, s.attend(l, s.caches[i], s.linear("qkv", l.qkv, norm(l.attentionNorm))))
		if x := norm(l.mlpNorm); l.experts.kernel != nil {
			delta = s.run("delta", l.experts, tilec.Args{"x": x, "logits": s.run("routes", l.router, tilec.Args{"a": x})})
		} else {
			delta = s.linear("delta", l.down, s.linear("inner", l.gateUp, x))
		}
	}
	last := norm(s.finalNorm)
	if s.isPrompt {
		last = s.run("last", s.operation("gather", nil, nil), tilec.Args{"table": last, "index": s.input[lastInput]})
	}
	s.logits = s.linear("logits", s.head, last)
	s.next = s.run("next", s.operation("argmax", nil, nil), tilec.Args{"x": s.logits})
	return s.err
}

// attend turns the new queries and keys, and stores keys and values in the cache. Only a prompt has no need to read that.
func (s *step) attend(l layer, cache tilec.Args, qkv *tilec.Tensor) *tilec.Tensor {
	width, tokens := s.HeadWidth, s.input[tokenInput].Shape()[0]
	heads := func(of *tilec.Tensor, all, first, count int) *tilec.Tensor {
		return s.view(of, first*width, []int{all * width, width, 1}, tokens, count, width)
	}
	turnedHeads, allHeads, scale := s.Heads+s.KeyHeads, s.Heads+2*s.KeyHeads, 1/math.Sqrt(float64(width))
	turned := s.run("turned", l.turn, cache, tilec.Args{
		"x": heads(qkv, allHeads, 0, allHeads), "position": s.input[positionInput], "slot": s.input[slotInput], "cos": s.cos, "sin": s.sin,
	})
	var mixed *tilec.Tensor
	if q := heads(turned, turnedHeads, 0, s.Heads); s.isPrompt {
		mixed = s.run("mixed", s.operation("attention", settings{"CAUSAL": "1"}, nil), tilec.Args{
			"q": q, "k": heads(turned, turnedHeads, s.Heads, s.KeyHeads), "v": heads(qkv, allHeads, turnedHeads, s.KeyHeads),
			"q_start": s.input[startInput], "k_start": s.input[startInput], "scale": scale, "window": 0,
		})
	} else {
		mixed = s.run("mixed", s.operation("paged_attention", nil, nil), cache, tilec.Args{
			"q": q, "table": s.table, "length": s.input[lengthInput], "scale": scale,
		})
	}
	return s.view(mixed, 0, nil, tokens, s.Heads*width)
}

// linear first sorts the columns of x if the weights' are sorted, by gathering the rows of its transpose.
func (s *step) linear(name string, op operation, x *tilec.Tensor) *tilec.Tensor {
	if op.order != nil && s.err == nil {
		rows, columns := x.Shape()[0], x.Shape()[1]
		transposed := func(t *tilec.Tensor) *tilec.Tensor { return s.view(t, 0, []int{1, columns}, columns, rows) }
		sorted := s.buffer(fmt.Sprint("sorted", rows, columns), x.Type(), x.Shape())
		s.run("", s.operation("gather", nil, nil), tilec.Args{"table": transposed(x), "index": op.order, "y": transposed(sorted)})
		x = sorted
	}
	return s.run(name, op, tilec.Args{"x": x})
}

// run launches an operation, and returns its first output. The outputs that are not given go to buffers of that name.
func (s *step) run(name string, op operation, given ...tilec.Args) (first *tilec.Tensor) {
	if s.err != nil {
		return nil
	}
	args := tilec.Args{}
	for _, some := range append(given, op.weights) {
		maps.Copy(args, some)
	}
	var all []tilec.Argument
	all, s.err = op.kernel.Arguments(s.device, args)
	for _, a := range all {
		if a.Written && args[a.Name] == nil {
			output := s.buffer(fmt.Sprint(name, a.Name, a.Shape), a.Type, a.Shape)
			args[a.Name], first = output, cmp.Or(first, output)
		}
	}
	if s.err == nil {
		s.err = op.kernel.Launch(s.ctx, s.stream, args)
	}
	return first
}

func (s *step) buffer(name string, t tilec.Type, shape []int) *tilec.Tensor {
	if s.buffers[name] == nil && s.err == nil {
		s.buffers[name], s.err = s.device.NewTensor(t, shape...)
	}
	return s.buffers[name]
}

// view is dense without strides.
func (s *step) view(of *tilec.Tensor, offset int, strides []int, shape ...int) (view *tilec.Tensor) {
	if s.err == nil {
		view, s.err = of.View(offset, shape, strides)
	}
	return view
}
