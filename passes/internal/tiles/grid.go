package tiles

import (
	"slices"

	"tilec/internal/abi"
	"tilec/internal/cost"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
)

// The launch is one-dimensional: each workgroup turns its number into a tile of every grid axis. A
// persistent workgroup repeats that for every tile whose number is its own plus a multiple of the launch's size,
// or for those that it claims (dealing.go).
//
// The tiles of a product are numbered in bands of a few rows, each band column by column, so that the
// workgroups that run together share their operands in the cache. With 4 × 3 tiles and bands of 2:
//
//	0  2  4
//	1  3  5
//	6  8 10
//	7  9 11
//
// A grid axis that bounds later ones has no count of tiles for those, so it becomes a loop around them.

// bandElements is how many rows of a product one die works on together, so that the tiles
// in flight cover a square and share their operands in its cache.
const bandElements = 2048

// launchGrid sizes the launch and emits the whole kernel, once for each group if it is grouped.
func (t *tiler) launchGrid() {
	resident := formula.Binary(formula.Mul, t.residentClusters(), formula.Int(t.Step.ClusterSize))
	switch {
	case t.Step.Schedule.Combine == ir.ByLast:
		t.Workgroups = t.newStreamK().workgroups
	case t.Step.Schedule.Combine == ir.InCluster:
		t.Workgroups = formula.Binary(formula.Mul, t.staticTiles(), formula.Int(t.Step.Ways))
	case !t.Step.IsPersistent():
		t.Workgroups = t.staticTiles()
	case t.IsStatic() && !t.Grouped && t.TilesAreAlike():
		// The fewest workgroups that need no more rounds leave the others' share of the cache to them.
		rounds := formula.Binary(formula.CeilDiv, t.staticTiles(), resident)
		clusters := formula.Binary(formula.CeilDiv, t.staticTiles(), formula.Binary(formula.Mul, rounds, formula.Int(t.Step.ClusterSize)))
		t.Workgroups = formula.Binary(formula.Mul, clusters, formula.Int(t.Step.ClusterSize))
	case t.IsStatic() && !t.Grouped:
		t.Workgroups = formula.Binary(formula.Min, t.staticTiles(), resident)
	default:
		t.Workgroups = resident
	}
	t.position = t.Op(ir.Workgroup, elem.I32)
	if t.Target.Dies > 1 && t.leadProduct() != nil {
		t.position = t.byDie(t.position)
	}
	if t.Step.IsPersistent() {
		t.cursor = t.Declare("next", t.position)
	}
	if t.Step.Schedule.Deal == ir.Dynamic {
		t.dealer = t.newDealer()
		defer t.closeDeal()
	}
	groups := formula.Name(abi.Groups)
	switch {
	case !t.Grouped:
		t.block(t.Step.Kernel.Body)
	case t.Step.IsPersistent():
		t.Loop(t.Int(0), t.count(groups), t.Int(1), 0, func(group *ir.Op) {
			t.Op(ir.Group, elem.None, group)
			t.block(t.Step.Kernel.Body)
		})
	default:
		t.Op(ir.Group, elem.None, t.findGroup(t.count(groups)))
		t.position = t.Math(ir.Sub, t.position, t.count(formula.Name(abi.First(t.Index))))
		t.block(t.Step.Kernel.Body)
	}
}

// residentClusters is how many run at once, counting a workgroup on its own as one.
func (t *tiler) residentClusters() *formula.Expr {
	units := cost.UnitsFor(cost.Formula(formula.Name(abi.Units)), t.Step.ClusterSize).Formula()
	workgroups := formula.Binary(formula.Mul, units, formula.Int(t.Step.Resident))
	return formula.Binary(formula.Div, workgroups, formula.Int(t.Step.ClusterSize))
}

// byDie renumbers workgroups, which the dies take in turn, so that each die has one run of tiles.
func (t *tiler) byDie(workgroup *ir.Op) *ir.Op {
	dies, total := t.Target.Dies, t.Op(ir.Workgroups, elem.I32)
	die := t.With(ir.Rem, workgroup, dies)
	earlier := t.Math(ir.Add, t.Math(ir.Mul, die, t.With(ir.Div, total, dies)), t.Math(ir.Min, die, t.With(ir.Rem, total, dies)))
	return t.Math(ir.Add, earlier, t.With(ir.Div, workgroup, dies))
}

// findGroup bisects for the last group that begins at or before this workgroup.
func (t *tiler) findGroup(groups *ir.Op) *ir.Op {
	steps := formula.Int(0)
	for bit := range 31 {
		steps = formula.Binary(formula.Add, steps, formula.Binary(formula.Gt, formula.Name(abi.Groups), formula.Int(1<<bit)))
	}
	low, high := t.Declare("low", t.Int(0)), t.Declare("high", groups)
	t.Loop(t.Int(0), t.count(steps), t.Int(1), 0, func(*ir.Op) {
		from, to := t.Get(low), t.Get(high)
		middle := t.Math(ir.Add, from, t.With(ir.Div, t.Math(ir.Sub, to, from), 2))
		t.Op(ir.Group, elem.None, middle)
		past := t.Less(t.position, t.count(formula.Name(abi.First(t.Index))))
		t.Set(low, t.Select(past, from, middle))
		t.Set(high, t.Select(past, middle, to))
	})
	return t.Get(low)
}

