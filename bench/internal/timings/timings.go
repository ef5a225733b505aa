// Package timings holds the measurements that the cost model is fitted to: GEMMs, each under many schedules.
package timings

import (
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
)

// Case is one GEMM. Op and Type are as in a suite of tilec bench, and B is contiguous along K.
type Case struct {
	Op, Type string
	M, N, K  int
}

// Timing is the time of a case under a schedule, which is keys as in "block=(m: 64, n: 64);buffers=4".
type Timing struct {
	Case
	Schedule string
	Micros   float64
}

// Call says how a case calls the stdlib.
type Call struct {
	Kernel      string
	Params      map[string]string
	ColumnMajor []string
}

// Call returns the case's call, or an error if the op is unknown.
func (c Case) Call() (Call, error) {
	typed := map[string]string{"TA": c.Type, "TB": c.Type, "TC": "bf16"}
	switch c.Op {
	case "gemm":
		typed["TC"] = c.Type
		return Call{"gemm", typed, nil}, nil
	case "requant":
		return Call{"gemm_requant", map[string]string{"ROUND": "1"}, nil}, nil
	case "scale_rowcol":
		return Call{"gemm_rowcol", typed, nil}, nil
	case "scale_block":
		typed["GN"] = "128"
		return Call{"gemm_abquant", typed, []string{"aq"}}, nil
	case "mxfp4":
		typed["TSA"], typed["TSB"], typed["GK"] = "f8e8m0", "f8e8m0", "32"
		return Call{"gemm_abquant", typed, nil}, nil
	case "scale_b":
		return Call{"gemm_bquant", typed, []string{"bq"}}, nil
	case "int4":
		return Call{"gemm_w4", map[string]string{"T": c.Type}, []string{"bq", "bz"}}, nil
	}
	return Call{}, fmt.Errorf("there is no op %q", c.Op)
}

// Keys splits a schedule.
func (t Timing) Keys() map[string]string {
	keys := map[string]string{}
	for setting := range strings.SplitSeq(t.Schedule, ";") {
		key, value, _ := strings.Cut(setting, "=")
		keys[key] = value
	}
	return keys
}

var header = []string{"op", "type", "M", "N", "K", "schedule", "us"}

// Write stores timings as compressed CSV.
func Write(to io.Writer, list []Timing) error {
	rows := [][]string{header}
	for _, t := range list {
		rows = append(rows, []string{t.Op, t.Type, strconv.Itoa(t.M), strconv.Itoa(t.N), strconv.Itoa(t.K), t.Schedule, fmt.Sprintf("%.2f", t.Micros)})
	}
	compressed := gzip.NewWriter(to)
	return errors.Join(csv.NewWriter(compressed).WriteAll(rows), compressed.Close())
}

// Read loads what Write stored.
func Read(path string) (list []Timing, err error) {
	rows, err := Table(path)
	for i, row := range rows {
		t := Timing{Case: Case{Op: row["op"], Type: row["type"]}, Schedule: row["schedule"]}
		if _, err := fmt.Sscan(row["M"]+" "+row["N"]+" "+row["K"]+" "+row["us"], &t.M, &t.N, &t.K, &t.Micros); err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, i+2, err)
		}
		list = append(list, t)
	}
	return list, err
}

// Table reads a CSV file, which may be compressed, as one map for each row.
func Table(path string) (table []map[string]string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var text io.Reader = file
	if strings.HasSuffix(path, ".gz") {
		if text, err = gzip.NewReader(file); err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
	}
	rows, err := csv.NewReader(text).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for i := 1; i < len(rows); i++ {
		table = append(table, map[string]string{})
		for column, name := range rows[0] {
			table[i-1][name] = rows[i][column]
		}
	}
	return table, nil
}
