// Package tiles holds the passes that work on whole tiles, from the planned kernel to
// one whose loops, masks, layouts, buffers and barriers are all explicit.
package tiles

import (
	"slices"

	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
	"tilec/passes/internal/subscript"
)

// Unit is one step of a plan on its way through the passes.
type Unit struct {
	*plan.Plan
	Step        *plan.Step
	Index       int        // of the Step among the plan's
	Code        *ir.Kernel // what the passes work on; Step.Kernel is never changed
	Workgroups  *formula.Expr
	SharedBytes int
	// Prefetched holds the variables that carry a Read from one iteration to a later one, and says for
	// each of its operands whether it changes with the iteration.
	Prefetched map[*ir.Var][]bool
	Shares     Shares
}

// window is where an axis's tile lies now.
type window struct {
	origin, start, end *ir.Op
	// lowest and highest bound the range over all rows, where it varies.
	lowest, highest *ir.Op
	// wideOrigin is the origin in 64 bits, where a bound's distance from it may not fit 32; else nil.
	wideOrigin *ir.Op
	// begun says that no index lies before the start, and full that none lies past the end.
	begun, full bool
}

// tiler turns grids and loops over axes into arithmetic on tile origins.
type tiler struct {
	*Unit
	*subscript.Analysis
	edit.Builder
	values    map[*ir.Op]*ir.Op
	vars      map[*ir.Var]*ir.Var
	windows   map[*ir.Axis]*window
	multiples map[string]int
	stores    []*ir.Op
	dots      []*ir.Op
	inside    map[*ir.Op]*ir.Op // where each tile of e8m0 lies within its tensor
	steps     []stepLoop
	tuples    map[*ir.Op][]*ir.Op  // all the results of a reduction or a Join
	deferred  map[*ir.Op]*deferral // by Set
	cursor    *ir.Var              // a persistent workgroup's next tile
	position  *ir.Op               // the tile of a workgroup that has only one
	dealer    *dealer              // if tiles are dealt dynamically
	piece     *piece               // of the split loop, where its shares meet within the launch
}

// stepLoop is an enclosing loop in which some rows may have no index.
type stepLoop struct {
	loop  *ir.Op
	alive *ir.Op
}

// Tile makes tiles, loops and masks explicit. A loop's whole tiles, which need no mask
// along its axis, are split from those at its edge.
func Tile(u *Unit) error {
	t := &tiler{
		Unit: u, Analysis: subscript.Analyze(u.Step.Kernel), Builder: edit.Builder{Span: u.Step.Kernel.Span},
		values: map[*ir.Op]*ir.Op{}, vars: map[*ir.Var]*ir.Var{}, windows: map[*ir.Axis]*window{}, multiples: map[string]int{},
		tuples: map[*ir.Op][]*ir.Op{}, deferred: map[*ir.Op]*deferral{},
		dots: edit.Find(u.Step.Kernel.Body, ir.Dot), stores: edit.Find(u.Step.Kernel.Body, ir.Store, ir.Atomic), inside: map[*ir.Op]*ir.Op{},
	}
	for _, arg := range u.Step.Kernel.Args {
		if s := arg.Storage; s != nil && s.Align > 1 && !s.Packed {
			t.noteMultiple(arg.Shape[s.Inner], s.Align)
		}
	}
	for _, op := range edit.Find(u.Step.Kernel.Body, ir.Launch) {
		t.multiples[op.Formula.String()] = max(t.multiples[op.Formula.String()], int(op.Bits))
	}
	t.launchGrid()
	code := *u.Step.Kernel
	code.Body = &ir.Block{Ops: t.Ops}
	u.Code = &code
	edit.DCE(code.Body)
	edit.LICM(code.Body)
	edit.CSE(code.Body)
	return nil
}

// launch appends a value that the host works out.
func (t *tiler) launch(value *formula.Expr, of elem.Type) *ir.Op {
	if value.Op == formula.Number {
		return t.Number(of, float64(value.Value))
	}
	return t.Add(&ir.Op{Code: ir.Launch, Type: of, Formula: value, Bits: uint64(t.multiples[value.String()])})
}

// count appends a size that the host works out.
func (t *tiler) count(value *formula.Expr) *ir.Op {
	if value.Op == formula.Number {
		return t.launch(value, elem.I32)
	}
	return t.Assume(t.launch(value, elem.I32), simt.MaxSize)
}

func (t *tiler) block(block *ir.Block) {
	for i, op := range block.Ops {
		t.Span = op.Span
		if op.Code == ir.For && op.Axis == t.Step.Split && t.piece != nil {
			t.splitLoop(op, &ir.Block{Ops: block.Ops[i+1:]})
			return
		}
		t.values[op] = t.op(op)
	}
}

