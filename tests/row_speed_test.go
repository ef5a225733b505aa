package tests

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"tilec"
)

var (
	timeRows = flag.Bool("time-rows", false, "time the row operators beside a copy, on a GPU with 40 GiB")
	rowTries = flag.String("row-tries", "", "a file of launches to time too, one a line, such as: softmax M=32 N=5120 warps=n:4")
)

// timedLaunch is a line of that form: a stdlib kernel or copy, its sizes, and settings.
type timedLaunch struct {
	line  string
	calls []*tilec.Call // on different memory, so that no cache helps
	bytes int
	err   error
}

// pools hold the data of all timed launches, by type and by whether they are written.
type pools map[poolKey]*tilec.Tensor

type poolKey struct {
	typ     tilec.Type
	written bool
}

func (r rig) newPools() pools {
	const source = `kernel noise<T>(seed: i32) -> (x: T[M, N]) { grid m in M, n in N {
		x[m, n] = T(where(T.is_int, n % 8192, sin(m * 0.37 + n * 12.9898 + seed)))
	} }`
	const columns, largest = 1 << 20, 16384*151936>>20 + 2
	all := pools{}
	for key, rows := range map[poolKey]int{
		{tilec.BF16, false}: largest, {tilec.BF16, true}: 2 * largest, {tilec.F32, false}: largest, {tilec.F32, true}: largest,
		{tilec.I32, false}: 16, {tilec.I32, true}: 16, {tilec.F8E4M3, true}: 256,
	} {
		all[key] = ok(r.device.NewTensor(key.typ, rows, columns))(r)
		r.run(r.parse(source, ""), tilec.Args{"seed": 1, "x": all[key], "M": rows, "N": columns})
	}
	return all
}

func (l *timedLaunch) bind(r rig, data pools) error {
	const rotation, mostSets = 256 << 20, 256
	name, rest, _ := strings.Cut(l.line, " ")
	set, sizes := settings(rest), tilec.Args{}
	for _, size := range strings.Fields("M N H S E P") {
		if value, err := strconv.Atoi(set[size]); err == nil {
			sizes[size] = value
			delete(set, size)
		}
	}
	k, err := tilec.Load(name, tilec.Options{Set: set})
	if name == "copy" {
		const source = "kernel copy(x: f32[M, N]) -> (y: f32[M, N]) { grid m in M, n in N { y[m, n] = x[m, n] } }"
		k, err = tilec.Parse("copy.tile", []byte(source), tilec.Options{Set: set})
	}
	if err != nil {
		return err
	}
	arguments, err := k.Arguments(r.device, sizes)
	for used := map[poolKey]int{}; err == nil && len(l.calls) < mostSets && len(l.calls)*l.bytes < rotation; {
		args := tilec.Args{}
		l.bytes = 0
		for _, a := range arguments {
			if args[a.Name] = 1e-5; a.Shape == nil {
				continue
			}
			key, strides := poolKey{a.Type, a.Written}, make([]int, len(a.Shape))
			for dim := range strides {
				strides[dim] = count(a.Shape[dim+1:])
			}
			if args[a.Name], err = data[key].View(used[key], a.Shape, strides); err != nil {
				return err
			}
			used[key] += (count(a.Shape) + 255) / 256 * 256
			if l.bytes += count(a.Shape) * a.Type.Bits() / 8; a.Read && a.Written {
				l.bytes += count(a.Shape) * a.Type.Bits() / 8
			}
		}
		var call *tilec.Call
		call, err = k.Bind(r.Context(), r.device, args)
		l.calls = append(l.calls, call)
	}
	return err
}

// micros is the median time of a call, in replays of a graph that has at least 16.
func (l *timedLaunch) micros(r rig, stream *tilec.Stream) float64 {
	const samples, leastCalls, longCall = 5, 16, 1 << 30
	calls := l.calls
	if l.bytes < longCall {
		calls = slices.Repeat(calls, (leastCalls+len(calls)-1)/len(calls))
	}
	require.NoError(r, calls[0].Launch(r.Context(), stream))
	graph := ok(stream.Capture(func() (err error) {
		for i := 0; i < len(calls) && err == nil; i++ {
			err = calls[i].Launch(r.Context(), stream)
		}
		return err
	}))(r)
	var marks []*tilec.Event
	for range samples + 1 {
		marks = append(marks, ok(r.device.NewEvent())(r))
		require.NoError(r, graph.Launch(r.Context(), stream))
		require.NoError(r, stream.Record(marks[len(marks)-1]))
	}
	require.NoError(r, stream.Synchronize())
	var times []time.Duration
	for i, mark := range marks[1:] {
		times = append(times, ok(mark.Since(marks[i]))(r))
	}
	require.NoError(r, graph.Close())
	slices.Sort(times)
	return float64(times[samples/2]) / float64(time.Microsecond) / float64(len(calls))
}

// rowLaunches lists pairs of an operator and a copy that moves as many bytes, not counting gains.
func rowLaunches() (lines []string) {
	for _, op := range []struct {
		name, columns string
		bytes         int // for each element
	}{{"rmsnorm", "H", 4}, {"add_rmsnorm", "H", 8}, {"layernorm", "H", 4}, {"softmax", "N", 4}, {"cumsum", "N", 8}, {"argmax", "N", 2}} {
		for _, rows := range []int{1, 32, 16384} {
			for _, columns := range []int{1000, 5120, 151936} {
				lines = append(lines, fmt.Sprintf("%s M=%d %s=%d", op.name, rows, op.columns, columns),
					fmt.Sprintf("copy M=%d N=%d", rows, columns*op.bytes/8))
			}
		}
	}
	return lines
}

func TestRowOperatorsKeepUpWithACopy(t *testing.T) {
	if !*timeRows {
		t.Skip("this test needs -time-rows")
	}
	r := open(t, chosen, tilec.EmulatorOptions{})
	pairs, lines := rowLaunches(), []string(nil)
	if *rowTries != "" {
		lines = strings.Split(strings.TrimSpace(string(must(os.ReadFile(*rowTries)))), "\n")
	}
	data, stream, launches := r.newPools(), ok(r.device.NewStream())(r), map[string]*timedLaunch{}
	var binding errgroup.Group
	binding.SetLimit(runtime.NumCPU())
	for _, line := range slices.Concat(pairs, lines) {
		if l := (&timedLaunch{line: line}); launches[line] == nil {
			launches[line] = l
			binding.Go(func() error { l.err = l.bind(r, data); return nil })
		}
	}
	require.NoError(t, binding.Wait())
	for pair := range slices.Chunk(pairs, 2) {
		op, plain := launches[pair[0]], launches[pair[1]]
		if assert.NoError(t, op.err, op.line) && assert.NoError(t, plain.err, plain.line) {
			took, least := op.micros(r, stream), plain.micros(r, stream)
			fmt.Printf("%-32s %8.2f µs, a copy %8.2f\n", op.line, took, least)
			if took > max(1.25*least, least+3) {
				t.Errorf("%s is more than 25%% and 3 µs slower than a copy", op.line)
			}
		}
	}
	for _, line := range lines {
		if l := launches[line]; l.err != nil {
			fmt.Printf("%s: %.60s\n", line, l.err)
		} else {
			fmt.Printf("%s: %.2f\n", line, l.micros(r, stream))
		}
	}
}
