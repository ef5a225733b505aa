// Package passes turns a kernel's tile IR into code for one thread. Plan decides what the
// schedule leaves open; Compile carries the decisions out. It mainly serves tilec's own packages.
package passes

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/ir/simt"
	"tilec/passes/internal/order"
	"tilec/passes/internal/plan"
	"tilec/passes/internal/protocol"
	"tilec/passes/internal/simtcheck"
	"tilec/passes/internal/threads"
	"tilec/passes/internal/tiles"
)

// pipeline is every pass on tiles, in order. After it each tile has a layout, each
// buffer a place, and each conflict in shared memory a barrier.
var pipeline = []struct {
	name string
	run  func(*tiles.Unit) error
}{
	{"tile", tiles.Tile},
	{"stage", tiles.Stage},
	{"specialize", tiles.Specialize},
	{"layouts", tiles.Layouts},
	{"swizzle", tiles.Swizzle},   // needs each access's layout
	{"pipeline", tiles.Pipeline}, // keeps prefetched tiles in variables of that layout
	{"allocate", tiles.Allocate}, // needs the lifetimes that pipelining stretches
	{"barriers", tiles.Barriers}, // compares addresses, since buffers can share them
}

// The names under which the forms before and after the table are dumped.
const (
	planName       = "plan"
	distributeName = "distribute"
	orderName      = "order"
)

// Names lists the passes, in order.
func Names() []string {
	names := []string{planName}
	for _, pass := range pipeline {
		names = append(names, pass.name)
	}
	return append(names, distributeName, orderName)
}

// Program is one compiled variant, ready to be lowered.
type Program struct {
	Variant abi.Variant
	Funcs   []*simt.Func
	kernels []*ir.Kernel
}

// Kernels returns the scheduled kernel of each step.
func (p *Program) Kernels() []*ir.Kernel { return p.kernels }

// TileIR returns the scheduled tile IR of each step.
func (p *Program) TileIR() string {
	var text strings.Builder
	for _, k := range p.kernels {
		text.WriteString(k.String())
	}
	return text.String()
}

// compilation is one run of Compile.
type compilation struct {
	*Config
	Program
	dump      func(pass, text string)
	arguments threads.Arguments
	pass      string
}

// Compile runs the passes. If dump is not nil, it is given the IR after each.
func Compile(c *Config, dump func(pass, text string)) (program *Program, err error) {
	run := &compilation{Config: c, dump: dump}
	defer reportPanic(&run.pass, c.source, &err)
	run.Variant = abi.Variant{Name: c.Name(), Schedule: c.Schedule().Name, Guards: c.Guards(), Workspace: c.plan.Workspace}
	for i := range c.plan.Steps {
		if err := run.step(newUnit(c.plan, i)); err != nil {
			return nil, err
		}
	}
	if c.plan.Grouped {
		run.finishRecord()
	}
	return &run.Program, nil
}

// reportPanic turns a fault of the compiler's own into an error that names the pass.
func reportPanic(pass *string, k *ir.Kernel, err *error) {
	if fault := recover(); fault != nil {
		*err = diag.Errorf(k.Span, "internal error in pass %s on %s: %v", *pass, k.Name, fault).
			Helpf("this is a fault in tilec; another schedule may avoid it")
	}
}

func (c *compilation) done(result fmt.Stringer) {
	if c.dump != nil {
		c.dump(c.pass, result.String())
	}
}

func newUnit(p *plan.Plan, step int) *tiles.Unit {
	return &tiles.Unit{Plan: p, Step: p.Steps[step], Index: step, Code: p.Steps[step].Kernel}
}

func (c *compilation) tilePasses(u *tiles.Unit) error {
	c.pass = planName
	c.done(u.Code)
	for _, pass := range pipeline {
		c.pass = pass.name
		if err := pass.run(u); err != nil {
			return err
		}
		c.done(u.Code)
	}
	return nil
}

func (c *compilation) step(u *tiles.Unit) error {
	if err := c.tilePasses(u); err != nil {
		return err
	}
	c.pass = distributeName
	f, err := threads.Distribute(u, &c.arguments)
	if err != nil {
		return err
	}
	f.Symbol = c.symbol(u.Index)
	c.done(f)
	c.pass = orderName
	order.Func(f, u.Target, u.Step.Schedule.Scheduler)
	c.done(f)
	if fault := simtcheck.Func(f); fault != nil {
		panic(fault)
	}
	if err := protocol.Verify(protocol.Kernel{Func: f, Params: c.arguments.Params[u.Index], Record: *c.arguments.Record()}); err != nil {
		return err
	}

	step := abi.Step{
		Symbol: f.Symbol, Threads: f.Threads, Workgroups: u.Workgroups, Persistent: u.Step.IsPersistent(),
		Overlaps: u.Target.DependentLaunch, Params: c.arguments.Params[u.Index],
	}
	if size := u.Step.WorkgroupsInCluster(); size > 1 {
		step.Cluster = size
	}
	c.Variant.Workspace = plan.LargerWorkspace(c.Variant.Workspace, u.Workspace())
	if u.Target.SharedAtLaunch {
		step.SharedBytes = u.SharedBytes
	}
	c.Variant.Steps, c.Funcs, c.kernels = append(c.Variant.Steps, step), append(c.Funcs, f), append(c.kernels, u.Code)
	return nil
}

// finishRecord fills in the size of a group's record, which every step has now added to.
func (c *compilation) finishRecord() {
	c.Variant.Record = c.arguments.Record()
	for _, step := range c.Variant.Steps {
		for i, field := range step.Params.Fields {
			if field.Value.Equal(formula.Name(threads.RecordBytes)) {
				step.Params.Fields[i].Value = formula.Int(c.Variant.Record.Bytes)
			}
		}
	}
}

var notInSymbols = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// symbol is plain ASCII whatever the kernel is called, and differs between variants.
func (c *Config) symbol(step int) string {
	name := notInSymbols.ReplaceAllString(c.source.Name, "_")
	digest := sha256.Sum256([]byte(c.Key()))
	return fmt.Sprintf("tilec_%.64s_%x_%d", name, digest[:4], step)
}
