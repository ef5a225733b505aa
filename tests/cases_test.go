package tests

import (
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
	"tilec/runtime/tensorfile"
)

func TestCases(t *testing.T) { onEach(t, rig.runCases) }

func TestCasesOnTheOtherEmulators(t *testing.T) {
	t.Parallel()
	for _, info := range tilec.Devices() {
		if strings.HasPrefix(info.Name, "emu:") && info.Name != emulator {
			t.Run(info.Name, func(t *testing.T) { open(t, info.Name, tilec.EmulatorOptions{Check: true}).runCases() })
		}
	}
}

// ROCm 6 ships about this version. The cache is keyed on the version, so nothing stale is run.
func TestCasesUnderLLVM19(t *testing.T) {
	const folder = "/usr/lib/llvm-19/bin"
	if _, err := os.Stat(filepath.Join(folder, "ld.lld")); err != nil {
		t.Skip("this test needs Debian's llvm-19 and lld-19")
	}
	command := exec.CommandContext(t.Context(), must(os.Executable()), "-test.run", "^TestCases$")
	command.Env = append(os.Environ(), "TILEC_LLVM="+folder, "TILEC_DEVICE="+emulator)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

// These cases hold another project's weights, so they are not in the repository.
func TestCasesWithTrainedWeights(t *testing.T) {
	pattern := filepath.Join(testenv.Shared(t, "cases"), "bquant_trained_*.safetensors")
	onEach(t, func(r rig) { r.runCasesMatching(pattern) })
}

func (r rig) runCases() { r.runCasesMatching(filepath.Join(testenv.Cases(r), "*.safetensors")) }

func (r rig) runCasesMatching(pattern string) {
	paths := must(filepath.Glob(pattern))
	require.NotEmpty(r, paths)
	for i, path := range paths {
		if isLeftToSiblings(r.device.Info().Name, i) {
			continue
		}
		r.each(strings.TrimSuffix(filepath.Base(path), ".safetensors"), func(r rig) { r.runCase(path) })
	}
}

func (r rig) runCase(path string) {
	file := ok(tensorfile.Open(path))(r)
	defer func() { require.NoError(r, file.Close()) }()
	k := r.load(file.Metadata["kernel"], file.Metadata["set"])
	args, wanted := tilec.Args{}, map[string]*tilec.Tensor{}
	for _, entry := range file.Entries {
		stored := ok(file.Read(entry.Name))(r)
		tensor := ok(r.device.FromBytes(tilec.Type(stored.Type), stored.Data, stored.Shape...))(r)
		if name, isResult := strings.CutPrefix(entry.Name, "want."); isResult {
			wanted[name] = tensor
		} else if args[name] = tensor; len(stored.Shape) == 0 {
			args[name] = r.floats(tensor)[0]
		}
	}
	for _, arg := range ok(k.Arguments(r.device, args))(r) {
		if !arg.Read {
			args[arg.Name] = r.tensor(arg.Type, nan, arg.Shape...)
		}
	}
	outputs := r.run(k, args)
	relative, absolute := must(strconv.ParseFloat(file.Metadata["rtol"], 64)), must(strconv.ParseFloat(file.Metadata["atol"], 64))
	require.Len(r, outputs, len(wanted))
	for name, want := range wanted {
		require.Equal(r, want.Shape(), outputs[name].Shape(), name)
		if relative == 0 {
			require.Equal(r, want.Type(), outputs[name].Type(), name)
			absolute = 0
		}
		r.near(outputs[name], wide(r.floats(want)), relative, absolute)
	}
}

func wide(values []float32) []float64 {
	converted := make([]float64, len(values))
	for i, value := range values {
		converted[i] = float64(value)
	}
	return converted
}
