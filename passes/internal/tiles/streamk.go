package tiles

import (
	"tilec/internal/abi"
	"tilec/internal/cost"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
)

// Stream-K. Workgroups take whole tiles for as many rounds as are full. The iterations of the tiles that are left over
// are then dealt out evenly among all workgroups. Each such tile is cut into as many equal runs as there are workgroups
// for, and a short tail; the spare workgroups take several tails each. With 4 tiles of 6 iterations, and 6 workgroups:
//
//	tile 0   0 0 0 0 4 4
//	tile 1   1 1 1 1 5 5
//	tile 2   2 2 2 2 4 4
//	tile 3   3 3 3 3 5 5
//
// Runs that were cut from all the iterations end to end would be simpler. But neighbours would then be at different
// places in the loop, and share no operand in the cache; on an H100 that is up to 45% slower.
//
// Each workgroup leaves its piece's sums in the workspace, and counts itself on the tile's tally. The last to do so joins them
// all, in the order of the loop, and finishes the tile. So none ever waits for another, and the bits do not depend on
// who was last. A cluster takes the place of a workgroup in all of this, but each of its members has its own tallies and shares.

// tallyBytes gives each tally a sector of the cache.
const tallyBytes = 32

// streamK is what the host works out for that.
type streamK struct {
	clusters, rounds *formula.Expr // in a round, and the rounds of whole tiles
	left, iterations *formula.Expr // the other tiles, and the iterations of each
	runs, run, tail  *formula.Expr // how many runs each has, and the iterations of a run and of its tail
	pieces           *formula.Expr // of each
	workgroups       *formula.Expr
	tallies, shares  *formula.Expr // the bytes of the former, and the number of the latter
}

func (t *tiler) splitIterations() *formula.Expr {
	return formula.Binary(formula.CeilDiv, t.Extent(t.Step.Split), formula.Int(edit.Stride(t.Step.Split)))
}

func (t *tiler) newStreamK() (k streamK) {
	const alignment = 256
	apply, size, one := formula.Binary, formula.Int(t.Step.ClusterSize), formula.Int(1)
	tiles := apply(formula.Div, t.staticTiles(), size)
	k.clusters, k.iterations = t.residentClusters(), t.splitIterations()
	k.rounds, k.left = apply(formula.Div, tiles, k.clusters), apply(formula.Rem, tiles, k.clusters)
	cut := t.Step.Workload.CutLastRound(cost.Formula(k.left), cost.Formula(k.clusters), cost.Formula(k.iterations))
	k.runs, k.run, k.tail = cut.Runs.Formula(), cut.Run.Formula(), cut.Tail.Formula()
	hasTail := apply(formula.Min, k.tail, one)
	k.pieces = apply(formula.Add, k.runs, hasTail)
	usesAll := apply(formula.Mul, apply(formula.Max, apply(formula.Min, k.rounds, one), hasTail), k.clusters)
	k.workgroups = apply(formula.Mul, apply(formula.Max, apply(formula.Mul, k.left, k.runs), usesAll), size)
	shared := apply(formula.Mul, apply(formula.Mul, k.left, size), apply(formula.Gt, k.pieces, one))
	k.tallies = apply(formula.Mul, apply(formula.CeilDiv, shared, formula.Int(alignment/tallyBytes)), formula.Int(alignment))
	k.shares = apply(formula.Mul, shared, k.pieces)
	return k
}

// walkPieces emits a workgroup's whole tiles and then its pieces, as one loop.
func (t *tiler) walkPieces(work func(position *ir.Op)) {
	k, size := t.newStreamK(), t.Step.ClusterSize
	talliesAt := t.talliesAt()
	t.Shares.offset, t.Shares.count = formula.Binary(formula.Add, talliesAt, k.tallies), k.shares
	positive := func(x *ir.Op) *ir.Op { return t.Assume(x, simt.MaxSize) }
	over := func(x *ir.Op, divisor *formula.Expr) *ir.Op {
		divisor = formula.Binary(formula.Max, divisor, formula.Int(1))
		return t.quotient(positive(x), t.count(divisor), t.reciprocal(divisor))
	}
	own, rank := t.With(ir.Div, t.position, size), t.With(ir.Rem, t.position, size)
	ownOf := func(index *ir.Op) *ir.Op { return t.Math(ir.Add, t.With(ir.Mul, index, size), rank) }
	tallyOf := func(tile *ir.Op) *ir.Op {
		tallies := t.launch(formula.Binary(formula.Add, formula.Name(abi.Workspace), talliesAt), elem.I64)
		return t.Op(ir.Add, elem.I64, tallies, t.Convert(t.With(ir.Mul, ownOf(tile), tallyBytes), elem.I64))
	}

	// A workgroup takes piece number index of so many tiles, from first on and spare apart.
	inRuns := formula.Binary(formula.Mul, k.left, k.runs)
	spare, left, tail := formula.Binary(formula.Sub, k.clusters, inRuns), t.count(k.left), t.count(k.tail)
	hasRun := t.Less(own, t.count(inRuns))
	index := t.Select(hasRun, over(own, k.left), t.count(k.runs))
	first := positive(t.Math(ir.Sub, own, t.Math(ir.Mul, index, left)))
	tails := over(t.With(ir.Max, t.With(ir.Sub, t.Math(ir.Add, t.Math(ir.Sub, left, first), t.count(spare)), 1), 0), spare)
	tiles := positive(t.Select(hasRun, t.Int(1), t.Select(t.Less(t.Int(0), tail), tails, t.Int(0))))
	iterations, beforeTail := t.count(k.iterations), t.count(formula.Binary(formula.Sub, k.iterations, k.tail))
	from := t.Math(ir.Min, t.Math(ir.Mul, index, t.count(k.run)), beforeTail)
	to := t.Select(hasRun, t.Math(ir.Min, t.Math(ir.Add, from, t.count(k.run)), beforeTail), iterations)
	others := t.count(formula.Binary(formula.Sub, k.pieces, formula.Int(1)))
	t.If(t.Less(t.Int(0), others), func() {
		t.Op(ir.OpenTally, elem.None, tallyOf(first), t.With(ir.Mul, t.count(spare), size*tallyBytes), tiles).Bits = uint64(t.Step.Ways)
	})

	clusters, rounds := t.count(k.clusters), t.count(k.rounds)
	t.Loop(t.Int(0), t.Math(ir.Add, rounds, tiles), t.Int(1), 0, func(item *ir.Op) {
		isWhole := t.Less(item, rounds)
		tile := positive(t.Math(ir.Add, first, t.Math(ir.Mul, t.With(ir.Max, t.Math(ir.Sub, item, rounds), 0), t.count(spare))))
		t.piece = &piece{
			from: positive(t.Select(isWhole, t.Int(0), from)), to: positive(t.Select(isWhole, iterations, to)),
			index: t.Select(isWhole, t.Int(0), index), others: t.Select(isWhole, t.Int(0), others),
			first: ownOf(t.Math(ir.Mul, tile, t.count(k.pieces))), tally: tallyOf(tile), followsOthers: t.Less(t.count(k.runs), t.Int(2)),
		}
		whole, rest := t.Math(ir.Add, t.Math(ir.Mul, item, clusters), own), t.Math(ir.Add, t.Math(ir.Mul, rounds, clusters), tile)
		work(ownOf(t.Select(isWhole, whole, rest)))
	})
}
