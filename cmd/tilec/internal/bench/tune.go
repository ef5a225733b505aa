package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"tilec"
	"tilec/internal/host/tuning"
	"tilec/internal/prediction"
)

// finalists is how many of the fastest are timed again, so that one lucky sample wins nothing.
const finalists = 3

// Tune holds the command line of tilec tune, for kong.
type Tune struct {
	Subject
	Target  string `placeholder:"TARGET" help:"Use no GPU: rank the candidates for gfx942 or gfx950 by their predicted clocks, and keep no winner."`
	Most    int    `default:"32" placeholder:"N" help:"Time at most this many of the compiler's own candidates."`
	Print   bool   `help:"Print the winner as a schedule."`
	NoStore bool   `help:"Do not keep the winner."`
}

// search tells a worker which candidates its tries name.
type search struct {
	ID   string
	Most int
}

// Validate finds wrong usage.
func (t *Tune) Validate() error {
	if t.Most < 1 {
		return errors.New("--most must be positive")
	}
	if t.Target != "" && !slices.Contains(prediction.Targets, t.Target) {
		return fmt.Errorf("--target %s: the timing model knows only %s", t.Target, strings.Join(prediction.Targets, " and "))
	}
	if t.Target != "" && t.Device != "" {
		return errors.New("--target predicts and --device measures; give one of them")
	}
	return (&Command{Subject: t.Subject}).Validate()
}

// tuner is one run of the command.
type tuner struct {
	*Tune
	stdout, stderr io.Writer
	progress       func(task string)
	// measure has workers check and time a command's tries.
	measure func(*Command, context.Context, []string, listener, io.Writer) error

	noting sync.Mutex // candidates that compile in parallel may warn
	notes  map[string]bool
}

// Search runs the command. Only schedules go to stdout.
func (t *Tune) Search(ctx context.Context, stdout, stderr io.Writer, progress func(task string)) (err error) {
	name := t.Device
	if t.Target != "" {
		name = "emu:" + t.Target
	}
	device, err := tilec.Open(name)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, device.Close()) }()
	if info := device.Info(); info.Emulated && t.Target == "" {
		return fmt.Errorf("tuning needs a GPU: %s runs on the CPU, so its times say nothing of one; --target %s ranks by a prediction",
			info.Name, strings.Join(prediction.Targets, " or "))
	}
	return (&tuner{Tune: t, stdout: stdout, stderr: stderr, progress: progress, measure: (*Command).supervise}).run(ctx, device)
}

func (t *tuner) say(format string, args ...any) { _, _ = fmt.Fprintf(t.stderr, format+"\n", args...) }

func (t *tuner) note(text string) {
	t.noting.Lock()
	defer t.noting.Unlock()
	if !t.notes[text] {
		t.notes[text] = true
		t.say("%s", text)
	}
}

func (t *tuner) run(ctx context.Context, device *tilec.Device) error {
	if path := tuning.Path(); !t.NoStore && t.Target == "" {
		if path == "" {
			return errors.New("there is no file for winners; name one in TILEC_TUNING, or give --no-store")
		} else if _, err := tuning.Read(path); err != nil {
			return err
		}
	}
	t.notes = map[string]bool{}
	// This process only plans, so a candidate that faults cannot spoil its device.
	planner := &worker{Command: &Command{Subject: t.Subject}, device: device}
	problems, err := planner.problems()
	if err != nil {
		return err
	}
	tune := t.tune
	if t.Target != "" {
		tune = t.rank
	}
	var failures []error
	for _, p := range problems {
		if err := tune(ctx, device, p); ctx.Err() != nil || err != nil && len(problems) == 1 {
			return cmp.Or(ctx.Err(), err)
		} else if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", p.id, err))
		}
	}
	return errors.Join(failures...)
}