func (t *tiler) args(op *ir.Op) []*ir.Op {
	args := make([]*ir.Op, len(op.Args))
	for i, arg := range op.Args {
		args[i] = t.values[arg]
	}
	return args
}

func tiled(axes ir.Axes) ir.Axes {
	return slices.DeleteFunc(slices.Clone(axes), func(axis *ir.Axis) bool { return axis.Tile == 1 })
}

func (t *tiler) op(op *ir.Op) *ir.Op {
	args := t.args(op)
	if op.Code.IsReduction() || op.Code == ir.Join || op.Code == ir.Scan || op.Code == ir.Result {
		return t.combine(op, args)
	}
	switch op.Code {
	case ir.Const:
		return t.Add(edit.Copies{}.Op(op))
	case ir.Size, ir.Launch:
		return t.count(edit.Formula(op))
	case ir.Scalar:
		return t.launch(formula.Name(op.Arg.Name), op.Type)
	case ir.Index:
		return t.Math(ir.Add, t.windows[op.Axis].origin, t.iota(op.Axis))
	case ir.Widen, ir.Convert:
		return t.convert(args[0], op.Type)
	case ir.Load:
		return t.load(op, args)
	case ir.Div, ir.Rem:
		if op.Type == elem.I32 {
			return t.divide(op, args[0], args[1])
		}
		return t.Op(op.Code, op.Type, args...)
	case ir.Get:
		return t.Get(t.vars[op.Var])
	case ir.PeerReceive:
		return t.Add(&ir.Op{Code: op.Code, Type: op.Type, Bits: op.Bits, Args: args})
	case ir.Dot:
		return t.dot(op, args)
	case ir.Declare:
		t.vars[op.Var] = &ir.Var{Name: op.Var.Name, Type: op.Var.Type, Axes: tiled(op.Var.Axes)}
		t.Add(&ir.Op{Code: ir.Declare, Var: t.vars[op.Var], Args: args})
	case ir.Set:
		t.assign(op, args[0])
	case ir.Store, ir.Atomic:
		return t.store(op, args)
	case ir.Grid:
		t.grid(op)
	case ir.For:
		finish := t.deferReductions(op)
		t.sharedLoop(op, args[0], args[1])
		finish()
	case ir.Whole:
		t.whole(op, args[0], args[1])
	default:
		return t.Op(op.Code, op.Type, args...)
	}
	return nil
}

// convert also gives the value 0, which e8m0 lacks, to what lies outside a tensor of that type.
func (t *tiler) convert(x *ir.Op, to elem.Type) *ir.Op {
	converted := t.Convert(x, to)
	if t.inside[x] != nil && to != x.Type {
		return t.Select(t.inside[x], converted, t.Number(to, 0))
	}
	return converted
}

func (t *tiler) set(v *ir.Var, value *ir.Op) {
	// In a plain loop a row with no index takes the reduction's identity, which changes only a NaN.
	replacesNaN := value.CombinedBy().IgnoresNaN()
	for _, step := range t.steps {
		if step.loop.Axis.Fixed == 0 && !replacesNaN {
			continue
		}
		declaredInside := slices.ContainsFunc(edit.Find(step.loop.Body, ir.Declare), func(op *ir.Op) bool { return op.Var == v })
		if !declaredInside && t.vars[v].Axes.Covers(step.alive.Axes) {
			value = t.unlessIdle(step, value, t.Get(t.vars[v]))
		}
	}
	t.Set(t.vars[v], value)
}

// unlessIdle gives the rows that have no index in a step their old value. A product over the step
// adds zeros to them, so it may choose what it adds to instead, and need not keep both.
func (t *tiler) unlessIdle(step stepLoop, value, old *ir.Op) *ir.Op {
	if value.Code == ir.Dot && value.Axis == step.loop.Axis && value.Axes.Covers(old.Axes) && t.Step.SumsInPlace {
		dot := edit.Copies{}.Op(value)
		dot.Args[2] = t.unlessIdle(step, value.Args[2], old)
		return t.Add(dot)
	}
	if value.Code == ir.Mul && value.Type == elem.F32 { // choosing the factor takes one instruction for each row
		for side, factor := range value.Args {
			scaled := value.Args[1-side]
			if scaled.Code == ir.Get && scaled.Var == old.Var && step.alive.Axes.Covers(factor.Axes) && !t.isSetSince(scaled) {
				return t.Op(ir.Mul, elem.F32, old, t.Select(step.alive, factor, t.Number(elem.F32, 1)))
			}
		}
	}
	return t.Select(step.alive, value, old)
}

// isSetSince reports whether a variable may have changed since it was read.
func (t *tiler) isSetSince(get *ir.Op) bool {
	at := slices.Index(t.Ops, get)
	return at < 0 || slices.ContainsFunc(edit.Find(&ir.Block{Ops: t.Ops[at:]}, ir.Set), func(set *ir.Op) bool { return set.Var == get.Var })
}

