package dsl

import (
	"fmt"
	"slices"
	"strings"

	"tilec/dsl/internal/syntax"
	"tilec/ir"
	"tilec/ir/elem"
)

// arities has the built-in functions and how many arguments each takes; min, max,
// print and assert also take other numbers, and those of alongAxis need an axis.
var arities = map[string]int{
	"where": 3, "clamp": 3, "min": 2, "max": 2, "cdiv": 2, "bitcast": 2, "abs": 1, "sum": 1, "print": 1, "assert": 1,
	"round": 1, "floor": 1, "ceil": 1, "sqrt": 1, "rsqrt": 1, "exp": 1, "exp2": 1, "log": 1, "log2": 1, "tanh": 1, "erf": 1,
	"sin": 1, "cos": 1, "pow": 2, "given": 1, "usual_step": 0,
	"argmax": 1, "argmin": 1, "cumsum": 1, "cummax": 1, "top": 1, "reduce": 3, "scan": 3,
}

var reductions = map[string]ir.Code{"sum": ir.ReduceSum, "max": ir.ReduceMax, "min": ir.ReduceMin}

// alongAxis lists the functions that are written f[n](x).
var alongAxis = strings.Fields("sum max min argmax argmin cumsum cummax top reduce scan")

func (t *translator) call(n *syntax.Node) value {
	if head := n.X; head.Kind == syntax.Index && head.X.Kind == syntax.Ident && slices.Contains(alongAxis, head.X.Text) {
		return t.callAlongAxis(n, head.X.Text)
	}
	if head := n.X; head.Kind == syntax.Index && head.X.Kind == syntax.Ident && head.X.Text == "print" {
		return t.print(n, head.Args)
	}
	callee := t.head(n.X)
	switch f := callee.value.(type) {
	case *function:
		return t.inline(n, f)
	case builtin:
		return t.callBuiltin(n, string(f))
	case elem.Type:
		if args := t.exprs(n.Args); t.takes(n, 1) {
			return t.cast(n.Tokens, f, args[0])
		}
		return nil
	}
	t.expected(callee, "a function or a type")
	t.exprs(n.Args)
	return nil
}

func (t *translator) callAlongAxis(n *syntax.Node, name string) value {
	switch name {
	case "argmax", "argmin":
		return t.argExtreme(n, name)
	case "top":
		return t.top(n)
	case "cumsum", "cummax":
		return t.running(n, name)
	case "reduce", "scan":
		return t.withCombiner(n, name)
	}
	return t.reduction(n, reductions[name])
}

// takes checks the number of a call's arguments.
func (t *translator) takes(call *syntax.Node, count int) bool {
	if len(call.Args) != count {
		t.failf(call.Tokens, "%s takes %s, not %d", syntax.Text(call.X.Tokens), plural(count, "argument"), len(call.Args))
	}
	return len(call.Args) == count
}

func plural(count int, noun string) string {
	if count == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", count, noun)
}

func (t *translator) callBuiltin(n *syntax.Node, name string) value {
	switch name {
	case "print":
		return t.print(n, nil)
	case "assert":
		return t.assert(n)
	case "given":
		return t.given(n)
	}
	args, at := t.exprs(n.Args), n.Tokens
	switch {
	case name == "top":
		t.failf(at, "top needs the axis to search and the axis of its results").Helpf("write top[e, r](...)")
		return nil
	case slices.Contains(alongAxis, name) && (arities[name] != 2 || len(args) == 1):
		t.failf(at, "%s needs an axis to reduce over", name).Helpf("write %s[k](...)", name)
		return nil
	case reductions[name] != "" && len(args) > 1:
		result := args[0]
		for _, arg := range args[1:] {
			result = operand{t.binary(at, name, result, arg), at}
		}
		return result.value
	case !t.takes(n, arities[name]):
		return nil
	}
	switch name {
	case "where":
		return t.where(at, args[0], args[1], args[2])
	case "clamp":
		return t.binary(at, "min", operand{t.binary(at, "max", args[0], args[1]), at}, args[2])
	case "usual_step":
		return t.usualStep()
	case "cdiv":
		return t.binary(at, name, args[0], args[1])
	case "pow":
		return t.pow(at, args[0], args[1])
	case "bitcast":
		return t.bitcast(at, args[0], args[1])
	case "abs":
		return t.unary(at, name, args[0])
	}
	switch code := ir.Code(name); {
	case !t.all(numbers, args[0]):
		return nil
	case args[0].isConstant():
		return floatFunctions[code](toFloat(args[0].value))
	default:
		return t.apply(at, code, elem.F32, t.widen(args[0], elem.F32))
	}
}

// usualStep is a step whose tiles keep the target's matrix instructions busy, and still fit its registers.
func (t *translator) usualStep() int64 {
	if t.target != nil && slices.ContainsFunc(t.target.MMAs, func(m *ir.MMA) bool { return m.ReadsShared }) {
		return 128
	}
	return 64
}

func (t *translator) pow(at syntax.Tokens, x, y operand) value {
	switch {
	case !t.all(numbers, x, y):
		return nil
	case x.isConstant() && y.isConstant():
		return t.fold(at, ir.Pow, elem.F32, x.value, y.value)
	}
	return tile(t.apply(at, ir.Pow, elem.F32, t.widen(x, elem.F32), t.widen(y, elem.F32)))
}

func (t *translator) where(at syntax.Tokens, cond, yes, no operand) value {
	if !t.all(bools, cond) || anyUnknown(yes, no) {
		return nil
	}
	picked := no
	if cond.value == true {
		picked = yes
	}
	if cond.isConstant() && yes.typ() == elem.None && no.typ() == elem.None {
		return picked.value // one of two types, say
	}
	if !t.all(anyValue, yes, no) {
		return nil
	}
	switch typ := t.selected(yes, no); {
	case typ == elem.None:
		return nil
	case !cond.isConstant():
		return tile(t.apply(at, ir.Select, typ, cond.value.(*ir.Op), t.widen(yes, typ), t.widen(no, typ)))
	case !yes.isConstant() || !no.isConstant():
		return tile(t.widen(picked, typ))
	case typ == elem.F32:
		return toFloat(picked.value)
	}
	return picked.value
}

// selected is the type of a choice between two values: a narrow one if it holds both.
func (t *translator) selected(x, y operand) elem.Type {
	if x.isConstant() {
		x, y = y, x
	}
	if typ := x.typ(); !x.isConstant() && typ != elem.Bool {
		sameKind := y.typ().IsInt() || y.typ().IsFloat() && typ.IsFloat()
		if y.typ() == typ && !y.isConstant() || y.isConstant() && sameKind && holds(typ, toFloat(y.value)) {
			return typ
		}
	}
	return t.meet(x, y)
}
