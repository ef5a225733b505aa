package listing

import (
	"strconv"
	"strings"
)

// Class says what an operand is.
type Class int

// The classes of operand.
const (
	Vector  Class = iota // accumulation registers are numbered from 256
	Scalar               // numbered as below
	Integer              // printed in decimal, so sign-extended to any width
	Literal              // printed in hexadecimal: raw bits
	Float
	Null // "null" or "off"
)

// Numbers of the special scalar registers.
const (
	FlatScratch = 128
	VCC         = 106
	Trap        = 108
	M0          = 124
	Exec        = 126
	SCC         = 130
)

// The flat addresses at which LDS and a lane's private memory appear.
const (
	SharedBase  = 1 << 48
	PrivateBase = 2 << 48
)

// Operand is a run of registers or a constant, with its modifiers.
type Operand struct {
	Class                Class
	Register, Count      int
	Bits                 uint64
	Value                float64
	Neg, Abs, Sext, High bool
}

// Instruction is the parsed text of a line.
type Instruction struct {
	Mnemonic  string
	Operands  []Operand
	Modifiers map[string]string // "offset:16", "vmcnt(0)" and "offen" by name
}

var named = map[string]Operand{
	"off":              {Class: Null},
	"null":             {Class: Null},
	"vcc":              {Class: Scalar, Register: VCC, Count: 2},
	"vcc_lo":           {Class: Scalar, Register: VCC, Count: 1},
	"vcc_hi":           {Class: Scalar, Register: VCC + 1, Count: 1},
	"exec":             {Class: Scalar, Register: Exec, Count: 2},
	"exec_lo":          {Class: Scalar, Register: Exec, Count: 1},
	"exec_hi":          {Class: Scalar, Register: Exec + 1, Count: 1},
	"flat_scratch":     {Class: Scalar, Register: FlatScratch, Count: 2},
	"flat_scratch_lo":  {Class: Scalar, Register: FlatScratch, Count: 1},
	"flat_scratch_hi":  {Class: Scalar, Register: FlatScratch + 1, Count: 1},
	"m0":               {Class: Scalar, Register: M0, Count: 1},
	"src_scc":          {Class: Scalar, Register: SCC, Count: 1},
	"src_shared_base":  {Class: Integer, Bits: SharedBase},
	"src_private_base": {Class: Integer, Bits: PrivateBase},
}

var files = []struct {
	prefix      string
	class       Class
	first, size int
}{{"v", Vector, 0, 256}, {"a", Vector, 256, 256}, {"s", Scalar, 0, 106}, {"ttmp", Scalar, Trap, 16}}

// Parse splits an instruction. Whatever is not an operand counts as a modifier.
func Parse(text string) Instruction {
	mnemonic, rest, _ := strings.Cut(strings.TrimSpace(text), " ")
	in := Instruction{Mnemonic: mnemonic, Modifiers: map[string]string{}}
	for _, token := range tokens(rest) {
		if operand, ok := parseOperand(token); ok {
			in.Operands = append(in.Operands, operand)
		} else if i := strings.IndexAny(token, ":("); i >= 0 {
			in.Modifiers[token[:i]] = strings.Trim(token[i:], ":()[]")
		} else {
			in.Modifiers[token] = ""
		}
	}
	return in
}

// tokens splits at the commas and spaces that are outside brackets.
func tokens(text string) []string {
	var all []string
	depth, start := 0, 0
	for i, c := range text + " " {
		switch {
		case c == '(' || c == '[':
			depth++
		case c == ')' || c == ']':
			depth--
		case depth == 0 && (c == ',' || c == ' '):
			if i > start {
				all = append(all, text[start:i])
			}
			start = i + 1
		}
	}
	return all
}

func unwrap(token, before, after string) (string, bool) {
	if len(token) > len(before)+len(after) && strings.HasPrefix(token, before) && strings.HasSuffix(token, after) {
		return token[len(before) : len(token)-len(after)], true
	}
	return token, false
}

func parseOperand(token string) (Operand, bool) {
	if operand, ok := parseNumber(token); ok {
		return operand, true
	}
	token, minus := unwrap(token, "-", "")
	token, neg := unwrap(token, "neg(", ")")
	token, sext := unwrap(token, "sext(", ")")
	token, abs := unwrap(token, "|", "|")
	token, _ = unwrap(token, "lit(", ")")
	token, high := unwrap(token, "", ".h")
	token, _ = unwrap(token, "", ".l")
	operand, ok := named[token]
	if !ok {
		operand, ok = parseRegisters(token)
	}
	if !ok {
		operand, ok = parseNumber(token)
	}
	operand.Neg, operand.Abs, operand.Sext, operand.High = minus || neg, abs, sext, high
	return operand, ok
}

func parseNumber(token string) (Operand, bool) {
	digits := strings.TrimPrefix(token, "-")
	if digits == "" || digits[0] < '0' || digits[0] > '9' {
		return Operand{}, false
	}
	if strings.HasPrefix(token, "0x") {
		bits, err := strconv.ParseUint(token, 0, 64)
		return Operand{Class: Literal, Bits: bits}, err == nil
	}
	if n, err := strconv.ParseInt(token, 0, 64); err == nil {
		return Operand{Class: Integer, Bits: uint64(n)}, true
	}
	value, err := strconv.ParseFloat(token, 64)
	return Operand{Class: Float, Value: value}, err == nil
}

func parseRegisters(token string) (Operand, bool) {
	for _, file := range files {
		numbers, ok := strings.CutPrefix(token, file.prefix)
		if !ok {
			continue
		}
		from, to, isRange := strings.Cut(strings.Trim(numbers, "[]"), ":")
		if !isRange {
			to = from
		}
		first, errFirst := strconv.Atoi(from)
		last, errLast := strconv.Atoi(to)
		if errFirst == nil && errLast == nil && 0 <= first && first <= last && last < file.size {
			return Operand{Class: file.class, Register: file.first + first, Count: last - first + 1}, true
		}
	}
	return Operand{}, false
}
