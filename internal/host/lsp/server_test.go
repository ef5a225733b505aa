package lsp

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sourcegraph/jsonrpc2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/stdlib"
)

// storing is a kernel that stores an expression.
func storing(value string) string {
	return "kernel k(x: f32[N]) -> (y: f32[N]) {\n    grid n in N {\n        y[n] = " + value + "\n    }\n}\n"
}

func TestLifecycle(t *testing.T) {
	c := connect(t, "review")
	code := func(method string, params any) int64 {
		refusal, ok := errors.AsType[*jsonrpc2.Error](c.conn.Call(t.Context(), method, params, nil))
		require.True(t, ok, method)
		return refusal.Code
	}
	assert.EqualValues(t, -32002, code("textDocument/hover", object{}))
	var answer struct{ Capabilities object }
	require.NoError(t, c.conn.Call(t.Context(), "initialize", object{}, &answer))
	assert.Equal(t, true, answer.Capabilities["hoverProvider"])
	assert.EqualValues(t, -32601, code("textDocument/rename", object{}))
	assert.EqualValues(t, -32602, code("textDocument/hover", nil))
	assert.EqualValues(t, -32602, code("textDocument/hover", object{"position": "here"}))
	c.notify("$/cancelRequest", object{"id": 1})
	require.NoError(t, c.conn.Call(t.Context(), "shutdown", nil, nil))
	assert.EqualValues(t, -32600, code("textDocument/hover", object{}))
	c.notify("exit", nil)
	assert.NoError(t, <-c.ended)
}

func TestExitNeedsAShutdown(t *testing.T) {
	c := start(t)
	c.notify("exit", nil)
	assert.ErrorContains(t, <-c.ended, "without a shutdown")
}

func TestMistakesComeAndGo(t *testing.T) {
	c := start(t)
	for _, name := range []string{"k.tile", "untitled:Untitled-1"} {
		c.write(name, storing("sqr(x[n])"))
		mistake := c.await(name, 1).Diagnostics[0]
		assert.Equal(t, "y[n] = «sqr»(x[n])", bracketed(c.texts[name], mistake.Range))
		assert.Equal(t, 1, mistake.Severity)
		assert.Regexp(t, `^sqr is not declared\nhelp: .*sqrt`, mistake.Message)
		c.write(name, storing("sqrt(x[n])"))
		c.await(name, 0)
		c.write(name, storing("("))
		c.await(name, 1)
		c.close(name)
		c.await(name, 0)
	}
}

func TestPositionsCountUTF16(t *testing.T) {
	c := start(t)
	const first = "fn f(é, 𝛼) = /* 🙂 */\té + 𝛼 + oops"
	for _, mark := range []string{"", "\uFEFF"} {
		for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
			c.write("k.tile", mark+first+lineEnd+lineEnd+"\tfn g(𝛽) = 𝛽 + 𝛾𝛾"+lineEnd)
			shift := len([]rune(mark))
			found := c.await("k.tile", 2).Diagnostics
			assert.Equal(t, fmt.Sprintf("{{0 %d} {0 %d}}", 32+shift, 36+shift), fmt.Sprint(found[0].Range))
			assert.Equal(t, "{{2 17} {2 21}}", fmt.Sprint(found[1].Range))
			assert.Equal(t, fmt.Sprintf("{{0 %d} {0 %d}}", 8+shift, 10+shift), fmt.Sprint(c.definition("k.tile", "+ ‸𝛼").Range))
		}
	}
	// An editor hides the mark of a file that it has yet to open.
	c.save("marked.tile", "\uFEFFfn 𝛿(x) = x\r\n")
	c.write("k.tile", "import \"marked.tile\"\nfn f(x) = 𝛿(x)\n")
	assert.Equal(t, "{{0 3} {0 5}}", fmt.Sprint(c.definition("k.tile", "= ‸𝛿").Range))
}

func TestImportsAreCheckedAgainWhenTheyChange(t *testing.T) {
	c := start(t)
	c.write("k.tile", "// import \"f.tile\"\nimport \"f.tile\"\n"+storing("f(x[n])"))
	assert.Contains(t, c.await("k.tile", 1).Diagnostics[0].Message, "cannot import")

	c.save("f.tile", "fn f(v) = v\n")
	c.notify("workspace/didChangeWatchedFiles", object{"changes": []object{{"uri": c.uri("f.tile"), "type": 1}}})
	c.await("k.tile", 0)

	// The editor may know the file by another path.
	require.NoError(t, os.Symlink(c.folder, filepath.Join(c.folder, "link")))
	c.write("link/f.tile", "fn f(v) = v[0]\n")
	mistake := c.await("k.tile", 1).Diagnostics[0]
	assert.Equal(t, "y[n] = «f»(x[n])", bracketed(c.texts["k.tile"], mistake.Range))
	require.Len(t, mistake.RelatedInformation, 1)
	assert.Equal(t, c.uri("link/f.tile"), mistake.RelatedInformation[0].Location.URI)
	assert.Equal(t, "fn f(v) = «v[0]»", bracketed(c.texts["link/f.tile"], mistake.RelatedInformation[0].Location.Range))

	c.save("broken.tile", "fn (")
	c.write("link/f.tile", "import \"broken.tile\"\nfn f(v) = v\n")
	mistake = c.await("k.tile", 1).Diagnostics[0]
	assert.Equal(t, "{{1 7} {1 15}}", fmt.Sprint(mistake.Range))
	assert.Contains(t, mistake.Message, "broken.tile:1:4: ")

	c.close("link/f.tile")
	c.await("k.tile", 0)
}

