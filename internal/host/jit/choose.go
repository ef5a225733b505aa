package jit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/dsl"
	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/formula"
	"tilec/ir"
	"tilec/passes"
)

// Launch is what is known of a launch when its schedule is chosen.
type Launch struct {
	Groups      []map[string]int64 // each group's values, under the names of package abi
	Layouts     map[string]passes.Layout
	DeviceTable bool   // the host never sees the groups, and Groups holds only hints
	Device      string // the model whose tuned schedules are taken; "" is any of the target

	hinted bool // Groups holds examples, whose guards are checked at each real launch
	afresh bool // the plan's reasons and estimate must be those of these very sizes
	entry  int  // as in passes.Request
}

// Choose takes the first schedule that matches, fits the types and whose promises the
// launch keeps, or else the compiler's own; in either case as tuning has improved it.
func (in *Instance) Choose(launch Launch) (*Choice, error) {
	usual, err := in.chooseUsual(launch)
	if err != nil {
		return nil, err
	}
	return in.tuned(usual, launch), nil
}

func (in *Instance) chooseUsual(launch Launch) (*Choice, error) {
	for _, declared := range in.schedules {
		if in.source.Options.Schedule != "" {
			if refusal := in.matches(declared, launch); refusal != nil {
				return nil, refusal
			}
		} else if !holdsForAll(declared.When, launch.Groups) {
			continue
		}
		choice, err := in.follow(declared, launch)
		if choice != nil || err != nil {
			return choice, err
		}
	}
	return in.follow(nil, launch)
}

func (in *Instance) matches(declared *dsl.Schedule, launch Launch) error {
	if !declared.AppliesTo(in.target.Name) && !declared.AppliesTo(in.target.Parent) {
		return diag.Errorf(declared.Span, "schedule %s is for %s, not %s", declared.Name, strings.Join(declared.Targets, ", "), in.target.Name)
	}
	if declared.When.Is(0) {
		return diag.Errorf(declared.WhenSpan, "schedule %s is not for these parameters", declared.Name).Notef("%s", describeParams(in.Kernel))
	}
	return CheckGuards([]abi.Guard{whenGuard(declared)}, launch.Groups)
}

// holdsForAll reports whether no group is known to break a condition.
func holdsForAll(condition *formula.Expr, groups []map[string]int64) bool {
	return !condition.Is(0) && !slices.ContainsFunc(groups, func(values map[string]int64) bool {
		holds, known := condition.Eval(values)
		return known && holds == 0
	})
}

func whenGuard(declared *dsl.Schedule) abi.Guard {
	return abi.Guard{Holds: declared.When, Reason: fmt.Sprintf("schedule %s is only for %s", declared.Name, declared.When), Span: declared.WhenSpan}
}

func describeParams(kernel *ir.Kernel) string {
	var words []string
	for _, param := range kernel.Params {
		words = append(words, param.Name+" = "+param.Value)
	}
	return strings.Join(words, ", ")
}

// CheckGuards explains the first guard that a group breaks. A guard that needs a value
// which the group lacks is taken to hold.
func CheckGuards(guards []abi.Guard, groups []map[string]int64) error {
	for i, values := range groups {
		for _, guard := range guards {
			if holds, known := guard.Holds.Eval(values); holds != 0 || !known {
				continue
			}
			var words []string
			for _, name := range guard.Holds.Names() {
				words = append(words, fmt.Sprintf("%s = %d", name, values[name]))
			}
			subject := "this launch"
			if len(groups) > 1 {
				subject = fmt.Sprintf("group %d", i)
			}
			return diag.Errorf(guard.Span, "%s", guard.Reason).Notef("%s has %s, so %s is false", subject, strings.Join(words, ", "), guard.Holds)
		}
	}
	return nil
}

func defaultOf(declared *dsl.Schedule) ir.Schedule {
	if declared == nil {
		return ir.Schedule{}
	}
	return declared.Default()
}

// follow plans a declared schedule, or with nil the compiler's own. It returns neither a
// choice nor an error if the launch should go on to the next schedule.
func (in *Instance) follow(declared *dsl.Schedule, launch Launch) (*Choice, error) {
	choice, err := in.planDeclared(declared, launch)
	if choice == nil {
		return nil, err
	}
	if !launch.hinted && !choice.takes(launch) {
		if declared != nil && !in.source.insists() {
			return nil, nil
		}
		return nil, CheckGuards(choice.config.Guards(), launch.Groups)
	}
	if !choice.warned.Swap(true) {
		in.source.warn(choice.config.Warnings())
	}
	return choice, nil
}

// takes reports whether a launch that a choice was planned for also keeps its promises.
func (c *Choice) takes(launch Launch) bool {
	return !slices.ContainsFunc(c.promises, func(guard abi.Guard) bool { return !holdsForAll(guard.Holds, launch.Groups) })
}

