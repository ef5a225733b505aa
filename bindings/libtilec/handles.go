//go:build cgo

package main

import (
	"fmt"
	"io"
	"sync"
	"sync/atomic"
)

// Unlike a cgo.Handle, one of these that is stale gives an error.
var (
	objects    sync.Map
	lastHandle atomic.Uint64
)

func register(object any) uint64 {
	handle := lastHandle.Add(1)
	objects.Store(handle, object)
	return handle
}

func lookup[T any](handle uint64, kind string) (T, error) {
	stored, _ := objects.Load(handle)
	object, ok := stored.(T)
	if !ok {
		return object, fmt.Errorf("handle %d is not a %s, or has been released", handle, kind)
	}
	return object, nil
}

func release(handle uint64) error {
	object, ok := objects.LoadAndDelete(handle)
	if !ok {
		return fmt.Errorf("handle %d is unknown, or has been released", handle)
	}
	if closer, ok := object.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}
