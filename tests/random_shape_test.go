package tests

import (
	"fmt"
	"strings"
)

// drawUnusual draws an example, or a kernel whose loops are not those of a plain product.
func (r rig) drawUnusual() *program {
	if r.oneIn(2) {
		a := &author{rig: r}
		return a.write(pick(r, a.convolution, a.chain, a.update, a.twoPasses))
	}
	p := r.drawOneOf([][3]string{
		{"attention", "B HQ HK L", "T=f16 bf16;D=16 32 48 64 128"},
		{"attention", "B HQ HK L", "T=f32;D=16 48 64"}, // at 128, a step of K and V alone fills 64 KiB
		{"attention", "B HQ HK L", "T=f16 bf16 f8;D=32 64 80"},
		{"swiglu", "M N K", "T=f16 bf16 f8 f32;TY=f8 bf16"},
		{"rmsnorm_quant", "M H", "T=f16 bf16 f32;TQ=f8 i8;MAX_H=257 1024 8192"},
		{"moe_scatter", "S R G N K", "T=f16 bf16 f8"},
	})
	if p.name == "attention" || p.name == "moe_scatter" {
		p.axes = []string{"m", "n", "k"}
	}
	p.name = example(r, p.name)
	return p
}

func (a *author) convolution(p *program) string {
	p.axes = []string{"m", "n", "k"}
	typ, taps := a.oneOf("f16 bf16 f32 f8 i8"), a.oneOf("2 3 5")
	x, w := a.input(typ+"[M, K]"), a.input(typ+"["+taps+", N, K]")
	return grid(p.axes[:2], "var acc: f32[m, n] = 0",
		fmt.Sprintf("for t in %s%s { for k in K { acc += sum[t](sum[k](%s[m + t - 1, k] * %s[t, n, k])) } }", taps, pick(a.rig, "", " step 1"), x, w),
		a.store(p.axes[:2], "f32 f16", "acc"))
}

// chain feeds one product's result to a second.
func (a *author) chain(p *program) string {
	p.axes = []string{"m", "n", "k"}
	typ, rank := a.oneOf("f16 bf16 f32 f8"), a.oneOf("8 16 24 64")
	x, down, up := a.whole(typ, "m", "k"), a.input(typ+"["+rank+", K]"), a.input(typ+"[N, "+rank+"]")
	return grid(p.axes[:2], "axis j in "+rank, "var low: f32[m, j] = 0",
		fmt.Sprintf("for k in K { low += sum[k](%s * %s[j, k]) }", x, down),
		a.store(p.axes[:2], "f32 bf16", fmt.Sprintf("sum[j](%s(max(low, 0)) * %s[n, j])", typ, up)))
}

// update changes a part of a tensor in place.
func (a *author) update(p *program) string {
	p.axes = []string{"m", "n"}
	typ := a.oneOf("f32 f16 bf16 f8 i8")
	a.inputs = append(a.inputs, "inout z: "+typ+"[M, N]")
	ranges := strings.NewReplacer("m in M", "m in "+a.oneOf("0 1 16 -3")+" .. M", "n in N", "n in "+a.oneOf("0 0 3 8")+" .. N"+a.oneOf("+0 -1 +5"))
	return ranges.Replace(grid(p.axes, "let old = z[m, n]", "z[m, n] = "+typ+"(old + "+a.float(p.axes, 1)+")", a.store(p.axes, "f32 f16", "old")))
}

// twoPasses reduces a row in one loop, and stores from a second.
func (a *author) twoPasses(p *program) string {
	p.axes = []string{"m", "k"}
	x := a.whole(a.oneOf(floatTypes), p.axes...)
	return grid(p.axes[:1], "var top: f32[m] = -inf", "for k in K { top = max(top, max[k]("+x+")) }",
		"for k in "+a.depth()+" { "+a.store(p.axes, "f32 bf16 f8", x+" - top")+" }")
}
