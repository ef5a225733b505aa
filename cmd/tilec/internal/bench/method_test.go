package bench

import (
	"bytes"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
)

// scripted is a timer that answers from a list, in a circle.
type scripted struct {
	count  int
	times  []float64
	asked  []int
	next   int
	closed bool
}

func (s *scripted) calls() int   { return s.count }
func (s *scripted) close() error { s.closed = true; return nil }

func (s *scripted) samples(count int) (times []float64, _ error) {
	s.asked = append(s.asked, count)
	for range count {
		times = append(times, s.times[s.next%len(s.times)])
		s.next++
	}
	return times, nil
}

func TestGraphLastsAMillisecond(t *testing.T) {
	for micros, wantCalls := range map[float64]int{9.3: 108, 166: 12, 167: 6, 5000: 6} {
		var made []*scripted
		graph, err := lastingGraph(func(passes int) (timer, error) {
			made = append(made, &scripted{count: 6 * passes, times: []float64{1, micros}})
			return made[len(made)-1], nil
		})
		require.NoError(t, err)
		assert.Equal(t, wantCalls, graph.calls())
		assert.Equal(t, len(made) > 1, made[0].closed)
	}
}

func TestBurstAndSustainedTimes(t *testing.T) {
	burst := []float64{900, 97, 103, 98, 102, 99, 101, 100, 96, 104, 95}
	graph := &scripted{count: 1250, times: slices.Concat(burst, []float64{1, 1}, slices.Repeat([]float64{110, 130}, 7))}
	var slept time.Duration
	var res result
	require.NoError(t, res.time(graph, &problem{flops: 8e10, bytes: 3e8}, true, func(d time.Duration) { slept += d }))
	assert.InDeltaSlice(t, []float64{100, 0.06, 800, 3000, 120}, []float64{res.Micros, res.Spread, res.TFLOPS, res.GBPS, res.SustainedMicros}, 1e-9)
	assert.Equal(t, append(slices.Repeat([]int{1}, 11), 16), graph.asked)
	assert.Equal(t, 375*time.Millisecond, slept)
}

// The rates follow from the times that the suite's peers took.
func TestWorkIsCountedAsThePeersCountIt(t *testing.T) {
	cases, err := readSuite(testenv.Path(t, "bench", "cases.csv"), nil)
	require.NoError(t, err)
	problems := map[string]*problem{}
	for _, c := range cases {
		problems[c.id] = c.problem()
	}
	for id, peer := range map[string]struct{ micros, tflops, gbps float64 }{
		"gemm_f16_awkward":      {198.2, 669, 496},
		"i8_3840_rr":            {91.9, 1402, 525},
		"fp8_rowcol_4096":       {111.0, 1239, 605},
		"block_m4096_7168x2048": {102.0, 1178, 804},
		"bquant_fp8_m16":        {26.2, 81.9, 2656},
		"int4_bf16_m4096":       {729.3, 754, 231},
		"grouped_f16_mixed":     {160.9, 521, 1108},
		"grouped_bf16_moe":      {623.1, 572, 1667},
		"complex_f16_4096":      {727.0, 756, 277},
		"transpose_f16_c3":      {203.9, 0, 2881},
	} {
		assert.InDelta(t, peer.tflops, float64(problems[id].flops)/peer.micros/1e6, peer.tflops/400, id)
		assert.InEpsilon(t, peer.gbps, float64(problems[id].bytes)/peer.micros/1e3, 1.0/400, id)
	}
	strides := func(id, name string) []int { return problems[id].groups[0][name].(view).strides }
	assert.Equal(t, []int{1, 4104}, strides("gemm_f16_awkward", "b"))
	assert.Equal(t, []int{1, 64}, strides("block_m64_7168x2048", "aq"))
	assert.Equal(t, []int{16, 1}, strides("block_m64_7168x2048", "bq"))
	assert.Equal(t, []int{1, 8192}, strides("int4_f16_m16", "bq"))
}

func TestDistributions(t *testing.T) {
	for _, c := range []struct {
		typ             tilec.Type
		values          *distribution
		mean, deviation float64
	}{
		{tilec.BF16, normal, 0, 1},
		{tilec.F8E4M3, normal, 0, 1},
		{tilec.I8, operands(tilec.I8), 0, 40},
		{tilec.U4, operands(tilec.U4), 8, 3},
		{tilec.F32, scales, 1, math.Sqrt(1.0 / 12)},
	} {
		b := &buffer{typ: c.typ, count: 1<<19 + 3, values: c.values}
		b.generate(1)
		values := make([]float64, b.count)
		newDecoder(c.typ).read(values, b.data, 0, 1)
		var mean, square float64
		for _, x := range values {
			mean, square = mean+x/float64(b.count), square+x*x/float64(b.count)
		}
		assert.InDelta(t, c.mean, mean, c.deviation/100, c.typ)
		assert.InEpsilon(t, c.deviation, math.Sqrt(square-mean*mean), 0.01, c.typ)
	}
}

