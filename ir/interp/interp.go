// Package interp runs a kernel as the front end wrote it, and so defines what it means.
// It also judges another device's results. It mainly serves tilec's own packages.
package interp

import (
	"cmp"
	"context"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tilec/ir"
)

// Tensor is an argument in host memory. Its type and shape are the kernel's.
type Tensor struct {
	Data    []byte  // from the first element on; 4-bit elements have the even offset in the low nibble
	Strides []int64 // in elements; nil is packed, with the last dimension contiguous
}

// Launch holds a kernel's arguments by name.
type Launch struct {
	Sizes   map[string]int64
	Scalars map[string]uint64 // the bits of an element of the argument's type
	Tensors map[string]Tensor
}

// Options steer a run. The zero value computes everything, on all cores.
type Options struct {
	Workers int
	// Progress is told, by one goroutine at a time, how many of a grid's tiles are done.
	Progress func(done, total int64)
	// Sample, if between 0 and 1, is about the share of the grid's tiles to compute.
	// The first and the last are always among them, and Seed picks the others. A kernel
	// with atomics is never sampled, since any tile may add to any element. Of several grids, only the last is.
	Sample float64
	Seed   uint64
	// Output takes the kernel's prints. By default it is standard output.
	Output io.Writer
}

// Run computes the kernel's outputs in place, with its prints and asserts.
func Run(ctx context.Context, kernel *ir.Kernel, launch Launch, options Options) error {
	if kernel.Probed != nil {
		// One worker keeps the lines in order, and meets the same failure on every run.
		kernel, options.Workers = kernel.Probed, 1
		options.Output = cmp.Or[io.Writer](options.Output, os.Stdout)
	}
	j, err := newJob(kernel, launch, options)
	if err != nil {
		return err
	}
	return j.run(ctx)
}

// job is what the workers of one run share.
type job struct {
	kernel   *ir.Kernel
	launch   Launch
	options  Options
	plan     *plan
	memory   map[*ir.Arg]*memory
	accuracy *Accuracy // nil unless values carry error bounds
	printed  int       // lines; a kernel that prints has one worker
}

func newJob(kernel *ir.Kernel, launch Launch, options Options) (*job, error) {
	memory, err := bind(kernel, launch)
	if err != nil {
		return nil, err
	}
	if options.Workers <= 0 {
		options.Workers = runtime.GOMAXPROCS(0)
	}
	grids := kernel.Grids()
	j := &job{kernel: kernel, launch: launch, options: options, memory: memory}
	if !(options.Sample > 0 && options.Sample < 1) || hasAtomics(grids[len(grids)-1].Body) {
		j.options.Sample = 1
	}
	j.plan = newPlan(j)
	return j, nil
}

func hasAtomics(body *ir.Block) (found bool) {
	body.Walk(func(op *ir.Op) { found = found || op.Code == ir.Atomic })
	return found
}

func (j *job) run(ctx context.Context) error {
	grids := j.kernel.Grids()
	for i, grid := range grids {
		if err := j.runGrid(ctx, grid, i == len(grids)-1); err != nil {
			return err
		}
	}
	return nil
}

// runGrid has every worker walk the whole grid, whose bounds may depend on data, and
// compute the tiles whose numbers it draws.
func (j *job) runGrid(ctx context.Context, grid *ir.Op, isLast bool) error {
	var tiles int64
	if err := j.newMachine(ctx).walkGrid(grid, func() bool { tiles++; return false }, nil); err != nil {
		return err
	}
	if tiles == 0 && isLast {
		j.options.Sample = 1 // nothing is left out
	}
	chosen := func(tile int64) bool {
		return !isLast || j.options.Sample == 1 || tile == 0 || tile == tiles-1 ||
			rand.New(rand.NewPCG(j.options.Seed, uint64(tile))).Float64() < j.options.Sample
	}
	finished := j.progress(tiles, chosen)
	var drawn atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	for range min(int64(j.options.Workers), tiles) {
		group.Go(func() error {
			tile, mine := int64(-1), int64(-1)
			return j.newMachine(ctx).walkGrid(grid, func() bool {
				if tile++; mine < tile {
					mine = drawn.Add(1) - 1
				}
				return tile == mine && chosen(tile)
			}, finished)
		})
	}
	return group.Wait()
}

// progress returns the function to call after each tile.
func (j *job) progress(tiles int64, chosen func(int64) bool) func() {
	if j.options.Progress == nil {
		return func() {}
	}
	var done, total int64
	for tile := range tiles {
		if chosen(tile) {
			total++
		}
	}
	var mu sync.Mutex
	return func() {
		mu.Lock()
		defer mu.Unlock()
		done++
		j.options.Progress(done, total)
	}
}
