// Package listing reads the text that llvm-objdump prints for AMDGPU code.
package listing

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Line is one instruction.
type Line struct {
	Address uint64
	Bytes   int
	Word    uint32 // the first of its encoding
	Text    string
	Source  string // "file:line", if known
}

var sourceLine = regexp.MustCompile(`^; (.+:\d+)( \(discriminator \d+\))?$`)

// Read returns the instructions in order of address.
func Read(text string) []Line {
	var lines []Line
	source := ""
	for row := range strings.Lines(text) {
		row = strings.TrimSpace(row)
		if strings.HasPrefix(row, ";") {
			if match := sourceLine.FindStringSubmatch(row); match != nil {
				source = match[1]
			}
		} else if line, ok := readLine(row); ok {
			line.Source = source
			lines = append(lines, line)
		} else if strings.HasSuffix(row, ">:") {
			source = ""
		}
	}
	slices.SortStableFunc(lines, func(a, b Line) int { return cmp.Compare(a.Address, b.Address) })
	return lines
}

// readLine reads "TEXT // ADDRESS: WORD WORD <target>".
func readLine(row string) (Line, bool) {
	text, comment, _ := strings.Cut(row, "// ")
	addressText, encoding, _ := strings.Cut(comment, ": ")
	address, err := strconv.ParseUint(addressText, 16, 64)
	if err != nil {
		return Line{}, false
	}
	line := Line{Address: address, Text: strings.TrimSpace(text)}
	for field := range strings.FieldsSeq(encoding) {
		word, err := strconv.ParseUint(field, 16, 32)
		if err != nil {
			break
		}
		if line.Bytes == 0 {
			line.Word = uint32(word)
		}
		line.Bytes += 4
	}
	return line, line.Bytes > 0
}

// Find returns the index of the instruction at an address.
func Find(lines []Line, address uint64) (int, bool) {
	return slices.BinarySearchFunc(lines, address, func(l Line, a uint64) int { return cmp.Compare(l.Address, a) })
}
