package threads

import (
	"cmp"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/simt"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// TMA moves a box between a tensor and shared memory, given a tensor map and the box's coordinates.
// A buffer is a row of panels, each at most 128 bytes wide, and a box is at most one panel. So a tile of
// 64 rows × 128 columns of f16, whose corner is (m, k), takes two instructions:
//
//	box at (k, m)        to the slot's start
//	box at (k + 64, m)   8 KiB further on
//
// In a cluster of two, each workgroup loads 32 of the rows and multicasts them to both.

func (d *distributor) sharers(op *ir.Op) int {
	if op.Code == ir.TMAStore {
		return 1
	}
	return d.Step.Sharers(op.Buffer)
}

// mapOrder lists a tensor's dimensions as its map does, the contiguous one first.
func mapOrder(arg *ir.Arg) []int {
	order := []int{arg.Storage.Inner}
	for dim := len(arg.Shape) - 1; dim >= 0; dim-- {
		if dim != order[0] {
			order = append(order, dim)
		}
	}
	return order
}

// tensorMap describes a copy's tensor, with one panel as its box. 4-bit elements move as bytes.
func (d *distributor) tensorMap(op *ir.Op) *simt.Value { return d.mapAddress(d.describeMap(op)) }

// lastMap is a shortened copy's map for the box in which its tensor ends.
func (d *distributor) lastMap(op *ir.Op) *simt.Value {
	m := d.describeMap(op)
	rows := slices.Index(mapOrder(op.Arg), slices.Index(op.Buffer.Dims, op.Buffer.Axes[1]))
	before := formula.Binary(formula.Sub, m.Extents[rows], formula.Int(1))
	m.BoxRows, m.Box[rows] = formula.Binary(formula.Add, formula.Binary(formula.Rem, before, formula.Int(m.Box[rows])), formula.Int(1)), 0
	return d.mapAddress(m)
}

// shortMap returns the map of a shortened copy whose box begins at a row of the tile.
func (d *distributor) shortMap(op *ir.Op, row *simt.Value) *simt.Value {
	buffer := op.Buffer
	dim, rows := slices.Index(buffer.Dims, buffer.Axes[1]), buffer.Rows()/d.sharers(op)
	present := d.Apply(ir.Sub, elem.I32, d.host(op.Arg.Shape[dim], elem.I32), d.Add(d.scalar(op.Args[1+dim]), row))
	absent := d.Apply(ir.Sub, elem.I32, d.Int(rows), d.With(ir.Max, d.With(ir.Min, present, rows), 0))
	return d.Pure(simt.ShortMap, simt.Of(elem.I64), int64(rows*buffer.Pitch()), d.tensorMap(op), d.lastMap(op), d.With(ir.Mul, absent, buffer.Pitch()))
}

func (d *distributor) describeMap(op *ir.Op) *abi.TensorMap {
	arg, buffer := op.Arg, op.Buffer
	m := &abi.TensorMap{ElementBytes: max(1, arg.Type.Bits()/8), Address: arg.Storage.Address, Swizzle: buffer.Pitch(), Pixels: d.Step.Windows[buffer.Name]}
	times := func(x *formula.Expr, factor, divisor int) *formula.Expr {
		return formula.Binary(formula.Div, formula.Binary(formula.Mul, x, formula.Int(factor)), formula.Int(divisor))
	}
	packed := max(1, 8/arg.Type.Bits())
	for i, dim := range mapOrder(arg) {
		extent, box := arg.Shape[dim], 1
		switch {
		case i == 0:
			extent, box = times(extent, 1, packed), buffer.Panel()/packed
		case buffer.Dims[dim] != nil:
			box = cmp.Or(buffer.BoxRows, buffer.Rows()/d.sharers(op))
		}
		m.Extents, m.Box = append(m.Extents, extent), append(m.Box, box)
		if i > 0 { // the stride of a dimension with one index may be anything, but not in a map
			bytes := times(arg.Storage.Strides[dim], m.ElementBytes, packed)
			used := formula.Binary(formula.Mul, bytes, formula.Binary(formula.Gt, extent, formula.Int(1)))
			m.Strides = append(m.Strides, formula.Binary(formula.Max, used, formula.Int(16)))
		}
	}
	return m
}

type panelVisitor func(offset *simt.Value, coordinates []*simt.Value)

// panels visits each panel of a copy with its offset in the slot and its coordinates. The
// copy begins at the corner, moved by shift along the buffer's axes, and at a row of the slot.
func (d *distributor) panels(op *ir.Op, corner []*ir.Op, shift [2]*simt.Value, row *simt.Value, visit panelVisitor) {
	buffer := op.Buffer
	for first := 0; first < buffer.Axes[0].Tile; first += buffer.Panel() {
		var coordinates []*simt.Value
		for i, dim := range mapOrder(op.Arg) {
			coordinate := d.scalar(corner[dim])
			switch {
			case i == 0:
				coordinate = d.With(ir.Div, d.With(ir.Add, d.Add(coordinate, shift[0]), first), max(1, 8/buffer.Type.Bits()))
			case buffer.Dims[dim] != nil:
				coordinate = d.Add(coordinate, shift[1])
			}
			coordinates = append(coordinates, coordinate)
		}
		visit(d.elementOffset(buffer, []*simt.Value{d.Int(first), row}), coordinates)
	}
}

func (d *distributor) tmaLoad(op *ir.Op) {
	buffer, sharers, tensorMap := op.Buffer, d.sharers(op), d.tensorMap(op)
	rank := d.With(ir.Rem, d.Pure(ir.Workgroup, simt.Of(elem.I32), 0).Know(0, simt.MaxSize, 1), sharers)
	row := d.With(ir.Mul, rank, buffer.Rows()/sharers)
	if op.Flags&ir.Shortened != 0 {
		tensorMap = d.shortMap(op, row)
	}
	shift, further := row, op.Args[1+len(op.Arg.Shape):]
	flags := op.Flags & ir.Transient
	if len(further) > 0 && flags == 0 { // a window's corner is already that of this workgroup's rows
		shift, flags = d.Int(0), simt.Im2col
	}
	d.panels(op, op.Args[1:], [2]*simt.Value{d.Int(0), shift}, d.With(ir.Add, row, int(op.Bits)),
		func(offset *simt.Value, coordinates []*simt.Value) {
			if op.Code == ir.TMAPrefetch {
				d.Do(simt.TMAPrefetch, 0, append([]*simt.Value{tensorMap}, coordinates...)...)
				return
			}
			args := []*simt.Value{tensorMap, d.Add(d.slotOffset(op), offset), d.mbarrierAt(buffer.Ring, d.scalar(op.Args[0]), false)}
			for _, operand := range further {
				coordinates = append(coordinates, d.scalar(operand))
			}
			d.Do(simt.TMALoad, int64(1<<sharers-1)*int64(min(sharers-1, 1)), append(args, coordinates...)...).Flags = flags
		})
}

// inEachWarpgroup has one thread of each warpgroup, always the same, do something.
func (d *distributor) inEachWarpgroup(work func()) {
	wave := d.Uniform(d.With(ir.Div, d.thread, d.Target.WaveSize))
	d.When(d.With(ir.Eq, d.With(ir.Rem, wave, plan.WarpgroupThreads/d.Target.WaveSize), 0), func() { d.byOneLane(work) }, nil)
}

// tensorMaps lists the maps that copies of some kinds use, each once.
func (d *distributor) tensorMaps(kinds ...ir.Code) (maps []*simt.Value) {
	for _, op := range edit.Find(d.Code.Body, kinds...) {
		if m := d.tensorMap(op); !slices.Contains(maps, m) {
			maps = append(maps, m)
		}
		if op.Flags&ir.Shortened != 0 && !slices.Contains(maps, d.lastMap(op)) {
			maps = append(maps, d.lastMap(op))
		}
	}
	return maps
}

// acquireMaps has the lanes that copy make the tensor maps in the group's record visible to TMA.
// It does not prefetch them: on an H100 that slows a grouped GEMM by up to 15%.
func (d *distributor) acquireMaps() {
	byCopiers, kind := d.inEachWarpgroup, ir.TMAStore
	if d.producing {
		byCopiers, kind = func(work func()) { d.byFirstProducer(func() { d.byOneLane(work) }) }, ir.TMALoad
	}
	for _, m := range d.tensorMaps(kind) {
		byCopiers(func() { d.Do(simt.MapAcquire, 0, m) })
	}
}