func (t *tuner) tune(ctx context.Context, device *tilec.Device, p *problem) error {
	t.progress("planning " + p.id)
	command := Command{Subject: t.Subject, Search: &search{ID: p.id, Most: t.Most}}
	r := &rig{problem: p, device: device, setCount: 1, blank: true}
	err := r.upload()
	var candidates []tilec.Candidate
	if err == nil {
		candidates, err = r.search(&command, t.note)
	}
	if err = cmp.Or(err, r.free()); err != nil {
		return err
	}
	t.say("%s on %s: %d candidates", p.id, device.Info().Model, len(candidates))
	for _, c := range candidates {
		command.Try = append(command.Try, c.Variant)
	}
	usual := command.Try[0]
	ranked, err := t.round(ctx, &command, "")
	if err == nil && len(ranked) > 1 {
		command.Try = nil
		for i, res := range ranked {
			if i < finalists || res.Try == usual {
				command.Try = append(command.Try, res.Try)
			}
		}
		ranked, err = t.round(ctx, &command, "again ")
	}
	if err != nil {
		return err
	}
	best, gain := ranked[0], ""
	if at := slices.IndexFunc(ranked, func(res result) bool { return res.Try == usual }); at >= 0 {
		gain = fmt.Sprintf(", %.3f times as fast as untuned", ranked[at].Micros/best.Micros)
	}
	t.say("fastest for %s: %.2f µs%s: %s", p.id, best.Micros, gain, best.Try)
	return t.keep(candidates[slices.IndexFunc(candidates, func(c tilec.Candidate) bool { return c.Variant == best.Try })], best)
}

// print writes the winner as a schedule, if that was asked for.
func (t *tuner) print(winner tilec.Candidate, caveat string) (err error) {
	if t.progress(""); t.Print {
		_, err = fmt.Fprintf(t.stdout, "// %s%s\n%s", caveat, winner.Variant, winner.Schedule())
	}
	return err
}

func (t *tuner) keep(winner tilec.Candidate, measured result) error {
	if err := t.print(winner, ""); err != nil || t.NoStore {
		return err
	}
	path, err := winner.Store(time.Duration(measured.Micros * float64(time.Microsecond)))
	if err == nil {
		t.say("stored in %s", path)
	}
	return err
}

// round returns the tries that gave the right result, the fastest first.
func (t *tuner) round(ctx context.Context, command *Command, label string) ([]result, error) {
	t.progress(fmt.Sprintf("compiling %d candidates", len(command.Try)))
	heat := &heat{tuner: t, label: label, total: len(command.Try)}
	if err := t.measure(command, ctx, []string{command.Search.ID}, heat, t.stderr); err != nil {
		return nil, err
	}
	ranked := slices.DeleteFunc(heat.results, func(res result) bool { return res.Failure != "" })
	if len(ranked) == 0 {
		return nil, errors.New("no candidate gave the right result")
	}
	slices.SortStableFunc(ranked, func(x, y result) int { return cmp.Compare(x.Micros, y.Micros) })
	return ranked, nil
}

// heat prints a round's results as they come.
type heat struct {
	*tuner
	label   string
	total   int
	results []result
}

func (h *heat) begin(tilec.DeviceInfo) {}
func (h *heat) count() int             { return len(h.results) }

func (h *heat) add(res result) {
	h.results = append(h.results, res)
	place := fmt.Sprintf("%s%d/%d", h.label, len(h.results), h.total)
	if res.Failure != "" {
		h.say("%9s    FAILED     %s\n    %s", place, res.Try, strings.ReplaceAll(res.Failure, "\n", "\n    "))
	} else {
		h.say("%9s %9.2f µs  %s", place, res.Micros, res.Try)
	}
	h.progress(fmt.Sprintf("timing, %d of %d to go", h.total-len(h.results), h.total))
}

func (r *rig) search(c *Command, warn func(string)) ([]tilec.Candidate, error) {
	kernel, _, err := r.load(c, "", warn)
	if err != nil {
		return nil, err
	}
	sets, err := r.argumentsFor(kernel)
	if err != nil {
		return nil, err
	}
	return kernel.Candidates(r.device, c.Search.Most, sets[0]...)
}

func (r *rig) candidate(variant string) (*tilec.Kernel, error) {
	candidates, err := r.candidates()
	for _, c := range candidates {
		if c.Variant == variant {
			return c.Kernel, nil
		}
	}
	return nil, cmp.Or(err, errors.New("it is no longer a candidate; has the source changed?"))
}
