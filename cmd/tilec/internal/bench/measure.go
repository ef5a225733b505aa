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
	if res.Emulated || w.NoTime {
		return res, w.check(ctx, r, a, once, &res)
	}
	if err := once(); err != nil {
		return res, err
	}
	graph, err := lastingGraph(func(passes int) (timer, error) { return w.capture(ctx, a.calls, passes) })
	if err != nil {
		return res, err
	}
	// A replay is what is timed, but it runs each call many times, which some kernels would show.
	run := once
	if r.reference != nil && !r.inPlace {
		run = func() error { _, err := graph.samples(0); return err }
	}
	err = w.check(ctx, r, a, run, &res)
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

// check compares what run leaves in poisoned outputs with the reference, or else asks the
// interpreter. Then it demands the same bits of the other runs.
func (w *worker) check(ctx context.Context, r *rig, a *attempt, run func() error, res *result) error {
	if err := r.reset(1); err != nil {
		return err
	}
	if err := run(); err != nil {
		return err
	}
	outputs, err := r.outputs()
	if err != nil {
		return err
	}
	var wrong error
	switch {
	case r.compare != nil:
		res.Error, wrong = r.compare(outputs, a.exact)
		if wrong != nil {
			wrong = fmt.Errorf("wrong result: %w", wrong)
		}
	case !w.NoCheck:
		wrong = w.askInterpreter(ctx, r, a, res)
	}
	// Whether a wrong result repeats tells a race from a miscompilation, so both are reported.
	if w.Runs > 1 && !r.varies {
		err = w.repeat(ctx, r, a, outputs)
		res.Runs = w.Runs
	}
	res.Checked = wrong == nil && !w.NoCheck
	return errors.Join(wrong, err)
}

func (w *worker) askInterpreter(ctx context.Context, r *rig, a *attempt, res *result) error {
	if err := r.reset(1); err != nil {
		return err
	}
	share := r.verifiedShare()
	res.Sampled = share < 1
	_, err := a.calls[0].VerifySample(ctx, share, 0)
	return err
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
