package protocol_test

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"tilec/dsl"
	"tilec/internal/host/jit"
	"tilec/ir/target"
	"tilec/passes"
	"tilec/passes/internal/protocol"
	"tilec/stdlib"
)

// compile builds a kernel of the stdlib, or FILE or FILE:KERNEL of the module, for sm_90a. The
// settings are schedule keys, parameters, sizes (which begin with #) and the word "grouped".
func compile(t testing.TB, name, settings string) (*passes.Program, error) {
	name, kernel, _ := strings.Cut(name, ":")
	source, ok := stdlib.Source(name)
	if !ok {
		var err error
		source, err = os.ReadFile(filepath.Join("..", "..", "..", name))
		require.NoError(t, err)
	}
	file, err := jit.ParseFile(name, source, nil)
	require.NoError(t, err)
	declared, err := file.Kernel(kernel)
	require.NoError(t, err)
	card, err := target.Lookup("sm_90a")
	require.NoError(t, err)
	params, sizes := map[string]string{}, map[string]int64{}
	request := passes.Request{Target: card, Launches: []map[string]int64{sizes}}
	for setting := range strings.FieldsSeq(settings) {
		switch key, value, _ := strings.Cut(setting, "="); {
		case key == "grouped":
			request.Grouped = true
		case key[0] == '#':
			sizes[key[1:]], err = strconv.ParseInt(value, 10, 64)
			require.NoError(t, err)
		case !dsl.IsScheduleKey(key):
			params[key] = value
		default:
			if err := declared.Override(&request.Schedule, key, value); err != nil {
				return nil, err
			}
		}
	}
	k, err := declared.Instantiate(params, card)
	require.NoError(t, err)
	config, err := passes.Plan(k, request)
	if err != nil {
		return nil, err
	}
	return passes.Compile(config, nil)
}

// firstStep returns what the verifier is given of a program's first launch.
func firstStep(p *passes.Program) protocol.Kernel {
	k := protocol.Kernel{Func: p.Funcs[0], Params: p.Variant.Steps[0].Params}
	if p.Variant.Record != nil {
		k.Record = *p.Variant.Record
	}
	return k
}
