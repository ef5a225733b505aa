package dsl

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// A called kernel is inlined: its grids become the caller's, on the caller's tensors. Its parameters
// and sizes follow from those as they would at a launch, and what is left to check becomes requirements.

// kernelCall is a statement that calls a kernel.
type kernelCall struct {
	at     syntax.Tokens
	name   string
	params []*syntax.Param
	args   []*syntax.Node
}

// caller is one call that is being inlined.
type caller struct {
	callee *Kernel
	at     diag.Span
}

// callOf returns a statement as a call of a name, or nil.
func callOf(s *syntax.Stmt) *kernelCall {
	if s.Launch != nil {
		call := &kernelCall{at: s.Tokens, name: s.Launch.Name.Text, params: s.Launch.Params}
		for _, arg := range s.Launch.Args {
			call.args = append(call.args, arg.Tree())
		}
		return call
	}
	if s.Assign == nil || s.Assign.Op != "" {
		return nil
	}
	if n := s.Assign.Target.Tree(); n.Kind == syntax.Call && n.X.Kind == syntax.Ident {
		return &kernelCall{at: n.Tokens, name: n.X.Text, args: n.Args}
	}
	return nil
}

// kernelCall returns nil if a statement calls no kernel. Any other name of the program's hides a kernel's.
func (t *translator) kernelCall(s *syntax.Stmt) *kernelCall {
	call := callOf(s)
	if call == nil || s.Launch != nil {
		return call
	}
	_, isKernel := t.scope.module.kernels[call.name]
	if _, isOwn := t.lookupOwn(call.name); !isKernel || isOwn || call.name == "print" || call.name == "assert" {
		return nil
	}
	return call
}

// callee finds the kernel, or gives nil.
func (t *translator) callee(call *kernelCall) *Kernel {
	kernels := t.scope.module.kernels
	callee, isKnown := kernels[call.name]
	switch {
	case !isKnown:
		t.failf(call.at[:1], "there is no kernel %s", call.name).Help = suggest(call.name, "the kernels are", slices.Sorted(maps.Keys(kernels)))
	case callee == nil:
		t.failf(call.at[:1], "two imported files declare a kernel %s", call.name).Helpf("import only one of them")
	}
	t.indexKernelCall(call, callee)
	return callee
}

func (t *translator) resolveKernelCall(call *kernelCall) {
	t.callee(call)
	for _, param := range call.params {
		if param.Default != nil {
			t.resolveExpr(param.Default.Tree())
		}
	}
	for _, arg := range call.args {
		if !t.isLeftOut(arg) {
			t.resolveExpr(arg)
		}
	}
}

// isLeftOut recognises the _ that stands for an optional input.
func (t *translator) isLeftOut(arg *syntax.Node) bool {
	_, isOwn := t.lookupOwn(blank)
	return arg.Kind == syntax.Ident && arg.Text == blank && !isOwn
}

func (t *translator) callKernel(call *kernelCall) {
	failures := t.failures
	defer func() { t.skipped = t.skipped || t.failures > failures }()
	callee := t.callee(call)
	switch {
	case callee == nil:
		return
	case t.inGrid || t.frame != nil:
		t.failf(call.at, "%s is a kernel, so it is called outside the grids", call.name).Helpf("within a grid, use a fn")
		return
	case len(call.args) != len(callee.Args):
		t.failf(call.at, "%s takes %s, not %d", call.name, plural(len(callee.Args), "argument"), len(call.args)).
			Notef("its inputs come first, and then its outputs: %s", callee.Signature())
		return
	case len(t.callers) == maxCallDepth:
		t.failf(call.at, "calls are nested more than %d deep", maxCallDepth).Notef("kernels are inlined, so a recursion must end at compile time")
		t.halted = true
		return
	}
	var args []operand
	for i, arg := range call.args {
		switch {
		case !t.isLeftOut(arg):
			args = append(args, t.eval(arg))
		case callee.Args[i].Optional:
			args = append(args, operand{absent{}, arg.Tokens})
		default:
			t.failf(arg.Tokens, "%s cannot be left out, since it is not optional", callee.Args[i].Name).Notef("it is %s", callee.Signature())
			return
		}
	}
	params := t.calleeParams(call, callee, args)
	if params == nil {
		t.skipped = true
		return
	}

	// A translator of its own reads the callee's signature, in the callee's names.
	own := newTranslator(callee.module, t.target, t.report)
	own.callers = append(slices.Clone(t.callers), caller{callee, t.span(call.at)})
	if own.signature(callee, params); t.failures > failures {
		return
	}
	access := t.bindArguments(own, args)
	if t.failures == failures {
		t.bindSizes(call, own, args)
	}
	if t.failures > failures {
		return
	}
	scope, callers, outerAccess := t.scope, t.callers, t.access
	t.scope, t.callers, t.access = own.scope, own.callers, access
	t.nested(func() { t.stmts(callee.decl.Body) })
	t.scope, t.callers, t.access = scope, callers, outerAccess
}

