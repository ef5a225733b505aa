package randprog

import (
	"slices"

	"tilec/internal/abi"
)

const (
	floatTypes   = "f32 f32 f32 f32 f16 f16 f16 bf16 bf16 f8 bf8 f8e4m3 f8e5m2 f8e4m3fnuz f8e5m2fnuz f4e2m1 f8e8m0"
	integerTypes = "i32 i32 i32 i32 i32 i64 i16 i8 i8 u32 u16 u8 i4 u4"
)

func (g *generator) newTensor(r role, t typ, data Tensor, shape ...*expr) *argument {
	prefix := map[role]string{roleInput: "x", roleInOut: "z", roleOutput: "y"}[r]
	if g.strided && (r == roleInput || t.elem().Bits() >= 8) && !g.oneIn(3) {
		data.Layout = g.layout(len(shape), t)
	}
	a := &argument{name: g.name(prefix), role: r, typ: t, shape: shape, tensor: data, staged: r == roleInput && g.stages && g.oneIn(4)}
	// An absent input reads as 0, so the program must already allow for that value.
	if r == roleInput && !a.staged && data.Fill == FillIntegers && data.Low <= 0 && data.High > 0 && g.oneIn(12) {
		a.form = pick(g, abi.Given, abi.Absent)
	}
	return a
}

func (g *generator) layout(rank int, t typ) (l Layout) {
	if g.oneIn(2) {
		l.Order = g.random.Perm(rank)
	}
	if g.oneIn(3) {
		l.Offset = pick(g, 1, 2, 3, 4, 8, 16)
	}
	if g.oneIn(3) {
		l.Padding = pick(g, 1, 2, 4, 16, 64)
	}
	l.Spread = t.elem().Bits() >= 8 && g.oneIn(10)
	return l
}

// contents favours small integers, whose arithmetic is exact.
func (g *generator) contents(t typ) Tensor {
	holdsTiny := t == f32 || t == "bf16"
	switch {
	case t == boolean:
		return Tensor{Fill: FillIntegers, High: 1}
	case g.oneIn(2) && (g.unusual == FillBits || g.unusual == FillTiny && holdsTiny || g.unusual != "" && g.unusual != FillTiny && t.isFloat()):
		return Tensor{Fill: g.unusual}
	case t == e8m0:
		return Tensor{Fill: FillPowers}
	case t.isFloat() && g.oneIn(4):
		return Tensor{Fill: pick(g, FillNormal, FillNormal, FillPowers)}
	case t.elem().Bits() <= 8 && !t.isFloat() && g.oneIn(2):
		return Tensor{Fill: FillBits}
	case t.elem().Min() == 0:
		return Tensor{Fill: FillIntegers, High: 7}
	}
	return Tensor{Fill: FillIntegers, Low: -3, High: 4}
}

// dimension is one extent of a tensor, with its subscript.
type dimension struct{ extent, subscript *expr }

func (g *generator) access(r role, t typ, data Tensor, dimensions []dimension) *expr {
	if len(dimensions) == 0 || len(dimensions) < 4 && t.elem().Bits() >= 8 && g.oneIn(25) {
		at := g.random.IntN(len(dimensions) + 1)
		dimensions = slices.Insert(dimensions, at, dimension{integer(3), integer(pick(g, 0, 1, 2, 2, when(r == roleInput, 3)))})
	}
	var shape, subscripts []*expr
	for _, d := range dimensions {
		shape, subscripts = append(shape, d.extent), append(subscripts, d.subscript)
	}
	return element(g.newTensor(r, t, data, shape...), subscripts...)
}

// load reads a new tensor along all of s, or an earlier one in another way.
func (g *generator) load(t typ, s axes) *expr {
	var dimensions []dimension
	for _, a := range g.mostlyInOrder(s) {
		dimensions = append(dimensions, g.anyDimension(a, s))
	}
	e := g.access(roleInput, t, g.contents(t), dimensions)
	earlier := slices.DeleteFunc(slices.Clone(g.inputs), func(a *argument) bool { return a.typ != t || len(a.shape) != len(e.args) })
	if len(earlier) > 0 && g.oneIn(8) {
		e.argument = pick(g, earlier...)
	}
	g.inputs = append(g.inputs, e.argument)
	return e
}

// position counts along an axis from about 0.
func (g *generator) position(a *axis) *expr {
	isShort := a.kind == wholeAxis && len(a.start.axes()) > 0 && a.length < 16 // most rows would miss the tensor
	if a.distant && !g.oneIn(16) || a.start != nil && a.partition == nil && (g.seldom(5) || isShort && g.oneIn(2)) {
		return binary(indexOf(a), "-", a.start.clone())
	}
	return indexOf(a)
}

