package randprog

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// library has the ordered functions that are not built in, or that give several values. The hash is
// associative in wrapping arithmetic, and changes if any two elements change places.
const library = `fn chain(a1, b1, a2, b2) = (a1 * a2, b1 * a2 + b2)
fn later(a, b) = where(b != 0, b, a)
fn plus(a, b) = a + b
fn second(pair) {
    let _, b = pair
    return b
}
fn hash(n, x) = second(reduce[n](chain, (x | 1, x), (1, 0)))
fn running_hash(n, x) = second(scan[n](chain, (2 * x + 3, x), (1, 0)))
fn latest(n, x) = reduce[n](later, x, 0)
fn running_latest(n, x) = scan[n](later, x, 0)
fn total(n, x) = reduce[n](plus, x, 0)
fn top_index(e, r, x) = second(top[e, r](x))
fn top_value(e, r, x) {
    let v, _ = top[e, r](x)
    return v
}

`

func isInLibrary(name string) bool { return strings.Contains(library, "fn "+name+"(") }

func (e *expr) spellOrdered(operand string) string {
	names := strings.Join(slices.Concat(e.over, e.along).names(), ", ")
	if isInLibrary(e.text) {
		return e.text + "(" + names + ", " + operand + ")"
	}
	return e.text + "[" + names + "](" + operand + ")"
}

// regroupsSafely reports whether an ordered function gives the same in any grouping, up to rounding.
func (e *expr) regroupsSafely() bool {
	isFloatSum := e.typ.isFloat() && (e.text == "cumsum" || e.text == "total")
	return !isFloatSum || e.args[0].reach().largest < safeMagnitude
}

// ordered draws a scan, a top, or a reduction with a combiner.
func (g *generator) ordered(class typ, s axes, depth int) *expr {
	g.fuel--
	rows := s.where(func(a *axis) bool {
		return (a.kind == wholeAxis || a.kind == steppedFor) && s.covers(a.bounds()) && !s.without(a).closed().has(a)
	})
	ranks := rows.where(func(a *axis) bool { return a.kind == wholeAxis && len(a.start.axes()) == 0 })
	isFloat := class == f32
	apply := func(name string, over, along, from axes) *expr {
		operand, result := class, typ("")
		if strings.HasPrefix(name, "arg") || name == "top_index" {
			operand, result = pick(g, f32, f32, i32), i32
		}
		x := g.expr(operand, from, depth-1)
		e := &expr{form: ordered, text: name, typ: cmp.Or(result, arithmetic(x)), args: []*expr{x}, over: over, along: along}
		if classOf(e.typ) != class || !e.regroupsSafely() {
			e.args[0], e.typ = as(class, tamed(x)), class
		}
		return e
	}
	searched := func(beside axes) axes { return axes{g.wholeAxisFor(beside, max(64, mostVolume/beside.volume()))} }
	return choose(g,
		option[*expr]{"combined", 2, func() *expr {
			over := searched(s)
			return apply(g.word(map[bool]string{true: "latest total", false: "argmax argmax argmin hash latest"}[isFloat]), over, nil, g.narrowed(s, over))
		}},
		option[*expr]{"scan", when(len(rows) > 0, 8), func() *expr {
			names := "cumsum cumsum cummax running_latest" + map[bool]string{false: " running_hash running_hash"}[isFloat]
			return apply(g.word(names), nil, axes{pick(g, rows...)}, s)
		}},
		option[*expr]{"top", when(len(ranks) > 0, 4), func() *expr {
			along := axes{pick(g, ranks...)}
			over := along
			if !g.oneIn(4) {
				over = searched(s.without(along...))
			}
			return apply(map[bool]string{true: "top_value", false: "top_index"}[isFloat], over, along, g.narrowed(s.without(along...), over))
		}},
		option[*expr]{"softmax", when(isFloat && len(rows) > 0, 2), func() *expr {
			over, x := axes{pick(g, rows...)}, g.let(as(f32, g.expr(f32, s, depth-1)))
			p := g.let(floatCall(g.word("exp exp2"), binary(x, "-", reduce("max", over, x))))
			return binary(p, "/", withFixedZero(reduce("sum", over, p)))
		}},
	)
}

// openAxes takes the max from the axes that can do without it. Most get a block, which has them walked in passes.
func (g *generator) openAxes(p *Program) {
	live := p.liveParts()
	// What changes in a loop or in memory may need a workspace, whose size the host must know.
	needsWorkspace := slices.ContainsFunc(live.arguments, func(a *argument) bool { return a.role == roleInOut })
	walk(p.body, func(s *stmt) { needsWorkspace = needsWorkspace || live.stmts[s] && s.body != nil })
	for _, root := range live.exprs {
		root.walk(func(e *expr) { needsWorkspace = needsWorkspace || strings.HasPrefix(e.text, "top_") })
	}
	if needsWorkspace && slices.ContainsFunc(live.axes, func(a *axis) bool { return !a.start.isKnownToHost() || !a.end.isKnownToHost() }) {
		return
	}
	var masked axes // nothing may reduce over an open axis under a condition that varies along it
	walk(p.body, func(s *stmt) {
		isPlain := len(s.body) == 1 && s.body[0].kind == assign && s.body[0].x.form == load
		for _, condition := range s.conditions() {
			masked = masked.with(condition.axes().where(func(*axis) bool { return !isPlain })...)
		}
	})
	for _, a := range live.axes {
		if a.kind != wholeAxis || masked.has(a) || !a.hasMax || a.end.form == literal || live.axes.boundedBy(a, nil) || g.oneIn(8) {
			continue
		}
		a.isOpen = true
		if !g.oneIn(4) {
			p.keys = maps.Collect(maps.All(p.keys))
			p.keys["block."+a.name] = g.word("1 2 8 16 16 32 64 128")
		}
		if p.keys != nil && g.oneIn(4) {
			p.keys["split."+a.name] = g.word("2 3 8")
		}
	}
}

func (e *expr) isKnownToHost() bool {
	known := true
	e.walk(func(part *expr) { known = known && part.form != load && part.form != index })
	return known
}
