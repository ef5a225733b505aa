package main

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/testenv"
)

// TestNeovim has a real editor start the command, set up by the lines in docs/cli.md.
func TestNeovim(t *testing.T) {
	nvim, home := testenv.Program(t, "nvim"), t.TempDir()
	folder := filepath.Join(home, "mes noyaux é")
	require.NoError(t, os.Mkdir(folder, 0o777))
	page, err := os.ReadFile(testenv.Path(t, "docs", "cli.md"))
	require.NoError(t, err)
	files := map[string]string{
		"helpers.tile": "fn double(x) = x + x\n",
		"k.tile": "\uFEFFimport \"activations\"\r\nimport \"helpers.tile\"\r\n\r\nkernel k(x: f16[M, N]) -> (y: f32[M, N]) {\r\n" +
			"\tgrid m in M, n in N {\r\n\t\t/* é🙂 */ let 𝛼 = silu(double(x[m,n]))\r\n\t\t/* é🙂 */ y[m, n] = 𝛼 + oops\r\n\t}\r\n}\r\n",
	}
	for _, block := range codeBlock.FindAllStringSubmatch(string(page), -1) {
		if block[1] == "lua" {
			files["init.lua"] = block[2]
		}
	}
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o666))
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	editor := exec.CommandContext(ctx, nvim, "--headless", "-n", "-i", "NONE", "-u", "init.lua", "-S", testenv.Path(t, "cmd", "tilec", "testdata", "neovim.lua"))
	editor.Dir, editor.Env = folder, os.Environ()
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "TILEC_CACHE", "TILEC_LLVM"} {
		editor.Env = append(editor.Env, name+"="+home)
	}
	var seen, errs strings.Builder
	editor.Stdout, editor.Stderr = &seen, &errs
	require.NoError(t, editor.Run(), "%s\n%s", &seen, &errs)
	assert.Equal(t, `opened: ERROR «oops» oops is not declared
typed: WARN «print(𝛼)» print
hover: let 𝛼: f32[m, n]
definition: k.tile 𝛼 = silu(double(x[m,n]))
definition: activations.tile silu(
definition: helpers.tile double(x) = x + x
import changed: ERROR «double» double is not declared
formatted: "        /* é🙂 */ let 𝛼 = silu(double(x[m, n]))", the last line "}", dos, with a mark
exit status: 0
`, seen.String())
}
