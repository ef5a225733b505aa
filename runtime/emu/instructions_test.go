package emu

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// snippet leaves a word in each lane's v3, which starts as 777. It has the bytes 0, 1,
// 2 and so on up to 255, four times, in s[4:5].
type snippet struct {
	code string
	want func(lane int) int
}

func always(word int) func(int) int { return func(int) int { return word } }

func when[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func float(x float64) int { return int(math.Float32bits(float32(x))) }

// wordAt is the input's word at a byte offset.
func wordAt(at int) int { return at&255 | (at+1)&255<<8 | (at+2)&255<<16 | (at+3)&255<<24 }

func verifySnippets(t *testing.T, target string, snippets []snippet) {
	r := newRig(t, target, Options{Check: true})
	module := r.assemble(sequence(len(snippets), func(i int) string {
		return "v_mov_b32 v3, 777;" + snippets[i].code + ";" + r.waitForAll() + storeV3
	})...)
	for i, s := range snippets {
		in, out := r.upload(sequence(1024, func(i int) uint8 { return uint8(i) })), r.alloc(4*r.lanes())
		if assert.NoError(t, r.launch(module, fmt.Sprint("k", i), 1, r.lanes(), in, out, out), s.code) {
			assert.Equal(t, sequence(r.lanes(), func(lane int) uint32 { return uint32(s.want(lane)) }), download[uint32](r, out, r.lanes()), s.code)
		}
	}
}

func TestMovesBetweenLanes(t *testing.T) {
	verifySnippets(t, "gfx942", []snippet{
		{"v_mov_b32_dpp v3, v0 quad_perm:[1,0,3,3]", func(l int) int { return l/4*4 + []int{1, 0, 3, 3}[l%4] }},
		{"v_mov_b32_dpp v3, v0 row_shr:3", func(l int) int { return when(l%16 >= 3, l-3, 777) }},
		{"v_add_u32_dpp v3, v0, v1 row_shl:2 bound_ctrl:1", func(l int) int { return 4*l + when(l%16 < 14, l+2, 0) }},
		{"v_mov_b32_dpp v3, v0 row_ror:4 row_mask:0x5 bank_mask:0x3", func(l int) int { return when(l%32 < 8, l/16*16+(l+12)%16, 777) }},
		{"v_mov_b32_dpp v3, v0 row_bcast:15 row_mask:0xa", func(l int) int { return when(l/16%2 == 1, l/16*16-1, 777) }},
		{"v_mov_b32_dpp v3, v0 row_bcast:31 row_mask:0xc", func(l int) int { return when(l >= 32, 31, 777) }},
		{"v_mov_b32_dpp v3, v0 wave_shr:1", func(l int) int { return when(l > 0, l-1, 777) }},
		{"v_mov_b32_dpp v3, v0 row_half_mirror", func(l int) int { return l/8*8 + 7 - l%8 }},
		{"v_mov_b32_dpp v3, v0 row_newbcast:5", func(l int) int { return l/16*16 + 5 }},
		{"ds_swizzle_b32 v3, v0 offset:swizzle(SWAP,16)", func(l int) int { return l ^ 16 }},
		{"ds_swizzle_b32 v3, v0 offset:swizzle(BROADCAST,8,3)", func(l int) int { return l/8*8 + 3 }},
		{"ds_swizzle_b32 v3, v0 offset:swizzle(QUAD_PERM,2,2,0,1)", func(l int) int { return l/4*4 + []int{2, 2, 0, 1}[l%4] }},
		{"ds_bpermute_b32 v3, v1, v0 offset:12", func(l int) int { return (l + 3) % 64 }},
		{"ds_permute_b32 v3, v1, v0 offset:12", func(l int) int { return (l + 61) % 64 }},
		{"v_readlane_b32 s10, v1, 40;s_nop 1;v_writelane_b32 v3, s10, 2", func(l int) int { return when(l == 2, 160, 777) }},
		{"v_mbcnt_lo_u32_b32 v3, -1, 0;v_mbcnt_hi_u32_b32 v3, -1, v3", func(l int) int { return l }},
	})
	verifySnippets(t, "gfx1100", []snippet{
		{"v_mov_b32_dpp v3, v0 dpp8:[7,6,5,4,3,2,1,1]", func(l int) int { return l/8*8 + max(1, 7-l%8) }},
		{"v_mov_b32_dpp v3, v0 row_xmask:5", func(l int) int { return l ^ 5 }},
		{"s_mov_b32 s10, 0x76543210;v_permlanex16_b32 v3, v0, s10, 0xfedcba98", func(l int) int { return l ^ 16 }},
		{"v_mov_b32 v2, v0;v_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2;v_add_nc_u32 v3, v3, v3", func(l int) int { return 2 * l }},
	})
}

func TestModifiers(t *testing.T) {
	const v2 = "v_mov_b32 v2, 0x80f17f02;"
	verifySnippets(t, "gfx942", []snippet{
		{v2 + "v_mov_b32_sdwa v3, sext(v2) dst_sel:DWORD dst_unused:UNUSED_PAD src0_sel:BYTE_2", always(0xfffffff1)},
		{v2 + "v_mov_b32_sdwa v3, v2 dst_sel:BYTE_2 dst_unused:UNUSED_PRESERVE src0_sel:BYTE_1", always(0x7f0000 + 777)},
		{v2 + "v_mov_b32_sdwa v3, v2 dst_sel:BYTE_1 dst_unused:UNUSED_SEXT src0_sel:BYTE_3", always(0xffff8000)},
		{v2 + "v_mad_u16 v3, v2, 1, 0 op_sel:[1,0,0,1]", always(0x80f10000 + 777)},
		{v2 + "v_add_u32 v3, v2, v2 clamp", always(0xffffffff)},
		{"v_cvt_f32_u32 v2, v0;v_mul_f32 v3, -|v2|, -0.5 mul:4", func(l int) int { return float(2 * float64(l)) }},
		{"v_cvt_f32_u32 v2, v0;v_sub_f32 v3, v2, 0.5 clamp", func(l int) int { return float(min(max(float64(l)-0.5, 0), 1)) }},
		{v2 + "v_mov_b32 v4, 0x0d0c0b06;v_perm_b32 v3, v2, 0, v4", always(0xff00fff1)},
		{"v_mov_b32 v2, 0x3f803000;v_cvt_pkrtz_f16_f32 v3, v2, -4.0", always(0xc4003c01)},
		{"v_mov_b32 v2, 0x40003c00;v_dot2_f32_f16 v3, v2, v2, 1.0;s_nop 2", always(float(6))},
		{"v_pk_mov_b32 v[2:3], v[0:1], v[0:1] op_sel:[1,0]", func(l int) int { return l }},
		{"v_accvgpr_write_b32 a9, v1;v_accvgpr_mov_b32 a2, a9;v_accvgpr_read_b32 v3, a2", func(l int) int { return 4 * l }},
		{"v_exp_f32 v2, 4.0;v_rsq_f32 v2, v2;v_log_f32 v3, v2", always(float(-2))},
		{"v_mov_b32 v2, 0xc3020000;v_exp_f32 v3, v2", always(0)},
		{"v_mov_b32 v2, 0x4f800000;v_cvt_i32_f32 v3, v2", always(0x7fffffff)},
		{"s_getpc_b64 s[10:11];s_add_u32 s10, s10, 16;s_addc_u32 s11, s11, 0;s_setpc_b64 s[10:11];v_mov_b32 v3, 0", always(777)},
	})
}

func TestMemoryInstructions(t *testing.T) {
	const (
		buffer = "s_mov_b32 s12, s4;s_mov_b32 s13, s5;s_mov_b32 s14, 102;s_mov_b32 s15, 0x20000;"
		done   = ";s_waitcnt vmcnt(0) lgkmcnt(0);"
		back   = done + "global_load_dword v3, v1, s[4:5]"
	)
	verifySnippets(t, "gfx942", []snippet{
		{buffer + "buffer_load_dwordx4 v[2:5], v1, s[12:15], 0 offen offset:8", func(l int) int { return when(l < 22, wordAt(4*l+12), 0) }},
		{buffer + "buffer_load_ushort v3, v1, s[12:15], 0 offen", func(l int) int { return when(l < 26, wordAt(4*l)&0xffff, 0) }},
		{buffer + "s_mov_b32 s14, 1024;buffer_load_sbyte v3, v0, s[12:15], 60 offen offset:40", func(l int) int { return int(int8(l + 100)) }},
		{buffer + "v_add_u32 v2, -8, v1;buffer_load_dword v3, v2, s[12:15], 0 offen offset:4", func(l int) int { return when(l > 0 && l < 26, wordAt(4*l-4), 0) }},
		{buffer + "s_mov_b32 s15, 0;buffer_load_dword v3, v1, s[12:15], 0 offen", always(0)},
		{buffer + "buffer_store_dword v3, v1, s[12:15], 0 offen" + back, func(l int) int { return when(l < 25, 777, wordAt(4*l)) }},
		{buffer + "v_lshlrev_b32 v2, 16, v3;buffer_store_short_d16_hi v2, v1, s[12:15], 0 offen" + back, func(l int) int { return when(l < 26, wordAt(4*l)&^0xffff|777, wordAt(4*l)) }},
		{buffer + "buffer_atomic_add v3, v1, s[12:15], 0 offen" + back, func(l int) int { return wordAt(4*l) + when(l < 25, 777, 0) }},
		{buffer + "s_mov_b32 m0, 64;buffer_load_dword v1, s[12:15], 0 offen lds" + done + "ds_read_b32 v3, v1 offset:64", func(l int) int { return when(l < 25, wordAt(4*l), 0) }},
		{"v_mov_b32 v2, 0;global_atomic_add v3, v2, v0, s[4:5] sc0", func(l int) int { return wordAt(0) + l*(l-1)/2 }},
		{"v_mov_b32 v2, 0;v_mov_b32 v4, v0;v_mov_b32 v5, 0x03020100;global_atomic_cmpswap v3, v2, v[4:5], s[4:5] sc0", func(l int) int { return when(l == 0, wordAt(0), 0) }},
		{"v_mov_b32 v2, 0x3f804000;global_store_dword v1, v2, s[4:5];global_atomic_pk_add_bf16 v1, v2, s[4:5]" + back, always(0x40004080)},
		{"ds_write2st64_b32 v1, v0, v1 offset0:1 offset1:3;ds_read2_b32 v[2:3], v1 offset0:64 offset1:192" + done + "v_add_u32 v3, v2, v3", func(l int) int { return 5 * l }},
		{"v_lshlrev_b32 v2, 1, v1;ds_write_b64 v2, v[0:1];ds_read_u16_d16_hi v3, v2 offset:4", func(l int) int { return 4 * l << 16 }},
		{"v_mov_b32 v2, 0;ds_write_b32 v2, v2;ds_max_rtn_i32 v3, v2, v0", func(l int) int { return max(0, l-1) }},
		{"s_mov_b64 s[10:11], src_shared_base;v_mov_b32 v4, v1;v_mov_b32 v5, s11;flat_store_dword v[4:5], v0" + done + "ds_read_b32 v3, v1", func(l int) int { return l }},
	})
}

func TestEightBitFloatConversions(t *testing.T) {
	nan := math.NaN()
	for _, c := range []struct {
		target, name   string
		mantissa, bias int
		special        map[int]float64
		overflow       uint8
	}{
		{"gfx942", "fp8", 3, 8, map[int]float64{0x80: nan}, 0x80},
		{"gfx942", "bf8", 2, 16, map[int]float64{0x80: nan}, 0x80},
		{"gfx950", "fp8", 3, 7, map[int]float64{0x7f: nan, 0xff: nan}, 0x7f},
		{"gfx1201", "fp8", 3, 7, map[int]float64{0x7f: nan, 0xff: nan}, 0x7f},
		{"gfx1201", "bf8", 2, 15, map[int]float64{0x7c: math.Inf(1), 0x7d: nan, 0x7e: nan, 0x7f: nan, 0xfc: math.Inf(-1), 0xfd: nan, 0xfe: nan, 0xff: nan}, 0x7c},
	} {
		t.Run(c.target+c.name, func(t *testing.T) {
			r := newRig(t, c.target, Options{})
			start := "global_load_dword v2, v1, s[4:5];" + r.waitForAll() + ";"
			module := r.assemble(start+"v_cvt_f32_"+c.name+" v3, v2"+storeV3, start+"v_mov_b32 v3, 0;v_cvt_pk_"+c.name+"_f32 v3, 0, v2 op_sel:[0,0,1]"+storeV3)
			out := r.alloc(4096)
			require.NoError(t, r.launch(module, "k0", 1, 256, r.upload(sequence(256, func(i int) uint32 { return uint32(i) })), out, out))
			for bits, got := range download[float32](r, out, 256) {
				want, ok := c.special[bits]
				if !ok {
					want = byteFloat(uint8(bits), c.mantissa, c.bias)
				}
				assert.Equal(t, fmt.Sprint(want), fmt.Sprint(float64(got)), "%#x", bits)
			}

			inputs, want := []float32{1e9}, []uint32{uint32(c.overflow) << 24}
			for bits := uint8(0); bits < 0x7b; bits++ {
				middle := float32(byteFloat(bits, c.mantissa, c.bias)+byteFloat(bits+1, c.mantissa, c.bias)) / 2
				inputs = append(inputs, math.Nextafter32(middle, 0), middle, -math.Nextafter32(middle, 1e9))
				want = append(want, uint32(bits)<<24, uint32(bits+bits&1)<<24, uint32(0x81+bits)<<24)
			}
			require.NoError(t, r.launch(module, "k1", 1, len(inputs), r.upload(inputs), out, out))
			assert.Equal(t, want, download[uint32](r, out, len(want)))
		})
	}
}
