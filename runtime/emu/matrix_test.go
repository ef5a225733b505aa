package emu

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/internal/testenv"
)

// placed is a row of AMD's layout table.
type placed struct{ row, column, lane, bit, bits int }

// matrixForm is a row of AMD's instruction table, with the layouts of its matrices.
type matrixForm struct {
	target, name string
	types        [3]string // of A, B and D
	registers    [3]int
	layouts      map[string][]placed
}

func matrixForms(t *testing.T) (forms []matrixForm) {
	number := func(text string) int {
		n, err := strconv.Atoi(text)
		if err != nil {
			t.Fatal(err)
		}
		return n
	}
	layouts := map[[2]string]map[string][]placed{}
	for _, row := range testenv.Table(t, "amd", "mfma_rates.csv") {
		form := matrixForm{row[0], row[1], [3]string(row[5:8]), [3]int{number(row[9]), number(row[10]), number(row[11])}, map[string][]placed{}}
		forms, layouts[[2]string(row)] = append(forms, form), form.layouts
	}
	for _, row := range testenv.Table(t, "amd", "mfma_layouts.csv.gz") {
		layout := layouts[[2]string(row)]
		layout[row[2]] = append(layout[row[2]], placed{number(row[3]), number(row[4]), number(row[5]), 32*number(row[6]) + number(row[7]), number(row[8])})
	}
	return forms
}

// smallInteger encodes a whole number that the type holds exactly.
func smallInteger(typ string, n int) uint64 {
	format, ok := map[string][3]int{ // exponent bits, mantissa bits, bias
		"fp64": {11, 52, 1023}, "fp32": {8, 23, 127}, "xf32": {8, 23, 127}, "fp16": {5, 10, 15}, "bf16": {8, 7, 127},
		"e4m3": {4, 3, 7}, "e5m2": {5, 2, 15}, "e4m3fnuz": {4, 3, 8}, "e5m2fnuz": {5, 2, 16},
		"f8": {4, 3, 7}, "f6": {2, 3, 1}, "e3m2": {3, 2, 3}, "f4": {2, 1, 1},
	}[typ]
	if !ok || n == 0 {
		return uint64(n)
	}
	fraction, exponent := math.Frexp(math.Abs(float64(n)))
	bits := uint64(exponent-1+format[2])<<format[1] | uint64(math.Ldexp(2*fraction-1, format[1]))
	if n < 0 {
		bits |= 1 << (format[0] + format[1])
	}
	return bits
}

// laneWords is how many registers a matrix kernel loads: A, B, C and the scales start at
// 0, 8, 16 and 32, in v10 and on.
const laneWords = 36

func (f matrixForm) kernel(r *rig) string {
	operand := func(first, count int) string { return fmt.Sprintf("v[%d:%d]", 10+first, 10+first+count-1) }
	name, _, _ := strings.Cut(f.name, ":")
	text := fmt.Sprintf("%s %s, %s, %s, %[2]s", name, operand(16, f.registers[2]), operand(0, f.registers[0]), operand(8, f.registers[1]))
	if strings.Contains(name, "_scale_") {
		formats := map[string]int{"f8": 0, "e5m2": 1, "f6": 2, "e3m2": 3, "f4": 4}
		text += fmt.Sprintf(", v42, v43 op_sel_hi:[0,0,0] cbsz:%d blgp:%d", formats[f.types[0]], formats[f.types[1]])
	}
	if strings.HasPrefix(f.types[0], "iu") {
		text += " neg_lo:[1,1,0]"
	}
	loads, stores := "", ""
	for i := 0; i < laneWords; i += 4 {
		loads += fmt.Sprintf("global_load_dwordx4 %s, v2, s[4:5] offset:%d;", operand(i, 4), 4*i)
		stores += fmt.Sprintf("global_store_dwordx4 v2, %s, s[6:7] offset:%d;", operand(i, 4), 4*i)
	}
	return fmt.Sprintf("v_mul_u32_u24 v2, %d, v1;%s%s;%s;s_nop 15;s_nop 3;%s", laneWords, loads, r.waitForAll(), text, stores)
}

