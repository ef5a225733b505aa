// Package profile is `tilec profile`: it takes the arguments of Composable Kernel's
// programs, and prints and exits as they do.
package profile

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"

	"tilec"
)

// operation is one of CK's programs.
type operation struct {
	name, summary string
	run           func(s *session, args []string) error
	failure       int // its exit status when it fails
}

var operations = []operation{
	{"gemm", "GEMM", plainGemm, 1},
	{"gemm_universal", "GEMM with mixed types and split K", universalGemm, 1},
	{"gemm_quantization", "int8 GEMM with requantisation", gemmQuantization, 1},
	{"transpose", "NCDHW to NDHWC", transpose, 1},
	{"cgemm", "complex GEMM", cgemm, 1},
	{"grouped_gemm", "many GEMMs in one launch", groupedGemm, 1},
	{"grouped_gemm_quant", "many quantised GEMMs in one launch", groupedGemmQuant, 1},
	{"gemm_quant", "GEMM with block, row and column, or tensor scales", gemmQuant, 255},
}

// errReported is a failure about which all has been said.
var errReported = errors.New("failed")

// Main runs the operation that args begin with, and returns the exit status.
func Main(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	s := &session{ctx: ctx, stdout: stdout, stderr: stderr}
	if len(args) == 0 || isHelp(args[0]) {
		s.printf("usage: tilec profile OPERATION ARGUMENTS\n\nThe arguments are Composable Kernel's; -h after an operation lists them.\nTILEC_DEVICE picks the device.\n\n")
		for _, op := range operations {
			s.printf("  %-20s%s\n", op.name, op.summary)
		}
		return 0
	}
	i := slices.IndexFunc(operations, func(op operation) bool { return op.name == args[0] })
	if i < 0 {
		s.warnf("cannot find operation: %s\n`tilec profile -h` lists them\n", args[0])
		return 1
	}
	err := operations[i].run(s, args[1:])
	if s.device != nil {
		if closing := s.device.Close(); err == nil {
			err = closing
		}
	}
	if err == nil {
		return 0
	}
	if !errors.Is(err, errReported) {
		s.warnf("tilec profile %s: %v\n", args[0], err)
	}
	return operations[i].failure
}

func isHelp(arg string) bool { return arg == "-h" || arg == "--help" }

// session is one run of an operation.
type session struct {
	ctx            context.Context
	stdout, stderr io.Writer
	device         *tilec.Device
}

func (s *session) printf(format string, args ...any) { _, _ = fmt.Fprintf(s.stdout, format, args...) }
func (s *session) warnf(format string, args ...any)  { _, _ = fmt.Fprintf(s.stderr, format, args...) }

// open opens the default device, or with a positive index another GPU of its kind.
// It names the device on stderr, since CK's output has no place for it.
func (s *session) open(index int) (err error) {
	if s.device, err = tilec.Open(""); err != nil {
		return err
	}
	if first := s.device.Info(); index != 0 {
		if first.Emulated {
			return fmt.Errorf("there is no device %d: %s is not a GPU", index, first.Name)
		}
		if err = s.device.Close(); err != nil {
			return err
		}
		kind, _, _ := strings.Cut(first.Name, ":")
		if s.device, err = tilec.Open(kind + ":" + strconv.Itoa(index)); err != nil {
			return err
		}
	}
	s.warnf("device: %s (%s)\n", s.device.Info().Name, s.device.Info().Model)
	return nil
}

// mark ends each line that holds a time.
func (s *session) mark() string {
	if s.device.Info().Emulated {
		return " (emulated)"
	}
	return ""
}

// number prints as C++ streams do.
func number(x float64) string {
	if math.IsInf(x, 0) || math.IsNaN(x) {
		return strings.ToLower(strings.TrimPrefix(fmt.Sprint(x), "+"))
	}
	return strconv.FormatFloat(x, 'g', 6, 64)
}
