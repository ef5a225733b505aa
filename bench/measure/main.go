// Measure times the cost model's best candidates for each GEMM of a suite, for bench/fit. It trades some of
// tilec bench's care for speed: it checks no result, and takes three samples.
//
//	go run ./bench/measure -most 40 -o timings.csv.gz sweep.csv
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"tilec"
	"tilec/bench/internal/timings"
)

var (
	most       = flag.Int("most", 32, "how many candidates to time for each case; the first is the untuned one")
	reuse      = flag.Int("reuse", 0, "also time as many again of the best `N`, if another case has compiled them")
	output     = flag.String("o", "timings.csv.gz", "the file to write")
	variations = flag.String("set", "", "sets of keys to fix in turn, as in 'buffers=4 resident=1;resident=2'")
	limit      = flag.Duration("limit", time.Hour, "when to stop and write what there is; compiling stops at half of it")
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
	device     *tilec.Device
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
	if err := compile(ctx, trials, &pools{device: device}, start.Add(*limit/2)); err != nil {
		return err
	}
	log.Printf("compiled by %.0f s", time.Since(start).Seconds())
	list, err := timeAll(ctx, trials, stream, start.Add(*limit))
	log.Printf("%d timings by %.0f s", len(list), time.Since(start).Seconds())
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
		_, shapeErr := fmt.Sscanf(row["shape"], "%dx%dx%d", &t.M, &t.N, &t.K)
		_, opErr := t.Call()
		if err := cmp.Or(opErr, shapeErr); err != nil {
			return nil, fmt.Errorf("%s: case %s: %w", path, row["id"], err)
		}
		for set := range strings.SplitSeq(*variations, ";") {
			trials = append(trials, &trial{Case: t.Case, keys: strings.Fields(set)})
		}
	}
	return trials, err
}
