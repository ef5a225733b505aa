//go:build unix

package toolchain_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"tilec/internal/bundle"
	"tilec/ir/target"
	"tilec/lower/toolchain"
)

// machine is a folder of scripts that stand in for LLVM's programs and note each start.
type machine struct {
	*testing.T
	root string
}

func newMachine(t *testing.T) machine {
	m := machine{t, t.TempDir()}
	t.Setenv("TILEC_LLVM", "")
	t.Setenv("ROCM_PATH", m.path("rocm"))
	t.Setenv("PATH", m.path("bin")+":"+m.path("other"))
	return m
}

func (m machine) path(name string) string { return filepath.Join(m.root, name) }

func (m machine) script(name, body string) {
	require.NoError(m, os.MkdirAll(filepath.Dir(m.path(name)), 0o777))
	require.NoError(m, os.WriteFile(m.path(name), []byte("#!/bin/sh\necho >>'"+m.path("starts")+"'\n"+body+"\n"), 0o777))
}

func (m machine) install(llc, reply string) {
	m.script(llc, "echo '"+reply+"'")
	m.script(strings.Replace(llc, "/llc", "/ld.lld", 1), "")
}

func (m machine) starts() int {
	log, _ := os.ReadFile(m.path("starts"))
	return len(log)
}

func (m machine) find(name string) (*toolchain.LLVM, error) {
	tgt, err := target.Lookup(name)
	require.NoError(m, err)
	return toolchain.Find(m.Context(), tgt)
}

func (m machine) finds(name, llc string, version int) *toolchain.LLVM {
	m.Helper()
	llvm, err := m.find(name)
	require.NoError(m, err)
	assert.Equal(m, m.path(llc), llvm.LLC)
	assert.Equal(m, version, llvm.Version)
	return llvm
}

func TestNewestVersionedNameWinsWithoutStarting(t *testing.T) {
	m := newMachine(t)
	m.install("lib/llvm-14/bin/llc", "")
	m.install("bin/llc-19", "")
	m.install("other/llc-22", "")
	require.NoError(t, os.Symlink(m.path("lib/llvm-14/bin/llc"), m.path("bin/llc")))
	m.finds("gfx942", "other/llc-22", 22)
	assert.Zero(t, m.starts())
}

func TestROCmServesOnlyItsBackEnds(t *testing.T) {
	m := newMachine(t)
	m.install("rocm/llvm/bin/llc", "AMD LLVM version 20.0.0git\n amdgcn - AMD GCN GPUs")
	m.install("bin/llc-19", "")
	m.finds("gfx942", "rocm/llvm/bin/llc", 20)
	m.finds("sm_90a", "bin/llc-19", 19)
	assert.Equal(t, 1, m.starts())
}

func TestPTXNeedsOnlyLLC(t *testing.T) {
	m := newMachine(t)
	m.script("bin/llc", "echo 'Debian LLVM version 22.1.0 amdgcn nvptx64'")
	m.finds("sm_90a", "bin/llc", 22)
	_, err := m.find("gfx942")
	assert.ErrorContains(t, err, m.path("bin/llc")+" (LLVM 22) has no ld.lld")
}

func TestSettingIsTheOnlyPlaceSearched(t *testing.T) {
	m := newMachine(t)
	m.install("bin/llc-22", "")
	m.install("my llvm/bin/llc", "LLVM version 19.1.7 amdgcn")
	for _, dir := range []string{"my llvm", "my llvm/bin"} {
		t.Setenv("TILEC_LLVM", m.path(dir))
		m.finds("gfx942", "my llvm/bin/llc", 19)
	}
	t.Setenv("TILEC_LLVM", m.path("absent"))
	_, err := m.find("gfx942")
	assert.ErrorContains(t, err, "there is no llc in TILEC_LLVM ("+m.path("absent"))
}

func TestBundleComesAfterTheSettingAndBeforeTheSystem(t *testing.T) {
	m := newMachine(t)
	m.install("bin/llc-23", "")
	m.script("package/tilec", "")
	require.NoError(t, os.Symlink(m.path("package/tilec"), m.path("link")))
	before := bundle.Binary
	t.Cleanup(func() { bundle.Binary = before })
	bundle.Binary = func() (string, error) { return m.path("link"), nil }
	m.finds("gfx942", "bin/llc-23", 23)

	const bundled = "package/tilec-llvm/bin/llc-22"
	m.install(bundled, "")
	m.finds("gfx942", bundled, 22)

	require.NoError(t, os.Chmod(m.path(bundled), 0o666))
	_, err := m.find("gfx942")
	assert.ErrorContains(t, err, "the LLVM that came with tilec has no llc that may be run")

	t.Setenv("TILEC_LLVM", m.path("bin"))
	m.finds("gfx942", "bin/llc-23", 23)
}

func TestErrorSaysWhatWasFoundAndWhatToDo(t *testing.T) {
	m := newMachine(t)
	_, err := m.find("gfx942")
	assert.ErrorContains(t, err, "gfx942 needs LLVM 19 or newer, but there is no llc")
	m.install("bin/llc", "LLVM version 14.0.6 amdgcn")
	m.script("other/llc", "echo 'libLLVM.so is missing' >&2; exit 127")
	_, err = m.find("gfx942")
	assert.ErrorContains(t, err, m.path("bin/llc")+" is LLVM 14")
	assert.ErrorContains(t, err, "libLLVM.so is missing")
	assert.ErrorContains(t, err, "apt-get install llvm-22 lld-22")
}

func TestIdentityFollowsThePrograms(t *testing.T) {
	m := newMachine(t)
	seen := map[string]bool{}
	for _, change := range []func(){
		func() { m.install("bin/llc", "LLVM version 19") },
		func() { m.script("bin/ld.lld", "# patched") },
		func() { require.NoError(t, os.Chtimes(m.path("bin/llc"), time.Time{}, time.Unix(1e9, 0))) },
		func() { m.install("other/llc-22", "") },
		func() { t.Setenv("TILEC_LLVM", m.path("other")) },
	} {
		change()
		identity := toolchain.Identity()
		assert.False(t, seen[identity])
		assert.Equal(t, identity, toolchain.Identity())
		seen[identity] = true
	}
	assert.Zero(t, m.starts())
}

func TestFailedOrCancelledLinkLeavesNothing(t *testing.T) {
	m, temp := newMachine(t), t.TempDir()
	t.Setenv("TMPDIR", temp)
	m.install("bin/llc-22", "object")
	llvm := m.finds("gfx942", "bin/llc-22", 22)

	m.script("bin/ld.lld-22", "echo 'undefined symbol: expf' >&2; exit 1")
	_, err := llvm.Object(t.Context(), "")
	assert.ErrorContains(t, err, "undefined symbol: expf")

	m.script("bin/ld.lld-22", "exec /bin/sleep 600")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	_, err = llvm.Object(ctx, "")
	assert.ErrorIs(t, err, context.DeadlineExceeded)

	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left)
}
