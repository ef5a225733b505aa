package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"tilec"
	"tilec/checkpoint"
)

// model is a checkpoint on a device.
type model struct {
	config
	device                     *tilec.Device
	embedding, finalNorm, head operation
	layers                     []layer
	kernels                    sync.Map // by name and parameters, so that all layers share one compilation
}

type layer struct {
	attentionNorm, qkv, turn, out operation
	mlpNorm                       operation
	gateUp, down                  operation // of a dense layer
	router, experts               operation // of any other
}

// operation is a stdlib kernel with its weights.
type operation struct {
	kernel  *tilec.Kernel
	weights tilec.Args
	order   *tilec.Tensor // in which it takes the columns of x, or nil
}

type settings = map[string]string

func (m *model) operation(kernel string, set settings, weights tilec.Args) operation {
	key := fmt.Sprint(kernel, set)
	loaded, isLoaded := m.kernels.Load(key)
	if !isLoaded {
		loaded, _ = m.kernels.LoadOrStore(key, must(tilec.Load(kernel, tilec.Options{Set: set})))
	}
	return operation{kernel: loaded.(*tilec.Kernel), weights: weights}
}

func loadModel(device *tilec.Device, folder string) (m *model, err error) {
	stored, err := checkpoint.Open(folder)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stored.Close()) }()
	m = &model{device: device}
	if m.config, err = parseConfig(stored.Config()); err != nil {
		return nil, fmt.Errorf("config.json in %s: %w", folder, err)
	}
	var loading errgroup.Group
	loading.SetLimit(min(runtime.NumCPU(), 8))
	loading.Go(func() error { return (&loader{model: m, stored: stored}).loadEnds() })
	m.layers = make([]layer, m.Layers)
	for i := range m.layers {
		l := &loader{model: m, stored: stored, prefix: fmt.Sprintf("model.layers.%d.", i)}
		loading.Go(func() error { return l.loadLayer(&m.layers[i]) })
	}
	return m, loading.Wait()
}

// loader reads the tensors whose names have a prefix. After its first error it does nothing.
type loader struct {
	*model
	stored *checkpoint.Checkpoint
	prefix string
	err    error
}

func (l *loader) loadEnds() error {
	table := l.tensor("model.embed_tokens")
	l.embedding, l.finalNorm = l.operation("gather", nil, tilec.Args{"table": table}), l.norm("model.norm")
	if l.head = l.operation("linear", nil, tilec.Args{"w": table}); !l.IsTied || l.hasLayer("lm_head") {
		l.head = l.linear(nil, "lm_head")
	}
	return l.err
}

func (l *loader) loadLayer(to *layer) error {
	to.attentionNorm, to.mlpNorm = l.norm("input_layernorm"), l.norm("post_attention_layernorm")
	to.qkv, to.out = l.linear(nil, "self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"), l.linear(nil, "self_attn.o_proj")
	if to.turn = l.operation("rope_append", nil, nil); l.hasLayer("self_attn.q_norm") {
		to.turn.weights = tilec.Args{"q_gain": l.tensor("self_attn.q_norm"), "k_gain": l.tensor("self_attn.k_norm"), "eps": l.Epsilon}
	}
	if !l.hasLayer("mlp.gate") {
		to.gateUp, to.down = l.linear(settings{"GATED": "1"}, "mlp.gate_proj", "mlp.up_proj"), l.linear(nil, "mlp.down_proj")
	} else if router := l.tensor("mlp.gate"); l.err == nil {
		to.router = l.operation("gemm", settings{"TC": "f32"}, tilec.Args{"b": router})
		experts, err := l.stored.Experts(l.elementType(), l.prefix+"mlp.experts", router.Shape()[0], "gate_proj", "up_proj", "down_proj")
		to.experts = l.place(experts, settings{"TOP": strconv.Itoa(l.Chosen)}, err)
	}
	return l.err
}

func (l *loader) hasLayer(name string) bool {
	return l.stored.Has(l.prefix+name+".weight") || l.stored.Has(l.prefix+name+".qweight") || l.stored.Has(l.prefix+name+".weight_packed")
}

func (l *loader) tensor(name string) (tensor *tilec.Tensor) {
	array, err := l.stored.Read(l.prefix + name + ".weight")
	if l.err = cmp.Or(l.err, err); l.err == nil {
		tensor, l.err = array.As(l.elementType()).To(l.device)
	}
	return tensor
}

func (l *loader) norm(name string) operation {
	return l.operation("add_rmsnorm", nil, tilec.Args{"gain": l.tensor(name), "eps": l.Epsilon})
}

// linear reads layers that share their input, as one.
func (l *loader) linear(set settings, names ...string) operation {
	for i := range names {
		names[i] = l.prefix + names[i]
	}
	joined, err := l.stored.Layer(l.elementType(), names...)
	return l.place(joined, set, err)
}

func (l *loader) place(stored *checkpoint.Layer, set settings, err error) (op operation) {
	if l.err = cmp.Or(l.err, err); l.err != nil {
		return op
	}
	maps.Copy(stored.Set, set)
	op = l.operation(stored.Kernel, stored.Set, nil)
	if op.weights, l.err = stored.To(l.device); l.err == nil && stored.Order != nil {
		op.order, l.err = stored.Order.To(l.device)
	}
	return op
}
