package tilec

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"tilec/internal/host/bind"
)

// Precompile compiles and loads, in parallel, every variant that launches take as one size runs
// through some values. Those launches then neither search nor compile.
//
// The example is what [Kernel.Arguments] takes: tensors or sizes that fix the other sizes, and any
// integer scalars. Its tensors may have any value of the size, and are never touched. They give
// their types, alignments and layouts; tensors that are left out are taken to be dense and aligned.
//
//	err := gemm.Precompile(ctx, device, Args{"a": oneRow, "b": weights}, "M", batchSizes)
func (k *Kernel) Precompile(ctx context.Context, d *Device, example Args, size string, values []int) error {
	if k.options.Grouped {
		return fmt.Errorf("%s is grouped, so its variant depends on all its groups: Bind them", k.name)
	}
	if len(values) == 0 {
		return errors.New("there are no sizes to compile for")
	}
	r, err := k.resolveExample(d, example, size, values[0])
	if err != nil {
		return err
	}
	var loads sync.Map
	// Neighbouring sizes mostly share a variant, so workers that took them in order would all search for the same one.
	err = inParallel(ctx, rand.Perm(len(values)), func(_ context.Context, i int) error {
		resized, err := k.chooseResized(r, size, values[i])
		if err != nil {
			return fmt.Errorf("with %s = %d: %w", size, values[i], err)
		}
		resized.forget()
		if resized.choice != nil {
			loads.LoadOrStore(resized.choice.Key, resized)
		}
		return nil
	})
	if err != nil {
		return err
	}
	var distinct []*resolved
	for _, resized := range loads.Range {
		distinct = append(distinct, resized.(*resolved))
	}
	return inParallel(ctx, distinct, func(ctx context.Context, resized *resolved) error {
		_, err := resized.load(ctx)
		return err
	})
}

// resolveExample binds an example, giving the size a value if none of its tensors does.
func (k *Kernel) resolveExample(d *Device, example Args, size string, value int) (*resolved, error) {
	if err := d.usable(); err != nil {
		return nil, err
	}
	given, err := example.on(d)
	if err != nil {
		return nil, err
	}
	r, err := k.specialise(d, given)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(r.signature.Sizes, size) {
		return nil, fmt.Errorf("%s has no size %q; its sizes are %s", k.name, size, strings.Join(r.signature.Sizes, ", "))
	}
	binding, err := bind.Solve(r.signature, given, k.layouts())
	if _, named := given.Numbers[size]; err != nil && !named && !bind.Mentions(r.signature, given, size) {
		given.Numbers[size] = bind.Number{Int: int64(value)}
		binding, err = bind.Solve(r.signature, given, k.layouts())
	}
	if err != nil {
		return nil, err
	}
	for i, arg := range r.signature.Arguments {
		if arg.IsScalar() && !arg.Type.IsFloat() && !binding.Operands[i].Given {
			return nil, fmt.Errorf("%s needs the argument %s, since an integer can decide the variant", k.name, arg.Name)
		}
	}
	r.groups = []*bind.Binding{binding}
	return r, nil
}

func (k *Kernel) chooseResized(example *resolved, size string, value int) (*resolved, error) {
	binding, err := example.groups[0].Resized(size, int64(value), k.layouts())
	if err != nil {
		return nil, err
	}
	r := *example
	r.groups = []*bind.Binding{binding}
	return &r, k.chooseVariant(&r, r.launch())
}

// inParallel does work for each item on all processors, and stops at the first error.
func inParallel[T any](ctx context.Context, items []T, work func(context.Context, T) error) error {
	group, running := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, item := range items {
		if running.Err() != nil {
			break
		}
		group.Go(func() error { return work(running, item) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
