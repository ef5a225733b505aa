package tilec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"tilec/internal/host/bind"
	"tilec/internal/strided"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/interp"
	"tilec/runtime"
)

func (d *Device) interpret(ctx context.Context, w work, words []int64) error {
	for _, binding := range w.groups {
		at := words
		if at == nil {
			at = binding.Words()
		}
		arguments, err := hostArguments(binding, at, d.host.Memory)
		if err != nil {
			return err
		}
		if err := interp.Run(ctx, w.interpreted, arguments, interp.Options{}); err != nil {
			return err
		}
	}
	return nil
}

// hostArguments gives the interpreter a binding's arguments, with the bytes that fetch returns.
func hostArguments(binding *bind.Binding, words []int64, fetch func(runtime.Pointer, int) ([]byte, error)) (interp.Launch, error) {
	arguments := interp.Launch{Sizes: binding.Sizes, Scalars: map[string]uint64{}, Tensors: map[string]interp.Tensor{}}
	for i, arg := range binding.Signature.Arguments {
		if arg.IsScalar() {
			arguments.Scalars[arg.Name] = uint64(words[i]) & (math.MaxUint64 >> (64 - arg.Type.Bits()))
			continue
		}
		view := binding.Operands[i].View
		data, err := fetch(runtime.Pointer(words[i]), view.Bytes())
		if err != nil {
			return arguments, fmt.Errorf("argument %s: %w", arg.Name, err)
		}
		if view.Packed {
			unpacked := make([]byte, view.Dense().Bytes())
			strided.Copy(unpacked, view.Dense(), data, view)
			data, view = unpacked, view.Dense()
		}
		arguments.Tensors[arg.Name] = interp.Tensor{Data: data, Strides: int64s(view.Strides)}
	}
	return arguments, nil
}

func int64s(numbers []int) []int64 {
	wide := make([]int64, len(numbers))
	for i, n := range numbers {
		wide[i] = int64(n)
	}
	return wide
}

// ErrNotCompared is in the error of a [Call.Verify] that found nothing wrong, but could judge no
// element of some output: rounding could give each any value, or the sample holds none.
var ErrNotCompared = errors.New("no element was compared")

// Verify poisons the outputs, launches on the default stream, and compares with the
// interpreter. It returns a line for each output, or an error that says where they differ.
// Elements that the kernel never stores keep the poison. See also [ErrNotCompared].
func (c *Call) Verify(ctx context.Context) ([]string, error) { return c.VerifySample(ctx, 1, 0) }

// VerifySample is Verify for about the given share of the grid's tiles, which the seed picks.
func (c *Call) VerifySample(ctx context.Context, share float64, seed uint64) ([]string, error) {
	if !(share > 0 && share <= 1) {
		return nil, fmt.Errorf("the share to verify must be above 0 and at most 1, and is %g", share)
	}
	if err := c.usable(); err != nil {
		return nil, err
	}
	instance := c.resolved.instance
	if instance == nil {
		var err error
		if instance, err = c.kernel.instance(c.resolved.device.target, bind.Given{}); err != nil {
			return nil, err
		}
	}
	before, err := c.poisonAndCopy()
	if err != nil {
		return nil, err
	}
	if err := c.run(ctx); err != nil {
		return nil, err
	}
	var lines []string
	var uncompared error // waits, since a later group may be wrong
	for group := range before {
		report, err := c.judge(ctx, instance.Kernel, group, before[group], interp.Options{Sample: share, Seed: seed})
		switch {
		case errors.Is(err, ErrNotCompared):
			uncompared = cmp.Or(uncompared, inGroup(group, len(before), err))
		case err != nil:
			return nil, inGroup(group, len(before), err)
		}
		for line := range strings.SplitSeq(report, "\n") {
			if len(before) > 1 {
				line = fmt.Sprintf("group %d: %s", group, line)
			}
			lines = append(lines, line)
		}
	}
	if uncompared != nil {
		return nil, uncompared
	}
	return lines, nil
}

func (d *Device) fetch(at runtime.Pointer, bytes int) ([]byte, error) {
	if bytes == 0 {
		return nil, nil
	}
	data := make([]byte, bytes)
	return data, d.raw.Read(data, at)
}

// poisonAndCopy returns each group's arguments as the launch will find them.
func (c *Call) poisonAndCopy() ([]interp.Launch, error) {
	for _, tensors := range c.tensors {
		for i, arg := range c.resolved.signature.Arguments {
			// What is added to a NaN would never be seen.
			if !arg.Read && !arg.Atomic {
				bits := poison(arg.Type)
				if err := tensors[i].setEach(func(int) uint64 { return bits >> (64 - tensors[i].Type().Bits()) }); err != nil {
					return nil, err
				}
			}
		}
	}
	var before []interp.Launch
	for _, binding := range c.resolved.groups {
		arguments, err := hostArguments(binding, binding.Words(), c.resolved.device.fetch)
		if err != nil {
			return nil, err
		}
		before = append(before, arguments)
	}
	return before, nil
}

// poison fills 64 bits with a NaN, or where a type has none with an unlikely value.
func poison(t elem.Type) uint64 {
	const ones, unlikely = 0x0101010101010101, 0x5A
	switch {
	case t == elem.Bool:
		return ones
	case t == elem.F8E4M3FNUZ || t == elem.F8E5M2FNUZ:
		return ones * t.Encode(math.NaN())
	case t.IsFloat():
		return math.MaxUint64
	}
	return ones * unlikely
}

func (c *Call) judge(ctx context.Context, kernel *ir.Kernel, group int, before interp.Launch, options interp.Options) (string, error) {
	r, got := c.resolved, map[string][]byte{}
	for i, arg := range r.signature.Arguments {
		if operand := r.groups[group].Operands[i]; arg.Written {
			var err error
			if got[arg.Name], err = r.device.fetch(runtime.Pointer(operand.Word), operand.Bytes()); err != nil {
				return "", err
			}
		}
	}
	var accuracy interp.Accuracy
	if r.choice != nil {
		rounding := r.choice.Rounding
		accuracy = interp.Accuracy{ShortFP8: rounding.ShortSums, FastSums: rounding.FastSums, TF32: rounding.TF32, Flushes: rounding.Flushes}
	}
	report, err := interp.Verify(ctx, kernel, before, got, accuracy, options)
	if err != nil {
		return "", err
	}
	text := strings.TrimSpace(report.String())
	if !report.OK() {
		if r.choice != nil {
			text += r.choice.Locate(kernel, report)
		}
		return "", errors.New(c.plan.Variant + " on " + r.device.info.Name + " differs from the interpreter\n" + text)
	}
	if names := report.Uncompared(); len(names) > 0 {
		return "", fmt.Errorf("%s on %s is not verified: %w in %s\n%s", c.plan.Variant, r.device.info.Name, ErrNotCompared, strings.Join(names, ", "), text)
	}
	return text, nil
}
