package passes_test

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/testenv"
	"tilec/ir"
	"tilec/passes"
)

// modelShape is a GEMM from a real model, with the winner of AMD's tuning and its measured time.
type modelShape map[string]string

func (m modelShape) number(column string) int {
	n, _ := strconv.Atoi(m[column])
	return n
}

func modelShapes(t *testing.T) (shapes []modelShape) {
	file, err := os.Open(testenv.Shared(t, "amd", "model_shapes.csv"))
	require.NoError(t, err)
	defer func() { require.NoError(t, file.Close()) }()
	rows, err := csv.NewReader(file).ReadAll()
	require.NoError(t, err)
	for _, row := range rows[1:] {
		shape := modelShape{}
		for i, column := range rows[0] {
			shape[column] = row[i]
		}
		shapes = append(shapes, shape)
	}
	return shapes
}

func (m modelShape) plan(t *testing.T, schedule ir.Schedule) (*passes.Config, error) {
	call := map[string][]string{
		"fp8_blockscale": {"gemm_abquant", "GN=128 TC=bf16"}, "bf16": {"gemm", "TA=bf16 TB=bf16 TC=bf16"},
		"int8_rowwise": {"gemm_rowcol", "TA=i8 TB=i8 TC=bf16"}, "int8_rowwise_preshuffled": {"gemm_rowcol", "TA=i8 TB=i8 TC=bf16"},
	}[m["op"]]
	k, r := request(t, call[0], m["gfx"], call[1], fmt.Sprintf("M=%s N=%s K=%s", m["M"], m["N"], m["K"]))
	card := *r.Target
	card.Rates.Units = m.number("cu_num")
	if r.Target, r.Schedule = &card, schedule; m["op"] == "int8_rowwise_preshuffled" {
		r.Layouts = map[string]passes.Layout{"b": passes.Packed}
	}
	return passes.Plan(k, r)
}

// These are Composable Kernel's times, which the model was not fitted to.
func TestEstimatesAreNearAMDsMeasurements(t *testing.T) {
	var errors []float64
	for _, m := range modelShapes(t) {
		block := map[string]int{"m": m.number("tile_m"), "n": m.number("tile_n")}
		if m["tile_k"] != "" {
			block["k"] = m.number("tile_k")
		}
		theirs, err := m.plan(t, ir.Schedule{Block: block})
		require.NoError(t, err)
		measured, err := strconv.ParseFloat(m["us"], 64)
		require.NoError(t, err)
		errors = append(errors, math.Abs(theirs.Estimate()/measured-1))
	}
	slices.Sort(errors)
	median := (errors[(len(errors)-1)/2] + errors[len(errors)/2]) / 2
	t.Logf("median error %.1f%%, worst %.1f%%", 100*median, 100*errors[len(errors)-1])
	assert.Less(t, median, 0.25)
}