func (u *Unit) leadProduct() *ir.Product {
	if dots := edit.Find(u.Step.Kernel.Body, ir.Dot); len(dots) > 0 {
		return dots[0].Product
	}
	return nil
}

// reach is how many indices of an axis a workgroup, or a cluster of them, covers.
func (t *tiler) reach(axis *ir.Axis) int {
	if axis == t.Step.Cluster {
		return axis.Tile * t.Step.ClusterSize
	}
	return axis.Tile
}

func (t *tiler) staticCount(axis *ir.Axis) *formula.Expr {
	return formula.Binary(formula.CeilDiv, t.Extent(axis), formula.Int(t.reach(axis)))
}

func (t *tiler) staticTiles() *formula.Expr {
	tiles := formula.Int(t.Step.ClusterSize)
	for _, decl := range t.Grid {
		tiles = formula.Binary(formula.Mul, tiles, t.staticCount(decl.Axis))
	}
	return tiles
}

// scalar emits a value of the grid's nest ahead of its place.
func (t *tiler) scalar(value *ir.Op) *ir.Op {
	for _, op := range edit.Inputs(value) {
		if t.values[op] == nil {
			t.values[op] = t.op(op)
		}
	}
	return t.values[value]
}

func (t *tiler) tileCount(decl *ir.Op) *ir.Op {
	if t.Extent(decl.Axis) != nil {
		return t.count(t.staticCount(decl.Axis))
	}
	extent := t.Op(ir.Sub, elem.I64, t.Convert(t.scalar(decl.Args[1]), elem.I64), t.Convert(t.scalar(decl.Args[0]), elem.I64))
	return t.Clamp(t.Op(ir.CeilDiv, elem.I64, extent, t.Number(elem.I64, float64(decl.Axis.Tile))), 0, simt.MaxSize)
}

// place opens a grid axis's window at one of its tiles.
func (t *tiler) place(decl *ir.Op, tile *ir.Op) {
	axis, start, end := decl.Axis, t.scalar(decl.Args[0]), t.scalar(decl.Args[1])
	full := axis.Tile == 1 || t.Step.Unpadded.Has(axis) && axis != t.Step.Cluster
	w := &window{start: start, end: end, lowest: start, highest: end, begun: true, full: full}
	if t.isNarrow(decl) {
		tile = t.Assume(tile, simt.MaxSize/axis.Tile)
	} else {
		offset := t.Op(ir.Mul, elem.I64, t.Convert(tile, elem.I64), t.Number(elem.I64, float64(axis.Tile)))
		w.wideOrigin = t.Op(ir.Add, elem.I64, t.Convert(start, elem.I64), offset)
	}
	w.origin = t.Assume(t.Math(ir.Add, start, t.With(ir.Mul, tile, axis.Tile)), 0)
	t.windows[axis] = w
}

// grid walks an axis that bounds later ones in order, and shares the tiles of all others among workgroups.
func (t *tiler) grid(decl *ir.Op) {
	nest := t.Grid[slices.Index(t.Grid, decl):]
	var axes, bounding ir.Axes
	for _, inner := range nest {
		axes, bounding = append(axes, inner.Axis), bounding.Union(edit.AxesOf(inner.Args...))
	}
	if slices.ContainsFunc(bounding, axes.Has) {
		t.Loop(t.Int(0), t.tileCount(decl), t.Int(1), 0, func(tile *ir.Op) {
			t.place(decl, tile)
			t.block(decl.Body)
		})
		return
	}
	counts, total := map[*ir.Op]*ir.Op{}, t.Int(t.Step.ClusterSize)
	for _, inner := range nest {
		counts[inner] = t.tileCount(inner)
		t.scalar(inner.Args[0])
		t.scalar(inner.Args[1])
	}
	paired := t.findPairing(nest, counts)
	if paired != nil {
		counts[paired.decl] = paired.count(t)
	}
	for _, inner := range nest {
		total = t.Math(ir.Mul, total, counts[inner])
	}
	work := func(position *ir.Op) {
		position = t.Assume(position, simt.MaxSize)
		tiles := t.decode(nest, counts, position)
		if paired == nil {
			t.oneTile(nest, tiles, position)
			return
		}
		paired.each(t, tiles[paired.decl], func(tile *ir.Op) {
			tiles[paired.decl] = tile
			t.oneTile(nest, tiles, position)
		})
	}
	switch t.Step.Schedule.Combine {
	case ir.ByLast:
		t.walkPieces(work)
		return
	case ir.InCluster:
		t.takeClusterPiece(work)
		return
	}
	if t.cursor == nil {
		t.acquire(t.True())
		work(t.position)
		return
	}
	next, step := t.Get(t.cursor), t.Op(ir.Workgroups, elem.I32)
	t.acquire(t.Less(next, total))
	switch isWholeGrid := !t.Grouped && len(nest) == len(t.Grid); {
	case t.dealer != nil:
		t.walkClaims(total, isWholeGrid, work)
	case isWholeGrid:
		t.Loop(next, total, step, 0, work)
		return
	default:
		t.Loop(next, total, step, 0, func(position *ir.Op) {
			work(position)
			t.Set(t.cursor, t.Math(ir.Add, position, step))
		})
	}
	t.Set(t.cursor, t.Math(ir.Sub, t.Get(t.cursor), total))
}

