package emu

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/runtime"
	"tilec/runtime/emu/internal/machine"
)

// broken is a kernel that is right as it stands, and wrong once a part of it is replaced.
// It has 1024 bytes of input in s[4:5], and 1024 undefined ones each in s[6:7] and s[8:9].
type broken struct {
	name, body, part, replacement string
	kind                          machine.Kind
	blamed                        string // how the instruction of the finding starts
	threads, workgroups           int
}

const (
	loadInput  = "global_load_dword v2, v1, s[4:5];s_waitcnt vmcnt(0);"
	storeV3    = ";global_store_dword v1, v3, s[6:7]"
	ldsDone    = "s_waitcnt lgkmcnt(0);"
	readAcross = "v_xor_b32 v4, 256, v1;ds_read_b32 v3, v4;" + ldsDone
	inputRange = "s_mov_b32 s12, s4;s_mov_b32 s13, s5;s_mov_b32 s14, 128;s_mov_b32 s15, 0x20000;s_mov_b32 s16, 64;v_add_u32 v4, 64, v1;"
)

var brokenKernels = []broken{
	{"a count one too high", "global_load_dword v2, v1, s[4:5];global_load_dword v4, v1, s[4:5];s_waitcnt vmcnt(1);v_mov_b32 v3, v2" + storeV3,
		"vmcnt(1)", "vmcnt(2)", machine.MissingWait, "v_mov_b32", 64, 1},
	{"a full count of loads", "global_load_dword v2, v1, s[4:5];.rept 63;global_load_dword v4, v1, s[4:5];.endr;s_waitcnt lgkmcnt(0);v_mov_b32 v3, v2",
		".rept 63", ".rept 62", machine.MissingWait, "v_mov_b32", 64, 1},
	{"a full count of LDS reads", "ds_read_b32 v2, v1;.rept 15;ds_read_b32 v4, v1;.endr;s_waitcnt vmcnt(0);v_mov_b32 v3, v2",
		".rept 15", ".rept 14", machine.MissingWait, "v_mov_b32", 64, 1},
	{"the wrong counter", "ds_write_b32 v1, v0;ds_read_b32 v3, v1;s_waitcnt lgkmcnt(0)" + storeV3,
		"lgkmcnt(0)", "vmcnt(0)", machine.MissingWait, "global_store", 64, 1},
	{"scalar loads in any order", "s_load_dword s10, s[4:5], 0;s_load_dword s11, s[4:5], 4;s_waitcnt lgkmcnt(0);v_mov_b32 v3, s10",
		"lgkmcnt(0)", "lgkmcnt(1)", machine.MissingWait, "v_mov_b32", 64, 1},
	{"a dead load that lands late", loadInput + "v_mov_b32 v2, 0",
		"s_waitcnt vmcnt(0)", "s_nop 0", machine.MissingWait, "v_mov_b32", 64, 1},
	{"no barrier before a read", "ds_write_b32 v1, v0;" + ldsDone + "s_barrier;" + readAcross,
		"s_barrier", "s_nop 0", machine.LDSRace, "ds_", 128, 1},
	{"no wait before a barrier", "ds_write_b32 v1, v0;s_waitcnt vmcnt(0) lgkmcnt(0);s_barrier;" + readAcross,
		" lgkmcnt(0);s_barrier", ";s_barrier", machine.LDSRace, "ds_read", 128, 1},
	{"no barrier on the back edge", "s_mov_b32 s10, 3;1: v_add_u32 v0, 1, v0;ds_write_b32 v1, v0;" + ldsDone + "s_barrier;" + readAcross +
		"s_barrier;s_sub_u32 s10, s10, 1;s_cbranch_scc0 1b", "s_barrier;s_sub", "s_sub", machine.LDSRace, "ds_", 128, 1},
	{"two waves writing one byte", "v_and_b32 v4, 255, v1;v_lshrrev_b32 v5, 6, v0;v_add_u32 v4, v5, v4;ds_write_b8 v4, v0",
		"v_add_u32 v4, v5, v4", "s_nop 0", machine.LDSRace, "ds_write_b8", 128, 1},
	{"a wide write over another wave's narrow read", "v_lshlrev_b32 v4, 4, v0;v_xor_b32 v5, 1024, v4;ds_read_u16 v3, v5 offset:12;ds_write_b96 v4, v[4:6]",
		"b96 v4, v[4:6]", "b128 v4, v[4:7]", machine.LDSRace, "ds_", 128, 1},
	{"a wide read of another wave's narrow write", "v_lshlrev_b32 v4, 4, v0;v_xor_b32 v5, 1024, v4;ds_write_b8 v5, v0 offset:8;ds_read_b64 v[6:7], v4",
		"offset:8", "offset:7", machine.LDSRace, "ds_", 128, 1},
	{"two waves writing different values", "v_and_b32 v4, 255, v1;ds_write_b32 v4, v4",
		"v4, v4", "v4, v0", machine.LDSRace, "ds_write", 128, 1},
	{"a load into LDS without its wait", "s_mov_b32 m0, 0;s_nop 0;global_load_lds_dword v1, s[4:5];s_waitcnt vmcnt(0);ds_read_b32 v3, v1;" + ldsDone + storeV3,
		"vmcnt(0)", "lgkmcnt(0)", machine.LDSRace, "ds_read", 64, 1},
	{"a wave that leaves early", "v_readfirstlane_b32 s10, v0;s_cmp_eq_u32 s10, 999;s_cbranch_scc1 1f;s_barrier;1:",
		"999", "64", machine.DivergentBarrier, "s_barrier", 128, 1},
	{"a barrier in some lanes", "v_cmpx_gt_u32 vcc, 64, v0;s_barrier", "64", "9", machine.DivergentBarrier, "s_barrier", 64, 1},
	{"undefined memory copied", "global_load_dword v2, v1, s[4:5];s_waitcnt vmcnt(0);v_add_u32 v3, 1, v2" + storeV3,
		"s[4:5]", "s[8:9]", machine.UnwrittenRead, "global_load", 64, 1},
	{"undefined LDS in a lane that is stored", "v_cmp_gt_u32 vcc, 10, v0;s_and_saveexec_b64 s[10:11], vcc;ds_write_b32 v1, v0;s_mov_b64 exec, s[10:11];" +
		"ds_read_b32 v2, v1;" + ldsDone + "v_mul_f32 v2, 2.0, v2;v_cmp_lt_u32 vcc, 9, v0;v_cndmask_b32 v3, v2, 0, vcc" + storeV3,
		"vcc, 9", "vcc, 10", machine.UnwrittenRead, "ds_read", 64, 1},
	{"undefined bytes through LDS", "global_store_short v1, v0, s[8:9];global_load_dword v2, v1, s[8:9];s_waitcnt vmcnt(0);ds_write_b32 v1, v2;" +
		"ds_read_b32 v3, v1;" + ldsDone + "v_and_b32 v3, 0xffff, v3" + storeV3, "0xffff", "0x1ffff", machine.UnwrittenRead, "global_load", 64, 1},
	{"a branch on undefined memory", "s_load_dword s10, s[4:5], 0;" + ldsDone + "s_cmp_lt_i32 s10, 0;s_cbranch_scc1 1f;s_nop 0;1:",
		"s[4:5]", "s[8:9]", machine.UnwrittenRead, "s_load", 64, 1},
	{"an atomic onto undefined memory", "global_atomic_add v1, v0, s[4:5]", "s[4:5]", "s[8:9]", machine.UnwrittenRead, "global_atomic", 64, 2},
	{"an or onto undefined memory", "v_mov_b32 v2, 0xf0ffffff;global_atomic_and v1, v2, s[8:9];v_mov_b32 v3, 0x05000000;global_atomic_or v1, v3, s[8:9]",
		"0x05000000", "0x05000100", machine.UnwrittenRead, "global_atomic_or", 64, 1},
	{"workgroups that overlap by a word", "s_mul_i32 s10, s2, 256;v_add_u32 v1, s10, v1;global_store_dword v1, v0, s[6:7]",
		"256", "252", machine.StoreConflict, "global_store", 64, 3},
	{"workgroups that take turns by the byte", "v_add_u32 v1, s2, v1;global_store_byte v1, v0, s[6:7] offset:29",
		"global_store_byte", "global_store_short", machine.StoreConflict, "global_store", 64, 4},
	{"a load masked by its scalar offset", inputRange + "buffer_load_dword v3, v4, s[12:15], 0 offen;s_waitcnt vmcnt(0)" + storeV3,
		"v4, s[12:15], 0", "v1, s[12:15], s16", machine.DisputedRule, "buffer_load", 64, 1},
	{"a store masked by its scalar offset", inputRange + "buffer_store_dword v0, v4, s[12:15], 0 offen",
		"v4, s[12:15], 0", "v1, s[12:15], s16", machine.DisputedRule, "buffer_store", 64, 1},
	{"a wide store whose data is overwritten", inputRange + "s_mov_b32 s16, 0;buffer_store_dwordx4 v[0:3], v4, s[12:15], s16 offen;s_nop 0;v_mov_b32 v1, 0",
		"s_nop 0;", "", machine.Hazard, "v_mov_b32", 1, 1},
}

