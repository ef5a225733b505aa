package hazard

import "tilec/runtime/emu/internal/listing"

// RDNA checks most dependences itself, and s_delay_alu affects only speed. Of what remains, the
// manuals give the rule for WMMA. The others are faults of the hardware that AMD describes in LLVM.
var rdnaRules = map[string][]*rule{
	"gfx1100": rdna3Rules, "gfx1101": rdna3Rules, "gfx1102": rdna3Rules,
	"gfx1151": {wmmaFactor, permuteAfterCompare}, // RDNA3.5 waits for transcendentals itself
	"gfx1200": rdna4Rules, "gfx1201": rdna4Rules,
}

var (
	rdna3Rules = []*rule{wmmaFactor, permuteAfterCompare, transcendentalUse}
	rdna4Rules = []*rule{wmmaFactor, permuteAfterCompare, shadowedBySALU, shadowedByVALU, shadowedVCC}

	wmmaFactor = &rule{
		name:  "a WMMA's result is a factor of the next",
		first: side{wmma, vectorResult}, second: side{wmma, factor},
		apart: gap{vector: 1}, remedy: "v_nop or another VALU",
	}
	permuteAfterCompare = &rule{
		name:  "a VALU writes EXEC, then v_permlane runs",
		first: side{valu, scalarResult}, second: side{permlane, laneMask},
		clearedBy: working, remedy: "a VALU other than v_nop",
	}
	transcendentalUse = &rule{
		name:  "a transcendental result is read by a VALU",
		first: side{transcendental, vectorResult}, second: side{valu | wmma, read},
		apart: gap{vector: 6, transcendental: 2}, clearedBy: awaitsVectorResults | vmem | lds,
		remedy: "s_waitcnt_depctr for va_vdst, 6 VALUs or 2 transcendentals",
	}

	// Once a VALU has read a pair of SGPRs, RDNA4 can miss a later write to the pair:
	// llvm-project's pull requests 100067 and 118750.
	shadowedBySALU = &rule{
		name:  "a SALU writes an SGPR that a VALU has read, then it is read",
		first: side{salu, shadowedSGPR | shadowedCarry}, second: side{salu | valu, read},
		clearedBy: awaitsSALU | smem | buffer, remedy: "s_wait_alu for sa_sdst",
	}
	shadowedByVALU = &rule{
		name:  "a VALU writes an SGPR that a VALU has read, then a VALU reads it",
		first: side{valu, shadowedSGPR}, second: side{valu, read},
		clearedBy: awaitsVALUScalars | smem | buffer, remedy: "s_wait_alu for va_sdst",
	}
	shadowedVCC = &rule{
		name:  "a VALU writes VCC after a VALU has read it, then a VALU reads it",
		first: side{valu, shadowedCarry}, second: side{valu, read},
		clearedBy: awaitsVALUCarry | smem | buffer, remedy: "s_wait_alu for va_vcc",
	}
)

// markShadowed gives their role to the results that go to a pair of SGPRs which a VALU may have read before.
func markShadowed(code []*instruction, entry int) {
	before, visited := make([]uint64, len(code)), make([]bool, len(code)) // a bit for each pair
	for work := []int{entry}; len(work) > 0; {
		line := work[len(work)-1]
		work = work[:len(work)-1]
		in, pairs := code[line], before[line]
		for _, o := range in.operands {
			if o.role&read != 0 && in.is(valu) {
				pairs |= o.pair()
			}
		}
		for i, o := range in.operands {
			switch {
			case o.role&written == 0 || o.pair()&pairs == 0:
			case o.pair() == vccPair:
				in.operands[i].role |= shadowedCarry
			default:
				in.operands[i].role |= shadowedSGPR
			}
		}
		for _, next := range in.next {
			if !visited[next] || pairs&^before[next] != 0 {
				visited[next], before[next] = true, before[next]|pairs
				work = append(work, next)
			}
		}
	}
}

const vccPair = 1 << (listing.VCC / 2)

// pair returns the bit of an operand's pair of SGPRs. It is 0 for M0, EXEC and all other registers.
func (o operand) pair() uint64 {
	if o.first < firstScalar || o.first >= firstScalar+listing.M0 {
		return 0
	}
	return 1 << ((o.first - firstScalar) / 2)
}
