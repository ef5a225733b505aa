package profile

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"tilec/internal/client/ck"
)

// ckProfiler's gemm, gemm_universal and grouped_gemm begin with the same twelve arguments.
const (
	gemmArgs       = "dtype layout verify init log time M N K StrideA StrideB StrideC"
	gemmArgCount   = 12
	firstShapeWord = 6
)

// gemmProgram is how one of them differs from the others.
type gemmProgram struct {
	name, more string // more is the rest of its arguments, as its usage shows them
	counts     []int  // of the arguments that it takes
	// dtypes has the types of A, B and C for each number. An empty one is not implemented.
	dtypes []string
	init   string
	fills  func(init int) (a, b ck.Fill)
	splits []int // what a KBatch of 0 or less tries
	lists  bool  // sizes, strides and KBatch are lists
}

var (
	commonDtypes = []string{"f32 f32 f32", "f16 f16 f16", "bf16 bf16 bf16", "i8 i8 i8"}

	plainProgram = gemmProgram{
		name: "gemm", more: "[warmup repeat]", counts: []int{12, 14},
		dtypes: append(slices.Clip(commonDtypes), "fp8 fp8 fp8"),
		init:   "0 fills with ones, 1 draws integers from -5 to 5, any other reals from -1 to 1", fills: plainFills,
	}
	universalProgram = gemmProgram{
		name: "gemm_universal", more: "KBatch [warmup repeat rotating]", counts: []int{13, 16},
		dtypes: append(slices.Clip(commonDtypes), "fp8 f16 f16", "f16 fp8 f16", "", "fp8 fp8 bf16", "f16 i4 f16", "bf16 i4 bf16"),
		init:   "0 leaves zeros, 1 draws integers from -1 to 1, any other reals", fills: glibcFills(-1, 2),
		splits: []int{1, 2, 4, 8, 16, 19, 32, 38},
	}
	groupedProgram = gemmProgram{
		name: "grouped_gemm", more: "[KBatch [warmup repeat]]", counts: []int{12, 13, 15},
		dtypes: append(slices.Clip(commonDtypes), "fp8 f16 f16", "f16 fp8 f16"),
		init:   "0 leaves zeros, 1 draws integers from -5 to 4, any other reals", fills: glibcFills(-5, 5),
		splits: []int{1, 2, 4, 8, 12, 16, 20, 24, 32, 48, 64}, lists: true,
	}
)

func plainFills(init int) (a, b ck.Fill) {
	switch init {
	case 0:
		return ck.Constant(1), ck.Constant(1)
	case 1:
		reals := ck.Uniform(1, -5, 5)
		integers := func() float64 { return math.Round(reals()) }
		return integers, integers
	}
	return ck.Uniform(1, -1, 1), ck.Uniform(2, -1, 1)
}

func glibcFills(low, high int) func(int) (a, b ck.Fill) {
	return func(init int) (a, b ck.Fill) {
		switch random := ck.NewRand(); init {
		case 0:
			return nil, nil
		case 1:
			return random.Integers(low, high), random.Integers(low, high)
		default:
			return random.Reals(0, 1), random.Reals(-0.5, 0.5)
		}
	}
}

func (g gemmProgram) usage() string {
	var dtypes []string
	for i, names := range g.dtypes {
		if names != "" {
			dtypes = append(dtypes, fmt.Sprintf("%d %s", i, names))
		}
	}
	text := fmt.Sprintf("usage: tilec profile %s %s %s\n  dtype    of A, B and C: %s\n%s  init     %s\n%s  Stride   in elements; -1 or 0 is packed\n",
		g.name, gemmArgs, g.more, strings.Join(dtypes, ", "), layoutUsage, g.init, switchesUsage)
	if g.splits != nil {
		text += "  KBatch   splits K this many ways; 0 tries several\n"
	}
	if strings.Contains(g.more, "rotating") {
		text += "  rotating MiB of copies of the tensors, which launches use in turn\n"
	}
	if g.lists {
		text += "Sizes and strides are lists with a number for each group, such as 256,128.\n"
	}
	return text
}

// gemmRun is a command line that has been read.
type gemmRun struct {
	sweep
	problem       *ck.Problem
	shapes        []ck.Shape
	log           bool
	rotatingBytes float64
}

// numbers reads each argument as a list, by its name. Most have one number.
func (g gemmProgram) numbers(args []string) (map[string][]int, error) {
	names := strings.Fields(gemmArgs + " " + strings.NewReplacer("[", "", "]", "").Replace(g.more))
	v := map[string][]int{"KBatch": {1}, "warmup": {1}, "repeat": {10}, "rotating": {0}}
	for i, arg := range args {
		words := []string{arg}
		if g.lists && i >= firstShapeWord && i <= gemmArgCount {
			words = strings.Split(strings.TrimSuffix(arg, ","), ",")
		}
		list, err := integers(strings.Repeat(names[i]+" ", len(words)), words)
		if err != nil {
			return nil, err
		}
		if i > firstShapeWord && i < gemmArgCount && len(list) != len(v["M"]) {
			return nil, fmt.Errorf("%s has %d numbers, and M has %d; each group needs one", names[i], len(list), len(v["M"]))
		}
		v[names[i]] = list
	}
	if v["warmup"][0] < 0 || v["repeat"][0] < 1 || v["rotating"][0] < 0 {
		return nil, fmt.Errorf("repeat must be positive, and what goes with it not negative; they are %s", strings.Join(args[g.counts[len(g.counts)-2]:], " "))
	}
	return v, nil
}

