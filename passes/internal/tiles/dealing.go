package tiles

import (
	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
)

// Dynamic dealing. The tiles of all groups are numbered end to end, and of W workgroups each begins with the tile of its own
// number. After each tile it adds 1 to a tally, and a count of n before that gives it tile W + n. With 3 workgroups:
//
//	workgroup 0   tile 0 . . . . . . . . . . . claims 3: none is left
//	workgroup 1   tile 1 . claims 0: tile 3 .  claims 2: tile 5 . claims 5: none, and closes the tally
//	workgroup 2   tile 2 . . . claims 1: tile 4 . . claims 4: none
//
// So there are as many claims as tiles. A workgroup's numbers only rise, so it walks the groups once, as it does
// without the tally. A producer claims when it has started a tile's last copy, and passes the count on through a ring.

// dealerBytes is the workspace that the tally takes.
const dealerBytes = 256

// dealer is a workgroup's part in that.
type dealer struct {
	tally  *ir.Op
	number *ir.Var // of its tile, among all
	word   *ir.Buffer
}

func (t *tiler) newDealer() *dealer {
	if t.Grouped { // the first group's workspace serves them all
		t.Op(ir.Group, elem.None, t.Int(0))
	}
	d := &dealer{
		tally:  t.launch(formula.Binary(formula.Add, formula.Name(abi.Workspace), t.talliesAt()), elem.I64),
		number: t.Declare("number", t.position), word: &ir.Buffer{Name: "claim", Type: elem.I32, Slots: 1},
	}
	if t.Step.IsSpecialized() {
		d.word.Ring, d.word.Fill = &ir.Ring{Name: "claims", Slots: 1, ReadByProducer: true}, ir.ByStores
	}
	return d
}

// walkClaims emits the work for the tiles that the workgroup gets of a nest. If the nest is the whole grid, it may need no claims.
func (t *tiler) walkClaims(total *ir.Op, isWholeGrid bool, work func(position *ir.Op)) {
	d, workgroups, going := t.dealer, t.Op(ir.Workgroups, elem.I32), t.Declare("going", t.Int(1))
	claim := func() {
		last := t.Get(d.number)
		t.Op(ir.Claim, elem.None, t.Int(0), d.tally, t.Less(last, workgroups)).Buffer = d.word
		number := t.Math(ir.Add, workgroups, t.Add(&ir.Op{Code: ir.Claimed, Type: elem.I32, Buffer: d.word, Args: []*ir.Op{t.Int(0)}}))
		t.Set(t.cursor, t.Math(ir.Add, t.Get(t.cursor), t.Math(ir.Sub, number, last)))
		t.Set(d.number, number)
	}
	t.Loop(t.Get(t.cursor), total, t.Int(1), 0, func(*ir.Op) {
		work(t.Get(t.cursor))
		if isWholeGrid {
			t.If(t.Less(workgroups, total), claim)
			t.Set(t.cursor, t.Select(t.Less(workgroups, total), t.Get(t.cursor), total))
		} else {
			claim()
		}
		t.Set(going, t.Select(t.Less(t.Get(t.cursor), total), t.Int(1), t.Int(0)))
	})
	t.Ops[len(t.Ops)-1].Var = going
}

// closeDeal follows the walk, which leaves the cursor as far past the last tile as the workgroup's last claim was.
func (t *tiler) closeDeal() {
	highest := t.With(ir.Sub, t.Op(ir.Workgroups, elem.I32), 1)
	t.If(t.Op(ir.Eq, elem.Bool, t.Get(t.cursor), highest), func() {
		t.Op(ir.CloseTally, elem.None, t.dealer.tally, t.Math(ir.Sub, t.Get(t.dealer.number), highest))
	})
}
