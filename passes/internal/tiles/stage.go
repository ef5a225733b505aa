package tiles

import (
	"slices"

	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// staging is one value on its way through one buffer.
type staging struct {
	value  *ir.Op
	buffer *ir.Buffer
}

type stager struct {
	stores map[*ir.Op][]*ir.Buffer // where each value is stored
	// operands holds all that products' operands and subscripts are computed from.
	operands map[*ir.Op]bool
}

// Stage sends operands through their buffers: each is stored once it is computed, and loaded just
// before its first use. An operand that is staged in parts is stored anew for each.
func Stage(u *Unit) error {
	splitIntoParts(u.Code.Body)
	s := &stager{stores: map[*ir.Op][]*ir.Buffer{}, operands: map[*ir.Op]bool{}}
	for _, op := range edit.Find(u.Code.Body, ir.Dot, ir.Read) {
		for side, arg := range op.Args {
			if op.Code == ir.Dot && side == 2 {
				continue
			}
			for _, input := range edit.Inputs(arg) {
				s.operands[input] = true
			}
			if op.Code == ir.Dot && side < 2 {
				s.want(arg, op.Product.Staged[side])
			}
		}
	}
	s.block(u.Code.Body)
	edit.DCE(u.Code.Body)
	ownBuffers(u.Code.Body)
	u.windowScales()
	return nil
}

func (s *stager) want(value *ir.Op, buffer *ir.Buffer) {
	if buffer != nil && !buffer.View && !slices.Contains(s.stores[value], buffer) {
		s.stores[value] = append(s.stores[value], buffer)
	}
}

func (s *stager) block(block *ir.Block) {
	b, loaded := &edit.Builder{}, map[staging]*ir.Op{}
	load := func(value *ir.Op, buffer *ir.Buffer) *ir.Op {
		key := staging{value, buffer}
		if loaded[key] == nil {
			loaded[key] = b.Add(&ir.Op{Code: ir.SharedLoad, Type: buffer.Type, Axes: buffer.Axes, Buffer: buffer, Args: []*ir.Op{b.Int(0)}})
		}
		return loaded[key]
	}
	whole := map[*ir.Op]*ir.Buffer{} // the reads of this block that lie in a buffer as they are
	for _, op := range block.Ops {
		b.Span = op.Span
		if op.Body != nil {
			s.block(op.Body)
		}
		for i, arg := range op.Args {
			switch {
			case op.Code == ir.Dot && i < 2 && op.Product.Staged[i] != nil:
				op.Args[i] = load(arg, op.Product.Staged[i])
			case whole[arg] != nil && op.Code != ir.Dot && !s.operands[op]: // so the tensor is read once
				op.Args[i] = load(arg, whole[arg])
			}
		}
		b.Add(op)
		for _, buffer := range s.stores[op] {
			b.Add(&ir.Op{Code: ir.SharedStore, Axes: buffer.Axes, Buffer: buffer, Args: []*ir.Op{b.Int(0), op}})
			if op.Code == ir.Read && op.Axes.Covers(buffer.Axes) {
				whole[op] = buffer
			}
		}
	}
	block.Ops = b.Ops
}

// splitIntoParts turns a product whose operands are staged in parts into a chain of shorter ones.
func splitIntoParts(body *ir.Block) {
	edit.Rewrite(body, func(b *edit.Builder, dot *ir.Op) *ir.Op {
		if dot.Code != ir.Dot || dot.Product.Part == nil {
			return b.Add(dot)
		}
		k, part, product := dot.Axis, dot.Product.Part, *dot.Product
		product.Part, product.Run = nil, edit.GCD(product.Run, part.Tile)
		product.K.Far /= k.Tile / part.Tile
		sum := dot.Args[2]
		for i := range k.Tile / part.Tile {
			link := edit.Copies{}.Op(dot)
			link.Axis, link.Product, link.Args[2] = part, &product, sum
			for j, arg := range dot.Args {
				switch {
				case j == 2:
				case j < 2 && product.Staged[j] != nil && isPureTile(arg) && arg.Axes.Has(k):
					iota := b.Add(&ir.Op{Code: ir.Iota, Type: elem.I32, Axis: part, Axes: ir.Axes{part}})
					link.Args[j] = b.Substitute(arg, map[*ir.Axis]*ir.Op{k: b.With(ir.Add, iota, i*part.Tile)})
				case arg.Axes.Has(k):
					axes := arg.Axes.Without(k).Union(ir.Axes{part})
					link.Args[j] = b.Add(&ir.Op{Code: ir.Slice, Type: arg.Type, Axis: part, Axes: axes, Bits: uint64(i), Args: []*ir.Op{arg}})
				}
			}
			sum = b.Add(link)
		}
		return sum
	})
}

// ownBuffers copies the plan's buffers, since later passes give them swizzles and offsets.
func ownBuffers(body *ir.Block) {
	buffers, rings, products := map[*ir.Buffer]*ir.Buffer{}, map[*ir.Ring]*ir.Ring{}, map[*ir.Product]*ir.Product{}
	var own func(buffer *ir.Buffer) *ir.Buffer
	own = func(buffer *ir.Buffer) *ir.Buffer {
		if buffer != nil && buffers[buffer] == nil {
			copied := edit.CopyOf(buffers, buffer)
			copied.Ring, copied.Host = edit.CopyOf(rings, buffer.Ring), own(buffer.Host)
		}
		return buffers[buffer]
	}
	body.Walk(func(op *ir.Op) {
		op.Buffer, op.Product = own(op.Buffer), edit.CopyOf(products, op.Product)
		if op.Product != nil {
			op.Product.Staged = [2]*ir.Buffer{}
		}
	})
}
