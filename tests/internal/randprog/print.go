package randprog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/internal/abi"
)

// parts is what the stores of a program need. Nothing else is printed.
type parts struct {
	stmts     map[*stmt]bool
	values    map[*value]bool
	axes      axes
	arguments []*argument
	exprs     []*expr // the roots
}

func (p *Program) liveParts() *parts {
	live := &parts{stmts: map[*stmt]bool{}, values: map[*value]bool{}}
	live.addAxes(p.grid)
	for before := -1; before != len(live.stmts); {
		before = len(live.stmts)
		walk(p.body, live.addIfNeeded)
	}
	return live
}

func (live *parts) addIfNeeded(s *stmt) {
	needed := s.target != nil || s.kind == exit && live.axes.has(s.axis) || live.values[s.value] || s.kind == declareAxis && live.axes.has(s.axis) ||
		slices.ContainsFunc(s.body, func(inner *stmt) bool { return live.stmts[inner] })
	if !needed || live.stmts[s] {
		return
	}
	live.stmts[s] = true
	live.addExpr(s.target)
	live.addExpr(s.x)
	if s.kind == loop {
		live.addAxes(axes{s.axis})
	}
	if s.kind == declare {
		live.addAxes(s.value.varAxes)
	}
}

func (live *parts) addAxes(list axes) {
	for _, a := range list {
		if !live.axes.has(a) {
			live.axes = append(live.axes, a)
			live.addExpr(a.start)
			live.addExpr(a.end)
		}
	}
}

func (live *parts) addExpr(root *expr) {
	if root != nil {
		live.exprs = append(live.exprs, root)
	}
	root.walk(func(e *expr) {
		live.addAxes(e.over.with(e.along...))
		if e.value != nil {
			live.values[e.value] = true
		}
		if e.argument != nil && !slices.Contains(live.arguments, e.argument) {
			live.arguments = append(live.arguments, e.argument)
			for _, extent := range e.argument.shape {
				live.addExpr(extent)
			}
		}
	})
}

// isInShape reports whether a tensor's shape declares the size.
func (live *parts) isInShape(size *argument) (found bool) {
	for _, a := range live.arguments {
		for _, extent := range a.shape {
			extent.walk(func(e *expr) { found = found || e.argument == size && a.form != abi.Absent })
		}
	}
	return found
}

// Case prints the program, with all that is needed to run it on a device.
func (p *Program) Case(device string) Case {
	w := &printer{live: p.liveParts()}
	launch := Launch{Device: device, Seed: p.seed, Keys: maps.Clone(p.keys), Grouped: p.grouped, Tensors: map[string]Tensor{}}
	launch.Numbers, launch.Forms = map[string]string{}, map[string]string{}
	var inputs, outputs []string
	for _, a := range slices.SortedFunc(slices.Values(w.live.arguments), func(a, b *argument) int { return strings.Compare(a.name, b.name) }) {
		declaration := a.name + ": " + string(a.typ)
		if a.form == abi.Given || a.form == abi.Absent {
			declaration = a.name + "?: " + string(a.typ)
		}
		if a.form != "" {
			launch.Forms[a.name] = a.form
		}
		if a.shape == nil {
			launch.Numbers[a.name] = a.number
		} else {
			launch.Tensors[a.name] = a.tensor
			declaration += "[" + strings.Join(w.exprs(a.shape), ", ") + "]"
		}
		if a.staged {
			w.stage(a)
		}
		switch {
		case a.role == roleOutput:
			outputs = append(outputs, declaration)
		case a.role == roleInOut:
			inputs = append(inputs, "inout "+declaration)
		case a.role != roleSize || !w.live.isInShape(a):
			inputs = append(inputs, declaration)
		}
	}
	var ranges []string
	for _, a := range p.grid {
		ranges = append(ranges, w.rangeOf(a))
	}
	w.line(1, "grid %s {", strings.Join(ranges, ", "))
	w.block(2, p.body)
	w.line(1, "}")

	if w.usesLibrary {
		w.functions = append(w.functions, library)
	}
	header := "kernel random"
	if w.hasParameter {
		header += "<P = 1>"
	}
	header += "(" + strings.Join(inputs, ", ") + ")"
	if outputs != nil {
		header += " -> (" + strings.Join(outputs, ", ") + ")"
	}
	return Case{Launch: launch, Source: strings.Join(w.functions, "") + header + " {\n" + w.body.String() + "}\n"}
}

type printer struct {
	live         *parts
	body         strings.Builder
	functions    []string
	hasParameter bool
	usesLibrary  bool
}

// stage prints the temporary of an input, and the call that fills it.
func (w *printer) stage(a *argument) {
	var extents, ranges, indices []string
	for dim := range a.shape {
		extents, indices = append(extents, fmt.Sprint("E", dim)), append(indices, fmt.Sprint("e", dim))
		ranges = append(ranges, indices[dim]+" in "+extents[dim])
	}
	w.functions = append(w.functions, fmt.Sprintf("kernel copy_%s<T>(x: T[%s]) -> (y: T[%[2]s]) {\n    grid %s { y[%s] = x[%[4]s] }\n}\n\n",
		a.name, strings.Join(extents, ", "), strings.Join(ranges, ", "), strings.Join(indices, ", ")))
	w.line(1, "var %s: %s[%s]", a.nameInGrid(), a.typ, strings.Join(w.exprs(a.shape), ", "))
	w.line(1, "copy_%s(%[1]s, %s)", a.name, a.nameInGrid())
}

