package main

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec"
	"tilec/internal/strided"
	"tilec/internal/testenv"
	"tilec/ir/elem"
	"tilec/runtime/tensorfile"
	"tilec/stdlib"
)

var (
	codeBlock    = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```|\n((?:^    [^\n]*\n)+)")
	inlineCode   = regexp.MustCompile("`[^`]*`")
	namedSource  = regexp.MustCompile(`^// (\S+\.tile)`)
	loneSchedule = regexp.MustCompile(`^schedule \w+ of (\w+)`)
	command      = regexp.MustCompile(`^\s*(?:\$ )?(?:\./)?(tilec|make) ([^#]*)`)
	shellWord    = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|\S)+`)
	quoted       = regexp.MustCompile(`'([^']*)'|"([^"]*)"`)
	mistake      = regexp.MustCompile(`\.tile:\d+:\d+: `)
	link         = regexp.MustCompile(`\]\(([^)#:]+)[^):]*\)`)
)

// TestDocs takes each page's examples in order, in a folder of its own:
//
//   - tile source is checked and must be formatted, and is saved if it opens with "// NAME.tile";
//   - a line that starts with tilec is run, but only parsed where it needs a GPU;
//   - in a console block, the lines after a command must be in its output, and ... is any text;
//   - Go is compiled. The bindings' tests run the Python.
func TestDocs(t *testing.T) {
	testenv.LLVM(t)
	root := testenv.Root(t)
	t.Setenv("TILEC_CACHE", t.TempDir())
	t.Setenv("TILEC_DEVICE", "emu:gfx942")
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	require.NoError(t, err)
	top, err := filepath.Glob(filepath.Join(root, "*.md"))
	require.NoError(t, err)
	for _, path := range append(pages, top...) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			page, err := os.ReadFile(path)
			require.NoError(t, err)
			t.Chdir(t.TempDir())
			require.NoError(t, os.CopyFS("examples", os.DirFS(filepath.Join(root, "examples"))))
			writeCheckpoints(t)
			for _, block := range codeBlock.FindAllStringSubmatch(string(page), -1) {
				switch language, text := block[1], block[2]+block[3]; {
				case language == "tile" || loneSchedule.MatchString(text):
					checkSource(t, text)
				case language == "go":
					compileGo(t, root, text)
				default:
					runCommands(t, root, text, language == "console")
				}
			}
			for _, target := range link.FindAllSubmatch(inlineCode.ReplaceAll(codeBlock.ReplaceAll(page, nil), nil), -1) {
				_, err := os.Stat(filepath.Join(filepath.Dir(path), string(target[1])))
				assert.NoError(t, err, "a link is broken")
			}
		})
	}
}

// writeCheckpoints makes the files that the examples read, all zeros.
func writeCheckpoints(t *testing.T) {
	zeros := func(name string, typ elem.Type, shape ...int) tensorfile.Tensor {
		return tensorfile.Tensor{Name: name, Type: typ, Shape: shape, Data: make([]byte, strided.RowMajor(typ, shape).Bytes())}
	}
	for file, tensors := range map[string][]tensorfile.Tensor{
		"x.npy":             {zeros("x", elem.F16, 2, 128)},
		"layer.safetensors": {zeros("a", elem.F8E4M3FNUZ, 2, 128), zeros("b", elem.F8E4M3FNUZ, 8, 128), zeros("bq", elem.F32, 8, 1)},
		"model.safetensors": {zeros("w1.weight", elem.F8E4M3FNUZ, 8, 128)},
		"fp8.safetensors":   {zeros("up.weight", elem.F8E4M3, 256, 128), zeros("up.weight_scale_inv", elem.F32, 2, 1)},
		"gptq.safetensors":  {zeros("up.qweight", elem.I32, 16, 64), zeros("up.qzeros", elem.I32, 2, 8), zeros("up.scales", elem.F16, 2, 64), zeros("up.g_idx", elem.I32, 128)},
	} {
		require.NoError(t, tensorfile.Write(file, tensors, nil))
	}
}

func checkSource(t *testing.T, text string) {
	formatted, err := tilec.Format("example.tile", []byte(text))
	require.NoError(t, err)
	assert.Equal(t, string(formatted), text)
	var before []byte
	if name := namedSource.FindStringSubmatch(text); name != nil {
		before, _ = os.ReadFile(name[1]) // the first part has none
		require.NoError(t, os.WriteFile(name[1], append(before, text...), 0o666))
	} else if kernel := loneSchedule.FindStringSubmatch(text); kernel != nil {
		before, _ = stdlib.Source(kernel[1])
	}
	assert.NoError(t, tilec.Check("example.tile", append(before, text...), tilec.Options{}, "gfx942"))
}

// compileGo takes a program, or statements that may use a few obvious names and leave their own unused.
func compileGo(t *testing.T, root, text string) {
	if !strings.Contains(text, "package main") {
		text = fmt.Sprintf("package main\nimport (\"context\"; \"fmt\"; \"log\"; \"tilec\")\n"+
			"var (ctx context.Context; values []float32; m, n, k int; a, b *tilec.Tensor; _, _ = fmt.Print, log.Fatal)\nfunc main() {\n%s}\n", text)
	}
	path := filepath.Join(t.TempDir(), "example.go")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o666))
	build := exec.Command("go", "build", "-gcflags=-e", "-o", os.DevNull, path)
	build.Dir = root
	output, err := build.CombinedOutput()
	if err != nil {
		require.NotEmpty(t, output, err)
	}
	assert.Empty(t, regexp.MustCompile(`(?m)^(#.*|.*declared and not used.*)\n`).ReplaceAllString(string(output), ""), text)
}

func runCommands(t *testing.T, root, text string, showsOutput bool) {
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(text, "\\\n", "")), "\n")
	for i, line := range lines {
		match := command.FindStringSubmatch(line)
		if match == nil || showsOutput && line[0] != '$' {
			continue
		}
		args := shellWord.FindAllString(match[2], -1)
		for i := range args {
			args[i] = quoted.ReplaceAllString(args[i], "$1$2")
		}
		var shown []string
		if rest := lines[i+1:]; showsOutput {
			shown = rest[:slices.IndexFunc(append(slices.Clip(rest), "$"), func(l string) bool { return strings.HasPrefix(l, "$") })]
		}
		switch {
		case match[1] == "make":
			output, err := exec.Command("make", append([]string{"-n", "-C", root}, args...)...).CombinedOutput()
			assert.NoError(t, err, "%s", output)
		case args[0] == "bench" || args[0] == "tune" || slices.Contains(args, "cuda:0") || slices.Contains(args, "hip:0"):
			_, err := newParser(t.Context(), console{}).Parse(args)
			assert.NoError(t, err, line)
		default:
			runCommandShowing(t, args, shown)
		}
	}
}

func runCommandShowing(t *testing.T, args, shown []string) {
	self, err := exec.LookPath("tilec") // testscript has put this program there
	require.NoError(t, err)
	output, err := exec.Command(self, args...).CombinedOutput()
	fails := slices.ContainsFunc(shown, func(l string) bool { return mistake.MatchString(l) && !strings.Contains(l, "warning") })
	assert.Equal(t, fails, err != nil, "tilec %s: %v\n%s", args, err, bytes.TrimSpace(output[:min(len(output), 2000)]))
	for _, line := range shown {
		assert.Regexp(t, "(?m)^"+strings.ReplaceAll(regexp.QuoteMeta(line), `\.\.\.`, ".*")+"$", string(output))
	}
}
