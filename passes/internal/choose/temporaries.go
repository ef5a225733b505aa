package choose

import (
	"cmp"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/simt"
)

const workspaceAlignment = 256

// placeTemporaries lays a kernel's temporaries out in the workspace, one after another, and makes arguments of them.
func (p *planner) placeTemporaries(k *ir.Kernel) error {
	for _, arg := range k.Temporaries {
		if p.request.DeviceTable {
			return diag.Errorf(arg.Span, "this needs a workspace, which the host cannot size for groups that are known only on the device")
		}
		p.placeInWorkspace(arg)
		if len(accessesOf(k, arg)) > 0 {
			for _, extent := range arg.Shape {
				p.guard(binary(formula.Le, extent, simt.MaxSize), arg.Span, "the extents of %s are at most %d", arg.Name, simt.MaxSize)
			}
			p.findAlignment(k, arg)
			k.Args = append(k.Args, arg)
		}
	}
	k.Temporaries = nil
	return nil
}

// placeInWorkspace gives a tensor the next bytes of the workspace, with its last dimension contiguous.
func (p *planner) placeInWorkspace(arg *ir.Arg) {
	offset, last := cmp.Or(p.result.Workspace, formula.Int(0)), len(arg.Shape)-1
	arg.Storage = &ir.Storage{
		Address: formula.Binary(formula.Add, formula.Name(abi.Workspace), offset),
		Strides: make([]*formula.Expr, len(arg.Shape)), Inner: last, Align: 1,
	}
	size := formula.Int(1)
	for dim, extent := range slices.Backward(arg.Shape) {
		if dim == last && arg.Type.Bits() < 8 { // rows begin on whole bytes
			extent = binary(formula.Mul, binary(formula.CeilDiv, extent, 2), 2)
		}
		arg.Storage.Strides[dim], size = size, formula.Binary(formula.Mul, size, binary(formula.Max, extent, 0))
	}
	blocks := binary(formula.CeilDiv, binary(formula.Mul, size, arg.Type.Bits()), 8*workspaceAlignment)
	p.result.Workspace = formula.Binary(formula.Add, offset, binary(formula.Mul, blocks, workspaceAlignment))
}

func isTemporary(arg *ir.Arg) bool {
	return slices.Contains(arg.Storage.Address.Names(), abi.Workspace)
}
