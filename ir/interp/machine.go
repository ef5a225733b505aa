package interp

import (
	"cmp"
	"context"
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

// machine is one worker's state.
type machine struct {
	*job
	windows
	ctx    context.Context
	values map[*ir.Op]*tile
	vars   map[*ir.Var]*variable
	live   *tile // the rows that have an index in this step of every enclosing loop
	// doubtful has the live rows that a device may leave out, since rounding could turn the condition of an if.
	doubtful *tile
	// bounding holds the axes along which the enclosing loops' ranges vary.
	bounding ir.Axes

	wanted   func() bool // asked once for each of the grid's tiles, in order
	finished func()

	whole *machine // the one that this is a piece of, or else itself
	cuts  cuts
}

// variable holds either a value or a sum that is still being added to, so that
// a loop's sum is rounded once, whatever its tile size.
type variable struct {
	value *tile
	sum   *partialSum
}

func (j *job) newMachine(ctx context.Context) *machine {
	m := &machine{job: j, ctx: ctx, windows: windows{}, values: map[*ir.Op]*tile{}, vars: map[*ir.Var]*variable{}}
	m.whole = m
	return m
}

// walkGrid runs one grid, after the values that stand before it.
func (m *machine) walkGrid(grid *ir.Op, wanted func() bool, finished func()) error {
	m.wanted, m.finished = wanted, finished
	ops := m.kernel.Body.Ops
	before := slices.DeleteFunc(slices.Clone(ops[:slices.Index(ops, grid)]), func(op *ir.Op) bool { return op.Code == ir.Grid })
	return m.block(&ir.Block{Ops: append(before, grid)})
}

func (m *machine) gridBody(body *ir.Block) error {
	if slices.ContainsFunc(body.Ops, func(op *ir.Op) bool { return op.Code == ir.Grid }) {
		return m.block(body)
	}
	if !m.wanted() {
		return nil
	}
	if err := m.block(body); err != nil {
		return err
	}
	m.finished()
	return nil
}

func (m *machine) block(body *ir.Block) error {
	for _, op := range body.Ops {
		if err := m.execute(op); err != nil {
			return err
		}
	}
	return nil
}

func (m *machine) execute(op *ir.Op) (err error) {
	switch op.Code {
	case ir.Grid, ir.For:
		return m.loop(op)
	case ir.Whole:
		r, err := m.rangeOf(op)
		if err != nil {
			return err
		}
		if err := checkHeld(op, float64(r.end-r.first)); err != nil {
			return err
		}
		return m.open(op, r, r.first, r.end)
	case ir.Declare:
		if err := cmp.Or(checkHeld(op, m.elements(op.Var.Axes)), m.supply(op)); err != nil {
			return err
		}
		m.vars[op.Var] = &variable{value: m.broadcast(m.values[op.Args[0]], m.plan.ordered(op.Var.Axes))}
	case ir.Set:
		if err := m.supply(op); err != nil {
			return err
		}
		m.set(op)
	case ir.Store, ir.Atomic, ir.Print, ir.Assert:
		if op.Type != elem.None {
			if err := checkHeld(op, m.elements(op.Axes)); err != nil {
				return err
			}
			return m.storeOrProbe(op)
		}
		return m.inPieces(op, func(piece *machine) error { return piece.storeOrProbe(op) })
	case ir.Get:
		if m.plan.needed[op] {
			m.values[op] = m.get(op.Var)
		}
	default:
		if m.plan.needed[op] && !m.defers(op) {
			m.values[op], err = m.compute(op)
		} else {
			delete(m.values, op)
		}
	}
	return err
}

func (m *machine) storeOrProbe(op *ir.Op) error {
	if err := m.supply(op); err != nil {
		return err
	}
	if op.Code == ir.Print || op.Code == ir.Assert {
		return m.probe(op)
	}
	m.store(op)
	return nil
}

// evaluate returns nil for an operation that a source-level kernel cannot hold.
func (m *machine) evaluate(op *ir.Op) *tile {
	switch op.Code {
	case ir.Const:
		return scalar(op.Type, op.Bits)
	case ir.Size:
		return scalar(elem.I32, uint64(m.launch.Sizes[op.Name]))
	case ir.Scalar:
		return scalar(op.Type, m.launch.Scalars[op.Arg.Name])
	case ir.Index:
		w := m.windows[op.Axis]
		bits := make([]uint64, w.count)
		for i := range bits {
			bits[i] = uint64(uint32(w.start + int64(i)))
		}
		return &tile{typ: elem.I32, axes: ir.Axes{op.Axis}, bits: bits}
	case ir.Load:
		return m.load(op)
	case ir.ReduceSum, ir.ReduceMax, ir.ReduceMin:
		return m.reduce(op)
	case ir.Reduce:
		return m.reduceTuples(op)
	case ir.Scan:
		return m.scan(op)
	case ir.Top:
		return m.top(op)
	case ir.Join:
		return m.join(op)
	case ir.Result:
		return m.values[op.Args[0]].others[op.Bits-1]
	}
	return m.elementwise(op)
}

func (m *machine) get(v *ir.Var) *tile {
	state := m.vars[v]
	if state.sum != nil {
		state.value, state.sum = m.round(state.sum, v.Type), nil
	}
	return state.value
}

func (m *machine) set(op *ir.Op) {
	state, live := m.vars[op.Var], m.within(m.live, op.Var.Axes)
	if sum := m.plan.accumulated[op]; sum != nil {
		if state.sum == nil {
			state.sum = m.startSum(state.value)
		}
		m.addToLiveRows(state.sum, sum, live)
		for i, doubt := range m.doubtsOver(state.sum.axes) {
			state.sum.inherited[i] += doubt
		}
		return
	}
	old := m.get(op.Var)
	state.value = m.broadcast(m.values[op.Args[0]], old.axes)
	if live != nil {
		state.value = choose(m.broadcast(live, old.axes), state.value, old)
	}
	state.value = unbounded(state.value, m.doubtsOver(old.axes))
}

// axisRange holds an axis's bounds for each index of the axes that they vary with.
type axisRange struct {
	axes       ir.Axes
	from, to   []int64
	first, end int64 // around all the rows that are not empty
	doubtful   *tile // the rows of an if whose condition could go either way, which count as taken
}

func (m *machine) rangeOf(op *ir.Op) (axisRange, error) {
	if err := cmp.Or(checkHeld(op, m.elements(op.Args[0].Axes.Union(op.Args[1].Axes))), m.supply(op)); err != nil {
		return axisRange{}, err
	}
	from, to := m.values[op.Args[0]], m.values[op.Args[1]]
	r := axisRange{axes: from.axes.Union(to.axes), first: math.MaxInt32, end: math.MinInt32}
	r.from = each(spread(m.windows, from.bits, from.axes, r.axes), elem.I32.Int)
	r.to = each(spread(m.windows, to.bits, to.axes, r.axes), elem.I32.Int)
	if op.Condition() != nil && to.bound != nil {
		r.doubtful = &tile{typ: elem.Bool, axes: r.axes, bits: each(spread(m.windows, to.bound, to.axes, r.axes), func(b float64) uint64 { return truth(b > 0) })}
		for i, isDoubtful := range r.doubtful.bits {
			r.to[i] |= int64(isDoubtful)
		}
	}
	// An absent row's bounds may be anything, and must not stretch the loop.
	var present []uint64
	if mask := m.within(m.presence(r.axes), r.axes); mask != nil {
		present = spread(m.windows, mask.bits, mask.axes, r.axes)
	}
	for i := range r.from {
		if op.Code == ir.Whole && op.Axis.Fixed > 0 {
			r.to[i] = min(r.to[i], r.from[i]+int64(op.Axis.Fixed))
		}
		if present != nil && present[i] == 0 {
			r.to[i] = r.from[i]
		}
		if r.from[i] < r.to[i] {
			r.first, r.end = min(r.first, r.from[i]), max(r.end, r.to[i])
		}
	}
	return r, nil
}

// open makes op's axis stand for the indices from start up to end.
func (m *machine) open(op *ir.Op, r axisRange, start, end int64) error {
	w := window{start: start, count: int(max(0, end-start)), bounding: r.axes}
	if w.count > 0 && (slices.Max(r.from) > start || slices.Min(r.to) < end) {
		if err := checkHeld(op, float64(len(r.from))*float64(w.count)); err != nil {
			return err
		}
		bits := make([]uint64, len(r.from)*w.count)
		for row := range r.from {
			for i := max(start, r.from[row]); i < min(end, r.to[row]); i++ {
				bits[row*w.count+int(i-start)] = 1
			}
		}
		w.present = &tile{typ: elem.Bool, axes: r.axes.Union(ir.Axes{op.Axis}), bits: bits}
	}
	m.windows[op.Axis] = w
	return nil
}

// presence returns the mask of the present combinations of the given axes' indices.
func (m *machine) presence(axes ir.Axes) (mask *tile) {
	for _, axis := range axes {
		mask = m.both(mask, m.windows[axis].present)
	}
	return mask
}

func (m *machine) loop(op *ir.Op) error {
	r, err := m.rangeOf(op)
	if err != nil {
		return err
	}
	step, outer := int64(m.plan.tiles[op.Axis]), m.live
	bounding, doubtful, patience := m.bounding, m.doubtful, doubtfulSteps
	defer func() { m.live, m.bounding, m.doubtful = outer, bounding, doubtful }()
	m.bounding, m.doubtful = bounding.Union(r.axes), m.either(doubtful, r.doubtful)
	start := r.first
	if len(op.Args[0].Axes) > 0 && op.Axis.Fixed > 0 {
		start -= (start%step + step) % step
	}
	for ; r.first < r.end && start < r.end; start += step {
		if err := m.ctx.Err(); err != nil {
			return err
		}
		if err := m.open(op, r, max(start, r.first), min(start+step, r.end)); err != nil {
			return err
		}
		rows := m.within(m.windows[op.Axis].present, r.axes)
		if rows != nil && !slices.Contains(rows.bits, 1) {
			continue
		}
		if rows != nil && !slices.Contains(rows.bits, 0) {
			rows = nil
		}
		m.live = m.both(outer, rows)
		run := m.block
		if op.Code == ir.Grid {
			run = m.gridBody
		}
		if err := run(op.Body); err != nil {
			return err
		}
		if op.Var != nil && !m.goesOn(op.Var, &patience) {
			break
		}
	}
	return nil
}
