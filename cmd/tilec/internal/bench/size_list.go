package bench

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"tilec"
)

// A suite without the column op lists sizes for one kernel, as aiter's files of M, N and K do.

// sizeList is such a file, read for a kernel.
type sizeList struct {
	kernel  string
	rows    []sizeRow
	ignored []string // columns
}

type sizeRow struct {
	id    string
	sizes map[string]size
	set   map[string]string
}

var (
	identifier = regexp.MustCompile(`[\pL_][\pL\pN_]*`)
	// typeColumns gives the parameters that aiter's columns of types set, where the kernel has them.
	typeColumns = map[string][]string{"dtype": {"TA", "TB"}, "outdtype": {"TC"}}
	// torchTypes has the names that are not tilec's own, without "torch.".
	torchTypes = map[string]string{
		"float32": "f32", "float": "f32", "fp32": "f32", "float16": "f16", "half": "f16", "fp16": "f16", "bfloat16": "bf16",
		"int8": "i8", "int32": "i32", "fp8": "f8", "float8_e4m3fn": "f8e4m3", "float8_e4m3fnuz": "f8e4m3fnuz",
		"float8_e5m2": "f8e5m2", "float8_e5m2fnuz": "f8e5m2fnuz",
	}
)

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// listsSizes reports whether the suite is a list of sizes. If it is not, readSuite says what a suite needs.
func (s *Subject) listsSizes() bool {
	text, _ := readText(s.Suite)
	header := headerOf(string(text))
	if header == nil || hasName(header, "op") {
		return false
	}
	if hasName(header, "M") && hasName(header, "N") && hasName(header, "K") {
		return true
	}
	_, kernel, err := s.listedKernel()
	return err == nil && len(sizeColumns(kernel, header)) > 0
}

func (s *Subject) listedKernel() (name string, kernel *tilec.Kernel, err error) {
	if len(s.Names) > 1 {
		return "", nil, fmt.Errorf("%s lists sizes, so name one kernel", s.Suite)
	}
	name = cmp.Or(strings.Join(s.Names, ""), "gemm")
	kernel, err = tilec.Load(name, tilec.Options{Kernel: s.Kernel})
	return name, kernel, err
}

// sizeColumns returns the names in the kernel's shapes that the header has, in the header's order.
func sizeColumns(kernel *tilec.Kernel, header []string) (columns []string) {
	declared, _ := kernel.Declarations(nil, nil) // a built object may have none, and so takes no list
	var names []string
	for _, arg := range declared {
		names = append(names, identifier.FindAllString(strings.Join(arg.Shape, " "), -1)...)
	}
	for _, cell := range header {
		if i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, cell) }); i >= 0 {
			columns = append(columns, names[i])
		}
	}
	return columns
}

// hasParameter looks for a name among the parameters of a kernel's signature.
func hasParameter(kernel *tilec.Kernel, name string) bool {
	return regexp.MustCompile(`^[^(<]*<(.*, )?` + name + `( =|,|>)`).MatchString(kernel.String())
}

// readSizeList drops repeated rows, which lists that were tuned for several cards have.
func (s *Subject) readSizeList() (list sizeList, err error) {
	name, kernel, err := s.listedKernel()
	if err != nil {
		return list, err
	}
	text, err := readText(s.Suite)
	if err != nil {
		return list, err
	}
	header := headerOf(string(text))
	sizes := sizeColumns(kernel, header)
	if len(sizes) == 0 {
		return list, fmt.Errorf("no column of %s is a size of %s", s.Suite, kernel)
	}
	var types []string
	for _, column := range slices.Sorted(maps.Keys(typeColumns)) {
		if hasName(header, column) && hasParameter(kernel, typeColumns[column][0]) {
			types = append(types, column)
		}
	}
	columns := slices.Concat(sizes, types)
	list = sizeList{kernel: name, ignored: slices.DeleteFunc(header, func(cell string) bool { return cell == "" || hasName(columns, cell) })}
	seen := map[string]bool{}
	err = readTable(s.Suite, string(text), columns, func(cells []string) error {
		row, err := s.parseSizeRow(sizes, types, cells)
		if !seen[row.id] {
			seen[row.id], list.rows = true, append(list.rows, row)
		}
		return err
	})
	if err == nil && len(list.rows) == 0 {
		err = errors.New(s.Suite + " has no cases")
	}
	return list, err
}

// parseSizeRow reads the sizes and then the types. What the command line gives comes first.
func (s *Subject) parseSizeRow(sizes, types, cells []string) (sizeRow, error) {
	row := sizeRow{sizes: map[string]size{}, set: map[string]string{}}
	maps.Copy(row.sizes, s.Size)
	var extents []string
	for i, name := range sizes {
		var listed size
		if err := listed.UnmarshalText([]byte(strings.TrimSuffix(cells[i], ".0"))); err != nil { // as pandas writes a column of floats
			return row, fmt.Errorf("%s is %q, which is not a size", name, cells[i])
		}
		if _, isGiven := s.Size[name]; !isGiven {
			row.sizes[name] = listed
		}
		extents = append(extents, fmt.Sprint(row.sizes[name]))
	}
	row.id = strings.Join(extents, "x")
	for i, column := range types {
		cell, params := cells[len(sizes)+i], typeColumns[column]
		if cell == "" {
			continue
		}
		name := strings.TrimPrefix(strings.ToLower(cell), "torch.")
		name = cmp.Or(s.Set[params[0]], torchTypes[name], name)
		if _, err := tilec.ParseType(name); err != nil && name != "f8" && name != "bf8" {
			return row, fmt.Errorf("%s is %q, which is no type that tilec knows; --set %s=TYPE overrides it", column, cell, params[0])
		}
		row.id += "_" + name
		for _, param := range params {
			row.set[param] = name
		}
	}
	maps.Copy(row.set, s.Set)
	return row, nil
}

// listedProblems makes each row the problem that its sizes and types would be on the command line.
func (w *worker) listedProblems() (problems []*problem, err error) {
	list, err := w.readSizeList()
	if err != nil {
		return nil, err
	}
	if len(list.ignored) > 0 {
		w.send(message{Note: fmt.Sprintf("these columns of %s are ignored: %s", w.Suite, strings.Join(list.ignored, ", "))})
	}
	for _, row := range list.rows {
		if w.Search != nil && w.Search.ID != row.id {
			continue
		}
		command := *w.Command
		command.Names, command.Size, command.Set = []string{list.kernel}, row.sizes, row.set
		ofRow := &worker{Command: &command, device: w.device, output: w.output} // nothing else sends yet
		p, err := ofRow.kernelProblem()
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", w.Suite, row.id, err)
		}
		p.id, p.options.Set = row.id, row.set
		problems = append(problems, p)
	}
	return problems, nil
}