// distinctDimension gives each index of a its own element, or none.
func (g *generator) distinctDimension(a *axis) dimension {
	at := g.position(a)
	return choose(g,
		option[dimension]{"plain subscript", 24, func() dimension { return dimension{a.extent, at} }},
		option[dimension]{"offset subscript", 1 + when(a.length > 2, 2), func() dimension {
			return dimension{a.extent, binary(at, g.word("+ -"), g.uniform(g.upTo(a.length/2, 1, 1, 2, 3, 4, 8, 16)))}
		}},
		option[dimension]{"strided subscript", 1, func() dimension {
			stride := integer(pick(g, 2, 2, 3, 4))
			return dimension{pick(g, a.extent, binary(stride, "*", a.extent)), binary(binary(stride.clone(), "*", at), "+", integer(g.between(0, 1)))}
		}},
		option[dimension]{"reversed subscript", 1, func() dimension { return dimension{a.extent, mirrored(a, at)} }},
		option[dimension]{"other extent", 1, func() dimension {
			return dimension{pick(g, binary(a.extent, "+", integer(3)), call("cdiv", a.extent, integer(2)), integer(16)), at}
		}},
		option[dimension]{"wide subscript", 1, func() dimension { return dimension{a.extent, convert(i64, at)} }},
		option[dimension]{"permuted subscript", when(a.isPlain(), 1), func() dimension {
			return dimension{a.extent, element(g.newTensor(roleInput, pick(g, i32, i32, i64), Tensor{Fill: FillPermutation}, a.extent), at)}
		}},
	)
}

func mirrored(a *axis, at *expr) *expr {
	return binary(binary(a.extent.clone(), "-", integer(1)), "-", at)
}

// anyDimension may send several indices to one element, and may use the other axes of s.
func (g *generator) anyDimension(a *axis, s axes) dimension {
	return choose(g,
		option[dimension]{"distinct subscript", 30, func() dimension { return g.distinctDimension(a) }},
		option[dimension]{"grouped subscript", 2, func() dimension { return g.groupedDimension(a) }},
		option[dimension]{"cyclic subscript", 1, func() dimension {
			period := pick(g, 2, 3, 8, 16, 32)
			return dimension{integer(period), binary(indexOf(a), "%", integer(period))}
		}},
		option[dimension]{"window subscript", when(len(s) > 1, 1), func() dimension {
			return dimension{a.extent, binary(g.position(a), g.word("+ + -"), g.position(pick(g, s.without(a)...)))}
		}},
		option[dimension]{"gather", 2, func() dimension {
			t, data := pick(g, i32, i32, i32, i64, "u8"), Tensor{Fill: FillIntegers, Low: pick(g, 0, -2), High: a.length + 1}
			if t != "u8" && g.oneIn(3) {
				data.Outlier = pick(g, 1<<31-1, -1<<31, 1<<30, 1<<29+1, when(t == i64, 1<<32+1))
			}
			dimensions := []dimension{{a.extent, g.position(a)}}
			if other := pick(g, s...); other != a && g.oneIn(3) {
				dimensions = append(dimensions, dimension{other.extent, g.position(other)})
			}
			return dimension{a.extent, g.access(roleInput, t, data, dimensions)}
		}},
		option[dimension]{"computed subscript", 1, func() dimension {
			return dimension{a.extent, binary(indexOf(a), g.word("+ ^ * &"), g.exactInteger(g.some(s)))}
		}},
	)
}

// groupedDimension has one element for each run of indices, as a scale does.
func (g *generator) groupedDimension(a *axis) dimension {
	run := pick(g, 2, 3, 4, 8, 16, 16, 32, 32, 48, 64, 128)
	return dimension{call("cdiv", a.extent, integer(run)), binary(g.position(a), "/", integer(run))}
}

// destination gives each combination of the indices of s its own element.
func (g *generator) destination(r role, t typ, s axes) *expr {
	s = g.mostlyInOrder(s)
	var dimensions []dimension
	for _, a := range s {
		switch last := len(dimensions) - 1; {
		case last >= 0 && a.isPlain() && len(dimensions) == slices.Index(s, a) && !s[last].distant && g.oneIn(16):
			outer := dimensions[last]
			dimensions[last] = dimension{binary(outer.extent, "*", a.extent), binary(binary(outer.subscript, "*", a.extent), "+", indexOf(a))}
		case len(s) < 4 && !a.distant && g.oneIn(24):
			run := pick(g, 2, 3, 8, 16)
			dimensions = append(dimensions,
				dimension{call("cdiv", a.extent, integer(run)), binary(indexOf(a), "/", integer(run))},
				dimension{integer(run), binary(indexOf(a), "%", integer(run))})
		default:
			dimensions = append(dimensions, g.distinctDimension(a))
		}
	}
	return g.access(r, t, g.contents(t), dimensions)
}
