// Command libtilec is the C library: build it with -buildmode=c-shared. tilec.h is its manual.
package main

/*
#include <stdlib.h>
#include "tilec.h"

// With these, what cgo declares agrees with the header, and the C compiler checks that it does.
typedef const char const_char;
typedef const tilec_arg const_arg;
typedef const tilec_value const_value;
typedef const int64_t const_int64;
typedef const tilec_options const_options;
*/
import "C"

import (
	"errors"
	"time"
	"unsafe"

	"tilec/bindings/internal/foreign"
)

func main() {}

// report turns an error, or a panic that would end the caller's process, into a message.
func report(call func() error) (message *C.char) {
	defer func() {
		if fault := recover(); fault != nil {
			message = C.CString(foreign.InternalError(fault).Error())
		}
	}()
	if err := call(); err != nil {
		return C.CString(err.Error())
	}
	return nil
}

var errNoResult = errors.New("the pointer for the result is NULL")

func create[T any](result *C.tilec_handle, open func() (T, error)) *C.char {
	return report(func() error {
		if result == nil {
			return errNoResult
		}
		object, err := open()
		if *result = 0; err == nil {
			*result = C.tilec_handle(register(object))
		}
		return err
	})
}

func fetch(result **C.char, get func() ([]byte, error)) *C.char {
	return report(func() error {
		if result == nil {
			return errNoResult
		}
		text, err := get()
		if err == nil {
			*result = C.CString(string(text))
		}
		return err
	})
}

//export tilec_abi
func tilec_abi() C.int { return C.TILEC_ABI }

//export tilec_free
func tilec_free(text *C.char) { C.free(unsafe.Pointer(text)) }

//export tilec_open
func tilec_open(name *C.const_char, device *C.tilec_handle) *C.char {
	return create(device, func() (*foreign.Device, error) { return foreign.Open(C.GoString(name)) })
}

//export tilec_load
func tilec_load(name *C.const_char, options *C.const_options, kernel *C.tilec_handle) *C.char {
	return create(kernel, func() (*foreign.Kernel, error) { return load(C.GoString(name), options) })
}

//export tilec_save
func tilec_save(kernel C.tilec_handle, text **C.char) *C.char {
	return fetch(text, func() ([]byte, error) {
		k, err := lookup[*foreign.Kernel](uint64(kernel), "kernel")
		if err != nil {
			return nil, err
		}
		return k.Save()
	})
}

//export tilec_restore
func tilec_restore(text *C.const_char, warn C.tilec_warn, kernel *C.tilec_handle) *C.char {
	return create(kernel, func() (*foreign.Kernel, error) { return foreign.Restore([]byte(C.GoString(text)), warner(warn)) })
}

//export tilec_describe
func tilec_describe(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t, json **C.char) *C.char {
	return fetch(json, func() ([]byte, error) {
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return nil, err
		}
		return call.Describe()
	})
}

//export tilec_plan
func tilec_plan(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t, json **C.char) *C.char {
	return fetch(json, func() ([]byte, error) {
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return nil, err
		}
		return call.Plan()
	})
}

//export tilec_explain
func tilec_explain(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t, text **C.char) *C.char {
	return fetch(text, func() ([]byte, error) {
		k, err := lookup[*foreign.Kernel](uint64(kernel), "kernel")
		if err != nil {
			return nil, err
		}
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return nil, err
		}
		return k.Explain(call)
	})
}

//export tilec_candidates
func tilec_candidates(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t, candidates *C.tilec_handle, room *C.size_t) *C.char {
	return report(func() error {
		if candidates == nil || room == nil {
			return errNoResult
		}
		k, err := lookup[*foreign.Kernel](uint64(kernel), "kernel")
		if err != nil {
			return err
		}
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return err
		}
		found, err := k.Candidates(call, int(*room))
		*room = C.size_t(len(found))
		for i, candidate := range found {
			unsafe.Slice(candidates, *room)[i] = C.tilec_handle(register(candidate))
		}
		return err
	})
}

//export tilec_store
func tilec_store(candidate C.tilec_handle, microseconds C.double) *C.char {
	return report(func() error {
		k, err := lookup[*foreign.Kernel](uint64(candidate), "kernel")
		if err != nil {
			return err
		}
		return k.Store(float64(microseconds))
	})
}

