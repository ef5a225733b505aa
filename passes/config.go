package passes

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/planned"
	"tilec/ir"
	"tilec/passes/internal/choose"
	"tilec/passes/internal/edit"
	"tilec/passes/internal/plan"
)

// Config is one variant of a kernel, with nothing left to choose.
type Config struct {
	source *ir.Kernel
	plan   *plan.Plan
}

// Plan chooses a variant, or says why the schedule does not fit. It does not change the kernel.
func Plan(k *ir.Kernel, r Request) (config *Config, err error) {
	pass := planName
	defer reportPanic(&pass, k, &err)
	p, err := choose.Variant(k, r, func(p *plan.Plan, step int) (int, error) {
		run, u := &compilation{}, newUnit(p, step)
		defer func() { pass = run.pass }()
		err := run.tilePasses(u)
		return u.SharedBytes, err
	})
	if err != nil {
		return nil, err
	}
	return &Config{source: k, plan: p}, nil
}

// Schedule returns the schedule with the compiler's choices filled in.
func (c *Config) Schedule() ir.Schedule { return c.main().Schedule }

func init() {
	planned.Of = func(config any) planned.Details {
		p := config.(*Config).plan
		details := planned.Details{Menu: p.Menu, Remarks: p.Remarks, Workload: &p.Steps[0].Workload}
		for _, step := range p.Steps {
			details.Blocks = append(details.Blocks, step.Schedule.Block)
		}
		return details
	}
}

func (c *Config) main() *plan.Step { return c.plan.Steps[c.plan.Main] }

// Alternatives lists up to most ways to fill a schedule in, the likelier first.
func Alternatives(k *ir.Kernel, r Request, most int) (list []ir.Schedule, err error) {
	pass := planName
	defer reportPanic(&pass, k, &err)
	return choose.Alternatives(k, r, most), nil
}

// Reasons says, in sentences, why the variant was chosen.
func (c *Config) Reasons() []string { return c.main().Reasons }

// Estimate is the cost model's time for a typical card of the target, in microseconds. It is no measurement.
func (c *Config) Estimate() float64 {
	rates := c.plan.Target.Rates
	cycles := c.plan.Steps[0].Cycles
	for _, first := range c.plan.GridSteps {
		if first > 0 {
			cycles += c.plan.Steps[first].Cycles
		}
	}
	return rates.LaunchMicros + cycles/(1000*rates.GHz)
}

// Guards lists the conditions under which the variant is right.
func (c *Config) Guards() []abi.Guard { return c.plan.Guards }

// Warnings says where the variant misses the fastest instructions.
func (c *Config) Warnings() []*diag.Diagnostic {
	return append(c.source.DroppedProbes(), c.plan.Warnings...)
}

// ShortSums reports whether an instruction accumulates with fewer bits than f32.
func (c *Config) ShortSums() bool {
	return slices.ContainsFunc(c.plan.Steps, func(step *plan.Step) bool {
		return slices.ContainsFunc(edit.Find(step.Kernel.Body, ir.Dot), func(dot *ir.Op) bool { return dot.Product.MMA.ShortSum })
	})
}

// Key is equal for two configurations of one kernel only if they compile to the same variant.
func (c *Config) Key() string {
	var key strings.Builder
	fmt.Fprintln(&key, c.Name(), c.Schedule().Name, c.plan.Target.Name)
	for _, guard := range c.plan.Guards {
		fmt.Fprintln(&key, guard.Holds)
	}
	for i, step := range c.plan.Steps {
		fmt.Fprintln(&key, step.Threads, step.Resident, step.SumsInPlace, step.Schedule.Deal == ir.Dynamic)
		if step.Schedule.Combine == ir.ByLast {
			fmt.Fprintln(&key, step.Workload.Handover)
		}
		if i > 0 && (step.Ways > 1 || step.Schedule.Prefetch > 1) { // the name tells only of the first
			fmt.Fprintln(&key, step.Ways, step.Schedule.Prefetch)
		}
		if len(step.Windows) > 0 {
			fmt.Fprintln(&key, "windows", len(step.Windows))
		}
		if step.TakesTurns {
			fmt.Fprintln(&key, "turns")
		}
		if len(c.plan.GridSteps) > 0 {
			schedule := step.Schedule
			schedule.Spans = nil
			fmt.Fprintln(&key, schedule, storageName(step.Kernel))
		}
		step.Kernel.Body.Walk(func(op *ir.Op) {
			if op.Body != nil || op.Code == ir.Whole {
				fmt.Fprint(&key, op.Axis.Tile, " ")
			}
			if op.Buffer != nil {
				fmt.Fprint(&key, op.Buffer.Name, op.Buffer.Fill, op.Buffer.Slots, op.Buffer.CopyWidth, " ")
			}
			if p := op.Product; p != nil {
				fmt.Fprint(&key, p.MMA.Name, p.M, p.N, p.K, p.InPlace, p.Ahead, p.Part != nil, " ")
			}
		})
	}
	return key.String()
}

