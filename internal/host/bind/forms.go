package bind

import (
	"slices"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/strided"
	"tilec/runtime"
)

// IsAbsent reports whether an argument is an optional input that the kernel was compiled without.
func IsAbsent(sig *runtime.Signature, name string) bool { return sig.Params[name] == abi.Absent }

// conform checks an argument against the form that it was compiled in. It gives a scalar on the device the shape [1].
func conform(sig *runtime.Signature, arg *runtime.Argument, given Given) error {
	form := sig.Params[arg.Name]
	if form == "" {
		return nil
	}
	tensor, isTensor := given.Tensors[arg.Name]
	_, isNumber := given.Numbers[arg.Name]
	switch {
	case form == abi.Absent && (isTensor || isNumber):
		return diag.Errorf(arg.Span, "%s was given, but %s is compiled without it", arg.Name, sig.Kernel).
			Helpf("build it with --set %s=%s; in a grouped launch, all groups must give it", arg.Name, abi.Given)
	case form != abi.OnDevice:
	case isNumber:
		return diag.Errorf(arg.Span, "%s was given a number, but %s is compiled to read it from a tensor", arg.Name, sig.Kernel)
	case isTensor && slices.ContainsFunc(tensor.Shape, func(extent int) bool { return extent != 1 }):
		return diag.Errorf(arg.Span, "%s is a scalar, and was given the tensor %s", arg.Name, tensor.describe()).
			Helpf("pass a number, or a tensor of one element")
	case isTensor:
		given.Tensors[arg.Name] = Tensor{strided.RowMajor(tensor.Type, []int{1}), tensor.Address}
	}
	return nil
}
