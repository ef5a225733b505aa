package interp

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
)

// mostLines bounds what one run prints.
const mostLines = 1000

// probe runs a Print or an Assert. A kernel with probes has one worker.
func (m *machine) probe(op *ir.Op) error {
	axes, mask := op.Axes, m.both(m.presence(op.Axes), m.live)
	if mask != nil {
		axes = axes.Union(mask.axes)
	}
	axes = m.plan.ordered(axes)
	operands := each(op.Args, func(arg *ir.Op) *tile { return m.broadcast(m.values[arg], axes) })
	if mask != nil {
		mask = m.broadcast(mask, axes)
	}
	for i, holds := range operands[0].bits {
		if mask != nil && mask.bits[i] == 0 || (holds != 0) == (op.Code == ir.Assert) {
			continue
		}
		if op.Code == ir.Print && m.printed > mostLines {
			return nil
		}
		place := m.indices(axes, i)
		shown := fmt.Sprintf(op.Name, each(operands[1:], func(t *tile) any { return elementText(t.typ, t.bits[i]) })...)
		if op.Code == ir.Assert {
			return failedAssertion(op.Span, place, shown)
		}
		line := strings.TrimSuffix(fmt.Sprintf("%s:%d: %s: %s", op.Span.File, op.Span.Line, place, shown), ": ")
		if m.printed++; m.printed > mostLines {
			line = fmt.Sprintf("print stops after %d lines; choose indices with print[CONDITION](...)", mostLines)
		}
		if _, err := fmt.Fprintln(m.options.Output, line); err != nil {
			return err
		}
	}
	return nil
}

func failedAssertion(at diag.Span, place, shown string) error {
	failure := diag.Errorf(at, "%s", strings.TrimSuffix("the assertion fails at "+place, " at "))
	if shown != "" {
		return failure.Notef("%s", shown)
	}
	return failure
}

// indices names element i of a dense tile, as in "m = 3, n = 0".
func (m *machine) indices(axes ir.Axes, i int) string {
	words := make([]string, len(axes))
	for dim, axis := range slices.Backward(axes) {
		w := m.windows[axis]
		words[dim] = fmt.Sprintf("%s = %d", axis.Name, w.start+int64(i%w.count))
		i /= w.count
	}
	return strings.Join(words, ", ")
}

func elementText(t elem.Type, bits uint64) string {
	switch {
	case t == elem.Bool:
		return strconv.FormatBool(bits != 0)
	case t.IsFloat():
		return strconv.FormatFloat(t.Decode(bits), 'g', -1, 32)
	}
	return strconv.FormatInt(t.Int(bits), 10)
}
