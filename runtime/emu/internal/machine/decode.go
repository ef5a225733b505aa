package machine

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"tilec/runtime/emu/internal/listing"
)

// instruction is a line of the disassembly, ready to run.
type instruction struct {
	*listing.Line
	index int
	run   step

	reads, writes []register
	next          []int // where it can lead, other than by an indirect jump
	indirect      bool
	fillsHalf     bool // it loads half a register
	effect        effect
	queues        []queue  // the counters that it raises; its result arrives by the first
	leaves        counters // the most operations that a wait leaves unfinished
}

// step does an instruction's work.
type step func(*wave)

// effect says how far an instruction reaches.
type effect int

const (
	onRegisters effect = iota
	onUnnamedRegisters
	onMemory
	onControl
)

// decoder turns one line into an instruction. Its methods panic with a refusal.
type decoder struct {
	*Kernel
	listing.Instruction // modifiers are removed as they are understood
	in                  *instruction
	name                string // the mnemonic, without its encoding and as gfx9 spells it
	indexed             uint64 // the operands that M0 displaces
}

type refusal string

func (d *decoder) refuse(format string, args ...any) { panic(refusal(fmt.Sprintf(format, args...))) }

// decodeReachable decodes what the kernel can reach. An indirect jump can reach anything,
// so the rest is decoded too then, and an unknown instruction there faults only if it runs.
func (k *Kernel) decodeReachable() error {
	k.code = make([]*instruction, len(k.lines))
	indexed, indirect := indexModes(k.lines), false
	for work := []int{k.entry}; len(work) > 0; {
		i := work[len(work)-1]
		work = work[:len(work)-1]
		if k.code[i] != nil {
			continue
		}
		if err := k.decode(i, indexed[i]); err != nil {
			return fmt.Errorf("%v: %w", k.code[i].place(), err)
		}
		work = append(work, k.code[i].next...)
		indirect = indirect || k.code[i].indirect
	}
	for i := 0; indirect && i < len(k.code); i++ {
		if k.code[i] != nil {
			continue
		}
		if err := k.decode(i, indexed[i]); err != nil {
			k.code[i].run = func(*wave) { fail("%v", err) }
		}
	}
	return nil
}

// indexModes finds the lines between s_set_gpr_idx_on and s_set_gpr_idx_off.
func indexModes(lines []listing.Line) map[int]uint64 {
	modes, mode := map[int]uint64{}, uint64(0)
	for i, line := range lines {
		if strings.HasPrefix(line.Text, "s_set_gpr_idx_on") {
			mode = uint64(line.Word >> 8 & 15)
		} else if strings.HasPrefix(line.Text, "s_set_gpr_idx_off") {
			mode = 0
		} else if mode != 0 {
			modes[i] = mode
		}
	}
	return modes
}

func (k *Kernel) decode(i int, indexed uint64) (err error) {
	in := &instruction{Line: &k.lines[i], index: i, next: []int{i + 1}}
	k.code[i] = in
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			err = fmt.Errorf("%s", r)
		default:
			panic(r)
		}
	}()
	if first, second, dual := strings.Cut(in.Text, " :: "); dual {
		in.run = k.decodeDual(in, first, second)
	} else {
		in.run = k.decodeText(in, in.Text, indexed)
	}
	if slices.Contains(in.next, i+1) && (i+1 == len(k.lines) || k.lines[i+1].Address != in.Address+uint64(in.Bytes)) {
		return fmt.Errorf("no instruction follows it")
	}
	return nil
}

// families decode the instructions that they know, and return nil for the others.
var families = []func(*decoder) step{
	(*decoder).control, (*decoder).scalarMemory, (*decoder).scalarALU, (*decoder).transposingLoad, (*decoder).vectorMemory,
	(*decoder).lds, (*decoder).matrix, (*decoder).crossLane, (*decoder).packed, (*decoder).vectorALU, (*decoder).scalarFloat,
}

// cachePolicies change nothing where all memory is coherent.
var cachePolicies = []string{"glc", "slc", "dlc", "scc", "sc0", "sc1", "nt", "nv", "th", "scope"}

