package foreign

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"sync"

	"tilec"
	"tilec/internal/host/jit"
)

// Origin is all that a kernel is loaded from. As JSON, it loads the same kernel in any process.
type Origin struct {
	Name     string            `json:"name"`
	Source   *string           `json:"source,omitempty"` // in place of the named file
	Kernel   string            `json:"kernel,omitempty"`
	Schedule string            `json:"schedule,omitempty"`
	Set      map[string]string `json:"set,omitempty"`
	Files    map[string][]byte `json:"files,omitempty"` // each one that was read, by its path
}

// Kernel is a kernel that can be saved.
type Kernel struct {
	*tilec.Kernel
	origin    Origin
	grouped   func() (*tilec.Kernel, error) // the same source, for calls that have groups
	candidate *tilec.Candidate              // the only schedule that it takes, if tuning made it
}

// For returns the kernel that takes the arguments.
func (k *Kernel) For(args []Arg) (*tilec.Kernel, error) {
	if startsGroup(args) && k.candidate == nil {
		return k.grouped()
	}
	return k.Kernel, nil
}

// Load reads a kernel's files from the disk, and remembers them.
func Load(origin Origin, warn func(string)) (*Kernel, error) {
	origin.Files = map[string][]byte{}
	return origin.load(warn, func(path string) ([]byte, error) {
		data, err := jit.ReadFile(path)
		origin.Files[path] = data
		return data, err
	})
}

// Save returns the text for Restore.
func (k *Kernel) Save() ([]byte, error) { return json.Marshal(k.origin) }

// Restore loads a saved kernel, and reads no file.
func Restore(saved []byte, warn func(string)) (*Kernel, error) {
	var origin Origin
	if err := json.Unmarshal(saved, &origin); err != nil {
		return nil, fmt.Errorf("this is not a saved kernel: %w", err)
	}
	return origin.load(warn, origin.readRemembered)
}

func (o Origin) readRemembered(path string) ([]byte, error) {
	data, ok := o.Files[path]
	if !ok {
		return nil, fmt.Errorf("%s in the saved kernel: %w", path, fs.ErrNotExist)
	}
	return data, nil
}

func (o Origin) load(warn func(string), read func(string) ([]byte, error)) (*Kernel, error) {
	kernel, err := o.parse(tilec.Options{Warn: warn, ReadFile: read})
	if err != nil {
		return nil, err
	}
	grouped := sync.OnceValues(func() (*tilec.Kernel, error) {
		if kernel.Grouped() { // a built object
			return kernel, nil
		}
		return o.parse(tilec.Options{Warn: warn, ReadFile: o.readRemembered, Grouped: true})
	})
	return &Kernel{Kernel: kernel, origin: o, grouped: grouped}, nil
}

func (o Origin) parse(options tilec.Options) (*tilec.Kernel, error) {
	options.Kernel, options.Schedule, options.Set = o.Kernel, o.Schedule, o.Set
	if o.Source != nil {
		return tilec.Parse(o.Name, []byte(*o.Source), options)
	}
	return tilec.Load(o.Name, options)
}