// dot zeroes both operands and the scale where k is absent, since 0 × NaN is not 0.
func (t *tiler) dot(op *ir.Op, args []*ir.Op) *ir.Op {
	product, k := op.Product, op.Axis
	for side, free := range []*ir.Axis{product.Rows, product.Cols} {
		buffer := product.Staged[side]
		if product.InPlace[side] && buffer == nil { // it was cleared in its slot
			continue
		}
		args[side] = t.convert(args[side], []ir.Operand{product.MMA.A, product.MMA.B}[side].Type)
		operandType := args[side].Type
		// A computed f32 is masked before it is narrowed, since a sum of it needs the same mask.
		if x := args[side]; x.Code == ir.Convert && x.Args[0].Type == elem.F32 && operandType.IsFloat() && !isPureTile(x) {
			args[side] = x.Args[0]
		}
		zeroAlong := func(axis, other *ir.Axis) {
			if !t.isZeroWhereAbsent(op.Args[side], axis) {
				args[side] = t.Select(t.presentAlong(axis, ir.Axes{other}), args[side], t.Number(args[side].Type, 0))
			}
		}
		zeroAlong(k, free)
		if t.isViewed(buffer) { // the other product may sum along this one's free axis
			zeroAlong(free, nil)
		}
		args[side] = t.Convert(args[side], operandType)
	}
	for i := 3; i < len(args) && !op.Product.Microscaled; i++ {
		args[i] = t.Select(t.runIsPresent(k, product.Run), args[i], t.Number(op.Type, 0))
	}
	return t.Add(&ir.Op{Code: ir.Dot, Type: op.Type, Axis: k, Axes: ir.Axes{product.Rows, product.Cols}, Args: args, Product: product})
}

func (t *tiler) isViewed(buffer *ir.Buffer) bool {
	return slices.ContainsFunc(t.dots, func(dot *ir.Op) bool {
		return slices.ContainsFunc(dot.Product.Staged[:], func(other *ir.Buffer) bool {
			return other != nil && other.View && other.Host == buffer
		})
	})
}

func (t *tiler) load(op *ir.Op, subscripts []*ir.Op) (value *ir.Op) {
	mask := t.inBounds(op, subscripts, nil)
	if op.Buffer != nil {
		value = t.copied(op, subscripts)
	} else {
		value = t.Op(ir.Read, op.Type, append(t.narrowed(subscripts), mask)...)
		value.Arg, value.Contiguity = op.Arg, t.Contiguity(op)
	}
	if op.Type == elem.F8E8M0 {
		t.inside[value] = mask
	}
	return value
}

// store returns what an atomic fetches.
func (t *tiler) store(op *ir.Op, args []*ir.Op) *ir.Op {
	subscripts, value := args[:len(args)-1], args[len(args)-1]
	if op.Buffer != nil {
		var axes ir.Axes
		for _, piece := range op.Buffer.Axes {
			axes = append(axes, op.Args[slices.Index(op.Buffer.Dims, piece)].Axis)
		}
		corner := t.corner(subscripts, map[*ir.Axis]*ir.Op{axes[0]: t.Int(0), axes[1]: t.Int(0)})
		t.Add(&ir.Op{Code: ir.TMAStore, Arg: op.Arg, Buffer: op.Buffer, Axes: axes, Args: append(corner, value)})
		return nil
	}
	mask := t.inBounds(op, subscripts, op.Axes)
	axes := t.WrittenAxes(op)
	for _, axis := range axes {
		mask = t.And(mask, t.present(axis))
	}
	for _, step := range t.steps {
		if !axes.Has(step.loop.Axis) {
			mask = t.And(mask, step.alive)
		}
	}
	code := ir.Write
	if op.Code == ir.Atomic {
		code = ir.WriteAdd
		// It adds once for each index, even of an axis that no operand has in this tile.
		for _, missing := range tiled(axes).Without(edit.AxesOf(args...).Union(mask.Axes)...) {
			mask = t.And(mask, t.Less(t.iota(missing), t.Int(missing.Tile)))
		}
	}
	write := t.Op(code, op.Type, append(t.narrowed(subscripts), value, mask)...)
	write.Bits = uint64(slices.Index(t.stores, op))
	write.Arg, write.Name, write.Contiguity = op.Arg, op.Name, t.Contiguity(op)
	return write
}

// narrowed returns subscripts as i32, which holds all that are in bounds.
func (t *tiler) narrowed(subscripts []*ir.Op) (narrow []*ir.Op) {
	for _, subscript := range subscripts {
		narrow = append(narrow, t.Convert(subscript, elem.I32))
	}
	return narrow
}
