// Package tuning keeps the schedules that won a search, in one file that any number of
// processes may share. It serves tilec's own packages and is not a public API.
package tuning

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/bits"
	"os"
	"path/filepath"
	"slices"

	"github.com/rogpeppe/go-internal/lockedfile"

	"tilec/internal/atomicfile"
	"tilec/internal/host/cache"
)

const version = 1

// Class is the launches among which a winner may serve.
type Class struct {
	Kernel string `json:"kernel"` // with its parameters, for the reader
	// Digest covers what the kernel computes, the schedule that was searched and the keys that were set.
	Digest  string            `json:"digest"`
	Target  string            `json:"target"`
	Device  string            `json:"device"`
	Layouts map[string]string `json:"layouts,omitempty"` // of the tensors that are not row-major
	Sizes   map[string]int64  `json:"sizes_up_to"`       // each above half of its Top
}

// Top returns the least power of two that is at least a size.
func Top(size int64) int64 { return 1 << bits.Len64(uint64(max(size, 1)-1)) }

// Admits reports whether a winner's class is the one that is asked for, in all but its
// sizes. Without a device, it is asked for any of its target.
func (c Class) Admits(winner Class) bool {
	return c.Digest == winner.Digest && c.Target == winner.Target && (c.Device == "" || c.Device == winner.Device) &&
		maps.Equal(c.Layouts, winner.Layouts)
}

// Winner is the fastest schedule that was found at some sizes of a class.
type Winner struct {
	Class
	// TunedAt holds those sizes. A grouped launch has none, nor has a winner that an older tilec stored.
	TunedAt map[string]int64 `json:"tuned_at,omitempty"`
	// Serves gives the least and the most of each size that may differ from TunedAt.
	Serves   map[string][2]int64 `json:"serves,omitempty"`
	Schedule map[string]string   `json:"schedule"` // each key's value, as in source
	Micros   float64             `json:"us"`
}

type contents struct {
	Version int      `json:"version"`
	Winners []Winner `json:"winners"` // the latest first
}

// Path names the file: TILEC_TUNING, else one in the cache's folder. It is "" if there is
// none, or TILEC_TUNING is off.
func Path() string {
	switch path, dir := os.Getenv("TILEC_TUNING"), cache.Default().Dir(); {
	case path == "off" || path == "" && dir == "":
		return ""
	case path == "":
		return filepath.Join(dir, "tuning.json")
	default:
		return path
	}
}

// Read returns a file's winners, the latest first. A file that does not exist has none.
func Read(path string) ([]Winner, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var file contents
	err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\uFEFF")), &file)
	switch {
	case file.Version != 0 && file.Version != version:
		return nil, fmt.Errorf("%s has version %d, and this tilec reads version %d", path, file.Version, version)
	case err != nil:
		return nil, fmt.Errorf("%s is not a tuning file: %w", path, err)
	case file.Version == 0:
		return nil, fmt.Errorf("%s is not a tuning file: it has no version", path)
	}
	return file.Winners, nil
}

// Add puts a winner in the place of the last one for its sizes. It leaves alone a file that it cannot read.
func Add(path string, winner Winner) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	unlock, err := lockedfile.MutexAt(path + ".lock").Lock()
	if err != nil {
		return err
	}
	defer unlock()
	winners, err := Read(path)
	if err != nil {
		return err
	}
	winners = slices.DeleteFunc(winners, func(old Winner) bool {
		return winner.Admits(old.Class) && maps.Equal(winner.Sizes, old.Sizes) && maps.Equal(winner.TunedAt, old.TunedAt)
	})
	text, err := json.MarshalIndent(contents{version, slices.Insert(winners, 0, winner)}, "", "  ")
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(path, append(text, '\n'))
}
