package ir

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"tilec/ir/elem"
)

// absent stands in the text for an axis or a buffer that is nil.
const absent = "_"

// String returns the kernel's text form, which holds all of it but Probed and the places in its source.
func (k *Kernel) String() string {
	p := &printer{names: map[any]string{}, taken: map[string]bool{absent: true}}
	p.block(k.Body, 1)
	var out strings.Builder
	fmt.Fprintf(&out, "kernel %s {\n", k.Name)
	for _, param := range k.Params {
		fmt.Fprintf(&out, "  param %s = %s\n", param.Name, param.Value)
	}
	for _, size := range k.Sizes {
		fmt.Fprintf(&out, "  size %s\n", size)
	}
	for _, arg := range k.Args {
		fmt.Fprintf(&out, "  %s\n", argText(arg))
	}
	for _, arg := range k.Temporaries {
		fmt.Fprintf(&out, "  temporary %s\n", argText(arg))
	}
	for _, require := range k.Requires {
		fmt.Fprintf(&out, "  require {%s}\n", require.Holds)
	}
	return out.String() + p.header.String() + "body:\n" + p.body.String() + "}\n"
}

// printer declares axes, variables and the like in a header as it meets them.
type printer struct {
	header, body strings.Builder
	names        map[any]string
	taken        map[string]bool
	values       int
}

func join[T any](items []T, text func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = text(item)
	}
	return strings.Join(parts, ", ")
}

func braced[T fmt.Stringer](item T) string { return "{" + item.String() + "}" }

// attributes collects the optional parts of a line.
type attributes []string

func (a *attributes) add(present bool, format string, args ...any) {
	if present {
		*a = append(*a, fmt.Sprintf(format, args...))
	}
}

func (a attributes) String() string { return strings.Join(a, " ") }

func argText(arg *Arg) string {
	line := attributes{fmt.Sprintf("%s %s: %s[%s]", arg.Access, arg.Name, arg.Type, join(arg.Shape, braced))}
	if s := arg.Storage; s != nil {
		line.add(true, "at=%s strides=[%s] inner=%d align=%d", braced(s.Address), join(s.Strides, braced), s.Inner, s.Align)
		line.add(true, "tiled=[%s]", join(s.Tiled, strconv.FormatBool))
		line.add(s.Wide, "wide")
		line.add(s.Packed, "packed")
	}
	return line.String()
}

// declare names a thing, apart from all others of its sigil, and describes it once.
func (p *printer) declare(thing any, kind, wanted string, describe func() attributes) string {
	if name, ok := p.names[thing]; ok {
		return name
	}
	name := wanted
	for i := 1; p.taken[name]; i++ {
		name = wanted + "'" + strconv.Itoa(i)
	}
	p.names[thing], p.taken[name] = name, true
	line := append(attributes{kind, name}, describe()...)
	fmt.Fprintf(&p.header, "  %s\n", line)
	return name
}

func (p *printer) axis(axis *Axis) string {
	if axis == nil {
		return absent
	}
	return p.declare(axis, "axis", axis.Name, func() (line attributes) {
		line.add(axis.Fixed != 0, "fixed=%d", axis.Fixed)
		line.add(axis.Tile != 0, "tile=%d", axis.Tile)
		return line
	})
}

// tile gives a type with its axes, each with its digits once it has a layout.
func (p *printer) tile(t elem.Type, axes Axes, layout Layout) string {
	if len(axes) == 0 {
		return t.String()
	}
	return t.String() + "[" + join(axes, func(axis *Axis) string {
		if layout == nil {
			return p.axis(axis)
		}
		return p.axis(axis) + "(" + layout.Along(axis).String() + ")"
	}) + "]"
}

// String spells a digit as SIZE*WEIGHT, after tPLACE: for a thread's, or rPLACE: for a
// register's that has a place.
func (ds Digits) String() string {
	var line attributes
	for _, d := range ds {
		line.add(d.Thread, "t%d:%d*%d", d.Place, d.Size, d.Weight)
		line.add(!d.Thread && d.Place != 0, "r%d:%d*%d", d.Place, d.Size, d.Weight)
		line.add(!d.Thread && d.Place == 0, "%d*%d", d.Size, d.Weight)
	}
	return line.String()
}

func (p *printer) variable(v *Var) string {
	return p.declare(v, "var", "$"+v.Name, func() attributes { return attributes{p.tile(v.Type, v.Axes, v.Layout)} })
}

func (p *printer) ring(r *Ring) string {
	return p.declare(r, "ring", "&"+r.Name, func() (line attributes) {
		line.add(true, "slots=%d bytes=%d offset=%d", r.Slots, r.Bytes, r.Offset)
		line.add(r.ReadByProducer, "read_by_producer")
		return line
	})
}

func (p *printer) buffer(b *Buffer) string {
	if b == nil {
		return absent
	}
	return p.declare(b, "buffer", "#"+b.Name, func() (line attributes) {
		line.add(true, "%s slots=%d offset=%d", p.tile(b.Type, b.Axes, nil), b.Slots, b.Offset)
		line.add(b.Swizzle != Swizzle{}, "swizzle=[%d, %d]", b.Swizzle.From, b.Swizzle.To)
		line.add(b.Hardware, "hardware")
		line.add(b.Exchange, "exchange")
		line.add(b.PartBytes != 0, "part=%d", b.PartBytes)
		line.add(b.Shares != 0, "shares=%d", b.Shares)
		line.add(b.Fill != "", "fill=%s", b.Fill)
		line.add(b.BoxRows != 0, "box=%d", b.BoxRows)
		line.add(b.CopyWidth != 0, "width=%d", b.CopyWidth)
		line.add(b.View, "view")
		line.add(b.Compacts != nil, "compacts=[%s]", join(b.Compacts, func(c Compaction) string {
			return fmt.Sprintf("%s:%d:%d", p.axis(c.Axis), c.Low, c.Period)
		}))
		if b.Host != nil {
			line.add(true, "host=%s", p.buffer(b.Host))
		}
		line.add(b.Dims != nil, "dims=[%s]", join(b.Dims, p.axis))
		if b.Ring != nil {
			line.add(true, "ring=%s", p.ring(b.Ring))
		}
		return line
	})
}

