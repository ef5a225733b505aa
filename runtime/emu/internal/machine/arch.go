// Package machine decodes and executes AMDGPU kernels, and checks them as they run.
package machine

import "tilec/runtime/emu/internal/minifloat"

// Arch is what the emulator knows about an architecture.
type Arch struct {
	Name   string
	Units  int   // of the usual card
	Memory int64 // likewise

	machine    byte // in the ELF header's flags
	generation int  // 9, 11 or 12
	ldsBytes   int
	fp8, bf8   *minifloat.Format
	banks      bankModel
	// flushesProducts is set if dot and matrix instructions read f16 and bf16 denormals as zero.
	flushesProducts bool
}

// Archs lists the architectures.
var Archs = []*Arch{
	{Name: "gfx90a", Units: 104, Memory: 64 << 30, machine: 0x3f, generation: 9, ldsBytes: 64 << 10, banks: cdnaBanks,
		flushesProducts: true},
	{Name: "gfx942", Units: 304, Memory: 192 << 30, machine: 0x4c, generation: 9, ldsBytes: 64 << 10, banks: cdnaBanks,
		fp8: minifloat.E4M3FNUZ, bf8: minifloat.E5M2FNUZ},
	{Name: "gfx950", Units: 256, Memory: 288 << 30, machine: 0x4f, generation: 9, ldsBytes: 160 << 10, banks: cdna4Banks,
		fp8: minifloat.E4M3, bf8: minifloat.E5M2},
	{Name: "gfx1100", Units: 96, Memory: 24 << 30, machine: 0x41, generation: 11, ldsBytes: 64 << 10, banks: plainBanks},
	{Name: "gfx1101", Units: 60, Memory: 16 << 30, machine: 0x46, generation: 11, ldsBytes: 64 << 10, banks: plainBanks},
	{Name: "gfx1102", Units: 32, Memory: 8 << 30, machine: 0x47, generation: 11, ldsBytes: 64 << 10, banks: plainBanks},
	{Name: "gfx1151", Units: 40, Memory: 96 << 30, machine: 0x4a, generation: 11, ldsBytes: 64 << 10, banks: plainBanks},
	{Name: "gfx1200", Units: 32, Memory: 16 << 30, machine: 0x48, generation: 12, ldsBytes: 64 << 10, banks: plainBanks,
		fp8: minifloat.E4M3, bf8: minifloat.E5M2},
	{Name: "gfx1201", Units: 64, Memory: 16 << 30, machine: 0x4e, generation: 12, ldsBytes: 64 << 10, banks: plainBanks,
		fp8: minifloat.E4M3, bf8: minifloat.E5M2},
}

// byteFloat returns the format that "fp8" or "bf8" means here.
func (a *Arch) byteFloat(name string) *minifloat.Format {
	if name == "bf8" {
		return a.bf8
	}
	return a.fp8
}