//export tilec_bind
func tilec_bind(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t, workspace unsafe.Pointer, bytes C.size_t, bound *C.tilec_handle) *C.char {
	address := uint64(uintptr(workspace))
	return create(bound, func() (*foreign.Bound, error) {
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return nil, err
		}
		return call.Bind(address, uint64(bytes))
	})
}

//export tilec_launch_bound
func tilec_launch_bound(bound C.tilec_handle, stream unsafe.Pointer) *C.char {
	handle := uintptr(stream)
	return report(func() error {
		b, err := lookup[*foreign.Bound](uint64(bound), "bound call")
		if err != nil {
			return err
		}
		return b.Enqueue(handle)
	})
}

//export tilec_run
func tilec_run(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t) *C.char {
	return report(func() error {
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return err
		}
		return call.RunOnHost(hostMemory(args, count))
	})
}

//export tilec_start_run
func tilec_start_run(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t, job *C.tilec_handle) *C.char {
	return create(job, func() (*foreign.Job, error) {
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return nil, err
		}
		return call.StartOnHost(hostMemory(args, count))
	})
}

//export tilec_prepare
func tilec_prepare(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t, launch *C.tilec_handle) *C.char {
	return create(launch, func() (*foreign.Launch, error) {
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return nil, err
		}
		return call.Prepare()
	})
}

//export tilec_launch
func tilec_launch(launch C.tilec_handle, stream unsafe.Pointer, values *C.const_value) *C.char {
	handle := uintptr(stream) // small numbers name streams too, and a pointer must not hold those
	return report(func() error {
		l, words, err := launchOf(launch, values, 0)
		if err != nil {
			return err
		}
		return l.Enqueue(handle, words)
	})
}

//export tilec_try_launch
func tilec_try_launch(launch C.tilec_handle, stream unsafe.Pointer, values *C.const_value) *C.char {
	handle := uintptr(stream)
	return report(func() error {
		l, words, err := launchOf(launch, values, 2)
		if err != nil {
			return err
		}
		count := l.Count()
		return l.EnqueueIn(handle, words[:count], words[count], words[count+1])
	})
}

//export tilec_try_launch_shapes
func tilec_try_launch_shapes(launch C.tilec_handle, stream unsafe.Pointer, values *C.const_value, workspaceBytes *C.int64_t) *C.char {
	handle := uintptr(stream)
	return report(func() error {
		if workspaceBytes == nil {
			return errNoResult
		}
		l, words, err := launchOf(launch, values, 2)
		if err != nil {
			return err
		}
		count := l.Count()
		shapes := unsafe.Slice(&words[0], count+2+l.ShapeWords())[count+2:]
		lacking, err := l.EnqueueShapes(handle, words[:count], shapes, words[count], words[count+1])
		if lacking > 0 {
			*workspaceBytes = C.int64_t(lacking)
		}
		return err
	})
}

//export tilec_start_precompile
func tilec_start_precompile(kernel, device C.tilec_handle, args *C.const_arg, count C.size_t,
	size *C.const_char, values *C.const_int64, valueCount C.size_t, job *C.tilec_handle) *C.char {
	return create(job, func() (*foreign.Job, error) {
		call, err := callOf(kernel, device, args, count)
		if err != nil {
			return nil, err
		}
		return call.StartPrecompile(C.GoString(size), ints(values, valueCount))
	})
}

//export tilec_start_compile
func tilec_start_compile(launch C.tilec_handle, values *C.const_value, job *C.tilec_handle) *C.char {
	return create(job, func() (*foreign.Job, error) {
		l, words, err := launchOf(launch, values, 0)
		if err != nil {
			return nil, err
		}
		return l.StartCompile(words)
	})
}

//export tilec_wait
func tilec_wait(job C.tilec_handle, milliseconds C.int, result *C.int64_t) *C.char {
	return report(func() error {
		if result == nil {
			return errNoResult
		}
		j, err := lookup[*foreign.Job](uint64(job), "job")
		if err != nil {
			return err
		}
		outcome, err := j.Wait(time.Duration(milliseconds) * time.Millisecond)
		*result = C.int64_t(outcome)
		return err
	})
}

//export tilec_release
func tilec_release(handle C.tilec_handle) *C.char {
	return report(func() error { return release(uint64(handle)) })
}
