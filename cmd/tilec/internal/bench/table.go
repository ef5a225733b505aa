package bench

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
)

// separatorHint is a first line that is only there for Excel.
var separatorHint = regexp.MustCompile(`^sep=.\n`)

var errLacksColumns = errors.New("the header lacks")

// newTableReader takes any line ends and separators.
func newTableReader(text string) *csv.Reader {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	text = separatorHint.ReplaceAllString(text, "\n")
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.FieldsPerRecord = separator(text), -1
	reader.TrimLeadingSpace = reader.Comma != '\t' // it would swallow empty cells
	return reader
}

// headerOf returns the names of a table's columns, or nil.
func headerOf(text string) []string {
	for reader := newTableReader(text); ; {
		cells, err := reader.Read()
		if err != nil {
			return nil
		}
		if cells = trimmed(cells); !isBlank(cells) {
			return cells
		}
	}
}

func trimmed(cells []string) []string {
	for i, cell := range cells {
		cells[i] = strings.TrimSpace(cell)
	}
	return cells
}

// readTable gives each row's cells to visit, trimmed and in the order of the named columns.
// The header names them in any order and case, among any others. Empty rows are skipped.
func readTable(file, text string, columns []string, visit func(row []string) error) error {
	reader := newTableReader(text)
	var places []int
	var width int
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("%s: %w", file, err)
		}
		cells = trimmed(cells)
		switch {
		case isBlank(cells):
		case places == nil:
			places, err = findColumns(cells, columns)
			width = len(cells)
		case len(cells) <= slices.Max(places) || !isBlank(cells[min(width, len(cells)):]):
			err = fmt.Errorf("wrong number of fields: %d, and the header has %d", len(cells), width)
		default:
			var row []string
			for _, place := range places {
				row = append(row, cells[place])
			}
			err = visit(row)
		}
		if err != nil {
			line, _ := reader.FieldPos(0)
			return fmt.Errorf("%s:%d: %w", file, line, err)
		}
	}
}

// hasColumns reports whether a table's header names them all.
func hasColumns(text string, columns []string) bool {
	return !errors.Is(readTable("", text, columns, func([]string) error { return nil }), errLacksColumns)
}

func isBlank(cells []string) bool { return strings.Join(cells, "") == "" }

// separator is the commonest of comma, semicolon and tab in the first line.
func separator(text string) rune {
	header, _, _ := strings.Cut(strings.TrimSpace(text), "\n")
	return slices.MaxFunc([]rune(",;\t"), func(x, y rune) int {
		return strings.Count(header, string(x)) - strings.Count(header, string(y))
	})
}

func findColumns(header, columns []string) ([]int, error) {
	var places []int
	var missing []string
	for _, column := range columns {
		isColumn := func(cell string) bool { return strings.EqualFold(cell, column) }
		place := slices.IndexFunc(header, isColumn)
		if place < 0 {
			missing = append(missing, column)
		} else if slices.ContainsFunc(header[place+1:], isColumn) {
			return nil, fmt.Errorf("the header has two columns named %s", column)
		}
		places = append(places, place)
	}
	if missing != nil {
		return nil, fmt.Errorf("%w %s; it must be the first line, with commas, semicolons or tabs, and reads as %.40q",
			errLacksColumns, strings.Join(missing, ", "), header[:min(len(header), 12)])
	}
	return places, nil
}
