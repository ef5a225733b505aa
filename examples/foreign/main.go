//go:build linux

// Command foreign launches a kernel on memory and a stream that another library owns.
// Here that library is NVIDIA's driver itself, so it needs an NVIDIA GPU.
package main

import (
	"context"
	"fmt"
	"log"
	"math"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"

	"tilec"
)

// truncate is all that concerns tilec. It enqueues y = i32(x), and neither waits nor frees.
func truncate(stream uintptr, x, y uint64, count int) error {
	device := must(tilec.Open("cuda:0"))
	convert := must(tilec.Load("convert", tilec.Options{}))
	return convert.Launch(context.Background(), must(device.WrapStream(stream)), tilec.Args{
		"x": must(device.Wrap(x, tilec.F32, []int{count}, nil)),
		"y": must(device.Wrap(y, tilec.I32, []int{count}, nil)),
	})
}

func main() {
	const count, nonBlocking = 4, 1
	runtime.LockOSThread() // a context is current on one thread
	var primary, stream, x, y uintptr
	cuda("cuInit", 0)
	cuda("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&primary)), 0)
	cuda("cuCtxSetCurrent", primary)
	cuda("cuStreamCreate", uintptr(unsafe.Pointer(&stream)), nonBlocking)
	cuda("cuMemAlloc_v2", uintptr(unsafe.Pointer(&x)), 4*count)
	cuda("cuMemAlloc_v2", uintptr(unsafe.Pointer(&y)), 4*count)
	cuda("cuMemsetD32Async", x, uintptr(math.Float32bits(7.5)), count, stream)

	if err := truncate(stream, uint64(x), uint64(y), count); err != nil {
		log.Fatal(err)
	}

	var result [count]int32
	cuda("cuStreamSynchronize", stream)
	cuda("cuMemcpyDtoH_v2", uintptr(unsafe.Pointer(&result)), y, 4*count)
	fmt.Println(result) // [7 7 7 7]
}

//go:uintptrescapes
func cuda(name string, args ...uintptr) {
	driver := must(purego.Dlopen("libcuda.so.1", purego.RTLD_NOW))
	if code, _, _ := purego.SyscallN(must(purego.Dlsym(driver, name)), args...); int32(code) != 0 {
		log.Fatalf("%s fails with error %d", name, int32(code))
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