func (w *printer) line(depth int, format string, args ...any) {
	w.body.WriteString(strings.Repeat("    ", depth) + fmt.Sprintf(format, args...) + "\n")
}

func (w *printer) block(depth int, block []*stmt) {
	for _, s := range block {
		switch {
		case !w.live.stmts[s]:
		case s.guarded:
			w.hasParameter = true
			w.line(depth, "if P < 0 {")
			w.line(depth+1, "require P == 0")
			w.line(depth, "} else {")
			w.stmt(depth+1, s)
			w.line(depth, "}")
		default:
			w.stmt(depth, s)
		}
	}
}

func (w *printer) stmt(depth int, s *stmt) {
	switch {
	case s.kind == declare && s.value.let != nil:
		w.line(depth, "let %s = %s", s.value.name, w.expr(s.x))
	case s.kind == declare && len(s.value.varAxes) == 0:
		w.line(depth, "var %s: %s = %s", s.value.name, s.value.typ, w.expr(s.x))
	case s.kind == declare:
		w.line(depth, "var %s: %s[%s] = %s", s.value.name, s.value.typ, strings.Join(s.value.varAxes.names(), ", "), w.expr(s.x))
	case s.kind == assign:
		w.line(depth, "%s %s %s", s.value.name, s.operator, w.expr(s.x))
	case s.kind == store:
		w.line(depth, "%s %s %s", w.expr(s.target), s.operator, w.expr(s.x))
	case s.kind == atomic && s.operator != "+=" && s.operator != "-=":
		w.line(depth, "atomic %s = %s(%[1]s, %[3]s)", w.expr(s.target), s.operator, w.expr(s.x))
	case s.kind == exit:
		w.line(depth, "if %s { break }", w.expr(s.x))
	case s.kind == branch:
		w.line(depth, "if %s {%s", w.expr(s.x), map[bool]string{true: "} else {"}[s.negated])
		w.block(depth+1, s.body)
		w.line(depth, "}")
	case s.kind == atomic:
		w.line(depth, "atomic %s %s %s", w.expr(s.target), s.operator, w.expr(s.x))
	case s.kind == declareAxis:
		w.line(depth, "axis %s", w.rangeOf(s.axis))
	default:
		w.line(depth, "for %s {", w.rangeOf(s.axis))
		w.block(depth+1, s.body)
		w.line(depth, "}")
	}
}

func (s axes) names() (names []string) {
	for _, a := range s {
		names = append(names, a.name)
	}
	return names
}

func (w *printer) rangeOf(a *axis) string {
	text := a.name + " in "
	if a.start != nil {
		text += w.expr(a.start) + " .. "
	}
	text += w.expr(a.end)
	switch {
	case a.kind == steppedFor:
		text += fmt.Sprintf(" step %d", a.tile)
	case a.hasMax && !a.isOpen:
		text += fmt.Sprintf(" max %d", a.tile)
	}
	return text
}

func (w *printer) exprs(list []*expr) (texts []string) {
	for _, e := range list {
		texts = append(texts, w.expr(e))
	}
	return texts
}

func (w *printer) expr(e *expr) string {
	args := w.exprs(e.args)
	w.usesLibrary = w.usesLibrary || e.form == ordered && isInLibrary(e.text)
	if e.outlined {
		return w.outline(e, args)
	}
	for i, arg := range e.args {
		isOperand := e.form == prefix || e.form == infix
		continuesChain := i == 0 && e.form == infix && arg.text == e.text && e.typ != boolean
		if isOperand && (arg.form == infix && !continuesChain || e.form == prefix && strings.ContainsAny(args[i][:1], "+-^")) {
			args[i] = "(" + args[i] + ")"
		}
	}
	return e.spell(args)
}

// outline declares a fn for e's own operation. Axes and tensors become its parameters too.
func (w *printer) outline(e *expr, args []string) string {
	shared := e.over.with(e.along...).names()
	if e.argument != nil {
		shared = append(shared, e.argument.nameInGrid())
	}
	var parameters []string
	for i := range args {
		parameters = append(parameters, fmt.Sprintf("p%d", i))
	}
	name := fmt.Sprintf("fn%d", len(w.functions))
	body := "= " + e.spell(parameters)
	switch len(w.functions) % 3 {
	case 1:
		body = "{\n    return " + e.spell(parameters) + "\n}"
	case 2:
		body = "{\n    let _, second = (0, " + e.spell(parameters) + ")\n    return second\n}"
	}
	w.functions = append(w.functions, fmt.Sprintf("fn %s(%s) %s\n\n", name, strings.Join(slices.Concat(shared, parameters), ", "), body))
	return name + "(" + strings.Join(slices.Concat(shared, args), ", ") + ")"
}

func (e *expr) spell(args []string) string {
	list := strings.Join(args, ", ")
	switch e.form {
	case scalar:
		return e.argument.name
	case index:
		return e.over[0].name
	case load:
		return e.argument.nameInGrid() + "[" + list + "]"
	case named:
		return e.value.name
	case prefix:
		return e.text + list
	case infix:
		return args[0] + " " + e.text + " " + args[1]
	case builtin:
		return e.text + "(" + list + ")"
	case cast:
		return string(e.typ) + "(" + list + ")"
	case bitcast:
		return "bitcast(" + string(e.typ) + ", " + list + ")"
	case ordered:
		return e.spellOrdered(list)
	case reduction:
		return e.text + "[" + strings.Join(e.over.names(), ", ") + "](" + list + ")"
	}
	return e.text
}
