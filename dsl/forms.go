package dsl

import (
	"math"

	"tilec/dsl/internal/syntax"
	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// An optional input may be absent, and a scalar may lie on the device. Like a type, that is fixed at compile time.

// absent is an optional input that is not there, or a size that only such inputs have.
type absent struct {
	typ  elem.Type
	rank int
}

// deviceScalar is a scalar argument that comes as a tensor of one element.
type deviceScalar struct{ *ir.Arg }

// Arg finds an argument by name, or returns nil.
func (k *Kernel) Arg(name string) *Arg {
	for i := range k.Args {
		if k.Args[i].Name == name {
			return &k.Args[i]
		}
	}
	return nil
}

// inForm returns what an argument's name stands for in the form that was set, or "", and changes the argument to match.
func (t *translator) inForm(declared Arg, arg *ir.Arg, form string) value {
	at, isScalar := declared.decl.Tokens, declared.Rank == 0
	switch {
	case declared.Optional && arg.Access != ir.In:
		t.failf(at, "%s is written, so it cannot be optional", arg.Name).Helpf("remove the ?")
	case form == "" && !declared.Optional:
		return arg
	case form == abi.OnDevice && isScalar:
		arg.Shape = []*formula.Expr{formula.Int(1)}
		t.kernel.Params = append(t.kernel.Params, ir.Param{Name: arg.Name, Value: form})
		return deviceScalar{arg}
	case form == abi.Given && declared.Optional:
		t.kernel.Params = append(t.kernel.Params, ir.Param{Name: arg.Name, Value: form})
		return arg
	case (form == abi.Absent || form == "") && declared.Optional:
		missing := absent{arg.Type, declared.Rank}
		arg.Type, arg.Shape = elem.F32, nil
		t.kernel.Params = append(t.kernel.Params, ir.Param{Name: arg.Name, Value: abi.Absent})
		return missing
	default:
		t.failf(at, "%s is an argument, which cannot be set to %q", arg.Name, form).
			Helpf("an optional input can be set to %s or %s, and a scalar to %s", abi.Given, abi.Absent, abi.OnDevice)
	}
	return nil
}

// absentSizes declares the sizes that no shape but an absent input's has.
func (t *translator) absentSizes(declared Arg) {
	known := len(t.kernel.Sizes)
	for _, expr := range declared.decl.Shape {
		t.extent(expr.Tree())
	}
	for _, name := range t.kernel.Sizes[known:] {
		t.scope.names[name] = binding{absent{typ: elem.I32}, t.scope.names[name].at}
	}
	t.kernel.Sizes = t.kernel.Sizes[:known]
}

// zeroOf is what an absent input reads as. A float's is negative, since only then is adding it no operation.
func (t *translator) zeroOf(at syntax.Tokens, typ elem.Type) *ir.Op {
	if typ.IsFloat() {
		return t.constant(at, math.Copysign(0, -1), typ)
	}
	return t.constant(at, int64(0), typ)
}

// loadAbsent gives a tile the axes that it would have if the input were there, so that both forms pass the same checks.
func (t *translator) loadAbsent(n *syntax.Node, x absent) value {
	indices := t.exprs(n.Args)
	if len(indices) != x.rank {
		t.failf(n.Tokens, "%s takes %s, not %d", syntax.Text(n.X.Tokens), plural(x.rank, "subscript"), len(indices))
		return nil
	}
	if !t.all(integers, indices...) {
		return nil
	}
	zero := t.zeroOf(n.Tokens, x.typ)
	for _, index := range indices {
		if op, isTile := index.value.(*ir.Op); isTile && !zero.Axes.Covers(op.Axes) {
			zero = t.apply(n.Tokens, ir.Select, x.typ, t.binary(n.Tokens, "==", index, index).(*ir.Op), zero, zero)
		}
	}
	return zero
}

func (t *translator) loadScalar(at syntax.Tokens, x deviceScalar) value {
	if t.atLaunch {
		t.failf(at, "%s is on the device, and the host needs it here", x.Name).Helpf("pass it as a number")
		return nil
	}
	return t.emit(at, &ir.Op{Code: ir.Load, Type: x.Type, Args: []*ir.Op{t.constant(at, int64(0), elem.I32)}, Arg: x.Arg})
}

func (t *translator) given(n *syntax.Node) value {
	if !t.takes(n, 1) {
		return nil
	}
	switch x := t.eval(n.Args[0]); x.value.(type) {
	case nil:
		return nil
	case absent:
		return false
	}
	return true
}
