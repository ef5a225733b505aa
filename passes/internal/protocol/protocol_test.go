package protocol_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/abi"
	"tilec/ir"
	"tilec/ir/simt"
	"tilec/passes/internal/protocol"
	"tilec/stdlib"
)

// subject is a kernel and its settings.
type subject [2]string

const (
	wgmmaTiles  = " block=m:128,n:128,k:64 warps=m:8,n:1 transpose_c=false split.k=1"
	narrowTiles = "scheduler=specialized cluster=m:1 block=m:128,n:64,k:64 warps=m:8,n:1 transpose_c=false split.k=1"
)

var (
	// ring feeds wgmma from three slots, and stores through TMA.
	ring      = subject{"gemm", "scheduler=specialized buffers=3 persistent=true cluster=m:1" + wgmmaTiles}
	clustered = subject{"gemm", "scheduler=specialized buffers=3 persistent=true cluster=m:2" + wgmmaTiles}
	grouped   = subject{"gemm", ring[1] + " grouped"}
	shared    = subject{"gemm", "block=m:64,n:64,k:64 warps=m:4,n:1 transpose_c=false split.k=3 combine=cluster"}
	// dealt passes its next tile through a ring that the producer reads too.
	dealt = subject{"gemm", ring[1] + " deal=dynamic"}
	// staged feeds wgmma with st.shared.
	staged = subject{"gemm", "scheduler=intrawave buffers=1 prefetch=1" + wgmmaTiles}
	// decode loads its operands from the ring with ld.shared.
	decode = subject{"moe_gemm", "scheduler=specialized block=m:16,n:64,k:64 mma=m:16,n:8,k:16 deal=static #R=256 #G=32 #N=2048 #K=768"}
	// scaled has cp.async bring its scales.
	scaled = subject{"gemm_abquant", "scheduler=specialized"}
	// unpacked gives wgmma its A in registers.
	unpacked  = subject{"gemm_w4", "scheduler=specialized block=m:64,n:64,k:64 warps=m:1,n:4 transpose_c=true"}
	twoShapes = subject{"passes/internal/protocol/testdata/two_shapes.tile", "accumulate=fast scheduler=specialized" + wgmmaTiles}
	// In these two, the producer's threads write what wgmma reads: with st.shared, and with cp.async.
	converted = subject{"passes/internal/protocol/testdata/filled_by_threads.tile:converted", narrowTiles}
	gathered  = subject{"passes/internal/protocol/testdata/filled_by_threads.tile:gathered", narrowTiles}
	// attention has rings for Q, K and V, and runs the product with K an iteration ahead.
	attention = subject{"examples/attention.tile", "scheduler=specialized prefetch=2 block=m:128 deal=static #B=4 #HQ=32 #HK=32 #L=4096"}
)

