package randprog

import "slices"

// reduction reduces over whole axes or the steps of open loops. It may take an axis of s, as a softmax does.
func (g *generator) reduction(class typ, s axes, depth int) *expr {
	g.fuel--
	var over axes
	reducible := g.scope.around.with(s...).where(func(a *axis) bool {
		return (a.kind == wholeAxis || a.kind == steppedFor) && s.covers(a.bounds())
	})
	if len(reducible) > 0 && g.seldom(4) {
		taken := pick(g, reducible...)
		over = axes{taken}
		s = s.where(func(a *axis) bool { return !axes{a}.closed().has(taken) })
	} else {
		over = axes{g.wholeAxisFor(s, max(64, mostVolume/s.volume()))}
	}
	if g.seldom(6) {
		over = over.with(g.wholeAxisFor(s.with(over...), 256/over.volume()))
	}
	how := g.word("sum sum sum sum max min")
	if g.favoursProducts && !g.oneIn(8) {
		how = "sum"
	}
	return g.reduced(how, class, s, over, depth)
}

// reduced draws how[over](...), with a type that widens to t and no axes but those of s.
func (g *generator) reduced(how string, t typ, s, over axes, depth int) *expr {
	class := classOf(t)
	x := choose(g,
		option[*expr]{"reduced value", 3, func() *expr { return g.expr(class, g.narrowed(s, over), depth-1) }},
		option[*expr]{"product", when(how == "sum", 2+2*min(len(s), 2)), func() *expr { return g.products(class, s, over, depth) }},
	)
	if arithmetic(x) == i64 && t != i64 && g.counts["v"] > 0 {
		x = convert(i32, x) // an i32 var could not take the result
	}
	if classOf(x.typ) != class {
		x = convert(class, x)
	}
	return safeReduce(how, over, x)
}

func (g *generator) products(class typ, s, over axes, depth int) *expr {
	x := g.product(class, s, over, depth)
	if g.seldom(6) {
		return binary(x, g.word("+ -"), g.product(class, s, over, depth-1))
	}
	return x
}

// product shares the axes of s out between two operands, and may add scales and a divisor.
func (g *generator) product(class typ, s, over axes, depth int) *expr {
	// The longest tiles become rows and columns more often than not.
	order := g.shuffled(s)
	if !g.oneIn(4) {
		slices.SortStableFunc(order, func(a, b *axis) int { return min(b.length, assumedTile) - min(a.length, assumedTile) })
	}
	var left, right axes
	for i, a := range order {
		if i == 0 || i > 1 && !g.oneIn(4) {
			left = append(left, a)
		}
		if i == 1 || i > 1 && g.oneIn(2) || i == 0 && g.oneIn(12) {
			right = append(right, a)
		}
	}
	t := typ(g.word("f16 f16 f16 f16 bf16 bf16 f32 f32 f8 f8 bf8 i8 " + map[bool]string{true: floatTypes, false: "i8 i4"}[g.oneIn(2)]))
	if class == i32 {
		t = typ(g.word("i8 i8 i8 " + integerTypes))
	}
	other := t
	if g.seldom(5) {
		other = g.typeIn(pick(g, class, class, i32))
	}
	sides := []axes{s.where(left.has), s.where(right.has)}
	factors := []*expr{g.factor(t, sides[0], over, depth), g.factor(other, sides[1], over, depth)}
	for range pick(g, 0, 0, 0, 0, 0, 1, 1, 2) {
		factors = append(factors, g.scale(class, pick(g, sides[0], sides[1], g.some(s)), over))
	}
	if g.oneIn(5) {
		g.random.Shuffle(len(factors), func(i, j int) { factors[i], factors[j] = factors[j], factors[i] })
	}
	if len(factors) > 2 && factors[0].form == literal && factors[1].form == literal { // their product may not fit its type
		factors[1], factors[2] = factors[2], factors[1]
	}
	x := factors[0]
	for _, factor := range factors[1:] {
		x = binary(x, "*", factor)
	}
	if g.oneIn(map[bool]int{true: 2, false: 10}[x.reach().tiny]) {
		x = binary(x, "/", g.divisor(x, class, pick(g, sides...), over))
	}
	if g.oneIn(16) {
		return unary("-", x)
	}
	return x
}

// factor is an operand of a product: from memory, or computed, perhaps by another product.
func (g *generator) factor(t typ, side, over axes, depth int) *expr {
	s := g.narrowed(side, over)
	if len(over) > 1 && g.oneIn(3) {
		s = s.without(pick(g, over...))
	}
	return choose(g,
		option[*expr]{"loaded factor", 8, func() *expr { return g.load(t, s) }},
		option[*expr]{"computed factor", 2, func() *expr { return as(t, g.expr(classOf(t), s, max(depth-1, 1))) }},
		option[*expr]{"reduced factor", when(g.fuel > 0, 4), func() *expr { return as(t, g.aggregate(classOf(t), s, depth-1)) }},
	)
}

// scale is a factor that is constant over runs of the summed axis, or over all of it.
func (g *generator) scale(class typ, s, over axes) *expr {
	return choose(g,
		option[*expr]{"group scale", 4, func() *expr {
			t := pick(g, class, g.typeIn(class))
			var dimensions []dimension
			for _, a := range g.narrowed(s, nil) {
				dimensions = append(dimensions, pick(g, g.distinctDimension, g.distinctDimension, g.groupedDimension)(a))
			}
			return g.access(roleInput, t, g.contents(t), append(dimensions, g.groupedDimension(pick(g, over...))))
		}},
		option[*expr]{"outer scale", 2, func() *expr { return g.expr(class, s, g.between(0, 1)) }},
		option[*expr]{"scalar scale", 1, func() *expr { return g.scalar(class) }},
		option[*expr]{"constant scale", 1, func() *expr { return g.constant(class) }},
		option[*expr]{"third operand", 1, func() *expr { return g.leaf(class, g.narrowed(s, over)) }},
	)
}

// divisor is a scale of about the dividend's magnitude, so that the quotient is an ordinary number.
func (g *generator) divisor(dividend *expr, class typ, s, over axes) *expr {
	x := g.scale(class, s, over)
	if largest := dividend.reach().largest; largest < tinyMagnitude {
		x = binary(x, "*", float("1e-39"))
	}
	return nonZero(x)
}