func (r *rig) verifyBroken(kernels []broken) {
	var bodies []string
	for _, k := range kernels {
		require.Contains(r, k.body, k.part, k.name)
		bodies = append(bodies, k.body, strings.Replace(k.body, k.part, k.replacement, 1))
	}
	module := r.assemble(bodies...)
	for i, k := range kernels {
		run := func(kernel int) error {
			return r.launch(module, fmt.Sprint("k", kernel), k.workgroups, k.threads, r.upload(sequence(256, func(i int) uint32 { return uint32(i) })), r.alloc(1024), r.alloc(1024))
		}
		assert.NoError(r, run(2*i), "%s, before it is broken", k.name)
		err := run(2*i + 1)
		r.expectFinding(err, k.kind, k.blamed, k.name)
		assert.Regexp(r, `^k\d+: `+string(k.kind)+`: "[^"]+" at 0x\w+ \(.+:\d+\): `, err, "%s names its source line", k.name)
	}
}

func (r *rig) expectFinding(err error, kind machine.Kind, blamed, name string) {
	r.Helper()
	failure, ok := errors.AsType[*CheckError](err)
	if !assert.True(r, ok, "%s: %v", name, err) {
		return
	}
	for _, finding := range failure.Findings {
		assert.Equal(r, kind, finding.Kind, "%s: %v", name, finding)
		assert.True(r, strings.HasPrefix(finding.Instruction, blamed), "%s: %v", name, finding)
	}
}