// In program order, consumers come before the producer, and a hot loop before its tail.
var mutations = []struct {
	name    string
	subject subject
	mutate  func(m mutant)
	want    string
}{
	// mbarriers
	{"no init", ring, func(m mutant) { m.drop(m.last(simt.MbarrierInit)) }, "never initialised"},
	{"no fence after init", ring, func(m mutant) { m.drop(m.first(simt.MbarrierFence)) }, "before its initialisation is fenced"},
	{"no barrier after init", ring, func(m mutant) { m.drop(m.first(simt.Barrier)) }, "before its initialisation is fenced"},
	{"init shown to one workgroup", clustered, func(m mutant) { m.first(simt.ClusterBarrier).Code = simt.Barrier }, "before its initialisation is fenced"},
	{"no wait for the last releases", clustered, func(m mutant) { m.drop(m.last(simt.MbarrierWait)) }, "last release of a slot"},
	{"last wait for the phase before", clustered, func(m mutant) {
		waits := m.all(simt.MbarrierWait)
		waits[len(waits)-1].Args[1] = waits[len(waits)-2].Args[1]
	}, "before its readers have released it"},
	{"no barrier before leaving", clustered, func(m mutant) { m.drop(m.last(simt.ClusterBarrier)) }, "can leave while its cluster"},
	{"store to an mbarrier", ring, func(m mutant) {
		m.first(simt.MatrixStore).Args[0] = with(ir.Add, m.first(simt.MbarrierInit).Args[0], -8)
	}, "overlaps an mbarrier"},
	{"one arrival too few awaited", ring, func(m mutant) { m.all(simt.MbarrierInit)[1].Imm-- }, "more often than its mbarrier counts"},
	{"one arrival too many awaited", ring, func(m mutant) { m.all(simt.MbarrierInit)[1].Imm++ }, "count is not the number of arrivals"},
	{"cp.async's arrivals not counted", scaled, func(m mutant) { m.first(simt.MbarrierInit).Imm = 1 }, "count is too low"},
	{"parity from data", ring, func(m mutant) { m.first(simt.MbarrierWait).Args[1] = onData() }, "are not known"},
	{"slot that never wraps", ring, func(m mutant) {
		slot := m.around(m.first(simt.MbarrierWait), simt.Loop).Carried[0]
		slot.Args[1] = with(ir.Add, slot, 1)
	}, "do not repeat"},

	// Shares in a cluster
	{"no meeting", shared, func(m mutant) { m.drop(m.first(simt.ClusterMeet)) }, "before"},
	{"share stored after the meeting", shared, func(m mutant) {
		m.after(m.first(simt.ClusterMeet), m.around(m.first(simt.ClusterStore), simt.If))
	}, "after the cluster has met"},
	{"meeting on some paths", shared, func(m mutant) { m.when(onData(), m.first(simt.ClusterMeet)) }, "before"},
	{"second meeting", shared, func(m mutant) { m.after(m.first(simt.ClusterMeet), effect(simt.ClusterMeet, 0)) }, "meets twice"},

	// Reading a slot
	{"no wait for the copy", ring, func(m mutant) { m.drop(m.first(simt.MbarrierWait)) }, "used before its copy has landed"},
	{"no wait in the tail", ring, func(m mutant) { m.drop(m.all(simt.MbarrierWait)[1]) }, "used before its copy has landed"},
	{"load before the wait", decode, func(m mutant) { m.before(m.first(simt.MbarrierWait), m.first(simt.SharedLoad)) }, "used before its copy has landed"},
	{"load after the release", decode, func(m mutant) { m.after(m.first(simt.MbarrierArrive), m.first(simt.SharedLoad)) }, "or after its release"},
	{"wait on some paths", ring, func(m mutant) { m.when(onData(), m.first(simt.MbarrierWait)) }, "used before its copy has landed"},
	{"parity that never flips", ring, func(m mutant) { m.first(simt.MbarrierWait).Args[1] = constant(0) }, "parity of the phase before"},
	{"ring restarted for each tile", ring, func(m mutant) {
		m.around(m.first(simt.MbarrierWait), simt.Loop).Carried[0].Args[0] = constant(0)
	}, "parity of the phase before"},
	{"descriptor that ends in the next slot", ring, func(m mutant) {
		b := m.first(simt.Matrix).Args[1]
		b.Args[0] = with(ir.Add, b.Args[0], 128/16)
	}, "used before its copy has landed"},
	{"output buffer on a slot", ring, func(m mutant) { m.first(simt.MatrixStore).Args[0] = constant(0) }, "used before its copy has landed"},

	// Releasing it
	{"no proxy fence", decode, func(m mutant) { m.drop(m.first(simt.ProxyFence)) }, "released to TMA with no proxy fence"},
	{"no proxy fence in the tail", decode, func(m mutant) { m.drop(m.all(simt.ProxyFence)[1]) }, "released to TMA with no proxy fence"},
	{"no proxy fence after unpacking", unpacked, func(m mutant) { m.drop(m.first(simt.ProxyFence)) }, "released to TMA with no proxy fence"},
	{"proxy fence before the loads", decode, func(m mutant) { m.after(m.first(simt.MbarrierWait), m.first(simt.ProxyFence)) }, "released to TMA with no proxy fence"},
	{"proxy fence by one lane", decode, func(m mutant) { m.when(m.first(simt.MbarrierArrive).Args[1], m.first(simt.ProxyFence)) }, "released to TMA with no proxy fence"},
	{"lanes do not meet", decode, func(m mutant) { m.drop(m.first(simt.WaveBarrier)) }, "one lane releases"},
	{"lanes do not meet after loading scales", scaled, func(m mutant) { m.drop(m.first(simt.WaveBarrier)) }, "one lane releases"},
	{"release before wgmma's wait", ring, func(m mutant) { m.before(m.first(simt.MatrixWait), m.first(simt.MbarrierArrive)) }, "while wgmma may still read"},
	{"release during a TMA store", ring, func(m mutant) {
		store := m.first(simt.TMAStore)
		m.before(m.first(simt.MbarrierArrive), effect(simt.TMAStore, 0, store.Args[0], m.slotOfConsumers()))
	}, "while a TMA store may still read"},
	{"no release", ring, func(m mutant) { m.drop(m.first(simt.MbarrierArrive)) }, "without having released it"},
	{"release before the wait", ring, func(m mutant) { m.before(m.first(simt.MbarrierWait), m.first(simt.MbarrierArrive)) }, "has not waited for it"},
	{"release by some warps in the tail", ring, func(m mutant) {
		m.when(with(ir.Lt, m.first(simt.Thread), 128), m.all(simt.MbarrierArrive)[1])
	}, "without having released it"},
	{"release within the workgroup", clustered, func(m mutant) {
		arrive := m.first(simt.MbarrierArrive)
		arrive.Args = arrive.Args[:2]
	}, "released to one workgroup only"},
	{"release to a stranger", clustered, func(m mutant) { m.first(simt.MbarrierArrive).Args[2] = constant(2) }, "outside the cluster"},

	// Filling it
	{"no wait for the readers", ring, func(m mutant) { m.drop(m.all(simt.MbarrierWait)[2]) }, "refilled before its readers"},
	{"wait for the wrong phase", ring, func(m mutant) {
		wait := m.all(simt.MbarrierWait)[2]
		wait.Args[1] = with(ir.Xor, wait.Args[1], 1)
	}, "refilled before its readers"},
	{"too few bytes expected", ring, func(m mutant) { m.first(simt.MbarrierExpect).Imm -= 16 }, "bytes that an mbarrier expects"},
	{"box smaller than expected", ring, func(m mutant) { m.mapOf(m.first(simt.TMALoad)).Box[1] /= 2 }, "another box than its map has"},
	{"copy always to the first slot", ring, func(m mutant) { m.first(simt.TMALoad).Args[1] = constant(0) }, "complete on different mbarriers"},
	{"multicast to part of the cluster", clustered, func(m mutant) {
		for _, op := range m.all(simt.TMALoad) {
			op.Imm &= 1
		}
	}, "leaves out part of the cluster"},
	{"cp.async never tied to the mbarrier", scaled, func(m mutant) { m.drop(m.all(simt.MbarrierArriveOnCopy)...) }, "nothing tells when"},
	{"cp.async after its arrival", scaled, func(m mutant) { m.before(m.first(simt.AsyncCopy), m.first(simt.MbarrierArriveOnCopy)) }, "nothing tells when"},

	// Filling it by threads
	{"no proxy fence after waiting for stores", converted, func(m mutant) { m.drop(m.first(simt.ProxyFence)) }, "no proxy fence after the wait"},
	{"no proxy fence after waiting for cp.async", gathered, func(m mutant) { m.drop(m.first(simt.ProxyFence)) }, "no proxy fence after the wait"},
	{"no proxy fence after the tail's wait", converted, func(m mutant) { m.drop(m.all(simt.ProxyFence)[1]) }, "no proxy fence after the wait"},
	{"proxy fence before the wait", converted, func(m mutant) { m.before(m.first(simt.MbarrierWait), m.first(simt.ProxyFence)) }, "no proxy fence after the wait"},
	{"store before the acquire", converted, func(m mutant) {
		acquire := m.all(simt.MbarrierWait)[2]
		m.before(acquire, m.next(acquire, simt.SharedStore))
	}, "used before its copy has landed"},
	{"stores with no acquire", converted, func(m mutant) { m.drop(m.all(simt.MbarrierWait)[2]) }, "refilled before its readers"},
	{"cp.async before the acquire", gathered, func(m mutant) { m.before(m.all(simt.MbarrierWait)[2], m.first(simt.AsyncCopy)) }, "nothing tells when"},
	{"store after the arrival", converted, func(m mutant) {
		acquire := m.all(simt.MbarrierWait)[2]
		m.after(m.next(acquire, simt.MbarrierArrive), m.next(acquire, simt.SharedStore))
	}, "used before its copy has landed"},
	{"storing lanes do not meet", converted, func(m mutant) { m.drop(m.first(simt.WaveBarrier)) }, "nothing tells when"},
	{"lanes meet before the last store", converted, func(m mutant) {
		m.after(m.next(m.all(simt.MbarrierWait)[2], simt.SharedStore), m.first(simt.WaveBarrier))
	}, "nothing tells when"},
	{"storing warps' arrivals not counted", converted, func(m mutant) { m.first(simt.MbarrierInit).Imm = 1 }, "count is too low"},

	// Several rings, and a product that runs ahead
	{"no wait for Q", attention, func(m mutant) { m.drop(m.first(simt.MbarrierWait)) }, "used before its copy has landed"},
	{"no wait for V", attention, func(m mutant) { m.drop(m.overlapped(simt.MbarrierWait)[1]) }, "used before its copy has landed"},
	{"waits for K and V swapped", attention, func(m mutant) {
		waits := m.overlapped(simt.MbarrierWait)
		waits[0].Args, waits[1].Args = waits[1].Args, waits[0].Args
	}, "used before its copy has landed"},
	{"Q released before the loop", attention, func(m mutant) { m.after(m.first(simt.MbarrierWait), m.last(simt.MbarrierArrive)) }, "or after its release"},
	{"K released under the early product", attention, func(m mutant) {
		m.before(m.overlapped(simt.MatrixWait)[0], m.overlapped(simt.MbarrierArrive)[0])
	}, "while wgmma may still read"},
	{"wait that leaves the early product", attention, func(m mutant) { m.overlapped(simt.MatrixWait)[0].Imm++ }, "read before the wait"},
	{"V released with K", attention, func(m mutant) {
		releases := m.overlapped(simt.MbarrierArrive)
		m.after(releases[0], releases[1])
	}, "while wgmma may still read"},

	// Claims
	{"producer waits for its claim before it makes it", dealt, func(m mutant) {
		m.before(m.around(m.first(simt.FetchAdd), simt.If), m.last(simt.MbarrierWait))
	}, "has yet to fill"},
	{"producer reads a claim without a wait", dealt, func(m mutant) { m.drop(m.last(simt.MbarrierWait)) }, "used before its copy has landed"},
	{"producer keeps a claim's slot", dealt, func(m mutant) { m.drop(m.last(simt.MbarrierArrive)) }, "without having released it"},

	// Turns
	{"turn never given", attention, func(m mutant) { m.drop(m.all(simt.TurnGive)[1]) }, "keeps the turn"},
	{"turn never taken", attention, func(m mutant) { m.drop(m.first(simt.TurnWait)) }, "turn"},

	// st.shared and wgmma
	{"stores not fenced for wgmma", staged, func(m mutant) { m.drop(m.all(simt.ProxyFence)...) }, "no proxy fence after the stores"},
	{"fences after the barriers", staged, func(m mutant) {
		for i, fence := range m.all(simt.ProxyFence) {
			m.after(m.all(simt.Barrier)[i], fence)
		}
	}, "no barrier after their fence"},
	{"no barrier after wgmma", staged, func(m mutant) {
		ops := m.blockOf(m.first(simt.MatrixWait)).Ops
		ops = ops[slices.Index(ops, m.first(simt.MatrixWait)):]
		m.drop(ops[slices.IndexFunc(ops, func(op *simt.Value) bool { return op.Code == simt.Barrier })])
	}, "no barrier after the wait"},
	{"store while wgmma runs", staged, func(m mutant) { m.before(m.first(simt.MatrixWait), m.first(simt.SharedStore)) }, "may still read"},

	// TMA stores
	{"stores not fenced for TMA", ring, func(m mutant) { m.drop(m.first(simt.ProxyFence)) }, "no proxy fence after the stores"},
	{"no barrier before the TMA store", ring, func(m mutant) { m.drop(m.all(simt.GroupBarrier)[1]) }, "no barrier after their fence"},
	{"no barrier after the drain", ring, func(m mutant) { m.drop(m.first(simt.GroupBarrier)) }, "no barrier after the wait"},
	{"no drain before the next tile", ring, func(m mutant) { m.drop(m.first(simt.TMAStoreWait)) }, "may still read"},
	{"drain that leaves one too many", ring, func(m mutant) { m.first(simt.TMAStoreWait).Imm++ }, "may still read"},
	{"drain by a thread that did not store", ring, func(m mutant) {
		m.around(m.around(m.first(simt.TMAStoreWait), simt.If), simt.If).Args[0] = with(ir.Lt, m.first(simt.Thread), 32)
	}, "may still read"},
	{"no commit", ring, func(m mutant) { m.drop(m.all(simt.TMAStoreCommit)...) }, "still read"},
	{"no drain before leaving", ring, func(m mutant) { m.drop(m.last(simt.TMAStoreWait)) }, "can leave while this still reads"},

	// wgmma's registers
	{"no first wgmma.fence", ring, func(m mutant) { m.drop(m.first(simt.MatrixBegin)) }, "before the first wgmma"},
	{"wgmma.fence before the sum is set", ring, func(m mutant) { m.after(m.first(simt.MatrixBegin), m.first(simt.MatrixReady)) }, "no wgmma.fence lies between"},
	{"wgmma.fence before A is set", unpacked, func(m mutant) { m.after(m.first(simt.MatrixBegin), m.first(simt.Matrix).Args[0]) }, "no wgmma.fence lies between"},
	{"sum not tied before the fence", ring, func(m mutant) { m.first(simt.Matrix).Args[2] = m.first(simt.MatrixReady).Args[0] }, "not tied to a place before"},
	{"no wgmma.commit_group", ring, func(m mutant) { m.drop(m.first(simt.MatrixEnd)) }, "nothing waits for this wgmma"},
	{"no wgmma.wait_group", ring, func(m mutant) { m.drop(m.first(simt.MatrixWait)) }, "nothing waits for this wgmma"},
	{"wait that leaves one group", ring, func(m mutant) { m.first(simt.MatrixWait).Imm = 1 }, "nothing waits for this wgmma"},
	{"result read before the wait", ring, func(m mutant) { m.before(m.first(simt.MatrixWait), m.all(simt.MatrixReady)[1]) }, "read before the wait"},
	{"result not tied after the wait", ring, func(m mutant) {
		ready := m.last(simt.MatrixReady)
		*ready = simt.Value{Code: simt.Extract, Type: ready.Type, Args: ready.Args, ID: ready.ID}
	}, "without being tied to a place after"},
	{"running sum kept", ring, func(m mutant) { m.all(simt.MatrixReady)[1].Args[0] = m.first(simt.Matrix) }, "both continued and kept"},
	{"A set while wgmma runs", unpacked, func(m mutant) {
		block := m.blockOf(m.first(simt.MatrixEnd))
		block.Ops = slices.Insert(block.Ops, slices.Index(block.Ops, m.first(simt.MatrixEnd)), m.first(simt.Matrix).Args[0])
	}, "A are written again"},
	{"sum continued in another shape", twoShapes, func(m mutant) {
		ops := m.all(simt.Matrix)
		second := slices.IndexFunc(ops, func(op *simt.Value) bool { return op.MMA.K != ops[0].MMA.K })
		ops[second].Args[2] = ops[second-1]
		m.drop(m.all(simt.MatrixReady)[1:3]...)
	}, "another shape"},
	{"wgmma by three warps", ring, func(m mutant) { m.when(with(ir.Lt, m.first(simt.Thread), 224), m.first(simt.Matrix)) }, "part of a warpgroup"},

	// Global memory
	{"input's map not acquired", grouped, func(m mutant) { m.drop(m.last(simt.MapAcquire)) }, "has not acquired it"},
	{"output's map not acquired", grouped, func(m mutant) { m.drop(m.first(simt.MapAcquire)) }, "has not acquired it"},
	{"map acquired on some paths", grouped, func(m mutant) { m.when(onData(), m.first(simt.MapAcquire)) }, "has not acquired it"},
	{"map acquired by another thread", grouped, func(m mutant) { m.when(with(ir.Lt, m.first(simt.Thread), 32), m.first(simt.MapAcquire)) }, "has not acquired it"},
	{"no wait for the previous launch", ring, func(m mutant) { m.drop(m.first(simt.WaitForPrerequisites)) }, "before the previous launch"},
	{"the producer does not wait for it", ring, func(m mutant) { m.drop(m.all(simt.WaitForPrerequisites)[1]) }, "before the previous launch"},
	{"TMA reads what TMA writes", ring, func(m mutant) {
		m.mapOf(m.first(simt.TMALoad)).Address = m.mapOf(m.first(simt.TMAStore)).Address
	}, "both accessed by TMA and otherwise"},
	{"TMA reads what threads write", decode, func(m mutant) {
		for _, field := range m.Params.Fields {
			if field.Bytes == 8 && field.Value.Name == abi.Address("c") {
				m.mapOf(m.first(simt.TMALoad)).Address = field.Value
			}
		}
	}, "both accessed by TMA and otherwise"},
}

