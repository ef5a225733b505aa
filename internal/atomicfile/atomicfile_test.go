package atomicfile

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func contents(t *testing.T, path string) string {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func TestFailureLeavesTheOldFile(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	require.NoError(t, WriteBytes(path, []byte("old")))
	err := Write(path, func(w io.Writer) error {
		_, _ = w.Write(make([]byte, 1<<20))
		return io.ErrNoProgress
	})
	assert.ErrorIs(t, err, io.ErrNoProgress)
	assert.Equal(t, "old", contents(t, path))
	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, files, 1)
}

func TestErrorNamesThePath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "absent", "out")
	err := WriteBytes(path, nil)
	assert.ErrorIs(t, err, fs.ErrNotExist)
	assert.ErrorContains(t, err, "cannot write "+path)
	assert.NotContains(t, err.Error(), TempPrefix)
	assert.Error(t, WriteBytes(t.TempDir(), nil))
}

func TestLinkIsFollowed(t *testing.T) {
	dir := t.TempDir()
	file, link := filepath.Join(dir, "file"), filepath.Join(dir, "link")
	require.NoError(t, WriteBytes(file, []byte("old")))
	require.NoError(t, os.Symlink(file, link))
	require.NoError(t, WriteBytes(link, []byte("new")))
	assert.Equal(t, "new", contents(t, file))
}
