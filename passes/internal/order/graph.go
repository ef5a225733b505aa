package order

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// kind says which unit a node takes, and which memory order it keeps.
type kind uint8

const (
	input kind = iota // a value from before the run
	matrix
	vector // arithmetic
	shuffle
	read      // of LDS
	write     // to LDS
	load      // from global memory
	store     // to global memory
	asyncCopy // an asynchronous copy from global memory to LDS, or the end of a group of them
	wait      // for async copies
	barrier   // or anything else that no access to memory may cross
)

var kinds = map[ir.Code]kind{
	simt.Matrix: matrix, simt.Thread: vector, simt.Shuffle: shuffle, simt.SharedLoad: read, simt.SharedStore: write,
	simt.GlobalLoad: load, simt.GlobalStore: store, simt.GlobalAdd: store, simt.AsyncCopy: asyncCopy, simt.WaitGroup: wait,
	simt.GlobalSetBits: store, simt.MatrixLoad: read, simt.CommitGroup: asyncCopy,
}

// kindOf gives a conditional the kind of what it holds, if that is all alike.
func kindOf(op *simt.Value) kind {
	if op.Code != simt.If {
		if k, known := kinds[op.Code]; known {
			return k
		}
		return barrier
	}
	for _, k := range []kind{write, store, asyncCopy} {
		if !contains(op, func(v *simt.Value) bool { return v.Placed && v.Code != simt.If && kinds[v.Code] != k }) {
			return k
		}
	}
	return barrier
}

// node is one instruction, or a few that stay together.
type node struct {
	op           *simt.Value
	index        int // among the graph's nodes and inputs
	kind         kind
	occupancy    int // of its unit, in slots
	port         int // for how many of those a matrix instruction keeps vector instructions from issuing
	bytes        int // that a wave's load takes of what can be in flight
	instructions int // vector instructions, its own or for its operands
	scalars      int // scalar instructions for its operands
	registers    int // of its result
	position     int // how many matrix instructions were listed before it

	operands, users []*node
	preds, succs    []*node // all that must come before and after, operands and users among them
	// evicts lists the users of the value whose registers the node takes over.
	evicts []*node
	awaits []*node // preds and evicts
	// becomes lists the inputs that the node is in the next iteration.
	becomes  []*node
	outlives bool // its result is needed after the run

	follows bool // it is computed from a matrix instruction's result
	feeds   bool // a matrix instruction or an access to memory needs it
	aside   bool // it is arithmetic that has nothing to do with either
}

// finishes reports whether a node is arithmetic on a product's result that only later runs need.
func (n *node) finishes() bool { return n.follows && !n.feeds }

// graph is the dependence graph of a run.
type graph struct {
	*orderer
	place
	nodes, inputs []*node // each after its preds
	matrices      []*node
	count         int // of nodes and inputs
	of            map[*simt.Value]*node
	sources       map[*simt.Value][]*node  // of floating values that are no nodes
	twins         map[[2]*simt.Value]*node // the inputs; a carried one by its first and next value
	unpaid        int                      // instructions of those, which the next node takes on
	unpaidScalars int
}

func (o *orderer) newGraph(ops []*simt.Value, at place) *graph {
	g := &graph{
		orderer: o, place: at, twins: map[[2]*simt.Value]*node{},
		of: make(map[*simt.Value]*node, 2*len(ops)), sources: make(map[*simt.Value][]*node, 8*len(ops)),
	}
	for _, op := range ops {
		if g.of[op] == nil && (op.Placed || op.Depth >= at.depth) {
			g.add(op, g.operandsOf(op, op.Code == simt.GlobalLoad || op.Code == simt.AsyncCopy))
		}
	}
	for _, carried := range at.carried {
		for _, n := range g.resolve(carried.Args[1], false) {
			n.outlives = true
			if at.whole {
				n.becomes = append(n.becomes, g.resolve(carried, false)...)
			}
		}
	}
	g.weighLoads()
	g.keepMemoryOrder()
	g.keepRegisters()
	g.classify()
	return g
}

func (g *graph) newIndex() int {
	g.count++
	return g.count - 1
}

func (g *graph) add(op *simt.Value, operands []*node) *node {
	n := &node{op: op, index: g.newIndex(), kind: vector, instructions: g.unpaid, registers: registersOf(op), position: len(g.matrices),
		operands: operands, scalars: g.unpaidScalars}
	switch {
	case op.Code == simt.Shuffle && op.Imm <= int64(g.LaneReach):
		n.instructions += exchangeCost
	case op.Placed:
		n.kind = kindOf(op)
		walk(op, func(v *simt.Value) { n.occupancy += g.occupancy(v) })
	default:
		n.instructions += g.instructions(op)
	}
	for _, operand := range operands {
		operand.users = append(operand.users, n)
		n.follows = n.follows || operand.follows || operand.kind == matrix
		n.after(operand)
	}
	n.outlives = g.live.values[op]
	for _, result := range op.Results {
		g.of[result] = n
		n.registers += registersOf(result)
		n.outlives = n.outlives || g.live.values[result]
	}
	if n.kind == matrix {
		if len(g.matrices) > 0 {
			n.after(g.matrices[len(g.matrices)-1])
		}
		g.matrices, n.port = append(g.matrices, n), issueSlots(op)
	}
	g.nodes, g.of[op], g.unpaid, g.unpaidScalars = append(g.nodes, n), n, 0, 0
	return n
}