func (p *printer) product(d *Product) string {
	return p.declare(d, "product", "!dot", func() (line attributes) {
		line.add(true, "rows=%s cols=%s", p.axis(d.Rows), p.axis(d.Cols))
		line.add(d.Run != 0, "run=%d", d.Run)
		line.add(d.Negate, "negate")
		if d.MMA != nil {
			line.add(true, "mma=%s m=%s n=%s k=%s", p.mma(d.MMA), d.M, d.N, d.K)
		}
		line.add(d.Staged != [2]*Buffer{}, "staged=[%s]", join(d.Staged[:], p.buffer))
		line.add(d.Promote, "promote")
		line.add(d.InPlace != [2]bool{}, "in_place=[%s]", join(d.InPlace[:], strconv.FormatBool))
		line.add(d.Part != nil, "part=%s", p.axis(d.Part))
		line.add(d.Microscaled, "microscaled")
		line.add(d.Ahead, "ahead")
		return line
	})
}

func (p *printer) mma(m *MMA) string {
	return p.declare(m, "mma", "^"+m.Name, func() (line attributes) {
		line.add(true, "m=%d n=%d k=%d threads=%d cycles=%d a=%s b=%s d=%s", m.M, m.N, m.K, m.Threads, m.Cycles, m.A, m.B, m.D)
		line.add(m.ReadsShared, "reads_shared")
		line.add(m.ShortSum, "short_sum")
		line.add(m.Reduced, "reduced")
		line.add(m.NegatesOperand, "negates")
		line.add(m.ScaleRun > 0, "scale_run=%d", m.ScaleRun)
		return line
	})
}

func (o Operand) String() string { return fmt.Sprintf("%s(%s)(%s)", o.Type, o.Rows, o.Cols) }

func (s Spread) String() string {
	return "[" + join([]int{s.Extent, s.Low, s.Near, s.Units, s.Place, s.Far}, strconv.Itoa) + "]"
}

func (p *printer) value(op *Op) string {
	if name, ok := p.names[op]; ok {
		return name
	}
	return "%undefined"
}

// constant spells a value so that its bits can be read back.
func constant(t elem.Type, bits uint64) string {
	if !t.IsFloat() {
		return strconv.FormatInt(t.Int(bits), 10)
	}
	if value := t.Decode(bits); !math.IsNaN(value) && !math.IsInf(value, 0) {
		return strconv.FormatFloat(value, 'g', -1, 32)
	}
	return fmt.Sprintf("%#x", bits)
}

func (p *printer) block(b *Block, depth int) {
	indent := strings.Repeat("  ", depth)
	for _, op := range b.Ops {
		p.body.WriteString(indent + p.op(op).String())
		if op.Body != nil {
			p.body.WriteString(" do\n")
			p.block(op.Body, depth+1)
			p.body.WriteString(indent + "end")
		}
		p.body.WriteString("\n")
	}
}

// flagNames spells the Flags, from the lowest bit up.
var flagNames = []string{"hot", "entered", "in_place", "refill", "shortened", "transient"}

func (p *printer) op(op *Op) (line attributes) {
	if op.Type != elem.None {
		p.names[op] = "%" + strconv.Itoa(p.values)
		p.values++
		line.add(true, "%s =", p.names[op])
	}
	line.add(true, "%s(%s)", op.Code, join(op.Args, p.value))
	if op.Code == Const {
		line.add(true, "value=%s", constant(op.Type, op.Bits))
	} else {
		line.add(op.Bits != 0, "bits=%d", op.Bits)
	}
	line.add(op.Name != "", "name=%s", op.Name)
	p.references(op, &line)
	for bit, name := range flagNames {
		line.add(op.Flags>>bit&1 != 0, "%s", name)
	}
	line.add(op.Type != elem.None || len(op.Axes) > 0, ": %s", p.tile(op.Type, op.Axes, op.Layout))
	return line
}

func (p *printer) references(op *Op, line *attributes) {
	if op.Arg != nil {
		line.add(true, "@%s", op.Arg.Name)
	}
	if op.Var != nil {
		line.add(true, "%s", p.variable(op.Var))
	}
	if op.Buffer != nil {
		line.add(true, "%s", p.buffer(op.Buffer))
	}
	if op.Ring != nil {
		line.add(true, "%s", p.ring(op.Ring))
	}
	if op.Product != nil {
		line.add(true, "%s", p.product(op.Product))
	}
	if op.Combiner != nil {
		line.add(true, "%s", p.combiner(op.Combiner))
	}
	if op.Axis != nil {
		line.add(true, "axis=%s", p.axis(op.Axis))
	}
	if c := op.Contiguity; c != (Contiguity{}) {
		line.add(true, "along=%s", p.axis(c.Axis))
		line.add(c.Stride != 1 || c.Period != 1, "pace=[%d, %d]", c.Stride, c.Period)
	}
	if op.Formula != nil {
		line.add(true, "%s", braced(op.Formula))
	}
}
