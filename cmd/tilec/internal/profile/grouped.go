package profile

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"tilec"
	"tilec/internal/atomicfile"
	"tilec/internal/client/ck"
)

// grouped holds the flags that the two grouped examples share.
type grouped struct {
	single
	layouts          ck.Shape
	count, kbatch    int
	persistent, json bool
	prec, jsonFile   string
	sizes            [3][]int // M, N and K
	strides          [5][]int // A, B, C, AQ and BQ
}

// mostGroups keeps a mistyped count from filling the memory, since the default sizes grow with it.
const mostGroups = 64

func (g *grouped) define(f flags, prec, precs string) {
	for i, name := range []string{"Ms", "Ns", "Ks"} {
		f.list(&g.sizes[i], name, "one size for each group, with commas between")
	}
	for i, name := range []string{"stride_As", "stride_Bs", "stride_Cs"} {
		f.list(&g.strides[i], name, "one stride for each group; 0 or none is packed")
	}
	f.layout(&g.layouts.A, "a_layout", "R")
	f.layout(&g.layouts.B, "b_layout", "C")
	f.layout(&g.layouts.C, "c_layout", "R")
	f.boolean(&g.verify, "validate", true, "compare with a reference on the host")
	f.timing(&g.timing, 10, 100)
	f.count(&g.count, "group_count", 8, 0, "how many GEMMs")
	f.count(&g.kbatch, "kbatch", 1, 1, "split K this many ways")
	f.boolean(&g.persistent, "persistent", false, "one workgroup for each compute unit walks the tiles")
	f.StringVar(&g.prec, "prec", prec, precs)
	f.boolean(&g.json, "json", false, "also write the result as JSON")
	f.StringVar(&g.jsonFile, "jsonfile", "grouped_gemm.json", "where to write it")
}

func (g *grouped) shapes(s *session) ([]ck.Shape, error) {
	incomplete := func(list []int) bool { return len(list) != g.count }
	if slices.ContainsFunc(g.sizes[:], incomplete) || slices.ContainsFunc(g.strides[:], func(list []int) bool { return list != nil && incomplete(list) }) {
		if g.count > mostGroups {
			return nil, fmt.Errorf("the default sizes go up to %d groups; for %d, give -Ms, -Ns and -Ks in full", mostGroups, g.count)
		}
		s.printf("Please check the input data. Default values will be used.\n")
		g.sizes, g.strides = [3][]int{}, [5][]int{}
		for i := range g.count {
			g.sizes = [3][]int{append(g.sizes[0], 256+256*i), append(g.sizes[1], 256+512*i), append(g.sizes[2], 512+128*i)}
		}
	}
	shapes := slices.Repeat([]ck.Shape{g.layouts}, g.count)
	for i := range shapes {
		shape := &shapes[i]
		shape.M, shape.N, shape.K, shape.BQ.ColumnMajor = g.sizes[0][i], g.sizes[1][i], g.sizes[2][i], true
		for j, storage := range []*ck.Storage{&shape.A, &shape.B, &shape.C, &shape.AQ, &shape.BQ} {
			if g.strides[j] != nil {
				storage.Stride = g.strides[j][i]
			}
		}
	}
	return shapes, nil
}

var groupedTypes = map[string][4]string{
	"fp16": {"f16", "f16", "", "f16"}, "bf16": {"bf16", "bf16", "", "bf16"}, "fp8": {"fp8", "fp8", "", "f16"}, "bf8": {"bf8", "bf8", "", "f16"},
}

// groupedGemm stands for two programs: ck_tile's takes flags, and ckProfiler's does not.
func groupedGemm(s *session, args []string) error {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		return positionalGroupedGemm(s, args)
	}
	if len(args) > 0 && isHelp(args[0]) {
		defer s.printf("\nWith ckProfiler's arguments:\n%s", groupedProgram.usage())
	}
	var g grouped
	f := newFlags("grouped_gemm")
	g.define(f, "fp16", "fp16, bf16, fp8 or bf8")
	if err := f.parse(s, args); err != nil {
		return err
	}
	return g.run(s, ck.Plain, groupedTypes, 0, "Grouped Gemm")
}

