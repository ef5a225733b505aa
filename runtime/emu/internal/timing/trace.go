package timing

import (
	"strings"

	"tilec/internal/isa"
	"tilec/internal/prediction"
	"tilec/runtime/emu/internal/hazard"
	"tilec/runtime/emu/internal/listing"
)

// Trace is what some of a compute unit's workgroups did.
type Trace struct {
	Code     []Instruction // by line
	Groups   [][]*Wave     // in the order in which they start
	Share    int           // the workgroups that these stand for
	Resident int           // how many run at a time
	Cut      bool          // some were stopped before their ends
}

// Wave is what one wave did.
type Wave struct {
	Steps []Step
	Lines []uint64 // the cache lines of all its steps, each as its address over LineBytes
}

// Step is one execution of an instruction.
type Step struct {
	Line int32
	// Size is the clocks for which it holds LDS, bank conflicts included, or the cache lines that it touches.
	Size uint8
	// Bytes is how much each lane moves.
	Bytes uint8

	stall  prediction.Activity // what it last waited for
	missed uint8               // cache lines
	issued clock
}

// Instruction is a line of the disassembly, in the terms of the model.
type Instruction struct {
	// Reads and Writes number the vector registers from 0, and the scalar ones after them.
	Reads, Writes []uint16
	// MostLoads and MostLDS are the operations that a wait leaves unfinished.
	MostLoads, MostLDS uint32

	source   string
	kind     kind
	time     clock // until its wave can issue again
	pipe     clock // for which it holds the matrix core
	port     clock // for which it keeps vector instructions from issuing
	priority int
}

type kind uint8

const (
	scalar kind = iota
	scalarLoad
	matrix
	vector
	wideVector // it shares the matrix core's paths, and so cannot overlap it
	ldsRead
	ldsWrite
	global
	wait
	nop
	barrier
	setPriority
)

var activities = [...]prediction.Activity{
	scalar: prediction.Scalar, scalarLoad: prediction.Scalar, wait: prediction.Scalar, setPriority: prediction.Scalar,
	matrix: prediction.Matrix, vector: prediction.Vector, wideVector: prediction.Vector,
	ldsRead: prediction.LDSIssue, ldsWrite: prediction.LDSIssue, global: prediction.LoadIssue,
	nop: prediction.Nop, barrier: prediction.Barrier,
}

// Describe returns what a line's text says of its timing. The decoder adds the registers and the counts.
func Describe(target string, line *listing.Line) Instruction {
	in := Instruction{source: line.Source, time: slot}
	parsed := listing.Parse(line.Text)
	switch isa.UnitOf(parsed.Mnemonic) {
	case isa.MatrixCore:
		in.describeMatrix(target, line, parsed)
	case isa.VectorALU:
		in.describeVector(target, parsed.Mnemonic)
	case isa.VectorMemory:
		in.kind = global
	case isa.LDS:
		in.kind = ldsRead
		if isa.ClassOf(line.Text) == isa.SharedStore {
			in.kind = ldsWrite
			for _, data := range parsed.Operands[1:] { // it leaves the SIMD a register at a time
				in.time += slot * clock(data.Count)
			}
		}
	case isa.ScalarMemory:
		in.kind = scalarLoad
	default:
		in.describeScalar(parsed.Mnemonic, line.Word&0xffff)
	}
	return in
}

// describeMatrix follows the rules of llvm-project's pull request 233721, which are fitted to traces.
func (in *Instruction) describeMatrix(target string, line *listing.Line, parsed listing.Instruction) {
	in.kind, in.pipe = matrix, slot*clock(hazard.Passes(target, line))
	in.port = slot * clock(1+max(parsed.Operands[1].Count, parsed.Operands[2].Count)/4)
	if strings.HasSuffix(parsed.Mnemonic, "_f32") || strings.HasSuffix(parsed.Mnemonic, "_f64") {
		in.port = in.pipe
	}
}

func (in *Instruction) describeVector(target, name string) {
	in.kind = vector
	switch {
	case hasPrefix(name, "v_pk_fma_f32", "v_pk_mul_f32", "v_pk_add_f32", "v_dot"):
		in.kind = wideVector
	case hasPrefix(name, "v_exp_", "v_log_", "v_rcp_", "v_rsq_", "v_sqrt_", "v_sin_", "v_cos_"):
		in.time = transcendentalTime[target]
	}
	in.port = in.time
}

func (in *Instruction) describeScalar(name string, immediate uint32) {
	switch name {
	case "s_waitcnt":
		in.kind = wait
	case "s_barrier":
		in.kind = barrier
	case "s_nop":
		in.kind, in.time = nop, slot*clock(1+immediate&15)
	case "s_setprio":
		in.kind, in.priority = setPriority, int(immediate&3)
	}
}

func hasPrefix(name string, prefixes ...string) bool {
	for _, prefix := range prefixes {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}