func TestStaleResultsAreDropped(t *testing.T) {
	c := start(t)
	for i := range 200 {
		c.write("k.tile", storing(fmt.Sprint("name", i)))
	}
	assert.Contains(t, c.await("k.tile", 1).Diagnostics[0].Message, "name199 ")
	c.write("other.tile", "(")
	assert.Equal(t, c.uri("other.tile"), (<-c.published).URI, "nothing more comes for k.tile")
}

func TestAReviewFollows(t *testing.T) {
	c := start(t)
	c.write("f.tile", "fn f(v) = v\n")
	c.write("k.tile", "import \"f.tile\"\n"+storing("f(x[n]); print(x[n])"))
	warning := c.await("k.tile", 1).Diagnostics[0]
	assert.Equal(t, 2, warning.Severity)
	assert.Contains(t, bracketed(c.texts["k.tile"], warning.Range), "«print(x[n])»")

	gemm, _ := stdlib.Source("gemm")
	c.write("k.tile", string(gemm)+"schedule huge of gemm for gfx942 {\n    block = (m: 256, n: 256, k: 512)\n}\n")
	mistake := c.await("k.tile", 1).Diagnostics[0]
	assert.Equal(t, 1, mistake.Severity)
	assert.Contains(t, mistake.Message, "LDS")

	weights, _ := stdlib.Source("gemm_w4")
	c.write("k.tile", string(weights))
	note := c.await("k.tile", 1).Diagnostics[0]
	assert.Equal(t, 3, note.Severity)
	assert.Regexp(t, `\nnote: on gfx1100\nhelp: `, note.Message)
}

func TestAReviewThatCrashesIsAWarning(t *testing.T) {
	c := startWith(t, "crash")
	c.write("k.tile", storing("x[n]"))
	assert.Contains(t, c.await("k.tile", 1).Diagnostics[0].Message, "were not checked: exit status 3")
	assert.Contains(t, c.hover("k.tile", "= ‸x"), "x: f32[N]")
}

func TestAChangeEndsAReview(t *testing.T) {
	c := startWith(t, "hang")
	for _, value := range []string{"x[n]", "1"} { // the second could not begin while the first ran
		c.write("k.tile", storing(value))
		assert.Equal(t, "begun", c.await("k.tile", 1).Diagnostics[0].Message)
	}
}

func TestNoTextBreaksTheServer(t *testing.T) {
	c := startWithLayer(t)
	require.NoError(t, os.Mkdir(filepath.Join(c.folder, "folder.tile"), 0o777))
	for _, text := range []string{
		"", "\x00", "\uFEFF", strings.Repeat("(", 5000), strings.Repeat("x", 300_000), `import "layer.tile"`, `import "folder.tile"`,
		"fn f(x) = f(x) + f(x)\n" + storing("f(1)"),
	} {
		c.write("layer.tile", text)
		assert.NotEmpty(t, c.await("layer.tile", 1).Diagnostics[0].Message)
		for _, method := range []string{"hover", "definition", "formatting"} {
			for _, n := range []int{-1, 0, 1 << 30} {
				params := object{"textDocument": object{"uri": c.uri("layer.tile")}, "position": object{"line": n, "character": n}}
				assert.NoError(t, c.conn.Call(t.Context(), "textDocument/"+method, params, nil))
			}
		}
	}
	// Whatever is cut out of the kernel, the name that stands before it is found.
	for at := strings.Index(layer, " layer<") + 1; at < len(layer)-4; at += 13 {
		c.write("layer.tile", layer[:at]+layer[at+4:])
		assert.Contains(t, c.hover("layer.tile", "fn ‸scaled"), "fn scaled(v, by: f32)", at)
	}
}

func TestFormatting(t *testing.T) {
	c := start(t)
	for text, want := range map[string]string{
		"fn f(x)=x+1 // 🙂":         "[{{{0 0} {0 17}} fn f(x) = x + 1 // 🙂\n}]",
		"\uFEFFfn f(x)=x\r\n":      "[{{{0 0} {1 0}} \uFEFFfn f(x) = x\r\n}]",
		"\uFEFFfn f(x) = x\r\n":    "[]",
		"fn f(x)=x\nfn unfinished": "[]",
	} {
		c.write("k.tile", text)
		var edits []struct {
			Range   span
			NewText string
		}
		c.ask("formatting", "k.tile", "‸fn", &edits)
		assert.Equal(t, want, fmt.Sprint(edits))
	}
}