func (k *Kernel) decodeText(in *instruction, text string, indexed uint64) step {
	d := &decoder{Kernel: k, Instruction: listing.Parse(text), in: in, indexed: indexed}
	d.name = canonical(d.Mnemonic)
	for _, family := range families {
		if run := family(d); run != nil {
			for _, name := range slices.Sorted(maps.Keys(d.Modifiers)) {
				if !slices.Contains(cachePolicies, name) {
					d.refuse("the emulator does not know %q in %s", name, d.Mnemonic)
				}
			}
			return run
		}
	}
	d.refuse("the emulator does not know the instruction %s", d.Mnemonic)
	return nil
}

// decodeDual joins two vector operations, both of which read before either writes.
func (k *Kernel) decodeDual(in *instruction, first, second string) step {
	x := k.decodeText(in, first, 0)
	target := in.writes[0]
	y := k.decodeText(in, second, 0)
	if target >= firstScalar {
		panic(refusal("its first result is not a vector register"))
	}
	return func(w *wave) {
		before := w.v[target]
		x(w)
		after := w.v[target]
		w.v[target] = before
		y(w)
		w.v[target] = after
	}
}

var (
	encodings = strings.NewReplacer("_e32", "", "_e64", "", "_sdwa", "", "_dpp", "", "v_dual_", "v_")
	spellings = strings.NewReplacer(
		"_nc_", "_", "_num_", "_", "_dx9_zero_", "_legacy_", "and_not1", "andn2", "or_not1", "orn2", "and_not0", "andn1", "or_not0", "orn1",
		"v_add_co_ci_", "v_addc_co_", "v_sub_co_ci_", "v_subb_co_", "v_subrev_co_ci_", "v_subbrev_co_", "v_mad_co_", "v_mad_",
		"s_add_co_ci_", "s_addc_", "s_sub_co_ci_", "s_subb_", "s_add_co_", "s_add_", "s_sub_co_", "s_sub_", "s_addk_co_", "s_addk_",
		"s_ctz_", "s_ff1_", "s_clz_i32_u", "s_flbit_i32_b", "s_cls_i32", "s_flbit_i32",
		"v_ctz_i32_", "v_ffbl_", "v_clz_i32_", "v_ffbh_", "v_cls_", "v_ffbh_", "_cvt_pk_rtz_", "_cvt_pkrtz_",
		"v_dot2acc_", "v_dot2c_", "ds_load", "ds_read", "ds_store", "ds_write", "_2addr_stride64", "2st64", "_2addr", "2",
	)
)

// canonical drops a mnemonic's encoding, and undoes the renaming of later generations.
func canonical(mnemonic string) string { return spellings.Replace(encodings.Replace(mnemonic)) }

// flag takes a modifier that has no value.
func (d *decoder) flag(name string) bool {
	_, ok := d.word(name)
	return ok
}

// word takes a modifier's text.
func (d *decoder) word(name string) (string, bool) {
	text, ok := d.Modifiers[name]
	delete(d.Modifiers, name)
	return text, ok
}

// numbers takes a modifier that is a number or a list of them.
func (d *decoder) numbers(name string) []int64 {
	text, ok := d.word(name)
	if !ok {
		return nil
	}
	var all []int64
	for field := range strings.SplitSeq(text, ",") {
		n, err := strconv.ParseInt(field, 0, 64)
		if err != nil {
			d.refuse("%s:%s is not a number", name, text)
		}
		all = append(all, n)
	}
	return all
}

// number takes a modifier that is a number.
func (d *decoder) number(name string, otherwise int64) int64 {
	if all := d.numbers(name); all != nil {
		return all[0]
	}
	return otherwise
}

// bits takes a list of zeros and ones, the first in the lowest bit.
func (d *decoder) bits(name string, otherwise uint) uint {
	all := d.numbers(name)
	if all == nil {
		return otherwise
	}
	var bits uint
	for i, n := range all {
		bits |= uint(n&1) << i
	}
	return bits
}
