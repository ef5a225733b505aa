package hazard

import (
	"regexp"
	"slices"
	"strings"

	"tilec/runtime/emu/internal/listing"
)

// vectorKinds are the classes that a VALU's name gives it.
var vectorKinds = []struct {
	class    class
	prefixes []string
}{
	{transcendental, []string{"v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"}},
	{packedF32, []string{"v_pk_fma_f32", "v_pk_mul_f32", "v_pk_add_f32"}},
	{dot, []string{"v_dot"}},
	{permlane, []string{"v_permlane"}},
	{laneAccess, []string{"v_readlane", "v_readfirstlane", "v_writelane"}},
	{divideFMA, []string{"v_div_fmas"}},
	{packsBytes, []string{"v_cvt_pk_fp8_", "v_cvt_pk_bf8_", "v_cvt_sr_fp8_", "v_cvt_sr_bf8_"}},
}

func (in *instruction) vectorALU(target string, parsed listing.Instruction) {
	in.class |= valu
	for _, kind := range vectorKinds {
		if hasPrefix(in.name, kind.prefixes...) {
			in.class |= kind.class
		}
	}
	if in.name != "v_nop" {
		in.class |= working
	}
	if strings.HasSuffix(parsed.Mnemonic, "_dpp") {
		in.class |= dpp
	}
	if movesItsResult(in.name, parsed.Modifiers) {
		in.class |= movesResult
	}
	results := countResults(target, in.name)
	for i, o := range parsed.Operands {
		if i < results {
			in.add(o, in.resultRole(parsed, o))
		} else {
			in.add(o, in.sourceRole(i-results, o))
		}
	}
	switch {
	case hasPrefix(in.name, "v_cmpx"):
		in.imply(listing.Exec, 2, written)
	case in.is(divideFMA), hasPrefix(parsed.Mnemonic, "v_dual_cndmask"):
		in.imply(listing.VCC, 2, read|carryIn)
	}
	for flag, register := range map[string]int{"src_vccz": listing.VCC, "src_execz": listing.Exec} {
		if _, ok := parsed.Modifiers[flag]; ok {
			in.imply(register, 2, zeroFlag)
		}
	}
}

func countResults(target, name string) int {
	switch {
	case hasPrefix(name, "v_cmpx") && !slices.Contains(cdnaTargets, target):
		return 0
	case containsAny(name, "_co_", "v_div_scale", "v_mad_u64", "v_mad_i64", "_swap_"):
		return 2
	}
	return 1
}

func (in *instruction) resultRole(parsed listing.Instruction, o listing.Operand) role {
	switch {
	case o.Class == listing.Scalar && strings.HasSuffix(parsed.Mnemonic, "_e32"):
		return written | namedVCC
	case containsAny(in.name, "mac_", "_swap_"), in.is(dot) && containsAny(in.name, "c_"):
		return written | read
	case parsed.Modifiers["dst_unused"] == "UNUSED_PRESERVE" && parsed.Modifiers["dst_sel"] != "DWORD",
		in.is(movesResult) && parsed.Modifiers["dst_sel"] == "", in.is(packsBytes):
		return written | preserved
	}
	return written
}

// sourceRole describes a VALU's source, numbered from 0.
func (in *instruction) sourceRole(source int, o listing.Operand) role {
	switch {
	case in.is(dot) && source < 2 && o.Class == listing.Vector:
		return read | factor
	case in.is(dpp) && source == 0:
		return read | acrossLanes
	case o.Class != listing.Scalar:
		return read
	case in.is(laneAccess) && source == 1:
		return read | laneSelect
	case source == 2 && containsAny(in.name, "v_cndmask", "v_addc", "v_subb", "_co_ci_"):
		return read | carryIn
	}
	return read | constant
}

func movesItsResult(name string, modifiers map[string]string) bool {
	if part, ok := modifiers["dst_sel"]; ok {
		return part != "DWORD"
	}
	// Packed instructions have a bit for each source. The others end with one for the result, or two if it is a byte.
	selects := modifiers["op_sel"]
	if hasPrefix(name, "v_pk_", "v_fma_mix", "v_mad_mix", "v_dot") {
		return false
	}
	return strings.HasSuffix(selects, "1") || hasPrefix(name, "v_cvt_sr_fp8", "v_cvt_sr_bf8") && strings.HasSuffix(selects, "1,0")
}

func (in *instruction) matrix(target string, parsed listing.Instruction) {
	if hasPrefix(in.name, "v_wmma", "v_swmmac") {
		in.class |= wmma | working
	} else {
		in.timeMFMA(target, parsed.Modifiers)
	}
	// A sparse product adds to its result, and has an index where a dense one has C.
	sparse := hasPrefix(in.name, "v_smfmac", "v_swmmac")
	for i, o := range parsed.Operands {
		switch {
		case i == 0:
			in.add(o, written)
		case i == 3 && !sparse:
			in.add(o, read|addend)
		default:
			in.add(o, read|factor)
		}
		if i == 0 && sparse {
			in.add(o, read|addend)
		}
	}
}

// Passes returns how many passes, of 4 cycles each, an MFMA takes.
func Passes(target string, line *listing.Line) int { return classify(target, line).passes }

var severalBlocks = regexp.MustCompile(`_\d+b_`)

// timeMFMA finds the unit that runs an MFMA, and its passes.
func (in *instruction) timeMFMA(target string, modifiers map[string]string) {
	unit := xdl
	switch {
	case strings.HasSuffix(in.name, "f64") && containsAny(in.name, "_4x4x"):
		unit = dgemm4
	case strings.HasSuffix(in.name, "f64"):
		unit = dgemm16
	case strings.HasSuffix(in.name, "_f32"): // gfx90a spells them without the underscore, and runs them as XDL
		unit = sgemm
	}
	in.class |= unit
	in.passes = 4
	if containsAny(in.name, "_32x32x") {
		in.passes = 8
	}
	isByte := func(format string) bool { return format == "" || format == "0" || format == "1" }
	switch {
	case unit == dgemm4:
	case containsAny(in.name, "_4x4x"):
		in.passes = 2
		in.class |= twoPasses
	case target == "gfx90a", unit != xdl, severalBlocks.MatchString(in.name),
		strings.HasSuffix(in.name, "f8f6f4") && (isByte(modifiers["cbsz"]) || isByte(modifiers["blgp"])):
		in.passes *= 2
	}
}
