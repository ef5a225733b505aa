package bench

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tilec"
)

// suiteCase is a row of a suite's file.
type suiteCase struct {
	id, op    string
	a, b, out tilec.Type
	layoutB   tilec.Layout // of B as N × K
	dims      [][]int      // for each group
	sizes     []int        // of an operator, which has none of the four above
}

var (
	suiteColumns = []string{"id", "op", "a", "b", "out", "layout", "groups", "shape"}
	// An extent is BASE, or BASE+STEPi or BASE+STEPi%MODULUS for group i.
	extentForm = regexp.MustCompile(`^(\d{1,9})(?:\+(\d{1,9})i(?:%([1-9]\d{0,8}))?)?$`)
	// tolerances bound ‖out − ref‖ / ‖ref‖, by the output's type.
	tolerances = map[tilec.Type]float64{tilec.F16: 1e-3, tilec.BF16: 8e-3, tilec.F32: 1e-5, tilec.I8: 0}
)

const mostGroups, mostWork = 1 << 16, 1 << 50

// readSuite returns the cases whose id or op matches a glob; with no globs, all.
func readSuite(file string, globs []string) ([]suiteCase, error) {
	text, err := readText(file)
	if err != nil {
		return nil, err
	}
	var cases []suiteCase
	columns, parse := suiteColumns, parseCase
	if hasColumns(string(text), operatorColumns) && !hasColumns(string(text), suiteColumns) {
		columns, parse = operatorColumns, parseOperatorCase
	}
	err = readTable(file, string(text), columns, func(row []string) error {
		c, err := parse(row)
		cases = append(cases, c)
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(cases) == 0 {
		return nil, fmt.Errorf("%s has no cases", file)
	}
	return selectCases(file, cases, globs)
}

// readText reads UTF-8, or what a byte order mark says.
func readText(file string) ([]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	return text, err
}

func selectCases(file string, cases []suiteCase, globs []string) ([]suiteCase, error) {
	if len(globs) == 0 {
		globs = []string{"*"}
	}
	for _, glob := range globs {
		if !slices.ContainsFunc(cases, func(c suiteCase) bool { return c.matches(glob) }) {
			return nil, fmt.Errorf("%s has no case whose id or op matches %q", file, glob)
		}
	}
	return slices.DeleteFunc(cases, func(c suiteCase) bool { return !slices.ContainsFunc(globs, c.matches) }), nil
}

func (c suiteCase) matches(glob string) bool {
	id, _ := path.Match(glob, c.id)
	op, _ := path.Match(glob, c.op)
	return id || op
}

func parseCase(row []string) (c suiteCase, err error) {
	for i := 1; i < len(row); i++ {
		row[i] = strings.ToLower(row[i])
	}
	c.id, c.op = row[0], row[1]
	a, b, out, layout, groups, shape := row[2], row[3], row[4], row[5], row[6], row[7]
	rank := 3
	switch {
	case c.id == "":
		return c, errors.New("the id is empty")
	case ops[c.op] == nil:
		return c, unknownOp(c.op, ops)
	case c.op == "transpose":
		b, rank = a, 5
	case layout == "rc":
		c.layoutB = tilec.RowMajor
	case layout == "rr":
		c.layoutB = tilec.ColumnMajor
	default:
		return c, fmt.Errorf("the layout is %q, not rr or rc", layout)
	}
	for i, t := range []*tilec.Type{&c.a, &c.b, &c.out} {
		if *t, err = parseType([]string{a, b, out}[i]); err != nil {
			return c, err
		}
	}
	if _, ok := tolerances[c.out]; !ok {
		return c, fmt.Errorf("the output is %v, not f16, bf16, f32 or i8", c.out)
	}
	if c.op == "int4" && c.b != tilec.U4 {
		return c, fmt.Errorf("op int4 takes b as u4, not %v", c.b)
	}
	count, err := strconv.Atoi(strings.TrimSuffix(groups, ".0")) // as pandas writes a column of floats
	if err != nil || count < 1 || count > mostGroups || count > 1 && c.op != "grouped" {
		return c, fmt.Errorf("op %s cannot have %q groups", c.op, groups)
	}
	for group := range count {
		dims, err := parseShape(shape, rank, group)
		if err != nil {
			return c, err
		}
		c.dims = append(c.dims, dims)
	}
	return c, nil
}

func unknownOp[T any](op string, known map[string]T) error {
	return fmt.Errorf("unknown op %q; the ops are %s", op, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
}

func parseType(name string) (tilec.Type, error) {
	if strings.HasPrefix(name, "e") {
		name = "f8" + name
	}
	t, err := tilec.ParseType(name)
	if err == nil && operands(t) == nil {
		err = fmt.Errorf("a case cannot have the type %v", t)
	}
	return t, err
}

func parseShape(shape string, rank, group int) ([]int, error) {
	var dims []int
	elements := 1.0
	for extent := range strings.SplitSeq(shape, "x") {
		match := extentForm.FindStringSubmatch(strings.TrimSpace(extent))
		if match == nil {
			return nil, fmt.Errorf("the extent %q is not BASE, BASE+STEPi or BASE+STEPi%%MODULUS", extent)
		}
		base, _ := strconv.Atoi(match[1])
		step, _ := strconv.Atoi(match[2])
		step *= group
		if modulus, err := strconv.Atoi(match[3]); err == nil {
			step %= modulus
		}
		dims = append(dims, base+step)
		elements *= float64(base + step)
	}
	if len(dims) != rank || elements == 0 || elements > mostWork {
		return nil, fmt.Errorf("the shape %s is not %d positive extents of a size that can be run", shape, rank)
	}
	return dims, nil
}
