package edit

import (
	"slices"

	"tilec/ir"
)

// EachGrid returns a kernel for each of a kernel's grids. It has only the tensors that the grid touches,
// with the access that it needs. All temporaries stay, so that each has one place in the workspace.
func EachGrid(source *ir.Kernel) (kernels []*ir.Kernel) {
	for i := range source.Grids() {
		k := Kernel(source)
		grid := k.Grids()[i]
		k.Body.Ops = slices.DeleteFunc(k.Body.Ops, func(op *ir.Op) bool { return op.Code == ir.Grid && op != grid })
		DCE(k.Body)

		read, written := map[*ir.Arg]bool{}, map[*ir.Arg]bool{}
		for _, access := range Find(k.Body, ir.Load, ir.Store, ir.Atomic) {
			read[access.Arg], written[access.Arg] = read[access.Arg] || access.Code == ir.Load, written[access.Arg] || access.Code != ir.Load
		}
		k.Args = slices.DeleteFunc(k.Args, func(arg *ir.Arg) bool { return !arg.IsScalar() && !read[arg] && !written[arg] })
		for _, arg := range slices.Concat(k.Args, k.Temporaries) {
			switch {
			case !written[arg]:
				arg.Access = ir.In
			case !read[arg]:
				arg.Access = ir.Out
			default:
				arg.Access = ir.InOut
			}
		}
		kernels = append(kernels, k)
	}
	return kernels
}
