// Package bench is the command tilec bench: it checks and times one kernel, or a suite
// of cases, through the public API alone.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"strconv"
	"strings"
	"time"

	"tilec"
)

// Command holds the command line, for kong.
type Command struct {
	Subject
	Peers     string   `placeholder:"JSONL" help:"Compare with the best exact peer of each case in this file."`
	Try       []string `sep:"none" placeholder:"'KEY=VALUE ...'" help:"Time these settings, such as 'block.m=128 buffers=4' or 'schedule=NAME'. Repeat it to compare several on the same data; an empty one is the compiler's choice."`
	Sustained bool     `help:"Also time two seconds of continuous load."`
	NoTime    bool     `help:"Only check, and compare the runs."`
	JSON      bool     `name:"json" help:"Print one JSON line for each result."`
	NoCheck   bool     `group:"One kernel" help:"Do not compare the result with a reference."`

	Worker bool    `hidden:"" json:"-"`
	Search *search `kong:"-"` // if it is set, each try names a candidate
}

// Subject says what is timed, and where.
type Subject struct {
	Names []string `arg:"" optional:"" name:"kernel" help:"A .tile file or a stdlib name. With a --suite of cases: globs over their ids and ops."`

	Suite   string        `placeholder:"CSV" help:"Time the cases of this file, or the kernel at each row of sizes, such as M,N,K."`
	Device  string        `placeholder:"DEVICE" help:"Where to run: hip:0, cuda:0, emu:gfx942 or interp. By default the first GPU."`
	Timeout time.Duration `default:"20s" help:"Give up on a kernel that keeps a GPU busy for this long."`
	Runs    int           `default:"2" placeholder:"N" help:"Demand the same bits of this many runs; 2 by default."`

	Set      map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"Fix a parameter or a schedule key."`
	Schedule string            `placeholder:"NAME" help:"Use this declared schedule."`
	Layout   map[string]string `mapsep:"," placeholder:"NAME=row|col|packed" help:"How an argument lies in memory. A suite takes only packed."`

	Kernel  string            `group:"One kernel" placeholder:"NAME" help:"Which kernel, if the file has several."`
	Size    map[string]size   `group:"One kernel" mapsep:"," placeholder:"NAME=N" help:"Give a size."`
	Value   map[string]string `group:"One kernel" mapsep:"none" placeholder:"NAME=N,..." help:"Give a scalar, or the elements of a tensor of indices."`
	Grouped bool              `group:"One kernel" help:"Launch as a group of one."`
	Flops   string            `group:"One kernel" placeholder:"PRODUCT" help:"The work of a call. With sizes M, N and K it is 2*M*N*K by default."`
}

// size is a number of --size.
type size int

func (s *size) UnmarshalText(text []byte) error {
	number, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 31)
	*s = size(number)
	return err
}

func (s size) MarshalText() ([]byte, error) { return strconv.AppendInt(nil, int64(s), 10), nil }

// trim drops the spaces around the names and values of the flags that take NAME=VALUE.
func (s *Subject) trim() {
	for _, pairs := range []map[string]string{s.Set, s.Layout, s.Value} {
		for name, value := range maps.Clone(pairs) {
			delete(pairs, name)
			pairs[strings.TrimSpace(name)] = strings.TrimSpace(value)
		}
	}
	for name, value := range maps.Clone(s.Size) {
		delete(s.Size, name)
		s.Size[strings.TrimSpace(name)] = value
	}
}

// Validate finds wrong usage.
func (c *Command) Validate() error {
	c.trim()
	oneKernel := c.Kernel != "" || len(c.Size) > 0 || len(c.Value) > 0 || c.Grouped || c.Flops != "" || c.NoCheck
	hasCases := c.Suite != "" && !c.listsSizes()
	switch {
	case c.Worker:
		return nil
	case c.Suite == "" && len(c.Names) != 1:
		return errors.New("name one kernel, or give --suite")
	case hasCases && oneKernel:
		return errors.New("--kernel, --size, --value, --grouped, --flops and --no-check are for one kernel, not for --suite, unless that lists sizes")
	case c.Timeout <= 0:
		return errors.New("--timeout must be positive")
	case c.Runs < 1:
		return errors.New("--runs must be positive")
	case c.NoTime && (c.Sustained || c.Peers != ""):
		return errors.New("--sustained and --peers need times, so they do not go with --no-time")
	}
	for name, layout := range c.Layout {
		switch l := tilec.Layout(layout); {
		case l != tilec.RowMajor && l != tilec.ColumnMajor && l != tilec.Packed:
			return fmt.Errorf("--layout %s=%s: the layouts are row, col and packed", name, layout)
		case l != tilec.Packed && hasCases:
			return fmt.Errorf("--layout %s=%s: a suite's cases give their own layouts", name, layout)
		}
	}
	for _, try := range c.Try {
		if _, err := c.options(tilec.Options{}, try); err != nil {
			return err
		}
	}
	return nil
}

// Run runs the command.
func (c *Command) Run(ctx context.Context) error {
	if c.Worker {
		return serve(ctx, os.Stdin, os.Stdout)
	}
	return c.run(ctx, os.Stdout, os.Stderr)
}

func (c *Command) run(ctx context.Context, stdout, stderr io.Writer) error {
	ids, kinds, err := c.selected()
	if err != nil {
		return err
	}
	peers, err := readPeers(c.Peers)
	if err != nil {
		return err
	}
	report := newReport(c, ids, kinds, peers, stdout, stderr)
	if err := c.supervise(ctx, ids, report, stderr); err != nil {
		return err
	}
	return report.finish()
}

// selected names the problems to be timed, and gives the op and type of those of a suite.
func (c *Command) selected() (ids []string, kinds map[string]string, err error) {
	if c.Suite == "" {
		return c.Names, nil, nil
	}
	kinds = map[string]string{}
	if c.listsSizes() {
		list, err := c.readSizeList()
		for _, row := range list.rows {
			ids, kinds[row.id] = append(ids, row.id), list.kernel
		}
		return ids, kinds, err
	}
	cases, err := readSuite(c.Suite, c.Names)
	for _, selected := range cases {
		ids = append(ids, selected.id)
		if kinds[selected.id] = selected.op; selected.sizes == nil {
			kinds[selected.id] = fmt.Sprintf("%s %s", selected.op, selected.a)
		}
	}
	return ids, kinds, err
}

func (c *Command) tries() []string {
	if len(c.Try) == 0 {
		return []string{""}
	}
	return c.Try
}

// options lays the command's settings over a problem's, and a try's over both.
func (c *Command) options(base tilec.Options, try string) (tilec.Options, error) {
	options := base
	options.Kernel, options.Schedule, options.Grouped = c.Kernel, c.Schedule, base.Grouped || c.Grouped
	options.Set, options.Layouts = map[string]string{}, map[string]tilec.Layout{}
	maps.Copy(options.Set, base.Set)
	maps.Copy(options.Set, c.Set)
	for name, layout := range c.Layout {
		options.Layouts[name] = tilec.Layout(layout)
	}
	for setting := range strings.FieldsSeq(try) {
		switch key, value, _ := strings.Cut(setting, "="); {
		case key == "" || value == "":
			return options, fmt.Errorf("--try %q: %q is not KEY=VALUE", try, setting)
		case key == "schedule":
			options.Schedule = value
		default:
			options.Set[key] = value
		}
	}
	return options, nil
}
