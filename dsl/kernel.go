package dsl

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/target"
)

// Kernel is a kernel as declared, before its parameters are fixed.
type Kernel struct {
	Name   string
	Span   diag.Span
	Params []Param
	Args   []Arg // inputs, then outputs

	module    *module
	decl      *syntax.Kernel
	schedules []*syntax.Schedule
}

// Param is a compile-time parameter: a type or an integer.
type Param struct {
	Name    string
	Span    diag.Span
	IsType  bool   // as its default or its use shows
	Default string // as written, so perhaps f8, bf8 or an earlier parameter; "" if none
}

// Arg is a tensor or scalar argument.
type Arg struct {
	Name      string
	Span      diag.Span
	Access    ir.Access
	Type      string // as written
	TypeParam string // the parameter that is its element type, or ""
	Rank      int    // 0 for a scalar
	Optional  bool

	decl *syntax.Arg
}

// Shape gives the extents as written.
func (a Arg) Shape() (extents []string) {
	for _, extent := range a.decl.Shape {
		extents = append(extents, syntax.Text(extent.Tokens))
	}
	return extents
}

func newKernel(m *module, decl *syntax.Kernel) *Kernel {
	k := &Kernel{Name: decl.Name.Text, Span: m.source.Span(decl.Name.Tokens), module: m, decl: decl}
	usedAsType := typeUses(decl)
	for _, p := range decl.Params {
		param := Param{Name: p.Name.Text, Span: m.source.Span(p.Name.Tokens), IsType: usedAsType[p.Name.Text]}
		if p.Default != nil {
			param.Default, param.IsType = syntax.Text(p.Default.Tokens), k.isType(p.Default.Tree())
		}
		k.Params = append(k.Params, param)
	}
	for i, a := range slices.Concat(decl.Inputs, decl.Outputs) {
		arg := Arg{Name: a.Name.Text, Span: m.source.Span(a.Tokens), Access: ir.In, Type: syntax.Text(a.Type.Tokens), Rank: len(a.Shape), decl: a}
		arg.Optional = a.Optional
		if a.InOut {
			arg.Access = ir.InOut
		} else if i >= len(decl.Inputs) {
			arg.Access = ir.Out
		}
		if k.param(arg.Type) != nil {
			arg.TypeParam = arg.Type
		}
		k.Args = append(k.Args, arg)
	}
	return k
}

// typeUses finds the names that stand where only a type can: T[...], T(x) and T.max.
func typeUses(decl *syntax.Kernel) map[string]bool {
	uses := map[string]bool{}
	for _, arg := range slices.Concat(decl.Inputs, decl.Outputs) {
		uses[arg.Type.Name.Text] = true
	}
	for _, stmt := range decl.Body.Stmts {
		for i, token := range stmt.Tokens[1:] {
			switch token.Value {
			case "(", ".":
				uses[stmt.Tokens[i].Value] = true
			case ":":
				uses[stmt.Tokens[i+2].Value] = true
			}
		}
	}
	return uses
}

// isType reports whether a parameter's default is a type.
func (k *Kernel) isType(n *syntax.Node) bool {
	switch n.Kind {
	case syntax.Ident:
		earlier := k.param(n.Text)
		return earlier == nil || earlier.IsType
	case syntax.Property:
		return n.Text == "acc"
	case syntax.Call:
		return n.X.Text == "where" && len(n.Args) == 3 && k.isType(n.Args[1])
	}
	return false
}

func (k *Kernel) param(name string) *Param {
	for i := range k.Params {
		if k.Params[i].Name == name {
			return &k.Params[i]
		}
	}
	return nil
}