func tensorOf(x operand) *ir.Arg {
	if arg, ok := x.value.(*ir.Arg); ok && !arg.IsScalar() {
		return arg
	}
	return nil
}

// hasFaultyShape recognises a tensor in whose shape a mistake has been reported.
func hasFaultyShape(x operand) bool {
	tensor := tensorOf(x)
	return tensor != nil && slices.Contains(tensor.Shape, nil)
}

// calleeParams returns those that the call sets or its tensors fix, or nil after a mistake.
func (t *translator) calleeParams(call *kernelCall, callee *Kernel, args []operand) map[string]string {
	params, shapes := map[string]string{}, map[string][]int64{}
	for _, param := range call.params {
		if callee.param(param.Name.Text) == nil || param.Default == nil {
			t.failf(param.Name.Tokens, "expected a parameter of %s and its value, as in NAME = 1", callee.Name).Notef("it is %s", callee.Signature())
			return nil
		}
		switch x := t.eval(param.Default.Tree()); x.value.(type) {
		case int64, elem.Type:
			params[param.Name.Text] = fmt.Sprint(x.value)
		default:
			t.expected(x, "a type or a compile-time integer")
			return nil
		}
	}
	if anyUnknown(args...) || slices.ContainsFunc(args, hasFaultyShape) {
		return nil
	}
	for i, declared := range callee.Args {
		if _, isAbsent := args[i].value.(absent); declared.Optional && !isAbsent {
			params[declared.Name] = abi.Given
		}
		tensor := tensorOf(args[i])
		if tensor == nil {
			continue
		}
		if _, isSet := params[declared.TypeParam]; declared.TypeParam != "" && !isSet {
			params[declared.TypeParam] = tensor.Type.String()
		}
		for _, extent := range tensor.Shape {
			length, isConstant := extent.Eval(nil)
			if !isConstant {
				length = -1
			}
			shapes[declared.Name] = append(shapes[declared.Name], length)
		}
	}
	maps.Copy(params, callee.solveParams(params, shapes))
	return params
}

// bindArguments makes the callee's arguments stand for the caller's values. It returns what the callee may do with each tensor.
func (t *translator) bindArguments(own *translator, args []operand) map[*ir.Arg]ir.Access {
	access := map[*ir.Arg]ir.Access{}
	for i, declared := range own.kernel.Args {
		x, tensor := args[i], tensorOf(args[i])
		_, isAbsent := x.value.(absent)
		switch _, mayBeAbsent := own.scope.names[declared.Name].value.(absent); {
		case mayBeAbsent:
			continue
		case declared.IsScalar():
			args[i].value = t.typed(x, declared.Type, declared.Type.String())
		case isAbsent:
			t.failf(x.at, "%s needs %s, and %s may be absent", own.kernel.Name, declared.Name, x.text()).Helpf("call it under if given(%s)", x.text())
		case tensor == nil:
			t.expected(x, "a tensor")
		case tensor.Type != declared.Type || len(tensor.Shape) != len(declared.Shape):
			t.failf(x.at, "%s is %s, but %s takes %s as %s", x.text(), describeTensor(tensor), own.kernel.Name, declared.Name, describeTensor(declared))
		case declared.Access != ir.In && t.accessTo(tensor) == ir.In:
			t.failf(x.at, "%s writes %s, but %s is an input", own.kernel.Name, declared.Name, x.text()).Helpf("declare it as inout %s", x.text())
		case declared.Access != ir.Out && !t.mayRead(tensor):
			t.failf(x.at, "%s reads %s, but %s is an output that no grid has written yet", own.kernel.Name, declared.Name, x.text()).
				Helpf("list it with the inputs as inout %s", x.text())
		case access[tensor] != "" && (access[tensor] != ir.In || declared.Access != ir.In):
			t.failf(x.at, "%s is passed twice, and %s writes it", x.text(), own.kernel.Name).Helpf("pass a temporary for one of them")
		default:
			access[tensor] = declared.Access
		}
		own.scope.names[declared.Name] = binding{args[i].value, declared.Span}
	}
	return access
}

func describeTensor(arg *ir.Arg) string {
	var extents []string
	for _, extent := range arg.Shape {
		extents = append(extents, extent.String())
	}
	return arg.Type.String() + "[" + strings.Join(extents, ", ") + "]"
}