func TestRotationIsTwiceTheLastCache(t *testing.T) {
	for target, mebibytes := range map[string]int{"gfx942": 512, "gfx950": 512, "gfx90a": 256, "gfx1100": 256, "gfx1201": 256, "sm_90a": 256} {
		assert.Equal(t, mebibytes<<20, rotationBytes(target), target)
	}
}

func TestReport(t *testing.T) {
	peers, err := readPeers(save(t, "peers.jsonl", `{"id": "overheads", "launch_us": 12}
{"id": "a", "peer": "slow", "kind": "exact", "us": 500, "tile": {"m": 64}}
{"id": "a", "peer": "best", "kind": "exact", "us": 400, "error": 2e-4}
{"id": "a", "peer": "loose", "kind": "approx", "us": 1}
{"id": "b", "peer": "broken", "kind": "exact", "failure": "wrong result"}
{"id": "b", "peer": "best", "kind": "exact", "us": 10}
`))
	require.NoError(t, err)
	var out bytes.Buffer
	r := newReport(&Command{Subject: Subject{Suite: "s"}, Try: []string{"x=1", "y=1"}}, []string{"a", "b", "c"}, nil, peers, &out, &out)
	r.begin(tilec.DeviceInfo{Name: "cuda:0", Model: "Card", Target: "sm_90a"})
	r.add(result{ID: "a", Try: "x=1", Kind: "exact", Micros: 200, TFLOPS: 400, GBPS: 50, Checked: true})
	r.add(result{ID: "a", Try: "y=1", Kind: "exact", Micros: 100, TFLOPS: 800, GBPS: 100, Error: new(2e-4)})
	r.add(result{ID: "b", Try: "x=1", Kind: "exact", Micros: 10, GBPS: 3000})
	r.add(result{ID: "b", Try: "y=1", Kind: "approx", Micros: 5, GBPS: 6000})
	r.add(result{ID: "c", Try: "x=1", Failure: "no\nroom"})
	assert.EqualError(t, r.finish(), "1 of 5 measurements failed")
	assert.Equal(t, `cuda:0: Card (sm_90a)
case        µs  TFLOP/s   GB/s   peer µs  ratio     error
a       200.00    400.0     50    400.00  2.000  verified  x=1
a       100.00    800.0    100    400.00  4.000   2.0e-04  y=1
b        10.00        -   3000     10.00  1.000 unchecked  x=1
b         5.00        -   6000     10.00  2.000 unchecked  y=1
c    FAILED x=1
    no
    room
fastest for a: 100.00 µs with 'y=1'
fastest for b: 10.00 µs with 'x=1'
geometric mean of the ratios, over 2 of 3 cases: 2.000
the worst: 1.000, for b against best
`, out.String())
}

func TestRatiosByOpAndType(t *testing.T) {
	c, err := parse("--suite", save(t, "cases.csv", header+`a,gemm,bf16,bf16,bf16,rc,1,1x1x1
b,requant,i8,i8,i8,rc,1,1x1x1
c,gemm,bf16,bf16,bf16,rr,1,2x2x2
d,gemm,f16,f16,f16,rc,1,1x1x1
alone,gemm,f16,f16,f16,rc,1,2x2x2`))
	require.NoError(t, err)
	ids, kinds, err := c.selected()
	require.NoError(t, err)
	peers := map[string]result{"a": {Micros: 80}, "b": {Peer: "cublaslt", Micros: 5}, "c": {Micros: 20}, "d": {Micros: 20}}
	var out bytes.Buffer
	r := newReport(c, ids, kinds, peers, &out, &out)
	for _, id := range ids {
		r.add(result{ID: id, Kind: "exact", Micros: 10})
	}
	out.Reset()
	require.NoError(t, r.finish())
	assert.Equal(t, `geometric mean of the ratios, over 4 of 5 cases: 2.000
  gemm bf16  4.000 over 2
  gemm f16   2.000 over 1
  requant i8 0.500 over 1
the worst: 0.500, for b against cublaslt
`, out.String())
}

func BenchmarkHostSetUp(b *testing.B) {
	cases, err := readSuite(testenv.Path(b, "bench", "cases.csv"), []string{"bquant_fp8_m4096", "gemm_f16_4096", "int4_bf16_m16"})
	require.NoError(b, err)
	for _, c := range cases {
		b.Run(c.id, func(b *testing.B) {
			for b.Loop() {
				p := c.problem()
				for i, buffer := range p.buffers {
					if buffer.values != nil {
						buffer.generate(uint64(i))
					}
				}
				p.reference()
			}
		})
	}
}
