// Package foreign is all of libtilec that needs no cgo: it launches kernels on memory and
// streams that another language owns.
package foreign

import (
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
)

// Arg is a tensor, a scalar or a size.
type Arg struct {
	Name           string
	Kind           Kind
	Word           uint64
	Type           tilec.Type
	Shape, Strides []int
}

// value returns the argument as tilec.Args holds it.
func (a *Arg) value(d *Device) (any, error) {
	switch a.Kind {
	case Integer:
		return int64(a.Word), nil
	case Real:
		return math.Float64frombits(a.Word), nil
	}
	tensor, err := d.Wrap(a.Word, a.Type, a.Shape, a.Strides)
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
func (c Call) forms() (tilec.Args, error) {
	return c.formsAt(func(uint64) uint64 { return placeholder })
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
