package tests

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/stdlib"
)

// slowKernel is a GEMM that something keeps from a fast path. Empty fields are those of a plain one.
type slowKernel struct {
	a, loop, operand string
	set              string
}

// The loop stands on line 5, and the product on line 6.
func (k slowKernel) source() string {
	return fmt.Sprintf(`kernel slow(%s, b: f16[N, K], t: i32[M]) -> (c: f32[M, N]) {
    grid m in M, n in N {
        var acc: f32[m, n] = 0
        var shift: i32 = 0
        for %s {
            acc += sum[k](%s * b[n, k])
        }
        c[m, n] = acc
    }
}`, cmp.Or(k.a, "a: f16[M, K]"), cmp.Or(k.loop, "k in K"), cmp.Or(k.operand, "a[m, k]"))
}

func diagnose(t *testing.T, source, target, set string, sizes map[string]int) []tilec.Diagnostic {
	t.Helper()
	scope := tilec.DiagnoseOptions{Targets: []string{target}, Sizes: sizes, Quick: true}
	found, err := tilec.Diagnose(t.Context(), "slow.tile", []byte(source), tilec.Options{Set: settings(set)}, scope)
	require.NoError(t, err)
	return found.Diagnostics
}

func (k slowKernel) remarks(t *testing.T, target string) []tilec.Diagnostic {
	return diagnose(t, k.source(), target, k.set, map[string]int{"M": 4096, "N": 4096, "K": 4096})
}

// Each remark must point at its cause, and following its advice must end it.
func TestEachRemarkHasAPlaceAndACure(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, target      string
		slow, cured       slowKernel
		line              int
		at, message, cure string
	}{
		{
			"gathered rows", "sm_90a", slowKernel{operand: "a[t[m], k]"}, slowKernel{operand: "a[t[m / 8] * 8 + m % 8, k]", set: "block.m=128"},
			6, "a[t[m], k]", "a is copied by threads, not TMA: its rows along m are gathered", "in aligned runs of",
		},
		{
			"an offset", "sm_90a", slowKernel{operand: "a[m, k + 2]"}, slowKernel{operand: "a[m, k + 8]"},
			6, "a[m, k + 2]", "a is copied by threads, not TMA: its rows are not known to begin on 16 bytes", "a multiple of 8",
		},
		{
			"six dimensions", "sm_90a", slowKernel{a: "a: f16[2, 2, 2, 2, M, K]", operand: "a[1, 1, 1, 1, m, k]"},
			slowKernel{a: "a: f16[2, 2, 2, M, K]", operand: "a[1, 1, 1, m, k]"},
			6, "a[1, 1, 1, 1, m, k]", "a is copied by threads, not TMA: no tensor map can describe a", "at most 5 dimensions",
		},
		{
			"a long box", "sm_90a", slowKernel{set: "block=m:512,n:16,k:16"}, slowKernel{set: "block=m:256,n:16,k:16"},
			6, "a[m, k]", "a is copied by threads, not TMA: a box has at most 256 rows", "smaller block",
		},
		{
			"odd rows", "sm_90a", slowKernel{a: "a: f16[M, K + 1]"}, slowKernel{a: "a: f16[M, K + 8]"},
			6, "a[m, k]", "a passes through registers, not TMA: the address, rows or strides of a are not multiples of 16 bytes", "pad them",
		},
		{
			"a stride", "sm_90a", slowKernel{a: "a: f16[M, 2 * K]", operand: "a[m, 2 * k]"}, slowKernel{a: "a: f16[M, 2 * K]"},
			6, "a[m, 2 * k]", "a passes through registers, not TMA: no axis walks through the contiguous dimension of a", "go up by one",
		},
		{
			"narrow loads", "gfx942", slowKernel{a: "a: f16[M, K + 2]"}, slowKernel{a: "a: f16[M, K + 8]"},
			6, "a[m, k]", "a is loaded 4 bytes at a time: the address, rows or strides of a are not multiples of 16 bytes", "pad them",
		},
		{
			"a written tensor", "gfx942", slowKernel{a: "inout a: f16[M, K]"}, slowKernel{},
			6, "a[m, k]", "a is not loaded ahead of its use: the kernel also writes a", "an input of its own",
		},
		{
			"a subscript from a var", "gfx942", slowKernel{operand: "a[m + shift, k]"}, slowKernel{operand: "a[m + t[0], k]"},
			6, "a[m + shift, k]", "a is not loaded ahead of its use: a subscript comes from a var or a reduction", "from axes, scalars and inputs alone",
		},
		{
			"a bound for each row", "sm_90a", slowKernel{loop: "k in t[m]"}, slowKernel{loop: "k in t[0]"},
			5, "k in t[m]", "no producer copies this kernel's operands: a producer cannot work out the range of k", "the same over a tile",
		},
		{
			"a long step", "gfx942", slowKernel{loop: "k in K step 2048"}, slowKernel{loop: "k in K step 64"},
			6, "sum[k](a[m, k] * b[n, k])", "parts, and their loads are not overlapped: they do not fit LDS whole", "a smaller step",
		},
		{
			"a step that crowds the block out", "sm_90a", slowKernel{loop: "k in K step 1024"}, slowKernel{loop: "k in K step 64"},
			5, "k", "a step of 1024 leaves no room in LDS for more", "a smaller step",
		},
		{
			"a small block", "sm_90a", slowKernel{set: "block=m:32,n:32"}, slowKernel{set: "block=m:64,n:32"},
			6, "sum[k](a[m, k] * b[n, k])", "this product uses mma.sync, not wgmma", "a multiple of 64",
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			remarks := c.slow.remarks(t, c.target)
			require.Len(t, remarks, 1)
			got := remarks[0]
			assert.Equal(t, "note", got.Severity)
			assert.Equal(t, []string{c.target}, got.Targets)
			assert.Contains(t, got.Message, c.message)
			assert.Contains(t, got.Help, c.cure)
			require.Equal(t, c.line, got.Line)
			assert.Equal(t, c.at, strings.Split(c.slow.source(), "\n")[got.Line-1][got.Column-1:][:got.Width])
			assert.Empty(t, c.cured.remarks(t, c.target), "once cured")
		})
	}
}

