package dsl

import "tilec/dsl/internal/syntax"

// tuple is several values in parentheses, as a function with several results gives.
type tuple struct{ members []operand }

// blank is the name under which a let drops one of several values.
const blank = "_"

func (t *translator) tupleExpr(n *syntax.Node) value {
	members := make([]operand, len(n.Args))
	for i, arg := range n.Args {
		members[i] = t.bindable(t.eval(arg))
	}
	return &tuple{members}
}

// membersOf lists the values of a tuple, or else the one value.
func membersOf(x operand) []operand {
	if several, ok := x.value.(*tuple); ok {
		return several.members
	}
	return []operand{x}
}

// valueOf undoes membersOf.
func valueOf(members []operand) value {
	if len(members) == 1 {
		return members[0].value
	}
	return &tuple{members}
}

// unpack returns the given number of values. After a mistake, which wanted completes, they are unknown.
func (t *translator) unpack(x operand, count int, wanted string) []operand {
	members := membersOf(x)
	if len(members) == count {
		return members
	}
	if x.value != nil {
		t.failf(x.at, "%s gives %s, but %s", x.text(), plural(len(members), "value"), wanted)
	}
	return make([]operand, count)
}

// letSeveral translates let a, b = x.
func (t *translator) letSeveral(s *syntax.Let, x operand) {
	if s.Type != nil {
		t.failf(s.Type.Tokens, "a let with several names takes no type").Helpf("convert each value where it is used")
		x.value = nil
	}
	for i, member := range t.unpack(x, len(s.Names), "this let has "+plural(len(s.Names), "name")) {
		if s.Names[i].Text != blank {
			t.declare(s.Names[i], member.value)
		}
	}
}

// typedResults gives what a function returns its declared types.
func (t *translator) typedResults(x operand, types []*syntax.Type) value {
	var results []operand
	for i, member := range t.unpack(x, len(types), "the function declares "+plural(len(types), "result")) {
		member.value = t.typed(member, t.typeExpr(types[i].Tree()), syntax.Text(types[i].Tokens))
		results = append(results, member)
	}
	return valueOf(results)
}
