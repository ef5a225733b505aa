// Measure times the cost model's best candidates for each GEMM of a suite, for bench/fit. It trades some of
// tilec bench's care for speed: it checks no result, and takes three samples.
//
//	go run ./bench/measure -most 40 -o timings.csv.gz sweep.csv
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"tilec"
	"tilec/bench/internal/timings"
)

var (
	most       = flag.Int("most", 32, "how many candidates to time for each case; the first is the untuned one")
	reuse      = flag.Int("reuse", 0, "also time as many again of the best `N`, if another case has compiled them")
	output     = flag.String("o", "timings.csv.gz", "the file to write")
	variations = flag.String("set", "", "sets of keys to fix in turn, as in 'buffers=4 resident=1;resident=2'")
	limit      = flag.Duration("limit", time.Hour, "when to stop and write what there is")
)

func main() {
	log.SetFlags(0)
	if flag.Parse(); flag.NArg() != 1 {
		log.Fatal("name one suite")
	}
	if err := run(context.Background(), flag.Arg(0)); err != nil {
		log.Fatal(err)
	}
}

// trial is a case with its compiled candidates.
type trial struct {
	timings.Case
	keys       []string
	sets       []tilec.Args
	candidates []tilec.Candidate
	schedules  []string
}

func run(ctx context.Context, suite string) error {
	start := time.Now()
	trials, err := readSuite(suite)
	if err != nil {
		return err
	}
	device, err := tilec.Open("")
	if err != nil {
		return err
	}
	if device.Info().Emulated {
		return errors.New("measuring needs a GPU")
	}
	stream, err := device.NewStream()
	if err != nil {
		return err
	}
	var list []timings.Timing
	data := &pools{device: device}
	inTime, cancel := context.WithTimeout(ctx, *limit)
	defer cancel()
	for len(trials) > 0 && time.Since(start) < *limit && err == nil {
		batch := trials[:min(len(trials), runtime.NumCPU())]
		trials = trials[len(batch):]
		var compiling errgroup.Group
		for _, t := range batch {
			compiling.Go(func() error { return t.prepare(inTime, data) })
		}
		err = compiling.Wait()
		compiled := time.Since(start)
		for _, t := range batch {
			for i := 0; i < len(t.candidates) && err == nil && time.Since(start) < *limit; i++ {
				var micros float64
				if micros, err = t.time(ctx, device, stream, t.candidates[i].Kernel); err == nil {
					list = append(list, timings.Timing{Case: t.Case, Schedule: t.schedules[i], Micros: micros})
				} else {
					err = fmt.Errorf("%v, %s: %w", t.Case, t.candidates[i].Variant, err)
				}
			}
		}
		log.Printf("compiled by %.0f s; %d timings by %.0f s", compiled.Seconds(), len(list), time.Since(start).Seconds())
	}
	file, createErr := os.Create(*output)
	if createErr != nil {
		return errors.Join(err, createErr)
	}
	return errors.Join(err, timings.Write(file, list), file.Close())
}

func readSuite(path string) (trials []*trial, err error) {
	rows, err := timings.Table(path)
	for _, row := range rows {
		t := &trial{Case: timings.Case{Op: row["op"], Type: strings.Replace(row["a"], "e4m3", "f8", 1)}}
		if _, err := fmt.Sscanf(row["shape"], "%dx%dx%d", &t.M, &t.N, &t.K); err != nil {
			return nil, fmt.Errorf("%s: case %s: %w", path, row["id"], err)
		}
		for set := range strings.SplitSeq(*variations, ";") {
			trials = append(trials, &trial{Case: t.Case, keys: strings.Fields(set)})
		}
	}
	return trials, err
}

// schedules holds each variant's keys, by its name.
var schedules sync.Map

func (t *trial) prepare(ctx context.Context, data *pools) error {
	call, err := t.Call()
	if err != nil {
		return err
	}
	options := tilec.Options{Set: call.Params, Layouts: map[string]tilec.Layout{}}
	for _, setting := range t.keys {
		key, value, _ := strings.Cut(setting, "=")
		options.Set[key] = value
	}
	for _, name := range call.ColumnMajor {
		options.Layouts[name] = tilec.ColumnMajor
	}
	kernel, err := tilec.Load(call.Kernel, options)
	if err != nil {
		return err
	}
	if t.sets, err = data.setsFor(kernel, t.Case); err != nil {
		return err
	}
	if t.candidates, err = kernel.Candidates(data.device, max(*most, *reuse), t.sets[0]); err != nil {
		return err
	}
	listed := t.candidates
	t.candidates = nil
	for i, c := range listed {
		if _, isCompiled := schedules.Load(c.Variant); i >= *most && !isCompiled || len(t.candidates) >= 2**most || ctx.Err() != nil {
			continue
		}
		if _, err := c.Kernel.Bind(context.WithoutCancel(ctx), data.device, t.sets[0]); err != nil {
			return fmt.Errorf("%v, %s: %w", t.Case, c.Variant, err)
		}
		keys, _ := schedules.LoadOrStore(c.Variant, sync.OnceValue(func() string { return keysOf(c.Schedule()) }))
		t.candidates, t.schedules = append(t.candidates, c), append(t.schedules, keys.(func() string)())
	}
	return nil
}

func keysOf(source string) string {
	var keys []string
	for line := range strings.Lines(source) {
		if key, value, isKey := strings.Cut(line, " = "); isKey {
			keys = append(keys, strings.TrimSpace(key)+"="+strings.ReplaceAll(strings.TrimSpace(value), " ", ""))
		}
	}
	return strings.Join(keys, ";")
}
