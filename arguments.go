package tilec

import (
	"cmp"
	"fmt"
	"slices"

	"tilec/internal/host/bind"
	"tilec/internal/strided"
	"tilec/ir"
)

// Args holds a launch's arguments by name: a *Tensor for a tensor, and a Go number for a
// scalar or a size. A size is needed only where no tensor gives it. A scalar may also be a tensor
// of one element, and an optional input is left out. A vector may also be a column or a row, such
// as [N, 1], and a U8 tensor serves as the bytes of an F8E8M0 argument.
type Args map[string]any

func (args Args) on(d *Device) (bind.Given, error) {
	given := bind.Given{Tensors: map[string]bind.Tensor{}, Numbers: map[string]bind.Number{}}
	for name, value := range args {
		if t, ok := value.(*Tensor); ok {
			if err := t.usableAs(name, d); err != nil {
				return given, err
			}
			given.Tensors[name] = bind.Tensor{View: t.view, Address: t.address}
		} else if untyped, ok := value.(strided.View); ok { // the command asks Arguments what float64 data must become
			given.Tensors[name] = bind.Tensor{View: untyped}
		} else if given.Numbers[name], ok = bind.NumberOf(value); !ok {
			return given, fmt.Errorf("argument %s is a %T; arguments are tensors and numbers", name, value)
		}
	}
	return given, nil
}

func (t *Tensor) usableAs(name string, d *Device) error {
	if err := t.usable(); err != nil {
		return fmt.Errorf("argument %s: %w", name, err)
	}
	if t.device != d {
		return fmt.Errorf("argument %s belongs to another device (%s) than the launch (%s)", name, t.device.info.Name, d.info.Name)
	}
	return nil
}

// Argument describes an argument, once parameters and sizes are known.
type Argument struct {
	Name          string
	Type          Type
	Shape         []int // nil for a scalar
	Read, Written bool
	// Atomic says that atomic statements add to it. Float sums may then differ from run to run.
	Atomic bool
	// Layout is what the options, a named schedule or a built object ask for, or else RowMajor.
	Layout Layout
}

// Arguments gives the type and shape of every argument, from those given, and sizes:
// k.Arguments(d, Args{"M": 16, "N": 64, "K": 256}).
func (k *Kernel) Arguments(d *Device, given Args) ([]Argument, error) {
	// Tensors need not be in their layouts yet: this is how a caller learns of those.
	loose := *k
	loose.options.Layouts = nil
	r, err := loose.resolve(d, []Args{given})
	if err != nil {
		return nil, err
	}
	layouts, atomic := k.options.Layouts, map[string]bool{}
	if r.instance != nil {
		// The signature marks only the tensors that nothing but atomics touch.
		r.instance.Kernel.Body.Walk(func(op *ir.Op) {
			if op.Code == ir.Atomic {
				atomic[op.Arg.Name] = true
			}
		})
		if layouts, err = r.instance.AskedLayouts(); err != nil {
			return nil, err
		}
	}
	var arguments []Argument
	for i, arg := range r.signature.Arguments {
		if bind.IsAbsent(r.signature, arg.Name) {
			continue
		}
		arguments = append(arguments, Argument{
			Name: arg.Name, Type: Type(arg.Type), Shape: slices.Clone(r.groups[0].Operands[i].Shape),
			Read: arg.Read, Written: arg.Written, Atomic: arg.Atomic || atomic[arg.Name],
			Layout: cmp.Or(Layout(layouts[arg.Name]), RowMajor),
		})
	}
	return arguments, nil
}

// Declaration is an argument before any size is known.
type Declaration struct {
	Name          string
	Shape         []string // a formula for each extent, such as cdiv(K, 128); nil for a scalar
	Read, Written bool
	Atomic        bool // it is only added to, so what it holds before a launch counts
	Optional      bool // a launch may leave it out; set only without a device
}

// Declarations lists the arguments with the parameters fixed as a launch with the given
// ones would fix them. Without a device the shapes are as written, and Atomic is not set.
func (k *Kernel) Declarations(d *Device, given Args) (declarations []Declaration, err error) {
	if d == nil {
		source, err := k.source()
		if err != nil {
			return nil, err
		}
		for _, arg := range source.Kernel.Args {
			declarations = append(declarations, Declaration{Name: arg.Name, Shape: arg.Shape(), Read: arg.Access != ir.Out, Written: arg.Access != ir.In, Optional: arg.Optional})
		}
		return declarations, nil
	}
	r, err := k.resolve(d, []Args{given})
	if err != nil {
		return nil, err
	}
	for _, arg := range r.signature.Arguments {
		if bind.IsAbsent(r.signature, arg.Name) {
			continue
		}
		declaration := Declaration{Name: arg.Name, Read: arg.Read, Written: arg.Written, Atomic: arg.Atomic}
		for _, extent := range arg.Shape {
			declaration.Shape = append(declaration.Shape, extent.String())
		}
		declarations = append(declarations, declaration)
	}
	return declarations, nil
}
