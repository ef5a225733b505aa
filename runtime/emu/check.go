package emu

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"tilec/runtime"
	"tilec/runtime/emu/internal/machine"
)

type (
	// Finding is something that hardware would get wrong, at least sometimes: its Kind,
	// the Kernel, the Address, Instruction and Source line, and a Detail.
	Finding = machine.Finding
	// BankCount has the Phases and Conflicts of the LDS Instruction at an Address of a Kernel.
	BankCount = machine.BankCount
	// Tensor is a Name, an Address, ElementBits, Shape, Strides and whether it is Writable.
	Tensor = machine.Tensor
)

// CheckError is the failure of a checked launch.
type CheckError struct {
	Findings []Finding // one for each instruction and kind, in order of address
}

func (e *CheckError) Error() string {
	const most = 8
	var lines []string
	for _, finding := range e.Findings[:min(most, len(e.Findings))] {
		lines = append(lines, finding.String())
	}
	if more := len(e.Findings) - most; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more findings", more))
	}
	return strings.Join(lines, "\n")
}

type tensorsKey struct{}

// WithTensors tells checked launches under a context which bytes are theirs. In an
// allocation that holds any of the tensors, no other byte may be written or affect a
// result. Without it, each allocation counts as one writable tensor.
func WithTensors(ctx context.Context, tensors []Tensor) context.Context {
	return context.WithValue(ctx, tensorsKey{}, tensors)
}

// BankCounts returns the cost of each LDS instruction, summed over an emulator's checked
// launches so far. It is empty for any other device.
func BankCounts(on runtime.Device) []BankCount {
	d, ok := on.(*device)
	if !ok {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.banks)
}

func (d *device) addBanks(counts []BankCount) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.bankIndex == nil {
		d.bankIndex = map[BankCount]int{}
	}
	for _, count := range counts {
		key := BankCount{Kernel: count.Kernel, Place: count.Place}
		i, ok := d.bankIndex[key]
		if !ok {
			i, d.bankIndex[key] = len(d.banks), len(d.banks)
			d.banks = append(d.banks, key)
		}
		d.banks[i].Phases += count.Phases
		d.banks[i].Conflicts += count.Conflicts
	}
}
