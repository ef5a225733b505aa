package main

import (
	"fmt"
	"slices"
	"strings"

	"tilec"
	"tilec/internal/strided"
	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
)

// output is a tensor that a run wrote, under its name in a file.
type output struct {
	name   string
	tensor *tilec.Tensor
}

func outputName(argument string, group, groups int) string {
	if groups > 1 {
		return fmt.Sprintf("%s.%d", argument, group)
	}
	return argument
}

func outputsOf(kernel *tilec.Kernel, call *tilec.Call, groups int) (outputs []output) {
	for group := range groups {
		written := call.Outputs(group)
		for _, name := range slices.Concat(kernel.ArgumentNames()) {
			if tensor, ok := written[name]; ok {
				outputs = append(outputs, output{outputName(name, group, groups), tensor})
			}
		}
	}
	return outputs
}

// checkOut finds, before anything is launched, an --out that cannot take the outputs.
func (r *runCommand) checkOut(kernel *tilec.Kernel, device *tilec.Device, groups []tilec.Args) error {
	if r.Out == "" {
		return nil
	}
	var tensors []tensorfile.Tensor
	for group, args := range groups {
		arguments, err := kernel.Arguments(device, args)
		if err != nil {
			return err
		}
		for _, arg := range arguments {
			if arg.Written {
				tensors = append(tensors, tensorfile.Tensor{Name: outputName(arg.Name, group, len(groups)), Type: elem.Type(arg.Type), Shape: arg.Shape})
			}
		}
	}
	if err := tensorfile.Check(r.Out, tensors); err != nil {
		return err
	}
	return checkWritable(r.Out)
}

func save(path string, outputs []output) error {
	var tensors []tensorfile.Tensor
	for _, o := range outputs {
		data, err := o.tensor.Bytes()
		if err != nil {
			return err
		}
		dense := strided.RowMajor(elem.Type(o.tensor.Type()), o.tensor.Shape())
		tensors = append(tensors, tensorfile.Tensor{Name: o.name, Type: dense.Type, Shape: dense.Shape, Strides: dense.Strides, Data: data})
	}
	return tensorfile.Write(path, tensors, nil)
}

// preview shows the start of a tensor's first row.
func preview(t *tilec.Tensor) (string, error) {
	const shown = 6
	shape, count := t.Shape(), 1
	for dim, extent := range shape {
		count *= extent
		if shape[dim] = min(extent, 1); dim == len(shape)-1 {
			shape[dim] = min(extent, shown)
		}
	}
	if count == 0 {
		return "", nil
	}
	corner, err := t.View(0, shape, t.Strides())
	if err != nil {
		return "", err
	}
	values, err := corner.Floats()
	text := " = " + strings.Trim(fmt.Sprintf("%.5g", values), "[]")
	if count > len(values) {
		text += " ..."
	}
	return text, err
}
