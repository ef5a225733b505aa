package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"tilec"
)

type runCommand struct {
	Source   string   `arg:"" name:"KERNEL" predictor:"kernel" help:"A .tile file, a stdlib name, or a built object's .json manifest."`
	Bindings []string `arg:"" optional:"" sep:"none" name:"NAME=VALUE" help:"An argument, as NAME=FILE, NAME=FILE:KEY or NAME=NUMBER."`
	Device   string   `placeholder:"D" predictor:"device" help:"hip:0, cuda:0, emu:gfx942 or interp. By default TILEC_DEVICE, else the first GPU, else the emulator."`
	Target   string   `placeholder:"TARGET" predictor:"target" help:"What to emulate, an older NVIDIA target to run, or what f8 and bf8 mean on interp."`
	In       []string `sep:"none" placeholder:"FILE" predictor:"file" help:"Bind arguments by name from a .safetensors, .npy or .npz file."`
	Out      string   `placeholder:"FILE" predictor:"file" help:"Save what the kernel writes, in one of those formats."`
	Size     []string `placeholder:"NAME=N" help:"Give a size, and fill the inputs that are not given at random. With --grouped, a list: M=3,0,130."`
	Seed     uint64   `help:"Seed the random inputs, and shuffle the emulator's workgroups."`
	Verify   bool     `help:"Compare with the interpreter."`
	Sample   float64  `default:"1" placeholder:"SHARE" help:"Verify only about this share of the tiles."`
	Check    bool     `help:"Turn on the emulator's checks, and count bank conflicts."`
	compileFlags
}

func (r *runCommand) Run(ctx context.Context, c console) (err error) {
	if !(r.Sample > 0 && r.Sample <= 1) || r.Sample < 1 && !r.Verify {
		return usagef("--sample goes with --verify, and takes a share above 0 and at most 1")
	}
	progress := showProgress(&c)
	defer progress.stop()
	kernel, err := r.load(r.Source, c)
	if err != nil {
		return err
	}
	sizes, err := parseSizes(r.Size, kernel.Grouped())
	if err != nil {
		return err
	}
	device, err := r.open()
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, device.Close()) }()
	progress.say("preparing the inputs")
	groups, err := r.gather(c, kernel, device, sizes)
	if err != nil {
		return err
	}
	if err := r.checkOut(kernel, device, groups); err != nil {
		return err
	}
	progress.say("compiling " + kernel.Name())
	call, err := kernel.Bind(ctx, device, groups...)
	if err != nil {
		return err
	}
	progress.say("running " + kernel.Name() + " on " + device.Info().Name)
	verdict, err := r.launch(ctx, device, call)
	progress.stop()
	if err != nil {
		return err
	}
	c.printf("ran %s on %s\n  variant: %s\n", kernel.Name(), describeDevice(device.Info()), describePlan(call.Plan()))
	return r.report(c, device, outputsOf(kernel, call, len(groups)), verdict)
}

func (r *runCommand) open() (*tilec.Device, error) {
	name := cmp.Or(r.Device, os.Getenv("TILEC_DEVICE"))
	if name == "" && r.Check {
		name = "emu"
	} else if name == "" {
		name = tilec.DefaultDevice()
		if strings.HasPrefix(name, "emu:") {
			name = "emu"
		}
	}
	if r.Target != "" && (name == "emu" || name == "interp" || strings.HasPrefix(name, "cuda:") && strings.Count(name, ":") == 1) {
		name += ":" + r.Target
	}
	var device *tilec.Device
	var err error
	switch kind, target, _ := strings.Cut(name, ":"); {
	case kind == "emu":
		device, err = tilec.OpenEmulator(target, tilec.EmulatorOptions{Check: r.Check, Seed: r.Seed})
	case r.Check:
		return nil, usagef("--check needs the emulator, not %s; add --device emu:%s", name, tilec.DefaultTarget)
	default:
		device, err = tilec.Open(name)
	}
	if err == nil && r.Target != "" && device.Info().Target != r.Target {
		return nil, errors.Join(usagef("--target is %s, and %s runs %s", r.Target, name, device.Info().Target), device.Close())
	}
	return device, err
}

func (r *runCommand) launch(ctx context.Context, device *tilec.Device, call *tilec.Call) (verdict []string, err error) {
	if r.Verify {
		return call.VerifySample(ctx, r.Sample, r.Seed)
	}
	if err := call.Launch(ctx, device.Stream()); err != nil {
		return nil, err
	}
	return nil, device.Stream().Synchronize()
}

func (r *runCommand) report(c console, device *tilec.Device, outputs []output, verdict []string) error {
	for _, o := range outputs {
		start, err := preview(o.tensor)
		if err != nil {
			return err
		}
		c.printf("  %s: %s%s\n", o.name, o.tensor, start)
	}
	if r.Check {
		c.printf("checked: no findings; %s\n", indented(device.BankConflicts()))
	}
	if r.Verify {
		c.printf("verified against the interpreter\n  %s\n", strings.Join(verdict, "\n  "))
	}
	if r.Out == "" {
		return nil
	}
	if err := save(r.Out, outputs); err != nil {
		return err
	}
	c.printf("wrote %s\n", r.Out)
	return nil
}

func indented(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") }

func describeDevice(info tilec.DeviceInfo) string {
	switch {
	case info.Name == "interp":
		return "interp (the interpreter, with the types of " + info.Target + ")"
	case info.Emulated:
		return info.Name + " (emulated on the CPU)"
	}
	return fmt.Sprintf("%s (%s, %s)", info.Name, info.Model, info.Target)
}

func describePlan(plan tilec.Plan) string {
	text := plan.Variant
	if plan.Schedule != "" {
		text += " (schedule " + plan.Schedule + ")"
	}
	if plan.Tuned {
		text += " (tuned)"
	}
	return text
}