// bindSizes gives the callee's sizes their values, and requires that every extent is the caller's.
func (t *translator) bindSizes(call *kernelCall, own *translator, args []operand) {
	sizes := map[string]*formula.Expr{}
	eachExtent := func(visit func(i int, wanted, given *formula.Expr)) {
		for i, declared := range own.kernel.Args {
			for dim, extent := range declared.Shape {
				visit(i, extent, tensorOf(args[i]).Shape[dim])
			}
		}
	}
	for i, declared := range own.kernel.Args {
		if op, isScalar := args[i].value.(*ir.Op); isScalar {
			sizes[declared.Name] = toFormula(op)
		}
	}
	for _, solve := range []func(wanted, given *formula.Expr) (string, *formula.Expr){matchExtent, invertExtent} {
		eachExtent(func(_ int, wanted, given *formula.Expr) {
			if name, value := solve(wanted, given); slices.Contains(own.kernel.Sizes, name) && sizes[name] == nil {
				sizes[name] = value
			}
		})
	}
	eachExtent(func(i int, wanted, given *formula.Expr) {
		if at := slices.IndexFunc(wanted.Names(), func(name string) bool { return sizes[name] == nil }); at >= 0 {
			t.failf(call.at, "%s needs %s before the launch, and this call does not give it", call.name, wanted.Names()[at]).
				Notef("a size is solved from an extent of the form c * M + d, and a scalar must follow from sizes and scalars")
			return
		}
		switch wanted = substitute(wanted, sizes); {
		case wanted.Equal(given):
		case wanted.Op == formula.Number && given.Op == formula.Number:
			t.failf(args[i].at, "%s has an extent of %s, where %s needs %s", args[i].text(), given, call.name, wanted).
				Notef("%s is %s", own.kernel.Args[i].Name, describeTensor(own.kernel.Args[i]))
		default:
			t.kernel.Requires = append(t.kernel.Requires, ir.Require{Holds: formula.Binary(formula.Eq, given, wanted), Span: t.span(args[i].at)})
		}
	})
	for _, name := range own.kernel.Sizes {
		if sizes[name] != nil {
			own.scope.names[name] = binding{t.fromFormula(call.at, sizes[name]).value, own.scope.names[name].at}
		}
	}
}

// matchExtent solves for the one name of an extent that is written like the given one around it, as 2 * I and 2 * (N + 1) are.
func matchExtent(wanted, given *formula.Expr) (string, *formula.Expr) {
	switch {
	case wanted.Op == formula.Named:
		return wanted.Name, given
	case wanted.Op != given.Op || wanted.Op != formula.Add && wanted.Op != formula.Sub && wanted.Op != formula.Mul:
	case wanted.X.Op == formula.Number && wanted.X.Equal(given.X):
		return matchExtent(wanted.Y, given.Y)
	case wanted.Y.Op == formula.Number && wanted.Y.Equal(given.Y):
		return matchExtent(wanted.X, given.X)
	}
	return "", nil
}

// invertExtent solves an extent of the form c * M + d.
func invertExtent(wanted, given *formula.Expr) (string, *formula.Expr) {
	if len(wanted.Names()) != 1 {
		return "", nil
	}
	c, d, ok := linear(wanted)
	if !ok || c == 0 {
		return "", nil
	}
	size := formula.Binary(formula.Div, formula.Binary(formula.Sub, given, formula.Int(d)), formula.Int(c))
	if d > 0 || c < 0 { // so that an extent that no size gives breaks its requirement
		size = formula.Binary(formula.Max, size, formula.Int(0))
	}
	return wanted.Names()[0], size
}

func substitute(e *formula.Expr, values map[string]*formula.Expr) *formula.Expr {
	switch e.Op {
	case formula.Number:
		return e
	case formula.Named:
		return values[e.Name]
	}
	return formula.Binary(e.Op, substitute(e.X, values), substitute(e.Y, values))
}

// callees lists the kernels that a kernel's statements call, directly or not.
func (k *Kernel) callees() (all []*Kernel) {
	var visit func(m *module, b *syntax.Block)
	visit = func(m *module, b *syntax.Block) {
		for _, s := range b.Stmts {
			if call := callOf(s); call != nil && m.funcs[call.name] == nil {
				if callee := m.kernels[call.name]; callee != nil && !slices.Contains(all, callee) {
					all = append(all, callee)
					visit(callee.module, callee.decl.Body)
				}
			}
			for _, inner := range s.Blocks() {
				visit(m, inner)
			}
		}
	}
	visit(k.module, k.decl.Body)
	return all
}
