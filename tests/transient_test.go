package tests

import (
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"tilec"
)

func (r rig) hopperPTX(kernel, set string, sizes map[string]int) string {
	return string(ok(r.load(kernel, set).Emit(r.Context(), "asm", tilec.BuildOptions{Target: "sm_90a", Sizes: sizes}))(r))
}

func TestOnlyStreamsThatOneWorkgroupReadsHaveACachePolicy(t *testing.T) {
	r, copies := compiler(t), regexp.MustCompile(`complete_tx::bytes\S*`)
	hinted := func(ptx string) (with, without int) {
		for _, instruction := range copies.FindAllString(ptx, -1) {
			with += strings.Count(instruction, "cache_hint")
			without += 1 - strings.Count(instruction, "cache_hint")
		}
		return with, without
	}
	with, without := hinted(r.hopperPTX("gemm", "block=m:16,n:64,k:64 cluster=m:1", map[string]int{"M": 1, "N": 4096, "K": 4096}))
	assert.Positive(t, with)
	assert.Equal(t, with, without, "each copy of the weights has one, and none of the rows")
	with, without = hinted(r.hopperPTX("attention", "", map[string]int{"SQ": 4096, "SK": 4096, "HQ": 32, "HK": 8, "B": 1}))
	assert.Zero(t, with, "several heads read each key")
	assert.Positive(t, without)
}

func TestTheNextLaunchIsAdmittedAfterTheLastCopyOfWeights(t *testing.T) {
	ptx := compiler(t).hopperPTX("gemm", "block=m:16,n:64,k:64 cluster=m:1", map[string]int{"M": 1, "N": 4096, "K": 4096})
	assert.Equal(t, 1, strings.Count(ptx, "launch_dependents"))
	assert.Greater(t, strings.Index(ptx, "launch_dependents"), strings.LastIndex(ptx, "complete_tx::bytes"))
}
