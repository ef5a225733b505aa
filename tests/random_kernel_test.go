package tests

import (
	"fmt"
	"slices"
	"strings"
)

// author writes a kernel, and declares an input whenever it wants one.
type author struct {
	rig
	inputs, outputs []string
}

func (r rig) drawKernel() *program {
	a := &author{rig: r}
	return a.write(pick(r, a.mapping, a.product, a.product, a.reduction, a.online))
}

func (a *author) write(writeBody func(*program) string) *program {
	p := &program{name: "random.tile", params: map[string]string{}}
	body := writeBody(p)
	for _, axis := range p.axes {
		p.sizes = append(p.sizes, strings.ToUpper(axis))
	}
	p.source = fmt.Sprintf("kernel random(%s) -> (%s) {\n    %s\n}\n", strings.Join(a.inputs, ", "), strings.Join(a.outputs, ", "), body)
	return p
}

func (a *author) oneOf(words string) string { return pick(a.rig, strings.Fields(words)...) }

func (a *author) shuffled(axes []string) []string {
	axes = slices.Clone(axes)
	if a.oneIn(3) {
		a.random.Shuffle(len(axes), func(i, j int) { axes[i], axes[j] = axes[j], axes[i] })
	}
	return axes
}

func (a *author) some(axes []string) []string {
	return slices.DeleteFunc(a.shuffled(axes), func(string) bool { return a.oneIn(3) })
}

func (a *author) input(declaration string) string {
	name := fmt.Sprintf("x%d", len(a.inputs))
	a.inputs = append(a.inputs, name+": "+declaration)
	return name
}

// load reads a new tensor along some axes; one time in a few, each with a twist.
func (a *author) load(typ string, axes []string, twistOneIn int) string {
	var shape, subscripts []string
	for _, axis := range axes {
		extent, subscript, group := strings.ToUpper(axis), axis, a.oneOf("2 3 16 32 128")
		switch twist := a.random.IntN(5 * twistOneIn); twist {
		case 0:
			extent, subscript = fmt.Sprintf("cdiv(%s, %s)", extent, group), axis+" / "+group
		case 1:
			subscript += " " + a.oneOf("+ -") + " " + a.oneOf("1 2 8 16")
		case 2:
			subscript = a.input(a.oneOf("i32 i32 i64")+"["+extent+"]") + "[" + axis + "]"
		case 3:
			extent, subscript = group, axis+" % "+group
		case 4:
			subscript = pick(a.rig, "2 * ", extent+" - 1 - ") + axis
		}
		shape, subscripts = append(shape, extent), append(subscripts, subscript)
	}
	return a.input(typ+"["+strings.Join(shape, ", ")+"]") + "[" + strings.Join(subscripts, ", ") + "]"
}

// whole reads a new tensor that has just these extents, so that their sizes are known.
func (a *author) whole(typ string, axes ...string) string {
	list := strings.Join(a.shuffled(axes), ", ")
	return a.input(typ+"["+strings.ToUpper(list)+"]") + "[" + list + "]"
}

const (
	floatTypes   = "f32 f32 f16 bf16 f8 bf8 f8e4m3 f4e2m1"
	integerTypes = "i32 i8 u8 i4 u4"
)

func (a *author) float(axes []string, depth int) string {
	x := func() string { return a.float(axes, depth-1) }
	switch choice := a.random.IntN(10); {
	case depth == 0 || choice == 0:
		if some := a.some(axes); len(some) > 0 {
			return "f32(" + a.load(a.oneOf(floatTypes+" f8e8m0"), some, 3) + ")"
		}
		return a.input("f32")
	case choice <= 3:
		return "(" + x() + " " + a.oneOf("+ - * * /") + " " + x() + ")"
	case choice == 4:
		return a.oneOf("min max") + "(" + x() + ", " + pick(a.rig, x, func() string { return "0.25" })() + ")"
	case choice == 5:
		return a.oneOf("abs - round floor ceil tanh erf") + "(" + x() + ")"
	case choice == 6:
		return a.oneOf("sqrt rsqrt log log2 exp exp2") + "(clamp(" + x() + ", 0.125, 8.0))"
	case choice == 7:
		return "where(" + a.condition(axes, depth-1) + ", " + x() + ", " + x() + ")"
	case choice == 8:
		return "f32(" + a.oneOf(floatTypes) + "(" + x() + "))"
	}
	return "f32(" + a.integer(axes, depth-1) + ")"
}

