package dsl

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// signature declares the kernel's parameters, arguments and sizes.
func (t *translator) signature(k *Kernel, params map[string]string) {
	t.kernel.Name, t.kernel.Span = k.Name, k.Span
	var names []string
	for i, param := range k.Params {
		decl := k.decl.Params[i]
		if key := findKey(param.Name); key != nil && !key.hideable {
			t.failf(decl.Name.Tokens, "%s is a schedule key, so it cannot name a parameter", param.Name)
		}
		v := t.paramValue(param, decl, params)
		t.declare(decl.Name, v)
		t.kernel.Params = append(t.kernel.Params, ir.Param{Name: param.Name, Value: fmt.Sprint(v)})
		names = append(names, param.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if k.param(name) == nil && k.Arg(name) == nil {
			t.errorf(diag.Span{}, "%s has no parameter %s", k.Name, name).Help = suggest(name, "its parameters are", names)
		}
	}
	t.arguments(k, params)
}

func (t *translator) paramValue(param Param, decl *syntax.Param, params map[string]string) value {
	text, given := params[param.Name]
	switch {
	case given:
		v, _ := t.parseParam(text)
		if _, isType := v.(elem.Type); v != nil && (isType == param.IsType || isType && decl.Default == nil) {
			return v
		}
		if param.IsType {
			t.failf(decl.Name.Tokens, "%s must be a type, not %q", param.Name, text).Help = suggest(text, "the types are", typeNames())
		} else {
			t.failf(decl.Name.Tokens, "%s must be an integer, not %q", param.Name, text)
		}
	case decl.Default != nil:
		x := t.eval(decl.Default.Tree())
		switch x.value.(type) {
		case int64, elem.Type:
			return x.value
		}
		t.expected(x, "a type or an integer")
	case !t.openParams:
		t.failf(decl.Name.Tokens, "%s has no value", param.Name).Helpf("give it a default, or set it: --set %s=...", param.Name)
	}
	return nil
}

func (t *translator) parseParam(text string) (value, bool) {
	if isTypeName(text) {
		return t.typeNamed(text), true
	}
	if i, err := strconv.ParseInt(text, 10, 64); err == nil {
		return i, true
	}
	return nil, false
}

// arguments declares every name before it reads any shape, which may use a later scalar.
func (t *translator) arguments(k *Kernel, forms map[string]string) {
	writes := false
	for _, declared := range k.Args {
		arg := &ir.Arg{Name: declared.Name, Span: declared.Span, Access: declared.Access, Shape: make([]*formula.Expr, declared.Rank)}
		arg.Type = t.typeExpr(declared.decl.Type.Tree())
		t.spelledTypes[arg] = declared.Type
		var v value
		switch {
		case arg.IsScalar() && arg.Access != ir.In:
			t.failf(declared.decl.Tokens, "a scalar is passed by value, so %s cannot be written", arg.Name).
				Helpf("make it a tensor: %s[1]", declared.Type)
		case arg.Type != elem.None:
			v = t.inForm(declared, arg, forms[arg.Name])
		}
		t.declare(declared.decl.Name, v)
		t.kernel.Args = append(t.kernel.Args, arg)
		writes = writes || arg.Access != ir.In
	}
	var missing []Arg
	for i, declared := range k.Args {
		if t.kernel.Args[i].IsScalar() {
			missing = append(missing, declared)
			continue
		}
		for dim, expr := range declared.decl.Shape {
			t.kernel.Args[i].Shape[dim] = t.extent(expr.Tree())
		}
	}
	for _, declared := range missing {
		t.absentSizes(declared)
	}
	if !writes {
		t.failf(k.decl.Name.Tokens, "%s has no output", k.Name).Helpf("add -> (y: ...), or mark an argument inout")
		for _, arg := range t.kernel.Args {
			arg.Access = ir.InOut // or each store would be reported as well
		}
	}
}

// extent reads one dimension of an argument's shape, which may declare sizes, or gives nil.
func (t *translator) extent(n *syntax.Node) *formula.Expr {
	t.inShape = true
	defer func() { t.inShape = false }()
	return t.checkedExtent(n)
}

func (t *translator) checkedExtent(n *syntax.Node) *formula.Expr {
	extent := t.launchExpr(n, integers)
	if extent != nil && extent.Op == formula.Number && (extent.Value < 0 || !fits(extent.Value, elem.I32)) {
		t.failf(n.Tokens, "this extent is %d; it must be from 0 to %s", extent.Value, describeLimit(elem.I32, "max"))
		return nil
	}
	return extent
}
