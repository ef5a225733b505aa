package threads

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
)

// chunk lists elements of a variable that travel as one vector, and then others that always equal them.
type chunk [][]int

func (d *distributor) get(op *ir.Op) *tile {
	if t := d.vars[op.Var]; t.layout.Equal(op.Layout) {
		return t
	}
	d.await(d.vars[op.Var])
	f := frameOf(op.Layout)
	return &tile{frame: f, values: d.vars[op.Var].spread(f)}
}

func (d *distributor) assign(op *ir.Op) {
	v, value := op.Var, d.tile(op.Args[0])
	if !value.layout.Equal(v.Layout) || value.thread != nil {
		d.await(value)
		f := frameOf(v.Layout)
		value = &tile{frame: f, values: value.spread(f)}
	}
	if len(d.batches) > 0 && d.batchOf(value) < 0 && op.Args[0].Code.IsElementwise() && len(v.Axes) > 0 {
		for _, element := range value.values { // or it would be computed after the wait, when it is first needed
			if !element.Placed {
				d.Pin(element)
			}
		}
	}
	if op.Code == ir.Declare {
		d.chunks[v] = d.chunksOf(op, value)
	} else if op.Args[0].Code == ir.Read {
		for _, vector := range value.vectors {
			d.Pack(elementsAt(value.values, vector)).Replaces = d.Pack(elementsAt(d.vars[v].values, vector))
		}
	}
	d.vars[v] = value
}

// chunksOf keeps together what an instruction wants in neighbouring registers.
func (d *distributor) chunksOf(declare *ir.Op, first *tile) (chunks []chunk) {
	v, vectors := declare.Var, first.runs(nil, 1)
	if d.Prefetched[v] != nil && first.vectors != nil && len(d.setsOf(v)) > 0 {
		return d.distinctReads(declare, first)
	}
	for _, set := range d.setsOf(v) {
		value := set.Args[0]
		sumsInPlace := value.Code == ir.Dot && !value.Product.Promote && len(v.Axes) == 2 && value.Layout.Projection(v.Axes).Equal(v.Layout)
		if sumsInPlace && d.Target.KeepsOrder {
			vectors = slices.Concat(fragments(first.frame, value.Product)...)
		}
	}
	for _, dot := range edit.Find(d.Code.Body, ir.Dot) {
		if rows := dot.Args[0]; rows.Code == ir.Get && rows.Var == v && dot.Product.MMA.ReadsShared && rows.Layout.Equal(v.Layout) {
			vectors = first.runs(dot.Axis, max(1, 32/v.Type.Bits())) // whole registers
		}
	}
	for _, vector := range vectors {
		chunks = append(chunks, chunk{vector})
	}
	return chunks
}

func (d *distributor) setsOf(v *ir.Var) []*ir.Op {
	return slices.DeleteFunc(edit.Find(d.Code.Body, ir.Set), func(set *ir.Op) bool { return set.Var != v })
}

// distinctReads finds the vectors of a prefetched tile that come from one load in every iteration, as a
// group's scales do. Each operand of the read must be the same for them: by its value if it never
// changes, and else because they differ only along axes that it lacks.
func (d *distributor) distinctReads(declare *ir.Op, first *tile) (chunks []chunk) {
	var moving ir.Axes
	var fixed [][]*simt.Value
	for i, operand := range declare.Args[0].Args {
		if d.Prefetched[declare.Var][i] {
			moving = moving.Union(operand.Axes)
		} else {
			fixed = append(fixed, d.tile(operand).spread(first.frame))
		}
	}
	for _, vector := range first.vectors {
		i := slices.IndexFunc(chunks, func(c chunk) bool {
			apart := func(axis *ir.Axis) bool { return first.offset(c[0][0], axis) != first.offset(vector[0], axis) }
			differs := func(operand []*simt.Value) bool {
				return !slices.Equal(elementsAt(operand, c[0]), elementsAt(operand, vector))
			}
			return !slices.ContainsFunc(moving, apart) && !slices.ContainsFunc(fixed, differs)
		})
		if i < 0 {
			i, chunks = len(chunks), append(chunks, nil)
		}
		chunks[i] = append(chunks[i], vector)
	}
	return chunks
}

// region emits a loop or a conditional, with the variables that change in it carried through.
func (d *distributor) region(op *ir.Op) {
	var vars []*ir.Var
	inner := map[*ir.Var]bool{}
	for _, change := range edit.Find(op.Body, ir.Declare, ir.Set) {
		if !inner[change.Var] && change.Code == ir.Set {
			vars = append(vars, change.Var)
		}
		inner[change.Var] = true
	}
	if op.Var != nil { // which comes last
		vars = append(slices.DeleteFunc(vars, func(v *ir.Var) bool { return v == op.Var }), op.Var)
	}
	record := d.record
	body := func(carried []*simt.Value) []*simt.Value {
		d.unpackVars(vars, carried)
		if op.Code == ir.Loop && op.Flags&ir.Hot == 0 {
			d.rereadThread()
		}
		outer := d.inHotLoop
		d.inHotLoop = outer || op.Flags&ir.Hot != 0
		d.block(op.Body)
		d.inHotLoop = outer
		return d.packVars(vars)
	}
	if op.Code == ir.If {
		d.unpackVars(vars, d.If(d.scalar(op.Args[0]), d.packVars(vars), body))
	} else {
		from, to, step := d.scalar(op.Args[0]), d.scalar(op.Args[1]), d.scalar(op.Args[2])
		d.unpackVars(vars, d.Loop(from, to, step, op.Flags, d.packVars(vars), func(counter *simt.Value) simt.Region {
			d.values[op] = scalarTile(counter)
			return body
		}))
		if op.Var != nil {
			d.Last().Imm = 1
		}
	}
	d.record = record
	// A pipeline's tail, which follows its hot loop in one conditional, shares its addresses.
	if op.Code == ir.Loop && op.Flags&ir.Hot == 0 || len(edit.Find(op.Body, ir.Loop)) > 0 {
		d.rereadThread()
	}
}

func (d *distributor) packVars(vars []*ir.Var) (chunks []*simt.Value) {
	for _, v := range vars {
		for _, chunk := range d.chunks[v] {
			chunks = append(chunks, d.Pack(elementsAt(d.vars[v].values, chunk[0])))
		}
	}
	return chunks
}

func (d *distributor) unpackVars(vars []*ir.Var, chunks []*simt.Value) {
	for _, v := range vars {
		t := emptyTile(v.Layout)
		for _, chunk := range d.chunks[v] {
			if len(v.Axes) == 0 && (v.Type == elem.I32 || v.Type == elem.I64) {
				chunks[0].Divergent = false
			}
			for _, elements := range chunk {
				t.unpack(d.Builder, elements, chunks[0])
			}
			chunks = chunks[1:]
		}
		d.vars[v] = t
	}
}
