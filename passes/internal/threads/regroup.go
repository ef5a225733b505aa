package threads

import (
	"tilec/ir"
	"tilec/ir/simt"
)

// regroup transposes 4 × 4 words between four registers and four neighbouring lanes, in two rounds of shuffles.
func (d *distributor) regroup(op *ir.Op) *tile {
	const lanes, pair = 4, 2
	from, t := d.tile(op.Args[0]), emptyTile(op.Layout)
	for _, run := range from.runs(op.Axis, lanes*pair) {
		var words [lanes]*simt.Value
		for i := range words {
			words[i] = d.Pack(elementsAt(from.values, run[i*pair:][:pair]))
		}
		for bit := 1; bit < lanes; bit *= 2 {
			isLower := d.With(ir.Eq, d.With(ir.Rem, d.With(ir.Div, d.thread, bit), 2), 0)
			pick := func(lower, upper *simt.Value) *simt.Value {
				return d.Pure(ir.Select, lower.Type, 0, isLower, lower, upper)
			}
			for i := range words {
				if i&bit == 0 {
					received := d.shuffled(tuple{pick(words[i+bit], words[i])}, bit)[0]
					words[i], words[i+bit] = pick(words[i], received), pick(received, words[i+bit])
				}
			}
		}
		for i, word := range words {
			t.unpack(d.Builder, run[i*pair:][:pair], word)
		}
	}
	return t
}
