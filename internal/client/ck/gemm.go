package ck

import (
	"math"
	"strconv"

	"tilec"
)

// Mode says which scales a GEMM has.
type Mode string

// The modes, as CK's flags spell them.
const (
	Plain     Mode = ""
	AQuant    Mode = "aquant"
	BQuant    Mode = "bquant"
	ABQuant   Mode = "abquant"
	RowCol    Mode = "rowcol"
	PerTensor Mode = "tensor"
)

// Gemm describes a GEMM in any mode, grouped or not. Integer results wrap, and 8-bit floats saturate.
type Gemm struct {
	Mode                   Mode
	A, B, Scale, C         *Type
	GroupM, GroupN, GroupK int
	FillA, FillB, FillQ    Fill
	Grouped                bool
}

// Problem returns the GEMM with a group for each shape.
func (g Gemm) Problem(shapes ...Shape) (*Problem, error) {
	p := &Problem{Kernel: "gemm", Params: g.params(), Grouped: g.Grouped}
	if g.Mode != Plain {
		p.Kernel += "_" + string(g.Mode)
	}
	for _, s := range shapes {
		b := &builder{Group: Group{scalars: tilec.Args{}}}
		left, right := b.input("a", g.A, s.M, s.K, s.A, false, g.FillA), b.input("b", g.B, s.K, s.N, s.B, true, g.FillB)
		scaleA, scaleB := g.scales(b, s)
		b.output(newMatrix("c", g.C, s.M, s.N, s.C))
		b.reference = func(device tilec.DeviceInfo) rowReference {
			columns := newColumns(s.N, s.K, func(k, n int) float64 { return right.at(k, n) * scaleB(k, n) })
			short := device.Target == "sm_90a" && !device.Emulated && g.A.bits <= 8 && g.B.bits <= 8
			return func(_, m int) (want, slack []float64) {
				row := rowOf(m, s.K, func(m, k int) float64 { return left.at(m, k) * scaleA(m, k) })
				want = columns.times(row)
				if g.C.isFloat {
					slack = columns.slack(row, want, short)
				}
				for n, sum := range want {
					want[n] = g.C.confine(sum)
				}
				return want, slack
			}
		}
		if err := p.add(b, s.flop()); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (g Gemm) params() map[string]string {
	params := map[string]string{"TA": g.A.Tilec.String(), "TB": g.B.Tilec.String(), "TC": g.C.Tilec.String()}
	gm, gn, gk := strconv.Itoa(g.GroupM), strconv.Itoa(g.GroupN), strconv.Itoa(g.GroupK)
	switch g.Mode {
	case AQuant:
		params["TS"], params["GM"], params["GK"] = g.Scale.Tilec.String(), gm, gk
	case BQuant:
		params["TS"], params["GN"], params["GK"] = g.Scale.Tilec.String(), gn, gk
	case ABQuant:
		params["TSA"], params["TSB"] = g.Scale.Tilec.String(), g.Scale.Tilec.String()
		params["GM"], params["GN"], params["GK"] = gm, gn, gk
	}
	return params
}

// scales adds the mode's scales, and returns the one that goes with each element of A and of B.
func (g Gemm) scales(b *builder, s Shape) (ofA, ofB func(row, column int) float64) {
	ofA = func(_, _ int) float64 { return 1 }
	ofB = ofA
	groups := func(size, group int) int { return (size + group - 1) / group }
	vector := func(name string, length int) *Tensor {
		t := b.keep(newPacked(name, F32, length))
		if t != nil {
			t.fill(g.FillQ)
			b.Inputs = append(b.Inputs, t)
		}
		return t
	}
	if g.Mode == AQuant || g.Mode == ABQuant {
		aq := b.input("aq", g.Scale, groups(s.M, g.GroupM), groups(s.K, g.GroupK), s.AQ, false, g.FillQ)
		ofA = func(m, k int) float64 { return aq.at(m/g.GroupM, k/g.GroupK) }
	}
	switch g.Mode {
	case BQuant, ABQuant:
		bq := b.input("bq", g.Scale, groups(s.K, g.GroupK), groups(s.N, g.GroupN), s.BQ, true, g.FillQ)
		ofB = func(k, n int) float64 { return bq.at(k/g.GroupK, n/g.GroupN) }
	case RowCol:
		aq, bq := vector("aq", s.M), vector("bq", s.N)
		ofA, ofB = func(m, _ int) float64 { return aq.value(m) }, func(_, n int) float64 { return bq.value(n) }
	case PerTensor:
		aq, bq := float32(g.FillQ()), float32(g.FillQ())
		b.scalars["aq"], b.scalars["bq"] = aq, bq
		ofA, ofB = func(_, _ int) float64 { return float64(aq) }, func(_, _ int) float64 { return float64(bq) }
	}
	return ofA, ofB
}

// WithExampleData returns g with the ranges of values that CK's gemm_quant example uses.
func (g Gemm) WithExampleData() Gemm {
	quantised := func(seed uint64, is bool) Fill {
		switch {
		case g.Mode == RowCol || g.Mode == PerTensor:
			return Uniform(seed, -2, 2)
		case is:
			return Uniform(seed, -2, 3)
		}
		return Uniform(seed, -5, 5)
	}
	g.FillA, g.FillB, g.FillQ = quantised(1, g.Mode != BQuant), quantised(2, g.Mode != AQuant), Uniform(3, -2, 2)
	if exponents := g.FillQ; g.Scale == E8M0 {
		g.FillQ = func() float64 { return math.Exp2(exponents()) }
	}
	return g
}
