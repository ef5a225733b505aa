package lsp

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"slices"
	"time"

	"tilec/internal/child"
	"tilec/internal/diag"
	"tilec/internal/host/jit"
)

// The passes take seconds for all targets, and cannot be interrupted. So they run in a process of
// their own, which the next change ends, and whose worst failure costs only this review.

const reviewLimit = time.Minute

// job is what a review reads from its standard input.
type job struct {
	Name    string
	Text    []byte
	Imports map[string][]byte
	Kernels []string
	Targets []string
}

// Review does one job. Whenever a target adds something, it writes a line with all that it has found so far.
func Review(ctx context.Context, in io.Reader, out io.Writer) error {
	var work job
	if err := json.NewDecoder(in).Decode(&work); err != nil {
		return err
	}
	targets, err := lookupTargets(work.Targets)
	if err != nil {
		return err
	}
	var choices []*jit.Choice
	var found []*diag.Diagnostic
	add := func(d *diag.Diagnostic) {
		if !slices.ContainsFunc(found, func(seen *diag.Diagnostic) bool { return seen.Error() == d.Error() }) {
			found = append(found, d)
		}
	}
	var written []byte
	for i := range targets {
		for _, kernel := range work.Kernels {
			checker := jit.Checker{Read: work.read, Options: jit.Options{Kernel: kernel, Warn: add}, Targets: targets[i : i+1]}
			more, err := checker.Check(work.Name, work.Text)
			choices = append(choices, more...)
			for _, mistake := range flatten(err) {
				add(mistake)
			}
		}
		review, err := jit.ReviewOf(ctx, choices, false)
		if err != nil {
			return err
		}
		all := slices.Clone(found)
		for _, finding := range review.Findings {
			all = append(all, finding.Diagnostic)
		}
		line, err := json.Marshal(all)
		if err == nil && len(all) > 0 && !bytes.Equal(line, written) {
			_, err = fmt.Fprintf(out, "%s\n", line)
			written = line
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (j job) read(name string) ([]byte, error) {
	if text, ok := j.Imports[name]; ok {
		return text, nil
	}
	return nil, fs.ErrNotExist
}

// runReview gives show each line of a review.
func runReview(ctx context.Context, config Config, work job, show func([]*diag.Diagnostic)) error {
	ctx, cancel := context.WithTimeoutCause(ctx, reviewLimit, errors.New("that took more than a minute"))
	defer cancel()
	input, err := json.Marshal(work)
	if err != nil {
		return err
	}
	command := exec.CommandContext(ctx, config.Reviewer[0], config.Reviewer[1:]...)
	command.Stdin, command.Stderr = bytes.NewReader(input), config.Log
	output, err := command.StdoutPipe()
	if err != nil {
		return err
	}
	defer child.Tie(command)()
	if err := command.Start(); err != nil {
		return err
	}
	for lines := json.NewDecoder(output); ; {
		var found []*diag.Diagnostic
		if lines.Decode(&found) != nil {
			break
		}
		show(found)
	}
	if err := command.Wait(); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}
