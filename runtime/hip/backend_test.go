//go:build linux

package hip_test

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"github.com/ebitengine/purego"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
	"golang.org/x/sys/unix"

	"tilec/internal/testenv"
	"tilec/runtime"
	"tilec/runtime/emu"
	"tilec/runtime/internal/driver"
)

// backend runs what the fake library is given on the emulator. Like AMD's runtime, it takes
// an image's length from its headers, and a kernel's name, arguments and bounds from its metadata.
type backend struct {
	t       *testing.T
	device  runtime.Device
	readobj string

	mu       sync.Mutex
	handles  []any // of *module or *kernel; a handle is one more than an index
	launches int
}

type module struct {
	runtime.Module `yaml:"-"`
	Kernels        []*kernel `yaml:"amdhsa.kernels"`
}

type kernel struct {
	module      *module
	Name        string `yaml:".name"`
	Symbol      string `yaml:".symbol"`
	MostThreads int    `yaml:".max_flat_workgroup_size"`
	Arguments   []struct {
		Offset int    `yaml:".offset"`
		Size   int    `yaml:".size"`
		Kind   string `yaml:".value_kind"`
	} `yaml:".args"`
}

func backWithEmulator(t *testing.T, path string) *backend {
	llvm := testenv.LLVM(t)
	device, err := emu.Open("gfx942", emu.Options{Check: true, Disassemble: func(object []byte) (string, error) {
		return llvm.Disassemble(t.Context(), object)
	}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, device.Close()) })
	b := &backend{t: t, device: device}
	b.readobj, err = llvm.Program("llvm-readobj")
	require.NoError(t, err)

	var calls []uintptr
	for _, call := range []any{b.allocate, b.release, b.write, b.read, b.load, b.unload, b.function, b.launch} {
		calls = append(calls, purego.NewCallback(call))
	}
	library, err := driver.OpenLibrary(path)
	require.NoError(t, err)
	var back func(calls *uintptr)
	library.Symbol("fake_back").Bind(&back)
	back(&calls[0])
	return b
}

// status fails the test on an error, since a code cannot carry its words.
func (b *backend) status(err error) uintptr {
	if err == nil {
		return 0
	}
	b.t.Error(err)
	return 1
}

func (b *backend) newHandle(value any) uintptr {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.handles = append(b.handles, value)
	return uintptr(len(b.handles))
}

func (b *backend) held(handle uintptr) any {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.handles[handle-1]
}

func (b *backend) allocate(out *runtime.Pointer, size int64) uintptr {
	var err error
	*out, err = b.device.Alloc(size)
	return b.status(err)
}

func (b *backend) release(p runtime.Pointer) uintptr { return b.status(b.device.Free(p)) }

func (b *backend) write(to runtime.Pointer, from *byte, size int) uintptr {
	return b.status(b.device.Write(to, unsafe.Slice(from, size)))
}

func (b *backend) read(to *byte, from runtime.Pointer, size int) uintptr {
	return b.status(b.device.Read(unsafe.Slice(to, size), from))
}

func (b *backend) load(out *uintptr, header *elf.Header64) uintptr {
	image := unsafe.Slice((*byte)(unsafe.Pointer(header)), header.Shoff+uint64(header.Shnum)*uint64(header.Shentsize))
	readobj := exec.Command(b.readobj, "--notes", "-")
	readobj.Stdin = bytes.NewReader(image)
	notes, err := readobj.Output()
	_, metadata, _ := strings.Cut(string(notes), "---\n")
	metadata, _, _ = strings.Cut(metadata, "\n...")
	loaded, loadErr := b.device.Load(image)
	m := &module{Module: loaded}
	*out = b.newHandle(m)
	return b.status(errors.Join(err, loadErr, yaml.Unmarshal([]byte(metadata), m)))
}

func (b *backend) unload(handle uintptr) uintptr { return b.status(b.held(handle).(*module).Close()) }

func (b *backend) function(out *uintptr, handle uintptr, text *byte) uintptr {
	m, name := b.held(handle).(*module), unix.BytePtrToString(text)
	i := slices.IndexFunc(m.Kernels, func(k *kernel) bool { return k.Name == name })
	if i < 0 {
		return b.status(fmt.Errorf("the metadata has no kernel %s", name))
	}
	k := *m.Kernels[i]
	k.module = m
	*out = b.newHandle(&k)
	return 0
}

func (b *backend) launch(handle uintptr, workgroups, threads, shared int, block *byte, size int) uintptr {
	k := b.held(handle).(*kernel)
	if threads > k.MostThreads {
		return b.status(fmt.Errorf("%s is launched with %d threads, and takes at most %d", k.Name, threads, k.MostThreads))
	}
	var params []byte
	for _, argument := range k.Arguments {
		switch end := argument.Offset + argument.Size; {
		case strings.HasPrefix(argument.Kind, "hidden_"):
		case end > size:
			return b.status(fmt.Errorf("%s has an argument that ends at byte %d, and is given %d", k.Name, end, size))
		default:
			params = slices.Concat(params, make([]byte, argument.Offset-len(params)), unsafe.Slice(block, size)[argument.Offset:end])
		}
	}
	f, err := k.module.Function(runtime.Entry{Symbol: strings.TrimSuffix(k.Symbol, ".kd"), Threads: threads, SharedBytes: shared})
	if err != nil {
		return b.status(err)
	}
	b.mu.Lock()
	b.launches++
	b.mu.Unlock()
	return b.status(f.Launch(b.t.Context(), b.device.DefaultStream(), workgroups, params))
}
