package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
)

// sharedPaths has, for the reference material's kernels, a size that matters and the path that sm_90a takes with no schedule.
var sharedPaths = map[string]struct{ sizes, path string }{
	"lora":         {"M=4096 N=4096 K=4096 R=64", "a=tma b=tma u=tma v=tma wgmma"},
	"offs":         {"M=4096 N=4096 K=4096", "a=tma b=tma wgmma"},
	"mlp":          {"M=4096 N=256 K=1024 F=4096", "x=tma w1=tma w2=tma wgmma"},
	"prefill":      {"B=4 TQ=16384 TK=16384 HQ=32 HK=8", "k=tma v=tma wgmma"},
	"paged_decode": {"B=32 HK=8 NB=8192 MAXP=256 SPLITS=4", "kc=tma vc=tma"},
	"mla_decode":   {"B=32 H=16 NB=8192 MAXP=256 SPLITS=4", "kv=tma view"},
	"bwd_dkv":      {"B=4 H=32 L=4096", "q=tma do=tma view wgmma"},
	"conv":         {"B=32 H=56 W=56 C=128 K=128", "y=matrix w=tma wgmma"},
	"awq":          {"M=4096 N=8192 K=8192", "a=tma qw=copies wgmma"},
	"q4_0":         {"M=4096 N=8192 K=8192", "a=tma qs=copies wgmma"},
	"mxfp4":        {"M=4096 N=8192 K=8192", "a=tma b=tma wgmma"},
}

func TestFastPathSharedKernels(t *testing.T) {
	t.Parallel()
	files := must(filepath.Glob(filepath.Join(testenv.Shared(t, "kernels"), "*.tile")))
	var names []string
	for _, file := range files {
		for _, match := range regexp.MustCompile(`(?m)^kernel (\w+)`).FindAllSubmatch(must(os.ReadFile(file)), -1) {
			name := string(match[1])
			names = append(names, name)
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				k, err := tilec.Load(file, tilec.Options{Kernel: name})
				require.NoError(t, err)
				want := sharedPaths[name]
				for _, target := range []string{"gfx942", "sm_90a"} {
					text, err := k.Emit(t.Context(), "tir", tilec.BuildOptions{Target: target, Sizes: integers(want.sizes)})
					require.NoError(t, err, target)
					if target == "sm_90a" {
						assert.Subset(t, pathOf(string(text)), strings.Fields(want.path))
					}
				}
			})
		}
	}
	for name := range sharedPaths {
		assert.Contains(t, names, name)
	}
}
