package bench

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/alecthomas/kong"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
)

const scaled = `kernel scaled(x: f32[N]) -> (y: f32[N]) { grid n in N { y[n] = 2 * x[n] } }
schedule s of scaled { block = (n: 256 | 512 | 1024 | 2048 | 4096 | 8192) }
`

// clock gives each result that a worker has checked the next time in its block's list.
type clock struct {
	listener
	times map[string][]float64
}

func (c clock) add(res result) {
	if block := regexp.MustCompile(`scaled_(\d+)_`).FindStringSubmatch(res.Variant); res.Checked && block != nil {
		res.Micros, c.times[block[1]] = c.times[block[1]][0], c.times[block[1]][1:]
	} else if res.Checked {
		res.Micros = 1
	}
	c.listener.add(res)
}

// tune runs the command on the emulator, with a clock of the test's own.
func tune(t *testing.T, times map[string][]float64, args ...string) (stdout, stderr string, err error) {
	testenv.LLVM(t)
	var command Tune
	_, err = kong.Must(&command).Parse(append(args, "--device", "emu:gfx942"))
	require.NoError(t, err)
	var out, log bytes.Buffer
	err = (&tuner{Tune: &command, stdout: &out, stderr: &log, progress: func(string) {},
		measure: func(c *Command, ctx context.Context, ids []string, to listener, _ io.Writer) error {
			return c.supervise(ctx, ids, clock{to, times}, io.Discard)
		},
	}).run(t.Context(), emulator(t))
	return out.String(), log.String(), err
}

func emulator(t *testing.T) *tilec.Device {
	device, err := tilec.Open("emu:gfx942")
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, device.Close()) })
	return device
}

func TestTuneKeepsWhatIsFastestTwice(t *testing.T) {
	t.Setenv("TILEC_CACHE", t.TempDir())
	t.Setenv("TILEC_TUNING", "")
	t.Setenv("CRASH_ON", `"variant":"scaled_8192_`)
	path := save(t, "scaled.tile", scaled)
	times := map[string][]float64{"256": {10, 10}, "512": {1, 9}, "1024": {5, 4}, "2048": {6, 6}, "4096": {7}}
	stdout, log, err := tune(t, times, path, "--size", "N=5000", "--print")
	require.NoError(t, err, log)
	assert.Regexp(t, `(?s)6 candidates.*2/6 +1.00 µs +scaled_512_.*6/6 +FAILED +scaled_8192_.*process ended.*again 4/4.*4.00 µs, 2.500 times as fast as untuned: scaled_1024_.*stored in `, log)
	assert.Regexp(t, `^// scaled_1024_.*\nschedule tuned of scaled for gfx942 when N >= 4865 && N <= 5120 {\n    block += \(n: 1024\)\n(.* = .*\n)*}\n$`, stdout)

	output, err := bench(t, path, "--size", "N=5104", "--device", "emu:gfx942")
	require.NoError(t, err)
	assert.Contains(t, output, "scaled_1024_")
}

func TestTuneNeverKeepsAWrongResult(t *testing.T) {
	t.Setenv("TILEC_CACHE", t.TempDir())
	file := filepath.Join(t.TempDir(), "tuning.json")
	t.Setenv("TILEC_TUNING", file)
	suite := save(t, "cases.csv", everyOp)
	_, log, err := tune(t, nil, "--suite", suite, "requant", "--set", "ROUND=0", "--most", "2")
	assert.EqualError(t, err, "no candidate gave the right result")
	assert.Contains(t, log, "wrong result")
	assert.NoFileExists(t, file)

	_, log, err = tune(t, nil, "--suite", suite, "many", "permute", "--most", "2")
	require.NoError(t, err, log)
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Equal(t, 2, strings.Count(string(text), `"digest"`))

	require.NoError(t, os.WriteFile(file, []byte("notes"), 0o666))
	_, log, err = tune(t, nil, "--suite", suite)
	assert.ErrorContains(t, err, "is not a tuning file")
	assert.Empty(t, log, "that is found before any work")
}