func (a *author) integer(axes []string, depth int) string {
	x := func() string { return a.integer(axes, depth-1) }
	switch choice := a.random.IntN(8); {
	case depth == 0 || choice == 0:
		if some := a.some(axes); len(some) > 0 && !a.oneIn(3) {
			return "i32(" + a.load(a.oneOf(integerTypes), some, 3) + ")"
		}
		return pick(a.rig, axes...)
	case choice <= 2:
		return "(" + x() + " " + a.oneOf("+ - * / % & | ^ << >>") + " " + x() + ")"
	case choice == 3:
		return "(" + x() + " " + a.oneOf("+ * / % & << >>") + " " + a.oneOf("1 3 7 16 31") + ")"
	case choice == 4:
		return a.oneOf("min max cdiv") + "(" + x() + ", " + x() + ")"
	case choice == 5:
		return "i32((i64(" + x() + ") * 3000000019) " + a.oneOf(">> / %") + " " + a.oneOf("7 32") + ")"
	case choice == 6:
		return "i32(" + a.oneOf(integerTypes) + "(" + x() + "))"
	}
	return "i32(" + a.oneOf(integerTypes) + "(" + a.float(axes, depth-1) + " * 9.0))"
}

func (a *author) condition(axes []string, depth int) string {
	switch a.random.IntN(5) {
	case 0:
		return a.load("bool", axes, 3)
	case 1:
		return "(" + a.condition(axes, 0) + " " + a.oneOf("&& ||") + " !" + a.condition(axes, 0) + ")"
	}
	of := pick(a.rig, a.float, a.integer)
	return "(" + of(axes, depth) + " " + a.oneOf("< <= > >= == !=") + " " + of(axes, depth) + ")"
}

func (a *author) store(axes []string, types, value string) string {
	name, typ, list := fmt.Sprintf("y%d", len(a.outputs)), a.oneOf(types), strings.Join(a.shuffled(axes), ", ")
	a.outputs = append(a.outputs, name+": "+typ+"["+strings.ToUpper(list)+"]")
	if a.oneIn(8) {
		shifts := "+1 -2"
		if slices.Contains([]string{"i4", "u4", "f4e2m1"}, typ) {
			shifts = "+2 -2" // a store of 4-bit elements must begin on a byte
		}
		list += a.oneOf(shifts)
	}
	if (typ == "f32" || typ == "i32") && a.oneIn(4) {
		return fmt.Sprintf("atomic %s[%s%s] += %s(%s)", name, list, a.oneOf("/4 %3 +0"), typ, value)
	}
	return fmt.Sprintf("%s[%s] = %s(%s)", name, list, typ, value)
}

func grid(axes []string, lines ...string) string {
	var ranges []string
	for _, axis := range axes {
		ranges = append(ranges, axis+" in "+strings.ToUpper(axis))
	}
	return "grid " + strings.Join(ranges, ", ") + " {\n        " + strings.Join(lines, "\n        ") + "\n    }"
}

func (a *author) gridAxes(axes ...string) []string {
	if a.oneIn(5) {
		return append([]string{"g"}, axes...)
	}
	return axes
}

func (a *author) mapping(p *program) string {
	p.axes = a.gridAxes([]string{"m", "n"}[:1+a.random.IntN(2)]...)
	floats := a.store(p.axes, floatTypes, a.whole(a.oneOf(floatTypes), p.axes...)+" + "+a.float(p.axes, 3))
	if a.oneIn(2) {
		return grid(p.axes, floats)
	}
	return grid(p.axes, floats, a.store(p.axes, integerTypes+" i64", a.integer(p.axes, 3)))
}