func (g *graph) operandsOf(op *simt.Value, fused bool) (operands []*node) {
	eachOperand(op, func(arg *simt.Value) {
		for _, n := range g.resolve(arg, fused) {
			if !slices.Contains(operands, n) {
				operands = append(operands, n)
			}
		}
	})
	return operands
}

// mostFused bounds the operands of an expression that is left to its user.
const mostFused = 32

// resolve returns the nodes that a value comes from, and makes one of it if it is an
// instruction. If fused is set, its user computes it unless it follows a matrix instruction:
// lowering converts the elements of a word together, and an address is of no use early.
func (g *graph) resolve(v *simt.Value, fused bool) []*node {
	if n := g.of[v]; n != nil {
		return []*node{n}
	}
	if sources, known := g.sources[v]; known {
		return sources
	}
	switch {
	case v.Code == ir.Const, v.Placed && v.Depth > g.depth:
		return nil
	case v.Placed, v.Depth < g.depth && !isRenaming(v):
		return []*node{g.input(v)}
	}
	g.splitIntoWords(v)
	isWord := v.Code == simt.Pack && !isRenaming(v)
	if v.Divergent && v.Depth == g.depth && isScaledWeight(v) {
		return []*node{g.add(v, g.operandsOf(v, true))}
	}
	sources := g.operandsOf(v, fused || isWord)
	follows := slices.ContainsFunc(sources, func(n *node) bool { return n.follows || n.kind == matrix })
	isInstruction := v.Divergent && !isRenaming(v) && (isWord || v.Type.Elem.Bits() >= 32) && (follows || !fused)
	if v.Depth == g.depth && (isInstruction || len(sources) > mostFused) {
		return []*node{g.add(v, sources)}
	}
	if v.Code != ir.Convert { // conversions in a word come with the arithmetic between them
		g.unpaid += g.instructions(v)
	}
	if !v.Divergent && !isRenaming(v) {
		g.unpaidScalars++
	}
	g.sources[v] = sources
	return sources
}

// input makes the node of a value from before the run. LLVM joins carried values that are always equal.
func (g *graph) input(v *simt.Value) *node {
	key := [2]*simt.Value{v}
	if v.Code == simt.Carried {
		key = [2]*simt.Value(v.Args)
	}
	if g.twins[key] == nil {
		g.twins[key] = &node{op: v, index: g.newIndex(), registers: registersOf(v), outlives: g.live.values[v] || v.Depth < g.depth}
		g.inputs = append(g.inputs, g.twins[key])
	}
	g.of[v] = g.twins[key]
	return g.of[v]
}

// isRenaming reports whether a value only names registers, or adds a constant that an access can add itself.
func isRenaming(v *simt.Value) bool {
	switch v.Code {
	case simt.Extract, ir.Assume:
		return true
	case ir.Add:
		_, constant := v.Offset()
		return constant > 0 && v.Type.Elem == elem.I32
	case simt.Pack:
		for word := range slices.Chunk(v.Args, perWord(v)) {
			if _, _, whole := simt.Slice(word); !whole && v.Type.Elem.Bits() < 32 {
				return false
			}
		}
		return true
	}
	return false
}

func perWord(v *simt.Value) int { return max(1, 32/v.Type.Elem.Bits()) }

// splitIntoWords makes a value of each word of a vector of narrow elements, so that each can have its own time.
func (g *graph) splitIntoWords(v *simt.Value) {
	each := perWord(v)
	if v.Code != simt.Pack || v.Type.Lanes <= each || v.Type.Lanes%each != 0 || isRenaming(v) {
		return
	}
	var elements []*simt.Value
	for part := range slices.Chunk(v.Args, each) {
		word := g.values.Pure(simt.Pack, simt.Type{Elem: v.Type.Elem, Lanes: each}, 0, part...)
		for i := range part {
			elements = append(elements, g.values.Pure(simt.Extract, part[i].Type, int64(i), word))
		}
	}
	v.Args = elements
}

func (g *graph) classify() {
	for _, n := range slices.Backward(g.nodes) {
		arithmetic := n.kind == vector || n.kind == shuffle
		n.feeds = !arithmetic || slices.ContainsFunc(n.users, func(user *node) bool { return user.feeds })
		n.aside = arithmetic && !n.follows && !slices.ContainsFunc(n.users, func(user *node) bool { return !user.aside })
	}
}
