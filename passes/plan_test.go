package passes_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/internal/planned"
	"tilec/ir"
	"tilec/passes"
)

func BenchmarkPlan(b *testing.B) {
	for _, c := range []struct {
		name, target string
		schedule     ir.Schedule
	}{
		{"open", "gfx942", ir.Schedule{}},
		{"open", "sm_90a", ir.Schedule{}},
		{"fixed", "sm_90a", ir.Schedule{Block: map[string]int{"m": 128, "n": 128, "k": 64}, Warps: map[string]int{"m": 8}, Split: map[string]int{"k": 1}}},
	} {
		b.Run(c.target+"/"+c.name, func(b *testing.B) {
			k, r := request(b, "gemm", c.target, "", "M=600 N=5120 K=5120")
			r.Schedule = c.schedule
			for b.Loop() {
				config, err := passes.Plan(k, r)
				require.NoError(b, err)
				b.ReportMetric(float64(len(planned.Of(config).Menu.Costs)), "variants")
				b.ReportMetric(float64(len(planned.Of(config).Menu.Costs[0].String())), "formula-bytes")
			}
		})
	}
}