// depth is a range of k, which may vary from row to row.
func (a *author) depth() string {
	switch a.random.IntN(12) {
	case 0:
		return a.input("i32") + " .. K"
	case 1:
		return "0 .. min(m + 1, K)"
	case 2:
		return "m .. K"
	case 3:
		return "16 .. K - 3"
	}
	return "K"
}

func (a *author) product(p *program) string {
	axes, typ := a.gridAxes("m", "n"), a.oneOf("f16 f16 bf16 f32 f8 i8 i4")
	p.axes = append(slices.Clone(axes), "k")
	term := func() string {
		left, right := a.whole(typ, slices.Concat(axes[:len(axes)-1], []string{"k"})...), a.whole(typ, "n", "k")
		switch a.random.IntN(8) {
		case 0:
			right += " * " + a.load(typ, []string{"n", "k"}, 1)
		case 1:
			left = typ + "(" + left + " + " + a.float([]string{"m", "k"}, 1) + ")"
		case 2, 3:
			free, group := a.oneOf("m n"), a.oneOf("8 32 48 128")
			right += fmt.Sprintf(" %s %s[%s, k / %s]", a.oneOf("* * * /"), a.input(fmt.Sprintf("f32[%s, cdiv(K, %s)]", strings.ToUpper(free), group)), free, group)
		case 4:
			right += " * " + a.float([]string{"m", "n"}, 0)
		}
		return left + " * " + right
	}
	sum := term()
	if a.oneIn(4) {
		sum += " " + a.oneOf("+ -") + " " + term()
	}
	start, step, result := "0", "", "acc"
	if a.oneIn(4) {
		start = a.float(axes, 0)
	}
	if a.oneIn(5) {
		step = " step " + a.oneOf("16 32 48 64")
	}
	if a.oneIn(2) {
		result += " " + a.oneOf("+ *") + " " + a.float(axes, 1)
	}
	return grid(axes,
		"var acc: f32["+strings.Join(axes, ", ")+"] = "+start,
		"for k in "+a.depth()+step+" { acc "+a.oneOf("+= += += -=")+" sum[k]("+sum+") }",
		a.store(axes, "f32 f32 f16 bf16 f8 i8", result))
}

func (a *author) reduction(p *program) string {
	axes := a.gridAxes("m")
	p.axes = append(slices.Clone(axes), "k")
	typ, value, how := "f32", "", a.oneOf("sum sum max min")
	if a.oneIn(3) {
		typ, value = "i32", a.whole(a.oneOf(integerTypes), p.axes...)+" + "+a.integer(p.axes, 1)
	} else {
		value = a.whole(a.oneOf(floatTypes), p.axes...) + " * " + a.float(p.axes, 1)
	}
	if a.oneIn(2) {
		return grid(axes, "axis k in K max "+a.oneOf("640 1024"), "let v = "+value, "let r = "+how+"[k](v)",
			a.store(axes, typ, "r"), a.store(p.axes, typ+" bf16", "v - r"))
	}
	update := "r += sum[k](" + value + ")"
	if how != "sum" {
		update = fmt.Sprintf("r = %s(r, %[1]s[k](%s))", how, value)
	}
	return grid(axes, "var r: "+typ+"["+strings.Join(axes, ", ")+"] = 1", "for k in "+a.depth()+" { "+update+" }", a.store(axes, typ, "r"))
}

// online has a loop whose steps show in the result, as an online softmax's do.
func (a *author) online(p *program) string {
	p.axes = []string{"m", "n", "k"}
	weights, typ := "f32("+a.whole(a.oneOf(floatTypes), "m", "k")+")", a.oneOf("f16 bf16 f32")
	return grid(p.axes[:2],
		"var top: f32[m] = -4", "var acc: f32[m, n] = 0",
		"for k in "+a.depth()+" step "+a.oneOf("16 32 64 24")+" {",
		"    let w = "+weights,
		"    let higher = max(top, max[k](w))",
		"    acc = acc * (1 + higher - top) + sum[k]("+typ+"(w - higher) * "+a.whole(typ, "k", "n")+")",
		"    top = higher",
		"}", a.store(p.axes[:2], "f32 bf16", "acc + top"))
}
