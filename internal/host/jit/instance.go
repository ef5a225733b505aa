package jit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/dsl"
	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/host/bind"
	"tilec/ir"
	"tilec/ir/elem"
	"tilec/ir/target"
	"tilec/runtime"
)

// Instance is a kernel with its parameters fixed, for one target.
type Instance struct {
	Kernel    *ir.Kernel
	Signature *runtime.Signature
	Names     bind.Names         // of the signature
	Warnings  []*diag.Diagnostic // about the parameters, whatever the schedule

	source    *Source
	target    *target.Target
	params    map[string]string
	schedules []*dsl.Schedule // those that a launch may take, in order
	plans     *plans
}

// Instance fixes each parameter by what was set, else by the tensors, else by its default.
func (s *Source) Instance(t *target.Target, given bind.Given) (*Instance, error) {
	instance, isNew, err := s.instances.find(t, given)
	if isNew {
		s.warn(instance.Warnings)
	}
	return instance, err
}

// formOf returns the form that a launch gives an input, or "" for its default.
func formOf(arg dsl.Arg, given bind.Given) string {
	_, isTensor := given.Tensors[arg.Name]
	_, isNumber := given.Numbers[arg.Name]
	switch {
	case isTensor && arg.Rank == 0:
		return abi.OnDevice
	case arg.Optional && (isTensor || isNumber):
		return abi.Given
	}
	return ""
}

func (s *Source) infer(given bind.Given) map[string]string {
	params := maps.Clone(s.params)
	shapes := map[string][]int64{}
	for _, arg := range s.Kernel.Args {
		if form := formOf(arg, given); form != "" && (params[arg.Name] == "" || params[arg.Name] == abi.Given) {
			params[arg.Name] = form
		}
		tensor, ok := given.Tensors[arg.Name]
		tensor = tensor.ForRank(arg.Rank)
		if !ok || arg.Rank > 0 && len(tensor.Shape) != arg.Rank {
			continue
		}
		typeName := arg.Type
		if arg.TypeParam != "" {
			if _, fixed := params[arg.TypeParam]; !fixed && tensor.Type != elem.None {
				params[arg.TypeParam] = tensor.Type.String()
			}
			typeName = params[arg.TypeParam]
		}
		view := tensor.View
		if t, ok := elem.Parse(typeName); ok && bind.HoldsNibbles(view.Type, t) {
			view, _, _ = bind.Nibbles(view, t)
		}
		for _, extent := range view.Shape {
			shapes[arg.Name] = append(shapes[arg.Name], int64(extent))
		}
	}
	maps.Copy(params, s.Kernel.SolveParams(params, shapes))
	return params
}

func (s *Source) instantiate(t *target.Target, params map[string]string) (*Instance, error) {
	kernel, err := s.Kernel.Instantiate(params, t)
	if err != nil {
		return nil, err
	}
	if err := ir.Verify(kernel); err != nil {
		return nil, fmt.Errorf("internal error in translating %s: %w", kernel.Name, err)
	}
	declared, err := s.Kernel.Schedules(params, t)
	if err != nil {
		return nil, err
	}
	instance := &Instance{Kernel: kernel, Signature: s.signature(kernel), source: s, target: t, params: params, plans: newPlans()}
	dropAddedParams(kernel) // the signature keeps them
	instance.Names = bind.NamesOf(instance.Signature)
	instance.Warnings = instance.narrowDefaults()
	var names []string
	for _, schedule := range declared {
		names = append(names, schedule.Name)
		if schedule.Name == s.Options.Schedule || s.Options.Schedule == "" && schedule.AppliesTo(t.Name) && !s.varies(schedule) {
			instance.schedules = append(instance.schedules, schedule)
		}
	}
	switch {
	case s.Options.Schedule == "" || len(instance.schedules) > 0:
		return instance, nil
	case len(names) == 0:
		return nil, fmt.Errorf("%s has no schedule %q, nor any other", kernel.Name, s.Options.Schedule)
	}
	return nil, fmt.Errorf("%s has no schedule %q; it has %s", kernel.Name, s.Options.Schedule, strings.Join(names, ", "))
}

func (s *Source) signature(kernel *ir.Kernel) *runtime.Signature {
	sig := &runtime.Signature{Kernel: kernel.Name, Params: map[string]string{}, Sizes: slices.Clone(kernel.Sizes)}
	for _, param := range kernel.Params {
		sig.Params[param.Name] = param.Value
	}
	for i, arg := range kernel.Args {
		sig.Arguments = append(sig.Arguments, runtime.Argument{
			Name: arg.Name, Type: arg.Type, TypeParam: s.Kernel.Args[i].TypeParam, Shape: arg.Shape, Span: arg.Span,
			Read: arg.Access != ir.Out, Written: arg.Access != ir.In,
			Atomic: startsWithAtomics(kernel, arg),
		})
	}
	for _, require := range kernel.Requires {
		sig.Requires = append(sig.Requires, runtime.Require(require))
	}
	return sig
}

// startsWithAtomics reports whether the first grid that touches a tensor does so only with atomics.
func startsWithAtomics(kernel *ir.Kernel, arg *ir.Arg) bool {
	var codes []ir.Code
	for _, op := range kernel.Body.Ops {
		(&ir.Block{Ops: []*ir.Op{op}}).Walk(func(access *ir.Op) {
			if access.Arg == arg {
				codes = append(codes, access.Code)
			}
		})
		if len(codes) > 0 {
			return !slices.ContainsFunc(codes, func(code ir.Code) bool { return code != ir.Atomic })
		}
	}
	return false
}

// ScheduleNames lists the schedules that are declared for a target, or with "" for any.
// It is empty if they have a mistake, which a launch then reports.
func (s *Source) ScheduleNames(targetName string) (names []string) {
	t, err := target.Lookup(cmp.Or(targetName, target.Names()[0]))
	if err != nil {
		return nil
	}
	declared, _ := s.Kernel.Schedules(s.params, t)
	for _, schedule := range declared {
		if targetName == "" || schedule.AppliesTo(targetName) {
			names = append(names, schedule.Name)
		}
	}
	return names
}
