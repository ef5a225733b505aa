package passes_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/abi"
	"tilec/internal/planned"
	"tilec/ir"
	"tilec/passes"
)

// A cluster that finds no room starts only when another has done all its tiles, which doubles the time.
func TestPersistentClustersAllFitAtOnce(t *testing.T) {
	groupsOfUnits := []int{18, 18, 18, 18, 18, 14, 14, 14} // one way in which an H100 can have its 132
	for _, size := range []int{1, 2, 4} {
		k, r := request(t, "gemm", "sm_90a", "", "M=8192 N=8192 K=4096")
		r.Schedule = ir.Schedule{Cluster: map[string]int{"n": size}, Split: map[string]int{"k": 1}, Persistent: ir.Yes, Resident: 1}
		config, err := passes.Plan(k, r)
		require.NoError(t, err)
		program, err := passes.Compile(config, nil)
		require.NoError(t, err)
		launched, known := program.Variant.Steps[0].Workgroups.Eval(map[string]int64{"M": 8192, "N": 8192, "K": 4096, abi.Units: 132})
		require.True(t, known)
		room := 0
		for _, units := range groupsOfUnits {
			room += units / size * size
		}
		assert.LessOrEqual(t, int(launched), room, "clusters of %d", size)
		assert.Greater(t, int(launched), room*9/10, "clusters of %d: the launch takes fewer only to level its rounds", size)
	}
}

func TestTheOrderOfGroupsDoesNotChangeTheirTile(t *testing.T) {
	k, r := request(t, "gemm", "sm_90a", "", "")
	r.Grouped, r.Launches = true, nil
	for i := range int64(16) {
		r.Launches = append(r.Launches, map[string]int64{"M": 256 + 256*i, "N": 128 + 128*i, "K": 128 + 64*i})
	}
	rising := mustPlan(t, k, r)
	slices.Reverse(r.Launches)
	assert.Equal(t, rising.Name(), mustPlan(t, k, r).Name())
	assert.GreaterOrEqual(t, rising.Schedule().Block["k"], 64, "rows of less than a cache line are slow")
}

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
