package launch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"slices"

	"tilec/internal/abi"
	"tilec/runtime"
)

// ErrGuard says that a Ready was launched at addresses that its variant does not take.
var ErrGuard = errors.New("a guard of the variant does not hold")

// Executable is a recipe whose code is loaded on a device.
type Executable struct {
	*Recipe
	device    runtime.Device
	functions []runtime.Function
}

// Load finds a recipe's entry points in a module.
func Load(device runtime.Device, module runtime.Module, recipe *Recipe) (*Executable, error) {
	e, mayOverlap := &Executable{Recipe: recipe, device: device}, os.Getenv("TILEC_DEPENDENT_LAUNCH") != "off"
	for _, s := range recipe.Variant.Steps {
		function, err := module.Function(runtime.Entry{
			Symbol: s.Symbol, Threads: s.Threads, SharedBytes: s.SharedBytes, Overlaps: s.Overlaps && mayOverlap, Cluster: s.Cluster,
		})
		if err != nil {
			return nil, err
		}
		e.functions = append(e.functions, function)
	}
	return e, nil
}

// Functions returns the entry point of each step.
func (e *Executable) Functions() []runtime.Function { return e.functions }

// Ready is a launch of which all is known but, perhaps, addresses and scalars.
type Ready struct {
	executable *Executable
	slots      []int64
	borrows    bool    // its scratch memory is the queue's
	workgroups []int64 // by step, in a grouped launch
}

// Single readies an ungrouped launch. With no workspace, it borrows from the queue.
func (e *Executable) Single(values map[string]int64, workspace runtime.Pointer) *Ready {
	slots := e.slots(values, map[string]int64{abi.Workspace: int64(workspace)})
	return &Ready{executable: e, slots: slots, borrows: workspace == 0 && slots[e.workspaceBytes] > 0}
}

// Grouped writes the groups' table to the start of a workspace, and readies their launch.
func (e *Executable) Grouped(groups []map[string]int64, workspace runtime.Pointer) (*Ready, error) {
	shared := map[string]int64{abi.Table: int64(workspace), abi.Groups: int64(len(groups))}
	shared[abi.Workspace] = int64(workspace) + e.tableBytes(len(groups))
	table := make([]byte, len(groups)*e.record.bytes)
	ready := &Ready{executable: e, workgroups: make([]int64, len(e.steps))}
	if len(groups) == 0 {
		return ready, nil
	}
	for i, values := range groups {
		slots := e.slots(values, shared)
		if err := e.record.fill(table[i*e.record.bytes:][:e.record.bytes], slots, encoderOf(e.device)); err != nil {
			return nil, fmt.Errorf("group %d: %w", i, err)
		}
		shared[abi.Workspace] += aligned(slots[e.workspaceBytes])
		for j, s := range e.steps {
			shared[abi.First(j)] += max(slots[s.workgroups], 0)
		}
	}
	// The steps' own parameters come after all groups, so First is the total there.
	shared[abi.Workspace] = int64(workspace) + e.tableBytes(len(groups))
	ready.slots = e.slots(groups[0], shared)
	for j, s := range e.steps {
		if ready.workgroups[j] = shared[abi.First(j)]; e.Variant.Steps[j].Persistent {
			ready.workgroups[j] = ready.slots[s.workgroups]
		}
	}
	return ready, e.device.Write(workspace, table)
}

// Record returns one group's record, for a table that is filled on the device.
func (e *Executable) Record(values map[string]int64) ([]byte, error) {
	record := make([]byte, e.record.bytes)
	return record, e.record.fill(record, e.slots(values), encoderOf(e.device))
}

// OnDevice readies the launch of a table that the host never sees.
func (e *Executable) OnDevice(hints map[string]int64, table runtime.Pointer, groups int) *Ready {
	slots := e.slots(hints, map[string]int64{abi.Table: int64(table), abi.Groups: int64(groups)})
	ready := &Ready{executable: e, slots: slots, workgroups: make([]int64, len(e.steps))}
	for j, s := range e.steps {
		if groups > 0 {
			ready.workgroups[j] = slots[s.workgroups]
		}
	}
	return ready
}

func encoderOf(device runtime.Device) runtime.TensorMapEncoder {
	encoder, _ := device.(runtime.TensorMapEncoder)
	return encoder
}

// Launch enqueues every step. Words, unless nil, replaces each argument's address or value.
// It allocates nothing once the queue has seen a launch as large.
func (r *Ready) Launch(ctx context.Context, q *Queue, words []int64) (err error) {
	e, slots := r.executable, r.slots
	if words != nil || r.borrows {
		slots = append(q.slots[:0], slots...)
		q.slots = slots
		for i, word := range words {
			slots[e.words[i]] = word
		}
		switch {
		case r.borrows && LoanOf(ctx) != nil:
			slots[e.workspace], err = LoanOf(ctx).take(slots[e.workspaceBytes])
			if err != nil {
				return err
			}
		case r.borrows:
			workspace, lendErr := q.lend(slots[e.workspaceBytes])
			if lendErr != nil {
				return lendErr
			}
			defer func() { err = errors.Join(err, q.takeBack(workspace)) }()
			slots[e.workspace] = int64(workspace)
		}
		e.program.Run(slots)
		for _, guard := range e.guards {
			if slots[guard] == 0 {
				return ErrGuard
			}
		}
	}
	return r.enqueue(ctx, q, slots)
}

func (r *Ready) enqueue(ctx context.Context, q *Queue, slots []int64) error {
	e := r.executable
	for i := range e.steps {
		s := &e.steps[i]
		var workgroups int64
		if r.workgroups != nil {
			workgroups = r.workgroups[i]
		} else {
			workgroups = slots[s.workgroups]
		}
		if workgroups <= 0 {
			continue
		}
		if workgroups > math.MaxInt32 {
			return fmt.Errorf("the launch is too large: it has %d workgroups, and the limit is %d", workgroups, math.MaxInt32)
		}
		q.params = slices.Grow(q.params[:0], s.params.bytes)[:s.params.bytes]
		if err := s.params.fill(q.params, slots, q.maps); err != nil {
			return err
		}
		if err := e.functions[i].Launch(ctx, q.Stream, int(workgroups), q.params); err != nil {
			r.clearWorkspace(slots)
			return err
		}
	}
	return nil
}

// clearWorkspace removes the half-counted tallies of a launch that was stopped. Only an emulator goes on after that.
func (r *Ready) clearWorkspace(slots []int64) {
	e := r.executable
	if slots[e.workspaceBytes] > 0 && e.device.Info().Emulated {
		// This fails only if the workspace is gone.
		_ = e.device.Write(runtime.Pointer(slots[e.workspace]), make([]byte, slots[e.workspaceBytes]))
	}
}
