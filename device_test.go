package tilec

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/host/hostdev"
	"tilec/runtime"
)

func TestACardTakesTheNewestTargetThatItRuns(t *testing.T) {
	for _, c := range []struct {
		card, asked, want string
		sharedKiB         int
	}{
		{"sm_80", "", "sm_80", 163}, {"sm_86", "", "sm_86", 99}, {"sm_89", "", "sm_89", 99}, {"sm_89", "sm_80", "sm_80", 99},
		{"sm_120", "", "sm_120", 99}, {"sm_121", "", "sm_120", 99}, {"sm_87", "", "sm_86", 99},
		{"sm_90a", "", "sm_90a", 227}, {"sm_90a", "sm_80", "sm_80", 163}, {"sm_100", "", "sm_89", 99}, {"gfx942", "gfx942", "gfx942", 64},
	} {
		d, err := newDeviceFor(hostdev.New(c.card), c.asked)
		require.NoError(t, err)
		assert.Equal(t, []any{c.want, c.sharedKiB << 10}, []any{d.Info().Target, d.target.SharedBytes}, c)
	}
	for want, c := range map[string][2]string{
		"it runs sm_80, sm_86, sm_89, not sm_90a": {"sm_100", "sm_90a"},
		"it runs sm_80, sm_86, not sm_89":         {"sm_86", "sm_89"},
		"it runs gfx942, not gfx90a":              {"gfx942", "gfx90a"},
		`"sm_75" is not supported`:                {"sm_75", ""},
	} {
		_, err := newDeviceFor(hostdev.New(c[0]), c[1])
		assert.ErrorContains(t, err, want)
	}
}

func TestTheDefaultDeviceIsTheFirstGPUWithATarget(t *testing.T) {
	t.Setenv("TILEC_DEVICE", "")
	installed := drivers
	t.Cleanup(func() { drivers = installed })
	drivers = slices.Clone(drivers)
	integrated := runtime.Info{Name: "hip:0", Target: "gfx1036"}
	for want, gpus := range map[string][2][]runtime.Info{
		"hip:1":      {{integrated, {Name: "hip:1", Target: "gfx1100"}}, {{Name: "cuda:0", Target: "sm_89"}}},
		"cuda:1":     {{integrated}, {{Name: "cuda:0", Target: "sm_75"}, {Name: "cuda:1", Target: "sm_120"}}},
		"emu:gfx942": {{integrated}, nil},
	} {
		for i := range drivers {
			drivers[i].devices = func() ([]runtime.Info, error) { return gpus[i], nil }
		}
		assert.Equal(t, want, DefaultDevice())
	}
}