// oneTile emits the work at a tile of each axis of a nest, or of each cluster.
func (t *tiler) oneTile(nest []*ir.Op, tiles map[*ir.Op]*ir.Op, position *ir.Op) {
	for _, decl := range nest {
		tile := tiles[decl]
		if decl.Axis == t.Step.Cluster {
			tile = t.Math(ir.Add, t.With(ir.Mul, tile, t.Step.ClusterSize), t.With(ir.Rem, position, t.Step.ClusterSize))
		}
		t.place(decl, tile)
	}
	for _, inner := range nest[:len(nest)-1] {
		for _, op := range inner.Body.Ops {
			if op.Code != ir.Grid {
				t.scalar(op)
			}
		}
	}
	t.block(t.Work())
}

// acquire makes a group's tensor maps visible to TMA, once for all its tiles, since TMA then reads them anew.
func (t *tiler) acquire(hasTiles *ir.Op) {
	if t.Grouped && t.Step.IsSpecialized() {
		t.If(hasTiles, func() { t.Op(ir.TensorMapAcquire, elem.None) })
	}
}

// decode turns a workgroup's position into a tile along each axis of a nest.
func (t *tiler) decode(nest []*ir.Op, counts map[*ir.Op]*ir.Op, position *ir.Op) map[*ir.Op]*ir.Op {
	tiles := map[*ir.Op]*ir.Op{}
	position = t.With(ir.Div, position, t.Step.ClusterSize)
	nextDigit := func(count *ir.Op, last bool) (digit *ir.Op) {
		if last {
			return position
		}
		quotient := t.quotient(position, count, t.reciprocal(edit.Formula(count)))
		digit, position = t.Math(ir.Sub, position, t.Math(ir.Mul, quotient, count)), quotient
		return t.Assume(digit, simt.MaxSize)
	}
	var pair, others []*ir.Op
	for _, decl := range nest {
		if product := t.leadProduct(); product != nil && (decl.Axis == product.Rows || decl.Axis == product.Cols) {
			pair = append(pair, decl)
		} else {
			others = append(others, decl)
		}
	}
	if len(pair) == 2 {
		within := nextDigit(t.Assume(t.Math(ir.Mul, counts[pair[0]], counts[pair[1]]), simt.MaxSize), len(others) == 0)
		tiles[pair[0]], tiles[pair[1]] = t.inBands(within, counts[pair[0]], counts[pair[1]], pair[0].Axis)
	} else {
		others = append(others, pair...)
	}
	// Neighbouring workgroups write neighbouring memory, so that lines they share leave the cache whole.
	for _, store := range edit.Find(t.Step.Kernel.Body, ir.Store) {
		if i := slices.IndexFunc(others, func(decl *ir.Op) bool { return decl.Axis == t.Contiguous(store) }); i >= 0 {
			others = append(slices.Delete(slices.Clone(others), i, i+1), others[i])
		}
	}
	for i, decl := range slices.Backward(others) {
		tiles[decl] = nextDigit(counts[decl], i == 0)
	}
	return tiles
}

// inBands walks a grid of tiles band by band, and each band column by column.
func (t *tiler) inBands(position, rows, cols *ir.Op, along *ir.Axis) (row, col *ir.Op) {
	height := max(1, min(16, bandElements/min(t.Target.Dies, 2)/t.reach(along)))
	size := t.Assume(t.With(ir.Mul, cols, height), simt.MaxSize)
	band := t.quotient(position, size, t.reciprocal(edit.Formula(size)))
	inBand := t.Assume(t.Math(ir.Sub, position, t.Math(ir.Mul, band, size)), simt.MaxSize)
	top := t.With(ir.Mul, band, height)
	tall := t.Assume(t.With(ir.Min, t.Math(ir.Sub, rows, top), height), height)
	var reciprocal *ir.Op
	if all := edit.Formula(rows); all != nil && !t.DeviceTable {
		last := formula.Binary(formula.Rem, all, formula.Int(height))
		reciprocal = t.Select(t.Less(tall, t.Int(height)), t.reciprocal(last), t.reciprocal(formula.Int(height)))
	}
	col = t.quotient(inBand, tall, reciprocal)
	return t.Math(ir.Add, top, t.Math(ir.Sub, inBand, t.Math(ir.Mul, col, tall))), col
}
