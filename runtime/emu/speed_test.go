package emu

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// gemmLoop is the loop of a wave with 64 x 64 of a tile: it stages 128 bytes of K through
// LDS, and scales each accumulator after every four matrix instructions.
func gemmLoop(instruction string, trips int) string {
	var s strings.Builder
	add := func(format string, args ...any) { fmt.Fprintf(&s, format+";", args...) }
	quad := func(first int) string { return fmt.Sprintf("[%d:%d]", first, first+3) }
	add("s_mov_b32 s12, s4;s_mov_b32 s13, s5;s_mov_b32 s14, 8192;s_mov_b32 s15, 0x20000;s_mov_b32 s10, %d", trips-1)
	add("v_lshlrev_b32 v1, 4, v0;v_and_b32 v2, 1023, v1;v_mov_b32 v3, 1.0;1:")
	for i := range 8 {
		add("buffer_load_dwordx4 v%s, v1, s[12:15], 0 offen offset:%d", quad(8+4*i), 512*i)
	}
	add("s_waitcnt vmcnt(0);s_barrier")
	for i := range 8 {
		add("ds_write_b128 v1, v%s offset:%d", quad(8+4*i), i%2*4096)
	}
	add("s_waitcnt lgkmcnt(0);s_barrier")
	for i := range 16 {
		add("ds_read_b128 a%s, v2 offset:%d", quad(4*i), i%8*1024)
	}
	add("s_waitcnt lgkmcnt(0)")
	for tile := range 16 {
		for k, c := range []string{"0", "v[4:7]", "v[4:7]", "v[4:7]"} {
			a, b := tile/4*8+2*k, 32+tile%4*8+2*k
			add("%s v[4:7], a[%d:%d], a[%d:%d], %s", instruction, a, a+1, b, b+1, c)
		}
		for r := range 4 {
			add("v_fmac_f32 v%d, v3, v%d", 64+4*tile+r, 4+r)
		}
	}
	add("s_sub_u32 s10, s10, 1;s_cbranch_scc0 1b")
	return s.String()
}

// BenchmarkGEMMLoop runs one workgroup, and so uses one core.
func BenchmarkGEMMLoop(b *testing.B) {
	const trips, waves, instructions = 64, 4, 64
	for _, c := range []struct {
		name  string
		depth int
	}{{"f32_16x16x32_fp8_fp8", 32}, {"i32_16x16x32_i8", 32}, {"f32_16x16x16_f16", 16}, {"f32_16x16x16_bf16", 16}} {
		for _, check := range []bool{false, true} {
			b.Run(fmt.Sprintf("%s/check=%v", c.name, check), func(b *testing.B) {
				r := newRig(b, "gfx942", Options{Check: check})
				module := r.assemble(gemmLoop("v_mfma_"+c.name, trips))
				in := r.upload(sequence(8192, func(i int) uint8 { return uint8(0x30 + i*7%23) }))
				for b.Loop() {
					require.NoError(b, r.launch(module, "k0", 1, 64*waves, in, in, in))
				}
				b.ReportMetric(float64(b.N*trips*waves*instructions*2*16*16*c.depth)/float64(b.Elapsed()), "GFLOP/s")
			})
		}
	}
}
