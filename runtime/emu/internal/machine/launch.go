package machine

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tilec/runtime/emu/internal/memory"
)

// Launch is one run of a kernel.
type Launch struct {
	Grid    [3]int
	Params  []byte
	Memory  memory.Map
	Seed    uint64
	Budget  int64
	Check   bool
	Tensors []Tensor
}

type launch struct {
	Launch
	kernel            *Kernel
	arguments, packet *memory.Block
	ledger            *ledger // nil unless checking
}

// atomics orders the atomic instructions of all launches.
var atomics sync.Mutex

// Run executes the grid across the host's cores. The report is empty unless it is checked.
func (k *Kernel) Run(ctx context.Context, options Launch) (Report, error) {
	l := &launch{Launch: options, kernel: k}
	if err := l.layOutArguments(); err != nil {
		return Report{}, fmt.Errorf("%s: %w", k.name, err)
	}
	if l.Check {
		l.ledger = newLedger(l)
	}
	count := l.Grid[0] * l.Grid[1] * l.Grid[2]
	order := shuffled(count, l.Seed)
	var started atomic.Int64
	workers, ctx := errgroup.WithContext(ctx)
	for range min(count, runtime.GOMAXPROCS(0)) {
		workers.Go(func() error {
			g := l.takeGroup()
			defer l.returnGroup(g)
			for i := int(started.Add(1)) - 1; i < count; i = int(started.Add(1)) - 1 {
				if err := g.run(ctx, order(i)); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := workers.Wait()
	if l.Check {
		return l.ledger.report(), err
	}
	return Report{}, err
}

func (l *launch) takeGroup() *group {
	g, ok := l.kernel.idle.Get().(*group)
	if !ok {
		g = newGroup(l.kernel)
	}
	g.launch = l
	if l.Check && g.audit == nil {
		g.audit = newAudit(g)
	}
	return g
}

func (l *launch) returnGroup(g *group) {
	if g.audit != nil {
		g.audit.handInBanks()
	}
	g.launch, g.recent = nil, nil
	l.kernel.idle.Put(g)
}

// shuffled returns a permutation of the numbers below count that takes no memory: rounds
// of a bijection on the next power of two, repeated until they land in range.
func shuffled(count int, seed uint64) func(int) int {
	if seed == 0 {
		return func(i int) int { return i }
	}
	width := 1
	for 1<<width < count {
		width++
	}
	random := rand.New(rand.NewPCG(seed, 0))
	keys := [...]uint64{random.Uint64(), random.Uint64(), random.Uint64(), random.Uint64()}
	return func(i int) int {
		for x := uint64(i); ; {
			for _, key := range keys {
				x = (x*(key|1) + key>>32) & ones(width)
				x ^= x >> ((width + 1) / 2)
			}
			if x < uint64(count) {
				return int(x)
			}
		}
	}
}

// layOutArguments builds the argument block and the dispatch packet.
func (l *launch) layOutArguments() error {
	const hiddenBytes, mostBytes = 256, 1 << 16
	k, le := l.kernel, binary.LittleEndian
	given, wanted := (len(l.Params)+7)&^7, int(k.ArgumentBytes)
	if wanted > given && wanted != given+hiddenBytes || wanted > mostBytes {
		return fmt.Errorf("it takes %d bytes of arguments, and was given %d", wanted, len(l.Params))
	}
	if preloaded := 4 * int(k.Preload>>7+k.Preload&0x7f); preloaded > max(given, wanted) {
		return fmt.Errorf("it preloads arguments up to byte %d, and was given %d", preloaded, len(l.Params))
	}
	if l.Grid[0] > math.MaxUint32/k.threads {
		return fmt.Errorf("%d workgroups of %d threads are more than a grid's 2^32 threads", l.Grid[0], k.threads)
	}
	// Compilers round the last scalar load up.
	arguments := make([]byte, max(given, wanted)+64)
	memory.Fill(arguments)
	copy(arguments, l.Params)
	packet := make([]byte, 64)
	for axis, threads := range [3]int{k.threads, 1, 1} {
		le.PutUint16(packet[4+2*axis:], uint16(threads))
		le.PutUint32(packet[12+4*axis:], uint32(threads*l.Grid[axis]))
	}
	le.PutUint32(packet[24:], k.ScratchBytes)
	le.PutUint32(packet[28:], uint32(k.ldsBytes))
	if wanted > given {
		hidden := arguments[given:wanted]
		clear(hidden)
		for axis, count := range l.Grid {
			le.PutUint32(hidden[4*axis:], uint32(count))
		}
		copy(hidden[12:18], packet[4:])
	}
	l.arguments, l.packet = memory.Defined(arguments), memory.Defined(packet)
	return nil
}
