package explain

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/testenv"
	"tilec/stdlib"
)

type settings = map[string]string

func request(t *testing.T, kernel, target string, set settings) Request {
	t.Setenv("TILEC_CACHE", t.TempDir())
	filename, source, err := tilec.ReadSource(kernel)
	require.NoError(t, err)
	return Request{Filename: filename, Source: source, Target: target, Set: set}
}

func report(t *testing.T, r Request) *Report {
	t.Helper()
	report, err := New(t.Context(), r)
	require.NoError(t, err)
	return report
}

func withoutLLVM(t *testing.T) { t.Setenv("TILEC_LLVM", t.TempDir()) }

func TestEveryStdlibKernelIsExplainedByAScheduleThatCanBePasted(t *testing.T) {
	withoutLLVM(t)
	for _, target := range []string{"gfx942", "sm_90a"} {
		for _, name := range stdlib.Names() {
			r := request(t, name, target, nil)
			first := report(t, r)
			require.NotEmpty(t, first.Steps[0].Tiles, name)
			require.NoError(t, first.WriteText(io.Discard), name)
			require.NoError(t, first.WriteHTML(io.Discard), name)

			r.Source = append(r.Source, first.Schedule+"\n"...)
			r.Schedule = "chosen"
			assert.Equal(t, first.Schedule, report(t, r).Schedule, "%s for %s", name, target)
		}
	}
}

func TestFiguresAreThoseOfTheBuiltObject(t *testing.T) {
	loopmix := testenv.Script(t, "loopmix.py")
	if testenv.LLVM(t).Version != 22 {
		t.Skip("loopmix needs LLVM 22")
	}
	sizes := map[string]int{"M": 4096, "N": 4096, "K": 4096}
	for _, name := range []string{"gemm_abquant", "gemm_w4"} {
		ours := report(t, request(t, name, "gfx942", nil)).Steps[0]
		kernel, err := tilec.Load(name, tilec.Options{})
		require.NoError(t, err)
		object, err := kernel.Build(t.Context(), tilec.BuildOptions{Sizes: sizes})
		require.NoError(t, err)
		path := filepath.Join(t.TempDir(), object.File)
		require.NoError(t, os.WriteFile(path, object.Code, 0o666))
		output, err := exec.Command(loopmix, path).Output()
		require.NoError(t, err)
		var theirs struct {
			LDS  int `json:"static_lds"`
			Loop map[string]any
		}
		require.NoError(t, json.Unmarshal(output, &theirs))

		counts := map[string]float64{}
		for _, share := range ours.Loop.Mix {
			counts[share.Letter] = float64(share.Count)
		}
		for letter, key := range (settings{"M": "matrix", "v": "valu", "r": "ds_read", "w": "ds_write", "L": "vmem_load", "|": "barrier", ".": "waitcnt", "_": "nop"}) {
			assert.Equal(t, theirs.Loop[key], counts[letter], "%s of %s", key, name)
		}
		assert.Contains(t, ours.Resources, [2]string{"LDS", fmt.Sprint(theirs.LDS, " of 65536 bytes")})
	}
}

// A persistent kernel's loop over tiles holds the tail, which has as many matrix instructions as the hot loop.
func TestTheHotLoopIsNotTheLoopOverTiles(t *testing.T) {
	for _, target := range []string{"gfx942", "sm_90a"} {
		testenv.LLVM(t, target)
		r := request(t, "gemm_abquant", target, settings{"GN": "128", "persistent": "true"})
		r.Sizes = map[string]int{"M": 16}
		order := strings.Join(report(t, r).Steps[0].Loop.Rows(), "")
		assert.Contains(t, order, "M", target)
		assert.NotContains(t, order, "S", target)
	}
}

func TestALoopsBlocksNeedNotBeTogether(t *testing.T) {
	lines := function(`.visible .entry k(
	$L__BB0_1: // in Loop: Header=BB0_3 Depth=1
		add.s32 0;
	// %bb.2:
		ld.global.b32 0;
	$L__BB0_3: // %named
	           // =>This Inner Loop Header: Depth=1
		{ .reg .pred done; again: mbarrier.try_wait done; @!done bra again; }
	// %bb.4: // in Loop: Header=BB0_3 Depth=1
		@%p1 bra $L__BB0_1;
	$L__BB0_5:
		ret;`, "k", "")
	markHotLoop(lines)
	assert.Equal(t, []string{"v|s"}, hotLoopOf(lines).Rows())
}

func TestTheTimelineShowsHowFarAheadLoadsRun(t *testing.T) {
	withoutLLVM(t)
	r := report(t, request(t, "gemm", "gfx942", settings{"prefetch": "2", "buffers": "1", "block": "m:128,n:128,k:64"}))
	of := settings{}
	for _, phase := range r.Steps[0].Timelines[0].Phases {
		for _, e := range phase.Events {
			if e.What == "a" || e.What == "c" || e.Track == "multiply" {
				of[phase.Name] += strings.TrimSpace(e.Track+" "+e.Tile) + ";"
			}
		}
	}
	assert.Equal(t, settings{
		"prologue": "load 0;to LDS 0;load 1;",
		"hot loop": "from LDS i;multiply i;to LDS i+1;load i+2;",
		"tail":     "load;to LDS;from LDS;multiply;",
		"epilogue": "store;",
	}, of)
}

func TestBanksUnderHoppersSwizzle(t *testing.T) {
	withoutLLVM(t)
	a := report(t, request(t, "gemm", "sm_90a", settings{"block.k": "64"})).Steps[0].Buffers[0]
	require.Len(t, a.Swizzled, 16)
	for row := range a.Swizzled {
		for chunk := range 8 {
			assert.Equal(t, 4*chunk, a.Plain[row][chunk])
			assert.Equal(t, 4*(chunk^row%8), a.Swizzled[row][chunk])
		}
	}
}