func (m mutant) mapOf(op *simt.Value) *abi.TensorMap {
	fields, address := m.Params.Fields, op.Args[0]
	if address.Code == simt.ShortMap {
		address = address.Args[0]
	}
	return fields[slices.IndexFunc(fields, func(f abi.Field) bool { return int64(f.Offset) == address.Imm })].Map
}

// slotOfConsumers returns the address of the current slot of the buffer at 0, in the hot loop.
func (m mutant) slotOfConsumers() *simt.Value {
	box := m.mapOf(m.first(simt.TMALoad)).Box
	return with(ir.Mul, m.around(m.first(simt.MbarrierWait), simt.Loop).Carried[0], int64(2*box[0]*box[1]))
}

// next returns the first operation of a kind that follows another in its block.
func (m mutant) next(op *simt.Value, code ir.Code) *simt.Value {
	ops := m.blockOf(op).Ops
	ops = ops[slices.Index(ops, op):]
	return ops[slices.IndexFunc(ops, func(later *simt.Value) bool { return later.Code == code })]
}

// overlapped returns the two operations of a kind, for K and then for V, in the loop where one product runs under another.
func (m mutant) overlapped(code ir.Code) []*simt.Value {
	waits := m.all(simt.MatrixWait)
	partial := slices.IndexFunc(waits, func(wait *simt.Value) bool { return wait.Imm == 1 })
	require.GreaterOrEqual(m, partial, 0, "a product runs ahead")
	ops := slices.DeleteFunc(slices.Clone(m.blockOf(waits[partial]).Ops), func(op *simt.Value) bool { return op.Code != code })
	require.Len(m, ops, 2)
	return ops
}

