package checkpoint

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"tilec"
	"tilec/internal/fnuz"
	"tilec/ir/elem"
)

// Layer is the weights of one call of a stdlib kernel.
type Layer struct {
	Kernel string            // linear, linear_w8a8 or moe
	Set    map[string]string // the parameters that no tensor fixes
	Arrays map[string]*Array // by the kernel's names for its arguments
	// Order, unless it is nil, says that the columns of w were sorted by their groups: column k multiplies x[m, Order[k]].
	Order *Array
}

// Layer reads a linear layer, such as model.layers.0.mlp.up_proj, for inputs of a type: f16, bf16 or f32.
// Plain weights, biases and the scales of integer weights are rounded to that type.
//
// Several layers with one input become one, whose output is theirs end to end. So are the experts of a projection of gpt-oss.
func (c *Checkpoint) Layer(t tilec.Type, names ...string) (*Layer, error) {
	w, err := c.joined(t, names)
	if err != nil {
		return nil, err
	}
	l := &Layer{Kernel: "linear", Set: map[string]string{}, Arrays: map[string]*Array{}, Order: w.order}
	if w.quantizesInput {
		l.Kernel = "linear_w8a8"
	}
	if w.inputScale != 0 {
		l.Arrays["x_scale"] = filled(tilec.F32, func(int) float64 { return w.inputScale }, 1)
	}
	l.add(w, "")
	return l, nil
}

func (l *Layer) add(w *weights, suffix string) {
	for name, a := range map[string]*Array{"w": w.w, "scale": w.scale, "zero": w.zero, "row_scale": w.rowScale, "bias": w.bias} {
		if a != nil {
			l.Arrays[name+suffix] = a
		}
	}
	if w.scale != nil {
		l.Set["GN"], l.Set["GK"] = strconv.Itoa(w.blockRows), strconv.Itoa(w.blockDepth)
	}
}

// joined reads layers, and stacks their rows.
func (c *Checkpoint) joined(t tilec.Type, names []string) (*weights, error) {
	if !slices.Contains(floats, t) || len(names) == 0 {
		return nil, fmt.Errorf("a layer needs a name, and inputs of f16, bf16 or f32; these are %v, and %v", names, t)
	}
	var all []*weights
	for _, name := range names {
		w, err := c.readWeights(name)
		if err != nil {
			return nil, err
		}
		w.roundTo(t)
		if all = append(all, w); w.form() != all[0].form() {
			return nil, fmt.Errorf("%s cannot be joined with %s in %s: one has %s, and the other %s", name, names[0], c.folder, w.form(), all[0].form())
		}
		if w.order != nil && !bytes.Equal(w.order.Data, all[0].order.Data) {
			return nil, fmt.Errorf("%s cannot be joined with %s in %s: their columns were quantised in different orders", name, names[0], c.folder)
		}
	}
	joint, hasBias := *all[0], slices.ContainsFunc(all, func(w *weights) bool { return w.bias != nil })
	for _, w := range all[:len(all)-1] { // no block may hold rows of two layers
		joint.blockRows = gcd(joint.blockRows, w.rows())
	}
	for _, w := range all {
		w.refine(joint.blockRows, joint.blockDepth)
		joint.isUneven = joint.isUneven || w.rows() != all[0].rows()
		if joint.inputScale = max(joint.inputScale, w.inputScale); hasBias && w.bias == nil {
			w.bias = newArray(t, w.rows())
		}
	}
	stack := func(of func(*weights) *Array) *Array {
		var arrays []*Array
		for _, w := range all {
			arrays = append(arrays, of(w))
		}
		if arrays[0] == nil {
			return nil
		}
		return stacked(arrays)
	}
	joint.w, joint.bias = stack(func(w *weights) *Array { return w.w }), stack(func(w *weights) *Array { return w.bias })
	joint.scale, joint.zero = stack(func(w *weights) *Array { return w.scale }), stack(func(w *weights) *Array { return w.zero })
	joint.rowScale = stack(func(w *weights) *Array { return w.rowScale })
	return &joint, nil
}

func (w *weights) roundTo(t tilec.Type) {
	if w.bias != nil {
		w.bias = w.bias.As(t)
	}
	if w.w.Type == tilec.U4 {
		w.scale = w.scale.As(t)
	} else if slices.Contains(floats, w.w.Type) {
		w.w = w.w.As(t)
	}
}

// form describes all that layers must have in common to be joined.
func (w *weights) form() string {
	form := fmt.Sprintf("rows of %d %v", w.depth(), w.w.Type)
	if w.scale != nil {
		form += fmt.Sprintf(", %v scales for blocks of %d × %d", w.scale.Type, w.blockRows, w.blockDepth)
	}
	for _, trait := range []struct {
		holds bool
		text  string
	}{{w.rowScale != nil, ", row scales"}, {w.order != nil, ", an order"}, {w.quantizesInput, ", 8-bit inputs"}, {w.inputScale != 0, " with a fixed scale"}} {
		if trait.holds {
			form += trait.text
		}
	}
	return form
}

// refine repeats the scales for smaller blocks, each of which lies within a present one.
func (w *weights) refine(rows, depth int) {
	if w.scale == nil || rows == w.blockRows && depth == w.blockDepth {
		return
	}
	across := w.scale.Shape[1]
	for _, a := range []**Array{&w.scale, &w.zero} {
		if *a != nil {
			*a = (*a).gathered(ceilDiv(w.rows(), rows), ceilDiv(w.depth(), depth), func(n, k int) int {
				return n*rows/w.blockRows*across + k*depth/w.blockDepth
			})
		}
	}
	w.blockRows, w.blockDepth = rows, depth
}

// To copies a layer's arrays to a device, laid out and encoded as it reads them fastest. It leaves Order to the caller.
func (l *Layer) To(device *tilec.Device) (tilec.Args, error) {
	args := tilec.Args{}
	for name, a := range l.arraysFor(device.Info()) {
		tensor, err := l.place(device, name, a)
		if err != nil {
			for _, placed := range args {
				err = errors.Join(err, placed.(*tilec.Tensor).Free())
			}
			return nil, err
		}
		args[name] = tensor
	}
	return args, nil
}

// place makes a matrix of scales or zero points column-major if it has a row for each of the weights'. A tile's are then one copy.
func (l *Layer) place(device *tilec.Device, name string, a *Array) (*tilec.Tensor, error) {
	if l.Set["GN"] != "1" || name != "scale" && name != "zero" || a.Type == tilec.F8E8M0 {
		return a.To(device)
	}
	columns, err := a.transposed().To(device)
	if err != nil {
		return nil, err
	}
	return columns.Permute(1, 0)
}

// arraysFor re-encodes fp8 weights for a device whose matrix instructions take FNUZ. Each is halved, and the scales make up for it.
func (l *Layer) arraysFor(device tilec.DeviceInfo) map[string]*Array {
	if l.Kernel != "linear_w8a8" || l.Arrays["w"].Type != tilec.F8E4M3 || device.F8 != tilec.F8E4M3FNUZ {
		return l.Arrays
	}
	arrays := map[string]*Array{}
	for name, a := range l.Arrays {
		switch arrays[name] = a; name {
		case "w":
			arrays[name] = &Array{tilec.F8E4M3FNUZ, a.Shape, fnuz.Halved(a.Data, elem.F8E4M3, elem.F8E4M3FNUZ)}
		case "scale", "row_scale", "x_scale":
			arrays[name] = filled(a.Type, func(i int) float64 { return 2 * a.at(i) }, a.Shape...)
		}
	}
	return arrays
}
