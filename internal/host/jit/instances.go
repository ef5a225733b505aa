package jit

import (
	"encoding/binary"
	"fmt"
	"maps"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"tilec/internal/formula"
	"tilec/internal/host/bind"
	"tilec/ir/target"
)

// mostInstances bounds those that a source keeps. One that is dropped costs only its searches again.
const mostInstances = 256

// instances holds a source's instances by their parameters. Inferring those takes longer than a
// launch, so it also holds them by what the parameters can be inferred from.
type instances struct {
	source *Source

	mu               sync.Mutex
	byParams, byForm *simplelru.LRU[string, *Instance]
	constant         [][]bool // by argument and dimension: no size enters the extent, so it may give a parameter
}

func newInstances(s *Source) *instances {
	c := &instances{source: s}
	c.byForm, _ = simplelru.NewLRU[string, *Instance](4*mostInstances, nil)
	c.byParams, _ = simplelru.NewLRU(mostInstances, func(string, *Instance) { c.byForm.Purge() })
	for _, arg := range s.Kernel.Args {
		c.constant = append(c.constant, make([]bool, arg.Rank))
	}
	return c
}

// find returns the instance for some arguments, and whether it was made for them.
func (c *instances) find(t *target.Target, given bind.Given) (instance *Instance, isNew bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if instance, ok := c.byForm.Get(c.keyOf(t, given)); ok {
		return instance, false, nil
	}
	params := c.source.infer(given)
	key := fmt.Sprintf("%s %d %q", t.Name, t.SharedBytes, params)
	instance, known := c.byParams.Get(key)
	if !known {
		if instance, err = c.source.instantiate(t, params); err != nil {
			return nil, false, err
		}
		c.shareSearches(instance)
		c.byParams.Add(key, instance)
		c.markConstants(instance)
	}
	c.byForm.Add(c.keyOf(t, given), instance)
	return instance, !known, nil
}

// shareSearches joins a new instance to one whose parameters have the same values, though some came
// from defaults in one and from tensors in the other. So a launch finds what was planned without its outputs.
func (c *instances) shareSearches(added *Instance) {
	for _, other := range c.byParams.Values() {
		isSameTarget := other.target.Name == added.target.Name && other.target.SharedBytes == added.target.SharedBytes
		if isSameTarget && maps.Equal(other.Signature.Params, added.Signature.Params) {
			added.schedules, added.plans = other.schedules, other.plans
			return
		}
	}
}

func (c *instances) markConstants(instance *Instance) {
	for i, arg := range instance.Signature.Arguments {
		for dim, extent := range arg.Shape[:min(len(arg.Shape), len(c.constant[i]))] {
			if extent.Op == formula.Number && !c.constant[i][dim] {
				c.constant[i][dim] = true
				c.byForm.Purge()
			}
		}
	}
}

func (c *instances) keyOf(t *target.Target, given bind.Given) string {
	form := append(make([]byte, 0, 128), t.Name...)
	form = binary.AppendUvarint(append(form, ' '), uint64(t.SharedBytes))
	for i, arg := range c.source.Kernel.Args {
		form = append(form, formOf(arg, given)...)
		tensor, isTensor := given.Tensors[arg.Name]
		tensor = tensor.ForRank(arg.Rank)
		if !isTensor || arg.Rank > 0 && len(tensor.Shape) != arg.Rank {
			form = append(form, '-')
			continue
		}
		form = append(form, 't', byte(tensor.Type))
		for dim, isConstant := range c.constant[i] {
			if isConstant {
				form = binary.AppendUvarint(form, uint64(tensor.Shape[dim]))
			}
		}
		if tensor.Type.IsInt() { // words of 4-bit elements lengthen one dimension
			form = append(form, byte(bind.NibbleDimension(tensor.View)))
		}
	}
	return string(form)
}
