package tiles

import (
	"cmp"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// The shares of a split loop can meet within the launch. Each workgroup runs a piece of the loop, the
// first from the variables' own values and the others from nothing. One of them then joins all the
// shares, in the order of the loop, and alone runs the rest of the kernel.

// piece is the iterations of the split loop that a workgroup runs for one tile.
type piece struct {
	from, to      *ir.Op
	index, others *ir.Op // its number among the tile's pieces, and how many others there are

	// These are for Stream-K.
	first, tally *ir.Op // the share of the tile's first piece, and the address of its tally
	// followsOthers says that a first piece is likely to end after the rest of its tile.
	followsOthers *ir.Op
}

// Shares is the memory through which they pass. Each holds its members one after another, as the threads hold them.
type Shares struct {
	Bytes   int   // of one
	Members []int // the offset of each
	// offset and count place them in the workspace, if they lie there.
	offset, count *formula.Expr
}

// talliesAt is their offset in the workspace: past the temporaries, which outlive the step.
func (u *Unit) talliesAt() *formula.Expr { return cmp.Or(u.Plan.Workspace, formula.Int(0)) }

// Workspace is the bytes that the step needs for its tallies and shares, or nil.
func (u *Unit) Workspace() *formula.Expr {
	if u.Step.Schedule.Deal == ir.Dynamic {
		return formula.Binary(formula.Add, u.talliesAt(), formula.Int(dealerBytes))
	}
	if u.Shares.count == nil {
		return nil
	}
	return formula.Binary(formula.Add, u.Shares.offset, formula.Binary(formula.Mul, u.Shares.count, formula.Int(u.Shares.Bytes)))
}

// addMember makes room for what a ShareStore leaves, now that it has a layout.
func (u *Unit) addMember(store *ir.Op) {
	bytes := u.Step.Threads * store.Args[2].Type.Bits() / 8
	for _, part := range store.Layout {
		bytes *= len(part.Digits.Offsets())
	}
	u.Shares.Members, u.Shares.Bytes = append(u.Shares.Members, u.Shares.Bytes), u.Shares.Bytes+bytes
	if store.Buffer != nil {
		store.Buffer.Axes[0].Tile = u.Shares.Bytes
	}
}

// takeClusterPiece gives a cluster one tile, and each of its workgroups an equal piece.
func (t *tiler) takeClusterPiece(work func(position *ir.Op)) {
	ways := t.Step.Ways
	run, rank := t.count(formula.Binary(formula.CeilDiv, t.splitIterations(), formula.Int(ways))), t.With(ir.Rem, t.position, ways)
	from := t.Math(ir.Mul, rank, run)
	t.piece = &piece{from: from, to: t.Math(ir.Add, from, run), index: rank, others: t.Int(ways - 1)}
	work(t.With(ir.Div, t.position, ways))
}

// sharing emits what the pieces of one loop do with its variables.
type sharing struct {
	*tiler
	updates []edit.Update
	base    *ir.Op
	buffer  *ir.Buffer
}

// splitLoop emits a piece of the loop, the meeting of its shares, and what follows.
func (t *tiler) splitLoop(loop *ir.Op, rest *ir.Block) {
	s := sharing{tiler: t, updates: edit.Accumulations(loop)}
	isFirst := t.Less(t.piece.index, t.Int(1))
	s.keepOnlyIf(isFirst)
	t.op(loop)
	t.Span = loop.Span
	meet := s.meetAtLast
	if t.Step.Schedule.Combine == ir.InCluster {
		meet = s.meetInCluster
	}
	t.If(meet(isFirst), func() { t.block(rest) })
}

// meetInCluster returns whether the workgroup finishes the tile.
func (s *sharing) meetInCluster(isFirst *ir.Op) *ir.Op {
	s.base = s.Number(elem.I64, 0)
	s.buffer = &ir.Buffer{Name: "shares", Type: elem.U8, Axes: ir.Axes{{Name: "byte", Tile: 1}}, Slots: s.Step.Ways - 1}
	s.If(s.Op(ir.Not, elem.Bool, isFirst), func() { s.store(s.With(ir.Sub, s.With(ir.Max, s.piece.index, 1), 1)) })
	s.Op(ir.ClusterMeet, elem.None)
	s.If(isFirst, func() { s.Loop(s.Int(0), s.piece.others, s.Int(1), 0, s.join) })
	return isFirst
}

// meetAtLast returns whether the workgroup finishes the tile. A first piece that finds all the others
// done keeps its share in its registers.
func (s *sharing) meetAtLast(isFirst *ir.Op) *ir.Op {
	p, size := s.piece, s.Step.ClusterSize
	s.base = s.launch(formula.Binary(formula.Add, formula.Name(abi.Workspace), s.Shares.offset), elem.I64)
	shareOf := func(index *ir.Op) *ir.Op { return s.Math(ir.Add, p.first, s.With(ir.Mul, index, size)) }
	earlier, word := s.Declare("earlier", s.Int(0)), &ir.Buffer{Name: "tally", Type: elem.I32, Slots: 1}
	isLast := func() *ir.Op { return s.Op(ir.Eq, elem.Bool, s.Get(earlier), p.others) }
	count := func(amount int) {
		s.Set(earlier, s.Add(&ir.Op{Code: ir.Tally, Type: elem.I32, Buffer: word, Args: []*ir.Op{s.Int(0), p.tally, s.Int(amount), p.others}}))
	}
	s.If(s.Less(s.Int(0), p.others), func() {
		s.If(s.And(isFirst, p.followsOthers), func() { count(0) })
		s.If(s.Op(ir.Not, elem.Bool, isLast()), func() {
			s.store(shareOf(p.index))
			count(1)
		})
		s.If(isLast(), func() {
			s.keepOnlyIf(isFirst)
			s.Loop(s.Select(isFirst, s.Int(1), s.Int(0)), s.With(ir.Add, p.others, 1), s.Int(1), 0, func(index *ir.Op) { s.join(shareOf(index)) })
		})
	})
	return isLast()
}

func (s *sharing) varsOf(update edit.Update) (vars []*ir.Var) {
	for _, v := range update.Vars {
		vars = append(vars, s.vars[v])
	}
	return vars
}

// keepOnlyIf has the variables start from nothing, unless a condition holds.
func (s *sharing) keepOnlyIf(condition *ir.Op) {
	for _, update := range s.updates {
		vars := s.varsOf(update)
		s.SetEach(vars, s.SelectEach(condition, s.GetEach(vars), s.Neutrals(update.Combiner)))
	}
}

func (s *sharing) store(share *ir.Op) {
	var member uint64
	for _, update := range s.updates {
		for _, value := range s.GetEach(s.varsOf(update)) {
			s.Add(&ir.Op{Code: ir.ShareStore, Axes: value.Axes, Bits: member, Buffer: s.buffer, Args: []*ir.Op{share, s.base, value}})
			member++
		}
	}
}

func (s *sharing) join(share *ir.Op) {
	var member uint64
	for _, update := range s.updates {
		var tuple []*ir.Op
		vars := s.varsOf(update)
		for _, v := range vars {
			load := &ir.Op{Code: ir.ShareLoad, Type: v.Type, Axes: v.Axes, Bits: member, Buffer: s.buffer, Args: []*ir.Op{share, s.base}}
			tuple, member = append(tuple, s.Add(load)), member+1
		}
		s.SetEach(vars, s.Join(update.Combiner, s.GetEach(vars), tuple))
	}
}
