package bench

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"runtime"
	"sync"

	"tilec"
)

// errDeviceLost ends a worker early, once it has sent the failure.
var errDeviceLost = errors.New("the device is lost")

type worker struct {
	*Command
	device *tilec.Device
	stream *tilec.Stream
	timed  bool // the device is real

	mu     sync.Mutex
	output *json.Encoder
}

// serve does one job. It closes nothing, since a hung device would not let it.
func serve(ctx context.Context, input io.Reader, output io.Writer) error {
	var work job
	if err := json.NewDecoder(input).Decode(&work); err != nil {
		return err
	}
	w := &worker{Command: work.Command, output: json.NewEncoder(output)}
	if err := w.work(ctx, work.First); err != nil && !errors.Is(err, errDeviceLost) {
		w.send(message{Fatal: err.Error()})
	}
	return nil
}

func (w *worker) send(m message) {
	if w.output == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.output.Encode(m) // there is nobody else to tell
}

func (w *worker) work(ctx context.Context, first int) (err error) {
	if w.device, err = tilec.Open(w.Device); err != nil {
		return err
	}
	if w.stream, err = w.device.NewStream(); err != nil {
		return err
	}
	problems, err := w.problems()
	if err != nil {
		return err
	}
	info := w.device.Info()
	w.timed = !info.Emulated
	w.send(message{Device: &info})

	tries := w.tries()
	var rigs []*rig
	for _, p := range problems[first/len(tries):] {
		rigs = append(rigs, newRig(p, w.device, w.Command))
	}
	rigs[0].attempts = rigs[0].attempts[first%len(tries):]
	for len(rigs) > 0 {
		count := batchSize(rigs, info.Memory)
		if err := w.runBatch(ctx, rigs[:count]); err != nil {
			return err
		}
		clear(rigs[:count])
		rigs = rigs[count:]
	}
	return nil
}

func (w *worker) problems() ([]*problem, error) {
	if w.Suite == "" {
		p, err := w.kernelProblem()
		return []*problem{p}, err
	}
	if w.listsSizes() {
		return w.listedProblems()
	}
	cases, err := readSuite(w.Suite, w.Names)
	var problems []*problem
	for _, c := range cases {
		if w.Search == nil || w.Search.ID == c.id {
			problems = append(problems, c.problem())
		}
	}
	return problems, err
}

// batchSize takes enough rigs to keep the cores compiling, within a part of the device's memory.
func batchSize(rigs []*rig, memory int64) int {
	var compilations int
	var bytes int64
	for i, r := range rigs {
		bytes += int64(r.setCount) * r.bytes
		if i > 0 && (compilations >= runtime.NumCPU() || bytes > min(memory/4, 8<<30)) {
			return i
		}
		compilations += len(r.attempts)
	}
	return len(rigs)
}

// runBatch prepares in parallel, and then measures with the host otherwise idle.
func (w *worker) runBatch(ctx context.Context, rigs []*rig) error {
	var preparing sync.WaitGroup
	for _, r := range rigs {
		preparing.Go(func() { r.prepare(ctx, w.Command, func(note string) { w.send(message{Note: r.id + ": " + note}) }) })
	}
	preparing.Wait()
	for _, r := range rigs {
		for _, a := range r.attempts {
			result, err := w.measure(ctx, r, a)
			if err != nil {
				result.Failure = err.Error()
			}
			w.send(message{Result: &result})
			if err != nil && (errors.Is(err, errHung) || w.await(w.stream.Synchronize) != nil) {
				return errDeviceLost
			}
		}
		if err := errors.Join(r.free(), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}
