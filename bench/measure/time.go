package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tilec"
	"tilec/bench/internal/timings"
)

// timeAll returns what it has timed by a deadline, or by its first error.
func timeAll(ctx context.Context, trials []*trial, stream *tilec.Stream, deadline time.Time) (list []timings.Timing, err error) {
	for _, t := range trials {
		if time.Now().After(deadline) {
			break
		}
		for _, c := range t.candidates {
			micros, err := t.time(ctx, stream, c.Kernel)
			if err != nil {
				return list, fmt.Errorf("%v, %s: %w", t.Case, c.Variant, err)
			}
			list = append(list, timings.Timing{Case: t.Case, Schedule: scheduleOf(c), Micros: micros})
		}
	}
	return list, nil
}

// time returns the median of three bursts, in microseconds for each call.
func (t *trial) time(ctx context.Context, stream *tilec.Stream, kernel *tilec.Kernel) (micros float64, err error) {
	const replay, flopsPerMicro = 700, 7e8 // microseconds, and a rough rate
	const mostPasses = 6                   // each of which keeps the memory busy for 100 µs
	passes := min(mostPasses, int(replay*flopsPerMicro/(2*float64(t.M*t.N)*float64(t.K*len(t.sets))))+1)
	if len(t.sets) <= 2 {
		passes = min(passes, 2)
	}
	calls := passes * len(t.sets)
	graph, err := stream.Capture(func() error {
		for i := range calls {
			if err := kernel.Launch(ctx, stream, t.sets[i%len(t.sets)]); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	start, startErr := t.device.NewEvent()
	end, endErr := t.device.NewEvent()
	if err := errors.Join(startErr, endErr); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, graph.Close(), start.Close(), end.Close()) }()
	var samples []time.Duration
	for range 3 {
		if err := errors.Join(graph.Launch(ctx, stream), stream.Record(start), graph.Launch(ctx, stream), stream.Record(end), stream.Synchronize()); err != nil {
			return 0, err
		}
		took, err := end.Since(start)
		if err != nil {
			return 0, err
		}
		samples = append(samples, took)
		time.Sleep(time.Duration(min(6, 1+t.M/40)) * took) // or many rows would take the card to its power limit
	}
	slices.Sort(samples)
	return float64(samples[1]) / float64(time.Microsecond) / float64(calls), nil
}