func TestLargeTensorsThatMoveInNarrowAccessesGetARemark(t *testing.T) {
	t.Parallel()
	const source = `kernel scale(x: f16[M, N], s: f16[3]) -> (y: f32[M]) { grid m in M {
		var total: f32[m] = 0
		for n in N { total += sum[n](x[m, n] * s[n % 3]) }
		y[m] = total
	} }`
	remarks := diagnose(t, source, "gfx942", "", map[string]int{"M": 4096, "N": 4098})
	require.Len(t, remarks, 1)
	assert.Equal(t, 3, remarks[0].Line)
	assert.Contains(t, remarks[0].Message, "x is accessed 4 bytes at a time")
	assert.Empty(t, diagnose(t, source, "gfx942", "", map[string]int{"M": 4096, "N": 4104}), "aligned")
	assert.Empty(t, diagnose(t, source, "gfx942", "", map[string]int{"M": 16, "N": 4098}), "too small to matter")
}

func TestTheStdlibGetsNoRemarkAtAlignedSizes(t *testing.T) {
	t.Parallel()
	for _, name := range stdlib.Names() {
		source, _ := stdlib.Source(name)
		for _, target := range []string{"gfx942", "sm_90a"} {
			for _, rows := range []int{16, 4096} {
				sizes, _ := smallest(name, target)
				for size := range sizes {
					switch {
					case layerSizes[name] != nil:
					case strings.Contains("NK", size) && name != "transpose":
						sizes[size] = 4096
					case strings.Contains("MR", size):
						sizes[size] = rows
					}
				}
				remarks := diagnose(t, string(source), target, "", sizes)
				if target == "sm_90a" && slices.Contains([]string{"moe", "moe_routed"}, name) { // TMA cannot gather tokens
					require.Len(t, remarks, 1)
					assert.Contains(t, remarks[0].Message, "x is copied by threads")
				} else {
					assert.Empty(t, remarks, "%s for %s at %v", name, target, sizes)
				}
				if layerSizes[name] != nil {
					break
				}
			}
		}
	}
}

// A sum that is no matrix product is warned of only if matrix instructions could have reused its factors.
func TestOnlyCostlySumsAreWarnedOf(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, axis, term string
		warns            bool
	}{
		{"a batch of dot products", "K max 64", "x[m, n, k] * y[m, n, k]", false},
		{"a batch of matrices times vectors", "K max 64", "x[m, n, k] * a[m, k]", false},
		{"a short sum", "4", "a[m, k] * b[n, k] * x[m, n, k]", false},
		{"a product with a factor of both axes", "K max 64", "a[m, k] * b[n, k] * x[m, n, k]", true},
	} {
		source := fmt.Sprintf(`kernel sums(a: f16[M, K], b: f16[N, K], x: f16[M, N, K], y: f16[M, N, K]) -> (c: f32[M, N]) {
			grid m in M, n in N {
				axis k in %s
				c[m, n] = sum[k](%s)
			}
		}`, c.axis, c.term)
		found := diagnose(t, source, "gfx942", "", map[string]int{"M": 512, "N": 512, "K": 64})
		if !c.warns {
			assert.Empty(t, found, c.name)
		} else if assert.Len(t, found, 1, c.name) {
			assert.Equal(t, "warning", found[0].Severity)
			assert.Equal(t, 4, found[0].Line)
			assert.Contains(t, found[0].Message, "runs on the vector units")
		}
	}
}