func TestChecksFindBrokenKernels(t *testing.T) {
	newRig(t, "gfx942", Options{Check: true}).verifyBroken(brokenKernels)
}

func TestChecksKnowTheCountersOfLaterCards(t *testing.T) {
	const across = "v_xor_b32 v4, 128, v1;ds_load_b32 v3, v4"
	newRig(t, "gfx1100", Options{Check: true}).verifyBroken([]broken{
		{"stores count apart", "global_load_b32 v3, v1, s[4:5];global_store_b32 v1, v0, s[8:9];s_waitcnt vmcnt(0);v_mov_b32 v2, v3",
			"vmcnt(0)", "vmcnt(1)", machine.MissingWait, "v_mov_b32", 32, 1},
		{"halves of a matrix input that differ", "v_and_b32 v8, 15, v0;v_mov_b32 v9, 0;v_wmma_i32_16x16x16_iu4 v[16:23], v[8:9], v[8:9], v[16:23]",
			"15, v0", "31, v0", machine.DisputedRule, "v_wmma", 32, 1},
	})
	newRig(t, "gfx1201", Options{Check: true}).verifyBroken([]broken{
		{"a joint wait", "global_load_b32 v3, v1, s[4:5];s_wait_loadcnt_dscnt 0x001;v_mov_b32 v2, v3",
			"0x001", "0x100", machine.MissingWait, "v_mov_b32", 32, 1},
		{"a read after the signal", "v_xor_b32 v4, 128, v1;ds_load_b32 v3, v4;s_barrier_signal -1;s_barrier_wait -1;ds_store_b32 v1, v0",
			"ds_load_b32 v3, v4;s_barrier_signal -1", "s_barrier_signal -1;ds_load_b32 v3, v4", machine.LDSRace, "ds_store", 64, 1},
		{"a wait after the signal", "ds_store_b32 v1, v0;s_wait_dscnt 0;s_barrier_signal -1;s_barrier_wait -1;" + across,
			"s_wait_dscnt 0;s_barrier_signal -1", "s_barrier_signal -1;s_wait_dscnt 0", machine.LDSRace, "ds_load", 64, 1},
	})
}

func TestChecksKnowTheScopeOfAtomics(t *testing.T) {
	const buffer = "s_mov_b32 s12, s4;s_mov_b32 s13, s5;s_mov_b32 s14, 1024;s_mov_b32 s15, 0x31004000;"
	newRig(t, "gfx1201", Options{Check: true}).verifyBroken([]broken{
		{"one compute unit", buffer + "buffer_atomic_add_u32 v0, v1, s[12:15], null offen scope:SCOPE_DEV",
			" scope:SCOPE_DEV", "", machine.NarrowAtomic, "buffer_atomic", 32, 2},
		{"one shader engine", "global_atomic_add_u32 v1, v0, s[4:5] scope:SCOPE_SYS", "SYS", "SE", machine.NarrowAtomic, "global_atomic", 32, 2},
		{"workgroups that come to share a word", "s_mul_i32 s10, ttmp9, 256;v_add_nc_u32 v1, s10, v1;global_atomic_add_u32 v1, v0, s[4:5]",
			"256", "252", machine.NarrowAtomic, "global_atomic", 64, 2},
	})
}

