// Package hip drives AMD GPUs through the HIP runtime of ROCm 5 to 7, which it loads on first use.
// It serves tilec's own packages and is not a public API.
package hip

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"sync"

	"tilec/runtime"
	"tilec/runtime/internal/driver"
)

var system = sync.OnceValues(func() (*api, error) {
	if goruntime.GOOS == "windows" {
		return load("amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll")
	}
	inROCm := filepath.Join(cmp.Or(os.Getenv("ROCM_PATH"), "/opt/rocm"), "lib", "libamdhip64.so")
	// A distribution's own version 5 is older than any ROCm that was installed beside it.
	return load("libamdhip64.so.7", "libamdhip64.so.6", inROCm, "libamdhip64.so.5", "libamdhip64.so")
})

// Devices lists the GPUs. With no driver or no GPU it returns an error that says so.
func Devices() ([]runtime.Info, error) {
	api, err := system()
	if err != nil {
		return nil, err
	}
	return api.driver.Devices()
}

// Open opens the GPU at an index of Devices. It and its streams have the optional
// interfaces of package runtime, but for TensorMapEncoder.
func Open(index int) (runtime.Device, error) {
	api, err := system()
	if err != nil {
		return nil, err
	}
	return api.open(index)
}

// api holds the calls that CUDA has no match for.
type api struct {
	driver *driver.Driver

	properties, loadModule, launch driver.Symbol
}

func (a *api) open(index int) (runtime.Device, error) {
	device, err := a.driver.Open(index)
	if err != nil {
		return nil, err
	}
	return device, nil
}

func load(paths ...string) (*api, error) {
	library, err := driver.OpenLibrary(paths...)
	if err != nil {
		return nil, fmt.Errorf("AMD's HIP runtime is not installed (%w)", err)
	}
	symbol := library.Symbol
	library.Explain = func(int32) string { return "unknown error" }
	symbol("hipGetErrorString").Bind(&library.Explain)
	a := &api{
		properties: symbol("hipGetDevicePropertiesR0000", "hipGetDeviceProperties"),
		loadModule: symbol("hipModuleLoadData"),
		launch:     symbol("hipModuleLaunchKernel"),
	}
	a.driver = &driver.Driver{
		Prefix: "hip", Vendor: a, ZeroIsContext: true,

		Init:              symbol("hipInit"),
		DeviceCount:       symbol("hipGetDeviceCount"),
		DeviceGet:         symbol("hipDeviceGet"),
		DeviceName:        symbol("hipDeviceGetName"),
		DeviceMemory:      symbol("hipDeviceTotalMem"),
		GetCurrent:        symbol("hipGetDevice"),
		SetCurrent:        symbol("hipSetDevice"),
		Alloc:             symbol("hipMalloc"),
		Free:              symbol("hipFree"),
		Write:             symbol("hipMemcpyHtoD"),
		Read:              symbol("hipMemcpyDtoH"),
		AllocAsync:        symbol("hipMallocAsync"),
		FreeAsync:         symbol("hipFreeAsync"),
		WriteAsync:        symbol("hipMemcpyHtoDAsync"),
		CopyAsync:         symbol("hipMemcpyDtoDAsync"),
		DefaultPool:       symbol("hipDeviceGetDefaultMemPool"),
		PoolSetAttribute:  symbol("hipMemPoolSetAttribute"),
		ModuleFunction:    symbol("hipModuleGetFunction"),
		ModuleUnload:      symbol("hipModuleUnload"),
		StreamCreate:      symbol("hipStreamCreateWithFlags"),
		StreamSynchronize: symbol("hipStreamSynchronize"),
		StreamWait:        symbol("hipStreamWaitEvent"),
		StreamDestroy:     symbol("hipStreamDestroy"),
		EventCreate:       symbol("hipEventCreateWithFlags"),
		EventRecord:       symbol("hipEventRecord"),
		EventSynchronize:  symbol("hipEventSynchronize"),
		EventElapsed:      symbol("hipEventElapsedTime"),
		EventDestroy:      symbol("hipEventDestroy"),
		BeginCapture:      symbol("hipStreamBeginCapture"),
		EndCapture:        symbol("hipStreamEndCapture"),
		IsCapturing:       symbol("hipStreamIsCapturing"),
		GraphInstantiate:  symbol("hipGraphInstantiateWithFlags"),
		GraphDestroy:      symbol("hipGraphDestroy"),
		GraphLaunch:       symbol("hipGraphLaunch"),
		GraphExecDestroy:  symbol("hipGraphExecDestroy"),
	}
	return a, nil
}