func mutantOf(t *testing.T, s subject) mutant {
	program, err := compile(t, s[0], s[1])
	require.NoError(t, err)
	return mutant{t, firstStep(program)}
}

func TestEachRuleFailsOnABrokenKernel(t *testing.T) {
	t.Parallel()
	for _, c := range mutations {
		t.Run(c.name, func(t *testing.T) {
			m := mutantOf(t, c.subject)
			require.NoError(t, protocol.Verify(m.Kernel))
			c.mutate(m)
			assert.ErrorContains(t, protocol.Verify(m.Kernel), c.want)
		})
	}
}

// Compiling runs the verifier. The planner may refuse a schedule, but not most of them.
func TestShippedKernelsKeepTheProtocol(t *testing.T) {
	t.Parallel()
	const leastBuilt = 10 // most of those with products
	kernels := stdlib.Names()
	examples, err := filepath.Glob("../../../examples/*.tile")
	require.NoError(t, err)
	for _, path := range examples {
		kernels = append(kernels, "examples/"+filepath.Base(path))
	}
	for _, settings := range []string{
		"", "#M=1", "grouped", "grouped persistent=true", "split.k=2", "scheduler=intrawave", "scheduler=interwave buffers=2 prefetch=2",
		"scheduler=specialized persistent=false buffers=2", "scheduler=specialized persistent=true transpose_c=true", "cluster=m:2", "cluster=n:4 persistent=true",
	} {
		built := 0
		for _, kernel := range kernels {
			_, err := compile(t, kernel, settings)
			if err == nil {
				built++
			} else if strings.Contains(err.Error(), "internal error") {
				t.Errorf("%s with %q: %v", kernel, settings, err)
			}
		}
		assert.GreaterOrEqual(t, built, leastBuilt, settings)
	}
}
