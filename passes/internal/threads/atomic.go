package threads

import (
	"cmp"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// atomic updates one element at a time, each in the first of the threads that hold it. It returns nil unless it fetches.
func (d *distributor) atomic(op *ir.Op) *tile {
	a, found := d.newAccess(op), emptyTile(op.Layout)
	values, owner := d.tile(op.Args[len(op.Args)-2]).spread(a.frame), d.isOwner(op.Layout)
	update := slices.Index(simt.Updates, cmp.Or(ir.Code(op.Name), ir.Add))
	for element, value := range values {
		mask := d.And(a.masks[element], owner)
		if op.Name == "" && op.Type == elem.None && value.Type.Bits() == 32 {
			at := a.address(element, mask)
			d.Do(simt.GlobalAdd, at.constant, at.base, at.uniform, at.own, at.mask, value)
			continue
		}
		base, offset := a.farAddress(element)
		found.values[element] = d.Emit(simt.GlobalUpdate, value.Type, int64(update), base, d.Int(0), offset, mask, value)
	}
	if op.Type == elem.None {
		return nil
	}
	return found
}

// farAddress returns an element's address as a base and one offset, both i64.
func (a *access) farAddress(element int) (base, offset *simt.Value) {
	at := a.address(element, a.Bool(true))
	return at.base, a.Add(a.Convert(at.uniform, elem.I64), a.Convert(a.With(ir.Add, at.own, int(at.constant)), elem.I64))
}