// Name spells the configuration out, as in
// gemm_f16_f16_f16_128x128x64_w2x2_16x16x16_intrawave_p2_b1_pad_mnk_r16r16r16.
func (c *Config) Name() string {
	step, s := c.main(), c.Schedule()
	parts := []string{c.source.Name}
	add := func(present bool, format string, args ...any) {
		if present {
			parts = append(parts, fmt.Sprintf(format, args...))
		}
	}
	for _, param := range c.source.Params {
		add(true, "%s", param.Value)
	}
	var axes []string
	for _, axis := range edit.NewOutline(step.Kernel).Axes {
		if !slices.Contains(axes, axis.Name) {
			axes = append(axes, axis.Name)
		}
	}
	add(len(s.Block) > 0, "%s", extents(s.Block, axes))
	add(len(s.Warps) > 0, "w%s", extents(s.Warps, axes))
	add(len(s.MMA) > 0, "%s", extents(s.MMA, []string{"m", "n", "k"}))
	add(true, "%s_p%d_b%d", s.Scheduler, s.Prefetch, s.Buffers)
	padded := slices.DeleteFunc(slices.Clone(axes), func(axis string) bool {
		return s.Block[axis] == 0 || s.Pad != nil && !slices.Contains(s.Pad, axis)
	})
	add(len(padded) > 0, "pad_%s", strings.Join(padded, ""))
	add(s.Tail != "", "tail_%s", s.Tail)
	add(s.HotLoop != ir.Auto, "hot_%t", s.HotLoop == ir.Yes)
	add(s.TransposeC == ir.Yes, "transposed")
	add(step.Split != nil, "split%s", extents(s.Split, axes))
	add(step.Split != nil && s.Combine != ir.ByLaunch, "%s", s.Combine)
	add(step.IsSpecialized() && step.Resident > 1, "resident%d", step.Resident)
	add(step.Cluster != nil, "cluster_%s%s", clusterName(step), extents(s.Cluster, axes))
	add(s.Persistent == ir.Yes, "persistent")
	add(s.Deal == ir.Dynamic, "dynamic")
	add(s.Vector > 0, "v%d", s.Vector)
	add(s.BatchInvariant, "invariant")
	add(s.FastSums, "fast")
	add(s.TF32, "tf32")
	add(len(c.plan.GridSteps) > 0, "grid%dof%d", slices.Index(c.plan.GridSteps, c.plan.Main)+1, len(c.plan.GridSteps))
	add(c.plan.Grouped, "grouped")
	add(true, "%s", storageName(step.Kernel))
	return strings.Join(parts, "_")
}

func clusterName(step *plan.Step) string {
	if step.Cluster == nil {
		return ""
	}
	return step.Cluster.Name
}

func extents(sizes map[string]int, order []string) string {
	var parts []string
	for _, name := range order {
		if size, ok := sizes[name]; ok {
			parts = append(parts, strconv.Itoa(size))
		}
	}
	return strings.Join(parts, "x")
}

// storageName gives each tensor a letter (row-major, column-major, packed, or otherwise
// strided), its widest access in bytes, and w if it needs 64-bit offsets.
func storageName(k *ir.Kernel) string {
	var name strings.Builder
	for _, arg := range k.Args {
		s := arg.Storage
		if s == nil {
			continue
		}
		switch last := len(arg.Shape) - 1; {
		case s.Packed:
			name.WriteString("p")
		case s.Inner == last:
			name.WriteString("r")
		case s.Inner == last-1 && s.Inner >= 0:
			name.WriteString("c")
		default:
			name.WriteString("s")
		}
		name.WriteString(strconv.Itoa(max(1, s.Align*arg.Type.Bits()/8)))
		if s.Wide {
			name.WriteString("w")
		}
	}
	return name.String()
}
