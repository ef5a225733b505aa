package tilec

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"tilec/internal/host/bind"
	"tilec/internal/host/launch"
)

// Run allocates the outputs that args lacks, launches on the default stream, waits, and
// returns all that was written.
func (k *Kernel) Run(ctx context.Context, d *Device, args Args) (map[string]*Tensor, error) {
	call, err := k.Bind(ctx, d, args)
	if err != nil {
		return nil, err
	}
	if err := call.run(ctx); err != nil {
		return nil, errors.Join(err, call.discard())
	}
	return call.Outputs(0), call.Close()
}

// Launch enqueues the kernel. Outputs must be given. Once it has seen these types, shapes,
// strides and integers it allocates nothing, wherever the tensors lie. New sizes cost
// microseconds, unless they need a new search or variant: see [Kernel.Precompile].
func (k *Kernel) Launch(ctx context.Context, on *Stream, args Args) error {
	if err := on.usable(); err != nil {
		return err
	}
	var room [256]byte
	key := k.appendForms(room[:0], args)
	if w := on.device.warm.find(k, key); w != nil && w.sameSizes(args) {
		if err := w.launch(ctx, on, args); !errors.Is(err, launch.ErrGuard) {
			return err
		}
	}
	w, err := k.warmUp(ctx, on.device, args)
	if err != nil {
		return err
	}
	on.device.warm.add(k, string(key), w)
	return w.launch(ctx, on, args)
}

// appendForms spells out all about the arguments that can decide the variant or fail a
// check, but for their addresses, their lifetimes and any sizes that are given outright.
func (k *Kernel) appendForms(key []byte, args Args) []byte {
	key = binary.AppendUvarint(key, uint64(len(args)))
	for _, name := range k.arguments {
		value := args[name]
		t, isTensor := value.(*Tensor)
		number, isNumber := bind.NumberOf(value)
		switch {
		case isTensor && t != nil:
			key = append(append(key, 't'), t.form...)
		case !isNumber:
			key = append(key, '-')
		case number.IsFloat:
			key = append(key, 'f')
		default:
			key = binary.AppendVarint(append(key, 'i'), number.Int)
		}
	}
	return key
}

// warmLaunch is a launch that has been checked and compiled for some arguments' forms.
type warmLaunch struct {
	work    work
	binding *bind.Binding
	sizes   []givenSize // the values that decide the form and are not in the key
}

type givenSize struct {
	name  string
	value bind.Number
}

func (k *Kernel) warmUp(ctx context.Context, d *Device, args Args) (*warmLaunch, error) {
	if k.options.Grouped {
		return nil, fmt.Errorf("%s is grouped: Bind its groups, and launch the call", k.name)
	}
	r, err := k.choose(d, []Args{args}, true)
	if err != nil {
		return nil, err
	}
	defer r.forget()
	w := &warmLaunch{work: work{groups: r.groups}, binding: r.groups[0]}
	for name := range w.binding.Sizes {
		if number, ok := bind.NumberOf(args[name]); ok {
			w.sizes = append(w.sizes, givenSize{name, number})
		}
	}
	if r.choice == nil {
		w.work.interpreted = r.instance.Kernel
		return w, nil
	}
	if launch.LoanOf(ctx) != nil && d.code.find(r.choice.Key) == nil {
		return nil, launch.ErrNotReady
	}
	executable, err := r.load(ctx)
	if err != nil {
		return nil, err
	}
	w.work.ready = executable.Single(r.known.Groups[0], 0)
	return w, nil
}

func (w *warmLaunch) sameSizes(args Args) bool {
	for _, size := range w.sizes {
		if number, ok := bind.NumberOf(args[size.name]); !ok || number != size.value {
			return false
		}
	}
	return true
}

func (w *warmLaunch) launch(ctx context.Context, on *Stream, args Args) error {
	const usualArguments = 16
	words, memories := make([]int64, 0, usualArguments), make([]*memory, 0, usualArguments)
	for i := range w.binding.Signature.Arguments {
		arg := &w.binding.Signature.Arguments[i]
		if arg.IsScalar() {
			number, _ := bind.NumberOf(args[arg.Name])
			word, _ := number.Word(arg.Type) // an integer is the one that was checked, and any number makes a float
			words = append(words, word)
			continue
		}
		t := args[arg.Name].(*Tensor)
		if err := t.usableAs(arg.Name, on.device); err != nil {
			return err
		}
		words, memories = append(words, int64(t.address)), append(memories, t.memory)
	}
	if err := w.binding.CheckOverlapAt(words); err != nil {
		return err
	}
	return on.enqueue(ctx, w.work, words, memories)
}

// warmCache holds a device's warm launches.
type warmCache struct {
	mu       sync.RWMutex
	launches map[*Kernel]map[string]*warmLaunch
	count    int
}

func (c *warmCache) find(k *Kernel, key []byte) *warmLaunch {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.launches[k][string(key)]
}

func (c *warmCache) add(k *Kernel, key string, w *warmLaunch) {
	// Warming up again costs neither a search nor a compilation, so a full cache simply starts afresh.
	const capacity = 1 << 14
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.count++; c.launches == nil || c.count > capacity {
		c.launches, c.count = map[*Kernel]map[string]*warmLaunch{}, 1
	}
	if c.launches[k] == nil {
		c.launches[k] = map[string]*warmLaunch{}
	}
	c.launches[k][key] = w
}
