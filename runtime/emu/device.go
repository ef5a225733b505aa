package emu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"tilec/internal/prediction"
	"tilec/runtime"
	"tilec/runtime/emu/internal/machine"
	"tilec/runtime/emu/internal/memory"
)

type device struct {
	arch    *machine.Arch
	options Options
	memory  *memory.Space
	main    stream

	mu        sync.Mutex
	banks     []BankCount
	bankIndex map[BankCount]int // by the count with its numbers left zero
}

func (d *device) Info() runtime.Info {
	return runtime.Info{
		Name: "emu:" + d.arch.Name, Model: "emulated " + d.arch.Name, Target: d.arch.Name,
		Units: cmp.Or(d.options.Units, d.arch.Units), Memory: d.arch.Memory, Emulated: true,
	}
}

func (d *device) Alloc(bytes int64) (runtime.Pointer, error) {
	block, err := d.memory.Alloc(bytes)
	if err != nil {
		return 0, err
	}
	return runtime.Pointer(block.Base), nil
}

func (d *device) Free(p runtime.Pointer) error { return d.memory.Free(uint64(p)) }

func (d *device) Write(to runtime.Pointer, from []byte) error {
	return d.copy("write", uint64(to), len(from), func(block *memory.Block, data []byte) {
		block.MarkWritten(uint64(to), copy(data, from))
	})
}

func (d *device) Read(to []byte, from runtime.Pointer) error {
	return d.copy("read", uint64(from), len(to), func(_ *memory.Block, data []byte) { copy(to, data) })
}

func (d *device) copy(verb string, address uint64, bytes int, do func(*memory.Block, []byte)) error {
	if err := d.main.Synchronize(); err != nil || bytes == 0 {
		return err
	}
	return d.memory.Use(func(blocks memory.Map) error {
		block, err := blocks.Find(address, bytes)
		if err != nil {
			return fmt.Errorf("cannot %s: %w", verb, err)
		}
		do(block, block.Data[address-block.Base:])
		return nil
	})
}

func (d *device) Load(object []byte) (runtime.Module, error) {
	loaded, err := machine.Load(d.arch, object, d.options.Disassemble)
	if err != nil {
		return nil, err
	}
	return &module{device: d, object: loaded}, nil
}

func (d *device) DefaultStream() runtime.Stream { return &d.main }

func (d *device) NewStream() (runtime.Stream, error) { return &stream{device: d}, nil }

func (d *device) NewEvent() (runtime.Event, error) { return &event{}, nil }

func (d *device) Close() error { return d.memory.Close() }

type module struct {
	device *device
	object *machine.Object
	closed atomic.Bool
}

var errModuleClosed = errors.New("the module is closed")

func (m *module) Function(entry runtime.Entry) (runtime.Function, error) {
	if m.closed.Load() {
		return nil, errModuleClosed
	}
	kernel, err := m.object.Kernel(entry.Symbol, entry.Threads, entry.SharedBytes)
	if err != nil {
		return nil, err
	}
	return &function{m, kernel}, nil
}

func (m *module) Close() error {
	m.closed.Store(true)
	return nil
}

type function struct {
	module *module
	kernel *machine.Kernel
}

func (f *function) Launch(ctx context.Context, on runtime.Stream, workgroups int, params []byte) error {
	return f.launch(ctx, on, [3]int{workgroups, 1, 1}, params)
}

func (f *function) launch(ctx context.Context, on runtime.Stream, grid [3]int, params []byte) error {
	d := f.module.device
	s, ok := on.(*stream)
	switch {
	case !ok || s.device != d:
		return errors.New("the stream belongs to another device")
	case f.module.closed.Load():
		return errModuleClosed
	case grid[0] < 0:
		return fmt.Errorf("cannot launch %d workgroups", grid[0])
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	tensors, _ := ctx.Value(tensorsKey{}).([]Tensor)
	return s.inTurn(func() error {
		return d.memory.Use(func(blocks memory.Map) error {
			launch := machine.Launch{
				Grid: grid, Params: params, Memory: blocks, Tensors: tensors,
				Seed: d.options.Seed, Budget: d.options.Budget, Check: d.options.Check,
			}
			if take := prediction.Asked(ctx); take != nil {
				return f.predict(ctx, launch, take)
			}
			report, err := f.kernel.Run(ctx, launch)
			d.addBanks(report.Banks)
			if len(report.Findings) > 0 {
				return errors.Join(err, &CheckError{report.Findings})
			}
			return err
		})
	})
}
