package tests

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"tilec"
)

var transposings = []map[string]tilec.Layout{
	{"a": tilec.ColumnMajor}, {"b": tilec.ColumnMajor}, {"a": tilec.ColumnMajor, "b": tilec.ColumnMajor},
}

// The tiles overhang every axis, and the counts of iterations lie on both sides of the number of buffers.
func (r rig) multipliesTransposed(t tilec.Type, set string) {
	const rows, columns = 144, 208
	k := r.load("gemm", fmt.Sprintf("TA=%s TB=%[1]s TC=f32 split.k=1 %s", t, set))
	for _, layouts := range transposings {
		for _, depth := range []int{48, 144, 400} {
			operand := func(name string, extent int) *tilec.Tensor {
				tensor := r.tensor(t, r.small, extent, depth)
				if layouts[name] == tilec.ColumnMajor {
					tensor, _ = r.place(tensor, 0, 1, extent)
				}
				return tensor
			}
			r.multiplies(k, operand("a", rows), operand("b", columns))
		}
	}
}

func (r rig) gemmAs(form, target, set string, layouts map[string]tilec.Layout) string {
	k := ok(tilec.Load("gemm", tilec.Options{Set: settings(set), Layouts: layouts}))(r)
	return string(ok(k.Emit(r.Context(), form, tilec.BuildOptions{Target: target, Sizes: cube}))(r))
}

func TestOperandsThatLieAcrossK(t *testing.T) {
	onCompiled(t, func(r rig) { r.multipliesTransposed(tilec.F16, "block=m:128,n:128,k:32") })
}

func TestTransposingReadsOfLDS(t *testing.T) {
	t.Parallel()
	for set, of := range map[string]tilec.Type{"mma.m=16": tilec.BF16, "mma.m=32 transpose_c=true": tilec.F16, "buffers=3": tilec.I8} {
		t.Run(set, func(t *testing.T) {
			t.Parallel()
			r, set := open(t, "emu:gfx950", tilec.EmulatorOptions{Check: true}), set+" block=m:128,n:128,k:64 warps=m:2,n:2"
			r.multipliesTransposed(of, set)
			assert.Contains(t, r.gemmAs("ll", "gfx950", fmt.Sprintf("TA=%s TB=%[1]s %s", of, set), transposings[1]), "ds.read.tr")
		})
	}
}

func TestAmpereCopiesEveryLayoutPastTheRegisters(t *testing.T) {
	t.Parallel()
	r := rig{T: t}
	for _, layouts := range append(transposings, nil) {
		assert.Equal(t, len(layouts) > 0, strings.Contains(r.gemmAs("ll", "sm_80", "", layouts), ".trans"), layouts)
		loops := hotLoops(r.gemmAs("tir", "sm_80", "", layouts))
		assert.NotContains(t, loops[0], "shared.store", layouts)
		assert.Equal(t, 1, strings.Count(loops[0], "barrier("), layouts)
	}
}
