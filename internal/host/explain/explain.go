// Package explain is the command tilec explain: it says how one variant of a kernel runs,
// as text or as a page with pictures.
package explain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"tilec/internal/abi"
	"tilec/internal/host/assembler"
	"tilec/internal/host/bind"
	"tilec/internal/host/jit"
	"tilec/internal/prediction"
	"tilec/ir/target"
	"tilec/lower"
	"tilec/lower/toolchain"
	"tilec/passes"
)

// Request names a variant.
type Request struct {
	Filename string
	Source   []byte
	Target   string
	Sizes    map[string]int

	// These are as in tilec.Options.
	Kernel, Schedule string
	Set, Layouts     map[string]string
	Grouped          bool
	ReadFile         func(path string) ([]byte, error)

	// Launch, unless nil, stands in for Sizes.
	Launch *Launch
}

func (r Request) options() jit.Options {
	layouts := map[string]passes.Layout{}
	for name, layout := range r.Layouts {
		layouts[name] = passes.Layout(layout)
	}
	return jit.Options{Kernel: r.Kernel, Schedule: r.Schedule, Set: r.Set, Layouts: layouts, Grouped: r.Grouped}
}

// Report is all that is said of a variant.
type Report struct {
	Kernel, Target, Variant string
	Params, Sizes           string
	Assumed                 string // the sizes that were not given
	Origin, Schedule        string
	Reasons, Warnings       []string
	Remarks                 []string // the fast paths that were declined
	Estimate                string
	Steps                   []*step
	NoAssembly              string // why there is none
	NoForecast              string // why the timing model failed

	Source []string
	Passes []dump
}

// step is one launch of the variant.
type step struct {
	Resources             [][2]string
	Products, Conversions []string
	Buffers               []buffer
	Tiles                 []tile
	Timelines             []timeline
	Assembly              []line
	Loop                  *hotLoop
	Forecast              *forecast
}

type dump struct{ Pass, Text string }

// New compiles the variant that the launch, or dense tensors of the given sizes, would take.
// Without LLVM, the report lacks what only the assembly shows.
func New(ctx context.Context, request Request) (*Report, error) {
	t, err := target.Lookup(request.Target)
	if err != nil {
		return nil, err
	}
	source, err := jit.Parse(request.Filename, request.Source, request.ReadFile, request.options())
	if err != nil {
		return nil, err
	}
	r := &Report{Kernel: source.Kernel.Name, Target: t.Name}
	r.Source = strings.Split(strings.TrimRight(source.Files[0].Text, "\n"), "\n")
	choose := r.chooseForSizes
	if request.Launch != nil {
		choose = r.chooseForLaunch
	}
	chosen, err := choose(source, t, request)
	if err != nil {
		return nil, err
	}
	instance, choice, config, sizes := chosen.instance, chosen.choice, chosen.choice.Config(), chosen.sizes
	for _, warning := range instance.Warnings {
		r.Warnings = append(r.Warnings, warning.Error())
	}
	r.describeChoice(source, choice, config)
	program, err := passes.Compile(config, r.addDump)
	if err != nil {
		return nil, err
	}
	assembly, err := r.assemble(ctx, t, program)
	if err != nil {
		return nil, err
	}
	usages, unknown := usagesOf(ctx, t, assembly, program.Variant.Steps)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	for _, warning := range choice.Spills(program.Variant, usages) {
		r.Warnings = append(r.Warnings, warning.Error())
	}
	sizes[abi.Units] = int64(t.Rates.Units)
	for i, k := range program.Kernels() {
		launch := program.Variant.Steps[i]
		s := &step{
			Products: productsOf(k), Conversions: conversionsOf(k), Timelines: timelines(k),
			Buffers: buffersOf(k, t.Banks.Count), Tiles: tilesOf(k, t.WaveSize),
			Assembly: function(assembly, launch.Symbol, filepath.Base(request.Filename)),
		}
		markHotLoop(s.Assembly)
		s.Loop, s.Resources = hotLoopOf(s.Assembly), resources(t, launch, sizes, assembly)
		if t.Vendor == target.NVIDIA && assembly != "" {
			s.Resources = append(s.Resources, assembled(usages[launch.Symbol], unknown)...)
		}
		r.Steps = append(r.Steps, s)
	}
	if slices.Contains(prediction.Targets, t.Name) && assembly != "" && slices.ContainsFunc(r.Steps, (*step).multiplies) {
		if err := r.addForecasts(ctx, t, instance, choice, chosen.given, request); err != nil {
			r.NoForecast = err.Error()
		}
	}
	return r, ctx.Err()
}

func (s *step) multiplies() bool {
	return slices.ContainsFunc(s.Assembly, func(l line) bool { return l.Class == classes[0] })
}

func (r *Report) addForecasts(ctx context.Context, t *target.Target, instance *jit.Instance, choice *jit.Choice, given bind.Given, request Request) error {
	layouts, err := instance.AskedLayouts()
	if err != nil {
		return err
	}
	binding, err := bind.Solve(instance.Signature, given, jit.BindLayouts(layouts))
	if err != nil {
		return err
	}
	launches, err := predict(ctx, t, choice, binding, request.Grouped)
	if err != nil {
		return err
	}
	if len(launches) < len(r.Steps) {
		return errors.New("a launch has no workgroups at these sizes")
	}
	for i, s := range r.Steps {
		s.Forecast = forecastOf(launches[i], filepath.Base(request.Filename), r.Source)
		if s.Forecast == nil && s.multiplies() {
			return errors.New("on made-up tensors, the sampled workgroups multiply nothing; give larger sizes, or indices to tilec tune --target with --value")
		}
	}
	return nil
}

