package main

/*
#include <stdlib.h>
#include "tilec.h"

static void call_warn(void (*warn)(const char *), const char *message) { warn(message); }
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"unsafe"

	"tilec"
	"tilec/bindings/internal/foreign"
)

func load(name string, from *C.tilec_options) (*foreign.Kernel, error) {
	if from == nil {
		from = new(C.tilec_options)
	}
	origin := foreign.Origin{Name: name, Kernel: C.GoString(from.kernel), Schedule: C.GoString(from.schedule), Set: map[string]string{}}
	for _, setting := range texts(from.set) {
		key, value, ok := strings.Cut(setting, "=")
		if !ok {
			return nil, fmt.Errorf("set takes NAME=VALUE, not %q", key)
		}
		origin.Set[key] = value
	}
	if from.source != nil {
		origin.Source = new(C.GoString(from.source))
	}
	return foreign.Load(origin, warner(from.warn))
}

// texts reads a list that ends with NULL.
func texts(first **C.char) (all []string) {
	for at := first; at != nil && *at != nil; at = (**C.char)(unsafe.Add(unsafe.Pointer(at), unsafe.Sizeof(*at))) {
		all = append(all, C.GoString(*at))
	}
	return all
}

func warner(callback *[0]byte) func(string) {
	if callback == nil {
		return func(message string) { fmt.Fprintln(os.Stderr, message) }
	}
	return func(message string) {
		text := C.CString(message)
		defer C.free(unsafe.Pointer(text))
		C.call_warn(callback, text)
	}
}

func callOf(kernel, device C.tilec_handle, args *C.tilec_arg, count C.size_t) (call foreign.Call, err error) {
	loaded, err := lookup[*foreign.Kernel](uint64(kernel), "kernel")
	if err != nil {
		return call, err
	}
	if device != 0 {
		if call.Device, err = lookup[*foreign.Device](uint64(device), "device"); err != nil {
			return call, err
		}
	}
	if args == nil && count > 0 {
		return call, errors.New("the arguments are NULL")
	}
	for _, from := range unsafe.Slice(args, count) {
		arg, err := argOf(from)
		if err != nil {
			return call, fmt.Errorf("argument %s: %w", arg.Name, err)
		}
		call.Args = append(call.Args, arg)
	}
	call.Kernel, err = loaded.For(call.Args)
	return call, err
}

func hostMemory(args *C.tilec_arg, count C.size_t) foreign.HostMemory {
	return func(i, bytes int) []byte {
		data := *(**byte)(unsafe.Pointer(&unsafe.Slice(args, count)[i].value))
		return unsafe.Slice(data, bytes)
	}
}

// launchOf returns a prepared launch, with its arguments' values and some extra ones after them.
func launchOf(launch C.tilec_handle, values *C.tilec_value, extra int) (*foreign.Launch, []uint64, error) {
	l, err := lookup[*foreign.Launch](uint64(launch), "prepared launch")
	if err != nil {
		return nil, nil, err
	}
	if values == nil {
		return nil, nil, errors.New("the values are NULL")
	}
	return l, unsafe.Slice((*uint64)(unsafe.Pointer(values)), l.Count()+extra), nil
}

func argOf(from C.tilec_arg) (arg foreign.Arg, err error) {
	arg = foreign.Arg{Name: C.GoString(from.name), Word: *(*uint64)(unsafe.Pointer(&from.value))}
	switch from.kind {
	case C.TILEC_INTEGER:
		arg.Kind = foreign.Integer
	case C.TILEC_REAL:
		arg.Kind = foreign.Real
	case C.TILEC_GROUP:
		arg.Kind = foreign.Group
	case C.TILEC_TENSOR, C.TILEC_PRESHUFFLED:
		arg.Preshuffled = from.kind == C.TILEC_PRESHUFFLED
		if from.shape == nil && from.rank > 0 {
			return arg, errors.New("the shape is NULL")
		}
		arg.Kind, arg.Shape, arg.Strides = foreign.Tensor, ints(from.shape, from.rank), ints(from.strides, from.rank)
		arg.Type, err = tilec.ParseType(C.GoString(from._type))
	default:
		err = fmt.Errorf("%d is not a tilec_kind", from.kind)
	}
	return arg, err
}

func ints(first *C.int64_t, count C.size_t) (numbers []int) {
	if first == nil {
		return nil
	}
	for _, n := range unsafe.Slice(first, count) {
		numbers = append(numbers, int(n))
	}
	return numbers
}
