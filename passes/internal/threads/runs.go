package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
)

// Shortcuts for joining the neighbours that one thread holds.

func isIdentity(c *ir.Combiner, member int, v *simt.Value) bool {
	return v.Code == ir.Const && (v.Imm == int64(c.Identities[member].Bits) || v.Type.Elem == elem.I32 && uint32(v.Imm) == uint32(c.Identities[member].Bits))
}

// unmasked takes apart a tuple that is the identity unless a condition holds. Of any other, the condition is nil.
func unmasked(c *ir.Combiner, t tuple) (condition *simt.Value, values tuple) {
	for member, v := range t {
		if v.Code != ir.Select || v.Args[0] != t[0].Args[0] || !isIdentity(c, member, v.Args[2]) {
			return nil, t
		}
		values = append(values, v.Args[1])
	}
	return t[0].Args[0], values
}

// joinMaskedRuns joins the neighbours that share a mask, as a vector's elements do, and masks each result once.
func (d *distributor) joinMaskedRuns(c *ir.Combiner, tuples []tuple) (joined []tuple) {
	for len(tuples) > 0 {
		first, values := unmasked(c, tuples[0])
		run := []tuple{values}
		for first != nil && len(run) < len(tuples) {
			condition, values := unmasked(c, tuples[len(run)])
			if condition != first {
				break
			}
			run = append(run, values)
		}
		total := slices.Clone(tuples[0])
		if len(run) > 1 {
			for member, value := range d.joinAll(c, run) {
				total[member] = d.Select(first, value, total[member].Args[2])
			}
		}
		joined, tuples = append(joined, total), tuples[len(run):]
	}
	return joined
}

var rankings = map[string]ir.Code{"argmax": ir.Max, "argmin": ir.Min}

// joinRanked joins the float pairs of an argmax or an argmin whose indices rise: it finds the extreme, and then the first
// element that equals it. That takes three instructions for each, where comparing pairs takes eight. It returns nil for any other tuples.
func (d *distributor) joinRanked(c *ir.Combiner, pairs []tuple) tuple {
	extreme, isRanking := rankings[c.Name]
	if !isRanking || !c.Commutative || len(pairs) < 2 {
		return nil
	}
	var values []tuple
	var base *simt.Value
	var offsets []int64
	for i, pair := range pairs {
		value, index := pair[0], pair[1] // extreme(x, worst) and where(x == x, n, none)
		if value.Code != extreme || !isIdentity(c, 0, value.Args[1]) || index.Code != ir.Select || !isIdentity(c, 1, index.Args[2]) {
			return nil
		}
		x := value.Args[0]
		own, offset := index.Args[1].Offset()
		if index.Args[0] != d.Apply(ir.Eq, elem.Bool, x, x) || i > 0 && (own != base || offset <= offsets[i-1]) {
			return nil
		}
		values, base, offsets = append(values, tuple{x}), own, append(offsets, offset)
	}
	best, first := d.joinAll(ir.Builtin(extreme, elem.F32), values)[0], d.Const(elem.I32, offsets[len(offsets)-1])
	for i, value := range slices.Backward(values[:len(values)-1]) {
		first = d.Select(d.Apply(ir.Eq, elem.Bool, value[0], best), d.Const(elem.I32, offsets[i]), first)
	}
	if base != nil {
		first = d.Add(base, first)
	}
	worst, none := pairs[0][0].Args[1], pairs[0][1].Args[2]
	return tuple{d.Apply(extreme, elem.F32, best, worst), d.Select(d.Apply(ir.Eq, elem.Bool, best, best), first, none)}
}
