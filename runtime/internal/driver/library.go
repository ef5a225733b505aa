// Package driver is what the CUDA and HIP drivers have in common, which is nearly all:
// their calls differ in name but seldom in shape.
package driver

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
)

// Library is a shared library whose functions return 0 or an error code. It is never unloaded.
type Library struct {
	// Explain turns an error code into words.
	Explain func(code int32) string
	// Needs names the least versions, for errors.
	Needs  string
	handle uintptr
}

// OpenLibrary loads the first of the names that loads, or says why the first did not.
func OpenLibrary(names ...string) (*Library, error) {
	var errs []error
	for _, name := range names {
		handle, err := openLibrary(name)
		if err == nil {
			opened.Store(handle, true)
			return &Library{handle: handle}, nil
		}
		errs = append(errs, err)
	}
	return nil, errs[0]
}

// Symbol is a function of a library. One that is missing is an error only when it is called.
type Symbol struct {
	name    string
	address uintptr
	library *Library
}

// Symbol finds the first of the names that the library has.
func (l *Library) Symbol(names ...string) Symbol {
	for _, name := range names {
		if address, err := findSymbol(l.handle, name); err == nil {
			return Symbol{name, address, l}
		}
	}
	return Symbol{names[0], 0, l}
}

// Bind points a Go function variable at the symbol, if there is one. Such calls allocate.
func (s Symbol) Bind(function any) {
	if s.address != 0 {
		purego.RegisterFunc(function, s.address)
	}
}

type callError struct {
	symbol Symbol
	code   int32
}

func (e *callError) Error() string {
	return fmt.Sprintf("%s: %s (error %d)", e.symbol.name, e.symbol.library.Explain(e.code), e.code)
}

func hasCode(err error, code int32) bool {
	failure, ok := errors.AsType[*callError](err)
	return ok && failure.code == code
}

const scratchBytes, scratchAlignment = 512, 128

// Frame holds the arguments of foreign calls. Frames live on the heap, where nothing
// moves, and are reused, so that calls allocate nothing.
type Frame struct {
	args    [15]uintptr
	result  uint64
	mode    uint32 // the thread's own capture mode, while Do has relaxed it
	held    []unsafe.Pointer
	params  []byte
	scratch [scratchBytes + scratchAlignment]byte
}

var frames = sync.Pool{New: func() any { return new(Frame) }}

func newFrame() *Frame { return frames.Get().(*Frame) }

func (f *Frame) release() {
	clear(f.held)
	f.held = f.held[:0]
	frames.Put(f)
}

// Call calls a function. An argument that points to Go memory must come from Hold.
func (f *Frame) Call(s Symbol, args ...uintptr) error {
	if s.address == 0 {
		return fmt.Errorf("the driver is too old: it has no %s, and tilec needs %s", s.name, s.library.Needs)
	}
	// SyscallN's arguments escape, so passing args itself would allocate.
	status, _, _ := purego.SyscallN(s.address, f.args[:copy(f.args[:], args)]...)
	if code := int32(status); code != 0 {
		return &callError{s, code}
	}
	return nil
}

// Get calls a function whose first argument points to its result, of at most 8 bytes.
func (f *Frame) Get(s Symbol, args ...uintptr) (uintptr, error) {
	f.result = 0
	all := [len(f.args)]uintptr{Hold(f, &f.result)}
	err := f.Call(s, all[:1+copy(all[1:], args)]...)
	return uintptr(f.result), err
}

// Hold returns an address that stays valid for as long as the frame is in use.
func Hold[T any](f *Frame, p *T) uintptr {
	f.held = append(f.held, unsafe.Pointer(p))
	return uintptr(unsafe.Pointer(p))
}

// Scratch returns the frame's one spare value, with old contents, aligned to 128 bytes.
// T must be small and hold no Go pointers.
func Scratch[T any](f *Frame) *T {
	skip := -uintptr(unsafe.Pointer(&f.scratch)) % scratchAlignment
	var value T
	return (*T)(unsafe.Pointer(&f.scratch[skip:][:unsafe.Sizeof(value)][0]))
}

// holdParams copies a parameter block. A driver reads as much as the kernel declares,
// so the copy is never shorter than the usual limit.
func (f *Frame) holdParams(params []byte) uintptr {
	if size := max(len(params), 4096); len(f.params) < size {
		f.params = make([]byte, size)
	}
	copy(f.params, params)
	return Hold(f, &f.params[0])
}

// Text returns the C string at the start of a buffer.
func Text(buffer []byte) string {
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(text)
}
