// Command tilec compiles, runs and checks kernels written in the tile language.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"tilec"
	"tilec/cmd/tilec/internal/bench"
	"tilec/cmd/tilec/internal/profile"
)

const description = `Compiles kernels in the tile language for AMD and NVIDIA GPUs, and runs them.

KERNEL is a .tile file or a name from "tilec list". For example:

    tilec build gemm_bquant --target gfx942
    tilec run gemm --size M=64,N=128,K=256 --verify
    tilec run gemm_bquant --in layer.safetensors --out c.safetensors`

type commands struct {
	Build   buildCommand   `cmd:"" help:"Compile a kernel to a code object and its manifest."`
	Run     runCommand     `cmd:"" help:"Run a kernel on tensors from files, or on random ones."`
	Check   checkCommand   `cmd:"" help:"Report the mistakes in kernels and schedules, and what slows them."`
	Explain explainCommand `cmd:"" help:"Show how a kernel is scheduled, and what it costs."`
	Bench   bench.Command  `cmd:"" help:"Check and time a kernel, or a suite of cases."`
	Tune    tuneCommand    `cmd:"" help:"Find the fastest schedule on a GPU, and keep it for later launches and builds."`
	Profile struct{}       `cmd:"" help:"Take the arguments of Composable Kernel's programs, and answer as they do."`
	Fmt     fmtCommand     `cmd:"" help:"Lay out source in the standard way."`
	LSP     lspCommand     `cmd:"" name:"lsp" help:"Serve an editor: mistakes as you type, types on hover, definitions and formatting."`
	List    listCommand    `cmd:"" help:"List the stdlib's kernels."`
	Devices devicesCommand `cmd:"" help:"List the devices, or test one."`
	Version versionCommand `cmd:"" help:"Print the version, and the LLVM that is used."`

	Completion completionCommand `cmd:"" help:"Print the script that completes commands in a shell."`
}

// console is where a command reads and writes.
type console struct {
	in       io.Reader
	out, err io.Writer
}

// printf writes to standard output. Like fmt.Printf it goes on if nobody is reading.
func (c console) printf(format string, args ...any) { _, _ = fmt.Fprintf(c.out, format, args...) }

func (c console) warnf(format string, args ...any) { _, _ = fmt.Fprintf(c.err, format, args...) }

// usageError is a mistake in the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends what the first could not, such as a kernel on a GPU.
	context.AfterFunc(ctx, stop)
	os.Exit(execute(ctx, os.Args[1:], console{os.Stdin, os.Stdout, os.Stderr}))
}

func newParser(ctx context.Context, c console) *kong.Kong {
	return kong.Must(new(commands),
		kong.Name("tilec"), kong.Description(description), kong.Writers(c.out, c.err),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.Vars{"target": tilec.DefaultTarget, "targets": strings.Join(tilec.Targets(), ", ")},
		kong.BindTo(ctx, (*context.Context)(nil)), kong.Bind(c))
}

// flagsLast moves flags behind the other words, since kong ends a list of those at the first flag.
func flagsLast(parser *kong.Kong, args []string) []string {
	if len(args) == 0 || slices.Contains(args, "--") {
		return args
	}
	takesValue := map[string]bool{}
	for _, command := range parser.Model.Children {
		for _, flag := range command.Flags {
			if command.Name == args[0] && !flag.IsBool() {
				takesValue["--"+flag.Name], takesValue["-"+string(flag.Short)] = true, true
			}
		}
	}
	var words, flags []string
	for i, arg := range args {
		if len(arg) > 1 && arg[0] == '-' || i > 0 && takesValue[args[i-1]] {
			flags = append(flags, arg)
		} else {
			words = append(words, arg)
		}
	}
	return append(words, flags...)
}

// execute returns the exit status: 0 on success, 1 on a failure, 2 on wrong usage.
func execute(ctx context.Context, args []string, c console) int {
	if len(args) == 1 && args[0] == "--version" {
		args = []string{"version"}
	}
	if len(args) > 0 && args[0] == "help" {
		args = append(args[1:], "--help")
	}
	if len(args) > 0 && args[0] == "profile" {
		return profile.Main(ctx, args[1:], c.out, c.err)
	}
	parser := newParser(ctx, c)
	completeLine(parser)
	parsed, err := parser.Parse(flagsLast(parser, args))
	if err != nil {
		c.warnf("tilec: %v\nRun \"tilec --help\" for usage.\n", err)
		return 2
	}
	err = parsed.Run()
	switch {
	case err == nil:
		return 0
	case ctx.Err() != nil:
		c.warnf("tilec: interrupted\n")
	case startsWithPlace(err):
		c.warnf("%v\n", err)
	default:
		c.warnf("tilec: %v\n", err)
	}
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

var place = regexp.MustCompile(`^[^\n]*?:\d+:\d+: `)

// startsWithPlace reports whether an editor can jump to the message as it is.
func startsWithPlace(err error) bool { return place.MatchString(err.Error()) }