func groupedGemmQuant(s *session, args []string) error {
	var g grouped
	var init int
	f := newFlags("grouped_gemm_quant")
	g.define(f, "fp8", "fp8 or bf8")
	f.list(&g.strides[3], "stride_AQs", "one stride for each group; 0 or none is packed")
	f.list(&g.strides[4], "stride_BQs", "one stride for each group; 0 or none is packed")
	f.count(&init, "init", 0, 0, "0 draws from -1 to 1, and 2 fills with ones")
	modeName := f.String("quant_mode", "bquant", "aquant, bquant, abquant, rowcol or tensor")
	if err := f.parse(s, args); err != nil {
		return err
	}
	mode, err := choose("-quant_mode", *modeName, modes)
	if err != nil {
		return err
	}
	return g.run(s, mode.mode, eightBitTypes, init, "Quant Grouped Gemm ("+mode.name+")")
}

func (g *grouped) run(s *session, mode ck.Mode, precs map[string][4]string, init int, title string) error {
	types, err := choose("-prec", g.prec, precs)
	if err != nil {
		return err
	}
	random := ck.Uniform(1, -1, 1)
	gemm, err := withInit(ck.Gemm{Mode: mode, GroupM: 1, GroupN: 1, GroupK: 128, FillA: random, FillB: random, FillQ: random, Grouped: true}, init)
	if err != nil {
		return err
	}
	shapes, err := g.shapes(s)
	if err != nil {
		return err
	}
	if err := s.open(0); err != nil {
		return err
	}
	p, err := s.withTypes(gemm, types).Problem(shapes...)
	if err != nil {
		return err
	}
	describeGroups(s, p, mode)
	g.settings = scheduleFor(g.kbatch, g.persistent, false)
	g.planned = func(plan tilec.Plan) { s.printf("Launching kernel: %s\n", plan.Variant) }
	g.measured = func(r result) { s.printf("Perf: %10s ms, %s, %s%s\n", number(r.ms), r.rates(), title, s.mark()) }
	outcome, err := g.of(s, p)
	if err == nil && g.verify {
		for i := range p.Groups {
			s.printf("gemm[%d] %s\n", i, outcome.thresholds(p, i))
		}
		s.printf("The CPU verification result is:%s\n", outcome.word())
	}
	if err == nil && g.json {
		err = g.writeJSON(s, title, outcome)
	}
	return outcome.verdict(err)
}

// describeGroups prints each group's tensors, and leaves the scales out of the problem's bytes.
func describeGroups(s *session, p *ck.Problem, mode ck.Mode) {
	for i, g := range p.Groups {
		s.printf("gemm[%d] a_m_k: %s b_k_n: %s c_m_n: %s", i, g.Tensor("a"), g.Tensor("b"), g.Tensor("c"))
		for _, name := range []string{"aq", "bq"} {
			switch scales := g.Tensor(name); {
			case scales != nil:
				s.printf(" %s: %s", name, scales)
				p.Bytes -= scales.Bytes()
			case mode == ck.PerTensor:
				s.printf(" %s: dim 0, lengths {}, strides {}", name)
			case mode != ck.Plain:
				s.printf(" %s: dim 2, lengths {0, 0}, strides {0, 1}", name)
			}
		}
		s.printf("\n")
	}
}

// writeJSON uses CK's keys, under which "gflops" holds TFlops.
func (g *grouped) writeJSON(s *session, title string, o outcome) error {
	verification := "pass"
	if o.wrong {
		verification = "fail"
	} else if !g.verify {
		verification = "off"
	}
	text, err := json.Marshal(map[string]any{
		"name": "grouped_gemm", "op_name": title, "group_count": g.count, "verification": verification,
		"A_layout": layoutName(g.layouts.A), "B_layout": layoutName(g.layouts.B), "C_layout": layoutName(g.layouts.C),
		"perf":     []map[string]float64{{"time": o.ms, "gflops": o.tflops, "gbytes": o.gbs}},
		"emulated": s.device.Info().Emulated,
	})
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(g.jsonFile, append(text, '\n'))
}
