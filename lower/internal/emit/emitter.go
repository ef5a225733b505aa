package emit

import (
	ll "github.com/llir/llvm/ir"
	"github.com/llir/llvm/ir/enum"

	"tilec/internal/diag"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// Backend is what a vendor adds.
type Backend interface {
	// Effect emits an operation that has a place, and defines its result.
	Effect(op *simt.Value)
	// Pure emits a floating operation, or returns nil to leave it to the shared code.
	Pure(v *simt.Value) Value
	// Approximate computes Exp2, Log2, Rsqrt or, for Div, a reciprocal; subnormals count as 0.
	Approximate(code ir.Code, x Value) Value
	// Selector encodes a choice of four bytes, numbered from the lowest of one word to the highest
	// of a second. Adding selectors adds their numbers.
	Selector(bytes [4]int) int64
	// Permute picks the bytes of a selector.
	Permute(low, high, selector Value) Value
	// Blend returns word & mask ^ flips.
	Blend(word Value, mask, flips int64) Value
	// Insert returns word with the bits of mask taken from other.
	Insert(word, other Value, mask int64) Value
	// AtomicScope is LLVM's name for all the threads of a card, and the metadata that its atomics need.
	AtomicScope() (string, ll.Metadata)
	// AtomicAddHalf adds a 16-bit float at an address and returns what was there, or else returns nil.
	AtomicAddHalf(t elem.Type, address, x Value) Value
	// Half rounds an f32 to f16.
	Half(x Value) Value
	// Narrow converts two f32 to neighbouring elements in a word's low bits, or returns nil.
	Narrow(to elem.Type, low, high Value) Value
	// Widen converts one of a word's elements to f32, or returns nil.
	Widen(from elem.Type, word Value, index int) Value
	// WidenPair converts two f8e4m3 to f16, or returns nil.
	WidenPair(pair []*simt.Value) Value
	// Pairs applies Add, Sub or Mul to two pairs of 16-bit floats. It is nil where there is no such instruction.
	Pairs(t elem.Type) func(code ir.Code, x, y Value) Value
}

// Emitter writes one function.
type Emitter struct {
	*Module
	*ll.Block // where instructions go
	Func      *ll.Func
	Source    *simt.Func

	backend    Backend
	scopes     []*scope
	known      map[any]Value
	span       diag.Span
	subprogram *Node
	places     map[diag.Span]ll.Metadata
}

// scope is one block of the source, with the values that were made in it and end with it.
type scope struct {
	keys []any
	// before is where values go that do not change in this block, if it is an innermost loop's body.
	before *ll.Block
}

// Function adds a function. Its backend's constructor declares it.
func (m *Module) Function(f *simt.Func, newBackend func(*Emitter) Backend) {
	e := &Emitter{Module: m, Source: f, scopes: []*scope{{}}, known: make(map[any]Value, 4096), places: map[diag.Span]ll.Metadata{}}
	e.backend = newBackend(e)
	e.block(f.Body)
	e.NewRet(nil)
}

// Begin makes f the function being written.
func (e *Emitter) Begin(f *ll.Func) {
	e.Func, e.Block = f, f.NewBlock("")
}

// Once returns what build made for a key, while that is in scope. What depends on nothing
// as deep as the innermost loop being written is made before that loop.
func (e *Emitter) Once(key any, depth int, build func() Value) Value {
	if made := e.known[key]; made != nil {
		return made
	}
	scopes, block, span := e.scopes, e.Block, e.span
	for level := len(scopes) - 1; level > depth; level-- {
		if scopes[level].before != nil {
			e.scopes, e.Block = scopes[:level], scopes[level].before
		}
	}
	e.span = diag.Span{}
	made := build()
	e.remember(key, made)
	e.scopes, e.Block, e.span = scopes, block, span
	return made
}

type levelKey struct {
	key   any
	level int
}

// onceHere is Once for what is built from LLVM values, whose depth is unknown. It stays where it
// is first needed, so code that is being moved before the loop must not find it.
func (e *Emitter) onceHere(key any, build func() Value) Value {
	return e.Once(levelKey{key, len(e.scopes)}, len(e.scopes), build)
}

func (e *Emitter) remember(key any, made Value) {
	innermost := e.scopes[len(e.scopes)-1]
	e.known[key], innermost.keys = made, append(innermost.keys, key)
}

// Define gives an operation its result.
func (e *Emitter) Define(op *simt.Value, result Value) { e.remember(op, result) }

func (e *Emitter) inside(before *ll.Block, build func()) {
	e.scopes = append(e.scopes, &scope{before: before})
	build()
	for _, key := range e.scopes[len(e.scopes)-1].keys {
		delete(e.known, key)
	}
	e.scopes = e.scopes[:len(e.scopes)-1]
}

func (e *Emitter) block(block *simt.Block) {
	for _, op := range block.Ops {
		switch e.span = op.Span; {
		case op.Code == simt.Loop:
			e.loop(op)
		case op.Code == simt.If:
			e.branch(op)
		case op.Code == simt.GlobalUpdate:
			e.update(op)
		case op.Placed:
			e.backend.Effect(op)
		default:
			e.Get(op)
		}
	}
}

// carried returns the values that go into a region (side 0), or come out of a pass through it.
func (e *Emitter) carried(op *simt.Value, side int) []*ll.Incoming {
	incoming := make([]*ll.Incoming, len(op.Carried))
	for i, carried := range op.Carried {
		incoming[i] = ll.NewIncoming(e.Get(carried.Args[side]), e.Block)
	}
	return incoming
}

// enter goes on in a block that was made ahead of its place.
func (e *Emitter) enter(block *ll.Block) {
	block.Parent, e.Func.Blocks, e.Block = e.Func, append(e.Func.Blocks, block), block
}

// loop tests at the bottom, so that a hot loop is one basic block.
func (e *Emitter) loop(op *simt.Value) {
	from, to, step, initial := e.Get(op.Args[0]), e.Get(op.Args[1]), e.Get(op.Args[2]), e.carried(op, 0)
	before, head, exit := e.Block, ll.NewBlock(""), ll.NewBlock("")
	entered := op.Flags&ir.Entered != 0
	if entered {
		e.NewBr(head)
	} else {
		e.NewCondBr(e.NewICmp(enum.IPredSLT, from, to), head, exit)
	}
	e.enter(head)
	counter := e.NewPhi(ll.NewIncoming(from, before))
	op.Body.Walk(func(inner *simt.Value) {
		if inner.Code == simt.Loop { // an outer loop's values would only hold registers
			before = nil
		}
	})
	var last []*ll.Incoming
	e.inside(before, func() {
		e.Define(op.Counter, counter)
		phis := make([]*ll.InstPhi, len(initial))
		for i, carried := range op.Carried {
			phis[i] = e.NewPhi(initial[i])
			e.Define(carried, phis[i])
		}
		e.block(op.Body)
		last = e.carried(op, 1)
		for i, phi := range phis {
			phi.Incs = append(phi.Incs, last[i])
		}
		next := e.NewAdd(counter, step)
		counter.Incs = append(counter.Incs, ll.NewIncoming(next, e.Block))
		var goesOn Value = e.NewICmp(enum.IPredSLT, next, to)
		if op.Imm == 1 {
			goesOn = e.NewAnd(goesOn, e.NewICmp(enum.IPredNE, last[len(last)-1].X, I32(0)))
		}
		e.NewCondBr(goesOn, head, exit)
	})
	e.enter(exit)
	for i, result := range op.Results {
		if entered {
			e.Define(result, last[i].X)
		} else {
			e.Define(result, e.NewPhi(initial[i], last[i]))
		}
	}
}

func (e *Emitter) branch(op *simt.Value) {
	initial := e.carried(op, 0)
	var last []*ll.Incoming
	var otherwise func()
	if op.Else != nil {
		otherwise = func() { e.block(op.Else) }
	}
	e.If(e.Get(op.Args[0]), func() {
		for i, carried := range op.Carried {
			e.Define(carried, initial[i].X)
		}
		e.block(op.Body)
		last = e.carried(op, 1)
	}, otherwise)
	for i, result := range op.Results {
		e.Define(result, e.NewPhi(initial[i], last[i]))
	}
}

// If emits a conditional; otherwise may be nil.
func (e *Emitter) If(condition Value, then, otherwise func()) {
	yes, exit := ll.NewBlock(""), ll.NewBlock("")
	no := exit
	if otherwise != nil {
		no = ll.NewBlock("")
	}
	e.NewCondBr(condition, yes, no)
	arm := func(block *ll.Block, build func()) {
		e.enter(block)
		e.inside(nil, build)
		e.NewBr(exit)
	}
	if arm(yes, then); otherwise != nil {
		arm(no, otherwise)
	}
	e.enter(exit)
}
