package bind

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/internal/strided"
	"tilec/runtime"
)

// solveSizes reads sizes off extents. 4-bit elements that came as whole words go last,
// since their last word may be partly used.
func (b *Binding) solveSizes(given Given) error {
	for _, words := range []bool{false, true} {
		for known := -1; known != len(b.Sizes) && !b.isSolved(); {
			known = len(b.Sizes)
			for i := range b.Signature.Arguments {
				arg := &b.Signature.Arguments[i]
				if tensor, ok := given.Tensors[arg.Name]; ok && (words || tensor.Type == arg.Type) {
					if err := b.solveFrom(arg, b.Operands[i].Shape); err != nil {
						return err
					}
				}
			}
		}
	}
	for _, name := range b.Signature.Sizes {
		size, ok := b.Sizes[name]
		switch {
		case !ok:
			return b.unsolved(name)
		case size < 0 || size > math.MaxInt32:
			return fmt.Errorf("the size %s is %d%s; sizes go from 0 to %d", name, size, b.origin(name), math.MaxInt32)
		}
	}
	return nil
}

// isSolved reports whether every size and integer scalar has its value.
func (b *Binding) isSolved() bool {
	names := len(b.Signature.Sizes)
	for i := range b.Signature.Arguments {
		if arg := &b.Signature.Arguments[i]; arg.IsScalar() && !arg.Type.IsFloat() {
			names++
		}
	}
	return len(b.Sizes) == names
}

func (b *Binding) solveFrom(arg *runtime.Argument, shape []int) error {
	for dim, extent := range arg.Shape {
		name, slope, intercept, ok := linear(extent, b.Sizes)
		if !ok || slope == 0 {
			continue
		}
		rest := int64(shape[dim]) - intercept
		if rest%slope != 0 || rest/slope < 0 {
			return diag.Errorf(arg.Span, "%s has shape %s, but %s is needed", arg.Name, strided.Format(shape), declaredShape(arg)).
				Notef("%s is not %d for any size %s", extent, shape[dim], name)
		}
		b.Sizes[name], b.origins = rest/slope, append(b.origins, origin{name, arg.Name})
	}
	return nil
}

// linear writes e as slope × name + intercept, where name is its only unknown, if it has one.
func linear(e *formula.Expr, known map[string]int64) (name string, slope, intercept int64, ok bool) {
	if value, ok := e.Eval(known); ok {
		return "", 0, value, true
	}
	if e.Op == formula.Named {
		return e.Name, 1, 0, true
	}
	name, slopeX, x, okX := linear(e.X, known)
	nameY, slopeY, y, okY := linear(e.Y, known)
	if name == "" {
		name = nameY
	}
	ok = okX && okY && (nameY == "" || nameY == name)
	switch e.Op {
	case formula.Add:
		return name, slopeX + slopeY, x + y, ok
	case formula.Sub:
		return name, slopeX - slopeY, x - y, ok
	case formula.Mul:
		return name, slopeX*y + slopeY*x, x * y, ok && (slopeX == 0 || slopeY == 0)
	}
	return "", 0, 0, false
}

func (b *Binding) unsolved(size string) error {
	d := diag.Errorf(diag.Span{}, "nothing gives the size %s", size)
	for i, arg := range b.Signature.Arguments {
		if !slices.Contains(namesIn(arg.Shape...), size) {
			continue
		}
		if !b.Operands[i].Given && arg.Read {
			return diag.Errorf(arg.Span, "%s needs the argument %s, or the size %s", b.Signature.Kernel, arg.Name, size)
		}
		d.Span = arg.Span
	}
	return d.Helpf("give %s a value", size)
}

// fixShapes does fixShape for the arguments that are given, or for the others.
func (b *Binding) fixShapes(ofGiven bool, given Given, layouts Layouts) error {
	for i, operand := range b.Operands {
		if operand.Given != ofGiven {
			continue
		}
		if err := b.fixShape(i, given, layouts); err != nil {
			return err
		}
	}
	return nil
}

