package tests

import (
	"strings"
	"testing"
)

var convolution = trial{
	source: `kernel convolve<R = 3, S = 3, STRIDE = 1, GAP = 1, PAD = 1>(x: f16[B, H, W, C], w: f16[N, R, S, C]) -> (
		y: f32[B, (H + 2 * PAD - GAP * (R - 1) - 1) / STRIDE + 1, (W + 2 * PAD - GAP * (S - 1) - 1) / STRIDE + 1, N],
	) {
	grid b in B, p in (H + 2 * PAD - GAP * (R - 1) - 1) / STRIDE + 1, m in (W + 2 * PAD - GAP * (S - 1) - 1) / STRIDE + 1, n in N {
		var acc: f32[b, p, m, n] = 0
		for r in R { for s in S { for c in C {
			acc += sum[r, s, c](x[b, p * STRIDE + r * GAP - PAD, m * STRIDE + s * GAP - PAD, c] * w[n, r, s, c])
		} } }
		y[b, p, m, n] = acc
	} }`,
	set:   "R=3 S=3 STRIDE=1 GAP=1 PAD=1",
	sizes: "B=2 H=9 W=11 C=64 N=40", large: "B=9 H=47 W=45", hopper: warpgroupTiles, path: "y=matrix w=matrix x=tma w=tma wgmma",
	want: reference{"y": func(in *inputs, at []int) (total float64) {
		x, w := in.tensors["x"], in.tensors["w"]
		stride, gap, pad := in.sizes["STRIDE"], in.sizes["GAP"], in.sizes["PAD"]
		for r := range w.shape[1] {
			for s := range w.shape[2] {
				row, column := at[1]*stride+r*gap-pad, at[2]*stride+s*gap-pad
				total += sumOver(0, w.shape[3], func(c int) float64 { return x.at(at[0], row, column, c) * w.at(at[3], r, s, c) })
			}
		}
		return total
	}},
}

var batchedLinear = trial{
	name: "a batched linear layer",
	source: `kernel linear(x: f16[B, M, K], w: f16[N, K]) -> (y: f32[B, M, N]) { grid b in B, m in M, n in N {
		var acc: f32[b, m, n] = 0
		for k in K { acc += sum[k](x[b, m, k] * w[n, k]) }
		y[b, m, n] = acc
	} }`,
	sizes: "B=13 M=11 N=88 K=200", large: "B=1801", hopper: warpgroupTiles, path: "y=matrix x=matrix x=tma w=tma wgmma",
	want: reference{"y": func(in *inputs, at []int) float64 {
		x, w := in.tensors["x"], in.tensors["w"]
		return sumOver(0, x.shape[2], func(k int) float64 { return x.at(at[0], at[1], k) * w.at(at[2], k) })
	}},
}

// withGaps leaves 16 bytes of NaN after each index of each dimension of some tensors, so that none can be joined.
func (c trial) withGaps(names ...string) trial {
	c.prepare = func(in *inputs) {
		for _, name := range names {
			a, stride := in.tensors[name], 1
			a.strides = make([]int, len(a.shape))
			for dim := len(a.shape) - 1; dim >= 0; dim-- {
				a.strides[dim] = stride
				stride = stride*a.shape[dim] + 8
			}
		}
	}
	return c
}

// nestedAs writes the convolution's three loops in another way.
func nestedAs(loops string) trial {
	c := convolution.with(loops, "")
	c.source = strings.NewReplacer("for r in R { for s in S { for c in C {", loops, "} } }", strings.Repeat("}", strings.Count(loops, "{"))).
		Replace(c.source)
	return c
}

func (c trial) onHopper(schedule string) trial {
	c.hopper = schedule
	return c
}

func TestFastPathGroupsOfAxes(t *testing.T) {
	const gathered = "y=matrix w=matrix x=copies w=tma wgmma"
	loopless := nestedAs("axis s in S\naxis c in C max 64\naxis r in R\nif R > 0 {").taking("y=matrix w=matrix wgmma")
	loopless.hopper = "block.m=64 block.n=64 mma.m=64"
	tryAll(t,
		convolution.with("3x3", ""),
		convolution.with("stride 2, 24 channels", "STRIDE=2").sized("H=17 W=20 C=24").taking(gathered),
		convolution.with("stride 3", "STRIDE=3 PAD=0").sized("H=17 W=20"),
		convolution.with("windows shared by a cluster", "").sized("N=72").onHopper("block.m=128 block.n=64 cluster=n:2"),
		convolution.with("dilated 2x3", "R=2 GAP=2 PAD=2"),
		convolution.with("1x1", "R=1 S=1 PAD=0").taking("y=matrix w=tma wgmma"),
		convolution.with("5x5, 3 channels", "R=5 S=5 PAD=2").sized("C=3").taking("y=matrix stores wgmma"),
		convolution.with("tensors with gaps", "").sized("C=24").withGaps("x", "w").taking(gathered),
		convolution.with("grouped", "").sized("C=24").inGroups("B=1 H=3 W=30", "C=8 N=72").taking(gathered),
		nestedAs("axis r in R\naxis s in S\nfor c in C {").taking(gathered),
		nestedAs("for s in S { axis r in R\nfor c in C {").taking(gathered),
		nestedAs("for s in S { for r in R { for c in C {"),
		loopless,
		batchedLinear,
		batchedLinear.with("a batched linear layer with gaps", "").withGaps("x"))
}
