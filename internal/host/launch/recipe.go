// Package launch turns a variant's formulas into grids, parameter blocks and group tables,
// and enqueues them. It serves tilec's own packages and is not a public API.
package launch

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/runtime"
)

// Alignment is that of a workspace, and of each group's share of one.
const Alignment = 256

// Recipe is a variant whose formulas are ready to evaluate. Its numbers are slots of program.
type Recipe struct {
	Variant abi.Variant

	program        formula.Program
	words          []int // each argument's address or value
	guards         []int
	workspace      int
	workspaceBytes int
	record         block
	steps          []step
}

type step struct {
	workgroups, first int
	params            block
}

type block struct {
	bytes  int
	fields []field
}

type field struct {
	offset, bytes int
	value         int // or a tensor map's address
	formula       *formula.Expr
	tensorMap     *tensorMap
}

type tensorMap struct {
	fixed            runtime.TensorMap
	extents, strides []int
	uppers           []int // of an im2col map
	rowsDim, rows    int   // the box's dimension whose extent a launch decides, or -1, and that extent
}

// NewRecipe prepares a variant of a kernel.
func NewRecipe(sig *runtime.Signature, variant abi.Variant) (*Recipe, error) {
	r := &Recipe{Variant: variant}
	p := &r.program
	for _, arg := range sig.Arguments {
		name := arg.Name
		if !arg.IsScalar() {
			name = abi.Address(name)
		}
		r.words = append(r.words, p.Input(name))
		for dim := range arg.Shape {
			p.Input(abi.Stride(arg.Name, dim))
		}
	}
	for _, name := range slices.Concat(sig.Sizes, []string{abi.Units, abi.Table, abi.Groups}) {
		p.Input(name)
	}
	r.workspace, r.workspaceBytes = p.Input(abi.Workspace), p.Add(formula.Int(0))
	for i := range variant.Steps {
		r.steps = append(r.steps, step{first: p.Input(abi.First(i))})
	}
	known := len(p.Inputs())
	r.addFormulas()
	if inputs := p.Inputs(); len(inputs) > known {
		return nil, fmt.Errorf("variant %s uses %q, which no launch has", variant.Name, inputs[known])
	}
	return r, nil
}

func (r *Recipe) addFormulas() {
	for _, guard := range r.Variant.Guards {
		r.guards = append(r.guards, r.program.Add(guard.Holds))
	}
	if r.Variant.Workspace != nil {
		r.workspaceBytes = r.program.Add(r.Variant.Workspace)
	}
	if r.Variant.Record != nil {
		r.record = r.addBlock(*r.Variant.Record)
	}
	for i, s := range r.Variant.Steps {
		r.steps[i].workgroups, r.steps[i].params = r.program.Add(s.Workgroups), r.addBlock(s.Params)
	}
}

func (r *Recipe) addBlock(from abi.Block) block {
	b := block{bytes: from.Bytes}
	for _, f := range from.Fields {
		to := field{offset: f.Offset, bytes: f.Bytes, formula: f.Value}
		if f.Map == nil {
			to.value = r.program.Add(f.Value)
		} else {
			to.value, to.tensorMap = r.program.Add(f.Map.Address), r.addMap(f.Map)
		}
		b.fields = append(b.fields, to)
	}
	return b
}

func (r *Recipe) addMap(from *abi.TensorMap) *tensorMap {
	m := &tensorMap{fixed: runtime.TensorMap{ElementBytes: from.ElementBytes, Rank: len(from.Extents), Swizzle: from.Swizzle}}
	copy(m.fixed.Box[:], from.Box)
	if m.rowsDim = slices.Index(from.Box, 0); m.rowsDim >= 0 {
		m.rows = r.program.Add(from.BoxRows)
	}
	for dim, pixels := range from.Pixels {
		m.fixed.Pixels[dim].Lower, m.fixed.Pixels[dim].Step = pixels.Lower, pixels.Step
		m.uppers = append(m.uppers, r.program.Add(pixels.Upper))
	}
	for _, extent := range from.Extents {
		m.extents = append(m.extents, r.program.Add(extent))
	}
	for _, stride := range from.Strides {
		m.strides = append(m.strides, r.program.Add(stride))
	}
	return m
}

// slots evaluates the formulas. A name that values lacks is 0.
func (r *Recipe) slots(values ...map[string]int64) []int64 { return r.program.Eval(nil, values...) }

// WorkspaceBytes is the memory that a launch needs: the table if it is grouped, and then
// each group's scratch memory.
func (r *Recipe) WorkspaceBytes(groups []map[string]int64) int64 {
	total := r.tableBytes(len(groups))
	for _, values := range groups {
		total += aligned(r.slots(values)[r.workspaceBytes])
	}
	return total
}

func (r *Recipe) tableBytes(groups int) int64 { return aligned(int64(groups * r.record.bytes)) }

func aligned(bytes int64) int64 { return (max(bytes, 0) + Alignment - 1) &^ (Alignment - 1) }

func (b *block) fill(to []byte, slots []int64, maps runtime.TensorMapEncoder) error {
	clear(to)
	for i := range b.fields {
		f := &b.fields[i]
		value := slots[f.value]
		switch {
		case f.tensorMap != nil:
			if err := f.tensorMap.encode(to[f.offset:], runtime.Pointer(value), slots, maps); err != nil {
				return err
			}
		case f.bytes == 8:
			binary.LittleEndian.PutUint64(to[f.offset:], uint64(value))
		case value < math.MinInt32 || value > math.MaxUint32:
			return fmt.Errorf("the launch is too large: %s is %d, which does not fit in 32 bits", f.formula, value)
		default:
			binary.LittleEndian.PutUint32(to[f.offset:], uint32(value))
		}
	}
	return nil
}

func (m *tensorMap) encode(to []byte, address runtime.Pointer, slots []int64, maps runtime.TensorMapEncoder) error {
	if maps == nil {
		return errors.New("the variant needs tensor maps, which this device lacks")
	}
	filled := m.fixed
	filled.Address = address
	if m.rowsDim >= 0 {
		filled.Box[m.rowsDim] = int(slots[m.rows])
	}
	for dim, slot := range m.uppers {
		filled.Pixels[dim].Upper = int(slots[slot])
	}
	for dim, slot := range m.extents {
		filled.Extents[dim] = slots[slot]
	}
	for dim, slot := range m.strides {
		filled.Strides[dim] = slots[slot]
	}
	return maps.EncodeTensorMap(to, filled)
}
