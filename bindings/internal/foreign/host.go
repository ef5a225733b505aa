package foreign

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tilec"
	"tilec/internal/strided"
	"tilec/ir/elem"
)

// HostMemory returns the bytes at an argument's address.
type HostMemory func(arg, bytes int) []byte

// RunOnHost runs a call whose tensors lie in host memory. They keep their strides on the
// device, so the variant is the one that a launch would take.
func (c Call) RunOnHost(memory HostMemory) error {
	run, err := c.upload(memory)
	if err != nil {
		return err
	}
	_, err = run.execute(context.Background())()
	return err
}

// StartOnHost is RunOnHost as a job. It reads host memory before it returns, and only Wait writes it.
func (c Call) StartOnHost(memory HostMemory) (*Job, error) {
	run, err := c.upload(memory)
	if err != nil {
		return nil, err
	}
	return startJob(run.execute), nil
}

// hostRun is a call whose tensors have been copied to the device.
type hostRun struct {
	call    Call
	groups  []tilec.Args
	tensors []hostTensor
}

type hostTensor struct {
	name   string
	view   strided.View
	memory []byte
	copied *tilec.Tensor // in the same view
}

func (c Call) upload(memory HostMemory) (*hostRun, error) {
	groups, err := c.groupsAt(nowhere)
	if err != nil {
		return nil, err
	}
	r := &hostRun{call: c, groups: groups}
	group := 0
	for i, arg := range c.Args {
		if arg.Kind == Group && i > 0 {
			group++
		}
		if arg.Kind != Tensor {
			continue
		}
		if groups[group][arg.Name], err = r.uploadTensor(i, memory); err != nil {
			return nil, errors.Join(fmt.Errorf("argument %s: %w", arg.Name, err), r.free())
		}
	}
	return r, nil
}

func (r *hostRun) uploadTensor(i int, memory HostMemory) (*tilec.Tensor, error) {
	arg := r.call.Args[i]
	view, err := strided.New(elem.Type(arg.Type), arg.Shape, arg.Strides)
	if err != nil {
		return nil, err
	}
	if arg.Word == 0 && view.Count() > 0 {
		return nil, errors.New("the data is NULL")
	}
	t := hostTensor{name: arg.Name, view: view, memory: memory(i, view.Bytes())}
	flat, err := r.call.Device.FromBytes(arg.Type, t.memory, view.Reach())
	if err != nil {
		return nil, err
	}
	if t.copied, err = flat.View(0, view.Shape, view.Strides); err != nil {
		return nil, errors.Join(err, flat.Free())
	}
	r.tensors = append(r.tensors, t)
	if arg.Preshuffled {
		return preshuffled(t.copied)
	}
	return t.copied, nil
}

func (r *hostRun) free() (err error) {
	for _, t := range r.tensors {
		err = errors.Join(err, t.copied.Free())
	}
	return err
}

// execute runs the kernel, and returns the step that stores its results in host memory.
func (r *hostRun) execute(ctx context.Context) func() (int64, error) {
	results, err := r.results(ctx)
	if err := errors.Join(err, r.free()); err != nil {
		return failed(err)
	}
	return func() (int64, error) {
		for i, data := range results {
			t := r.tensors[i]
			strided.Copy(t.memory, t.view, data, t.view.Dense())
		}
		return 0, nil
	}
}

// results launches, waits, and returns the dense bytes of each tensor that was written, by its place in r.tensors.
func (r *hostRun) results(ctx context.Context) (map[int][]byte, error) {
	if err := r.run(ctx); err != nil {
		return nil, err
	}
	declarations, err := r.call.Kernel.Declarations(r.call.Device.Device, r.groups[0])
	if err != nil {
		return nil, err
	}
	results := map[int][]byte{}
	for i, t := range r.tensors {
		if !slices.ContainsFunc(declarations, func(d tilec.Declaration) bool { return d.Written && d.Name == t.name }) {
			continue
		}
		if results[i], err = t.copied.Bytes(); err != nil {
			return nil, err
		}
	}
	return results, nil
}

func (r *hostRun) run(ctx context.Context) error {
	kernel, device := r.call.Kernel, r.call.Device.Device
	if !startsGroup(r.call.Args) {
		if err := kernel.Launch(ctx, device.Stream(), r.groups[0]); err != nil {
			return err
		}
		return device.Stream().Synchronize()
	}
	if err := needOutputs(kernel, r.groups...); err != nil {
		return err
	}
	call, err := kernel.Bind(ctx, device, r.groups...)
	if err != nil {
		return err
	}
	return errors.Join(call.Launch(ctx, device.Stream()), device.Stream().Synchronize(), call.Close())
}