func TestChecksKeepToTheTensors(t *testing.T) {
	r := newRig(t, "gfx942", Options{Check: true})
	// Each of 64 lanes has a word of a 4 x 16 block, whose rows are wider than the tensors'.
	const mask = "v_and_b32 v4, 15, v0;v_cmp_gt_u32 vcc, 13, v4;"
	module := r.assemble(
		loadInput+mask+"s_mov_b64 exec, vcc;global_store_dword v1, v2, s[6:7]",
		mask+"global_store_dword v1, v0, s[6:7]",
		loadInput+mask+"v_mov_b32_dpp v3, v2 row_shl:1;s_mov_b64 exec, vcc"+storeV3,
		mask+"s_mov_b64 exec, vcc;global_store_dword v1, v0, s[4:5]",
		mask+"v_cndmask_b32 v2, -1, v0, vcc;global_atomic_and v1, v2, s[6:7]",
		"global_atomic_and v1, v0, s[6:7]",
	)
	run := func(symbol string) error {
		in, out := r.upload(make([]uint32, 64)), r.upload(make([]uint32, 64))
		f, err := module.Function(runtime.Entry{Symbol: symbol, Threads: 64})
		require.NoError(t, err)
		return f.Launch(WithTensors(t.Context(), []Tensor{
			{Name: "x", Address: uint64(in), ElementBits: 4, Shape: []int64{4, 104}, Strides: []int64{128, 1}},
			{Name: "y", Address: uint64(out), ElementBits: 32, Shape: []int64{13, 1, 4}, Strides: []int64{1, 0, 16}, Writable: true},
		}), r.DefaultStream(), 1, encode(in, out, out))
	}
	assert.NoError(t, run("k0"), "padding may be read and then dropped")
	r.expectFinding(run("k1"), machine.OutsideTensor, "global_store", "a store to padding")
	assert.ErrorContains(t, run("k1"), "52 bytes from the start of y")
	r.expectFinding(run("k2"), machine.OutsideTensor, "global_load", "padding that reaches a result")
	r.expectFinding(run("k3"), machine.OutsideTensor, "global_store", "a store to an input")
	assert.NoError(t, run("k4"), "an and with ones leaves padding alone")
	r.expectFinding(run("k5"), machine.OutsideTensor, "global_atomic_and", "an and that clears padding")
}

func TestBankConflictsAreCounted(t *testing.T) {
	for _, c := range []struct {
		target, access    string
		pitch             int
		phases, conflicts int64
	}{
		{"gfx942", "ds_read_b32 v4, v2", 4, 2, 0},
		{"gfx942", "ds_read_b32 v4, v2", 0, 2, 0},
		{"gfx942", "ds_read_b32 v4, v2", 8, 2, 2},
		{"gfx942", "ds_read_b32 v4, v2", 128, 2, 62},
		{"gfx942", "ds_read_b128 v[4:7], v2", 16, 8, 0},
		{"gfx942", "ds_read_b128 v[4:7], v2", 64, 8, 24},
		{"gfx942", "ds_write_b128 v2, v[4:7]", 32, 8, 8},
		{"gfx942", "ds_read2_b64 v[4:7], v2 offset1:1", 16, 8, 8},
		{"gfx950", "ds_read_b128 v[4:7], v2", 16, 4, 0},
		{"gfx950", "ds_read_b64 v[4:5], v2", 16, 2, 2},
	} {
		t.Run(fmt.Sprint(c.target, c.access, c.pitch), func(t *testing.T) {
			r := newRig(t, c.target, Options{Check: true})
			module := r.assemble(fmt.Sprintf("v_mul_u32_u24 v2, %d, v0;%s", c.pitch, c.access))
			require.NoError(t, r.launch(module, "k0", 3, 64, [3]uint64{}))
			counts := BankCounts(r.Device)
			require.Len(t, counts, 1)
			assert.Equal(t, c.access, counts[0].Instruction)
			assert.Equal(t, []int64{3 * c.phases, 3 * c.conflicts}, []int64{counts[0].Phases, counts[0].Conflicts})
		})
	}
}
