package rows

import (
	"fmt"
	"slices"

	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/passes/internal/edit"
)

// scratch is a temporary that holds one tile for each tile of the grid.
type scratch struct {
	*edit.Outline
	arg *ir.Arg
	typ elem.Type
	// corners stand for the grid axes that the tile lacks: each is the first index of this workgroup.
	corners []*ir.Op
	// rows are the tile's axes, but for that of the last dimension.
	rows ir.Axes
}

func temporaryName(k *ir.Kernel) string { return fmt.Sprint("row.", len(k.Temporaries)) }

func newScratch(k *ir.Kernel, at diag.Span, typ elem.Type, axes ir.Axes, last *ir.Axis) (*scratch, error) {
	s := &scratch{Outline: edit.NewOutline(k), typ: typ, rows: axes.Without(last)}
	s.arg = &ir.Arg{Name: temporaryName(k), Span: at, Type: typ, Access: ir.InOut}
	if typ.Bits() < 8 { // neighbours may belong to other threads
		s.arg.Type = typ.Arithmetic()
	}
	var lacking ir.Axes
	for _, decl := range s.Grid {
		lacking = append(lacking, decl.Axis)
	}
	lacking = lacking.Without(axes...)
	for _, axis := range slices.Concat(lacking, s.rows, ir.Axes{last}) {
		extent := s.capacity(axis)
		if extent == nil {
			return nil, diag.Errorf(at, "this must wait in the workspace between passes over %s, but the host does not know the range of %s",
				last.Name, axis.Name).Helpf("give %s a max, so that registers hold it", last.Name)
		}
		s.arg.Shape = append(s.arg.Shape, extent)
	}

	b := &edit.Builder{Span: at}
	for _, axis := range lacking {
		s.corners = append(s.corners, b.Add(ir.Builtin(ir.Min, elem.I32).Reduction(axis, nil, []*ir.Op{s.position(b, axis)})))
	}
	s.Work().Ops = append(b.Ops, s.Work().Ops...)
	k.Temporaries = append(k.Temporaries, s.arg)
	return s, nil
}

// capacity bounds the number of an axis's indices. It is nil if the host cannot.
func (s *scratch) capacity(axis *ir.Axis) *formula.Expr {
	decl := s.Decl(axis)
	if extent := s.Extent(axis); extent != nil {
		return extent
	}
	if decl.Code == ir.Whole && axis.Fixed > 0 && len(decl.Args[0].Axes) == 0 {
		return formula.Int(axis.Fixed)
	}
	return nil
}

// position counts an axis's indices from 0.
func (s *scratch) position(b *edit.Builder, axis *ir.Axis) *ir.Op {
	return b.Math(ir.Sub, b.Indices(axis), s.Decl(axis).Args[0])
}

func (s *scratch) subscripts(b *edit.Builder, last *ir.Op) []*ir.Op {
	subscripts := slices.Clone(s.corners)
	for _, axis := range s.rows {
		subscripts = append(subscripts, s.position(b, axis))
	}
	return append(subscripts, last)
}

func (s *scratch) load(b *edit.Builder, last *ir.Op) *ir.Op {
	load := b.Op(ir.Load, s.arg.Type, s.subscripts(b, last)...)
	load.Arg = s.arg
	return b.Convert(load, s.typ)
}

func (s *scratch) store(b *edit.Builder, last, value *ir.Op) {
	b.Op(ir.Store, elem.None, append(s.subscripts(b, last), b.Convert(value, s.arg.Type))...).Arg = s.arg
}
