package jit

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tilec/internal/abi"
	"tilec/internal/diag"
	"tilec/internal/host/assembler"
	"tilec/internal/planned"
	"tilec/ir"
	"tilec/ir/target"
	"tilec/passes"
	"tilec/runtime"
)

// Spills warns of each step of the variant that spills registers, and passes on what its
// assembler says will be slow.
func (c *Choice) Spills(variant abi.Variant, usages assembler.Usages) (warnings []*diag.Diagnostic) {
	harmless := 0
	if c.instance != nil && c.instance.target.Vendor == target.NVIDIA { // ptxas parks a few registers when it starts too many loads at once
		harmless = 32
	}
	for i, step := range variant.Steps {
		usage := usages[step.Symbol]
		if usage.ScratchBytes <= harmless && len(usage.Warnings) == 0 {
			continue
		}
		var d *diag.Diagnostic
		at, tile := c.largestTile(i)
		losses := usage.Warnings
		if usage.ScratchBytes > harmless {
			d = diag.Warningf(at, "registers spill: each thread keeps %d bytes in scratch memory", usage.ScratchBytes)
		} else {
			d, losses = diag.Warningf(at, "ptxas says: %s", losses[0]), losses[1:]
		}
		for _, loss := range losses {
			d.Notes = append(d.Notes, "ptxas says: "+loss)
		}
		if tile != "" {
			d.Notes = append(d.Notes, tile)
		}
		warnings = append(warnings, d.Notef("the variant is %s", c.Name).Helpf("%s", c.wayOut(i)))
	}
	return warnings
}

// largestTile returns the place of a step's largest sum of products, or without one of its
// largest load, and says how many registers that takes. A built object has neither.
func (c *Choice) largestTile(step int) (at diag.Span, note string) {
	if c.config == nil {
		return at, ""
	}
	at = c.instance.Kernel.Span
	program, err := passes.Compile(c.config, nil)
	if err != nil {
		return at, ""
	}
	most := 0
	for _, code := range []ir.Code{ir.Dot, ir.Read} {
		program.Kernels()[step].Body.Walk(func(op *ir.Op) {
			if op.Code == code && op.Span.Line > 0 && len(op.Layout) > 0 && registersOf(op) > most {
				at, most = op.Span, registersOf(op)
			}
		})
		if most > 0 {
			return at, fmt.Sprintf("a tile of this takes %d of each thread's registers", most)
		}
	}
	return at, ""
}

func registersOf(op *ir.Op) int {
	const registerBits = 32
	bits := op.Type.Bits()
	for _, along := range op.Layout {
		bits *= len(along.Digits.Offsets())
	}
	return (bits + registerBits - 1) / registerBits
}

func (c *Choice) wayOut(step int) string {
	if c.config == nil {
		return "give the source to tilec explain, which shows the place"
	}
	block := planned.Of(c.config).Blocks[step]
	if len(block) == 0 {
		return "hold fewer tiles at once, or give long axes a loop"
	}
	var extents []string
	for _, axis := range slices.Sorted(maps.Keys(block)) {
		extents = append(extents, fmt.Sprintf("%s:%d", axis, block[axis]))
	}
	return fmt.Sprintf("set a smaller block than block=%s, or hold fewer tiles at once; tilec tune times other schedules", strings.Join(extents, ","))
}

// WarnOfSpills warns if the driver or the code object shows that the loaded variant spills.
func (c *Choice) WarnOfSpills(code *Code, functions []runtime.Function) {
	variant := code.Variants[0]
	usages, err := assembler.OfLoaded(code.Object, variant.Steps, functions)
	if err != nil {
		return // the launch does not depend on it
	}
	warnings := c.Spills(variant, usages)
	if c.instance != nil {
		c.instance.source.warn(warnings)
		return
	}
	for _, warning := range warnings {
		if c.warn != nil {
			c.warn(warning)
		}
	}
}

// warnOfSpills looks only at AMD's objects, since ptxas takes longer than a build.
func (b *Build) warnOfSpills(code *Code) error {
	if b.instance.target.Vendor != target.AMD {
		return nil
	}
	usages, err := assembler.OfCodeObject(code.Object)
	for i, variant := range code.Variants {
		b.instance.source.warn(b.choices[i].Spills(variant, usages))
	}
	return err
}
