package bench

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"tilec"
)

// The method's constants. Times are in microseconds where they are not durations.
const (
	leastReplay  = 1000
	burstSamples = 11
	coolDown     = 100 * time.Millisecond
	burstRest    = 25 * time.Millisecond
	sustainFor   = 2e6
)

var errHung = errors.New("the kernel seems to hang")

// await runs something that waits for the device. After errHung it is still running.
func (w *worker) await(wait func() error) error {
	if !w.timed {
		return wait()
	}
	done := make(chan error, 1)
	go func() { done <- wait() }()
	select {
	case err := <-done:
		return err
	case <-time.After(w.Timeout):
		return fmt.Errorf("%w: it has not ended after %v (--timeout)", errHung, w.Timeout)
	}
}

// measure checks an attempt and then, on a GPU, times it.
func (w *worker) measure(ctx context.Context, r *rig, a *attempt) (result, error) {
	res := result{ID: r.id, Try: a.try, Emulated: !w.timed}
	if a.err != nil {
		return res, a.err
	}
	if res.Variant, res.Kind = a.calls[0].Plan().Variant, "exact"; !a.exact {
		res.Kind = "approx"
	}
	once := func() error { return w.finish(a.calls[0].Launch(ctx, w.stream)) }
	if res.Emulated {
		if r.compare == nil && w.NoCheck {
			return res, once()
		}
		return res, w.check(ctx, r, a, once, &res)
	}
	if err := once(); err != nil {
		return res, err
	}
	graph, err := lastingGraph(func(passes int) (timer, error) { return w.capture(ctx, a.calls, passes) })
	if err != nil {
		return res, err
	}
	err = w.check(ctx, r, a, func() error { _, err := graph.samples(0); return err }, &res)
	if err == nil {
		err = res.time(graph, r.problem, w.Sustained, time.Sleep)
	}
	return res, closeAfter(graph, err)
}

// finish waits for what was enqueued, unless enqueueing it failed.
func (w *worker) finish(err error) error {
	if err != nil {
		return err
	}
	return w.await(w.stream.Synchronize)
}

// check compares what run leaves in a poisoned output with the reference, or else asks the interpreter.
func (w *worker) check(ctx context.Context, r *rig, a *attempt, run func() error, res *result) error {
	if r.compare == nil {
		if w.NoCheck {
			return nil
		}
		_, err := a.calls[0].VerifySample(ctx, r.verifiedShare(), 0)
		res.Checked = err == nil
		return err
	}
	if err := r.poisonOutput(); err != nil {
		return err
	}
	if err := run(); err != nil {
		return err
	}
	output, err := r.output.Bytes()
	if err != nil {
		return err
	}
	switch relative := r.compare(output).relative(); {
	case math.IsNaN(relative):
		return errors.New("wrong result: some elements are NaN or were not written")
	case relative > r.tolerance:
		return fmt.Errorf("wrong result: the relative error is %.2e, above %g", relative, r.tolerance)
	default:
		res.Error, res.Checked = &relative, true
		return nil
	}
}

// timer replays a run of calls.
type timer interface {
	// samples returns the time per call of each of count replays that follow an untimed one without a gap.
	samples(count int) ([]float64, error)
	calls() int
	close() error
}

func closeAfter(t timer, err error) error {
	if errors.Is(err, errHung) {
		return err // closing would hang too
	}
	if closeErr := t.close(); err == nil {
		return closeErr
	}
	return err
}

// lastingGraph captures the fewest whole passes over the sets that last leastReplay.
func lastingGraph(capture func(passes int) (timer, error)) (timer, error) {
	graph, err := capture(1)
	if err != nil {
		return nil, err
	}
	times, err := graph.samples(2)
	if err != nil {
		return nil, closeAfter(graph, err)
	}
	pass := times[1] * float64(graph.calls())
	if pass >= leastReplay {
		return graph, nil
	}
	if err := graph.close(); err != nil {
		return nil, err
	}
	return capture(int(math.Ceil(leastReplay / max(pass, 1))))
}

// time fills in the burst time, and on request the sustained one.
func (res *result) time(graph timer, p *problem, sustained bool, sleep func(time.Duration)) error {
	sleep(coolDown)
	var times []float64
	for range burstSamples {
		sleep(burstRest)
		sample, err := graph.samples(1)
		if err != nil {
			return err
		}
		times = append(times, sample...)
	}
	slices.Sort(times)
	low, median, high := times[burstSamples/4], times[burstSamples/2], times[burstSamples*3/4]
	if median <= 0 {
		return errors.New("the calls take no time that can be measured")
	}
	res.Micros, res.Spread = median, (high-low)/median
	res.TFLOPS, res.GBPS = float64(p.flops)/median/1e6, float64(p.bytes)/median/1e3
	if !sustained {
		return nil
	}
	times, err := graph.samples(int(math.Ceil(sustainFor / (median * float64(graph.calls())))))
	settled := times[len(times)/8:]
	for _, t := range settled {
		res.SustainedMicros += t / float64(len(settled))
	}
	return err
}

// replay is a timer on a device.
type replay struct {
	worker *worker
	launch func() error
	graph  *tilec.Graph
	count  int
	marks  []*tilec.Event
}

func (w *worker) capture(ctx context.Context, calls []*tilec.Call, passes int) (timer, error) {
	graph, err := w.stream.Capture(func() error {
		for _, call := range slices.Repeat(calls, passes) {
			if err := call.Launch(ctx, w.stream); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	launch := func() error { return graph.Launch(ctx, w.stream) }
	return &replay{worker: w, launch: launch, graph: graph, count: passes * len(calls)}, nil
}

func (r *replay) calls() int { return r.count }

func (r *replay) samples(count int) ([]float64, error) {
	for len(r.marks) <= count {
		mark, err := r.worker.device.NewEvent()
		if err != nil {
			return nil, err
		}
		r.marks = append(r.marks, mark)
	}
	stream := r.worker.stream
	err := r.worker.await(func() error {
		for _, mark := range r.marks[:count+1] {
			if err := r.launch(); err != nil {
				return err
			}
			if err := stream.Record(mark); err != nil {
				return err
			}
		}
		return stream.Synchronize()
	})
	if err != nil {
		return nil, err
	}
	times := make([]float64, count)
	for i := range times {
		took, err := r.marks[i+1].Since(r.marks[i])
		if err != nil {
			return nil, err
		}
		times[i] = float64(took) / float64(time.Microsecond) / float64(r.count)
	}
	return times, nil
}

func (r *replay) close() error {
	errs := []error{r.graph.Close()}
	for _, mark := range r.marks {
		errs = append(errs, mark.Close())
	}
	return errors.Join(errs...)
}