// Signature returns the kernel's name, parameters and arguments on one line.
func (k *Kernel) Signature() string {
	list := func(args []*syntax.Arg) string {
		var texts []string
		for _, arg := range args {
			texts = append(texts, syntax.Text(arg.Tokens))
		}
		return "(" + strings.Join(texts, ", ") + ")"
	}
	var params []string
	for _, param := range k.Params {
		params = append(params, strings.TrimSuffix(param.Name+" = "+param.Default, " = "))
	}
	text := k.Name
	if len(params) > 0 {
		text += "<" + strings.Join(params, ", ") + ">"
	}
	text += list(k.decl.Inputs)
	if len(k.decl.Outputs) > 0 {
		text += " -> " + list(k.decl.Outputs)
	}
	return text
}

// Instantiate fixes the parameters, checks the kernel and translates it. A parameter
// that params lacks takes its default. The result belongs to the caller.
func (k *Kernel) Instantiate(params map[string]string, t *target.Target) (*ir.Kernel, error) {
	translate := func(dropProbes bool) *translator {
		tr := newTranslator(k.module, t, &report{})
		tr.dropProbes = dropProbes
		tr.signature(k, params)
		tr.body(k)
		return tr
	}
	whole := translate(false)
	if whole.err() != nil {
		// The schedules' mistakes come in the same run.
		rest := newTranslator(k.module, t, whole.report)
		rest.signature(k, params)
		rest.schedules(k)
		return nil, rest.err()
	}
	if !whole.probed {
		return whole.kernel, nil
	}
	plain := translate(true).kernel
	plain.Probed = whole.kernel
	return plain, nil
}

// SolveParams finds the integer parameters that params lacks and that an input's extent
// of the form c * X + d gives. shapes holds extents in elements, by argument name.
func (k *Kernel) SolveParams(params map[string]string, shapes map[string][]int64) map[string]string {
	inputs := maps.Clone(shapes)
	for _, arg := range k.Args {
		if arg.Access == ir.Out {
			delete(inputs, arg.Name)
		}
	}
	return k.solveParams(params, inputs)
}

// solveParams takes a negative extent to be unknown.
func (k *Kernel) solveParams(params map[string]string, shapes map[string][]int64) map[string]string {
	known := map[string]string{}
	maps.Copy(known, params)
	solved := map[string]string{}
	for {
		name, value, ok := k.solveOne(known, shapes)
		if !ok {
			return solved
		}
		known[name] = strconv.FormatInt(value, 10)
		solved[name] = known[name]
	}
}

// solveOne reads the shapes with the unknown parameters standing as sizes.
func (k *Kernel) solveOne(known map[string]string, shapes map[string][]int64) (string, int64, bool) {
	tr := newTranslator(k.module, nil, &report{})
	for name, text := range known {
		if value, ok := tr.parseParam(text); ok {
			tr.scope.names[name] = binding{value: value}
		}
	}
	for _, arg := range k.Args {
		if len(shapes[arg.Name]) != arg.Rank {
			continue
		}
		for dim, expr := range arg.decl.Shape {
			extent := tr.extent(expr.Tree())
			if extent == nil || len(extent.Names()) != 1 || shapes[arg.Name][dim] < 0 {
				continue
			}
			name := extent.Names()[0]
			if _, given := known[name]; given || k.param(name) == nil || k.param(name).IsType {
				continue
			}
			if c, d, ok := linear(extent); ok && c != 0 && (shapes[arg.Name][dim]-d)%c == 0 {
				return name, (shapes[arg.Name][dim] - d) / c, true
			}
		}
	}
	return "", 0, false
}

// linear writes a formula of one name as c * name + d.
func linear(e *formula.Expr) (c, d int64, ok bool) {
	switch e.Op {
	case formula.Number:
		return 0, e.Value, true
	case formula.Named:
		return 1, 0, true
	}
	cx, dx, okX := linear(e.X)
	cy, dy, okY := linear(e.Y)
	switch e.Op {
	case formula.Add:
		return cx + cy, dx + dy, okX && okY
	case formula.Sub:
		return cx - cy, dx - dy, okX && okY
	case formula.Mul:
		return cx*dy + cy*dx, dx * dy, okX && okY && (cx == 0 || cy == 0)
	}
	return 0, 0, false
}
