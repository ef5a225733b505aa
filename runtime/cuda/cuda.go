// Package cuda drives NVIDIA GPUs through the CUDA driver, which it loads on first use.
// It mainly serves tilec's own packages.
package cuda

import (
	"fmt"
	goruntime "runtime"
	"sync"
	"unsafe"

	"tilec/runtime"
	"tilec/runtime/internal/driver"
)

// A driver compiles PTX up to its own CUDA version. Code for sm_80 and sm_86 is PTX 8.0, and the rest 8.4, but
// for sm_120, whose cards have no driver older than its 8.7.
const (
	needs         = "driver 550 (CUDA 12.4) or newer, or 525 for sm_80 and sm_86"
	enoughVersion = 12040
)

func describeVersion(version int) string {
	return fmt.Sprintf("the driver of CUDA %d.%d", version/1000, version%1000/10)
}

var system = sync.OnceValues(func() (*api, error) {
	if goruntime.GOOS == "windows" {
		return load("nvcuda.dll")
	}
	return load("libcuda.so.1")
})

// Devices lists the GPUs. With no driver or no GPU it returns an error that says so.
func Devices() ([]runtime.Info, error) {
	api, err := system()
	if err != nil {
		return nil, err
	}
	return api.driver.Devices()
}

// Open opens the GPU at an index of Devices. It and its streams have all the optional
// interfaces of package runtime.
func Open(index int) (runtime.Device, error) {
	api, err := system()
	if err != nil {
		return nil, err
	}
	return api.open(index)
}

// api holds the calls that HIP has no match for.
type api struct {
	driver *driver.Driver

	deviceAttribute, retainContext, releaseContext         driver.Symbol
	loadModule, getFunctionAttribute, setFunctionAttribute driver.Symbol
	launch, launchEx, encodeTensorMap, encodeIm2col        driver.Symbol
}

func (a *api) open(index int) (runtime.Device, error) {
	common, err := a.driver.Open(index)
	if err != nil {
		return nil, err
	}
	return &device{common, a}, nil
}

// load binds the names that cuda.h's macros stand for.
func load(path string) (*api, error) {
	library, err := driver.OpenLibrary(path)
	if err != nil {
		return nil, fmt.Errorf("NVIDIA's driver is not installed (%w); tilec needs %s", err, needs)
	}
	symbol := library.Symbol
	library.Needs = needs
	library.Explain = explainer(symbol("cuGetErrorString"))
	a := &api{
		deviceAttribute:      symbol("cuDeviceGetAttribute"),
		retainContext:        symbol("cuDevicePrimaryCtxRetain"),
		releaseContext:       symbol("cuDevicePrimaryCtxRelease_v2"),
		loadModule:           symbol("cuModuleLoadDataEx"),
		getFunctionAttribute: symbol("cuFuncGetAttribute"),
		setFunctionAttribute: symbol("cuFuncSetAttribute"),
		launch:               symbol("cuLaunchKernel"),
		launchEx:             symbol("cuLaunchKernelEx"),
		encodeTensorMap:      symbol("cuTensorMapEncodeTiled"),
		encodeIm2col:         symbol("cuTensorMapEncodeIm2col"),
	}
	a.driver = &driver.Driver{
		Prefix: "cuda", Vendor: a, DefaultStreamJoinsCaptures: true,
		Versions:            driver.Versions{Get: symbol("cuDriverGetVersion"), Describe: describeVersion, Enough: enoughVersion},
		ExchangeCaptureMode: symbol("cuThreadExchangeStreamCaptureMode"),

		Init:              symbol("cuInit"),
		DeviceCount:       symbol("cuDeviceGetCount"),
		DeviceGet:         symbol("cuDeviceGet"),
		DeviceName:        symbol("cuDeviceGetName"),
		DeviceMemory:      symbol("cuDeviceTotalMem_v2"),
		GetCurrent:        symbol("cuCtxGetCurrent"),
		SetCurrent:        symbol("cuCtxSetCurrent"),
		Alloc:             symbol("cuMemAlloc_v2"),
		Free:              symbol("cuMemFree_v2"),
		AllocAsync:        symbol("cuMemAllocAsync"),
		FreeAsync:         symbol("cuMemFreeAsync"),
		WriteAsync:        symbol("cuMemcpyHtoDAsync_v2"),
		ReadAsync:         symbol("cuMemcpyDtoHAsync_v2"),
		CopyAsync:         symbol("cuMemcpyDtoDAsync_v2"),
		DefaultPool:       symbol("cuDeviceGetDefaultMemPool"),
		PoolSetAttribute:  symbol("cuMemPoolSetAttribute"),
		ModuleFunction:    symbol("cuModuleGetFunction"),
		ModuleUnload:      symbol("cuModuleUnload"),
		StreamCreate:      symbol("cuStreamCreate"),
		StreamSynchronize: symbol("cuStreamSynchronize"),
		StreamWait:        symbol("cuStreamWaitEvent"),
		StreamDestroy:     symbol("cuStreamDestroy_v2"),
		EventCreate:       symbol("cuEventCreate"),
		EventRecord:       symbol("cuEventRecord"),
		EventSynchronize:  symbol("cuEventSynchronize"),
		EventElapsed:      symbol("cuEventElapsedTime_v2", "cuEventElapsedTime"),
		EventDestroy:      symbol("cuEventDestroy_v2"),
		BeginCapture:      symbol("cuStreamBeginCapture_v2"),
		EndCapture:        symbol("cuStreamEndCapture"),
		IsCapturing:       symbol("cuStreamIsCapturing"),
		GraphInstantiate:  symbol("cuGraphInstantiateWithFlags"),
		GraphDestroy:      symbol("cuGraphDestroy"),
		GraphLaunch:       symbol("cuGraphLaunch"),
		GraphExecDestroy:  symbol("cuGraphExecDestroy"),
	}
	return a, nil
}

func explainer(getErrorString driver.Symbol) func(int32) string {
	var get func(code int32, text **byte) int32
	getErrorString.Bind(&get)
	return func(code int32) string {
		var text *byte
		if get == nil || get(code, &text) != 0 || text == nil {
			return "unknown error"
		}
		length := 0
		for *(*byte)(unsafe.Add(unsafe.Pointer(text), length)) != 0 {
			length++
		}
		return string(unsafe.Slice(text, length))
	}
}
