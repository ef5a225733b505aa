package bench

import (
	"math"
	"strconv"

	"tilec"
)

// scaleGroup is how many elements along K share a scale.
const scaleGroup = 128

// ops says how each op of a suite is a call of a stdlib kernel.
var ops = map[string]func(c suiteCase, p *problem){
	"gemm":         plainGEMM,
	"grouped":      groupedGEMM,
	"requant":      requant,
	"scale_tensor": scaleTensor,
	"scale_rowcol": scaleRowCol,
	"scale_block":  scaleBlock,
	"scale_b":      scaleB,
	"int4":         int4,
	"complex":      complexGEMM,
	"transpose":    transpose,
}

func (c suiteCase) problem() *problem {
	p := &problem{id: c.id, options: tilec.Options{Set: map[string]string{}}}
	if c.sizes != nil {
		operators[c.op].build(p, c.sizes)
	} else {
		ops[c.op](c, p)
	}
	p.countBytes()
	return p
}

// products lays out each group's A, B and C end to end, for the op to add its scales to.
func (c suiteCase) products(p *problem, kernel string) []*product {
	p.kernel = kernel
	a, b, out := p.newBuffer(c.a, operands(c.a)), p.newBuffer(c.b, operands(c.b)), p.newOutput("c", c.out)
	for _, dims := range c.dims {
		m, n, k := dims[0], dims[1], dims[2]
		va, vb, vc := a.add(tilec.RowMajor, m, k), b.add(c.layoutB, n, k), out.add(tilec.RowMajor, m, n)
		p.groups = append(p.groups, arguments{"a": va, "b": vb, "c": vc})
		p.flops += 2 * int64(m) * int64(n) * int64(k)
		p.products = append(p.products, &product{a: []factor{{view: va}}, b: []factor{{view: vb}}, c: []view{vc}, scale: 1})
	}
	p.reference = func() comparison { return expectProducts(p.products, tolerances[c.out]) }
	return p.products
}

// addScales gives a factor one scale for each block of rows × columns, as the named argument.
func (p *problem) addScales(name string, f *factor, typ tilec.Type, layout tilec.Layout, rows, columns int) {
	f.blockRows, f.blockColumns = rows, columns
	f.scales = p.newBuffer(typ, scales).add(layout, cdiv(f.shape[0], rows), cdiv(f.shape[1], columns))
	p.groups[0][name] = f.scales
}

func cdiv(a, b int) int { return (a + b - 1) / b }

func plainGEMM(c suiteCase, p *problem) { c.products(p, "gemm") }

func groupedGEMM(c suiteCase, p *problem) {
	c.products(p, "gemm")
	p.options.Grouped = true
}

func requant(c suiteCase, p *problem) {
	scale := float32(1 / (40 * math.Sqrt(float64(c.dims[0][2]))))
	c.products(p, "gemm_requant")[0].scale = float64(scale)
	p.options.Set["ROUND"] = "1"
	args := p.groups[0]
	args["scale"], args["e"] = scale, args["c"]
	delete(args, "c")
}

func scaleTensor(c suiteCase, p *problem) {
	const aq, bq float32 = 0.83, 1.31
	c.products(p, "gemm_tensor")[0].scale = float64(aq) * float64(bq)
	p.groups[0]["aq"], p.groups[0]["bq"] = aq, bq
	p.bytes += 8
}

func scaleRowCol(c suiteCase, p *problem) {
	product := c.products(p, "gemm_rowcol")[0]
	for i, f := range []*factor{&product.a[0], &product.b[0]} {
		name := []string{"aq", "bq"}[i]
		p.addScales(name, f, tilec.F32, tilec.RowMajor, 1, f.shape[1])
		p.groups[0][name] = view{buffer: f.scales.buffer, shape: f.shape[:1], strides: []int{1}}
	}
}

func scaleBlock(c suiteCase, p *problem) {
	product := c.products(p, "gemm_abquant")[0]
	p.addScales("aq", &product.a[0], tilec.F32, tilec.ColumnMajor, 1, scaleGroup)
	p.addScales("bq", &product.b[0], tilec.F32, tilec.RowMajor, scaleGroup, scaleGroup)
	p.options.Set["GN"] = strconv.Itoa(scaleGroup)
}

func scaleB(c suiteCase, p *problem) {
	p.addScales("bq", &c.products(p, "gemm_bquant")[0].b[0], tilec.F32, tilec.ColumnMajor, 1, scaleGroup)
}

func int4(c suiteCase, p *problem) {
	b := &c.products(p, "gemm_w4")[0].b[0]
	p.addScales("bq", b, c.a, tilec.ColumnMajor, 1, scaleGroup)
	b.zeros = p.newBuffer(tilec.U8, eights).add(tilec.ColumnMajor, b.scales.shape...)
	p.groups[0]["bz"] = b.zeros
	p.bytes -= int64(b.zeros.size()) // the kernel reads them, but the case does not have them
}

// complexGEMM lays the planes out as two groups would lie.
func complexGEMM(c suiteCase, p *problem) {
	c.dims = [][]int{c.dims[0], c.dims[0]}
	planes := c.products(p, "cgemm")
	re, im := planes[0], planes[1]
	p.groups = []arguments{{
		"a_re": re.a[0].view, "b_re": re.b[0].view, "c_re": re.c[0],
		"a_im": im.a[0].view, "b_im": im.b[0].view, "c_im": im.c[0],
	}}
	p.flops *= 2
	whole := &product{a: []factor{re.a[0], im.a[0]}, b: []factor{re.b[0], im.b[0]}, c: []view{re.c[0], im.c[0]}, scale: 1}
	p.products = []*product{whole}
}

func transpose(c suiteCase, p *problem) {
	d := c.dims[0]
	x := p.newBuffer(c.a, operands(c.a)).add(tilec.RowMajor, d...)
	y := p.newOutput("y", c.out).add(tilec.RowMajor, d[0], d[2], d[3], d[4], d[1])
	p.kernel, p.groups = "transpose", []arguments{{"x": x, "y": y}}
	p.reference = func() comparison { return expectChannelsLast(x, y) }
}
