package interp

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
)

// Verify judges another device's run. launch holds the arguments as they were before
// that run, and is not changed. got holds the bytes of each output and inout tensor
// after it, with the strides of launch. A wrong result is in the report, not an error.
func Verify(ctx context.Context, kernel *ir.Kernel, launch Launch, got map[string][]byte, accuracy Accuracy, options Options) (*Report, error) {
	j, err := newJob(kernel, launch, options)
	if err != nil {
		return nil, err
	}
	j.accuracy = &accuracy
	outputs := slices.DeleteFunc(slices.Clone(kernel.Args), func(arg *ir.Arg) bool { return arg.Access == ir.In || arg.IsScalar() })
	for _, arg := range outputs {
		mem := j.memory[arg]
		if len(got[arg.Name]) != len(mem.data) {
			return nil, fmt.Errorf("%s: tensor %s has %d bytes after the run and %d before", kernel.Name, arg.Name, len(got[arg.Name]), len(mem.data))
		}
		mem.expected = newExpected(&mem.array)
	}
	for _, arg := range kernel.Temporaries {
		mem := j.memory[arg]
		mem.expected = newExpected(&mem.array)
		for place := range int64(len(mem.expected.stored)) { // a device's begins with any contents
			mem.expected.set(place, mem.at(place), math.Inf(1))
		}
	}
	if err := j.run(ctx); err != nil {
		return nil, err
	}
	report := &Report{Sampled: j.options.Sample < 1}
	for _, arg := range outputs {
		report.Outputs = append(report.Outputs, j.memory[arg].judge(arg.Name, got[arg.Name], report.Sampled))
	}
	return report, nil
}

// expected holds what the kernel stores in an output, packed whatever the output's strides.
type expected struct {
	array
	stored  []bool
	bound   []float32
	atomics []atomicSum // nil until the first atomic
}

type atomicSum struct {
	terms     int32
	magnitude float32
}

func newExpected(output *array) *expected {
	strides, elements := packedStrides(output.shape)
	data := make([]byte, (elements*int64(output.typ.Bits())+7)/8)
	return &expected{array: array{output.typ, output.shape, strides, data}, stored: make([]bool, elements), bound: make([]float32, elements)}
}

func (e *expected) set(place int64, bits uint64, bound float64) {
	e.put(place, bits)
	e.stored[place], e.bound[place] = true, float32(unlessNaN(bound, math.Inf(1)))
	if e.atomics != nil {
		e.atomics[place] = atomicSum{}
	}
}

// update does an atomic on an element that held initial before the run, and returns what it found.
// With other tiles it could be as many as so many terms.
func (e *expected) update(place int64, initial, bits uint64, bound float64, terms int, code ir.Code, join func(x, y uint64) uint64) uint64 {
	if e.stored[place] {
		initial = e.at(place)
	}
	if code != ir.Add {
		e.set(place, join(initial, bits), max(e.boundAt(place), bound))
		return initial
	}
	e.put(place, join(initial, bits))
	e.stored[place], e.bound[place] = true, float32(unlessNaN(float64(e.bound[place])+bound, math.Inf(1)))
	if !e.typ.IsFloat() {
		return initial
	}
	if e.atomics == nil {
		e.atomics = make([]atomicSum, len(e.stored))
	}
	sum := &e.atomics[place]
	if sum.terms == 0 {
		sum.magnitude = float32(math.Abs(e.typ.Decode(initial)))
	}
	sum.terms = int32(min(int(sum.terms)+terms, math.MaxInt32))
	sum.magnitude += float32(math.Abs(e.typ.Decode(bits)))
	return initial
}

// overlay replaces the loaded elements that the kernel has stored to.
func (e *expected) overlay(loaded *tile, places []int64) {
	bound := make([]float64, len(places))
	for i, place := range places {
		if place >= 0 && e.stored[place] {
			loaded.bits[i], bound[i] = e.at(place), e.boundAt(place)
		}
	}
	loaded.bound = unlessZero(bound)
}

// boundAt includes the rounding of the atomics that have added to an element.
func (e *expected) boundAt(place int64) float64 {
	bound := float64(e.bound[place])
	if e.atomics == nil || e.atomics[place].terms == 0 {
		return bound
	}
	sum, total := e.atomics[place], e.typ.Decode(e.at(place))
	if !isFinite(total) {
		return bound
	}
	// Twice, since the interpreter's own additions are rounded, in no fixed order.
	rounding := 2 * new(Accuracy).sumBound(sumShape{terms: int(sum.terms)}).of(float64(sum.magnitude), total)
	return bound + math.Ldexp(rounding, elem.F32.Format().Mantissa-e.typ.Format().Mantissa)
}

// allowed returns the largest difference from want that passes.
func (e *expected) allowed(place int64, want float64) float64 {
	bound := e.boundAt(place)
	if bound == 0 || !e.typ.IsFloat() || !isFinite(want) {
		return bound
	}
	format := e.typ.Format()
	ulp := math.Ldexp(1, max(math.Ilogb(want), 1-format.Bias)-format.Mantissa)
	if e.typ == elem.F32 {
		return ulp + bound
	}
	return max(ulp, bound) // the conversion to a narrower float has put its ulp into the bound
}

func (mem *memory) judge(name string, data []byte, sampled bool) Output {
	got, want := mem.array, mem.expected
	got.data = data
	out := Output{Name: name, Shape: mem.shape, Clobbered: changedElements(&mem.array, &got)}
	index, worst := make([]int64, len(mem.shape)), -1.0
	var offset int64
	for place, stored := range want.stored {
		bits := got.at(offset)
		if (stored || sampled) && bits != mem.at(offset) {
			out.Clobbered--
		}
		if stored {
			element, share := want.compare(int64(place), bits)
			out.count(index, element, share)
			if share > worst {
				worst, out.Worst = share, element
				out.Worst.Index = slices.Clone(index)
			}
		}
		offset = mem.advance(index, offset)
	}
	return out
}

// compare returns an element's comparison and the share of its allowance that it uses.
func (e *expected) compare(place int64, bits uint64) (Element, float64) {
	wantBits := e.at(place)
	element := Element{Got: e.typ.Decode(bits), Want: e.typ.Decode(wantBits)}
	element.Allowed = e.allowed(place, element.Want)
	apart := distance(element.Got, element.Want)
	if e.typ == elem.I64 && bits != wantBits {
		apart = max(apart, 1) // float64 cannot tell large neighbours apart
	}
	if apart == 0 || !isFinite(element.Allowed) {
		return element, 0
	}
	return element, apart / element.Allowed
}

// advance steps index to the next element, and returns that element's offset.
func (a *array) advance(index []int64, offset int64) int64 {
	for dim := len(index) - 1; dim >= 0; dim-- {
		if index[dim]++; index[dim] < a.shape[dim] {
			return offset + a.strides[dim]
		}
		offset -= (index[dim] - 1) * a.strides[dim]
		index[dim] = 0
	}
	return offset
}

// changedElements counts differences in the whole of two buffers, padding included.
func changedElements(before, after *array) (count int64) {
	const chunk = 4096
	width := int64(before.typ.Bits())
	for start := int64(0); start < int64(len(before.data)); start += chunk {
		end := min(start+chunk, int64(len(before.data)))
		if bytes.Equal(before.data[start:end], after.data[start:end]) {
			continue
		}
		for offset := start * 8 / width; offset < end*8/width; offset++ {
			count += int64(truth(before.at(offset) != after.at(offset)))
		}
	}
	return count
}
