// Package foreign is all of libtilec that needs no cgo: it launches kernels on memory and
// streams that another language owns.
package foreign

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"sync"

	"tilec"
)

// Device is a device with the foreign streams that it has met.
type Device struct {
	*tilec.Device
	streams sync.Map // by handle
}

// Open is tilec.Open.
func Open(name string) (*Device, error) {
	device, err := tilec.Open(name)
	return &Device{Device: device}, err
}

func (d *Device) stream(handle uintptr) (*tilec.Stream, error) {
	if handle == 0 {
		return d.Stream(), nil
	}
	if known, ok := d.streams.Load(handle); ok {
		return known.(*tilec.Stream), nil
	}
	stream, err := d.WrapStream(handle)
	if err == nil {
		d.streams.Store(handle, stream)
	}
	return stream, err
}

// Kind says what an Arg's Word holds.
type Kind uint8

// The kinds of argument.
const (
	Tensor  Kind = iota // an address
	Integer             // an int64
	Real                // the bits of a float64
	Group               // nothing: the arguments up to the next one are a group of a grouped launch
)

// Arg is a tensor, a scalar or a size.
type Arg struct {
	Name           string
	Kind           Kind
	Word           uint64
	Type           tilec.Type
	Shape, Strides []int
	Preshuffled    bool // the shape is that of the Packed layout's memory
}

// value returns the argument as tilec.Args holds it.
func (a *Arg) value(d *Device) (any, error) {
	switch a.Kind {
	case Integer:
		return int64(a.Word), nil
	case Real:
		return math.Float64frombits(a.Word), nil
	case Group:
		return nil, errors.New("this function takes no groups, or the first argument does not start one")
	}
	tensor, err := d.Wrap(a.Word, a.Type, a.Shape, a.Strides)
	if err == nil && a.Preshuffled {
		tensor, err = preshuffled(tensor)
	}
	if err != nil {
		return nil, fmt.Errorf("argument %s: %w", a.Name, err)
	}
	return tensor, nil
}

// Call is a kernel with arguments for it.
type Call struct {
	Kernel *tilec.Kernel
	Device *Device
	Args   []Arg
}

// placeholder stands for the address of a tensor whose form alone matters.
const placeholder = 256

// forms returns the arguments with no tensor at its real address.
func (c Call) forms() (tilec.Args, error) { return c.formsAt(nowhere) }

func nowhere(uint64) uint64 { return placeholder }

// apartUnlessGiven puts each tensor that has no address at an aligned one, where it overlaps no other.
func apartUnlessGiven() func(given uint64) uint64 {
	const first, distance = 1 << 60, 1 << 42
	next := uint64(first)
	return func(given uint64) uint64 {
		next += distance
		return cmp.Or(given, next)
	}
}

func asGiven(address uint64) uint64 { return address }

// groupsAt returns the arguments of each group. An ungrouped call has one.
func (c Call) groupsAt(address func(given uint64) uint64) ([]tilec.Args, error) {
	if !startsGroup(c.Args) {
		args, err := c.formsAt(address)
		return []tilec.Args{args}, err
	}
	var calls []Call
	for _, arg := range c.Args {
		if arg.Kind == Group {
			calls = append(calls, Call{Kernel: c.Kernel, Device: c.Device})
			continue
		}
		last := &calls[len(calls)-1]
		last.Args = append(last.Args, arg)
	}
	groups := make([]tilec.Args, len(calls))
	for i, call := range calls {
		var err error
		if groups[i], err = call.formsAt(address); err != nil {
			return nil, fmt.Errorf("group %d: %w", i, err)
		}
	}
	return groups, nil
}

func startsGroup(args []Arg) bool { return len(args) > 0 && args[0].Kind == Group }

// needOutputs refuses arguments for which Bind would allocate an output that the caller never sees.
func needOutputs(kernel *tilec.Kernel, groups ...tilec.Args) error {
	_, outputs := kernel.ArgumentNames()
	for _, args := range groups {
		for _, name := range outputs {
			if args[name] == nil {
				return fmt.Errorf("the output %s was not given", name)
			}
		}
	}
	return nil
}

func (c Call) formsAt(address func(given uint64) uint64) (tilec.Args, error) {
	if c.Device == nil {
		return nil, errors.New("no device was given")
	}
	args := tilec.Args{}
	for _, arg := range c.Args {
		if args[arg.Name] != nil {
			return nil, fmt.Errorf("argument %s is given twice", arg.Name)
		}
		if arg.Kind == Tensor {
			arg.Word = address(arg.Word)
		}
		var err error
		if args[arg.Name], err = arg.value(c.Device); err != nil {
			return nil, err
		}
	}
	return args, nil
}