// prepare reads the arguments, opens the device and makes the tensors.
func (g gemmProgram) prepare(s *session, args []string) (*gemmRun, error) {
	if !slices.Contains(g.counts, len(args)) {
		s.printf("%s", g.usage())
		return nil, errReported
	}
	v, err := g.numbers(args)
	if err != nil {
		return nil, err
	}
	dtype, layout := v["dtype"][0], v["layout"][0]
	if dtype < 0 || dtype >= len(g.dtypes) || g.dtypes[dtype] == "" || layout < 0 || layout > 3 {
		s.printf("this data_type & layout is not implemented\n")
		return nil, errReported
	}
	run := &gemmRun{sweep: sweep{verify: v["verify"][0] != 0, instances: gemmInstances, splits: v["KBatch"]}}
	run.log, run.rotatingBytes = run.verify && v["log"][0] != 0, float64(v["rotating"][0])*(1<<20)
	if slices.Min(run.splits) < 1 {
		run.splits = g.splits
	}
	if v["time"][0] != 0 {
		run.timing = timing{warmup: v["warmup"][0], repeat: v["repeat"][0]}
	}
	for i := range v["M"] {
		stride := func(name string) int { return max(v[name][i], 0) }
		run.shapes = append(run.shapes, ck.Shape{
			M: v["M"][i], N: v["N"][i], K: v["K"][i], C: ck.Storage{Stride: stride("StrideC")},
			A: ck.Storage{ColumnMajor: layout >= 2, Stride: stride("StrideA")}, B: ck.Storage{ColumnMajor: layout%2 == 1, Stride: stride("StrideB")},
		})
	}
	if err := s.open(0); err != nil {
		return nil, err
	}
	types := strings.Fields(g.dtypes[dtype])
	gemm := s.withTypes(ck.Gemm{Grouped: g.lists}, [4]string{types[0], types[1], "", types[2]})
	gemm.FillA, gemm.FillB = g.fills(v["init"][0])
	if gemm.B == ck.I4 && gemm.FillB != nil { // reals this small would all be 0
		_, gemm.FillB = g.fills(1)
	}
	run.problem, err = gemm.Problem(run.shapes...)
	return run, err
}

// printTensors prints what log asks for.
func (r *gemmRun) printTensors(s *session, t trial) {
	if !r.log {
		return
	}
	for i, g := range r.problem.Groups {
		s.printf("a : %s\nb: %s\nc_host  : %s\nc_device: %s\n", joined(g.Tensor("a").Values()), joined(g.Tensor("b").Values()), t.wanted(i), t.got(i))
	}
}

func (r *gemmRun) printShapes(s *session) {
	g := r.problem.Groups[0]
	s.printf("a_m_k: %s\nb_k_n: %s\nc_m_n: %s\n", g.Tensor("a"), g.Tensor("b"), g.Tensor("c"))
}

// summary begins the last line of the two programs without groups.
func (r *gemmRun) summary() string {
	g, shape := r.problem.Groups[0], r.shapes[0]
	order := map[bool]string{false: "RowMajor", true: "ColumnMajor"}
	return fmt.Sprintf("Best Perf for datatype = %s ALayout =  %s BLayout =  %s M = %d N = %d K = %d StrideA = %d StrideB = %d StrideC = %d",
		strings.NewReplacer("fp16", "f16", "fp32", "f32").Replace(g.Tensor("c").Type.Name), order[shape.A.ColumnMajor], order[shape.B.ColumnMajor],
		shape.M, shape.N, shape.K, g.Tensor("a").Stride(), g.Tensor("b").Stride(), g.Tensor("c").Stride())
}

func plainGemm(s *session, args []string) error {
	run, err := plainProgram.prepare(s, args)
	if err != nil {
		return err
	}
	run.printShapes(s)
	run.ran = func(t trial) {
		s.printPerf(t.result, "")
		run.printTensors(s, t)
	}
	return run.overFound(s, run.problem, func(trial) string { return run.summary() + " :" })
}

func universalGemm(s *session, args []string) error {
	run, err := universalProgram.prepare(s, args)
	if err != nil {
		return err
	}
	run.printShapes(s)
	run.copies = 1
	if g := run.problem.Groups[0]; !s.device.Info().Emulated {
		operandBytes := max(1, g.Tensor("a").Bytes()+g.Tensor("b").Bytes())
		run.copies = max(1, int(min(float64(run.repeat), math.Ceil(run.rotatingBytes/operandBytes))))
	}
	s.printf("rotating count: %d\n", run.copies)
	run.ran = func(t trial) {
		run.printTensors(s, t)
		s.printPerf(t.result, ", KBatch "+strconv.Itoa(t.split))
	}
	return run.overFound(s, run.problem, func(best trial) string { return fmt.Sprintf("%s KBatch = %d :", run.summary(), best.split) })
}

// positionalGroupedGemm prints times only if it took any.
func positionalGroupedGemm(s *session, args []string) error {
	run, err := groupedProgram.prepare(s, args)
	if err != nil {
		return err
	}
	isTimed := run.repeat > 0
	run.refused = func(name string) { s.printf("Instance: %s, does not support this GEMM problem\n", name) }
	run.ran = func(t trial) {
		run.printTensors(s, t)
		if run.verify {
			s.printf("Instance: %s verification %s\n", t.name, map[bool]string{false: "SUCCEED", true: "FAILED"}[t.wrong])
		}
		if isTimed {
			s.printPerf(t.result, ", KBatch "+strconv.Itoa(t.split))
		}
	}
	return run.over(s, run.problem, func(best trial) {
		if isTimed {
			s.printf("Best Perf: %s ms, %s, %s, KBatch = %d%s\n", number(best.ms), best.rates(), best.name, best.split, s.mark())
		}
	})
}
