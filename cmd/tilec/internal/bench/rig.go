package bench

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"tilec"
)

const (
	// rotationBytes is the least that a pass over the sets touches, so that L2 is no help.
	rotationBytes = 256 << 20
	mostSets      = 1024
)

// rig is a problem on a device: sets of buffers, which successive calls use in turn.
type rig struct {
	*problem
	device     *tilec.Device
	setCount   int
	attempts   []*attempt
	blank      bool // the data do not matter, since nothing is launched
	candidates func() ([]tilec.Candidate, error)

	owned   []*tilec.Tensor
	sets    [][]tilec.Args // for each set, for each group
	output  *tilec.Tensor  // the first set's, if compare is set
	compare comparison
}

// attempt is one try, compiled and bound to each set.
type attempt struct {
	try   string
	exact bool
	calls []*tilec.Call
	err   error
}

func newRig(p *problem, device *tilec.Device, tries []string) *rig {
	r := &rig{problem: p, device: device, setCount: 1}
	if !device.Info().Emulated {
		r.setCount = max(2, min(mostSets, cdiv(rotationBytes, int(max(p.bytes, 1)))))
	}
	for _, try := range tries {
		r.attempts = append(r.attempts, &attempt{try: try})
	}
	return r
}

// prepare does all that comes before a launch. What fails is noted in the attempts.
func (r *rig) prepare(ctx context.Context, c *Command, note func(string)) {
	if r.setCount > 1 && int64(r.setCount)*r.bytes < rotationBytes {
		note(fmt.Sprintf("%d sets of data are too small to defeat the cache", r.setCount))
	}
	if err := r.upload(); err != nil {
		for _, a := range r.attempts {
			a.err = err
		}
		return
	}
	var work errgroup.Group
	work.SetLimit(runtime.NumCPU())
	r.candidates = sync.OnceValues(func() ([]tilec.Candidate, error) { return r.search(c, note) })
	if r.reference != nil {
		work.Go(func() error { r.compare = r.reference(); return nil })
	}
	for _, a := range r.attempts {
		work.Go(func() error { a.err = r.bind(ctx, c, a, note); return nil })
	}
	_ = work.Wait()
}

// upload allocates first, so that a problem too large for the device takes none of the host's memory.
func (r *rig) upload() error {
	sets := make([]map[*buffer]*tilec.Tensor, r.setCount)
	for i := range sets {
		sets[i] = map[*buffer]*tilec.Tensor{}
		for _, b := range r.buffers {
			tensor, err := r.device.NewTensor(b.typ, b.count)
			if err != nil {
				return err
			}
			r.owned, sets[i][b] = append(r.owned, tensor), tensor
		}
	}
	for i, b := range r.buffers {
		if b.values != nil && !r.blank {
			b.generate(uint64(i))
		}
		if b.data == nil {
			r.output = sets[0][b]
			continue
		}
		for _, set := range sets {
			if err := set[b].SetBytes(b.data); err != nil {
				return err
			}
		}
	}
	for _, set := range sets {
		groups, err := r.viewsOf(set)
		if err != nil {
			return err
		}
		r.sets = append(r.sets, groups)
	}
	return nil
}

func (r *rig) viewsOf(set map[*buffer]*tilec.Tensor) ([]tilec.Args, error) {
	groups := make([]tilec.Args, len(r.groups))
	for i, group := range r.groups {
		groups[i] = tilec.Args{}
		for name, argument := range group {
			v, isView := argument.(view)
			if !isView {
				groups[i][name] = argument
				continue
			}
			tensor, err := set[v.buffer].View(v.offset, v.shape, v.strides)
			if err == nil && slices.Contains(r.packed, name) {
				if tensor, err = tensor.Preshuffle(); err == nil {
					r.owned = append(r.owned, tensor)
				}
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			groups[i][name] = tensor
		}
	}
	return groups, nil
}

func (r *rig) bind(ctx context.Context, c *Command, a *attempt, warn func(string)) (err error) {
	// The other tries and problems of the batch should not share this one's fate.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	var kernel *tilec.Kernel
	if c.Search != nil {
		kernel, err = r.candidate(a.try)
	} else {
		kernel, a.exact, err = r.load(c, a.try, warn)
	}
	if err != nil {
		return err
	}
	for _, groups := range r.sets {
		call, err := kernel.Bind(ctx, r.device, groups...)
		if err != nil {
			return err
		}
		a.calls = append(a.calls, call)
	}
	return nil
}

func (r *rig) load(c *Command, try string, warn func(string)) (kernel *tilec.Kernel, exact bool, err error) {
	options, err := c.options(r.options, try)
	if err != nil {
		return nil, false, err
	}
	options.Warn = warn
	kernel, err = tilec.Load(r.kernel, options)
	return kernel, options.Set["accumulate"] != "fast" && options.Set["precision"] != "tf32", err
}

// poisonOutput fills the first set's output with NaN, or with 99 if it has none.
func (r *rig) poisonOutput() error {
	poison := byte(0xFF)
	if !r.output.Type().IsFloat() {
		poison = 99
	}
	return r.output.SetBytes(slices.Repeat([]byte{poison}, r.output.Shape()[0]*r.output.Type().Bits()/8))
}

func (r *rig) free() error {
	var errs []error
	for _, a := range r.attempts {
		for _, call := range a.calls {
			errs = append(errs, call.Close())
		}
	}
	for _, tensor := range r.owned {
		errs = append(errs, tensor.Free())
	}
	for _, b := range r.buffers {
		b.data = nil
	}
	return errors.Join(errs...)
}
