package emu

import (
	"context"
	"errors"
	goruntime "runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/runtime"
)

func TestOpenRefusesWhatItCannotRun(t *testing.T) {
	_, err := Open("gfx1010", Options{})
	assert.EqualError(t, err, `the emulator has no target "gfx1010"; it runs gfx90a, gfx942, gfx950, gfx1100, gfx1101, gfx1102, gfx1151, gfx1200, gfx1201`)
	_, err = Open("gfx942", Options{})
	assert.ErrorContains(t, err, "disassembler")
}

func TestMemoryIsExactToTheByte(t *testing.T) {
	r, other := newRig(t, "gfx942", Options{Units: 7}), newRig(t, "gfx942", Options{})
	assert.Equal(t, 7, r.Info().Units)
	p := r.alloc(255)
	assert.Zero(t, p%256)
	assert.ErrorContains(t, r.Write(p+250, make([]byte, 6)), "offset 250 in the allocation of 255 bytes")
	assert.ErrorContains(t, r.Read(make([]byte, 1), p-3), "3 bytes before the allocation")
	assert.ErrorContains(t, other.Read(make([]byte, 1), p), "outside every allocation")

	module := r.assemble("global_load_dword v2, v1, s[4:5]", "v_lshlrev_b32 v2, 8, v1;ds_write_b32 v2, v0")
	assert.NoError(t, r.launch(module, "k0", 1, 63, p, p, p))
	assert.Regexp(t, `^k0: "global_load_dword v2, v1, s\[4:5\]" at 0x\w+ \(.*:\d+\): workgroup 0, wave 0: 4 bytes at 0x\w+ are outside every allocation: offset 252 `,
		r.launch(module, "k0", 1, 64, p, p, p).Error())
	assert.ErrorContains(t, r.launch(module, "k1", 1, 64, p, p, p), "offset 8192 are outside the workgroup's 8192 bytes of LDS")

	require.NoError(t, r.Free(p))
	assert.ErrorContains(t, r.Free(p), "no allocation")
	assert.ErrorContains(t, r.launch(module, "k0", 1, 1, p, p, p), "outside every allocation")
	_, err := r.Alloc(1 << 50)
	assert.ErrorContains(t, err, "out of memory")
}

func TestHugeAllocationsWork(t *testing.T) {
	r := newRig(t, "gfx942", Options{Check: true})
	p := r.alloc(64 << 28)
	module := r.assemble("v_mov_b32 v1, 0;v_lshlrev_b64 v[2:3], 28, v[0:1];v_lshl_add_u64 v[2:3], s[4:5], 0, v[2:3];global_store_dword v[2:3], v0, off")
	require.NoError(t, r.launch(module, "k0", 1, 64, p, p, p))
	assert.Equal(t, []uint32{63}, download[uint32](r, p+63<<28, 1))
}

func TestRegistersAndLDSStartAsGarbage(t *testing.T) {
	r := newRig(t, "gfx942", Options{})
	out := r.alloc(12)
	module := r.assemble("ds_read_b32 v3, v1;v_mov_b32 v4, s20;" + ldsDone + "global_store_dwordx3 v1, v[2:4], s[4:5];ds_write_b32 v1, v1;v_mov_b32 v2, 0")
	for range 2 {
		require.NoError(t, r.launch(module, "k0", 1, 1, out, out, out))
		for _, x := range download[float32](r, out, 3) {
			assert.NotEqual(t, x, x, "it is a NaN")
		}
	}
}

func TestLoadingRefusesClearly(t *testing.T) {
	r := newRig(t, "gfx942", Options{})
	module := r.assemble("s_nop 0", "v_cubeid_f32 v2, v0, v0, v0", "v_mfma_f32_16x16x4_f32 v[4:7], v2, v3, 0 blgp:1")
	assert.NoError(t, r.launch(module, "k0", 1, 64, [3]uint64{}), "other kernels do not matter")
	assert.ErrorContains(t, r.launch(module, "k1", 1, 64), "does not know the instruction v_cubeid_f32")
	assert.ErrorContains(t, r.launch(module, "k2", 1, 64), `does not know "blgp"`)
	assert.ErrorContains(t, r.launch(module, "k9", 1, 64), `no kernel "k9"`)
	assert.ErrorContains(t, r.launch(module, "k0", 1, 1024), "4 waves of 256 registers")
	_, err := module.Function(runtime.Entry{Symbol: "k0", Threads: 64, SharedBytes: 60000})
	assert.ErrorContains(t, err, "8192 + 60000 bytes of LDS; gfx942 has 65536")
	_, err = r.Load([]byte("PTX"))
	assert.ErrorContains(t, err, "not a code object")
	_, err = newRig(t, "gfx90a", Options{}).Load(r.object("s_nop 0"))
	assert.EqualError(t, err, "the code object is for gfx942, and this device runs gfx90a")
}

func TestEndlessKernelsAreStopped(t *testing.T) {
	const endless = "1: s_barrier;s_branch 1b"
	r := newRig(t, "gfx942", Options{Budget: 1000})
	assert.ErrorContains(t, r.launch(r.assemble(endless), "k0", 4, 128, [3]uint64{}), "budget of 1000 instructions")

	r = newRig(t, "gfx942", Options{})
	f, err := r.assemble("1: s_branch 1b").Function(runtime.Entry{Symbol: "k0", Threads: 64})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, f.Launch(ctx, r.DefaultStream(), 4, make([]byte, 24)), context.DeadlineExceeded)
}

// takeTicket has each workgroup store how many came before it.
const takeTicket = "v_mov_b32 v2, 1;global_atomic_add v3, v1, v2, s[4:5] sc0;v_lshlrev_b32 v1, 2, s2;s_waitcnt vmcnt(0)" + storeV3

func TestSeedsShuffleWorkgroups(t *testing.T) {
	defer goruntime.GOMAXPROCS(goruntime.GOMAXPROCS(1))
	const count = 37
	tickets := func(seed uint64) []uint32 {
		r := newRig(t, "gfx942", Options{Seed: seed})
		out := r.alloc(4 * count)
		require.NoError(t, r.launch(r.assemble(takeTicket), "k0", count, 1, r.upload(uint32(0)), out, out))
		return download[uint32](r, out, count)
	}
	inOrder, first := sequence(count, func(i int) uint32 { return uint32(i) }), tickets(1)
	assert.Equal(t, inOrder, tickets(0))
	assert.NotEqual(t, inOrder, first)
	assert.Equal(t, inOrder, slices.Sorted(slices.Values(first)))
	assert.Equal(t, first, tickets(1))
	assert.NotEqual(t, first, tickets(2))
}

func TestStreamsRunTogether(t *testing.T) {
	r := newRig(t, "gfx942", Options{Check: true})
	f, err := r.assemble(takeTicket).Function(runtime.Entry{Symbol: "k0", Threads: 1})
	require.NoError(t, err)
	counter := r.upload(uint32(0))
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			stream, errStream := r.NewStream()
			out, errAlloc := r.Alloc(2 << 20)
			start, _ := r.NewEvent()
			end, _ := r.NewEvent()
			assert.NoError(t, errors.Join(errStream, errAlloc, stream.Record(start),
				f.Launch(t.Context(), stream, 50, encode(counter, out, out)), stream.Record(end), r.Free(out), stream.Close()))
			took, err := end.Since(start)
			assert.NoError(t, err)
			assert.GreaterOrEqual(t, took, time.Duration(0))
			assert.ErrorContains(t, stream.Synchronize(), "closed")
		})
	}
	all.Wait()
	assert.Equal(t, []uint32{400}, download[uint32](r, counter, 1))
}
