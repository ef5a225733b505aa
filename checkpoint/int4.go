package checkpoint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tilec"
)

// Integer weights come eight to a word, from the lowest bits up.
const perWord = 8

// gptq reads qweight[K / 8, N], whose words run along K, and qzeros[G, N / 8] and scales[G, N]. g_idx gives each k its group.
func (r *reader) gptq() *weights {
	q := r.quantization
	if !r.has("qweight") {
		return nil
	}
	format := strings.ToLower(cmp.Or(q.CheckpointFormat, q.Format, "gptq"))
	if q.IsMarlin {
		format = "marlin"
	}
	if q.Bits != 4 || format != "gptq" && format != "gptq_v2" {
		r.failf("qweight", "it has %d bits in the format %q; tilec reads 4 bits, as gptq or gptq_v2", q.Bits, format)
	}
	packed := r.take("qweight", words, anyExtent, anyExtent)
	rows, depth := packed.Shape[1], packed.Shape[0]*perWord
	w, zeros := r.withGroups(packed.transposed().viewed(tilec.U4, rows, depth))
	if format == "gptq" { // which subtracts this from the whole word, so that a zero point of 0 borrows from the next
		for i := range zeros.count() {
			zeros.setBits(i, uint64(zeros.word(i)+0x11111111))
		}
	}
	w.unpackZeros(zeros, func(n int) int { return n % perWord })
	if r.has("g_idx") {
		r.sortByGroup(w, "g_idx")
	}
	return w
}

// awq reads qweight[K, N / 8] and qzeros[G, N / 8], whose words hold the even columns and then the odd, and scales[G, N].
func (r *reader) awq() *weights {
	q := r.quantization
	if !r.has("qweight") {
		return nil
	}
	if layout := strings.ToLower(cmp.Or(q.Format, fmt.Sprint(cmp.Or(q.Version, "gemm")))); q.Bits != 4 || layout != "gemm" {
		r.failf("qweight", "it has %d bits in the layout %q; tilec reads 4 bits, as gemm", q.Bits, layout)
	}
	packed := r.take("qweight", words, anyExtent, anyExtent)
	depth, across := packed.Shape[0], packed.Shape[1]
	if depth%2 != 0 {
		r.failf("qweight", "it is %s, and should have an even number of rows", packed)
	}
	place := func(n int) int { return n%perWord/2 + n%2*perWord/2 }
	values, columns := newArray(tilec.U4, across*perWord, depth), packed.transposed()
	for n := range values.Shape[0] {
		row, first := values.Data[n*depth/2:][:depth/2], n/perWord*depth
		for i := range row {
			row[i] = nibble(columns.word(first+2*i), place(n)) | nibble(columns.word(first+2*i+1), place(n))<<4
		}
	}
	w, zeros := r.withGroups(values)
	w.unpackZeros(zeros, place)
	return w
}

// unpackZeros takes words [G, N / 8], in which row n's zero point lies at a place.
func (w *weights) unpackZeros(zeros *Array, place func(n int) int) {
	w.zero = filled(tilec.U8, func(i int) float64 {
		n, group := i/zeros.Shape[0], i%zeros.Shape[0]
		return float64(nibble(zeros.word(group*zeros.Shape[1]+n/perWord), place(n)))
	}, w.scale.Shape...)
}

func nibble(word uint32, place int) byte { return byte(word >> (4 * place) & 15) }

// withGroups adds the scales that GPTQ and AWQ store alike, and returns the zero points' words.
func (r *reader) withGroups(values *Array) (w *weights, zeros *Array) {
	w = &weights{w: values, blockRows: 1, blockDepth: r.quantization.GroupSize}
	if r.quantization.Overrides != nil {
		w.blockDepth = ceilDiv(w.depth(), r.take("scales", floats, anyExtent, w.rows()).Shape[0])
	} else if w.blockDepth <= 0 {
		w.blockDepth = w.depth()
	}
	groups := ceilDiv(w.depth(), w.blockDepth)
	w.scale = r.take("scales", floats, groups, w.rows()).transposed()
	return w, r.take("qzeros", words, groups, ceilDiv(w.rows(), perWord))
}

// sortByGroup brings each group's columns together, where quantising in the order of the activations has scattered them.
func (r *reader) sortByGroup(w *weights, part string) {
	groups, order := r.take(part, []tilec.Type{tilec.I32, tilec.I64}, w.depth()), make([]int, w.depth())
	for k := range order {
		order[k] = k
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(groups.at(i), groups.at(j)) })
	if groups.at(order[len(order)-1]) == -1 { // compressed-tensors' mark for no order
		return
	}
	for k, source := range order {
		if int(groups.at(source)) != k/w.blockDepth {
			r.failf(part, "it does not give each of the %d groups %d columns", w.scale.Shape[1], w.blockDepth)
		}
	}
	if !slices.IsSorted(order) {
		w.w = w.w.gathered(w.rows(), w.depth(), func(n, k int) int { return n*len(order) + order[k] })
		w.order = filled(tilec.I32, func(k int) float64 { return float64(order[k]) }, len(order))
	}
}
