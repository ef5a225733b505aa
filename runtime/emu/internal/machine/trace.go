package machine

import (
	"context"
	"fmt"
	"math"
	"slices"

	"tilec/runtime/emu/internal/timing"
)

// Bounds on a trace, in the instructions of all its waves.
const (
	enoughSteps = 1 << 20 // after these, no further round of workgroups is traced
	mostSteps   = 1 << 23 // here the resident workgroups are cut short
)

// Trace runs a sample of the workgroups that the fullest of some compute units would get, and notes what each wave does.
func (k *Kernel) Trace(ctx context.Context, options Launch, units int) (*timing.Trace, error) {
	options.Check = false
	l := &launch{Launch: options, kernel: k}
	if err := l.layOutArguments(); err != nil {
		return nil, fmt.Errorf("%s: %w", k.name, err)
	}
	count := l.Grid[0] * l.Grid[1] * l.Grid[2]
	trace := &timing.Trace{Code: k.timedCode(), Share: (count + units - 1) / units}
	trace.Resident = min(trace.Share, timing.Resident(k.waves(), k.registers(), k.ldsBytes, k.arch.ldsBytes))
	g := newGroup(k)
	g.launch = l
	for steps := 0; len(trace.Groups) < trace.Share; {
		if len(trace.Groups)%trace.Resident == 0 && (steps >= enoughSteps || trace.Cut) {
			break
		}
		var waves []*timing.Wave
		for _, w := range g.waves {
			w.tracer = &tracer{wave: w, most: mostSteps / trace.Resident / len(g.waves), serial: len(trace.Groups)*len(g.waves) + w.id}
			waves = append(waves, &w.tracer.Wave)
		}
		if err := g.run(ctx, sampled(len(trace.Groups), count)); err != nil {
			return nil, err
		}
		for _, w := range g.waves {
			steps += len(w.tracer.Steps)
			trace.Cut = trace.Cut || len(w.tracer.Steps) == w.tracer.most
		}
		trace.Groups = append(trace.Groups, waves)
	}
	return trace, nil
}

// sampled picks workgroups by the golden ratio, so that they fall evenly along each axis of a grid
// in which they differ, as causal attention's do.
func sampled(i, count int) int {
	_, part := math.Modf(float64(i+1) * math.Phi)
	return int(part * float64(count))
}

func (k *Kernel) timedCode() []timing.Instruction {
	numbers := func(registers []register) (list []uint16) {
		for _, r := range registers {
			list = append(list, uint16(r))
		}
		return list
	}
	code := make([]timing.Instruction, len(k.code))
	for i, in := range k.code {
		if in != nil {
			code[i] = timing.Describe(k.arch.Name, in.Line)
			code[i].Reads, code[i].Writes = numbers(in.reads), numbers(in.writes)
			code[i].MostLoads, code[i].MostLDS = in.leaves[vectorLoads], in.leaves[ldsOperations]
		}
	}
	return code
}

// tracer notes what one wave does.
type tracer struct {
	timing.Wave
	wave   *wave
	most   int // steps, at which it ends the wave
	serial int // among the trace's waves
}

func (t *tracer) step(in *instruction) {
	t.Steps = append(t.Steps, timing.Step{Line: int32(in.index)})
	in.run(t.wave)
	if len(t.Steps) == t.most {
		t.wave.state = ended
	}
}

// touch adds an access to the current step.
func (t *tracer) touch(a *access, write bool) {
	step := &t.Steps[len(t.Steps)-1]
	step.Bytes += uint8(a.bytes)
	if a.shared {
		cycles := t.wave.kernel.arch.banks.cycles(a, write)
		step.Size = uint8(min(math.MaxUint8, int64(step.Size)+cycles.phases+cycles.conflicts))
		return
	}
	start := len(t.Lines)
	for lane := range lanesOf(a.lanes) {
		for offset := 0; offset < a.size(lane); offset += 4 {
			address := a.address[lane] + uint64(offset)
			if inScratch(address) { // each wave has its own, in which the lanes' words alternate
				address = uint64(t.serial)<<24 + uint64(int(uint32(address))/4*t.wave.lanes+lane)*4
			}
			if line := address / timing.LineBytes; len(t.Lines) == start || t.Lines[len(t.Lines)-1] != line {
				t.Lines = append(t.Lines, line)
			}
		}
	}
	slices.Sort(t.Lines[start:])
	t.Lines = t.Lines[:start+min(math.MaxUint8, len(slices.Compact(t.Lines[start:])))]
	step.Size = uint8(len(t.Lines) - start)
}

// traceAccess does nothing unless the wave is traced.
func (w *wave) traceAccess(a *access, write bool) {
	if w.tracer != nil {
		w.tracer.touch(a, write)
	}
}
