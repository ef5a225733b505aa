package randprog

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"time"
)

// edit makes a program simpler, and returns how to undo that.
type edit func() (undo func())

func set[T any](place *T, to T) edit {
	return func() func() {
		before := *place
		*place = to
		return func() { *place = before }
	}
}

// Shrink simplifies p for as long as it fails with the same symptom, and returns the last such
// outcome. It tries the edits in turn, those that remove most first, keeps each that still fails,
// and goes round until none does or the time is up. Printing drops what an edit leaves unused.
func (p *Program) Shrink(device string, failure Outcome, budget time.Duration, run func(Case) Outcome) Outcome {
	if failure.Verdict == Invalid || failure.Verdict == TimedOut {
		return failure // edits would add mistakes of their own, or take the whole limit each
	}
	deadline := time.Now().Add(budget)
	p.keys = failure.Keys
	tried := map[string]bool{p.Case(device).String(): true}
	for shrunk := true; shrunk; {
		shrunk = false
		edits := p.edits()
		for i := 0; i < len(edits) && time.Now().Before(deadline); i++ {
			undo := edits[i]()
			c := p.Case(device)
			if tried[c.String()] || !p.isDetermined() {
				undo()
				continue
			}
			tried[c.String()] = true
			outcome := run(c)
			if outcome.Symptom() != failure.Symptom() {
				undo()
				continue
			}
			failure, shrunk, p.keys = outcome, true, outcome.Keys
			p.edited++
			edits = p.edits()
			i-- // the next edit has taken this one's place
		}
	}
	return failure
}

func (p *Program) edits() (edits []edit) {
	live := p.liveParts()
	if p.grouped {
		edits = append(edits, set(&p.grouped, false))
	}
	if len(p.keys) > 0 {
		edits = append(edits, set(&p.keys, nil))
	}
	var level []*expr
	var later []edit
	walk(p.body, func(s *stmt) {
		if !live.stmts[s] {
			return
		}
		if s.kind != declare && s.kind != declareAxis {
			edits = append(edits, set(&s.dropped, true))
		}
		if s.guarded {
			later = append(later, set(&s.guarded, false))
		}
		if s.x != nil {
			level = slices.Insert(level, 0, s.x)
		}
		if s.target != nil {
			later = append(later, plainSubscripts(s.target)...)
		}
	})
	for len(level) > 0 {
		var next []*expr
		for _, e := range level {
			edits = append(edits, exprEdits(e, p.edited)...)
			if e.form == load {
				later = append(later, plainSubscripts(e)...)
			} else {
				next = append(next, e.args...)
			}
		}
		level = next
	}
	for _, a := range live.axes {
		edits = append(edits, rangeEdits(a)...)
	}
	edits = append(edits, later...)
	for _, key := range slices.Sorted(maps.Keys(p.keys)) {
		fewer := maps.Clone(p.keys)
		delete(fewer, key)
		edits = append(edits, set(&p.keys, fewer))
	}
	for _, a := range live.arguments {
		edits = append(edits, argumentEdits(a, live)...)
	}
	return edits
}

var smallIntegers = Tensor{Fill: FillIntegers, Low: 1, High: 4}

// exprEdits replaces e by a load with the same axes, by an operand, or by a constant. The number names the new tensor.
func exprEdits(e *expr, number int) (edits []edit) {
	if e.outlined {
		edits = append(edits, set(&e.outlined, false))
	}
	if s := e.axes(); len(s) > 0 && e.form != load && e.form != index && e.typ != boolean {
		stand := &argument{name: fmt.Sprintf("u%d", number), role: roleInput, typ: e.typ, tensor: smallIntegers}
		var subscripts []*expr
		for _, a := range s {
			stand.shape, subscripts = append(stand.shape, a.extent), append(subscripts, indexOf(a))
		}
		edits = append(edits, set(e, *element(stand, subscripts...)))
	}
	if e.form != load && e.form != reduction && e.form != ordered {
		for _, arg := range e.args {
			edits = append(edits, set(e, *arg))
		}
	}
	if e.form != literal && e.typ != boolean {
		edits = append(edits, set(e, expr{form: literal, text: "1", typ: e.typ}))
	}
	return edits
}

// plainSubscripts keeps each subscript's axis, so that a store still has an element for each index.
func plainSubscripts(e *expr) (edits []edit) {
	for _, subscript := range e.args {
		if s := subscript.axes(); len(s) == 1 && subscript.form != index && e.argument.role != roleInOut {
			edits = append(edits, set(subscript, *indexOf(s[0])))
		}
	}
	return edits
}

func rangeEdits(a *axis) (edits []edit) {
	if a.isOpen {
		edits = append(edits, set(&a.isOpen, false))
	}
	if a.isPlain() || a.partition != nil {
		return edits
	}
	plain := *a
	plain.start, plain.end, plain.distant = nil, a.extent, false
	edits = append(edits, set(a, plain))
	if !a.distant && a.start != nil {
		edits = append(edits, set(&a.start, nil), set(&a.end, a.extent))
	}
	return edits
}

func argumentEdits(a *argument, live *parts) (edits []edit) {
	if a.shape == nil {
		if n, err := strconv.Atoi(a.number); err == nil && n > 1 && live.isInShape(a) {
			edits = append(edits, set(&a.number, "1"), set(&a.number, strconv.Itoa(n/2)))
		}
		return edits
	}
	if a.staged {
		edits = append(edits, set(&a.staged, false))
	}
	if !reflect.ValueOf(a.tensor.Layout).IsZero() {
		edits = append(edits, set(&a.tensor.Layout, Layout{}))
	}
	if fill := a.tensor.Fill; a.role != roleOutput && fill != FillIntegers && fill != FillSorted && fill != FillPermutation {
		simple := smallIntegers
		simple.Layout = a.tensor.Layout
		edits = append(edits, set(&a.tensor, simple))
	}
	return edits
}
