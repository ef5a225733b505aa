package main

/*
#include "tilec.h"

typedef const char const_char;
typedef const char *const const_text;
*/
import "C"

import (
	"errors"
	"unsafe"

	"tilec"
	"tilec/bindings/internal/foreign"
	"tilec/checkpoint"
)

//export tilec_open_checkpoint
func tilec_open_checkpoint(folder *C.const_char, handle *C.tilec_handle) *C.char {
	return create(handle, func() (*checkpoint.Checkpoint, error) { return checkpoint.Open(C.GoString(folder)) })
}

//export tilec_describe_checkpoint
func tilec_describe_checkpoint(handle C.tilec_handle, json **C.char) *C.char {
	return fetch(json, func() ([]byte, error) {
		c, err := lookup[*checkpoint.Checkpoint](uint64(handle), "checkpoint")
		if err != nil {
			return nil, err
		}
		return foreign.DescribeCheckpoint(c)
	})
}

func read(handle C.tilec_handle, arrays *C.tilec_handle, from func(*checkpoint.Checkpoint) (*foreign.Arrays, error)) *C.char {
	return create(arrays, func() (*foreign.Arrays, error) {
		c, err := lookup[*checkpoint.Checkpoint](uint64(handle), "checkpoint")
		if err != nil {
			return nil, err
		}
		return from(c)
	})
}

//export tilec_read_tensor
func tilec_read_tensor(handle C.tilec_handle, name *C.const_char, arrays *C.tilec_handle) *C.char {
	return read(handle, arrays, func(c *checkpoint.Checkpoint) (*foreign.Arrays, error) {
		return foreign.ReadTensor(c, C.GoString(name))
	})
}

//export tilec_read_layer
func tilec_read_layer(handle C.tilec_handle, inputType *C.const_char, names *C.const_text, arrays *C.tilec_handle) *C.char {
	return read(handle, arrays, func(c *checkpoint.Checkpoint) (*foreign.Arrays, error) {
		t, err := tilec.ParseType(C.GoString(inputType))
		if err != nil {
			return nil, err
		}
		return foreign.ArraysOf(c.Layer(t, texts((**C.char)(unsafe.Pointer(names)))...))
	})
}

//export tilec_read_experts
func tilec_read_experts(handle C.tilec_handle, inputType, name *C.const_char, count C.int, gate, up, down *C.const_char, arrays *C.tilec_handle) *C.char {
	return read(handle, arrays, func(c *checkpoint.Checkpoint) (*foreign.Arrays, error) {
		t, err := tilec.ParseType(C.GoString(inputType))
		if err != nil {
			return nil, err
		}
		return foreign.ArraysOf(c.Experts(t, C.GoString(name), int(count), C.GoString(gate), C.GoString(up), C.GoString(down)))
	})
}

//export tilec_describe_arrays
func tilec_describe_arrays(handle C.tilec_handle, json **C.char) *C.char {
	return fetch(json, func() ([]byte, error) {
		arrays, err := lookup[*foreign.Arrays](uint64(handle), "set of arrays")
		if err != nil {
			return nil, err
		}
		return arrays.Describe()
	})
}

//export tilec_copy_array
func tilec_copy_array(handle C.tilec_handle, name *C.const_char, to unsafe.Pointer, bytes C.size_t) *C.char {
	return report(func() error {
		arrays, err := lookup[*foreign.Arrays](uint64(handle), "set of arrays")
		if err != nil {
			return err
		}
		if to == nil && bytes > 0 {
			return errors.New("the memory to copy to is NULL")
		}
		return arrays.Copy(C.GoString(name), unsafe.Slice((*byte)(to), bytes))
	})
}
