package tilec

import "tilec/ir"

// Declaration is an argument before any size is known.
type Declaration struct {
	Name          string
	Shape         []string // a formula for each extent, such as cdiv(K, 128); nil for a scalar
	Read, Written bool
	Atomic        bool // it is only added to, so what it holds before a launch counts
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
			declarations = append(declarations, Declaration{Name: arg.Name, Shape: arg.Shape(), Read: arg.Access != ir.Out, Written: arg.Access != ir.In})
		}
		return declarations, nil
	}
	r, err := k.resolve(d, []Args{given})
	if err != nil {
		return nil, err
	}
	for _, arg := range r.signature.Arguments {
		declaration := Declaration{Name: arg.Name, Read: arg.Read, Written: arg.Written, Atomic: arg.Atomic}
		for _, extent := range arg.Shape {
			declaration.Shape = append(declaration.Shape, extent.String())
		}
		declarations = append(declarations, declaration)
	}
	return declarations, nil
}