// planDeclared is follow, less the check of promises.
func (in *Instance) planDeclared(declared *dsl.Schedule, launch Launch) (*Choice, error) {
	subject := subjectOf(declared, nil, launch)
	if choice, known := in.recall(subject, launch); known {
		return choice, nil
	}
	base := defaultOf(declared)
	schedule, err := in.source.override(base)
	if err != nil {
		return nil, err
	}
	choice, err := in.plan(schedule, launch, false)
	if err != nil {
		if declared != nil && in.source.Options.Schedule == "" && in.servesOthers(declared, launch) {
			in.rememberRefusal(subject, launch)
			return nil, nil
		}
		return nil, err
	}
	choice.declared, choice.Schedule = declared, base.Name
	in.remember(subject, launch, choice)
	return choice, nil
}

func (in *Instance) plan(schedule ir.Schedule, launch Launch, fallback bool) (*Choice, error) {
	for _, name := range schedule.Preshuffle {
		if launch.Layouts[name] != passes.Packed {
			return nil, diag.Errorf(schedule.Spans["preshuffle"], "this schedule preshuffles %s, which does not come packed", name).
				Helpf("pack it with --layout %s=packed, or from Go with Tensor.Preshuffle", name)
		}
	}
	if key := promise(schedule); key != "" && launch.DeviceTable {
		return nil, diag.Errorf(schedule.Spans[key], "%s is a promise, which cannot be checked for a table that is filled on the device", key)
	}
	in.plans.searches.Add(1)
	config, err := passes.Plan(in.Kernel, in.request(schedule, launch, fallback))
	if err != nil {
		return nil, err
	}
	return in.newChoice(config), nil
}

func (in *Instance) request(schedule ir.Schedule, launch Launch, fallback bool) passes.Request {
	return passes.Request{
		Target: in.target, Schedule: schedule, Launches: launch.Groups, Layouts: launch.Layouts,
		Fallback: fallback, Grouped: in.source.Options.Grouped, DeviceTable: launch.DeviceTable, Entry: launch.entry,
	}
}

// promise returns a key by which a schedule promises something about sizes, or "".
func promise(schedule ir.Schedule) string {
	switch {
	case schedule.Tail != "":
		return "tail"
	case schedule.HotLoop != ir.Auto:
		return "hot_loop"
	case schedule.Pad == nil:
		return ""
	}
	for axis := range schedule.Block {
		if !slices.Contains(schedule.Pad, axis) {
			return "pad"
		}
	}
	return ""
}

// servesOthers tells a schedule that is meant for other types or tensors, which a launch
// passes over, from one that is simply wrong, which is reported.
func (in *Instance) servesOthers(declared *dsl.Schedule, launch Launch) bool {
	schedule := declared.Default()
	if _, err := in.plan(schedule, launch, false); err == nil {
		return false // it is what was set that does not fit
	}
	err := in.fitsIdeal(schedule)
	if err == nil {
		return true
	}
	others := []map[string]string{{}}
	if d, ok := err.(*diag.Diagnostic); ok && d.Span == schedule.Spans["mma"] {
		for _, operands := range []string{"f16", "f8", "i8", "f32"} {
			others = append(others, in.withOperands(operands))
		}
	}
	return slices.ContainsFunc(others, func(params map[string]string) bool {
		other, err := in.source.instantiate(in.target, params)
		if err != nil {
			return false
		}
		at := slices.IndexFunc(other.schedules, func(s *dsl.Schedule) bool { return s.Name == declared.Name })
		return at >= 0 && !other.schedules[at].When.Is(0) && other.fitsIdeal(other.schedules[at].Default()) == nil
	})
}

// fitsIdeal plans a schedule for large, aligned tensors in the layouts that it asks for.
func (in *Instance) fitsIdeal(schedule ir.Schedule) error {
	_, err := in.plan(schedule, Launch{Layouts: withPacked(nil, schedule)}, false)
	return err
}

// AskedLayouts returns the options' layouts, with the packing that a named or set preshuffle needs.
func (in *Instance) AskedLayouts() (map[string]passes.Layout, error) {
	var base ir.Schedule
	if in.source.Options.Schedule != "" {
		base = in.schedules[0].Default()
	}
	asked, err := in.source.override(base)
	if err != nil {
		return nil, err
	}
	layouts := in.source.Options.Layouts
	for _, name := range asked.Preshuffle {
		if layout, said := layouts[name]; said && layout != passes.Packed {
			return nil, diag.Errorf(asked.Spans["preshuffle"], "this schedule preshuffles %s, so its layout must be packed, not %s", name, layout)
		}
	}
	return withPacked(layouts, asked), nil
}

func withPacked(layouts map[string]passes.Layout, schedule ir.Schedule) map[string]passes.Layout {
	with := map[string]passes.Layout{}
	maps.Copy(with, layouts)
	for _, name := range schedule.Preshuffle {
		with[name] = passes.Packed
	}
	return with
}

// withOperands returns the parameters with one type for every input that could be an
// operand of a product: those whose extents are plain sizes.
func (in *Instance) withOperands(typeName string) map[string]string {
	params := maps.Clone(in.params)
	for _, arg := range in.Signature.Arguments {
		plain := !slices.ContainsFunc(arg.Shape, func(e *formula.Expr) bool { return e.Op != formula.Named })
		if arg.TypeParam != "" && arg.Read && len(arg.Shape) >= 2 && plain {
			params[arg.TypeParam] = typeName
		}
	}
	return params
}