// fixShape checks a given tensor's shape, and works out that of any other.
func (b *Binding) fixShape(i int, given Given, layouts Layouts) error {
	arg, operand := &b.Signature.Arguments[i], &b.Operands[i]
	if arg.IsScalar() {
		return nil
	}
	want := make([]int, len(arg.Shape))
	for dim, extent := range arg.Shape {
		value, ok := extent.Eval(b.Sizes)
		if !ok {
			return diag.Errorf(arg.Span, "the shape of %s needs a scalar that is not given: %s", arg.Name, extent)
		}
		want[dim] = int(value)
	}
	if !operand.Given {
		return b.assume(arg, operand, want, layouts)
	}
	tensor := given.Tensors[arg.Name]
	wantGiven := want
	if tensor.Type != arg.Type {
		_, inner, _ := Nibbles(tensor.View, arg.Type)
		perWord := tensor.Type.Bits() / 4
		wantGiven = slices.Clone(want)
		wantGiven[inner] = (want[inner] + perWord - 1) / perWord
	}
	if !slices.Equal(tensor.Shape, wantGiven) {
		return b.shapeError(arg, tensor.View, wantGiven)
	}
	operand.Shape = want
	return nil
}

func (b *Binding) assume(arg *runtime.Argument, operand *Operand, shape []int, layouts Layouts) (err error) {
	if operand.View, err = strided.New(arg.Type, shape, nil); err != nil {
		return diag.Errorf(arg.Span, "%s: %v", arg.Name, err).Notef("%s", b.describe(arg.Shape...))
	}
	if slices.Contains(layouts.ColumnMajor, arg.Name) {
		operand.View = strided.ColumnMajor(arg.Type, shape)
	} else if slices.Contains(layouts.Packed, arg.Name) {
		operand.View = strided.Preshuffled(arg.Type, shape)
	}
	operand.Word = alignedAddress
	return nil
}

func (b *Binding) shapeError(arg *runtime.Argument, got strided.View, want []int) error {
	d := diag.Errorf(arg.Span, "%s has shape %s, but %s is needed", arg.Name, strided.Format(got.Shape), strided.Format(want))
	if sizes := b.describe(arg.Shape...); sizes != "" {
		_ = d.Notef("%s is %s, with %s", arg.Name, declaredShape(arg), sizes)
	}
	if got.Type != arg.Type {
		return d.Notef("each %s holds %d %s values", got.Type, got.Type.Bits()/4, arg.Type)
	}
	if last := len(want) - 1; arg.TypeParam != "" && got.Type.IsInt() && got.Shape[last]*got.Type.Bits()/4 == want[last] {
		_ = d.Helpf("if %s holds 4-bit values, set %s to i4, u4 or f4e2m1", arg.Name, arg.TypeParam)
	}
	return d
}

func (b *Binding) checkRequires() error {
	for _, require := range b.Signature.Requires {
		if holds, known := require.Holds.Eval(b.Sizes); known && holds == 0 {
			return diag.Errorf(require.Span, "%s requires %s", b.Signature.Kernel, require.Holds).Notef("%s", b.describe(require.Holds))
		}
	}
	return nil
}

// describe lists the sizes in some formulas, each with its value and where that is from.
func (b *Binding) describe(formulas ...*formula.Expr) string {
	var words []string
	for _, name := range namesIn(formulas...) {
		words = append(words, fmt.Sprintf("%s = %d%s", name, b.Sizes[name], b.origin(name)))
	}
	return strings.Join(words, ", ")
}

func (b *Binding) origin(size string) string {
	for _, o := range b.origins {
		if o.size == size {
			return " (from " + o.argument + ")"
		}
	}
	return ""
}

func namesIn(formulas ...*formula.Expr) []string {
	var names []string
	for _, e := range formulas {
		for _, name := range e.Names() {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

func declaredShape(arg *runtime.Argument) string {
	return "[" + strings.Join(extentsOf(arg), ", ") + "]"
}

func extentsOf(arg *runtime.Argument) []string {
	words := make([]string, len(arg.Shape))
	for dim, extent := range arg.Shape {
		words[dim] = extent.String()
	}
	return words
}
