package profile

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"tilec/internal/client/ck"
)

// integers reads positional arguments, whose names the usage lists in order.
func integers(names string, args []string) ([]int, error) {
	values := make([]int, len(args))
	for i, arg := range args {
		value, err := strconv.ParseInt(arg, 10, 32)
		if err != nil {
			return nil, fmt.Errorf("%s is %q, which is not a 32-bit integer", strings.Fields(names)[i], arg)
		}
		values[i] = int(value)
	}
	return values, nil
}

const layoutUsage = "  layout   of A and B: 0 row and row, 1 row and column, 2 column and row, 3 column and column\n"

const switchesUsage = `  verify   1 compares with a reference on the host
  log      1 prints the tensors, with verify
  time     1 times each instance
`

const quantizationArgs = "layout verify init log time M N K StrideA StrideB StrideE scale"

// Each list of instances starts with the compiler's own choice.
var gemmInstances = []ck.Settings{
	{},
	{"block": "m: 256, n: 128, k: 64"},
	{"block": "m: 128, n: 256, k: 64"},
	{"block": "m: 128, n: 128, k: 128"},
	{"block": "m: 128, n: 128, k: 64"},
	{"block": "m: 64, n: 64, k: 128"},
	{"block": "m: 16, n: 64, k: 256"},
}

func gemmQuantization(s *session, args []string) error {
	if len(args) != 12 {
		s.printf("usage: tilec profile gemm_quantization %s\n%s"+
			"  init     0 leaves zeros; any other draws integers from -5 to 4\n%s  Stride   in elements; 0 is packed\n", quantizationArgs, layoutUsage, switchesUsage)
		return errReported
	}
	v, err := integers(quantizationArgs, args[:11])
	if err != nil {
		return err
	}
	scale, err := strconv.ParseFloat(args[11], 32)
	if err != nil {
		return fmt.Errorf("scale is %q, which is not an f32 number", args[11])
	}
	layout, init, log := v[0], v[2], v[1] != 0 && v[3] != 0
	if layout < 0 || layout > 3 {
		s.printf("this layout is not implemented\n")
		return errReported
	}
	var fill ck.Fill
	if init != 0 {
		fill = ck.NewRand().Integers(-5, 5)
	}
	p, err := ck.Requant(ck.Shape{
		M: v[5], N: v[6], K: v[7],
		A: ck.Storage{ColumnMajor: layout >= 2, Stride: v[8]}, B: ck.Storage{ColumnMajor: layout%2 == 1, Stride: v[9]}, C: ck.Storage{Stride: v[10]},
	}, float32(scale), fill)
	if err != nil {
		return err
	}
	g := p.Groups[0]
	s.printf("a_m_k: %s\nb_k_n: %s\ne_m_n: %s\n", g.Inputs[0], g.Inputs[1], g.Outputs[0])
	if err := s.open(0); err != nil {
		return err
	}
	run := sweep{verify: v[1] != 0, timing: classicTiming(v[4] != 0), instances: gemmInstances}
	run.ran = func(t trial) {
		s.printPerf(t.result, "")
		if log {
			s.printf("e_m_n_device_result: %s\ne_m_n_host_result: %s\n", t.got(0), t.wanted(0))
		}
	}
	return run.overFound(s, p, func(trial) string { return "Best Perf:" })
}

const transposeArgs = "dtype verify init log time N C D H W"

var transposeInstances = []ck.Settings{{}, {"vector": "16"}, {"vector": "8"}, {"vector": "4"}}

func transpose(s *session, args []string) error {
	if len(args) == 11 && args[5] == "--lengths" {
		args = slices.Delete(slices.Clone(args), 5, 6)
	}
	if len(args) != 10 {
		s.printf("usage: tilec profile transpose dtype verify init log time [--lengths] N C D H W\n  dtype    0 f32, 1 f16\n"+
			"  init     0 leaves zeros, 1 draws integers from -1 to 1, any other reals from 0 to 1\n%s", switchesUsage)
		return errReported
	}
	v, err := integers(transposeArgs, args)
	if err != nil {
		return err
	}
	t, log := map[int]*ck.Type{0: ck.F32, 1: ck.F16}[v[0]], v[1] != 0 && v[3] != 0
	if t == nil {
		s.printf("this data_type & layout is not implemented\n")
		return errReported
	}
	p, err := ck.Transpose(t, v[5], v[6], v[7], v[8], v[9], classicFill(v[2], -1, 2, 0, 1))
	if err != nil {
		return err
	}
	x := p.Groups[0].Inputs[0]
	s.printf("A: %s\nB: %s\n", x, p.Groups[0].Outputs[0])
	if err := s.open(0); err != nil {
		return err
	}
	run := sweep{verify: v[1] != 0, timing: classicTiming(v[4] != 0), instances: transposeInstances}
	run.ran = func(t trial) {
		if log {
			s.printf("a : %s\nb: %s\n", joined(x.Values()), t.got(0))
		}
		s.printPerf(t.result, "")
	}
	return run.overFound(s, p, func(trial) string {
		return fmt.Sprintf(" N = %d C = %d D = %d H = %d W = %d :", v[5], v[6], v[7], v[8], v[9])
	})
}

func classicFill(init, low, high int, lowReal, highReal float32) ck.Fill {
	switch init {
	case 0:
		return nil
	case 1:
		return ck.NewRand().Integers(low, high)
	}
	return ck.NewRand().Reals(lowReal, highReal)
}

func joined(values iter.Seq[float64]) string {
	var texts []string
	for value := range values {
		texts = append(texts, number(value))
	}
	return strings.Join(texts, ",")
}
