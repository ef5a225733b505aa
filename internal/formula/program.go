package formula

import (
	"math/bits"
	"slices"
)

// Program evaluates many formulas at once over a slice of slots, without allocating,
// and computes a part that they share only once. The zero Program is empty.
//
// Build it with Input and Add, and then take NewSlots. For each evaluation, fill the
// inputs' slots, call Run, and read the slots that Add returned. A built Program may
// be run from many goroutines, each with slots of its own.
type Program struct {
	initial []int64
	inputs  []input
	steps   []step
	slots   map[node]int
}

// node identifies a value by its operator and its operands' slots.
type node struct {
	op    Op
	value int64
	name  string
	x, y  int
}

type input struct {
	name string
	slot int
}

type step struct {
	apply    func(x, y int64) int64
	to, x, y int32
	shortcut shortcut
}

// shortcut names the operations that Run does in place, since a call or a division would be most of their time.
type shortcut uint8

const (
	none shortcut = iota
	add
	multiply
	least
	most
	both
	equal
	// These have a divisor that is a power of two.
	shift
	shiftUp
	mask
)

var (
	shortcuts      = map[Op]shortcut{Add: add, Mul: multiply, Min: least, Max: most, And: both, Eq: equal}
	powerShortcuts = map[Op]shortcut{Div: shift, CeilDiv: shiftUp, Rem: mask}
)

// Input returns the slot that holds a name's value, whether or not a formula uses it.
func (p *Program) Input(name string) int { return p.slot(node{op: Named, name: name}) }

// Add returns the slot in which Run leaves e's value.
func (p *Program) Add(e *Expr) int {
	switch e.Op {
	case Number:
		return p.slot(node{op: Number, value: e.Value})
	case Named:
		return p.Input(e.Name)
	}
	return p.slot(node{op: e.Op, x: p.Add(e.X), y: p.Add(e.Y)})
}

// Inputs lists the names that have a slot, in the order of their first use.
func (p *Program) Inputs() (names []string) {
	for _, in := range p.inputs {
		names = append(names, in.name)
	}
	return names
}

// NewSlots returns slots for the program as it is now, with every input 0.
// They serve any number of runs.
func (p *Program) NewSlots() []int64 { return slices.Clone(p.initial) }

// Eval runs the program on values, of which a later map overrides an earlier one. A name that
// they all lack is 0. It returns the slots, which reuse room if that is large enough.
func (p *Program) Eval(room []int64, values ...map[string]int64) []int64 {
	slots := append(room[:0], p.initial...)
	for _, known := range values {
		for _, in := range p.inputs {
			if value, ok := known[in.name]; ok {
				slots[in.slot] = value
			}
		}
	}
	p.Run(slots)
	return slots
}

// Run computes every formula from the inputs in slots.
func (p *Program) Run(slots []int64) {
	for i := range p.steps {
		s := &p.steps[i]
		x, y := slots[s.x], slots[s.y]
		switch s.shortcut {
		case add:
			x += y
		case multiply:
			x *= y
		case least:
			x = min(x, y)
		case most:
			x = max(x, y)
		case both:
			x = truth(x != 0 && y != 0)
		case equal:
			x = truth(x == y)
		case shift:
			x >>= bits.TrailingZeros64(uint64(y))
		case shiftUp:
			x = x>>bits.TrailingZeros64(uint64(y)) + truth(x&(y-1) != 0)
		case mask:
			x &= y - 1
		default:
			x = s.apply(x, y)
		}
		slots[s.to] = x
	}
}

func (p *Program) slot(n node) int {
	if slot, ok := p.slots[n]; ok {
		return slot
	}
	if p.slots == nil {
		p.slots = map[node]int{}
	}
	slot := len(p.initial)
	p.slots[n] = slot
	p.initial = append(p.initial, n.value)
	if n.op == Named {
		p.inputs = append(p.inputs, input{n.name, slot})
	} else if n.op != Number {
		p.steps = append(p.steps, step{operators[n.op], int32(slot), int32(n.x), int32(n.y), p.shortcutFor(n)})
	}
	return slot
}

func (p *Program) shortcutFor(n node) shortcut {
	// Only a constant's slot starts as anything but 0.
	if y := p.initial[n.y]; y > 0 && y&(y-1) == 0 && powerShortcuts[n.op] != none {
		return powerShortcuts[n.op]
	}
	return shortcuts[n.op]
}
