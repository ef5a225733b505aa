package checkpoint

import (
	"fmt"

	"tilec"
)

// usualDepth is how many columns share a scale, where the checkpoint has one for a whole row.
const usualDepth = 128

// Experts reads the experts NAME.0 to NAME.(count − 1) for the stdlib's moe, given what each calls its three projections,
// such as gate_proj, up_proj and down_proj. Their inputs keep the type t, whatever the weights are.
func (c *Checkpoint) Experts(t tilec.Type, name string, count int, gate, up, down string) (*Layer, error) {
	var first, second []string
	for e := range count {
		expert := fmt.Sprintf("%s.%d.", name, e)
		first, second = append(first, expert+gate, expert+up), append(second, expert+down)
	}
	var both [2]*weights
	for i, names := range [][]string{first, second} {
		w, err := c.joined(t, names)
		if err != nil {
			return nil, err
		}
		if w.bias != nil || w.order != nil || w.isUneven {
			return nil, fmt.Errorf("%s in %s: moe takes experts of one size, with no bias and no order of columns", names[0], c.folder)
		}
		w.foldRowScale()
		both[i] = w
	}
	w1, w2 := both[0], both[1]
	if w1.rows() != 2*count*w2.depth() || w2.rows() != count*w1.depth() || w1.w.Type != w2.w.Type {
		return nil, fmt.Errorf("%s in %s: the experts' %s together are %s, which does not go with the %s of their %s and %s",
			second[0], c.folder, down, w2.w, w1.w, gate, up)
	}
	l := &Layer{Kernel: "moe", Set: map[string]string{}, Arrays: map[string]*Array{}}
	rows, depth := gcd(gcd(w1.blockRows, w2.blockRows), gcd(w1.rows(), w2.rows())/count), gcd(w1.blockDepth, w2.blockDepth)
	for i, w := range both {
		w.refine(rows, depth)
		l.add(w, fmt.Sprint(i+1))
	}
	for _, a := range l.Arrays {
		a.Shape = []int{count, a.Shape[0] / count, a.Shape[1]}
	}
	return l, nil
}

// foldRowScale multiplies the rows' scales into those of the blocks.
func (w *weights) foldRowScale() {
	if w.rowScale == nil {
		return
	}
	blockScale := func(int) float64 { return 1 }
	if w.scale != nil {
		blockScale = w.scale.at
	} else {
		w.blockRows, w.blockDepth = 1, usualDepth
	}
	across := ceilDiv(w.depth(), w.blockDepth)
	w.scale = filled(tilec.F32, func(i int) float64 { return blockScale(i) * w.rowScale.at(i/across) }, w.rows(), across)
	w.rowScale = nil
}
