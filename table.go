package tilec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tilec/internal/abi"
	"tilec/internal/host/bind"
	"tilec/internal/host/jit"
	"tilec/internal/host/launch"
	"tilec/passes"
)

// tableAlignment is that of a table's first record.
const tableAlignment = 128

// Table is a grouped kernel compiled for records that are written on the device, so that
// the host never sees the groups. Nothing checks those records at a launch: whoever writes
// them must meet the Conditions, and keep outputs from overlapping.
type Table struct {
	kernel     *Kernel
	resolved   *resolved
	executable *launch.Executable
	hints      map[string]int64
}

// Field is one part of a record.
type Field struct {
	Offset, Bytes int
	// Value is a formula for a little-endian integer, over the kernel's sizes and scalars
	// and names such as a.addr and a.stride0 (in elements).
	Value string
}

// Table compiles a grouped kernel for a table that is filled on the device. Types come from
// Options.Set and layouts from Options.Layouts, and tensors are taken to be aligned. Hints
// are typical sizes: they choose the schedule, and any size still works. A schedule that
// makes promises is refused.
func (k *Kernel) Table(ctx context.Context, d *Device, hints map[string]int) (*Table, error) {
	if !k.options.Grouped {
		return nil, fmt.Errorf("%s is not grouped, so it takes no table", k.name)
	}
	r, err := k.resolve(d, nil)
	if err != nil {
		return nil, err
	}
	if d.host != nil {
		return nil, errors.New("interp compiles nothing, so it has no records to read; use the emulator")
	}
	t := &Table{kernel: k, resolved: r, hints: map[string]int64{abi.Units: int64(d.info.Units)}}
	for name, size := range hints {
		if !slices.Contains(r.signature.Sizes, name) || size < 0 {
			return nil, fmt.Errorf("%s = %d is no hint for %s, whose sizes are %v", name, size, k.name, r.signature.Sizes)
		}
		t.hints[name] = int64(size)
	}
	known := jit.Launch{Groups: []map[string]int64{t.hints}, Layouts: k.options.Layouts, DeviceTable: true}
	if err := k.chooseVariant(r, known); err != nil {
		return nil, err
	}
	if t.executable, err = r.load(ctx); err != nil {
		return nil, err
	}
	return t, t.needsNoHost()
}

func (t *Table) needsNoHost() error {
	variant := t.executable.Variant
	if variant.Workspace != nil && !variant.Workspace.Is(0) ||
		slices.ContainsFunc(variant.Steps, func(s abi.Step) bool { return !s.Persistent }) ||
		slices.ContainsFunc(variant.Record.Fields, func(f abi.Field) bool { return f.Map != nil }) {
		return fmt.Errorf("variant %s needs the host to see each group, so its table cannot be filled on the device", variant.Name)
	}
	return nil
}

// Plan says which variant the table runs.
func (t *Table) Plan() Plan { return t.resolved.plan(t.executable.Recipe) }

// Record gives the size of one group's record, and its fields. Records follow one another.
func (t *Table) Record() (bytes int, fields []Field) {
	record := t.executable.Variant.Record
	for _, field := range record.Fields {
		fields = append(fields, Field{Offset: field.Offset, Bytes: field.Bytes, Value: field.Value.String()})
	}
	return record.Bytes, fields
}

// Conditions lists what every group must meet, as formulas like those of the fields.
func (t *Table) Conditions() (conditions []string) {
	for _, require := range t.resolved.signature.Requires {
		conditions = append(conditions, require.Holds.String())
	}
	for _, guard := range t.executable.Variant.Guards {
		conditions = append(conditions, guard.Holds.String())
	}
	return conditions
}

// Encode checks one group on the host and returns its record, for device code to start from.
func (t *Table) Encode(args Args) ([]byte, error) {
	r := *t.resolved
	given, err := args.on(r.device)
	if err != nil {
		return nil, err
	}
	binding, err := bind.Solve(r.signature, given, t.kernel.layouts())
	if err != nil {
		return nil, err
	}
	for _, name := range binding.Packed() {
		if t.kernel.options.Layouts[name] != passes.Packed {
			return nil, fmt.Errorf("%s is packed, and the table was not compiled for that", name)
		}
	}
	r.groups = []*bind.Binding{binding}
	if err := cmp.Or(binding.Need(true), bind.CheckOverlap(r.groups), jit.CheckGuards(t.executable.Variant.Guards, r.values())); err != nil {
		return nil, err
	}
	return t.executable.Record(r.values()[0])
}

// Launch enqueues the first groups records of a dense tensor that is aligned to 128 bytes.
func (t *Table) Launch(ctx context.Context, on *Stream, records *Tensor, groups int) error {
	d := t.resolved.device
	if err := cmp.Or(on.usableOn(d), records.usableAs("records", d)); err != nil {
		return err
	}
	if !records.view.IsDense() || records.address%tableAlignment != 0 {
		return fmt.Errorf("a table must be dense and aligned to %d bytes", tableAlignment)
	}
	if bytes := t.executable.Variant.Record.Bytes; groups < 0 || groups > records.view.Bytes()/max(bytes, 1) {
		return fmt.Errorf("%s does not hold %d records of %d bytes", records, groups, bytes)
	}
	ready := t.executable.OnDevice(t.hints, records.pointer(0), groups)
	return on.enqueue(ctx, work{ready: ready}, nil, []*memory{records.memory})
}
