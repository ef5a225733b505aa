package dsl

import (
	"slices"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// combinerKey names a built-in combiner.
type combinerKey struct {
	name string
	typ  elem.Type
}

// newCombiner translates a function of two tuples into a block of its own. It gives nil if join does.
func (t *translator) newCombiner(at syntax.Tokens, name string, identities []*ir.Op, join func(left, right []operand) []*ir.Op) *ir.Combiner {
	outer := t.block
	t.block = newBlock()
	defer func() { t.block = outer }()

	c := &ir.Combiner{Name: name, Body: t.block.Block}
	for _, identity := range identities {
		c.Identities = append(c.Identities, &ir.Op{Code: ir.Const, Span: identity.Span, Type: identity.Type, Bits: identity.Bits})
	}
	var parameters []operand
	used := map[*ir.Op]bool{}
	for _, identity := range slices.Concat(identities, identities) {
		parameter := &ir.Op{Code: ir.Parameter, Span: t.span(at), Type: identity.Type}
		c.Body.Ops, parameters, used[parameter] = append(c.Body.Ops, parameter), append(parameters, operand{parameter, at}), true
	}
	joined := join(parameters[:c.Size()], parameters[c.Size():])
	if joined == nil {
		return nil
	}
	t.emit(at, &ir.Op{Code: ir.Yield, Args: joined})
	prune(c.Body, used)
	return c
}

// running translates cumsum[n](x) and cummax[n](x).
func (t *translator) running(n *syntax.Node, name string) value {
	a, x := t.oneOrderedAxis(n, name), t.soleNumber(n)
	if a == nil || x == nil {
		return nil
	}
	key, code := combinerKey{name, x.Type}, map[string]ir.Code{"cumsum": ir.Add, "cummax": ir.Max}[name]
	if t.combiners[key] == nil {
		t.combiners[key] = t.newCombiner(n.Tokens, name, ir.Builtin(code, x.Type).Identities, func(left, right []operand) []*ir.Op {
			return []*ir.Op{t.apply(n.Tokens, code, x.Type, left[0].value.(*ir.Op), right[0].value.(*ir.Op))}
		})
		t.combiners[key].Commutative = true
	}
	return valueOf(t.scan(n.Tokens, t.combiners[key], a, []*ir.Op{x}))
}

// scan gives unknown values after a mistake.
func (t *translator) scan(at syntax.Tokens, c *ir.Combiner, a *axis, tuple []*ir.Op) []operand {
	if !t.hasRows(at, a, axesOf(tuple)) {
		return make([]operand, len(tuple))
	}
	var args []*ir.Op
	for _, identity := range c.Identities {
		args = append(args, t.emit(at, &ir.Op{Code: ir.Const, Type: identity.Type, Bits: identity.Bits}))
	}
	axes := axesOf(tuple).Union(a.bounds).Union(ir.Axes{a.Axis})
	return t.results(at, &ir.Op{Code: ir.Scan, Combiner: c, Axis: a.Axis, Axes: axes, Args: append(args, tuple...)})
}

func (t *translator) reduceWith(at syntax.Tokens, c *ir.Combiner, a *axis, tuple []*ir.Op) []operand {
	return t.results(at, &ir.Op{Code: ir.Reduce, Combiner: c, Axis: a.Axis, Axes: t.reducedAxes(a.Axis, axesOf(tuple)), Args: tuple})
}

// withCombiner translates reduce[n](f, x, identity) and scan[n](f, x, identity).
func (t *translator) withCombiner(n *syntax.Node, name string) value {
	a := t.oneOrderedAxis(n, name)
	if len(n.Args) != 3 {
		t.failf(n.Tokens, "%s takes a function, values and their identities", name).Helpf("write %s(f, (x, y), (0, 1))", syntax.Text(n.X.Tokens))
		return nil
	}
	f, members := t.head(n.Args[0]), t.readEach(membersOf(t.eval(n.Args[1])))
	identities := t.readEach(t.unpack(t.eval(n.Args[2]), len(members), "there must be an identity for each of "+plural(len(members), "value")))
	if !t.isCombiner(f, len(members)) || !t.all(anyValue, members...) || !t.all(anyValue, identities...) || a == nil {
		return nil
	}
	u := &userCombiner{at: f.at, fn: f.value, identities: identities}
	for i, identity := range identities {
		if op, isTile := identity.value.(*ir.Op); isTile && op.Code != ir.Const {
			t.expected(identity, "a compile-time value")
			return nil
		}
		u.types = append(u.types, t.meet(members[i], identity))
	}
	if slices.Contains(u.types, elem.None) {
		return nil
	}
	c := t.translateCombiner(u)
	if c == nil {
		return nil
	}
	var tuple []*ir.Op
	for i, member := range members {
		tuple = append(tuple, t.asNumber(member, u.types[i]))
	}
	if slices.Contains(tuple, nil) {
		return nil
	}
	if name == "scan" {
		return valueOf(t.asTypes(t.scan(n.Tokens, c, a, tuple), u.types))
	}
	return valueOf(t.asTypes(t.reduceWith(n.Tokens, c, a, tuple), u.types))
}

func (t *translator) readEach(operands []operand) (read []operand) {
	for _, x := range operands {
		read = append(read, t.read(x))
	}
	return read
}

// isCombiner checks that f is a function of two tuples of the given size.
func (t *translator) isCombiner(f operand, size int) bool {
	fn, isOwn := f.value.(*function)
	switch {
	case isOwn && len(fn.decl.Params) != 2*size:
		t.failf(f.at, "%s has %s, but joining %s with as many takes %d", f.text(), plural(len(fn.decl.Params), "parameter"), plural(size, "value"), 2*size).
			Notef("a combiner takes the earlier indices' values, and then the later ones'")
		return false
	case !isOwn && f.value != nil:
		t.failf(f.at, "expected the name of a fn, but %s is %s", f.text(), describe(f.value)).Helpf("declare one, as in fn times(a, b) = a * b")
	}
	return isOwn
}

// userCombiner is a function as reduce or scan is given it.
type userCombiner struct {
	at         syntax.Tokens
	fn         value
	identities []operand
	types      []elem.Type // of the members: f32, i32, i64 or bool
}

// asNumber gives a member its type, or for a bool, i32: the IR's combiners join only numbers.
func (t *translator) asNumber(x operand, typ elem.Type) *ir.Op {
	op := t.widen(x, typ)
	if op == nil || typ != elem.Bool {
		return op
	}
	if op.Code == ir.Const {
		return t.constant(x.at, int64(op.Bits), elem.I32)
	}
	return t.apply(x.at, ir.Convert, elem.I32, op)
}

// asTypes undoes asNumber.
func (t *translator) asTypes(members []operand, types []elem.Type) (typed []operand) {
	for i, member := range members {
		if types[i] == elem.Bool {
			member.value = t.cast(member.at, elem.Bool, member)
		}
		typed = append(typed, member)
	}
	return typed
}

// translateCombiner gives nil after a mistake. Where the function returns a wider type than a
// member has, as it may for a count that is written 1, the member takes that type.
func (t *translator) translateCombiner(u *userCombiner) *ir.Combiner {
	fn, widened := u.fn.(*function), false
	var identities []*ir.Op
	for i, identity := range u.identities {
		if op, isTile := identity.value.(*ir.Op); isTile && op.Type != elem.Bool {
			identity.value = constantValue(op)
		}
		identities = append(identities, t.asNumber(identity, u.types[i]))
	}
	if slices.Contains(identities, nil) {
		return nil
	}
	c := t.newCombiner(u.at, fn.decl.Name.Text, identities, func(left, right []operand) (joined []*ir.Op) {
		result := operand{t.expand(u.at, fn, slices.Concat(t.asTypes(left, u.types), t.asTypes(right, u.types))), u.at}
		results := t.readEach(t.unpack(t.bindable(result), len(left), "it must give one for each that it joins"))
		if !t.all(anyValue, results...) {
			return nil
		}
		for i, x := range results {
			if typ := common(left[i], x); u.types[i] != elem.Bool && typ != u.types[i] {
				u.types[i], widened = typ, true
			}
			joined = append(joined, t.asNumber(operand{x.value, u.at}, u.types[i]))
		}
		if slices.Contains(joined, nil) {
			return nil
		}
		return joined
	})
	switch {
	case c == nil:
		return nil
	case widened:
		return t.translateCombiner(u)
	case !t.isElementwise(u.at, c) || !t.keepsLaws(u, c):
		return nil
	}
	c.Commutative = isSymmetric(c)
	return c
}

func (t *translator) isElementwise(at syntax.Tokens, c *ir.Combiner) bool {
	for _, op := range c.Body.Ops[2*c.Size() : len(c.Body.Ops)-1] {
		if op.Code != ir.Const && !op.Code.IsElementwise() {
			t.failf(at, "%s cannot be a combiner, since it does more than compute with its parameters", c.Name).
				Notef("see %s", op.Span).Helpf("use only let, operators and functions of single elements in it")
			return false
		}
	}
	return true
}
