package dsl

import (
	"maps"
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
)

// Limits on one kernel, far above real use.
const (
	maxCallDepth = 64
	maxDepth     = 1000    // of expressions and blocks within each other, after inlining
	maxSteps     = 100_000 // expressions and statements, after inlining
	maxAxes      = 256
	longestHeld  = 1 << 16 // of an axis whose constant extent is its tile: no workgroup has more registers
	maxTile      = 1 << 20 // a step, or the extent of an axis that one tile holds
)

// translator checks one kernel and builds its IR in a single walk. Whatever has been
// reported evaluates to nil, and nothing more is said about anything made from it.
type translator struct {
	*report
	target     *target.Target
	kernel     *ir.Kernel
	openParams bool // a parameter may lack a value
	dropProbes bool // print and assert leave no operation
	probed     bool // one of them has been met

	index *indexer // nil, unless an editor asks

	scope *scope
	block *block
	frame *frame // the call being inlined, or nil
	axes  map[*ir.Axis]*axis
	loops []*axis // the open grid and for axes, outermost first

	combiners    map[combinerKey]*ir.Combiner // the built-in ones that have been used
	spelledTypes map[*ir.Arg]string           // as the signature writes them

	callers []caller              // the kernel calls being inlined, outermost first
	access  map[*ir.Arg]ir.Access // what the innermost of them may do with its tensors
	// written has the tensors that have been written so far, and finished those whose grids have ended too.
	written, finished map[*ir.Arg]bool
	partials          map[*ir.Op]*partial
	grids             int
	inGrid            bool
	atLaunch          bool // the expression is for the host, whose integers have 64 bits
	inShape           bool // an unknown name declares a size

	steps, depth int
	halted       bool // the rest of the kernel would only repeat a mistake
	skipped      bool // code was passed over because its condition is unknown
}

func newTranslator(m *module, t *target.Target, r *report) *translator {
	tr := &translator{report: r, target: t, scope: newScope(m, nil), block: newBlock(), axes: map[*ir.Axis]*axis{}}
	tr.kernel = &ir.Kernel{Body: tr.block.Block}
	tr.written, tr.partials = map[*ir.Arg]bool{}, map[*ir.Op]*partial{}
	tr.spelledTypes, tr.combiners = map[*ir.Arg]string{}, map[combinerKey]*ir.Combiner{}
	return tr
}

func (t *translator) span(at syntax.Tokens) diag.Span { return t.scope.module.source.Span(at) }

// failf reports a mistake, with the call through which it was reached.
func (t *translator) failf(at syntax.Tokens, format string, args ...any) *entry {
	if t.halted {
		return &entry{}
	}
	mistake := t.errorf(t.span(at), format, args...)
	if outermost := t.frame; outermost != nil {
		for outermost.caller != nil {
			outermost = outermost.caller
		}
		mistake.Notef("reached from the call of %s at %s", outermost.fn.decl.Name.Text, outermost.call)
	}
	if len(t.callers) > 0 {
		mistake.Notef("reached from the call of %s at %s", t.callers[0].callee.Name, t.callers[0].at)
	}
	return mistake
}

// enter counts one step of work and one level of depth, and reports whether to go on.
// Each call is paired with leave.
func (t *translator) enter(at syntax.Tokens) bool {
	t.steps++
	t.depth++
	switch {
	case t.halted || t.full():
	case t.steps > maxSteps:
		t.failf(at, "the kernel has more than %d expressions and statements once its functions are inlined", maxSteps)
	case t.depth > maxDepth:
		t.failf(at, "this is more than %d operations deep", maxDepth).Helpf("name parts of it with let")
	default:
		return true
	}
	t.halted = true
	return false
}

func (t *translator) leave() { t.depth-- }

// scope holds the names of one block. A function's scopes end at its parameters.
type scope struct {
	module *module
	parent *scope
	names  map[string]binding
}

type binding struct {
	value value
	at    diag.Span
}

func newScope(m *module, parent *scope) *scope {
	return &scope{module: m, parent: parent, names: map[string]binding{}}
}

// nested runs body in a scope of its own.
func (t *translator) nested(body func()) {
	outer := t.scope
	t.scope = newScope(outer.module, outer)
	body()
	t.scope = outer
}

func (t *translator) declare(name syntax.Name, v value) {
	switch earlier, taken := t.scope.names[name.Text]; {
	case isReservedType(name.Text):
		t.failf(name.Tokens, "%s is a type, so it cannot name anything else", name.Text)
		v = nil
	case taken && earlier.at.Line > 0:
		t.failf(name.Tokens, "%s is already declared", name.Text).Notef("the first is at %s", earlier.at)
		v = nil // later uses may mean either
	}
	t.scope.names[name.Text] = binding{v, t.span(name.Tokens)}
	t.indexDeclaration(name, v)
}

// yielding lists the built-in names that came after the first release, whose programs may use them
// for anything: for a size in a shape, and even where it is a type's name.
var yielding = strings.Fields("i16 u16 u32 sin cos pow argmax argmin cumsum cummax top reduce scan given")

func isReservedType(name string) bool { return isTypeName(name) && !slices.Contains(yielding, name) }

// lookupOwn finds what the program has declared.
func (t *translator) lookupOwn(name string) (value, bool) {
	for s := t.scope; s != nil; s = s.parent {
		if b, ok := s.names[name]; ok {
			return b.value, true
		}
	}
	if fn := t.scope.module.funcs[name]; fn != nil {
		return fn, true
	}
	return nil, false
}

func (t *translator) lookup(name string) (value, bool) {
	if v, ok := t.lookupOwn(name); ok {
		return v, true
	}
	if isTypeName(name) {
		return t.typeNamed(name), true
	}
	if v, ok := literals[name]; ok {
		return v, true
	}
	_, ok := arities[name]
	return builtin(name), ok
}

// undefined reports an unknown name once for each function or kernel.
func (t *translator) undefined(n *syntax.Node) {
	outermost := t.scope
	names := slices.Concat(typeNames(), slices.Collect(maps.Keys(arities)), slices.Collect(maps.Keys(literals)))
	names = slices.AppendSeq(names, maps.Keys(t.scope.module.funcs))
	var local []string
	for s := t.scope; s != nil; s = s.parent {
		local, outermost = slices.AppendSeq(local, maps.Keys(s.names)), s
	}
	mistake := t.failf(n.Tokens, "%s is not declared", n.Text)
	mistake.Help = syntax.Suggest(n.Text, append(local, names...))
	if _, isKernel := t.scope.module.kernels[n.Text]; isKernel {
		mistake.Message = n.Text + " is a kernel, which gives no value"
		mistake.Helpf("call it as a statement outside the grids, with its inputs and then its outputs")
	}
	outermost.names[n.Text] = binding{}
}

func typeNames() []string {
	names := []string{"f8", "bf8"}
	for _, typ := range elem.All() {
		names = append(names, typ.String())
	}
	return names
}

func isTypeName(name string) bool {
	_, ok := elem.Parse(name)
	return ok || name == "f8" || name == "bf8"
}

// typeNamed resolves the aliases, which without a target mean the OCP types.
func (t *translator) typeNamed(name string) elem.Type {
	f8, bf8 := elem.F8E4M3, elem.F8E5M2
	if t.target != nil {
		f8, bf8 = t.target.F8, t.target.BF8
	}
	switch name {
	case "f8":
		return f8
	case "bf8":
		return bf8
	}
	typ, _ := elem.Parse(name)
	return typ
}
