package main

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"text/tabwriter"

	"tilec"
	"tilec/stdlib"
)

type listCommand struct{}

func (listCommand) Run(c console) error {
	for _, name := range stdlib.Names() {
		kernel, err := tilec.Load(name, tilec.Options{})
		if err != nil {
			return err
		}
		c.printf("%s\n", kernel)
		source, _ := stdlib.Source(name)
		var comments []string // those just above the kernel
		for line := range strings.Lines(string(source)) {
			if strings.HasPrefix(line, "kernel ") {
				break
			}
			if comment, ok := strings.CutPrefix(line, "// "); ok {
				comments = append(comments, "    "+comment)
			} else {
				comments = nil
			}
		}
		c.printf("%s", strings.Join(comments, ""))
	}
	return nil
}

type devicesCommand struct {
	Test   bool   `help:"Check the stdlib on a device and, if it is a GPU, time it; print a report."`
	Device string `placeholder:"D" help:"The device to test. By default TILEC_DEVICE, else the first GPU, else the emulator."`
}

func (d *devicesCommand) Run(ctx context.Context, c console) error {
	if d.Test {
		return selfTest(ctx, d.Device, c)
	} else if d.Device != "" {
		return usagef("--device goes with --test")
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	c.out = table
	c.printf("DEVICE\tTARGET\tMODEL\n")
	defaultName := tilec.DefaultDevice()
	for _, info := range tilec.Devices() {
		model := fmt.Sprintf("%s, %d units, %d GiB", info.Model, info.Units, info.Memory>>30)
		if info.Emulated {
			model = info.Model + ", on the CPU"
		}
		if info.Name == defaultName {
			model += " (default)"
		}
		c.printf("%s\t%s\t%s\n", info.Name, info.Target, model)
	}
	return table.Flush()
}

type versionCommand struct{}

func (versionCommand) Run(ctx context.Context, c console) error {
	c.printf("tilec %s, %s %s/%s\n", tilec.Version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
	for _, target := range tilec.Targets() {
		if version, llc, err := tilec.FindLLVM(ctx, target); err != nil {
			c.printf("%s: %s\n", target, indented(err.Error()))
		} else {
			c.printf("%s: LLVM %d, %s\n", target, version, llc)
		}
	}
	return nil
}
