package foreign

import (
	"encoding/json"
	"fmt"
	"slices"

	"tilec"
	"tilec/internal/formula"
)

// description is the JSON of tilec_describe. TILEC_ABI is its version.
type description struct {
	Kernel    string     `json:"kernel"`
	Signature string     `json:"signature"`
	Arguments []argument `json:"arguments"`
	// Fixed lists, as [argument, dimension], the extents that must stay as they are for Extents to hold.
	Fixed [][2]any `json:"fixed,omitempty"`
}

type argument struct {
	Name    string `json:"name"`
	Read    bool   `json:"read"`
	Written bool   `json:"written"`
	Atomic  bool   `json:"atomic,omitempty"`
	Type    string `json:"type,omitempty"`
	Shape   []int  `json:"shape,omitempty"`
	// Extents gives an output's Shape for inputs of other sizes. Each is a number,
	// ["number", NAME], ["extent", ARGUMENT, DIMENSION] or [OPERATOR, X, Y].
	Extents []any `json:"extents,omitempty"`
}

// Describe says what the kernel takes, and with a device what these arguments make of the others.
func (c Call) Describe() ([]byte, error) {
	var device *tilec.Device
	var args tilec.Args
	var err error
	if c.Device != nil {
		if args, err = c.forms(); err != nil {
			return nil, err
		}
		device = c.Device.Device
	}
	declarations, err := c.Kernel.Declarations(device, args)
	if err != nil {
		return nil, err
	}
	d := description{Kernel: c.Kernel.Name(), Signature: c.Kernel.String()}
	for _, arg := range declarations {
		d.Arguments = append(d.Arguments, argument{Name: arg.Name, Read: arg.Read, Written: arg.Written, Atomic: arg.Atomic})
	}
	if device != nil {
		solved, err := c.Kernel.Arguments(device, args)
		if err != nil {
			return nil, err
		}
		if err := d.addShapes(declarations, solved, args); err != nil {
			return nil, err
		}
	}
	return json.Marshal(d)
}

// tracer writes sizes in terms of what was given.
type tracer struct {
	sizes       map[string]any
	all, consts [][2]any // the given extents, and those among them that parameters fix
}

func (d *description) addShapes(declarations []tilec.Declaration, solved []tilec.Argument, args tilec.Args) error {
	t := tracer{sizes: map[string]any{}}
	shapes := make([][]*formula.Expr, len(solved))
	for i, arg := range solved {
		d.Arguments[i].Type, d.Arguments[i].Shape = arg.Type.String(), arg.Shape
		tensor, isGiven := args[arg.Name].(*tilec.Tensor)
		if isGiven && len(arg.Shape) == 1 && len(tensor.Shape()) > 1 { // a vector that came as a row or a column
			for dim := range tensor.Shape() {
				t.all = append(t.all, [2]any{arg.Name, dim})
			}
			isGiven = false
		}
		for dim, text := range declarations[i].Shape {
			extent, err := formula.Parse(text)
			if err != nil {
				return fmt.Errorf("the shape of %s: %w", arg.Name, err)
			}
			shapes[i] = append(shapes[i], extent)
			if isGiven && dim < len(tensor.Shape()) { // a scalar's tensor may have no dimension
				t.learn(extent, arg, dim, tensor)
			}
		}
	}
	for name, value := range args {
		if _, isTensor := value.(*tilec.Tensor); !isTensor {
			t.sizes[name] = []any{"number", name}
		}
	}
	d.Fixed = t.consts
	for i, arg := range solved {
		for dim := 0; dim < len(arg.Shape) && args[arg.Name] == nil; dim++ {
			tree := t.tree(shapes[i][dim])
			if tree == nil {
				tree, d.Fixed = arg.Shape[dim], t.all
			}
			d.Arguments[i].Extents = append(d.Arguments[i].Extents, tree)
		}
	}
	return nil
}

// learn takes a size from an extent of the form c * X + d.
func (t *tracer) learn(extent *formula.Expr, arg tilec.Argument, dim int, tensor *tilec.Tensor) {
	place := [2]any{arg.Name, dim}
	t.all = append(t.all, place)
	names := extent.Names()
	if len(names) == 0 {
		t.consts = append(t.consts, place)
	}
	// An extent differs from the tensor's where 4-bit elements came as words.
	if len(names) != 1 || t.sizes[names[0]] != nil || tensor.Shape()[dim] != arg.Shape[dim] || !isLinear(extent) {
		return
	}
	at0, _ := extent.Eval(map[string]int64{names[0]: 0})
	at1, _ := extent.Eval(map[string]int64{names[0]: 1})
	given := []any{"extent", arg.Name, dim}
	if factor := blockExtent(tensor, dim); factor > 1 {
		given = []any{formula.Mul, given, factor}
	}
	if at1 != at0 {
		t.sizes[names[0]] = []any{formula.Div, []any{formula.Sub, given, at0}, at1 - at0}
	}
}

func isLinear(e *formula.Expr) bool {
	switch e.Op {
	case formula.Number, formula.Named:
		return true
	case formula.Mul:
		return (e.X.Op == formula.Number || e.Y.Op == formula.Number) && isLinear(e.X) && isLinear(e.Y)
	}
	return (e.Op == formula.Add || e.Op == formula.Sub) && isLinear(e.X) && isLinear(e.Y)
}

// tree returns nil for a formula that it cannot write.
func (t *tracer) tree(e *formula.Expr) any {
	switch e.Op {
	case formula.Number:
		return e.Value
	case formula.Named:
		return t.sizes[e.Name]
	}
	divides := slices.Contains([]formula.Op{formula.Div, formula.Rem, formula.CeilDiv}, e.Op) && e.Y.Op == formula.Number && e.Y.Value > 0
	plain := slices.Contains([]formula.Op{formula.Add, formula.Sub, formula.Mul, formula.Min, formula.Max}, e.Op)
	if x, y := t.tree(e.X), t.tree(e.Y); (divides || plain) && x != nil && y != nil {
		return []any{e.Op, x, y}
	}
	return nil
}
