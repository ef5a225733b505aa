package lsp

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const helpers = `// Twice as much.
fn double(x) = x + x
`

const layer = `import "activations"
import "helpers.tile"
import "softmax"

fn scaled(v, by: f32) -> f32 = v * by

// A layer.
kernel layer<T = f16, G = 64, H = (2 * G)>(a: T[M, K], b: T[N, K], s: f32, bias?: f32[N]) -> (c: f32[M, N]) {
    var scores: f32[M, N]
    grid m in M, n in N {
        let Sum = T.acc
        var acc: Sum[m, n] = 0
        for k in K step G {
            let max = max[k](a[m, k])
            acc += sum[k](a[m, k] * b[n, k]) - max
        }
        if given(bias) {
            let shift = scaled(bias[n], s)
            acc += shift
        }
        if T.is_int {
            let never = acc
            acc = (never)
        }
        axis r in 4
        let best, place = top[r, r](acc + r)
        scores[m, n] = silu(double(scaled(acc, 2))) + sum[r](best + place)
    }
    softmax<T = f32>(scores, c)
}

schedule wide of layer when N > 64 {
    block = (m: 64, n: H)
}

kernel open<E, D>(x: E[D]) -> (y: E[D]) {
    grid d in D {
        let e = x[d]
        y[d] = e
    }
}
`

func startWithLayer(t *testing.T) *client {
	c := start(t)
	c.save("helpers.tile", helpers)
	c.write("layer.tile", layer)
	return c
}

func TestHover(t *testing.T) {
	c := startWithLayer(t)
	for marked, want := range map[string]string{
		"- ‸max":            "let max: f32[m]",
		"let ‸Sum":          "let Sum = f32",
		"+= shift‸":         "let shift: f32[n]",
		"+ ‸place":          "let place: i32[m, n, r]",
		"‸acc += sum":       "var acc: f32[m, n]",
		"(‸scores, c)":      "var scores: f32[M, N]",
		"* ‸b[n, k]":        "b: T[N, K] | An input. By default it is `f16[N, K]`. Here it gives `f16[n, k]`.",
		"(‸c: f32":          "c: f32[M, N] | An output.",
		"[n], ‸s)":          "s: f32 | An input.",
		"step ‸G":           "G = 64 | A compile-time parameter.",
		"n: ‸H":             "H = (2 * G) | A compile-time parameter. By default it is `128`.",
		"when ‸N":           "N: i32 | A size, which a launch solves from the shapes.",
		"sum[‸k]":           "for k in K step G | An axis. As a value it is `i32[k]`.",
		"(‸m: 64":           "grid m in M | An axis. As a value it is `i32[m]`.",
		"= ‸v * by":         "v: f32[n]\nv: f32[m, n] | A function's parameter.",
		"= ‸scaled(bias":    "fn scaled(v, by: f32) -> f32 | Here it gives `f32[n]`.",
		"(‸double":          "fn double(x) | Twice as much. | Here it gives `f32[m, n]`.",
		"= ‸max[k]":         "max(a, b, ...)\nmax[k](x) | The greatest of some values, or along axes. It ignores a NaN. | Here it gives `f32[m]`.",
		"T = ‸f16":          "f16 | A type: 16-bit floats up to 65504.",
		"y[d] = ‸e":         "let e: f16[d] | This assumes `E = f16, D = 64`.",
		"of ‸layer":         "kernel layer<T = f16, G = 64, H = (2 * G)>(a: T[M, K], b: T[N, K], s: f32, bias?: f32[N]) -> (c: f32[M, N]) | A layer.",
		"// A ‸layer":       "",
		"scaled(acc, ‸2)":   "",
		"‸\n\nfn scaled(v,": "import \"softmax\" | `stdlib/softmax.tile`",
	} {
		got := strings.NewReplacer("```tile\n", "", "\n```", "", "\n\n", " | ").Replace(c.hover("layer.tile", marked))
		assert.Equal(t, want, got, marked)
	}
	assert.Contains(t, c.hover("layer.tile", "(‸never)"), "Its axes are not known here")
}

func TestDefinition(t *testing.T) {
	c := startWithLayer(t)
	for marked, want := range map[string][2]string{
		"- ‸max":           {"layer.tile", "let «max» = max[k]"},
		"(‸never)":         {"layer.tile", "let «never» = acc"},
		"never = ‸acc":     {"layer.tile", "var «acc»"},
		"given(‸bias)":     {"layer.tile", "«bias»?: f32[N]"},
		"in ‸K step":       {"layer.tile", "a: T[M, «K»]"},
		"= ‸T.acc":         {"layer.tile", "layer<«T» = f16"},
		"sum[‸r]":          {"layer.tile", "axis «r» in 4"},
		"64, ‸n: H":        {"layer.tile", "M, «n» in N"},
		"v * ‸by":          {"layer.tile", "«by»: f32"},
		"= ‸scaled(bias":   {"layer.tile", "fn «scaled»"},
		"of ‸layer":        {"layer.tile", "kernel «layer»"},
		"(‸double":         {"/helpers.tile", "fn «double»(x)"},
		`"‸helpers.tile"`:  {"/helpers.tile", "«»// Twice"},
		"= ‸silu":          {"/activations.tile", "fn «silu»"},
		"‸softmax<T = f32": {"/softmax.tile", "kernel «softmax»"},
		"softmax<‸T = f32": {"/softmax.tile", "softmax<«T» = bf16"},
		"= ‸max[k]":        {"/built-ins.md", "## «max»"},
	} {
		found, text := c.definition("layer.tile", marked), layer
		if want[0] == "layer.tile" {
			assert.Equal(t, c.uri("layer.tile"), found.URI, "an open file keeps the editor's spelling")
		} else {
			address, err := url.Parse(found.URI)
			require.NoError(t, err)
			require.True(t, strings.HasSuffix(address.Path, want[0]), "%s leads to %s", marked, found.URI)
			saved, err := os.ReadFile(address.Path)
			require.NoError(t, err, marked)
			text = string(saved)
		}
		assert.Contains(t, bracketed(text, found.Range), want[1], marked)
	}
}

func TestNamesAreKnownAroundAHalfTypedLine(t *testing.T) {
	c := startWithLayer(t)
	for _, typed := range []string{"let", "let z = ", "acc += sum[k](", "acc = acc +", `"`, "/*", "let z = nothing"} {
		c.write("layer.tile", strings.Replace(layer, "        axis r", typed+"\n        axis r", 1))
		assert.Contains(t, c.hover("layer.tile", "‸acc += sum[k](a"), "var acc: f32[m, n]", typed)
	}
}

func TestAnUnsavedImportIsFollowed(t *testing.T) {
	c := startWithLayer(t)
	moved := "\n\n/* 𝛼 */ fn double(x) = f16(x)\n"
	c.write("helpers.tile", moved)
	found := c.definition("layer.tile", "(‸double")
	assert.Equal(t, c.uri("helpers.tile"), found.URI)
	assert.Equal(t, "/* 𝛼 */ fn «double»(x) = f16(x)", bracketed(moved, found.Range))
	assert.Contains(t, c.hover("layer.tile", "(‸double"), "Here it gives `f16[m, n]`.")
}
