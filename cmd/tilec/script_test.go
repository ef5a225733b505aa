package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"tilec/internal/strided"
	"tilec/internal/testenv"
	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
)

func TestMain(m *testing.M) { testscript.Main(m, map[string]func(){"tilec": main}) }

// TestScripts runs the scripts that need no LLVM, with none to be found.
func TestScripts(t *testing.T) {
	runScripts(t, "*.txtar", func(env *testscript.Env) string { return filepath.Join(env.WorkDir, "no-llvm") })
}

func TestScriptsWithLLVM(t *testing.T) {
	llc, err := filepath.EvalSymlinks(testenv.LLVM(t).LLC)
	if err != nil {
		t.Fatal(err)
	}
	runScripts(t, "llvm/*.txtar", func(*testscript.Env) string { return filepath.Dir(llc) })
}

func runScripts(t *testing.T, pattern string, llvm func(*testscript.Env) string) {
	root := testenv.Root(t)
	files, err := filepath.Glob(filepath.Join(root, "tests", "scripts", pattern))
	if err != nil || len(files) == 0 {
		t.Fatalf("no scripts match %s", pattern)
	}
	testscript.Run(t, testscript.Params{
		Files: files,
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"status": status, "tensors": tensors, "float64": float64File},
		Setup: func(env *testscript.Env) error {
			env.Setenv("EXAMPLES", filepath.Join(root, "examples"))
			env.Setenv("TILEC_CACHE", filepath.Join(env.WorkDir, ".cache"))
			env.Setenv("TILEC_DEVICE", "interp")
			env.Setenv("TILEC_PTXAS", filepath.Join(env.WorkDir, "ptxas")) // missing, unless a script brings one
			env.Setenv("TILEC_LLVM", llvm(env))
			return nil
		},
	})
}

// status N PROGRAM ARGS... runs a program that must exit with N.
func status(ts *testscript.TestScript, _ bool, args []string) {
	got := 0
	if exit, ok := errors.AsType[*exec.ExitError](ts.Exec(args[1], args[2:]...)); ok {
		got = exit.ExitCode()
	}
	if strconv.Itoa(got) != args[0] {
		ts.Fatalf("the exit status is %d, want %s", got, args[0])
	}
}

// tensors FILE NAME:TYPE:SHAPE:VALUES... writes a file, as in a:f16:1,2:0.5,3.
func tensors(ts *testscript.TestScript, _ bool, args []string) {
	var all []tensorfile.Tensor
	for _, arg := range args[1:] {
		parts := strings.Split(arg, ":")
		tensor := tensorfile.Tensor{Name: parts[0]}
		tensor.Type, _ = elem.Parse(parts[1])
		for extent := range strings.FieldsFuncSeq(parts[2], func(r rune) bool { return r == ',' }) {
			n, err := strconv.Atoi(extent)
			ts.Check(err)
			tensor.Shape = append(tensor.Shape, n)
		}
		tensor.Data = make([]byte, strided.RowMajor(tensor.Type, tensor.Shape).Bytes())
		for i, word := range strings.Split(parts[3], ",") {
			value, err := strconv.ParseFloat(word, 64)
			ts.Check(err)
			strided.Set(tensor.Type, tensor.Data, i, tensor.Type.Encode(value))
		}
		all = append(all, tensor)
	}
	ts.Check(tensorfile.Write(ts.MkAbs(args[0]), all, nil))
}

// float64 FILE BYTE-ORDER FORTRAN-ORDER SHAPE VALUES writes a .npy file, as in x.npy < False 1,2 0.5,3.
func float64File(ts *testscript.TestScript, _ bool, args []string) {
	header := fmt.Sprintf("{'descr': '%sf8', 'fortran_order': %s, 'shape': (%s), }\n", args[1], args[2], args[3])
	data := append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), header...)
	order := map[string]binary.AppendByteOrder{"<": binary.LittleEndian, ">": binary.BigEndian}[args[1]]
	for word := range strings.SplitSeq(args[4], ",") {
		value, err := strconv.ParseFloat(word, 64)
		ts.Check(err)
		data = order.AppendUint64(data, math.Float64bits(value))
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}