// completeSizes assumes the sizes that are not given, and says which those are.
func (r *Report) completeSizes(instance *jit.Instance, given map[string]int) (map[string]int64, error) {
	known := map[string]int64{}
	for name, size := range given {
		known[name] = int64(size)
	}
	sizes, err := instance.AssumeSizes(known)
	if err != nil {
		return nil, err
	}
	r.describeSizes(instance, given, sizes)
	return sizes, nil
}

func (r *Report) describeSizes(instance *jit.Instance, given map[string]int, sizes map[string]int64) {
	names := instance.ShapeNames()
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	var all, missing, params []string
	for _, name := range names {
		if _, ok := given[name]; !ok {
			missing = append(missing, name)
		}
		all = append(all, fmt.Sprintf("%s = %d", name, sizes[name]))
	}
	for _, param := range instance.Kernel.Params {
		params = append(params, param.Name+" = "+param.Value)
	}
	r.Sizes, r.Assumed, r.Params = strings.Join(all, ", "), strings.Join(missing, ", "), strings.Join(params, ", ")
}

func (r *Report) describeChoice(source *jit.Source, choice *jit.Choice, config *passes.Config) {
	r.Variant, r.Schedule = choice.Name, strings.TrimSpace(source.Kernel.FormatSchedule(config.Schedule(), []string{r.Target}, nil))
	switch {
	case choice.Tuned:
		r.Origin = "tilec tune found it for sizes like these."
	case choice.Schedule != "":
		r.Origin = "It is declared as " + choice.Schedule + ". The compiler chose the keys that the source and --set leave out."
	default:
		r.Origin = "No declared schedule takes this launch, so the compiler chose all that --set leaves open."
	}
	r.Reasons, r.Estimate = config.Reasons(), fmt.Sprintf("%.1f µs on a typical card", config.Estimate())
	for _, warning := range config.Warnings() {
		r.Warnings = append(r.Warnings, warning.Error())
	}
	for _, remark := range choice.Remarks() {
		r.Remarks = append(r.Remarks, remark.Error())
	}
}

// addDump joins the steps' texts for each pass.
func (r *Report) addDump(pass, text string) {
	for i := range r.Passes {
		if r.Passes[i].Pass == pass {
			r.Passes[i].Text += "\n" + text
			return
		}
	}
	r.Passes = append(r.Passes, dump{pass, text})
}

func (r *Report) assemble(ctx context.Context, t *target.Target, program *passes.Program) (string, error) {
	module, err := lower.Module(t, program.Funcs)
	if err != nil {
		return "", err
	}
	llvm, err := toolchain.Find(ctx, t)
	if err != nil {
		r.NoAssembly = err.Error()
		return "", ctx.Err()
	}
	assembly, err := llvm.Assembly(ctx, module)
	return string(assembly), err
}

// usagesOf says what became of each step's registers. AMD's assembly tells; PTX must be assembled.
func usagesOf(ctx context.Context, t *target.Target, assembly string, steps []abi.Step) (assembler.Usages, error) {
	if t.Vendor == target.NVIDIA && assembly != "" {
		return assembler.Ask(ctx, t, []byte(assembly), steps)
	}
	usages := assembler.Usages{}
	for _, step := range steps {
		bytes, _ := figure(assembly, step.Symbol, "ScratchSize")
		usages[step.Symbol] = assembler.Usage{ScratchBytes: bytes}
	}
	return usages, nil
}

const spillsFormat = "%d bytes of scratch memory for each thread"

// assembled gives the rows that only NVIDIA's assembler knows.
func assembled(usage assembler.Usage, unknown error) [][2]string {
	if unknown != nil {
		return [][2]string{{"registers", "unknown, and so are spills: " + unknown.Error()}}
	}
	return [][2]string{
		{"registers", fmt.Sprint(usage.Registers, " for each thread at launch")},
		{"spills", fmt.Sprintf(spillsFormat, usage.ScratchBytes)},
	}
}

func resources(t *target.Target, launch abi.Step, sizes map[string]int64, assembly string) (rows [][2]string) {
	add := func(name, format string, args ...any) {
		rows = append(rows, [2]string{name, fmt.Sprintf(format, args...)})
	}
	reported := func(name string) int {
		n, _ := figure(assembly, launch.Symbol, name)
		return n
	}
	add("workgroup", "%d threads, as %s", launch.Threads, plural(launch.Threads/t.WaveSize, "wave"))
	if workgroups, known := launch.Workgroups.Eval(sizes); known {
		add("grid", "%s, on the %d compute units of a typical card", plural(int(workgroups), "workgroup"), t.Rates.Units)
	}
	if t.SharedAtLaunch || assembly != "" {
		add("LDS", "%d of %d bytes", launch.SharedBytes+reported("LDSByteSize"), t.SharedBytes)
	}
	if vector, ok := figure(assembly, launch.Symbol, "NumVgprs"); ok {
		add("registers", "%d vector, %d accumulator, %d scalar", vector, reported("NumAgprs"), reported("(?:Total)?NumSgprs"))
		add("spills", spillsFormat, reported("ScratchSize"))
		add("occupancy", "up to %s on each SIMD", plural(reported("Occupancy"), "wave"))
	}
	return rows
}

func plural(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprint(count, " ", noun)
}
