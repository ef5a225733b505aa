package ir

import (
	"tilec/ir/elem"
)

// Product says how a Dot is computed.
type Product struct {
	// Rows and Cols are the free axes of the first and second operand.
	Rows, Cols *Axis
	Run        int // consecutive indices over which the scale is constant; 0 is all
	Negate     bool

	// The rest is chosen by the plan.
	MMA     *MMA
	M, N, K Spread
	Promote bool       // each run is summed apart, then added on the vector units
	Staged  [2]*Buffer // where each operand is stored, if it is
	InPlace [2]bool    // the instruction reads that operand from shared memory
	// Part is set if the operands are staged in parts. It is an axis as long as one part of k.
	Part *Axis
	// Microscaled says that the scales are e8m0 exponents, for the instruction to apply.
	Microscaled bool
	// Ahead says that it runs one iteration early, with the vector work on its result, under the later products of the one before.
	Ahead bool
}

// MMA is one matrix instruction, D = A·Bᵀ + D, with the place of each element.
// An operand's registers hold its elements in the order of its register digits' Place.
type MMA struct {
	Name           string
	M, N, K        int
	A, B, D        Operand
	Threads        int  // that execute it together
	Cycles         int  // for which it occupies its unit
	ReadsShared    bool // B comes from shared memory, and A may
	ShortSum       bool // it accumulates with fewer bits than f32
	Reduced        bool // it drops operand bits (tf32)
	NegatesOperand bool
	// ScaleRun is how many elements along k share an e8m0 scale that the instruction applies itself, or 0.
	ScaleRun int
}

// Operand places a matrix instruction's operand: A's m and k, B's n and k, or D's m and n.
// A register digit's Place is its stride among the operand's elements.
type Operand struct {
	Type       elem.Type
	Rows, Cols Digits
}

// Elements lists the (row, column) register parts of the operand's elements, in order.
func (o Operand) Elements() [][2]int {
	elements := make([][2]int, len(o.Rows.Offsets())*len(o.Cols.Offsets()))
	for side, digits := range []Digits{o.Rows, o.Cols} {
		for _, d := range digits {
			for i := range elements {
				if !d.Thread {
					elements[i][side] += i / d.Place % d.Size * d.Weight
				}
			}
		}
	}
	return elements
}

// Spread covers one axis of a tile with copies of an instruction. From the fastest up,
// a coordinate runs through Low of the instruction's indices, Near repeats, the rest
// of its Extent, Units groups of threads that lie Place apart, and Far repeats.
// Near repeats give a thread longer contiguous runs than the instruction does.
type Spread struct {
	Extent, Low, Near, Units, Place, Far int
}

// Repeats is how many copies each thread takes part in.
func (s Spread) Repeats() int { return s.Near * s.Far }

// Offset is the coordinate of the instruction's index in a repeat of the first unit.
func (s Spread) Offset(repeat, index int) int {
	return index%s.Low + repeat%s.Near*s.Low + index/s.Low*s.Low*s.Near + repeat/s.Near*s.Extent*s.Near*s.Units
}

// Digits extends an instruction's digits to the whole axis.
func (s Spread) Digits(instruction Digits) Digits {
	var out Digits
	for _, d := range instruction {
		if d.Weight < s.Low {
			var low Digit
			low, d = d.Split(min(d.Size, s.Low/d.Weight))
			out = append(out, low)
		}
		d.Weight *= s.Near
		out = append(out, d)
	}
	return append(out,
		Digit{Size: s.Near, Weight: s.Low},
		Digit{Thread: true, Place: s.Place, Size: s.Units, Weight: s.Extent * s.Near},
		Digit{Size: s.Far, Weight: s.Extent * s.Near * s.Units},
	).Canonical()
}