// verify multiplies random matrices, of numbers so small that every sum is exact.
func (f matrixForm) verify(t *testing.T, run func([]uint32) []uint32) {
	random := rand.New(rand.NewPCG(3, 4))
	words := make([]uint32, 64*laneWords)
	bitAt := func(p placed, first, i int) (word, shift int) {
		return p.lane*laneWords + first + (p.bit+i)/32, (p.bit + i) % 32
	}
	fill := func(matrix, typ string, first, least, most int) map[[2]int]int {
		values := map[[2]int]int{}
		for _, p := range f.layouts[matrix] {
			at := [2]int{p.row, p.column}
			if _, repeated := values[at]; !repeated {
				values[at] = least + random.IntN(most-least+1)
			}
			bits := smallInteger(typ, values[at])
			for i := range p.bits {
				word, shift := bitAt(p, first, i)
				words[word] |= uint32(bits>>i&1) << shift
			}
		}
		return values
	}
	a, b, c := fill("A", f.types[0], 0, -3, 3), fill("B", f.types[1], 8, -4, 4), fill("D", f.types[2], 16, -9, 9)
	scaleA, scaleB := fill("SA", "e8m0", 32, 127, 130), fill("SB", "e8m0", 33, 127, 130)
	words = run(words)
	require.NotEmpty(t, c)
	for _, p := range f.layouts["D"] {
		want := c[[2]int{p.row, p.column}]
		for k := range len(a) / int(math.Sqrt(float64(len(c)))) {
			shift := max(0, scaleA[[2]int{p.row, k / 32}]+scaleB[[2]int{k / 32, p.column}]-254)
			want += a[[2]int{p.row, k}] * b[[2]int{k, p.column}] << shift
		}
		var got uint64
		for i := range p.bits {
			word, shift := bitAt(p, 16, i)
			got |= uint64(words[word]>>shift&1) << i
		}
		if bits := smallInteger(f.types[2], want) & (1<<p.bits - 1); got != bits {
			t.Fatalf("%s %v: D[%d, %d] is %#x, not %#x (%d)", f.name, f.types, p.row, p.column, got, bits, want)
		}
	}
}

// mixedWidths pairs each scaled form's A with the others' B, in their second formats.
func mixedWidths(forms []matrixForm) (mixed []matrixForm) {
	second := map[string]string{"f8": "e5m2", "f6": "e3m2", "f4": "f4"}
	for _, a := range forms {
		for _, b := range forms {
			if strings.Contains(a.name, ":") && a.name != b.name && a.name[:len(a.name)-1] == b.name[:len(b.name)-1] {
				form := a
				form.types[1], form.registers[1] = second[b.types[1]], b.registers[1]
				form.layouts = map[string][]placed{"A": a.layouts["A"], "B": b.layouts["B"], "D": a.layouts["D"], "SA": a.layouts["SA"], "SB": b.layouts["SB"]}
				mixed = append(mixed, form)
			}
		}
	}
	return mixed
}

// AMD publishes one table for each generation of RDNA.
var sameTables = map[string]string{"gfx1101": "gfx1100", "gfx1102": "gfx1100", "gfx1151": "gfx1100", "gfx1200": "gfx1201"}

func TestMatrixInstructionsFollowAMDsLayouts(t *testing.T) {
	all := matrixForms(t)
	all = append(all, mixedWidths(all)...)
	onEachTarget(t, func(t *testing.T, target string) {
		r := newRig(t, target, Options{Check: true})
		var forms []matrixForm
		var kernels []string
		for _, form := range all {
			if form.target == cmp.Or(sameTables[target], target) {
				forms, kernels = append(forms, form), append(kernels, form.kernel(r))
			}
		}
		require.NotEmpty(t, forms)
		module := r.assemble(kernels...)
		for i, form := range forms {
			form.verify(t, func(words []uint32) []uint32 {
				out := r.alloc(4 * len(words))
				require.NoError(t, r.launch(module, fmt.Sprint("k", i), 1, r.lanes(), r.upload(words), out, out))
				return download[uint32](r, out, len(words))
			})
		}
	})
}
