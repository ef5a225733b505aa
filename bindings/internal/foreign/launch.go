package foreign

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"tilec"
	"tilec/internal/host/launch"
)

// Launch is a call of which all is known but the addresses and numbers.
type Launch struct {
	mu         sync.Mutex
	call       Call       // with the last launch's words
	args       tilec.Args // the same, ready to launch
	shapeWords int

	loan     launch.Loan
	withLoan context.Context // made once, so that a launch allocates nothing
}

// Prepare checks the arguments' forms.
func (c Call) Prepare() (*Launch, error) {
	args, err := c.forms()
	if err != nil {
		return nil, err
	}
	if _, err := c.Kernel.Arguments(c.Device.Device, args); err != nil {
		return nil, err
	}
	c.Args = slices.Clone(c.Args)
	l := &Launch{call: c, args: args}
	for i, arg := range c.Args {
		if arg.Kind == Tensor {
			c.Args[i].Word = placeholder
			l.shapeWords += len(arg.Shape) + len(arg.Strides)
		}
	}
	l.withLoan = launch.WithLoan(context.Background(), &l.loan)
	return l, nil
}

// Count is the number of arguments.
func (l *Launch) Count() int { return len(l.call.Args) }

// ShapeWords is the number of extents and strides that the tensors were prepared with.
func (l *Launch) ShapeWords() int { return l.shapeWords }

// Enqueue launches with a word for each argument.
func (l *Launch) Enqueue(stream uintptr, words []uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.enqueue(context.Background(), stream, words, nil)
}

// EnqueueIn is Enqueue with the caller's workspace. If that is too small, or the variant is
// not loaded, it launches nothing and returns launch.ErrNotReady.
func (l *Launch) EnqueueIn(stream uintptr, words []uint64, workspace, bytes uint64) error {
	_, err := l.EnqueueShapes(stream, words, nil, workspace, bytes)
	return err
}

// EnqueueShapes is EnqueueIn with each tensor's extents and then its strides, or with nil the last ones.
// If the workspace is too small, it also returns the bytes that are needed.
func (l *Launch) EnqueueShapes(stream uintptr, words, shapes []uint64, workspace, bytes uint64) (needed int64, err error) {
	if err := checkWorkspace(workspace, bytes); err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loan = launch.Loan{Address: int64(workspace), Bytes: int64(bytes)}
	err = l.enqueue(l.withLoan, stream, words, shapes)
	return l.loan.Lacking, err
}

func checkWorkspace(address, bytes uint64) error {
	if bytes > 0 && (address == 0 || address%launch.Alignment != 0) {
		return fmt.Errorf("a workspace must be aligned to %d bytes, and not NULL", launch.Alignment)
	}
	return nil
}

// StartCompile loads the variant that these words need. The job's result is the size of a
// workspace with which EnqueueIn takes them.
func (l *Launch) StartCompile(words []uint64) (*Job, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.update(words, nil); err != nil {
		return nil, err
	}
	kernel, device, args := l.call.Kernel, l.call.Device.Device, maps.Clone(l.args)
	if err := needOutputs(kernel, args); err != nil {
		return nil, err
	}
	return startJob(func(ctx context.Context) func() (int64, error) {
		call, err := kernel.Bind(ctx, device, args)
		if err != nil {
			return failed(err)
		}
		bytes, err := int64(call.Plan().Workspace), call.Close()
		return func() (int64, error) { return bytes, err }
	}), nil
}

func (l *Launch) enqueue(ctx context.Context, stream uintptr, words, shapes []uint64) error {
	on, err := l.call.Device.stream(stream)
	if err != nil {
		return err
	}
	if err := l.update(words, shapes); err != nil {
		return err
	}
	return l.call.Kernel.Launch(ctx, on, l.args)
}

// update spends time only on the arguments that have changed.
func (l *Launch) update(words, shapes []uint64) error {
	for i, word := range words {
		arg := l.call.Args[i]
		changed := arg.Word != word
		arg.Word = word
		if shapes != nil && arg.Kind == Tensor {
			for _, numbers := range []*[]int{&arg.Shape, &arg.Strides} {
				given := shapes[:len(*numbers)]
				shapes = shapes[len(given):]
				if !slices.EqualFunc(*numbers, given, func(old int, word uint64) bool { return old == int(word) }) {
					*numbers, changed = asInts(given), true
				}
			}
		}
		if !changed {
			continue
		}
		value, err := arg.value(l.call.Device)
		if err != nil {
			return err
		}
		l.call.Args[i], l.args[arg.Name] = arg, value
	}
	return nil
}

func asInts(words []uint64) []int {
	numbers := make([]int, len(words))
	for i, word := range words {
		numbers[i] = int(word)
	}
	return numbers
}
