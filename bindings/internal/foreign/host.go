package foreign

import (
	"context"
	"errors"
	"fmt"

	"tilec"
	"tilec/internal/strided"
	"tilec/ir/elem"
)

// RunOnHost runs a call whose tensors lie in host memory, which memory returns by argument.
// They keep their strides on the device, so the variant is the one that a launch would take.
func (c Call) RunOnHost(memory func(arg, bytes int) []byte) (err error) {
	args, err := c.forms()
	if err != nil {
		return err
	}
	views := map[int]strided.View{}
	for i, arg := range c.Args {
		if arg.Kind != Tensor {
			continue
		}
		view := strided.View{Type: elem.Type(arg.Type), Shape: arg.Shape, Strides: args[arg.Name].(*tilec.Tensor).Strides()}
		if arg.Word == 0 && view.Count() > 0 {
			return fmt.Errorf("argument %s: the data is NULL", arg.Name)
		}
		flat, copyErr := c.Device.FromBytes(arg.Type, memory(i, view.Bytes()), view.Reach())
		if copyErr != nil {
			return fmt.Errorf("argument %s: %w", arg.Name, copyErr)
		}
		defer func() { err = errors.Join(err, flat.Free()) }()
		if args[arg.Name], err = flat.View(0, view.Shape, view.Strides); err != nil {
			return err
		}
		views[i] = view
	}
	written, err := c.launchAndWait(args)
	if err != nil {
		return err
	}
	for i, view := range views {
		if !written[c.Args[i].Name] {
			continue
		}
		data, err := args[c.Args[i].Name].(*tilec.Tensor).Bytes()
		if err != nil {
			return err
		}
		strided.Copy(memory(i, view.Bytes()), view, data, view.Dense())
	}
	return nil
}

func (c Call) launchAndWait(args tilec.Args) (written map[string]bool, err error) {
	stream := c.Device.Stream()
	if err := c.Kernel.Launch(context.Background(), stream, args); err != nil {
		return nil, err
	}
	declarations, err := c.Kernel.Declarations(c.Device.Device, args)
	written = map[string]bool{}
	for _, declaration := range declarations {
		written[declaration.Name] = declaration.Written
	}
	return written, errors.Join(err, stream.Synchronize())
}
